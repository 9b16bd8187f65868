"""A mirror's plane and outline, read from its geometry."""

from dataclasses import dataclass

import bpy
import numpy as np
from mathutils.geometry import box_fit_2d
from numpy.typing import NDArray

from ...shaders.graph.layers import get_layers
from ...shaders.mirror.surface import ROLE
from ..blender.accessors import MirrorProperties
from ..errors import CubelightError
from ..materials.slot_geometry import read_slot_triangles
from .view import Array

#: The maximum distance of a vertex from the plane, as a fraction of the bounding box diagonal.
_FLATNESS_TOLERANCE = 5e-4
_OUTLINE_SIDE_COUNT = 32


@dataclass(frozen=True, eq=False)
class MirrorPlane:
    """A mirror's plane and bounds, in world space."""

    #: The center of the minimum bounding rectangle.
    center: Array
    #: Rows: the rectangle's two axes, then the front normal.
    axes: Array
    half_size: Array
    #: A tight convex bounding polygon.
    outline: Array
    #: Every vertex is within this distance of the plane.
    thickness: float

    @property
    def normal(self) -> Array:
        return self.axes[2]

    @property
    def plane(self) -> Array:
        """The signed distance of a point is dot(plane, (x, y, z, 1))."""
        return np.append(self.normal, -self.normal @ self.center)


def uses_layer(material: bpy.types.Material | None, layer: bpy.types.NodeTree) -> bool:
    tree = material and material.original.node_tree
    return bool(tree) and any(node.node_tree == layer for node in get_layers(tree, ROLE))


def read_mirror_plane(mirror: MirrorProperties, depsgraph: bpy.types.Depsgraph) -> MirrorPlane:
    """Fit a plane to the evaluated faces that use the materials of `mirror`."""
    obj = mirror.id_data.evaluated_get(depsgraph)
    slots = [
        index for index, slot in enumerate(obj.material_slots) if uses_layer(slot.material, mirror.layer)
    ]
    try:
        triangles = read_slot_triangles(obj.to_mesh(), slots, len(obj.material_slots))
    finally:
        obj.to_mesh_clear()
    matrix = np.array(obj.matrix_world)
    points = triangles[0] @ matrix[:3, :3].T + matrix[:3, 3]
    # A negative scale reverses the winding order, but not the side that Blender shades as the front.
    corners = triangles[1][:, ::-1] if obj.matrix_world.is_negative else triangles[1]
    return _fit_plane(obj.name, points, corners, depsgraph.scene.unit_settings.scale_length)


def _fit_plane(name: str, points: Array, corners: NDArray[np.int32], meters_per_unit: float) -> MirrorPlane:
    first = points[corners[:, 0]]
    area_vectors = np.cross(points[corners[:, 1]] - first, points[corners[:, 2]] - first)
    if not np.abs(area_vectors).sum() > 0:
        raise CubelightError(f"{name} has no faces with nonzero area, which a mirror needs")
    points = points[np.bincount(corners.ravel(), minlength=len(points)) > 0]
    origin = points.mean(axis=0)
    points = points - origin
    normal, tangent, _ = np.linalg.eigh(points.T @ points)[1].T
    distances = points @ normal
    deviation, tolerance = np.ptp(distances) / 2, _FLATNESS_TOLERANCE * np.linalg.norm(np.ptp(points, axis=0))
    rounding_error = 1e-6 * (np.abs(origin).max() + np.abs(points).max())
    if deviation > tolerance + rounding_error:
        raise CubelightError(
            f"{name} is not flat: it is up to {deviation * meters_per_unit:.3g} m off its plane, "
            f"and {tolerance * meters_per_unit:.2g} m "
            "is allowed. Flatten it, or select the faces of one flat side in Edit Mode"
        )
    signed_areas = area_vectors @ normal
    if abs(signed_areas.sum()) < 0.999 * np.abs(signed_areas).sum():
        raise CubelightError(
            f"The faces of {name} point both ways: recalculate its normals, or select one side"
        )
    origin = origin + normal * (distances.max() + distances.min()) / 2
    normal = normal * np.sign(signed_areas.sum())
    return _fit_outline(
        points, origin, np.array([tangent, np.cross(normal, tangent), normal]), deviation + rounding_error
    )


def _fit_outline(points: Array, origin: Array, axes: Array, thickness: float) -> MirrorPlane:
    angles = np.arange(_OUTLINE_SIDE_COUNT) * 2 * np.pi / _OUTLINE_SIDE_COUNT
    directions = np.stack([np.cos(angles), np.sin(angles)], axis=1)
    points_2d = points @ axes[:2].T
    angle = box_fit_2d([points_2d[np.argmax(points_2d @ direction)].tolist() for direction in directions])
    rotation = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    points_2d, axes = points_2d @ rotation.T, np.vstack([rotation @ axes[:2], axes[2]])
    # Each outline vertex is the intersection of two adjacent supporting lines.
    support_distances = np.array([(points_2d @ direction).max() for direction in directions])
    lines = np.stack([directions, np.roll(directions, -1, axis=0)], axis=1)
    outline = np.linalg.solve(
        lines, np.stack([support_distances, np.roll(support_distances, -1)], axis=1)[..., None]
    )[..., 0]
    minimum, maximum = points_2d.min(axis=0), points_2d.max(axis=0)
    center = origin + (minimum + maximum) / 2 @ axes[:2]
    return MirrorPlane(center, axes, (maximum - minimum) / 2, origin + outline @ axes[:2], thickness)
