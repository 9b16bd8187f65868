"""The scene's camera."""

from math import atan, degrees, tan

import numpy as np

from .builder import SceneBuilder
from .model import to_matrix
from .text_format import Properties, pack_numbers

_KEEP_WIDTH, _KEEP_HEIGHT = 0, 1
_ORTHOGONAL, _FRUSTUM = 1, 2


def add_camera(builder: SceneBuilder) -> None:
    camera = builder.level.camera
    is_orthographic = camera.projection == "ORTHOGRAPHIC"
    # The frame's size on the near plane.
    height = camera.orthographic_height if is_orthographic else 2 * camera.near * tan(camera.vertical_fov / 2)
    width = height * camera.aspect_ratio
    size, offset = width if camera.keeps_width else height, np.multiply(camera.shift, (width, height))
    properties: Properties = {
        "keep_aspect": _KEEP_WIDTH if camera.keeps_width else _KEEP_HEIGHT,
        "current": True,
        "near": float(camera.near),
        "far": float(camera.far),
    }
    if is_orthographic:
        properties |= {"projection": _ORTHOGONAL, "size": float(size)}
        properties |= {"h_offset": float(offset[0]), "v_offset": float(offset[1])}
    elif offset.any():
        properties |= {
            "projection": _FRUSTUM,
            "size": size,
            "frustum_offset": pack_numbers("Vector2", offset),
        }
    else:
        properties["fov"] = degrees(2 * atan(size / 2 / camera.near))
    builder.attach_node(camera.node, "Camera", "Camera3D", to_matrix(camera.matrix), properties)
