"""Serialize node trees and expressions to detect edits. Files store the digests: keep the format."""

import hashlib

import bpy

from .analysis import Expression, Operation, SocketReference, is_animated, read_value
from .layers import get_base_shader_input, is_backface_culled, is_effect_node

_DIGESTED_SETTINGS = ("displacement_method", "diffuse_color", "pass_index")
_EDITOR_PROPERTIES = {prop.identifier for prop in bpy.types.ShaderNode.bl_rna.properties} - {"name", "mute"}
_setting_names: dict[str, list[str]] = {}


def hash_description(description: object) -> str:
    """Hash nested lists, tuples, strings and numbers."""
    return hashlib.sha256(repr(description).encode()).hexdigest()[:16]


def compute_tree_digest(tree: bpy.types.NodeTree) -> str:
    """Return a digest that changes with any edit of `tree` or its groups that can change the render."""
    return hash_description(serialize_tree(tree))


def compute_user_digest(material: bpy.types.Material) -> str:
    """Return a digest of the user's nodes. Effect nodes, group contents and the frame do not change it."""
    settings = [_serialize_value(getattr(material, name)) for name in _DIGESTED_SETTINGS]
    entries = [repr([is_backface_culled(material), *settings])]
    for tree_node in get_user_nodes(material.node_tree):
        group = getattr(tree_node, "node_tree", None)
        values = _serialize_settings(tree_node, skipped="node_tree")
        constants = tree_node.outputs if tree_node.type in ("VALUE", "RGB") else ()
        values += [_serialize_value(socket.default_value) for socket in constants if not is_animated(socket)]
        inputs = tree_node.inputs
        if tree_node.type == "OUTPUT_MATERIAL":
            inputs = [get_base_shader_input(tree_node), inputs["Volume"], inputs["Displacement"]]
        expressions = [serialize_expression(read_value(socket)) for socket in inputs]
        entries.append(repr((values, group and group.name, expressions)))
    return hash_description(sorted(entries))


def get_user_nodes(tree: bpy.types.NodeTree) -> list[bpy.types.Node]:
    return [tree_node for tree_node in tree.nodes if not is_effect_node(tree_node)]


def get_setting_names(tree_node: bpy.types.Node) -> list[str]:
    """Return the names of a node's properties, without those that only affect the editor."""
    if tree_node.bl_idname not in _setting_names:
        names = tree_node.bl_rna.properties.keys()
        _setting_names[tree_node.bl_idname] = [name for name in names if name not in _EDITOR_PROPERTIES]
    return _setting_names[tree_node.bl_idname]


def serialize_expression(expression: Expression) -> object:
    """Return plain values that change whenever the nodes of `expression` need a rebuild."""
    if isinstance(expression, Operation):
        return expression.name, [serialize_expression(operand) for operand in expression.operands]
    if not isinstance(expression, SocketReference):
        return expression
    if not expression.path:
        return serialize_reference(expression)
    inputs = [serialize_expression(read_value(socket)) for socket in expression.path[0].inputs]
    return serialize_reference(expression), inputs, serialize_tree(expression.path[0].node_tree)


def serialize_reference(reference: SocketReference) -> list[str]:
    return [
        *(group_node.name for group_node in reference.path),
        reference.socket.node.name,
        reference.socket.identifier,
    ]


def serialize_tree(tree: bpy.types.NodeTree) -> list[object]:
    entries: list[object] = [
        *sorted(
            (link.from_node.name, link.from_socket.identifier, link.to_node.name, link.to_socket.identifier)
            for link in tree.links
            if not link.is_muted
        )
    ]
    for tree_node in tree.nodes:
        sockets = (*tree_node.inputs, *tree_node.outputs)
        entries += _serialize_settings(tree_node)
        entries += [_serialize_value(getattr(socket, "default_value", None)) for socket in sockets]
    return entries


def _serialize_settings(tree_node: bpy.types.Node, skipped: str = "") -> list[object]:
    names = get_setting_names(tree_node)
    return [_serialize_value(getattr(tree_node, name)) for name in names if name != skipped]


def _serialize_value(value: object) -> object:
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, bpy.types.NodeTree):
        return serialize_tree(value)
    if isinstance(value, bpy.types.ColorRamp):
        return value.interpolation, [(stop.position, stop.color[:]) for stop in value.elements]
    if isinstance(value, bpy.types.CurveMapping):
        return [point.location[:] for curve in value.curves for point in curve.points]
    if isinstance(value, bpy.types.bpy_struct):
        return getattr(value, "name", None)
    return value[:] if isinstance(value, bpy.types.bpy_prop_array) else value
