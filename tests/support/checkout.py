"""Import this checkout as `cubelight`, regardless of its directory name, and start Blender subprocesses."""

import importlib.util
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]


def load_cubelight():
    if "cubelight" not in sys.modules:
        spec = importlib.util.spec_from_file_location("cubelight", ROOT / "__init__.py")
        sys.modules["cubelight"] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(sys.modules["cubelight"])
    return sys.modules["cubelight"]


def run_without_addon(code, timeout=600):
    """Run `code` in a new process of the Blender under test, without Cubelight. Return its stdout."""
    import bpy

    command = [sys.executable, "-c", code]
    if bpy.app.binary_path:
        options = ["--background", "--factory-startup", "--python-exit-code", "1"]
        command = [bpy.app.binary_path, *options, "--python-expr", code]
    process = subprocess.run(command, capture_output=True, text=True, timeout=timeout)
    assert process.returncode == 0, process.stdout + process.stderr
    return process.stdout
