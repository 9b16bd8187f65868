"""Fixture files as each released schema stored them. They are never regenerated."""

import shutil
from pathlib import Path

import bpy
import numpy as np
import pytest

from cubelight.addon.capture.probes import stored_cubemap
from cubelight.addon.fog import fog, volumes
from cubelight.addon.scene.file_io import open_scene
from support.lightmaps import Lightmaps
from support.scenes import add_camera, render_image

SKY_COLOR, FOG_COLOR = np.array([0.1, 0.2, 0.4]), 0.5


def open_fixture_copy(name, directory):
    return open_scene(Path(shutil.copy(Path(__file__).with_name(name), directory)))


def test_schema_1_effects_render_keep_settings_and_are_removable(tmp_path):
    """The fixture has a row of five planes and a fog volume, a uniform sky, and 50% fog."""
    scene, objects = open_fixture_copy("effects_1.blend", tmp_path), bpy.data.objects
    cells = render_image(size=(48, 8), samples=16).reshape(8, 6, 8, 4)[2:6, :, 2:6, :3].mean(axis=(0, 2))
    chrome, dynamic, mirror, additive, lit, volume = cells
    assert chrome == pytest.approx(((SKY_COLOR + np.array([1, 0, 0])) / 2 + FOG_COLOR) / 2, rel=0.02)
    assert dynamic == pytest.approx((SKY_COLOR + FOG_COLOR) / 2, rel=0.02)
    assert mirror == pytest.approx((SKY_COLOR * (1, 0.5, 0.25) + FOG_COLOR) / 2, rel=0.02)
    assert additive == pytest.approx(SKY_COLOR + np.array([0.15, 0, 0]), rel=0.02)
    assert lit == pytest.approx((np.array([0, 0.6, 0]) + FOG_COLOR) / 2, rel=0.02)
    assert volume == pytest.approx(0.95 * (1 + FOG_COLOR) / 2 + 0.05 * SKY_COLOR, rel=0.04)

    assert objects["Chrome"].cubelight_chrome.amount == 0.5
    assert objects["Mirror"].cubelight_mirrors[0].mode == "captured"
    assert objects["Lit"].cubelight_lightmap.resolution == 128
    assert objects["Lit"].cubelight_lightmap.mobility == "STATIC"
    assert (scene.cubelight_check.ideal_density, fog.control(scene, "range").default_value) == (30, 10)
    assert stored_cubemap(objects["Probe"]).faces[2, 1, 1, :3] == pytest.approx(SKY_COLOR, rel=0.02)

    bpy.ops.object.select_all(action="SELECT")
    bpy.context.view_layer.objects.active = objects["Mirror"]
    for effect in ("chrome", "mirror", "blend", "phong", "fog", "skybox"):
        getattr(bpy.ops.cubelight, f"remove_{effect}")()
    original_colors = [(1, 0, 0), (0, 0, 0), (0, 0, 0), (0.3, 0, 0), (0, 0.5, 0)]
    assert render_image(size=(48, 8))[4, 4:40:8, :3] == pytest.approx(np.array(original_colors), abs=0.001)


@pytest.mark.skipif(bpy.app.version < (5, 0), reason="Cycles has volume_biased from Blender 5")
def test_schema_1_fog_volume_gets_biased_steps_until_it_is_removed(tmp_path):
    scene = open_fixture_copy("effects_1.blend", tmp_path)
    assert scene.cycles.volume_biased
    volumes.remove_fog_volumes(list(filter(volumes.volume_controls, scene.objects)))
    assert not scene.cycles.volume_biased


def test_schema_1_baked_view_shows_front_texel_on_back_face(tmp_path):
    open_fixture_copy("bake_1.blend", tmp_path)
    add_camera((0, -1, -3))
    assert render_image(size=(8, 8))[4, 4, :3] == pytest.approx(0.5, abs=0.01)


def test_schema_1_bake_can_be_rendered_written_and_cleared(tmp_path):
    """The fixture has a white floor in the baked view, with a baked value of 0.5."""
    scene = open_fixture_copy("bake_1.blend", tmp_path)
    bpy.data.objects["Sun"].hide_render = True
    add_camera((0, -1, 3))
    for view in ("lit", "lighting"):
        scene.cubelight_lightmaps.view = view
    assert render_image(size=(8, 8))[4, 4, :3] == pytest.approx(0.5, abs=0.01)
    bpy.ops.cubelight.write_lightmaps()
    assert Lightmaps.read(tmp_path / "lightmaps" / "bake_1_lightmap.json").sample("Plane") == pytest.approx(
        0.5
    )
    bpy.ops.cubelight.clear_lightmaps()
    assert len(bpy.data.objects["Plane"].data.uv_layers) == 1
    assert not bpy.data.node_groups
