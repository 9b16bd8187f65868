"""Skip the shading inside solids that intersect a mirror, which hide it there from the camera.

That inside is black, yet Cycles would trace each path in it to its last bounce.
"""

from collections import Counter
from functools import cache

import bpy
import numpy as np

from ...shaders.graph.roles import get_role
from ...shaders.mirror.clip import IS_SOLID
from ..blender.cleanup import CleanupStack
from ..geometry.winding import is_solid
from ..scene.lights import is_emissive, is_transmissive, list_connected_nodes
from ..scene.traversal import read_geometry
from .clipping import InstanceBounds, is_opaque
from .passes import ReflectionPass

#: Testing a larger mesh can take longer than the paths that it saves.
_MAX_FACE_COUNT = 20_000


class SolidMarker:
    """Create it before a `Clipper` changes the objects' visibility, and mark before it edits materials."""

    def __init__(self, view_layer: bpy.types.ViewLayer) -> None:
        self._view_layer, self._is_dark_inside = view_layer, cache(_is_dark_inside)
        self._occluders = {
            obj for obj in view_layer.objects if obj.visible_camera and not obj.is_shadow_catcher
        }

    def mark_solids(
        self, cleanup: CleanupStack, reflection_pass: ReflectionPass, bounds: InstanceBounds
    ) -> None:
        """`reflection_pass` must be seen by the scene's camera, not in another mirror."""
        mirror_plane = reflection_pass.mirror_plane
        distances = bounds.boxes @ mirror_plane.plane
        is_candidate = (distances.min(axis=1) < -mirror_plane.thickness) & (distances.max(axis=1) > 0)
        is_candidate &= reflection_pass.reflected_view.find_visible_boxes(bounds.boxes)
        # The camera sees the inside of a solid that it is in, or that its near plane cuts.
        is_candidate &= (bounds.boxes @ reflection_pass.incident_view.compute_frustum_planes()[0] > 0).all(
            axis=1
        )
        instance_counts = Counter(obj for obj, _ in bounds.object_pairs)
        for index in np.flatnonzero(is_candidate):
            obj, instancer = bounds.object_pairs[index]
            if (
                obj == instancer
                and instance_counts[obj] == 1
                and obj not in bounds.unbounded_objects
                and all(map(self._is_dark_inside, bounds.materials[index]))
                and self._is_visible_solid(obj.evaluated_get(bounds.depsgraph))
            ):
                obj[IS_SOLID] = 1.0
                obj.update_tag(refresh={"OBJECT"})
                cleanup.callback(obj.update_tag, refresh={"OBJECT"})
                cleanup.callback(obj.pop, IS_SOLID)

    def _is_visible_solid(self, evaluated: bpy.types.Object) -> bool:
        obj = evaluated.original
        return bool(
            obj in self._occluders
            and not obj.animation_data  # It could turn the object's visibility off.
            and not obj.indirect_only_get(view_layer=self._view_layer)
            and obj.type == "MESH"
            and len(evaluated.data.polygons) <= _MAX_FACE_COUNT
            and (geometry := read_geometry(evaluated, 0))
            and is_solid(geometry)
        )


def _is_dark_inside(material: bpy.types.Material | None) -> bool:
    """An effect such as fog would color the inside, and with it the texels at the solid's outline."""
    if not material:
        return True
    has_effect = any(get_role(node.id_data) for node in list_connected_nodes(material))
    return is_opaque(material) and not (has_effect or is_emissive(material) or is_transmissive(material))
