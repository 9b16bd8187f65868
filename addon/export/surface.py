"""Reduce any shader to the inputs of one Principled BSDF, which is all that a model format holds."""

from typing import Literal, TypeAlias

import bpy
import numpy as np

from ...shaders.graph.analysis import Expression, Operation, SocketReference, get_matching_socket, read_value
from ...shaders.graph.builder import add_node
from ...shaders.graph.expression_nodes import connect_expression

#: By the name of an input of the Principled BSDF. `EMISSION` is its color times its strength.
SurfaceInputs: TypeAlias = dict[str, Expression]
_GroupPath: TypeAlias = tuple[bpy.types.Node, ...]

BASE_COLOR, ALPHA, METALLIC, ROUGHNESS, NORMAL = "Base Color", "Alpha", "Metallic", "Roughness", "Normal"
EMISSION, TRANSMISSION, _SPECULAR = "Emission Color", "Transmission Weight", "Specular IOR Level"
_BLACK: SurfaceInputs = {
    **dict.fromkeys((BASE_COLOR, METALLIC, EMISSION, TRANSMISSION, _SPECULAR), 0.0),
    **dict.fromkeys((ALPHA, ROUGHNESS), 1.0),
    NORMAL: None,
}
#: In a mix, None takes the other shader's value.
_TRANSPARENT: SurfaceInputs = dict.fromkeys(_BLACK) | {ALPHA: 0.0}


def read_surface_inputs(target: bpy.types.NodeSocket, path: _GroupPath = ()) -> SurfaceInputs:
    """Return what the camera sees of the shader linked to `target`, inside the group nodes of `path`."""
    source = read_value(target, path)
    if not isinstance(source, SocketReference):
        return _BLACK
    node, path = source.socket.node, source.path

    def read_input(key: str | int) -> Expression:
        return _assume_camera_ray(read_value(node.inputs[key], path))

    if source.socket.type != "SHADER":
        return _BLACK | {EMISSION: source}
    if node.type == "GROUP" and node.node_tree:
        outputs = (
            other for other in node.node_tree.nodes if other.type == "GROUP_OUTPUT" and other.is_active_output
        )
        inner_targets = (get_matching_socket(output.inputs, source.socket) for output in outputs)
        return next((read_surface_inputs(inner, (*path, node)) for inner in inner_targets), _BLACK)
    if node.type in ("MIX_SHADER", "ADD_SHADER"):
        first, second = (
            read_surface_inputs(socket, path) for socket in node.inputs if socket.type == "SHADER"
        )
        return (
            _mix_shaders(first, second, read_input(0))
            if node.type == "MIX_SHADER"
            else _add_shaders(first, second)
        )
    if node.type in ("BSDF_TRANSPARENT", "HOLDOUT"):
        return _TRANSPARENT
    if node.type in ("EMISSION", "BACKGROUND"):
        return _BLACK | {EMISSION: _create_operation("multiply", read_input("Color"), read_input("Strength"))}
    has_normal = NORMAL in node.inputs and node.inputs[NORMAL].is_linked
    normal = {NORMAL: read_input(NORMAL) if has_normal else None}
    if node.type == "BSDF_PRINCIPLED":
        emission = _create_operation("multiply", read_input(EMISSION), read_input("Emission Strength"))
        return {name: read_input(name) for name in _BLACK} | normal | {EMISSION: emission}
    inputs = _BLACK | normal | {BASE_COLOR: read_input("Color") if "Color" in node.inputs else 0.8}
    if node.type in ("BSDF_GLOSSY", "BSDF_GLASS", "BSDF_REFRACTION"):
        weight = METALLIC if node.type == "BSDF_GLOSSY" else TRANSMISSION
        inputs |= {weight: 1.0, ROUGHNESS: read_input(ROUGHNESS), _SPECULAR: 0.5}
    return inputs


def find_principled_node(target: bpy.types.NodeSocket) -> bpy.types.Node | None:
    """Return the Principled BSDF that is the whole shader of `target`, if it is in the same tree."""
    source = read_value(target)
    is_principled = isinstance(source, SocketReference) and source.socket.node.type == "BSDF_PRINCIPLED"
    return (
        source.socket.node
        if isinstance(source, SocketReference) and is_principled and not source.path
        else None
    )


def connect_principled(
    material: bpy.types.Material, target: bpy.types.NodeSocket, inputs: SurfaceInputs
) -> None:
    """Make the shader of `target` a Principled BSDF with `inputs`. An existing one keeps its other inputs."""
    node = find_principled_node(target) or add_node(material.node_tree, "BsdfPrincipled").node
    match inputs[EMISSION]:
        case Operation("multiply", (emission, float(strength))):
            pass
        case emission:
            strength = 1.0
    for name, expression in (inputs | {EMISSION: emission or 0.0, "Emission Strength": strength}).items():
        socket = node.inputs[name]
        is_scalar = socket.type == "VALUE"
        value = sum(expression) / 3 if is_scalar and isinstance(expression, tuple) else expression
        connect_expression(material, socket, value)
    material.node_tree.links.new(node.outputs[0], target)


def _assume_camera_ray(expression: Expression) -> Expression:
    """Return the value for a camera ray at a front face, if `expression` only tests for those."""
    if not (isinstance(expression, SocketReference) and (socket := expression.socket).is_output):
        return expression
    if socket.node.type == "LIGHT_PATH":
        return float(socket.name == "Is Camera Ray")
    return 0.0 if (socket.node.type, socket.name) == ("NEW_GEOMETRY", "Backfacing") else expression


def _mix_shaders(first: SurfaceInputs, second: SurfaceInputs, factor: Expression) -> SurfaceInputs:
    if isinstance(factor, float) and not 0 < factor < 1:
        return second if factor > 0 else first
    inputs = {name: _create_operation("mix", first[name], second[name], factor) for name in first}
    return inputs | {NORMAL: first[NORMAL] or second[NORMAL]}


def _add_shaders(first: SurfaceInputs, second: SurfaceInputs) -> SurfaceInputs:
    if first[BASE_COLOR] is None or second[BASE_COLOR] is None:  # Additive: half transparent is the nearest.
        return _mix_shaders(first, second, 0.5)
    main = max(first, second, key=lambda inputs: (inputs[BASE_COLOR] != 0.0, inputs[METALLIC] != 1.0))
    return main | {EMISSION: _create_operation("add", first[EMISSION], second[EMISSION])}


def _create_operation(
    name: Literal["mix", "add", "multiply"], a: Expression, b: Expression, *factor: Expression
) -> Expression:
    """Return the operation, with constants folded."""
    if a is None or b is None or (name == "mix" and a == b):
        return b if a is None else a
    if all(isinstance(operand, float | tuple) for operand in (a, b, *factor)):
        x, y, *weights = (np.array(operand) for operand in (a, b, *factor))
        value = x + (y - x) * weights[0] if weights else x * y if name == "multiply" else x + y
        return tuple(value.tolist()) if value.ndim else float(value)
    if name == "mix":
        return factor[0] if (a, b) == (0.0, 1.0) else Operation(name, (a, b, *factor))
    if name == "multiply" and 0.0 in (a, b):
        return 0.0
    identity = float(name == "multiply")
    return b if a == identity else a if b == identity else Operation(name, (a, b))
