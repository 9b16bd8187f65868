"""Project a cubemap onto the first nine spherical harmonics."""

import numpy as np

from ..core.arrays import Floats
from .axes import compute_axis_matrix
from .cubemap import Cubemap
from .faces import compute_solid_angles, compute_texel_directions
from .resize import resize_cubemap

#: The real basis for a unit direction, by band and then by m. No term has a minus sign.
BASIS = (
    "0.282095",
    "0.488603 y",
    "0.488603 z",
    "0.488603 x",
    "1.092548 x y",
    "1.092548 y z",
    "0.315392 (3 z z - 1)",
    "1.092548 x z",
    "0.546274 (x x - y y)",
)
#: The factors that convert radiance coefficients to irradiance coefficients.
COSINE_LOBE = np.pi * np.array([1, *[2 / 3] * 3, *[1 / 4] * 5])

_INTEGRATION_SIZE = 128


def compute_radiance_harmonics(cube: Cubemap, axes: str) -> Floats:
    """Return the RGB coefficient (9, 3) of each term of `BASIS`, in the axis convention `axes`."""
    faces = (
        resize_cubemap(cube, _INTEGRATION_SIZE).faces[..., :3]
        * compute_solid_angles(_INTEGRATION_SIZE)[..., None]
    )
    x, y, z = compute_axis_matrix(axes) @ compute_texel_directions(_INTEGRATION_SIZE).reshape(-1, 3).T
    terms = np.array([np.ones_like(x), y, z, x, x * y, y * z, 3 * z * z - 1, x * z, x * x - y * y])
    scales = np.sqrt(np.array([1, 3, 3, 3, 15, 15, 5 / 4, 15, 15 / 4]) / (4 * np.pi))
    return scales[:, None] * (terms @ faces.reshape(-1, 3))
