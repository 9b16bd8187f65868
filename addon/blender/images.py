"""Read and write Blender images as float32 arrays of shape (height, width, 4), top row first."""

import struct
from base64 import b64encode
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal, NamedTuple

import bpy
import numpy as np

from ..core.arrays import Pixels
from ..errors import CubelightError
from ..jobs import get_blender_error_message
from ..texture import exr
from ..texture.color import encode_srgb_bytes
from ..texture.orientation import UPRIGHT, apply_orientation, read_orientation
from ..texture.primaries import Matrix, find_exr_matrix, is_identity, transform_colors
from ..texture.radiance import is_radiance_truncated
from ..texture.truncation import is_jpeg_truncated, is_png_truncated, is_tga_truncated
from .cleanup import CleanupStack
from .color_management import (
    LINEAR_REC709,
    SRGB,
    convert_from_rec709,
    convert_to_rec709,
    has_color_space,
    has_rec709_primaries,
    set_color_space,
)
from .compat import pack_pixels

_FILE_FORMATS = {
    ".png": "PNG",
    ".jpg": "JPEG",
    ".jpeg": "JPEG",
    ".tga": "TARGA_RAW",  # Some engines cannot read run-length encoded TGA.
    ".exr": "OPEN_EXR",
    ".hdr": "HDR",
}
_LINEAR_SUFFIXES = (".exr", ".hdr", ".dpx", ".cin")
_JPEG_QUALITY, _PNG_COMPRESSION = 95, 15


class RawImage(NamedTuple):
    pixels: Pixels
    is_srgb: bool
    #: Whether the file has more than 8 bits per channel.
    is_high_precision: bool


def get_pixels(image: bpy.types.Image) -> Pixels:
    width, height = image.size
    pixels = np.empty((height, width, 4), np.float32)
    image.pixels.foreach_get(pixels.ravel())
    return pixels[::-1]


def restore_load_state(cleanup: CleanupStack, image: bpy.types.Image) -> None:
    """Unless `image` is loaded now, free its pixels when `cleanup` is closed. Reading its size loads them."""
    if not image.has_data:
        cleanup.callback(image.buffers_free)


def read_rec709_pixels(image: bpy.types.Image) -> Pixels:
    """Return the linear Rec.709 pixels of an `image` that the add-on stored, in any working space."""
    if has_rec709_primaries() and has_color_space(image.colorspace_settings, LINEAR_REC709):
        return get_pixels(image)
    # The tag is not reliable: release 0.1 tagged Rec.709 values with the working space.
    with CleanupStack() as cleanup:
        copy = cleanup.register_temporary(image.copy())
        copy.colorspace_settings.is_data = True
        return get_pixels(copy)


def read_raw_pixels(path: Path) -> Pixels:
    """Return the values in `path` with no color, alpha or orientation conversion."""
    with CleanupStack() as cleanup:
        return _decode_as_data(_load_image(cleanup, path), path)


def read_image(path: Path) -> RawImage:
    """Read `path` upright, with Rec.709 primaries. The sRGB transfer function is reported, not decoded."""
    with CleanupStack() as cleanup:
        image = _load_image(cleanup, path)
        is_srgb = _is_srgb(image)
        matrix = _find_rec709_matrix(image, path)
        pixels = _decode_as_data(image, path)
        if image.file_format == "TIFF" and image.is_float:  # Blender tags float TIFFs as sRGB too.
            integer_values = pixels[::7, ::7, :3].astype(np.float64) * 65535
            is_srgb &= bool(pixels.max() <= 1) and np.allclose(
                integer_values, integer_values.round(), rtol=0, atol=0.02
            )
        is_high_precision = image.is_float
    if matrix is not None:
        transform_colors(pixels, matrix)
    return RawImage(
        apply_orientation(pixels, read_orientation(Path(path))),
        is_srgb or not is_high_precision,
        is_high_precision,
    )


def load_color_image(path: Path) -> bpy.types.Image | None:
    """Return an image that references `path` and renders as `read_image` reads it, or None if none can."""
    with CleanupStack() as cleanup:
        image = _load_image(cleanup, path)
        is_ambiguous = path.suffix.lower() in (".tif", ".tiff")  # Detecting sRGB requires its pixels.
        if is_ambiguous or _find_rec709_matrix(image, path) is not None or read_orientation(path) != UPRIGHT:
            return None
        set_color_space(image.colorspace_settings, SRGB if _is_srgb(image) else LINEAR_REC709)
        cleanup.pop_all()
    return image


def _is_srgb(image: bpy.types.Image) -> bool:
    """Return whether a newly loaded `image` is sRGB-encoded, by the tag that Blender chose for it."""
    if has_color_space(image.colorspace_settings, SRGB):
        return True
    # An OpenColorIO configuration can give integer files any default, such as ACEScct.
    with CleanupStack() as cleanup:
        byte_image = cleanup.register_temporary(bpy.data.images.new("Cubelight byte image", 1, 1))
        has_default_tag = image.colorspace_settings.name == byte_image.colorspace_settings.name
    return has_default_tag and Path(image.filepath).suffix.lower() not in _LINEAR_SUFFIXES


def _find_rec709_matrix(image: bpy.types.Image, path: Path) -> Matrix | None:
    """Return the matrix to Rec.709 for an EXR file that declares other primaries."""
    with Path(path).open("rb") as stream:
        if stream.read(len(exr.MAGIC)) != exr.MAGIC:
            return None
        try:
            header = exr.read_exr_header(stream)
        except (ValueError, struct.error):  # The decoder reports it.
            return None
    interop_id = header.get_value("colorInteropID")
    matrix = find_exr_matrix(interop_id, header.get_value("chromaticities"))
    color_space = image.colorspace_settings
    is_known_to_blender = interop_id == getattr(color_space, "interop_id", "").encode()
    if matrix is None and interop_id and b"lin_" in interop_id and is_known_to_blender:
        matrix = _measure_rec709_matrix(color_space.name)
    return None if matrix is None or is_identity(matrix) else matrix


def _measure_rec709_matrix(color_space_name: str) -> Matrix:
    """Return the matrix to Rec.709 from any linear color space of the OpenColorIO configuration."""
    with CleanupStack() as cleanup:
        primaries = cleanup.register_temporary(
            create_packed_image("Cubelight primaries", np.eye(3, 4, dtype=np.float32)[None])
        )
        primaries.colorspace_settings.name = color_space_name
        return convert_to_rec709(get_pixels(primaries))[0, :, :3].T.astype(np.float64)


def _load_image(cleanup: CleanupStack, path: Path) -> bpy.types.Image:
    try:
        return cleanup.register_temporary(bpy.data.images.load(str(Path(path).absolute())))
    except RuntimeError as error:
        raise CubelightError(f"Cannot read {path}") from error


def _decode_as_data(image: bpy.types.Image, path: Path) -> Pixels:
    image.colorspace_settings.is_data = True
    image.alpha_mode = "CHANNEL_PACKED"
    if 0 in image.size[:]:
        is_multilayer = image.type == "MULTILAYER"
        cause = (
            "it has layers: save it as a single-layer EXR"
            if is_multilayer
            else "it is damaged, or not an image"
        )
        raise CubelightError(f"Cannot read {path}: {cause}")
    if image.file_format == "JPEG" and is_jpeg_truncated(Path(path)):  # Blender fills the rest with gray.
        raise CubelightError(f"Cannot read {path}: it is truncated")
    return get_pixels(image)


def write_image(pixels: Pixels, path: Path, *, alpha: bool = True) -> None:
    """Write linear Rec.709 `pixels` in the format of the extension of `path`, ignoring scene settings.

    EXR (32-bit) and HDR files stay linear. PNG, JPEG and TGA files are 8-bit and sRGB-encoded.
    """
    file_format = _FILE_FORMATS[path.suffix.lower()]
    if file_format == "OPEN_EXR":
        write_exr(pixels, path, alpha=alpha, half=False, codec="NONE")
        return
    is_float = file_format == "HDR"
    encoded = np.array(pixels[::-1] if is_float else encode_srgb_bytes(pixels[::-1]), np.float32, order="C")
    if not is_float:
        encoded /= 255
    if not alpha or file_format == "JPEG":
        encoded[..., 3] = 1  # Otherwise Blender multiplies the colors by alpha.
    _save_encoded(encoded[::-1], path, alpha=alpha, is_float=is_float)


def write_data_png(pixels: Pixels, path: Path) -> None:
    """Write `pixels` from 0 to 1 as 16-bit RGBA, with no color conversion. Alpha must be positive."""
    premultiplied = np.array(pixels, np.float32)  # Blender divides float colors by alpha as it writes a PNG.
    premultiplied[..., :3] *= premultiplied[..., 3:]
    _save_encoded(premultiplied, path, alpha=True, is_float=True)


def _save_encoded(pixels: Pixels, path: Path, *, alpha: bool, is_float: bool) -> None:
    file_format = _FILE_FORMATS[path.suffix.lower()]
    with CleanupStack() as cleanup:
        height, width = pixels.shape[:2]
        image = cleanup.register_temporary(
            bpy.data.images.new(
                path.name, width, height, alpha=alpha, float_buffer=is_float, is_data=is_float
            )
        )
        _set_pixels(image, pixels)
        image.file_format = file_format
        image.filepath_raw = str(path.absolute())
        with _report_write_errors(path):
            image.save(quality=_JPEG_QUALITY if file_format == "JPEG" else _PNG_COMPRESSION)
    if _is_truncated(path, file_format):
        raise CubelightError(f"Cannot write {path.name}: the file is truncated. The disk is probably full")


def write_exr(pixels: Pixels, path: Path, *, alpha: bool = False, half: bool, codec: str) -> None:
    """Write linear Rec.709 `pixels`. Only a scene's output settings can select `half` and `codec`."""
    with CleanupStack() as cleanup:
        height, width = pixels.shape[:2]
        image = cleanup.register_temporary(
            bpy.data.images.new(path.name, width, height, alpha=alpha, float_buffer=True)
        )
        _set_pixels(image, convert_from_rec709(pixels))  # Blender tags the file only as it converts back.
        scene = cleanup.register_temporary(bpy.data.scenes.new(path.name))
        output = scene.render.image_settings
        output.file_format, output.exr_codec = "OPEN_EXR", codec
        output.color_mode, output.color_depth = "RGBA" if alpha else "RGB", "16" if half else "32"
        output.color_management = "OVERRIDE"
        set_color_space(output.linear_colorspace_settings, LINEAR_REC709)
        with _report_write_errors(path):
            image.save_render(str(path.absolute()), scene=scene)


def _set_pixels(image: bpy.types.Image, pixels: Pixels) -> None:
    image.alpha_mode = "CHANNEL_PACKED"
    if not image.size[0]:  # Blender could not allocate the buffer.
        raise CubelightError(f"Not enough memory for an image of {pixels.shape[1]}×{pixels.shape[0]} pixels")
    image.pixels.foreach_set(np.ascontiguousarray(pixels[::-1], np.float32).ravel())


@contextmanager
def _report_write_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        raise CubelightError(f"Cannot write {path.name}: {get_blender_error_message(error)}") from error


def _is_truncated(path: Path, file_format: str) -> bool:
    """Blender reports a failed write of a JPEG or EXR file, but not always of these formats."""
    if file_format == "HDR":
        return is_radiance_truncated(path)
    if file_format == "PNG":
        return is_png_truncated(path)
    return file_format == "TARGA_RAW" and is_tga_truncated(path)


def create_packed_image(name: str, pixels: Pixels, *, is_data: bool = False) -> bpy.types.Image:
    """Create a float image packed into the .blend file. `pixels` are linear Rec.709, unless `is_data`."""
    height, width = pixels.shape[:2]
    image = bpy.data.images.new(name, width, height, alpha=True, float_buffer=True, is_data=is_data)
    if not is_data:
        set_color_space(image.colorspace_settings, LINEAR_REC709)
    _set_pixels(image, pixels)
    pack_pixels(image)
    if not has_rec709_primaries():
        image.buffers_free()  # Blender converts to the working space when it decodes the packed file.
    return image


def encode_data_uri(pixels: Pixels, image_type: Literal["png", "jpeg"]) -> str:
    """Return linear `pixels` as an opaque image for a self-contained HTML page."""
    with CleanupStack() as cleanup:
        write_image(pixels, path := cleanup.create_temp_directory() / f"image.{image_type}", alpha=False)
        return f"data:image/{image_type};base64,{b64encode(path.read_bytes()).decode()}"
