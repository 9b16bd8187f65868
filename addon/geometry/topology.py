"""Mesh connectivity. Coincident points are welded, since model files often duplicate vertices."""

import numpy as np

from ..core.arrays import Floats, Indices, hash_columns, sort_indices
from .mesh import Geometry

#: Keys below this multiple of their count are labeled through a table, without sorting.
_MAX_TABLE_RATIO = 8


def compact_labels(keys: Indices) -> Indices:
    """Map non-negative `keys` to consecutive labels from 0, preserving their order."""
    if len(keys) and keys.max() < _MAX_TABLE_RATIO * len(keys):
        is_used = np.zeros(int(keys.max()) + 1, bool)
        is_used[keys] = True
        return is_used.cumsum().take(keys.astype(np.intp)) - 1
    order, labels = sort_indices(keys), np.zeros(len(keys), np.intp)
    ordered = keys.take(order)
    labels[order[1:]] = (ordered[1:] != ordered[:-1]).cumsum()
    return labels


def weld_points(points: Floats, groups: Indices | None = None) -> Indices:
    """Return a label per distinct point, or per distinct pair of point and value in `groups`."""
    bits = (points.astype(np.float32) + np.float32(0)).view(np.uint32).T  # Adding 0 normalizes -0.
    return compact_labels(hash_columns(bits if groups is None else [groups, *bits]))


def label_graph_components(node_count: int, sources: Indices, targets: Indices) -> Indices:
    """Return the connected component of each node, given edges from `sources` to `targets`."""
    roots = np.arange(node_count)
    while len(sources):
        roots[np.maximum(sources, targets)] = np.minimum(sources, targets)
        while not np.array_equal(parents := roots.take(roots), roots):
            roots = parents
        sources, targets = roots[sources], roots[targets]
        unmerged = np.flatnonzero(sources != targets)
        sources, targets = sources[unmerged], targets[unmerged]
    return (np.cumsum(roots == np.arange(node_count)) - 1)[roots]


def label_components(triangles: Indices) -> Indices:
    """Return the connected component of each of (n, 3) `triangles`, consecutive from 0."""
    a, b, c = triangles.T
    labels = label_graph_components(int(triangles.max()) + 1, np.concatenate([a, b]), np.concatenate([b, c]))[
        a
    ]
    return (np.cumsum(np.bincount(labels) > 0) - 1)[labels]


def label_instance_parts(corners: Floats, instance_count: int) -> Indices:
    """Return (instances × n,) labels: one for each connected part of each copy of (n, 3, 3) `corners`."""
    labels = label_components(weld_points(corners.reshape(-1, 3)).reshape(-1, 3))
    return (np.arange(instance_count)[:, None] * (labels.max() + 1) + labels).ravel()


def find_twin_edges(triangles: Indices) -> Indices:
    """Return the index of the other edge with the same endpoints: -1 if none, -2 if several.

    Edge 3t + k starts at corner k of triangle t.
    """
    starts, ends = triangles.ravel().astype(np.int64), triangles[:, [1, 2, 0]].ravel()
    keys = np.minimum(starts, ends) * (starts.max(initial=0) + 1) + np.maximum(starts, ends)
    order = sort_indices(keys)
    keys = keys[order]
    is_duplicate = np.concatenate([[False], keys[1:] == keys[:-1], [False]])
    twins = np.full(len(keys), -1)
    twins[order[is_duplicate[1:] | is_duplicate[:-1]]] = -2
    pairs = np.flatnonzero(is_duplicate[1:-1] & ~is_duplicate[:-2] & ~is_duplicate[2:])
    twins[order[pairs]], twins[order[pairs + 1]] = order[pairs + 1], order[pairs]
    return twins


def get_next_corners(corners: Indices) -> Indices:
    """Return the corner that follows each of `corners` in its triangle. Corner k of triangle t is 3t + k."""
    return corners + np.where(corners % 3 == 2, -2, 1)


def list_edge_corners(edges: Indices) -> Indices:
    """Return the (n, 2) corners at the start and end of each of `edges`."""
    return np.stack([edges, get_next_corners(edges)], axis=1)


def get_edge_endpoints(triangles: Indices, edges: Indices) -> Indices:
    """Return the (n, 2) values of `triangles` at the start and end of each of `edges`."""
    return triangles.take(list_edge_corners(edges))


def find_boundary_edges(triangles: Indices) -> Indices:
    """Return the (n, 2) endpoints of the boundary and non-manifold edges."""
    return get_edge_endpoints(triangles, np.flatnonzero(find_twin_edges(triangles) < 0))


def label_uv_points(geometry: Geometry) -> Indices:
    """Return (triangles, 3) labels, equal for corners with the same position and lightmap UV."""
    assert geometry.uvs is not None
    rounded = np.round(geometry.uvs * 2**17)  # Modifiers introduce rounding errors.
    return weld_points(rounded, weld_points(geometry.positions)[geometry.corner_vertices])[
        geometry.triangle_corners
    ]


def label_uv_islands(geometry: Geometry) -> Indices:
    """Return the lightmap UV island of each triangle, consecutive from 0."""
    return label_components(label_uv_points(geometry))
