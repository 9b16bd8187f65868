"""Generate missing or invalid lightmap UVs: on the mesh if that suffices, else after its modifiers."""

import math
from collections import defaultdict
from collections.abc import Collection
from functools import cache

import bpy
import numpy as np

from ..blender.accessors import get_lightmap_properties
from ..blender.cleanup import CleanupStack
from ..core.progress import map_with_progress
from ..errors import CubelightError
from ..geometry.mesh import Geometry
from ..geometry.unwrap import UvLayout
from ..geometry.uv_validation import UvValidator
from ..jobs import Job, scale_progress
from ..scene.traversal import InstanceGroup, read_mesh_geometry, read_scene_geometry
from .allocation import TYPICAL_UV_AREA, allocate_texels, compute_target_texels
from .layout_builder import LayoutBuilder
from .limits import check_mesh_sizes
from .settings import CheckSettings
from .storage import (
    LayoutStamp,
    can_generate_instances,
    find_writable_channel,
    get_trailing_subdivision,
    get_uv_modifiers,
    get_uv_storage,
    store_in_modifier,
    store_on_mesh,
    write_layout_stamp,
)

#: New layouts can raise their cells' minimum sizes, which changes every other automatic cell.
_MAX_PASS_COUNT = 3
#: A generated layout is reused in a cell of up to this multiple of the size that it was packed for.
_MAX_SIZE_RATIO = 1.1
_OUTDATED = "outdated"


class UvGenerator:
    """A single run of UV generation. Closing `rollback` reverts all its changes."""

    def __init__(
        self,
        rollback: CleanupStack,
        scene: bpy.types.Scene,
        view_layer: bpy.types.ViewLayer,
        settings: CheckSettings,
        objects: Collection[bpy.types.Object] | None,
        stamp_key: str,
    ) -> None:
        self._rollback, self._scene, self._view_layer = rollback, scene, view_layer
        self._settings, self._stamp_key = settings, stamp_key
        self._objects = None if objects is None else set(objects)
        #: Keyed by the mesh, or by the object whose modifier stores the UVs.
        self.layouts: dict[bpy.types.ID, UvLayout] = {}
        self.warnings: list[str] = []
        self._failure_reasons: dict[bpy.types.Object, str] = {}
        self._failed_objects: set[bpy.types.Object] = set()
        self._users = defaultdict(list)
        for obj in bpy.data.objects:
            self._users[obj.data].append(obj)

    def run(self) -> Job[None]:
        with CleanupStack() as cleanup:
            yield from self._generate_layouts(cleanup)

    def _generate_layouts(self, cleanup: CleanupStack) -> Job[None]:
        self._read_scene_geometry()
        texel_count = sum(
            int(self._allocation.sizes[instance_group].prod(axis=1).sum())
            for instance_group in self._instance_groups
        )
        self._builder = LayoutBuilder(cleanup, self._scene_geometry, self._settings, texel_count)
        invalid_groups = yield from scale_progress(self._find_invalid_groups(), 0, 0.1)
        if first_channel_objects := [
            instance_group.object
            for instance_group in invalid_groups
            if not instance_group.uv_channel and not instance_group.object.library
        ]:
            for obj in first_channel_objects:  # Channel 0 holds the texture UVs, and is never written.
                self._rollback.override_attributes(get_lightmap_properties(obj), uv_channel=1)
            self._read_scene_geometry()
            invalid_groups = yield from scale_progress(self._find_invalid_groups(), 0.1, 0.1)
        yield from scale_progress(self._allocate_for_islands(invalid_groups), 0.1, 0.3)
        for index in range(_MAX_PASS_COUNT):
            if not invalid_groups:
                break
            yield from scale_progress(
                self._repair_groups(invalid_groups), 1 - 0.7 / 3**index, 1 - 0.7 / 3 ** (index + 1)
            )
            if not self._allocation.automatic_groups or index == _MAX_PASS_COUNT - 1:
                break
            self._read_scene_geometry()
            invalid_groups = [
                instance_group
                for instance_group in self._get_selected_groups()
                if self._is_outdated(instance_group)
            ]

    def _repair_groups(self, invalid_groups: list[InstanceGroup]) -> Job[None]:
        groups_by_mesh = defaultdict(list)
        for instance_group in invalid_groups:
            obj = instance_group.object
            if (
                obj.type == "MESH"
                and _is_editable(obj.data)
                and instance_group.uv_channel
                and not get_uv_modifiers(obj)
            ):
                groups_by_mesh[obj.data, instance_group.uv_channel].append(instance_group)
        yield from scale_progress(
            map_with_progress("Making lightmap UVs", list(groups_by_mesh.values()), self._repair_mesh), 0, 0.8
        )
        # A mesh without modifiers is now valid by construction, so only the others are validated again.
        unverified_objects = {
            instance_group.object
            for instance_group in invalid_groups
            if instance_group.object.modifiers
            or instance_group.object.library
            or instance_group.object.data not in self.layouts
        }
        if unverified_objects:
            self._read_scene_geometry()
            invalid_groups = yield from scale_progress(
                self._find_invalid_groups(unverified_objects), 0.8, 0.85
            )
            yield from scale_progress(self._repair_with_modifiers(invalid_groups), 0.85, 1)

    def _read_scene_geometry(self) -> None:
        self._scene_geometry = read_scene_geometry(self._scene, self._view_layer, include_shading=True)
        check_mesh_sizes(self._scene_geometry)
        self._allocation = allocate_texels(self._scene_geometry, self._settings)
        self._get_validator = cache(UvValidator)
        self._instance_groups = [
            instance_group
            for instance_group in self._scene_geometry.instance_groups
            if instance_group.receives_lightmap and self._allocation.areas[instance_group].any()
        ]
        #: The instance groups that use the UVs of each mesh or modifier node group.
        self._groups_by_storage = defaultdict(list)
        for instance_group in self._instance_groups:
            self._groups_by_storage[get_uv_storage(instance_group.object)].append(instance_group)
        self._get_shared_demand = cache(lambda storage: self._get_demand(self._groups_by_storage[storage]))

    def _allocate_for_islands(self, invalid_groups: list[InstanceGroup]) -> Job[None]:
        """Size the cells of meshes without UVs for their islands, so that one pass usually suffices."""
        invalid_meshes = {instance_group.object.data for instance_group in invalid_groups}
        mesh_groups = [
            instance_groups
            for storage, instance_groups in self._groups_by_storage.items()
            if storage in invalid_meshes
            and self._allocation.automatic_groups.issuperset(instance_groups)
            and all(group.geometry.uvs is None and not group.object.modifiers for group in instance_groups)
        ]

        def count_islands(instance_groups: list[InstanceGroup]) -> tuple[Geometry, int]:
            first, (size, _) = instance_groups[0], self._get_demand(instance_groups)
            charts = self._builder.get_charts(
                first.geometry, first.matrices[0], TYPICAL_UV_AREA * math.prod(size)
            )
            return first.geometry, int(charts.labels.max()) + 1

        if counts := (yield from map_with_progress("Making lightmap UVs", mesh_groups, count_islands)):
            self._allocation = allocate_texels(self._scene_geometry, self._settings, dict(counts))
            self._get_shared_demand.cache_clear()

    def _get_demand(self, instance_groups: list[InstanceGroup]) -> tuple[tuple[int, int], float | None]:
        """Return the groups' minimum cell size, and their minimum surface texels if a density sizes all."""
        widths, heights = zip(*map(self._allocation.get_min_size, instance_groups), strict=True)
        texel_count = min(
            compute_target_texels(
                self._allocation,
                instance_group,
                self._settings.get_density(instance_group.explicit_resolution),
            )
            for instance_group in instance_groups
        )
        return (min(widths), min(heights)), texel_count or None

    def _get_selected_groups(self) -> list[InstanceGroup]:
        return [
            instance_group
            for instance_group in self._instance_groups
            if self._objects is None
            or instance_group.object in self._objects
            or instance_group.owner in self._objects
            if instance_group.object not in self._failed_objects or instance_group.is_generated
        ]

    def _find_invalid_groups(
        self, object_filter: Collection[bpy.types.Object] | None = None, *, after_repair: bool = False
    ) -> Job[list[InstanceGroup]]:
        """With `after_repair`, ignore layouts that are only outdated: the next pass regenerates them."""
        instance_groups = [
            instance_group
            for instance_group in self._get_selected_groups()
            if object_filter is None or instance_group.object in object_filter
        ]
        codes = yield from map_with_progress("Checking lightmap UVs", instance_groups, self._get_fault_codes)
        return [
            instance_group
            for instance_group, group_codes in zip(instance_groups, codes, strict=True)
            if group_codes - {_OUTDATED}
            or (
                group_codes
                and not after_repair
                and (object_filter is None or get_uv_modifiers(instance_group.object))
            )
        ]

    def _get_fault_codes(self, instance_group: InstanceGroup, geometry: Geometry | None = None) -> set[str]:
        validator = self._get_validator(geometry or instance_group.geometry)
        codes: set[str] = {
            fault.code
            for fault in validator.get_faults(
                self._allocation.get_min_size(instance_group), self._settings.padding
            )
        }
        return (codes - {"uv-padding"}) | {_OUTDATED} if self._is_outdated(instance_group) else codes

    def _is_outdated(self, instance_group: InstanceGroup) -> bool:
        """Return whether the group has a generated layout for another cell size or other occluders."""
        stamp = self._allocation.stamps.get(instance_group)
        if not stamp or not _is_editable(storage := get_uv_storage(instance_group.object)):
            return False
        size, texel_count = self._get_shared_demand(storage)
        if stamp.level_checksum and not self._builder.is_current(stamp.level_checksum):
            return True
        if texel_count:
            return not 0.7 < stamp.texel_count / texel_count < 1.1
        if not stamp.size:
            return instance_group in self._allocation.automatic_groups
        ratios = np.divide(size, stamp.size)
        return bool(
            ratios.min() < 1
            or (ratios.max() > _MAX_SIZE_RATIO and instance_group in self._allocation.automatic_groups)
        )

    def _repair_mesh(self, instance_groups: list[InstanceGroup]) -> None:
        mesh, channel = instance_groups[0].object.data, instance_groups[0].uv_channel
        is_plain = (
            not any(instance_group.object.modifiers for instance_group in instance_groups)
            and not mesh.shape_keys
        )
        geometry = (
            instance_groups[0].geometry
            if is_plain
            else read_mesh_geometry(mesh, channel, include_shading=True)
        )
        if not geometry or not (
            codes := set().union(
                *(self._get_fault_codes(instance_group, geometry) for instance_group in instance_groups)
            )
        ):
            return
        try:
            new_channel = find_writable_channel(mesh, mesh.uv_layers.keys(), channel, self._users[mesh])
            previous = self._allocation.stamps.get(instance_groups[0])
            keep_islands = codes <= {"uv-padding", _OUTDATED} and (not previous or previous.keeps_islands)
            layout, stamp = self._build_layout(
                geometry, self._groups_by_storage[mesh], keep_islands=keep_islands
            )
        except CubelightError as error:
            self._failure_reasons |= {instance_group.object: str(error) for instance_group in instance_groups}
            return
        store_on_mesh(self._rollback, mesh, new_channel, layout.uvs)
        write_layout_stamp(self._rollback, mesh, self._stamp_key, new_channel, stamp)
        for obj in self._users[mesh]:
            if get_lightmap_properties(obj).uv_channel == channel and not (
                obj.library or get_uv_modifiers(obj)
            ):
                self._rollback.override_attributes(get_lightmap_properties(obj), uv_channel=new_channel)
        self.layouts[mesh] = layout

    def _repair_with_modifiers(self, invalid_groups: list[InstanceGroup]) -> Job[None]:
        groups_by_object = defaultdict(list)
        for instance_group in invalid_groups:
            if (
                _is_editable(instance_group.object)
                and instance_group.object not in self._failure_reasons
                and not instance_group.is_generated
            ):
                groups_by_object[instance_group.object].append(instance_group)
        with CleanupStack() as cleanup:
            for obj in groups_by_object:
                for modifier in [*get_uv_modifiers(obj), *get_trailing_subdivision(obj)]:
                    cleanup.override_attributes(modifier, show_render=False, show_viewport=False)
            input_groups = (
                read_scene_geometry(self._scene, self._view_layer, include_shading=True).instance_groups
                if groups_by_object
                else []
            )
        # An object's own mesh precedes the instances that it generates, so it wins in reverse order.
        geometries = {
            instance_group.object: instance_group.geometry for instance_group in reversed(input_groups)
        }
        object_rollbacks = {
            obj: self._rollback.enter_context(CleanupStack()) for obj in groups_by_object if obj in geometries
        }

        def generate_modifier_uvs(obj: bpy.types.Object) -> None:
            geometry, instance_groups = geometries[obj], groups_by_object[obj]
            try:
                channel = find_writable_channel(
                    obj.data, geometry.uv_names, instance_groups[0].uv_channel, [obj]
                )
                layout, stamp = self._build_layout(geometry, instance_groups, keep_islands=False)
                object_rollbacks[obj].override_attributes(get_lightmap_properties(obj), uv_channel=channel)
                for previous_modifier in get_uv_modifiers(obj):
                    object_rollbacks[obj].override_attributes(
                        previous_modifier, show_render=False, show_viewport=False
                    )
                store_in_modifier(object_rollbacks[obj], obj, geometry.uv_names, channel, layout.uvs)
            except CubelightError as error:
                self._failure_reasons[obj] = str(error)
                return
            write_layout_stamp(object_rollbacks[obj], get_uv_storage(obj), self._stamp_key, channel, stamp)
            self.layouts[obj] = layout

        yield from scale_progress(
            map_with_progress(
                "Making lightmap UVs after modifiers", list(object_rollbacks), generate_modifier_uvs
            ),
            0,
            0.7,
        )
        if object_rollbacks:
            self._read_scene_geometry()
            invalid_groups = yield from scale_progress(
                self._find_invalid_groups(
                    {instance_group.object for instance_group in invalid_groups}, after_repair=True
                ),
                0.7,
                1,
            )
        for (obj, is_generated), instance_group in {
            (instance_group.object, instance_group.is_generated): instance_group
            for instance_group in invalid_groups
        }.items():
            if obj in object_rollbacks and not is_generated:
                object_rollbacks[obj].close()
                self.layouts.pop(obj, None)
            reason = self._failure_reasons.get(obj) or _get_failure_reason(instance_group)
            warning = f"No lightmap UVs made for {instance_group.name}: {reason}"
            self.warnings += [] if warning in self.warnings else [warning]
            if not is_generated:
                self._failed_objects.add(obj)

    def _build_layout(
        self, geometry: Geometry, instance_groups: list[InstanceGroup], *, keep_islands: bool
    ) -> tuple[UvLayout, LayoutStamp]:
        """Pack for the instance with the smallest cell, so that the padding holds for all instances."""
        size, texel_count = self._get_demand(instance_groups)
        layout, level_checksum = self._builder.build_layout(
            geometry,
            np.concatenate([instance_group.matrices for instance_group in instance_groups]),
            size,
            texel_count,
            keep_islands=keep_islands,
            join_touching=not get_trailing_subdivision(instance_groups[0].object),
            use_importance=self._allocation.automatic_groups.issuperset(instance_groups),
            detail_region=self._allocation.detail_region,
        )
        return layout, LayoutStamp(
            texel_count or layout.uv_area * math.prod(layout.size),
            layout.size,
            layout.island_count,
            level_checksum,
            keep_islands,
        )


def _is_editable(datablock: bpy.types.ID) -> bool:
    return not datablock.library and not (datablock.override_library and datablock.id_type == "MESH")


def _get_failure_reason(instance_group: InstanceGroup) -> str:
    if instance_group.object.library:
        return f"it is linked, so generate them in {instance_group.object.library.filepath}"
    if can_generate_instances(instance_group.object):
        return "its geometry nodes output instances, so end them with Realize Instances"
    return "its faces are self-intersecting, so triangulate or repair them"
