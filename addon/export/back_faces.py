"""Split two-sided faces into single-sided fronts and reversed backs, so each side has its own lightmap."""

from dataclasses import dataclass
from itertools import compress

import bpy
import bmesh
import numpy as np

from ..blender.compat import set_corner_normals
from ..core.arrays import Indices, Mask

_NORMAL_ATTRIBUTE = "cubelight_back_normal"
#: The gap between the sides, as a fraction of the largest coordinate. Path tracers cull no faces, and would
#: hit either of two coincident ones.
_RELATIVE_GAP = 2.0**-15


@dataclass(frozen=True)
class MeshSide:
    #: A new mesh without material slots, which the caller removes.
    mesh: bpy.types.Mesh
    #: For each material index of `mesh`: the slot of the source mesh.
    source_slots: list[int]
    single_sided_slots: frozenset[int]


def split_sides(source: bpy.types.Mesh, is_two_sided: Mask, slot_count: int) -> tuple[MeshSide, MeshSide]:
    """Return a copy of `source`, and a mesh of the reversed faces in (faces,) `is_two_sided`."""
    slots = np.empty(len(source.polygons), np.int32)
    source.polygons.foreach_get("material_index", slots)
    keys = 2 * slots.clip(0, max(slot_count - 1, 0)) + is_two_sided
    return (
        _assign_slots(source.copy(), keys),
        _assign_slots(_create_reversed_mesh(source, is_two_sided), keys[is_two_sided]),
    )


def _assign_slots(mesh: bpy.types.Mesh, keys: Indices) -> MeshSide:
    """`keys` has for each face twice its source slot, plus 1 if it is single-sided."""
    slot_keys, slots = np.unique(keys, return_inverse=True)
    mesh.materials.clear()
    mesh.polygons.foreach_set("material_index", slots.astype(np.int32))
    return MeshSide(mesh, (slot_keys // 2).tolist(), frozenset(np.flatnonzero(slot_keys % 2).tolist()))


def _create_reversed_mesh(source: bpy.types.Mesh, is_kept: Mask) -> bpy.types.Mesh:
    mesh, normals = source.copy(), np.empty(3 * len(source.loops), np.float32)
    mesh.name = f"{source.name} (back)"
    source.corner_normals.foreach_get("vector", normals)
    # As an attribute, the normals follow their corners through the deletion and the reversal.
    mesh.attributes.new(_NORMAL_ATTRIBUTE, "FLOAT_VECTOR", "CORNER").data.foreach_set("vector", -normals)
    if custom_normals := mesh.attributes.get("custom_normal"):
        mesh.attributes.remove(custom_normals)
    editable = bmesh.new()
    editable.from_mesh(mesh)
    bmesh.ops.delete(editable, geom=list(compress(editable.faces, ~is_kept)), context="FACES")
    editable.to_mesh(mesh)
    editable.free()
    mesh.flip_normals()
    _offset_vertices(mesh)
    normals = np.empty((len(mesh.loops), 3), np.float32)
    mesh.attributes[_NORMAL_ATTRIBUTE].data.foreach_get("vector", normals.ravel())
    mesh.attributes.remove(mesh.attributes[_NORMAL_ATTRIBUTE])
    set_corner_normals(mesh, normals)
    return mesh


def _offset_vertices(mesh: bpy.types.Mesh) -> None:
    positions, normals = np.empty((2, 3 * len(mesh.vertices)), np.float32)
    mesh.attributes["position"].data.foreach_get("vector", positions)
    mesh.vertex_normals.foreach_get("vector", normals)
    positions += normals * (np.abs(positions).max(initial=0) * _RELATIVE_GAP)
    mesh.attributes["position"].data.foreach_set("vector", positions)
    mesh.update()
