"""The frames stored beside the open file."""

import bpy

from ...addon.blender.modal_job import ModalJobRunner
from ...addon.render.sequence_purge import get_frames_directory
from ...addon.scene.sequence_storage import FRAMES_DIRECTORY_NAME
from ..base import Panel, draw_text


class CUBELIGHT_PT_frames(Panel):
    bl_label = "Stored Frames"
    bl_parent_id = "CUBELIGHT_PT_export"
    bl_options = {"DEFAULT_CLOSED"}
    _has_frames = False

    @classmethod
    def poll(cls, context: bpy.types.Context) -> bool:
        if not ModalJobRunner.current:  # No file access while a render thread may start.
            cls._has_frames = (directory := get_frames_directory()) is not None and directory.is_dir()
        return cls._has_frames

    def draw_body(self, context: bpy.types.Context, layout: bpy.types.UILayout) -> None:
        draw_text(context, layout, f"Previous bakes stay in {FRAMES_DIRECTORY_NAME} until you purge them.")
        layout.operator("cubelight.purge_frames", icon="TRASH")


CLASSES = [CUBELIGHT_PT_frames]
