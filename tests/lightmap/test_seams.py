"""Seams are the smooth joints between charts, whether or not their sides share vertices."""

from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cubelight.addon.geometry.mesh import normalize_vectors
from cubelight.addon.lightmap.seams import find_seams
from cubelight.addon.lightmap.triangles import AtlasTriangles

SHAPE, TEXELS_PER_UNIT = (64, 64), 4


def create_rectangle(bounds, first_texel, chart_id, matrix=None):
    """Return a chart that spans (left, bottom, right, top) in the xy plane, transformed by `matrix`."""
    matrix = np.eye(4) if matrix is None else matrix
    corners = np.take(bounds, [(0, 1), (2, 1), (2, 3), (0, 3)])[[(0, 1, 2), (0, 2, 3)], :]
    return AtlasTriangles(
        (corners @ matrix[:3, :2].T + matrix[:3, 3]).astype(np.float32),
        np.tile(matrix[:3, 2], (2, 3, 1)).astype(np.float32),
        ((corners - bounds[:2]) * TEXELS_PER_UNIT + first_texel).astype(np.float32),
        np.full(2, chart_id),
        np.full(2, 1e-5, np.float32),
        np.array([(True, True, False), (False, True, True)]),
    )


def find_seam_uvs(*charts):
    """Return (points, 2, 2): the atlas position of both sides of each point, the leftmost first."""
    seams = find_seams([AtlasTriangles.concatenate(list(charts))], [SHAPE])
    centers = np.stack(np.divmod(seams.texels[seams.taps], SHAPE[1])[::-1], axis=2) + 0.5
    uvs = (centers * seams.weights[..., None]).reshape(-1, 2, 4, 2).sum(axis=2)
    return np.take_along_axis(uvs, uvs[..., :1].argsort(axis=1), axis=1)


@given(st.integers(0, 2**32 - 1).map(np.random.default_rng))
def test_find_seams_pairs_equal_points_along_the_overlap_of_a_t_junction(rng):
    matrix = np.eye(4)
    x_axis, other = normalize_vectors(rng.normal(size=(2, 3)))
    y_axis = normalize_vectors(np.cross(x_axis, other))
    matrix[:3] = np.transpose([x_axis, y_axis, np.cross(x_axis, y_axis), rng.uniform(-20, 20, 3)])
    bottom = rng.uniform(0.5, 4)
    uvs = find_seam_uvs(
        create_rectangle((0, 0, 2, 5), (4, 4), 0, matrix),
        create_rectangle((2, bottom, 4, bottom + 3), (30, 4), 1, matrix),
    )
    assert uvs[..., 0] == pytest.approx(np.tile([12, 30], (len(uvs), 1)), abs=1e-3)
    assert uvs[:, 0, 1] - uvs[:, 1, 1] == pytest.approx(bottom * TEXELS_PER_UNIT, abs=1e-3)
    rows = np.sort([*uvs[:, 0, 1], *(4 + TEXELS_PER_UNIT * np.array([bottom, min(bottom + 3, 5)]))])
    assert np.diff(rows).max() <= 0.501


@pytest.mark.parametrize("kind", ["gap", "corner", "crease", "copies"])
def test_find_seams_ignores_borders_that_do_not_continue_a_surface(kind):
    matrix, angle = np.eye(4), np.radians(20) * (kind == "crease")
    matrix[::2, ::2] = [(np.cos(angle), np.sin(angle)), (-np.sin(angle), np.cos(angle))]
    bounds = {"gap": (0.1, 0, 2, 2), "corner": (0, 2, 2, 4), "crease": (0, 0, 2, 2), "copies": (-2, 0, 0, 2)}
    others = [create_rectangle(bounds[kind], (30, 4), 1, matrix)] * (3000 if kind == "copies" else 1)
    assert not len(find_seam_uvs(create_rectangle((-2, 0, 0, 2), (4, 4), 0), *others))


def test_find_seams_pairs_a_short_edge_with_all_of_its_many_neighbors():
    rows = np.linspace(0, 1, 201)
    strips = [
        create_rectangle((2, bottom, 4, top), (30, 4 + bottom * TEXELS_PER_UNIT), 1)
        for bottom, top in pairwise(rows)
    ]
    for strip in strips:
        strip.boundary_mask[:] = (False, False, False), (False, False, True)
    uvs = find_seam_uvs(create_rectangle((0, 0, 2, 1), (4, 4), 0), *strips)
    assert np.diff(np.sort([4, *uvs[:, 0, 1], 4 + TEXELS_PER_UNIT])).max() <= 0.501
