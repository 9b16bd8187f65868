"""Emissive scenes with a mirror, and the expected pixel position of a marker's reflection."""

import bpy
import numpy as np
from bpy_extras.object_utils import world_to_camera_view
from mathutils import Matrix, Vector

from cubelight.addon.jobs import run
from cubelight.addon.mirror.capturing import capture_mirrors
from cubelight.addon.mirror.editing import add_mirror

from .scenes import add_camera, add_primitive, create_emission_material, set_up_render, set_world

SIZE = (96, 64)
RED, GREEN, BLUE = (1, 0, 0), (0, 1, 0), (0, 0, 1)
CAMERAS = {
    "perspective": {"lens": 30},
    "shifted": {"lens": 24, "shift_x": 0.15, "shift_y": -0.08},
    "orthographic": {"type": "ORTHO", "ortho_scale": 8, "shift_x": -0.1, "clip_end": 50},
}


def add_sphere(color, location, radius=0.2):
    return add_primitive(
        "ico_sphere", create_emission_material(color), location=location, radius=radius, subdivisions=3
    )


def build_tilted_scene(camera="perspective"):
    """Return a subdivided, rotated, scaled and parented plane, and a red marker in front of it.

    A green sphere is behind the plane.
    """
    set_world(0)
    marker = add_sphere(RED, (0.4, 0.3, 1.3))
    add_sphere(GREEN, (0.3, -1, -1.2), 0.7)
    parent = bpy.data.objects.new("Holder", None)
    bpy.context.scene.collection.objects.link(parent)
    parent.rotation_euler, parent.scale = (0.15, -0.2, 0.4), (1.2, 0.9, 1)
    plane = add_primitive("grid", create_emission_material(0), size=5, x_subdivisions=5, y_subdivisions=4)
    plane.data.transform(Matrix.Rotation(0.1, 4, "X"))
    plane.parent, plane.rotation_euler.z = parent, 0.3
    add_camera((0.5, -6, 4), **CAMERAS[camera])
    set_up_render(size=SIZE)
    return plane, marker


def build_floor_scene(surface=0.0, sky=0.0, **settings):
    """Return the mirror of an emissive floor that fills the frame, viewed at 45°."""
    set_world(sky)
    floor = add_primitive("plane", create_emission_material(surface), size=40)
    add_camera((0, -5, 5), lens=50)
    set_up_render(size=SIZE)
    return add_mirror(floor, **settings)


def run_mirror_capture(*mirrors, frames=None, **options):
    return run(capture_mirrors(bpy.context.scene, bpy.context.view_layer, mirrors, frames, **options))


def reflect_point(point, plane):
    a, b, c = (
        plane.matrix_world @ plane.data.vertices[index].co for index in plane.data.polygons[0].vertices[:3]
    )
    normal = (b - a).cross(c - a).normalized()
    return Matrix.Translation(a) @ Matrix.Scale(-1, 4, normal) @ Matrix.Translation(-a) @ Vector(point)


def project_to_pixel(point, size=SIZE):
    """Return (column, row) of `point` from the top left, with pixel centers at integer coordinates."""
    x, y, _ = world_to_camera_view(bpy.context.scene, bpy.context.scene.camera, Vector(point))
    return np.array([x * size[0] - 0.5, (1 - y) * size[1] - 0.5])


def sample_color(pixels, point):
    column, row = project_to_pixel(point, pixels.shape[1::-1]).round().astype(int)
    return pixels[row, column, :3]


def measure_centroid_error(pixels, point, channel=0, radius=7):
    """Return the distance in pixels from the projected `point` to the centroid of `channel` in `radius`."""
    expected = project_to_pixel(point, pixels.shape[1::-1])
    coordinates = np.stack(np.indices(pixels.shape[:2])[::-1], axis=-1)
    weights = pixels[..., channel] * (np.linalg.norm(coordinates - expected, axis=-1) < radius)
    assert weights.sum() > 2, f"channel {channel} is empty within {radius} px of {expected}"
    return np.linalg.norm((coordinates * weights[..., None]).sum(axis=(0, 1)) / weights.sum() - expected)
