"""RNA properties of a scene's light probes and of each light volume."""

import bpy

from ..blender.properties import add_settings_properties
from .settings import ProbeSettings, VolumeSettings


def _tag_update(properties: bpy.types.PropertyGroup, context: bpy.types.Context) -> None:
    properties.id_data.update_tag()  # Refreshes the rebuild notice and the viewport.


@add_settings_properties(ProbeSettings, update=_tag_update)
class CUBELIGHT_PG_light_volumes(bpy.types.PropertyGroup):
    show_probes: bpy.props.BoolProperty(
        name="Show Probes",
        description="Draw the baked light probes as lit spheres, in the viewport only",
        options=set(),
    )
    #: See `storage.py`.
    image: bpy.props.PointerProperty(type=bpy.types.Image, options={"HIDDEN"})


@add_settings_properties(VolumeSettings, update=_tag_update)
class CUBELIGHT_PG_light_volume(bpy.types.PropertyGroup):
    pass
