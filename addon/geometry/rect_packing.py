"""A guillotine rectangle packer, for UV charts and for atlas cells."""

import heapq
from bisect import bisect_left, insort
from collections.abc import Mapping, Sequence

import numpy as np

from ..core.arrays import Indices, Mask

Box = tuple[int, int, int, int]  #: x, y, width, height
Size = tuple[int, int]  #: width, height


def pack_rectangles(
    sizes: Indices,
    bin_size: Size,
    holes: Mapping[int, Sequence[Box]] | None = None,
    *,
    allow_partial: bool = False,
) -> Indices | None:
    """Return the corner of each of (n, 2) `sizes`, or None if they do not all fit `bin_size`.

    `holes` are free boxes within the rectangle of each index. With `allow_partial`, a rectangle that does
    not fit gets the corner (-1, -1).
    """
    order = np.lexsort((-sizes[:, 0], -sizes[:, 1]))
    ordered = sizes[order]
    keys = ordered @ (1, 1 << 32)
    if holes:
        keys[np.isin(order, list(holes))] = -1 - np.arange(len(holes))
    # Each run of equal rectangles without holes is placed a row at a time.
    starts = [0, *(np.flatnonzero(keys[1:] != keys[:-1]) + 1).tolist(), len(keys)]
    # In order of decreasing height, a free box stays tall enough, so only its width needs a search.
    short_boxes = [(-bin_size[1], bin_size[0], 0, 0)]
    tall_boxes: list[Box] = []
    xs: list[int] = []
    ys: list[int] = []
    for stop, (width, height) in zip(starts[1:], ordered[starts[:-1]].tolist(), strict=True):
        while remaining := stop - len(xs):
            while short_boxes and -short_boxes[0][0] >= height:
                negated_height, free_width, y, x = heapq.heappop(short_boxes)
                insort(tall_boxes, (free_width, -negated_height, y, x))
            box_index = bisect_left(tall_boxes, (width,))
            if box_index == len(tall_boxes):
                if not allow_partial:
                    return None
                xs += [-1] * remaining
                ys += [-1] * remaining
                break
            free_width, free_height, y, x = tall_boxes.pop(box_index)
            count = min(remaining, free_width // width)
            xs += range(x, x + count * width, width)
            ys += [y] * count
            if free_width > count * width:
                insort(tall_boxes, (free_width - count * width, height, y, x + count * width))
            if free_height > height:
                heapq.heappush(short_boxes, (height - free_height, free_width, y + height, x))
            for left, bottom, hole_width, hole_height in holes.get(order.item(stop - 1), ()) if holes else ():
                heapq.heappush(short_boxes, (-hole_height, hole_width, y + bottom, x + left))
    positions = np.empty_like(sizes)
    positions[order, 0], positions[order, 1] = xs, ys
    return positions


def find_empty_boxes(occupied: Mask, max_count: int) -> list[Box]:
    """Return up to `max_count` of the largest disjoint free rectangles in the (height, width) `occupied`."""
    occupied = occupied.copy()
    height, width = occupied.shape
    rows, columns = np.arange(1, height + 1)[:, None], np.arange(1, width + 1)
    boxes = []
    for _ in range(max_count):
        # Each texel is in the top row of the box that is as tall as the free column below it.
        bottoms = np.maximum.accumulate(occupied * rows, axis=0)
        # The offset restarts the running maximum of the margins above each occupied texel.
        offsets = bottoms * width
        sides = np.stack([occupied, occupied[:, ::-1]])
        margins = np.maximum.accumulate(sides * columns, axis=2) * ~sides
        lefts = np.maximum.accumulate(margins[0] + offsets, axis=0) - offsets
        rights = np.maximum.accumulate(margins[1, :, ::-1] + offsets, axis=0) - offsets
        widths, heights = width - lefts - rights, rows - bottoms
        index = int(np.argmax(widths * heights))
        left, bottom, box_width, box_height = (
            array.item(index) for array in (lefts, bottoms, widths, heights)
        )
        if box_width * box_height < occupied.size / 200:
            break
        boxes.append((left, bottom, box_width, box_height))
        occupied[bottom : bottom + box_height, left : left + box_width] = True
    return boxes
