"""Fit the box of box projection to the walls around an object."""

from itertools import product

import bpy
import numpy as np
from mathutils import Matrix, Vector

from ...shaders.graph.roles import get_role
from ..materials.slot_geometry import read_slot_triangles

_RAY_SLOPES = np.linspace(-0.4, 0.4, 5)
_OPEN_SIDE_METERS = 1000
_MAX_SKIPPED_HITS = 16


def get_bounds_center(obj: bpy.types.Object) -> Vector:
    """Return the center of the bounding box of `obj`, in object space."""
    return (Vector(obj.bound_box[0]) + Vector(obj.bound_box[6])) / 2


def compute_slots_center(obj: bpy.types.Object, indices: list[int]) -> Vector:
    """Return the center of the bounds of the faces in the slots `indices`, in object space."""
    if obj.type != "MESH" or len(indices) == len(obj.material_slots):
        return get_bounds_center(obj)
    positions, triangles = read_slot_triangles(obj.data, indices, len(obj.material_slots))
    points = positions[triangles.ravel()]
    return Vector((points.min(axis=0) + points.max(axis=0)) / 2) if len(points) else get_bounds_center(obj)


def fit_projection_box(
    depsgraph: bpy.types.Depsgraph, obj: bpy.types.Object, rotation: float
) -> tuple[Vector, Vector]:
    """Return the center and size of the box around `obj`, rotated by `rotation` radians about Z."""
    return fit_box_around_point(depsgraph, obj.matrix_world @ get_bounds_center(obj), rotation, obj)


def fit_box_around_point(
    depsgraph: bpy.types.Depsgraph, origin: Vector, rotation: float, obj: bpy.types.Object | None = None
) -> tuple[Vector, Vector]:
    """As `fit_projection_box`, for the walls around `origin`. Rays pass through `obj`."""
    rotation_matrix = Matrix.Rotation(rotation, 3, "Z")
    open_side_distance = _OPEN_SIDE_METERS / depsgraph.scene.unit_settings.scale_length
    box_bounds = np.empty((3, 2))
    for axis, (side, sign) in product(range(3), enumerate((-1, 1))):
        directions = np.roll(list(product([sign], _RAY_SLOPES, _RAY_SLOPES)), axis, axis=1)
        rays = (rotation_matrix @ Vector(direction) for direction in directions.tolist())
        hits = (_cast_ray(depsgraph, obj, origin, ray) for ray in rays)
        depths = [
            abs((hit - origin).dot(rotation_matrix.col[axis])) if hit else open_side_distance for hit in hits
        ]
        # The quantile rejects nearer hits on furniture and farther hits through windows.
        box_bounds[axis, side] = sign * np.quantile(depths, 0.7, method="nearest")
    return origin + rotation_matrix @ Vector(box_bounds.mean(axis=1)), Vector(
        box_bounds[:, 1] - box_bounds[:, 0]
    )


def _cast_ray(
    depsgraph: bpy.types.Depsgraph, obj: bpy.types.Object | None, origin: Vector, ray: Vector
) -> Vector | None:
    for _ in range(_MAX_SKIPPED_HITS):
        is_hit, point, _, _, hit_object, _ = depsgraph.scene.ray_cast(depsgraph, origin, ray)
        if not is_hit:
            break
        if hit_object.original != obj and not get_role(hit_object.original) and not hit_object.hide_render:
            return point
        origin = point + ray * 1e-4 * max(1.0, point.length)
    return None
