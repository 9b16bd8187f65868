"""Fill the texels that were not traced, without mixing light between charts."""

from __future__ import annotations

from functools import reduce

import numpy as np

from ..core.arrays import Floats, Indices, Mask, put_rows, sum_components
from ..geometry.charts import sum_by_label

#: (column, row) steps to the four edge neighbors, then the four diagonal ones. `index ^ 1` is the opposite.
NEIGHBOR_STEPS = np.array([(-1, 0), (1, 0), (0, -1), (0, 1), (-1, -1), (1, 1), (1, -1), (-1, 1)])


def dilate_charts(values: Floats, chart_ids: Indices, known_mask: Mask, ring_count: int) -> Mask:
    """Extend (height, width, channels) `values` within each chart, in place. Returns the new known mask."""
    flat_values, known_mask = values.reshape(chart_ids.size, -1), known_mask.copy()
    is_in_chart = chart_ids >= 0
    for _ in range(ring_count):
        texels = np.flatnonzero(dilate_mask(known_mask) & ~known_mask & is_in_chart)
        neighbors = find_neighbor_texels(texels, chart_ids.shape)
        is_source = np.where(known_mask, chart_ids, -1).take(neighbors) == chart_ids.take(texels)
        is_source[4:] &= ~is_source[:4].any(axis=0)
        # A gap between two known texels is a wall. Taking the darker side keeps light out of closed rooms.
        for index in range(0, len(NEIGHBOR_STEPS), 2):
            gaps = np.flatnonzero(is_source[index] & is_source[index + 1])
            sides = sum_components(flat_values.take(neighbors[index : index + 2, gaps], axis=0))
            is_source[index : index + 2, gaps] = ~(sides > sides[::-1])
        is_filled = is_source.any(axis=0)
        links = np.flatnonzero(is_source)
        targets = (is_filled.cumsum() - 1).take(links % len(texels))
        totals = sum_by_label(targets, flat_values.take(neighbors.take(links), axis=0))
        put_rows(values, texels[is_filled], totals / np.bincount(targets)[:, None])
        known_mask.ravel()[texels[is_filled]] = True
    return known_mask


def dilate_labels(labels: Indices, ring_count: int) -> None:
    """Give each texel of -1 the label of its nearest labeled texel within `ring_count`, in place."""
    for _ in range(ring_count):
        texels = np.flatnonzero(dilate_mask(labels >= 0) & (labels < 0))
        candidates = labels.take(find_neighbor_texels(texels, labels.shape))
        labels.ravel()[texels] = reduce(lambda first, other: np.where(first >= 0, first, other), candidates)


def fill_push_pull(values: Floats, known_mask: Mask) -> Floats:
    """Fill unknown texels with the mean of the smallest block that has known ones, so that no mip darkens."""
    if known_mask.all() or not known_mask.any():
        return values
    (height, width), channel_count = known_mask.shape, values.shape[2]
    unknown, filled = np.flatnonzero(~known_mask), np.array(values, order="C")
    put_rows(filled, unknown, np.zeros((1, channel_count)))
    sums, counts = filled, known_mask.view(np.uint8)
    if height > 1:
        sums, counts = sums[::2] + sums[1::2], counts[::2] + counts[1::2]
    if width > 1:
        sums, counts = sums[:, ::2] + sums[:, 1::2], counts[:, ::2] + counts[:, 1::2]
    coarse = fill_push_pull(sums / np.maximum(counts, 1)[..., None], counts > 0)
    rows = unknown // width
    blocks = (rows >> 1) * coarse.shape[1] + (unknown - rows * width >> 1)
    put_rows(filled, unknown, coarse.reshape(-1, channel_count).take(blocks, axis=0))
    return filled


def dilate_mask(mask: Mask) -> Mask:
    padded = np.pad(mask, 1)
    rows = padded[:-2] | padded[1:-1] | padded[2:]
    return rows[:, :-2] | rows[:, 1:-1] | rows[:, 2:]


def find_neighbor_texels(texels: Indices, shape: tuple[int, ...]) -> Indices:
    """Return (8, texels) flat indices in the order of `NEIGHBOR_STEPS`, clamped to the atlas."""
    height, width = shape[:2]
    column_steps, row_steps = NEIGHBOR_STEPS.T[..., None]
    neighbors = texels + (row_steps * width + column_steps)
    rows = texels // width
    columns = texels - rows * width
    edge = np.flatnonzero((rows == 0) | (rows == height - 1) | (columns == 0) | (columns == width - 1))
    neighbors[:, edge] = np.clip(rows[edge] + row_steps, 0, height - 1) * width
    neighbors[:, edge] += np.clip(columns[edge] + column_steps, 0, width - 1)
    return neighbors
