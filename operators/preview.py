"""Preview an exported level in the browser."""

from collections.abc import Iterator
from contextlib import contextmanager

import bpy

from ..addon import jobs
from ..addon.blender.modal_job import ModalJobRunner
from ..addon.blender.registration import Registration
from ..addon.level.engines.threejs import preview
from ..addon.level.exporting import get_output_directory
from .base import Operator


class CUBELIGHT_OT_preview_level(Operator):
    """Open the level that was last exported for three.js in your browser. Only this computer can reach it"""

    bl_idname = "cubelight.preview_level"
    bl_label = "Preview in Browser"
    bl_options = set()

    @classmethod
    def get_poll_error(cls, context: bpy.types.Context) -> str | None:
        if ModalJobRunner.current:  # No file access while a render thread may start: see `ModalJobRunner`.
            return None
        return preview.get_preview_error(get_output_directory(context.scene))

    def run(self, context: bpy.types.Context) -> jobs.Result:
        directory = get_output_directory(context.scene)
        assert directory
        return jobs.Result(f"Serving the level at {preview.open_preview(directory)}")


class CUBELIGHT_OT_stop_preview(Operator):
    """Stop serving the level to the browser"""

    bl_idname = "cubelight.stop_preview"
    bl_label = "Stop Preview"
    bl_options = set()

    @classmethod
    def get_poll_error(cls, context: bpy.types.Context) -> str | None:
        return None if preview.get_preview_url() else "No preview is running"

    def run(self, context: bpy.types.Context) -> None:
        preview.stop_preview()


@contextmanager
def _stop_preview_on_unregister() -> Iterator[None]:
    yield
    preview.stop_preview()


REGISTRATION = Registration(
    classes=[CUBELIGHT_OT_preview_level, CUBELIGHT_OT_stop_preview], contexts=[_stop_preview_on_unregister]
)
