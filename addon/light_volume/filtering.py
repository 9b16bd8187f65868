"""Denoise traced probes, and fill the invalid ones, without carrying light through a surface.

Values have the three axes of the grid, then the coefficients, then any number of channels.
"""

import numpy as np

from ..core.arrays import Floats, Mask
from .grid import NEIGHBOR_OFFSETS, list_neighbors
from .harmonics import COSINE_FACTORS

#: A difference from the neighbors counts as noise up to this many standard deviations.
_NOISE_DEVIATIONS = 2
#: (first, second, axis) for each two of `NEIGHBOR_OFFSETS` that are adjacent along an axis.
_NEIGHBOR_LINKS = np.argwhere(
    ((NEIGHBOR_OFFSETS - NEIGHBOR_OFFSETS[:, None])[:, :, None] == np.eye(3)).all(axis=-1)
).tolist()


def find_valid_links(is_connected: Mask, is_valid: Mask) -> Mask:
    """Return (..., 3): whether each probe and the next along each axis are valid and connected."""
    padded = np.pad(is_valid, (0, 1))
    is_next_valid = np.stack([padded[1:, :-1, :-1], padded[:-1, 1:, :-1], padded[:-1, :-1, 1:]], axis=-1)
    return is_connected & is_valid[..., None] & is_next_valid


def denoise_probes(values: Floats, variances: Floats, links: Mask) -> Floats:
    """Average each probe with its linked neighbors, as far as `variances` explain their difference.

    `variances` is the squared error of the diffuse light, integrated over all normals and summed over the
    channels. Linear gradients are preserved.
    """
    values, variances = values.copy(), variances.copy()
    for axis in range(3):
        rows, row_variances, is_linked = (
            np.moveaxis(array, axis, 0) for array in (values, variances, links[..., axis])
        )
        differences = (rows[:-2] + rows[2:]) / 2 - rows[1:-1]
        neighbor_variances = (row_variances[:-2] + row_variances[2:]) / 4
        noise = _NOISE_DEVIATIONS**2 * (row_variances[1:-1] + neighbor_variances)
        signal = np.square(differences * COSINE_FACTORS[:, None]).sum(axis=(-2, -1))
        weights = 0.6 * is_linked[:-2] * is_linked[1:-1] * noise / np.maximum(noise + signal, 1e-30)
        rows[1:-1] += differences * weights[..., None, None]
        row_variances[1:-1] = (1 - weights) ** 2 * row_variances[1:-1] + weights**2 * neighbor_variances
    return values


def fill_invalid_probes(values: Floats, is_invalid: Mask, is_source: Mask, links: Mask) -> Floats:
    """Fill `is_invalid` outward from `is_source`, or from all valid probes if there is none.

    A probe in a wall is read from both sides, so it takes the light of the darker side.
    """
    is_known = is_source & ~is_invalid
    is_known = np.pad(is_known if is_known.any() else ~is_invalid, 1)
    is_pending, links = np.pad(is_invalid, 1), np.pad(links, ((1, 1),) * 3 + ((0, 0),)).reshape(-1, 3)
    padded = np.pad(values, ((1, 1),) * 3 + ((0, 0),) * 2)
    rows = padded.reshape(is_known.size, -1)
    brightness = padded[..., 0, :].sum(axis=-1).ravel()
    steps = NEIGHBOR_OFFSETS @ (np.array(is_known.strides) // is_known.itemsize)
    frontier = np.flatnonzero(is_pending & np.logical_or.reduce(list_neighbors(is_known)))
    is_known, is_pending, is_first_layer = is_known.ravel(), is_pending.ravel(), True
    while len(frontier):
        neighbors = frontier + steps[:, None]
        is_used = is_known[neighbors]
        if is_first_layer:  # No valid probe shares a cell with the deeper layers.
            is_used = _select_darkest_side(is_used, links[neighbors], brightness[neighbors])
        weights = is_used / np.square(NEIGHBOR_OFFSETS).sum(axis=1, keepdims=True) ** 2
        weights = (weights / weights.sum(axis=0)).astype(values.dtype)
        rows[frontier] = sum(
            rows[indices] * weight[:, None] for indices, weight in zip(neighbors, weights, strict=True)
        )
        is_known[frontier], is_pending[frontier], is_first_layer = True, False, False
        frontier = np.unique(neighbors[is_pending[neighbors]])
    return padded[1:-1, 1:-1, 1:-1]


def _select_darkest_side(is_valid: Mask, links: Mask, brightness: Floats) -> Mask:
    """Of each probe's (26, probes) neighbors, return the connected component with the least mean light."""
    count, probe_count = is_valid.shape
    labels, previous_labels = np.indices(is_valid.shape)[0], None
    while previous_labels is None or (labels != previous_labels).any():
        previous_labels = labels.copy()
        for first, second, axis in _NEIGHBOR_LINKS:
            is_linked = links[first, :, axis] & is_valid[first] & is_valid[second]
            minima = np.minimum(labels[first], labels[second])[is_linked]
            labels[first, is_linked] = labels[second, is_linked] = minima
    bins = (labels * probe_count + np.arange(probe_count))[is_valid]
    sums, sizes = (np.bincount(bins, weights, is_valid.size) for weights in (brightness[is_valid], None))
    means = np.where(sizes > 0, sums / np.maximum(sizes, 1), np.inf).reshape(count, probe_count)
    return is_valid & (labels == means.argmin(axis=0))
