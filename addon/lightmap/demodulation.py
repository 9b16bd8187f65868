"""Divide the detail of lamps out of noisy light, so that the denoiser cannot blur it."""

from __future__ import annotations

import numpy as np

from ..core.arrays import Floats
from ..geometry.rays import RayFunction
from ..jobs import Job
from .coverage import TexelSamples
from .lamp_estimate import estimate_lamp_light
from .lamp_sources import Lamps
from .sample_clusters import SampleClusters
from .sample_graph import SampleGraph
from .world_filters import suppress_noise

#: The width of the neighborhoods in which the estimate is compared with the traced light.
LAMP_CLUSTER_TEXELS = 24
#: The other light in the divisor: this fraction of what the estimate lacks, and at least that of all light.
_AMBIENT_FRACTION, _MIN_AMBIENT_FRACTION = 0.8, 0.1
#: The traced light around a sample is at most this multiple of its divisor. The estimate is of one point in
#: each texel, and so can miss a narrow beam.
_MAX_QUOTIENT = 2.5
#: Bounds the correction of one sample by `restore_energy`.
_MAX_GAIN = 8
#: The weight of the prior slope of 1, relative to the variance of one sample.
_PRIOR_ENERGY = 0.02
#: The noise of a penumbra reaches the result directly, so it is filtered as if it were this much larger.
_PENUMBRA_NOISE_GAIN = 5
#: Traced light is averaged over each texel, so a correct estimate still has more detail, by this factor.
_MAX_DETAIL_RATIO = 1.3


def compute_divisor(
    radiance: Floats,
    variances: Floats,
    lamps: Lamps,
    samples: TexelSamples,
    graph: SampleGraph,
    clusters: SampleClusters,
    cast_rays: RayFunction,
) -> Job[tuple[Floats, Floats]]:
    """Return a positive divisor and an offset, with which (3, samples) `radiance` is nearly constant.

    The offset is added first. It is zero unless the estimate lacks much of the light around a sample.
    """
    traced = radiance.sum(axis=0)
    traced_blur = graph.blur_values(traced, 3)
    brightness = graph.blur_values(traced_blur, 3) * graph.is_valid
    estimate, noise = yield from estimate_lamp_light(lamps, samples, brightness, cast_rays)
    if noise.any():
        smooth = graph.blur_values(graph.blur_values(estimate, 1), 1)
        estimate = suppress_noise(
            estimate, smooth, _PENUMBRA_NOISE_GAIN * graph.blur_values(noise, 1), graph, 1
        )
    estimated = estimate.sum(axis=0)
    estimated_blur = graph.blur_values(estimated, 3)
    # Relative values, or the brightest samples would dominate the regression.
    scales = 1 / np.maximum(traced_blur + estimated_blur, 1e-10)
    detail, traced_detail = (estimated - estimated_blur) * scales, (traced - traced_blur) * scales
    moments = np.stack([_MAX_DETAIL_RATIO * detail * traced_detail, detail**2])
    moments += _PRIOR_ENERGY * variances * scales**2 + 1e-10
    means = clusters.average_values(np.vstack([radiance, estimate, moments]))
    traced_mean, estimated_mean, (covariance, energy) = np.split(graph.blur_values(means, 3), [3, 6])
    # The slope of a regression. It is near 0 where the traced light lacks the detail, as behind glass.
    slopes = np.clip(covariance / energy, 0, 1)
    ambient = _AMBIENT_FRACTION * (traced_mean - slopes * estimated_mean)
    ambient = np.maximum(ambient, _MIN_AMBIENT_FRACTION * traced_mean.mean(axis=0) + 1e-15)
    model = slopes * estimate + ambient
    offset = np.maximum(graph.blur_values(radiance, 1) / _MAX_QUOTIENT - model, 0)
    return model + offset, offset


def restore_energy(denoised: Floats, radiance: Floats, clusters: SampleClusters) -> Floats:
    """Give (3, samples) `denoised` the local mean of `radiance`, which filtering a quotient does not keep.

    A sample's share of the difference is its squared brightness, as the error is in the brightest samples.
    """
    brightness = denoised.sum(axis=0)
    moments = np.stack([radiance.sum(axis=0) - brightness, brightness**2])
    differences, squares = clusters.average_values(moments)
    return denoised * np.clip(1 + differences * brightness / (squares + 1e-30), 1 / _MAX_GAIN, _MAX_GAIN)
