"""The cubemap type that all readers return and all writers accept."""

from dataclasses import dataclass

import numpy as np

from ..core.arrays import Pixels


@dataclass(frozen=True, eq=False)
class Cubemap:
    """Faces +X −X +Y −Y +Z −Z as (6, N, N, 4): linear light, straight alpha, top row first.

    They are always in the `d3d` axis convention: Blender's direction (x, y, z) is looked up at (x, z, y).
    """

    faces: Pixels

    def __post_init__(self) -> None:
        faces = np.ascontiguousarray(self.faces, np.float32)
        if faces.ndim != 4 or faces.shape != (6, faces.shape[1], faces.shape[1], 4):
            raise ValueError(f"faces must have the shape (6, N, N, 4), not {faces.shape}")
        object.__setattr__(self, "faces", faces)

    @property
    def size(self) -> int:
        return self.faces.shape[1]
