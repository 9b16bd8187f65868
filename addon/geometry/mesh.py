"""A mesh as NumPy arrays, with area and transform functions."""

import hashlib
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from ..core.arrays import Floats, Indices, sum_components

_CHUNK_SIZE = 1 << 16  # Products per chunk, sized to fit the CPU cache.
#: (3, 3, 4): flat indices of the entries a, b, c and d in each cofactor, ab - cd.
_COFACTOR_INDICES = np.stack(
    [np.roll(np.arange(9).reshape(3, 3), shift, (0, 1)) for shift in ((2, 2), (1, 1), (2, 1), (1, 2))], -1
)


@dataclass(eq=False)
class Geometry:
    """A mesh in object space. Instances share one `Geometry` and its cached properties."""

    positions: Floats  #: (vertices, 3)
    corner_vertices: Indices  #: (corners,)
    triangle_corners: Indices  #: (triangles, 3)
    triangle_faces: Indices  #: (triangles,)
    uv_names: list[str]
    #: (corners, 2) lightmap UVs, or None if the channel does not exist.
    uvs: Floats | None
    #: (corners, 3) shading normals and (triangles,) material slot indices, if requested.
    corner_normals: Floats | None = None
    triangle_materials: Indices | None = None
    _last_areas: tuple[bytes, Floats] | None = field(default=None, init=False, repr=False)

    @property
    def triangle_vertices(self) -> Indices:
        return self.corner_vertices.take(self.triangle_corners)

    @property
    def triangle_uvs(self) -> Floats:
        """(triangles, 3, 2); all zero where the channel is missing."""
        if self.uvs is None:
            return np.zeros((len(self.triangle_corners), 3, 2), np.float32)
        return self.uvs.take(self.triangle_corners, axis=0)

    @cached_property
    def area_vectors(self) -> Floats:
        """(triangles, 3): each triangle's normal times its area."""
        a, b, c = self.positions.take(self.triangle_vertices.T, axis=0)
        (ux, uy, uz), (vx, vy, vz) = (b - a).T, (c - a).T
        return (0.5 * np.array([uy * vz - uz * vy, uz * vx - ux * vz, ux * vy - uy * vx])).T

    @cached_property
    def areas(self) -> Floats:
        return compute_lengths(self.area_vectors)

    @cached_property
    def uv_areas(self) -> Floats:
        return np.abs(compute_signed_areas(self.triangle_uvs))

    @cached_property
    def uv_area(self) -> float:
        return 0.0 if self.uvs is None else float(self.uv_areas.sum(dtype=np.float64))

    @cached_property
    def bounds(self) -> Floats:
        """(2, 3): the minimum and maximum corner."""
        axes = np.ascontiguousarray(self.positions.T)
        return np.array([axes.min(axis=1), axes.max(axis=1)])

    def compute_digest(self) -> bytes:
        """Return a hash that is equal for copies of a mesh, whatever their UVs."""
        digest = hashlib.sha256()
        for values in (self.positions, self.corner_vertices, self.triangle_corners, self.triangle_faces):
            digest.update(np.ascontiguousarray(values).data)
        digest.update(b"" if self.corner_normals is None else np.ascontiguousarray(self.corner_normals).data)
        return digest.digest()

    def compute_world_bounds(self, matrices: Floats) -> Floats:
        """Return (n, 2, 3) axis-aligned bounds under (n, 4, 4) `matrices`."""
        return transform_bounds(self.bounds, matrices)

    def compute_triangle_areas(self, matrix: Floats) -> Floats:
        """Return (triangles,) areas under a (4, 4) `matrix`, or (n, triangles) under (n, 4, 4)."""
        return compute_lengths(self.area_vectors @ np.swapaxes(compute_cofactors(matrix), -1, -2))

    def get_surface_areas(self, matrices: Floats) -> Floats:
        """Return the total area under each of (n, 4, 4) `matrices`. The last result is cached."""
        key = matrices.tobytes()
        if self._last_areas is None or self._last_areas[0] != key:
            self._last_areas = key, self._compute_surface_areas(matrices)
        return self._last_areas[1]

    def _compute_surface_areas(self, matrices: Floats) -> Floats:
        if (
            len(matrices) == 1 and len(self.triangle_faces) <= _CHUNK_SIZE
        ):  # Cheaper than the uniform scale test.
            x, y, z = np.square(compute_cofactors(matrices[0]).astype(np.float32) @ self.area_vectors.T)
            return np.sqrt(x + y + z).sum(dtype=np.float64, keepdims=True)
        linear = np.ascontiguousarray(matrices[:, :3, :3].transpose(1, 2, 0), np.float64)
        metrics = np.einsum("kin,kjn->ijn", linear, linear).reshape(9, -1)
        squared_scales = metrics[::4].mean(axis=0)
        totals = squared_scales * self.areas.sum(dtype=np.float64)
        metrics[::4] -= squared_scales
        # Only non-uniform scale requires a per-triangle sum.
        nonuniform_indices = np.flatnonzero(np.abs(metrics).sum(axis=0) > 1e-4 * squared_scales)
        step = max(1, _CHUNK_SIZE // len(self.areas))
        for start in range(0, len(nonuniform_indices), step):
            chunk = nonuniform_indices[start : start + step]
            world_vectors = (
                compute_cofactors(matrices[chunk]).astype(np.float32).reshape(-1, 3) @ self.area_vectors.T
            )
            world_vectors = world_vectors.reshape(len(chunk), 3, -1)
            totals[chunk] = np.sqrt(np.einsum("nkt,nkt->nt", world_vectors, world_vectors)).sum(axis=1)
        return totals


def compute_dot_products(first: Floats, second: Floats) -> Floats:
    return sum_components(first * second)


def compute_lengths(vectors: Floats) -> Floats:
    return np.sqrt(compute_dot_products(vectors, vectors))


def normalize_vectors(vectors: Floats) -> Floats:
    return vectors / np.maximum(compute_lengths(vectors), 1e-30)[..., None]


def compute_signed_areas(triangles: Floats) -> Floats:
    """Return the areas of (n, 3, 2) `triangles`, positive for counterclockwise winding."""
    (ax, ay), (bx, by), (cx, cy) = triangles.transpose(1, 2, 0)
    return 0.5 * ((bx - ax) * (cy - ay) - (by - ay) * (cx - ax))


def compute_cofactors(matrices: Floats) -> Floats:
    """Return (..., 3, 3) matrices that transform area vectors, also for singular or mirroring `matrices`."""
    entries = np.asarray(matrices[..., :3, :3], np.float64).reshape(*matrices.shape[:-2], 9)
    factors = entries.take(_COFACTOR_INDICES, axis=-1)
    return factors[..., 0] * factors[..., 1] - factors[..., 2] * factors[..., 3]


def transform_bounds(bounds: Floats, matrices: Floats) -> Floats:
    """Return the (n, 2, 3) axis-aligned bounds of (2, 3) or (n, 2, 3) `bounds` under n `matrices`."""
    minimum, maximum, linear = bounds[..., 0, :], bounds[..., 1, :], matrices[:, :3, :3]
    centers = np.einsum("...ij,...j->...i", linear, (minimum + maximum) / 2) + matrices[:, :3, 3]
    half_extents = np.einsum("...ij,...j->...i", np.abs(linear), (maximum - minimum) / 2)
    return np.stack([centers - half_extents, centers + half_extents], axis=1, dtype=np.float64)


def transform_points(points: Floats, matrices: Floats) -> Floats:
    """Return (points, 3) under one matrix, or (n, points, 3) under n `matrices`."""
    return points @ np.swapaxes(matrices[..., :3, :3], -1, -2) + matrices[..., None, :3, 3]
