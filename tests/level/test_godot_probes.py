"""The tetrahedra and the BSP tree of LightmapGI, read as Godot reads them."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from cubelight.addon.level.engines.godot.probe_mesh import RectilinearGrid, build_probe_mesh, extend_grid

seeds = st.integers(0, 2**32 - 1)
counts = st.tuples(*[st.integers(2, 7)] * 3)


def create_grid(generator, point_counts, minimum, maximum, compute_values):
    edges = [np.append(0, generator.uniform(0.2, 1, count - 1)).cumsum() for count in point_counts]
    coordinates = [minimum + (maximum - minimum) * values / values[-1] for values in edges]
    points = np.stack(np.meshgrid(*coordinates, indexing="ij"), axis=-1)
    return RectilinearGrid(coordinates, compute_values(points))


def sample_mesh(mesh, point):
    """Return the interpolated value, and the barycentric weights before clamping."""
    tree, node = mesh.encode_tree(), 0
    while node >= 0:
        plane = tree[node, :4].view(np.float32)
        child = tree[node, 4 if plane[:3] @ point > plane[3] else 5]
        assert child < 0 or child > node
        node = child
    corners = mesh.tetrahedra[-node - 1]
    weights = np.linalg.solve(np.vstack([mesh.points[corners].T, np.ones(4)]), [*point, 1])
    return weights.clip(0, 1) @ mesh.values[corners], weights


@given(seeds, counts)
def test_tree_finds_the_tetrahedron_that_contains_a_point(seed, point_counts):
    generator = np.random.default_rng(seed)
    mesh = build_probe_mesh([create_grid(generator, point_counts, -3, 5, lambda points: points)])
    for point in [*generator.uniform(-3, 5, (10, 3)), *generator.choice(mesh.points, 2)]:
        value, weights = sample_mesh(mesh, point)
        assert weights.min() > -1e-4
        assert np.allclose(value, point, atol=1e-4)


@given(seeds, counts)
def test_tetrahedra_fill_the_grid_and_are_each_one_leaf(seed, point_counts):
    mesh = build_probe_mesh([create_grid(np.random.default_rng(seed), point_counts, 1, 3, np.abs)])
    corners = mesh.points[mesh.tetrahedra]
    assert np.isclose(np.abs(np.linalg.det(corners[:, 1:] - corners[:, :1])).sum() / 6, 8)
    assert sorted(~mesh.children[mesh.children < 0]) == list(range(len(corners)))


@given(seeds, counts, counts)
def test_point_uses_the_last_grid_that_contains_it_and_is_clamped_to_the_first(
    seed, first_counts, other_counts
):
    generator = np.random.default_rng(seed)
    coarsest = create_grid(generator, first_counts, -4, 4, lambda points: points)
    mesh = build_probe_mesh(
        [
            extend_grid(coarsest, np.full(3, -9.0), np.full(3, 9.0)),
            create_grid(generator, other_counts, -3, 2, lambda points: points + 10),
            create_grid(generator, other_counts, -1, 3, lambda points: points + 20),
        ]
    )
    for point in generator.uniform(-1, 1, (12, 3)) * np.linspace(1, 9, 12)[:, None]:
        offset = 20 if (abs(point - 1) < 2).all() else 10 if (abs(point + 0.5) < 2.5).all() else 0
        assert np.allclose(sample_mesh(mesh, point)[0], point.clip(-4, 4) + offset, atol=1e-3)
