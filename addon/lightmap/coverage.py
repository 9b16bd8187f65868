"""Rasterize an atlas: the chart of each texel, and the world-space sample of each texel that is traced."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property, reduce

import numpy as np

from ..core.arrays import Floats, Indices
from ..core.parallel import call_in_threads
from ..geometry.mesh import compute_lengths, compute_signed_areas, normalize_vectors
from ..geometry.rasterizer import compute_barycentric_weights, rasterize_triangles
from .dilation import dilate_labels, find_neighbor_texels
from .triangles import (
    AtlasTriangles,
    compute_texel_lengths,
    compute_texel_taps,
    get_edge_endpoints,
    interpolate_edges,
    sample_edges,
)

#: Blender's bake rasterizer offsets each texel center by this many texels.
_BAKE_CENTER_OFFSET = np.array([0.001, 0.002], np.float32)
#: An equilateral triangle with a circumradius of 1.
UNIT_TRIANGLE = np.array([[0.0, 1.0], [-0.866, -0.5], [0.866, -0.5]], np.float32)
#: Bounds the tangents of sliver triangles, as a multiple of the chart's mean texel size.
_MAX_TANGENT_STRETCH = 4
#: Bicubic filtering reads this many texels past a chart's border.
PADDING_RING_COUNT = 2


@dataclass(frozen=True)
class TexelSamples:
    """One row for each traced texel."""

    #: (samples,): flat index in the atlas.
    texels: Indices
    #: (samples,): index in the atlas's triangles.
    triangles: Indices
    #: (samples, 3), in world space.
    positions: Floats
    shading_normals: Floats
    face_normals: Floats
    #: (2, samples, 3): the world-space step to the next column and to the next row.
    tangents: Floats
    #: (samples,): the distance from the surface at which rounding cannot put a point behind it.
    normal_offsets: Floats
    #: (samples,): the radius to sample around the position, or infinity for the whole texel.
    radii: Floats

    @cached_property
    def texel_sizes(self) -> Floats:
        return np.maximum(
            np.add(*compute_lengths(self.tangents)) / 2, self.normal_offsets + np.float32(1e-20)
        )

    def compute_ray_origins(self, rows: Indices) -> Floats:
        offsets = 2 * self.normal_offsets.take(rows)[:, None]
        return self.positions.take(rows, axis=0) + self.face_normals.take(rows, axis=0) * offsets


@dataclass(frozen=True)
class Coverage:
    #: (height, width): the chart for which texture filtering reads each texel, or -1.
    chart_ids: Indices
    samples: TexelSamples


@dataclass(frozen=True)
class ReceiverMesh:
    """The triangles that Cycles bakes, and the texels that hold their samples."""

    #: (triangles, 3, 3) each. Without `normals`, the triangles are flat.
    positions: Floats
    normals: Floats | None
    #: (triangles, 3, 2), in texels of an image of `width` × `height`.
    uvs: Floats
    width: int
    height: int
    #: (samples,): flat index in that image.
    texels: Indices


def compute_coverage(surface: AtlasTriangles, width: int, height: int) -> Coverage:
    uvs = surface.uvs - _BAKE_CENTER_OFFSET
    triangles, columns, rows = rasterize_triangles(uvs, width, height).list_texels()
    triangle_ids = np.full(height * width, -1)
    triangle_ids[(rows * width + columns)[::-1]] = triangles[::-1]  # Where triangles overlap, the first wins.
    texels = np.flatnonzero(triangle_ids >= 0)
    triangles, rows = triangle_ids.take(texels), texels // width
    weights = compute_barycentric_weights(uvs, triangles, texels - rows * width, rows)
    chart_ids = np.full((height, width), -1, np.int32)
    chart_ids.ravel()[texels] = surface.chart_ids[triangles]
    covered_count = len(texels)
    border_texels, border_triangles, border_weights = _cover_borders(surface, chart_ids)
    texels, triangles = np.concatenate([texels, border_texels]), np.concatenate([triangles, border_triangles])
    weights = np.concatenate([weights, border_weights], dtype=np.float32)
    dilate_labels(chart_ids, PADDING_RING_COUNT - 1)  # `_cover_borders` assigns the first ring.
    radii = np.full(len(texels), np.inf, np.float32)
    radii[covered_count:] = 0
    positions, shading_normals, face_normals, tangents = call_in_threads(
        lambda: _interpolate_corners(surface.positions, triangles, weights),
        lambda: normalize_vectors(_interpolate_corners(surface.normals, triangles, weights)),
        lambda: surface.face_normals.astype(np.float32).take(triangles, axis=0),
        lambda: _compute_tangents(surface).take(triangles, axis=1),
    )
    offsets = surface.normal_offsets.take(triangles)
    return Coverage(
        chart_ids,
        TexelSamples(texels, triangles, positions, shading_normals, face_normals, tangents, offsets, radii),
    )


def _interpolate_corners(corners: Floats, triangles: Indices, weights: Floats) -> Floats:
    """Adding differences to the first corner keeps the rounding error of a distant triangle small."""
    values = corners[:, 0].astype(np.float32).take(triangles, axis=0)
    for corner in (1, 2):
        differences = (corners[:, corner] - corners[:, 0]).astype(np.float32).take(triangles, axis=0)
        differences *= weights[:, corner, None]
        values += differences
    return values


def create_receiver_mesh(surface: AtlasTriangles, coverage: Coverage) -> ReceiverMesh:
    """A sample with a finite radius gets a triangle of its own. These come last, and so win their texels."""
    samples, (height, width) = coverage.samples, coverage.chart_ids.shape
    has_radius = np.isfinite(samples.radii)
    source = surface.select(np.flatnonzero(np.bincount(samples.triangles[~has_radius])))
    lifted = source.compute_offset_positions()

    normals, offsets = samples.face_normals[has_radius], samples.normal_offsets[has_radius]
    first_axes = normalize_vectors(samples.tangents[0, has_radius])
    axes = np.stack([first_axes, np.cross(normals, first_axes)], axis=1)
    radii = np.maximum(samples.radii[has_radius], 8 * offsets)
    centers = samples.positions[has_radius] + normals * offsets[:, None]
    texel_centers = np.stack(np.divmod(samples.texels[has_radius], width)[::-1], axis=1) + 0.5
    return ReceiverMesh(
        np.concatenate([lifted, centers[:, None] + UNIT_TRIANGLE @ axes * radii[:, None, None]]),
        np.concatenate([source.normals, samples.shading_normals[has_radius, None].repeat(3, axis=1)]),
        np.concatenate([source.uvs, texel_centers[:, None] + UNIT_TRIANGLE * 0.45]),
        width,
        height,
        samples.texels,
    )


def _cover_borders(surface: AtlasTriangles, chart_ids: Indices) -> tuple[Indices, Indices, Floats]:
    """Assign the texels that texture filtering reads at chart borders, in place.

    Returns the texels, triangles and barycentric weights of extra samples, where a chart is too thin to
    cover a texel center.
    """
    flat_ids = chart_ids.ravel()
    outline = surface.boundary_edges
    outline_uvs = get_edge_endpoints(surface.uvs, outline)
    edge_indices, fractions = sample_edges(compute_texel_lengths(outline_uvs))
    edges = outline[edge_indices]
    points = interpolate_edges(outline_uvs.take(edge_indices, axis=0), fractions)
    edge_charts = surface.chart_ids[outline // 3].take(edge_indices)[:, None]
    taps, tap_weights = compute_texel_taps(points, chart_ids.shape)
    nearest = taps.take(np.arange(0, taps.size, 4) + tap_weights.argmax(axis=1))
    has_chart_tap = reduce(np.logical_or, (flat_ids.take(taps) == edge_charts).T)
    uncovered = np.flatnonzero(~has_chart_tap & (flat_ids.take(nearest) < 0))
    uncovered = uncovered[np.unique(nearest[uncovered], return_index=True)[1]]
    flat_ids[nearest[uncovered]] = edge_charts[uncovered, 0]

    # Where two charts read one texel, the one with the larger weight gets it.
    free_indices = np.flatnonzero((flat_ids.take(taps) < 0) & (tap_weights > 0))
    free_taps, weights = taps.take(free_indices), tap_weights.take(free_indices)
    max_weights = np.zeros(len(flat_ids), weights.dtype)
    np.maximum.at(max_weights, free_taps, weights)
    has_max_weight = weights == max_weights.take(free_taps)
    flat_ids[free_taps[has_max_weight]] = edge_charts.take(free_indices[has_max_weight] >> 2)
    # Bicubic filtering reads all neighbors of the nearest texel, which dilation could give to another chart.
    ring_centers = np.flatnonzero(np.bincount(nearest))
    ring = find_neighbor_texels(ring_centers, chart_ids.shape)
    for neighbors in ring:  # Edge neighbors come first.
        is_free = flat_ids.take(neighbors) < 0
        flat_ids[neighbors[is_free]] = flat_ids[ring_centers[is_free]]

    triangles = edges[uncovered] // 3
    edge_ends = np.eye(3)[(edges[uncovered, None] + np.arange(2)) % 3]
    centroid_distances = compute_lengths(surface.uvs[triangles].mean(axis=1) - points[uncovered])
    inset = np.minimum(0.5, 0.25 / np.maximum(centroid_distances, 1e-9))[:, None]
    return (
        nearest[uncovered],
        triangles,
        interpolate_edges(edge_ends, fractions[uncovered]) * (1 - inset) + inset / 3,
    )


def compute_chart_texel_sizes(surface: AtlasTriangles) -> Floats:
    """Return for each triangle the mean world-space width of a texel in its chart."""
    edges = np.diff(surface.positions.astype(np.float64), axis=1)
    areas = np.bincount(surface.chart_ids, compute_lengths(np.cross(edges[:, 0], edges[:, 1])) / 2)
    texel_counts = np.bincount(surface.chart_ids, np.abs(compute_signed_areas(surface.uvs)))
    sizes = np.sqrt(areas / np.maximum(texel_counts, 1e-3))[surface.chart_ids]
    return np.maximum(sizes, surface.normal_offsets)  # A chart may have no area.


def _compute_tangents(surface: AtlasTriangles) -> Floats:
    edges = np.diff(surface.positions.astype(np.float64), axis=1)
    uv_edges = np.diff(surface.uvs.astype(np.float64), axis=1)
    sizes = compute_chart_texel_sizes(surface)[:, None]
    uv_edges[np.abs(compute_signed_areas(surface.uvs.astype(np.float64))) < 1e-9] = np.eye(2)
    (a, b), (c, d) = uv_edges.transpose(1, 2, 0)[..., None]
    first, second = edges.swapaxes(0, 1)
    tangents = np.stack([d * first - b * second, a * second - c * first]) / (a * d - b * c)
    stretch = compute_lengths(tangents)[..., None] / np.maximum(_MAX_TANGENT_STRETCH * sizes, 1e-30)
    return (tangents / np.maximum(stretch, 1)).astype(np.float32)
