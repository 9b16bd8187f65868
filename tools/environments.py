"""Python environments and system packages for development."""

from __future__ import annotations

import os
import shutil
import subprocess
import sys
import venv
from collections.abc import Sequence
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
#: Each version of the bpy wheel, and the one Python that it is built for.
WHEELS = dict.fromkeys(("4.2", "4.4", "4.5", "5.0"), "3.11") | dict.fromkeys(("5.1", "5.2", "5.3"), "3.13")
#: The wheel's shared library dependencies, and software OpenGL for EEVEE and Workbench.
SYSTEM_LIBRARIES = (
    *("libegl1", "libegl-mesa0", "libgl1", "libgl1-mesa-dri", "libsm6"),
    *("libxfixes3", "libxi6", "libxkbcommon0", "libxrender1", "libxxf86vm1"),
)


def run_command(*command: str | Path, cwd: Path = ROOT, **variables: str) -> None:
    subprocess.run(command, check=True, cwd=cwd, env={**os.environ, **variables})


def is_root() -> bool:
    return hasattr(os, "geteuid") and os.geteuid() == 0


def install_system_packages(names: Sequence[str]) -> None:
    if not (names and shutil.which("apt-get")):
        return
    query = ["dpkg-query", "--show", "--showformat=${db:Status-Status}=${Package} ", *names]
    statuses = subprocess.run(query, capture_output=True, text=True, check=False).stdout.split()
    if missing := [name for name in names if f"installed={name}" not in statuses]:
        print("Installing", *missing, flush=True)
        apt = [*([] if is_root() else ["sudo"]), "env", "DEBIAN_FRONTEND=noninteractive", "apt-get", "-qq"]
        run_command(*apt, "update")
        run_command(*apt, "install", "--yes", "--no-install-recommends", *missing)


def ensure_environment(name: str, python_version: str | None, requirements: Sequence[str]) -> Path:
    """Install `requirements` in the environment `name`, and return its interpreter.

    uv downloads `python_version` if it is not installed.
    """
    python = _get_python_path(name)
    if not python.exists():
        pyenv = Path(os.environ.get("PYENV_ROOT", Path.home() / ".pyenv"))
        search_directories = [Path(sys.executable).parent, *pyenv.glob("versions/*/bin"), os.environ["PATH"]]
        venv_arguments = ["--no-project", "--python", python_version or ">=3.11", python.parents[1]]
        run_command(
            _ensure_uv(),
            "venv",
            "--quiet",
            *venv_arguments,
            PATH=os.pathsep.join(map(str, search_directories)),
        )
    install_requirements(python, requirements)
    return python


def ensure_wheel_environment(version: str, *groups: str) -> Path:
    install_system_packages(SYSTEM_LIBRARIES)
    requirements = [f"bpy=={version}.*", *(f"--group={group}" for group in groups)]
    return ensure_environment(f"bpy-{version}", WHEELS[version], requirements)


def install_requirements(python: Path, requirements: Sequence[str]) -> None:
    run_command(_ensure_uv(), "pip", "install", "--quiet", "--python", python, *requirements)


def _get_python_path(name: str) -> Path:
    return ROOT / ".envs" / name / ("Scripts/python.exe" if os.name == "nt" else "bin/python")


def _ensure_uv() -> Path:
    python = _get_python_path("uv")
    uv = python.with_name("uv" + python.suffix)
    if not uv.exists():
        if sys.executable.startswith("/usr/bin/"):  # Debian's own Python comes without `venv`.
            install_system_packages(["python3-venv"])
        venv.create(python.parents[1], with_pip=True, symlinks=os.name != "nt")
        run_command(python, "-m", "pip", "install", "--quiet", "uv")
    return uv
