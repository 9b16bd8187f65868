"""Checksums of geometry arrays."""

import zlib
from collections.abc import Iterable

import bpy
import numpy as np
from bpy.types import Curves, Mesh, PointCloud
from mathutils import Matrix
from numpy.typing import NDArray

#: The property, width and numpy type of each attribute type. Other combinations are not copied as a block.
_ATTRIBUTE_COLUMNS = {
    "FLOAT": ("value", 1, "float32"),
    "INT": ("value", 1, "int32"),
    "INT8": ("value", 1, "int32"),
    "BOOLEAN": ("value", 1, "bool"),
    "FLOAT2": ("vector", 2, "float32"),
    "FLOAT_VECTOR": ("vector", 3, "float32"),
    "FLOAT4": ("vector", 4, "float32"),
    "FLOAT_COLOR": ("color", 4, "float32"),
    "BYTE_COLOR": ("color", 4, "float32"),
    "INT16_2D": ("value", 2, "int16"),
    "INT32_2D": ("value", 2, "int32"),
    "QUATERNION": ("value", 4, "float32"),
    "FLOAT4X4": ("value", 16, "float32"),
}

#: Adding this in double precision rounds to multiples of 2**-16, in one operation.
_ROUNDING_OFFSET = np.array([1.5 * 2**36])


def read_column(elements: bpy.types.bpy_prop_collection, name: str, width: int, dtype: str) -> NDArray:
    """Return property `name` of all `elements` as a flat array, with `width` values for each."""
    values = np.empty(len(elements) * width, dtype)
    elements.foreach_get(name, values)
    return values


def hash_column(elements: bpy.types.bpy_prop_collection, name: str, width: int, dtype: str) -> int:
    return zlib.crc32(read_column(elements, name, width, dtype))


def hash_matrices(matrices: Matrix | NDArray[np.float32]) -> int:
    """Return a checksum that ignores the sign of zero, and most rounding errors."""
    return zlib.crc32(np.add(np.asarray(matrices), _ROUNDING_OFFSET, order="C"))


def hash_attribute(attribute: bpy.types.Attribute) -> tuple[str, str, int]:
    column = _ATTRIBUTE_COLUMNS.get(attribute.data_type)  # No shader reads strings.
    if not column:
        return attribute.name, attribute.domain, 0
    values = read_column(attribute.data, *column)
    # Stored digests have custom normals as 32-bit integers.
    values = values.astype(np.int32) if values.dtype == np.int16 else values
    return attribute.name, attribute.domain, zlib.crc32(values)


def hash_geometry(geometry: Mesh | Curves | PointCloud, *, include_uvs: bool = True) -> list[object]:
    """Return checksums of the faces or curves of `geometry` and of its attributes."""
    attributes = geometry.attributes
    names = attributes.keys()
    # Other names that start with a dot are edges, selection and other editor state.
    rendered = [attributes[name] for name in sorted(names) if name[0] != "." or name == ".corner_vert"]
    checksums: list[object] = [
        hash_attribute(attribute) for attribute in rendered if include_uvs or attribute.data_type != "FLOAT2"
    ]
    if isinstance(geometry, Mesh):
        has_hidden_normals = geometry.has_custom_normals and "custom_normal" not in names
        checksums += [
            len(geometry.polygons),
            [uv_map.name for uv_map in geometry.uv_layers.values() if uv_map.active_render],
            attributes.default_color_name,
            has_hidden_normals and hash_column(geometry.corner_normals, "vector", 3, "float32"),
            None if geometry.use_auto_texspace else [*geometry.texspace_location, *geometry.texspace_size],
        ]
    elif isinstance(geometry, Curves) and geometry.curves:
        checksums.append(hash_column(geometry.curve_offset_data, "value", 1, "int32"))
    return checksums


def hash_edges(mesh: Mesh) -> object:
    """Return a checksum of the edges, of which the loose ones affect a render only through modifiers."""
    edges = mesh.attributes.get(".edge_verts")
    return edges and hash_attribute(edges)


def hash_vertex_weights(points: Iterable[bpy.types.MeshVertex | bpy.types.LatticePoint]) -> int:
    """Return a checksum of vertex group weights. Blender has no bulk access to them, so this is slow."""
    weights = [
        (index, entry.group, entry.weight) for index, point in enumerate(points) for entry in point.groups
    ]
    return zlib.crc32(np.array(weights, np.float64).tobytes())
