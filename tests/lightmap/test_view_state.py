"""What the views change in lamps, worlds and slots must not reach a result, a digest or a later edit."""

import bpy
import numpy as np
import pytest
from mathutils import Vector

from cubelight.addon.capture.capturing import capture_cubemap
from cubelight.addon.capture.rig import Viewpoint
from cubelight.addon.capture.settings import CaptureSettings
from cubelight.addon.jobs import run
from cubelight.addon.lightmap.staleness import find_changes
from cubelight.addon.scene.fingerprint import compute_fingerprint
from support.lightmaps import add_floor, add_sun, run_bake
from support.scenes import (
    add_camera,
    add_light,
    add_primitive,
    create_diffuse_material,
    create_emission_material,
    render_image,
    set_world,
)
from support.snapshot import create_snapshot


@pytest.fixture
def level(scene):
    """A floor of albedo 0.5 under a sky, a static sun and a stationary sun, each of which bakes to 0.25."""
    add_floor(size=4, material=create_diffuse_material(0.5))
    add_floor("Emitter", 0.1, 4, create_emission_material(1), location=(9, 0, 0))
    set_world(0.25)
    add_sun(np.pi / 2, direction=(np.sqrt(3), 0, 1)).name = "Static"
    add_sun(np.pi / 2, direction=(np.sqrt(3), 0, 1)).cubelight_lightmap.mobility = "STATIONARY"
    add_camera((0, 0, 1), type="ORTHO", ortho_scale=0.2).rotation_euler = (0, 0, 0)
    run_bake(samples=2)
    return scene


def render_color():
    return render_image(size=(4, 4), samples=64)[..., :3].mean(axis=(0, 1))


def compute_scene_fingerprint():
    return compute_fingerprint(bpy.context.evaluated_depsgraph_get())


def test_views_change_no_digest_or_capture_and_lit_restores_scene(level):
    def capture_faces():
        viewpoint = Viewpoint("Point", Vector((0, 0, 1)), CaptureSettings(size=4, samples=2, denoise=False))
        return run(capture_cubemap(level, bpy.context.view_layer, viewpoint)).cube.faces

    add_primitive("cube", location=(0, 9, 0)).cubelight_lightmap.mobility = "MOVABLE"
    faces, fingerprint, snapshot = capture_faces(), compute_scene_fingerprint(), create_snapshot()
    for view in ("baked", "lighting"):
        level.cubelight_lightmaps.view = view
        assert capture_faces() == pytest.approx(faces, abs=1e-4)
        assert not bpy.data.objects["Static"].visible_diffuse
        assert compute_scene_fingerprint() == fingerprint
    level.cubelight_lightmaps.view = "lit"
    assert create_snapshot() == snapshot


def test_lamps_and_worlds_keep_user_settings_through_edits(level):
    previous_world, static = level.world, bpy.data.objects["Static"]
    level.cubelight_lightmaps.view = "baked"
    level.collection.objects.link(duplicate := static.copy())
    duplicate.cubelight_lightmap.mobility = "MOVABLE"
    set_world(4)
    assert render_color() == pytest.approx(0.5, abs=0.02)
    assert previous_world.cycles_visibility.diffuse
    assert len(previous_world.node_tree.nodes) == 2
    assert find_changes(level, bpy.context.view_layer) == ["World"]
    level.world.sun_threshold = 3
    specular_lamp = add_light("POINT", 1)
    level.cubelight_lightmaps.view = "lit"
    assert [lamp.visible_diffuse for lamp in (static, duplicate, specular_lamp)] == [True] * 3
    assert (level.world.sun_threshold, level.world.cycles_visibility.diffuse) == (3, True)


def test_new_object_is_lit_by_volume_and_takes_appended_material(level):
    level.cubelight_lightmaps.view = "baked"
    plane = add_primitive("plane", size=0.5, location=(0, 0, 0.5))
    assert render_color() == pytest.approx(0.8 * 0.75, rel=0.1)
    plane.data.materials.append(material := create_diffuse_material((1, 0, 0)))
    assert render_color() == pytest.approx((0.75, 0, 0), abs=0.07)
    level.cubelight_lightmaps.view = "lit"
    assert [(slot.link, slot.material) for slot in plane.material_slots] == [("DATA", material)]


def test_other_scene_keeps_live_lighting(level):
    level.cubelight_lightmaps.view = "baked"
    other_scene = bpy.data.scenes.new("Other")
    other_scene.collection.objects.link(other_scene_camera := level.camera)
    other_scene.camera, bpy.context.window.scene = other_scene_camera, other_scene
    add_floor("Other floor", material=bpy.data.objects["Floor"].active_material)
    add_sun()
    assert render_color() == pytest.approx(0.5, abs=0.01)


def test_lighting_only_shows_no_mirror_fog_or_fog_volume(level):
    floor = bpy.context.view_layer.objects.active = bpy.data.objects["Floor"]
    floor.select_set(True)
    bpy.ops.cubelight.add_mirror()
    bpy.ops.cubelight.add_fog(color=(1, 0, 0), start=0, range=1.2)
    bpy.ops.cubelight.add_fog_volume(color=(0, 1, 0), visibility=1)
    fogged_color = render_color()
    level.cubelight_lightmaps.view = "lighting"
    assert render_color() == pytest.approx(0.75, abs=0.03)
    level.cubelight_lightmaps.view = "lit"
    assert render_color() == pytest.approx(fogged_color)
    assert np.ptp(fogged_color) > 0.2
