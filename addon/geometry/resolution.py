"""The valid sizes of a lightmap."""

import math
from functools import lru_cache

MIN_RESOLUTION, MAX_RESOLUTION = 4, 4096
#: Used to validate UVs before a size is allocated.
DEFAULT_RESOLUTION = 64


@lru_cache
def round_resolution(resolution: float) -> int:
    """Round `resolution` up to a multiple of 4, clamped to `MIN_RESOLUTION` and `MAX_RESOLUTION`."""
    return 4 * math.ceil(min(max(resolution, MIN_RESOLUTION), MAX_RESOLUTION) / 4 - 1e-4)
