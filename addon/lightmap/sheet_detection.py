"""Find the patches whose back is visible, such as awnings and leaves, by random walks from their backs.

A path is open if it reaches both a front face and the sky, or if it hits only front faces, as in a closed
room. No path is open from inside a solid, from under the ground or from outside a room that faces inward.
Nothing here reads lightmap UVs, so the result is the same at every texel budget.
"""

import numpy as np

from ..core.arrays import Floats, Indices, Mask, sort_indices, sum_components
from ..geometry.charts import find_dominant_axes, sum_by_label
from ..geometry.mesh import Geometry, compute_dot_products, compute_lengths, normalize_vectors
from ..geometry.rays import RayFunction, sample_hemispheres
from ..geometry.topology import compact_labels, find_twin_edges, label_components, weld_points

_MIN_PATHS, _MAX_PATHS, _PATHS_PER_SQUARE_METER = 32, 256, 64
#: A small patch gets only these paths if none of them is open, escapes or hits a front face first.
_MIN_SCREENING_PATHS, _SCREENING_PATHS_PER_SQUARE_METER = 16, 256
_SEGMENT_COUNT = 4
#: In meters. A face with less clearance behind it lies on another surface.
_CONTACT_DISTANCE = 0.1
#: A fraction of the distance from the origin: 64 to 128 ULPs of a 32-bit float.
_RELATIVE_OFFSET = 2.0**-17
_PATCHES_PER_BATCH = 1 << 14


def label_open_components(geometry: Geometry) -> Indices:
    """Return each triangle's connected component, numbered from 1, or 0 if it has no boundary edge."""
    vertices = weld_points(geometry.positions)[geometry.triangle_vertices]
    components = label_components(vertices)
    has_boundary = (find_twin_edges(vertices).reshape(-1, 3) == -1).any(axis=1)
    return (components + 1) * (np.bincount(components, has_boundary) > 0)[components]


def label_patches(geometry: Geometry, is_double_sided: Mask) -> Indices:
    """Return each triangle's patch: connected faces with one culling flag and one dominant normal axis."""
    faces = geometry.triangle_faces
    keys = find_dominant_axes(sum_by_label(faces, geometry.area_vectors))[faces] * 2 + is_double_sided
    vertices = weld_points(geometry.positions)[geometry.triangle_vertices]
    return label_components(compact_labels((vertices * 12 + keys[:, None]).ravel()).reshape(-1, 3))


def inflate_triangles(triangles: Floats) -> Floats:
    """Offset (n, 3, 3) `triangles` along their normals.

    A ray from the back of a face then misses that face, but hits a coincident one of opposite winding.
    """
    normals = normalize_vectors(
        np.cross(triangles[:, 1] - triangles[:, 0], triangles[:, 2] - triangles[:, 0])
    )
    return triangles + (normals * _compute_offsets(triangles).max(axis=1)[:, None])[:, None]


def estimate_back_visibility(
    positions: Floats, patch_ids: Indices, cast_rays: RayFunction, ray_length: float, meters_per_unit: float
) -> Floats:
    """Return (triangles, 3): the fractions of a patch's paths that are open, escape, and first hit a front.

    `positions` is (triangles, 3, 3) in world space. `cast_rays` intersects the result of `inflate_triangles`.
    """
    labels = compact_labels(patch_ids)
    order = sort_indices(labels)
    positions = positions.take(order, axis=0)
    edges = np.diff(positions.astype(np.float64), axis=1)
    area_vectors = np.cross(edges[:, 0], edges[:, 1]) / 2
    areas, back_normals = compute_lengths(area_vectors), -normalize_vectors(area_vectors)
    patch_areas, cumulative_areas = np.bincount(labels[order], areas), areas.cumsum()
    patch_starts, patch_count = patch_areas.cumsum() - patch_areas, len(patch_areas)
    rng = np.random.default_rng(0)

    def count_paths(path_counts: Indices) -> Floats:
        counts = np.zeros((patch_count, 3))
        for start in range(0, patch_count, _PATCHES_PER_BATCH):
            batch = np.arange(start, min(start + _PATCHES_PER_BATCH, patch_count))
            patches = np.repeat(batch, path_counts[batch])
            area_offsets = patch_starts[patches] + rng.random(len(patches)) * patch_areas[patches]
            triangles = np.searchsorted(cumulative_areas, area_offsets).clip(max=len(areas) - 1)
            weights = rng.dirichlet(np.ones(3), len(patches))
            masks = _trace_paths(
                np.einsum("nc,nck->nk", weights, positions.take(triangles, axis=0)),
                back_normals.take(triangles, axis=0),
                np.sqrt(patch_areas[patches]),
                cast_rays,
                ray_length,
                _CONTACT_DISTANCE / meters_per_unit,
                rng,
            )
            counts += np.transpose([np.bincount(patches[mask], minlength=patch_count) for mask in masks])
        return counts

    square_meters = patch_areas * meters_per_unit**2
    path_counts = (square_meters * _PATHS_PER_SQUARE_METER).clip(_MIN_PATHS, _MAX_PATHS).astype(int)
    screening_counts = (square_meters * _SCREENING_PATHS_PER_SQUARE_METER).clip(
        _MIN_SCREENING_PATHS, path_counts
    )
    screening_counts = screening_counts.astype(int) * (patch_areas > 0)
    counts = count_paths(screening_counts)
    path_counts = np.where(counts.any(axis=1), path_counts, screening_counts)
    counts += count_paths(path_counts - screening_counts)
    return (counts / np.maximum(path_counts, 1)[:, None]).astype(np.float32)[labels]


def _trace_paths(
    origins: Floats,
    normals: Floats,
    patch_sizes: Floats,
    cast_rays: RayFunction,
    ray_length: float,
    contact_distance: float,
    rng: np.random.Generator,
) -> tuple[Mask, Mask, Mask]:
    """Return whether the path from each of `origins` is open, hits nothing, and first hits a front face."""
    is_open, has_front, has_back, has_sky = np.zeros((4, len(origins)), bool)
    active: Indices = np.arange(len(origins))
    for segment in range(_SEGMENT_COUNT):
        directions = sample_hemispheres(normals, rng)
        fractions, hit_normals = cast_rays(origins, directions * ray_length)
        is_hit, cosines = np.isfinite(fractions), compute_dot_products(hit_normals, directions)
        distances = np.where(is_hit, fractions * ray_length, patch_sizes[active])
        is_sky = ~is_hit & (directions[:, 2] > 0)
        if segment == 0:
            is_exposed = ~is_hit
            # A back that faces the sky continues from a viewpoint above it, looking down.
            is_alive = is_sky | (is_hit & (distances * np.abs(cosines) > contact_distance))
            hits_front_face = is_alive & (cosines < 0)
        else:
            is_alive = is_hit & ~has_sky[active]
        has_front[active] |= cosines < 0
        has_back[active] |= cosines > 0
        has_sky[active] |= is_sky
        is_open[active] = has_front[active] & has_sky[active]
        if segment == _SEGMENT_COUNT - 1:
            is_open[active] |= is_hit & ~has_back[active]
        normals = hit_normals * -np.sign(cosines)[:, None]
        normals[~is_hit, 2] = -1
        origins = origins + directions * distances[:, None]
        origins += normals * (_compute_offsets(origins) + distances * _RELATIVE_OFFSET)[:, None]
        is_alive &= ~is_open[active]
        active, origins, normals = (
            values.compress(is_alive, axis=0) for values in (active, origins, normals)
        )
    return is_open, is_exposed, hits_front_face


def _compute_offsets(points: Floats) -> Floats:
    return sum_components(np.abs(points)) * np.float32(_RELATIVE_OFFSET)
