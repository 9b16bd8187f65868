"""Choose the resolution of Cycles' importance map for a world.

A map that is too coarse misses the edge of a small sun and adds noise. One that is too fine is slow: Cycles
computes it for every render and every pass of a bake, which takes seconds at its automatic resolution.
"""

import os

import bpy
import numpy as np

from ...shaders.graph.roles import get_role
from ..blender.cleanup import CleanupStack
from ..blender.images import get_pixels, restore_load_state
from ..core.arrays import Floats, sample_bilinear
from ..scene.dependencies import resolve_path
from ..scene.lights import list_connected_nodes
from ..scene.motion import is_time_image

_WIDTHS = (256, 512, 1024, 1536, 2048, 3072, 4096, 6144, 8192)
#: Cycles' automatic width. With the sun disc of a Sky Texture, which it samples directly, it uses less.
_AUTOMATIC_WIDTH = 4096
#: It resolves gradients, clouds and the Sky Texture, and takes about 0.1 CPU s.
_PROCEDURAL_WIDTH = 1024
_RAY_COUNT = 10_000
#: Decoding a larger file, or analyzing a wider image, takes longer than a smaller map saves.
_MAX_FILE_BYTES, _MAX_IMAGE_WIDTH = 48 << 20, 8192
#: Relative variance per sample: for a skybox's stored setting, which the user's renders have too, and for
#: Cubelight's own renders, in which the noise of bounced light dominates.
_STORED_VARIANCE_TOLERANCE, _JOB_VARIANCE_TOLERANCE = 0.004, 0.05
_SUN_NODES = {"NORMAL", "SCRIPT", "TEX_IMAGE", "TEX_VORONOI", "VECT_MATH"}


def compute_map_resolution(
    pixels: Floats, equator_width: float, tolerance: float = _STORED_VARIANCE_TOLERANCE
) -> int:
    """Return the minimum map width that adds at most the variance `tolerance` to that of the finest one.

    `pixels` is a (height, width, 4) image of the sky, in which 360° span `equator_width` pixels.
    """
    radiance = np.nan_to_num(pixels @ np.array([1, 1, 1, 0], np.float32), copy=False, posinf=0, neginf=0)
    cumulative = np.cumsum(np.abs(radiance, out=radiance), dtype=np.float64)
    if not cumulative[-1]:
        return _WIDTHS[0]
    widths = np.array([width for width in _WIDTHS if width <= max(_AUTOMATIC_WIDTH, equator_width)])
    rng = np.random.default_rng(0)
    texels = np.searchsorted(cumulative, (np.arange(_RAY_COUNT) + 0.5) * (cumulative[-1] / _RAY_COUNT))
    points = np.divmod(texels, radiance.shape[1])[::-1] + rng.triangular(-1, 0, 1, (2, _RAY_COUNT))
    # The map samples the center of a cell, which is up to half a cell from the point.
    cell_sizes = np.append(0, equator_width / widths)[:, None]
    x, y = points[:, None] + rng.uniform(-0.5, 0.5, (2, 1, _RAY_COUNT)) * cell_sizes
    # Adding the mean models BSDF sampling, which covers directions that are not much brighter than average.
    exact, *mapped = sample_bilinear(radiance[..., None], x, y)[..., 0] + cumulative[-1] / radiance.size
    variances = (np.square(exact - mapped) / (exact * mapped)).mean(axis=1)
    return int(widths[np.argmax(variances <= variances[-1] + tolerance)])


def limit_map_resolution(
    cleanup: CleanupStack, world: bpy.types.World | None, masked_radius: float = 0
) -> None:
    """Lower the resolution of the map to what `world` needs, until `cleanup` is closed.

    The caller removes the light within the angle `masked_radius` of each image's brightest pixel.
    """
    if not world or world.cycles.sampling_method == "NONE":
        return
    nodes = list_connected_nodes(world)
    is_manual = world.cycles.sampling_method == "MANUAL"
    if not is_manual and any(map(has_sun_disc, nodes)):
        return
    max_width = world.cycles.sample_map_resolution if is_manual else _AUTOMATIC_WIDTH
    if max_width <= _PROCEDURAL_WIDTH or any(map(_can_draw_sun, nodes)):
        return
    # The atlas of a cube lookup is three faces wide.
    equator_ratios = {
        node.image: 1 if node.type == "TEX_ENVIRONMENT" else 4 / 3
        for node in nodes
        if getattr(node, "image", None)
    }
    widths = [_compute_image_resolution(*item, masked_radius) for item in equator_ratios.items()]
    if all(widths) and (width := max([_PROCEDURAL_WIDTH, *widths])) < max_width:
        cleanup.override_attributes(world.cycles, sampling_method="MANUAL", sample_map_resolution=width)


def has_sun_disc(node: bpy.types.Node) -> bool:
    return node.type == "TEX_SKY" and node.sun_disc and node.sky_type not in ("PREETHAM", "HOSEK_WILKIE")


def _can_draw_sun(node: bpy.types.Node) -> bool:
    """Return whether `node` is the user's, and could draw a sun of unknown size."""
    is_radial = node.type == "TEX_GRADIENT" and "SPHER" in node.gradient_type
    return (is_radial or node.type in _SUN_NODES) and not get_role(node.id_data)


def _compute_image_resolution(image: bpy.types.Image, equator_ratio: float, masked_radius: float) -> int:
    """Return 0 if `image` is animated, unreadable or too large. 360° span `equator_ratio` times its width."""
    with CleanupStack() as cleanup:
        if not image.has_data and _get_file_size(image) > _MAX_FILE_BYTES:
            return 0
        restore_load_state(cleanup, image)
        if is_time_image(image) or image.channels != 4:
            return 0
        if not all(1 < side <= _MAX_IMAGE_WIDTH for side in image.size):
            return 0
        pixels, equator_width = get_pixels(image), equator_ratio * image.size[0]
    if radius := round(masked_radius * equator_width / (2 * np.pi)):
        row, column = np.unravel_index(pixels[..., 1].argmax(), pixels.shape[:2])
        box = pixels[max(row - radius, 0) : row + radius + 1, max(column - radius, 0) : column + radius + 1]
        np.minimum(box, np.median(box, axis=(0, 1)), out=box)
    # A finer map than two cells for each pixel removes little noise, even from a sun of one pixel.
    return min(
        compute_map_resolution(pixels, equator_width, _JOB_VARIANCE_TOLERANCE), round(2 * equator_width)
    )


def _get_file_size(image: bpy.types.Image) -> int:
    if image.packed_file:
        return image.packed_file.size
    path = resolve_path(image.filepath, image)
    return path.stat().st_size if os.path.isfile(path) else 0  # noqa: PTH113 (`is_file` raises if access is denied)
