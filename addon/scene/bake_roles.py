"""Classify objects for a bake, by game engine naming conventions and by their Cast Only setting."""

import re
from dataclasses import dataclass

import bpy

from ..blender.accessors import LightmapProperties, get_lightmap_properties

_DUPLICATE_SUFFIX = re.compile(r"\.\d{3,}$")
#: Unreal's prefixes, and Godot's suffixes.
_COLLISION_NAME = re.compile(r"^(UCX|UBX|USP|UCP)_|[-_$](conv)?colonly$", re.IGNORECASE)
_LOD_NAME = re.compile(r"(.+)_LOD(\d+)(\.\d{3,})?", re.IGNORECASE)


@dataclass(frozen=True)
class BakeRole:
    #: Neither casts nor receives light.
    is_collision: bool = False
    #: Casts shadows and bounces light, but has no lightmap.
    is_cast_only: bool = False
    #: The name without `_LOD<n>`, which all levels of one model share. None for an object without levels.
    lod_group: str | None = None
    lod_level: int = 0

    @property
    def receives_lightmap(self) -> bool:
        return not (self.is_collision or self.is_cast_only)


_DEFAULT_ROLE = BakeRole()


def may_encode_role(name: str) -> bool:
    """Return False only if no naming convention can match `name`. This is faster than the patterns."""
    return name[3:4] == "_" or "_lod" in (lowercase := name.lower()) or "colonly" in lowercase


def classify_object(obj: bpy.types.Object, settings: LightmapProperties | None = None) -> BakeRole:
    """Classify `obj`, an original. For example, `Rock_LOD1.002` is level 1 of the group `Rock.002`.

    Pass the `settings` of `obj` if they are at hand, which saves their lookup.
    """
    name = obj.name
    is_cast_only = (settings or get_lightmap_properties(obj)).cast_only
    if not (is_cast_only or may_encode_role(name)):
        return _DEFAULT_ROLE
    lod_match = _LOD_NAME.fullmatch(name)
    return BakeRole(
        is_collision=obj.type == "MESH" and bool(_COLLISION_NAME.search(_DUPLICATE_SUFFIX.sub("", name))),
        is_cast_only=is_cast_only,
        lod_group=lod_match[1] + (lod_match[3] or "") if lod_match else None,
        lod_level=int(lod_match[2]) if lod_match else 0,
    )
