"""A test cubemap labeled with Blender's axes, which reveals flips, rotations and seams in an engine."""

import numpy as np

from ..texture.bitmap_font import rasterize_text
from ..texture.limits import check_size
from ..texture.resampling import apply_column_weights, apply_weights, compute_box_weights
from .cubemap import Cubemap
from .faces import compute_texel_directions

#: Blender's axis and the compass direction of each face.
FACE_LABELS = (("+X", "EAST"), ("-X", "WEST"), ("+Z", "UP"), ("-Z", "DOWN"), ("+Y", "NORTH"), ("-Y", "SOUTH"))
_CANVAS_SIZE = 63


def create_test_cubemap(size: int = 256) -> Cubemap:
    """Return white labels on a gradient that is red toward +X, green toward +Y and blue toward +Z."""
    check_size(size)
    faces = np.ones((6, size, size, 4), np.float32)
    faces[..., :3] = 0.6 * (0.5 + 0.5 * compute_texel_directions(size)) ** 2
    taps = compute_box_weights(np.linspace(0, 1, _CANVAS_SIZE + 1), np.linspace(0, 1, size + 1))
    for face, (axis, word) in zip(faces, FACE_LABELS, strict=True):
        canvas = np.zeros((_CANVAS_SIZE, _CANVAS_SIZE), np.float32)
        for text, top, scale in ((axis, 18, 3), (word, 39, 1)):
            line = rasterize_text(text, scale)
            left = (_CANVAS_SIZE - line.shape[1]) // 2
            canvas[top : top + len(line), left : left + line.shape[1]] = line
        face += apply_column_weights(apply_weights(canvas, taps), taps)[..., None] * (1 - face)
    return Cubemap(faces)
