"""The lightmap UVs of a stored bake, in the coordinates of its UDIM image."""

from collections import defaultdict
from collections.abc import Iterator

import bpy
import numpy as np

from ..core.arrays import Floats, Indices
from ..geometry.mesh import Geometry
from ..scene.traversal import read_scene_geometry
from .metadata import AtlasTransform, decode_face_mask, load_metadata
from .sources import find_baked_objects

_UDIM_COLUMN_COUNT = 10


def collect_uv_edges(
    scene: bpy.types.Scene, view_layer: bpy.types.ViewLayer
) -> Iterator[tuple[bpy.types.Object, Floats]]:
    """Yield the selectable owner of each baked instance, and the (edges, 2, 2) UVs of its face edges."""
    if not (metadata := load_metadata(scene)):
        return
    baked_names = {obj: name for name, objects in find_baked_objects(metadata).items() for obj in objects}
    transforms: dict[tuple[str | None, int | None], list[AtlasTransform]] = defaultdict(list)
    for transform in metadata.transforms:
        transforms[transform.object, transform.random_id if transform.instancer else None].append(transform)
    for group in read_scene_geometry(scene, view_layer, include_shading=True).instance_groups:
        if group.geometry.uvs is None:
            continue
        edges, faces = _compute_face_edges(group.geometry)
        assert group.random_ids is not None
        for random_id in group.random_ids.tolist() if group.instancer else [None]:
            for transform in transforms.get((baked_names.get(group.object), random_id), ()):
                yield group.owner, _transform_edges(edges, transform)
                if transform.back and (back_transform := transform.back_transform):
                    back_faces = np.flatnonzero(decode_face_mask(transform.back.faces))
                    yield group.owner, _transform_edges(edges[np.isin(faces, back_faces)], back_transform)


def _compute_face_edges(geometry: Geometry) -> tuple[Floats, Indices]:
    """Return the UVs of the triangle edges that are not diagonals of a face, and the face of each."""
    corners = geometry.triangle_corners.astype(np.int64)
    corner_pairs = np.sort(np.stack([corners, np.roll(corners, -1, axis=1)], axis=2).reshape(-1, 2), axis=1)
    keys = corner_pairs[:, 0] * len(geometry.corner_vertices) + corner_pairs[:, 1]
    _, first_indices, counts = np.unique(keys, return_index=True, return_counts=True)
    indices = first_indices[counts == 1]
    uvs = geometry.triangle_uvs
    edges = np.stack([uvs, np.roll(uvs, -1, axis=1)], axis=2).reshape(-1, 2, 2)
    return edges[indices], geometry.triangle_faces[indices // 3]


def _transform_edges(edges: Floats, transform: AtlasTransform) -> Floats:
    row, column = divmod(transform.atlas, _UDIM_COLUMN_COUNT)
    return (edges * transform.scale + np.add(transform.offset, (column, row))).astype(np.float32)
