"""Validate a mesh's lightmap UVs at a given resolution."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..core.arrays import Floats, Indices, Mask
from ..core.finding_codes import FindingCode, Severity
from ..core.formatting import format_count
from .mesh import Geometry, compute_lengths
from .rasterizer import Spans, rasterize_triangles, sample_edges
from .rect_packing import Size
from .resolution import round_resolution
from .topology import find_twin_edges, get_edge_endpoints, label_components, label_uv_points

MAX_OVERLAP_FRACTION = 0.01
#: Bounds time and memory for stacked UVs, such as those of leaf cards, which all cross every row.
MAX_SPANS = 2_000_000
NO_TRIANGLE, MULTIPLE_TRIANGLES = -1, -2
_RANGE_TOLERANCE = 1e-5
_GAP_TOLERANCE = 0.02


@dataclass(frozen=True)
class UvFault:
    code: FindingCode
    severity: Severity
    cause: str


class UvValidator:
    """Validates one mesh, and caches the results that do not depend on the resolution."""

    def __init__(self, geometry: Geometry) -> None:
        self.geometry = geometry
        self._faults: dict[Size, list[UvFault]] = {}
        self._gaps: dict[tuple[Size, int], float | None] = {}

    def get_faults(self, size: int | Size, padding: int) -> list[UvFault]:
        """Return the faults at `size`: a resolution, or a width and a height. `padding` 0 skips that test."""
        size = _to_size(size)
        if size not in self._faults:
            self._faults[size] = self._find_faults(size)
        if self._faults[size] or not padding:
            return self._faults[size]
        if (size, padding) not in self._gaps:
            self._gaps[size, padding] = self.find_narrow_gap(size, padding)
        if (gap := self._gaps[size, padding]) is None:
            return []
        cause = (
            f"UV islands come within {gap:.1f} texels at resolution {_format_size(size)}, and need {padding}"
        )
        return [UvFault(FindingCode.UV_PADDING, Severity.WARNING, cause)]

    def _find_faults(self, size: Size) -> list[UvFault]:
        if self.geometry.uvs is None:
            count = len(self.geometry.uv_names)
            map_text = {0: "no UV map", 1: "only one UV map"}.get(count, f"only {count} UV maps")
            return [
                UvFault(FindingCode.UV_MISSING, Severity.ERROR, f"No lightmap UVs: the mesh has {map_text}")
            ]
        faults = []
        if (overlap := self.measure_overlap(size)) > MAX_OVERLAP_FRACTION:
            cause = f"Lightmap UVs overlap by {overlap:.1%} at resolution {_format_size(size)}"
            faults.append(
                UvFault(FindingCode.UV_OVERLAP, Severity.ERROR if overlap > 0.1 else Severity.WARNING, cause)
            )
        if out_of_range_text := self._format_face_count(self._out_of_range_mask):
            faults.append(
                UvFault(
                    FindingCode.UV_OUT_OF_RANGE,
                    Severity.ERROR,
                    f"Lightmap UVs of {out_of_range_text} lie outside 0–1",
                )
            )
        if degenerate_text := self._format_face_count(self._degenerate_mask):
            faults.append(
                UvFault(
                    FindingCode.UV_DEGENERATE,
                    Severity.ERROR,
                    f"Lightmap UVs of {degenerate_text} have no area",
                )
            )
        return faults

    def rasterize_uvs(self, width: int, height: int) -> tuple[Spans, int]:
        """Return the spans and their row count, which is below `height` if they would exceed MAX_SPANS."""
        uvs = self.geometry.triangle_uvs
        first, second, third = uvs[..., 1].clip(0, 1).T
        extents = np.maximum(np.maximum(first, second), third) - np.minimum(np.minimum(first, second), third)
        row_count = min(height, max(1, int(MAX_SPANS / max(float(extents.sum()), 1))))
        return rasterize_triangles(
            uvs * np.array([width, row_count], np.float64), width, row_count
        ), row_count

    def compute_triangle_map(self, width: int, height: int) -> Indices:
        """Return the (height, width) triangle index of each texel, or NO_TRIANGLE or MULTIPLE_TRIANGLES."""
        spans, row_count = self.rasterize_uvs(width, height)
        indices = spans.accumulate_values(spans.triangles.astype(np.int32) + 1, width, row_count) - 1
        indices[spans.count_coverage(width, row_count) > 1] = MULTIPLE_TRIANGLES
        return indices[np.arange(height) * row_count // height]

    def measure_overlap(self, size: int | Size) -> float:
        """Return the fraction of samples that fall on an already covered texel, as Unreal computes it."""
        spans, _ = self.rasterize_uvs(*_to_size(size))
        return float(spans.sort_by_start().count_overlaps().sum() / ((spans.stops - spans.starts).sum() or 1))

    def find_narrow_gap(self, size: int | Size, padding: int) -> float | None:
        """Return the minimum distance between two islands in texels, or None if it is at least `padding`."""
        if self.island_count < 2:
            return None
        edges, islands = self._boundary_edges
        cell_size = padding / 2
        grid_size = np.array(_to_size(size)) / cell_size
        edge_indices, points = sample_edges(np.clip(edges, 0, 1) * grid_size, 0.7)
        islands = islands[edge_indices]
        # Each grid cell has a representative point, whose exact distance to nearby points is measured.
        width, height = (grid_size.astype(int) + 5).tolist()
        cells = (points[:, 1].astype(np.int64) + 2) * width + points[:, 0].astype(np.int64) + 2
        representative_grid = np.zeros(width * height, np.int32)
        representative_grid[cells] = point_ids = np.arange(1, len(cells) + 1)
        representatives = representative_grid[cells]
        query_indices = np.flatnonzero(
            (representatives == point_ids) | (islands[representatives - 1] != islands)
        )
        cells, query_islands, islands_by_id = (
            cells[query_indices],
            islands[query_indices],
            np.concatenate([[-1], islands]),
        )
        min_distance = np.inf
        for row in range(3):
            neighbor_ids = representative_grid.take(
                cells + (row * width + np.arange(-2 if row else 0, 3))[:, None]
            )
            neighbor_islands = islands_by_id.take(neighbor_ids)
            offsets, pair_indices = np.nonzero((neighbor_islands >= 0) & (neighbor_islands != query_islands))
            if len(pair_indices):
                deltas = points.take(query_indices[pair_indices], axis=0) - points.take(
                    neighbor_ids[offsets, pair_indices] - 1, axis=0
                )
                min_distance = min(min_distance, float(compute_lengths(deltas).min()) * cell_size)
        return float(min_distance) if min_distance < padding - _GAP_TOLERANCE else None

    def find_min_resolution(self, current: int, target: int, padding: int) -> int:
        """Return the lowest resolution from `target` to `current` that keeps islands `padding` texels apart.

        Return `target` if the UVs already have a fault at `current`.
        """
        if target >= current or self.get_faults(current, padding) or not self.get_faults(target, padding):
            return target
        minimum, maximum = target, current
        while maximum - minimum > 4:
            middle = round_resolution((minimum + maximum) // 2)
            minimum, maximum = (middle, maximum) if self.get_faults(middle, padding) else (minimum, middle)
        return maximum

    @cached_property
    def island_count(self) -> int:
        return int(self._labels.max()) + 1

    @cached_property
    def _points(self) -> Indices:
        return label_uv_points(self.geometry)

    @cached_property
    def _labels(self) -> Indices:
        return label_components(self._points)

    @cached_property
    def _boundary_edges(self) -> tuple[Floats, Indices]:
        assert self.geometry.uvs is not None
        edges = np.flatnonzero(find_twin_edges(self._points) < 0)
        return self.geometry.uvs[get_edge_endpoints(self.geometry.triangle_corners, edges)], self._labels[
            edges // 3
        ]

    @cached_property
    def _out_of_range_mask(self) -> Mask:
        assert self.geometry.uvs is not None
        u, v = ((self.geometry.uvs < -_RANGE_TOLERANCE) | (self.geometry.uvs >= 1 + _RANGE_TOLERANCE)).T
        a, b, c = (u | v).take(self.geometry.triangle_corners.T)
        return a | b | c

    @cached_property
    def _degenerate_mask(self) -> Mask:
        """Triangles whose UV area is negligible relative to their surface area. Slivers are exempt."""
        areas, uv_areas = self.geometry.areas, self.geometry.uv_areas
        area_fractions = areas / (areas.sum() or 1)
        return (area_fractions > max(1e-2 / len(areas), 1e-9)) & (
            uv_areas <= 1e-4 * area_fractions * min(self.geometry.uv_area, 1)
        )

    def _format_face_count(self, triangles: Mask) -> str:
        count = len(np.unique(self.geometry.triangle_faces[triangles]))
        return format_count(count, "face") if count else ""


def _format_size(size: Size) -> str:
    return str(size[0]) if size[0] == size[1] else f"{size[0]}×{size[1]}"


def _to_size(size: int | Size) -> Size:
    return size if isinstance(size, tuple) else (size, size)
