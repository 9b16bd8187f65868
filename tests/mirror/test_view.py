import numpy as np
from hypothesis import assume, given
from hypothesis import strategies as st
from mathutils import Euler

from cubelight.addon.mirror.view import View, clip_polygon, compute_reflection_matrix

vectors = st.tuples(*[st.floats(-5, 5)] * 3).map(np.array)
rotations = vectors.map(lambda angles: np.array(Euler(angles).to_matrix(), float))
SQUARE = np.array([(-1, -1, 0), (1, -1, 0), (1, 1, 0), (-1, 1, 0)], float)


def create_plane(rotation, point):
    return np.append(rotation[:, 2], -rotation[:, 2] @ point)


@given(rotations, vectors, vectors)
def test_reflection_matrix_negates_signed_distance(rotation, origin, point):
    plane, point = create_plane(rotation, origin), np.append(point, 1)
    image = compute_reflection_matrix(plane) @ point
    assert np.allclose(plane @ image, -(plane @ point), atol=1e-4)
    assert np.allclose(np.cross((image - point)[:3], plane[:3]), 0, atol=1e-4)


@given(rotations, vectors)
def test_clip_polygon_halves_sum_to_full_area(rotation, origin):
    plane = create_plane(rotation, origin / 5)
    assume(np.abs(SQUARE @ plane[:3] + plane[3]).max() > 1e-6)

    def compute_area(polygon):
        return np.cross(polygon, np.roll(polygon, -1, axis=0))[:, 2].sum() / 2

    assert np.isclose(
        compute_area(clip_polygon(SQUARE, plane)) + compute_area(clip_polygon(SQUARE, -plane)), 4
    )


@given(rotations, vectors, st.booleans())
def test_reflected_frustum_contains_visible_mirror_points(rotation, position, is_ortho):
    view = View(
        np.eye(4), is_ortho, np.array([-1.0, -1.0]), np.full(2, 0.02), (100, 100), (0, 0), (100, 100), 0.1, 99
    )
    center = position / 4 - (0, 0, 2)
    plane = create_plane(rotation, center)
    assume(view.is_front_facing(plane))
    inside = np.random.default_rng(0).uniform(-1, 1, (200, 3)) * (2, 2, 0) @ rotation.T + center
    inside = np.column_stack([inside, np.ones(200)])
    visible = inside[(inside @ view.compute_frustum_planes().T > 0).all(axis=1)]
    cropped_view = view.crop_to_polygon(2 * SQUARE @ rotation.T + center, 1)
    assert cropped_view or not len(visible)
    if cropped_view:
        assert (visible @ cropped_view.reflect_across_plane(plane).compute_frustum_planes().T > -1e-4).all()
