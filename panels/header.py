"""The top of the sidebar: the View Mode list, a job's progress, or why the file cannot be edited."""

import bpy

from ..addon.blender.migrations import get_file_error
from ..addon.blender.registration import Registration
from ..operators.progress import draw_progress, get_progress
from ..operators.view_mode import VIEW_MODES, get_view_mode
from .base import Panel, draw_hint, draw_text

_MENU_WIDTH_UNITS = 7
#: By shading type: what a 3D view shows if that is none of the modes.
_SHADING_LABELS = {"WIREFRAME": "Wireframe", "SOLID": "Solid Shading"}


class CUBELIGHT_PT_file_error(Panel):
    bl_label = "Unsupported File"

    @classmethod
    def poll(cls, context: bpy.types.Context) -> bool:
        return get_file_error() is not None

    def draw_body(self, context: bpy.types.Context, layout: bpy.types.UILayout) -> None:
        draw_text(context, layout, get_file_error() or "", "ERROR")


class CUBELIGHT_PT_view_mode(Panel):
    """The list is in the header. Hiding the header instead would move our tab before Blender's own."""

    bl_label = "View Mode"
    bl_description = "What the 3D view shows"
    bl_options = {"DEFAULT_CLOSED"}

    def draw_header_preset(self, context: bpy.types.Context) -> None:
        shading = context.space_data.shading
        mode = get_view_mode(context.scene, shading)
        row = self.layout.row()
        row.ui_units_x = _MENU_WIDTH_UNITS
        row.operator_menu_enum(
            "cubelight.set_view_mode",
            "mode",
            text=VIEW_MODES[mode][0] if mode else _SHADING_LABELS.get(shading.type, "Studio Lighting"),
        )

    def draw_body(self, context: bpy.types.Context, layout: bpy.types.UILayout) -> None:
        mode = get_view_mode(context.scene, context.space_data.shading)
        draw_hint(
            context, layout, VIEW_MODES[mode][1] if mode else "Choose a mode to see the scene's lighting"
        )


class CUBELIGHT_PT_progress(Panel):
    bl_label = "Progress (Esc to Cancel)"

    @classmethod
    def poll(cls, context: bpy.types.Context) -> bool:
        return bool(get_progress()) and not context.screen.show_statusbar

    def draw_body(self, context: bpy.types.Context, layout: bpy.types.UILayout) -> None:
        if progress := get_progress():
            draw_progress(layout.row(align=True), progress)


REGISTRATION = Registration(classes=[CUBELIGHT_PT_file_error, CUBELIGHT_PT_view_mode, CUBELIGHT_PT_progress])
