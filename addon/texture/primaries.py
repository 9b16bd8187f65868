"""Matrices between linear RGB color spaces."""

import struct

import numpy as np
from numpy.typing import ArrayLike, NDArray

Matrix = NDArray[np.float64]

_D65, _ACES_WHITE = (0.3127, 0.3290), (0.32168, 0.33767)
#: CIE xy of red, green, blue and white.
_REC709 = ((0.64, 0.33), (0.30, 0.60), (0.15, 0.06), _D65)
_CHROMATICITIES_BY_INTEROP_NAME = {
    "lin_rec709": _REC709,
    "lin_rec2020": ((0.708, 0.292), (0.170, 0.797), (0.131, 0.046), _D65),
    "lin_p3d65": ((0.680, 0.320), (0.265, 0.690), (0.150, 0.060), _D65),
    "lin_adobergb": ((0.64, 0.33), (0.21, 0.71), (0.15, 0.06), _D65),
    "lin_ap0": ((0.7347, 0.2653), (0.0, 1.0), (0.0001, -0.0770), _ACES_WHITE),
    "lin_ap1": ((0.713, 0.293), (0.165, 0.830), (0.128, 0.044), _ACES_WHITE),
}
_BRADFORD = np.array([[0.8951, 0.2664, -0.1614], [-0.7502, 1.7135, 0.0367], [0.0389, -0.0685, 1.0296]])
#: Above the rounding of OpenColorIO configurations and file headers, and below a visible difference.
_IDENTITY_TOLERANCE = 1e-3
_BLOCK_VALUE_COUNT = 1 << 17


def compute_rec709_matrix(chromaticities: ArrayLike) -> Matrix:
    """Return the matrix to linear Rec.709 from RGB with `chromaticities` (4, 2), mapping white to white."""
    source, target = _compute_cone_matrix(chromaticities), _compute_cone_matrix(_REC709)
    return np.linalg.solve(target, source)


def _compute_xyz_rec709_matrix() -> Matrix:
    """Return the matrix to linear Rec.709 from CIE XYZ, in which the D65 white is not (1, 1, 1)."""
    x, y = _D65
    return compute_rec709_matrix(((1, 0), (0, 1), (0, 0), _D65)) / (x / y, 1, (1 - x - y) / y)


def _compute_cone_matrix(chromaticities: ArrayLike) -> Matrix:
    """Return the matrix from RGB to Bradford cone responses that are relative to the white point's."""
    x, y = np.transpose(chromaticities)
    cones = _BRADFORD @ np.array([x, y, 1 - x - y])
    primaries = cones[:, :3] / cones[:, 3:]
    return primaries * np.linalg.solve(primaries, np.ones(3))


def find_exr_matrix(interop_id: bytes | None, chromaticities: bytes | None) -> Matrix | None:
    """Return the matrix to Rec.709 for the values of these two OpenEXR attributes, if they declare one."""
    name = (interop_id or b"").decode("latin-1").rpartition("_")[0]  # Without the image state.
    if name in _CHROMATICITIES_BY_INTEROP_NAME:
        return compute_rec709_matrix(_CHROMATICITIES_BY_INTEROP_NAME[name])
    if name == "lin_ciexyzd65":
        return _compute_xyz_rec709_matrix()
    if not chromaticities or interop_id == b"data":
        return None
    try:
        with np.errstate(all="ignore"):
            matrix = compute_rec709_matrix(np.reshape(struct.unpack("<8f", chromaticities), (4, 2)))
    except (struct.error, np.linalg.LinAlgError):  # Some writers leave the attribute zeroed.
        return None
    return matrix if np.isfinite(matrix).all() else None


def is_identity(matrix: Matrix) -> bool:
    return bool(np.abs(matrix - np.eye(3)).max() < _IDENTITY_TOLERANCE)


def transform_colors(colors: NDArray[np.float32], matrix: Matrix) -> None:
    """Multiply the RGB of `colors` (rows, ..., 3 or 4) by `matrix`, in place. Non-finite colors are kept."""
    transposed = matrix.T.astype(np.float32)
    row_count = max(_BLOCK_VALUE_COUNT * len(colors) // max(colors.size, 1), 1)
    for start in range(0, len(colors), row_count):
        block = colors[start : start + row_count, ..., :3]
        with np.errstate(all="ignore"):
            transformed = block @ transposed
        np.copyto(block, transformed, where=np.isfinite(transformed))
