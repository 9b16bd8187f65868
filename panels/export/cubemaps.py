"""The Cubemap Files panel, and the entries in File > Import and Export."""

import bpy

from ...addon.convert.reading import InputSettings
from ..base import Panel

_FILE_TYPES_LABEL = "(.dds, .ktx2, images)"


class CUBELIGHT_PT_convert(Panel):
    bl_label = "Cubemap Files"
    bl_parent_id = "CUBELIGHT_PT_export"
    bl_options = {"DEFAULT_CLOSED"}
    manual_page = "cubemaps"

    def draw_body(self, context: bpy.types.Context, layout: bpy.types.UILayout) -> None:
        column = layout.column(align=True)
        column.operator("cubelight.import_cubemap", text="Import…", icon="IMPORT")
        column.operator("cubelight.export_test_cube", text="Export Test Cube…", icon="ORIENTATION_GLOBAL")


class CUBELIGHT_PT_convert_file(Panel):
    bl_label = "Convert a File"
    bl_parent_id = "CUBELIGHT_PT_convert"
    bl_options = {"DEFAULT_CLOSED"}

    def draw_body(self, context: bpy.types.Context, layout: bpy.types.UILayout) -> None:
        properties = context.window_manager.cubelight_convert
        layout.prop(properties, "source", text="", placeholder="Cubemap or panorama")
        column = layout.column()
        for name in ("from_engine", "from_layout", "colorspace"):
            column.prop(properties, name)
        row = layout.row()
        row.enabled = bool(properties.source)
        button = row.operator("cubelight.convert_cubemap", text="Convert…", icon="FILE_REFRESH")
        for name in ("source", *InputSettings.get_specs()):
            setattr(button, name, getattr(properties, name))


def draw_import_menu(menu: bpy.types.Menu, context: bpy.types.Context) -> None:
    menu.layout.operator("cubelight.import_cubemap", text=f"Cubemap {_FILE_TYPES_LABEL}")


def draw_export_menu(menu: bpy.types.Menu, context: bpy.types.Context) -> None:
    menu.layout.operator("cubelight.export_cubemap", text=f"Probe Cubemap {_FILE_TYPES_LABEL}")
    menu.layout.operator("cubelight.export_test_cube", text=f"Test Cubemap {_FILE_TYPES_LABEL}")


CLASSES = [CUBELIGHT_PT_convert, CUBELIGHT_PT_convert_file]
