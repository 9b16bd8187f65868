"""Turn the diffuse light that was traced at each probe into a finished grid."""

from itertools import permutations, product

import numpy as np

from ..core.arrays import Floats
from .filtering import denoise_probes, fill_invalid_probes, find_valid_links
from .grid import GridLayout, ProbeGrid
from .harmonics import COEFFICIENT_COUNT, DIFFUSE_FACTORS, create_fit_matrix, evaluate_polynomials
from .validity import ProbeOcclusion, find_invalid_probes


def _create_normals() -> Floats:
    """Return McLaren's spherical 7-design: the 24 rotations of a cube, applied to one vector."""
    matrices = np.array(
        [
            np.diag(signs)[list(order)]
            for signs in product((1, -1), repeat=3)
            for order in permutations(range(3))
        ]
    )
    return matrices[np.linalg.det(matrices) > 0] @ np.array([0.86624682, 0.42251865, 0.26663540])


#: The normals at which each probe is traced. Harmonics up to order 5 do not alias into the fit.
PROBE_NORMALS = _create_normals()
_FIT_MATRIX = create_fit_matrix(PROBE_NORMALS).astype(np.float32)
_DIFFUSE_MATRIX = (evaluate_polynomials(PROBE_NORMALS) * DIFFUSE_FACTORS).astype(np.float32)
#: A point light's energy above order 2, over that of order 1. So much of a residual is not noise.
_TRUNCATION_RATIO = 1 / 64


def reconstruct_grid(
    layout: GridLayout, occlusion: ProbeOcclusion, indirect: Floats, direct: Floats, *, has_roof_layer: bool
) -> ProbeGrid:
    """`indirect` and `direct` are (probes, normals, 3). A roof layer lights no probe below it."""
    fits = [_fit_harmonics(light.reshape(*layout.counts, -1, 3)) for light in (indirect, direct)]
    is_invalid = find_invalid_probes(occlusion, (indirect + direct).mean(axis=2).reshape(*layout.counts, -1))
    links = find_valid_links(occlusion.is_connected, ~is_invalid)
    values = np.concatenate([denoise_probes(*fit, links) for fit in fits], axis=-1)
    is_source = ~occlusion.is_outside
    is_source[:, :, -1] &= not has_roof_layer
    values = fill_invalid_probes(values, is_invalid, is_source, links)
    return ProbeGrid(
        layout.name, layout.minimum, layout.maximum, layout.counts, values[..., :3], values[..., 3:]
    )


def _fit_harmonics(light: Floats) -> tuple[Floats, Floats]:
    """Return the coefficients, and the variances for `denoise_probes` as estimated from the residuals."""
    coefficients = _FIT_MATRIX @ light
    residuals = np.square(light - _DIFFUSE_MATRIX @ coefficients, dtype=np.float64).sum(axis=(-2, -1))
    linear_squares = np.square(_DIFFUSE_MATRIX[:, 1:4] @ coefficients[..., 1:4, :]).sum(axis=(-2, -1))
    normal_count = len(PROBE_NORMALS)
    variances = np.maximum(residuals - _TRUNCATION_RATIO * linear_squares, 0) / (
        normal_count - COEFFICIENT_COUNT
    )
    return coefficients, variances * 4 * np.pi * COEFFICIENT_COUNT / normal_count
