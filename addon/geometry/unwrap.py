"""Pack charts into lightmap UVs at a common scale, aligned to texels and separated by padding."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import TypeVar

import numpy as np

from ..core.arrays import Floats, Indices, Mask, sort_indices
from ..errors import CubelightError
from .charts import Charts, compute_label_bounds
from .mesh import Geometry, compute_lengths, compute_signed_areas
from .rasterizer import rasterize_triangles, sample_edges
from .rect_packing import Box, Size, find_empty_boxes, pack_rectangles
from .resolution import MAX_RESOLUTION, round_resolution
from .shape_packing import Shape, convert_mask_to_shape, pack_shapes
from .topology import find_boundary_edges

T = TypeVar("T")

_BORDER = 2  # Engines add a texel on each side, so the UVs of a 64 map span 62.
_MAX_STRETCH = 2.0
_HOLE_GRID_SIZE = 40
#: `upright_aspect` of each optimization attempt: no charts, only strips, and all charts.
_UPRIGHT_ASPECTS = (np.inf, 4, 0)
_MAX_OPTIMIZED_CHARTS, _TARGET_UV_AREA = 1000, 0.72
#: Below this, padding dominates the unused area, so reorienting charts does not help.
_MIN_TEXELS_PER_CHART = 60
#: Texels between a chart and the edge of its box. With a padding of 2, a neighbor's padding then has
#: a bicubic filter weight below 0.3%.
_INSET = 0.25
#: From this size up, the layout leaves a texel on each side for tools that add no border.
_MIN_SIZE_WITH_MARGIN = 256
#: Outline packing treats this many charts, those with the emptiest boxes, as shapes and the rest as boxes.
_MAX_OUTLINE_CHARTS = 256
#: The time of outline packing grows faster than the cell's area, so larger cells are packed as boxes.
_MAX_OUTLINE_TEXELS = 1536**2
#: Above this, padding is most of the unused area.
_MAX_OUTLINE_UV_AREA = 0.78
_MAX_OUTLINE_GROWTH = 1.12
#: Many small charts pack up to this fill. With their padding, the scale grows as this power of the fill.
_MAX_OUTLINE_FILL, _FILL_EXPONENT = 0.955, 0.58
#: Each chart's length is multiplied, and its width divided, by the first value. Charts are placed in
#: decreasing order of area times length to the power of the second.
_OUTLINE_ATTEMPTS = [(stretch, exponent) for stretch in (1, 0.9, 1.1, 0.8) for exponent in (1, 0, 4)]
#: The number of attempts times the number of charts, and times the texels of the cell.
_OUTLINE_CHART_BUDGET, _OUTLINE_TEXEL_BUDGET = 1500, 1 << 20


@dataclass(frozen=True)
class UvLayout:
    uvs: Floats  #: (corners, 2)
    #: The minimum width and height at which the padding holds.
    size: Size
    island_count: int
    #: Fraction of the UV square that the charts cover.
    uv_area: float


@dataclass(frozen=True)
class _OutlinePacking:
    #: (charts, 3): x, y and clockwise quarter turns.
    placements: Indices
    #: (charts, 2), before the turns.
    sizes: Indices
    #: The fraction of the bin that the charts and their padding cover.
    fill: float


def compute_min_resolution(island_count: int, padding: int, occupancy: float = 0.6) -> int:
    """Return the resolution at which one padded texel per island covers the fraction `occupancy`."""
    return round_resolution(
        math.ceil(math.sqrt(island_count / occupancy)) * (1 + padding) - padding + _BORDER
    )


def raise_resolution_for_islands(resolution: int, island_count: int, padding: int) -> int:
    """Return `resolution` if the islands fit it, or else one that gives them a few texels each."""
    if resolution >= compute_min_resolution(island_count, padding):
        return resolution
    return compute_min_resolution(island_count, padding, occupancy=0.15)


def compute_relative_scale(matrix: Floats) -> Floats:
    """Return the per-axis scale of `matrix` relative to the largest, which is all that a layout uses."""
    scale = compute_lengths(np.asarray(matrix, np.float64)[:3, :3].T)
    return np.maximum((scale / (scale.max() or 1)).round(5), 1e-5)


def pack_charts(
    geometry: Geometry,
    charts: Charts,
    size: Size,
    padding: int,
    *,
    texel_count: float | None = None,
    optimize: bool = False,
) -> UvLayout:
    """Pack `charts` into a cell of `size`, or into a larger square if they do not fit.

    With `texel_count`, the cell is the square in which the charts cover that many texels. With `optimize`,
    a layout below `_TARGET_UV_AREA` is retried with other chart orientations, then by chart outlines.
    """
    chart_count = int(charts.labels.max()) + 1
    min_resolution = compute_min_resolution(chart_count, padding)
    if chart_count > ((MAX_RESOLUTION - 4) // (1 + padding)) ** 2:
        raise CubelightError(
            f"its {chart_count:,} islands do not fit resolution {MAX_RESOLUTION}: split the mesh"
        )
    width, height = max(size), min(size)
    if texel_count:
        width = height = max(min_resolution, round_resolution(math.sqrt(texel_count / 0.65)))
    elif width == height:
        width = height = raise_resolution_for_islands(width, chart_count, padding)
    elif chart_count > ((width - 4 + padding) // (1 + padding)) * ((height - 4 + padding) // (1 + padding)):
        width, height = max(width, min_resolution), max(height, min_resolution)
    packer = _ChartPacker(charts, padding, height)
    corners, sizes, uv_area = packer.pack_at_max_scale((width, height))
    for _ in range(3 if texel_count else 0):
        next_resolution = max(
            min_resolution, round_resolution(math.sqrt((texel_count or 0) / max(uv_area, 0.01)))
        )
        if abs(next_resolution - width) <= 0.02 * width:
            break
        width = height = next_resolution
        corners, sizes, uv_area = packer.pack_at_max_scale((width, height))
    optimize = optimize and chart_count <= width * height / _MIN_TEXELS_PER_CHART
    outline_packer = packer
    for upright_aspect in _UPRIGHT_ASPECTS if optimize and chart_count <= _MAX_OPTIMIZED_CHARTS else ():
        if uv_area > _TARGET_UV_AREA:
            break
        candidate_packer = (
            packer if upright_aspect == np.inf else _ChartPacker(charts, padding, height, upright_aspect)
        )
        if (result := candidate_packer.pack_at_max_scale((width, height), is_thorough=True))[2] > uv_area:
            packer, (corners, sizes, uv_area) = candidate_packer, result
    point_uvs: Floats = packer.normalized_points * sizes[packer.point_labels] + corners[packer.point_labels]
    if optimize and width * height <= _MAX_OUTLINE_TEXELS and 0 < uv_area < _MAX_OUTLINE_UV_AREA:
        point_uvs, uv_area = outline_packer.pack_outlines((width, height), uv_area) or (point_uvs, uv_area)
    uvs = np.zeros((len(geometry.corner_vertices), 2), np.float32)
    uvs[geometry.triangle_corners] = point_uvs[packer.points]
    if size[0] < size[1] and width != height:  # Charts lie along the longer side.
        return UvLayout(np.stack([1 - uvs[:, 1], uvs[:, 0]], axis=1), (height, width), chart_count, uv_area)
    return UvLayout(uvs, (width, height), chart_count, uv_area)


class _ChartPacker:
    """Packs charts, each rotated to its minimum bounding box in landscape orientation and normalized.

    Charts with an aspect ratio of at least `upright_aspect` use portrait orientation instead.
    """

    def __init__(self, charts: Charts, padding: int, resolution: int, upright_aspect: float = np.inf) -> None:
        self.padding, self.points = padding, charts.points
        point_count = charts.points.max() + 1
        positions, self.point_labels = np.zeros((point_count, 2)), np.zeros(point_count, int)
        positions[charts.points], self.point_labels[charts.points] = charts.corners, charts.labels[:, None]
        rotated = _rotate_to_min_bounds(positions, self.point_labels)
        minimum, maximum = compute_label_bounds(self.point_labels, rotated)
        if upright_aspect < np.inf:
            is_upright = (maximum - minimum) @ (1, -upright_aspect) >= 0
            rotated = np.where(is_upright[self.point_labels, None], rotated[:, ::-1] * (-1, 1), rotated)
            minimum, maximum = compute_label_bounds(self.point_labels, rotated)
        self.extents = np.maximum(maximum - minimum, 1e-20)
        self.normalized_points = (rotated - minimum[self.point_labels]) / self.extents[self.point_labels]
        self.fill_ratios = np.bincount(
            charts.labels, np.abs(compute_signed_areas(self.normalized_points[charts.points]))
        )
        self.hole_labels, self.holes = self._find_holes(charts.labels, resolution)

    def pack_at_max_scale(self, size: Size, *, is_thorough: bool = False) -> tuple[Floats, Floats, float]:
        """Return the UV corner and size of each chart at the largest scale that fits, and the UV area."""
        span, margin, bin_size = self._compute_bin(size)
        inner = span - 2 * margin
        chart_area = self.fill_ratios @ self.extents.prod(axis=1)
        limits = (inner - 2 * _INSET) / self.extents.max(axis=0)
        limit = min(math.sqrt(math.prod(bin_size) / (chart_area or 1e-40)), float(limits.min()))
        scale, placement = _find_max_scale(
            0, limit, max(size), lambda scale: self._pack_at_scale(bin_size, scale, scale)
        )
        if not placement:
            placement = self._pack_at_scale(bin_size, 0, 0)
        assert placement
        candidates = [placement]
        for axes in ((1, 0), (0, 1)) if is_thorough else ((1, 0),):
            scales, candidate = np.full(2, scale), placement
            for axis in axes:  # Stretch into free space.
                if is_thorough or (candidate[0] + candidate[1])[:, axis].max() < 0.95 * inner[axis]:
                    scales, stretched = self._stretch_axis(bin_size, scales, axis)
                    candidate = stretched or candidate
            candidates.append(candidate)
        placement = max(candidates, key=lambda candidate: self.fill_ratios @ candidate[1].prod(axis=1))
        corners, sizes = (placement[0] + margin + _INSET) / span, (placement[1] - 2 * _INSET) / span
        return corners, sizes, float(self.fill_ratios @ sizes.prod(axis=1))

    def pack_outlines(self, size: Size, min_uv_area: float) -> tuple[Floats, float] | None:
        """Return each point's UV and the UV area, or None unless that exceeds `min_uv_area`."""
        span, margin, bin_size = self._compute_bin(size)
        box_areas = self.extents.prod(axis=1)
        min_scale = math.sqrt(min_uv_area * span.prod() / (self.fill_ratios @ box_areas))
        unused_texels = box_areas * (1 - self.fill_ratios) * min_scale**2
        labels = np.argsort(-unused_texels, kind="stable")[:_MAX_OUTLINE_CHARTS]
        labels = labels[unused_texels[labels] > (1 + self.padding) ** 2]
        result = None
        # Small layouts are cheap to pack, and depend most on the order and the aspect ratio of their charts.
        attempt_count = min(_OUTLINE_CHART_BUDGET // len(box_areas), _OUTLINE_TEXEL_BUDGET // math.prod(size))
        for stretch, length_exponent in _OUTLINE_ATTEMPTS[: max(1, attempt_count)]:
            pack = partial(self._pack_outlines_at_scale, bin_size, labels, stretch, length_exponent)
            # Most attempts cannot improve the layout, which one packing shows.
            if candidate := pack(scale := min_scale * 1.01):
                growth = min((_MAX_OUTLINE_FILL / candidate.fill) ** _FILL_EXPONENT, _MAX_OUTLINE_GROWTH)
                min_scale, larger = (
                    _find_max_scale(scale, scale * growth, 60, pack) if growth > 1.01 else (scale, None)
                )
                result = larger or candidate
        if not result:
            return None
        placements, sizes = result.placements, result.sizes - 2 * _INSET
        uv_area = float(self.fill_ratios @ sizes.prod(axis=1) / span.prod())
        turns = placements[self.point_labels, 2]
        points = ((self.normalized_points - 0.5) * sizes[self.point_labels]) @ (1, 1j) * (-1j) ** turns
        centers = placements[:, :2] + np.where(placements[:, 2:] % 2, sizes[:, ::-1], sizes) / 2
        texels = np.stack([points.real, points.imag], axis=1) + centers[self.point_labels]
        return ((texels + margin + _INSET) / span, uv_area) if uv_area > min_uv_area else None

    def _pack_outlines_at_scale(
        self, bin_size: Size, outline_labels: Indices, stretch: float, length_exponent: int, scale: float
    ) -> _OutlinePacking | None:
        extents = self.extents * (scale * stretch, scale / stretch)
        # A strip that rounding widens is shortened to keep its area, which saves padding.
        widths = _compute_box_sizes(extents[:, 1]) - 2 * _INSET
        extents[:, 0] *= np.clip(extents[:, 1] / widths, 1 / _MAX_STRETCH, 1)
        sizes = _compute_box_sizes(extents)
        padded_sizes = sizes + self.padding
        texel_counts = padded_sizes.prod(axis=1)
        order = np.lexsort((-sizes[:, 1], -texel_counts * padded_sizes.max(axis=1) ** length_exponent))
        masks = self._rasterize_charts(sizes, outline_labels)
        texel_counts[outline_labels] = [mask.sum() for mask in masks]
        if (fill := texel_counts.sum() / math.prod(bin_size)) > 1:
            return None
        variants: list[Iterable[Shape]] = [
            [((0, 0, width, height),), ((0, 0, height, width),)] for width, height in padded_sizes.tolist()
        ]
        for label, mask in zip(outline_labels.tolist(), masks, strict=True):
            variants[label] = map(convert_mask_to_shape, map(partial(np.rot90, mask), range(4)))
        placements = pack_shapes([variants[label] for label in order.tolist()], bin_size)
        return None if placements is None else _OutlinePacking(placements[np.argsort(order)], sizes, fill)

    def _rasterize_charts(self, sizes: Indices, labels: Indices) -> list[Mask]:
        """Return for each of `labels` the texels within `_INSET` of the chart, dilated by the padding."""
        positions = self.normalized_points * (sizes - 2 * _INSET)[self.point_labels] + _INSET
        points = self.points[np.isin(self.point_labels[self.points[:, 0]], labels)]
        if not len(points):
            return []
        shapes = sizes[labels, ::-1] + self.padding
        stops = shapes.prod(axis=1).cumsum()
        offsets = np.zeros(len(sizes), int)
        offsets[labels] = stops - shapes.prod(axis=1)
        strides, buffer = sizes[:, 0] + self.padding, np.zeros(stops[-1], bool)
        triangles, columns, rows = rasterize_triangles(positions[points], *sizes.max(axis=0)).list_texels()
        owners = self.point_labels[points[:, 0]][triangles]
        buffer[offsets[owners] + rows * strides[owners] + columns] = True
        edges = find_boundary_edges(points)
        edge_indices, samples = sample_edges(positions[edges], _INSET)
        owners = self.point_labels[edges[:, 0]][edge_indices]
        # Every point of an edge is within half the spacing of a sample.
        limits, samples = (sizes - 1).T.take(owners, axis=1), np.ascontiguousarray(samples.T)
        corners = [np.clip((samples + sign * 1.5 * _INSET).astype(int), 0, limits) for sign in (-1, 1)]
        for (_, rows), (columns, _) in product(corners, corners):
            buffer[offsets[owners] + rows * strides[owners] + columns] = True
        masks = [
            mask.reshape(shape) for mask, shape in zip(np.split(buffer, stops[:-1]), shapes, strict=True)
        ]
        for mask, _ in product(masks, range(self.padding)):
            mask[1:] |= mask[:-1]
            mask[:, 1:] |= mask[:, :-1]
        return masks

    def _compute_bin(self, size: Size) -> tuple[Indices, int, Size]:
        """Return the texels that the UV square spans, its margin, and the bin size for padded boxes."""
        span, margin = np.array(size) - _BORDER, int(min(size) >= _MIN_SIZE_WITH_MARGIN)
        width, height = (span - 2 * margin + self.padding).tolist()
        return span, margin, (width, height)

    def _stretch_axis(
        self, bin_size: Size, scales: Floats, axis: int
    ) -> tuple[Floats, tuple[Indices, Indices] | None]:
        is_stretched = np.arange(2) == axis
        factor, placement = _find_max_scale(
            1,
            _MAX_STRETCH,
            bin_size[axis],
            lambda value: self._pack_at_scale(bin_size, *scales * value**is_stretched),
        )
        return scales * factor**is_stretched, placement

    def _pack_at_scale(
        self, bin_size: Size, scale_u: float, scale_v: float
    ) -> tuple[Indices, Indices] | None:
        sizes = _compute_box_sizes(self.extents * (scale_u, scale_v))
        holes: dict[int, list[Box]] = {}
        if len(self.holes):
            box_sizes = sizes[self.hole_labels]
            minimum, maximum = self.holes.swapaxes(0, 1) * (box_sizes - 2 * _INSET) + _INSET
            starts = np.where(self.holes[:, 0] > 0, np.ceil(minimum + _INSET) + self.padding, 0)
            stops = np.where(self.holes[:, 1] < 1, np.floor(maximum - _INSET), box_sizes + self.padding)
            boxes = np.hstack([starts, stops - starts]).astype(int)
            for label, box in zip(self.hole_labels.tolist(), boxes.tolist(), strict=True):
                if min(box[2:]) > self.padding:
                    holes.setdefault(label, []).append(box)
        corners = pack_rectangles(sizes + self.padding, bin_size, holes)
        return None if corners is None else (corners, sizes)

    def _find_holes(self, labels: Indices, resolution: int) -> tuple[Indices, Floats]:
        """Return chart labels and (n, 2, 2) normalized corners of free rectangles in the emptiest boxes."""
        box_areas = self.extents.prod(axis=1)
        unused_areas = box_areas * (1 - self.fill_ratios) / box_areas.sum()
        min_unused_area = max(
            1e-4, (5 * self.padding / resolution) ** 2, 8 * box_areas.min() / box_areas.sum()
        )
        candidates = np.flatnonzero(
            (self.fill_ratios < (0.95 if resolution > 192 else 0.75)) & (unused_areas > min_unused_area)
        )
        hole_labels, holes = [], []
        positions = self.normalized_points * _HOLE_GRID_SIZE
        for chart in candidates[np.argsort(-unused_areas[candidates])[:256]]:
            points = self.points[labels == chart]
            occupied = (
                rasterize_triangles(positions[points], _HOLE_GRID_SIZE, _HOLE_GRID_SIZE).count_coverage(
                    _HOLE_GRID_SIZE, _HOLE_GRID_SIZE
                )
                > 0
            )
            boundary_points = sample_edges(positions[find_boundary_edges(points)], 0.2)[1]
            for offset in ((-0.1, -0.1), (-0.1, 0.1), (0.1, -0.1), (0.1, 0.1)):  # Conservative coverage.
                columns, rows = np.clip(boundary_points + offset, 0, _HOLE_GRID_SIZE - 1).astype(int).T
                occupied[rows, columns] = True
            for x, y, width, height in find_empty_boxes(occupied, 12):
                hole_labels.append(chart)
                holes.append([(x, y), (x + width, y + height)])
        return np.array(hole_labels, int), np.array(holes) / _HOLE_GRID_SIZE


def _compute_box_sizes(extents: Floats) -> Indices:
    return np.maximum(np.rint(extents + 2 * _INSET), 1).astype(int)


def _rotate_to_min_bounds(positions: Floats, point_labels: Indices) -> Floats:
    order = sort_indices(point_labels)
    counts = np.bincount(point_labels)
    starts, charts = counts.cumsum() - counts, np.arange(len(counts))
    points = positions[:, 0] + 1j * positions[:, 1]
    # The penalty favors the current orientation, in which walls are aligned with the texel grid.
    for step, penalty in ((np.pi / 16, 0.15), (np.pi / 128, 0.02), (np.pi / 1024, 0.005)):
        rotations = np.exp(1j * step * np.array([0, 1, -1, 2, -2, 3, -3, 4, -4]))
        rotated = rotations[:, None] * points[order]
        widths, heights = (
            np.maximum.reduceat(coordinates, starts, axis=1)
            - np.minimum.reduceat(coordinates, starts, axis=1)
            for coordinates in (rotated.real, rotated.imag)
        )
        best = (widths * heights * (1 + penalty * (np.arange(9) > 0))[:, None]).argmin(axis=0)
        is_upright = heights[best, charts] > widths[best, charts] * (1 + 1e-6)
        points *= (rotations[best] * np.where(is_upright, 1j, 1))[point_labels]
    return np.stack([points.real, points.imag], axis=1)


def _find_max_scale(
    minimum: float,
    maximum: float,
    resolution: int,
    try_pack: Callable[[float], T | None],
) -> tuple[float, T | None]:
    """Bisect for the largest value at which `try_pack` succeeds, to about one texel of `resolution`."""
    best, value = None, maximum
    for _ in range(9):
        if placement := try_pack(value):
            minimum, best = value, placement
        else:
            maximum = value
        if (maximum - minimum) * resolution < 1.5 * maximum:
            break
        value = (minimum + maximum) / 2
    return minimum, best
