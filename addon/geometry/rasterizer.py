"""A scanline rasterizer that samples texel centers. Triangles that share an edge never share a texel.

Triangles are (n, 3, 2) in texel units: UVs times the resolution. Row 0 is at v = 0.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ..core.arrays import Floats, Indices, sort_indices
from .mesh import compute_lengths, compute_signed_areas


@dataclass(frozen=True)
class Spans:
    """Horizontal spans of covered texels: columns `starts` (inclusive) to `stops` (exclusive) of `rows`."""

    triangles: Indices
    rows: Indices
    starts: Indices
    stops: Indices

    def list_texels(self) -> tuple[Indices, Indices, Indices]:
        """Return the triangle index, column and row of every covered texel."""
        span_indices, columns = expand_ranges(self.starts, self.stops - self.starts)
        return self.triangles[span_indices], columns, self.rows[span_indices]

    def iterate_chunks(self, texel_count: int) -> Iterator["Spans"]:
        """Yield the spans in chunks of about `texel_count` texels."""
        chunk_indices = (self.stops - self.starts).cumsum() // texel_count
        split_indices = np.flatnonzero(np.diff(chunk_indices)) + 1
        for arrays in zip(*(np.split(array, split_indices) for array in vars(self).values()), strict=True):
            yield Spans(*arrays)

    def count_coverage(self, width: int, height: int) -> Indices:
        """Return the (height, width) number of triangles that cover each texel."""
        return self.accumulate_values(1, width, height)

    def accumulate_values(self, span_values: Indices | int, width: int, height: int) -> Indices:
        """Return the (height, width) sum of `span_values` over the spans that cover each texel."""
        deltas = np.zeros((height, width + 1), np.int32)
        np.add.at(deltas, (self.rows, self.starts), span_values)
        np.add.at(deltas, (self.rows, self.stops), -span_values)
        return deltas.cumsum(axis=1, out=deltas)[:, :-1]

    def sort_by_start(self) -> "Spans":
        """Return the spans in the order of their rows, and from left to right in each."""
        order = sort_indices(self.rows * (self.starts.max(initial=0) + 1) + self.starts)
        return Spans(*(array.take(order) for array in vars(self).values()))

    def count_overlaps(self) -> Indices:
        """Return the number of texels in each span that a preceding one covers. Requires `sort_by_start`."""
        offsets = self.rows << 32
        starts, stops = offsets + self.starts, offsets + self.stops
        overlap_counts = np.zeros_like(starts)
        overlap_counts[1:] = np.minimum(np.maximum.accumulate(stops)[:-1], stops[1:]) - starts[1:]
        return np.maximum(overlap_counts, 0)


def rasterize_triangles(triangles: Floats, width: int, height: int) -> Spans:
    """Time and memory are proportional to the rows that `triangles` cross, not to `width` or `height`."""
    xs, ys = np.ascontiguousarray(triangles.transpose(2, 1, 0), np.float64) - 0.5
    first_rows, stop_rows = (
        _round_up_clamped(ys.min(axis=0), height),
        _round_up_clamped(ys.max(axis=0), height),
    )
    is_wide = _round_up_clamped(xs.min(axis=0), width) < _round_up_clamped(xs.max(axis=0), width)
    visible_indices = np.flatnonzero((first_rows < stop_rows) & is_wide)
    a, b, c = ys.take(visible_indices, axis=1)
    lowest, highest = np.where((a <= b) & (a <= c), 0, 1 + (c < b)), np.where((c >= a) & (c >= b), 2, b >= a)
    order = np.stack([lowest, 3 - lowest - highest, highest]) * len(triangles) + visible_indices
    (x0, x1, x2), (y0, y1, y2) = xs.take(order), ys.take(order)
    local_indices, rows = expand_ranges(
        first_rows[visible_indices], (stop_rows - first_rows)[visible_indices]
    )

    # Edges are always evaluated upward, so both adjacent triangles get bit-identical crossings.
    edge_heights = np.concatenate([y2 - y0, y1 - y0, y2 - y1])
    slopes = np.concatenate([x2 - x0, x1 - x0, x2 - x1]) / np.where(edge_heights > 0, edge_heights, 1)
    from_x, from_y = np.concatenate([x0, x0, x1]), np.concatenate([y0, y0, y1])
    short_edges = local_indices + len(visible_indices) * (1 + (rows >= y1[local_indices]))
    long_crossings, short_crossings = (
        _round_up_clamped(from_x[e] + (rows - from_y[e]) * slopes[e], width)
        for e in (local_indices, short_edges)
    )
    nonempty = np.flatnonzero(long_crossings != short_crossings)
    long_crossings, short_crossings = long_crossings[nonempty], short_crossings[nonempty]
    return Spans(
        visible_indices[local_indices[nonempty]],
        rows[nonempty],
        np.minimum(long_crossings, short_crossings),
        np.maximum(long_crossings, short_crossings),
    )


def compute_barycentric_weights(
    triangles: Floats, triangle_indices: Indices, columns: Indices, rows: Indices
) -> Floats:
    """Return (n, 3) corner weights at the texel centers from `Spans.list_texels`."""
    triangles = np.asarray(triangles, np.float64)
    areas = compute_signed_areas(triangles)
    scale = 0.5 / np.where(areas == 0, np.inf, areas)
    (ax, ay), (bx, by), (cx, cy) = triangles.transpose(1, 2, 0)
    x, y = columns + 0.5 - ax[triangle_indices], rows + 0.5 - ay[triangle_indices]
    second = x * ((cy - ay) * scale)[triangle_indices] - y * ((cx - ax) * scale)[triangle_indices]
    third = y * ((bx - ax) * scale)[triangle_indices] - x * ((by - ay) * scale)[triangle_indices]
    return np.stack([1 - second - third, second, third], axis=1)


def sample_edges(edges: Floats, spacing: float) -> tuple[Indices, Floats]:
    """Return edge indices and points on (n, 2, 2) `edges`, with endpoints, at most `spacing` apart."""
    edge_vectors = edges[:, 1] - edges[:, 0]
    edge_indices, fractions = subdivide_segments(compute_lengths(edge_vectors) / spacing)
    starts, vectors = edges[:, 0].take(edge_indices, axis=0), edge_vectors.take(edge_indices, axis=0)
    return edge_indices, starts + vectors * fractions[:, None]


def subdivide_segments(lengths: Floats) -> tuple[Indices, Floats]:
    """Return segment indices and fractions along them, from 0 to 1, for points less than one unit apart."""
    step_counts = lengths.astype(np.int64) + 1
    indices, step_indices = expand_ranges(np.zeros_like(step_counts), step_counts + 1)
    return indices, step_indices / step_counts.take(indices)


def expand_ranges(starts: Indices, counts: Indices) -> tuple[Indices, Indices]:
    """Concatenate the ranges `starts` to `starts + counts`; return the range indices and the values."""
    range_indices = np.repeat(np.arange(len(counts)), counts)
    return range_indices, np.arange(len(range_indices)) + (starts + counts - counts.cumsum()).take(
        range_indices
    )


def _round_up_clamped(values: Floats, limit: int) -> Indices:
    clamped = values.clip(0, limit)
    return np.ceil(clamped, out=clamped).astype(np.int64)
