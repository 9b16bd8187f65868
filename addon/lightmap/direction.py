"""Direction maps: how a texel's light varies with the normal, as D(n) = D(N) × max(0, d.a + d.rgb · n).

N is the mesh's normal, and d.a + d.rgb · N = 1. The luminance is traced for four normals tilted from N,
with the same random numbers, so that much of their noise cancels in the differences that give d.
"""

from __future__ import annotations

import numpy as np

from ..core.arrays import Floats, Indices, Mask, put_rows
from ..geometry.mesh import compute_dot_products, normalize_vectors
from .dilation import dilate_charts

#: About the slope of a normal map. The fit is exact at this angle.
TILT_SINE, TILT_COSINE = 0.5, 0.75**0.5
#: `TILT_AXES` are the tilts of a surface with this normal. The shortest rotation carries them to any other,
#: and is undefined only for the opposite normal, which few surfaces have.
POLE = np.array([0.2, 0.4, 0.8**0.5], np.float32)
_FIRST_AXIS = normalize_vectors(np.cross(POLE, (0, 0, 1)))
#: Two opposite pairs, so that a sun at any elevation lights one of each pair.
_ANGLES = np.radians([[0], [90], [180], [270]])
TILT_AXES = (np.cos(_ANGLES) * _FIRST_AXIS + np.sin(_ANGLES) * np.cross(POLE, _FIRST_AXIS)).astype(np.float32)
#: The value for light that does not depend on the normal.
NEUTRAL_DIRECTION = np.array([0, 0, 0, 1], np.float32)
#: The tangent of the angle between N and the lowest sun that is represented: 5° above the surface.
_MAX_GRADIENT = 11.4
#: The squared gradient of typical light. A gradient with more variance than this shrinks toward zero.
_PRIOR_GRADIENT_VARIANCE = 0.25
#: The filter leaves about this relative standard deviation.
_NOISE_TOLERANCE = 0.03
#: Neighbors whose light differs by much more than this, as a logarithm, are across the edge of a shadow.
_EDGE_CONTRAST = 0.4
_FILTER_LEVEL_COUNT = 3


def get_tilted_path_count(path_count: int) -> int:
    """Return the paths for each of the tilted normals: together, about half of `path_count`."""
    return max(round(path_count / (2 * len(TILT_AXES))), 1)


def count_texel_paths(path_count: int, *, is_directional: bool) -> int:
    """Return all paths of a texel that has `path_count` for the mesh's normal."""
    return path_count + len(TILT_AXES) * get_tilted_path_count(path_count) * is_directional


def filter_luminances(
    luminances: Floats, variances: Floats, guide: Floats, links: Indices
) -> tuple[Floats, Floats]:
    """Return (samples, channels) `luminances` and their relative `variances`, filtered as noise requires.

    An à-trous filter along `SampleGraph.links`, which stops where the light in `guide` changes.
    """
    # The row after the last sample, at which a missing link points, has no weight.
    count = len(guide)
    luminances, variances = np.pad(luminances, ((0, 1), (0, 0))), np.pad(variances, (0, 1))
    levels, links = (
        np.pad(np.log(guide + 1e-20), (0, 1)),
        np.pad(links, ((0, 0), (0, 1)), constant_values=count),
    )
    for _ in range(_FILTER_LEVEL_COUNT):
        for axis_links in (links[:2], links[2:]):
            weights = np.exp(-np.minimum(((levels[axis_links] - levels) / _EDGE_CONTRAST) ** 2, 40))
            weights *= (axis_links < count) * (variances / (variances + _NOISE_TOLERANCE**2))
            totals = 1 + weights.sum(axis=0)
            neighbor_sums = np.einsum("sn,snc->nc", weights, luminances.take(axis_links, axis=0))
            luminances = (luminances + neighbor_sums) / totals[:, None]
            variances = (variances + (weights**2 * variances[axis_links]).sum(axis=0)) / totals**2
        links = np.stack([step[step[step]] for step in links])
    return luminances[:-1], variances[:-1]


def fit_directions(luminances: Floats, variances: Floats, normals: Floats) -> Floats:
    """Return (samples, 4) d for the `luminances` at `normals` and at their tilts, in that order.

    `variances` are the relative variances of the tilted luminances.
    """
    is_lit = (luminances[:, 0] > 1e-12) & luminances[:, 1:].any(axis=1)
    tilted = luminances[:, 1:]
    values = np.divide(tilted, luminances[:, :1], out=np.ones_like(tilted), where=is_lit[:, None])
    values = _restore_clipped_values(np.minimum(values, 1 + _MAX_GRADIENT))
    # The mean changes little with the direction of the light, so noise would swamp it.
    means, typical_mean = values.mean(axis=1), (1 + 3 * TILT_COSINE) / 4
    means += (typical_mean - means) * variances / (variances + (1 - typical_mean) ** 2)
    constants = ((means - TILT_COSINE) / (1 - TILT_COSINE)).clip(0, 1)

    gradient_scale = 2 / (len(TILT_AXES) * TILT_SINE)
    gradients = _rotate_from_pole(values @ TILT_AXES * np.float32(gradient_scale), normals)
    squared_lengths = compute_dot_products(gradients, gradients)
    signal = squared_lengths + _PRIOR_GRADIENT_VARIANCE
    gains = signal / (signal + len(TILT_AXES) * gradient_scale**2 * variances)
    gradients *= np.minimum(gains, _MAX_GRADIENT / np.sqrt(squared_lengths + 1e-20))[:, None]
    vectors = gradients + (1 - constants[:, None]) * normals
    directions = np.column_stack([vectors, 1 - compute_dot_products(vectors, normals)])
    return np.where(is_lit[:, None], directions, NEUTRAL_DIRECTION).astype(np.float32)


def create_direction_map(directions: Floats, texels: Indices, chart_ids: Indices, ring_count: int) -> Floats:
    """Return (height, width, 4) with `directions` at the flat `texels`, dilated within their charts.

    Other texels are neutral, because the direction of another chart would not fit their normal.
    """
    direction_map = np.tile(NEUTRAL_DIRECTION, (*chart_ids.shape, 1))
    put_rows(direction_map, texels, directions)
    known_mask: Mask = np.zeros(chart_ids.shape, bool)
    known_mask.ravel()[texels] = True
    dilate_charts(direction_map, chart_ids, known_mask, ring_count)
    return direction_map


def _restore_clipped_values(values: Floats) -> Floats:
    """A normal that tilts away from a low sun gets none of its light, but the linear model goes negative.

    That shows as a pair of opposite `values` with more than a sun and a uniform sky can give. The darker one
    loses the excess.
    """
    opposites = np.roll(values, 2, axis=1)
    sky_fractions = np.minimum(values.min(axis=1, keepdims=True) / ((1 + TILT_COSINE) / 2), 1)
    excess = values + opposites - (2 * TILT_COSINE + sky_fractions * (1 - TILT_COSINE))
    # The limit is reached by a sun on the horizon. It keeps noise in even light from becoming a direction.
    limits = np.maximum(opposites - values, 0) ** 2 / np.maximum(opposites, 1e-6)
    return values - excess.clip(0, limits)


def _rotate_from_pole(tangents: Floats, normals: Floats) -> Floats:
    """Rotate `tangents`, which are perpendicular to `POLE`, as `tilt_receiver` does in the shader."""
    factors = compute_dot_products(tangents, normals) / np.maximum(1 + normals @ POLE, 1e-6)
    return tangents - (normals + POLE) * factors[:, None]
