"""What the stages that cast rays share."""

from collections.abc import Callable

import numpy as np

from ..core.arrays import Floats
from .mesh import normalize_vectors

#: Takes (rays, 3) origins and vectors; returns the hit fractions and face normals.
RayFunction = Callable[[Floats, Floats], tuple[Floats, Floats]]


def sample_hemispheres(normals: Floats, rng: np.random.Generator) -> Floats:
    """Return a cosine-weighted direction for each of `normals`."""
    return normalize_vectors(normals + normalize_vectors(rng.normal(size=normals.shape)))
