"""RNA properties of a scene: its bake settings, its view and its stored bake."""

import bpy

from ..blender.compat import RELATIVE_PATH_OPTIONS
from ..blender.migrations import require_supported_file
from ..blender.properties import add_settings_properties
from .estimate import BAKE_COST
from .settings import VIEWS, BakeSettings, OutputSettings
from .staleness import CHANGES
from .view import apply_view


def _on_view_changed(settings: bpy.types.PropertyGroup, context: bpy.types.Context) -> None:
    require_supported_file()
    scene = settings.id_data
    apply_view(scene, context.view_layer if scene == context.scene else scene.view_layers[0])


def _on_setting_changed(settings: bpy.types.PropertyGroup, context: bpy.types.Context) -> None:
    CHANGES.invalidate()
    BAKE_COST.invalidate()


@add_settings_properties(OutputSettings)
@add_settings_properties(BakeSettings, update=_on_setting_changed)
class CUBELIGHT_PG_lightmaps(bpy.types.PropertyGroup):
    folder: bpy.props.StringProperty(
        name="Directory",
        description="Output directory of the atlases, their JSON index and the model",
        default="//lightmaps",
        subtype="DIR_PATH",
        options=RELATIVE_PATH_OPTIONS,
    )
    view: bpy.props.EnumProperty(
        name="View",
        description="How static surfaces are drawn in Material Preview, Rendered shading and renders",
        items=[(value, *texts) for value, texts in VIEWS.items()],
        update=_on_view_changed,
        options=set(),
    )
    #: See `metadata.py`.
    atlases: bpy.props.PointerProperty(type=bpy.types.Image, options={"HIDDEN"})
    direction_atlases: bpy.props.PointerProperty(type=bpy.types.Image, options={"HIDDEN"})
    record: bpy.props.StringProperty(options={"HIDDEN"})
