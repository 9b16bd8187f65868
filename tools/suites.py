"""Run the test suite on several versions of Blender, in parallel."""

from __future__ import annotations

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from environments import ROOT, ensure_environment, ensure_wheel_environment, install_system_packages
from executable import find_blender, install_test_packages
from javascript import install_node_packages

_PROGRAMS = ("git", "glslang-tools", "libnvtt-bin", "openimageio-tools", "chromium")
# Common on Linux, and a cause of crashes in Blender 5.3 that the suite must cover.
_SOFTWARE_VULKAN = "mesa-vulkan-drivers"
# One suite uses slightly more than one core, and up to 6 GB.
_MAX_WORKERS = min(os.cpu_count() or 1, 3)
#: Pytest's exit status if the arguments select no test of a subset.
_NO_TESTS_STATUS = 5

Command = Sequence["str | Path"]


def run_suites(subsets: Mapping[str, str], arguments: Sequence[str]) -> None:
    """`subsets` has the name of the tests to run on each version, which is empty for all."""
    install_system_packages([*_PROGRAMS, _SOFTWARE_VULKAN])
    install_node_packages()
    commands = {version: command for version in subsets if (command := _build_command(version, arguments))}
    print(f"== Testing on {', '.join(commands)}", flush=True)
    with ThreadPoolExecutor(_MAX_WORKERS) as pool:
        futures = {
            name: pool.submit(_run_suite, name, commands[name], subsets[name], len(commands) == 1)
            for name in commands
        }
    if failed := [name for name, future in futures.items() if not future.result()]:
        sys.exit(f"Failed on {', '.join(failed)}")


def _run_suite(version: str, command: Command, subset: str, stream_output: bool) -> bool:
    start_time = time.monotonic()
    # OpenBLAS's threads spin while they wait for a core that another suite holds.
    variables = {"CUBELIGHT_TEST_SUBSET": subset, "OPENBLAS_NUM_THREADS": "1"}
    with tempfile.TemporaryDirectory() as profile:
        process = subprocess.run(
            command,
            cwd=ROOT,
            env=os.environ | variables | {"BLENDER_USER_RESOURCES": profile},
            stdout=None if stream_output else subprocess.PIPE,
            stderr=subprocess.STDOUT,
            errors="replace",
            check=False,
        )
    print(f"{process.stdout or ''}== {version} took {time.monotonic() - start_time:.0f} s", flush=True)
    return process.returncode == 0 or (bool(subset) and process.returncode == _NO_TESTS_STATUS)


def _build_command(version: str, arguments: Sequence[str]) -> Command | None:
    if version != "executable":
        return [
            ensure_wheel_environment(version, "test"),
            "-m",
            "pytest",
            "-p",
            "no:pytest-blender",
            *arguments,
        ]
    blender = find_blender()
    if not blender:
        message = "No Blender executable: put one on PATH or in BLENDER_EXECUTABLE to test in it too."
        if os.environ.get("CI", "").lower() not in ("", "0", "false"):
            sys.exit(message)
        print(message)
        return None
    python = ensure_environment("launcher", None, ["--group=test"])
    site = str(install_test_packages(blender))
    # Only Blender's Python may see packages that were built for it.
    path_script = f"import os, sys; sys.path.append(os.environ.setdefault('PYTHONPATH', {site!r}))"
    blender_arguments = ["--factory-startup", "--python-use-system-env", "--python-exit-code", "1"]
    pytest = [python, "-W", "ignore", "-m", "pytest", "--blender-executable", blender]
    return [*pytest, *arguments, "--", *blender_arguments, "--python-expr", path_script]
