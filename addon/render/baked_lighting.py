"""Render from the stored bake instead of tracing its light again. The lightmap feature provides the view."""

from collections.abc import Callable
from dataclasses import asdict

import bpy

from ..blender.accessors import get_bake_properties, get_light_volume_properties
from ..blender.cleanup import CleanupStack
from ..core.settings import Settings
from ..errors import CubelightError
from ..scene.image_hash import hash_image_content
from ..scene.motion import get_mobility

#: Each shows the Baked view of a scene until the stack exits, and returns warnings about its bake.
BAKED_VIEW_HOOKS: list[Callable[[CleanupStack, bpy.types.Scene, bpy.types.ViewLayer], list[str]]] = []


def use_baked_view(
    cleanup: CleanupStack, scene: bpy.types.Scene, view_layer: bpy.types.ViewLayer
) -> list[str]:
    """Show the Baked view until `cleanup` exits, as a `RenderScene` with baked lighting requires.

    Return warnings about the bake.
    """
    if not get_bake_properties(scene).atlases:
        raise CubelightError(
            f"Baked lighting needs a bake, and the scene {scene.name} stores none: bake its lightmaps "
            "(cubelight lightmap --save), or use live lighting"
        )
    return [warning for hook in BAKED_VIEW_HOOKS for warning in hook(cleanup, scene, view_layer)]


def describe_settings(settings: Settings, scene: bpy.types.Scene) -> dict[str, object]:
    """Return `settings` for a digest, with the contents of the bake in place of a baked `lighting`.

    Live lighting is omitted, as in the digests that were stored before that setting existed.
    """
    values = asdict(settings)
    if values.pop("lighting") == "live":
        return values
    bake = get_bake_properties(scene)
    images = bake.atlases, bake.direction_atlases, get_light_volume_properties(scene).image
    mobilities = {obj.name_full: get_mobility(obj) for obj in scene.objects if obj.type == "LIGHT"}
    return values | {"lighting": [[image and hash_image_content(image) for image in images], mobilities]}
