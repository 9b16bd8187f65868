"""Estimate by ray casting how much of the light on each chart can be seen, and how fast it varies."""

import zlib
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np

from ..blender.cleanup import CleanupStack
from ..core.arrays import Floats, Indices, Mask, sort_indices
from ..geometry.mesh import (
    Geometry,
    compute_cofactors,
    compute_dot_products,
    normalize_vectors,
    transform_points,
)
from ..geometry.rays import sample_hemispheres
from ..scene.lights import is_emissive, is_transmissive
from ..scene.ray_casting import RayCaster, gather_occluders
from ..scene.traversal import SceneGeometry
from .detail_region import sample_surface, sample_triangles

#: In meters. A surface this close covers a chart, and a back face this close encloses it.
_CONTACT_DISTANCE, _ENCLOSURE_DISTANCE = 0.01, 1.0
_RAY_OFFSET = 0.0005
#: In meters. Closer occluders do not make the light vary any faster at the scale of a texel.
_MIN_OCCLUDER_DISTANCE = 0.2
#: The z component below which a normal faces straight down.
_MAX_DOWNWARD_NORMAL_Z = -0.95
_MIN_RAYS, _MAX_RAYS, _TEXELS_PER_RAY = 8, 256, 32
#: Smaller charts are mostly padding, so shrinking them gains little.
_MIN_CHART_TEXELS = 16
#: Only a chart with this fraction of its mesh's area is searched for a path to a light source.
_MIN_UNLIT_FRACTION = 0.002
_PATH_COUNT, _SEGMENT_COUNT = 256, 8
#: Source points for each emissive or transmissive mesh, and the candidates that a shadow ray chooses from.
_SOURCE_POINT_COUNT, _SOURCE_CANDIDATE_COUNT = 32, 8
#: Above this count the BVH costs more than it saves, and every chart counts as visible.
_MAX_TRIANGLES = 2_000_000
_MAX_INSTANCES = 256


@dataclass(frozen=True)
class _ChartSamples:
    """One row for each sample point, in world space."""

    charts: Indices
    points: Floats
    normals: Floats


class OcclusionTester:
    """Valid until `cleanup` is closed. In all methods, `labels` gives each triangle's chart."""

    def __init__(self, cleanup: CleanupStack, scene_geometry: SceneGeometry) -> None:
        self._cleanup, self._scene_geometry = cleanup, scene_geometry
        # The LODs of one model overlap, but are never drawn together.
        self._occluders = [
            instance_group
            for instance_group in scene_geometry.instance_groups
            if instance_group.static
            and not (instance_group.bake_role.is_collision or instance_group.bake_role.lod_group)
        ]
        self._units_per_meter = 1 / scene_geometry.meters_per_unit

    @cached_property
    def checksum(self) -> str:
        """Changes when an occluder is added, removed, moved or reshaped."""
        mesh_checksums = {
            geometry: zlib.crc32(np.ascontiguousarray(geometry.positions).data)
            for geometry in {instance_group.geometry for instance_group in self._occluders}
        }
        total = sum(
            zlib.crc32(
                np.ascontiguousarray(instance_group.matrices).data, mesh_checksums[instance_group.geometry]
            )
            for instance_group in self._occluders
        )
        return f"{total % 2**32:08x}"

    @cached_property
    def source_checksum(self) -> str:
        """Changes with `checksum`, and when a light source is added, removed or moved."""
        return f"{self.checksum}{zlib.crc32(np.sort(self._source_points, axis=0).tobytes()):08x}"

    def find_hidden_charts(
        self, geometry: Geometry, matrices: Floats, labels: Indices, texel_count: float
    ) -> Mask:
        """Return which charts are covered, inside a solid or under the level, under all `matrices`."""
        ray_counts = _compute_ray_counts(geometry, labels, texel_count)
        if len(matrices) > _MAX_INSTANCES or not ray_counts.any() or not self._caster:
            return np.zeros(len(ray_counts), bool)
        for instance_matrices in (matrices[:1], matrices[1:]):  # The first instance decides most charts.
            if len(instance_matrices) and ray_counts.any():
                samples = self._sample_charts(geometry, instance_matrices, labels, ray_counts)
                distances, cosines = self._cast_rays(samples.points, samples.normals)
                is_blocked = np.where(
                    np.isfinite(distances),
                    distances < np.where(cosines > 0, _ENCLOSURE_DISTANCE, _CONTACT_DISTANCE),
                    samples.normals[:, 2] < _MAX_DOWNWARD_NORMAL_Z,
                )
                ray_counts[samples.charts[~is_blocked]] = 0
        return ray_counts > 0

    def estimate_proximities(
        self, geometry: Geometry, matrices: Floats, labels: Indices, texel_count: float
    ) -> Floats:
        """Return each chart's mean inverse distance to the surfaces around it, in 1/m, or NaN if it is tiny.

        As in irradiance caching, this bounds how fast the light changes along a flat surface.
        """
        ray_counts = _compute_ray_counts(geometry, labels, texel_count)
        if not ray_counts.any() or not self._caster:
            return np.full(len(ray_counts), np.nan)
        samples = self._sample_charts(geometry, matrices, labels, ray_counts)
        directions = sample_hemispheres(samples.normals, np.random.default_rng(0))
        distances, cosines = self._cast_rays(samples.points, directions)
        is_inside = (cosines > 0) & (distances < _ENCLOSURE_DISTANCE)
        proximities = ~is_inside / np.maximum(distances, _MIN_OCCLUDER_DISTANCE)
        totals = np.bincount(samples.charts, proximities, len(ray_counts))
        return totals / np.where(ray_counts, ray_counts * len(matrices), np.nan)

    def find_unlit_charts(self, geometry: Geometry, matrices: Floats, labels: Indices) -> Mask:
        """Return the large charts from which no diffuse path reaches the sky or a light source."""
        chart_areas = np.bincount(labels, geometry.areas)
        is_unlit = chart_areas > _MIN_UNLIT_FRACTION * chart_areas.sum()
        if not is_unlit.any() or not self._caster:
            return np.zeros_like(is_unlit)
        samples = self._sample_charts(geometry, matrices, labels, is_unlit * _PATH_COUNT)
        charts, points, normals, rng = (
            samples.charts,
            samples.points,
            samples.normals,
            np.random.default_rng(0),
        )
        for _ in range(_SEGMENT_COUNT):
            directions = sample_hemispheres(normals, rng)
            fractions, hit_normals = self._caster.cast_rays(points, directions * self._caster.ray_length)
            is_unlit[charts[np.isinf(fractions) | self._find_lit_points(points, rng)]] = False
            if not (is_active := is_unlit[charts]).any():
                break
            charts, directions, normals = charts[is_active], directions[is_active], hit_normals[is_active]
            normals[compute_dot_products(normals, directions) > 0] *= -1
            points = points[is_active] + directions * (fractions[is_active, None] * self._caster.ray_length)
            points += normals * (_RAY_OFFSET * self._units_per_meter)
        return is_unlit

    def _find_lit_points(self, points: Floats, rng: np.random.Generator) -> Mask:
        """Return whether each of `points` sees the nearest of a few random source points."""
        assert self._caster
        if not len(self._source_points):
            return np.zeros(len(points), bool)
        vectors = rng.choice(self._source_points, (len(points), _SOURCE_CANDIDATE_COUNT)) - points[:, None]
        nearest = compute_dot_products(vectors, vectors).argmin(axis=1)
        # The ray ends before the source, which may lie in a surface.
        return np.isinf(self._caster.cast_rays(points, 0.98 * vectors[np.arange(len(points)), nearest])[0])

    def _cast_rays(self, points: Floats, directions: Floats) -> tuple[Floats, Floats]:
        """Return each hit's distance in meters, and the cosine of its normal: positive on a back face."""
        assert self._caster
        fractions, normals = self._caster.cast_rays(points, directions * self._caster.ray_length)
        distances = fractions * (self._caster.ray_length / self._units_per_meter)
        return distances, compute_dot_products(normals, directions)

    def _sample_charts(
        self, geometry: Geometry, matrices: Floats, labels: Indices, counts: Indices
    ) -> _ChartSamples:
        """Return `counts` points just above each chart, under each of `matrices`."""
        order, chart_areas = sort_indices(labels), np.bincount(labels, geometry.areas)
        totals, starts = geometry.areas[order].cumsum(dtype=np.float64), chart_areas.cumsum() - chart_areas
        charts = np.repeat(np.arange(len(counts)), counts)
        offsets = starts[charts] + (np.arange(len(charts)) * 0.6180339887 + 0.5) % 1 * chart_areas[charts]
        triangles = order[np.searchsorted(totals, offsets).clip(0, len(order) - 1)]
        normal_matrices = compute_cofactors(matrices) * np.sign(np.linalg.det(matrices))[:, None, None]
        normals = normalize_vectors(geometry.area_vectors[triangles] @ normal_matrices.swapaxes(1, 2))
        points = transform_points(sample_triangles(geometry, triangles), matrices)
        points = points + normals * (_RAY_OFFSET * self._units_per_meter)
        return _ChartSamples(np.tile(charts, len(matrices)), points.reshape(-1, 3), normals.reshape(-1, 3))

    @cached_property
    def _source_points(self) -> Floats:
        """(n, 3): lamps other than suns, and points on the surfaces that emit light or let it through."""
        batches: list[Floats] = [np.empty((0, 3))]
        batches += [
            matrix[None, :3, 3]
            for light, _, matrix in self._scene_geometry.lights
            if light.data.type != "SUN"
        ]
        is_source = cache(
            lambda material: bool(material) and (is_emissive(material) or is_transmissive(material))
        )
        for instance_group in self._scene_geometry.instance_groups:
            geometry = instance_group.geometry
            if any(is_source_slot := list(map(is_source, instance_group.materials))):
                assert geometry.triangle_materials is not None
                weights = np.take(is_source_slot, geometry.triangle_materials, mode="clip") * geometry.areas
                if weights.any():
                    # The root keeps a large window from taking the points of a small one.
                    _, points = sample_surface(geometry, np.sqrt(weights), _SOURCE_POINT_COUNT)
                    batches.append(transform_points(points, instance_group.matrices).reshape(-1, 3))
        return np.concatenate(batches, dtype=np.float32)

    @cached_property
    def _caster(self) -> RayCaster | None:
        count = sum(len(occluder.matrices) * len(occluder.geometry.areas) for occluder in self._occluders)
        return (
            RayCaster(self._cleanup, gather_occluders(self._occluders))
            if 0 < count <= _MAX_TRIANGLES
            else None
        )


def _compute_ray_counts(geometry: Geometry, labels: Indices, texel_count: float) -> Indices:
    chart_areas = np.bincount(labels, geometry.areas)
    chart_texels = chart_areas * texel_count / (chart_areas.sum() or 1)
    counts = np.clip(chart_texels // _TEXELS_PER_RAY, _MIN_RAYS, _MAX_RAYS).astype(int)
    return counts * (chart_texels >= _MIN_CHART_TEXELS)
