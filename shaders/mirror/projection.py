"""A captured reflection, projected onto its mirror from the reflected camera."""

import bpy

from ..graph.builder import (
    Input,
    Node,
    Socket,
    add_math_node,
    add_node,
    combine_xyz,
    create_group,
    dot,
    length,
    lerp,
    maximum,
)
from ..graph.roles import Role

ROLE = Role.MIRROR_PICTURE
#: Names of the nodes that store a frame's projection. Each holds three floats.
PLACEMENT_NODE_NAMES = (
    "Eye",  # the camera position or, if orthographic, the direction toward the camera
    "Reflected Eye",
    "Right",  # the reflected camera's axes, the first two divided by the image extent
    "Up",
    "Forward",
    "Corner",  # the image's lower left corner, along Right and Up
    "Size",  # in texels
    "Plane Point",
    "Plane Normal",
    "Limits",  # orthographic frame width, else 0; angle tolerance in radians; plane thickness
)


def create_projection_group(name: str) -> bpy.types.NodeTree:
    """Input `Bend` offsets the reflected ray. Output `Applies` is 0 for any other camera or ray type."""
    return create_group(name, ROLE, {"Bend": Input("Vector")}, _build_projection)


def _build_projection(inputs: Node) -> dict[str, Socket]:
    tree = inputs[0].tree
    placement = {
        name: add_node(tree, "CombineXYZ", name=name, label=name)[0] for name in PLACEMENT_NODE_NAMES
    }
    geometry = add_node(tree, "NewGeometry")
    position = geometry["Position"]
    frame_width, angle_tolerance, thickness = placement["Limits"].xyz()
    is_ortho = frame_width > 0
    distance = lerp(length(position - placement["Eye"]), frame_width, is_ortho).set_label("Distance")

    def project_point(point: Socket) -> Socket:
        ray = point - placement["Reflected Eye"]
        depth = lerp(maximum(dot(ray, placement["Forward"]), 1e-9), 1.0, is_ortho)
        return (
            combine_xyz(dot(ray, placement["Right"]), dot(ray, placement["Up"]), 0) / depth
            - placement["Corner"]
        )

    # The image has no depth: assume that reflected objects are as far from the mirror as the camera is.
    uv = project_point(position + inputs["Bend"] * (distance * 0.5))
    color, alpha = _sample_bilinear(uv, placement["Size"])

    camera = add_node(
        tree, "VectorTransform", {0: 0.0}, vector_type="POINT", convert_from="CAMERA", convert_to="WORLD"
    )
    camera_error = lerp(
        length(camera[0] - placement["Eye"]) / distance,
        length(geometry["Incoming"] - placement["Eye"]),
        is_ortho,
    )
    plane_error = (
        abs(dot(position - placement["Plane Point"], placement["Plane Normal"])) - thickness
    ) / distance
    u, v, _ = abs(project_point(position) - 0.5).xyz()
    is_inside = maximum(u, v) < 0.5 + angle_tolerance
    applies = (
        add_node(tree, "LightPath")["Is Camera Ray"]
        * is_inside
        * (maximum(camera_error, plane_error) < angle_tolerance)
    )
    return {"Color": color, "Alpha": alpha, "Applies": applies}


def _sample_bilinear(uv: Socket, size: Socket) -> tuple[Socket, Socket]:
    """Filter manually: EEVEE selects mips by derivatives, which distortion inflates, and so blurs."""
    texel = uv * size - 0.5
    corner = add_math_node("FLOOR", texel)
    x_weight, y_weight, _ = (texel - corner).xyz()
    a, b, c, d = (
        add_node(
            uv.tree,
            "TexImage",
            {0: add_math_node("ADD", corner, (x, y, 0)) / size},
            interpolation="Closest",
            extension="EXTEND",
        )
        for y in (0.5, 1.5)
        for x in (0.5, 1.5)
    )
    color, alpha = (
        lerp(
            lerp(a[output_index], b[output_index], x_weight),
            lerp(c[output_index], d[output_index], x_weight),
            y_weight,
        )
        for output_index in (0, 1)
    )
    return color, alpha
