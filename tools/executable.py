"""Find a Blender executable for the tests, or else install Debian 13's in a separate root directory."""

from __future__ import annotations

import os
import re
import shlex
import shutil
import subprocess
from pathlib import Path

from environments import (
    ROOT,
    SYSTEM_LIBRARIES,
    ensure_environment,
    install_requirements,
    install_system_packages,
    is_root,
    run_command,
)

_PACKAGES = (
    *("blender", "python3-numpy", "python3-requests", "python3-zstandard"),
    *("xvfb", "xdotool", "libnvtt-bin", *SYSTEM_LIBRARIES),
)
# A chroot would hide the checkout. A mount namespace replaces only /etc and /usr.
_LAUNCHER = """#!/bin/sh
exec unshare --mount sh -ec '
  mount --bind "$0/etc" /etc
  mount --bind "$0/usr" /usr
  PATH=/usr/bin exec blender "$@"
' {root} "$@"
"""


def find_blender() -> str | None:
    executable_path = os.environ.get("BLENDER_EXECUTABLE") or shutil.which("blender")
    if executable_path or not (is_root() and shutil.which("apt-get")):
        return executable_path
    directory = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"), "cubelight", "debian-13")
    launcher = directory / "blender"
    if not launcher.exists():
        _build_root(directory / "root")
        launcher.write_text(_LAUNCHER.format(root=shlex.quote(str(directory / "root"))))
        launcher.chmod(0o755)
    return str(launcher)


def install_test_packages(blender: str) -> Path:
    """Install the test dependencies for the Python version of `blender`, and return their directory."""
    arguments = [
        "--background",
        "--factory-startup",
        "--python-expr",
        "import sys; print('Python', sys.version)",
    ]
    output = subprocess.check_output([blender, *arguments], text=True, stderr=subprocess.STDOUT)
    (python_version,) = re.findall(r"^Python (\d+\.\d+)", output, re.M)
    site = ROOT / ".envs" / f"site-{python_version}"
    requirements = ["--group=test", f"--target={site}", f"--python-version={python_version}"]
    install_requirements(ensure_environment("launcher", None, ["--group=test"]), requirements)
    return site


def _build_root(root: Path) -> None:
    print(f"Installing Debian's Blender (1.3 GB) in {root}", flush=True)
    install_system_packages(["mmdebstrap", "debian-archive-keyring"])
    run_command("apt-get", "-qq", "update")
    query = ["apt-get", "indextargets", "--format", "$(REPO_URI)", "Origin: Debian", "Label: Debian"]
    mirrors = subprocess.check_output(query, text=True).split()  # The host's mirrors, if it runs Debian.
    shutil.rmtree(root, ignore_errors=True)
    root.parent.mkdir(parents=True, exist_ok=True)
    source = [f"deb {mirror} trixie main" for mirror in mirrors[:1]]
    run_command(
        "mmdebstrap", "--quiet", "--variant=apt", "--include=" + ",".join(_PACKAGES), "trixie", root, *source
    )
