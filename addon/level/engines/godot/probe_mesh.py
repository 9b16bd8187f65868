"""Probe grids as LightmapGI stores probes: points, tetrahedra, and a BSP tree. Importable without Blender."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import permutations

import numpy as np
from numpy.typing import NDArray

from ....core.arrays import Floats, Indices

#: Each cell has a tetrahedron for each order of the fractional coordinates, largest first.
_AXIS_ORDERS = list(permutations(range(3)))
#: A decision tree for that order. Node (a, b, over, under) tests fraction a > fraction b.
#: A child is a node's index, or the complement of an index into `_AXIS_ORDERS`.
_ORDER_TREE = np.array([(0, 1, 1, 2), (1, 2, ~0, 3), (0, 2, ~2, 4), (0, 2, ~1, ~4), (1, 2, ~3, ~5)])


@dataclass(frozen=True)
class RectilinearGrid:
    #: For x, y and z: at least two ascending coordinates.
    coordinates: Sequence[Floats]
    #: Indexed [x, y, z, ...].
    values: Floats


@dataclass(frozen=True)
class ProbeMesh:
    points: Floats
    values: Floats
    #: (n, 4) indices into `points`.
    tetrahedra: Indices
    #: (nodes, 4) normal and distance. Node 0 is the root.
    planes: Floats
    #: (nodes, 2) for normal · point > distance, and otherwise: a later node, or ~(tetrahedron index).
    children: Indices

    def encode_tree(self) -> NDArray[np.int32]:
        """Return (nodes, 6) integers: the bits of each float32 plane, then its children."""
        return np.hstack([self.planes.astype(np.float32).view(np.int32), self.children.astype(np.int32)])


def extend_grid(grid: RectilinearGrid, minimum: Floats, maximum: Floats) -> RectilinearGrid:
    """Repeat the outer values on a larger box. Godot's weights are wrong outside a tetrahedron."""
    coordinates = [np.hstack(parts) for parts in zip(minimum, grid.coordinates, maximum, strict=True)]
    padding = [(1, 1)] * 3 + [(0, 0)] * (grid.values.ndim - 3)
    return RectilinearGrid(coordinates, np.pad(grid.values, padding, "edge"))


def build_probe_mesh(grids: Sequence[RectilinearGrid]) -> ProbeMesh:
    """A point uses the last of `grids` that contains it, or else the first."""
    mesh = _triangulate_grid(grids[0])
    for grid in grids[1:]:
        mesh = _overlay_mesh(_triangulate_grid(grid), mesh)
    return mesh


def _overlay_mesh(inner: ProbeMesh, outer: ProbeMesh) -> ProbeMesh:
    """Six new nodes choose `inner` within its bounds. They share `outer` as their other child."""
    normals = np.vstack([np.eye(3), -np.eye(3)])
    box_planes = np.column_stack([normals, np.hstack([inner.points.min(axis=0), -inner.points.max(axis=0)])])
    outer_root = 6 + len(inner.planes)
    box_children = np.column_stack([np.arange(1, 7), np.full(6, outer_root)])
    inner_children = inner.children + np.where(inner.children >= 0, 6, 0)
    outer_children = outer.children + np.where(outer.children >= 0, outer_root, -len(inner.tetrahedra))
    return ProbeMesh(
        np.concatenate([inner.points, outer.points]),
        np.concatenate([inner.values, outer.values]),
        np.concatenate([inner.tetrahedra, outer.tetrahedra + len(inner.points)]),
        np.concatenate([box_planes, inner.planes, outer.planes]),
        np.concatenate([box_children, inner_children, outer_children]),
    )


def _triangulate_grid(grid: RectilinearGrid) -> ProbeMesh:
    """Kuhn's triangulation. The tree bisects x, then y, then z, and then compares the fractions in a cell."""
    points = np.stack(np.meshgrid(*grid.coordinates, indexing="ij"), axis=-1)
    strides = np.array([points.shape[1] * points.shape[2], points.shape[2], 1])
    first_corners = np.arange(points[..., 0].size).reshape(points.shape[:3])[:-1, :-1, :-1].ravel()
    corner_offsets = np.pad(strides[_AXIS_ORDERS].cumsum(axis=1), ((0, 0), (1, 0)))
    tetrahedra = (first_corners[:, None, None] + corner_offsets).reshape(-1, 4)
    points = points.reshape(-1, 3)

    # A stage has one copy of a small tree for each leaf of the previous stage.
    stages, tree_count = [], 1
    for axis, coordinates in enumerate(grid.coordinates):
        if len(coordinates) > 2:
            splits, children = _build_bisection_tree(len(coordinates) - 1)
            planes = np.column_stack([np.tile(np.eye(3)[axis], (len(splits), 1)), coordinates[splits]])
            stages.append((np.broadcast_to(planes, (tree_count, *planes.shape)), children))
            tree_count *= len(coordinates) - 1
    cell_planes = _compute_diagonal_planes(points[first_corners], points[first_corners + strides.sum()])
    stages.append((cell_planes, _ORDER_TREE[:, 2:]))

    all_children, first_node = [], 0
    for stage_index, (planes, children) in enumerate(stages):
        tree_count, node_count = planes.shape[:2]
        trees, next_first_node = np.arange(tree_count)[:, None, None], first_node + tree_count * node_count
        leaves = trees * (node_count + 1) + ~children
        is_last = stage_index == len(stages) - 1
        targets = ~leaves if is_last else next_first_node + leaves * len(stages[stage_index + 1][1])
        all_children.append(np.where(children >= 0, first_node + trees * node_count + children, targets))
        first_node = next_first_node
    return ProbeMesh(
        points,
        grid.values.reshape(len(points), *grid.values.shape[3:]),
        tetrahedra,
        np.concatenate([planes.reshape(-1, 4) for planes, _ in stages]),
        np.concatenate([children.reshape(-1, 2) for children in all_children]),
    )


def _build_bisection_tree(cell_count: int) -> tuple[Indices, Indices]:
    """Return the boundary index at which each node splits a row of cells, and its (over, under) children."""
    ranges, splits, children = [(0, cell_count)], [], []
    for start, stop in ranges:  # Grows in breadth-first order.
        splits.append(middle := (start + stop) // 2)
        for half in ((middle, stop), (start, middle)):
            is_leaf = half[1] - half[0] == 1
            children.append(~half[0] if is_leaf else len(ranges))
            if not is_leaf:
                ranges.append(half)
    return np.array(splits), np.reshape(children, (-1, 2))


def _compute_diagonal_planes(minimums: Floats, maximums: Floats) -> Floats:
    """Return (cells, nodes, 4) planes of `_ORDER_TREE`, for cells with these (cells, 3) corners."""
    differences = np.eye(3)[_ORDER_TREE[:, 0]] - np.eye(3)[_ORDER_TREE[:, 1]]
    normals = differences / (maximums - minimums)[:, None]
    normals /= np.linalg.norm(normals, axis=-1, keepdims=True)
    return np.dstack([normals, np.einsum("cnk,ck->cn", normals, minimums)])
