"""Lay out a node tree in columns, from inputs on the left to outputs on the right."""

from collections import defaultdict
from graphlib import TopologicalSorter

import bpy

_COLUMN_WIDTH = 220
_ROW_HEIGHT = 24


def arrange_nodes(tree: bpy.types.NodeTree) -> None:
    nodes = dict(tree.nodes.items())
    successors: dict[str, set[str]] = {name: set() for name in nodes}
    for link in tree.links:
        successors[link.from_node.name].add(link.to_node.name)
    columns: dict[str, int] = {}
    locations: dict[str, tuple[float, float]] = {}
    heights: dict[int, float] = defaultdict(float)
    for name in TopologicalSorter(successors).static_order():
        column = columns[name] = 1 + max((columns[successor] for successor in successors[name]), default=-1)
        node = nodes[name]
        locations[name] = (-column * _COLUMN_WIDTH, -heights[column])
        socket_count = sum(socket.enabled for socket in (*node.inputs, *node.outputs))
        heights[column] += (socket_count + 5) * _ROW_HEIGHT
    # Assigning each node's location would update the whole tree each time.
    tree.nodes.foreach_set("location", [value for name in nodes for value in locations[name]])
