"""Carry the lightmap UVs that another process generated in a copy of the file over to the original."""

import json
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import bpy
import numpy as np

from ...shaders.graph.roles import get_role
from ..blender.accessors import get_lightmap_properties
from ..blender.cleanup import CleanupStack
from ..core.arrays import Floats
from ..core.hashing import hash_json
from ..scene.traversal import read_uvs
from .storage import (
    BAKE_STAMP_KEY,
    STAMP_KEY,
    add_uv_modifier,
    compute_uv_checksum,
    get_uv_modifiers,
    read_uv_modifier,
    set_stamp_values,
    store_on_mesh,
)

_CHANGES_FILE, _ARRAYS_FILE = "uv_changes.json", "uv_changes.npz"


class UvSnapshot:
    """Create it in the copy, before UVs are generated."""

    def __init__(self) -> None:
        self._meshes = {
            mesh: (_hash_mesh(mesh), _list_uv_checksums(mesh)) for mesh in bpy.data.meshes if not mesh.library
        }
        self._objects = {
            obj: (_hash_object(obj), _list_uv_groups(obj))
            for obj in bpy.data.objects
            if not (obj.library or get_role(obj))
        }

    def write_changes(self, directory: Path) -> None:
        """Write the differences from the snapshot for `apply_uv_changes`."""
        arrays: list[Floats] = []

        def add_array(uvs: Floats) -> str:
            arrays.append(uvs)
            return f"arr_{len(arrays) - 1}"

        meshes, objects = {}, {}
        for mesh in self._meshes.keys() & set(bpy.data.meshes):
            digest, previous_checksums = self._meshes[mesh]
            if (checksums := _list_uv_checksums(mesh)) != previous_checksums:
                maps = (
                    (channel, read_uvs(mesh, name))
                    for channel, (name, checksum) in enumerate(checksums.items())
                    if checksum != previous_checksums.get(name)
                )
                # `store_on_mesh` adds the maps of zeros that precede a channel.
                if changed_maps := [(channel, add_array(uvs)) for channel, uvs in maps if uvs.any()]:
                    meshes[mesh.name_full] = {
                        "digest": digest,
                        "maps": changed_maps,
                        "stamps": _read_stamps(mesh),
                    }
        for obj, (digest, previous_groups) in self._objects.items():
            if _hash_object(obj) == digest and _list_uv_groups(obj) == previous_groups:
                continue
            objects[obj.name_full] = change = {
                "digest": digest,
                "channel": get_lightmap_properties(obj).uv_channel,
            }
            if obj.data in self._meshes:
                change["mesh_digest"] = self._meshes[obj.data][0]
            for modifier in get_uv_modifiers(obj):
                if modifier.node_group.session_uid not in previous_groups:
                    uvs, names = read_uv_modifier(modifier)
                    stamps = _read_stamps(modifier.node_group)
                    change["modifier"] = {"uvs": add_array(uvs), "names": names, "stamps": stamps}
        np.savez(directory / _ARRAYS_FILE, *arrays)
        (directory / _CHANGES_FILE).write_text(
            json.dumps({"meshes": meshes, "objects": objects}), encoding="utf-8"
        )


def apply_uv_changes(
    rollback: CleanupStack,
    directory: Path,
    meshes: Mapping[str, bpy.types.Mesh],
    objects: Mapping[str, bpy.types.Object],
) -> set[bpy.types.Object]:
    """Apply the changes to `meshes` and `objects`, which are by their full names in the copy.

    What the user has edited since the copy is left alone. Return the objects that lack their UVs as a result.
    """
    changes = json.loads((directory / _CHANGES_FILE).read_text(encoding="utf-8"))
    skipped_objects, skipped_meshes = set(), set()
    # Before any mesh changes.
    for name in changes["objects"].keys() & objects.keys():
        change, obj = changes["objects"][name], objects[name]
        mesh_digest = _hash_mesh(obj.data) if obj.type == "MESH" and "mesh_digest" in change else None
        if (_hash_object(obj), mesh_digest) != (change["digest"], change.get("mesh_digest")):
            skipped_objects.add(obj)
    with np.load(directory / _ARRAYS_FILE) as arrays:
        for name in changes["meshes"].keys() & meshes.keys():
            change, mesh = changes["meshes"][name], meshes[name]
            if _hash_mesh(mesh) != change["digest"]:
                skipped_meshes.add(mesh)
                continue
            for channel, key in change["maps"]:
                store_on_mesh(rollback, mesh, channel, arrays[key])
            _write_stamps(rollback, mesh, change["stamps"])
        for name, change in changes["objects"].items():
            if name not in objects or (obj := objects[name]) in skipped_objects:
                continue
            rollback.override_attributes(get_lightmap_properties(obj), uv_channel=change["channel"])
            if added := change.get("modifier"):
                for previous in get_uv_modifiers(obj):
                    rollback.override_attributes(previous, show_render=False, show_viewport=False)
                modifier = add_uv_modifier(rollback, obj, arrays[added["uvs"]], added["names"])
                _write_stamps(rollback, modifier.node_group, added["stamps"])
    return skipped_objects | {obj for obj in objects.values() if obj.data in skipped_meshes}


def _hash_mesh(mesh: bpy.types.Mesh) -> str:
    """Hash what generated UVs depend on or replace. They stay valid if vertices only move."""
    corners = np.empty(len(mesh.loops), np.int32)
    if len(corners):
        mesh.attributes[".corner_vert"].data.foreach_get("value", corners)
    return hash_json([zlib.crc32(corners.data), len(mesh.polygons), list(_list_uv_checksums(mesh).items())])


def _hash_object(obj: bpy.types.Object) -> str:
    return hash_json([get_lightmap_properties(obj).uv_channel, [modifier.type for modifier in obj.modifiers]])


def _list_uv_checksums(mesh: bpy.types.Mesh) -> dict[str, int]:
    return {name: compute_uv_checksum(mesh, name) for name in mesh.uv_layers.keys()}  # noqa: SIM118


def _list_uv_groups(obj: bpy.types.Object) -> list[int]:
    return [modifier.node_group.session_uid for modifier in get_uv_modifiers(obj)]


def _read_stamps(storage: bpy.types.ID) -> dict[str, Any]:
    return {key: storage[key].to_dict() for key in (STAMP_KEY, BAKE_STAMP_KEY) if key in storage}


def _write_stamps(rollback: CleanupStack, storage: bpy.types.ID, stamps: Mapping[str, Any]) -> None:
    for key, values in stamps.items():
        set_stamp_values(rollback, storage, key, values)
