"""A regular grid of light probes, and its interpolation. Importable without Blender."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..core.arrays import Floats, Mask
from .harmonics import COEFFICIENT_COUNT

#: The offsets of the 26 probes that share an interpolation cell with a probe.
NEIGHBOR_OFFSETS = np.array([offset for offset in product((-1, 0, 1), repeat=3) if any(offset)])


@dataclass(frozen=True, eq=False)
class GridLayout:
    """An axis-aligned box in world space and Blender units, with a probe at the center of each cell."""

    name: str
    #: (3,) each: the corners of the box.
    minimum: Floats
    maximum: Floats
    #: The cells along x, y and z: at least 2 each.
    counts: tuple[int, int, int]

    @property
    def spacing(self) -> Floats:
        return (self.maximum - self.minimum) / self.counts

    @property
    def probe_count(self) -> int:
        return self.counts[0] * self.counts[1] * self.counts[2]

    def to_json(self) -> dict[str, object]:
        bounds = {"min": self.minimum.tolist(), "max": self.maximum.tolist()}
        return {"name": self.name, **bounds, "counts": list(self.counts)}

    def compute_positions(self) -> Floats:
        """Return the world positions of the probes, as (x count, y count, z count, 3)."""
        return self.minimum + (np.moveaxis(np.indices(self.counts), 0, -1) + 0.5) * self.spacing

    def contains_points(self, points: Floats) -> Mask:
        return ((points >= self.minimum) & (points <= self.maximum)).all(axis=-1)

    def interpolate_values(self, values: Floats, points: Floats) -> Floats:
        """Interpolate (x, y, z, ...) `values` trilinearly at (n, 3) `points`, clamped to the outer probes."""
        last_indices = np.array(self.counts) - 1
        coordinates = np.clip((points - self.minimum) / self.spacing - 0.5, 0, last_indices)
        first_indices = np.minimum(coordinates.astype(np.int64), last_indices - 1)
        fractions = coordinates - first_indices
        total = np.zeros((len(points), *values.shape[3:]), values.dtype)
        for corner in product((0, 1), repeat=3):
            weights = np.where(corner, fractions, 1 - fractions).prod(axis=1)
            total += np.einsum("n,n...->n...", weights, values[tuple((first_indices + corner).T)])
        return total


@dataclass(frozen=True, eq=False)
class ProbeGrid(GridLayout):
    """The arrays are (x count, y count, z count, 9, 3): see `harmonics.py`. World axes, linear Rec.709."""

    #: The sky, emission and all bounces.
    indirect: Floats
    #: The direct light of static lamps.
    direct: Floats
    #: (9, 3): the unoccluded sky. Only the level's grid has it.
    sky: Floats | None = None

    def get_coefficients(self, *, include_direct: bool = True) -> Floats:
        return self.indirect + self.direct if include_direct else self.indirect


def sample_probe_grids(
    grids: Sequence[ProbeGrid], points: ArrayLike, *, include_direct: bool = True
) -> Floats:
    """Return (n, 9, 3) at (n, 3) `points`, each from the last grid that contains it, else from the first."""
    positions = np.asarray(points, np.float64)
    coefficients = np.zeros((len(positions), COEFFICIENT_COUNT, 3), np.float32)
    for index, grid in enumerate(grids):
        is_covered = grid.contains_points(positions) | (index == 0)
        coefficients[is_covered] = grid.interpolate_values(
            grid.get_coefficients(include_direct=include_direct), positions[is_covered]
        )
    return coefficients


def list_neighbors(values: NDArray[Any]) -> list[NDArray[Any]]:
    """Return (x, y, z) `values` at each of `NEIGHBOR_OFFSETS`. Outside the grid they are 0."""
    padded, (x_count, y_count, z_count) = np.pad(values, 1), values.shape
    return [padded[x : x + x_count, y : y + y_count, z : z + z_count] for x, y, z in NEIGHBOR_OFFSETS + 1]
