"""The nodes of a tree that reach an output, in an order that depends on neither names nor layout."""

from collections import defaultdict
from collections.abc import Collection, Iterator

import bpy

from ...shaders.graph.layers import get_active_outputs
from ...shaders.graph.roles import get_role

#: The input's identifier, the index of the source node, and the identifier of that node's output.
Connection = tuple[str, int, str]

_EDITOR_NODE_TYPES = ("FRAME", "VIEWER")


def traverse_nodes(
    tree: bpy.types.NodeTree, bypassed_roles: Collection[str] = ()
) -> Iterator[tuple[bpy.types.Node, list[Connection]]]:
    """Yield each node that an output depends on, with its incoming links, breadth first.

    A shader layer whose group has one of `bypassed_roles` is replaced by the shader beneath it.
    """
    incoming: dict[bpy.types.Node, list[bpy.types.NodeLink]] = defaultdict(list)
    for link in tree.links:
        if not link.is_muted:
            incoming[link.to_node].append(link)

    def find_source(link: bpy.types.NodeLink | None) -> bpy.types.NodeLink | None:
        for _ in range(len(incoming) + 1):  # Bounded, as invalid links can form a cycle.
            if link is None or not _is_bypassed(link, bypassed_roles):
                return link
            socket = link.from_node.inputs[0]
            link = next((other for other in incoming[link.from_node] if other.to_socket == socket), None)
        return None

    if tree.is_embedded_data and tree.type == "SHADER":
        nodes = get_active_outputs(tree)
    else:
        nodes = sorted(filter(_is_root, tree.nodes), key=lambda node: node.name)
    indices = {node: index for index, node in enumerate(nodes)}
    for node in nodes:
        connections = []
        links = sorted(incoming[node], key=lambda link: (link.to_socket.identifier, link.multi_input_sort_id))
        for link in links:
            if source := find_source(link):
                if (source_node := source.from_node) not in indices:
                    indices[source_node] = len(nodes)
                    nodes.append(source_node)
                connections.append(
                    (link.to_socket.identifier, indices[source_node], source.from_socket.identifier)
                )
        yield node, connections


def _is_root(node: bpy.types.Node) -> bool:
    # The input node of a zone affects its output node without a link. Reading its `paired_output`
    # can crash Blender 4.5, so the method identifies it.
    return hasattr(node, "pair_with_output") or not (node.outputs or node.type in _EDITOR_NODE_TYPES)


def _is_bypassed(link: bpy.types.NodeLink, roles: Collection[str]) -> bool:
    node = link.from_node
    return (
        node.type == "GROUP"
        and get_role(node.node_tree) in roles
        and link.from_socket.type == "SHADER"
        and bool(node.inputs)
        and node.inputs[0].type == "SHADER"
    )
