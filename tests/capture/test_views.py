"""The pixels of the six captured faces."""

import bpy
import numpy as np
import pytest
from mathutils import Vector

from cubelight.addon import jobs
from cubelight.addon.capture.capturing import capture_cubemap, capture_frames
from cubelight.addon.capture.rig import Viewpoint
from cubelight.addon.capture.settings import CaptureSettings
from support.panoramas import set_panorama
from support.room import assert_shows_room, build_room
from support.scenes import (
    add_camera,
    add_light,
    add_primitive,
    create_diffuse_material,
    create_emission_material,
    set_world,
)
from support.snapshot import create_snapshot


def create_viewpoint(position=(0, 0, 0), **settings):
    return Viewpoint(
        "here", Vector(position), CaptureSettings(**{"size": 32, "samples": 2, "denoise": False} | settings)
    )


def run_capture(*position, **settings):
    return jobs.run(
        capture_cubemap(bpy.context.scene, bpy.context.view_layer, create_viewpoint(*position, **settings))
    )


def apply_conflicting_render_settings(scene):
    """Set every scene setting that affects an ordinary render but must not affect a capture."""
    render = scene.render
    scene.view_settings.exposure, scene.view_settings.gamma = 3, 2
    scene.cycles.film_exposure = 4
    render.resolution_percentage, render.pixel_aspect_x = 37, 3
    render.use_border = render.use_crop_to_border = render.film_transparent = render.use_multiview = True
    render.border_max_x = 0.4
    render.use_stamp = True
    render.filter_size = scene.cycles.filter_width = 9
    scene.cycles.keyframe_insert("film_exposure")
    if hasattr(render.image_settings, "media_type"):
        render.image_settings.media_type = "VIDEO"
    render.image_settings.file_format = "FFMPEG"
    camera = add_camera((0, 0, 1), (1, 1, 1))
    camera.data.dof.use_dof, camera.data.dof.aperture_fstop = True, 0.1
    scene.timeline_markers.new("Cut", frame=1).camera = camera
    editor = scene.sequence_editor_create()
    span = {"length": 50} if bpy.app.version >= (5, 0) else {"frame_end": 50}
    strips = editor.strips if hasattr(editor, "strips") else editor.sequences
    strips.new_effect("Black", "COLOR", channel=1, frame_start=1, **span)
    if bpy.app.version >= (5, 0):
        tree = scene.compositing_node_group = bpy.data.node_groups.new("Black", "CompositorNodeTree")
        tree.interface.new_socket("Image", in_out="OUTPUT", socket_type="NodeSocketColor")
        tree.nodes.new("NodeGroupOutput")
    else:
        scene.use_nodes = True
        scene.node_tree.links.clear()
    scene.view_layers.new("Other")


@pytest.mark.parametrize("renderer", ["cycles", "eevee", "workbench"])
def test_capture_orients_faces_and_ignores_scene_render_settings(scene, renderer):
    build_room((3, -2, 1))
    apply_conflicting_render_settings(scene)
    scene.display.shading.light = "FLAT"
    expected_state = create_snapshot()
    result = run_capture((3, -2, 1), renderer=renderer, size=33, samples=1)
    assert result.cube.faces.shape == (6, 33, 33, 4)
    assert_shows_room(result.cube.faces)
    assert (result.cube.faces[..., 3] == 1).all()
    assert result.warnings == []
    assert create_snapshot() == expected_state


@pytest.mark.parametrize("sky", [None, (0.2, 0.4, 3)])
def test_eevee_capture_is_lit_by_a_uniform_world_and_leaves_it_unchanged(scene, sky):
    if sky:
        set_world(sky)
        scene.world.probe_resolution = "2048"
    add_primitive("plane", create_diffuse_material(0.5), size=100, location=(0, 0, -1))
    expected_state = create_snapshot()
    faces = run_capture(renderer="eevee", size=8, samples=1).cube.faces
    above, below = faces[2:4, 4, 4, :3]
    assert above == pytest.approx(sky or (0, 0, 0), rel=0.02, abs=1e-3)
    assert below == pytest.approx(above / 2, rel=0.05, abs=1e-3)
    assert create_snapshot() == expected_state


def test_small_eevee_capture_is_lit_by_the_sun_of_a_panorama(scene):
    """A probe of 128 px misses a sun of 2 × 2 pixels, or enlarges it."""
    width, height, row, sun_radiance = 1024, 512, 400, 30_000
    pixels = np.zeros((height, width, 4), np.float32)
    pixels[row : row + 2, 300:302] = sun_radiance
    pixels[..., 3] = 1
    set_panorama(pixels)
    scene.world.probe_resolution = "1024"
    add_primitive("plane", create_diffuse_material(1), size=100, location=(0, 0, -1))
    elevation = ((row + 1) / height - 0.5) * np.pi
    solid_angle = 4 * (np.pi / height) ** 2 * np.cos(elevation)
    floor = run_capture(renderer="eevee", size=8, samples=1).cube.faces[3, 4, 4, 0]
    assert floor == pytest.approx(sun_radiance * solid_angle * np.sin(elevation) / np.pi, rel=0.1)


def test_denoised_capture_keeps_face_alignment(scene):
    build_room()
    assert_shows_room(run_capture(denoise=True, size=48).cube.faces, tolerance=0.15)


@pytest.mark.parametrize("size", [1, 3])
def test_capture_supports_sizes_below_minimum_render_size(scene, size):
    set_world((0.2, 0.4, 3))
    faces = run_capture(size=size, denoise=True).cube.faces
    assert faces.shape == (6, size, size, 4)
    assert np.allclose(faces, (0.2, 0.4, 3, 1), rtol=0.1)


@pytest.mark.parametrize(("renderer", "half_width"), [("cycles", 2e4), ("cycles", 0.02), ("workbench", 3e3)])
def test_default_clip_range_includes_whole_scene(scene, renderer, half_width):
    scene.display.shading.light = "FLAT"
    build_room(half_width=half_width)
    assert_shows_room(run_capture(renderer=renderer, samples=1).cube.faces)


def test_clip_range_excludes_near_and_far_objects(scene):
    for size, color in ((2, (1, 0, 0)), (8, (0, 1, 0))):
        add_primitive("cube", create_emission_material(color), size=size)
    set_world((0, 0, 1))
    assert np.allclose(run_capture(clip_start=2.0).cube.faces, (0, 1, 0, 1), atol=0.01)
    assert np.allclose(run_capture(clip_start=2.0, clip_end=3.0).cube.faces, (0, 0, 1, 1), atol=0.01)


def test_workbench_capture_includes_world(scene):
    set_world((0.2, 0.4, 3000))
    add_primitive("plane", size=100, location=(0, 0, -1))
    up, down = run_capture(renderer="workbench").cube.faces[2:4]
    assert np.allclose(up, (0.2, 0.4, 3000, 1), rtol=0.01)
    assert down.max() <= 1


class TestBlackCaptures:
    def test_warning_reports_missing_light(self, scene):
        add_primitive("plane", create_diffuse_material(0.8), size=10, location=(0, 0, -1))
        (warning,) = run_capture().warnings
        assert "no light" in warning
        assert "is inside" not in warning

    def test_warning_names_enclosing_object(self, scene):
        set_world(1)
        add_primitive("cube", create_diffuse_material(0.8)).name = "Pillar"
        (warning,) = run_capture().warnings
        assert "is inside 'Pillar'" in warning
        assert "no light" not in warning

    def test_dark_scene_with_small_emitter_has_no_warning(self, scene):
        add_primitive("cube", create_emission_material(1), size=0.5, location=(4, 0, 0))
        assert run_capture().warnings == []


class TestFrames:
    def capture_face_centers(self, scene, frames):
        results = {}
        job = capture_frames(
            scene, bpy.context.view_layer, create_viewpoint(size=8), frames, results.__setitem__
        )
        return jobs.run(job), {
            frame: result.cube.faces[:, 4, 4, 0].round(2).tolist() for frame, result in results.items()
        }

    def test_capture_frames_renders_only_changed_frames(self, scene):
        cube = add_primitive("cube", create_emission_material(1))
        for frame, location in ((1, (3, 0, 0)), (2, (-3, 0, 0)), (4, (-3, 0, 0)), (5, (0, 0, 3))):
            cube.location = location
            cube.keyframe_insert("location", frame=frame)
        scene.frame_set(2)
        expected_state = create_snapshot()
        rendered_count, centers = self.capture_face_centers(scene, range(1, 6))
        assert [values.index(1) for values in centers.values()] == [0, 1, 1, 1, 2]
        assert rendered_count == 3
        assert create_snapshot() == expected_state

    def test_capture_uses_baked_rigid_body_position(self, scene):
        add_primitive("cube", create_emission_material(1), location=(0, 0, 3))
        bpy.ops.rigidbody.object_add()
        scene.rigidbody_world.point_cache.frame_end = 30
        bpy.ops.ptcache.bake_all()
        scene.frame_set(30)
        assert run_capture().cube.faces[2:4, 16, 16, 0].round(2).tolist() == [0, 1]
        _, centers = self.capture_face_centers(scene, [1, 30])
        assert [values.index(1) for values in centers.values()] == [2, 3]


def test_capture_matches_analytic_floor_radiance(scene):
    add_primitive("plane", create_diffuse_material(0.5), size=100, location=(0, 0, -1))
    add_light("SUN", np.pi)
    assert run_capture(samples=8).cube.faces[3, ..., :3].mean() == pytest.approx(0.5, rel=0.01)
