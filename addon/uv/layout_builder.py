"""Segment, weight and pack a mesh's charts, cached across identical meshes."""

import math
from dataclasses import replace

import numpy as np

from ..blender.cleanup import CleanupStack
from ..core.arrays import Floats
from ..geometry.charts import Charts, compute_charts, extract_existing_charts
from ..geometry.mesh import Geometry, compute_lengths, transform_points
from ..geometry.rect_packing import Size
from ..geometry.unwrap import UvLayout, compute_relative_scale, pack_charts
from ..scene.traversal import SceneGeometry
from .allocation import TYPICAL_UV_AREA
from .detail_region import DetailRegion, sample_triangles
from .occlusion import OcclusionTester
from .settings import CheckSettings

#: Density factors, relative to a mesh's densest chart.
_HIDDEN_DENSITY, _MIN_DENSITY = 0.25, 0.03
#: Only a mesh with at least this fraction of the level's texels gets several packing attempts.
_MIN_OPTIMIZED_FRACTION = 0.01
#: Those attempts take seconds. Below this texel budget, noise limits a bake more than its texel count does.
_MIN_OPTIMIZED_BUDGET = 1024 * 1024
#: A mesh with this fraction of the texels and this many charts is a part of the level, not a prop. Its
#: charts are also weighted by their light.
_MIN_LEVEL_FRACTION, _MIN_LEVEL_CHARTS = 0.05, 32
#: In 1/m: the relative change of light along a surface. The minimum allows for distant shadows.
_MIN_RATE, _TYPICAL_RATE, _MAX_RATE = 0.06, 1.0, 5.0


class LayoutBuilder:
    """Valid until `cleanup` is closed."""

    def __init__(
        self,
        cleanup: CleanupStack,
        scene_geometry: SceneGeometry,
        settings: CheckSettings,
        total_texel_count: int,
    ) -> None:
        self._occlusion, self._padding = OcclusionTester(cleanup, scene_geometry), settings.padding
        self._optimizes_packing = settings.texel_budget >= _MIN_OPTIMIZED_BUDGET
        self._total_texel_count, self._shrinks_unlit_charts = total_texel_count, settings.shrinks_unlit_charts
        self._meters_per_unit = scene_geometry.meters_per_unit
        self._charts: dict[tuple[object, ...], Charts] = {}
        self._layouts: dict[tuple[object, ...], UvLayout] = {}

    def is_current(self, level_checksum: str) -> bool:
        """Return whether the level is as it was when `build_layout` returned `level_checksum`."""
        return level_checksum == self._occlusion.checksum or level_checksum == self._occlusion.source_checksum

    def get_charts(
        self,
        geometry: Geometry,
        matrix: Floats,
        texel_count: float,
        *,
        is_automatic: bool = True,
        keep_islands: bool = False,
        join_touching: bool = True,
    ) -> Charts:
        """Return one object for all equal meshes. `is_automatic` is whether the budget sizes their cells."""
        scale = compute_relative_scale(matrix)
        # An automatic size depends on the chart count, so the charts must not depend on that size in turn.
        detail = np.frexp(np.abs(matrix[:3, :3]).max())[1] if is_automatic else texel_count
        islands = keep_islands and geometry.triangle_uvs.tobytes()
        key = (geometry.compute_digest(), *scale, is_automatic, detail, islands, join_touching)
        if key not in self._charts:
            self._charts[key] = (
                extract_existing_charts(geometry, scale)
                if keep_islands
                else compute_charts(geometry, scale, texel_count, join_touching=join_touching)
            )
        return self._charts[key]

    def build_layout(
        self,
        geometry: Geometry,
        matrices: Floats,
        size: Size,
        texel_count: float | None,
        *,
        keep_islands: bool,
        join_touching: bool,
        use_importance: bool,
        detail_region: DetailRegion | None,
    ) -> tuple[UvLayout, str]:
        """Return the layout for instances at `matrices`, and a checksum of the level if it depends on that.

        `size` and `texel_count` are as in `unwrap`. `use_importance` shrinks hidden and distant charts.
        Disable `join_touching` if a later modifier may separate vertices that only share a position.
        """
        surface_texels = texel_count or TYPICAL_UV_AREA * math.prod(size)
        charts = self.get_charts(
            geometry,
            matrices[0],
            surface_texels,
            is_automatic=use_importance,
            keep_islands=keep_islands,
            join_touching=join_touching,
        )
        key: tuple[object, ...] = (id(charts),)
        level_checksum = ""
        level_fraction = math.prod(size) * len(matrices) / self._total_texel_count
        if use_importance:
            is_level = len(matrices) == 1 and level_fraction >= _MIN_LEVEL_FRACTION
            weights, level_checksum = self._compute_weights(
                geometry, matrices, charts, surface_texels, detail_region, is_level=is_level
            )
            if level_checksum:
                charts = replace(charts, corners=charts.corners * weights[charts.labels, None, None])
                key += (weights.tobytes(),)
        optimize = self._optimizes_packing and use_importance and level_fraction >= _MIN_OPTIMIZED_FRACTION
        key += (size, texel_count, optimize)
        if key not in self._layouts:
            self._layouts[key] = pack_charts(
                geometry,
                charts,
                size,
                self._padding,
                texel_count=texel_count,
                optimize=optimize,
            )
        return self._layouts[key], level_checksum

    def _compute_weights(
        self,
        geometry: Geometry,
        matrices: Floats,
        charts: Charts,
        texel_count: float,
        detail_region: DetailRegion | None,
        *,
        is_level: bool,
    ) -> tuple[Floats, str]:
        """Return each chart's density factor, and a checksum of the level, which is empty if all are 1."""
        weights = _compute_chart_falloff(geometry, matrices, charts, detail_region)
        is_level = is_level and len(weights) >= _MIN_LEVEL_CHARTS
        is_hidden = self._occlusion.find_hidden_charts(geometry, matrices, charts.labels, texel_count)
        checksum = self._occlusion.checksum
        if (
            is_level
            and self._shrinks_unlit_charts
            and (is_unlit := self._occlusion.find_unlit_charts(geometry, matrices, charts.labels)).any()
        ):
            is_hidden, checksum = is_hidden | is_unlit, self._occlusion.source_checksum
        weights[is_hidden] *= _HIDDEN_DENSITY
        weights = np.maximum(weights / weights.max(), _MIN_DENSITY)
        if is_level:
            weights *= self._compute_detail_weights(geometry, matrices, charts, texel_count)
        weights = (weights / weights.max()).round(3)
        return weights, checksum if weights.min() < 1 else ""

    def _compute_detail_weights(
        self, geometry: Geometry, matrices: Floats, charts: Charts, texel_count: float
    ) -> Floats:
        """Return each chart's density factor for the rate at which its light changes.

        The error is about that rate times the texel size. For a fixed texel count, its sum is least where
        the density is proportional to the cube root of the rate.
        """
        proximities = self._occlusion.estimate_proximities(geometry, matrices, charts.labels, texel_count)
        rates = np.nan_to_num(proximities, nan=_TYPICAL_RATE)
        rates += _compute_chart_curvatures(geometry, matrices[0], charts) / self._meters_per_unit
        return np.cbrt(np.clip(rates, _MIN_RATE, _MAX_RATE))


def _compute_chart_curvatures(geometry: Geometry, matrix: Floats, charts: Charts) -> Floats:
    """Return the mean change of each chart's shading normal per unit of length."""
    assert geometry.corner_normals is not None
    normals = geometry.corner_normals[geometry.triangle_corners]
    corners = transform_points(geometry.positions, matrix)[geometry.triangle_vertices]
    turns, lengths = (compute_lengths(values - np.roll(values, 1, axis=1)) for values in (normals, corners))
    curvatures, areas = turns.sum(axis=1) / (lengths.sum(axis=1) + 1e-20), geometry.areas + 1e-20
    return np.bincount(charts.labels, curvatures * areas) / np.bincount(charts.labels, areas)


def _compute_chart_falloff(
    geometry: Geometry, matrices: Floats, charts: Charts, region: DetailRegion | None
) -> Floats:
    """Return each chart's mean density factor, or 1 for several instances, as their factors differ."""
    if not region or len(matrices) > 1:
        return np.ones(int(charts.labels.max()) + 1)
    points = sample_triangles(geometry, np.arange(len(geometry.areas)))
    falloff, areas = region.compute_falloff(transform_points(points, matrices[0])), geometry.areas + 1e-20
    return np.bincount(charts.labels, falloff * areas) / np.bincount(charts.labels, areas)
