"""The light in baked probes, against values known from geometry."""

import bpy
import numpy as np
import pytest

from cubelight.addon.jobs import run
from cubelight.addon.light_volume.grid import sample_probe_grids
from cubelight.addon.light_volume.harmonics import create_sphere_directions, evaluate_diffuse
from cubelight.addon.light_volume.storage import load_probe_grids
from cubelight.addon.lightmap.volume_bake import bake_light_volumes
from support.lightmaps import add_floor, add_sun
from support.scenes import (
    add_light,
    add_primitive,
    create_diffuse_material,
    create_emission_material,
    set_world,
)

NORMALS = create_sphere_directions(64)
UP, DOWN = (0, 0, 1), (0, 0, -1)


def bake_grids(scene, probe_budget=100, samples=20):
    scene.cubelight_light_volumes.probe_budget, scene.cubelight_lightmaps.samples = probe_budget, samples
    run(bake_light_volumes(scene, bpy.context.view_layer))
    return load_probe_grids(scene)


def sample_light(grids, points, normal=UP):
    return evaluate_diffuse(sample_probe_grids(grids, points), normal).mean(axis=-1)


def add_box(minimum, maximum, albedo=0.5):
    box = add_primitive("cube", create_diffuse_material(albedo), size=1)
    box.location, box.scale = np.add(minimum, maximum) / 2, np.subtract(maximum, minimum)
    return box


def compute_truncated_cosine(cosines):
    """The clamped cosine's Legendre series up to order 2."""
    return 1 / 4 + cosines / 2 + 5 / 32 * (3 * cosines**2 - 1)


def test_white_furnace_gives_one_at_every_probe(scene):
    set_world(1.0)
    scene.cycles.diffuse_bounces = scene.cycles.max_bounces = 32
    add_floor(material=create_diffuse_material(1.0))
    add_box((-1.2, -1.2, -0.3), (0.8, 0.8, 2), 1.0)
    bpy.ops.cubelight.add_light_volume(location=(0, 0, 0), size=(3, 3, 3), spacing=1)
    for grid in bake_grids(scene, samples=160):
        light = evaluate_diffuse(grid.indirect[..., None, :, :], NORMALS)
        assert light == pytest.approx(1, abs=0.05)
        assert not grid.direct.any()


def test_direct_holds_a_static_sun_and_indirect_the_sky_and_emission(scene):
    set_world(0.25)
    add_floor(size=40, material=create_emission_material(0.25))
    direction = np.array([2, -1, 2]) / 3
    add_sun(direction=direction).data.color = (1, 0.5, 0.25)
    (grid,) = bake_grids(scene, 30, samples=160)
    expected = np.outer(compute_truncated_cosine(NORMALS @ direction), (1, 0.5, 0.25))
    assert np.abs(evaluate_diffuse(grid.direct[..., None, :, :], NORMALS) - expected).max() < 0.04
    assert evaluate_diffuse(grid.indirect[..., None, :, :], NORMALS) == pytest.approx(0.25, abs=0.03)


def test_point_lamp_follows_the_inverse_square_law_and_has_no_spike(scene):
    add_floor(material=create_diffuse_material(0.0))
    bpy.ops.cubelight.add_light_volume(location=(0, 0, 2), size=(3, 3, 3), spacing=1)
    add_light("POINT", 4 * np.pi**2, location=(0, 0, 2)).data.shadow_soft_size = 0
    grid = bake_grids(scene, 12)[1]
    offsets = (0, 0, 2) - grid.compute_positions().reshape(-1, 3)
    distances = np.linalg.norm(offsets, axis=1).clip(0.5)
    light = evaluate_diffuse(grid.direct.reshape(-1, 9, 3), offsets / distances[:, None])[:, 0]
    is_apart = distances > 0.5
    assert light[is_apart] == pytest.approx(compute_truncated_cosine(1) / distances[is_apart] ** 2, rel=0.03)
    assert evaluate_diffuse(grid.direct[1, 1, 1], NORMALS).mean() == pytest.approx(1 / 4 / 0.5**2, rel=0.03)


def test_stationary_sun_gives_only_its_bounce_and_a_movable_lamp_nothing(scene):
    add_floor(size=400, material=create_diffuse_material(0.5))
    add_sun().cubelight_lightmap.mobility = "STATIONARY"
    add_light("POINT", 1e4, location=(0, 0, 3)).cubelight_lightmap.mobility = "MOVABLE"
    grids = bake_grids(scene, 12, samples=160)
    assert not grids[0].direct.any()
    assert sample_light(grids, [(0, 0, 1)], DOWN) == pytest.approx(0.5, abs=0.02)
    assert sample_light(grids, [(0, 0, 1)], UP) == pytest.approx(0, abs=0.02)


@pytest.mark.parametrize("is_closed", [True, False], ids=["solid", "two faces"])
def test_light_does_not_cross_a_wall_thicker_than_the_spacing(scene, is_closed):
    shell = add_box((-3, -1.5, 0), (3, 1.5, 3))
    shell.data.flip_normals()
    if is_closed:
        add_box((-0.55, -2, -1), (0.55, 2, 4))
    else:
        for sign in (-1, 1):
            add_floor(location=(sign * 0.55, 0, 1.5), rotation_euler=(0, sign * np.pi / 2, 0))
    add_light("POINT", 100, location=(2, 0, 2))
    bpy.ops.cubelight.add_light_volume(location=(0, 0, 1.5), size=(5, 3, 3), spacing=1)
    grids = bake_grids(scene, 12)
    points = np.random.default_rng(0).uniform((-2.5, -1.5, 0), (-0.55, 1.5, 3), (200, 3))
    assert np.abs(sample_probe_grids(grids, points)).max() < 1e-4
    assert sample_probe_grids(grids, points * (-1, 1, 1))[:, 0].min() > 0.5


def test_probes_behind_a_one_sided_floor_and_ceiling_take_the_room_light(scene):
    set_world((0, 0, 50))
    room = add_box((-2, -2, 0), (2, 2, 2))
    room.data.flip_normals()
    room.data.materials[0] = create_emission_material((1, 0, 0))
    bpy.ops.cubelight.add_light_volume(location=(0, 0, 1), size=(3, 3, 4), spacing=1)
    light = evaluate_diffuse(bake_grids(scene, 12)[1].indirect, UP)
    assert light[..., 2].max() < 1e-4
    assert light[..., 0].mean(axis=(0, 1)) == pytest.approx(1, abs=0.1)


def test_unlit_space_under_a_one_sided_roof_stays_dark(scene):
    add_floor(size=8)
    add_floor("Roof", size=8, location=(0, 0, 2))
    add_sun()
    grids = bake_grids(scene)
    assert np.abs(sample_probe_grids(grids, [(0, 0, 0.3), (1, 2, 1), (-2, 0, 1.9)])).max() < 0.01
    assert sample_light(grids, [(0, 0, 4)]) == pytest.approx(compute_truncated_cosine(1), abs=0.05)


def test_closed_room_keeps_its_light_and_its_roof_gets_the_sky(scene):
    set_world((0, 0, 1))
    add_box((-2.1, -2.1, -0.1), (2.1, 2.1, 3.1))
    room = add_box((-2, -2, 0), (2, 2, 3))
    room.data.flip_normals()
    room.data.materials[0] = create_emission_material((1, 0, 0))
    grids = bake_grids(scene, samples=40)
    points = np.random.default_rng(0).uniform((-2, -2, 0), (2, 2, 3), (200, 3))
    inside, above = (evaluate_diffuse(sample_probe_grids(grids, part), UP) for part in (points, [(0, 0, 9)]))
    assert np.abs(inside - (1, 0, 0)).max() < 0.15
    assert inside[:, 2].max() < 1e-4
    assert above[0] == pytest.approx((0, 0, 1), abs=0.1)


def test_room_whose_walls_face_out_is_lit(scene):
    add_box((-2, -2, 0), (2, 2, 4)).data.materials[0] = create_emission_material(1.0)
    assert sample_light(bake_grids(scene, samples=40), [(0, 0, 1), (1, 1, 2)]) == pytest.approx(1, abs=0.1)


def test_level_grid_has_headroom_and_ignores_the_backdrop(scene):
    set_world(1.0)
    add_floor(size=2000)
    for x in range(-4, 5, 2):
        add_box((300 + x, 0, 0), (300.5 + x, 0.5, 0.5))
    (grid,) = grids = bake_grids(scene, 200)
    assert 100 < grid.probe_count <= 200
    assert (grid.maximum - grid.minimum).max() <= 101
    assert grid.contains_points(np.array([(296, 0, 0.1), (304, 0, 3)])).all()
    assert sample_light(grids, [(-900, 900, 50)]) == pytest.approx(1, abs=0.1)


def test_light_through_a_crack_in_a_solid_does_not_darken_neighbor_probes(scene):
    set_world(1.0)
    solid = add_box((-6, -6, -4), (6, 6, 0))
    bpy.ops.object.mode_set(mode="EDIT")
    bpy.ops.mesh.select_all(action="SELECT")
    bpy.ops.mesh.edge_split()
    bpy.ops.object.mode_set(mode="OBJECT")
    for index in min(solid.data.polygons, key=lambda face: face.center.z).vertices:
        solid.data.vertices[index].co.z -= 0.01 / solid.scale.z
    bpy.ops.cubelight.add_light_volume(location=(0, 0, -0.7), size=(8, 8, 5), spacing=1)
    grid = bake_grids(scene, 12)[1]
    points = np.random.default_rng(0).uniform((-3, -3, 0), (3, 3, 0.1), (200, 3))
    assert sample_light([grid], points) == pytest.approx(1, abs=0.05)


def test_lamp_in_a_black_room_whose_walls_face_out_lights_its_probes(scene):
    """Only half of each probe's normals get any light."""
    add_box((-3, -3, 0), (3, 3, 6), albedo=0.0)
    add_light("POINT", 4 * np.pi**2, location=(0, 0, 5)).data.shadow_soft_size = 0
    bpy.ops.cubelight.add_light_volume(location=(0, 0, 3), size=(3, 3, 3), spacing=1)
    light = sample_light(bake_grids(scene, 12), [(0, 0, 2), (0, 0, 3)])
    assert light == pytest.approx(compute_truncated_cosine(1) / np.array([9, 4]), rel=0.05)
