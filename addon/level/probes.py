"""Write a level's reflection probes, and place one in a level that has none."""

import bpy
import numpy as np
from mathutils import Vector

from ..blender.cleanup import CleanupStack
from ..core.arrays import Floats
from ..light_volume.harmonics import create_sphere_directions
from ..reflections.projection_box import fit_box_around_point
from ..scene.ray_casting import RayCaster, gather_occluders
from ..scene.traversal import SceneGeometry
from .description import Bounds, Box, Panorama, ReflectionProbe
from .space import LevelSpace, to_vector

_EYE_HEIGHT_METERS, _CLEARANCE_METERS, _MAX_SIGHT_METERS = 1.7, 0.5, 15.0
_CANDIDATE_COUNT, _RAY_COUNT = 96, 64
#: A side is open if its wall would be this far outside the level's bounds.
_OPEN_MARGIN_METERS = 0.01


def choose_probe_position(scene: bpy.types.Scene, scene_geometry: SceneGeometry) -> Vector:
    """Return the point at eye height above a floor that sees most of the level, and the camera."""
    groups = [
        group
        for group in scene_geometry.instance_groups
        if group.static and not (group.bake_role.is_collision or group.bake_role.lod_level)
    ]
    triangles, eye_height = gather_occluders(groups), _EYE_HEIGHT_METERS / scene_geometry.meters_per_unit
    camera_position = np.array(scene.camera.matrix_world.translation) if scene.camera else None
    candidates = _sample_floor_points(triangles) + np.array([0, 0, eye_height])
    if len(triangles):
        candidates = np.vstack([candidates, (triangles.min(axis=(0, 1)) + triangles.max(axis=(0, 1))) / 2])
    if camera_position is not None or not len(candidates):
        candidates = np.vstack(
            [candidates, (0, 0, eye_height) if camera_position is None else camera_position]
        )
    directions = np.tile(create_sphere_directions(_RAY_COUNT), (len(candidates), 1))
    with CleanupStack() as cleanup:
        caster = RayCaster(cleanup, triangles)
        hits = caster.cast_rays(candidates.repeat(_RAY_COUNT, axis=0), directions * caster.ray_length)
        meters = (hits.fractions * caster.ray_length * scene_geometry.meters_per_unit).reshape(-1, _RAY_COUNT)
        is_front = ((hits.normals * directions).sum(axis=1) < 0).reshape(meters.shape)
        is_back, camera_weights = np.isfinite(meters) & ~is_front, np.ones(len(candidates))
        if camera_position is not None:
            is_in_sight = np.isinf(caster.cast_rays(candidates, camera_position - candidates).fractions)
            distances = np.linalg.norm(camera_position - candidates, axis=1) * scene_geometry.meters_per_unit
            camera_weights = np.where(is_in_sight, 4, 1) / (1 + distances / _MAX_SIGHT_METERS)
    # The geometric mean of the distances is largest in the middle of a large room.
    logarithms = np.log(meters.clip(1e-3, _MAX_SIGHT_METERS))
    scores = np.exp((logarithms * is_front).sum(axis=1) / is_front.sum(axis=1).clip(min=1))
    scores *= (is_front.mean(axis=1) + 1e-3) * (1 - is_back.mean(axis=1)) ** 4 * camera_weights
    scores *= np.minimum(meters.min(axis=1) / _CLEARANCE_METERS, 1)
    return Vector(candidates[scores.argmax()])


def _sample_floor_points(triangles: Floats) -> Floats:
    """Return points on upward `triangles`. The square root of the area keeps a backdrop from taking all."""
    area_vectors = np.cross(triangles[:, 1] - triangles[:, 0], triangles[:, 2] - triangles[:, 0])
    is_floor = area_vectors[:, 2] > 0.8 * np.linalg.norm(area_vectors, axis=1)
    if not is_floor.any():
        return np.empty((0, 3))
    weights, generator = np.sqrt(area_vectors[is_floor, 2].astype(np.float64)), np.random.default_rng(0)
    floors = generator.choice(triangles[is_floor], _CANDIDATE_COUNT, p=weights / weights.sum())
    return np.einsum("nk,nkc->nc", generator.dirichlet(np.ones(3), _CANDIDATE_COUNT), floors)


def describe_probe(
    name: str,
    position: Vector,
    panorama: Panorama,
    depsgraph: bpy.types.Depsgraph,
    bounds: Bounds,
    space: LevelSpace,
) -> ReflectionProbe:
    walls, point = (
        space.convert_box(*fit_box_around_point(depsgraph, position, 0.0)),
        space.convert_point(position),
    )
    half_size = np.divide(walls.size, 2)
    limits = np.array([walls.center - half_size, walls.center + half_size])
    # An open side ends at the level's bounds, which must hold the probe.
    lowest = np.minimum(bounds.minimum, np.subtract(point, _CLEARANCE_METERS))
    highest = np.maximum(bounds.maximum, np.add(point, _CLEARANCE_METERS))
    clipped = limits.clip(lowest, highest)
    box = Box(to_vector(clipped.mean(axis=0)), to_vector(clipped[1] - clipped[0]))
    return ReflectionProbe(
        name, point, panorama, box, bool(np.abs(clipped - limits).max() < _OPEN_MARGIN_METERS)
    )
