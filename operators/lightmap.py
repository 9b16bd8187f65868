"""Bake, write and clear lightmaps."""

import bpy

from ..addon import jobs
from ..addon.blender.accessors import get_bake_properties
from ..addon.blender.registration import Registration
from ..addon.lightmap.background import bake_in_background
from ..addon.lightmap.bake import BakeResult, bake, clear_lightmaps, write_stored_bake
from ..addon.lightmap.metadata import has_bake
from ..addon.lightmap.settings import VIEWS, View
from .background_bake import (
    BakeOperator,
    CUBELIGHT_OT_cancel_bake,
    close_bake_on_unregister,
    get_bake_poll_error,
    get_wait_reason,
)
from .base import JobOperator, Operator


def _get_poll_error(context: bpy.types.Context, *, needs_bake: bool) -> str | None:
    if error := get_bake_poll_error(context):
        return error
    return "There are no lightmaps yet" if needs_bake and not has_bake(context.scene) else None


class _LightmapBakeOperator(BakeOperator):
    view: bpy.props.EnumProperty(
        name="View",
        description="The view to show after the bake",
        items=[("same", "Unchanged", "Keep the view"), *((value, *texts) for value, texts in VIEWS.items())],
        options={"SKIP_SAVE"},
    )

    def get_objects(self, context: bpy.types.Context) -> list[bpy.types.Object] | None:
        return None

    def create_job(self, context: bpy.types.Context) -> jobs.Job[BakeResult]:
        return bake(
            context.scene, context.view_layer, view=self._select_view(), objects=self.get_objects(context)
        )

    def create_background_job(self, context: bpy.types.Context) -> jobs.Job[jobs.Result]:
        return bake_in_background(
            context.scene,
            context.view_layer,
            view=self._select_view(),
            objects=self.get_objects(context),
            get_wait_reason=get_wait_reason,
        )

    def _select_view(self) -> View | None:
        self.needs_material_preview = self.view in ("baked", "lighting")
        return None if self.view == "same" else self.view


class CUBELIGHT_OT_bake_lightmaps(_LightmapBakeOperator):
    """Bake lightmaps for every static object, and generate lightmap UVs where they are missing"""

    bl_idname = "cubelight.bake_lightmaps"
    bl_label = "Bake Lightmaps"

    @classmethod
    def get_poll_error(cls, context: bpy.types.Context) -> str | None:
        return _get_poll_error(context, needs_bake=False)


class CUBELIGHT_OT_bake_selected(_LightmapBakeOperator):
    """Trace only the selected objects into the existing lightmaps, and keep all others as they are"""

    bl_idname = "cubelight.bake_selected"
    bl_label = "Bake Selected"

    @classmethod
    def get_poll_error(cls, context: bpy.types.Context) -> str | None:
        has_selection = bool(context.view_layer.objects.selected)
        return _get_poll_error(context, needs_bake=True) or (
            None if has_selection else "Select the objects to bake"
        )

    def get_objects(self, context: bpy.types.Context) -> list[bpy.types.Object]:
        return list(context.view_layer.objects.selected)


class CUBELIGHT_OT_write_lightmaps(JobOperator):
    """Write the baked atlases, their JSON index and the model to the output directory, without rebaking"""

    bl_idname = "cubelight.write_lightmaps"
    bl_label = "Write Files"

    @classmethod
    def get_poll_error(cls, context: bpy.types.Context) -> str | None:
        return _get_poll_error(context, needs_bake=True)

    def create_job(self, context: bpy.types.Context) -> jobs.Job[jobs.Result]:
        return write_stored_bake(context.scene, context.view_layer)


class CUBELIGHT_OT_clear_lightmaps(Operator):
    """Remove the lightmaps and the UVs that the bake generated, and delete the files that it wrote"""

    bl_idname = "cubelight.clear_lightmaps"
    bl_label = "Clear Lightmaps"

    @classmethod
    def get_poll_error(cls, context: bpy.types.Context) -> str | None:
        return _get_poll_error(context, needs_bake=not get_bake_properties(context.scene).record)

    def invoke(self, context: bpy.types.Context, event: bpy.types.Event) -> set[str]:
        message = "The files that the bake wrote are deleted too"
        return context.window_manager.invoke_confirm(self, event, message=message, confirm_text="Clear")

    def run(self, context: bpy.types.Context) -> jobs.Result:
        return clear_lightmaps(context.scene)


REGISTRATION = Registration(
    classes=[
        CUBELIGHT_OT_bake_lightmaps,
        CUBELIGHT_OT_bake_selected,
        CUBELIGHT_OT_write_lightmaps,
        CUBELIGHT_OT_clear_lightmaps,
        CUBELIGHT_OT_cancel_bake,
    ],
    contexts=[close_bake_on_unregister],
)
