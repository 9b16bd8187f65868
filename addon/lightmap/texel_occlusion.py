"""Find the texels that other geometry cuts, and move the samples that are just inside a solid out of it.

Each sample casts rays along the surface to its edge neighbors and, near an occluder, to its diagonal ones.
Arrays of shape (8, samples) have a row for each of `NEIGHBOR_STEPS`.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import reduce

import numpy as np

from ..core.arrays import Floats, Indices, Mask
from ..core.parallel import map_in_threads
from ..geometry.mesh import compute_dot_products, compute_lengths
from ..geometry.rays import RayFunction
from .coverage import Coverage, TexelSamples
from .dilation import NEIGHBOR_STEPS
from .hemisphere import HemisphereSampler

#: Back-face fractions. Behind a single one-sided wall the fraction is about one half.
_BEHIND_SOLID_FRACTION, _ENCLOSED_FRACTION = 0.6, 0.85
#: A hit on a face whose normal is this close to the sample's is the curvature of its own surface.
_MAX_OCCLUDER_COSINE = 0.7
#: In texels: how far from a neighbor's origin a ray may end, and still count for that neighbor.
_MAX_RAY_GAP = 0.01
#: How far past a back face a sample moves, in texels.
_EXIT_MARGIN = 0.12


@dataclass(frozen=True)
class TexelOcclusion:
    #: (8, samples): the neighboring sample in the same chart, or -1.
    neighbors: Indices
    #: (8, samples): whether geometry lies between the texel center and that neighbor's.
    is_blocked: Mask
    #: (8, samples): whether the neighbor is a sample whose light may be averaged with this one.
    is_connected: Mask
    #: (samples,): whether a back face is within one texel along the surface.
    is_behind: Mask
    is_relocated: Mask
    hemisphere: HemisphereSampler

    @property
    def is_enclosed(self) -> Mask:
        return (self.hemisphere.back_face_fractions >= _ENCLOSED_FRACTION) & ~self.is_relocated

    def find_connected_samples(self, is_source: Mask, is_candidate: Mask) -> Mask:
        """Return the candidates that are connected to a source."""
        rows, is_adjacent = np.flatnonzero(is_candidate), np.zeros_like(is_candidate)
        has_source = is_source.take(self.neighbors.take(rows, axis=1)) & self.is_connected.take(rows, axis=1)
        is_adjacent[rows] = has_source.any(axis=0)
        return is_adjacent


@dataclass(frozen=True)
class _SurfaceHits:
    is_blocked: Mask
    #: (samples,): the distance to the nearest occluder, or infinity.
    clearances: Floats
    #: (samples, 2): in texels, the step to just past the nearest back face. Zero without one.
    exit_steps: Floats


def analyze_occlusion(coverage: Coverage, cast_rays: RayFunction, ray_length: float) -> TexelOcclusion:
    """Also moves and shrinks the samples of `coverage` that touch an occluder, in place."""
    samples, neighbors = coverage.samples, _find_neighbor_samples(coverage)
    hits = _cast_surface_rays(samples, neighbors, cast_rays)
    hemisphere = HemisphereSampler(samples, cast_rays, ray_length)
    is_behind = np.logical_or(*hits.exit_steps.T)
    hemisphere.complete_samples(is_behind)
    is_relocated = is_behind & (hemisphere.back_face_fractions >= _BEHIND_SOLID_FRACTION)
    is_covered = hemisphere.is_covered & ~is_relocated
    moved = np.flatnonzero(is_relocated)
    samples.positions[moved] += np.einsum("na,ank->nk", hits.exit_steps[moved], samples.tangents[:, moved])
    hemisphere.restart_samples(is_relocated)  # The exit may lead into a second solid.

    is_shrunk, cover_neighbors = is_relocated.copy(), neighbors.compress(is_covered, axis=1)
    is_shrunk[cover_neighbors[cover_neighbors >= 0]] = True
    sizes = samples.texel_sizes
    radii = np.where(is_shrunk, 0.5 * _EXIT_MARGIN * sizes, 0.9 * hits.clearances)
    np.minimum(samples.radii, np.where(radii < 0.7 * sizes, radii, np.inf), out=samples.radii)

    is_relocated &= hemisphere.back_face_fractions < _ENCLOSED_FRACTION
    is_connected = _connect_samples(neighbors, hits, is_relocated)
    return TexelOcclusion(neighbors, hits.is_blocked, is_connected, is_behind, is_relocated, hemisphere)


def _cast_surface_rays(samples: TexelSamples, neighbors: Indices, cast_rays: RayFunction) -> _SurfaceHits:
    count, sizes = len(samples.texels), samples.texel_sizes
    origins, needs_ray = samples.compute_ray_origins(np.arange(count)), np.ones(count, bool)
    is_blocked, exit_steps = np.zeros((8, count), bool), np.zeros((count, 2), np.float32)
    clearances, exit_distances = np.full((2, count), np.inf, np.float32)
    for index, step in enumerate(NEIGHBOR_STEPS.astype(np.float32)):
        if index >= 4:  # Only an occluder smaller than a texel cuts the diagonal of a square with free sides.
            x_index, y_index = int(step[0] > 0), 2 + int(step[1] > 0)
            is_far_side_blocked = np.append(is_blocked[x_index ^ 1] | is_blocked[y_index ^ 1], False)
            needs_ray &= (
                is_blocked[x_index] | is_blocked[y_index] | is_far_side_blocked.take(neighbors[index])
            )
        active = np.flatnonzero(needs_ray)
        ray_origins = origins.take(active, axis=0)
        vectors = reduce(
            np.add,
            (step[axis] * samples.tangents[axis].take(active, axis=0) for axis in np.flatnonzero(step)),
        )
        fractions, normals = cast_rays(ray_origins, vectors)
        needs_ray = np.ones(count, bool)
        if index % 2 == 0:  # A free ray that ends at the neighbor's origin is also that neighbor's ray back.
            others = neighbors[index].take(active)
            gaps = compute_lengths(ray_origins + vectors - origins.take(others, axis=0))
            is_shared = (others >= 0) & np.isinf(fractions) & (gaps < _MAX_RAY_GAP * sizes.take(active))
            needs_ray[others[is_shared]] = False
        rays = np.flatnonzero(np.isfinite(fractions))
        face_normals = samples.face_normals.take(active[rays], axis=0)
        rays = rays[compute_dot_products(normals.take(rays, axis=0), face_normals) < _MAX_OCCLUDER_COSINE]
        hits = active[rays]
        fractions, normals, vectors = (values.take(rays, axis=0) for values in (fractions, normals, vectors))
        is_blocked[index, hits] = True
        distances = fractions * compute_lengths(vectors)
        clearances[hits] = np.minimum(clearances[hits], distances)
        is_exit = (compute_dot_products(normals, vectors) > 0) & (distances < exit_distances[hits])
        exits = hits[is_exit]
        exit_distances[exits] = distances[is_exit]
        exit_steps[exits] = step * (fractions[is_exit, None] + _EXIT_MARGIN)
    return _SurfaceHits(is_blocked, clearances, exit_steps)


def _find_neighbor_samples(coverage: Coverage) -> Indices:
    (height, width), texels = coverage.chart_ids.shape, coverage.samples.texels
    charts = coverage.chart_ids.take(texels)
    # With a border of one texel, no step leaves the image.
    padded_texels = texels + 2 * (texels // width) + width + 3
    sample_indices = np.full((height + 2) * (width + 2), -1, np.int32)
    sample_indices[padded_texels] = np.arange(len(texels))

    def find_step_neighbors(offset: int) -> Indices:
        others = sample_indices.take(padded_texels + offset)
        return np.where(charts.take(others) == charts, others, np.int32(-1))

    return np.stack(map_in_threads(find_step_neighbors, NEIGHBOR_STEPS @ (1, width + 2)))


def _connect_samples(neighbors: Indices, hits: _SurfaceHits, is_relocated: Mask) -> Mask:
    """A relocated sample connects only in the direction of its exit, and to samples that exit likewise."""
    has_neighbor = neighbors >= 0
    is_connected = has_neighbor & ~hits.is_blocked
    for index, others in enumerate(neighbors):  # A link is cut from either of its ends.
        is_connected[index ^ 1, others[has_neighbor[index] & hits.is_blocked[index]]] = False
    for index, step in enumerate(NEIGHBOR_STEPS.astype(np.float32)):
        rows = np.flatnonzero(is_relocated & has_neighbor[index])
        others, steps = neighbors[index, rows], hits.exit_steps.take(rows, axis=0)
        references = np.where(is_relocated[others, None], hits.exit_steps.take(others, axis=0), step)
        is_connected[index, rows] = is_connected[index ^ 1, others] = (
            compute_dot_products(steps, references) > 0
        )
    return is_connected
