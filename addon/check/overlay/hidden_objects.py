"""Reconcile the viewport's objects with a render's, so that both allocate the same texels."""

from collections.abc import Iterator

import bpy

from ...blender.accessors import get_lightmap_properties
from ...scene.motion import is_static
from ...scene.traversal import InstanceGroup, read_scene_geometry

_SURFACE_TYPES = ("MESH", "CURVE", "FONT", "SURFACE", "META")


class HiddenObjects:
    """The instance groups that render but that the viewport hides. Reading them needs a render evaluation."""

    def __init__(self) -> None:
        self._groups: list[InstanceGroup] = []
        self._state: list[tuple[object, ...]] = []
        #: The `session_uid` of each object that `_groups` refer to.
        self._uids: set[int] = set()
        self._render_order: dict[tuple[int, int], int] = {}

    def invalidate(self, edited_uid: int | None = None) -> None:
        """Make the next `refresh` read again, if `edited_uid` is None or that of a hidden object."""
        if self._groups and (edited_uid is None or edited_uid in self._uids):
            self._state = [()]

    def refresh(self, scene: bpy.types.Scene, view_layer: bpy.types.ViewLayer) -> bool:
        """Reread the hidden objects if they changed, and return whether they did."""
        owners = [
            obj
            for obj in dict.fromkeys(_iterate_rendered_objects(view_layer.layer_collection))
            if not obj.visible_get(view_layer=view_layer)
            and (obj.type in _SURFACE_TYPES or obj.is_instancer)
            and is_static(obj)
        ]
        # A disabled object is not in the depsgraph, so its edits send no update.
        state = [_describe_object(obj) for obj in owners]
        if state == self._state:
            return False
        groups, hidden = read_scene_geometry(scene, view_layer).instance_groups if owners else [], set(owners)
        view_layer.update()  # Flush the evaluation's own updates, so that they do not count as edits.
        self._state, self._groups = state, [group for group in groups if group.owner in hidden]
        self._uids = {uid for group in self._groups for uid in _get_uids(group)}
        self._render_order = {_get_uids(group): index for index, group in enumerate(groups)}
        return True

    def collect_rendered_groups(
        self, viewport_groups: list[InstanceGroup], view_layer: bpy.types.ViewLayer
    ) -> list[InstanceGroup]:
        """Return the `viewport_groups` that render, and the hidden groups of the last `refresh`."""
        rendered = set(_iterate_rendered_objects(view_layer.layer_collection))
        # Objects of a background scene are in the depsgraph, but not in the view layer.
        excluded = set(view_layer.objects) - rendered
        groups = [
            group for group in viewport_groups if not (group.owner.hide_render or group.owner in excluded)
        ]
        if self._uids and not self._uids <= {obj.session_uid for obj in bpy.data.objects}:
            self._groups, self._state, self._uids = [], [], set()
        if not self._groups:
            return groups
        hidden = rendered - {group.owner for group in groups}
        # Linked duplicates share a layout, which allocation detects by the identity of their geometry.
        geometries = {_get_mesh_key(group): group.geometry for group in groups}
        for group in self._groups:
            if group.owner in hidden:
                group.geometry = geometries.get(_get_mesh_key(group), group.geometry)
                groups.append(group)
        return sorted(groups, key=lambda group: self._render_order.get(_get_uids(group), len(groups)))


def _iterate_rendered_objects(layer: bpy.types.LayerCollection) -> Iterator[bpy.types.Object]:
    if not layer.collection.hide_render:
        yield from () if layer.exclude else (obj for obj in layer.collection.objects if not obj.hide_render)
        for child in layer.children:
            yield from _iterate_rendered_objects(child)


def _describe_object(obj: bpy.types.Object) -> tuple[object, ...]:
    settings = get_lightmap_properties(obj)
    return (
        *(obj.session_uid, obj.matrix_basis.copy(), len(getattr(obj.data, "uv_layers", ()))),
        *(settings.resolution, settings.scale, settings.cast_only, settings.uv_channel),
    )


def _get_uids(group: InstanceGroup) -> tuple[int, int]:
    return group.owner.session_uid, group.object.session_uid


def _get_mesh_key(group: InstanceGroup) -> tuple[object, ...]:
    obj = group.object
    return obj if obj.modifiers else obj.data, group.uv_channel, len(group.geometry.triangle_faces)
