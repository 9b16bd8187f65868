"""Blend six overlapping views into six seamless faces.

The denoiser and screen-space effects process each view separately, so two views differ at their common edge.
Views that are rendered with a margin can be cross-faded there.
"""

from collections.abc import Sequence

import numpy as np

from ..core.arrays import Pixels, sample_bilinear
from .faces import FACE_AXES


def blend_views(views: Sequence[Pixels], margin: int) -> Pixels:
    """Return faces (6, N, N, 4) from `views` of N + 2 × `margin` pixels, whose central N span 90°."""
    width = len(views[0])
    size = width - 2 * margin
    faces = np.stack([view[margin : margin + size, margin : margin + size] for view in views])
    if not margin:
        return faces
    overlap = 2 * margin / size
    centers = ((np.arange(size) + 0.5) * 2 / size - 1).astype(np.float32)
    near_edge = np.abs(centers) > 1 / (1 + overlap)
    rows, columns = np.argwhere(near_edge[:, None] | near_edge).T
    right, up = centers[columns], -centers[rows]
    face_weight = _compute_blend_weight(right, up, overlap)
    face_directions = np.stack([np.ones_like(up), right, up])
    for face, axes in zip(faces, FACE_AXES, strict=True):
        total, weights = face[rows, columns] * face_weight[:, None], face_weight.copy()
        for view, other_axes in zip(views, FACE_AXES, strict=True):
            rotation = (other_axes @ axes.T).astype(np.float32)
            if rotation[0, 0]:  # The face itself, or its opposite.
                continue
            depth, x, y = rotation @ face_directions
            visible = np.flatnonzero(np.maximum(np.abs(x), np.abs(y)) < depth * (1 + overlap))
            x, y = x[visible] / depth[visible], y[visible] / depth[visible]
            weight = _compute_blend_weight(x, y, overlap)
            total[visible] += (
                sample_bilinear(view, (width - 1 + x * size) / 2, (width - 1 - y * size) / 2)
                * weight[:, None]
            )
            weights[visible] += weight
        face[rows, columns] = total / weights[:, None]
    return faces


def _compute_blend_weight(x: Pixels, y: Pixels, overlap: float) -> Pixels:
    """Return a view's blend weight: 1 in the interior, about 0.5 at the face edge, 0 at the view's border."""
    inner = 1 / (1 + overlap)
    ramps = np.clip((1 + overlap - np.abs([x, y])) / (1 + overlap - inner), 0, 1)
    return np.prod(ramps * ramps * (3 - 2 * ramps), axis=0)
