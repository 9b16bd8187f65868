"""Worlds with an Environment Texture whose light is known."""

import bpy
import numpy as np

from cubelight.shaders.graph.builder import add_node, set_input

from .scenes import set_world

#: Toward the sun of `create_panorama`, to within a pixel.
SUN_DIRECTION = np.array([0, 1, 1]) / np.sqrt(2)


def create_panorama(width, sun_radius):
    """Return pixels, bottom row first, that light a white floor to 1. The sun has a halo."""
    rows, columns = np.indices((width // 2, width))
    elevations = ((rows + 0.5) / width - 0.25) * 2 * np.pi
    radiance = (1 + (np.hypot(rows - 3 * width // 8, columns - width // 4) / sun_radius) ** 2) ** -2
    weights = (np.sin(elevations) * np.cos(elevations)).clip(min=0) * (2 * np.pi / width) ** 2 / np.pi
    radiance /= (radiance * weights).sum()
    return np.stack([radiance, radiance, radiance, np.ones_like(radiance)], axis=2, dtype=np.float32)


def set_panorama(pixels):
    image = bpy.data.images.new("Sky", *pixels.shape[1::-1], float_buffer=True)
    image.pixels.foreach_set(pixels.ravel())
    set_world(0)
    tree = bpy.context.scene.world.node_tree
    texture = add_node(tree, "TexEnvironment", image=image)
    set_input(tree.nodes["Background"].inputs["Color"], texture[0])
    return texture.node
