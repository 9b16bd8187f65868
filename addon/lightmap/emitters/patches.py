"""Divide triangles with an emission texture into patches of nearly uniform radiance."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ...core.arrays import Floats, Indices, sum_components
from ...geometry.charts import sum_by_label
from ...geometry.mesh import compute_lengths
from ...geometry.rasterizer import expand_ranges

#: Returns the (points, 3) radiance for each point's triangle and (points, 3) barycentric weights.
RadianceFunction = Callable[[Indices, Floats], Floats]

_MIN_POINT_COUNT, _MAX_POINT_COUNT, _TEXELS_PER_POINT = 4, 4096, 8
#: The expected number of points with light in each half of a patch.
_LIT_POINT_COUNT = 32
#: The points of all patches of one depth, unless their minimums need more.
_POINT_BUDGET = 1 << 19
#: A patch is bisected if the root mean square of its radiance exceeds the mean by this fraction, and by the
#: second fraction of its whole triangle's light.
_MAX_NONUNIFORMITY, _MIN_EXCESS_FRACTION = 0.25, 0.03
_MAX_DEPTH = 14
#: The steps of the R2 low-discrepancy sequence.
_SEQUENCE_STEPS = np.array([[0.7548776662466927], [0.5698402909980532]])


class Patches(NamedTuple):
    """Triangles that together cover the triangles of a mesh."""

    triangles: Indices
    #: (patches, 3, 3): the barycentric weights of each corner in its triangle.
    weights: Floats
    #: (patches, 3): the mean radiance, and (patches,): the root mean square of its mean channel.
    radiances: Floats
    rms_radiances: Floats

    def select_rows(self, rows: Indices) -> Patches:
        return Patches._make(column.take(rows, axis=0) for column in self)


def create_whole_patches(triangles: Indices) -> Patches:
    """Return one black patch for each of `triangles`."""
    count = len(triangles)
    weights = np.tile(np.eye(3, dtype=np.float32), (count, 1, 1))
    return Patches(triangles, weights, np.zeros((count, 3), np.float32), np.zeros(count, np.float32))


def join_patches(*parts: Patches) -> Patches:
    return Patches(*map(np.concatenate, zip(*parts, strict=True)))


def subdivide_emissive_triangles(
    corners: Floats, texel_counts: Floats, get_radiance: RadianceFunction
) -> Patches:
    """`corners` is (triangles, 3, 3), and `texel_counts` the texture area of each triangle."""
    areas = compute_lengths(np.cross(*np.diff(corners, axis=1).swapaxes(0, 1)))
    triangles, weights = create_whole_patches(np.arange(len(corners)))[:2]
    counts = np.minimum(texel_counts / _TEXELS_PER_POINT, _MAX_POINT_COUNT)
    counts = np.maximum(counts * min(_POINT_BUDGET / (counts.sum() + 1), 1), _MIN_POINT_COUNT).astype(int)
    parts = []
    for depth in range(_MAX_DEPTH + 1):
        patches, fraction = _measure_patches(triangles, weights, counts, get_radiance), 0.5**depth
        means = sum_components(patches.radiances) / 3
        if not depth:
            triangle_means = means
        excess = patches.rms_radiances - means
        rows = np.flatnonzero(
            (excess > _MAX_NONUNIFORMITY * means)
            & (fraction * excess > _MIN_EXCESS_FRACTION * triangle_means[triangles])
        )
        rows = rows[np.argsort(-excess[rows] * areas[triangles[rows]], kind="stable")]
        # Too few points would measure a half with sparse light as black.
        lit_fractions = (means[rows] / patches.rms_radiances[rows]) ** 2
        counts = (
            np.maximum(counts[rows] / 2, _LIT_POINT_COUNT / lit_fractions)
            .clip(max=_MAX_POINT_COUNT)
            .astype(int)
        )
        split_count = np.searchsorted(2 * counts.cumsum(), _POINT_BUDGET) if depth < _MAX_DEPTH else 0
        rows, counts = rows[:split_count], np.tile(counts[:split_count], 2)
        parts.append(patches.select_rows(np.delete(np.arange(len(triangles)), rows)))
        if not split_count:
            break
        weights = _bisect_longest_edges(weights[rows], corners[triangles[rows]])
        triangles = np.tile(triangles[rows], 2)
    return join_patches(*parts)


def _measure_patches(
    triangles: Indices, weights: Floats, counts: Indices, get_radiance: RadianceFunction
) -> Patches:
    """Sample each patch at its number of points in `counts`."""
    rows, indices = expand_ranges(np.zeros_like(counts), counts)
    square = ((0.25 + _SEQUENCE_STEPS * np.arange(counts.max())) % 1).astype(np.float32)
    first, second = np.where(square.sum(axis=0) > 1, 1 - square, square)
    points = np.column_stack([1 - first - second, first, second]).take(indices, axis=0)
    colors = get_radiance(triangles.take(rows), np.einsum("nc,nck->nk", points, weights.take(rows, axis=0)))
    mean_squares = np.bincount(rows, (sum_components(colors) / 3) ** 2) / counts
    return Patches(triangles, weights, sum_by_label(rows, colors) / counts[:, None], np.sqrt(mean_squares))


def _bisect_longest_edges(weights: Floats, corners: Floats) -> Floats:
    """Return the weights of the first halves, then of the second halves. `corners` are the triangles'."""
    positions, rows = weights @ corners, np.arange(len(weights))
    starts = compute_lengths(positions - np.roll(positions, -1, axis=1)).argmax(axis=1)
    ends, halves = (starts + 1) % 3, np.stack([weights, weights])
    halves[0, rows, starts] = halves[1, rows, ends] = (weights[rows, starts] + weights[rows, ends]) / 2
    return halves.reshape(-1, 3, 3)
