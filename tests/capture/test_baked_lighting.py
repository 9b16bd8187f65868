"""Captures from baked light, and several probes in one scene setup."""

import bpy
import numpy as np
import pytest

from cubelight.addon.blender.images import read_raw_pixels
from cubelight.addon.capture.capturing import capture_probes
from cubelight.addon.capture.probes import stored_cubemap
from cubelight.addon.capture.staleness import find_stale_probes
from cubelight.addon.errors import CubelightError
from cubelight.addon.jobs import run
from cubelight.addon.mirror.capturing import capture_mirrors
from cubelight.addon.scene.file_io import save_scene
from support.lightmaps import add_floor, add_sun, create_cornell_box, run_bake
from support.scenes import add_camera, add_primitive, create_diffuse_material, set_up_render
from support.snapshot import create_snapshot


def add_probe(location=(0, 0, 1), **settings):
    bpy.ops.cubelight.add_probe(location=location, **{"size": 8, "denoise": False} | settings)
    return bpy.context.object


def capture_all(*probes, **overrides):
    return capture_probes(bpy.context.scene, bpy.context.view_layer, probes, **overrides)


def read_colors(probe):
    return stored_cubemap(probe).faces[..., :3]


def list_stale_probes():
    return find_stale_probes(bpy.context.evaluated_depsgraph_get())


@pytest.fixture
def sun(scene):
    """It lights a floor to a radiance of 0.5."""
    add_floor(size=20, material=create_diffuse_material(0.5))
    scene.cubelight_check.resolution = 8
    return add_sun()


def test_baked_capture_has_mean_of_live_capture(scene):
    create_cornell_box()
    add_sun(direction=(0, -1, 0.5)).cubelight_lightmap.mobility = "STATIONARY"
    run_bake(samples=32)
    live, baked = (add_probe((0, -0.3, 0), size=16, samples=64, lighting=name) for name in ("live", "baked"))
    run(capture_all(live, baked))
    assert read_colors(baked).mean(axis=(0, 1, 2)) == pytest.approx(
        read_colors(live).mean(axis=(0, 1, 2)), rel=0.03
    )


def test_baked_capture_without_bake_raises(sun):
    with pytest.raises(CubelightError, match="Baked lighting needs a bake"):
        run(capture_all(add_probe(lighting="baked")))


def test_baked_capture_follows_bake_and_reports_stale_bake(sun):
    run_bake(samples=1)
    probe = add_probe(lighting="baked")
    sun.data.energy *= 2
    assert run(capture_all(probe)).warnings == ["The baked lighting is out of date (Light Sun): bake again"]
    assert read_colors(probe).max() == pytest.approx(0.5, abs=0.01)
    assert list_stale_probes() == []
    run_bake(samples=1)
    assert list_stale_probes() == [probe]
    assert run(capture_all(probe)).warnings == []
    assert read_colors(probe).max() == pytest.approx(1, abs=0.02)
    bpy.context.scene.cubelight_lightmaps.view = "lighting"
    assert list_stale_probes() == []


@pytest.mark.parametrize("view", ["lit", "lighting"])
def test_canceled_baked_capture_restores_view(sun, view):
    def cancel_job(step):
        raise KeyboardInterrupt

    run_bake(samples=1, view=view)
    probe, snapshot = add_probe(lighting="baked"), create_snapshot()
    with pytest.raises(KeyboardInterrupt):
        run(capture_all(probe), cancel_job)
    assert create_snapshot() == snapshot


def test_probes_with_equal_settings_share_one_scene(sun):
    probes = [add_probe((x, 0, 1)) for x in (0, 9.5, -30)]
    scene_ids = set()
    run(capture_all(*probes), lambda step: scene_ids.update(scene.session_uid for scene in bpy.data.scenes))
    assert len(scene_ids) == 2
    for probe, colors in [(probe, read_colors(probe)) for probe in probes]:
        run(capture_all(probe))
        assert read_colors(probe) == pytest.approx(colors)


def test_dynamic_chrome_captures_baked_light(sun):
    run_bake(samples=1)
    sun.data.energy = 0
    add_primitive("uv_sphere", radius=0.2, location=(0, 0, 1)).cubelight_lightmap.mobility = "MOVABLE"
    bpy.ops.cubelight.add_dynamic_chrome(size=8, lighting="baked")
    (probe,) = bpy.data.objects["Sphere"].children
    assert read_colors(probe).max() == pytest.approx(0.5, abs=0.01)


def test_mirror_captures_baked_light(scene, sun, tmp_path):
    wall = add_primitive("plane", size=4, location=(0, 0, 2), rotation=(np.pi / 2, 0, 0))
    bpy.ops.cubelight.add_mirror(lighting="baked")
    wall.cubelight_lightmap.mobility = "MOVABLE"
    add_camera((0, -1, 2), (0, 0, 1))
    set_up_render(size=(8, 8))
    run_bake(samples=1)
    sun.data.energy = 0
    path = tmp_path / "mirror.exr"
    result = run(capture_mirrors(scene, bpy.context.view_layer, list(wall.cubelight_mirrors), out=path))
    assert result.warnings == ["The baked lighting is out of date (Light Sun): bake again"]
    assert read_raw_pixels(path)[4, 4, :3] == pytest.approx(0.5, abs=0.02)


def test_project_key_captures_baked_light(sun, cli, tmp_path):
    run_bake(samples=1)
    sun.data.energy = 0
    save_scene(tmp_path / "level.blend")
    (tmp_path / "cubelight.toml").write_text(
        '[[capture]]\nscenes = ["level.blend"]\nout = "cube.exr"\n'
        'at = [0, 0, 1]\nsize = 4\nlighting = "baked"\n'
    )
    status, output, errors = cli("build", tmp_path / "cubelight.toml")
    assert (status, "baked lighting is out of date" in output + errors) == (0, True), errors
    (path,) = tmp_path.rglob("cube.exr")
    assert read_raw_pixels(path)[..., :3].max() == pytest.approx(0.5, abs=0.02)
