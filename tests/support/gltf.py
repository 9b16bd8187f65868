"""Check GLB files with readers that are not Cubelight's."""

import json
import shutil
import subprocess

import pytest

from .checkout import ROOT

_SCRIPT = """
const bytes = new Uint8Array(require("fs").readFileSync(process.argv[1]));
require("gltf-validator").validateBytes(bytes).then((report) => console.log(JSON.stringify(report.issues)));
"""
_WARNING_SEVERITY = 1


def list_validation_issues(path):
    """Return the errors and warnings of Khronos' validator."""
    if not shutil.which("node"):
        pytest.skip("needs Node.js")
    command = ["node", "--eval", _SCRIPT, str(path)]
    process = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False, timeout=120)
    if "Cannot find module 'gltf-validator'" in process.stderr:
        pytest.skip("needs npm's gltf-validator")
    assert process.returncode == 0, process.stderr
    return [
        issue for issue in json.loads(process.stdout)["messages"] if issue["severity"] <= _WARNING_SEVERITY
    ]
