"""The layer of the Lighting Only view: a white surface in place of a material and of all its effects."""

import bpy

from ..graph.analysis import Expression, iter_upstream_nodes, read_surface, read_value
from ..graph.builder import Input, Node, Socket, add_group_node, add_node, create_group, dot, lerp
from ..graph.layers import LIGHTING_VIEW, find_layer_target, get_base_shader_input, is_backface_culled
from ..graph.roles import Role
from .baked_surface import CULLING_INPUT, LightSources, SurfaceKind, build_view_weight, create_surface_group

LAYER_ROLE = LIGHTING_VIEW


def create_layer_group(sources: LightSources) -> bpy.types.NodeTree:
    surface_group = create_surface_group(SurfaceKind.DIFFUSE, sources)

    def select_shader(inputs: Node) -> dict[str, Socket]:
        tree = inputs.node.id_data
        white = add_group_node(
            tree, surface_group, {name: inputs[name] for name in ("Normal", CULLING_INPUT)}
        )[0]
        shader = lerp(white, add_node(tree, "BsdfTransparent")[0], dot(inputs["Transparency"], (1 / 3,) * 3))
        return {"Shader": lerp(inputs["Lit"], shader, build_view_weight(tree, sources))}

    inputs = {
        "Lit": Input("Shader"),
        "Transparency": Input("Color", (0, 0, 0, 1)),
        "Normal": Input("Vector", details={"hide_value": True}),
        CULLING_INPUT: Input("Float"),
    }
    return create_group("Lighting Only", LAYER_ROLE, inputs, select_shader)


def read_layer_inputs(material: bpy.types.Material, output: bpy.types.Node) -> dict[str, Expression]:
    """Return the transparency, the mapped normal and the culling of the shader that `output` shows."""
    normals = (
        socket
        for source in iter_upstream_nodes(get_base_shader_input(output))
        if "BSDF" in source.type or source.type == "GROUP"
        if (socket := source.inputs.get("Normal")) and socket.is_linked
    )
    return {
        "Transparency": read_surface(find_layer_target(output, Role.FOG)).transparency,
        "Normal": next(map(read_value, normals), 0.0),
        CULLING_INPUT: float(is_backface_culled(material)),
    }
