"""Array operations that several packages share."""

from collections.abc import Iterable
from functools import reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Indices = NDArray[np.integer[Any]]
Mask = NDArray[np.bool_]
Pixels = NDArray[np.float32]

_HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


def sum_components(values: Floats) -> Floats:
    """Sum over a short last axis, ten times faster than `np.sum`."""
    return reduce(np.add, (values[..., index] for index in range(values.shape[-1])))


def put_rows(target: Floats, indices: Indices, rows: Floats) -> None:
    """Assign `rows` at the flat `indices` of a contiguous (..., channels) `target`, as whole elements.

    This is four times faster than an indexed assignment.
    """
    row_type = np.dtype((np.void, target.shape[-1] * target.itemsize))
    target.view(row_type).put(indices, np.ascontiguousarray(rows, target.dtype).view(row_type))


def sort_indices(keys: Indices) -> Indices:
    """Return a stable `argsort` of non-negative `keys`. Sorting them with their indices is twice as fast."""
    index_bits, packed = len(keys).bit_length(), keys.astype(np.uint64)
    excess_bits = max(int(packed.max(initial=0)).bit_length() + index_bits - 64, 0)
    packed >>= np.uint64(excess_bits)
    packed <<= np.uint64(index_bits)
    packed |= np.arange(len(keys), dtype=np.uint64)
    packed.sort()
    order = packed.view(np.int64) & (1 << index_bits) - 1
    # A stable sort takes linear time for keys that are nearly in order.
    return order[keys.take(order).argsort(kind="stable")] if excess_bits else order


def hash_columns(columns: Iterable[Indices], initial: Indices | int = 0) -> Indices:
    """Return a 64-bit hash of each row of the integer `columns`."""
    keys = np.asarray(initial, np.uint64)
    for column in columns:
        mixed = column.astype(np.uint64)
        mixed ^= keys
        mixed ^= keys >> np.uint64(29)
        mixed *= _HASH_MULTIPLIER
        keys = mixed
    return keys


def find_unique_rows(rows: NDArray[np.float32]) -> tuple[Indices, Indices]:
    """Return the ascending index of each distinct row's first occurrence, and each row's index among those.

    Rows are sorted by a 64-bit hash, several times faster than `np.unique` sorts their bytes. A collision
    can only leave equal rows unmerged.
    """
    words = (rows + np.float32(0)).view(np.uint32)  # Equal values then have equal bits: −0 becomes 0.
    order = sort_indices(hash_columns(words.T))
    words, is_start = words.take(order, axis=0), np.ones(len(rows), bool)
    is_start[1:] = (words[1:] != words[:-1]).any(axis=1)
    first_occurrences = np.empty_like(order)
    first_occurrences[order] = np.minimum.reduceat(order, np.flatnonzero(is_start))[is_start.cumsum() - 1]
    is_first = first_occurrences == np.arange(len(rows))
    return np.flatnonzero(is_first), (is_first.cumsum() - 1)[first_occurrences]


def compute_bilinear_taps(
    x: NDArray[np.floating], y: NDArray[np.floating], shape: tuple[int, ...]
) -> tuple[NDArray[np.int64], NDArray[np.floating]]:
    """Return the flat indices (..., 4) and weights of the texels that bilinear filtering reads.

    Texel centers are at integer `x` and `y`, which are clamped to an image of `shape` (height, width, ...).
    """
    height, width = shape[:2]
    column, row = np.clip(np.floor(x), 0, width - 2), np.clip(np.floor(y), 0, height - 2)
    right, down = np.clip(x - column, 0, 1), np.clip(y - row, 0, 1)
    weights = np.stack(
        [(1 - right) * (1 - down), right * (1 - down), (1 - right) * down, right * down], axis=-1
    )
    first = np.asarray(row, np.int64) * width + np.asarray(column, np.int64)
    return np.add.outer(first, [0, 1, width, width + 1]), weights


def sample_bilinear(
    images: NDArray[np.float32],
    x: NDArray[np.floating],
    y: NDArray[np.floating],
    layer: NDArray[np.integer] | int = 0,
) -> NDArray[np.float32]:
    """Sample `images` ([layers,] height, width, channels) at the coordinates of `compute_bilinear_taps`."""
    height, width, channel_count = images.shape[-3:]
    indices, weights = compute_bilinear_taps(x, y, (height, width))
    indices += np.asarray(layer, np.int64)[..., None] * (height * width)
    texels = images.reshape(-1, channel_count).take(indices, axis=0)
    return np.einsum("...t,...tc->...c", weights.astype(np.float32), texels)
