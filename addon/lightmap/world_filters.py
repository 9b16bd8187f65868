"""Filters that average light across charts, in world space. Light has shape (3, samples)."""

from itertools import chain

import numpy as np

from ..core.arrays import Floats, Indices
from ..core.parallel import map_in_threads
from ..geometry.mesh import compute_dot_products
from ..geometry.neighbor_search import iterate_neighbors
from .coverage import TexelSamples
from .sample_graph import SampleGraph, replace_samples

#: A neighbor that is darker by more than this factor is beyond a wall, however noisy the bright side is.
_MAX_CONTRAST = 4
#: Samples with fewer connected samples than this in their 5 × 5 window are filtered in world space.
_MIN_SUPPORT, _FULL_SUPPORT = 18, 25
_ITERATION_COUNT, _SEARCH_GRID_COUNT, _NEIGHBOR_COUNT = 10, 3, 3
#: The search cell is at least this many texels wide.
_SEARCH_CELL_TEXELS = 2.0
_MAX_DIFFUSION_RATE = 0.6
#: Samples are averaged while their squared difference is below this multiple of their variance.
_NOISE_TOLERANCE = 64


def filter_small_charts(
    radiance: Floats, variances: Floats, samples: TexelSamples, graph: SampleGraph
) -> Floats:
    """Average the samples that the denoiser had too few neighbors for with those of other charts nearby.

    `variances` (samples,) is the mean noise of the summed channels in each 5 × 5 window, before denoising.
    Samples that differ by much more than their remaining noise are not averaged, which keeps shadow edges.
    """
    # Another chart continues the surface only near a border.
    members = np.flatnonzero(graph.is_valid & (graph.count_window(2) < _FULL_SUPPORT))
    variances, supports = variances[members], graph.count_window(2)[members]
    if not len(queries := np.flatnonzero(supports < _MIN_SUPPORT)):
        return radiance
    first, second, weights = _find_coplanar_pairs(samples, graph, members, queries)
    filtered = radiance.take(members, axis=1)
    brightness = filtered.sum(axis=0)
    sides = brightness[first], brightness[second]
    dimmer, brighter = np.minimum(*sides), np.maximum(*sides)
    weights *= brighter <= _MAX_CONTRAST * dimmer

    def sum_neighbors(values: Floats) -> Floats:
        totals = np.bincount(first, weights * values.take(second, mode="clip"), len(values))
        totals = totals + np.bincount(second, weights * values.take(first, mode="clip"), len(values))
        return totals.astype(values.dtype)

    # Two sample sets give a poor estimate of one texel's variance, so its neighbors' estimates count too.
    ones = np.ones_like(supports)
    noise = (variances + sum_neighbors(variances) / supports) / (supports + sum_neighbors(ones))
    # The lesser noise decides, or a bright and noisy side would leak into a dark one.
    tolerances = _NOISE_TOLERANCE * np.minimum(noise[first], noise[second]) + 1e-30
    weights *= np.exp(-np.minimum((brighter - dimmer) ** 2 / tolerances, 40))
    # Symmetric diffusion conserves light. The rates are the largest that keep every step stable.
    max_rates = np.minimum(supports / (sum_neighbors(ones) + 0.5), _MAX_DIFFUSION_RATE)
    weights *= np.minimum(max_rates[first], max_rates[second])
    retained_weights = np.maximum(supports - sum_neighbors(ones), 0)

    def diffuse_channel(channel: Floats) -> Floats:
        for _ in range(_ITERATION_COUNT):
            channel = (channel * retained_weights + sum_neighbors(channel)) / supports
        return channel

    return replace_samples(radiance, members, map_in_threads(diffuse_channel, filtered))


def suppress_noise(
    radiance: Floats, smooth: Floats, noise: Floats, graph: SampleGraph, radius: int
) -> Floats:
    """A Wiener filter: keep the difference from `smooth` as far as its local energy exceeds `noise`."""
    detail = radiance - smooth
    energy = graph.blur_values(detail.sum(axis=0) ** 2, radius)
    return smooth + detail * (energy / (energy + noise + 1e-30))


def _find_coplanar_pairs(
    samples: TexelSamples, graph: SampleGraph, members: Indices, queries: Indices
) -> tuple[Indices, Indices, Floats]:
    """Return (query, member, weight) for the `members` that continue a query's surface.

    `members` are indices of samples. `queries` and the result are indices in `members`.
    """
    positions, normals = (
        samples.positions.take(members, axis=0),
        samples.shading_normals.take(members, axis=0),
    )
    sizes, region_ids = samples.texel_sizes[members], graph.region_ids[members]

    def search_grid(seed: int) -> list[tuple[Indices, Indices, Floats]]:
        pairs = []
        for targets, sources in iterate_neighbors(
            positions, normals, sizes * _SEARCH_CELL_TEXELS, queries, _NEIGHBOR_COUNT, seed
        ):
            usable_indices = np.flatnonzero(region_ids[sources] != region_ids[targets])
            targets, sources = targets[usable_indices], sources[usable_indices]
            offsets = positions.take(sources, axis=0) - positions.take(targets, axis=0)
            offsets /= sizes[targets][:, None]
            target_normals = normals.take(targets, axis=0)
            heights = compute_dot_products(offsets, target_normals)
            turns = 1 - compute_dot_products(normals.take(sources, axis=0), target_normals)
            exponents = compute_dot_products(offsets, offsets) / 2.5**2 + (heights / 0.5) ** 2 + 30 * turns
            near_indices = np.flatnonzero(exponents < 3.5)
            pairs.append((targets[near_indices], sources[near_indices], np.exp(-exponents[near_indices])))
        return pairs

    grids = map_in_threads(search_grid, range(_SEARCH_GRID_COUNT))
    targets, sources, weights = map(np.concatenate, zip(*chain.from_iterable(grids), strict=True))
    return targets, sources, weights
