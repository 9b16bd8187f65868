"""Copy the user's nodes from one material to another in place, preserving the target's layers."""

import bpy

from .analysis import get_matching_socket
from .animation import get_animated_paths
from .drivers import add_driver, remove_nodes
from .layers import find_shader_source, is_effect_node, skip_layers
from .tree_digest import get_setting_names, get_user_nodes

_EDITOR_SETTINGS = ("label", "hide", "width", "location")


def copy_user_nodes(source: bpy.types.Material, target: bpy.types.Material) -> None:
    """Match nodes by name. Writes only what differs, so that a value edit rebuilds no nodes."""
    tree = target.node_tree
    source_nodes = get_user_nodes(source.node_tree)
    node_types = {source_node.name: source_node.bl_idname for source_node in source_nodes}
    remove_nodes(
        tree,
        [
            user_node
            for user_node in get_user_nodes(tree)
            if node_types.get(user_node.name) != user_node.bl_idname
        ],
    )
    pairs = [(source_node, _get_or_create_node(tree, source_node)) for source_node in source_nodes]
    for source_node, target_node in pairs:
        _copy_properties(source_node, target_node, get_setting_names(source_node))
        _copy_socket_values(source, source_node, target_node)
    for source_node, target_node in pairs:
        for source_input, target_input in zip(source_node.inputs, target_node.inputs, strict=False):
            _copy_link(source_input, skip_layers(target_input))


def _get_or_create_node(tree: bpy.types.NodeTree, source_node: bpy.types.Node) -> bpy.types.Node:
    if existing := tree.nodes.get(source_node.name):
        if not is_effect_node(existing):
            return existing
        existing.name = "Cubelight"
    new_node = tree.nodes.new(source_node.bl_idname)
    new_node.name, new_node.select = source_node.name, False
    for name in _EDITOR_SETTINGS:
        setattr(new_node, name, getattr(source_node, name))
    return new_node


def _copy_properties(source: bpy.types.bpy_struct, target: bpy.types.bpy_struct, names: list[str]) -> None:
    for name in names:
        prop, value = source.bl_rna.properties[name], getattr(source, name)
        if prop.type == "COLLECTION":
            _copy_items(value, getattr(target, name))
        elif not prop.is_readonly:
            _copy_value(source, target, name)
        elif prop.type == "POINTER" and value and name != "rna_type" and not isinstance(value, bpy.types.ID):
            _copy_properties(value, getattr(target, name), value.bl_rna.properties.keys())
    if isinstance(target, bpy.types.CurveMapping):
        target.update()


def _copy_items(source: bpy.types.bpy_prop_collection, target: bpy.types.bpy_prop_collection) -> None:
    """Copy the stops of a color ramp, or the curves and points of a curve mapping."""
    if not source or not isinstance(
        source[0], bpy.types.ColorRampElement | bpy.types.CurveMap | bpy.types.CurveMapPoint
    ):
        return
    while len(target) > len(source):
        target.remove(target[len(target) // 2])
    while len(target) < len(source):
        target.new(*((0.5,) if isinstance(source[0], bpy.types.ColorRampElement) else (0.5, 0.5)))
    if isinstance(source[0], bpy.types.ColorRampElement):  # Setting one position would sort the stops.
        target.foreach_set("position", [stop.position for stop in source])
    for source_item, target_item in zip(source, target, strict=True):
        _copy_properties(source_item, target_item, source_item.bl_rna.properties.keys())


def _copy_value(source: bpy.types.bpy_struct, target: bpy.types.bpy_struct, name: str) -> None:
    value, current = getattr(source, name), getattr(target, name)
    if isinstance(value, bpy.types.bpy_prop_array):
        value, current = value[:], current[:]
    if value != current:
        setattr(target, name, value)


def _copy_socket_values(
    source: bpy.types.Material, source_node: bpy.types.Node, target_node: bpy.types.Node
) -> None:
    """A socket of `source` that was animated after the copy was made is copied through a driver."""
    source_paths, target_paths = get_animated_paths(source.node_tree), get_animated_paths(target_node.id_data)
    for side in ("inputs", "outputs"):
        for source_socket, socket in zip(
            getattr(source_node, side), getattr(target_node, side), strict=False
        ):
            if not hasattr(source_socket, "default_value") or source_socket.type != socket.type:
                continue
            path = source_socket.path_from_id("default_value") if source_paths or target_paths else ""
            if path not in source_paths:
                if path in target_paths:
                    socket.driver_remove("default_value")
                _copy_value(source_socket, socket, "default_value")
            elif path not in target_paths:
                add_driver(socket, source, f"node_tree.{path}")


def _copy_link(source_input: bpy.types.NodeSocket, target: bpy.types.NodeSocket) -> None:
    tree, source = target.id_data, find_shader_source(source_input)
    current = target.links[0] if target.is_linked else None
    if source is None or is_effect_node(source.node):
        if current and not is_effect_node(current.from_node):
            tree.links.remove(current)
        return
    expected = get_matching_socket(tree.nodes[source.node.name].outputs, source)
    link = current if current and current.from_socket == expected else tree.links.new(expected, target)
    _copy_value(skip_layers(source_input).links[0], link, "is_muted")
