"""Rays into the hemisphere of each texel's sample, which show whether it is inside a solid."""

import numpy as np

from ..core.arrays import Floats, Mask
from ..geometry.mesh import compute_dot_products, normalize_vectors
from ..geometry.rays import RayFunction
from .coverage import TexelSamples

_RAY_COUNT = 16
#: A screened sample gets no more rays if none of this many hits a back face.
_SCREENING_RAY_COUNT = 2
#: Any sample gets no more rays if all of this many hit a back face, or exactly one does.
_EARLY_EXIT_RAY_COUNT = 6
#: The fraction of the rays that hit a back face within one texel, above which a sample is covered.
_COVERED_FRACTION = 0.6


def _create_directions() -> Floats:
    """Return (rays, 3) cosine-weighted directions, the first near the normal. Every prefix is stratified."""
    indices = np.arange(_RAY_COUNT)
    reversed_bits = (indices[:, None] >> np.arange(4) & 1) @ (8, 4, 2, 1)
    radii, angles = np.sqrt((reversed_bits + 0.5) / _RAY_COUNT), indices * np.pi * (3 - np.sqrt(5))
    return np.column_stack([radii * np.cos(angles), radii * np.sin(angles), np.sqrt(1 - radii**2)])


class HemisphereSampler:
    """Casts one ray for each sample, and more on request: most results matter only for unlit samples."""

    def __init__(self, samples: TexelSamples, cast_rays: RayFunction, ray_length: float) -> None:
        self._samples, self._cast_rays, self._ray_length = samples, cast_rays, ray_length
        self._vectors = (_create_directions() * ray_length).astype(np.float32)
        #: The number of rays, then of those that hit a back face, a back face within a texel, and nothing.
        self._counts = np.zeros((4, len(samples.texels)), np.uint8)
        self._cast_until(np.ones(len(samples.texels), bool), 1)
        self.complete_samples(self.is_covered)

    @property
    def back_face_fractions(self) -> Floats:
        return np.divide(self._counts[1], self._counts[0], dtype=np.float32)

    @property
    def is_covered(self) -> Mask:
        """Whether most rays hit a back face within one texel, as under a rug."""
        return self._counts[2] > np.float32(_COVERED_FRACTION) * self._counts[0]

    @property
    def sees_sky(self) -> Mask:
        return self._counts[3] > 0

    def complete_samples(self, is_selected: Mask) -> None:
        self._cast_until(is_selected, _EARLY_EXIT_RAY_COUNT)
        ray_counts, back_counts, near_counts, _ = self._counts
        is_uniform = (back_counts == ray_counts) & ((near_counts == 0) | (near_counts == ray_counts))
        self._cast_until(is_selected & ~is_uniform & (back_counts != 1), _RAY_COUNT)

    def screen_samples(self, is_selected: Mask) -> None:
        """Complete those of the selected samples whose first rays hit a back face."""
        self._cast_until(is_selected, _SCREENING_RAY_COUNT)
        self.complete_samples(is_selected & (self._counts[1] > 0))

    def restart_samples(self, is_moved: Mask) -> None:
        """Discard the rays of samples that have moved, and screen them again."""
        self._counts *= ~is_moved
        self.screen_samples(is_moved)

    def _cast_until(self, is_selected: Mask, ray_count: int) -> None:
        rows, samples = np.flatnonzero(is_selected & (self._counts[0] < ray_count)), self._samples
        if not len(rows):
            return
        rows = rows[self._counts[0].take(rows).argsort(kind="stable")]  # Each ray is then cast for a prefix.
        counts, sizes = self._counts.take(rows, axis=1), samples.texel_sizes.take(rows)
        stops = np.bincount(counts[0], minlength=ray_count).cumsum()
        origins, normals = samples.compute_ray_origins(rows), samples.face_normals.take(rows, axis=0)
        first_axes = normalize_vectors(samples.tangents[0].take(rows, axis=0))
        second_axes = np.cross(normals, first_axes)
        for index in np.flatnonzero(stops):
            (x, y, z), active = self._vectors[index], slice(stops[index])
            vectors = x * first_axes[active] + y * second_axes[active] + z * normals[active]
            fractions, hit_normals = self._cast_rays(origins[active], vectors)
            is_back_face = compute_dot_products(hit_normals, vectors) > 0
            is_near = is_back_face & (fractions * self._ray_length < sizes[active])
            counts[:, active] += np.stack([np.ones_like(is_near), is_back_face, is_near, np.isinf(fractions)])
        self._counts[:, rows] = counts
