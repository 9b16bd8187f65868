"""Find a position for a new probe. The 3D cursor is often on a surface, where a capture is half black."""

from typing import NamedTuple

import bpy
from mathutils import Vector

from ...shaders.graph.roles import Role, get_role

#: In meters: the distance at which a position counts as on a surface, and the distance to move it away.
_CONTACT_DISTANCE, _CLEARANCE = 0.05, 1.5
_MAX_SKIPPED_HITS = 8
_UP = Vector((0, 0, 1))
_DIRECTIONS = [Vector(axis) * sign for axis in ((0, 0, 1), (1, 0, 0), (0, 1, 0)) for sign in (-1, 1)]


class _Hit(NamedTuple):
    position: Vector
    is_front_face: bool


def find_free_position(
    depsgraph: bpy.types.Depsgraph, position: Vector, *, leave_solid: bool = True
) -> Vector:
    """Return `position`, moved away from the surfaces that it touches.

    With `leave_solid`, it first moves up out of a low solid that contains it.
    """
    contact_distance, clearance = (
        meters / depsgraph.scene.unit_settings.scale_length for meters in (_CONTACT_DISTANCE, _CLEARANCE)
    )
    if leave_solid and (hit := _cast_ray(depsgraph, position, _UP, clearance)) and not hit.is_front_face:
        position = hit.position
    for direction in _DIRECTIONS:
        hit = _cast_ray(depsgraph, position - direction * contact_distance, direction, 2 * contact_distance)
        if hit and hit.is_front_face:
            origin = hit.position - direction * contact_distance
            opposite_hit = _cast_ray(depsgraph, origin, -direction, 2 * clearance)
            if opposite_hit:
                position = (hit.position + opposite_hit.position) / 2
            else:
                position = hit.position - direction * clearance
    return position


def _cast_ray(
    depsgraph: bpy.types.Depsgraph, origin: Vector, direction: Vector, length: float
) -> _Hit | None:
    """Return the first hit on anything but a fog volume."""
    for _ in range(_MAX_SKIPPED_HITS):
        is_hit, position, normal, _, obj, _ = depsgraph.scene.ray_cast(
            depsgraph, origin, direction, distance=length
        )
        if not is_hit:
            break
        if get_role(obj) != Role.FOG_VOLUME:
            return _Hit(position, normal.dot(direction) < 0)
        step = (position - origin).length + 1e-3 * length
        origin, length = origin + direction * step, max(length - step, 0)
    return None
