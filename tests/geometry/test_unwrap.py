from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cubelight.addon.geometry.charts import compute_charts
from cubelight.addon.geometry.mesh import Geometry, compute_signed_areas
from cubelight.addon.geometry.rect_packing import find_empty_boxes, pack_rectangles
from cubelight.addon.geometry.shape_packing import convert_mask_to_shape, pack_shapes
from cubelight.addon.geometry.unwrap import pack_charts
from cubelight.addon.geometry.uv_validation import UvValidator
from support.levels import read_instance_groups
from support.scenes import add_primitive

RNGS = st.integers(0, 2**32 - 1).map(np.random.default_rng)


def unwrap_mesh(geometry, size, padding=2):
    return pack_charts(
        geometry, compute_charts(geometry, np.ones(3), np.prod(size), join_touching=True), size, padding
    )


def measure_min_island_distance(triangles):
    """Return the minimum corner-to-edge distance between `triangles`; exact if they do not intersect."""
    starts, edge_vectors = (
        triangles.reshape(-1, 2),
        (np.roll(triangles, -1, axis=1) - triangles).reshape(-1, 2),
    )
    offsets = starts[:, None] - starts
    fractions = np.clip((offsets * edge_vectors).sum(axis=-1) / (edge_vectors**2).sum(axis=-1), 0, 1)
    triangle_indices = np.arange(len(starts)) // 3
    return np.linalg.norm(offsets - fractions[..., None] * edge_vectors, axis=-1)[
        triangle_indices[:, None] != triangle_indices
    ].min()


@given(RNGS, st.integers(1, 6), st.sampled_from([(4, 4), (32, 32), (256, 16), (40, 128), (512, 512)]))
def test_pack_charts_keeps_padding_between_triangles(rng, padding, size):
    count = int(rng.integers(2, 60))
    points = (rng.normal(size=(count, 3, 3)) * rng.lognormal(0, 1.5, (count, 1, 1))).astype(np.float32)
    geometry = create_triangle_soup(points)
    layout = unwrap_mesh(geometry, size, padding)
    assert np.greater_equal(layout.size, size).all()
    # With an engine's border of one texel, the UVs span two texels fewer.
    gap = measure_min_island_distance(layout.uvs.reshape(-1, 3, 2) * np.subtract(layout.size, 2.0))
    assert gap > padding + 0.5 - 1e-3
    validator = UvValidator(replace(geometry, uvs=layout.uvs))
    assert validator.measure_overlap(1024) == 0
    assert validator.get_faults(layout.size, padding) == []
    assert validator.find_narrow_gap(layout.size, int(2 * gap * 1.5) + 2) >= gap


@given(RNGS)
def test_pack_rectangles_stays_in_bounds_without_overlap(rng):
    sizes = rng.integers(1, 12, (40, 2))
    coverage = np.zeros((64, 64), int)
    for (x, y), (width, height) in zip(pack_rectangles(sizes, (64, 64)), sizes, strict=True):
        coverage[y : y + height, x : x + width] += 1
    assert coverage.max() == 1
    assert coverage.sum() == sizes.prod(axis=1).sum()
    assert pack_rectangles(sizes, (11, 11)) is None


@given(RNGS)
def test_find_empty_boxes_returns_the_largest_free_box_first(rng):
    occupied = rng.random((7, 9)) < 0.25
    free_areas = [
        (top - bottom) * (right - left)
        for bottom, top in combinations(range(8), 2)
        for left, right in combinations(range(10), 2)
        if not occupied[bottom:top, left:right].any()
    ]
    boxes = find_empty_boxes(occupied, 4)
    assert boxes[0][2] * boxes[0][3] == max(free_areas)
    for x, y, width, height in boxes:
        assert not occupied[y : y + height, x : x + width].any()
        occupied[y : y + height, x : x + width] = True


def test_pack_rectangles_uses_holes():
    frame = np.pad(np.zeros((6, 4), bool), 2, constant_values=True)
    assert find_empty_boxes(frame, 3) == [(2, 2, 4, 6)]
    corners = pack_rectangles(np.array([(10, 10), (4, 6)]), (10, 10), {0: [(2, 2, 4, 6)]})
    assert corners.tolist() == [[0, 0], [2, 2]]


def test_pack_charts_reaches_minimum_uv_area_for_primitives(scene):
    add_primitive("plane"), add_primitive("cube"), add_primitive("uv_sphere")
    uv_areas = [
        unwrap_mesh(instance_group.geometry, (64, 64)).uv_area
        for instance_group in read_instance_groups().values()
    ]
    assert (np.array(uv_areas) > (0.9, 0.75, 0.65)).all()


def create_triangle_soup(points):
    corners = np.arange(3 * len(points))
    return Geometry(points.reshape(-1, 3), corners, corners.reshape(-1, 3), np.arange(len(points)), [], None)


@pytest.mark.parametrize(
    ("seed", "padding", "size"), [(0, 2, (96, 96)), (1, 1, (64, 128)), (2, 4, (256, 256))]
)
def test_outline_packing_nests_triangles_and_keeps_padding(seed, padding, size):
    geometry = create_triangle_soup(np.random.default_rng(seed).normal(size=(40, 3, 3)).astype(np.float32))
    charts = compute_charts(geometry, np.ones(3), np.prod(size), join_touching=True)
    boxes, outlines = (pack_charts(geometry, charts, size, padding, optimize=flag) for flag in (False, True))
    triangles = outlines.uvs.reshape(-1, 3, 2)
    assert compute_signed_areas(triangles).min() > 0
    assert compute_signed_areas(triangles).sum() == pytest.approx(outlines.uv_area, rel=1e-4)
    assert outlines.uv_area > 1.05 * boxes.uv_area
    assert measure_min_island_distance(triangles * np.subtract(size, 2.0)) > padding + 0.5 - 1e-3
    assert UvValidator(replace(geometry, uvs=outlines.uvs)).get_faults(size, padding) == []


@given(RNGS)
def test_pack_shapes_stays_in_bounds_without_overlap(rng):
    masks = [np.pad(rng.random(rng.integers(1, 7, 2)) < 0.6, (1, 0), constant_values=True) for _ in range(20)]
    placements = pack_shapes([[convert_mask_to_shape(mask)] for mask in masks], (40, 40))
    coverage = np.zeros((40, 40), int)
    for (x, y, _), mask in zip(placements, masks, strict=True):
        coverage[y : y + mask.shape[0], x : x + mask.shape[1]] += mask
    assert coverage.max() == 1
    assert pack_shapes([[convert_mask_to_shape(mask)] for mask in masks], (7, 7)) is None
