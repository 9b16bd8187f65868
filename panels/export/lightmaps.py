"""The files that a bake writes."""

import bpy

from ...addon.blender.accessors import get_bake_properties
from ..base import Panel


class CUBELIGHT_PT_lightmap_files(Panel):
    bl_label = "Lightmap Files"
    bl_parent_id = "CUBELIGHT_PT_export"
    bl_options = {"DEFAULT_CLOSED"}
    manual_page = "lightmap-files"

    def draw_body(self, context: bpy.types.Context, layout: bpy.types.UILayout) -> None:
        layout.prop(get_bake_properties(context.scene), "folder", text="Directory")
        for name in ("format", "export"):
            layout.prop(get_bake_properties(context.scene), name)
        layout.operator("cubelight.write_lightmaps", icon="EXPORT")


CLASSES = [CUBELIGHT_PT_lightmap_files]
