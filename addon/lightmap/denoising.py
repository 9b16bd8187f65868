"""Denoise an atlas: large charts with Open Image Denoise, small ones with their neighbors in world space."""

from __future__ import annotations

from collections.abc import Iterable

import bpy
import numpy as np

from ..blender.cleanup import CleanupStack
from ..blender.compat import (
    configure_denoise_node,
    create_compositor_output,
    set_compositor_denoise_device,
)
from ..core.arrays import Floats, put_rows
from ..core.parallel import call_in_threads
from ..geometry.mesh import normalize_vectors
from ..geometry.rays import RayFunction
from ..jobs import Job, Step, scale_progress
from ..render.render_scene import RenderScene
from .coverage import PADDING_RING_COUNT, Coverage
from .demodulation import LAMP_CLUSTER_TEXELS, compute_divisor, restore_energy
from .dilation import dilate_charts, fill_push_pull
from .lamp_sources import Lamps
from .sample_clusters import SampleClusters
from .sample_graph import SampleGraph, compute_label_means
from .shrinkage import shrink_sparse_light
from .world_filters import filter_small_charts, suppress_noise

#: The denoised light of a texel is at most this multiple of the mean traced light around it.
_MAX_GAIN = 4
#: The variance of the blotches that Open Image Denoise leaves, relative to that of a 7 × 7 window's mean.
_RESIDUAL_VARIANCE = 1.2
#: A dark blotch is never darker than this ratio. A larger gain would be a leak.
_MAX_BLOTCH_GAIN = 1.5
#: The width of the neighborhoods over which low-frequency noise and sparse light are averaged.
_CLUSTER_TEXELS = 12


def denoise_samples(
    radiance: Floats,
    variances: Floats,
    coverage: Coverage,
    graph: SampleGraph,
    lamps: Lamps | None,
    cast_rays: RayFunction,
) -> Job[Floats]:
    """Denoise (samples, 3) `radiance`, whose summed channels have (samples,) `variances`.

    `radiance` has the direct light of `lamps`.
    """
    traced = np.ascontiguousarray(radiance.T)
    samples = coverage.samples
    clusters = SampleClusters(samples, graph, _CLUSTER_TEXELS, bins_per_unit=1)
    if lamps is None:
        denoised = yield from _filter_samples(traced, None, variances, coverage, graph, clusters)
    else:
        lamp_clusters = SampleClusters(samples, graph, LAMP_CLUSTER_TEXELS, bins_per_unit=2)
        divisor_job = compute_divisor(traced, variances, lamps, samples, graph, lamp_clusters, cast_rays)
        divisor, offset = yield from scale_progress(divisor_job, 0, 0.5)
        quotient, noise = (traced + offset) / divisor, variances / divisor.mean(axis=0) ** 2
        filtered = yield from scale_progress(
            _filter_samples(quotient, divisor, noise, coverage, graph, clusters), 0.5, 1
        )
        denoised = restore_energy(np.maximum(filtered * divisor - offset, 0), traced, lamp_clusters)
    return np.column_stack(
        list(shrink_sparse_light(denoised, variances, samples, graph, clusters, cast_rays))
    )


def _filter_samples(
    traced: Floats,
    divisor: Floats | None,
    variances: Floats,
    coverage: Coverage,
    graph: SampleGraph,
    clusters: SampleClusters,
) -> Job[Floats]:
    """`traced` and its `variances` are of light that was divided by `divisor`, unless that is None."""
    denoised = yield from _denoise_charts(traced, divisor, coverage, graph)
    yield Step("Denoising small charts", 1.0)
    near_sums, far_sums, near_counts, far_counts = call_in_threads(
        lambda: graph.sum_window(variances, 2),
        lambda: graph.sum_window(variances, 3),
        lambda: graph.count_window(2),
        lambda: graph.count_window(3),
    )
    # Open Image Denoise also changes light that has no noise. A black sample's noise is unknown.
    np.copyto(denoised, traced, where=near_sums < (1e-3 * traced.sum(axis=0)) ** 2)
    denoised = filter_small_charts(denoised, near_sums / near_counts, coverage.samples, graph)
    noise = _RESIDUAL_VARIANCE * far_sums / far_counts**2
    smooth = _suppress_blotches(denoised, graph.blur_values(graph.blur_values(denoised, 2), 2), noise, graph)
    smooth = _suppress_blotches(smooth, clusters.average_values(smooth), noise, graph)
    # `_MAX_BLOTCH_GAIN` bounds only the gains, so those filters remove light.
    expected, actual = clusters.average_values(np.stack([denoised.sum(axis=0), smooth.sum(axis=0)])) + 1e-20
    return smooth * (expected / actual)


def _denoise_charts(
    radiance: Floats, divisor: Floats | None, coverage: Coverage, graph: SampleGraph
) -> Job[Floats]:
    """Denoise (3, samples) `radiance`. Multiplied by `divisor`, no region gains or loses light.

    Neighbors in the atlas are unrelated in the level, so each region is divided by its mean color first.
    """
    samples, shape, valid = coverage.samples, coverage.chart_ids.shape, np.flatnonzero(graph.is_valid)
    means = compute_label_means(graph.region_ids, radiance)
    scales = (means > 1e-20) / np.maximum(means, 1e-20)
    blurred = graph.blur_values(radiance, 1)
    texels, valid_mask = samples.texels.take(valid), np.zeros(shape, bool)
    valid_mask.put(texels, True)

    def scatter_channels(image: Floats, channels: Iterable[Floats]) -> Floats:
        put_rows(image, texels, np.column_stack([channel.take(valid) for channel in channels]))
        return image

    # A random tilt for each region makes the guide show an edge between unrelated coplanar neighbors.
    tilts = np.random.default_rng(0).uniform(-0.35, 0.35, (graph.region_ids.max() + 1, 3)).astype(np.float32)
    normals = normalize_vectors(samples.shading_normals + tilts.take(graph.region_ids, axis=0))
    # Copies of a noisy texel would look like detail, so the padding comes from the blurred light.
    planes = scatter_channels(np.zeros((*shape, 6), np.float32), [*(blurred * scales), *normals.T])
    planes = fill_push_pull(planes, dilate_charts(planes, coverage.chart_ids, valid_mask, PADDING_RING_COUNT))
    image = scatter_channels(np.ascontiguousarray(planes[..., :3]), radiance * scales)
    pixels = yield from _run_denoiser(image, planes[..., 3:])
    denoised = np.maximum(
        pixels.reshape(-1, pixels.shape[2]).take(samples.texels, axis=0).T[:3], 0, order="C"
    )

    # Light that no connected sample found must not come in from beyond a wall or a chart border.
    denoised = np.minimum(denoised, _MAX_GAIN * graph.blur_values(blurred, 3) * scales)
    expected = means if divisor is None else compute_label_means(graph.region_ids, radiance * divisor)
    actual = compute_label_means(graph.region_ids, denoised if divisor is None else denoised * divisor)
    gains = expected / np.maximum(actual, 1e-20)
    return np.where(graph.is_valid, denoised * gains, radiance)


def _suppress_blotches(radiance: Floats, smooth: Floats, noise: Floats, graph: SampleGraph) -> Floats:
    return np.minimum(suppress_noise(radiance, smooth, noise, graph, 3), _MAX_BLOTCH_GAIN * radiance)


def _run_denoiser(colors: Floats, normals: Floats, *, allow_gpu: bool = True) -> Job[Floats]:
    """Return RGBA pixels for the (height, width, 3) `colors` and `normals`."""
    height, width = colors.shape[:2]
    with CleanupStack() as cleanup:
        empty = cleanup.register_temporary(bpy.data.scenes.new("Cubelight denoiser"))
        render_scene = RenderScene(cleanup, empty, empty.view_layers[0], "bake")
        render_scene.set_renderer("cycles", 1, denoise=False)
        render_scene.scene.render.use_compositing = True
        render_scene.scene.render.compositor_device = "CPU"  # A farm's GPU may have no OpenGL or Vulkan.
        use_gpu = allow_gpu and render_scene.scene.cycles.denoising_use_gpu
        set_compositor_denoise_device(render_scene.scene.render, use_gpu=use_gpu)
        output = create_compositor_output(render_scene.scene)
        tree = output.id_data
        if not tree.is_embedded_data:
            cleanup.register_temporary(tree)
        denoiser = tree.nodes.new("CompositorNodeDenoise")
        configure_denoise_node(denoiser)
        pixels = np.ones((height, width, 4), np.float32)
        # A white albedo tells the denoiser that no noise is texture.
        for name, channels in (("Albedo", []), ("Image", colors.T), ("Normal", normals.T)):
            for index, channel in enumerate(channels):
                pixels[..., index] = channel.T
            source = tree.nodes.new("CompositorNodeImage")
            source.image = cleanup.register_temporary(
                bpy.data.images.new(name, width, height, float_buffer=True, is_data=True)
            )
            source.image.pixels.foreach_set(pixels.ravel())
            tree.links.new(source.outputs[0], denoiser.inputs[name])
        tree.links.new(denoiser.outputs[0], output)
        (pixels,) = yield from render_scene.render_cameras(
            render_scene.add_cameras(1), width, height, "Denoising"
        )
    # The node reports no GPU error, such as a lack of memory: it leaves its output unwritten.
    if use_gpu and not (mean := colors.mean()) / _MAX_GAIN <= pixels[..., :3].mean() <= mean * _MAX_GAIN:
        return (yield from _run_denoiser(colors, normals, allow_gpu=False))
    return pixels[::-1]
