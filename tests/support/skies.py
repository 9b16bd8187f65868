"""Cubemaps whose color is a function of direction."""

import numpy as np

from cubelight.addon.cube.cubemap import Cubemap
from cubelight.addon.cube.faces import compute_texel_directions


def normalize_vectors(vectors):
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)


def compute_gradient_color(directions):
    """Return a unique color for each of `directions`, so that any rotation or flip is detectable."""
    x, y, z = np.moveaxis(normalize_vectors(directions), -1, 0)
    return np.stack([1 + 0.6 * x + 0.2 * y * z, 0.8 + 0.5 * y, 0.6 + 0.3 * z + 0.1 * x * y], axis=-1)


def create_cubemap(color_function=compute_gradient_color, size=64):
    rgb = color_function(compute_texel_directions(size))
    return Cubemap(np.concatenate([rgb, np.ones_like(rgb[..., :1])], axis=-1))


def compute_relative_error(pixels, expected):
    return np.abs(pixels[..., :3] / expected - 1).max()
