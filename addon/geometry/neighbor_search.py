"""Approximate nearest neighbors of points with different search radii, by sorting a hash grid."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from functools import reduce
from itertools import chain

import numpy as np

from ..core.arrays import Floats, Indices, Mask, hash_columns
from .topology import compact_labels

_RANK_BITS = np.uint64(10)


def iterate_neighbors(
    positions: Floats, directions: Floats, cell_sizes: Floats, queries: Indices, count: int, seed: int
) -> Iterator[tuple[Indices, Indices]]:
    """Yield batches of (query, neighbor) indices of points in one grid cell with similar `directions`.

    A query gets up to 2 × `count` neighbors from each octave of `cell_sizes` at or above its own. The grid
    origin and the direction bins depend on `seed`, so another seed finds pairs that a cell border separated.
    """
    random = np.random.default_rng(seed)
    offset = random.random((3, 1))
    sort_axis = random.dirichlet((4, 4, 4))[:, None] * (2 ** int(_RANK_BITS) - 1)
    bins = directions.T + (random.random((directions.shape[1], 1)) * 0.8 + 0.1)
    direction_keys, coordinates = hash_cells(bins), np.ascontiguousarray(positions.T)
    octaves = np.ceil(np.log2(np.maximum(cell_sizes, 1e-30))).astype(np.int32)

    index_bits = np.uint64(len(positions).bit_length())
    cell_shift, index_mask = index_bits + _RANK_BITS, (np.uint64(1) << index_bits) - np.uint64(1)
    # The top bits of a hash index a table of the occupied cells, which most points of other octaves miss.
    table_shift = np.uint64(64 - 3) - index_bits

    def sort_points(points: Indices, octave: int, is_occupied: Mask | None = None) -> Indices:
        """Return keys of the cell's hash, the position along `sort_axis` and the index, in that order."""
        scaled = np.multiply(coordinates.take(points, axis=1), 2.0**-octave, dtype=np.float64) + offset
        hashes = hash_cells(scaled, direction_keys.take(points))
        if is_occupied is not None:
            rows = np.flatnonzero(is_occupied.take((hashes >> table_shift).view(np.int64)))
            points, scaled, hashes = points.take(rows), scaled.take(rows, axis=1), hashes.take(rows)
        ranks = reduce(np.add, (scaled - np.floor(scaled)) * sort_axis).astype(np.uint64)
        return np.sort(hashes >> cell_shift << cell_shift | ranks << index_bits | points.astype(np.uint64))

    query_octaves = octaves.take(queries)
    for octave in np.unique(octaves).tolist():
        target_keys = sort_points(np.flatnonzero(octaves == octave), octave)
        is_occupied = np.zeros(1 << 64 - int(table_shift), bool)
        is_occupied[(target_keys >> table_shift).view(np.int64)] = True
        source_keys = sort_points(queries[query_octaves <= octave], octave, is_occupied)
        targets, sources = ((keys & index_mask).view(np.int64) for keys in (target_keys, source_keys))
        insertions, source_cells = np.searchsorted(target_keys, source_keys), source_keys >> cell_shift
        # No cell has the hash of the padding.
        target_cells = np.pad(target_keys >> cell_shift, count + 1, constant_values=1 << 63)[1:]
        for shift in range(2 * count + 1):
            matches = np.flatnonzero(target_cells[shift:].take(insertions) == source_cells)
            yield sources[matches], targets[insertions[matches] + (shift - count)]


def label_clusters(positions: Floats, directions: Floats, cell_sizes: Floats, phase: float) -> Indices:
    """Return consecutive labels of the points that share a grid cell and a unit bin of `directions`.

    `positions` and `directions` are (3, points). Cell sizes are rounded to octaves. Each `phase`, from 0
    to 1, gives other cell, bin and octave borders.
    """
    offsets = phase * np.array([1, 3, 5, 7, 3, 1]) % 1
    octaves = np.floor(np.log2(np.maximum(cell_sizes, 1e-30)) + phase)
    scales = np.exp2(np.float32(phase - 0.5) - octaves)
    cells = (positions[axis] * scales + np.float32(offsets[axis]) for axis in range(3))
    # Axis-aligned directions stay away from the borders of their bins.
    bins = (directions[axis] + np.float32(0.2 + 0.6 * offsets[3 + axis]) for axis in range(3))
    columns = [*map(np.floor, chain(cells, bins)), octaves]
    # Consecutive points mostly share a cell, so only the first of each run is hashed and sorted.
    is_first = np.arange(len(octaves)) == 0
    for column in columns:
        is_first[1:] |= column[1:] != column[:-1]
    starts = np.flatnonzero(is_first)
    return compact_labels(hash_cells(column.take(starts) for column in columns)).take(is_first.cumsum() - 1)


def hash_cells(coordinates: Iterable[Floats], initial: Indices | int = 0) -> Indices:
    """Return a 64-bit hash of the unit cell of each point. `coordinates` has one array for each axis."""
    return hash_columns((np.floor(values).astype(np.int64) for values in coordinates), initial)
