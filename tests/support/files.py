"""Save scenes, and run the command line in a subprocess."""

import subprocess
import sys

import bpy

from cubelight.addon.scene.file_io import load_empty_scene

from .checkout import ROOT
from .scenes import add_camera, set_world

_MAIN = (
    f"import sys; sys.path.insert(0, {str(ROOT / 'tests')!r}); from support.checkout import load_cubelight; "
    "load_cubelight(); from cubelight.addon.cli.main import main; sys.exit(main({arguments!r}))"
)


def save_blend(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    bpy.ops.wm.save_as_mainfile(filepath=str(path))
    return path


def save_sky_scene(path, brightness=1.0):
    """Save a scene with a uniform world of `brightness`."""
    load_empty_scene()
    set_world(brightness)
    add_camera((0, 0, 1))
    return save_blend(path)


def start_cubelight(*arguments, **popen):
    code = _MAIN.replace("{arguments!r}", repr([str(argument) for argument in arguments]))
    command = [sys.executable, "-c", code]
    if bpy.app.binary_path:
        command = [bpy.app.binary_path, "--background", "--factory-startup", "--python-expr", code]
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    return subprocess.Popen(command, start_new_session=True, **streams | popen)
