"""A first-fit packer for shapes on a texel grid. It fills concavities, but is slower than `rect_packing`."""

from collections.abc import Iterable
from functools import cache, reduce
from operator import and_

import numpy as np

from ..core.arrays import Indices, Mask
from .rect_packing import Box, Size

#: Disjoint boxes, the largest first, whose bounds start at the origin.
Shape = tuple[Box, ...]
#: A shape is tried at rows that are 1 + its height // `_ROWS_PER_STEP` apart.
_ROWS_PER_STEP = 40


def convert_mask_to_shape(mask: Mask) -> Shape:
    """Cover the (height, width) `mask` exactly, merging equal spans of consecutive rows."""
    bordered = np.zeros((mask.shape[0], mask.shape[1] + 2), bool)
    bordered[:, 1:-1] = mask
    rows, columns = np.nonzero(bordered[:, 1:] != bordered[:, :-1])
    spans = np.stack([rows[::2], columns[1::2], columns[::2]])
    rows, stops, starts = spans = spans[:, np.lexsort(spans)]
    first_indices = np.flatnonzero((np.diff(spans, prepend=-2) != ((1,), (0,), (0,))).any(axis=0))
    boxes = np.stack([starts, rows, stops - starts, rows])[:, first_indices]
    boxes[3] = np.diff(first_indices, append=len(rows))
    return tuple(zip(*boxes[:, np.argsort(-boxes[2] * boxes[3], kind="stable")].tolist(), strict=True))


def pack_shapes(variants: Iterable[Iterable[Shape]], bin_size: Size) -> Indices | None:
    """Place the first variant that fits of each item, in order.

    Return (n, 3) rows of x, y and variant index, or None if an item does not fit `bin_size`.
    """
    free_rows = [(1 << bin_size[0]) - 1] * bin_size[1]  # Bit x is set where column x is free.
    # Free space only shrinks, so the search for a shape resumes where the last one ended.
    start_rows: dict[Shape, int] = {}
    placements = []
    for shapes in variants:
        for variant_index, shape in enumerate(shapes):
            height = max(box[1] + box[3] for box in shape)
            rows = range(start_rows.get(shape, 0), bin_size[1] + 1 - height, 1 + height // _ROWS_PER_STEP)
            if position := _find_position(free_rows, shape, rows):
                placements.append((*position, variant_index))
                break
            start_rows[shape] = bin_size[1]
        else:
            return None
        x, y = position
        start_rows[shape] = y
        for left, bottom, width, height in shape:
            bits = (1 << width) - 1 << x + left
            for row in range(y + bottom, y + bottom + height):
                free_rows[row] ^= bits
    return np.array(placements)


def _find_position(free_rows: list[int], shape: Shape, rows: range) -> tuple[int, int] | None:
    """Return the leftmost position in the first of `rows` at which `shape` fits."""
    _, first_bottom, first_width, first_height = shape[0]
    top, skipped_count = first_bottom + first_height, (first_height + 1) // 2
    y = rows.start
    while y < rows.stop:
        # The upper rows of the largest box are also in it at the next positions, so they reject several.
        if not _erode_rows(free_rows[y + first_bottom + skipped_count - 1 : y + top], first_width):
            y += skipped_count
            continue
        columns = -1
        for left, bottom, width, height in shape:
            if not (
                columns := columns & _erode_rows(free_rows[y + bottom : y + bottom + height], width) >> left
            ):
                break
        else:
            return (columns & -columns).bit_length() - 1, y
        y += rows.step
    return None


def _erode_rows(rows: list[int], width: int) -> int:
    """Return a bit for each column at which `width` free columns start in all `rows`."""
    free = reduce(and_, rows)
    for shift in _get_erosion_shifts(width):
        if not (free := free & free >> shift):
            break
    return free


@cache
def _get_erosion_shifts(width: int) -> tuple[int, ...]:
    """Return the shifts for `bits &= bits >> shift` that keep each start of `width` set bits."""
    return (*_get_erosion_shifts(width - width // 2), width // 2) if width > 1 else ()
