"""A frame range capture evaluates every kind of animation that a render does."""

import bpy
import numpy as np
import pytest
from mathutils import Vector

from cubelight.addon.capture.capturing import capture_cubemap, capture_frames
from cubelight.addon.capture.rig import Viewpoint
from cubelight.addon.capture.settings import CaptureSettings
from cubelight.addon.jobs import run
from cubelight.shaders.graph.builder import add_node, set_input
from cubelight.shaders.graph.drivers import add_driver
from support.scenes import add_primitive, create_emission_material
from support.snapshot import create_snapshot

VIEWPOINT = Viewpoint("here", Vector(), CaptureSettings(size=8, samples=1, denoise=False))


@pytest.fixture
def box(scene):
    return add_primitive("cube", create_emission_material(1), size=3, location=(3, 0, 0))


def get_strength_socket(box):
    return box.active_material.node_tree.nodes["Emission"].inputs["Strength"]


def capture_center_values(frames):
    values = []
    job = capture_frames(
        bpy.context.scene,
        bpy.context.view_layer,
        VIEWPOINT,
        frames,
        lambda _, result: values.append(result.cube.faces[0, 4, 4, 0]),
    )
    run(job)
    return np.round(values, 3).tolist()


def insert_keyframes(owner, name, first, last):
    for frame, value in ((3, last), (1, first)):
        if name.startswith("["):
            owner[name[2:-2]] = value
        else:
            setattr(owner, name, value)
        owner.keyframe_insert(name, frame=frame)


@pytest.mark.parametrize("in_viewport", [True, False])
@pytest.mark.parametrize("appears", [True, False])
def test_capture_frames_follows_keyed_visibility(box, appears, in_viewport):
    box.hide_viewport = not in_viewport
    insert_keyframes(box, "hide_render", appears, not appears)
    box.keyframe_insert("hide_render", frame=2)  # Blender 4.4.0 interpolates between boolean keys.
    assert capture_center_values(range(1, 4)) == ([0, 0, 1] if appears else [1, 1, 0])


@pytest.mark.parametrize("kind", ["OBJECT", "VIEW_LAYER"])
def test_capture_frames_follows_keyed_shader_attribute(scene, box, kind):
    insert_keyframes(box if kind == "OBJECT" else scene, '["glow"]', [1.0] * 3, [5.0] * 3)
    tree = box.active_material.node_tree
    set_input(
        get_strength_socket(box),
        add_node(tree, "Attribute", attribute_type=kind, attribute_name="glow")["Fac"],
    )
    assert capture_center_values(range(1, 4)) == [1, 3, 5]


@pytest.mark.parametrize("in_strip", [False, True])
@pytest.mark.parametrize(
    ("path", "expected"),
    [('["glow"]', [1, 3, 5]), ("frame_current", [1, 2, 3]), ("render.resolution_percentage", [7, 7, 7])],
)
def test_capture_frames_evaluates_driver_that_targets_scene(scene, box, path, expected, in_strip):
    scene.render.resolution_percentage = 7
    insert_keyframes(scene, '["glow"]', 1.0, 5.0)
    insert_keyframes(scene.cycles, "film_exposure", 2, 3)
    if in_strip:
        scene.animation_data.nla_tracks.new().strips.new("Keys", 1, scene.animation_data.action)
        scene.animation_data.action = None
    add_driver(get_strength_socket(box), scene, path)
    scene.frame_set(1)
    expected_state = create_snapshot()
    assert capture_center_values(range(1, 4)) == expected
    assert create_snapshot() == expected_state
    assert box.active_material.node_tree.animation_data.drivers[0].driver.variables[0].targets[0].id == scene


@pytest.mark.parametrize("start", [1, 5])
def test_capture_frames_simulates_unbaked_rigid_bodies(scene, box, start):
    box.location.z = 5
    bpy.ops.rigidbody.object_add()
    scene.rigidbody_world.point_cache.frame_start = start
    for frame in range(1, start + 25):
        scene.frame_set(frame)
    assert run(capture_cubemap(scene, bpy.context.view_layer, VIEWPOINT)).cube.faces[0, 4, 4, 0] == 1
    assert capture_center_values(range(1, start + 25))[:: start + 23] == [0, 1]
    assert scene.frame_current == start + 24
    assert not scene.rigidbody_world.point_cache.is_baked
