"""EEVEE's requirements for a live mirror: a plane probe parented to it, and ray tracing."""

from collections.abc import Sequence

import bpy
import numpy as np
from mathutils import Matrix

from ...shaders.graph.roles import Role, set_role
from ..materials.overrides import RECORD_KEY, Setting, add_overrides, remove_overrides
from ..materials.slot_geometry import read_slot_triangles
from ..scene.object_links import ObjectLinks
from .plane import MirrorPlane

ROLE = Role.MIRROR_PROBE
SCENE_SETTINGS: dict[str, Setting] = {
    "eevee.use_raytracing": True,
    "eevee.ray_tracing_method": "SCREEN",
    "eevee.ray_tracing_options.resolution_scale": "1",
    "eevee.ray_tracing_options.screen_trace_quality": 1.0,
}
#: The probe is larger than the mirror, as its influence ends at its edge.
_SIZE_FACTOR = 1.02
_DEFORM_MODIFIER_TYPES = {"ARMATURE", "HOOK", "LATTICE", "MESH_DEFORM", "SURFACE_DEFORM"}
#: In frame widths. EEVEE ray-marches an orthographic camera's whole clip range, and overshoots in a long one.
_MAX_ORTHO_DEPTH = 10


def create_probe(obj: bpy.types.Object) -> bpy.types.Object:
    name = f"{obj.name} Mirror Probe"
    data = set_role(bpy.data.lightprobes.new(name, "PLANE"), ROLE)
    data.show_influence = False
    probe = set_role(bpy.data.objects.new(name, data), ROLE)
    probe.parent, probe.hide_select = obj, True
    return probe


def attach_to_vertices(probe: bpy.types.Object, slot_indices: list[int]) -> None:
    """Parent `probe` to a triangle of `slot_indices` if bones or shape keys can deform the mesh."""
    obj = probe.parent
    if obj.type != "MESH" or not (
        obj.data.shape_keys or any(modifier.type in _DEFORM_MODIFIER_TYPES for modifier in obj.modifiers)
    ):
        return
    corners = read_slot_triangles(obj.data, slot_indices, len(obj.material_slots))[1]
    if len(corners) and probe.parent_type != "VERTEX_3":
        probe.parent_type, probe.parent_vertices = "VERTEX_3", corners[0].tolist()


def link_probe(probe: bpy.types.Object, links: ObjectLinks, scene: bpy.types.Scene) -> None:
    """Link `probe` to exactly the collections of its parent, except reflection lists."""
    links.set_collections(probe, links.get_editable_collections(probe.parent, scene))


def is_skewed(probe: bpy.types.Object) -> bool:
    """Return whether a nonuniform parent scale has sheared the normal of `probe`."""
    x, y, z = probe.matrix_world.to_3x3().normalized().col
    return max(abs(x @ z), abs(y @ z)) > 1e-4


def fit_probe(probe: bpy.types.Object, mirror_plane: MirrorPlane, depsgraph: bpy.types.Depsgraph) -> None:
    """Align `probe` with `mirror_plane`. Write nothing if it is already aligned."""
    half_size = mirror_plane.half_size * _SIZE_FACTOR
    # The probe renders `clip_start` behind itself, so offset it enough to exclude the mirror's back face.
    tolerance = 1e-5 * half_size.max()
    normal_offset = mirror_plane.thickness + 2 * tolerance
    world_matrix = np.eye(4)
    world_matrix[:3, :3] = mirror_plane.axes.T * (*half_size, half_size.min() / 4)
    world_matrix[:3, 3] = mirror_plane.center + normal_offset * mirror_plane.normal
    parent_matrix = probe.parent.evaluated_get(depsgraph).matrix_world
    if probe.parent_type == "VERTEX_3":
        evaluated = probe.evaluated_get(depsgraph)
        if not evaluated.is_evaluated or evaluated.parent_type != "VERTEX_3":
            return  # The probe's evaluation triggers the handler again.
        parent_matrix = (
            evaluated.matrix_world
            @ (evaluated.matrix_parent_inverse @ evaluated.matrix_basis).inverted_safe()
        )
    # `matrix_parent_inverse` can store the shear that cancels a nonuniform parent scale.
    parent_inverse = parent_matrix.inverted_safe() @ Matrix(world_matrix.tolist())
    if not _is_same_rectangle(probe.matrix_parent_inverse, parent_inverse):
        probe.matrix_parent_inverse, probe.matrix_basis = parent_inverse, Matrix()
        probe.data.clip_start = tolerance
        probe.data.influence_distance = 4 * normal_offset + 2e-3 * half_size.max()


def _is_same_rectangle(old: Matrix, new: Matrix) -> bool:
    """Compare the rectangles of `old` and `new`, ignoring the order and sign of their in-plane axes."""
    old_rows, new_rows = np.array(old)[:3], np.array(new)[:3]
    size = np.abs(new_rows[:, :2]).max()
    spans = [matrix[:, :2] @ matrix[:, :2].T / size for matrix in (old_rows, new_rows)]
    return np.allclose(spans[0], spans[1], atol=1e-4 * size) and np.allclose(
        old_rows[:, 2:], new_rows[:, 2:], atol=1e-5 * size
    )


def remove_probes(probes: Sequence[bpy.types.Object]) -> None:
    probe_data = {probe.data for probe in probes}
    bpy.data.batch_remove(probes)
    bpy.data.batch_remove([data for data in probe_data if not data.users])


def is_ray_tracing_enabled(scene: bpy.types.Scene) -> bool:
    return scene.eevee.use_raytracing and scene.eevee.ray_tracing_method == "SCREEN"


def find_recommended_clip_end(scene: bpy.types.Scene) -> float | None:
    """Return a lower `clip_end` if that of the scene's camera makes EEVEE smear live reflections."""
    camera_data = scene.camera and scene.camera.data
    if scene.render.engine == "CYCLES" or getattr(camera_data, "type", None) != "ORTHO":
        return None
    return limit if camera_data.clip_end > (limit := _MAX_ORTHO_DEPTH * camera_data.ortho_scale) else None


def has_scene_overrides(scene: bpy.types.Scene) -> bool:
    return not SCENE_SETTINGS.keys().isdisjoint(scene.get(RECORD_KEY, {}).keys())


def enable_ray_tracing(scene: bpy.types.Scene) -> None:
    add_overrides(scene, SCENE_SETTINGS)


def restore_scene(scene: bpy.types.Scene) -> None:
    """Restore those `SCENE_SETTINGS` that the user has not changed since `enable_ray_tracing`."""
    remove_overrides(scene, SCENE_SETTINGS)
