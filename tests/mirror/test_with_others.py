"""Mirrors with cubemap captures, fog and fog volumes."""

import bpy
import numpy as np
import pytest
from mathutils import Vector

from cubelight.addon.capture import capturing
from cubelight.addon.capture.rig import Viewpoint
from cubelight.addon.capture.settings import CaptureSettings
from cubelight.addon.cube.faces import sample_cubemap
from cubelight.addon.jobs import run
from cubelight.addon.mirror.editing import add_to_reflection_list
from support.mirrors import BLUE, RED, SIZE, add_sphere, build_floor_scene, run_mirror_capture, sample_color
from support.scenes import add_primitive, create_emission_material, render_image, set_up_render
from support.snapshot import create_snapshot

pytestmark = pytest.mark.usefixtures("scene")
CAMERA_POSITION = Vector((0, -5, 5))


def test_cubemap_at_camera_position_renders_live_reflection(scene):
    mirror = build_floor_scene(reflect="except")
    add_to_reflection_list(mirror, [add_sphere(RED, (0, 0, 1), 0.9)])
    run_mirror_capture(mirror)
    initial_state = create_snapshot()
    viewpoint = Viewpoint("Eye", CAMERA_POSITION, CaptureSettings(size=32, samples=1, denoise=False))
    cube = run(capturing.capture_cubemap(scene, bpy.context.view_layer, viewpoint)).cube
    x, y, z = Vector((0, 0, -1)) - CAMERA_POSITION
    assert sample_cubemap(cube, [(x, y, z)])[0, :3] == pytest.approx(RED, abs=0.02)
    assert create_snapshot() == initial_state


def add_red_wall():
    add_primitive(
        "plane", create_emission_material(RED), location=(0, 2, 2), rotation=(np.pi / 2, 0, 0), size=4
    )
    return Vector((0.5, 2, -2))


@pytest.mark.parametrize("renderer", ["cycles", "eevee"])
def test_distance_fog_uses_total_path_length(renderer):
    mirror = build_floor_scene()
    virtual_point = add_red_wall()
    bpy.ops.cubelight.add_fog(start=2, range=12, color=BLUE)
    amount = ((virtual_point - CAMERA_POSITION).length - 2) / 12
    live = render_image(renderer, SIZE, 1)
    run_mirror_capture(mirror)
    for pixels in (live, render_image(renderer, SIZE, 1)):
        assert sample_color(pixels, virtual_point) == pytest.approx((1 - amount, 0, amount), abs=0.02)


@pytest.mark.parametrize("renderer", ["cycles", "eevee"])
def test_capture_clips_fog_volume_at_plane(renderer):
    mirror = build_floor_scene()
    add_red_wall()
    # One volume is between the mirror and the wall. The other is below the floor, in the reflected frustum.
    bpy.ops.cubelight.add_fog_volume(size=1.6, location=(1, 1, 1))
    bpy.ops.cubelight.add_fog_volume(size=1.6, location=(-0.7, -1.5, -1.5))
    set_up_render(renderer, SIZE, 4)
    run_mirror_capture(mirror)
    pixels = render_image(renderer, SIZE, 1)
    assert sample_color(pixels, (1.2, 2, -2))[2] > 0.1
    assert sample_color(pixels, (-1.2, 2, -2)) == pytest.approx(RED, abs=0.02)
