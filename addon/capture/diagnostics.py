"""Analyze the scene around a viewpoint: the far clip distance, and the cause of a black capture."""

import bpy
import numpy as np
from mathutils import Vector

from ..cube.cubemap import Cubemap
from ..cube.faces import compute_texel_directions
from ..scene.lights import is_emissive
from ..scene.visibility import list_rendered_objects

_BLACK_THRESHOLD = 1e-4


def compute_far_distance(depsgraph: bpy.types.Depsgraph, origin: Vector | bpy.types.Object) -> float:
    """Return an upper bound on the distance from `origin` to the farthest rendered object."""
    position = (
        origin if isinstance(origin, Vector) else origin.evaluated_get(depsgraph).matrix_world.translation
    )
    boxes = [
        (np.array(instance.matrix_world), np.array(instance.object.bound_box)[[0, 6]])
        for instance in depsgraph.object_instances
    ]
    boxes += [
        (np.array(obj.matrix_basis), np.array(obj.bound_box)[[0, 6]])
        for obj in list_rendered_objects(depsgraph)
        if not obj.visible_get(view_layer=depsgraph.view_layer)
    ]
    if not boxes:
        return 0.0
    matrices, corners = (np.array(column) for column in zip(*boxes, strict=True))
    extents = np.einsum("nij,nj->ni", np.abs(matrices[:, :3, :3]), np.abs(corners).max(axis=1))
    distances = np.linalg.norm(np.abs(matrices[:, :3, 3] - position) + extents, axis=1)
    return float(np.nan_to_num(distances, posinf=0).max())


def is_black(cube: Cubemap) -> bool:
    """Return whether `cube` is black, tolerating light leaks in up to 2% of its texels."""
    step = max(1, cube.size // 64)
    return bool(np.mean(cube.faces[:, ::step, ::step, :3].max(axis=-1) < _BLACK_THRESHOLD) > 0.98)


def diagnose_black_capture(cube: Cubemap, depsgraph: bpy.types.Depsgraph, position: Vector) -> str | None:
    """Return why `cube`, captured at `position`, is black, or None if the scene is only dark."""
    directions = compute_texel_directions(3).reshape(-1, 3)
    hits = [depsgraph.scene.ray_cast(depsgraph, position, direction) for direction in directions]
    backface_names = [
        hit[4].name for hit, ray in zip(hits, directions, strict=True) if hit[0] and hit[2].dot(ray) > 0
    ]
    causes = []
    if len(backface_names) > len(hits) / 2:
        causes.append(
            f"the viewpoint is inside '{max(set(backface_names), key=backface_names.count)}', "
            "so move it outside"
        )
    if not _has_light(depsgraph):
        causes.append("the scene has no light, so add a light or a skybox (--sky FILE)")
    if not causes and cube.faces[..., :3].max() < _BLACK_THRESHOLD:
        is_enclosed = all(hit[0] for hit in hits)
        causes.append(
            "the viewpoint is enclosed, and no light enters" if is_enclosed else "no lit object is visible"
        )
    return "; and ".join(causes) or None


def _has_light(depsgraph: bpy.types.Depsgraph) -> bool:
    emitters = {depsgraph.scene.world}
    for instance in depsgraph.object_instances:
        obj = instance.object
        if not obj.hide_render:
            emitters.update(
                [obj.data] if obj.type == "LIGHT" else (slot.material for slot in obj.material_slots)
            )
    return any(map(is_emissive, emitters - {None}))
