"""The materials that carry the Baked and Lighting Only views, and private ones for slots that have none."""

from collections.abc import Iterable

import bpy

from ...shaders.graph.builder import uses_nodes
from ...shaders.graph.roles import Role, get_role
from ...shaders.lightmap.baked_view import LAYER_ROLE
from ..materials import slots
from ..materials.default_material import ADDED_SLOT_KEY
from ..materials.synchronization import RECORD_KEY, is_private_material_edited

_PLACEHOLDER_NAME = "No Material (baked view)"


def can_show_view(material: bpy.types.Material) -> bool:
    """Skies, fog volumes and previews have materials with other roles."""
    if material.is_grease_pencil:
        return False
    return _has_editable_nodes(material) and get_role(material) in (None, slots.ROLE, Role.NO_MATERIAL)


def acquire_materials(objects: Iterable[bpy.types.Object]) -> None:
    """Give each slot of `objects` that has no editable node material a private one."""
    targets = [
        (obj, index)
        for obj in objects
        if slots.is_overridable(obj) and not get_role(obj) and obj.mode != "EDIT"
        for index in slots.get_slot_indices(obj)
        if _needs_private_material(obj.material_slots[index].material if obj.material_slots else None)
    ]
    copies = slots.collect_shared_copies(LAYER_ROLE) if targets else {}
    copies = {key: private for key, private in copies.items() if not is_private_material_edited(private)}
    for obj, index in targets:
        copy_count = len(copies)
        private = slots.acquire_shared_override(obj, index, LAYER_ROLE, copies)
        if len(copies) > copy_count and slots.is_empty_slot_override(private):
            private.name = _PLACEHOLDER_NAME  # Not after `obj`: all empty slots share it.


def release_superseded_materials(objects: Iterable[bpy.types.Object]) -> None:
    """Show the material that the user gave a mesh whose empty slot the view had filled."""
    for obj in objects:
        if not (obj.type == "MESH" and obj.mode != "EDIT" and slots.is_editable(obj.data)):
            continue
        materials = obj.data.materials
        if not (ADDED_SLOT_KEY in obj.data and any(materials) and _has_placeholder(obj)):
            continue
        users = [user for user in bpy.data.objects if user.data == obj.data and _has_placeholder(user)]
        slots.release_material_overrides([(user, 0) for user in users], LAYER_ROLE)
        # Without the view's slot, an appended material would have been the first.
        if not materials[0] and not slots.read_face_slot_indices(obj.data, len(materials)).any():
            materials.pop(index=0)
        obj.data.pop(ADDED_SLOT_KEY, None)


def reuse_single_user_placeholder(active: bpy.types.Object | None) -> None:
    """Give `active` the unedited copy of a previously active object, so that clicks add no materials."""
    if not (active and active.material_slots and _has_placeholder(active)):
        return
    slot = active.material_slots[0]
    if (shared := slot.material).users == 1 or slot.link != "OBJECT":
        return
    for obj in bpy.data.objects:
        if obj.material_slots and slots.is_editable(obj) and _has_placeholder(obj):
            copy = obj.material_slots[0].material
            is_equivalent = copy.users == 1 and copy[RECORD_KEY].to_dict() == shared[RECORD_KEY].to_dict()
            if is_equivalent and not is_private_material_edited(copy):
                obj.material_slots[0].material, slot.material = shared, copy
                return


def _has_placeholder(obj: bpy.types.Object) -> bool:
    material = obj.material_slots[0].material
    return slots.get_effect_roles(material) == [LAYER_ROLE] and slots.is_empty_slot_override(material)


def _needs_private_material(material: bpy.types.Material | None) -> bool:
    if not _has_editable_nodes(material):
        return True
    # Another effect's private material must outlive that effect if its original is not editable.
    roles = slots.get_effect_roles(material)
    return (
        bool(roles)
        and LAYER_ROLE not in roles
        and not _has_editable_nodes(slots.find_original_material(material))
    )


def _has_editable_nodes(material: bpy.types.Material | None) -> bool:
    return bool(material and slots.is_editable(material) and uses_nodes(material) and material.node_tree)
