"""Godot's directional lightmap: D(n) = a × (1 + 8 (t − 0.5) · n), with a and each axis of t in a layer.

Godot filters a and t separately. If a ÷ D(N) varied between texels, as d.a does, their product would
overshoot at the edge of every shadow. So that ratio is made constant, by moving the rest along the normal N.
"""

import numpy as np

from ....core.arrays import Floats, Pixels
from ....geometry.mesh import normalize_vectors
from ....geometry.rasterizer import rasterize_triangles
from ....lightmap.dilation import dilate_labels
from ...description import Level
from .model import Model, to_matrix

#: Between that of a sun, 0, and that of a uniform sky, 0.5.
_CONSTANT_FRACTION = 0.25
#: The reach of bicubic filtering.
_DILATION_RING_COUNT = 3


def encode_directional_layers(light: Pixels, directions: Pixels, normals: Floats) -> Pixels:
    """Return (4, height, width, 4). An error of θ in the unit `normals` changes D(N) by θ² ÷ 2 at most."""
    has_normal = normals.any(axis=-1, keepdims=True)
    constants = np.where(has_normal, np.float32(_CONSTANT_FRACTION), np.float32(1))
    gradients = (directions[..., :3] + (directions[..., 3:] - constants) * normals) * has_normal
    layers = np.ones((4, *light.shape), np.float32)
    layers[0, ..., :3] = light[..., :3] * constants
    layers[1:, ..., :3] = np.moveaxis(0.5 + gradients / (8 * constants), -1, 0)[[1, 2, 0], ..., None]
    return layers


def rasterize_normals(level: Level, model: Model, atlas_index: int) -> Floats:
    """Return (height, width, 3): the world normal of each texel's triangle, or zeros far from any."""
    atlas = level.atlases[atlas_index]
    triangle_parts, normal_parts = [np.empty((0, 3, 2))], [np.empty((0, 3))]
    for index, node in enumerate(level.nodes):
        if (cell := node.lightmap) and cell.atlas == atlas_index:
            triangle_parts.append(model.read_corners(index, "TEXCOORD_1") * cell.scale + cell.offset)
            inverse = np.linalg.pinv(to_matrix(node.matrix)[:3, :3])
            normal_parts.append(model.read_corners(index, "NORMAL").sum(axis=1) @ inverse)
    size = atlas.width, atlas.height
    triangles = np.concatenate(triangle_parts) * size
    labels = np.full(size[::-1], -1)
    # A triangle that covers no texel center still claims the texel at its centroid.
    columns, rows = triangles.mean(axis=1).astype(np.int64).clip(0, np.subtract(size, 1)).T
    labels[rows, columns] = np.arange(len(triangles))
    triangle_indices, columns, rows = rasterize_triangles(triangles, *size).list_texels()
    labels[rows, columns] = triangle_indices
    dilate_labels(labels, _DILATION_RING_COUNT)
    return normalize_vectors(np.concatenate([*normal_parts, np.zeros((1, 3))])).astype(np.float32)[labels]
