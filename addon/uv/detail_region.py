"""Find the region that contains a level's human-scale detail. Surfaces far outside it are backdrop."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from ..core.arrays import Floats, Indices
from ..geometry.mesh import Geometry, compute_lengths, transform_bounds, transform_points

#: In meters. A level within this radius has one density throughout.
_MIN_RADIUS = 50.0
_DETAIL_QUANTILE, _RADIUS_MARGIN = 0.95, 1.25
#: Triangles of up to this area, in m², count as detail. The weight of larger ones is inverse to their area.
_DETAIL_AREA = 1.0
#: Greater than 1, so that an infinite ground plane needs a finite number of texels.
_FALLOFF_EXPONENT = 2
#: An instance whose bounds have a diagonal below this fraction of `_MIN_RADIUS` is treated as a point.
_MAX_POINT_SIZE = 0.25
_MAX_SAMPLES_PER_INSTANCE, _MAX_SAMPLES_PER_MESH = 1024, 1 << 16


@dataclass(frozen=True)
class DetailRegion:
    """A sphere in Blender units."""

    center: Floats
    radius: float

    def compute_falloff(self, points: Floats) -> Floats:
        """Return the density factor at (..., 3) `points`: 1 inside the sphere."""
        return (
            self.radius / np.maximum(compute_lengths(points - self.center), self.radius)
        ) ** _FALLOFF_EXPONENT

    def compute_instance_falloff(self, instances: Mapping[Geometry, Floats]) -> Floats:
        """Return the mean density factor over the surface of each instance, in the order of `instances`."""
        boxes = compute_instance_bounds(instances)
        falloffs = self.compute_falloff((boxes[:, 0] + boxes[:, 1]) / 2)
        for geometry, matrices, indices in _iterate_large_meshes(instances, boxes, self.radius / 2):
            _, points = sample_surface(geometry, geometry.areas, _get_sample_count(matrices))
            falloffs[indices] = self.compute_falloff(transform_points(points, matrices)).mean(axis=1)
        return falloffs


def find_detail_region(instances: Mapping[Geometry, Floats], meters_per_unit: float) -> DetailRegion | None:
    """Return None if the level is within `_MIN_RADIUS`. `instances` maps each mesh to its matrices."""
    min_radius = _MIN_RADIUS / meters_per_unit
    boxes = compute_instance_bounds(instances)
    if compute_lengths(np.ptp(boxes.reshape(-1, 3).T.copy(), axis=1)) < 2 * min_radius:
        return None
    triangle_counts = np.repeat(
        [len(geometry.triangle_faces) for geometry in instances], _count_instances(instances)
    )
    surface_areas = np.concatenate(
        [geometry.get_surface_areas(matrices) for geometry, matrices in instances.items()]
    )
    center_weights = (
        _compute_detail_weights(surface_areas * meters_per_unit**2 / triangle_counts) * triangle_counts
    )
    point_lists: list[Floats] = [(boxes[:, 0] + boxes[:, 1]) / 2]
    weight_lists: list[Floats] = [center_weights]
    for geometry, matrices, indices in _iterate_large_meshes(instances, boxes, _MAX_POINT_SIZE * min_radius):
        center_weights[indices] = 0
        triangle_count = len(geometry.areas)
        triangles = np.arange(0, triangle_count, -(-triangle_count // _get_sample_count(matrices)))
        area_scales = surface_areas[indices] * meters_per_unit**2 / (geometry.areas.sum() or 1)
        areas = np.outer(area_scales, geometry.areas[triangles])
        weight_lists.append(_compute_detail_weights(areas) * triangle_count / len(triangles))
        corners = geometry.positions[geometry.corner_vertices[geometry.triangle_corners[triangles]]]
        point_lists.append(transform_points(corners.mean(axis=1), matrices).reshape(-1, 3))
    points, weights = np.concatenate(point_lists), np.concatenate(weight_lists, axis=None)
    center = np.array([compute_weighted_quantile(axis, weights, 0.5) for axis in points.T])
    radius = _RADIUS_MARGIN * compute_weighted_quantile(
        compute_lengths(points - center), weights, _DETAIL_QUANTILE
    )
    return DetailRegion(center, max(radius, min_radius))


def sample_surface(geometry: Geometry, weights: Floats, count: int) -> tuple[Indices, Floats]:
    """Return `count` triangle indices, chosen in proportion to `weights`, and a point on each."""
    totals, ranks = weights.cumsum(dtype=np.float64), np.arange(count) + 0.5
    triangles = np.searchsorted(totals, ranks / count * totals[-1]).clip(0, len(totals) - 1)
    return triangles, sample_triangles(geometry, triangles)


def sample_triangles(geometry: Geometry, triangles: Indices) -> Floats:
    """Return a point on each of `triangles`, from a low-discrepancy sequence."""
    coordinates = np.outer(np.arange(1, len(triangles) + 1), (0.7548776662, 0.5698402910)) % 1
    coordinates = np.where(coordinates.sum(axis=1, keepdims=True) > 1, 1 - coordinates, coordinates)
    corners = geometry.positions[geometry.corner_vertices[geometry.triangle_corners[triangles]]]
    return corners[:, 0] + np.einsum("nk,nkd->nd", coordinates, corners[:, 1:] - corners[:, :1])


def _count_instances(instances: Mapping[Geometry, Floats]) -> Indices:
    return np.array([len(matrices) for matrices in instances.values()])


def compute_instance_bounds(instances: Mapping[Geometry, Floats]) -> Floats:
    bounds = np.repeat([geometry.bounds for geometry in instances], _count_instances(instances), axis=0)
    return transform_bounds(bounds, np.concatenate(list(instances.values())))


def _iterate_large_meshes(
    instances: Mapping[Geometry, Floats], boxes: Floats, min_diagonal: float
) -> Iterator[tuple[Geometry, Floats, slice]]:
    """Yield each mesh that has an instance above `min_diagonal`, its matrices, and their slice of `boxes`."""
    is_large, stop = (compute_lengths(boxes[:, 1] - boxes[:, 0]) > min_diagonal).tolist(), 0
    for geometry, matrices in instances.items():
        indices = slice(stop, stop := stop + len(matrices))
        if any(is_large[indices]):
            yield geometry, matrices, indices


def _compute_detail_weights(triangle_areas: Floats) -> Floats:
    areas = np.maximum(triangle_areas, 1e-20)
    return np.minimum(areas, _DETAIL_AREA**2 / areas)


def _get_sample_count(matrices: Floats) -> int:
    return min(_MAX_SAMPLES_PER_INSTANCE, max(1, _MAX_SAMPLES_PER_MESH // len(matrices)))


def compute_weighted_quantile(values: Floats, weights: Floats, quantile: float) -> float:
    order = np.argsort(values)
    totals = weights[order].cumsum()
    return float(values[order[np.searchsorted(totals, quantile * totals[-1])]])
