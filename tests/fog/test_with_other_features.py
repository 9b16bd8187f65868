"""Fog in Cubelight's own captures and mirrors."""

import re

import bpy
import numpy as np
import pytest
from mathutils import Vector

from cubelight.addon import jobs
from cubelight.addon.capture.capturing import capture_cubemap
from cubelight.addon.capture.rig import Viewpoint
from cubelight.addon.capture.settings import CaptureSettings
from cubelight.addon.cube.faces import compute_texel_directions
from cubelight.addon.fog import fog
from support.fog import (
    FOG_COLOR,
    SIZE,
    SURFACE_COLOR,
    assert_matches,
    compute_linear_fog,
    compute_plane_distance,
    lerp,
)
from support.scenes import (
    add_camera,
    add_light,
    add_primitive,
    compute_camera_rays,
    create_diffuse_material,
    create_emission_material,
    render_image,
)


def test_fogged_cubemap_has_no_seams(scene):
    add_primitive("cube", create_emission_material(SURFACE_COLOR), size=8)
    bpy.ops.cubelight.add_fog(start=2, range=12, color=FOG_COLOR)
    viewpoint = Viewpoint("Middle", Vector(), CaptureSettings(size=32, samples=16, denoise=False))
    faces = jobs.run(capture_cubemap(scene, bpy.context.view_layer, viewpoint)).cube.faces
    directions = compute_texel_directions(32)
    distance = 4 * np.linalg.norm(directions, axis=-1) / np.abs(directions).max(-1)
    assert_matches(faces, lerp(SURFACE_COLOR, FOG_COLOR, compute_linear_fog(distance, 2, 12)))


@pytest.mark.parametrize("mode", ["live", "captured"])
@pytest.mark.parametrize("lens", [{"lens": 70}, {"type": "ORTHO", "ortho_scale": 3}])
def test_mirror_is_fogged_once_over_total_path_length(scene, mode, lens):
    scene.render.engine = "CYCLES"
    add_primitive(
        "plane",
        create_emission_material(SURFACE_COLOR),
        size=60,
        location=(0, 6, 0),
        rotation=(np.pi / 2, 0, 0),
    )
    add_primitive("plane", create_diffuse_material(0.5), size=40)
    rays = compute_camera_rays(add_camera((1, -4, 3), (0, 0, 0), **lens), SIZE)
    bpy.ops.cubelight.add_fog(start=3, range=16, color=FOG_COLOR)
    bpy.ops.cubelight.add_mirror(mode=mode)
    if mode == "captured":
        bpy.ops.cubelight.capture_mirror()
    expected = lerp(SURFACE_COLOR, FOG_COLOR, compute_linear_fog(compute_plane_distance(*rays, 1, 6), 3, 16))
    assert_matches(render_image("cycles", SIZE, 1)[2:-2, 2:-2], expected[2:-2, 2:-2])


def test_directional_inscattering_tracks_keyframed_sun(scene):
    add_camera((0, 0, 0), (0, 1, 0), lens=500)
    add_primitive(
        "plane", create_emission_material(0), size=50, location=(0, 20, 0), rotation=(np.pi / 2, 0, 0)
    )
    sun = add_light("SUN", 1)
    for frame, angle in ((1, np.pi / 2), (2, -np.pi / 2)):
        sun.rotation_euler = (angle, 0, 0)
        sun.keyframe_insert("rotation_euler", frame=frame)
    bpy.ops.cubelight.add_fog(
        kind="HEIGHT", density=50, color=(0, 0, 0), directional_color=(1, 0, 0), directional_start=0
    )
    for frame, inscattering in ((1, 0), (2, 1), (1, 0)):
        scene.frame_set(frame)
        assert render_image(size=(4, 4))[2, 2, 0] == pytest.approx(inscattering, abs=0.01)
        formula = fog.get_controls_node(scene).node_tree.evaluated_get(bpy.context.view_layer.depsgraph)
        (driven_node,) = (node for node in formula.nodes if "sun" in node.label)
        assert driven_node.inputs[0].default_value[1] == pytest.approx(2 * inscattering - 1)


def test_camera_that_follows_fogged_object_logs_no_depsgraph_error(scene, capfd):
    add_camera((0, -3, 0), (0, 0, 0)).parent = add_primitive("cube", create_diffuse_material(0.5))
    add_primitive("plane", location=(0, 0, -2))
    bpy.ops.cubelight.add_mirror()
    add_light("SUN", 1)
    bpy.ops.cubelight.add_fog(kind="HEIGHT")
    render_image(size=(4, 4), samples=1)
    assert not re.search("relation|cycle detected", "".join(capfd.readouterr()))
    fog.remove_fog(scene)
    assert scene.animation_data is None
