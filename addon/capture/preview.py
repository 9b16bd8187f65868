"""The preview image of a capture, in the cross layout."""

import bpy
import numpy as np

from ..blender.icons import set_preview_pixels
from ..core.arrays import Pixels
from ..cube.cubemap import Cubemap
from ..cube.layouts import CUBE_LAYOUTS
from ..cube.resize import resize_cubemap
from ..cube.test_pattern import FACE_LABELS
from ..texture.bitmap_font import rasterize_text

_ICON_FACE_SIZE = 64


def create_cross_image(cube: Cubemap, face_size: int) -> Pixels:
    return CUBE_LAYOUTS["cross"].compose_image(list(resize_cubemap(cube, face_size).faces))


def create_labeled_cross_image(cube: Cubemap) -> Pixels:
    """Return a small cross in which each face shows Blender's axis, in white on a dark plate."""
    faces = resize_cubemap(cube, _ICON_FACE_SIZE).faces.copy()
    for face, (axis, _) in zip(faces, FACE_LABELS, strict=True):
        mask = np.pad(rasterize_text(axis, 2), 2)
        plate = face[: len(mask), : mask.shape[1]]
        plate[..., :3], plate[..., 3] = mask[..., None], 1
    return CUBE_LAYOUTS["cross"].compose_image(list(faces))


def set_preview(image: bpy.types.Image, cube: Cubemap) -> None:
    """Set the preview of `image`. Blender saves it with the datablock, so it is not recomputed on load."""
    set_preview_pixels(image.preview_ensure(), create_labeled_cross_image(cube))
