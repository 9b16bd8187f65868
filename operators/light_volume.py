"""Add light volumes, and bake them without the lightmaps."""

import bpy
from bpy.props import FloatVectorProperty

from ..addon import jobs
from ..addon.blender.accessors import get_light_volume_properties
from ..addon.blender.preconditions import get_object_mode_error
from ..addon.blender.properties import add_settings_properties
from ..addon.blender.registration import Registration
from ..addon.blender.selection import select_only
from ..addon.light_volume.settings import VolumeSettings
from ..addon.light_volume.volumes import add_light_volume, is_light_volume
from ..addon.lightmap.background import bake_in_background
from ..addon.lightmap.volume_bake import bake_light_volumes
from .background_bake import BakeOperator, get_bake_poll_error, get_wait_reason
from .base import Operator


@add_settings_properties(VolumeSettings)
class CUBELIGHT_OT_add_light_volume(Operator):
    """Add a box with a finer grid of light probes than the level's, at the 3D cursor"""

    bl_idname = "cubelight.add_light_volume"
    bl_label = "Add Light Volume"

    size: FloatVectorProperty(
        name="Size",
        description="Edge lengths of the box. The default is 4 m",
        default=(4, 4, 4),
        min=1e-4,
        subtype="XYZ_LENGTH",
        options={"SKIP_SAVE"},
    )
    location: FloatVectorProperty(
        name="Location", description="Center of the box", subtype="TRANSLATION", options={"SKIP_SAVE"}
    )

    @classmethod
    def get_poll_error(cls, context: bpy.types.Context) -> str | None:
        is_linked = context.collection.library is not None
        return (
            "The active collection is linked from another file"
            if is_linked
            else get_object_mode_error(context)
        )

    def run(self, context: bpy.types.Context) -> None:
        if not self.properties.is_property_set("size"):
            self.size = self.size / context.scene.unit_settings.scale_length
        if not self.properties.is_property_set("location"):
            self.location = context.scene.cursor.location
        volume = add_light_volume(
            context.collection, self.location, self.size, VolumeSettings.from_properties(self)
        )
        select_only(volume, context.view_layer)


class CUBELIGHT_OT_remove_light_volume(Operator):
    """Delete the active light volume. Its probes stay until the next bake"""

    bl_idname = "cubelight.remove_light_volume"
    bl_label = "Remove Light Volume"

    @classmethod
    def get_poll_error(cls, context: bpy.types.Context) -> str | None:
        if not is_light_volume(volume := context.view_layer.objects.active):
            return "Select a light volume"
        return (
            "This light volume is linked from another file"
            if volume.library or volume.override_library
            else None
        )

    def run(self, context: bpy.types.Context) -> None:
        bpy.data.objects.remove(context.view_layer.objects.active)


class CUBELIGHT_OT_bake_light_volumes(BakeOperator):
    """Bake only the light probes that light movable objects, and keep the lightmaps"""

    bl_idname = "cubelight.bake_light_volumes"
    bl_label = "Bake Light Volumes"

    @classmethod
    def get_poll_error(cls, context: bpy.types.Context) -> str | None:
        is_enabled = get_light_volume_properties(context.scene).light_volumes
        return get_bake_poll_error(context) if is_enabled else "Light Volumes are turned off"

    def create_job(self, context: bpy.types.Context) -> jobs.Job[jobs.Result]:
        return bake_light_volumes(context.scene, context.view_layer)

    def create_background_job(self, context: bpy.types.Context) -> jobs.Job[jobs.Result]:
        return bake_in_background(
            context.scene, context.view_layer, volumes_only=True, get_wait_reason=get_wait_reason
        )


REGISTRATION = Registration(
    classes=[CUBELIGHT_OT_add_light_volume, CUBELIGHT_OT_remove_light_volume, CUBELIGHT_OT_bake_light_volumes]
)
