"""Estimate the direct light of lamps by ray casting, to guide the denoiser.

A path samples one lamp, and costs as much as 20 of these rays. The estimate ignores alpha textures,
light linking and lamp textures, so it is only compared with the traced light and never replaces it.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

import numpy as np

from ..core.arrays import Floats, Indices, Mask
from ..core.parallel import map_in_threads
from ..geometry.mesh import compute_cofactors, compute_dot_products, compute_lengths, normalize_vectors
from ..geometry.rays import RayFunction
from ..jobs import Job, Step
from .coverage import TexelSamples
from .lamp_sources import Lamps

#: Samples are processed in compact blocks, each with its strongest lamps. This bounds the rays per sample.
_BLOCK_SIZE, _LAMPS_PER_BLOCK, _BLOCKS_PER_BATCH = 4096, 32, 16
#: Fractions of a sample's light. A weaker lamp is ignored, or gets a hard shadow.
_MIN_FRACTION, _MIN_SOFT_FRACTION = 0.01, 0.1
#: In texels. A smaller lamp gets a hard shadow.
_MIN_SOFT_RADIUS = 0.25
#: A soft shadow gets all its rays only where the first ones disagree.
_SCREENING_RAY_COUNT, _SOFT_RAY_COUNT = 4, 16
#: A ray ends before its lamp, which may lie in a surface, and this many of a mesh's half axes before it.
_RAY_FRACTION, _MESH_CLEARANCE = 0.998, 1.2


def estimate_lamp_light(
    lamps: Lamps, samples: TexelSamples, brightness: Floats, cast_rays: RayFunction
) -> Job[tuple[Floats, Floats]]:
    """Return the light (3, samples), and the variance of its summed channels, which penumbrae have.

    `brightness` is the sum of the channels of all light, and 0 skips a sample.
    """
    estimate, variances = np.zeros((3, len(brightness)), np.float32), np.zeros_like(brightness)
    rng = np.random.default_rng(0)
    blocks = list(_split_into_blocks(np.flatnonzero(brightness), samples.positions))
    for start in range(0, len(blocks), _BLOCKS_PER_BATCH):
        yield Step("Estimating the light of lamps", start / len(blocks))
        batch = blocks[start : start + _BLOCKS_PER_BATCH]
        pairs = map_in_threads(partial(_find_lit_pairs, lamps, samples, brightness), batch)
        rows, lamp_indices, factors, is_soft = map(np.concatenate, zip(*pairs, strict=True))
        origins = samples.compute_ray_origins(rows)
        vectors = lamps.positions.take(lamp_indices, axis=0) - origins
        _shorten_vectors(vectors, lamps, lamp_indices)
        hard, soft = np.flatnonzero(~is_soft), np.flatnonzero(is_soft)
        factors[hard] *= _test_visibility(cast_rays, origins.take(hard, axis=0), vectors.take(hard, axis=0))
        fractions = _estimate_visible_fractions(
            cast_rays, origins[soft], vectors[soft], lamps.shapes, lamp_indices[soft], rng
        )
        unshadowed = factors[soft] * lamps.intensities.sum(axis=1).take(lamp_indices[soft])
        # The variance of stratified points falls with their count to the power of 1.5.
        noise = unshadowed**2 * fractions * (1 - fractions) / _SOFT_RAY_COUNT**1.5
        variances += np.bincount(rows[soft], noise, len(variances))
        factors[soft] *= fractions
        for channel, intensities in zip(estimate, lamps.intensities.T, strict=True):
            channel += np.bincount(rows, factors * intensities.take(lamp_indices), len(channel))
    return estimate, variances


def _split_into_blocks(rows: Indices, positions: Floats) -> Iterator[Indices]:
    """Yield the leaves of a k-d tree over `rows` of `positions`."""
    if len(rows) > _BLOCK_SIZE:
        coordinates = positions[rows, np.ptp(positions[rows[::16]], axis=0).argmax()]
        for half in np.split(coordinates.argpartition(len(rows) // 2), [len(rows) // 2]):
            yield from _split_into_blocks(np.sort(rows.take(half)), positions)
    elif len(rows):
        yield rows


def _find_lit_pairs(
    lamps: Lamps, samples: TexelSamples, brightness: Floats, rows: Indices
) -> tuple[Indices, Indices, Floats, Mask]:
    """Return each pair's sample, its lamp, the unshadowed light per intensity, and whether it is soft."""
    points, normals = samples.positions.take(rows, axis=0), samples.shading_normals.take(rows, axis=0)
    center = points.mean(axis=0)
    points, totals = points - center, lamps.intensities.sum(axis=1)
    block_distances = compute_lengths(lamps.positions - center) + compute_lengths(points).mean()
    lamp_indices = np.argsort(block_distances**2 / totals)[:_LAMPS_PER_BLOCK]
    lamps, totals = Lamps(*(column[lamp_indices] for column in lamps)), totals[lamp_indices, None]
    radii = compute_lengths(lamps.shapes).max(axis=1, keepdims=True)

    # (lamps, 3, samples): from each lamp toward each sample.
    directions = np.ascontiguousarray(points.T) - (lamps.positions - center)[..., None]
    squared_distances = np.einsum("lkn,lkn->ln", directions, directions) + np.float32(1e-20)
    distances, texel_sizes = np.sqrt(squared_distances), samples.texel_sizes.take(rows)
    directions /= distances[:, None]
    projections = lamps.profiles @ directions
    factors = np.sqrt(np.einsum("lkn,lkn->ln", projections, projections))
    factors *= np.einsum("lkn,kn->ln", directions, np.ascontiguousarray(-normals.T))
    factors /= squared_distances + radii**2 / 2
    outer, inner = lamps.cosine_ranges.T[..., None]
    # Traced light is averaged over a texel, so the edge of a cone is at least that wide.
    margins = np.sqrt(np.maximum(1 - outer**2, 0)) * texel_sizes / distances / 2
    cosines = np.einsum("lkn,lk->ln", directions, lamps.axes)
    ramps = np.clip((cosines - outer + margins) / (inner - outer + 2 * margins), 0, 1)
    factors *= ramps * ramps * (3 - 2 * ramps)

    limits = brightness.take(rows) / totals
    factors -= _MIN_FRACTION * limits  # A lamp fades out, or its limit would be an edge.
    is_soft = (factors > _MIN_SOFT_FRACTION * limits) & (radii > _MIN_SOFT_RADIUS * texel_sizes)
    lit = np.flatnonzero(factors > 0)
    lamp_rows, columns = np.divmod(lit, len(rows))
    return rows.take(columns), lamp_indices.take(lamp_rows), factors.take(lit), is_soft.take(lit)


def _shorten_vectors(vectors: Floats, lamps: Lamps, lamp_indices: Indices) -> None:
    """Make `vectors` end before their lamps, and not at the centers."""
    if lamps.is_mesh.any():
        shapes = (lamps.shapes * lamps.is_mesh[:, None, None]).take(lamp_indices, axis=0)
        extents = compute_lengths(np.einsum("nak,nk->na", shapes, vectors))
        fractions = _MESH_CLEARANCE * extents / (compute_dot_products(vectors, vectors) + 1e-20)
        vectors *= np.maximum(1 - fractions, 0)[:, None]
    vectors *= _RAY_FRACTION


def _estimate_visible_fractions(
    cast_rays: RayFunction,
    origins: Floats,
    vectors: Floats,
    shapes: Floats,
    lamp_indices: Indices,
    rng: np.random.Generator,
) -> Floats:
    """Sample the outline of each lamp's ellipsoid around the end of its vector."""
    cofactors = compute_cofactors(shapes).astype(np.float32).take(lamp_indices, axis=0)
    normals = normalize_vectors(np.einsum("nak,nk->na", cofactors, vectors))
    # A random rotation of each disc turns the steps of a penumbra into noise.
    tangents = normalize_vectors(np.cross(normals, rng.standard_normal(normals.shape, np.float32)))
    shapes = shapes.take(lamp_indices, axis=0)
    tangents, bitangents = (
        np.einsum("na,nak->nk", axes, shapes) for axes in (tangents, np.cross(normals, tangents))
    )

    def count_visible_points(points: Floats, rows: Indices) -> Indices:
        x, y = points.T[..., None, None]
        rays = (
            vectors.take(rows, axis=0) + x * tangents.take(rows, axis=0) + y * bitangents.take(rows, axis=0)
        )
        ray_origins = np.tile(origins.take(rows, axis=0), (len(points), 1))
        return (
            _test_visibility(cast_rays, ray_origins, rays.reshape(-1, 3)).reshape(rays.shape[:2]).sum(axis=0)
        )

    ring, spiral = np.split(_create_disc_points(), [_SCREENING_RAY_COUNT])
    counts = count_visible_points(ring, np.arange(len(origins)))
    fractions, penumbra = counts / len(ring), np.flatnonzero(counts % len(ring))
    fractions[penumbra] = (counts[penumbra] + count_visible_points(spiral, penumbra)) / _SOFT_RAY_COUNT
    return fractions


def _create_disc_points() -> Floats:
    """Return (rays, 2) in the unit disc: a ring of screening points around a Fibonacci spiral."""
    ring, spiral = np.arange(_SCREENING_RAY_COUNT), np.arange(_SOFT_RAY_COUNT - _SCREENING_RAY_COUNT)
    angles = np.pi * np.concatenate([2 * ring / len(ring), spiral * (3 - np.sqrt(5))])
    radii = np.sqrt(
        np.concatenate([np.full(len(ring), len(spiral) + len(ring) / 2), spiral + 0.5]) / len(angles)
    )
    return np.column_stack([radii * np.cos(angles), radii * np.sin(angles)]).astype(np.float32)


def _test_visibility(cast_rays: RayFunction, origins: Floats, vectors: Floats) -> Mask:
    return np.isinf(cast_rays(origins, vectors)[0])
