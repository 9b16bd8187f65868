"""Convert between linear values and the sRGB encoding of 8-bit files. Alpha is never encoded."""

import numpy as np
from numpy.typing import NDArray

from ..core.arrays import Floats, Pixels
from .resampling import split_range

_BLOCK_PIXEL_COUNT = 1 << 15


def decode_srgb(pixels: Pixels) -> None:
    """Convert `pixels` (rows, columns, 4) from sRGB to linear, in place."""
    for rows in _split_rows(pixels):
        stored = pixels[rows]
        linear = ((np.maximum(stored, 0) + 0.055) / 1.055) ** np.float32(2.4)
        np.copyto(linear, stored / 12.92, where=stored <= 0.04045)
        linear[..., 3] = stored[..., 3]
        pixels[rows] = linear


def encode_srgb(linear: Floats) -> Floats:
    """Return the sRGB encoding of `linear` values of 0 or more."""
    stored = linear ** np.float32(1 / 2.4) * 1.055 - 0.055
    np.copyto(stored, linear * 12.92, where=linear <= 0.0031308)
    return stored


def encode_srgb_bytes(pixels: Pixels) -> NDArray[np.uint8]:
    encoded = np.empty(pixels.shape, np.uint8)
    for rows in _split_rows(pixels):
        linear = np.clip(pixels[rows], 0, 1)
        stored = encode_srgb(linear)
        stored[..., 3] = linear[..., 3]
        encoded[rows] = stored * 255 + 0.5
    return encoded


def _split_rows(pixels: Pixels) -> list[slice]:
    return split_range(len(pixels), _BLOCK_PIXEL_COUNT // pixels.shape[1])
