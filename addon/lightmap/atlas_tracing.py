"""Trace the samples of one atlas: the direct light of hard suns, and all other light."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..blender.cleanup import CleanupStack
from ..blender.color_management import compute_luminance
from ..core.arrays import Floats, Mask, sum_components
from ..jobs import Job, scale_progress
from .baker import BakeProxy, CyclesBaker
from .direction import count_texel_paths, get_tilted_path_count
from .light_linking import exclude_receiver
from .settings import BakeSettings
from .texel_occlusion import TexelOcclusion
from .texel_validity import find_unlit_interior

#: Sunlight only needs antialiasing: this fraction of a texel's paths, within the limits.
_SUN_PATH_FRACTION, _MIN_SUN_PATHS, _MAX_SUN_PATHS = 1 / 6, 1, 64
#: The time of a path without bounces, relative to one with them.
_SUN_PATH_COST = 0.4


@dataclass(frozen=True)
class TracedLight:
    #: (samples, 3): the direct light of hard suns, which has sharp edges and almost no noise.
    sunlight: Floats
    #: (samples, 3): all other light, and (samples,) the variance of its summed channels.
    remainder: Floats
    variances: Floats
    #: In a directional bake: the luminances of all light, for `fit_directions`.
    luminances: Floats | None


def trace_light(
    baker: CyclesBaker, proxy: BakeProxy, occlusion: TexelOcclusion, faces_sun: Mask, settings: BakeSettings
) -> Job[TracedLight]:
    """Only the samples in `faces_sun` are traced for hard suns."""
    sun_path_count = min(max(round(_SUN_PATH_FRACTION * settings.samples), _MIN_SUN_PATHS), _MAX_SUN_PATHS)
    sun_cost = _SUN_PATH_COST * sun_path_count * bool(baker.hard_suns)
    total_cost = sun_cost + count_texel_paths(settings.samples, is_directional=settings.directional)
    sun_end, remainder_end = sun_cost / total_cost, (sun_cost + settings.samples) / total_cost
    with CleanupStack() as cleanup:
        proxy.skip_samples(cleanup, ~faces_sun)
        sunlight = yield from scale_progress(baker.trace_hard_suns(proxy, sun_path_count), 0, sun_end)
    with CleanupStack() as cleanup:
        balancing = baker.balance_light_sampling(cleanup, proxy, "Tracing light")
        yield from scale_progress(balancing, sun_end, sun_end)
        baker.exclude_stationary_lights(cleanup, proxy.object)
        tracing = _trace_remainder(cleanup, baker, proxy, occlusion, sunlight, settings.samples)
        remainder, variances = yield from scale_progress(tracing, sun_end, remainder_end)
        if not settings.directional:
            return TracedLight(sunlight, remainder, variances, None)
        tilted_tracing = baker.trace_tilted_normals(
            proxy, get_tilted_path_count(settings.samples), "Tracing directions"
        )
        tilted = yield from scale_progress(tilted_tracing, remainder_end, 1)
    luminances = np.column_stack([compute_luminance(sunlight + remainder), tilted])
    return TracedLight(sunlight, remainder, variances, luminances)


def _trace_remainder(
    mask_cleanup: CleanupStack,
    baker: CyclesBaker,
    proxy: BakeProxy,
    occlusion: TexelOcclusion,
    sunlight: Floats,
    path_count: int,
) -> Job[tuple[Floats, Floats]]:
    """Return each sample's radiance, and the variance of its summed channels from two sets of paths.

    The samples that the first set shows to be unlit are skipped until `mask_cleanup` is closed.
    """
    first_count = max(path_count // 4, min(path_count // 2, 4), 1)
    first_weight = np.float32(first_count / path_count)
    with CleanupStack() as cleanup:
        exclude_receiver(cleanup, proxy.object, baker.hard_suns)
        tracing = baker.trace_samples(proxy, path_count, "Tracing light", slice(first_count))
        first = yield from scale_progress(tracing, 0, float(first_weight))
        if first_count == path_count:
            return first, sum_components(first) ** 2
        proxy.skip_samples(mask_cleanup, find_unlit_interior(occlusion, sunlight + first))
        tracing = baker.trace_samples(proxy, path_count, "Tracing light", slice(first_count, None))
        second = yield from scale_progress(tracing, float(first_weight), 1)
    variances = sum_components(first - second) ** 2 * first_weight * (1 - first_weight)
    return first * first_weight + second * (1 - first_weight), variances
