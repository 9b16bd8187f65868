"""Panels for the scene's fog and for fog volumes."""

import bpy

from ...addon.fog import fog, volumes
from ...addon.materials.slots import supports_materials
from ...operators.fog.fog import PARAMETERS_BY_KIND
from ...shaders.fog import formulas, volume
from ..base import Panel, draw_text
from ..parameters import draw_parameters

_SHAPE_ICONS = {"BOX": "MESH_CUBE", "SPHERE": "MESH_UVSPHERE", "MESH": "MESH_MONKEY"}


class CUBELIGHT_PT_fog(Panel):
    bl_label = "Fog"
    bl_parent_id = "CUBELIGHT_PT_environment"
    bl_options = {"DEFAULT_CLOSED"}
    manual_page = "fog"
    remove_operator = "cubelight.remove_fog"

    def has_removable(self, context: bpy.types.Context) -> bool:
        return fog.find_controls_group(context.scene) is not None

    def draw_body(self, context: bpy.types.Context, layout: bpy.types.UILayout) -> None:
        scene = context.scene
        if not (controls := fog.find_controls_group(scene)):
            layout.operator("cubelight.add_fog", icon="ADD")
            return
        group_node, kind = fog.get_controls_node(scene), fog.get_fog_kind(scene)
        layout.prop(scene, "cubelight_fog_kind")
        labels = None if kind == "HEIGHT" else {"density": "Density (1/m)"}
        draw_parameters(layout, group_node, formulas.PARAMETERS, PARAMETERS_BY_KIND[kind], labels)
        layout.prop(scene, "cubelight_fog_sky")
        if scene.cubelight_fog_sky and kind != "HEIGHT":
            draw_parameters(layout, group_node, formulas.PARAMETERS, ["horizon"])
        obj = context.object
        if obj and (supports_materials(obj) or obj.instance_collection) and not volumes.volume_controls(obj):
            layout.prop(obj, "cubelight_fogged", text=f"Fog {obj.name}")
        if warning := controls.get("warning"):
            draw_text(context, layout, warning, "ERROR")


class _HeightFogPanel(Panel):
    """Draws the parameters whose names start with `prefix`."""

    bl_parent_id = "CUBELIGHT_PT_fog"
    bl_options = {"DEFAULT_CLOSED"}
    prefix = ""

    @classmethod
    def poll(cls, context: bpy.types.Context) -> bool:
        return context.scene.cubelight_fog_kind == "HEIGHT"

    def draw_body(self, context: bpy.types.Context, layout: bpy.types.UILayout) -> None:
        names = [name for name in formulas.PARAMETERS if name.startswith(self.prefix)]
        draw_parameters(layout, fog.get_controls_node(context.scene), formulas.PARAMETERS, names)


class CUBELIGHT_PT_fog_second_layer(_HeightFogPanel):
    bl_label = "Second Fog Data"
    prefix = "second_"


class CUBELIGHT_PT_fog_directional(_HeightFogPanel):
    bl_label = "Directional Inscattering"
    prefix = "directional_"


class CUBELIGHT_PT_fog_volume(Panel):
    bl_label = "Fog Volumes"
    bl_parent_id = "CUBELIGHT_PT_environment"
    bl_options = {"DEFAULT_CLOSED"}
    manual_page = "fog-volumes"
    remove_operator = "cubelight.remove_fog_volume"

    def has_removable(self, context: bpy.types.Context) -> bool:
        return volumes.volume_controls(context.object) is not None

    def draw_body(self, context: bpy.types.Context, layout: bpy.types.UILayout) -> None:
        row = layout.row(align=True)
        for shape, icon in _SHAPE_ICONS.items():
            row.operator("cubelight.add_fog_volume", text=shape.title(), icon=icon).shape = shape
        if group_node := volumes.volume_controls(context.object):
            names = ["color", "visibility", "height_falloff", "softness", "lit"]
            if group_node.inputs["Lit"].default_value:
                names.append("anisotropy")
            names.append("noise")
            if group_node.inputs["Noise"].default_value:
                names += ["noise_size", "drift"]
            draw_parameters(layout, group_node, volume.PARAMETERS, names, volume.FIELD_LABELS)


def draw_add_menu(menu: bpy.types.Menu, context: bpy.types.Context) -> None:
    for shape in ("BOX", "SPHERE"):
        text = f"Fog {shape.title()}"
        menu.layout.operator("cubelight.add_fog_volume", text=text, icon=_SHAPE_ICONS[shape]).shape = shape


CLASSES = [
    CUBELIGHT_PT_fog,
    CUBELIGHT_PT_fog_second_layer,
    CUBELIGHT_PT_fog_directional,
    CUBELIGHT_PT_fog_volume,
]
