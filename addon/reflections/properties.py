"""The settings of chrome, the skybox and dynamic probes, as a .blend stores them."""

from typing import Any

import bpy
from bpy.props import BoolProperty, EnumProperty, StringProperty

from ...shaders.chrome import PARAMETERS
from ..blender.accessors import get_dynamic_properties, get_probe_properties
from ..blender.migrations import require_supported_file
from ..blender.properties import add_settings_properties, create_property
from . import chrome, live, skybox
from .chrome_values import get_value
from .dynamic import list_dynamic_probes
from .settings import ReflectionSettings

UPDATE_MODE_ITEMS = [
    ("ONCE", "Once", "Capture only on request"),
    ("LIVE", "Live", "Capture again in the background, soon after the scene changes"),
    ("FRAMES", "Frames", "Bake a capture for each frame, for rendering an animation"),
]
FIXED_PROPERTY_OPTIONS = {
    "name": "Fixed in Place",
    "description": "Sample the sky by position on a finite cube, so it stretches as the camera moves",
}


def _bind_to_layers(name: str) -> dict[str, Any]:
    """Return the keywords of a property that stores nothing, and accesses the layers' inputs."""
    return {
        "get": lambda settings: get_value(settings.id_data, name),
        "set": lambda settings, value: chrome.set_values([settings.id_data], {name: value}),
    }


class CubelightChrome(bpy.types.PropertyGroup):
    """`Object.cubelight_chrome`."""


CubelightChrome.__annotations__ = {
    name: create_property(spec, **_bind_to_layers(name)) for name, spec in PARAMETERS.items()
}


class CubelightDynamic(bpy.types.PropertyGroup):
    """`Object.cubelight_dynamic`, on a probe that chrome uses."""

    update: EnumProperty(
        name="Update",
        description="When to capture the reflection",
        items=UPDATE_MODE_ITEMS,
        update=lambda settings, context: live.schedule_update(),
        options=set(),
        override={"LIBRARY_OVERRIDABLE"},
    )
    is_owned: BoolProperty(
        description="Created for its parent's chrome, and removed with it", options={"HIDDEN"}
    )
    frame_digests: StringProperty(description="The scene digest of each baked frame", options={"HIDDEN"})


def _invalidate_captures(settings: bpy.types.PropertyGroup, context: bpy.types.Context) -> None:
    require_supported_file()
    for probe in list_dynamic_probes(settings.id_data):
        get_probe_properties(probe).digest = get_dynamic_properties(probe).frame_digests = ""
    live.schedule_update()


def _set_fixed(settings: bpy.types.PropertyGroup, fixed: bool) -> None:
    require_supported_file()
    skybox.set_fixed(settings.id_data, fixed)


@add_settings_properties(ReflectionSettings, update=_invalidate_captures)
class CubelightReflections(bpy.types.PropertyGroup):
    """`Scene.cubelight_reflections`."""

    skybox_fixed: BoolProperty(
        **FIXED_PROPERTY_OPTIONS,
        get=lambda settings: skybox.is_fixed(settings.id_data),
        set=_set_fixed,
        options=set(),
    )
