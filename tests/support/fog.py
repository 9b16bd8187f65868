"""The fog formulas in numpy, and scenes in which each pixel's expected value is known."""

import bpy
import numpy as np

from cubelight.shaders.graph.builder import add_node, get_or_create_node_tree

from .scenes import add_camera, add_primitive, compute_camera_rays, create_emission_material

SURFACE_COLOR, FOG_COLOR = np.array([0.9, 0.2, 0.1]), np.array([0.2, 0.5, 0.8])
SIZE = (32, 32)
TOLERANCE = {"cycles": 0.01, "eevee": 0.02}


def assert_matches(pixels, expected, renderer="cycles"):
    pixels = pixels[..., :3]
    np.testing.assert_allclose(pixels, np.broadcast_to(expected, pixels.shape), TOLERANCE[renderer], 1e-3)


def lerp(a, b, amount):
    return a + (np.asarray(b) - a) * np.asarray(amount)[..., None]


def compute_linear_fog(distance, start, extent):
    return np.clip((distance - start) / extent, 0, 1)


def create_material(build):
    """Return a material whose Surface input is `build(tree)`."""
    material = bpy.data.materials.new("Built")
    tree = get_or_create_node_tree(material)
    tree.nodes.clear()
    add_node(tree, "OutputMaterial", {"Surface": build(tree)})
    return material


def compute_plane_distance(origins, directions, axis, plane_offset):
    return (plane_offset - origins[..., axis]) / directions[..., axis]


def create_floor_view(material=None, **camera_settings):
    """Add a floor and an oblique camera. Return the floor, and each pixel's distance and ray."""
    floor = add_primitive("plane", material or create_emission_material(SURFACE_COLOR), size=400)
    origins, directions = compute_camera_rays(
        add_camera((1, -3, 4), (0, 0, 0), **{"lens": 22} | camera_settings), SIZE
    )
    return floor, compute_plane_distance(origins, directions, 2, 0), origins, directions


def create_card_row(materials, background, depth=10.0):
    """Add cards 5 m from an orthographic camera, and a backdrop. Return the cards and the image size."""
    add_primitive("plane", create_emission_material(background), size=100, location=(0, 0, 5 - depth))
    card_count = len(materials)
    cards = [
        add_primitive("plane", material, size=1, location=(index - (card_count - 1) / 2, 0, 0))
        for index, material in enumerate(materials)
    ]
    add_camera((0, 0, 5), type="ORTHO", ortho_scale=card_count)
    return cards, (8 * card_count, 8)


def get_card_centers(pixels):
    """Return the center pixel of each card."""
    return pixels[4, 4::8, :3]


def select_objects(*objects):
    for obj in bpy.context.view_layer.objects:
        obj.select_set(obj in objects)
    bpy.context.view_layer.objects.active = objects[0]
