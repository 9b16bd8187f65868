"""The Export section: the level, lightmap files and cubemap files."""

from ...addon.blender.registration import Registration
from ..base import Panel
from . import cubemaps, frames, level, lightmaps


class CUBELIGHT_PT_export(Panel):
    bl_label = "Export"
    bl_options = {"DEFAULT_CLOSED"}


REGISTRATION = Registration(
    classes=[
        CUBELIGHT_PT_export,
        *level.CLASSES,
        *lightmaps.CLASSES,
        *cubemaps.CLASSES,
        *frames.CLASSES,
    ],
    menus=[
        ("TOPBAR_MT_file_import", cubemaps.draw_import_menu),
        ("TOPBAR_MT_file_export", level.draw_export_menu),
        ("TOPBAR_MT_file_export", cubemaps.draw_export_menu),
    ],
)
