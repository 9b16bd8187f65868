"""The body of the Surfaces section: the effects that the active object has."""

import bpy

from ...addon.fog import fog, volumes
from ...addon.materials.slots import supports_materials
from ...shaders.graph.layers import get_layers
from ...shaders.graph.roles import Role
from ..base import Panel

_EFFECT_LABELS = {
    Role.CHROME: "Chrome",
    Role.MIRROR: "Mirror",
    Role.BLEND: "Blending",
    Role.PHONG: "Lit Material",
}


def list_effects(scene: bpy.types.Scene, obj: bpy.types.Object) -> list[str]:
    """Return the labels of the effects in any material slot of `obj`."""
    if volumes.volume_controls(obj):
        return ["Fog Volume"]
    trees = [
        slot.material.node_tree for slot in obj.material_slots if slot.material and slot.material.node_tree
    ]
    labels = [
        label for role, label in _EFFECT_LABELS.items() if any(get_layers(tree, role) for tree in trees)
    ]
    return [*labels, "Fog"] if fog.find_controls_group(scene) and fog.is_fogged(obj) else labels


class CUBELIGHT_PT_surfaces(Panel):
    bl_label = "Surfaces"
    bl_options = {"DEFAULT_CLOSED"}

    def draw_body(self, context: bpy.types.Context, layout: bpy.types.UILayout) -> None:
        # Two rows in every state, so that adding an effect moves no Remove control under the pointer.
        obj, column = context.object, layout.column(align=True)
        if obj and supports_materials(obj):
            effects = list_effects(context.scene, obj)
            text = ", ".join(effects) or "No effects"
        else:
            effects, text = [], "Select an object with a surface"
        column.label(text=obj.name if obj else "No active object", icon="OBJECT_DATA", translate=False)
        row = column.row()
        row.active = bool(effects)
        row.label(text=text, icon="SHADERFX")


CLASSES = [CUBELIGHT_PT_surfaces]
