"""Store a mirror's captured images in a node group, with each frame's projection as keyframes."""

from collections.abc import Sequence

import bpy
import numpy as np

from ...shaders.graph.roles import Role, set_role
from ...shaders.mirror.projection import PLACEMENT_NODE_NAMES, create_projection_group
from ..blender.accessors import MirrorProperties
from ..blender.compat import add_fcurve
from .passes import ReflectionPass
from .view import Array

#: Its angle tolerance is 0, so the image applies to no ray.
EMPTY_PLACEMENT = np.zeros((len(PLACEMENT_NODE_NAMES), 3))
#: In radians: about a pixel. With motion blur, the camera and the mirror move within a frame.
_ANGLE_TOLERANCE, _MOTION_BLUR_ANGLE_TOLERANCE = 5e-4, 0.5
_CONSTANT_INTERPOLATION = 0  # Blender's enum value for CONSTANT keyframe interpolation.


def compute_placement(reflection_pass: ReflectionPass, *, motion_blur: bool = False) -> Array:
    """Return one row of three values for each name in `PLACEMENT_NODE_NAMES`."""
    incident_view, view, mirror_plane = (
        reflection_pass.incident_view,
        reflection_pass.reflected_view,
        reflection_pass.mirror_plane,
    )
    right, up = view.matrix[:3, :2].T / view.extent[:, None]
    frame_width = view.frame_size[0] * view.pixel_size[0] if view.is_ortho else 0
    rows = {
        "Eye": -incident_view.forward if view.is_ortho else incident_view.camera_position,
        "Reflected Eye": view.camera_position,
        "Right": right,
        "Up": up,
        "Forward": view.forward,
        "Corner": (*view.corner / view.extent, 0),
        "Size": (*view.size, 1),
        "Plane Point": mirror_plane.center,
        "Plane Normal": mirror_plane.normal,
        "Limits": (
            frame_width,
            _MOTION_BLUR_ANGLE_TOLERANCE if motion_blur else _ANGLE_TOLERANCE,
            mirror_plane.thickness,
        ),
    }
    return np.array([rows[name] for name in PLACEMENT_NODE_NAMES])


def create_animated_projection(
    name: str, first_frame: int, placements: Sequence[Array]
) -> bpy.types.NodeTree:
    """Return a projection group with no image. Frames outside the range use the nearest placement."""
    group = create_projection_group(name)
    values = np.array(placements)
    frames = first_frame + np.arange(len(values))
    for row, label in enumerate(PLACEMENT_NODE_NAMES):
        for column, socket in enumerate(group.nodes[label].inputs):
            channel = values[:, row, column]
            socket.default_value = channel[0]
            if np.ptp(channel):
                keyframes = _create_fcurve(group, socket.path_from_id("default_value")).keyframe_points
                keyframes.add(len(channel))
                keyframes.foreach_set("co", np.stack([frames, channel], axis=1).ravel())
                keyframes.foreach_set("interpolation", [_CONSTANT_INTERPOLATION] * len(channel))
    return group


def get_texture_nodes(group: bpy.types.NodeTree) -> list[bpy.types.Node]:
    return [node for node in group.nodes if node.type == "TEX_IMAGE"]


def find_captured_image(mirror: MirrorProperties) -> bpy.types.Image | None:
    return mirror.picture and get_texture_nodes(mirror.picture)[0].image


def _create_fcurve(group: bpy.types.NodeTree, path: str) -> bpy.types.FCurve:
    animation = group.animation_data_create()
    if not animation.action:
        animation.action = set_role(bpy.data.actions.new(group.name), Role.MIRROR_PLACEMENT)
    return add_fcurve(group, path)
