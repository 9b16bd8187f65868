"""How HDR values are brought into the range of an 8-bit file."""

from dataclasses import dataclass

import numpy as np

from ..core.arrays import Pixels
from ..core.settings import Settings, declare_setting

MAX_EXPOSURE = 32


@dataclass(frozen=True, kw_only=True)
class ToneSettings(Settings):
    exposure: float = declare_setting(
        0.0,
        "Exposure",
        "In stops: multiplies the colors by 2 to this power, so that bright ones fit an 8-bit file",
        minimum=-MAX_EXPOSURE,
        maximum=MAX_EXPOSURE,
        soft_min=-10,
        soft_max=10,
        step=10,
    )
    view_transform: bool = declare_setting(
        False,
        "View Transform",
        "Apply the scene's view transform, look, exposure and gamma to an 8-bit file, as a render does",
    )

    def apply_exposure(self, pixels: Pixels) -> Pixels:
        """Return RGBA `pixels` with their colors scaled. At an exposure of 0, that is `pixels` itself."""
        return pixels * np.array([2**self.exposure] * 3 + [1], np.float32) if self.exposure else pixels
