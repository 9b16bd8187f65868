"""Write and read the images and probe data that a description refers to."""

from pathlib import Path

import numpy as np

from ..blender.images import read_raw_pixels, write_exr
from ..core.arrays import Floats, Pixels
from ..cube.cubemap import Cubemap
from ..cube.panorama import compute_default_face_size, to_cube, to_panorama
from .description import Display, LightVolume, Panorama

#: Engines prefilter a smaller panorama wrongly.
MIN_PANORAMA_WIDTH = 64
_MAX_HALF = float(np.finfo(np.float16).max)


def write_data_image(pixels: Pixels, path: Path, *, alpha: bool = False) -> None:
    path.parent.mkdir(exist_ok=True)
    write_exr(pixels, path, alpha=alpha, half=True, codec="ZIP")


def write_panorama(pixels: Pixels, directory: Path, stem: str) -> Panorama:
    """Write radiance in Blender's panorama mapping, scaled by a power of two if a half float needs that."""
    pixels = np.nan_to_num(pixels, posinf=0, neginf=0).clip(min=0)
    strength = 2.0 ** np.ceil(np.log2(max(float(pixels.max()) / _MAX_HALF, 1)))
    pixels /= strength
    pixels[..., 3] = 1
    panorama = Panorama(f"environment/{stem}.exr", pixels.shape[1], len(pixels), float(strength))
    write_data_image(pixels, directory / panorama.file)
    return panorama


def convert_to_panorama(cube: Cubemap) -> Pixels:
    return to_panorama(cube, max(4 * cube.size, MIN_PANORAMA_WIDTH))


def read_panorama(directory: Path, panorama: Panorama) -> Pixels:
    """Return radiance (height, width, 4), top row first, in Blender's own panorama mapping."""
    pixels = read_raw_pixels(directory / panorama.file)
    pixels[..., :3] *= panorama.strength
    return pixels


def read_panorama_cubemap(directory: Path, panorama: Panorama, size: int | None = None) -> Cubemap:
    """Return radiance as a cube, for `convert` or `cube`."""
    return to_cube(read_panorama(directory, panorama), size or compute_default_face_size(panorama.width))


def read_light_volume(directory: Path, volume: LightVolume) -> tuple[Floats, Floats]:
    """Return the indirect and the direct coefficients, each indexed [z, y, x, coefficient, channel]."""
    indirect, direct = (
        np.fromfile(directory / file, "<f4").reshape(*volume.counts[::-1], 9, 3)
        for file in (volume.indirect_file, volume.direct_file)
    )
    return indirect, direct


def read_display_lut(directory: Path, display: Display) -> Floats:
    """Return the sRGB-encoded values, indexed [blue, green, red, channel]."""
    strip = read_raw_pixels(directory / display.lut_file)[..., :3]
    return strip.reshape(*[display.lut_size] * 3, 3).swapaxes(0, 1)
