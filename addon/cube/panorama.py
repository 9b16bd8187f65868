"""Convert between a cube and a panorama in Blender's mapping: +X at u = 0.5, +Y at u = 0.25, +Z on top.

Both directions average by area, in two passes of one axis each, so a one-pixel sun keeps its energy.
The sphere is divided into 16 mirror-symmetric sectors, each from a pole to the equator and 45° wide.
Their pixels are stacked as 64 channels, so the weights of one sector apply to all:

         pole             cap: a triangle of the top face. `depth` runs out from the pole, `across` sideways
          |\\
          |_\\            wall: a quarter of a side face. `height` runs up from the horizon
          |  |
          |__|
"""

from collections.abc import Callable, Sequence
from itertools import product
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..core.arrays import Floats, Pixels
from ..core.parallel import map_in_threads
from ..texture.limits import MAX_SIZE, check_size
from ..texture.resampling import (
    Taps,
    apply_column_weights,
    apply_line_weights,
    apply_weights,
    compute_box_weights,
    split_range,
)
from .axes import reorient_faces
from .cubemap import Cubemap
from .faces import FACE_AXES
from .resize import resize_cubemap

# Below this size, solid angle varies too much within a texel for the two passes to be exact.
_MIN_WORKING_SIZE = 256
_BAND_LINE_COUNT = 16

# One element holds a whole RGBA pixel, which numpy moves several times faster than four floats.
Views = Sequence[NDArray[np.complex128]]


class _Sectors(NamedTuple):
    """16 views each. The panorama's are [longitude, latitude up from the equator]."""

    panorama: Views
    walls: Views  # [across, height]
    caps: Views  # [depth, across]


def compute_default_face_size(width: int) -> int:
    """Return the power-of-two face size that is closest in resolution to a panorama of `width`."""
    return min(2 ** round(np.log2(max(width / 4, 1))), MAX_SIZE)


def to_cube(panorama: Pixels, size: int) -> Cubemap:
    check_size(size)
    height, width = panorama.shape[:2]
    if size > max(width / 3, 2):  # A box filter would upscale to visible blocks.
        return resize_cubemap(to_cube(panorama, max(width // 8 * 2, 2)), size)
    working_size = size * -(-_MIN_WORKING_SIZE // size)
    if working_size % 2:
        working_size = working_size + size if size < _MIN_WORKING_SIZE else min(2 * size, MAX_SIZE)
    panorama = resize_panorama(panorama, width + -width % 8, height + height % 2)
    faces = np.zeros((6, working_size, working_size, 4), np.float32)
    sectors = _create_sector_views(panorama, faces)
    _fill_walls(sectors)
    # The caps need a buffer that grows with the sector count: 1 GB for all 16 at MAX_SIZE.
    for group in split_range(len(sectors.caps), 16 if working_size <= MAX_SIZE // 2 else 2):
        _fill_caps(_Sectors(*(views[group] for views in sectors)))
    return resize_cubemap(Cubemap(faces), size)


def to_panorama(cube: Cubemap, width: int) -> Pixels:
    """Return a panorama of shape (`width` // 2, `width`, 4), top row first."""
    working_width = width * -(-4 * _MIN_WORKING_SIZE // width)
    working_width += -working_width % 8
    size = max(cube.size + cube.size % 2, _MIN_WORKING_SIZE, min(working_width // 8 * 2, MAX_SIZE))
    panorama = np.empty((working_width // 2, working_width, 4), np.float32)
    sectors = _create_sector_views(panorama, resize_cubemap(cube, size).faces)
    _draw_panorama(sectors)
    return resize_panorama(panorama, width, max(width // 2, 1))


def resize_panorama(panorama: Pixels, width: int, height: int) -> Pixels:
    old_height, old_width = panorama.shape[:2]
    if height != old_height:
        panorama = apply_weights(
            panorama, compute_box_weights(_compute_row_edges(old_height), _compute_row_edges(height))
        )
    if width != old_width:
        taps = compute_box_weights(np.linspace(0, 1, old_width + 1), np.linspace(0, 1, width + 1))
        panorama = np.ascontiguousarray(apply_column_weights(panorama, taps))
    return panorama


def accumulate_strip(target: Pixels, strip: Pixels, first_row: int, source_height: int) -> None:
    """Add `strip`, the rows from `first_row` of a larger panorama, to its downsampled copy `target`.

    After all strips, a `target` that started at zero equals the result of `resize_panorama`.
    """
    strip_edges = _compute_row_edges(source_height)[first_row : first_row + len(strip) + 1]
    target_edges = _compute_row_edges(len(target))
    rows = _find_cell_range(target_edges, strip_edges)
    edges = target_edges[_to_edge_range(rows)]
    coverage = np.diff(edges.clip(strip_edges[0], strip_edges[-1])) / np.diff(edges)
    block = apply_weights(strip, compute_box_weights(strip_edges, edges))
    block = resize_panorama(block, target.shape[1], len(block))
    block *= coverage.astype(np.float32)[:, None, None]
    target[rows] += block


def _compute_row_edges(height: int) -> Floats:
    """Return the row boundaries on a scale that is proportional to solid angle."""
    return -np.cos(np.linspace(0, np.pi, height + 1))


def _create_sector_views(panorama: Pixels, faces: Pixels) -> _Sectors:
    if panorama.dtype != np.float32 or panorama.strides[-1] != 4:
        panorama = np.ascontiguousarray(panorama, np.float32)
    pixels, texels = panorama.view(np.complex128)[..., 0], list(faces.view(np.complex128)[..., 0])
    (height, width), half = pixels.shape, faces.shape[1] // 2
    views = []
    for (quarter, face), side, hemisphere in product(enumerate((1, 4, 0, 5)), (1, -1), (1, -1)):
        forward, right, up = FACE_AXES[face] * [[1], [side], [hemisphere]]
        wall, cap = reorient_faces(
            texels, FACE_AXES, np.array([(forward, up, -right), (up, right, -forward)])
        )
        first = (side * quarter % 4) * width // 4
        sector = pixels[::-hemisphere, ::side][height // 2 :, first : first + width // 8]
        views.append((sector.T, wall[half:, half:], cap[half:, half:]))
    return _Sectors(*zip(*views, strict=True))


def _compute_sector_edges(sectors: _Sectors) -> tuple[Floats, Floats, Floats]:
    """Return the boundaries of a sector's panorama columns, panorama rows and cube texels."""
    columns, rows = sectors.panorama[0].shape
    texels = np.linspace(0, 1, len(sectors.walls[0]) + 1)
    return np.linspace(0, np.pi / 4, columns + 1), np.linspace(0, np.pi / 2, rows + 1), texels


def _fill_walls(sectors: _Sectors) -> None:
    longitudes, latitudes, texels = _compute_sector_edges(sectors)

    def fill_band(lines: slice, edges: Floats, across: Floats) -> None:
        columns = _find_cell_range(longitudes, np.arctan(edges))
        heights = texels / np.sqrt(1 + across**2 + texels**2)
        rows = _find_cell_range(np.sin(latitudes), heights)
        block = _gather_block(sectors.panorama, columns, rows)
        block = apply_weights(
            block, compute_box_weights(longitudes[_to_edge_range(columns)], np.arctan(edges))
        )
        block = apply_line_weights(
            block, compute_box_weights(np.sin(latitudes[_to_edge_range(rows)]), heights)
        )
        _scatter_block(block, sectors.walls, lines, slice(None))

    _process_bands(texels, fill_band)


def _fill_caps(sectors: _Sectors) -> None:
    longitudes, latitudes, texels = _compute_sector_edges(sectors)
    by_depth = np.empty((len(texels) - 1, len(longitudes) - 1, 4 * len(sectors.caps)), np.float32)

    def gather_rays(lines: slice, _: Floats, longitude: Floats) -> None:
        heights = 1 / np.sqrt(1 + (texels[::-1] / np.cos(longitude)) ** 2)
        rows = _find_cell_range(np.sin(latitudes), heights)
        taps = compute_box_weights(np.sin(latitudes[_to_edge_range(rows)]), heights)
        by_depth[::-1, lines] = apply_line_weights(
            _gather_block(sectors.panorama, lines, rows), taps
        ).swapaxes(0, 1)

    _process_bands(longitudes, gather_rays)

    def fill_band(lines: slice, _: Floats, depth: Floats) -> None:
        block = apply_line_weights(
            by_depth[lines], compute_box_weights(np.tan(longitudes), texels[: lines.stop + 1] / depth)
        )
        # Texels past the diagonal belong to the next sector. Those on it are shared equally.
        line_count = len(block)
        block[:, lines] *= (np.tri(line_count) - np.eye(line_count) / 2)[..., None]
        _scatter_block(block[:, : lines.start], sectors.caps, lines, slice(lines.start))
        for index, cap in enumerate(sectors.caps):
            cap[lines, lines, None].view(np.float32)[:] += block[:, lines, 4 * index : 4 * index + 4]

    _process_bands(texels, fill_band)


def _draw_panorama(sectors: _Sectors) -> None:
    longitudes, latitudes, texels = _compute_sector_edges(sectors)
    cap = np.empty((len(texels) - 1, len(texels) - 1, 64), np.float32)

    def gather_cap(lines: slice, *_: Floats) -> None:
        _gather_block(sectors.caps, lines, slice(lines.stop), out=cap[lines, : lines.stop])

    _process_bands(texels, gather_cap)

    def draw_band(lines: slice, edges: Floats, longitude: Floats) -> None:
        boundary = np.arctan(np.cos(longitude))  # The latitude at which the wall meets the cap.
        shared_rows = _find_cell_range(latitudes, boundary)
        below = _resample_wall(sectors.walls, texels, edges, latitudes[: shared_rows.stop + 1])
        above = _resample_cap(cap, texels, edges, latitudes[shared_rows.start :])
        cap_weights = np.clip((latitudes[1:][shared_rows] - boundary) / latitudes[1], 0, 1)[..., None]
        below[:, shared_rows] = (
            below[:, shared_rows] * (1 - cap_weights) + above[:, : cap_weights.shape[1]] * cap_weights
        )
        _scatter_block(below, sectors.panorama, lines, slice(shared_rows.stop))
        _scatter_block(
            above[:, cap_weights.shape[1] :], sectors.panorama, lines, slice(shared_rows.stop, None)
        )

    _process_bands(longitudes, draw_band)


def _resample_wall(walls: Views, texels: Floats, longitudes: Floats, latitudes: Floats) -> Pixels:
    columns = _find_cell_range(np.arctan(texels), longitudes)
    across = texels[_to_edge_range(columns)]
    heights = np.tan(latitudes) * np.sqrt(1 + _compute_centers(across) ** 2)
    block = apply_line_weights(
        _gather_block(walls, columns, slice(None)), compute_box_weights(texels, heights)
    )
    return apply_weights(block, compute_box_weights(np.arctan(across), longitudes))


def _resample_cap(cap: Pixels, texels: Floats, longitudes: Floats, latitudes: Floats) -> Pixels:
    size = len(cap)
    rows = np.arange(size)[::-1, None]  # From the rim inward, as latitude runs.
    cells, weights = compute_box_weights(texels, _compute_centers(texels)[::-1] * np.tan(longitudes))
    cells = np.minimum(cells, rows) + rows * size
    block = apply_weights(cap.reshape(-1, 64), Taps(cells.swapaxes(1, 2), weights.swapaxes(1, 2)))
    depths = np.tan(np.pi / 2 - latitudes) * np.cos(_compute_centers(longitudes))
    return apply_line_weights(
        block, compute_box_weights(-(texels[::-1] ** 2), -(depths**2))
    )  # Area grows as depth².


def _process_bands(edges: Floats, callback: Callable[[slice, Floats, Floats], None]) -> None:
    """Call `callback(lines, edges, centers)` for each band of lines, which is sized for the CPU cache.

    Bands write to disjoint pixels, so they run in parallel.
    """

    def process_band(lines: slice) -> None:
        callback(lines, edges[_to_edge_range(lines)], _compute_centers(edges[_to_edge_range(lines)]))

    map_in_threads(process_band, split_range(len(edges) - 1, _BAND_LINE_COUNT))


def _compute_centers(edges: Floats) -> Floats:
    return (edges[:-1, None] + edges[1:, None]) / 2


def _find_cell_range(edges: Floats, positions: Floats) -> slice:
    """Return the range of the cells between `edges` that contains all `positions`."""
    first, last = np.searchsorted(edges[1:-1], [positions.min(), positions.max()])
    return slice(first, last + 1)


def _to_edge_range(cells: slice) -> slice:
    return slice(cells.start, cells.stop + 1)


def _gather_block(views: Views, lines: slice, cells: slice, out: Pixels | None = None) -> Pixels:
    parts = [view[lines, cells] for view in views]
    block = np.empty((*parts[0].shape, 4 * len(views)), np.float32) if out is None else out
    np.stack(parts, axis=-1, out=block.view(np.complex128))
    return block


def _scatter_block(block: Pixels, views: Views, lines: slice, cells: slice) -> None:
    for index, view in enumerate(views):
        view[lines, cells] = block.view(np.complex128)[..., index]
