"""A linked material is read-only, so the slots that use it share a synchronized local copy."""

from collections.abc import Iterable

import bpy

from ...shaders.fog.groups import NO_FOG_KEY
from ...shaders.graph.roles import Role, get_role
from ..materials import effects, slots


def copy_linked_materials(objects: Iterable[bpy.types.Object]) -> None:
    """Also fills the empty slots of a linked mesh. Skips objects that are linked themselves."""
    targets = [
        (obj, index)
        for obj in objects
        if slots.is_overridable(obj)
        for index, slot in enumerate(obj.material_slots)
        if not slots.is_editable(slot.material or (obj.data if slot.link == "DATA" else obj))
        and get_role(slot.material) != Role.SKYBOX
    ]
    copies = slots.collect_shared_copies(Role.FOG) if targets else {}
    copies = {key: copy for key, copy in copies.items() if NO_FOG_KEY not in copy}
    for obj, index in targets:
        slots.acquire_shared_override(obj, index, Role.FOG, copies)


def set_override_fogged(obj: bpy.types.Object, fogged: bool) -> None:
    """Blender does not save a custom property that is new on an override, so its materials opt out."""
    if not slots.is_overridable(obj):
        return
    materials = [
        slots.acquire_material_override(obj, index, Role.FOG) for index in slots.get_slot_indices(obj)
    ]
    for material in materials:
        if fogged:
            material.pop(NO_FOG_KEY, None)
        else:
            material[NO_FOG_KEY] = 1.0
    effects.refresh_materials(materials)


def restore_linked_materials() -> None:
    effects.remove_effect(Role.FOG, filter(slots.is_overridable, bpy.data.objects))
