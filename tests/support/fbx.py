"""Read an FBX file with ufbx, which shares no code with Blender's exporter."""

import ctypes
from dataclasses import dataclass

import numpy as np
import ufbx


@dataclass(frozen=True)
class FbxMesh:
    """Arrays have a row for each triangle corner, in the file's axes and units."""

    name: str
    #: The position among the children of a LOD group, or None.
    lod_index: int | None
    #: 3×4, to world space.
    matrix: np.ndarray
    positions: np.ndarray
    normals: np.ndarray
    uv_sets: list[np.ndarray]
    slot_names: list[str]
    has_smoothing: bool

    @property
    def world_positions(self):
        return self.positions @ self.matrix[:, :3].T + self.matrix[:, 3]


def read_fbx(path):
    """Return the meshes by node name."""
    scene = ufbx.load_file(str(path))
    settings = scene.settings
    axes = (settings.axes.right, settings.axes.up, settings.axes.front)
    expected_axes = (
        ufbx.CoordinateAxis.POSITIVE_X,
        ufbx.CoordinateAxis.POSITIVE_Z,
        ufbx.CoordinateAxis.NEGATIVE_Y,
    )
    assert (axes, round(settings.unit_meters, 6)) == (expected_axes, 0.01), "Unreal would convert the scene"
    return {node.name: _read_mesh(node) for node in _iterate_elements(scene.nodes) if node.mesh}


def _iterate_elements(elements):
    """The lists of ufbx 0.0.5 return their elements without a reference, which would crash Python."""
    for element in elements:
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(element))
        yield element


def _read_mesh(node):
    mesh, parent = node.mesh, node.parent
    is_lod = parent.attrib_type == ufbx.ElementType.LOD_GROUP
    return FbxMesh(
        node.name,
        [child.name for child in _iterate_elements(parent.children)].index(node.name) if is_lod else None,
        np.transpose([tuple(column) for column in node.geometry_to_world]),
        _read_attribute(mesh.vertex_position),
        _read_attribute(mesh.vertex_normal),
        [_read_attribute(uv_set.vertex_uv) for uv_set in mesh.uv_sets],
        [material.name for material in _iterate_elements(node.materials)],
        bool(len(mesh.face_smoothing) or len(mesh.edge_smoothing)),
    )


def _read_attribute(attribute):
    return np.array([tuple(value) for value in attribute.values])[list(attribute.indices)]
