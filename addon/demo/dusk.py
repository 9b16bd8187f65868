"""An evening sky as a cubemap."""

import numpy as np

from ..cube.cubemap import Cubemap
from ..cube.faces import compute_texel_directions

SUN_DIRECTION = np.array([-0.62, 0.74, 0.26]) / np.linalg.norm([-0.62, 0.74, 0.26])
HAZE_COLOR = (0.78, 0.42, 0.3)

_GRADIENT_HEIGHTS = (-1, -0.05, 0.02, 0.12, 0.3, 1)
_GRADIENT_COLORS = (
    (0.1, 0.08, 0.08),
    HAZE_COLOR,
    HAZE_COLOR,
    (0.62, 0.45, 0.48),
    (0.17, 0.27, 0.52),
    (0.04, 0.11, 0.36),
)


def create_dusk_sky(size: int = 256) -> Cubemap:
    directions = compute_texel_directions(size)
    height = directions[..., 2:]
    sky = np.concatenate(
        [np.interp(height, _GRADIENT_HEIGHTS, channel) for channel in np.transpose(_GRADIENT_COLORS)], axis=-1
    )
    sun_cosine = np.maximum(directions @ SUN_DIRECTION, 0)[..., None]
    sky += sun_cosine**14 * (0.3, 0.16, 0.02) + sun_cosine**700 * (4, 2.4, 0.8)

    # Clouds: a sum of sine waves of increasing frequency on a horizontal plane, stretched along X.
    cloud_coordinates = directions[..., :2] / (np.abs(height) + 0.12) * (0.9, 2.2)
    generator = np.random.default_rng(4)
    frequencies = 1.35 ** np.arange(12)
    waves = (
        np.sin(
            cloud_coordinates @ (generator.normal(size=(2, 12)) * frequencies) + generator.uniform(0, 7, 12)
        )
        @ frequencies**-0.8
    )
    cloud_coverage = np.clip(waves[..., None] * 0.5 - 0.1, 0, 0.8) * np.clip(height * 7, 0, 1)
    sky += cloud_coverage * ((0.85, 0.5, 0.45) + sun_cosine**4 * (0.35, 0.2, 0) - sky)
    return Cubemap(np.concatenate([sky, np.ones_like(height)], axis=-1))
