"""Make filtered light agree on both sides of a seam: within a mesh, between meshes and between atlases."""

from __future__ import annotations

import numpy as np

from ..core.arrays import Floats, Indices, Mask
from ..core.parallel import map_in_threads
from .seams import Seams

#: Sides that differ by more than this factor have a wall between them, and are not stitched.
_MAX_SEAM_CONTRAST = 2.0
#: Over no more than this many consecutive points, such a difference is noise.
_MAX_NOISE_GAP = 3
#: The cost of changing a texel, relative to that of a difference at one point of a seam.
_TRACED_STIFFNESS, _PADDING_STIFFNESS, _FIXED_STIFFNESS = 0.015, 0.0015, 1e12
_MAX_ITERATIONS = 24
#: Far above any signed value, so that scaling the biased value is the same as adding to it.
_SIGNED_BIAS = 1024


def stitch_texels(
    seams: Seams, values: Floats, is_traced: Mask, is_occluded: Mask, is_fixed: Mask | bool = False
) -> None:
    """Stitch the light in `values`, and the direction map that may follow it, in place.

    A linear relation between the channels of the direction map that holds on both sides is kept.
    """
    stitch_seams(seams, values[:, :3], is_traced, is_occluded, is_fixed)
    if values.shape[1] > 3:
        biased = values[:, 3:].astype(np.float64) + _SIGNED_BIAS
        stitch_seams(seams, biased, is_traced, is_occluded, is_fixed)
        values[:, 3:] = biased - _SIGNED_BIAS


def stitch_seams(
    seams: Seams, values: Floats, is_traced: Mask, is_occluded: Mask, is_fixed: Mask | bool = False
) -> None:
    """Scale the `values` of `seams.texels` as little as closes the seams, in place. Black stays black."""
    channels = np.ascontiguousarray(values.T)
    taps, weights = np.ascontiguousarray(seams.taps.T), np.ascontiguousarray(seams.weights.T)
    first, second = np.add.reduce((channels.sum(axis=0).take(taps) * weights).reshape(2, 4, -1), axis=1)
    dimmer, brighter = np.minimum(first, second), np.maximum(first, second)
    is_similar = brighter < dimmer * _MAX_SEAM_CONTRAST
    is_similar |= _find_short_gaps(is_similar) & (brighter < dimmer * _MAX_SEAM_CONTRAST**2)
    is_stitched = is_similar & ~is_occluded.take(taps).any(axis=0)
    if not is_stitched.any():
        return
    taps, weights = taps.compress(is_stitched, axis=1), weights.compress(is_stitched, axis=1)
    stiffness = np.where(is_traced, _TRACED_STIFFNESS, _PADDING_STIFFNESS).astype(values.dtype)
    stiffness[is_fixed] = _FIXED_STIFFNESS

    def solve_channel(channel: Floats) -> Floats:
        terms = channel.take(taps) * weights
        terms /= np.maximum(terms.sum(axis=0) / 2, 1e-20)
        terms[4:] *= -1
        return _solve_least_change(terms, taps, stiffness)

    values *= np.maximum(1 + np.transpose(map_in_threads(solve_channel, channels)), 0)


def _find_short_gaps(mask: Mask) -> Mask:
    """Return the points that have a True within `_MAX_NOISE_GAP` points on both sides."""
    counts = np.pad(mask, (_MAX_NOISE_GAP + 1, _MAX_NOISE_GAP)).cumsum()
    has_true = counts[_MAX_NOISE_GAP:] > counts[:-_MAX_NOISE_GAP]
    return has_true[: len(mask)] & has_true[_MAX_NOISE_GAP + 1 :]


def _solve_least_change(terms: Floats, unknowns: Indices, stiffness: Floats) -> Floats:
    """The x that minimizes Σ (Σ terms × (1 + x))² + Σ stiffness × x², by conjugate gradients."""

    def sum_per_texel(factors: Floats) -> Floats:
        return np.bincount(unknowns.ravel(), (terms * factors).ravel(), len(stiffness)).astype(terms.dtype)

    diagonal, change = sum_per_texel(terms) + stiffness, np.zeros_like(stiffness)
    residual = -sum_per_texel(terms.sum(axis=0))
    direction = residual / diagonal
    error = (residual * direction).sum()
    for _ in range(_MAX_ITERATIONS):
        if error < 1e-12:
            break
        response = (
            sum_per_texel(np.einsum("tp,tp->p", terms, direction.take(unknowns, mode="clip")))
            + stiffness * direction
        )
        step = error / (direction * response).sum()
        change += step * direction
        residual -= step * response
        error, previous_error = (residual**2 / diagonal).sum(), error
        direction = residual / diagonal + direction * (error / previous_error)
    return change
