"""The properties that a probe stores in the .blend."""

import bpy
from bpy.props import (
    BoolProperty,
    CollectionProperty,
    EnumProperty,
    FloatProperty,
    PointerProperty,
    StringProperty,
)

from ..blender.properties import add_settings_properties
from .settings import CaptureSettings


class CubelightProbeCollection(bpy.types.PropertyGroup):
    collection: PointerProperty(
        type=bpy.types.Collection, name="Collection", description="A collection to hide or show"
    )


@add_settings_properties(CaptureSettings)
class CubelightProbe(bpy.types.PropertyGroup):
    collections: CollectionProperty(type=CubelightProbeCollection)
    collection_mode: EnumProperty(
        name="Collections",
        description="Whether the listed collections are hidden, or are the only ones shown",
        items=[
            ("HIDE", "Hide", "Exclude the listed collections"),
            ("ONLY", "Only", "Show only the listed collections, lit by the scene's lights"),
        ],
        options=set(),
    )
    hide_parent: BoolProperty(
        name="See Through Parent",
        description="Hide the probe's parent from the capture, but keep its shadow",
        options=set(),
    )
    #: The last capture: a 3 × 2 grid of faces, as linear values in the d3d axis convention.
    image: PointerProperty(type=bpy.types.Image, name="Capture", description="The last capture")
    seconds: FloatProperty(name="Time", description="Duration of the last capture in seconds", options=set())
    digest: StringProperty(description="Hash of the last capture's scene and settings", options={"HIDDEN"})
