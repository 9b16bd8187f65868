"""Move selected faces to separate material slots, and merge those slots again."""

import bpy
import numpy as np
from numpy.typing import NDArray

from ..materials.default_material import add_slot, remove_added_slots
from ..materials.slots import get_effect_roles, read_face_slot_indices, remove_unused_datablocks

#: On a mirror's material: the index of the slot that its faces were split from.
ORIGIN_KEY = "cubelight_mirror_origin"
#: On a mesh that had no material indices before its first split.
_ADDED_INDICES_KEY = "cubelight_added_indices"


def get_selected_face_mask(mesh: bpy.types.Mesh) -> NDArray[np.bool_]:
    face_mask = np.empty(len(mesh.polygons), np.bool_)
    mesh.polygons.foreach_get("select", face_mask)
    return face_mask


def split_slots(obj: bpy.types.Object, face_mask: NDArray[np.bool_]) -> dict[int, int | None]:
    """Return {index of a slot with only the faces of `face_mask`: index it was split from, or None}."""
    mesh = obj.data
    indices = read_face_slot_indices(mesh, len(obj.material_slots))
    origins: dict[int, int | None] = {}
    for origin in np.unique(indices[face_mask]).tolist():
        if face_mask[indices == origin].all():
            origins[origin] = None
            continue
        if "material_index" not in mesh.attributes:
            mesh[_ADDED_INDICES_KEY] = True
        if not mesh.materials:
            add_slot(mesh)
        mesh.materials.append(mesh.materials[origin])
        for user in _find_mesh_users(mesh):
            source_slot, new_slot = user.material_slots[origin], user.material_slots[-1]
            new_slot.link = source_slot.link
            new_slot.material = source_slot.material
        indices[face_mask & (indices == origin)] = len(mesh.materials) - 1
        origins[len(mesh.materials) - 1] = origin
        _set_material_indices(mesh, indices)
    return origins


def merge_slot(obj: bpy.types.Object, index: int, origin: int) -> None:
    """Merge slot `index` into `origin`, unless another user has a mirror in it or no equal slot remains."""
    mesh, mesh_users = obj.data, _find_mesh_users(obj.data)
    equivalent_indices = [
        other for other, material in enumerate(mesh.materials) if material == mesh.materials[index]
    ]
    equivalent_indices.remove(index)
    slot_materials = [user.material_slots[index].material for user in mesh_users]
    if not equivalent_indices or any("mirror" in get_effect_roles(material) for material in slot_materials):
        return
    indices = read_face_slot_indices(mesh, len(mesh.materials))
    indices[indices == index] = origin if origin in equivalent_indices else equivalent_indices[0]
    _set_material_indices(mesh, indices)
    active_index, obj.active_material_index = obj.active_material_index, index
    with bpy.context.temp_override(object=obj):
        bpy.ops.object.material_slot_remove()  # Unlike `materials.pop`, it shifts object-linked slots too.
    obj.active_material_index = active_index - (active_index >= index)
    remove_unused_datablocks(slot_materials)
    remove_added_slots([mesh])
    if not indices.any() and mesh.pop(_ADDED_INDICES_KEY, False) and "material_index" in mesh.attributes:
        mesh.attributes.remove(mesh.attributes["material_index"])


def _find_mesh_users(mesh: bpy.types.Mesh) -> list[bpy.types.Object]:
    return [obj for obj in bpy.data.objects if obj.data == mesh]


def _set_material_indices(mesh: bpy.types.Mesh, indices: NDArray[np.int32]) -> None:
    mesh.polygons.foreach_set("material_index", indices)
    mesh.update()
