"""Find the edges that are cut in the atlases but smooth in world space."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..core.arrays import Floats, Indices
from ..geometry.mesh import compute_dot_products, compute_lengths, normalize_vectors
from ..geometry.neighbor_search import hash_cells
from ..geometry.rasterizer import expand_ranges, subdivide_segments
from ..geometry.topology import compact_labels
from .coverage import compute_chart_texel_sizes
from .triangles import (
    AtlasTriangles,
    compute_texel_lengths,
    compute_texel_taps,
    get_edge_endpoints,
    interpolate_edges,
)

_MIN_SMOOTH_COSINE = np.cos(np.radians(5))
#: Faces that continue each other run along their common edge with and against this direction.
_REFERENCE_DIRECTION = np.array([0.83, 0.47, 0.29])
#: A pair of edges that a cell border separates in one grid shares a cell in another.
_LINE_GRID_OFFSETS, _LINE_CELL_TEXELS = (0.17, 0.51, 0.83), 3
#: An edge is compared with this many others, and as many for each texel of its length. Without a limit,
#: coincident copies of a mesh would take quadratic time.
_MAX_CANDIDATE_COUNT = 16


@dataclass(frozen=True)
class Seams:
    """Points on seams, at most half a texel apart."""

    #: The texels that the points read, in ascending order. Atlases are numbered consecutively.
    texels: Indices
    #: (points, 8): indices in `texels`, four bilinear taps for each side, and their weights.
    taps: Indices
    weights: Floats


@dataclass(frozen=True)
class _BorderEdges:
    """The chart borders of all atlases."""

    #: (edges, 2, n): the values at both endpoints.
    positions: Floats
    normals: Floats
    uvs: Floats
    #: (edges,)
    texel_sizes: Floats
    normal_offsets: Floats
    atlas_indices: Indices


def split_texels(seams: Seams, shapes: Sequence[tuple[int, int]]) -> list[Indices]:
    """Return `seams.texels` as flat indices in each of the atlases, which have `shapes`."""
    offsets = np.cumsum([0, *(height * width for height, width in shapes)])
    parts = np.split(seams.texels, np.searchsorted(seams.texels, offsets[1:-1]))
    return [texels - offset for texels, offset in zip(parts, offsets, strict=False)]


def find_seams(surfaces: Sequence[AtlasTriangles], shapes: Sequence[tuple[int, int]]) -> Seams:
    """Match border edges that overlap along a line, so the two sides need not share their vertices."""
    edges = _gather_border_edges(surfaces)
    side_edges, fractions = _sample_overlaps(edges, _find_collinear_pairs(edges))
    uvs, atlas_indices = (
        interpolate_edges(edges.uvs.take(side_edges, axis=0), fractions),
        edges.atlas_indices[side_edges],
    )
    taps, weights, first_texel = np.empty((len(uvs), 4), np.int64), np.empty((len(uvs), 4), np.float32), 0
    for atlas_index, shape in enumerate(shapes):
        is_in_atlas = atlas_indices == atlas_index
        atlas_taps, weights[is_in_atlas] = compute_texel_taps(uvs[is_in_atlas], shape)
        taps[is_in_atlas] = atlas_taps + first_texel
        first_texel += shape[0] * shape[1]
    labels = compact_labels(taps.ravel())
    texels = np.empty(labels.max(initial=-1) + 1, np.int64)
    texels[labels] = taps.ravel()
    return Seams(texels, labels.reshape(-1, 8), weights.reshape(-1, 8))


def _gather_border_edges(surfaces: Sequence[AtlasTriangles]) -> _BorderEdges:
    rows = []
    for atlas_index, surface in enumerate(surfaces):
        outline = surface.boundary_edges
        rows.append(
            (
                get_edge_endpoints(surface.positions, outline).astype(np.float64),
                get_edge_endpoints(surface.normals, outline),
                get_edge_endpoints(surface.uvs, outline),
                compute_chart_texel_sizes(surface)[outline // 3],
                surface.normal_offsets[outline // 3],
                np.full(len(outline), atlas_index),
            )
        )
    return _BorderEdges(*map(np.concatenate, zip(*rows, strict=True)))


def _find_collinear_pairs(edges: _BorderEdges) -> Indices:
    """Return (pairs, 2): opposite edges that overlap on about one line, with similar normals."""
    if not (count := len(edges.positions)):
        return np.empty((0, 2), np.int64)
    directions = normalize_vectors(edges.positions[:, 1] - edges.positions[:, 0])
    is_reversed = directions @ _REFERENCE_DIRECTION < 0
    directions[is_reversed] *= -1
    positions = edges.positions - np.median(edges.positions[:, 0], axis=0)
    # A line's moment about a point in the level is the same for all of its edges.
    moments = np.cross(positions[:, 0], directions)
    cell_size = max(_LINE_CELL_TEXELS * float(np.median(edges.texel_sizes)), 1e-30)
    mean_normals = normalize_vectors(edges.normals[:, 0] + edges.normals[:, 1])
    features = np.vstack([moments.T / cell_size, 8 * directions.T, mean_normals.T])
    limits = (_MAX_CANDIDATE_COUNT * (1 + compute_texel_lengths(edges.uvs))).astype(np.int64)
    keys = []
    for offset in _LINE_GRID_OFFSETS:
        lines = compact_labels(hash_cells(features + offset))
        reversed_counts = np.bincount(lines, is_reversed)
        members = np.flatnonzero(((reversed_counts > 0) & (reversed_counts < np.bincount(lines)))[lines])
        lines, axes = lines[members], np.empty((len(reversed_counts), 3))
        axes[lines] = directions[members]  # One for all edges of a line, so that their coordinates agree.
        first, second = np.einsum("nek,nk->en", positions[members], axes[lines])
        # Complex numbers sort by their real part first.
        starts, stops = lines + 1j * np.minimum(first, second), lines + 1j * np.maximum(first, second)
        order = np.argsort(starts)
        members, starts, stops = members[order], starts[order], stops[order]
        successors = np.arange(1, len(members) + 1)
        counts = np.maximum(np.searchsorted(starts, stops) - successors, 0)
        counts = _limit_candidate_counts(counts, limits[members], lines[order])
        earlier, later = (members[indices] for indices in expand_ranges(successors, counts))
        pair_keys = np.where(is_reversed[earlier], later * count + earlier, earlier * count + later)
        keys.append(pair_keys[is_reversed[earlier] != is_reversed[later]])
    ordered = np.sort(np.concatenate(keys))  # `np.unique` is 40 times slower than this from NumPy 2.3 on.
    return np.stack(np.divmod(ordered[np.diff(ordered, prepend=-1) > 0], count), axis=1)


def _limit_candidate_counts(counts: Indices, limits: Indices, lines: Indices) -> Indices:
    """Edges above their `limits` share a budget for their line: one edge can border a finely divided mesh."""
    excess_edge_counts = np.maximum(np.bincount(lines, counts > limits), 1).astype(np.int64)
    line_limits = _MAX_CANDIDATE_COUNT * np.bincount(lines) // excess_edge_counts
    return np.minimum(counts, np.maximum(limits, line_limits[lines]))


def _sample_overlaps(edges: _BorderEdges, pairs: Indices) -> tuple[Indices, Floats]:
    """Return both edges, and the fractions along them, for each point at which `pairs` join smoothly."""
    first, second = edges.positions[pairs[:, 0]], edges.positions[pairs[:, 1]]
    # (pairs, side, end): the ends of the overlap, as fractions along each edge.
    ends = np.empty((len(pairs), 2, 2))
    ends[:, 0] = np.clip(_project_points(second, first), 0, 1)
    points = _locate_points(ends[:, 0], first)
    ends[:, 1] = np.clip(_project_points(points, second), 0, 1)
    tolerances = np.maximum(0.01 * edges.texel_sizes, 8 * edges.normal_offsets)
    tolerances = np.maximum(tolerances[pairs[:, 0]], tolerances[pairs[:, 1]])
    is_joined = np.maximum(*compute_lengths(points - _locate_points(ends[:, 1], second)).T) <= tolerances
    spans = ends[..., 1] - ends[..., 0]
    is_joined &= np.maximum(*np.abs(spans).T) > 1e-3  # Not only at a shared vertex.
    pairs, ends, spans = pairs[is_joined], ends[is_joined], spans[is_joined]
    texel_lengths = np.maximum(*(compute_texel_lengths(edges.uvs)[pairs] * np.abs(spans)).T)
    indices, steps = subdivide_segments(2 * texel_lengths)
    side_edges = pairs.take(indices, axis=0).ravel()
    fractions = ends[..., 0].take(indices, axis=0) + spans.take(indices, axis=0) * steps[:, None]
    fractions = fractions.ravel().astype(np.float32)
    normals = normalize_vectors(interpolate_edges(edges.normals.take(side_edges, axis=0), fractions))
    is_smooth = (compute_dot_products(normals[::2], normals[1::2]) > _MIN_SMOOTH_COSINE).repeat(2)
    return side_edges[is_smooth], fractions[is_smooth]


def _project_points(points: Floats, endpoints: Floats) -> Floats:
    """Return the fractions along (n, 2, 3) `endpoints` that are nearest to (n, m, 3) `points`."""
    vectors = endpoints[:, 1] - endpoints[:, 0]
    vectors /= np.maximum(compute_lengths(vectors) ** 2, 1e-60)[:, None]
    return np.einsum("nmk,nk->nm", points - endpoints[:, :1], vectors)


def _locate_points(fractions: Floats, endpoints: Floats) -> Floats:
    return endpoints[:, :1] + fractions[..., None] * (endpoints[:, 1:] - endpoints[:, :1])
