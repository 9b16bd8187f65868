"""Every Python example of the README and the manual runs as written."""

import re
import runpy
import textwrap
from pathlib import Path

import bpy
import pytest

from cubelight.addon.convert.output import OutputSettings, write_cubemap
from support import cubes
from support.checkout import ROOT
from support.scenes import (
    add_camera,
    add_light,
    add_primitive,
    create_diffuse_material,
    set_up_render,
    set_world,
)


def find_examples():
    for page in [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]:
        text = page.read_text(encoding="utf-8")
        for match in re.finditer(r"^ *```(?:python|py)\n(.*?)^ *```", text, re.MULTILINE | re.DOTALL):
            line_count = text.count("\n", 0, match.start(1))
            # The padding makes a traceback show the line number in the page.
            yield pytest.param(
                page, "\n" * line_count + textwrap.dedent(match[1]), id=f"{page.name}:{line_count}"
            )


EXAMPLES = list(find_examples())


@pytest.fixture
def minimal_sampling():
    """The examples ask for production quality, which adds only render time here."""

    def reduce_samples(scene, *_):
        scene.cycles.samples, scene.cycles.use_denoising = 1, False

    bpy.app.handlers.render_init.append(reduce_samples)
    yield
    bpy.app.handlers.render_init.remove(reduce_samples)


@pytest.fixture
def namespace(scene, tmp_path, monkeypatch, minimal_sampling):
    """The variables, objects and files that the examples assume to exist."""
    monkeypatch.chdir(tmp_path)
    for name, layout in (("sky.dds", "auto"), ("sky.hdr", "panorama"), ("sky.png", "faces")):
        write_cubemap(cubes.create_smooth_cubemap(8), tmp_path / name, OutputSettings(layout=layout))
    set_world((0.1, 0.2, 0.4))
    sun = add_light("SUN", 1)
    add_camera((0, -3, 2))
    set_up_render(size=(16, 16), samples=1)
    scene.frame_end = 2
    scene.collection.children.link(boats := bpy.data.collections.new("Boats"))
    add_primitive("cube", create_diffuse_material(0.5), size=0.2, location=(0, 0, 1)).name = "Moon"
    boats.objects.link(bpy.context.object)
    bpy.ops.cubelight.add_probe(location=(0, 0, 2), size=16, samples=1, denoise=False)
    probe = bpy.context.object
    bpy.ops.cubelight.capture(which="ALL")
    bpy.ops.cubelight.add_skybox(filepath="sky.dds")
    obj = add_primitive("plane", create_diffuse_material(0.5), size=1)
    bpy.ops.wm.save_as_mainfile(filepath=str(tmp_path / "level.blend"))
    variables = {"bpy": bpy, "Path": Path, "scene": scene, "view_layer": bpy.context.view_layer}
    return variables | {"sun": sun, "probe": probe} | dict.fromkeys(("obj", "sprite", "teapot", "ball"), obj)


def test_manual_has_examples():
    assert len(EXAMPLES) >= 15


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize(("page", "source"), EXAMPLES)
def test_manual_example_runs(page, source, namespace):
    exec(compile(source, page, "exec"), namespace)


def test_api_reference_matches_the_code(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "tools")
    tool = runpy.run_path(str(ROOT / "tools" / "api_reference.py"))
    assert tool["PAGE"].read_text(encoding="utf-8") == tool["format_page"](), "run `tools/run.py api`"
