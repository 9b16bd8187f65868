"""Fit one probe grid to a level, within a budget."""

import math
from bisect import bisect_left
from collections import defaultdict

import numpy as np

from ..core.arrays import Floats
from ..scene.traversal import SceneGeometry
from ..uv.detail_region import compute_instance_bounds, compute_weighted_quantile, find_detail_region
from .grid import GridLayout
from .settings import MAX_AXIS_COUNT

LEVEL_GRID_NAME = "Level"
#: In meters. A level that rises less than the first above its ground gets the second as its height.
_MIN_HEIGHT, _HEADROOM = 2.0, 3.0
#: Of the area that faces up. It is low, so that roofs do not count as the ground.
_GROUND_QUANTILE = 0.25
#: The distance from the top of the level down to the highest probes within it, in cells.
_TOP_INSET = 0.02


def compute_level_bounds(scene_geometry: SceneGeometry, triangles: Floats) -> Floats:
    """Return the (2, 3) box of the lightmapped surfaces without the backdrop, with headroom if it is flat."""
    matrix_lists = defaultdict(list)
    for instance_group in scene_geometry.instance_groups:
        if instance_group.receives_lightmap:
            matrix_lists[instance_group.geometry].append(instance_group.matrices)
    instances = {geometry: np.concatenate(matrices) for geometry, matrices in matrix_lists.items()}
    boxes = compute_instance_bounds(instances)
    boxes = boxes[(boxes[:, 0] < boxes[:, 1]).any(axis=1)]  # Scatter systems hide by a scale of 0.
    if region := find_detail_region(instances, scene_geometry.meters_per_unit):
        limits = region.center + np.outer((-1, 1), np.full(3, region.radius))
        triangle_boxes = np.stack([triangles.min(axis=1), triangles.max(axis=1)], axis=1)
        is_near = ((triangle_boxes[:, 1] >= limits[0]) & (triangle_boxes[:, 0] <= limits[1])).all(axis=1)
        triangles = triangles[is_near]
        # The box of a terrain or a sky dome says nothing about its height near the detail.
        boxes = (triangle_boxes[is_near] if is_near.any() else boxes).clip(*limits)
    bounds = np.array([boxes[:, 0].min(axis=0), boxes[:, 1].max(axis=0)], np.float64)
    extent = float(np.ptp(bounds, axis=0).max())
    meter = min(1 / scene_geometry.meters_per_unit, extent / (2 * _HEADROOM))  # Less in a miniature.
    ground = max(_find_ground_height(triangles), bounds[0, 2])
    if bounds[1, 2] - ground < _MIN_HEIGHT * meter:
        bounds[1, 2] = ground + _HEADROOM * meter
    margins = np.maximum(meter - np.ptp(bounds, axis=0), 0) / 2  # A lone wall has no depth.
    return bounds + np.outer((-1, 1), margins)


def fit_level_grid(bounds: Floats, probe_budget: int) -> GridLayout:
    """Return the finest grid of near-cubic cells within `probe_budget`, or else the smallest one.

    Its top layer is above `bounds`, for objects on roofs. The next is at the top of `bounds`, so that the
    light above a thin roof is never interpolated below it.
    """
    extents = bounds[1] - bounds[0]

    def compute_counts(longest_count: int) -> tuple[int, int, int]:
        x_cells, y_cells, z_cells = (extents / extents.max() * longest_count).tolist()
        z_count = min(max(round(z_cells + 1.5), 3), MAX_AXIS_COUNT)
        return max(round(x_cells), 2), max(round(y_cells), 2), z_count

    excess_count = bisect_left(
        range(MAX_AXIS_COUNT + 1), True, key=lambda count: math.prod(compute_counts(count)) > probe_budget
    )
    counts = compute_counts(max(excess_count - 1, 0))
    maximum = bounds[1].copy()
    maximum[2] = bounds[0, 2] + extents[2] * counts[2] / (counts[2] - 1.5 + _TOP_INSET)
    return GridLayout(LEVEL_GRID_NAME, bounds[0], maximum, counts)


def _find_ground_height(triangles: Floats) -> float:
    edges = triangles[:, 1:, :2] - triangles[:, :1, :2]
    areas = edges[:, 0, 0] * edges[:, 1, 1] - edges[:, 0, 1] * edges[:, 1, 0]
    if not (is_up := areas > 0).any():
        return -np.inf
    return compute_weighted_quantile(triangles[is_up, :, 2].mean(axis=1), areas[is_up], _GROUND_QUANTILE)
