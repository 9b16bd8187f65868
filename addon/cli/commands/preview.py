"""`cubelight preview DIR`."""

import argparse
import os
import shlex
import shutil
import signal
import subprocess
import sys
import time
import webbrowser
from pathlib import Path

from ...core.signals import TerminationRequest
from ...level.engines.threejs.preview import start_preview, stop_preview
from ..console import Console
from ..options import parse_absolute_path

#: `webbrowser` falls back to these. They have no WebGL, and would block in the terminal.
_TEXT_BROWSERS = ("www-browser", "links", "elinks", "lynx", "w3m")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("directory", type=parse_absolute_path, metavar="DIR", help="an export for three.js")


def run(arguments: argparse.Namespace, console: Console) -> int:
    serve_until_interrupted(arguments.directory, console)
    return 0


def serve_until_interrupted(directory: Path, console: Console) -> None:
    """Serve the export in `directory`, and open it if there is a browser. Return on SIGINT."""
    try:
        url = start_preview(directory)
        console.print_info(f"Serving {url} (Ctrl-C stops)")
        if has_graphical_browser():
            webbrowser.open(url)
        while True:
            time.sleep(1)
    except TerminationRequest as request:
        if request.exit_status != TerminationRequest(signal.SIGINT).exit_status:
            raise
    finally:
        stop_preview()


def has_graphical_browser() -> bool:
    if sys.platform in ("win32", "darwin"):
        has_display = "SSH_CONNECTION" not in os.environ
    else:
        has_display = bool(os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY"))
    try:
        return has_display and Path(getattr(webbrowser.get(), "name", "")).name not in _TEXT_BROWSERS
    except webbrowser.Error:
        return False


def format_preview_command(directory: Path) -> str:
    """Return the shell command that previews `directory` with this installation, on PATH or not."""
    script, bpy = Path(sys.argv[0]), sys.modules.get("bpy")  # Blender's executable has always imported it.
    if bpy and bpy.app.binary_path:
        program = [bpy.app.binary_path, "--command", "cubelight"]
    elif script.stem == "cubelight" and Path(shutil.which("cubelight") or "").parent != script.parent:
        program = [str(script)]
    else:
        program = ["cubelight"]
    join = subprocess.list2cmdline if os.name == "nt" else shlex.join
    return join([*program, "preview", str(directory)])
