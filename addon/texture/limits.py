"""The size limit of a cubemap face."""

from ..errors import CubelightError

#: The widest face, in pixels. Such a cube takes 1.6 GB.
MAX_SIZE = 4096


def check_size(size: int) -> None:
    if not 1 <= size <= MAX_SIZE:
        raise CubelightError(f"faces must be 1 to {MAX_SIZE} pixels wide, not {size}")
