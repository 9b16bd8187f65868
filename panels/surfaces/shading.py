"""Panels for blending and the lit material."""

import bpy

from ...addon import blend, phong
from ...operators.fog.surfaces import find_active_layer
from ...shaders import blend as blend_shader
from ...shaders import phong as phong_shader
from ..base import Panel, draw_text
from ..parameters import draw_parameters


class CUBELIGHT_PT_blend(Panel):
    bl_label = "Blending"
    bl_parent_id = "CUBELIGHT_PT_surfaces"
    bl_options = {"DEFAULT_CLOSED"}
    manual_page = "blending"
    remove_operator = "cubelight.remove_blend"

    def has_removable(self, context: bpy.types.Context) -> bool:
        return find_active_layer(context, blend_shader.ROLE) is not None

    def draw_body(self, context: bpy.types.Context, layout: bpy.types.UILayout) -> None:
        if not (layer := find_active_layer(context, blend_shader.ROLE)):
            layout.operator_menu_enum("cubelight.set_blend", "mode")
            return
        state = blend_shader.get_blend_state(layer.node_tree)
        layout.operator_menu_enum("cubelight.set_blend", "mode", text=blend.format_blend_state(state))
        draw_text(context, layout, blend.format_blend_formula(state))
        draw_parameters(layout, layer, blend_shader.PARAMETERS, blend_shader.list_used_parameters(state))
        if reason := blend.get_renderer_unsupported_reason(context.scene, state):
            draw_text(context, layout, f"This mode is not supported: {reason}", "ERROR")


class CUBELIGHT_MT_phong_light(bpy.types.Menu):
    """The light that shades the selected objects"""

    bl_label = "Light"

    def draw(self, context: bpy.types.Context) -> None:
        for obj in context.scene.objects:
            if obj.type == "LIGHT":
                icon = f"LIGHT_{obj.data.type}"
                self.layout.operator("cubelight.add_phong", text=obj.name, icon=icon).light = obj.name


class CUBELIGHT_PT_phong(Panel):
    bl_label = "Lit Material"
    bl_parent_id = "CUBELIGHT_PT_surfaces"
    bl_options = {"DEFAULT_CLOSED"}
    manual_page = "lit-material"
    remove_operator = "cubelight.remove_phong"

    def has_removable(self, context: bpy.types.Context) -> bool:
        return find_active_layer(context, phong_shader.ROLE) is not None

    def draw_body(self, context: bpy.types.Context, layout: bpy.types.UILayout) -> None:
        if not (layer := find_active_layer(context, phong_shader.ROLE)):
            layout.operator("cubelight.add_phong", icon="ADD")
            return
        light = phong.find_light(context.object.active_material)
        layout.menu("CUBELIGHT_MT_phong_light", text=light.name if light else "Choose a Light", icon="LIGHT")
        names = [
            name
            for name in phong_shader.PARAMETERS
            if name != "radius" or layer.inputs["Is Point"].default_value
        ]
        draw_parameters(layout, layer, phong_shader.PARAMETERS, names)


CLASSES = [CUBELIGHT_PT_blend, CUBELIGHT_MT_phong_light, CUBELIGHT_PT_phong]
