"""The stages of a bake after packing: validate, trace, denoise, dilate and stitch."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import groupby

import bpy
import numpy as np

from ..blender.cleanup import CleanupStack
from ..core.arrays import Floats, Indices, Mask, put_rows, sum_components
from ..jobs import Job, Step, scale_progress
from ..scene.ray_casting import RayCaster, gather_occluders
from ..scene.traversal import SceneGeometry
from .atlas_tracing import trace_light
from .bake_scene import select_lod
from .baker import BakeProxy, CyclesBaker
from .compaction import compact_charts
from .coverage import PADDING_RING_COUNT, Coverage, compute_coverage, create_receiver_mesh
from .denoising import denoise_samples
from .dilation import dilate_charts, fill_push_pull
from .direction import (
    count_texel_paths,
    create_direction_map,
    filter_luminances,
    fit_directions,
    get_tilted_path_count,
)
from .emitters.analysis import TexturedEmitter
from .light_linking import LightLinks, apply_light_links
from .lod_batches import LodBatch
from .opaque_caster import create_opaque_caster
from .sample_graph import SampleGraph
from .seams import find_seams, split_texels
from .settings import BakeSettings
from .stitching import stitch_texels
from .texel_occlusion import analyze_occlusion
from .texel_validity import (
    fill_invalid_charts,
    find_invalid_samples,
    remove_light_leaks,
)
from .triangles import AtlasTriangles

#: The time of the stages before and after tracing, in paths per texel.
_VALIDATION_COST, _DENOISING_COST = 1, 2
#: Light with a larger relative variance is blurred before it guides the filtering of directions.
_MAX_GUIDE_VARIANCE = 0.03


@dataclass(frozen=True)
class AtlasInput:
    surface: AtlasTriangles
    width: int
    height: int
    #: Shared by all the instances in the atlas.
    links: LightLinks
    lod_level: int
    lod_batch: LodBatch
    #: Whether `surface` is the reversed faces of sheets.
    is_back: bool = False


def bake_atlases(
    scene: bpy.types.Scene,
    view_layer: bpy.types.ViewLayer,
    scene_geometry: SceneGeometry,
    atlases: Sequence[AtlasInput],
    settings: BakeSettings,
    emitters: Sequence[TexturedEmitter],
    on_atlas: Callable[[int, Floats, Indices], None],
) -> Job[str]:
    """Call `on_atlas` with each index, its texels (bottom row first) and their charts. Return the device.

    Three channels are linear light: multiplied by a surface's albedo, it is the surface's diffuse radiance.
    In a directional bake, four more are the direction map.
    """
    groups: dict[tuple[int, LightLinks, bool], list[int]] = {}
    for index, atlas in enumerate(atlases):
        groups.setdefault((atlas.lod_level, atlas.links, atlas.is_back), []).append(index)
    costs = [1 + atlas.surface.compute_texel_area() for atlas in atlases]
    progress = 0.0
    with CleanupStack() as cleanup:
        yield Step("Preparing the scene", 0.0)
        baker = CyclesBaker(cleanup, scene, view_layer, scene_geometry, settings, emitters)
        yield from scale_progress(baker.add_sky_sun(), 0, 0)
        directory = cleanup.create_temp_directory()
        for (lod_level, _, is_back), indices in groups.items():
            members = [atlases[index] for index in indices]
            shapes = [(atlas.height, atlas.width) for atlas in members]
            seams = find_seams([atlas.surface for atlas in members], shapes)
            seam_texels = split_texels(seams, shapes)
            seam_rows = []
            all_rows = zip(indices, members, seam_texels, strict=True)
            for lod_batch, rows in groupby(all_rows, lambda row: row[1].lod_batch):
                with CleanupStack() as group_cleanup:
                    visible_groups = select_lod(group_cleanup, scene_geometry, lod_level, lod_batch)
                    occluders = gather_occluders(visible_groups)
                    if is_back:  # Otherwise a fold of a sheet would count as the inside of a solid.
                        backs = [atlas.surface.compute_offset_positions() for atlas in members]
                        occluders = np.concatenate([occluders, *backs], dtype=np.float32)
                    caster = shadow_caster = RayCaster(group_cleanup, occluders)
                    del occluders
                    if settings.denoise and baker.lamps:
                        shadow_caster = create_opaque_caster(group_cleanup, visible_groups) or caster
                    for index, atlas, texels in rows:
                        start, progress = progress, progress + costs[index] / sum(costs)
                        prefix = f"Atlas {index + 1} of {len(atlases)}: " if len(atlases) > 1 else ""
                        job = _bake_atlas(baker, caster, shadow_caster, atlas, settings)
                        light, chart_ids, *masks = yield from scale_progress(job, start, progress, prefix)
                        seam_rows.append(
                            [light.reshape(chart_ids.size, -1)[texels], *(mask[texels] for mask in masks)]
                        )
                        # Only one atlas is in memory at a time.
                        np.savez(directory / f"{index}.npz", light=light, chart_ids=chart_ids)

            yield Step("Stitching seams", progress)
            values, traced_mask, occluded_mask = map(np.concatenate, zip(*seam_rows, strict=True))
            stitch_texels(seams, values, traced_mask, occluded_mask)
            bounds = np.cumsum(list(map(len, seam_texels)))[:-1]
            for index, texels, stitched in zip(indices, seam_texels, np.split(values, bounds), strict=True):
                with np.load(directory / f"{index}.npz") as stored:
                    light, chart_ids = stored["light"], stored["chart_ids"]
                light.reshape(chart_ids.size, -1)[texels] = stitched
                light[..., :3] = fill_push_pull(light[..., :3], chart_ids >= 0)
                on_atlas(index, light, chart_ids)
                yield Step("Stitching seams", progress)
    return baker.render_scene.device.label if baker.render_scene.device else ""


def _bake_atlas(
    baker: CyclesBaker, caster: RayCaster, shadow_caster: RayCaster, atlas: AtlasInput, settings: BakeSettings
) -> Job[tuple[Floats, Indices, Mask, Mask]]:
    """Return the texels, the chart of each, and flat masks of the traced and the occluded texels."""
    path_count = count_texel_paths(settings.samples, is_directional=settings.directional)
    costs = np.cumsum([_VALIDATION_COST, path_count, _DENOISING_COST * settings.denoise, 1])
    validated, traced, denoised, _ = (costs / costs[-1]).tolist()
    yield Step("Finding texels inside solids", 0.0)
    coverage = compute_coverage(atlas.surface, atlas.width, atlas.height)
    occlusion = analyze_occlusion(coverage, caster.cast_rays, caster.ray_length)
    faces_sun = atlas.surface.find_facing_triangles(baker.hard_sun_directions)[coverage.samples.triangles]
    compact_surface, compact_coverage = compact_charts(atlas.surface, coverage)
    with CleanupStack() as cleanup:
        proxy = BakeProxy(
            cleanup, baker.render_scene, create_receiver_mesh(compact_surface, compact_coverage)
        )
        apply_light_links(proxy.object, atlas.links)
        traced_light = yield from scale_progress(
            trace_light(baker, proxy, occlusion, faces_sun, settings), validated, traced
        )

    radiance: Floats = traced_light.sunlight + traced_light.remainder
    variances = traced_light.variances
    is_invalid = find_invalid_samples(occlusion, radiance)
    is_unlit = is_invalid & (sum_components(radiance) == 0)
    graph = SampleGraph(occlusion, ~is_invalid) if settings.denoise or settings.directional else None
    if graph and settings.denoise:
        denoising = denoise_samples(
            traced_light.remainder, variances, compact_coverage, graph, baker.lamps, shadow_caster.cast_rays
        )
        radiance = traced_light.sunlight + (yield from scale_progress(denoising, traced, denoised))

    chart_ids, texels = coverage.chart_ids, coverage.samples.texels
    direction_map = None
    if graph and (luminances := traced_light.luminances) is not None:
        yield Step("Fitting directions", denoised)
        direction_map = _compute_direction_map(luminances, radiance, variances, coverage, graph, settings)

    def scatter_mask(is_selected: Mask) -> Mask:
        mask = np.zeros(chart_ids.shape, bool)
        mask.ravel()[texels[is_selected]] = True
        return mask

    light = np.zeros((*chart_ids.shape, 3), np.float32)
    put_rows(light, texels, radiance)
    dilate_charts(light, chart_ids, scatter_mask(~is_invalid), PADDING_RING_COUNT + 1)
    radiance = light.reshape(-1, 3).take(texels, axis=0)
    is_darkened = remove_light_leaks(radiance, occlusion, is_invalid)
    put_rows(light, texels, radiance)
    dilate_charts(light, chart_ids, scatter_mask(np.ones_like(is_invalid)), PADDING_RING_COUNT + 1)
    fill_invalid_charts(light, atlas.surface, coverage, is_unlit)
    if direction_map is not None:
        light = np.dstack([light, direction_map])
    is_occluded = is_invalid | is_darkened | occlusion.is_relocated
    return light, chart_ids, scatter_mask(~is_invalid).ravel(), scatter_mask(is_occluded).ravel()


def _compute_direction_map(
    luminances: Floats,
    radiance: Floats,
    variances: Floats,
    coverage: Coverage,
    graph: SampleGraph,
    settings: BakeSettings,
) -> Floats:
    """`radiance` is denoised if the bake is, and `variances` is its noise as traced."""
    brightness = sum_components(radiance)
    # Relative values, or a sunlit texel would decide the filtering of the shadow beside it.
    local_brightness = graph.blur_values(brightness, 1)
    noise = graph.blur_values(variances / np.maximum(local_brightness**2, 1e-20), 2)
    guide = (
        brightness
        if settings.denoise
        else np.where(noise > _MAX_GUIDE_VARIANCE, local_brightness, brightness)
    )
    noise *= np.float32(settings.samples / get_tilted_path_count(settings.samples))
    # A uniform sky has no noise at the mesh's normal, but has some at a tilted one.
    channels = np.ascontiguousarray(luminances.T)
    ratios = channels[1:] / np.maximum(graph.blur_values(channels, 1).max(axis=0), 1e-20)
    ratios -= ratios.mean(axis=0)
    residuals = ((ratios - graph.blur_values(ratios, 1)) ** 2).sum(axis=0) / (len(ratios) - 1)
    noise = np.maximum(noise, graph.blur_values(residuals, 2))
    filtered = filter_luminances(luminances, noise, guide, graph.links)
    directions = fit_directions(*filtered, coverage.samples.shading_normals)
    texels = coverage.samples.texels[graph.is_valid]
    return create_direction_map(
        directions[graph.is_valid], texels, coverage.chart_ids, 2 * PADDING_RING_COUNT + 2
    )
