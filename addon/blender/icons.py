"""Fill the preview images that panels draw as large icons."""

import bpy
import numpy as np

from ..core.arrays import Pixels
from ..texture.color import encode_srgb_bytes


def set_preview_pixels(preview: bpy.types.ImagePreview, pixels: Pixels) -> None:
    """Show linear `pixels` centered in a square, which is the only shape that Blender draws in full."""
    margins = [(max(pixels.shape[:2]) - length) // 2 for length in pixels.shape[:2]]
    square = np.pad(pixels, [*((margin, margin) for margin in margins), (0, 0)])
    preview.image_size = square.shape[1::-1]
    preview.image_pixels_float.foreach_set(encode_srgb_bytes(square[::-1]).ravel() / np.float32(255))
