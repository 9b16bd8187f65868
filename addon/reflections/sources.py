"""The cubemap sources of a skybox or chrome."""

from pathlib import Path
from typing import TypeAlias

import bpy

from ..capture.probes import is_probe, stored_cubemap
from ..convert.reading import MAX_SCENE_FACE_SIZE, read_cubemap
from ..cube.cubemap import Cubemap
from ..errors import CubelightError

#: Pixels, any file that `convert` reads, or a probe.
Source: TypeAlias = "Cubemap | Path | bpy.types.Object"


def load_cubemap(source: Source) -> Cubemap:
    if isinstance(source, Cubemap):
        return source
    if isinstance(source, Path):
        return read_cubemap(source, max_size=MAX_SCENE_FACE_SIZE).cube
    if not is_probe(source):
        raise CubelightError(f"{source.name} is not a probe")
    if not (cube := stored_cubemap(source)):
        raise CubelightError(f"{source.name} has no capture yet: capture it first")
    return cube


def get_source_name(source: Source) -> str:
    if isinstance(source, Cubemap):
        return "Cubemap"
    return source.stem if isinstance(source, Path) else source.name
