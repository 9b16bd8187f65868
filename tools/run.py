"""Install missing dependencies, then run the demo, the tests, the linters or another development tool.

Needs only Python. Environments are kept in .envs/; on Debian and Ubuntu, system packages come from apt.
"""

from __future__ import annotations

import argparse
import os
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

from environments import (
    ROOT,
    WHEELS,
    ensure_environment,
    ensure_wheel_environment,
    install_requirements,
    install_system_packages,
    run_command,
)
from executable import find_blender, install_test_packages
from javascript import install_node_packages, lint_javascript
from suites import run_suites

#: The versions of the default run, the slowest first, each with its subset from tests/support/tiers.py.
DEFAULT_SUITES = {max(WHEELS): "", min(WHEELS): "no-eevee", "executable": "executable"}
# Most tests of the commands render, which shows only after their scene is built.
FAST_TIER = ("-m", "not render and not gui", "--ignore=tests/cli", "--ignore=tests/demo")


def ensure_newest_environment(*groups: str) -> Path:
    """Return an interpreter with the newest bpy for this Python version, or else with the newest of all."""
    current_version = f"{sys.version_info.major}.{sys.version_info.minor}"
    version = max([version for version, python in WHEELS.items() if python == current_version] or WHEELS)
    return ensure_wheel_environment(version, *groups)


def run_demo(options: argparse.Namespace) -> None:
    python = ensure_newest_environment()
    install_requirements(python, ["--reinstall-package=cubelight", str(ROOT)])
    # Ctrl-C is for the demo, which ends its preview with it. Unlike SIG_IGN, a handler is not inherited.
    signal.signal(signal.SIGINT, lambda *_: None)
    run_command(python.with_name("cubelight"), "demo", *options.rest, cwd=Path.cwd())


def run_tests(options: argparse.Namespace) -> None:
    versions = ("executable", *WHEELS) if options.all else options.on or [max(WHEELS)] * options.fast
    suites = dict.fromkeys(versions, "") or DEFAULT_SUITES
    run_suites(suites, [*(FAST_TIER if options.fast else ()), *options.rest])


def run_linters(options: argparse.Namespace) -> None:
    lint_javascript()
    python = ensure_environment("lint", "3.13", ["--group=lint"])
    run_command(python, "-m", "ruff", "check")
    run_command(python, "-m", "ruff", "format", "--check")
    with (
        tempfile.TemporaryDirectory() as directory
    ):  # mypy needs the root directory to have the package's name.
        Path(directory, "cubelight").symlink_to(ROOT, target_is_directory=True)
        paths = ["--config-file", ROOT / "pyproject.toml", "--cache-dir", ROOT / ".envs" / "mypy-cache"]
        run_command(python, "-m", "mypy", *paths, "-p", "cubelight", cwd=Path(directory))


def run_benchmark(options: argparse.Namespace) -> None:
    install_system_packages(["libfilament-tools"] if options.name == "convert" else [])
    if options.name == "engine_error":
        install_system_packages(["chromium"])
        install_node_packages()
    python = ensure_wheel_environment(max(WHEELS), "test", "bench")
    run_command(python, ROOT / "benchmarks" / f"{options.name}.py", *options.rest)


def build_zip(options: argparse.Namespace) -> None:
    python = ensure_newest_environment()
    builder = next(python.parents[1].rglob("blender_ext.py"))
    (ROOT / "dist").mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=ROOT / "dist") as directory:
        run_command(python, builder, "build", "--output-dir", directory)
        (archive,) = Path(directory).iterdir()
        run_command(
            ensure_environment("manual", None, ["--group=manual"]), ROOT / "tools" / "manual.py", archive
        )
        print("Wrote", archive.replace(ROOT / "dist" / archive.name))


def generate_screenshots(options: argparse.Namespace) -> None:
    install_system_packages(["chromium", "xvfb", "xdotool"])
    if not install_node_packages():
        sys.exit("The picture of the browser needs npm")
    blender = find_blender() or sys.exit("Screenshots need a Blender executable: set BLENDER_EXECUTABLE")
    run_command(
        ensure_wheel_environment(max(WHEELS), "test"),
        ROOT / "tools" / "pictures.py",
        blender,
        install_test_packages(blender),
    )


def write_api_reference(options: argparse.Namespace) -> None:
    run_command(ensure_wheel_environment(max(WHEELS), "test"), ROOT / "tools" / "api_reference.py")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other arguments are passed to the tool.")
    commands = parser.add_subparsers(required=True, dest="command")
    parsers = {}
    actions = {
        "demo": run_demo,
        "test": run_tests,
        "lint": run_linters,
        "bench": run_benchmark,
        "zip": build_zip,
        "pictures": generate_screenshots,
        "api": write_api_reference,
    }
    for name, action in actions.items():
        parsers[name] = commands.add_parser(name, allow_abbrev=False)
        parsers[name].set_defaults(action=action)
    parsers["test"].add_argument(
        "--on", action="append", choices=["executable", *WHEELS], help="only on this version"
    )
    parsers["test"].add_argument("--all", action="store_true", help="on every supported version")
    parsers["test"].add_argument("--fast", action="store_true", help="no renders, on the newest bpy")
    parsers["bench"].add_argument("name", help="a file of benchmarks/, without .py")
    options, remaining_arguments = parser.parse_known_args()
    options.rest = remaining_arguments
    # Cache bytecode outside the source directories. Without it, each new process compiles for a second.
    os.environ |= {"PYTHONPYCACHEPREFIX": str(ROOT / ".envs" / "bytecode"), "PYTHONDONTWRITEBYTECODE": ""}
    try:
        options.action(options)
    except subprocess.CalledProcessError as error:
        sys.exit(f"Failed: {' '.join(map(os.fspath, error.cmd))}")


if __name__ == "__main__":
    main()
