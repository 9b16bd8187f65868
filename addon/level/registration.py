"""The export settings that a scene stores: `Scene.cubelight_level`."""

import bpy
from bpy.props import PointerProperty, StringProperty

from ..blender.accessors import LevelProperties
from ..blender.compat import RELATIVE_PATH_OPTIONS
from ..blender.preferences import get_preferences
from ..blender.properties import add_settings_properties, create_property
from ..blender.registration import Registration
from .settings import ENGINE_CHOICES, ExportSettings

_ENGINES = list(ENGINE_CHOICES)


def _get_engine_index(properties: LevelProperties) -> int:
    engine = properties.chosen_engine
    return _ENGINES.index(engine if engine in ENGINE_CHOICES else get_preferences().engine)


def _set_engine_index(properties: LevelProperties, index: int) -> None:
    properties.chosen_engine = _ENGINES[index]


@add_settings_properties(ExportSettings)
class CUBELIGHT_PG_level(bpy.types.PropertyGroup):
    engine: create_property(
        ExportSettings.get_specs()["engine"], get=_get_engine_index, set=_set_engine_index
    )
    #: Empty while `engine` follows the preferences.
    chosen_engine: StringProperty(options={"HIDDEN"})
    #: See `captures.py`.
    probe_image: PointerProperty(type=bpy.types.Image, options={"HIDDEN"})
    directory: StringProperty(
        name="Directory",
        description="Output directory of the level",
        default="//level",
        subtype="DIR_PATH",
        options=RELATIVE_PATH_OPTIONS,
    )


REGISTRATION = Registration(
    classes=[CUBELIGHT_PG_level],
    properties=[(bpy.types.Scene, "cubelight_level", PointerProperty(type=CUBELIGHT_PG_level))],
)
