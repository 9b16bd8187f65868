"""Prefilter a cubemap with the GGX lobe, with the view direction along the normal as engines assume.

The convolution sums all texels instead of sampling, so it has no noise. For speed, the lobe is split into
rings. Each is twice as wide and smooth as the previous one, and is summed on a cube of half the size.
"""

import math
from collections.abc import Callable, Sequence
from itertools import permutations, product

import numpy as np

from ..core.arrays import Floats
from ..texture.resampling import split_range
from .cubemap import Cubemap
from .faces import compute_solid_angles, compute_texel_directions, compute_texel_indices
from .resize import list_mip_sizes, resize_cubemap

#: A weight for each haversine, sin²(angle / 2), between two directions.
Lobe = Callable[[Floats], Floats]

_MIN_GRID_SIZE = 32
_RING_TEXELS = 12
_TILE_SIZE = 8
# The 48 rotations and reflections of a cube. The weights for one eighth of a face apply to all texels.
_SYMMETRIES = np.array(
    [np.diag(signs)[list(order)] for order in permutations(range(3)) for signs in product((1, -1), repeat=3)],
    np.float32,
)


def compute_linear_roughnesses(size: int) -> list[float]:
    """Return the default roughness of each mip level: linear, from 0 at the largest to 1 at the smallest."""
    return np.linspace(0, 1, size.bit_length()).tolist()


def build_ggx_mips(cube: Cubemap, roughnesses: Sequence[float] = ()) -> list[Cubemap]:
    """Return all mip levels, prefiltered for `roughnesses` (default: `compute_linear_roughnesses`)."""
    prefilter = Prefilter(cube)
    return list(
        map(
            prefilter.prefilter_ggx,
            roughnesses or compute_linear_roughnesses(cube.size),
            list_mip_sizes(cube.size),
        )
    )


def compute_irradiance(cube: Cubemap, size: int) -> Cubemap:
    """Return irradiance ÷ π for each normal, which is the radiance of a white Lambertian surface."""
    return Prefilter(cube).prefilter_ggx(1, size)  # At roughness 1 the lobe is the plain cosine.


class Prefilter:
    """Filters one cube, and caches the downsampled copies that all roughnesses share."""

    def __init__(self, cube: Cubemap) -> None:
        self._cubes = {cube.size: cube}
        self._grids: dict[int, _SymmetricGrid] = {}

    def prefilter_ggx(self, roughness: float, size: int) -> Cubemap:
        """`roughness` is perceptual: GGX's alpha is its square."""
        alpha = roughness**2
        if alpha * size < 0.1:  # The lobe is narrower than one texel.
            return self._get_or_create_level(size)
        required_size = 2 ** math.ceil(math.log2(3 / alpha))
        finest = max(min(required_size, 1 << max(self._cubes).bit_length() - 1), _MIN_GRID_SIZE)
        scales = [scale for scale in list_mip_sizes(finest) if scale >= _MIN_GRID_SIZE]
        rings = [_create_ring_lobe(alpha, scale, is_first=scale == finest) for scale in scales]
        # Area is uniform in the haversine. The samples are densest at 0, to resolve a narrow lobe.
        haversines = np.linspace(0, 0.5**0.25, 4096) ** 4
        energies = np.array([ring(haversines) @ np.gradient(haversines) for ring in rings])
        faces = np.zeros((6, size, size, 4), np.float32)
        for scale, ring, fraction in zip(scales, rings, energies / energies.sum(), strict=True):
            if scale not in self._grids:
                self._grids[scale] = _SymmetricGrid(self._get_or_create_level(scale))
            faces += resize_cubemap(self._grids[scale].convolve_lobe(ring), size).faces * np.float32(fraction)
        return Cubemap(faces)

    def _get_or_create_level(self, size: int) -> Cubemap:
        if size not in self._cubes:
            nearest = min(
                (cached_size for cached_size in self._cubes if cached_size % size == 0),
                default=max(self._cubes),
            )
            if size > max(self._cubes):
                return resize_cubemap(self._cubes[nearest], size)
            self._cubes[size] = resize_cubemap(self._cubes[nearest], size)
        return self._cubes[size]


def _get_ring_radius(scale: int) -> float:
    """Return the outer angle, in radians, of the ring that is summed at face size `scale`."""
    return _RING_TEXELS * 2 / scale if scale > _MIN_GRID_SIZE else math.pi / 2


def _create_ring_lobe(alpha: float, scale: int, *, is_first: bool) -> Lobe:
    def compute_falloff(haversine: Floats, angle: float) -> Floats:
        """Return 1 up to half of `angle`, falling smoothly to 0 at `angle`."""
        ramp = np.clip(2 - np.sqrt(haversine) * (2 / math.sin(angle / 2)), 0, 1)
        return ramp * ramp * (3 - 2 * ramp)

    def compute_weight(haversine: Floats) -> Floats:
        denominator = alpha**2 + haversine * (1 - alpha**2)
        lobe = np.maximum(1 - 2 * haversine, 0) / (denominator * denominator)
        outer = compute_falloff(haversine, _get_ring_radius(scale)) if scale > _MIN_GRID_SIZE else 1
        return lobe * (outer if is_first else outer - compute_falloff(haversine, _get_ring_radius(2 * scale)))

    return compute_weight


class _SymmetricGrid:
    """The texels in and around one 48th of a cube, each with its 48 symmetric texels as channels."""

    def __init__(self, cube: Cubemap) -> None:
        self._size = size = cube.size
        directions = compute_texel_directions(size)
        self._targets = directions[4, : size // 2, size // 2 :][::-1].copy()  # [z, x] around +Y
        x, y, z = np.moveaxis(directions, -1, 0)
        outside = np.maximum(-z, np.maximum(z - x, x - y) * 0.5**0.5)
        near = outside <= math.sin(_get_ring_radius(size))
        self._directions = directions[near]
        self._solid_angles = np.broadcast_to(compute_solid_angles(size), near.shape)[near]
        self._colors = cube.faces.reshape(-1, 4)[self._find_symmetric_texels(self._directions)].reshape(
            -1, 48 * 4
        )

    def convolve_lobe(self, lobe: Lobe) -> Cubemap:
        targets, means = [], []
        tiles = split_range(self._size // 2, _TILE_SIZE)
        for index, rows in enumerate(tiles):
            for columns in tiles[index:]:
                tile = self._targets[rows, columns].reshape(-1, 3)
                center = tile.mean(axis=0) / np.linalg.norm(tile.mean(axis=0))
                radius = _get_ring_radius(self._size) + 1.5 * _TILE_SIZE / self._size
                near = np.flatnonzero(self._directions @ center >= math.cos(radius))
                # Offsets from the tile's center keep small angles accurate in float32.
                target_offsets, source_offsets = (tile - center) / 2, (self._directions[near] - center) / 2
                haversines = (
                    (target_offsets**2).sum(axis=1)[:, None]
                    + (source_offsets**2).sum(axis=1)
                    - 2 * target_offsets @ source_offsets.T
                )
                weights = lobe(np.maximum(haversines, 0)) * self._solid_angles[near]
                weights /= weights.sum(axis=1, keepdims=True)
                targets.append(tile)
                means.append(weights @ self._colors[near])
        faces = np.empty((6, self._size, self._size, 4), np.float32)
        indices = self._find_symmetric_texels(np.concatenate(targets))
        faces.reshape(-1, 4)[indices] = np.concatenate(means).reshape(-1, 48, 4)
        return Cubemap(faces)

    def _find_symmetric_texels(self, directions: Floats) -> np.ndarray:
        return compute_texel_indices(directions @ _SYMMETRIES, self._size).T
