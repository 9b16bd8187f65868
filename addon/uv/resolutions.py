"""The resolution at which each object reaches the ideal density."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable

import bpy

from ..blender.accessors import get_lightmap_properties
from ..geometry.mesh import Geometry
from ..geometry.resolution import DEFAULT_RESOLUTION, round_resolution
from ..geometry.uv_validation import UvValidator
from ..scene.traversal import InstanceGroup, SceneGeometry, should_override_resolution
from .allocation import allocate_texels, compute_target_texels
from .settings import CheckSettings


class ResolutionSolver:
    def __init__(self, scene_geometry: SceneGeometry, settings: CheckSettings) -> None:
        self._settings = settings.apply_ideal_density()
        self._allocation = allocate_texels(scene_geometry, self._settings)
        group_counts = Counter(instance_group.owner for instance_group in scene_geometry.instance_groups)
        #: The object whose resolution setting applies to each instance group.
        self.settings_owners = {
            instance_group: _get_settings_owner(instance_group, group_counts[instance_group.owner])
            for instance_group in scene_geometry.instance_groups
        }
        self.groups_by_owner: dict[bpy.types.Object, list[InstanceGroup]] = defaultdict(list)
        for instance_group in scene_geometry.instance_groups:
            if instance_group.receives_lightmap and self._allocation.areas[instance_group].any():
                self.groups_by_owner[self.settings_owners[instance_group]].append(instance_group)

    def get_target_texels(self, instance_group: InstanceGroup) -> float:
        """Return the surface texels of an average instance at the ideal density."""
        return compute_target_texels(self._allocation, instance_group, self._settings.density)

    def compute_ideal_resolution(self, settings_owner: bpy.types.Object) -> int | None:
        """Return None if no instance group of `settings_owner` has lightmap UVs."""
        instance_groups = [
            instance_group
            for instance_group in self.groups_by_owner[settings_owner]
            if instance_group.geometry.uv_area > 0
        ]
        if not instance_groups:
            return None
        required_texels = sum(
            self.get_target_texels(instance_group) * len(instance_group.matrices)
            for instance_group in instance_groups
        )
        return round_resolution(
            math.sqrt(
                required_texels
                / sum(
                    instance_group.geometry.uv_area * len(instance_group.matrices)
                    for instance_group in instance_groups
                )
            )
        )

    def compute_valid_resolution(
        self,
        settings_owner: bpy.types.Object,
        get_validator: Callable[[Geometry], UvValidator],
        settings: CheckSettings,
    ) -> int | None:
        """Return the ideal resolution, raised as far as needed to keep UV padding that is now valid."""
        if not (resolution := self.compute_ideal_resolution(settings_owner)):
            return None
        for instance_group in self.groups_by_owner[settings_owner]:
            stamp = self._allocation.stamps.get(instance_group)
            current_resolution = (
                max(stamp.size)
                if stamp and stamp.size
                else instance_group.get_resolution(settings.resolution or DEFAULT_RESOLUTION)
            )
            resolution = get_validator(instance_group.geometry).find_min_resolution(
                current_resolution, resolution, settings.padding
            )
        return resolution


def _get_settings_owner(instance_group: InstanceGroup, sibling_count: int) -> bpy.types.Object:
    """Return the instancer if it sets a resolution, its source is linked or it has one instance group."""
    instancer = instance_group.instancer
    if not instancer or instancer.library or not should_override_resolution(instancer, instance_group.object):
        return instance_group.object
    uses_instancer = (
        get_lightmap_properties(instancer).resolution or instance_group.object.library or sibling_count == 1
    )
    return instancer if uses_instancer else instance_group.object
