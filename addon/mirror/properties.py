"""A mirror, as stored on its object: `obj.cubelight_mirrors[0]`."""

from collections.abc import Mapping
from typing import ClassVar

import bpy
from bpy.props import BoolProperty, IntProperty, PointerProperty, StringProperty

from ..blender.accessors import MirrorProperties, get_mirrors
from ..blender.migrations import require_supported_file
from ..blender.properties import add_settings_properties, create_property
from . import material
from .settings import TINT, CaptureSettings, MirrorMaterialSettings

#: Without this, a library override would lose the value when its file is reopened.
_OVERRIDABLE = {"override": {"LIBRARY_OVERRIDABLE"}}


def _on_material_setting_update(mirror: MirrorProperties, context: bpy.types.Context) -> None:
    require_supported_file()
    if mirror.layer and not CUBELIGHT_PG_mirror.is_changing:
        material.refresh_mirror(mirror)


def _on_capture_setting_update(mirror: MirrorProperties, context: bpy.types.Context) -> None:
    require_supported_file()
    if mirror.layer and not (mirror.layer.library or CUBELIGHT_PG_mirror.is_changing):
        material.store_settings(mirror)


@add_settings_properties(CaptureSettings, update=_on_capture_setting_update, **_OVERRIDABLE)
@add_settings_properties(MirrorMaterialSettings, update=_on_material_setting_update, **_OVERRIDABLE)
class CUBELIGHT_PG_mirror(bpy.types.PropertyGroup):
    is_changing: ClassVar[bool] = False

    tint: create_property(TINT, update=_on_material_setting_update, **_OVERRIDABLE)
    distortion_image: PointerProperty(
        type=bpy.types.Image,
        name="Image",
        description="The bump or normal map",
        update=_on_material_setting_update,
        **_OVERRIDABLE,
    )
    listed: PointerProperty(
        type=bpy.types.Collection,
        name="List",
        description="The objects of the reflection list",
        update=_on_capture_setting_update,
        **_OVERRIDABLE,
    )
    #: The layer group. A face belongs to the mirror if its material uses this group.
    layer: PointerProperty(type=bpy.types.NodeTree, **_OVERRIDABLE)
    probe: PointerProperty(type=bpy.types.Object, **_OVERRIDABLE)
    #: The projection group of the last capture.
    picture: PointerProperty(type=bpy.types.NodeTree, **_OVERRIDABLE)
    #: The digest of each captured frame, separated by spaces.
    digests: StringProperty(**_OVERRIDABLE)
    first_frame: IntProperty(**_OVERRIDABLE)
    #: Whether the scene was static at capture time, so that the image is valid on all frames.
    holds: BoolProperty(**_OVERRIDABLE)


def update_mirror(mirror: MirrorProperties, values: Mapping[str, object]) -> None:
    """Assign `values` to `mirror`, and rebuild its nodes once."""
    assign_values(mirror, values)
    material.refresh_mirror(mirror)


def assign_values(mirror: MirrorProperties, values: Mapping[str, object]) -> None:
    """Assign `values` to `mirror` without rebuilding its nodes."""
    CUBELIGHT_PG_mirror.is_changing = True
    try:
        for name, value in values.items():
            setattr(mirror, name, value)
    finally:
        CUBELIGHT_PG_mirror.is_changing = False


def list_mirrors(container: bpy.types.Scene | bpy.types.ViewLayer) -> list[MirrorProperties]:
    return [mirror for obj in container.objects for mirror in get_mirrors(obj) if mirror.layer]


def get_mirror_name(mirror: MirrorProperties) -> str:
    """Return the object's name, with a 1-based index if it has several mirrors."""
    siblings = list(get_mirrors(mirror.id_data))
    return mirror.id_data.name + (f" {siblings.index(mirror) + 1}" if len(siblings) > 1 else "")


def select_mirrors_to_capture(view_layer: bpy.types.ViewLayer) -> list[MirrorProperties]:
    """Return the local mirrors in Captured mode or, if there are none, all local mirrors."""
    mirrors = [mirror for mirror in list_mirrors(view_layer) if not mirror.id_data.library]
    return [mirror for mirror in mirrors if mirror.mode == "captured"] or mirrors
