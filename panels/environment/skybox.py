import bpy

from ...addon.blender.accessors import get_reflection_properties
from ...addon.reflections import skybox
from ...addon.reflections.lookups import resolve_lookup
from ..base import Panel, draw_value


class CUBELIGHT_PT_skybox(Panel):
    bl_label = "Skybox"
    bl_parent_id = "CUBELIGHT_PT_environment"
    manual_page = "skybox"
    remove_operator = "cubelight.remove_skybox"

    def has_removable(self, context: bpy.types.Context) -> bool:
        return bool(skybox.find_sky_group(context.scene) or skybox.find_cube_object(context.scene))

    def draw_body(self, context: bpy.types.Context, layout: bpy.types.UILayout) -> None:
        scene = context.scene
        sky = skybox.find_sky_group(scene)
        row = layout.row(align=True)
        row.operator("cubelight.add_skybox", text="File…", icon="FILE_IMAGE")
        row.menu("CUBELIGHT_MT_skybox_probes")
        if not sky:
            return
        draw_value(layout, "Source", resolve_lookup(sky).name)
        column = layout.column()
        for name, socket in skybox.controls(scene).items():
            column.prop(socket, "default_value", text=name)
        column.prop(get_reflection_properties(scene), "skybox_fixed")


def draw_add_menu(menu: bpy.types.Menu, context: bpy.types.Context) -> None:
    menu.layout.operator("cubelight.add_skybox", text="Skybox…", icon="WORLD")


CLASSES = [CUBELIGHT_PT_skybox]
