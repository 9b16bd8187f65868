"""Find the probes inside solids and behind the level's surfaces, by casting rays from them."""

from dataclasses import dataclass

import numpy as np

from ..core.arrays import Floats, Mask
from ..geometry.mesh import compute_lengths, normalize_vectors
from ..geometry.rays import RayFunction
from .filtering import find_valid_links
from .grid import GridLayout, list_neighbors
from .harmonics import create_sphere_directions

_DIRECTIONS = create_sphere_directions(20)
_IS_DOWNWARD = _DIRECTIONS[:, 2] < -0.5
#: A probe is behind a surface if this fraction of rays hits back faces, and in the open if it misses.
_BACK_FRACTION = _MISS_FRACTION = 0.25
#: A gap between two back faces is a wall or a slab up to this many cells along each axis, else maybe a room.
_MAX_WALL_CELLS = np.array([2.5, 2.5, 1.25])
#: A probe behind a surface is inside a solid if it has less of its neighbors' light than this.
_MIN_RELATIVE_BRIGHTNESS = 0.1
#: So is one with less than this of the level's median light, which enters through cracks.
_CRACK_BRIGHTNESS = 0.003
#: This quantile over a probe's normals must pass both limits too. A light source reaches half of the normals,
#: but an outlier through a crack reaches one, and at a low sample count raises the mean above the limits.
_NORMAL_QUANTILE = 0.75
#: In cells. Interpolation would spread the light next to a lamp over the whole cell.
_MIN_LAMP_DISTANCE = 0.5
#: In cells. Levels are built on round coordinates, where a probe could lie exactly in a face.
_POSITION_OFFSET = np.array([0.0011, 0.0007, 0.0017])


@dataclass(frozen=True)
class ProbeOcclusion:
    """Each array starts with the three axes of the grid."""

    #: (..., 3): where each probe is traced.
    positions: Floats
    #: (..., 3): whether no surface lies between the probe and the next one along each axis.
    is_connected: Mask
    sees_back_face: Mask
    #: Whether many rays hit back faces. Cycles lights both sides of a face, so the probe can still be valid.
    is_behind: Mask
    #: Whether it is also in open space with no floor: below a floor, or above a ceiling.
    is_outside: Mask
    #: Whether it is also between the two faces of a wall or a slab, which need not be closed.
    is_in_wall: Mask


def analyze_occlusion(layout: GridLayout, cast_rays: RayFunction, lamp_positions: Floats) -> ProbeOcclusion:
    positions = layout.compute_positions() + _POSITION_OFFSET * layout.spacing
    _move_away_from_lamps(layout, positions, lamp_positions, cast_rays)
    ray_length = float(compute_lengths(layout.maximum - layout.minimum)) * 2
    vectors = np.concatenate([np.eye(3), -np.eye(3), _DIRECTIONS]) * ray_length
    origins, all_vectors = np.broadcast_arrays(positions.reshape(-1, 1, 3), vectors)
    fractions, normals = cast_rays(origins.reshape(-1, 3), all_vectors.reshape(-1, 3))
    fractions = fractions.reshape(*layout.counts, -1)
    cosines = np.einsum("prk,rk->pr", normals.reshape(origins.shape), vectors).reshape(fractions.shape)

    is_back, is_front = cosines[..., 6:] > 0, cosines[..., 6:] < 0
    back_fractions, front_fractions = is_back.mean(axis=-1), is_front.mean(axis=-1)
    has_floor = is_front[..., _IS_DOWNWARD].mean(axis=-1) > 0.5
    is_open = 1 - back_fractions - front_fractions >= _MISS_FRACTION
    axis_distances = fractions[..., :6] * ray_length / np.tile(layout.spacing, 2)
    back_distances = np.where(cosines[..., :6] > 0, axis_distances, np.inf)
    is_surrounded = (cosines[..., [0, 1, 3, 4]] > 0).sum(axis=-1) >= 3
    is_narrow = (back_distances[..., :3] + back_distances[..., 3:] < _MAX_WALL_CELLS).any(axis=-1)
    is_behind = (back_fractions >= _BACK_FRACTION) | (back_fractions > front_fractions)
    is_behind &= is_surrounded | ~has_floor  # Otherwise it is under a one-sided roof, which is no solid.
    return ProbeOcclusion(
        positions,
        axis_distances[..., :3] > 1,
        back_fractions > 0,
        is_behind,
        is_behind & is_open & ~has_floor,
        is_behind & is_narrow,
    )


def find_invalid_probes(occlusion: ProbeOcclusion, light: Floats) -> Mask:
    """`light` is (x, y, z, normals), as traced.

    A lit probe behind a surface can be valid: under a sheet or a sky dome, or in a room that faces out.
    """
    is_clear, brightness = ~occlusion.is_behind, light.mean(axis=-1)
    clear_brightness = np.maximum.reduce(list_neighbors(np.where(is_clear, brightness, 0)))
    is_dark = np.minimum(brightness, np.quantile(light, _NORMAL_QUANTILE, axis=-1)) <= np.maximum(
        _MIN_RELATIVE_BRIGHTNESS * clear_brightness,
        _CRACK_BRIGHTNESS * np.median(brightness[is_clear]) if is_clear.any() else 0,
    )
    is_solid = occlusion.is_in_wall | (occlusion.is_behind & is_dark)
    # Where solids intersect, front faces show inside them. Such a pocket is too small to be a dark room.
    links = find_valid_links(occlusion.is_connected, ~is_solid)
    is_linked = links.any(axis=-1) | np.any([np.roll(links[..., axis], 1, axis) for axis in range(3)], axis=0)
    is_solid |= is_dark & occlusion.sees_back_face & ~is_linked
    is_interpolated = np.logical_or.reduce(list_neighbors(~(occlusion.is_outside | is_solid)))
    return is_solid | (occlusion.is_outside & is_interpolated)


def _move_away_from_lamps(
    layout: GridLayout, positions: Floats, lamp_positions: Floats, cast_rays: RayFunction
) -> None:
    lamp_positions = lamp_positions[layout.contains_points(lamp_positions)]
    indices = ((lamp_positions - layout.minimum) / layout.spacing).astype(np.int64)
    cells = tuple(np.minimum(indices, np.array(layout.counts) - 1).T)
    offsets = positions[cells] - lamp_positions
    distances = np.maximum(_MIN_LAMP_DISTANCE * layout.spacing.min() - compute_lengths(offsets), 0)
    vectors = normalize_vectors(offsets) * distances[:, None]
    fractions, _ = cast_rays(positions[cells], vectors)
    positions[cells] += vectors * np.minimum(fractions / 2, 1)[:, None]
