"""A `samplerCube` equivalent in nodes: the color of a cubemap in a direction, at a roughness.

An atlas is three cells across and two high. Each holds a face and a border of one texel from its
neighbors, so that bilinear filtering shows no seam. `CELL_AXES` gives the orientation of each face.
"""

from math import tau

import bpy

from .graph.arrange import arrange_nodes
from .graph.builder import (
    Input,
    Node,
    Socket,
    Value,
    add_group_node,
    add_math_node,
    add_node,
    combine_xyz,
    create_group,
    dot,
    get_or_create_group,
    lerp,
    maximum,
    minimum,
    saturate,
    set_input,
)
from .graph.roles import Role

ROLE = Role.CUBE_LOOKUP

#: Forward, image right and image up of each cell, from the top left.
CELL_AXES = (
    ((1, 0, 0), (0, 0, 1), (0, 1, 0)),
    ((0, 1, 0), (1, 0, 0), (0, 0, 1)),
    ((0, 0, -1), (1, 0, 0), (0, 1, 0)),
    ((-1, 0, 0), (0, 0, 1), (0, 1, 0)),
    ((0, -1, 0), (1, 0, 0), (0, 0, 1)),
    ((0, 0, 1), (1, 0, 0), (0, 1, 0)),
)

#: The blurred image stacks an atlas for each of these roughnesses, from the bottom up.
ROUGHNESSES = tuple(level / 8 for level in range(1, 9))
BLURRED_SIZE = 64

#: The inputs of cube lookups and sky groups. The first output of both is the color.
INPUTS = {
    "Direction": Input("Vector", details={"hide_value": True}),
    "Roughness": Input("Float", 0.0, {"min_value": 0.0, "max_value": 1.0}),
}


def create_lookup_group(
    name: str, size: int, sharp: bpy.types.Image, blurred: bpy.types.Image | None
) -> bpy.types.NodeTree:
    """Return a group for a cubemap with faces of `size`. Without `blurred`, roughness has no effect."""

    return create_group(
        name, ROLE, INPUTS, lambda inputs: {"Color": _sample_cubemap(inputs, size, sharp, blurred)}
    )


def rebuild_lookup(
    lookup: bpy.types.NodeTree, size: int, sharp: bpy.types.Image, blurred: bpy.types.Image
) -> None:
    """Replace the nodes of `lookup` in place, so that its users need no change."""
    lookup.nodes.clear()
    color = _sample_cubemap(Node(lookup.nodes.new("NodeGroupInput")), size, sharp, blurred)
    set_input(lookup.nodes.new("NodeGroupOutput").inputs[0], color)
    arrange_nodes(lookup)


def _sample_cubemap(
    inputs: Node, size: int, sharp: bpy.types.Image, blurred: bpy.types.Image | None
) -> Socket:
    color = _sample_texture(sharp, _compute_atlas_uv(inputs["Direction"], size))
    if not blurred:
        return color
    level_count = len(ROUGHNESSES)
    uv = _compute_atlas_uv(inputs["Direction"], BLURRED_SIZE)
    level = (saturate(inputs["Roughness"]) * level_count - 1).set_label("Level")
    lower = minimum(add_math_node("FLOOR", maximum(level, 0)), level_count - 2)
    pair = (
        _sample_texture(blurred, (uv + combine_xyz(0, row, 0)) / (1, level_count, 1))
        for row in (lower, lower + 1)
    )
    return mix_colors(color, mix_colors(*pair, amount=level - lower), amount=level + 1)


def get_or_create_atlas_group() -> bpy.types.NodeTree:
    inputs = {"Direction": INPUTS["Direction"], "Fill": Input("Float", 1.0)}
    return get_or_create_group("Cube Atlas", Role.CUBE_ATLAS, inputs, _build_atlas_coordinates)


def get_or_create_unfiltered_group() -> bpy.types.NodeTree:
    return get_or_create_group(
        "Without Mipmaps", Role.WITHOUT_MIPMAPS, {"UV": Input("Vector")}, _build_tube_coordinates
    )


def _compute_atlas_uv(direction: Socket, size: int) -> Socket:
    group = get_or_create_atlas_group()
    return add_group_node(direction.tree, group, {"Direction": direction, "Fill": size / (size + 2)})[0]


def _build_atlas_coordinates(inputs: Node) -> dict[str, Socket]:
    x, y, z = abs(inputs["Direction"]).xyz()
    y_or_z = maximum(y, z)
    # Reflecting in this plane swaps the longest axis into z: it takes fewer nodes than six cases.
    plane = lerp(combine_xyz(0, y > z, -1), (1, 0, -1), x > y_or_z).set_label("Longest axis")
    on_face = (add_math_node("REFLECT", inputs["Direction"], plane) / maximum(x, y_or_z)).set_label(
        "(s, t, ±1)"
    )
    center = combine_xyz(
        dot(plane, (-4 / 6, -2 / 6, -5 / 6)), add_math_node("MULTIPLY_ADD", on_face.xyz()[2], 0.25, 0.5), 0
    )
    return {
        "UV": add_math_node(
            "MULTIPLY_ADD", on_face, inputs["Fill"] * (1 / 6, 1 / 4, 0), center.set_label("Cell")
        )
    }


def _sample_texture(image: bpy.types.Image, uv: Socket) -> Socket:
    tube_coordinates = add_group_node(uv.tree, get_or_create_unfiltered_group(), {"UV": uv})
    direct, unmipped = (
        add_node(
            uv.tree, "TexImage", {"Vector": vector}, image=image, projection=projection, extension="EXTEND"
        )[0]
        for vector, projection in ((uv, "FLAT"), (tube_coordinates["On Tube"], "TUBE"))
    )
    return mix_colors(direct, unmipped, amount=is_eevee(uv.tree))


def _build_tube_coordinates(inputs: Node) -> dict[str, Socket]:
    """Avoid EEVEE's seam at UV discontinuities, caused by mip selection: Tube projection uses no mipmaps."""
    u, v, _ = inputs["UV"].xyz()
    angle = u * tau
    return {
        "On Tube": combine_xyz(
            add_math_node("SINE", angle) * 0.5 + 0.5, add_math_node("COSINE", angle) * -0.5 + 0.5, v
        )
    }


def is_eevee(tree: bpy.types.NodeTree) -> Socket:
    """Return 1 in EEVEE. Cycles lacks this node, uses the default 0, and prunes the slower branch."""
    return add_node(tree, "Squeeze", {"Value": 50.0, "Width": 1.0, "Center": 0.0})[0].set_label("Is EEVEE")


def mix_colors(a: Socket, b: Socket, *, amount: Value) -> Socket:
    """Unlike `lerp`, clamp `amount`. Cycles prunes the input that a constant `amount` excludes."""
    mix = add_node(a.tree, "Mix", {0: 0.0, 6: a, 7: b}, data_type="RGBA")
    set_input(mix.node.inputs[0], amount)
    return mix[2]
