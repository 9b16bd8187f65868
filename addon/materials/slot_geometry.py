"""The triangles of a mesh that use some of its material slots."""

import bpy
import numpy as np
from numpy.typing import NDArray

from .slots import read_face_slot_indices


def read_slot_triangles(
    mesh: bpy.types.Mesh | None, slot_indices: list[int], slot_count: int
) -> tuple[NDArray[np.float64], NDArray[np.int32]]:
    """Return all vertex positions, and the vertex indices of the triangles in `slot_indices`."""
    if mesh is None:
        return np.empty((0, 3)), np.empty((0, 3), np.int32)
    positions = np.empty((len(mesh.vertices), 3), np.float32)
    mesh.attributes["position"].data.foreach_get("vector", positions.ravel())
    triangles = np.empty((len(mesh.loop_triangles), 3), np.int32)
    mesh.loop_triangles.foreach_get("vertices", triangles.ravel())
    faces = np.empty(len(triangles), np.int32)
    mesh.loop_triangle_polygons.foreach_get("value", faces)
    is_included = np.isin(read_face_slot_indices(mesh, slot_count)[faces], slot_indices)
    return positions.astype(np.float64), triangles[is_included]
