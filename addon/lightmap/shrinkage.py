"""Move light that only a few paths found toward the mean of the surfaces around it.

Where few paths find light, most small charts get none and the others get far too much. Their own variance
does not show that, so it is pooled over each cluster, and the paths that find light count as Poisson events.
"""

import numpy as np

from ..core.arrays import Floats, Indices
from ..geometry.mesh import compute_lengths
from ..geometry.rays import RayFunction
from .coverage import TexelSamples
from .sample_clusters import SampleClusters
from .sample_graph import SampleGraph

_WINDOW_RADIUS = 3
#: The expected relative variance of the true light within a cluster.
_PRIOR_VARIANCE = 0.15
#: Light whose Poisson deviance from the cluster's mean is well above this is not noise.
_DEVIANCE_SCALE = 5
#: A lower weight changes nothing, so that well-sampled light stays as it is.
_MIN_WEIGHT = 0.1
#: The height of a path's apex above the surface, relative to its length.
_PATH_HEIGHT = 0.5


def shrink_sparse_light(
    radiance: Floats,
    variances: Floats,
    samples: TexelSamples,
    graph: SampleGraph,
    clusters: SampleClusters,
    cast_rays: RayFunction,
) -> Floats:
    """`radiance` is (3, samples) and denoised. `variances` is the noise of its summed channels as traced."""
    means, (pooled_variances,) = np.split(clusters.average_values(np.vstack([radiance, variances])), [3])
    brightness, mean_brightness = radiance.sum(axis=0), means.sum(axis=0) + np.float32(1e-15)
    # The reciprocal of the expected number of events in a sample's window.
    noise = pooled_variances / (mean_brightness**2 * graph.count_window(_WINDOW_RADIUS)) + np.float32(1e-9)
    floor = np.float32(1e-6) * mean_brightness
    deviances = (radiance * np.log((radiance + floor) / (means + floor)) - radiance + means).sum(axis=0)
    deviances /= mean_brightness * noise
    weights = noise / (noise + _PRIOR_VARIANCE) * np.exp(-(deviances / _DEVIANCE_SCALE).clip(0, 40))
    weights = np.maximum(weights - _MIN_WEIGHT, 0) / (1 - _MIN_WEIGHT) * graph.is_valid
    if not weights.any():
        return radiance
    targets, rows = mean_brightness.copy(), np.flatnonzero((weights > 0) & (mean_brightness > brightness))
    fractions = _estimate_connected_fractions(
        samples, rows, clusters.draw_members(rows, brightness), cast_rays
    )
    # A sample gains only from the share of the cluster's light that no wall hides from it.
    targets[rows] = np.maximum(targets[rows] * fractions, brightness[rows])
    changes = np.maximum(weights * np.stack([targets - brightness, brightness - targets]), 0)
    # Light only moves within a cluster, so the larger of its gains and losses is scaled down.
    totals = clusters.average_values(changes) + np.float32(1e-20)
    gains, losses = changes * (totals.min(axis=0) / totals)
    return radiance * (1 - losses / (brightness + floor)) + means * (gains / mean_brightness)


def _estimate_connected_fractions(
    samples: TexelSamples, rows: Indices, targets: Indices, cast_rays: RayFunction
) -> Floats:
    """Return the fraction of each column of `targets` that two unoccluded segments join to its row."""
    counts = np.zeros(len(rows), np.float32)
    for row_targets in targets:
        active = np.flatnonzero(row_targets >= 0)
        starts, ends = (samples.compute_ray_origins(indices.take(active)) for indices in (rows, row_targets))
        heights = _PATH_HEIGHT * compute_lengths(ends - starts)[:, None]
        apexes = (starts + ends) / 2 + samples.face_normals.take(rows.take(active), axis=0) * heights
        origins = np.stack([starts, ends])
        fractions, _ = cast_rays(origins.reshape(-1, 3), (apexes - origins).reshape(-1, 3))
        counts[active] += np.isinf(fractions).reshape(2, -1).all(axis=0)
    return counts / len(targets)
