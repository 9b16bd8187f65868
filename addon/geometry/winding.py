"""Detect inconsistent winding and inside-out shells."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from ..core.arrays import Floats, Indices, Mask
from .mesh import Geometry, compute_lengths
from .topology import find_twin_edges, label_graph_components, weld_points


@dataclass(frozen=True)
class Winding:
    """Per-triangle results of `analyze_winding`."""

    #: Wound opposite to the majority of their connected surface.
    inconsistent: Mask
    #: In a closed shell that faces inward: either an error or a room.
    inside_out: Mask
    #: The label of each triangle's connected surface.
    shells: Indices


def analyze_winding(geometry: Geometry) -> Winding:
    triangles = weld_points(geometry.positions)[geometry.triangle_vertices]
    triangle_count, twins, starts = len(triangles), find_twin_edges(triangles), triangles.ravel()
    edges = np.flatnonzero(twins > np.arange(len(twins)))
    is_conflict = starts[edges] == starts[twins[edges]]  # Consistent neighbors have opposite edge directions.
    sources, targets = edges // 3, twins[edges] // 3
    boundary_triangles = np.flatnonzero(twins < 0) // 3
    if is_conflict.any():
        is_reliable = ~is_conflict | _is_reliable_edge(
            geometry, boundary_triangles, sources, targets, is_conflict
        )
        boundary_triangles = np.concatenate(
            [boundary_triangles, sources[~is_reliable], targets[~is_reliable]]
        )
        sources, targets, is_conflict = sources[is_reliable], targets[is_reliable], is_conflict[is_reliable]
    if is_conflict.any():
        # In the orientation double cover, each orientable surface has two components: one per side.
        sides = label_graph_components(
            2 * triangle_count,
            np.concatenate([sources, sources + triangle_count]),
            np.concatenate([targets + triangle_count * is_conflict, targets + triangle_count * ~is_conflict]),
        )
        shells, is_reversed = (
            np.minimum(sides[:triangle_count], sides[triangle_count:]),
            sides[:triangle_count] > sides[triangle_count:],
        )
    else:
        shells, is_reversed = (
            label_graph_components(triangle_count, sources, targets),
            np.zeros(triangle_count, bool),
        )

    signs = np.where(is_reversed, -1, 1)
    volumes = np.bincount(shells, signs * _compute_cone_volumes(geometry))
    is_closed = np.bincount(shells[boundary_triangles], minlength=len(volumes)) == 0
    is_closed &= np.abs(volumes) > 1e-4 * np.bincount(shells, geometry.areas) ** 1.5
    net_areas = np.bincount(shells, signs * geometry.areas)
    majority = np.where(net_areas == 0, volumes, net_areas) >= 0
    return Winding(is_reversed == majority[shells], (is_closed & ((volumes > 0) != majority))[shells], shells)


def is_solid(geometry: Geometry) -> bool:
    """Return whether all shells are closed and face outward, so that a back face is seen only from inside."""
    triangles = weld_points(geometry.positions)[geometry.triangle_vertices]
    twins, starts = find_twin_edges(triangles), triangles.ravel()
    if twins.min() < 0 or (starts == starts[twins]).any():
        return False
    shells = label_graph_components(len(triangles), np.arange(len(twins)) // 3, twins // 3)
    return bool((np.bincount(shells, _compute_cone_volumes(geometry)) > 0).all())


def _compute_cone_volumes(geometry: Geometry) -> Floats:
    """Return three times the signed volume between each triangle and the center of the mesh."""
    corners = geometry.positions.take(geometry.triangle_vertices[:, 0], axis=0) - geometry.bounds.mean(axis=0)
    return np.einsum("ij,ij->i", corners, geometry.area_vectors)


def compute_backface_solid_angles(geometry: Geometry, point: Floats) -> Floats:
    """Return each triangle's solid angle from `point` as a fraction of 4π: positive for back faces."""
    a, b, c = rays = geometry.positions.take(geometry.triangle_vertices.T, axis=0) - point
    (la, lb, lc), dot = map(compute_lengths, rays), partial(np.einsum, "ij,ij->i")
    denominator = la * lb * lc + dot(a, b) * lc + dot(b, c) * la + dot(c, a) * lb
    return np.arctan2(dot(a, np.cross(b, c)), denominator) / (2 * np.pi)


def _is_reliable_edge(
    geometry: Geometry, boundary_triangles: Indices, sources: Indices, targets: Indices, is_conflict: Mask
) -> Mask:
    """Return a mask that excludes false conflicts: duplicate faces, slivers and solids that share an edge."""
    areas, vectors = geometry.areas, geometry.area_vectors
    area_products = areas[sources] * areas[targets]
    cosines = np.einsum("ij,ij->i", vectors[sources], vectors[targets]) / np.maximum(area_products, 1e-30)
    is_sliver = area_products <= 1e-6 * np.maximum(areas[sources], areas[targets]) ** 2
    # A flipped patch conflicts along most of its boundary. One conflict at a sharp edge is inconclusive.
    patches = label_graph_components(len(areas), sources[~is_conflict], targets[~is_conflict])
    conflict_counts = np.bincount(
        patches[np.concatenate([sources[is_conflict], targets[is_conflict]])], minlength=len(areas)
    )
    is_enclosed = conflict_counts > np.bincount(patches[boundary_triangles], minlength=len(areas))
    is_unambiguous = (cosines < -0.8) | is_enclosed[patches[sources]] | is_enclosed[patches[targets]]
    return is_unambiguous & (cosines < 0.99) & ~is_sliver
