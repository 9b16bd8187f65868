"""The shader that clips materials behind the mirror plane during a capture, and fades them with distance.

Blender's cameras have no oblique clip plane, so the shaders emulate one. They read the plane from custom
properties of the scene that is being rendered.
"""

from typing import Literal

import bpy

from ..graph.builder import (
    Input,
    Node,
    Socket,
    add_emission_node,
    add_node,
    create_group,
    dot,
    lerp,
    saturate,
)
from ..graph.roles import Role

ROLE = Role.MIRROR_CLIP
#: The signed distance of a point X from the plane is dot(NORMAL, X) − OFFSET.
NORMAL, OFFSET = "cubelight_mirror_normal", "cubelight_mirror_offset"
#: The reciprocal of the fade distance, or 0 for no fading.
FADE_RATE = "cubelight_mirror_fade_rate"
#: A custom property of an object: 1 if camera rays that hit its back faces need no shading.
IS_SOLID = "cubelight_mirror_is_solid"
_INPUTS = {
    "Shader": Input("Shader"),
    "Transparency": Input("Float", 0.0),
    "Glow": Input("Color", (0, 0, 0, 1)),
}


def create_clip_group(socket_name: Literal["Surface", "Volume"], *, use_fade: bool) -> bpy.types.NodeTree:
    """Return the group for the output `socket_name`, "Surface" or "Volume". It affects only camera rays."""

    def build_outputs(inputs: Node) -> dict[str, Socket]:
        tree, shader = inputs[0].tree, inputs[0]
        normal, offset, rate = (
            add_node(tree, "Attribute", attribute_type="VIEW_LAYER", attribute_name=name)
            for name in (NORMAL, OFFSET, FADE_RATE)
        )
        geometry = add_node(tree, "NewGeometry")
        distance = dot(geometry["Position"], normal["Vector"]) - offset[2]
        is_camera_ray = add_node(tree, "LightPath")["Is Camera Ray"]
        is_behind, fade_factor = (distance < 0) * is_camera_ray, saturate(distance * rate[2]) * is_camera_ray
        if socket_name == "Volume":
            return {"Shader": add_node(tree, "MixShader", {0: is_behind + fade_factor, 1: shader})[0]}
        is_solid = add_node(tree, "Attribute", attribute_type="OBJECT", attribute_name=IS_SOLID)[2]
        shader = add_node(
            tree, "MixShader", {0: is_solid * geometry["Backfacing"] * is_camera_ray, 1: shader}
        )[0]
        if use_fade:
            # EEVEE attenuates emission by the holdout weight twice; the "Glow" input compensates.
            holdout = add_node(tree, "Holdout")[0] + add_emission_node(inputs["Glow"])
            faded_shader = lerp(holdout, add_node(tree, "BsdfTransparent")[0], inputs["Transparency"])
            shader = lerp(shader, faded_shader, fade_factor)
        return {"Shader": lerp(shader, add_node(tree, "BsdfTransparent")[0], is_behind)}

    return create_group("Cubelight mirror clip", ROLE, _INPUTS, build_outputs)
