"""Describe lights and small emissive meshes in one form, from which their direct light can be estimated."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator
from functools import cache
from typing import NamedTuple

import bpy
import numpy as np
from mathutils import Matrix

from ...shaders.graph.evaluation import evaluate_constant
from ..core.arrays import Floats, Indices, sum_components
from ..export.lights import compute_light_power
from ..geometry.charts import sum_by_label
from ..geometry.mesh import compute_lengths, normalize_vectors
from ..geometry.topology import label_instance_parts
from ..scene.lights import get_area_size, get_spot_cosines, is_emissive, read_base_surface
from ..scene.ray_casting import transform_triangles
from ..scene.traversal import InstanceGroup, SceneGeometry
from .emitters.analysis import TexturedEmitter

#: In meters. The light of a larger emitter has little detail.
_MAX_EMITTER_RADIUS = 2.0
#: Of one instance group. This bounds the time and memory of fitting its lamps.
_MAX_EMISSIVE_TRIANGLES = 200_000
#: A patch with less than this fraction of its mesh's peak radiance is omitted: it would join separate lamps.
_MIN_PATCH_FRACTION = 0.03
#: An area lamp with a narrower spread has no estimate.
_MIN_SPREAD = 3.0
_ALL_DIRECTIONS, _FRONT_DIRECTIONS = (-3.0, -2.0), (0.0, 1e-4)


class Lamps(NamedTuple):
    """One row for each lamp, in world space."""

    positions: Floats
    #: (lamps, 3): the lightmap value at a distance of 1, before the next three factors.
    intensities: Floats
    #: (lamps, 3, 3): the intensity in a unit direction is the length of its product with this matrix.
    profiles: Floats
    #: (lamps, 3), and (lamps, 2): the cosines to that axis between which the intensity rises from zero.
    axes: Floats
    cosine_ranges: Floats
    #: (lamps, 3, 3): the rows are the half axes of an ellipsoid with the lamp's extent.
    shapes: Floats
    #: (lamps,): 1 for a mesh, which rays can hit, and 0 for a light.
    is_mesh: Floats


def describe_lamps(
    scene_geometry: SceneGeometry,
    lights: Collection[bpy.types.Object],
    textured_emitters: Iterable[TexturedEmitter] = (),
) -> Lamps | None:
    """Describe the static instances of `lights` and of emissive meshes whose light can be estimated."""
    tables = [
        Lamps(*(np.array([value]) for value in _describe_light(light.data, matrix)))
        for light, is_static, matrix in scene_geometry.lights
        if is_static and light in lights and _can_estimate_light(light)
    ]
    tables += [*_describe_uniform_emitters(scene_geometry), *_describe_textured_emitters(textured_emitters)]
    if not tables:
        return None
    lamps = Lamps(*(np.concatenate(column, dtype=np.float32) for column in zip(*tables, strict=True)))
    radii = compute_lengths(lamps.shapes).max(axis=1) * scene_geometry.meters_per_unit
    is_used = lamps.intensities.any(axis=1) & (radii * lamps.is_mesh <= _MAX_EMITTER_RADIUS)
    return Lamps(*(column[is_used] for column in lamps)) if is_used.any() else None


def _compute_uniform_emission(material: bpy.types.Material | None) -> Floats:
    """Return the RGB radiance of `material`, in which a texture counts as black."""
    surface = material and is_emissive(material) and read_base_surface(material)
    return evaluate_constant((surface and surface.emission) or 0.0, texture_value=0).clip(min=0)


def _can_estimate_light(obj: bpy.types.Object) -> bool:
    light = obj.data
    is_wide = getattr(light, "spread", np.pi) >= _MIN_SPREAD
    return light.type != "SUN" and light.use_shadow and is_wide and obj.visible_diffuse


def _describe_light(light: bpy.types.Light, matrix: Floats) -> tuple[object, ...]:
    """Return a row of `Lamps`."""
    position, axis = matrix[:3, 3], normalize_vectors(-matrix[:3, 2])
    intensity = compute_light_power(light, Matrix(matrix.tolist())) / (4 * np.pi**2)
    if light.type == "AREA":
        width, height = get_area_size(light)
        shape = matrix[:3, :3].T * [[width], [height], [0]] / np.sqrt(np.pi)
        return position, 4 * intensity, np.outer(axis, axis), axis, _FRONT_DIRECTIONS, shape, 0
    cosine_range = _ALL_DIRECTIONS
    if light.type == "SPOT":
        outer, inner = get_spot_cosines(light)
        cosine_range = (outer, max(inner, outer + 1e-4))
    return position, intensity, np.eye(3), axis, cosine_range, np.eye(3) * light.shadow_soft_size, 0


def _describe_uniform_emitters(scene_geometry: SceneGeometry) -> Iterator[Lamps]:
    get_radiance = cache(_compute_uniform_emission)
    for group in scene_geometry.instance_groups:
        radiances = list(map(get_radiance, group.materials))
        if any(map(np.any, radiances)):
            geometry = group.geometry
            assert geometry.triangle_materials is not None
            colors = np.take(radiances, geometry.triangle_materials, axis=0, mode="clip")
            rows = np.flatnonzero(colors.any(axis=1) & (geometry.areas > 0))
            yield from _describe_parts(
                [group], geometry.positions[geometry.triangle_vertices[rows]], colors[rows]
            )


def _describe_textured_emitters(emitters: Iterable[TexturedEmitter]) -> Iterator[Lamps]:
    for emitter in emitters:
        radiances = emitter.patches.radiances
        brightness = sum_components(radiances)
        # The estimate of a lamp that is flush with a surface adds error.
        rows = np.flatnonzero(
            (brightness > _MIN_PATCH_FRACTION * brightness.max()) & ~emitter.has_hidden_back
        )
        yield from _describe_parts(
            emitter.mesh.instance_groups, emitter.compute_positions()[rows], radiances[rows]
        )


def _describe_parts(groups: Iterable[InstanceGroup], corners: Floats, radiances: Floats) -> Iterator[Lamps]:
    """Yield a lamp for each connected part of the (triangles, 3, 3) `corners`, for each instance."""
    for group in filter(_is_direct_source, groups):
        if 0 < len(corners) * len(group.matrices) <= _MAX_EMISSIVE_TRIANGLES:
            triangles = transform_triangles(corners.astype(np.float64), group.matrices)
            labels = label_instance_parts(corners, len(group.matrices))
            yield _fit_lamps(triangles, np.tile(radiances, (len(group.matrices), 1)), labels)


def _is_direct_source(group: InstanceGroup) -> bool:
    role = group.bake_role
    return group.static and not (role.is_collision or role.lod_level) and group.object.visible_diffuse


def _fit_lamps(triangles: Floats, radiances: Floats, labels: Indices) -> Lamps:
    """Return one lamp for the (n, 3, 3) `triangles` of each label, which emit (n, 3) `radiances`."""
    area_vectors = np.cross(*np.diff(triangles, axis=1).swapaxes(0, 1)) / 2
    areas, normals = compute_lengths(area_vectors), normalize_vectors(area_vectors)
    total_areas = np.bincount(labels, areas)

    def average_values(values: Floats) -> Floats:
        totals = sum_by_label(labels, values.reshape(len(areas), -1) * areas[:, None])
        return (totals / np.maximum(total_areas, 1e-30)[:, None]).reshape(-1, *values.shape[1:])

    centers = average_values(triangles.mean(axis=1))
    points = triangles - centers[labels, None]
    points = np.concatenate([points, points.sum(axis=1, keepdims=True)], axis=1)
    # A disc's radius is twice its standard deviation.
    shapes = 2 * _compute_square_roots(average_values(points.swapaxes(1, 2) @ points / 12))
    # The projected area is exact for a plane and for a sphere.
    flatness = compute_lengths(average_values(normals))
    projected_areas = total_areas * np.sqrt(3 + 13 * flatness**2) / 4
    return Lamps(
        centers,
        average_values(radiances) * projected_areas[:, None] / np.pi,
        _compute_square_roots(average_values(normals[:, :, None] * normals[:, None])),
        np.zeros_like(centers),
        np.tile(_ALL_DIRECTIONS, (len(centers), 1)),
        shapes,
        np.ones(len(centers)),
    )


def _compute_square_roots(matrices: Floats) -> Floats:
    """Return for each of the symmetric (n, 3, 3) `matrices` its eigenvectors as rows, times their roots."""
    eigenvalues, eigenvectors = np.linalg.eigh(matrices)
    return np.sqrt(eigenvalues.clip(min=0))[..., None] * eigenvectors.swapaxes(1, 2)
