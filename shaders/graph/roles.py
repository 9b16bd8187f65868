"""The add-on's datablocks store a role and a schema version, so that no lookup depends on a name."""

from collections.abc import Iterable
from enum import StrEnum
from typing import TypeVar

import bpy

SCHEMA = 4

ID = TypeVar("ID", bound=bpy.types.ID)


class Role(StrEnum):
    """The values are stored in .blend files."""

    BAKED_VIEW_PART = "baked view part"
    BLEND = "blend"
    CAPTURE = "capture"
    CHROME = "chrome"
    CUBE_ATLAS = "cube atlas"
    CUBE_LOOKUP = "cube lookup"
    FOG = "fog"
    FOG_CONTROLS = "fog controls"
    FOG_FORMULA = "fog formula"
    FOG_MIRROR_PATH = "fog mirror path"
    FOG_VOLUME = "fog volume"
    FOG_VOLUME_EDGE = "fog volume edge"
    LIGHT_PROBES = "light probes"
    LIGHT_VOLUME = "light volume"
    LIGHTING_VIEW = "lighting view"
    LIGHTMAP = "lightmap"
    LIGHTMAP_ATLASES = "lightmap atlases"
    LIGHTMAP_DIRECTIONS = "lightmap directions"
    LIGHTMAP_LOOKUP = "lightmap lookup"
    BAKE_PROXY = "lightmap stand-in"
    LIGHTMAP_TABLE = "lightmap table"
    LIGHTMAP_UVS = "lightmap_uvs"
    MIRROR = "mirror"
    MIRROR_CLIP = "mirror clip"
    MIRROR_PICTURE = "mirror picture"
    MIRROR_PLACEMENT = "mirror placement"
    MIRROR_PROBE = "mirror probe"
    NO_MATERIAL = "no material"
    NO_MATERIAL_MODIFIER = "no material modifier"
    PHONG = "phong"
    PRIVATE_MATERIAL = "private material"
    PROBE = "probe"
    PROBE_LOOKUP = "probe lookup"
    RECORDING = "recording"
    REFLECTION_LIST = "reflection list"
    SKY = "sky"
    SKY_CONTROLS = "sky controls"
    SKY_CUBE = "sky cube"
    SKYBOX = "skybox"
    TAPPED_GROUP = "tapped group"
    VIEW_CULLING = "view culling"
    VIEW_SKY = "view sky"
    WITHOUT_MIPMAPS = "without mipmaps"

    __repr__ = str.__repr__  # Keeps identifiers out of digests and messages.


def set_role(datablock: ID, role: Role) -> ID:
    datablock["cubelight_role"] = str(role)
    datablock["cubelight_schema"] = SCHEMA
    return datablock


def get_role(datablock: bpy.types.ID | None) -> str | None:
    # Twice as fast as `get`, whose method lookup first searches the RNA properties.
    return datablock["cubelight_role"] if datablock is not None and "cubelight_role" in datablock else None


def filter_by_role(datablocks: Iterable[ID], role: Role) -> list[ID]:
    return [datablock for datablock in datablocks if get_role(datablock) == role]
