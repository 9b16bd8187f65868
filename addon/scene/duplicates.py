"""Find the objects that are equivalent for a bake, so that its rules run once for all of them."""

from functools import cache
from itertools import repeat
from operator import attrgetter

import bpy
from bpy.types import Object

from ...shaders.graph.roles import get_role
from ..blender.accessors import get_lightmap_properties
from ..jobs import PAUSE, Job
from .bake_roles import may_encode_role
from .motion import MotionAnalyzer, get_motion_key

#: The objects between two pauses.
_CHUNK_SIZE = 256
# Unbound, because a method lookup on a struct first searches its RNA properties.
_is_property_set, _list_stored_keys = bpy.types.bpy_struct.is_property_set, bpy.types.bpy_struct.keys
_read_settings = attrgetter("mobility", "resolution", "scale", "cast_only", "uv_channel")


def scan_duplicates(view_layer: bpy.types.ViewLayer) -> Job[dict[Object, Object]]:
    """Map objects to the first one with the same data, materials, motion, roles and lightmap settings.

    An object that is not in the result may differ from all others.
    """
    material_owners, is_moving = _find_material_owners(), cache(MotionAnalyzer().is_moving)
    first_by_key: dict[object, Object] = {}
    representatives: dict[Object, Object] = {}
    objects, names = view_layer.objects[:], view_layer.objects.keys()
    for start in range(0, len(objects), _CHUNK_SIZE):
        yield PAUSE
        chunk = slice(start, start + _CHUNK_SIZE)
        candidates = [
            obj
            for obj, name in zip(objects[chunk], names[chunk], strict=True)
            if not (obj in material_owners or may_encode_role(name) or get_role(obj))
        ]
        # Reading the settings would create their group. Without stored keys, all have their defaults.
        values = [
            _read_settings(settings)
            if _is_property_set(obj, "cubelight_lightmap")
            and _list_stored_keys(settings := get_lightmap_properties(obj))
            else None
            for obj in candidates
        ]
        keys = zip(map(get_motion_key, candidates, repeat(is_moving)), values, strict=True)
        representatives.update(zip(candidates, map(first_by_key.setdefault, keys, candidates), strict=True))
    return representatives


def _find_material_owners() -> set[Object]:
    """Return the objects that refer to a material themselves, and not only through their data."""
    if not (materials := bpy.data.materials[:]):
        return set()
    return set().union(*bpy.data.user_map(subset=materials, value_types={"OBJECT"}).values())
