"""Correct the artifacts of Open Image Denoise around a small, very bright source such as a sun.

It works on logarithmic values, so it changes the energy of such a source and surrounds it with ringing.
"""

from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from ..core.arrays import Pixels

Scalar = TypeVar("Scalar", bound=np.generic)

#: A highlight is this many times as bright as the image's mean.
_HIGHLIGHT_RATIO = 8
#: In pixels from a highlight: how far the denoiser spreads its energy, and how far the ringing extends.
_SPREAD_RADIUS, _RINGING_RADIUS = 2, 10
#: A neighborhood counts as free of noise if its maximum is at most this many times its minimum.
_MAX_FLAT_RATIO = 1.05


def restore_highlights(denoised: Pixels, noisy: Pixels) -> None:
    """Give the highlights of `denoised` the energy that they have in `noisy`, in place."""
    brightness = denoised[..., 0] + denoised[..., 1] + denoised[..., 2]
    # The second mean is not dominated by a sun, which would hide every lamp.
    clipped_mean = np.minimum(brightness, _HIGHLIGHT_RATIO * brightness.mean()).mean()
    is_highlight = brightness > _HIGHLIGHT_RATIO * clipped_mean
    if not is_highlight.any():
        return
    extents = (np.flatnonzero(is_highlight.any(axis=axis)) for axis in (1, 0))
    crop = tuple(slice(max(ends[0] - _RINGING_RADIUS, 0), ends[-1] + _RINGING_RADIUS + 1) for ends in extents)
    colors, samples, is_highlight = denoised[crop][..., :3].copy(), noisy[crop][..., :3], is_highlight[crop]
    _remove_ringing(colors, samples, _reduce_window(np.maximum, is_highlight, _RINGING_RADIUS))
    # Each pixel's residual is divided among the highlights around it, so no noise is copied pixel by pixel.
    weights = brightness[crop] * is_highlight
    totals = _reduce_window(np.add, weights, _SPREAD_RADIUS)[..., None]
    gains = np.divide(samples - colors, totals, out=np.zeros_like(colors), where=totals > 0)
    colors += weights[..., None] * _reduce_window(np.add, gains, _SPREAD_RADIUS)
    denoised[crop][..., :3] = np.maximum(colors, 0)


def _remove_ringing(colors: Pixels, samples: Pixels, mask: NDArray[np.bool_]) -> None:
    """Clamp to the nearby samples. Noise is skewed toward dark, so their maximum is rarely an upper bound."""
    minimum, maximum = (_reduce_window(operation, samples, 1) for operation in (np.minimum, np.maximum))
    is_flat = (minimum > 0) & (maximum <= _MAX_FLAT_RATIO * minimum)
    np.maximum(colors, minimum, out=colors, where=mask[..., None])
    np.minimum(colors, maximum, out=colors, where=mask[..., None] & is_flat)


def _reduce_window(operation: np.ufunc, values: NDArray[Scalar], radius: int) -> NDArray[Scalar]:
    """Reduce the square of `radius` around each pixel with `operation`, clipped at the image's border."""
    for _ in range(2):
        result = values.copy(order="K")
        for shift in range(1, radius + 1):
            operation(result[shift:], values[:-shift], out=result[shift:])
            operation(result[:-shift], values[shift:], out=result[:-shift])
        values = result.swapaxes(0, 1)
    return values
