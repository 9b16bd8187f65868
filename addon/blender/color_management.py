"""Conversion between the file's working space and linear Rec.709.

Every color array of the add-on, and every image that it stores or writes, has Rec.709 (sRGB) primaries.
Only values that come from a renderer or go to a node socket are in the working space.
"""

from contextlib import suppress
from typing import Literal

import bpy
import numpy as np
from mathutils import Color
from numpy.typing import ArrayLike, NDArray

from ..errors import CubelightError
from ..texture.primaries import is_identity, transform_colors

#: Color Interop Forum IDs.
ColorSpaceId = Literal["lin_rec709_scene", "srgb_rec709_scene"]
LINEAR_REC709: ColorSpaceId = "lin_rec709_scene"
SRGB: ColorSpaceId = "srgb_rec709_scene"

#: Names in Blender's and the ACES OpenColorIO configurations, for Blender versions without interop IDs.
_COLOR_SPACE_NAMES: dict[ColorSpaceId, tuple[str, ...]] = {
    LINEAR_REC709: (
        "Linear Rec.709",
        "Linear Rec.709 (sRGB)",
        "Utility - Linear - sRGB",
        "Linear BT.709",
        "lin_rec709",
    ),
    SRGB: ("sRGB", "sRGB - Texture", "sRGB Encoded Rec.709 (sRGB)", "Utility - sRGB - Texture"),
}


def get_rec709_matrix() -> NDArray[np.float64]:
    """Return the matrix from the working space to linear Rec.709."""
    return np.array([Color(primary).from_scene_linear_to_rec709_linear() for primary in np.eye(3)]).T


def has_rec709_primaries() -> bool:
    """Return whether the working space is linear Rec.709, so that no conversion is needed."""
    return is_identity(get_rec709_matrix())


def convert_to_rec709(colors: ArrayLike) -> NDArray[np.float32]:
    """Convert RGB or RGBA `colors` of the working space. The result can be `colors` itself if it is equal."""
    return _convert_colors(colors, get_rec709_matrix())


def convert_from_rec709(colors: ArrayLike) -> NDArray[np.float32]:
    """Convert linear Rec.709 `colors` to the working space: the inverse of `convert_to_rec709`."""
    return _convert_colors(colors, np.linalg.inv(get_rec709_matrix()))


def compute_luminance(colors: ArrayLike) -> NDArray[np.float32]:
    """Return the luminance of RGB `colors` of the working space."""
    return convert_to_rec709(colors) @ np.array([0.2126, 0.7152, 0.0722], np.float32)


def _convert_colors(colors: ArrayLike, matrix: NDArray[np.float64]) -> NDArray[np.float32]:
    if is_identity(matrix):
        return np.asarray(colors, np.float32)
    converted = np.array(colors, np.float32)
    transform_colors(np.atleast_2d(converted), matrix)
    return converted


def set_color_space(settings: bpy.types.ColorManagedInputColorspaceSettings, space_id: ColorSpaceId) -> None:
    """Select `space_id` under whichever name the active OpenColorIO configuration gives it."""
    candidates = [("name", name) for name in _COLOR_SPACE_NAMES[space_id]]
    if hasattr(settings, "interop_id"):
        candidates.insert(0, ("interop_id", space_id))
    if has_color_space(settings, space_id):  # Any assignment would make Blender decode the image again.
        return
    for attribute, value in candidates:
        with suppress(TypeError, AttributeError):  # Not in the enum, or read-only.
            setattr(settings, attribute, value)
        if has_color_space(settings, space_id):
            return
    if space_id == LINEAR_REC709 and has_rec709_primaries():
        settings.is_data = True  # The values need no conversion.
        return
    raise CubelightError(
        f"The OpenColorIO configuration has no color space with the interop ID {space_id} "
        f"or the name {' or '.join(map(repr, _COLOR_SPACE_NAMES[space_id]))}"
    )


def has_color_space(settings: bpy.types.ColorManagedInputColorspaceSettings, space_id: ColorSpaceId) -> bool:
    return getattr(settings, "interop_id", None) == space_id or settings.name in _COLOR_SPACE_NAMES[space_id]
