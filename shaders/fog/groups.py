"""Fog node groups: one controls group, and the layers that apply it to a surface or the sky."""

from typing import Literal, TypeAlias

import bpy

from ..graph.arrange import arrange_nodes
from ..graph.builder import (
    Input,
    Node,
    Socket,
    add_group_node,
    add_node,
    create_group,
    lerp,
    normalize,
    saturate,
    set_input,
)
from ..graph.drivers import Z_AXIS, read_matrix_column, remove_nodes
from ..graph.emission import add_unsampled_emission
from ..graph.parameters import GroupParameters, create_input_specs, read_meters_per_unit, read_scene_property
from ..graph.roles import Role
from .formulas import DISTANCE_FORMULAS, PARAMETERS, FogKind, compute_height_fog, compute_horizon_fog
from .path import build_sky_path, build_view_path

#: Only "Transparent" has the cost of transparent shadows. Files store these values.
LayerVariant: TypeAlias = Literal["Opaque", "Transparent", "Sky"]

#: Custom properties that the shaders read: of the scene, and of an object or its instancer.
FOG_ENABLED_KEY = "cubelight_fog"
NO_FOG_KEY = "cubelight_no_fog"
#: Scene custom properties that reference the sun and, with an index suffix, the plane probes.
SUN_KEY, PLANE_PROBE_KEY_PREFIX = "cubelight_fog_sun", "cubelight_fog_probe_"

_OUTPUTS = ("Amount", "Color", "Sky Amount", "Sky Color")
_SKY_DISTANCE_METERS = 1e5


def create_controls_group(kind: FogKind) -> bpy.types.NodeTree:
    """Create the group that every layer uses. Its only group node stores the values and their animation."""
    formula = create_group(
        ".Cubelight Fog Formula",
        Role.FOG_FORMULA,
        create_input_specs(PARAMETERS),
        lambda inputs: _build_fog_outputs(inputs, kind, 0),
    )
    formula["kind"] = kind

    def expose_outputs(inputs: Node) -> dict[str, Socket]:
        controls = add_group_node(inputs.node.id_data, formula)
        controls.node.name, controls.node.label, controls.node.width = "Fog", "Fog", 200
        return {name: controls[name] for name in _OUTPUTS}

    return create_group("Cubelight Fog Controls", Role.FOG_CONTROLS, {}, expose_outputs)


def find_inner_group_node(group: bpy.types.NodeTree) -> bpy.types.Node | None:
    """Return the controls node in a layer group, or the formula node in the controls group."""
    return next((node for node in group.nodes if node.type == "GROUP" and "Amount" in node.outputs), None)


def rebuild_formula(formula: bpy.types.NodeTree, kind: FogKind, probe_count: int) -> None:
    """Rebuild `formula` for `kind` and `probe_count` plane probes, without modifying any material."""
    remove_nodes(formula, list(formula.nodes))
    results = _build_fog_outputs(Node(formula.nodes.new("NodeGroupInput")), kind, probe_count)
    output_node = formula.nodes.new("NodeGroupOutput")
    for name, result in results.items():
        set_input(output_node.inputs[name], result)
    arrange_nodes(formula)
    formula["kind"], formula["probes"] = kind, probe_count


def _build_fog_outputs(inputs: Node, kind: FogKind, probe_count: int) -> dict[str, Socket]:
    parameters = GroupParameters(inputs, PARAMETERS)
    tree = parameters.tree
    view = build_view_path(tree, [f"{PLANE_PROBE_KEY_PREFIX}{index}" for index in range(probe_count)])
    sky = build_sky_path(tree, _SKY_DISTANCE_METERS / read_meters_per_unit(tree))
    if kind == "HEIGHT":
        to_sun = normalize(read_matrix_column(tree, SUN_KEY, Z_AXIS))
        surface_fog, sky_fog = (
            compute_height_fog(parameters, view, to_sun),
            compute_height_fog(parameters, sky, to_sun),
        )
    else:
        surface_fog, sky_fog = (
            (DISTANCE_FORMULAS[kind](parameters, view), parameters.color),
            compute_horizon_fog(parameters, sky),
        )
    is_enabled = read_scene_property(tree, FOG_ENABLED_KEY)
    results = (surface_fog[0] * is_enabled, surface_fog[1], sky_fog[0] * is_enabled, sky_fog[1])
    return dict(zip(_OUTPUTS, results, strict=True))


def create_layer_group(controls: bpy.types.NodeTree, variant: LayerVariant) -> bpy.types.NodeTree:
    """Create the layer group that mixes a shader with the fog of `controls`."""

    def build_layer(inputs: Node) -> dict[str, Socket]:
        tree = inputs.node.id_data
        fog = add_group_node(tree, controls)
        if variant == "Sky":
            amount, color = fog["Sky Amount"], fog["Sky Color"]
        else:
            opt_out = add_node(tree, "Attribute", attribute_type="INSTANCER", attribute_name=NO_FOG_KEY)
            amount, color = lerp(fog["Amount"], 0.0, opt_out["Fac"]), fog["Color"]
        if variant == "Transparent":
            color = color * saturate(1.0 - inputs["Transparency"])
        fog_shader = add_unsampled_emission(color, amount > 0.0)
        if variant == "Transparent":
            fog_shader = fog_shader + add_node(tree, "BsdfTransparent", {"Color": inputs["Transparency"]})[0]
        return {"Shader": lerp(inputs["Shader"], fog_shader, amount)}

    # All variants have the same sockets, so that a layer keeps its links when it changes variant.
    inputs = {"Shader": Input("Shader"), "Transparency": Input("Color", (0, 0, 0, 1), {"hide_value": True})}
    layer = create_group(f"Cubelight Fog ({variant})", Role.FOG, inputs, build_layer)
    layer["variant"] = variant
    return layer
