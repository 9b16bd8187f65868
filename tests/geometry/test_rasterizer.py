import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from cubelight.addon.geometry.rasterizer import compute_barycentric_weights, rasterize_triangles
from cubelight.addon.geometry.topology import label_graph_components, label_uv_islands
from support.levels import add_tiles, read_instance_groups
from support.scenes import add_primitive

RNGS = st.integers(0, 2**32 - 1).map(np.random.default_rng)


@given(RNGS)
def test_rasterizer_covers_texel_centers_inside_triangles(rng):
    triangles = rng.uniform(-4, 20, (6, 3, 2))
    centers = np.stack(np.meshgrid(np.arange(16) + 0.5, np.arange(12) + 0.5), axis=-1)
    expected = np.zeros((12, 16), int)
    for a, b, c in triangles:
        weights = (centers - a) @ np.linalg.inv([b - a, c - a])
        expected += (weights > 0).all(axis=-1) & (weights.sum(axis=-1) < 1)
    spans = rasterize_triangles(triangles, 16, 12)
    assert (spans.count_coverage(16, 12) == expected).all()
    assert spans.sort_by_start().count_overlaps().sum() == expected.sum() - np.count_nonzero(expected)
    triangle_indices, columns, rows = spans.list_texels()
    points = np.einsum(
        "nk,nkd->nd",
        compute_barycentric_weights(triangles, triangle_indices, columns, rows),
        triangles[triangle_indices],
    )
    assert np.allclose(points, centers[rows, columns])


@given(st.integers(1, 15), st.integers(1, 15))
def test_rasterizer_covers_shared_edges_once(x, y):
    boundary = [(0, 0), (8, 0), (8, 8), (0, 8)]
    fan = np.array([[(x / 2, y / 2), boundary[index - 1], boundary[index]] for index in range(4)])
    assert (rasterize_triangles(fan, 8, 8).count_coverage(8, 8) == 1).all()


@given(RNGS)
def test_graph_components_match_transitive_closure(rng):
    sources, targets = rng.integers(0, 30, (2, 25))
    adjacency = np.eye(30)
    adjacency[sources, targets] = adjacency[targets, sources] = 1
    labels = label_graph_components(30, sources, targets)
    assert ((labels[:, None] == labels) == (np.linalg.matrix_power(adjacency, 30) > 0)).all()
    assert set(labels) == set(range(labels.max() + 1))


def test_uv_islands_join_corners_by_position_and_uv(scene):
    add_tiles(boxes=[(0, 0, 0.5, 1), (0.5, 0, 0.5, 1)])
    cube = add_primitive("cube")
    cube.data.uv_layers.new()
    cube.modifiers.new("", "EDGE_SPLIT")
    assert label_uv_islands(read_instance_groups()["Tiles"].geometry).tolist() == [0, 0, 1, 1]
    assert label_uv_islands(read_instance_groups()["Cube"].geometry).tolist() == [0] * 12
