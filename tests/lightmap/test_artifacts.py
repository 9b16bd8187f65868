"""Leaks, seams and noise on the layouts that modular levels use."""

import bpy
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cubelight.addon.blender.cleanup import CleanupStack
from cubelight.addon.geometry.neighbor_search import iterate_neighbors
from cubelight.addon.render.render_scene import can_denoise
from cubelight.addon.scene.ray_casting import RayCaster
from support.levels import SQUARE, add_mesh_object
from support.lightmaps import add_floor, add_sun, create_uv_grid, needs_denoiser, run_bake
from support.scenes import (
    add_light,
    add_primitive,
    create_diffuse_material,
    create_emission_material,
    set_world,
)


def add_box(minimum, maximum, material=None):
    minimum, maximum = np.array(minimum), np.array(maximum)
    box = add_primitive(
        "cube",
        material or create_diffuse_material(0.7),
        size=1,
        location=(minimum + maximum) / 2,
        scale=maximum - minimum,
    )
    box.cubelight_lightmap.resolution = 16
    return box


def test_ray_caster_returns_fractions_and_normals(scene):
    triangle = np.array([[[0, 0, 1], [4, 0, 1], [0, 4, 1]]], np.float32)
    origins = np.array([[1, 1, 0], [1, 1, 3], [1, 1, 0], [9, 9, 0]], np.float32)
    vectors = np.array([[0, 0, 4], [0, 0, -4], [0, 0, 0.5], [0, 0, 4]], np.float32)
    with CleanupStack() as cleanup:
        hits = RayCaster(cleanup, triangle).cast_rays(origins, vectors)
    assert hits.fractions == pytest.approx([0.25, 0.5, np.inf, np.inf])
    assert hits.normals[:, 2] == pytest.approx([1, 1, 0, 0])


@given(st.integers(0, 2**32 - 1))
def test_neighbor_search_pairs_coincident_points_of_different_cell_sizes(seed):
    random = np.random.default_rng(seed)
    positions = np.tile(random.uniform(-1e3, 1e3, (40, 3)), (2, 1))
    cell_sizes = np.concatenate([random.uniform(0.01, 0.1, 40), random.uniform(0.1, 2, 40)])
    batches = iterate_neighbors(positions, np.ones((80, 3)), cell_sizes, np.arange(40), 2, seed)
    queries, neighbors = map(np.concatenate, zip(*batches, strict=True))
    assert set(queries[neighbors == queries + 40]) == set(range(40))
    assert (np.abs(positions[queries] - positions[neighbors]).max(axis=1) <= 2 * cell_sizes[neighbors]).all()


@pytest.mark.parametrize("seed", range(4))
def test_walls_one_texel_thick_leak_no_light_at_any_offset_and_angle(scene, seed):
    random = np.random.default_rng(seed)
    add_floor(resolution=32)
    thickness, center, angle = 4 / 30, random.uniform(-0.1, 0.1, 2), random.uniform(0, np.pi / 2) * (seed > 0)
    room = add_primitive("cube", size=2.3, location=(*center, 0.5), rotation=(0, 0, angle))
    room.cubelight_lightmap.resolution = 24
    room.modifiers.new("Walls", "SOLIDIFY").thickness = thickness * np.sqrt(3)
    add_sun(30, direction=(1, 0.5, 2))
    set_world(1)
    uvs = create_uv_grid(161)
    local = ((uvs - 0.5) * 4 - center) @ [[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]]
    light = run_bake(samples=16, denoise=seed == 1 and can_denoise()).sample("Floor", uvs)
    assert light[np.abs(local).max(axis=-1) < 1.15 - thickness].max() < 0.002 * light.max()


@pytest.mark.parametrize("depth", [0.03, 0.12, 0.3])
def test_wall_sunk_into_a_floor_without_underside_leaks_no_light(scene, depth):
    add_floor(size=5, location=(0, 0, depth))
    add_box((-3, -3, 2), (3, 3, 3))
    for minimum, maximum in (((-3, -3), (3, -2)), ((-3, -2), (-2, 2)), ((2, -2), (3, 2))):
        add_box((*minimum, 0), (*maximum, 2))
    add_box((-3, 2.001, 0), (3, 3, 2))
    add_floor("Wall", 1, 16, location=(0, 2, 1), scale=(4, 2, 1), rotation_euler=(np.pi / 2, 0, 0))
    set_world(1)
    uvs = create_uv_grid(61)
    light = run_bake(samples=16).sample("Wall", uvs)
    assert light[uvs[..., 1] * 2 >= depth].max() < 0.002


@pytest.mark.parametrize(("shift", "atlas_size"), [(0.7, 2048), (0, 32), (0.7, 32)])
def test_t_junctions_and_joints_between_atlases_are_continuous(scene, shift, atlas_size):
    add_floor("Left", 2, 20, location=(-1, 0, 0))
    add_floor("Right", 2, 28, location=(1, shift, 0))
    add_primitive(
        "cube", create_emission_material(30), size=0.3, location=(0.6, 0.4, 0.8)
    ).cubelight_lightmap.resolution = 16
    lightmaps, heights = run_bake(samples=16, atlas_size=atlas_size), np.linspace(shift - 0.95, 0.95, 50)
    left = lightmaps.sample("Left", np.stack([np.ones(50), (heights + 1) / 2], axis=1))
    right = lightmaps.sample("Right", np.stack([np.zeros(50), (heights - shift + 1) / 2], axis=1))
    assert (lightmaps.instances["Left"]["atlas"] != lightmaps.instances["Right"]["atlas"]) == (
        atlas_size == 32
    )
    assert left == pytest.approx(right, rel=0.02)


def add_scattered_tiles(count, pitch):
    """Add a floor of separate charts of 2 × 2 texels in a random order, and return their centers' UVs."""
    cells = np.stack(np.meshgrid(*[np.arange(count)] * 2), axis=-1).reshape(-1, 1, 2)
    positions = np.pad((cells + SQUARE * 0.99) * pitch - count * pitch / 2, ((0, 0), (0, 0), (0, 1))).reshape(
        -1, 3
    )
    shuffled = np.random.default_rng(0).permutation(cells)
    uvs = (shuffled * 5 + 1.5 + SQUARE * 2) / (5 * count + 2)
    faces = np.arange(len(positions)).reshape(-1, 4).tolist()
    add_mesh_object("Tiles", positions, faces, uvs.reshape(-1, 2)).cubelight_lightmap.resolution = (
        5 * count + 4
    )
    return uvs.mean(axis=1)


@needs_denoiser
def test_small_charts_are_denoised_with_their_world_space_neighbors(scene):
    uvs = add_scattered_tiles(12, 0.15)
    # Only paths that hit the distant patch find light, which is noisy and almost uniform over the tiles.
    add_floor(
        "Patch", 30, material=create_diffuse_material(1), location=(0, 0, 40), rotation_euler=(np.pi, 0, 0)
    )
    add_sun(direction=(0, 0, -1))
    noisy, denoised = (
        run_bake(samples=32, denoise=denoise).sample("Tiles", uvs)[:, 0] for denoise in (False, True)
    )
    assert noisy.std() > 0.1 * noisy.mean()
    assert denoised.std() < 0.4 * noisy.std()
    sine = 15 / np.hypot(15, 40)
    form_factor = 4 / np.pi * sine * np.arctan(sine)  # Of the patch, from below its center.
    assert denoised.mean() == pytest.approx(form_factor, rel=0.03)


def add_sparse_light():
    """Add a sunlit patch that one path in 50 hits, and return its light at the origin."""
    add_floor(
        "Patch", 10, material=create_diffuse_material(1), location=(0, 0, 40), rotation_euler=(np.pi, 0, 0)
    )
    add_sun(direction=(0, 0, -1))
    set_world(0)
    sine = 5 / np.hypot(5, 40)
    return 4 / np.pi * sine * np.arctan(sine)


@needs_denoiser
def test_small_charts_that_no_path_lit_get_the_light_around_them(scene):
    uvs, expected = add_scattered_tiles(32, 0.05), add_sparse_light()
    noisy, denoised = (
        run_bake(samples=6, denoise=denoise).sample("Tiles", uvs)[:, 0] for denoise in (False, True)
    )
    assert (noisy == 0).mean() > 0.5
    assert np.quantile(denoised, 0.02) > 0.3 * expected
    assert np.abs(denoised / expected - 1).mean() < 0.4
    assert denoised.mean() == pytest.approx(expected, rel=0.1)


@needs_denoiser
def test_sparse_light_does_not_spread_into_a_closed_room(scene):
    uvs, expected = add_scattered_tiles(32, 0.05), add_sparse_light()
    room = add_primitive("cube", create_diffuse_material(0), size=0.6)
    room.modifiers.new("Walls", "SOLIDIFY").thickness = 0.01
    add_floor("Base", 3, material=create_diffuse_material(0), location=(0, 0, -0.01))
    light = run_bake(samples=6, denoise=True).sample("Tiles", uvs)[:, 0].reshape(32, 32)
    assert light[11:21, 11:21].max() == 0
    assert light[:6].mean() > 0.5 * expected


@needs_denoiser
def test_noisy_light_keeps_its_color_beside_a_wall(scene):
    add_floor(size=2, resolution=48, material=create_diffuse_material(0))
    add_primitive("cube", create_diffuse_material(0), location=(0, 0, 20)).scale = (0.04, 60, 21)
    for x, color in ((-6, (10, 0, 0)), (6, (0, 0, 10))):
        material = create_emission_material(color)
        material.cycles.emission_sampling = "NONE"
        add_floor(f"Patch {x}", 10, material=material, location=(x, 0, 40))
    set_world(0)
    light = run_bake(samples=6, denoise=True).sample("Floor", create_uv_grid(47))
    assert light[:, 25:31, 0].mean() < 0.005 * light[:, :16, 0].mean()
    assert light[:, 25:31, 2].mean() > 0.5 * light[:, :16, 0].mean()


def test_bake_restores_glass_nodes_and_sun_data(scene):
    glass = bpy.data.materials.new("Glass")
    glass.use_nodes = True
    tree = glass.node_tree
    tree.nodes["Principled BSDF"].inputs["Transmission Weight"].default_value = 1
    add_floor()
    add_floor("Pane", material=glass, location=(0, 0, 1))
    light = add_sun(500).data
    add_light("POINT", 1, location=(0, 0, 0.5))
    run_bake(samples=1)
    assert [(link.from_node.type, link.to_node.type) for link in tree.links] == [
        ("BSDF_PRINCIPLED", "OUTPUT_MATERIAL")
    ]
    assert len(tree.nodes) == 2
    assert [data for data in bpy.data.lights if data.type == "SUN"] == [light]
    assert light.users == 1


@needs_denoiser
def test_denoiser_keeps_noise_free_light(scene):
    add_floor(size=400, resolution=8, material=create_diffuse_material(0))
    add_floor("Tile", 0.6, 16, create_diffuse_material(0), location=(0, 0, 1)).data.materials[
        0
    ].use_backface_culling = True
    add_sun()
    assert run_bake(samples=16, denoise=True).sample("Tile", create_uv_grid()) == pytest.approx(1, abs=0.002)
