import numpy as np
import pytest
from mathutils import Matrix

from cubelight.addon.export.back_faces import split_sides
from support.scenes import add_primitive


def read_corner_normals(mesh):
    return np.array([normal.vector for normal in mesh.corner_normals])


def test_split_sides_negates_custom_normals_of_the_back(scene):
    mesh = add_primitive("grid").data
    mesh.normals_split_custom_set_from_vertices([(0.6, 0, 0.8)] * len(mesh.vertices))
    _, back = split_sides(mesh, np.arange(len(mesh.polygons)) < 7, 1)
    assert len(back.mesh.polygons) == 7
    np.testing.assert_allclose(read_corner_normals(back.mesh) - (-0.6, 0, -0.8), 0, atol=1e-3)


@pytest.mark.parametrize("x_sign", [1, -1])
def test_back_normals_stay_perpendicular_when_shear_is_applied(scene, x_sign):
    _, back = split_sides(add_primitive("plane").data, np.ones(1, bool), 1)
    back.mesh.transform(Matrix([(x_sign, 0, 0, 0), (0, 1, 0, 0), (0.75, 0, 1, 0), (0, 0, 0, 1)]))
    if x_sign < 0:
        back.mesh.flip_normals()
    np.testing.assert_allclose(read_corner_normals(back.mesh) - (0.6 * x_sign, 0, -0.8), 0, atol=1e-3)
