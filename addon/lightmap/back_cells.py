"""Back cells: an instance with sheets gets a second cell of equal size, for the light on their backs.

Only the charts with sheets are traced in it. The others are copies of the front cell, which is what an engine
shows on their backs, so the Baked view reads every back face of the instance from the back cell.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from ...shaders.graph.layers import is_backface_culled
from ..blender.cleanup import CleanupStack
from ..core.arrays import Floats, Indices, Mask
from ..geometry.atlas_packing import Atlas
from ..geometry.mesh import transform_points
from ..geometry.topology import label_uv_islands
from ..jobs import Job, Step
from ..scene.ray_casting import RayCaster, gather_occluders
from ..scene.traversal import InstanceGroup, SceneGeometry
from .bake_scene import select_lod
from .layout import BakeInstance, collect_atlas_triangles, get_triangle_order
from .sheet_detection import estimate_back_visibility, inflate_triangles, label_open_components, label_patches
from .triangles import AtlasTriangles

#: By instance index: (triangles,), whether the model gets a reversed copy of each.
SheetMasks = Mapping[int, Mask]

#: The back visibility that justifies a cell, and the lower one that adds a patch to an existing cell.
_MIN_CELL_VISIBILITY, _MIN_PATCH_VISIBILITY = 0.12, 0.03
#: An instance's sheets are ignored if they are below both this fraction of its area and this many m².
_NEGLIGIBLE_FRACTION, _NEGLIGIBLE_AREA = 0.05, 1.0
#: Backs of this many m² that see so little sky close a room. If they were culled, the room would have a hole.
_MIN_ENCLOSING_AREA, _MAX_ENCLOSED_EXPOSURE = 3.0, 0.1
#: A component that closes a room with this fraction of its area is reversed whole: its rim, and the faces
#: that rest on a wall, are visible only at grazing angles, which few paths take.
_MIN_ENCLOSING_FRACTION = 0.25
_TRIANGLES_PER_BATCH = 1 << 18


@dataclass(frozen=True)
class _Candidates:
    """The triangles of an instance group that can be sheets."""

    indices: Indices
    #: (indices,)
    patch_ids: Indices


def find_sheets(scene_geometry: SceneGeometry, instances: Sequence[BakeInstance]) -> Job[SheetMasks]:
    """Return the masks of the instances that need a back cell."""
    get_components, meters_per_unit = cache(label_open_components), scene_geometry.meters_per_unit
    get_patches = cache(lambda geometry, flags: label_patches(geometry, np.frombuffer(flags, bool)))

    @cache
    def find_candidates(group: InstanceGroup) -> _Candidates | None:
        components, is_double_sided = get_components(group.geometry), _find_double_sided_triangles(group)
        areas = group.geometry.compute_triangle_areas(group.matrices[0]) * meters_per_unit**2
        is_large = (np.bincount(components, areas) >= _MIN_ENCLOSING_AREA)[components]
        if not len(indices := np.flatnonzero((components > 0) & (is_large | is_double_sided))):
            return None
        return _Candidates(indices, get_patches(group.geometry, is_double_sided.tobytes())[indices])

    levels: dict[int, dict[int, _Candidates]] = defaultdict(dict)
    for index, instance in enumerate(instances):
        if candidates := find_candidates(instance.instance_group):
            levels[instance.instance_group.bake_role.lod_level][index] = candidates
    masks = {}
    for lod_level, members in levels.items():
        with CleanupStack() as cleanup:
            occluders = gather_occluders(select_lod(cleanup, scene_geometry, lod_level))
            caster = RayCaster(cleanup, inflate_triangles(occluders))
            totals = np.cumsum([len(candidates.indices) for candidates in members.values()])
            for batch in np.split(list(members), np.flatnonzero(np.diff(totals // _TRIANGLES_PER_BATCH)) + 1):
                yield Step("Finding two-sided sheets", batch[0] / len(instances))
                rows = [(instances[index], members[index]) for index in batch.tolist()]
                results = _estimate_visibilities(rows, caster, meters_per_unit)
                for index, fractions in zip(batch.tolist(), results, strict=True):
                    if fractions[:, 0].any():
                        components = get_components(instances[index].instance_group.geometry)
                        masks[index] = _select_sheets(
                            instances[index], fractions, components, meters_per_unit
                        )
    return {index: mask for index, mask in sorted(masks.items()) if mask.any()}


def find_double_sided_slots(instance_group: InstanceGroup) -> Mask:
    """Return (slots,): whether each has no backface culling. A mesh without slots counts as having one."""
    materials = instance_group.materials or [None]
    return np.array([not (material and is_backface_culled(material)) for material in materials])


def find_back_faces(instance: BakeInstance, sheet_mask: Mask) -> Mask:
    """Return (faces,): whether the model gets a reversed copy of each face of `instance`."""
    return np.bincount(instance.instance_group.geometry.triangle_faces, sheet_mask) > 0


def _find_double_sided_triangles(instance_group: InstanceGroup) -> Mask:
    slots = instance_group.geometry.triangle_materials
    assert slots is not None
    return find_double_sided_slots(instance_group).take(slots, mode="clip")


def _estimate_visibilities(
    rows: Sequence[tuple[BakeInstance, _Candidates]], caster: RayCaster, meters_per_unit: float
) -> Iterator[Floats]:
    """Yield `estimate_back_visibility` for all triangles of each instance. It is 0 outside the candidates."""
    positions, patch_ids, first_patch_id = [], [], 0
    for instance, candidates in rows:
        geometry, is_mirrored = instance.instance_group.geometry, np.linalg.det(instance.matrix[:3, :3]) < 0
        vertices = geometry.triangle_vertices[candidates.indices, :: -1 if is_mirrored else 1]
        positions.append(transform_points(geometry.positions, instance.matrix)[vertices])
        patch_ids.append(candidates.patch_ids + first_patch_id)
        first_patch_id = patch_ids[-1].max() + 1
    estimates = estimate_back_visibility(
        np.concatenate(positions),
        np.concatenate(patch_ids),
        caster.cast_rays,
        caster.ray_length,
        meters_per_unit,
    )
    parts = np.split(estimates, np.cumsum(list(map(len, patch_ids)))[:-1])
    for (instance, candidates), part in zip(rows, parts, strict=True):
        fractions = np.zeros((len(instance.instance_group.geometry.triangle_faces), 3), np.float32)
        fractions[candidates.indices] = part
        yield fractions


def _select_sheets(
    instance: BakeInstance, fractions: Floats, components: Indices, meters_per_unit: float
) -> Mask:
    """Return the triangles of `instance` that get a back: none if they do not justify a cell."""
    visibility, exposure, _ = fractions.T
    areas = instance.instance_group.geometry.compute_triangle_areas(instance.matrix) * meters_per_unit**2
    is_double_sided = _find_double_sided_triangles(instance.instance_group)
    is_visible, is_sheet = visibility > _MIN_CELL_VISIBILITY, visibility > _MIN_PATCH_VISIBILITY
    enclosing_areas = areas * (is_visible & ~is_double_sided & (exposure < _MAX_ENCLOSED_EXPOSURE))
    if enclosing_areas.sum() >= _MIN_ENCLOSING_AREA:
        minimums = _MIN_ENCLOSING_FRACTION * np.bincount(components, areas)
        return is_sheet | (np.bincount(components, enclosing_areas) > minimums)[components]
    sheet_area = areas[is_visible & is_double_sided].sum()
    is_negligible = sheet_area < min(_NEGLIGIBLE_FRACTION * areas.sum(), _NEGLIGIBLE_AREA)
    return is_sheet & is_double_sided & ~is_negligible


class BackCells:
    """The contents of the back cells. Front atlases must be stored before back atlases are completed."""

    def __init__(self, instances: Sequence[BakeInstance], sheet_masks: SheetMasks) -> None:
        self._instances, get_charts = instances, cache(label_uv_islands)
        #: By instance index: the triangles of the charts that contain a sheet, which are traced whole.
        self._sheet_masks: dict[int, Mask] = {}
        for index, mask in sheet_masks.items():
            charts = get_charts(instances[index].instance_group.geometry)
            self._sheet_masks[index] = (np.bincount(charts, mask) > 0)[charts]
        #: By instance index: the light of its front cell, and the texels that its back cell copies.
        self._front_cells: dict[int, tuple[Floats, Mask]] = {}

    def collect_triangles(self, atlas: Atlas) -> AtlasTriangles:
        """Return the reversed sheets of the back atlas `atlas`."""
        masks = [self._sheet_masks[index] for index in get_triangle_order(atlas, self._instances)]
        return collect_atlas_triangles(atlas, self._instances).select(np.concatenate(masks)).reverse_faces()

    def store_front_cells(
        self, atlas: Atlas, surface: AtlasTriangles, radiance: Floats, chart_ids: Indices
    ) -> None:
        """`chart_ids` gives the chart of `surface` that each texel of `radiance` belongs to."""
        regions, stop = dict(iterate_cells(atlas)), 0
        for index in get_triangle_order(atlas, self._instances) if self._sheet_masks else ():
            triangle_count = len(self._instances[index].instance_group.geometry.triangle_faces)
            charts = surface.chart_ids[stop : (stop := stop + triangle_count)]
            if index in self._sheet_masks and not (is_sheet := self._sheet_masks[index]).all():
                is_copied = np.isin(chart_ids[regions[index]], charts[~is_sheet], kind="table")
                self._front_cells[index] = radiance[regions[index]].copy(), is_copied

    def copy_front_charts(self, atlas: Atlas, radiance: Floats) -> None:
        """Fill the charts of the back atlas `atlas` that are not sheets, in `radiance`."""
        for index, region in iterate_cells(atlas):
            if index in self._front_cells:
                front_radiance, is_copied = self._front_cells.pop(index)
                np.copyto(radiance[region], front_radiance, where=is_copied[..., None])


def iterate_cells(atlas: Atlas) -> Iterator[tuple[int, tuple[slice, slice]]]:
    boxes = np.hstack([atlas.positions, atlas.positions + atlas.sizes]).tolist()
    for index, (left, bottom, right, top) in zip(atlas.indices.tolist(), boxes, strict=True):
        yield index, (slice(bottom, top), slice(left, right))
