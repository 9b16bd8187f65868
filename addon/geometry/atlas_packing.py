"""Pack rectangular cells into atlases whose sides are powers of two."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ..core.arrays import Indices
from .rect_packing import Size, pack_rectangles

#: Texels around each instance's UV square, so that filtering never reaches a neighbor. As in Unreal.
BORDER = 1


@dataclass(frozen=True)
class Atlas:
    width: int
    height: int
    #: (cells,): the index of each cell among the sizes that were packed.
    indices: Indices
    #: (cells, 2) lower left corners and (cells, 2) sizes in texels, both with the border.
    positions: Indices
    sizes: Indices


def pack_cells(sizes: Indices, max_side: int) -> Iterator[Atlas]:
    """Pack (n, 2) `sizes`. An atlas side exceeds `max_side` only if a single cell does."""
    pending = np.arange(len(sizes))
    while len(pending):
        pending_sizes = sizes[pending]
        area = pending_sizes.prod(axis=1).sum()
        *smaller_shapes, largest_shape = _iterate_shapes(pending_sizes.max(axis=0).tolist(), max_side)
        for shape in [*(shape for shape in smaller_shapes if shape[0] * shape[1] >= area), largest_shape]:
            positions = pack_rectangles(pending_sizes, shape, allow_partial=shape == largest_shape)
            if positions is not None:
                break
        assert positions is not None
        is_placed = positions[:, 0] >= 0
        yield Atlas(*shape, pending[is_placed], positions[is_placed], pending_sizes[is_placed])
        pending = pending[~is_placed]


def round_up_to_power_of_two(value: int) -> int:
    return 1 << (value - 1).bit_length()


def _iterate_shapes(min_size: list[int], max_side: int) -> Iterator[Size]:
    """Yield atlas sizes of doubling area, from the smallest that holds `min_size`."""
    width, height = map(round_up_to_power_of_two, min_size)
    yield width, height
    while min(width, height) < max_side:
        width, height = (width, 2 * height) if height < width else (2 * width, height)
        yield width, height
