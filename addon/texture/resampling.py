"""Box-filter resampling along one axis. Each source cell is distributed once, so energy is conserved."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..core.arrays import Floats, Pixels

_BLOCK_VALUE_COUNT = 1 << 17


class Taps(NamedTuple):
    """For each target cell, the indices of its source cells and their weights: (taps, ...)."""

    cells: NDArray[np.intp]
    weights: Pixels


def compute_box_weights(source_edges: Floats, target_edges: Floats) -> Taps:
    """Return how target cells (last axis of `target_edges`) cover source cells, clamped at the ends."""
    epsilon = (source_edges[-1] - source_edges[0]) * 1e-12
    starts = np.clip(target_edges[..., :-1], source_edges[0], source_edges[-1] - 2 * epsilon)
    ends = np.clip(target_edges[..., 1:], starts + epsilon, source_edges[-1])
    edge_cells = np.searchsorted(source_edges[1:-1], target_edges, side="right")
    steps = np.arange(np.diff(edge_cells).max() + 1).reshape(-1, *[1] * target_edges.ndim)
    cells = edge_cells[..., :-1] + steps
    covered = np.minimum(source_edges[1:].take(cells, mode="clip"), ends)
    covered -= starts
    covered /= ends - starts
    covered[-1] = 1
    weights = np.maximum(covered, 0).astype(np.float32)
    weights[1:] -= weights[:-1].copy()
    return Taps(np.minimum(cells, len(source_edges) - 2), weights)


def apply_weights(rows: Pixels, taps: Taps) -> Pixels:
    """Return weighted sums of `rows`: (source, ...) to (*target shape of `taps`, ...)."""
    tap_count = len(taps.cells)
    cells, weights = taps.cells.reshape(tap_count, -1), taps.weights.reshape(tap_count, -1)
    flat = np.ascontiguousarray(rows).reshape(len(rows), -1)
    result = np.empty((cells.shape[1], flat.shape[1]), np.float32)
    for block in split_range(len(result), _BLOCK_VALUE_COUNT // (tap_count * flat.shape[1])):
        np.einsum("kn,knc->nc", weights[:, block], flat.take(cells[:, block], axis=0), out=result[block])
    return result.reshape(taps.cells.shape[1:] + rows.shape[1:])


def apply_column_weights(image: Pixels, taps: Taps) -> Pixels:
    return apply_weights(image.swapaxes(0, 1), taps).swapaxes(0, 1)


def apply_line_weights(lines: Pixels, taps: Taps) -> Pixels:
    """Like `apply_weights`, with separate `taps` per line: (lines, source, C) to (lines, target, C)."""
    line_count, length, channels = lines.shape
    cells = taps.cells + np.arange(line_count)[:, None] * length
    return apply_weights(lines.reshape(-1, channels), Taps(cells, taps.weights))


def split_range(count: int, width: int) -> list[slice]:
    width = max(width, 1)
    return [slice(start, min(start + width, count)) for start in range(0, count, width)]
