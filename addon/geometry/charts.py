"""Segment a mesh into charts: connected faces with similar normals, each projected onto a plane."""

from dataclasses import dataclass

import numpy as np

from ..core.arrays import Floats, Indices, Mask, sort_indices
from .hard_edges import split_hard_edges
from .mesh import Geometry, compute_dot_products, compute_lengths, compute_signed_areas, normalize_vectors
from .rasterizer import Spans, rasterize_triangles
from .topology import compact_labels, label_components, label_uv_points, weld_points

_AXES = np.concatenate([np.eye(3), -np.eye(3)])
_TIE_BREAK = np.tile([0.998, 0.999, 1.0], 2)  # Faces at 45° all select the same axis.
_MAX_MERGE_AREA_RATIO = 0.5  # Relative to the neighbor's area.
_MIN_FACING_COSINE = 0.35  # Minimum cosine between a face normal and its chart's axis.
_MAX_SPLIT_ATTEMPTS = 10
_GRID_OFFSET = 0.137  # In samples. It keeps vertices off the sampling grid.


@dataclass(frozen=True)
class Charts:
    corners: Floats  #: (triangles, 3, 2), in the units of the scaled mesh
    points: Indices  #: (triangles, 3): joined corners have the same index
    labels: Indices  #: (triangles,), consecutive from 0


def compute_charts(geometry: Geometry, scale: Floats, texel_count: float, *, join_touching: bool) -> Charts:
    """With `join_touching` and corner normals, charts end at hard edges that `texel_count` can resolve."""
    vertices = geometry.triangle_vertices
    if join_touching:
        vertices = weld_points(geometry.positions)[vertices]
    corners = (geometry.positions - geometry.bounds.mean(axis=0, dtype=np.float64)) * scale
    corners = corners[geometry.triangle_vertices]
    faces = geometry.triangle_faces
    area_vectors = geometry.area_vectors * (scale[[1, 2, 0]] * scale[[2, 0, 1]])
    if join_touching and geometry.corner_normals is not None:
        corner_normals = geometry.corner_normals[geometry.triangle_corners]
        vertices = split_hard_edges(vertices, corners, corner_normals, faces, texel_count)
    # Per face, so that a non-planar face is not split.
    normals = normalize_vectors(sum_by_label(faces, area_vectors))[faces]
    axis_cosines, axes = normals @ _AXES.T, find_dominant_axes(normals)
    labels = _label_connected_charts(vertices, axes)
    for _ in range(2):
        merged_axes = _merge_small_charts(vertices, labels, axes, axis_cosines, compute_lengths(area_vectors))
        if np.array_equal(merged_axes, axes):
            break
        axes, labels = merged_axes, _label_connected_charts(vertices, merged_axes)

    projected = _project_charts(corners, labels, area_vectors, normals, axes)
    candidate_indices = np.flatnonzero(_compute_label_ranges(labels, faces)[labels] > 0)
    for attempt in range(_MAX_SPLIT_ATTEMPTS):
        if not len(candidate_indices):
            break
        local_labels = compact_labels(labels[candidate_indices])
        overlap_mask = _find_overlapping_triangles(projected[candidate_indices], local_labels)
        has_overlap = np.bincount(local_labels, overlap_mask)[local_labels] > 0
        if not has_overlap.any():
            break
        candidate_indices, local_labels, overlap_mask = (
            candidate_indices[has_overlap],
            compact_labels(local_labels[has_overlap]),
            overlap_mask[has_overlap],
        )
        partitions = _partition_charts(
            attempt,
            projected[candidate_indices],
            compact_labels(faces[candidate_indices]),
            local_labels,
            overlap_mask,
        )
        local_labels = _label_connected_charts(
            vertices[candidate_indices], compact_labels(local_labels * (partitions.max() + 1) + partitions)
        )
        labels[candidate_indices] = labels.max() + 1 + local_labels
        projected[candidate_indices] = _project_charts(
            corners[candidate_indices],
            local_labels,
            area_vectors[candidate_indices],
            normals[candidate_indices],
            axes[candidate_indices],
        )
    labels = compact_labels(labels)
    return Charts(projected[..., :2], _label_points(vertices, labels), labels)


def extract_existing_charts(geometry: Geometry, scale: Floats) -> Charts:
    """Return the islands of the current lightmap UVs, each scaled to its surface area."""
    points = label_uv_points(geometry)
    labels = label_components(points)
    surface_areas = np.bincount(labels, geometry.compute_triangle_areas(np.diag(scale)))
    scales = np.sqrt(surface_areas / np.maximum(np.bincount(labels, geometry.uv_areas), 1e-20))
    return Charts(geometry.triangle_uvs * scales[labels, None, None], points, labels)


def find_dominant_axes(vectors: Floats) -> Indices:
    """Return for each of (n, 3) `vectors` the nearest of +x, +y, +z, -x, -y and -z."""
    return (vectors @ (_AXES.T * _TIE_BREAK)).argmax(axis=1)


def sum_by_label(labels: Indices, values: Floats) -> Floats:
    """Return the sum of the rows of (n, k) `values` for each label."""
    return np.array([np.bincount(labels, column) for column in values.T]).T


def compute_label_bounds(labels: Indices, values: Floats | Indices) -> tuple[Floats, Floats]:
    """Return the minimum and maximum of `values` for each label. `labels` must be consecutive from 0."""
    counts = np.bincount(labels)
    ordered, starts = values.take(sort_indices(labels), axis=0), counts.cumsum() - counts
    return np.minimum.reduceat(ordered, starts), np.maximum.reduceat(ordered, starts)


def _compute_label_ranges(labels: Indices, values: Floats | Indices) -> Floats:
    minimum, maximum = compute_label_bounds(labels, values)
    return maximum - minimum


def _label_points(vertices: Indices, groups: Indices) -> Indices:
    return compact_labels(
        (groups[:, None].astype(np.int64) * (vertices.max() + 1) + vertices).ravel()
    ).reshape(-1, 3)


def _label_connected_charts(vertices: Indices, groups: Indices) -> Indices:
    return label_components(_label_points(vertices, groups))


def _merge_small_charts(
    vertices: Indices, labels: Indices, axes: Indices, axis_cosines: Floats, areas: Floats
) -> Indices:
    """Return new `axes`, in which small charts such as bevels use the axis of a much larger neighbor."""
    chart_areas = np.bincount(labels, areas)
    if chart_areas.min() > _MAX_MERGE_AREA_RATIO * chart_areas.max():
        return axes
    vertex_chart_areas = np.zeros((vertices.max() + 1, 6))  # Chart area per vertex and axis.
    vertex_chart_areas[vertices, axes[:, None]] = chart_areas[labels, None]
    a, b, c = vertex_chart_areas.take(vertices.T, axis=0)
    neighbor_areas = compute_label_bounds(labels, np.maximum(np.maximum(a, b), c))[1]
    neighbor_areas[sum_by_label(labels, (axis_cosines < _MIN_FACING_COSINE) * areas[:, None]) > 0] = 0
    return np.where(
        (_MAX_MERGE_AREA_RATIO * neighbor_areas.max(axis=1) > chart_areas)[labels],
        neighbor_areas.argmax(axis=1)[labels],
        axes,
    )


def _project_charts(
    corners: Floats, labels: Indices, area_vectors: Floats, normals: Floats, axes: Indices
) -> Floats:
    """Return (triangles, 3, 3) u, v and depth along each chart's mean normal, or its axis if too curved."""
    directions = normalize_vectors(sum_by_label(labels, area_vectors))
    is_steep = compute_dot_products(normals, directions[labels]) < _MIN_FACING_COSINE
    needs_axis = (np.bincount(labels, is_steep * compute_lengths(area_vectors)) > 0) | ~directions.any(axis=1)
    chart_axes = np.empty(len(directions), int)
    chart_axes[labels] = axes
    directions[needs_axis] = _AXES[chart_axes[needs_axis]]
    x, y, z = directions.T
    tangents = normalize_vectors(np.where(np.abs(z) > 0.9, [z, 0 * z, -x], [-y, x, 0 * z]).T)
    return corners @ np.stack([tangents, np.cross(directions, tangents), directions], axis=2)[labels]


def _find_overlapping_triangles(projected: Floats, labels: Indices) -> Mask:
    """Return a mask of triangles that overlap another of their chart, or border a depth discontinuity."""
    overlap_mask = np.zeros(len(labels), bool)
    minimum, maximum = compute_label_bounds(labels, projected)
    minimum, maximum = minimum.min(axis=1), maximum.max(axis=1)
    sample_counts = np.clip(12 * np.sqrt(np.bincount(labels)), 32, 2048).astype(int)
    scales = sample_counts / np.maximum((maximum - minimum)[:, :2].max(axis=1), 1e-30)
    sampled = (projected - minimum[labels, None]) * scales[labels, None, None] + _GRID_OFFSET
    first_rows = (np.cumsum(sample_counts + 2) - sample_counts)[labels, None]  # Separate for each chart.
    is_uneven = ((maximum - minimum)[:, 2] * scales > 4)[labels]
    # A row finds the discontinuities that it crosses, so uneven charts are also scanned by column.
    for indices, axes in ((np.arange(len(labels)), [0, 1, 2]), (np.flatnonzero(is_uneven), [1, 0, 2])):
        triangles = sampled[indices][..., axes]
        triangles[..., 1] += first_rows[indices]
        spans = rasterize_triangles(triangles[..., :2], 1 << 30, 1 << 30).sort_by_start()
        overlap_mask[indices[spans.triangles[spans.count_overlaps() > 0]]] = True
        overlap_mask[indices[spans.triangles[_find_depth_steps(spans, triangles)]]] = True
    return overlap_mask & (compute_signed_areas(projected[..., :2]) != 0)


def _find_depth_steps(spans: Spans, triangles: Floats) -> Indices:
    """Return the sorted `spans` that start at another depth than their left neighbor ends."""
    normals = np.cross(triangles[:, 1] - triangles[:, 0], triangles[:, 2] - triangles[:, 0])
    slopes = -normals[:, :2] / np.where(normals[:, 2:] == 0, np.inf, normals[:, 2:])
    intercepts = triangles[:, 0, 2] + compute_dot_products(0.5 - triangles[:, 0, :2], slopes)
    column_slopes = slopes[:, 0].take(spans.triangles)
    depths = intercepts[spans.triangles] + slopes[:, 1].take(spans.triangles) * spans.rows
    steps = (depths + column_slopes * spans.starts)[1:] - (depths + column_slopes * (spans.stops - 1))[:-1]
    is_adjacent = (spans.rows[1:] == spans.rows[:-1]) & (spans.starts[1:] - spans.stops[:-1] < 2)
    return np.flatnonzero(is_adjacent & (np.abs(steps) > 5)) + 1


def _partition_charts(
    attempt: int, projected: Floats, faces: Indices, labels: Indices, overlap_mask: Mask
) -> Indices:
    """Return partition labels for self-overlapping charts. The last `attempt` splits by face."""
    if attempt == _MAX_SPLIT_ATTEMPTS - 1:
        return faces
    overlap_mask = np.bincount(faces, overlap_mask)[faces] > 0
    if attempt >= _MAX_SPLIT_ATTEMPTS - 3:
        return np.where(overlap_mask, faces + 1, 0)
    depths = (np.bincount(faces, projected[:, :, 2].mean(axis=1)) / np.bincount(faces))[faces]
    minimum, maximum = compute_label_bounds(labels, depths)
    # Split off a few overlapping faces. Many indicate layers, as in a spiral stair, which are split by depth.
    is_layered = np.bincount(labels, overlap_mask) > 0.15 * np.bincount(labels)
    is_layered &= maximum - minimum > 1e-3 * _compute_label_ranges(labels, projected[:, 0, 0])
    return np.where(is_layered[labels], depths > ((minimum + maximum) / 2)[labels], overlap_mask).astype(int)
