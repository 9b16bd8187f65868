"""Cast shadow rays that pass through glass and other transparent faces."""

from collections.abc import Collection
from functools import cache

import bpy
import numpy as np

from ...shaders.graph.evaluation import evaluate_constant
from ...shaders.lightmap.bake_materials import is_refractive
from ..blender.cleanup import CleanupStack
from ..scene.lights import list_connected_nodes, read_base_surface
from ..scene.ray_casting import RayCaster, gather_occluders
from ..scene.traversal import InstanceGroup

_MIN_OPAQUE_ALPHA = 0.5


def create_opaque_caster(
    cleanup: CleanupStack, instance_groups: Collection[InstanceGroup]
) -> RayCaster | None:
    """Return a caster without transparent faces, such as a lantern's glass, or None if there are none."""
    is_transparent = cache(_is_transparent)
    if not any(is_transparent(material) for group in instance_groups for material in group.materials):
        return None
    batches = []
    for group in instance_groups:
        triangles = gather_occluders([group])
        if len(triangles) and any(is_transparent_slot := list(map(is_transparent, group.materials))):
            assert group.geometry.triangle_materials is not None
            is_opaque = ~np.take(is_transparent_slot, group.geometry.triangle_materials, mode="clip")
            triangles = triangles[np.tile(is_opaque, len(group.matrices))]
        batches.append(triangles)
    return RayCaster(cleanup, np.concatenate(batches))


def _is_transparent(material: bpy.types.Material | None) -> bool:
    """A material with an alpha texture does not count, as most of its area may be opaque."""
    if not (material and (surface := read_base_surface(material))):
        return False
    max_alpha = max(evaluate_constant(surface.alpha, texture_value=value).max() for value in (0, 1))
    return max_alpha < _MIN_OPAQUE_ALPHA or any(map(is_refractive, list_connected_nodes(material)))
