"""Show a mesh object as a fog volume without modifying its mesh, and restore it."""

import bpy
import bmesh
import numpy as np
from numpy.typing import NDArray

from ...shaders.fog.volume import ROLE
from ...shaders.graph.roles import get_role, set_role
from ..blender.migrations import OutdatedData
from ..materials.overrides import add_overrides, restore_overrides

#: On the object: `slots` ({index: {link, material}}) and, if a copy replaced it, `mesh`.
_RECORD_KEY = "cubelight_before_volume"
#: EEVEE's viewport skips an object that is displayed as bounds or wires.
_DISPLAY_SETTINGS = {"display_type": "TEXTURED"}


def convert_to_volume(obj: bpy.types.Object, material: bpy.types.Material) -> None:
    """Link `material` to the object in every slot. The mesh is copied only if it must change."""
    record: dict[str, dict[str, object]] = {"slots": {}}
    if copy := _create_volume_mesh(obj.data):
        record["mesh"], obj.data = obj.data, copy
    for index, slot in enumerate(obj.material_slots):
        previous = record["slots"][str(index)] = {"link": slot.link}
        slot.link = "OBJECT"
        if slot.material:
            previous["material"] = slot.material
        slot.material = material
    set_role(obj, ROLE)[_RECORD_KEY] = record
    add_overrides(obj, _DISPLAY_SETTINGS)


def migrate_volume_display(data: OutdatedData) -> None:
    """Schema 2 to 3: fog volumes were displayed as bounds or wires."""
    for obj in data.datablocks:
        if (
            isinstance(obj, bpy.types.Object)
            and get_role(obj) == ROLE
            and obj.display_type in ("BOUNDS", "WIRE")
        ):
            if _RECORD_KEY in obj:
                add_overrides(obj, _DISPLAY_SETTINGS)
            else:
                obj.show_bounds, obj.display_type = obj.display_type == "BOUNDS", "TEXTURED"


def restore_mesh_object(obj: bpy.types.Object) -> None:
    """Undo `convert_to_volume`. A copy of the mesh stays if the user has edited it."""
    record = obj.get(_RECORD_KEY, {})
    for index, slot in enumerate(obj.material_slots):
        if get_role(slot.material) == ROLE:
            previous = record.get("slots", {}).get(str(index), {})
            slot.material = previous.get("material")
            slot.link = previous.get("link", "DATA")
    if (original := record.get("mesh")) and not _is_edited(copy := obj.data, original):
        obj.data = original
        if not copy.users:
            bpy.data.meshes.remove(copy)
    elif original and not original.materials and obj.data.materials[:] == [None] and obj.data.users == 1:
        obj.data.materials.clear()
    restore_overrides(obj)
    for key in (_RECORD_KEY, "cubelight_role", "cubelight_schema"):
        obj.pop(key, None)


def _create_volume_mesh(mesh: bpy.types.Mesh) -> bpy.types.Mesh | None:
    """Return a copy with a material slot and outward normals, or None if `mesh` has both.

    Renderers distinguish inside from outside by the normals.
    """
    builder = bmesh.new()
    builder.from_mesh(mesh)
    bmesh.ops.recalc_face_normals(builder, faces=builder.faces)
    copy = mesh.copy()
    builder.to_mesh(copy)
    builder.free()
    if mesh.materials and np.array_equal(_read_corner_vertices(mesh), _read_corner_vertices(copy)):
        bpy.data.meshes.remove(copy)
        return None
    if not copy.materials:
        copy.materials.append(None)
    return copy


def _read_corner_vertices(mesh: bpy.types.Mesh) -> NDArray[np.int32]:
    vertices = np.empty(len(mesh.loops), np.int32)
    mesh.loops.foreach_get("vertex_index", vertices)
    return vertices


def _is_edited(copy: bpy.types.Mesh, original: bpy.types.Mesh) -> bool:
    if not (expected := _create_volume_mesh(original)):
        return True
    is_same = copy.unit_test_compare(mesh=expected) == "Same" and copy.materials[:] == expected.materials[:]
    bpy.data.meshes.remove(expected)
    return not is_same
