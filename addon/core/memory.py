"""Refuse a job before it starts if the process cannot allocate the memory that it needs."""

import numpy as np

from ..errors import CubelightError


def require_memory(byte_count: int, purpose: str, remedy: str) -> None:
    """Raise CubelightError unless `byte_count` bytes can be reserved. No page is touched, so it is fast."""
    try:
        np.empty(byte_count, np.uint8)
    except MemoryError as error:
        raise CubelightError(
            f"{purpose} needs about {byte_count / 1e9:.1f} GB of memory, which is not available: {remedy}"
        ) from error
