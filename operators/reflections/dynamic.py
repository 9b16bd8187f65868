from dataclasses import replace

import bpy
from bpy.props import EnumProperty, IntProperty

from ...addon import jobs
from ...addon.blender.properties import add_operator_arguments, add_settings_properties, create_property
from ...addon.capture.settings import CaptureSettings
from ...addon.reflections import dynamic
from ...addon.reflections.baking import bake_reflections
from ...addon.reflections.frame_blurring import blur_frames
from ...addon.reflections.properties import UPDATE_MODE_ITEMS
from ..base import JobOperator, RenderOperator
from .chrome import COMMON_ARGUMENTS, get_selected_surfaces, get_selection_error
from .source import SKIP_SAVE


@add_operator_arguments(COMMON_ARGUMENTS)
@add_settings_properties(CaptureSettings, **SKIP_SAVE)
class CUBELIGHT_OT_add_dynamic_chrome(RenderOperator):
    """Make the selected objects reflect the scene around them, each through a probe parented to it"""

    bl_idname = "cubelight.add_dynamic_chrome"
    bl_label = "Add Dynamic Chrome"
    bl_options = {"REGISTER", "UNDO"}
    needs_material_preview = True

    size: create_property(
        replace(CaptureSettings.get_specs()["size"], default=dynamic.DEFAULT_CAPTURE.size), **SKIP_SAVE
    )
    update: EnumProperty(
        name="Update", description="When to capture again", items=UPDATE_MODE_ITEMS, **SKIP_SAVE
    )

    @classmethod
    def get_poll_error(cls, context: bpy.types.Context) -> str | None:
        return get_selection_error(context)

    def draw(self, context: bpy.types.Context) -> None:
        self.draw_arguments(("update", "size", "lighting", "samples"))

    def create_job(self, context: bpy.types.Context) -> jobs.Job[jobs.Result]:
        capture = replace(dynamic.DEFAULT_CAPTURE, **self.get_explicit_values(CaptureSettings.get_specs()))
        objects = get_selected_surfaces(context)
        settings = self.get_explicit_values(COMMON_ARGUMENTS) | self.get_explicit_values(["update"])
        return dynamic.add_dynamic_chrome(context.scene, context.view_layer, objects, capture, **settings)


class _DynamicChromeOperator(RenderOperator):
    @classmethod
    def get_poll_error(cls, context: bpy.types.Context) -> str | None:
        return None if dynamic.list_dynamic_probes(context.scene) else "Add dynamic chrome first"


class CUBELIGHT_OT_update_reflections(_DynamicChromeOperator):
    """Recapture all dynamic chrome that has no baked frames"""

    bl_idname = "cubelight.update_reflections"
    bl_label = "Update Reflections"

    def create_job(self, context: bpy.types.Context) -> jobs.Job[jobs.Result]:
        return dynamic.update_reflections(context.scene, context.view_layer)


class CUBELIGHT_OT_bake_reflections(_DynamicChromeOperator):
    """Capture each frame for the dynamic chrome that is set to Frames, or for all if none is"""

    bl_idname = "cubelight.bake_reflections"
    bl_label = "Bake Frames"

    frame_start: IntProperty(name="Start", description="The first frame; by default the scene's", **SKIP_SAVE)
    frame_end: IntProperty(name="End", description="The last frame; by default the scene's", **SKIP_SAVE)

    def create_job(self, context: bpy.types.Context) -> jobs.Job[jobs.Result]:
        scene, limits = context.scene, self.get_explicit_values(("frame_start", "frame_end"))
        frames = range(
            limits.get("frame_start", scene.frame_start), limits.get("frame_end", scene.frame_end) + 1
        )
        return bake_reflections(
            scene, context.view_layer, frames, dynamic.list_dynamic_probes(scene, "FRAMES")
        )


class CUBELIGHT_OT_blur_frames(JobOperator):
    """Compute the blurred levels that roughness needs from the baked frames, without rendering them again"""

    bl_idname = "cubelight.blur_frames"
    bl_label = "Blur Frames"

    def create_job(self, context: bpy.types.Context) -> jobs.Job[jobs.Result]:
        return blur_frames()

    def modal(self, context: bpy.types.Context, event: bpy.types.Event) -> set[str]:
        if (event.type, event.value) == ("LEFTMOUSE", "RELEASE"):  # It can start during a drag of Roughness.
            return {"PASS_THROUGH"}
        return super().modal(context, event)


CLASSES = [
    CUBELIGHT_OT_add_dynamic_chrome,
    CUBELIGHT_OT_update_reflections,
    CUBELIGHT_OT_bake_reflections,
    CUBELIGHT_OT_blur_frames,
]
