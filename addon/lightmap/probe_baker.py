"""Trace all light probes of a scene together.

Each probe is one tiny triangle for each of `PROBE_NORMALS`, and each triangle is one texel of a bake proxy.
"""

import math
from collections.abc import Sequence
from dataclasses import replace

import bpy
import numpy as np

from ..blender.accessors import get_light_volume_properties
from ..blender.cleanup import CleanupStack
from ..blender.color_management import convert_to_rec709
from ..core.arrays import Floats
from ..geometry.mesh import normalize_vectors
from ..jobs import Job, Step, scale_progress
from ..light_volume.fitting import compute_level_bounds, fit_level_grid
from ..light_volume.grid import GridLayout, ProbeGrid
from ..light_volume.harmonics import create_fit_matrix
from ..light_volume.reconstruction import PROBE_NORMALS, reconstruct_grid
from ..light_volume.settings import MAX_PROBE_COUNT
from ..light_volume.validity import analyze_occlusion
from ..light_volume.volumes import collect_volume_layouts, compute_volume_layout, list_light_volumes
from ..scene.lights import is_emissive
from ..scene.motion import get_mobility
from ..scene.ray_casting import RayCaster, gather_occluders
from ..scene.traversal import SceneGeometry
from ..uv.allocation import TYPICAL_UV_AREA, allocate_texels, measure_level_size
from ..uv.properties import get_check_settings
from ..uv.quality import LevelSize
from .bake_scene import select_lod
from .baker import BakeProxy, CyclesBaker
from .coverage import UNIT_TRIANGLE, ReceiverMesh
from .emitters.analysis import TexturedEmitter
from .light_linking import exclude_receiver
from .settings import BakeSettings

#: The level's grid gets a probe for this many lightmap texels, so its cost is a fixed share of the bake's.
_TEXELS_PER_PROBE = 160
#: A coarser grid misses the gradients of a room by over 10%. A draft has few samples, and must stay quick.
_MIN_PROBE_COUNT, _MIN_DRAFT_PROBE_COUNT, _DRAFT_SAMPLE_LIMIT = 343, 64, 48
#: Paths for each normal: this fraction of a texel's, within the limits.
_SAMPLE_FRACTION, _MIN_SAMPLE_COUNT, _MAX_SAMPLE_COUNT = 0.4, 8, 128
#: A triangle's radius, relative to the smallest cell and, for float32 rounding, to its coordinates.
_RADIUS_PER_CELL, _RADIUS_PER_COORDINATE = 5e-4, 2e-5
#: One more probe sees the unoccluded sky. Its height above the level, relative to the level's size.
_SKY_PROBE_DISTANCE = 100
#: The share of the tracing time before the pass for direct light.
_INDIRECT_FRACTION = 0.7


def bake_probe_grids(
    scene: bpy.types.Scene,
    view_layer: bpy.types.ViewLayer,
    scene_geometry: SceneGeometry,
    settings: BakeSettings,
    emitters: Sequence[TexturedEmitter],
) -> Job[list[ProbeGrid]]:
    """Return the level's grid and those of the light volumes. None if they are off, or in the `ao` mode."""
    if not _has_probes(scene, settings):
        return []
    yield Step("Placing light probes", 0.0)
    volume_layouts = collect_volume_layouts(scene, view_layer)
    allocation = allocate_texels(scene_geometry, get_check_settings(scene))
    texel_count = sum(
        float(sizes.prod(axis=1).sum())
        for group, sizes in allocation.sizes.items()
        if group.receives_lightmap
    )
    level_size = measure_level_size(scene_geometry.instance_groups)
    probe_budget, sample_count = _plan_probes(scene, settings, texel_count, level_size, volume_layouts)
    lamp_positions = np.reshape(
        [
            matrix[:3, 3]
            for light, static, matrix in scene_geometry.lights
            if static and light.data.type != "SUN"
        ],
        (-1, 3),
    )
    with CleanupStack() as cleanup:
        settings = replace(settings, samples=sample_count, directional=False)
        baker = CyclesBaker(cleanup, scene, view_layer, scene_geometry, settings, emitters)
        with CleanupStack() as ray_cleanup:
            occluders = gather_occluders(select_lod(cleanup, scene_geometry, 0))
            bounds = compute_level_bounds(scene_geometry, occluders)
            layouts = [fit_level_grid(bounds, probe_budget), *volume_layouts]
            caster = RayCaster(ray_cleanup, occluders)
            del occluders
            occlusions = [analyze_occlusion(layout, caster.cast_rays, lamp_positions) for layout in layouts]
        positions = np.concatenate([occlusion.positions.reshape(-1, 3) for occlusion in occlusions])
        sky_position = bounds[1] + (0, 0, _SKY_PROBE_DISTANCE * np.ptp(bounds, axis=0).max())
        positions = np.append(positions, [sky_position], axis=0)
        receiver = _create_receiver(positions, min(float(layout.spacing.min()) for layout in layouts))
        proxy = BakeProxy(cleanup, baker.render_scene, receiver)
        lights = yield from scale_progress(_trace_probes(baker, proxy, scene_geometry, settings), 0.1, 0.95)
    yield Step("Filling light probes", 0.95)
    starts = np.cumsum([layout.probe_count for layout in layouts], dtype=int)
    indirect, direct = (
        np.split(convert_to_rec709(light).reshape(len(positions), -1, 3), starts) for light in lights
    )
    level_grid, *other_grids = (
        reconstruct_grid(layout, occlusions[index], indirect[index], direct[index], has_roof_layer=index == 0)
        for index, layout in enumerate(layouts)
    )
    return [replace(level_grid, sky=create_fit_matrix(PROBE_NORMALS) @ indirect[-1][0]), *other_grids]


def estimate_probe_paths(
    scene: bpy.types.Scene,
    view_layer: bpy.types.ViewLayer,
    settings: BakeSettings,
    texel_count: float,
    level_size: LevelSize,
) -> float:
    """Return the time of `bake_probe_grids` in paths, for a level whose cells have `texel_count`."""
    if not _has_probes(scene, settings):
        return 0
    layouts = [compute_volume_layout(volume, scene) for volume in list_light_volumes(view_layer)]
    probe_count, sample_count = _plan_probes(scene, settings, texel_count, level_size, layouts)
    probe_count += sum(layout.probe_count for layout in layouts)
    return probe_count * len(PROBE_NORMALS) * sample_count / _INDIRECT_FRACTION


def _has_probes(scene: bpy.types.Scene, settings: BakeSettings) -> bool:
    return get_light_volume_properties(scene).light_volumes and settings.mode != "ao"


def _plan_probes(
    scene: bpy.types.Scene,
    settings: BakeSettings,
    texel_count: float,
    level_size: LevelSize,
    volume_layouts: list[GridLayout],
) -> tuple[int, int]:
    """Return the probe budget of the level's grid, and the paths for each normal."""
    explicit_budget, budget = get_light_volume_properties(scene).probe_budget, texel_count / _TEXELS_PER_PROBE
    texel_sample_count = settings.get_sample_count(TYPICAL_UV_AREA * texel_count, level_size)
    sample_count = _SAMPLE_FRACTION * texel_sample_count
    min_probe_count = _MIN_DRAFT_PROBE_COUNT if texel_sample_count < _DRAFT_SAMPLE_LIMIT else _MIN_PROBE_COUNT
    # Where one of the two is raised to its minimum, the other is lowered, so that the cost stays.
    probe_count = max(budget * min(sample_count / _MIN_SAMPLE_COUNT, 1), min_probe_count)
    if not (explicit_budget or volume_layouts):
        sample_count *= min(budget / min_probe_count, 1)
    return (
        explicit_budget or int(min(probe_count, MAX_PROBE_COUNT)),
        min(max(round(sample_count), _MIN_SAMPLE_COUNT), _MAX_SAMPLE_COUNT),
    )


def _create_receiver(positions: Floats, min_spacing: float) -> ReceiverMesh:
    tangents = normalize_vectors(np.cross(PROBE_NORMALS, (0, 0, 1)))
    corners = UNIT_TRIANGLE @ np.stack([tangents, np.cross(PROBE_NORMALS, tangents)], axis=1)
    radii = np.maximum(_RADIUS_PER_CELL * min_spacing, _RADIUS_PER_COORDINATE * np.abs(positions).max(axis=1))
    triangles = (positions[:, None, None] + corners * radii[:, None, None, None]).reshape(-1, 3, 3)
    texels, size = np.arange(len(triangles)), math.isqrt(len(triangles) - 1) + 1
    centers = np.stack(np.divmod(texels, size)[::-1], axis=1) + 0.5
    return ReceiverMesh(triangles, None, centers[:, None] + 0.45 * UNIT_TRIANGLE, size, size, texels)


def _trace_probes(
    baker: CyclesBaker, proxy: BakeProxy, scene_geometry: SceneGeometry, settings: BakeSettings
) -> Job[tuple[Floats, Floats]]:
    """Return all light but the lamps' direct light, then the direct light of the static lamps."""
    label, scene = "Tracing light probes", baker.render_scene.scene
    mobilities = {light: get_mobility(light, static) for light, static, _ in scene_geometry.lights if static}
    with CleanupStack() as cleanup:
        yield from scale_progress(baker.balance_light_sampling(cleanup, proxy, label), 0, 0)
        with CleanupStack() as pass_cleanup:
            exclude_receiver(pass_cleanup, proxy.object, mobilities)
            tracing = baker.trace_samples(proxy, settings.samples, label)
            indirect = yield from scale_progress(tracing, 0, _INDIRECT_FRACTION)
        if settings.mode != "full" or "STATIC" not in mobilities.values():
            return indirect, np.zeros_like(indirect)
        emissive_materials = set(filter(is_emissive, scene_geometry.list_materials()))
        excluded = {
            group.object
            for group in scene_geometry.instance_groups
            if emissive_materials.intersection(group.materials)
        }
        excluded |= {light for light, mobility in mobilities.items() if mobility != "STATIC"}
        exclude_receiver(cleanup, proxy.object, excluded)
        scene.world, scene.cycles.max_bounces = None, 0
        tracing = baker.trace_samples(proxy, settings.samples, label)
        return indirect, (yield from scale_progress(tracing, _INDIRECT_FRACTION, 1))
