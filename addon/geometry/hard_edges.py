"""Split a mesh at its hard edges, where light is discontinuous and so no chart may continue."""

import numpy as np

from ..core.arrays import Floats, Indices
from .mesh import compute_dot_products, compute_lengths
from .topology import find_twin_edges, get_next_corners, label_graph_components, weld_points

#: Shading normals that differ by less than this angle make a smooth edge.
_MIN_SMOOTH_COSINE = np.cos(np.radians(15))
#: In texels. A smooth patch below either limit joins a neighbor, as a chart of its own is mostly padding.
_MIN_PATCH_WIDTH, _MIN_PATCH_AREA = 0.25, 1.0
#: In texels. Neighboring patches that are both below this area also join: no large surface is blurred by it.
_MIN_FACET_AREA = 6.0
_MERGE_PASS_COUNT = 4


def split_hard_edges(
    vertices: Indices, corners: Floats, normals: Floats, faces: Indices, texel_count: float
) -> Indices:
    """Return (triangles, 3) vertex indices that differ across hard edges.

    `vertices` are welded indices; `corners` and `normals` are (triangles, 3, 3); `faces` gives each
    triangle's face; and the whole surface covers `texel_count` texels.
    """
    twins, starts, normals = find_twin_edges(vertices), vertices.ravel(), normals.reshape(-1, 3)
    edges = np.flatnonzero(twins > np.arange(len(twins)))
    edges = edges[starts[edges] != starts[twins[edges]]]  # Opposite windings share no surface.
    twins = twins[edges]
    # (2, edges): the corners that meet at each end of an edge.
    near_corners, far_corners = (
        np.stack([edges, get_next_corners(edges)]),
        np.stack([get_next_corners(twins), twins]),
    )
    cosines = compute_dot_products(normals.take(near_corners, axis=0), normals.take(far_corners, axis=0))
    cosines = cosines.min(axis=0, initial=1)
    is_joined = (cosines > _MIN_SMOOTH_COSINE) | (faces[edges // 3] == faces[twins // 3])

    edge_vectors = np.roll(corners, -1, axis=1) - corners
    areas = compute_lengths(np.cross(edge_vectors[:, 0], edge_vectors[:, 1])) / 2
    texels_per_area = texel_count / (areas.sum() or 1)
    areas, edge_lengths = areas * texels_per_area, compute_lengths(edge_vectors) * np.sqrt(texels_per_area)
    shared_lengths, perimeters = edge_lengths.ravel()[edges], edge_lengths.sum(axis=1)
    for _ in range(_MERGE_PASS_COUNT):
        patches = label_graph_components(len(areas), edges[is_joined] // 3, twins[is_joined] // 3)
        sides = np.stack([patches[edges // 3], patches[twins // 3]])
        is_inner = sides[0] == sides[1]
        patch_areas = np.bincount(patches, areas)
        patch_perimeters = np.bincount(patches, perimeters)
        patch_perimeters -= 2 * np.bincount(sides[0], shared_lengths * is_inner, len(patch_areas))
        is_small = patch_areas < np.maximum(_MIN_PATCH_AREA, _MIN_PATCH_WIDTH * patch_perimeters / 2)
        are_facets = (patch_areas[sides] < _MIN_FACET_AREA).all(axis=0) & (cosines > 0.5)
        # Each small patch takes one neighbor, so it never bridges two large ones.
        side, candidates = np.nonzero((is_small[sides] | are_facets) & ~is_inner & (cosines > 0))
        if not len(candidates):
            break
        order = np.argsort(shared_lengths[candidates] * cosines[candidates])
        neighbors = np.full(len(patch_areas), -1)
        neighbors[sides[side, candidates][order]] = sides[1 - side, candidates][order]
        is_joined |= (neighbors[sides] == sides[::-1]).any(axis=0)

    # Corners with equal normals stay joined even where more than two faces share an edge.
    points = weld_points(np.rint(normals * 64), starts)
    links = (points[ends[:, is_joined]].ravel() for ends in (near_corners, far_corners))
    return label_graph_components(int(points.max()) + 1, *links)[points].reshape(-1, 3)
