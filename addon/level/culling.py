"""Find the faces that Cycles draws and engines cull: those with Backface Culling, seen from behind."""

from collections import defaultdict

import numpy as np
from numpy.typing import ArrayLike

from ..blender.cleanup import CleanupStack
from ..core.arrays import Floats, Indices, Mask
from ..core.formatting import format_name_list
from ..light_volume.harmonics import create_sphere_directions
from ..lightmap.back_cells import find_double_sided_slots
from ..lightmap.metadata import decode_face_mask
from ..lightmap.model import MeshInstance
from ..materials.slots import read_face_slot_indices
from ..scene.ray_casting import RayCaster, compute_world_triangles
from ..scene.traversal import InstanceGroup
from .hierarchy import SourceHierarchy

_RAY_COUNT, _MIN_HIT_COUNT, _MAX_LOCATED_HIT_COUNT = 1024, 4, 64
#: Relative to the distance of a hit. A front face within it fills the hole.
_TOLERANCE = 1e-3


def list_culling_warnings(hierarchy: SourceHierarchy, viewpoint: ArrayLike) -> list[str]:
    """Name the objects that have holes in an engine, in any direction from `viewpoint`."""
    instances: dict[InstanceGroup, list[MeshInstance]] = defaultdict(list)
    for node in hierarchy.nodes:
        if node.instance and node.kind == "MESH" and node.object.visible_camera:
            instances[node.instance.instance_group].append(node.instance)
    groups = [group for group in instances if not group.bake_role.lod_level]
    if all(find_double_sided_slots(group).all() for group in groups):
        return []
    masks = [_find_single_sided_triangles(group, instances[group]) for group in groups]
    triangles = np.concatenate(list(map(compute_world_triangles, groups))) - np.asarray(viewpoint, np.float32)
    normals = np.cross(triangles[:, 1] - triangles[:, 0], triangles[:, 2] - triangles[:, 0])
    is_culled = np.concatenate(masks) & ((normals * triangles[:, 0]).sum(axis=1) > 0)
    if not is_culled.any() or len(points := _find_hole_points(triangles, is_culled)) < _MIN_HIT_COUNT:
        return []
    group_indices = np.repeat(np.arange(len(groups)), list(map(len, masks)))[is_culled]
    points = points[:: len(points) // _MAX_LOCATED_HIT_COUNT + 1]
    hit_indices = np.unique(group_indices[_locate_points(triangles[is_culled], normals[is_culled], points)])
    names = sorted({groups[index].name for index in hit_indices})
    return [
        "Engines show holes where faces with Backface Culling are seen from behind: "
        f"{format_name_list(names)}. Turn off Backface Culling in their materials, or flip those faces"
    ]


def _find_single_sided_triangles(group: InstanceGroup, instances: list[MeshInstance]) -> Mask:
    """`instances` are in the order of `group.matrices`. A face with a baked back is exported two-sided."""
    slot_flags = ~find_double_sided_slots(group)
    face_flags = np.take(slot_flags, read_face_slot_indices(instances[0].node.data, len(slot_flags)))
    is_single_sided = np.tile(face_flags, (len(instances), 1))
    for flags, instance in zip(is_single_sided, instances, strict=True):
        back = instance.transform.back if instance.transform else None
        if back and len(has_back := decode_face_mask(back.faces)) == len(flags):
            flags[has_back] = False
    return is_single_sided[:, group.geometry.triangle_faces].ravel()


def _find_hole_points(triangles: Floats, is_culled: Mask) -> Floats:
    """Return the hits of the rays from the origin whose nearest triangle is culled."""
    vectors = create_sphere_directions(_RAY_COUNT) * 2 * np.abs(triangles).max()
    with CleanupStack() as cleanup:
        culled_fractions, drawn_fractions = (
            RayCaster(cleanup, triangles[mask]).cast_rays(np.zeros_like(vectors), vectors).fractions
            for mask in (is_culled, ~is_culled)
        )
    is_hole = culled_fractions < drawn_fractions * (1 - _TOLERANCE)
    return vectors[is_hole] * culled_fractions[is_hole, None]


def _locate_points(triangles: Floats, normals: Floats, points: Floats) -> Indices:
    """Return for each of the few `points` the triangle whose bounds and plane are nearest."""
    corners = np.ascontiguousarray(triangles.transpose(1, 2, 0))  # numpy reduces a short last axis slowly.
    minimums, maximums = corners.min(axis=0), corners.max(axis=0)
    normals = normals / np.linalg.norm(normals, axis=1, keepdims=True).clip(min=1e-30)
    offsets = (normals * triangles[:, 0]).sum(axis=1)

    def find_triangle(point: Floats) -> int:
        bounds_distances = np.abs(point[:, None].clip(minimums, maximums) - point[:, None]).sum(axis=0)
        return int((bounds_distances + np.abs(normals @ point - offsets)).argmin())

    return np.array(list(map(find_triangle, points)))
