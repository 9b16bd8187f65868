"""RNA properties: each object's lightmap settings, and the scene's density settings."""

from dataclasses import replace

import bpy

from ..blender.accessors import get_bake_properties, get_check_properties
from ..blender.properties import add_settings_properties
from ..geometry.resolution import MAX_RESOLUTION, round_resolution
from .quality import QUALITY_PRESETS
from .settings import CheckSettings


def _round_resolution(settings: bpy.types.PropertyGroup, context: bpy.types.Context) -> None:
    if settings.resolution % 4:
        settings.resolution = round_resolution(settings.resolution)


class CUBELIGHT_PG_object_lightmap(bpy.types.PropertyGroup):
    mobility: bpy.props.EnumProperty(
        name="Mobility",
        description="Whether the object or light takes part in baked lighting",
        items=[
            ("AUTO", "Automatic", "Static unless it is animated, or depends on an animated object"),
            ("STATIC", "Static", "Baked, even if it is animated"),
            ("MOVABLE", "Movable", "Never baked: it gets no lightmap and casts no baked light or shadow"),
            (
                "STATIONARY",
                "Stationary",
                "A light's bounces are baked, and its direct light and shadows stay live. "
                "Other objects are baked as Static",
            ),
        ],
        update=lambda settings, context: settings.id_data.update_tag(refresh={"OBJECT"}),
        options=set(),
        override={"LIBRARY_OVERRIDABLE"},
    )
    resolution: bpy.props.IntProperty(
        name="Resolution",
        description="Fixed lightmap size in texels, a multiple of 4. 0 is automatic, or the scene's default",
        min=0,
        max=MAX_RESOLUTION,
        step=4,
        subtype="PIXEL",
        update=_round_resolution,
        options=set(),
        override={"LIBRARY_OVERRIDABLE"},
    )
    scale: bpy.props.FloatProperty(
        name="Scale in Lightmap",
        description="Multiplies this object's lightmap density, unless it has a fixed resolution",
        default=1,
        min=0.001,
        max=1000,
        soft_min=0.1,
        soft_max=10,
        options=set(),
        override={"LIBRARY_OVERRIDABLE"},
    )
    cast_only: bpy.props.BoolProperty(
        name="Cast Only",
        description="Cast baked shadows and bounce light, but receive no lightmap",
        options=set(),
        override={"LIBRARY_OVERRIDABLE"},
    )
    uv_channel: bpy.props.IntProperty(
        name="UV Channel",
        description="Index of the lightmap UV map, from 0 as in engines: 1 is the second map",
        default=1,
        min=0,
        max=7,
        options=set(),
        override={"LIBRARY_OVERRIDABLE"},
    )


@add_settings_properties(CheckSettings)
class CUBELIGHT_PG_check(bpy.types.PropertyGroup):
    pass


def get_check_settings(scene: bpy.types.Scene) -> CheckSettings:
    bake_settings = get_bake_properties(scene)
    preset = QUALITY_PRESETS[bake_settings.quality]
    return replace(
        CheckSettings.from_properties(get_check_properties(scene)),
        density=bake_settings.density,
        texel_budget=bake_settings.texel_budget or preset.texel_budget,
        sparse_fraction=1 if bake_settings.texel_budget else preset.sparse_fraction,
        atlas_size=bake_settings.atlas_size,
        layer_count=1 + bake_settings.directional,
        shrinks_unlit_charts=bake_settings.mode != "ao",
    )
