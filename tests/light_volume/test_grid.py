"""Spherical harmonics, the interpolation of probe grids, and their storage."""

import bpy
import numpy as np
import pytest

from cubelight.addon.light_volume import harmonics
from cubelight.addon.light_volume.grid import GridLayout, ProbeGrid, sample_probe_grids
from cubelight.addon.light_volume.storage import load_probe_grids, store_probe_grids


def create_random_grid(seed, counts, size):
    indirect, direct = np.random.default_rng(seed).normal(size=(2, *counts, 9, 3)).astype(np.float32)
    return ProbeGrid(f"Grid {seed}", np.full(3, -size), np.full(3, size), counts, indirect, direct)


def test_basis_is_orthonormal():
    basis = harmonics.evaluate_polynomials(harmonics.create_sphere_directions(4000)) * harmonics.BASIS_FACTORS
    assert basis.T @ basis * 4 * np.pi / 4000 == pytest.approx(np.eye(9), abs=1e-3)


def test_rotated_coefficients_give_the_same_light_at_rotated_normals():
    generator = np.random.default_rng(1)
    coefficients, matrix = generator.normal(size=(9, 3)), np.linalg.qr(generator.normal(size=(3, 3)))[0]
    normals = harmonics.create_sphere_directions(50)
    rotated = harmonics.rotate_coefficients(coefficients, matrix)
    expected = harmonics.evaluate_diffuse(coefficients, normals)
    assert harmonics.evaluate_diffuse(rotated, normals @ matrix.T) == pytest.approx(expected)


def test_interpolation_reproduces_linear_values_and_clamps_outside():
    layout = GridLayout("Grid", np.zeros(3), np.array([2.0, 3, 8]), (2, 3, 4))
    points = np.random.default_rng(2).uniform(-2, 10, (200, 3))
    expected = points.clip((0.5, 0.5, 1), (1.5, 2.5, 7))
    assert layout.interpolate_values(layout.compute_positions(), points) == pytest.approx(expected)


def test_sampling_prefers_the_last_grid_that_contains_the_point():
    coarse, fine = create_random_grid(1, (3, 3, 3), 6.0), create_random_grid(2, (3, 3, 3), 1.0)
    actual = sample_probe_grids([coarse, fine], [(0, 0, 0), (4, 0, 0), (99, 0, 0)], include_direct=False)
    expected = [fine.indirect[1, 1, 1], coarse.indirect[2, 1, 1], coarse.indirect[2, 1, 1]]
    assert actual == pytest.approx(np.array(expected))


def test_stored_grids_survive_saving(scene, tmp_path):
    grids = [create_random_grid(1, (2, 3, 4), 6.0), create_random_grid(2, (5, 2, 3), 1.0)]
    store_probe_grids(scene, grids[:1])
    store_probe_grids(scene, grids)
    bpy.ops.wm.save_as_mainfile(filepath=str(tmp_path / "level.blend"))
    bpy.ops.wm.open_mainfile(filepath=str(tmp_path / "level.blend"))
    assert [image.name for image in bpy.data.images if image.packed_file] == ["Light Probes"]
    for actual, expected in zip(load_probe_grids(bpy.context.scene), grids, strict=True):
        assert (actual.name, actual.counts) == (expected.name, expected.counts)
        assert actual.compute_positions() == pytest.approx(expected.compute_positions())
        assert actual.indirect == pytest.approx(expected.indirect, abs=1e-6)
        assert actual.direct == pytest.approx(expected.direct, abs=1e-6)
