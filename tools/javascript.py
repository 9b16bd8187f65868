"""The npm packages of package.json, and the JavaScript linters."""

from __future__ import annotations

import os
import shutil
import sys

from environments import ROOT, install_system_packages, run_command

_PREFIX = ROOT / ".envs"
_NODE_MODULES = _PREFIX / "node_modules"


def install_node_packages() -> bool:
    """Install the packages in .envs/, and export NODE_PATH. Return False if there is no npm."""
    install_system_packages([] if shutil.which("npm") else ["npm"])
    if not (npm := shutil.which("npm")):
        return False
    manifest, installed_manifest = (ROOT / "package.json").read_bytes(), _NODE_MODULES / ".installed.json"
    if not installed_manifest.exists() or installed_manifest.read_bytes() != manifest:
        _PREFIX.mkdir(exist_ok=True)
        (_PREFIX / "package.json").write_bytes(manifest)
        options = ["--loglevel=error", "--no-package-lock", "--no-audit", "--no-fund", "--ignore-scripts"]
        run_command(npm, "install", *options, cwd=_PREFIX)
        installed_manifest.write_bytes(manifest)
    os.environ["NODE_PATH"] = str(_NODE_MODULES)
    return True


def lint_javascript() -> None:
    if not install_node_packages():
        sys.exit("Linting the JavaScript needs npm on PATH: install Node.js 26")
    run_command("node", _NODE_MODULES / "@biomejs/biome/bin/biome", "check", "--error-on-warnings")
    run_command("node", _NODE_MODULES / "typescript/bin/tsc")
