"""Godot's color properties, which are sRGB-encoded."""

import numpy as np
from numpy.typing import ArrayLike

from ....texture.color import encode_srgb
from .text_format import Expression, pack_numbers


def pack_color(linear_color: ArrayLike, alpha: float = 1.0) -> Expression:
    return pack_numbers("Color", [*encode_srgb(np.asarray(linear_color, np.float64)), alpha], digit_count=6)
