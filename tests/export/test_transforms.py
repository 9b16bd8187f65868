import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from mathutils import Euler, Matrix, Quaternion

from cubelight.addon.export.transforms import compute_quaternions, remove_shear, set_hierarchy

ANGLES = st.tuples(*[st.floats(-7, 7)] * 3)
SCALES = st.tuples(*[st.sampled_from([0, -2, -1, 0.01, 1, 3])] * 3)


@given(ANGLES, SCALES)
def test_node_transform_composes_to_its_matrix(angles, scale):
    matrix = np.array(Matrix.LocRotScale((1, 2, 3), Euler(angles), scale))
    document = {"nodes": [{}], "scenes": [{}]}
    set_hierarchy(document, matrix[None], [None])
    (node,) = document["nodes"]
    x, y, z, w = node.get("rotation", (0, 0, 0, 1))
    composed = Matrix.LocRotScale(node["translation"], Quaternion((w, x, y, z)), node.get("scale"))
    assert np.array(composed) == pytest.approx(matrix, abs=1e-4)


def test_quaternions_of_several_turns_are_continuous():
    rotations = np.array([Matrix.Rotation(angle, 3, (1, 2, 3)) for angle in np.linspace(0, 20, 100)])
    assert np.abs(np.diff(compute_quaternions(rotations), axis=0)).max() < 0.11


@given(ANGLES, ANGLES)
def test_residual_restores_the_shear_of_a_child(parent_angles, child_angles):
    parent = Matrix.LocRotScale((1, 0, 0), Euler(parent_angles), (1, 2, 3))
    matrices = np.array([Matrix.LocRotScale((0, 1, 0), Euler(child_angles), None), parent])
    worlds, residuals = remove_shear(matrices, [1, None])
    assert worlds[0] @ residuals.get(0, np.eye(4)) == pytest.approx(matrices[0], abs=2e-4)
    local = (np.linalg.inv(worlds[1]) @ worlds[0])[:3, :3]
    assert np.triu(local.T @ local, 1) == pytest.approx(np.zeros((3, 3)), abs=1e-5)
