"""Choose cell sizes in proportion to their demand, so that they fill atlases within a texel budget."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from ..core.arrays import Floats, Indices
from .atlas_packing import BORDER, pack_cells, round_up_to_power_of_two

#: Cell sides are multiples of this, the block size of compressed textures.
_BLOCK_SIZE = 4
#: Cells may grow past their demand by this factor of area, to fill an atlas.
_MAX_GROWTH = 2.2
#: The fraction of the budget that is shared by demand when fixed or minimum sizes exceed it.
_MIN_BUDGET_FRACTION = 0.25
#: Above this count, packing is estimated from `_ESTIMATED_FILL` and the largest cells.
_MAX_PACKED_CELLS = 2048
_ESTIMATED_FILL = 0.93
#: The largest groups are stretched into leftover space, as many as this number of packed cells allows.
_MAX_STRETCHED_GROUPS, _STRETCH_CELL_BUDGET = 16, 1024


@dataclass(frozen=True)
class CellDemands:
    #: (n,) texels that each cell would have without a budget.
    areas: Floats
    #: (n,) width over height.
    aspects: Floats
    #: (n,) the side of a square with the least area that each cell may have.
    min_sides: Indices
    #: (n,) cells with the same label keep the same shape.
    groups: Indices


def fit_cells(
    demands: CellDemands, fixed_sizes: Indices, texel_budget: int, max_atlas_side: int, max_cell_side: int
) -> Indices:
    """Return (n, 2) sizes for `demands`, which share their atlases with (m, 2) `fixed_sizes`.

    The atlases exceed `texel_budget` only if the fixed and minimum sizes do not fit it.
    """
    max_sides = np.clip(demands.min_sides, min(max_atlas_side, max_cell_side), max_cell_side)

    def get_sizes(factor: float) -> Indices:
        min_areas = np.square(demands.min_sides, dtype=np.float64)
        areas = np.maximum(np.square(np.sqrt(demands.areas * factor) + 2 * BORDER), min_areas)
        widths = np.minimum(np.sqrt(areas * demands.aspects), max_sides)
        blocks = np.minimum(np.stack([widths, areas / widths]), max_sides).T / _BLOCK_SIZE
        blocks = np.where((areas < 1.5 * min_areas)[:, None], np.ceil(blocks - 1e-6), np.rint(blocks))
        return np.maximum(blocks.astype(np.int64), 1) * _BLOCK_SIZE

    def count_texels(sizes: Indices) -> int:
        return count_atlas_texels(np.concatenate([fixed_sizes, sizes]), max_atlas_side)

    total_demand = max(float(demands.areas.sum()), 1e-9)
    max_factor = min(_MAX_GROWTH, _MAX_GROWTH * texel_budget / total_demand)
    min_factor = 0.0
    if len(fixed_sizes) or (min_capacity := count_texels(get_sizes(min_factor))) > texel_budget:
        min_factor = min(1, _MIN_BUDGET_FRACTION * texel_budget / total_demand)
        min_capacity = count_texels(get_sizes(min_factor))
    demanded_sizes = get_sizes(min(1, max_factor))
    cell_area = int(demanded_sizes.prod(axis=1).sum() + fixed_sizes.prod(axis=1).sum())
    capacity = min(texel_budget, round_up_to_power_of_two(cell_area), count_texels(demanded_sizes))
    capacity = max(capacity, min_capacity)

    fit_results: dict[bytes, bool] = {}

    def can_fit(sizes: Indices) -> bool:
        # Sizes are rounded to blocks, so the last steps of a bisection repeat them.
        if (key := sizes.tobytes()) not in fit_results:
            fit_results[key] = int(sizes[:, 0] @ sizes[:, 1]) <= capacity and count_texels(sizes) <= capacity
        return fit_results[key]

    sizes = get_sizes(
        _bisect_predicate(lambda factor: can_fit(get_sizes(factor)), min_factor, max_factor, 10)
    )
    group_count = min(_MAX_STRETCHED_GROUPS, _STRETCH_CELL_BUDGET // (len(sizes) + len(fixed_sizes)))
    group_areas = np.bincount(demands.groups, sizes.prod(axis=1))
    for group in np.argsort(-group_areas, kind="stable")[:group_count]:
        indices = np.flatnonzero(demands.groups == group)
        sizes = _stretch_cells(sizes, indices, can_fit, int(max_sides[indices].max()))
    return sizes


def count_atlas_texels(sizes: Indices, max_side: int) -> int:
    """Return the total area of the atlases that hold (n, 2) `sizes`."""
    if len(sizes) <= _MAX_PACKED_CELLS:
        return sum(atlas.width * atlas.height for atlas in pack_cells(sizes, max_side))
    areas = sizes.prod(axis=1)
    full_count, remainder = divmod(int(areas.sum() / _ESTIMATED_FILL), max_side**2)
    largest = sizes[np.argpartition(areas, -256)[-256:]]
    estimate = full_count * max_side**2 + round_up_to_power_of_two(max(remainder, 1))
    return max(estimate, count_atlas_texels(largest, max_side))


def _stretch_cells(
    sizes: Indices, indices: Indices, can_fit: Callable[[Indices], bool], max_side: int
) -> Indices:
    """Grow the cells at `indices` into free space, one axis after the other, to at most twice their area."""

    def scale_axis(axis: int, factor: float) -> Indices:
        stretched = sizes.copy()
        stretched[indices, axis] = np.minimum(
            sizes[indices, axis] * factor // _BLOCK_SIZE * _BLOCK_SIZE, max_side
        )
        return stretched

    def can_stretch(axis: int, factor: float) -> bool:
        return can_fit(scale_axis(axis, factor))

    max_factor = 2.0
    for axis in (0, 1):
        factor = _bisect_predicate(partial(can_stretch, axis), 1, max_factor, 7)
        sizes, max_factor = scale_axis(axis, factor), max_factor / factor
    return sizes


def _bisect_predicate(
    predicate: Callable[[float], bool], minimum: float, maximum: float, step_count: int
) -> float:
    """Return about the greatest value up to `maximum` that satisfies `predicate`, as `minimum` does."""
    if predicate(maximum):
        return maximum
    for _ in range(step_count):
        middle = (minimum + maximum) / 2
        minimum, maximum = (middle, maximum) if predicate(middle) else (minimum, middle)
    return minimum
