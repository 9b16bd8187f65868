"""Unreal's axes, rotators and names, against its documented conventions."""

import re

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from cubelight.addon.level.engines.unreal.names import NameTable, sanitize_name
from cubelight.addon.level.engines.unreal.space import Transform, remove_shear
from support.unreal_editor import compute_actor_axes

ANGLES = st.sampled_from([0, 90, -90, 180]) | st.floats(-180, 180)
SCALES = st.floats(0.01, 100) | st.floats(-100, -0.01)


def rotate_about_axis(axis, degrees):
    cosine, sine = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    return np.roll([[1, 0, 0], [0, cosine, -sine], [0, sine, cosine]], (axis, axis), (0, 1))


@given(st.tuples(ANGLES, ANGLES, ANGLES), st.tuples(SCALES, SCALES, SCALES))
def test_transform_moves_points_as_the_gltf_matrix_does(angles, scales):
    matrix = np.eye(4)
    matrix[:3, :3] = np.linalg.multi_dot([*map(rotate_about_axis, range(3), angles), np.diag(scales)])
    matrix[:3, 3] = (1, 2, 3)
    point = np.array([0.3, -0.5, 0.7])
    transform = Transform.from_gltf(matrix)
    local = 100 * point[[0, 2, 1]] * transform.scale
    actual = local @ compute_actor_axes(*transform.rotation) + transform.location
    np.testing.assert_allclose(actual, 100 * (matrix @ (*point, 1))[[0, 2, 1]], atol=1e-6)
    np.testing.assert_allclose(remove_shear(matrix), matrix, atol=1e-9)


@given(
    st.lists(
        st.text("aA0_ ./:é石") | st.sampled_from(["None", "a", "A", "a_00", "CUSP", "UCX_a", "b_Skin01"])
    )
)
def test_names_are_safe_and_unique_in_any_letter_case(texts):
    table = NameTable()
    names = [table.allocate_name(sanitize_name(text, "Mesh")) for text in texts]
    assert len({name.lower() for name in names} - {"none"}) == len(texts)
    for name in names:
        assert re.fullmatch(r"[A-Za-z0-9]\w{0,49}", name, re.ASCII)
        assert not re.search("UCX|UBX|USP|UCP|(?i:_skin)", name)
