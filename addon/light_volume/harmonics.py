"""Real spherical harmonics up to order 2, without the Condon-Shortley phase. Importable without Blender.

Coefficients are (..., 9, 3): incoming RGB radiance, in the order of `evaluate_polynomials`.
"""

import numpy as np
from numpy.typing import ArrayLike

from ..core.arrays import Floats

COEFFICIENT_COUNT = 9
#: The factors that make the polynomials orthonormal over the sphere.
BASIS_FACTORS = np.sqrt(np.array([4, 12, 12, 12, 60, 60, 5, 60, 15]) / (16 * np.pi))
#: The convolution with a clamped cosine, divided by π, for each coefficient.
COSINE_FACTORS = np.repeat([1, 2 / 3, 1 / 4], [1, 3, 5])
#: Irradiance ÷ π = Σ factor × coefficient × polynomial(normal).
DIFFUSE_FACTORS = BASIS_FACTORS * COSINE_FACTORS


def evaluate_polynomials(directions: ArrayLike) -> Floats:
    """Return (..., 9) for the unit vectors `directions`: 1, y, z, x, xy, yz, 3z² - 1, xz, x² - y²."""
    x, y, z = np.moveaxis(np.asarray(directions, np.float64), -1, 0)
    return np.stack([np.ones_like(x), y, z, x, x * y, y * z, 3 * z * z - 1, x * z, x * x - y * y], axis=-1)


def evaluate_diffuse(coefficients: Floats, normals: ArrayLike) -> Floats:
    """Return (..., 3) irradiance ÷ π, the unit of a lightmap. It can be negative opposite a strong light."""
    return np.einsum("...k,...kc->...c", evaluate_polynomials(normals) * DIFFUSE_FACTORS, coefficients)


def create_fit_matrix(normals: Floats) -> Floats:
    """Return the (9, normals) least-squares matrix from irradiance ÷ π at `normals` to coefficients."""
    return np.linalg.pinv(evaluate_polynomials(normals) * DIFFUSE_FACTORS)


def rotate_coefficients(coefficients: Floats, matrix: ArrayLike) -> Floats:
    """Return `coefficients` in other axes. The orthogonal 3×3 `matrix` maps a direction to those axes."""
    directions = create_sphere_directions(2 * COEFFICIENT_COUNT)
    source, target = (
        evaluate_polynomials(vectors) * BASIS_FACTORS
        for vectors in (directions, directions @ np.asarray(matrix).T)
    )
    return ((np.linalg.pinv(target) @ source).round(12) @ coefficients).astype(coefficients.dtype)


def create_sphere_directions(count: int) -> Floats:
    """Return `count` evenly spread unit vectors: a spherical Fibonacci lattice."""
    indices = np.arange(count) + 0.5
    z, angles = 1 - 2 * indices / count, indices * np.pi * (3 - np.sqrt(5))
    radii = np.sqrt(1 - z * z)
    return np.stack([radii * np.cos(angles), radii * np.sin(angles), z], axis=1)
