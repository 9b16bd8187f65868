"""Lay out a material's layers and helper nodes from left to right, between its own nodes and its output."""

from collections import defaultdict
from graphlib import CycleError, TopologicalSorter
from typing import cast
from zlib import crc32

import bpy

from ...shaders.graph.layers import get_active_outputs, get_layer_role, is_effect_node, is_export_output
from .overrides import get_original_setting, restore_overrides, set_overrides

#: On an output node: a checksum of the last arranged nodes, so that manual moves are preserved.
_LAYOUT_KEY = "cubelight_layout"
_GAP = 50
_SOCKET_HEIGHT = 22
_COLLAPSED_HEIGHT = 45


def arrange_layers(tree: bpy.types.NodeTree) -> None:
    """Arrange the effect nodes if their set has changed, and shift the outputs to their right."""
    if is_layout_current(tree):
        return
    if not (effect_nodes := list(filter(is_effect_node, tree.nodes))):
        for tree_node in tree.nodes:
            if tree_node.pop(_LAYOUT_KEY, None):
                restore_overrides(tree_node)
        return
    outputs, sources = get_active_outputs(tree), _collect_sources(tree, effect_nodes)
    user_sources = {source for nodes in sources.values() for source in nodes} - sources.keys()
    top = _get_origin(outputs[0])[1] + outputs[0].location.y
    left = _get_origin(outputs[0])[0] + _get_original_location(outputs[0])[0]
    left = max(
        [
            left,
            *(
                _get_origin(user_node)[0] + user_node.location.x + user_node.width + _GAP
                for user_node in user_sources
            ),
        ]
    )
    right = _arrange_columns(_assign_columns(sources), left, top)
    for output in outputs:
        x, y = _get_original_location(output)
        set_overrides(output, {"location": [max(x, right - _get_origin(output)[0]), y]})
        output[_LAYOUT_KEY] = _compute_checksum(sources)
    for export_output in filter(is_export_output, effect_nodes):
        export_output.parent, export_output.location = None, (left, top + _COLLAPSED_HEIGHT)


def is_layout_current(tree: bpy.types.NodeTree) -> bool:
    if not (effect_nodes := list(filter(is_effect_node, tree.nodes))):
        return not any(_LAYOUT_KEY in tree_node for tree_node in tree.nodes)
    checksum = _compute_checksum(_collect_sources(tree, effect_nodes))
    return all(output.get(_LAYOUT_KEY) == checksum for output in get_active_outputs(tree))


def _compute_checksum(sources: dict[bpy.types.Node, set[bpy.types.Node]]) -> str:
    edges = [(target.name, sorted(source.name for source in nodes)) for target, nodes in sources.items()]
    return f"{crc32(str(sorted(edges)).encode()):08x}"


def _collect_sources(
    tree: bpy.types.NodeTree, effect_nodes: list[bpy.types.Node]
) -> dict[bpy.types.Node, set[bpy.types.Node]]:
    sources: dict[bpy.types.Node, set[bpy.types.Node]] = {
        target: set() for target in effect_nodes if not is_export_output(target)
    }
    for link in tree.links:
        if link.to_node in sources:
            sources[link.to_node].add(link.from_node)
    return sources


def _assign_columns(sources: dict[bpy.types.Node, set[bpy.types.Node]]) -> list[list[bpy.types.Node]]:
    """Assign each effect node to the column after that of its last upstream effect node."""
    indices: dict[bpy.types.Node, int] = {}
    try:
        ordered = list(TopologicalSorter(sources).static_order())
    except CycleError:  # The user can link a cycle; Blender marks it.
        ordered = list(sources)
    for target in ordered:
        if target in sources:
            indices[target] = 1 + max((indices.get(source, -1) for source in sources[target]), default=-1)
    columns: dict[int, list[bpy.types.Node]] = defaultdict(list)
    for target in sorted(sources, key=lambda effect_node: get_layer_role(effect_node) is None):
        columns[indices[target]].append(target)
    return [columns[index] for index in sorted(columns)]


def _arrange_columns(columns: list[list[bpy.types.Node]], left: float, top: float) -> float:
    """Return the x after the last column."""
    for column in columns:
        y = top
        for effect_node in column:
            effect_node.parent, effect_node.location, effect_node.select = None, (left, y), False
            socket_count = len(effect_node.inputs) + len(effect_node.outputs)
            y -= _COLLAPSED_HEIGHT if effect_node.hide else (socket_count + 5) * _SOCKET_HEIGHT
        left += max(effect_node.width for effect_node in column) + _GAP
    return left


def _get_original_location(output: bpy.types.Node) -> list[float]:
    return cast(list[float], get_original_setting(output, "location"))


def _get_origin(tree_node: bpy.types.Node) -> tuple[float, float]:
    """Return the position that `location` is relative to: that of the node's frame."""
    if not (frame := tree_node.parent):
        return 0.0, 0.0
    x, y = _get_origin(frame)
    return x + frame.location.x, y + frame.location.y
