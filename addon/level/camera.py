"""Describe the scene's camera, or generate one."""

from math import atan, pi

import bpy
import numpy as np

from .description import Bounds, Camera, ReflectionProbe
from .model import ExportedModel
from .space import LevelSpace, to_matrix

_DEFAULT_FOV, _DEFAULT_NEAR = pi / 3, 0.1


def describe_camera(scene: bpy.types.Scene, model: ExportedModel, space: LevelSpace) -> Camera | None:
    """Return the scene's camera or, if none is active, the first of the level."""
    cameras = {
        node.source.object: index
        for index, node in enumerate(model.nodes)
        if node.source and node.source.kind == "CAMERA"
    }
    if not cameras:
        return None
    obj = scene.camera if scene.camera in cameras else min(cameras, key=lambda other: other.name)
    data, index, meters = obj.data, cameras[obj], space.meters_per_unit
    corners = np.array(data.view_frame(scene=scene))
    width, height, _ = np.ptp(corners, axis=0).tolist()
    center_x, center_y, center_z = corners.mean(axis=0).tolist()
    is_orthographic = data.type == "ORTHO"
    return Camera(
        name=model.document["nodes"][index]["name"],
        node=index,
        matrix=to_matrix(model.nodes[index].matrix),
        projection="ORTHOGRAPHIC" if is_orthographic else "PERSPECTIVE",
        aspect_ratio=width / height,
        vertical_fov=2 * atan(height / 2 / -center_z) if data.type == "PERSP" else _DEFAULT_FOV,
        orthographic_height=height * meters if is_orthographic else 0.0,
        keeps_width=data.sensor_fit == "HORIZONTAL" or (data.sensor_fit == "AUTO" and width >= height),
        shift=(center_x / width, center_y / height),
        near=data.clip_start * meters,
        far=data.clip_end * meters,
    )


def generate_camera(probe: ReflectionProbe, bounds: Bounds) -> Camera:
    """Return a level camera at `probe` that faces the farthest wall of its box."""
    offset, size = np.subtract(probe.box.center, probe.position), np.array(probe.box.size)
    axis = max((0, 2), key=lambda index: abs(offset[index]) + size[index] / 2)
    backward, up, matrix = -np.copysign(1, offset[axis]) * np.eye(3)[axis], np.eye(3)[1], np.eye(4)
    matrix[:3] = np.transpose([np.cross(up, backward), up, backward, probe.position])
    far = max(2 * float(np.linalg.norm(np.subtract(bounds.maximum, bounds.minimum))), 100.0)
    return Camera(
        "Camera",
        None,
        to_matrix(matrix),
        "PERSPECTIVE",
        16 / 9,
        _DEFAULT_FOV,
        0.0,
        False,
        (0.0, 0.0),
        _DEFAULT_NEAR,
        far,
    )
