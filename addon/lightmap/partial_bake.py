"""Bake Selected: trace some objects into the stored atlases, and keep the rest of the bake."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from functools import cache

import bpy

from ..blender.cleanup import CleanupStack
from ..check.fixes import make_lightmap_uvs
from ..core.formatting import format_name_list
from ..errors import CubelightError
from ..geometry.rect_packing import Size
from ..geometry.uv_validation import UvValidator
from ..jobs import Job
from ..scene.fingerprint import Fingerprint, find_changed_labels, get_object_label
from ..scene.traversal import InstanceGroup, read_scene_geometry
from ..uv.allocation import allocate_texels
from ..uv.limits import check_bake_size
from ..uv.properties import get_check_settings
from ..uv.storage import BAKE_STAMP_KEY
from .layout import generate_instance_names
from .metadata import BakeMetadata, has_bake, load_metadata
from .placement import StoredCells, is_at_location, locate_cell
from .preparation import NO_LIGHTMAP_SUFFIX, BakePreparation, has_valid_uvs, list_instances
from .settings import BakeSettings
from .sources import find_baked_objects
from .staleness import SETTINGS_LABEL

#: A stored fingerprint label that no scene has, so that it stays out of date until a full bake.
ADJACENT_LIGHT_LABEL = "Light around the rebaked objects"


class PartialBake:
    """The bake of `objects`, and of the instances that they create, into the stored bake of `scene`."""

    def __init__(
        self, scene: bpy.types.Scene, objects: Collection[bpy.types.Object], settings: BakeSettings
    ) -> None:
        if not (has_bake(scene) and (stored := load_metadata(scene))):
            raise CubelightError("There are no lightmaps to bake into: bake everything first, and save that")
        for name, value in (("mode", stored.mode), ("directional", stored.directional)):
            if getattr(settings, name) != value:
                raise CubelightError(
                    f"The stored lightmaps have {name} = {value}, not {getattr(settings, name)}: "
                    "set it back, or bake everything"
                )
        self.stored = stored
        self._scene, self._objects = scene, set(objects)
        #: The objects that have traced instances or create them, and whether no other object has a lightmap.
        self.traced_objects: set[bpy.types.Object] = set()
        self._is_complete = False
        baked_objects = find_baked_objects(stored)
        self._add_cell_users(baked_objects)
        names = {obj.name_full for obj in bpy.data.objects}
        #: The name in the stored bake of each of `objects` that was renamed since.
        self._previous_names = {
            users[0].name_full: name
            for name, users in baked_objects.items()
            if name not in names and len(users) == 1 and users[0] in self._objects
        }

    def prepare_instances(
        self, rollback: CleanupStack, view_layer: bpy.types.ViewLayer
    ) -> Job[tuple[BakePreparation, StoredCells]]:
        """As `prepare_bake`, without the checklist. Valid UVs are kept, as others may share them."""
        settings, get_validator = get_check_settings(self._scene), cache(UvValidator)
        scene_geometry = read_scene_geometry(self._scene, view_layer, include_shading=True)
        allocation = allocate_texels(scene_geometry, settings)
        unwrapped: Collection[bpy.types.ID] = ()
        warnings: list[str] = []
        if invalid_objects := {
            group.object
            for group in self._select_groups(scene_geometry.instance_groups)
            if not has_valid_uvs(group, allocation, get_validator, settings.padding)
        }:
            unwrap_result = yield from make_lightmap_uvs(
                self._scene, view_layer, settings, invalid_objects, stamp_key=BAKE_STAMP_KEY, cleanup=rollback
            )
            unwrapped, warnings = unwrap_result.layouts, unwrap_result.warnings
            self._objects |= {obj for obj in bpy.data.objects if obj.data in unwrapped}
            scene_geometry = read_scene_geometry(self._scene, view_layer, include_shading=True)
            allocation = allocate_texels(scene_geometry, settings)
        check_bake_size(scene_geometry)
        groups = self._select_groups(scene_geometry.instance_groups)
        if not (instances := list_instances(groups, allocation, get_validator, settings.padding)):
            names = format_name_list(sorted(obj.name for obj in self._objects)) or "no object"
            raise CubelightError(
                f"Nothing to bake: {warnings[0] if warnings else f'no lightmap belongs to {names}'}"
            )
        self.traced_objects = {group.owner for group in groups} | {group.object for group in groups}
        self._is_complete = len(groups) == sum(
            group.receives_lightmap for group in scene_geometry.instance_groups
        )

        names_by_group = generate_instance_names(scene_geometry.instance_groups)
        transforms = {transform.name: transform for transform in self.stored.transforms}
        cells = StoredCells(self.stored.sizes)
        for index, instance in enumerate(instances):
            group, size = instance.instance_group, instance.size
            name = names_by_group[group][instance.index]
            transform = transforms.get(self._previous_names.get(name, name))
            location, stored_size, border = (
                locate_cell(transform, self.stored.sizes) if transform else (None, size, instance.border)
            )
            if not (group.explicit_resolution or group.object in unwrapped or group.object.data in unwrapped):
                stamp = allocation.stamps.get(group)
                size = _enlarge_size(stored_size, stamp.size if stamp else None)
            instances[index] = replace(
                instance, size=size, border=border if size == stored_size else instance.border
            )
            if transform and location and _enlarge_size(stored_size, size) == stored_size:
                cells.front[index] = location
                if back := transform.back_transform:
                    cells.back[index] = locate_cell(back, self.stored.sizes)[0]
        return BakePreparation(scene_geometry, instances, len(unwrapped), [], warnings), cells

    def merge_metadata(self, traced: BakeMetadata) -> BakeMetadata:
        """Return the stored metadata with the atlases and the transforms of `traced`."""
        names = {obj.name_full for obj in self._objects} | set(self._previous_names.values())
        traced_transforms = {transform.name: transform for transform in traced.transforms}
        transforms = [
            traced_transforms.pop(transform.name, transform)
            for transform in self.stored.transforms
            if transform.name in traced_transforms
            or (not self._is_complete and names.isdisjoint([transform.object, transform.instancer]))
        ]
        return replace(
            self.stored,
            sizes=traced.sizes,
            transforms=[*transforms, *traced_transforms.values()],
            stationary_lights=traced.stationary_lights
            if self._is_complete
            else self.stored.stationary_lights,
        )

    def list_skipped_object_warnings(self, merged: BakeMetadata) -> list[str]:
        """Return the stored bake's warnings about objects that still have no lightmap in `merged`."""
        baked_names = {transform.name for transform in merged.transforms}
        return [
            warning
            for warning in (self.stored.report.warnings if self.stored.report else ())
            if NO_LIGHTMAP_SUFFIX in warning and warning.partition(NO_LIGHTMAP_SUFFIX)[0] not in baked_names
        ]

    def update_fingerprints(self, metadata: BakeMetadata, before: BakeMetadata, current: Fingerprint) -> None:
        """Set the fingerprints of `metadata`. `before` is the stored bake in the view of `current`."""
        labels = set(map(get_object_label, self._objects & self.traced_objects)) & current.keys()
        updated = {label: current[label] for label in labels}
        changes = set(find_changed_labels(before.fingerprint, current))
        if metadata.mode != "ao":  # Only in that mode does a setting, the distance, change the light itself.
            changes.discard(SETTINGS_LABEL)
        if self._is_complete:
            metadata.fingerprint = current | {SETTINGS_LABEL: before.fingerprint.get(SETTINGS_LABEL, "")}
        else:
            # The others keep the old shadows of these objects, and these have seen the other changes.
            metadata.fingerprint = (
                before.fingerprint | updated | ({ADJACENT_LIGHT_LABEL: ""} if changes else {})
            )
        metadata.probe_fingerprint = probes = before.probe_fingerprint
        if "World" in probes and not updated.items() <= probes.items():
            metadata.probe_fingerprint = probes | updated | {ADJACENT_LIGHT_LABEL: ""}

    def _add_cell_users(self, baked_objects: Mapping[str, list[bpy.types.Object]]) -> None:
        """Also trace the objects that show a cell that is replaced: separated faces, or an old namesake."""
        transforms = {
            transform.object: transform for transform in self.stored.transforms if not transform.instancer
        }
        added = self._objects
        while added := {
            user
            for obj in added
            if (transform := transforms.get(obj.name_full))
            for user in baked_objects.get(obj.name_full, ())
            if user not in self._objects and is_at_location(transform, user.matrix_world)
        }:
            self._objects |= added

    def _select_groups(self, instance_groups: Iterable[InstanceGroup]) -> list[InstanceGroup]:
        return [
            group
            for group in instance_groups
            if group.receives_lightmap and not self._objects.isdisjoint([group.object, group.owner])
        ]


def _enlarge_size(size: Size, min_size: Size | None) -> Size:
    return (max(size[0], min_size[0]), max(size[1], min_size[1])) if min_size else size
