"""The layer that blends a surface with its background: Emission(A) + Transparent(B)."""

from dataclasses import astuple

import bpy

from ..addon.core.parameters import ParameterSpec
from .blend_states import BlendInputs, BlendState, evaluate_factor
from .graph.analysis import FOGGED_TRANSPARENCY
from .graph.builder import Input, Node, Socket, add_node, create_group, lerp, saturate
from .graph.parameters import GroupParameters, create_input_specs
from .graph.roles import Role, filter_by_role

ROLE = Role.BLEND
PARAMETERS = {
    "clip": ParameterSpec(
        "Opacity Mask Clip Value", 0.3333, "Masked discards pixels with a lower alpha", 0, 1, "FACTOR"
    ),
    "blend_factor": ParameterSpec("Blend Factor", (1.0, 1.0, 1.0), "The constant of BLEND_FACTOR", 0, 1),
    "second_color": ParameterSpec("Second Color", (1.0, 1.0, 1.0), "The second source, SRC1_COLOR", 0, 1),
    "second_alpha": ParameterSpec(
        "Second Alpha", 1.0, "The second source's alpha, SRC1_ALPHA", 0, 1, "FACTOR"
    ),
    "opacity": ParameterSpec(
        "Opacity", 1.0, "Fades from the background alone to the blended result", 0, 1, "FACTOR"
    ),
}
_FACTOR_PARAMETERS = {
    "BLEND_FACTOR": "blend_factor",
    "SRC1_COLOR": "second_color",
    "SRC1_ALPHA": "second_alpha",
}
_SOURCE_INPUTS = {
    "Shader": Input("Shader"),
    "Source": Input("Shader", None, {"description": "The shader with an alpha of 1"}),
    "Color": Input("Color", (1, 1, 1, 1)),
    "Alpha": Input("Float", 1.0),
}


def get_or_create_blend_group(state: BlendState) -> bpy.types.NodeTree:
    for group in filter_by_role(bpy.data.node_groups, ROLE):
        if get_blend_state(group) == state and not group.library:
            return group
    name = f"Cubelight Blend ({state.source} {state.operator} {state.destination})"
    group = create_group(
        name,
        ROLE,
        _SOURCE_INPUTS | create_input_specs(PARAMETERS),
        lambda inputs: _build_blend_shader(inputs, state),
    )
    group["source"], group["destination"], group["operator"], group["is_masked"] = astuple(state)
    return group


def get_blend_state(group: bpy.types.NodeTree) -> BlendState:
    return BlendState(group["source"], group["destination"], group["operator"], bool(group["is_masked"]))


def list_used_parameters(state: BlendState) -> list[str]:
    """Return the names of the `PARAMETERS` that affect the result of `state`."""
    if state.is_masked:
        return ["clip"]
    factors = state.source + state.destination
    names = [name for factor, name in _FACTOR_PARAMETERS.items() if factor in factors]
    return names if state.get_unsupported_reason() or state.is_opaque else ["opacity", *names]


def _build_blend_shader(inputs: Node, state: BlendState) -> dict[str, Socket]:
    parameters = GroupParameters(inputs, PARAMETERS)
    tree = parameters.tree
    alpha = 1.0 - (inputs["Alpha"] < parameters.clip) if state.is_masked else saturate(inputs["Alpha"])
    blend_inputs = BlendInputs(
        inputs["Color"], alpha, parameters.blend_factor, parameters.second_color, parameters.second_alpha
    )
    source_term, destination_weight = state.compute_terms(blend_inputs)
    opacity: Socket | float = 1.0
    if "opacity" in list_used_parameters(state):
        opacity = parameters.opacity
        destination_weight = destination_weight * opacity + (1.0 - opacity)
    if state.needs_color:
        result = add_node(tree, "Emission", {"Color": source_term, "Strength": opacity})[0]
    else:
        result = add_node(
            tree, "MixShader", {0: evaluate_factor(state.source, blend_inputs) * opacity, 2: inputs["Source"]}
        )[0]
    if state.is_opaque:
        return {"Shader": result.set_label("A")}
    result = result.set_label("A") + add_node(tree, "BsdfTransparent", {"Color": destination_weight})[
        0
    ].set_label("B")
    if state.is_filter:
        ray = add_node(tree, "LightPath")
        is_view_ray = ray["Is Camera Ray"] + (ray["Is Glossy Ray"] > ray["Diffuse Depth"])
        result, destination_weight = lerp(add_node(tree, "BsdfTransparent")[0], result, is_view_ray), 1.0
    return {"Shader": result, FOGGED_TRANSPARENCY: add_node(tree, "VectorMath", {0: destination_weight})[0]}
