"""Conversion between Blender cameras and `View`."""

import bpy
import numpy as np
from mathutils import Matrix

from ..errors import CubelightError
from .view import View

#: Reflected objects lie beyond the mirror, so they may be farther than the camera's `clip_end`.
_CLIP_END_FACTOR = 10


def check_camera(scene: bpy.types.Scene) -> None:
    camera = scene.camera
    if not camera or camera.type != "CAMERA":
        raise CubelightError(f"A mirror capture needs an active camera, and scene {scene.name} has none")
    if camera.data.type not in ("PERSP", "ORTHO"):
        raise CubelightError(f"{camera.name} is neither perspective nor orthographic: use a live mirror")


def get_camera_view(depsgraph: bpy.types.Depsgraph, resolution_percent: int) -> View:
    """Return the full frame of the scene's camera, at `resolution_percent` of the render size."""
    scene = depsgraph.scene
    check_camera(scene)
    camera, render = scene.camera.evaluated_get(depsgraph), scene.render
    camera_data, is_ortho = camera.data, camera.data.type == "ORTHO"
    render_size = np.array([render.resolution_x, render.resolution_y]) * render.resolution_percentage // 100
    size = tuple(np.maximum(render_size * resolution_percent // 100, 1).tolist())
    frame = np.array(camera_data.view_frame(scene=scene))
    corners = frame[:, :2] / (1 if is_ortho else -frame[:, 2:])
    matrix = np.array(camera.matrix_world.normalized())
    matrix[:3, 3] = camera.matrix_world.translation
    pixel_size = np.ptp(corners, axis=0) / size
    return View(
        matrix,
        is_ortho,
        corners.min(axis=0),
        pixel_size,
        size,
        (0, 0),
        size,
        camera_data.clip_start,
        camera_data.clip_end,
    )


def configure_camera(camera: bpy.types.Object, render: bpy.types.RenderSettings, view: View) -> None:
    """Set `camera` and the pixel aspect of `render` to `view`. A mirrored `view` renders flipped in X.

    The camera stays right-handed, so backface culling is the same as in any other render.
    """
    x_sign = -1 if view.is_mirrored else 1
    camera.matrix_world = Matrix((view.matrix * (x_sign, 1, 1, 1)).tolist())
    camera_data, width = camera.data, view.extent[0]
    camera_data.type, camera_data.sensor_fit = "ORTHO" if view.is_ortho else "PERSP", "HORIZONTAL"
    camera_data.lens, camera_data.sensor_width, camera_data.ortho_scale = (
        max(36 / width, 1),
        max(36, width),
        width,
    )
    camera_data.shift_x, camera_data.shift_y = (view.corner + view.extent / 2) * (x_sign, 1) / width
    camera_data.clip_start, camera_data.clip_end = view.near, view.far * _CLIP_END_FACTOR
    render.pixel_aspect_x, render.pixel_aspect_y = view.pixel_size / view.pixel_size.min()
