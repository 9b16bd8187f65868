"""Reverse faces of a mesh, keeping its UVs and shading normals consistent."""

import bpy
import bmesh
import numpy as np

from ..core.arrays import Indices
from ..scene.traversal import read_mesh_geometry
from ..uv.storage import keep_layout_stamps


def reverse_faces(mesh: bpy.types.Mesh, faces: Indices) -> None:
    previous = read_mesh_geometry(mesh, 0, include_shading=True)
    assert previous
    assert previous.corner_normals is not None
    has_custom_normals = mesh.has_custom_normals
    with keep_layout_stamps(mesh):
        edit_mesh = bmesh.new()
        edit_mesh.from_mesh(mesh)
        edit_mesh.faces.ensure_lookup_table()
        reversed_faces = list(map(edit_mesh.faces.__getitem__, faces.tolist()))
        bmesh.ops.reverse_faces(edit_mesh, faces=reversed_faces, flip_multires=True)
        edit_mesh.to_mesh(mesh)
        edit_mesh.free()
        mesh.update()
    if not has_custom_normals:
        return
    # Blender stores custom normals relative to the winding, so reversing a face invalidates them.
    corner_faces = np.empty(len(previous.corner_vertices), np.int64)
    corner_faces[previous.triangle_corners] = previous.triangle_faces[:, None]
    face_normals = np.zeros((len(mesh.polygons), 3))
    np.add.at(face_normals, previous.triangle_faces, previous.area_vectors)
    normals = previous.corner_normals.copy()
    normals[np.isin(corner_faces, faces) & ((normals * face_normals[corner_faces]).sum(axis=1) > 0)] *= -1
    current = read_mesh_geometry(mesh, 0)
    assert current
    old_order, new_order = (
        np.lexsort((state.corner_vertices, corner_faces)) for state in (previous, current)
    )
    normals[new_order] = normals[old_order]
    mesh.normals_split_custom_set(normals)
