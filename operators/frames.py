"""Purge stored frames."""

import bpy

from ..addon import jobs
from ..addon.blender.registration import Registration
from ..addon.render.sequence_purge import purge_frames
from .base import JobOperator


class CUBELIGHT_OT_purge_frames(JobOperator):
    """Delete stored frames that no .blend file, backup or copy in this directory uses. Cannot be undone"""

    bl_idname = "cubelight.purge_frames"
    bl_label = "Purge Unused Frames"
    bl_options: set[str] = set()

    @classmethod
    def get_poll_error(cls, context: bpy.types.Context) -> str | None:
        return None if bpy.data.filepath else "Save the file first"

    def create_job(self, context: bpy.types.Context) -> jobs.Job[jobs.Result]:
        return purge_frames()


REGISTRATION = Registration(classes=[CUBELIGHT_OT_purge_frames])
