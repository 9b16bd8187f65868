"""The lighting settings of the active object or light."""

import bpy

from ...addon.blender.accessors import get_bake_properties, get_check_properties, get_lightmap_properties
from ...addon.scene.bake_roles import classify_object
from ...addon.scene.motion import get_mobility
from ...shaders.graph.roles import get_role
from ..base import Panel, draw_automatic, draw_hint

_SURFACE_TYPES = ("MESH", "CURVE", "FONT", "SURFACE", "META")


class CUBELIGHT_PT_lightmap_object(Panel):
    bl_label = "Active Object"
    bl_parent_id = "CUBELIGHT_PT_lighting"
    bl_options = {"DEFAULT_CLOSED"}
    manual_page = "lightmap-uvs"

    def draw_body(self, context: bpy.types.Context, layout: bpy.types.UILayout) -> None:
        obj = context.object
        if not obj or obj.type == "CAMERA" or get_role(obj):
            draw_hint(context, layout, "Select an object or a light")
            return
        settings, mobility = get_lightmap_properties(obj), get_mobility(obj)
        column = layout.column()
        icon = "LIGHT" if obj.type == "LIGHT" else "OBJECT_DATA"
        column.label(text=f"{obj.name}: {mobility.lower()}", icon=icon, translate=False)
        column.prop(settings, "mobility")
        if mobility == "MOVABLE" or not (obj.type in _SURFACE_TYPES or obj.is_instancer):
            return
        if classify_object(obj).is_collision:
            draw_hint(context, column, "Collision mesh: not baked")
            return
        column.prop(settings, "cast_only")
        if settings.cast_only:
            return
        default_resolution = get_check_properties(context.scene).resolution
        draw_automatic(column, settings, "resolution", default_resolution or 64)
        row = column.row()
        row.active = not settings.resolution and bool(
            get_bake_properties(context.scene).density or not default_resolution
        )
        row.prop(settings, "scale", text="Scale")
        column.prop(settings, "uv_channel")
        buttons = layout.column(align=True)
        buttons.operator("cubelight.make_lightmap_uvs", icon="UV")
        buttons.operator("cubelight.set_lightmap_resolution", icon="MESH_GRID")
