"""Where a new probe lands."""

import bpy
import pytest
from mathutils import Vector

from cubelight.addon.capture.placement import find_free_position
from cubelight.addon.fog.volumes import add_fog_volume
from support.scenes import add_primitive


def add_probe_at_cursor(location):
    bpy.context.scene.cursor.location = location
    bpy.ops.cubelight.add_probe()
    return bpy.context.object.location[:]


def test_add_probe_rises_from_floor_inside_fog(scene):
    add_primitive("plane", size=10)
    add_fog_volume(scene, size=2)
    assert add_probe_at_cursor((0.2, 0.1, 0)) == pytest.approx((0.2, 0.1, 1.5))


def test_add_probe_centers_under_low_ceiling(scene):
    add_primitive("plane", size=10)
    add_primitive("cube", size=2, location=(0, 0, 2.2))
    assert add_probe_at_cursor((0.2, 0.1, 0)) == pytest.approx((0.2, 0.1, 0.6))


def test_add_probe_leaves_wall_and_keeps_free_position(scene):
    add_primitive("cube", size=10)
    assert add_probe_at_cursor((5, 1, 2)) == pytest.approx((6.5, 1, 2))
    assert add_probe_at_cursor((5.3, 1, 2)) == pytest.approx((5.3, 1, 2))


def test_find_free_position_leaves_slab_in_scene_units(scene):
    scene.unit_settings.scale_length = 0.01
    add_primitive("cube", size=2).scale = (500, 500, 10)
    position = find_free_position(bpy.context.evaluated_depsgraph_get(), Vector((1, 2, 0)))
    assert position[:] == pytest.approx((1, 2, 160), abs=1e-3)
