"""The resolution of Cycles' importance map in Cubelight's own renders."""

import os

import bpy
import numpy as np
import pytest

from cubelight.addon.blender.cleanup import CleanupStack
from cubelight.addon.blender.images import write_image
from cubelight.addon.render.importance_map import compute_map_resolution
from cubelight.addon.render.render_scene import RenderScene
from cubelight.shaders.graph.builder import add_node, set_input
from support.lightmaps import add_floor, add_sun, create_uv_grid, run_bake
from support.panoramas import create_panorama, set_panorama
from support.scenes import set_world
from support.snapshot import create_snapshot


def get_render_sampling(scene):
    with CleanupStack() as cleanup:
        render_scene = RenderScene(cleanup, scene, bpy.context.view_layer, "cubemap")
        render_scene.set_renderer("cycles", 1, denoise=False)
        return render_scene.world.cycles.sampling_method, render_scene.world.cycles.sample_map_resolution


def test_map_resolution_increases_as_the_sun_shrinks():
    widths = [compute_map_resolution(create_panorama(2048, radius), 2048, 0.05) for radius in (50, 3, 0.1)]
    assert widths[0] < widths[1] < widths[2] == 4096
    assert compute_map_resolution(np.ones((16, 32, 4), np.float32), 32) == 256


def test_map_resolution_ignores_pixels_that_are_not_finite():
    pixels = np.ones((16, 32, 4), np.float32)
    pixels[0, :3, 0] = np.nan, np.inf, -np.inf
    assert compute_map_resolution(pixels, 32) <= 512


def test_bake_under_a_panorama_has_its_sun_without_added_noise(scene):
    set_panorama(create_panorama(512, 1))
    method, width = get_render_sampling(scene)
    assert (method, width < 4096) == ("MANUAL", True)
    add_floor(resolution=32)
    light = run_bake(samples=8).sample("Floor", create_uv_grid())
    assert light.mean() == pytest.approx(1, abs=0.02)
    assert light.std() < np.sqrt(0.1 / 8)


def test_bake_adds_a_panorama_to_a_hard_sun_and_restores_the_world(scene):
    set_panorama(np.ones((16, 32, 4), np.float32))
    add_sun()
    add_floor()
    assert run_bake(samples=32).sample("Floor", create_uv_grid()).mean() == pytest.approx(2, abs=0.02)
    assert (scene.world.cycles.sampling_method, scene.world.cycles.sample_map_resolution) == (
        "AUTOMATIC",
        1024,
    )


@pytest.mark.parametrize(
    ("method", "width", "expected"),
    [
        ("AUTOMATIC", 64, ("MANUAL", 1024)),
        ("MANUAL", 8192, ("MANUAL", 1024)),
        ("MANUAL", 64, ("MANUAL", 64)),
        ("NONE", 8192, ("NONE", 8192)),
    ],
)
def test_render_only_lowers_the_resolution_of_a_world_override(scene, method, width, expected):
    set_panorama(np.ones((16, 32, 4), np.float32))
    bpy.context.view_layer.world_override = world = scene.world
    world.cycles.sampling_method, world.cycles.sample_map_resolution = method, width
    set_world(1)
    expected_state = create_snapshot()
    assert get_render_sampling(scene) == expected
    assert create_snapshot() == expected_state


@pytest.mark.parametrize("source", ["FILE", "SEQUENCE"])
def test_render_keeps_the_resolution_for_an_image_that_it_cannot_read(scene, source):
    image = set_panorama(np.ones((16, 32, 4), np.float32)).image
    image.source, image.filepath = source, "//missing_0001.exr"
    assert get_render_sampling(scene)[0] == "AUTOMATIC"


@pytest.mark.parametrize(
    ("node_type", "settings", "expected_method"),
    [
        ("TexGradient", {}, "MANUAL"),
        ("TexSky", {"sun_disc": False}, "MANUAL"),
        ("TexSky", {}, "AUTOMATIC"),
        ("TexGradient", {"gradient_type": "SPHERICAL"}, "AUTOMATIC"),
        ("VectorMath", {}, "AUTOMATIC"),
    ],
)
def test_render_lowers_the_resolution_only_of_a_procedural_world_without_a_sun(
    scene, node_type, settings, expected_method
):
    set_world(0)
    tree = scene.world.node_tree
    set_input(tree.nodes["Background"].inputs["Color"], add_node(tree, node_type, **settings)[0])
    assert get_render_sampling(scene) == (expected_method, 1024)


@pytest.mark.parametrize(("byte_count", "expected_method"), [(1 << 20, "MANUAL"), (1 << 26, "AUTOMATIC")])
def test_render_decodes_only_a_small_file_and_frees_it(scene, tmp_path, byte_count, expected_method):
    pixels, path = np.ones((16, 32, 4), np.float32), tmp_path / "sky.exr"
    write_image(pixels, path)
    os.truncate(path, byte_count)
    set_panorama(pixels).image = image = bpy.data.images.load(str(path))
    assert get_render_sampling(scene)[0] == expected_method
    assert not image.has_data
