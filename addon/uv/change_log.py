"""Log the UV maps, modifiers and settings that a bake adds to each mesh and object, for Clear to revert.

A UV map or setting that the user has since edited or referenced is not reverted.
"""

import json
from typing import Any

import bpy

from ...shaders.graph.roles import get_role
from ..blender.accessors import get_lightmap_properties
from ..scene.traversal import read_uvs
from .storage import (
    BAKE_STAMP_KEY,
    STAMP_KEY,
    compute_uv_checksum,
    get_uv_modifiers,
    is_uv_map_referenced,
    read_layout_stamp,
    remove_replaced_modifiers,
    remove_uv_modifier,
)

_LOG_KEY = "cubelight_bake_added"
_LOGGED_SETTINGS = ("resolution", "uv_channel")


class UvChangeLog:
    """Snapshots the meshes and objects when it is created, which must be before UVs are generated."""

    def __init__(self) -> None:
        self._uv_map_names = {mesh: mesh.uv_layers.keys() for mesh in bpy.data.meshes if not mesh.library}
        self._object_states = {
            obj: _get_object_state(obj) for obj in bpy.data.objects if not (obj.library or get_role(obj))
        }

    def commit(self) -> None:
        """Store the differences from the snapshot. Call this only after the bake has succeeded."""
        for mesh, previous in self._uv_map_names.items():
            if mesh.uv_layers.keys() != previous or _LOG_KEY in mesh:
                _log_uv_maps(mesh, previous)
        for obj, previous in self._object_states.items():
            if (current := _get_object_state(obj)) != previous:
                previous_log = _read_log(obj)
                changes = {
                    key: [previous[key], current[key]] for key in current if current[key] != previous[key]
                }
                for key in changes.keys() & previous_log.keys():
                    if previous_log[key][1] == previous[key]:
                        changes[key][0] = previous_log[key][0]
                if current["modifiers"] != previous["modifiers"]:
                    remove_replaced_modifiers([obj])
                    changes["modifiers"][1] = len(get_uv_modifiers(obj))
                obj[_LOG_KEY] = json.dumps(previous_log | changes)


def revert_changes(excluded_objects: set[bpy.types.Object]) -> None:
    """Revert the logged changes, except on `excluded_objects` and their meshes."""
    users: dict[bpy.types.ID, list[bpy.types.Object]] = {}
    for obj in bpy.data.objects:
        users.setdefault(obj.data, []).append(obj)
    unrestored_meshes = set()
    for mesh in bpy.data.meshes:
        if _LOG_KEY in mesh and not mesh.library and excluded_objects.isdisjoint(users.get(mesh, ())):
            if not _restore_uv_maps(mesh, users.get(mesh, [])):
                unrestored_meshes.add(mesh)
            del mesh[_LOG_KEY]
            mesh.pop(BAKE_STAMP_KEY, None)
    for obj in [
        obj for obj in bpy.data.objects if _LOG_KEY in obj and not obj.library and obj not in excluded_objects
    ]:
        log, settings = _read_log(obj), get_lightmap_properties(obj)
        del obj[_LOG_KEY]
        for key in _LOGGED_SETTINGS:
            if key in log and getattr(settings, key) == log[key][1] and obj.data not in unrestored_meshes:
                setattr(settings, key, log[key][0])
        if "modifiers" in log and log["modifiers"][0] == 0:
            for modifier in get_uv_modifiers(obj):
                remove_uv_modifier(obj, modifier)


def _get_object_state(obj: bpy.types.Object) -> dict[str, int]:
    settings = {key: getattr(get_lightmap_properties(obj), key) for key in _LOGGED_SETTINGS}
    return settings | {"modifiers": len(get_uv_modifiers(obj))}


def _read_log(owner: bpy.types.ID) -> dict[str, Any]:
    return json.loads(owner.get(_LOG_KEY, "{}"))


def _log_uv_maps(mesh: bpy.types.Mesh, previous: list[str]) -> None:
    """Log each new map's checksum. `displaced` names a user's map that release 0.1 renamed to add ours."""
    log = _read_log(mesh)
    for index, name in enumerate(mesh.uv_layers.keys()):
        if name not in previous:
            log[name] = {"checksum": compute_uv_checksum(mesh, name), "displaced": None}
        elif name in log and STAMP_KEY not in mesh and read_layout_stamp(mesh, index):
            log[name]["checksum"] = compute_uv_checksum(mesh, name)  # The layout may have been regenerated.
    mesh[_LOG_KEY] = json.dumps(log)


def _restore_uv_maps(mesh: bpy.types.Mesh, users: list[bpy.types.Object]) -> bool:
    layers = mesh.uv_layers
    log = {name: entry for name, entry in _read_log(mesh).items() if name in layers}
    removed_names = [
        entry["displaced"] if (entry["displaced"] or "") in layers else name for name, entry in log.items()
    ]
    if min(map(layers.find, removed_names), default=len(layers)) < len(layers) - len(removed_names):
        return False  # Removal would shift the channel of a later user map.
    for name, entry in log.items():
        is_referenced = not layers[name].active_render and is_uv_map_referenced(
            mesh, layers.find(name), users
        )
        if is_referenced or compute_uv_checksum(mesh, name) != entry["checksum"]:
            return False
    for name, entry in log.items():
        if (displaced := entry["displaced"]) and displaced in layers:
            layers[name].uv.foreach_set("vector", read_uvs(mesh, displaced).ravel())
            if layers[displaced].active_render:
                layers[name].active_render = True
            layers.remove(layers[displaced])
            layers[name].name = displaced
        else:
            layers.remove(layers[name])
    mesh.update_tag()
    return True
