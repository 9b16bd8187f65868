"""The formulas of docs/level-format.md, applied to exported values, give what Blender renders."""

from itertools import product

import bpy
import numpy as np
import pytest
from PIL import Image

from cubelight.addon import jobs
from cubelight.addon.blender.cleanup import CleanupStack
from cubelight.addon.blender.images import read_raw_pixels, write_image
from cubelight.addon.convert.sky import set_sky
from cubelight.addon.cube.panorama import to_panorama
from cubelight.addon.demo.dusk import create_dusk_sky
from cubelight.addon.fog.fog import add_fog
from cubelight.addon.level.animation import Motion
from cubelight.addon.level.assets import read_display_lut, read_light_volume, read_panorama
from cubelight.addon.level.camera import describe_camera
from cubelight.addon.level.display import write_display
from cubelight.addon.level.hierarchy import gather_hierarchy
from cubelight.addon.level.lighting import describe_lights
from cubelight.addon.level.model import write_level_model
from cubelight.addon.level.probes import choose_probe_position
from cubelight.addon.level.sky import write_sky
from cubelight.addon.level.space import LevelSpace
from cubelight.addon.light_volume.grid import sample_probe_grids
from cubelight.addon.light_volume.harmonics import evaluate_diffuse
from cubelight.addon.light_volume.storage import load_probe_grids
from cubelight.addon.lightmap.metadata import BakeMetadata
from cubelight.addon.reflections.skybox import add_skybox
from cubelight.addon.scene.traversal import read_scene_geometry
from cubelight.shaders.graph.builder import add_node, lerp, set_input
from support.sample_level import copy_sample_export, open_sample_level
from support.scenes import (
    add_camera,
    add_light,
    add_primitive,
    compute_camera_rays,
    create_diffuse_material,
    render_image,
    set_world,
)

TO_LEVEL = np.array([(1, 0, 0), (0, 0, 1), (0, -1, 0)]).T
SIZE = (24, 16)


def sample_panorama(directory, panorama, directions):
    x, y, z = np.moveaxis(directions, -1, 0)
    columns = (0.5 + np.arctan2(z, x) / (2 * np.pi)) * panorama.width
    return read_panorama(directory, panorama)[
        (np.arccos(y) / np.pi * panorama.height).astype(int), columns.astype(int), :3
    ]


def render_sky_error(directory, panorama):
    camera = add_camera((0, 0, 0), (-1, 2, 0.4), lens=12)
    expected = render_image(size=SIZE, samples=1)[..., :3]
    actual = sample_panorama(directory, panorama, compute_camera_rays(camera, SIZE)[1] @ TO_LEVEL)
    return np.abs(actual - expected).mean() / expected.mean()


def test_sky_has_the_rotation_and_strength_of_the_skybox_and_no_fog(scene, tmp_path):
    add_skybox(scene, create_dusk_sky(32), rotation=1.0, strength=1e5, tint=(1, 0.5, 1), fixed=False)
    add_fog(scene, sky=True)
    sky = jobs.run(write_sky(scene, bpy.context.view_layer, LevelSpace(1), tmp_path))
    add_fog(scene, sky=False)
    assert (sky.lighting, sky.color, sky.cube) == (sky.background, None, None)
    assert render_sky_error(tmp_path, sky.background) < 0.02


def test_procedural_world_has_one_panorama_for_the_camera_and_one_for_light(scene, tmp_path):
    set_world(0)
    tree = scene.world.node_tree
    gradient = add_node(tree, "TexCoord")["Generated"] * 0.5 + 0.5
    set_input(
        tree.nodes["Background"].inputs[0], lerp(gradient * 3, gradient, add_node(tree, "LightPath")[0])
    )
    sky = jobs.run(write_sky(scene, bpy.context.view_layer, LevelSpace(1), tmp_path))
    assert render_sky_error(tmp_path, sky.background) < 0.01
    direction = np.array([0.48, 0.6, 0.64])
    assert sample_panorama(tmp_path, sky.lighting, direction @ TO_LEVEL) == pytest.approx(
        1.5 * direction + 1.5, rel=0.02
    )


def apply_display(directory, display, colors):
    lut = read_display_lut(directory, display)
    indices = (np.log2(1 + colors / display.lut_toe) / display.lut_stops).clip(0, 1) * (display.lut_size - 1)
    first = np.minimum(indices.astype(int), display.lut_size - 2)
    return sum(
        np.where(corner, indices - first, 1 - indices + first).prod(axis=-1, keepdims=True)
        * lut[tuple((first + corner).T[::-1])]
        for corner in product((0, 1), repeat=3)
    )


@pytest.mark.parametrize(
    ("view", "look"), [("Standard", "None"), ("AgX", "AgX - Punchy"), ("Filmic", "None")]
)
def test_lut_matches_the_image_that_blender_saves(scene, tmp_path, view, look):
    settings, scene.render.dither_intensity = scene.view_settings, 0
    settings.view_transform, settings.look, settings.exposure, settings.gamma = view, look, 1.5, 1.1
    settings.use_curve_mapping = True
    settings.curve_mapping.curves[0].points.new(0.4, 0.5)
    settings.curve_mapping.update()
    generator = np.random.default_rng(0)
    colors = 2 ** (generator.uniform(-9, 3, (1000, 1)) + generator.uniform(-3, 0, (1000, 3)))
    image = bpy.data.images.new("Colors", len(colors), 1, float_buffer=True)
    image.pixels = np.insert(colors, 3, 1, axis=1).ravel()
    image.save_render(str(tmp_path / "expected.png"), scene=scene)
    actual = 255 * apply_display(tmp_path, write_display(scene, tmp_path), colors)
    errors = np.abs(actual - np.array(Image.open(tmp_path / "expected.png"))[0, :, :3])
    assert errors.mean() < 0.6
    assert errors.max() < 6


def compute_irradiance(light, points):
    """On an upward surface at `points`."""
    matrix = np.reshape(light.matrix, (4, 4)).T
    if light.type == "SUN":
        return light.intensity * matrix[1, 2]
    vectors = matrix[:3, 3] - points
    distances = np.linalg.norm(vectors, axis=-1)
    cosines = vectors @ matrix[:3, 2] / distances
    factor = cosines if light.type == "AREA" else 1
    if light.type == "SPOT":
        blend = np.interp(cosines, np.cos([light.outer_angle, light.inner_angle]), (0, 1))
        factor = blend**2 * (3 - 2 * blend)
    return light.intensity * factor * vectors[..., 1] / distances**3


@pytest.mark.parametrize("light_type", ["SUN", "POINT", "SPOT", "AREA"])
def test_light_and_camera_predict_the_render(scene, tmp_path, light_type):
    scene.unit_settings.scale_length = 0.5
    add_primitive("plane", create_diffuse_material(1), size=50)
    light = add_light(light_type, 40, (1, 0.5, 3), (0, 0, 0)).data
    light.color = (1, 0.5, 0.25)
    for name, value in {"spot_size": 1.5, "spot_blend": 0.6, "size": 0.02}.items():
        if hasattr(light, name):
            setattr(light, name, value)
    add_camera((0, -3, 6), shift_x=0.1, shift_y=-0.05)
    expected = render_image(size=SIZE)[..., :3]
    metadata, space = BakeMetadata("full", 0, False, [], []), LevelSpace(0.5)
    with CleanupStack() as cleanup:
        hierarchy = gather_hierarchy(cleanup, scene, bpy.context.view_layer, metadata)
        model = jobs.run(
            write_level_model(cleanup, scene, hierarchy, Motion(np.zeros(1)), tmp_path / "a.glb", 1)
        )
    (exported,), camera = describe_lights(model, metadata, space), describe_camera(scene, model, space)
    rows, columns = np.mgrid[: SIZE[1], : SIZE[0]] + 0.5
    height, matrix = 2 * np.tan(camera.vertical_fov / 2), np.reshape(camera.matrix, (4, 4)).T
    x = (columns / SIZE[0] - 0.5 + camera.shift[0]) * height * camera.aspect_ratio
    y = (0.5 - rows / SIZE[1] + camera.shift[1]) * height
    rays = np.dstack([x, y, -np.ones_like(x)]) @ matrix[:3, :3].T
    points = matrix[:3, 3] - rays * matrix[1, 3] / rays[..., 1:2]
    actual = np.multiply.outer(compute_irradiance(exported, points) / np.pi, exported.color)
    assert np.abs(actual - expected).max() < 0.02 * expected.max()


def test_light_volume_gives_the_diffuse_light_of_the_stored_grid(tmp_path):
    (volume,) = copy_sample_export(tmp_path).light_volumes
    grids, normal = load_probe_grids(open_sample_level()), np.array([0.48, 0.6, 0.64])
    cells = np.indices(volume.counts[::-1]).reshape(3, -1).T[:, ::-1]
    size = np.subtract(volume.bounds.maximum, volume.bounds.minimum)
    positions = volume.bounds.minimum + (cells + 0.5) / volume.counts * size
    expected = evaluate_diffuse(sample_probe_grids(grids, positions @ TO_LEVEL.T), normal)
    actual = evaluate_diffuse(sum(read_light_volume(tmp_path, volume)).reshape(-1, 9, 3), normal @ TO_LEVEL)
    assert actual == pytest.approx(expected, abs=1e-4)
    assert expected.std() > 0.01


def test_direction_map_is_one_at_the_floors_normal_in_level_axes(tmp_path):
    level = copy_sample_export(tmp_path)
    cell = next(node.lightmap for node in level.nodes if node.name == "Floor")
    atlas = level.atlases[cell.atlas]
    column, row = ((np.add(cell.offset, np.multiply(cell.scale, 0.5))) * (atlas.width, atlas.height)).astype(
        int
    )
    _, y, _, constant = read_raw_pixels(tmp_path / atlas.direction_file)[row, column]
    assert y > 0.1
    assert y + constant == pytest.approx(1, abs=0.01)


def test_automatic_probe_is_in_the_larger_room_and_outside_solids(scene):
    for location, scale in (((0, 0, 1.5), (2, 2, 1.5)), ((20, 0, 2), (6, 6, 2))):
        add_primitive("cube", location=location, scale=scale).data.flip_normals()
    add_primitive("cube", location=(20, 0, 2), scale=(1.5, 1.5, 2))
    x, y, z = choose_probe_position(scene, read_scene_geometry(scene, bpy.context.view_layer))
    assert 2 < max(abs(x - 20), abs(y)) < 5.5
    assert z == pytest.approx(1.7)


def test_plain_panorama_is_copied_with_its_strength(scene, tmp_path):
    write_image(to_panorama(create_dusk_sky(32), 256), path := tmp_path / "source.exr")
    set_sky(scene, path)
    scene.world.node_tree.nodes["Background"].inputs["Strength"].default_value = 3
    steps = []
    sky = jobs.run(write_sky(scene, bpy.context.view_layer, LevelSpace(1), tmp_path), steps.append)
    assert steps == []
    assert render_sky_error(tmp_path, sky.background) < 0.02
