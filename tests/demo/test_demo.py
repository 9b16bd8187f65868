import json
import shlex

import bpy
import numpy as np
import pytest
from PIL import Image

from cubelight.addon.batch.task import TaskResult
from cubelight.addon.cli import batch
from cubelight.addon.cli.commands import demo
from cubelight.addon.cli.console import Console
from cubelight.addon.convert.reading import read_cubemap
from cubelight.addon.level.engines.threejs.preview import get_preview_error, get_preview_url
from cubelight.addon.level.exporting import get_output_directory
from cubelight.shaders.graph.roles import get_role


def test_demo_writes_scene_cubemap_image_and_level(cli, tmp_path):
    status, out, err = cli("demo", "--out", tmp_path, "--width", 96, "--samples", 1)
    assert status == 0, err
    pixels = np.array(Image.open(tmp_path / "demo.png"), float)
    assert pixels.shape == (48, 96, 3)
    red, _, blue = pixels[2, 56]
    assert blue > red, "the sky is overhead"
    up = read_cubemap(tmp_path / "demo.dds").cube.faces[2].mean(axis=(0, 1))
    assert up[2] > up[0]
    assert "Column" in (tmp_path / "check.html").read_text(encoding="utf-8")
    bpy.ops.wm.open_mainfile(filepath=str(tmp_path / "demo.blend"))
    assert {"skybox", "chrome", "mirror", "fog", "blend", "phong"} <= set(map(get_role, bpy.data.node_groups))

    assert get_output_directory(bpy.context.scene) == tmp_path / "level"
    assert get_preview_error(tmp_path / "level") is None
    level = json.loads((tmp_path / "level" / "level.json").read_bytes())
    assert all(level[key] for key in ("atlases", "light_volumes", "mirrors", "fog"))
    assert shlex.split(out.splitlines()[-1])[-2:] == ["preview", str(tmp_path / "level")]
    assert get_preview_url() is None


@pytest.mark.parametrize(
    ("is_interactive", "has_browser", "options", "status", "expects_server"),
    [
        (True, True, [], "done", True),
        (False, True, [], "done", False),
        (True, False, [], "done", False),
        (True, True, ["--no-preview"], "done", False),
        (True, True, [], "failed", False),
    ],
)
def test_demo_serves_level_only_on_interactive_terminal_with_browser(
    cli, monkeypatch, tmp_path, is_interactive, has_browser, options, status, expects_server
):
    def report_result(tasks, _arguments, _console, on_result, **_):
        on_result(0, TaskResult.from_task(tasks[0], status, ""))

    served_directories = []
    monkeypatch.setattr(batch, "run_tasks", report_result)
    monkeypatch.setattr(Console, "is_interactive", lambda _: is_interactive)
    monkeypatch.setattr(demo, "has_graphical_browser", lambda: has_browser)
    monkeypatch.setattr(demo, "serve_until_interrupted", lambda path, _: served_directories.append(path))
    assert cli("demo", "--out", tmp_path, *options)[0] == (1 if status == "failed" else 0)
    assert served_directories == ([tmp_path / "level"] if expects_server else [])
