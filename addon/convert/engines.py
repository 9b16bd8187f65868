"""The axis convention, face names and importable formats of each target engine."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from ..cube.axes import D3D
from ..cube.ggx import compute_linear_roughnesses

FORMATS = ("rgba8", "rgba16f", "rgba32f", "rgb9e5")
LAYOUTS = ("strip", "column", "cross", "vcross", "3x2", "2x3", "faces", "panorama")
WRITABLE_CONTAINERS = (".dds", ".ktx2")
IMAGE_EXTENSIONS = (".png", ".jpg", ".tga", ".exr", ".hdr")


@dataclass(frozen=True)
class TargetEngine:
    label: str
    description: str
    #: Axis conventions of the cubemap lookup and of world space, in terms of Blender's (x, y, z).
    axis_convention: str
    world_axes: str
    #: By extension: the pixel formats of a container or the layouts of an image. Defaults come first.
    importable_formats: Mapping[str, tuple[str, ...]]
    face_names: tuple[str, ...] = ("px", "nx", "py", "ny", "pz", "nz")
    #: The offset of its panorama to the right of Blender's, in quarters of the width.
    panorama_quarter_turns: int = 0
    #: Returns the roughness of each mip level, for a face size.
    compute_roughnesses: Callable[[int], list[float]] = compute_linear_roughnesses


def _compute_unreal_roughnesses(size: int) -> list[float]:
    last_level = size.bit_length() - 1
    return [0.0, *(min(2 ** ((level + 2 - last_level) / 1.2), 1.0) for level in range(1, last_level + 1))]


def _compute_unity_roughnesses(size: int) -> list[float]:
    """Unity reads level 6 r (1.7 − 0.7 r) for a roughness r."""
    return [(1.7 - math.sqrt(2.89 - 2.8 * min(level / 6, 1))) / 1.4 for level in range(size.bit_length())]


TARGET_ENGINES = {
    "d3d": TargetEngine(
        "Direct3D",
        "The standard Y-up cube of Direct3D, OpenGL and Vulkan",
        axis_convention=D3D,
        world_axes=D3D,
        importable_formats=dict.fromkeys(WRITABLE_CONTAINERS, FORMATS)
        | dict.fromkeys(IMAGE_EXTENSIONS, LAYOUTS),
    ),
    "unreal": TargetEngine(
        "Unreal",
        "A Z-up DDS cube, or a rotated .hdr panorama",
        axis_convention="x -y z",
        world_axes="x -y z",
        # Epic's documented workflow builds the DDS from a strip.
        importable_formats={".dds": FORMATS[:3], ".hdr": ("panorama", "strip")}
        | dict.fromkeys((".png", ".jpg", ".tga", ".exr"), ("strip",)),
        panorama_quarter_turns=1,
        compute_roughnesses=_compute_unreal_roughnesses,
    ),
    "unity": TargetEngine(
        "Unity",
        "A cross, or six files named for the slots of the 6 Sided skybox",
        axis_convention="-x z -y",
        world_axes="-x z -y",
        importable_formats=dict.fromkeys(
            IMAGE_EXTENSIONS, ("cross", "vcross", "strip", "column", "faces", "panorama")
        )
        | {".dds": FORMATS[:3]},
        face_names=("left", "right", "up", "down", "front", "back"),
        panorama_quarter_turns=2,
        compute_roughnesses=_compute_unity_roughnesses,
    ),
    "godot": TargetEngine(
        "Godot",
        "A 2×3 sheet for the Cubemap importer, or a panorama for PanoramaSkyMaterial",
        axis_convention="x z -y",
        world_axes="x z -y",
        importable_formats=dict.fromkeys(IMAGE_EXTENSIONS, ("2x3", "3x2", "strip", "column", "panorama"))
        | {".dds": FORMATS},
        panorama_quarter_turns=3,
    ),
    "threejs": TargetEngine(
        "three.js",
        "Six files for CubeTextureLoader, or a panorama",
        axis_convention="-x z -y",
        world_axes="x z -y",
        importable_formats=dict.fromkeys((".png", ".jpg", ".hdr"), ("faces", "panorama"))
        | {".exr": ("panorama",), ".tga": ("panorama",), ".dds": ("rgba8",)},
    ),
    "bevy": TargetEngine(
        "Bevy",
        "A KTX2 cube, or a 1×6 column",
        axis_convention=D3D,
        world_axes="x z -y",
        importable_formats=dict.fromkeys((".ktx2", ".dds"), FORMATS)
        | dict.fromkeys(IMAGE_EXTENSIONS, ("column",)),
    ),
    "quake": TargetEngine(
        "Quake",
        "Six files named rt, lf, ft, bk, up and dn, for Quake and Source",
        axis_convention="-y z x",
        world_axes="x y z",
        importable_formats=dict.fromkeys((".tga", ".png", ".jpg"), ("faces",)),
        face_names=("ft", "bk", "up", "dn", "rt", "lf"),
    ),
}

#: Files store an enum by its index, so append new engines.
ENGINE_CHOICES = {name: (engine.label, engine.description) for name, engine in TARGET_ENGINES.items()}
