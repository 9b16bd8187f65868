"""Import and render exported levels in the Godot 4 editor that GODOT_EXECUTABLE names."""

import json
import os
import re
import shutil
import subprocess
import tempfile
from contextlib import nullcontext
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from cubelight.addon.blender.process import get_gpu_variables

from .window import start_virtual_display

_ERROR_LINE = re.compile(r"^(SHADER |SCRIPT )?ERROR:.*|^WARNING:.*(vanished|missing nodes).*", re.MULTILINE)


def require_godot():
    if not (executable := os.environ.get("GODOT_EXECUTABLE")):
        pytest.skip("needs GODOT_EXECUTABLE")
    return executable


def import_project(directory):
    _run_godot([require_godot(), "--headless", "--path", directory, "--import"])


def render_scenes(directory, requests, renderer="forward_plus"):
    """Return a dict for each request, with "pixels": (height, width, 3) bytes, top row first.

    A request has "scene" (relative to the project `directory`) and "size". Optional: "time" in the animation,
    "rays" (pairs of points, for the result "hits"), and "expressions" on the scene's root (for "values").
    """
    virtual_display = start_virtual_display((320, 240)) if shutil.which("Xvfb") else nullcontext()
    with tempfile.TemporaryDirectory() as scratch, virtual_display as display:
        request_file = Path(scratch, "requests.json")
        request_file.write_text(json.dumps(requests), encoding="utf-8")
        options = ["--path", directory, "--rendering-method", renderer, "--audio-driver", "Dummy"]
        options += ["--resolution", "64x64", "--script", Path(__file__).with_name("godot_driver.gd")]
        # An error in the script would otherwise leave Godot running.
        options += ["--quit-after", str(200 * len(requests))]
        _run_godot([require_godot(), *options, "--", request_file], display)
        return [
            json.loads(Path(scratch, f"{index}.json").read_text(encoding="utf-8"))
            | {"pixels": np.array(Image.open(Path(scratch, f"{index}.png")).convert("RGB"))}
            for index in range(len(requests))
        ]


def render_level(directory, size):
    """Return the exported frame of a level that is its own project."""
    import_project(directory)
    animation = json.loads((directory / "level.json").read_text(encoding="utf-8"))["animation"]
    request = {"scene": "level.tscn", "size": size, "time": animation["current_time"] if animation else 0}
    return render_scenes(directory, [request])[0]["pixels"]


def _run_godot(command, display=None):
    # The suite hides lavapipe from Blender, but Forward+ needs it where there is no GPU.
    variables = {name: value for name, value in os.environ.items() if name not in get_gpu_variables({})}
    variables |= {"DISPLAY": display} if display else {}
    process = subprocess.run(
        command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, timeout=1800, env=variables
    )
    assert process.returncode == 0, process.stdout[-6000:]
    assert not _ERROR_LINE.search(process.stdout), process.stdout[-6000:]
