"""Detect the floor and flipped faces, using the positions of objects, lights and the camera."""

from functools import cached_property

import numpy as np

from ...core.arrays import Floats, Mask
from ...geometry.mesh import Geometry, compute_cofactors, transform_points
from ...geometry.topology import label_components, weld_points
from ...geometry.winding import Winding, analyze_winding, compute_backface_solid_angles
from ...scene.traversal import InstanceGroup, SceneGeometry

#: Fraction of the full solid angle. A box with one open side reaches it; a ground plane does not.
_MIN_ENCLOSED_FRACTION = 0.75
#: A flipped patch is not reported if it is under both: an area in m², and a fraction of its mesh.
_NEGLIGIBLE_AREA, _NEGLIGIBLE_FRACTION = 0.02, 1e-4


class FaceOrientationAnalyzer:
    def __init__(self, scene_geometry: SceneGeometry, camera_positions: list[Floats]) -> None:
        """A closed shell around one of `camera_positions` is treated as a room."""
        self._scene_geometry, self._camera_positions = scene_geometry, camera_positions
        self._windings: dict[Geometry, Winding] = {}
        self._consistent_geometries: set[Geometry] = set()

    @cached_property
    def _boxes(self) -> Floats:
        """(instance groups, 2, 3): world bounds of the first instance of each group."""
        indices_by_geometry: dict[Geometry, list[int]] = {}
        for index, instance_group in enumerate(self._scene_geometry.instance_groups):
            indices_by_geometry.setdefault(instance_group.geometry, []).append(index)
        boxes = np.empty((len(self._scene_geometry.instance_groups), 2, 3))
        for geometry, indices in indices_by_geometry.items():
            boxes[indices] = geometry.compute_world_bounds(
                np.array([self._scene_geometry.instance_groups[i].matrices[0] for i in indices])
            )
        return boxes

    @cached_property
    def floor(self) -> InstanceGroup | None:
        """The instance group with the largest footprint, if it is flat and most others are above it."""
        if not self._scene_geometry.instance_groups:
            return None
        sizes = self._boxes[:, 1] - self._boxes[:, 0]
        footprints = sizes[:, 0] * sizes[:, 1]
        # The lowest of the candidates, to exclude a roof.
        floor_index = int(
            np.where(footprints >= 0.8 * footprints.max(), self._boxes[:, 0, 2], np.inf).argmin()
        )
        is_flat = sizes[floor_index, 2] < 0.25 * sizes[floor_index, :2].min()
        is_low = (self._boxes[:, 1, 2] >= self._boxes[floor_index, 0, 2]).mean() > 0.5
        return self._scene_geometry.instance_groups[floor_index] if is_flat and is_low else None

    def find_flipped_triangles(
        self, instance_group: InstanceGroup, geometry: Geometry | None = None
    ) -> tuple[Mask, str]:
        """Return a mask of flipped triangles and the cause. `geometry` overrides the group's geometry."""
        geometry = geometry or instance_group.geometry
        if geometry not in self._windings:
            mesh_winding = self._windings[geometry] = analyze_winding(geometry)
            if not (mesh_winding.inconsistent.any() or mesh_winding.inside_out.any()):
                self._consistent_geometries.add(geometry)
        mesh_winding = self._windings[geometry]
        if (
            geometry in self._consistent_geometries
            and instance_group is not self.floor
            and instance_group not in self._outward_rooms
        ):
            return mesh_winding.inconsistent, ""
        inside_out = self._drop_negligible_patches(geometry, instance_group, mesh_winding.inside_out)
        if inside_out.any() and not self._is_room(geometry, instance_group.matrices[0], inside_out):
            return self._drop_negligible_patches(
                geometry, instance_group, mesh_winding.inconsistent ^ inside_out
            ), "inside out"
        if instance_group in self._outward_rooms:
            fractions = np.bincount(
                mesh_winding.shells,
                _compute_backface_fractions(geometry, instance_group, self._camera_positions[0]),
            )
            if (wall_mask := (fractions > _MIN_ENCLOSED_FRACTION)[mesh_winding.shells]).any():
                return wall_mask, "the room faces outward, away from the camera and the light inside it"
        inconsistent = self._drop_negligible_patches(geometry, instance_group, mesh_winding.inconsistent)
        if instance_group is self.floor and not inconsistent.any() and self._is_facing_down(instance_group):
            return ~mesh_winding.inconsistent, "the floor faces down, away from the objects above it"
        return inconsistent, "the winding is opposite to the rest of the surface"

    def _drop_negligible_patches(
        self, geometry: Geometry, instance_group: InstanceGroup, triangles: Mask
    ) -> Mask:
        """Return `triangles` without the connected patches of negligible area."""
        if not triangles.any():
            return triangles
        areas = (
            geometry.compute_triangle_areas(instance_group.matrices[0])
            * self._scene_geometry.meters_per_unit**2
        )
        patches = label_components(weld_points(geometry.positions)[geometry.triangle_vertices[triangles]])
        min_area = min(_NEGLIGIBLE_AREA, _NEGLIGIBLE_FRACTION * float(areas.sum()))
        significant = triangles.copy()
        significant[triangles] = (np.bincount(patches, areas[triangles]) > min_area)[patches]
        return significant

    @cached_property
    def _light_positions(self) -> list[Floats]:
        return [matrix[:3, 3] for light, _, matrix in self._scene_geometry.lights if light.data.type != "SUN"]

    @cached_property
    def _outward_rooms(self) -> list[InstanceGroup]:
        """Instance groups that enclose the camera and its nearest light with back faces."""
        if not (self._camera_positions and self._light_positions):
            return []
        camera_position = self._camera_positions[0]
        points = np.array(
            [
                camera_position,
                min(
                    self._light_positions,
                    key=lambda position: float(np.linalg.norm(position - camera_position)),
                ),
            ]
        )
        contains_points = ((self._boxes[:, :1] < points) & (points < self._boxes[:, 1:])).all(axis=(1, 2))
        instance_groups = [
            self._scene_geometry.instance_groups[index] for index in np.flatnonzero(contains_points)
        ]
        # Summed over the groups, so that a separate interior mesh cancels the exterior mesh.
        totals = (
            sum(
                _compute_backface_fractions(instance_group.geometry, instance_group, point).sum()
                for instance_group in instance_groups
            )
            for point in points
        )
        return instance_groups if all(total > _MIN_ENCLOSED_FRACTION for total in totals) else []

    def _is_room(self, geometry: Geometry, matrix: Floats, shell: Mask) -> bool:
        """An inward-facing `shell` is intentional if it contains something or lines a hollow object."""
        corners = transform_points(geometry.positions, matrix)[geometry.triangle_vertices]
        minimum, maximum = corners[shell].min(axis=(0, 1)), corners[shell].max(axis=(0, 1))
        other_corners = corners[~shell].reshape(-1, 3)
        if (
            len(other_corners)
            and (other_corners.min(axis=0) < minimum).all()
            and (other_corners.max(axis=0) > maximum).all()
        ):
            return True
        is_smaller = (self._boxes[:, 1] - self._boxes[:, 0] < 0.9 * (maximum - minimum)).any(axis=1)
        inner_corners = other_corners[((other_corners > minimum) & (other_corners < maximum)).all(axis=1)]
        contents = np.vstack(
            [self._boxes[is_smaller].mean(axis=1), *self._light_positions, *self._camera_positions]
        )
        return len(inner_corners) > len(other_corners) / 2 or bool(
            ((contents > minimum) & (contents < maximum)).all(axis=1).any()
        )

    def _is_facing_down(self, floor: InstanceGroup) -> bool:
        matrix = floor.matrices[0]
        # Blender compensates the normals of an object with a negative determinant.
        upward = floor.geometry.area_vectors @ compute_cofactors(matrix)[2] * np.sign(np.linalg.det(matrix))
        height = floor.geometry.compute_world_bounds(floor.matrices[:1])[0, 1, 2]
        return upward.sum() < -0.9 * np.abs(upward).sum() and bool(
            (self._boxes[:, 1, 2] > height + 1e-4).any()
        )


def _compute_backface_fractions(geometry: Geometry, instance_group: InstanceGroup, point: Floats) -> Floats:
    return compute_backface_solid_angles(
        geometry, (np.linalg.pinv(instance_group.matrices[0]) @ (*point, 1))[:3]
    )
