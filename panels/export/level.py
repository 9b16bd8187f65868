"""Export Level."""

import time

import bpy

from ...addon.blender.accessors import get_level_properties
from ...addon.level.engines.threejs.preview import get_preview_url
from ...addon.level.settings import ENGINE_CHOICES, list_engine_settings
from ...operators.level import EXPORT_REPORTS
from ..base import MAIN_BUTTON_SCALE, Panel, draw_text, draw_value

_FIELD_OPTIONS = {
    "three_url": {"placeholder": "Automatic (CDN)"},
    "texture_density": {"text": "Textures (px/m)"},
}


class CUBELIGHT_PT_level(Panel):
    bl_label = "Level"
    bl_parent_id = "CUBELIGHT_PT_export"
    manual_page = "export"

    def draw_body(self, context: bpy.types.Context, layout: bpy.types.UILayout) -> None:
        properties = get_level_properties(context.scene)
        engine, *other_names = list_engine_settings(properties.engine)
        column = layout.column()
        for name in (engine, "directory", *other_names):
            column.prop(properties, name, **_FIELD_OPTIONS.get(name, {}))
        row = layout.row()
        row.scale_y = MAIN_BUTTON_SCALE
        row.operator("cubelight.export_level", icon="EXPORT")
        if properties.engine == "threejs" or get_preview_url():
            row = layout.row(align=True)
            row.operator("cubelight.preview_level", icon="URL")
            row.operator("cubelight.stop_preview", text="", icon="QUIT")


class CUBELIGHT_PT_level_results(Panel):
    bl_label = "Export Results"
    bl_parent_id = "CUBELIGHT_PT_export"

    @classmethod
    def poll(cls, context: bpy.types.Context) -> bool:
        return context.scene.session_uid in EXPORT_REPORTS

    def draw_body(self, context: bpy.types.Context, layout: bpy.types.UILayout) -> None:
        report = EXPORT_REPORTS[context.scene.session_uid]
        column = layout.column(align=True)
        column.scale_y = 0.9
        draw_value(column, "Exported", time.strftime("%Y-%m-%d %H:%M", time.localtime(report.finish_time)))
        draw_value(column, "Engine", ENGINE_CHOICES[report.engine][0])
        draw_value(column, "File", report.entry_path.name)
        button = layout.operator("wm.path_open", text="Open Directory", icon="FILE_FOLDER")
        button.filepath = str(report.entry_path.parent)
        for warning in report.warnings:
            draw_text(context, layout, warning, "ERROR")


def draw_export_menu(menu: bpy.types.Menu, context: bpy.types.Context) -> None:
    menu.layout.operator(
        "cubelight.export_level", text="Cubelight Level (three.js, Unreal, Godot)"
    ).use_file_browser = True


CLASSES = [CUBELIGHT_PT_level, CUBELIGHT_PT_level_results]
