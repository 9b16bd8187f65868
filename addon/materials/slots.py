"""Override one object's material slot with a private material for an effect, and restore the original.

The private material is linked to the object, so the mesh and its other users do not change. It stores
the original and the roles of its effects, so the override survives saving, appending and duplicating.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cache
from typing import TypeAlias

import bpy
import numpy as np
from numpy.typing import NDArray

from ...shaders.graph.builder import iter_nested_nodes, uses_nodes
from ...shaders.graph.roles import Role, filter_by_role, get_role, set_role
from ..errors import CubelightError
from .default_material import add_slot, create_default_material, remove_added_slots, replace_with_flat_shader
from .synchronization import RECORD_KEY, Digests, compute_digests, is_private_material_edited, store_digests

ROLE = Role.PRIVATE_MATERIAL
#: The role of the material that fog assigns to a surface with none.
NO_MATERIAL = Role.NO_MATERIAL

#: Private materials by what they replace: the material, the slot's link and the object's hidden material.
SharedCopies: TypeAlias = dict[
    tuple[bpy.types.Material | None, str, bpy.types.Material | None], bpy.types.Material
]
DigestReader: TypeAlias = Callable[[bpy.types.Material], Digests]


@dataclass
class ReleasedMaterials:
    #: Private materials that stay in their slots for other effects or user edits. They still have the layer.
    kept: list[bpy.types.Material] = field(default_factory=list)
    #: The originals that are back in their slots.
    restored: list[bpy.types.Material] = field(default_factory=list)
    #: The private materials that those replace.
    discarded: set[bpy.types.Material] = field(default_factory=set)


def is_editable(datablock: bpy.types.ID) -> bool:
    return not (datablock.library or datablock.override_library)


def supports_materials(obj: bpy.types.Object) -> bool:
    return obj.type in ("MESH", "CURVE", "SURFACE", "FONT", "META", "CURVES", "POINTCLOUD")


def get_slot_indices(obj: bpy.types.Object) -> range:
    """Return all slot indices, including the slot that an override adds to an object with none."""
    return range(max(1, len(obj.material_slots)))


def is_overridable(obj: bpy.types.Object) -> bool:
    """A library override can change its slots, but not add one to a linked mesh."""
    return supports_materials(obj) and not obj.library and bool(obj.material_slots or is_editable(obj.data))


def check_overridable(obj: bpy.types.Object) -> None:
    """Raise CubelightError if the slots of `obj` cannot be overridden. Call it before any change."""
    if not supports_materials(obj):
        raise CubelightError(f"{obj.name} has no surface: an object of type {obj.type} cannot have an effect")
    if not is_overridable(obj):
        raise CubelightError(f"{obj.name} is linked from another file: make it local first")


def check_effect_visible(obj: bpy.types.Object) -> None:
    """Run `check_overridable`, and also raise if geometry nodes replace every material of `obj`."""
    check_overridable(obj)
    trees = [
        modifier.node_group for modifier in obj.modifiers if modifier.type == "NODES" and modifier.show_render
    ]
    setters = (node for tree in trees for node in iter_nested_nodes(tree) if node.type == "SET_MATERIAL")
    if obj.type == "MESH" and obj.mode != "EDIT" and any(setters):
        evaluated = obj.evaluated_get(bpy.context.evaluated_depsgraph_get())
        used = np.unique(read_face_slot_indices(evaluated.data, len(evaluated.material_slots))).tolist()
        slot_materials = [slot.material for slot in obj.material_slots] or [None]
        evaluated_materials = [
            slot.material and slot.material.original for slot in evaluated.material_slots
        ] or [None]
        if not any(
            index < len(slot_materials) and slot_materials[index] == evaluated_materials[index]
            for index in used
        ):
            raise CubelightError(
                f"Geometry nodes set the material of {obj.name}: assign that material to its first slot"
            )


def read_face_slot_indices(mesh: bpy.types.Mesh, slot_count: int) -> NDArray[np.int32]:
    indices = np.zeros(len(mesh.polygons), np.int32)
    if stored := mesh.attributes.get("material_index"):
        indices = np.zeros(len(stored.data), np.int32)  # In Edit Mode it is empty.
        stored.data.foreach_get("value", indices)
    return indices.clip(0, max(slot_count - 1, 0))


def get_effect_roles(material: bpy.types.Material | None) -> list[str]:
    """Return the roles of the effects that use a private material, or [] for any other material."""
    return list(material[RECORD_KEY]["roles"].keys()) if material and get_role(material) == ROLE else []


def get_overridden_slots(obj: bpy.types.Object, role: Role) -> list[int]:
    """Return the indices of the slots of `obj` that the effect `role` overrides."""
    return [index for index, slot in enumerate(obj.material_slots) if role in get_effect_roles(slot.material)]


def find_original_material(material: bpy.types.Material) -> bpy.types.Material | None:
    """Return the material that a private material replaced, or None for an empty slot."""
    return material.get(RECORD_KEY, {}).get("original")


def is_empty_slot_override(material: bpy.types.Material) -> bool:
    return not (original := find_original_material(material)) or get_role(original) == NO_MATERIAL


def acquire_material_override(
    obj: bpy.types.Object, index: int, role: Role, get_digests: DigestReader = compute_digests
) -> bpy.types.Material:
    """Return a single-user node material for slot `index`, acquired for `role`. Idempotent.

    Call it before every change, because duplicating an object shares its material again.
    `get_digests` lets a batch cache the digests of the originals.
    """
    slot = _get_or_create_slot(obj, index)
    if get_role(slot.material) != ROLE:
        _replace_material(obj, slot, {}, get_digests)
    elif slot.link == "DATA" or not is_editable(slot.material) or slot.material.users > 1:
        copy = _copy_as_local(slot.material)
        if slot.link == "DATA":  # Joined or linked from another object, whose slot the record describes.
            copy[RECORD_KEY]["link"] = "DATA"
            copy[RECORD_KEY].pop("object_material", None)
        slot.link, slot.material = "OBJECT", copy
    slot.material[RECORD_KEY]["roles"][role] = True
    return slot.material


def acquire_shared_override(
    obj: bpy.types.Object, index: int, role: Role, copies: SharedCopies
) -> bpy.types.Material:
    """Acquire an override for a scene-wide effect: slots with one material share an entry of `copies`."""
    slot = _get_or_create_slot(obj, index)
    if get_role(slot.material) == ROLE:
        return acquire_material_override(obj, index, role)
    _replace_material(obj, slot, copies, compute_digests)
    slot.material[RECORD_KEY]["roles"][role] = True
    return slot.material


def collect_shared_copies(role: Role) -> SharedCopies:
    """Return the private materials of previous `acquire_shared_override` calls: the most used of each."""
    private_materials = sorted(
        filter(is_editable, filter_by_role(bpy.data.materials, ROLE)), key=lambda private: private.users
    )
    records = {
        private: private[RECORD_KEY] for private in private_materials if get_effect_roles(private) == [role]
    }
    return {
        (record.get("original"), record["link"], record.get("object_material")): private
        for private, record in records.items()
    }


def release_material_overrides(
    targets: Iterable[tuple[bpy.types.Object, int]], role: Role
) -> ReleasedMaterials:
    """Release `(object, slot index)` pairs from `role`. Releasing the last effect restores the original."""
    released, meshes, released_slots = ReleasedMaterials(), set(), []
    is_edited = cache(lambda private: private.use_fake_user or is_private_material_edited(private))
    for obj, index in targets:
        slot = obj.material_slots[index] if index < len(obj.material_slots) else None
        if slot is None or role not in (roles := get_effect_roles(slot.material)):
            continue
        check_overridable(obj)
        released_slots.append((obj, index))
        if roles == [role] and not is_edited(slot.material):
            released.discarded |= _restore_original(obj, slot)
            released.restored += filter(None, [slot.material])
            meshes.add(obj.data)
        else:
            released.kept.append(private := acquire_material_override(obj, index, role))
            del private[RECORD_KEY]["roles"][role]
            for key in ("cubelight_role", "cubelight_schema", RECORD_KEY) if roles == [role] else ():
                del private[key]
    released.discarded |= _restore_hidden_materials(released_slots)
    remove_added_slots(meshes)
    return released


def inherit_private_materials(part: bpy.types.Object, source: bpy.types.Object) -> None:
    """Restore the private materials of `source` in `part`, which Separate replaces with mesh materials."""
    slot_pairs = zip(part.material_slots, source.material_slots, strict=False)
    for index, (slot, source_slot) in enumerate(slot_pairs):
        is_refilled = slot.link == "OBJECT" and slot.material == source.data.materials[index]
        if is_refilled and source_slot.link == "OBJECT" and get_effect_roles(source_slot.material):
            slot.material = source_slot.material


def remove_unused_datablocks(datablocks: Iterable[bpy.types.ID | None]) -> None:
    """Remove those of `datablocks` that have a role and no users, then their unused groups and images."""
    pending = {datablock for datablock in datablocks if datablock and get_role(datablock)}
    # Not `ID.users`: Blender 4.2 counts too many after a material is copied.
    while pending and (
        unused := {
            datablock
            for datablock, users in bpy.data.user_map(subset=pending).items()
            if not (users - {datablock} or datablock.use_fake_user)
        }
    ):
        dependencies = {used for owner in unused for used in _get_dependencies(owner) if get_role(used)}
        pending = (pending | dependencies) - unused
        bpy.data.batch_remove(unused)


def _get_dependencies(owner: bpy.types.ID) -> list[bpy.types.ID | None]:
    nodes = getattr(getattr(owner, "node_tree", owner), "nodes", ())
    return [getattr(tree_node, name, None) for tree_node in nodes for name in ("node_tree", "image")]


def _get_or_create_slot(obj: bpy.types.Object, index: int) -> bpy.types.MaterialSlot:
    check_overridable(obj)
    if not obj.material_slots:
        add_slot(obj.data)
    return obj.material_slots[index]


def _copy_as_local(material: bpy.types.Material) -> bpy.types.Material:
    copy = material.copy()
    copy = copy.make_local(clear_liboverride=True) if copy.override_library else copy
    copy.use_fake_user = False
    return copy


def _replace_material(
    obj: bpy.types.Object, slot: bpy.types.MaterialSlot, copies: SharedCopies, get_digests: DigestReader
) -> None:
    original, link = slot.material, slot.link
    slot.link = "OBJECT"
    # A slot linked to the mesh can also have an inactive object-level material.
    if (key := (original, link, slot.material)) not in copies:
        name = f"{original.name if original else 'Material'} ({obj.name})"
        private = copies[key] = _copy_as_local(original) if original else create_default_material(name)
        private.name = name
        if not uses_nodes(private):
            replace_with_flat_shader(private)
        record = {"roles": {}, "link": link, "original": original, "object_material": slot.material}
        set_role(private, ROLE)[RECORD_KEY] = {
            name: value for name, value in record.items() if value is not None
        }
        store_digests(private, get_digests(original if original and uses_nodes(original) else private))
    slot.material = copies[key]


def _restore_hidden_materials(targets: Iterable[tuple[bpy.types.Object, int]]) -> set[bpy.types.Material]:
    """Join copies private materials into the mesh. Replace those that no object shows, and return them."""
    hidden = {
        (obj.data, index): private
        for obj, index in targets
        if is_editable(obj.data)
        and get_effect_roles(private := obj.data.materials[index])
        and (visible := obj.material_slots[index].material) != private
        and (
            not is_private_material_edited(private)
            or (visible and compute_digests(visible) == compute_digests(private))
        )
    }
    for obj in bpy.data.objects if hidden else ():
        for index, slot in enumerate(obj.material_slots):
            if slot.link == "DATA":
                hidden.pop((obj.data, index), None)
    for (data, index), private in hidden.items():
        data.materials[index] = find_original_material(private)
    return set(hidden.values())


def _restore_original(obj: bpy.types.Object, slot: bpy.types.MaterialSlot) -> set[bpy.types.Material]:
    """Return the private materials that the slot no longer uses."""
    private = slot.material
    if slot.link == "DATA":  # Join moves the private materials of other objects into the mesh.
        slot.link = "DATA" if obj.data.users == 1 and is_editable(obj.data) else "OBJECT"
        slot.material = find_original_material(private)
        return {private}
    slot.material = private[RECORD_KEY].get("object_material")
    slot.link = private[RECORD_KEY]["link"]
    return {private} | (
        _restore_original(obj, slot) if slot.link == "DATA" and get_effect_roles(slot.material) else set()
    )
