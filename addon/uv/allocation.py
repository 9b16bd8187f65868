"""The lightmap size of every instance, shared by the density view, the check and the bake."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import compress
from operator import attrgetter
from weakref import WeakKeyDictionary

import numpy as np

from ..core.arrays import Floats, Indices, Mask
from ..geometry.atlas_packing import BORDER
from ..geometry.cell_fitting import CellDemands, fit_cells
from ..geometry.mesh import Geometry, compute_lengths
from ..geometry.resolution import DEFAULT_RESOLUTION, MAX_RESOLUTION, MIN_RESOLUTION
from ..geometry.unwrap import compute_min_resolution, raise_resolution_for_islands
from ..geometry.uv_validation import UvValidator
from ..jobs import PAUSE, Job, run
from ..scene.instance_table import InstanceTable
from ..scene.traversal import InstanceGroup, SceneGeometry
from .detail_region import DetailRegion, find_detail_region
from .quality import LevelSize
from .settings import CheckSettings
from .storage import LayoutStamp, get_uv_storage, read_layout_stamp

#: The fraction of its cell that a generated layout is expected to cover.
TYPICAL_UV_AREA = 0.7
#: The target texels per triangle. It raises the density to at most `_MAX_DENSITY_BOOST` times the ideal.
_TEXELS_PER_TRIANGLE, _MAX_DENSITY_BOOST = 32, 2
#: The maximum fraction of an automatic cell that one padded texel per island may occupy.
_MAX_CROWDING = 0.35
#: The minimum demand of an instance relative to the mean: instances share a layout padded for the smallest.
_MIN_RELATIVE_DEMAND = 0.25
#: An instance with a lower mean density factor is backdrop. Its total area is capped relative to the rest.
_BACKDROP_FALLOFF, _MAX_BACKDROP_RATIO, _MIN_LEVEL_RATIO = 0.25, 0.25, 0.05
_MIN_ASPECT, _MAX_ASPECT = 1.3, 16
_NO_SIZE = np.iinfo(np.int64).max
_get_geometry = attrgetter("geometry")


@dataclass
class Allocation:
    """The members that are keyed by instance group are created on first use."""

    #: The groups that share the texel budget are last.
    table: InstanceTable[InstanceGroup]
    #: (groups,) which of them do.
    is_automatic: Mask
    #: (instances,) surface areas in m².
    instance_areas: Floats
    #: (instances, 2) cell width and height in texels, including the border.
    instance_sizes: Indices
    #: Only for meshes whose lightmap UVs are generated and unedited.
    mesh_stamps: dict[Geometry, LayoutStamp]
    #: The islands of generated layouts, for which a cell must have room.
    island_counts: dict[Geometry, int]
    #: Texels per meter of the automatic groups that are not backdrop, at a scale of 1.
    automatic_density: float | None = None
    detail_region: DetailRegion | None = None

    @cached_property
    def areas(self) -> dict[InstanceGroup, Floats]:
        return dict(zip(self.table.groups, self.table.split_rows(self.instance_areas), strict=True))

    @cached_property
    def sizes(self) -> dict[InstanceGroup, Indices]:
        return dict(zip(self.table.groups, self.table.split_rows(self.instance_sizes), strict=True))

    @cached_property
    def automatic_groups(self) -> set[InstanceGroup]:
        return set(compress(self.table.groups, self.is_automatic.tolist()))

    @cached_property
    def stamps(self) -> dict[InstanceGroup, LayoutStamp]:
        return {
            group: stamp for group in self.table.groups if (stamp := self.mesh_stamps.get(group.geometry))
        }

    def compute_min_sizes(self) -> Indices:
        """Return (2, groups): the least width and height of instances with an area, else the first's."""
        sizes, starts = self.instance_sizes.T, self.table.starts
        min_sizes = np.minimum.reduceat(np.where(self.instance_areas > 0, sizes, _NO_SIZE), starts, axis=1)
        return np.where(min_sizes == _NO_SIZE, sizes[:, starts], min_sizes)

    @cached_property
    def _min_sizes(self) -> dict[InstanceGroup, tuple[int, int]]:
        return dict(zip(self.table.groups, zip(*self.compute_min_sizes().tolist(), strict=True), strict=True))

    def get_min_size(self, instance_group: InstanceGroup) -> tuple[int, int]:
        """Return the cell size that the group's UVs must be padded for."""
        return self._min_sizes[instance_group]

    def get_mean_area(self, instance_group: InstanceGroup) -> float:
        """Exclude instances with zero area: scatter systems hide instances by scaling them to zero."""
        areas = self.areas[instance_group]
        return float(areas.sum() / (np.count_nonzero(areas) or 1))


def measure_level_size(instance_groups: Iterable[InstanceGroup]) -> LevelSize:
    return _sum_level_size((group, len(group.matrices)) for group in instance_groups)


def _sum_level_size(instance_counts: Iterable[tuple[InstanceGroup, int]]) -> LevelSize:
    counts: dict[Geometry, int] = {}
    for group, count in instance_counts:
        if group.static:
            counts[group.geometry] = counts.get(group.geometry, 0) + count
    return LevelSize(sum(counts.values()), sum(len(geometry.triangle_faces) for geometry in counts))


def get_nominal_resolution(width: int, height: int) -> int:
    """Return the side of a square with the same area."""
    return round(math.sqrt(width * height))


def allocate_texels(
    scene_geometry: SceneGeometry,
    settings: CheckSettings,
    island_counts: Mapping[Geometry, int] | None = None,
) -> Allocation:
    """Size each group by its fixed resolution, else by the density, the default or the budget.

    `island_counts` are those of layouts that are about to be generated.
    """
    return run(scan_allocation(scene_geometry, settings, island_counts))


def scan_allocation(
    scene_geometry: SceneGeometry,
    settings: CheckSettings,
    island_counts: Mapping[Geometry, int] | None = None,
) -> Job[Allocation]:
    table, island_counts = scene_geometry.table, dict(island_counts or {})
    stamps: dict[Geometry, LayoutStamp] = {}
    areas = np.empty(len(table.matrices))
    mesh_order: list[Indices] = [np.empty(0, np.int64)]
    for template, indices, rows in table.partition_groups(_get_geometry):
        yield PAUSE
        geometry = template.geometry
        areas[rows] = geometry.get_surface_areas(table.matrices[rows]) * scene_geometry.meters_per_unit**2
        mesh_order.append(indices)
        if stamp := _get_stamp(template):
            stamps[geometry] = stamp
            island_counts.setdefault(geometry, stamp.island_count)
    yield PAUSE
    is_baked = table.read_column(attrgetter("receives_lightmap"), bool)
    is_baked &= np.logical_or.reduceat(areas != 0, table.starts)
    is_automatic = is_baked & table.read_column(
        lambda group: not (settings.density or group.explicit_resolution or settings.resolution), bool
    )
    order = np.concatenate(mesh_order)
    order = order[is_automatic[order].argsort(kind="stable")]
    allocation = Allocation(
        table.select_groups(order),
        is_automatic[order],
        areas[table.get_rows(order)],
        np.empty((len(areas), 2), np.int64),
        stamps,
        island_counts,
    )
    is_fixed = (is_baked & ~is_automatic)[order]
    yield from _assign_fixed_sizes(allocation, ~is_baked[order], settings, uses_density=False)
    yield from _assign_fixed_sizes(allocation, is_fixed, settings, uses_density=True)
    if is_automatic.any():
        fixed_sizes = allocation.instance_sizes[is_fixed.repeat(allocation.table.counts)]
        yield from _distribute_budget(allocation, fixed_sizes, scene_geometry.meters_per_unit, settings)
    return allocation


def _assign_fixed_sizes(
    allocation: Allocation, mask: Mask, settings: CheckSettings, *, uses_density: bool
) -> Job[None]:
    """Size the groups in `mask` without the budget."""
    parts = (
        allocation.table.partition_groups(attrgetter("geometry", "explicit_resolution"), mask)
        if mask.any()
        else []
    )
    for template, indices, rows in parts:
        yield PAUSE
        resolution = template.get_resolution(settings.resolution or DEFAULT_RESOLUTION)
        if uses_density and settings.get_density(template.explicit_resolution):
            sides = _compute_sides_for_density(allocation, indices, rows, resolution, settings)
            allocation.instance_sizes[rows] = sides[:, None]
            continue
        if stamp := allocation.mesh_stamps.get(template.geometry):
            resolution = raise_resolution_for_islands(resolution, stamp.island_count, settings.padding)
        allocation.instance_sizes[rows] = resolution


def compute_target_texels(allocation: Allocation, instance_group: InstanceGroup, density: float) -> float:
    """Return the surface texels of an average instance at `density`."""
    return (density * instance_group.lightmap_scale) ** 2 * allocation.get_mean_area(instance_group)


def _compute_sides_for_density(
    allocation: Allocation, indices: Indices, rows: Indices, resolution: int, settings: CheckSettings
) -> Indices:
    """Return the cell side of each of `rows`. They are those of the groups at `indices`, of one geometry."""
    groups, counts = (
        [allocation.table.groups[index] for index in indices.tolist()],
        allocation.table.counts[indices],
    )
    geometry = groups[0].geometry
    stamp = allocation.mesh_stamps.get(geometry)
    authored = None if stamp else _analyze_authored_uvs(geometry, resolution, settings.padding)
    uv_area = geometry.uv_area if stamp or authored else TYPICAL_UV_AREA
    squared_densities = [(settings.density * group.lightmap_scale) ** 2 for group in groups]
    texels = np.repeat(squared_densities, counts) * allocation.instance_areas[rows]
    sides = np.sqrt(texels / max(uv_area, 1e-12)) + 2 * BORDER
    if authored:
        sides = np.maximum(sides, authored.min_resolution)
    elif stamp and stamp.size:
        # Islands are aligned to texels only at the size that they were packed for.
        targets = [compute_target_texels(allocation, group, settings.density) for group in groups]
        keeps_size = stamp.texel_count < 1.1 * np.repeat(targets, counts)
        sides = np.where(keeps_size & (sides < 1.05 * max(stamp.size) + 4), max(stamp.size), sides)
    return np.ceil(np.clip(sides, MIN_RESOLUTION, MAX_RESOLUTION) / 4 - 1e-4).astype(np.int64) * 4


def _distribute_budget(
    allocation: Allocation, fixed_sizes: Indices, meters_per_unit: float, settings: CheckSettings
) -> Job[None]:
    table = allocation.table
    # First, because it can pause and it caches each mesh's bounds, which the detail region needs at once.
    mesh_rows, matrices = [], {}
    for template, indices, rows in table.partition_groups(_get_geometry, allocation.is_automatic):
        yield PAUSE
        matrices[template.geometry] = table.matrices[rows[0] : rows[-1] + 1]
        row = rows[allocation.instance_areas[rows[: table.counts[indices[0]]]].argmax()]
        mesh_rows.append(
            _compute_cell_constraints(allocation, template.geometry, row, settings.padding, meters_per_unit)
        )
    allocation.detail_region = region = find_detail_region(matrices, meters_per_unit)
    yield PAUSE
    automatic_rows = slice(table.starts[allocation.is_automatic.argmax()], None)
    instance_counts = [len(mesh_matrices) for mesh_matrices in matrices.values()]
    mesh_indices = np.repeat(np.arange(len(matrices)), instance_counts)
    areas = allocation.instance_areas[automatic_rows]
    unscaled_area = float(areas.sum())
    triangle_count = sum(len(geometry.triangle_faces) * len(matrices[geometry]) for geometry in matrices)
    if region:
        falloffs = region.compute_instance_falloff(matrices)
        areas = areas * falloffs**2
    scales = table.read_column(attrgetter("lightmap_scale"), float).repeat(table.counts)[automatic_rows]
    mean_areas = np.bincount(mesh_indices, areas) / instance_counts
    areas = np.maximum(areas, _MIN_RELATIVE_DEMAND * mean_areas[mesh_indices]) * scales**2
    if region:
        _limit_backdrop(areas, falloffs < _BACKDROP_FALLOFF)
    uv_areas, aspects, min_sides = np.array(mesh_rows).T.take(mesh_indices, axis=1)
    detail_density = math.sqrt(_TEXELS_PER_TRIANGLE * triangle_count / unscaled_area)
    density = min(max(detail_density, settings.ideal_density), _MAX_DENSITY_BOOST * settings.ideal_density)
    # Quantization gives rotated copies equal sizes, and keeps the cache key stable when objects move.
    demands, aspects = (
        np.exp2(np.rint(np.log2(np.maximum(values, 1e-9)) * 64) / 64)
        for values in (areas * density**2 / uv_areas, aspects)
    )
    template_counts = np.bincount(table.template_indices.repeat(table.counts)).tolist()
    is_sparse = _sum_level_size(zip(table.templates, template_counts, strict=True)).is_sparse
    sizes = _fit_cells_cached(
        np.stack([demands, aspects, min_sides, mesh_indices]).tobytes(),
        fixed_sizes.astype(np.int64).tobytes(),
        round(settings.texel_budget * (settings.sparse_fraction if is_sparse else 1)),
        settings.atlas_size,
    )
    allocation.automatic_density = math.sqrt(
        float((sizes[:, 0] * sizes[:, 1] * uv_areas).sum()) / float(areas.sum())
    )
    allocation.instance_sizes[automatic_rows] = sizes


def _limit_backdrop(areas: Floats, is_backdrop: Mask) -> None:
    """Scale down the backdrop's `areas` in place, unless the rest is so small that they contain the level."""
    backdrop_area, level_area = areas[is_backdrop].sum(), areas[~is_backdrop].sum()
    if backdrop_area > _MAX_BACKDROP_RATIO * level_area > _MIN_LEVEL_RATIO * backdrop_area:
        areas[is_backdrop] *= _MAX_BACKDROP_RATIO * level_area / backdrop_area


@lru_cache(maxsize=4)
def _fit_cells_cached(demand_bytes: bytes, fixed_bytes: bytes, texel_budget: int, atlas_size: int) -> Indices:
    areas, aspects, min_sides, mesh_indices = np.frombuffer(demand_bytes).reshape(4, -1)
    demands = CellDemands(areas, aspects, min_sides.astype(np.int64), mesh_indices.astype(np.int64))
    fixed_sizes = np.frombuffer(fixed_bytes, np.int64).reshape(-1, 2)
    return fit_cells(demands, fixed_sizes, texel_budget, atlas_size, MAX_RESOLUTION)


def _compute_cell_constraints(
    allocation: Allocation, geometry: Geometry, row: int, padding: int, meters_per_unit: float
) -> tuple[float, float, int]:
    """Return the UV area, the aspect ratio and the minimum side of the cell of the instance at `row`."""
    island_count = allocation.island_counts.get(geometry)
    matrix = allocation.table.matrices[row]
    extents = (geometry.bounds[1] - geometry.bounds[0]) * compute_lengths(matrix[:3, :3].T)
    if not island_count and (authored := _analyze_authored_uvs(geometry, DEFAULT_RESOLUTION, padding)):
        aspect = _compute_uv_aspect(geometry, matrix) if authored.island_count == 1 else 1.0
        return geometry.uv_area, _clamp_aspect(aspect), authored.min_resolution
    # A generated layout fits any aspect ratio that is wide enough for its longest chart.
    _, width, length = sorted(extents.tolist())
    aspect = (length * meters_per_unit) ** 2 * TYPICAL_UV_AREA / allocation.instance_areas[row]
    min_side = (
        compute_min_resolution(island_count, padding, _MAX_CROWDING) if island_count else MIN_RESOLUTION
    )
    is_elongated = width < length / 2
    return TYPICAL_UV_AREA, _clamp_aspect(max(aspect, 1)) if is_elongated else 1, min_side


def _clamp_aspect(aspect: float) -> float:
    return 1.0 if 1 / _MIN_ASPECT < aspect < _MIN_ASPECT else min(max(aspect, 1 / _MAX_ASPECT), _MAX_ASPECT)


def _compute_uv_aspect(geometry: Geometry, matrix: Floats) -> float:
    """Return the world length of a step in u over that of a step in v."""
    corners = geometry.positions[geometry.triangle_vertices] @ matrix[:3, :3].T
    edges, uvs = corners[:, 1:] - corners[:, :1], geometry.triangle_uvs
    uv_edges = uvs[:, 1:] - uvs[:, :1]
    u_length, v_length = (
        compute_lengths(
            edges[:, 0] * uv_edges[:, 1, axis, None] - edges[:, 1] * uv_edges[:, 0, axis, None]
        ).sum()
        for axis in (1, 0)
    )
    return float(u_length / v_length) if u_length and v_length else 1.0


@dataclass(frozen=True)
class _AuthoredUvs:
    island_count: int
    #: The lowest resolution at which the islands keep their padding.
    min_resolution: int


# A Geometry is immutable, so derived values stay valid for its lifetime.
_authored_uvs: WeakKeyDictionary[Geometry, dict[tuple[int, int], _AuthoredUvs | None]] = WeakKeyDictionary()
_stamps: WeakKeyDictionary[Geometry, LayoutStamp | None] = WeakKeyDictionary()


def _analyze_authored_uvs(geometry: Geometry, resolution: int, padding: int) -> _AuthoredUvs | None:
    """Return None if the lightmap UVs are missing or invalid, and so will be generated."""
    if geometry.uvs is None:
        return None
    results = _authored_uvs.setdefault(geometry, {})
    if (resolution, padding) not in results:
        audit = UvValidator(geometry)
        is_usable = all(fault.code == "uv-padding" for fault in audit.get_faults(resolution, padding))
        results[resolution, padding] = (
            _AuthoredUvs(audit.island_count, audit.find_min_resolution(resolution, MIN_RESOLUTION, padding))
            if is_usable and geometry.uv_area
            else None
        )
    return results[resolution, padding]


def _get_stamp(instance_group: InstanceGroup) -> LayoutStamp | None:
    if instance_group.geometry not in _stamps:
        has_store = (
            instance_group.geometry.uvs is not None
            and not instance_group.is_generated
            and instance_group.object.data
        )
        _stamps[instance_group.geometry] = (
            read_layout_stamp(get_uv_storage(instance_group.object), instance_group.uv_channel)
            if has_store
            else None
        )
    return _stamps[instance_group.geometry]
