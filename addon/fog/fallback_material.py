"""A surface with no material has nothing to carry fog, so it is lent one that looks like none."""

from collections.abc import Iterable

import bpy
import numpy as np

from ...shaders.graph.analysis import read_value
from ...shaders.graph.builder import add_node, create_geometry_group
from ...shaders.graph.layers import is_effect_node
from ...shaders.graph.roles import Role, mark, role_of, with_role
from ..materials import slots
from ..materials.default_material import (
    ADDED_SLOT,
    create_default_material,
    fill_empty_slot,
    remove_added_slots,
)
from ..materials.slots import is_editable

ROLE = slots.NO_MATERIAL
_MODIFIER_ROLE = Role.NO_MATERIAL_MODIFIER
_NAME = "No Material (fog)"
_AS_MADE = "cubelight_as_made"
_EDITED_INPUTS = (
    *("Base Color", "Metallic", "Roughness", "IOR", "Alpha", "Specular IOR Level", "Emission Strength"),
    *(f"{lobe} Weight" for lobe in ("Subsurface", "Transmission", "Coat", "Sheen")),
)


def lend_material(objects: Iterable[bpy.types.Object]) -> list[str]:
    """Fill the empty slots that faces use. Returns the names of the objects that cannot be changed."""
    refused, stand_in = [], None
    for obj in filter(slots.takes_materials, objects):
        _make_way(obj)
        for index in _bare_slots(obj):
            on_object = bool(obj.material_slots) and obj.material_slots[index].link == "OBJECT"
            if not is_editable(obj if on_object else obj.data):
                refused += [] if slots.is_claimable(obj) else [obj.name]  # See `linked.py` for the others.
                break
            stand_in = stand_in or _stand_in()
            fill_empty_slot(obj, index, stand_in)
    return refused


def lend_to_generated(depsgraph: bpy.types.Depsgraph) -> None:
    """What geometry nodes make has slots of its own, which only a further modifier can fill."""
    waiting = {
        obj
        for obj in depsgraph.scene.objects
        if any(modifier.type == "NODES" for modifier in obj.modifiers)
        and not (_our_modifiers(obj) or role_of(obj))
        and is_editable(obj)
    }
    bare = set()
    for instance in depsgraph.object_instances if waiting else ():
        shown = instance.object
        owner = (instance.parent or shown).original
        if owner in waiting and shown.type == "MESH" and shown.data.polygons and _bare_slots(shown):
            waiting.remove(owner)
            bare.add(owner)
    for obj in bare:
        active = obj.modifiers.active
        modifier = obj.modifiers.new("Cubelight Fog", "NODES")
        modifier.node_group, modifier.use_pin_to_last = _filling_group(), True
        obj.modifiers.active = active


def keep_edits(editor: bpy.types.Object | None) -> bool:
    """A stand-in that was edited or renamed becomes an ordinary material. Says whether there was one.

    An edit was meant for the object in hand, so the others that shared the stand-in are bare again.
    """
    stand_ins = [material for material in with_role(bpy.data.materials, ROLE) if is_editable(material)]
    changed = [material for material in stand_ins if material[_AS_MADE] != _state(material)]
    for material in changed:
        if editor and material in [slot.material for slot in editor.material_slots]:
            _empty_slots([obj for obj in bpy.data.objects if obj.data != editor.data], {material})
        for key in ("cubelight_role", "cubelight_schema", _AS_MADE):
            del material[key]
        if material.name.startswith(_NAME):
            material.name = "Material"
    for group in filter(is_editable, with_role(bpy.data.node_groups, _MODIFIER_ROLE)) if changed else ():
        fill = next(item for item in group.nodes if item.bl_idname == "GeometryNodeReplaceMaterial")
        fill.inputs["New"].default_value = _stand_in()
    return bool(changed)


def take_back() -> None:
    for obj in filter(is_editable, bpy.data.objects):
        for modifier in _our_modifiers(obj):
            obj.modifiers.remove(modifier)
    stand_ins = set(filter(is_editable, with_role(bpy.data.materials, ROLE)))
    _empty_slots(bpy.data.objects, stand_ins)
    bpy.data.batch_remove([*stand_ins, *filter(is_editable, with_role(bpy.data.node_groups, _MODIFIER_ROLE))])


def _empty_slots(objects: Iterable[bpy.types.Object], stand_ins: set[bpy.types.Material]) -> None:
    emptied = set()
    for obj in filter(slots.takes_materials, objects):
        for index, material in enumerate(obj.data.materials):
            if material in stand_ins:
                obj.data.materials[index] = None
                emptied.add(obj.data)
        for slot in obj.material_slots:
            if slot.material in stand_ins:
                slot.material = None
    remove_added_slots(emptied)


def _bare_slots(obj: bpy.types.Object) -> list[int]:
    empty = [index for index, slot in enumerate(obj.material_slots) if not slot.material]
    if obj.material_slots and not empty:
        return []
    if obj.type != "MESH" or (obj.modifiers and not obj.is_evaluated):
        return empty if obj.material_slots else [0]
    return sorted(_used_slots(obj) & set(empty or [0]))


def _used_slots(obj: bpy.types.Object) -> set[int]:
    return set(np.unique(slots.slots_of_faces(obj.data, len(obj.material_slots))).tolist())


def _make_way(obj: bpy.types.Object) -> None:
    """A material appended to a bare mesh was meant to be its first."""
    materials = obj.data.materials
    if len(materials) < 2 or ADDED_SLOT not in obj.data or role_of(materials[0]) != ROLE:
        return
    is_free = obj.type == "MESH" and not obj.data.is_editmode and obj.material_slots[0].link == "DATA"
    if (
        is_free
        and is_editable(obj.data)
        and materials[1] not in (None, materials[0])
        and _used_slots(obj) == {0}
    ):
        materials.pop(index=0)
        del obj.data[ADDED_SLOT]


def _stand_in() -> bpy.types.Material:
    for material in filter(is_editable, with_role(bpy.data.materials, ROLE)):
        return material
    material = mark(create_default_material(_NAME), ROLE)
    material[_AS_MADE] = _state(material)
    return material


def _state(material: bpy.types.Material) -> str:
    """The name and what users edit, in terms that stay the same from one Blender to the next."""
    nodes = [item for item in material.node_tree.nodes if item.type != "GROUP" and not is_effect_node(item)]
    shaders = [item for item in nodes if item.type == "BSDF_PRINCIPLED"]
    values = [read_value(shader.inputs[name]) for shader in shaders for name in _EDITED_INPUTS]
    return repr((material.name.startswith(_NAME), len(nodes), values))


def _our_modifiers(obj: bpy.types.Object) -> list[bpy.types.Modifier]:
    return [each for each in obj.modifiers if role_of(getattr(each, "node_group", None)) == _MODIFIER_ROLE]


def _filling_group() -> bpy.types.NodeTree:
    for group in filter(is_editable, with_role(bpy.data.node_groups, _MODIFIER_ROLE)):
        return group
    return create_geometry_group(
        "Cubelight Fog Material",
        _MODIFIER_ROLE,
        lambda geometry: add_node(
            geometry.tree, "GeometryNodeReplaceMaterial", {0: geometry, "New": _stand_in()}
        )[0],
    )
