"""Decode one file to linear pixels: the six faces of a container, or one 2D image."""

import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ..core.arrays import Pixels
from ..core.memory import require_memory
from ..cube.panorama import accumulate_strip
from ..errors import CubelightError
from ..jobs import Job, Step
from ..texture import dds, ktx1, ktx2
from ..texture.color import decode_srgb
from ..texture.image_headers import ImageHeader, identify_unsupported_format, read_image_header
from ..texture.limits import MAX_SIZE
from ..texture.orientation import apply_orientation, read_orientation
from ..texture.pixel_formats import HALF_MAX, MAX_FLAT_PIXEL_COUNT, Texture
from .origin import parse_origin

MAX_PANORAMA_WIDTH = 40_000
#: The layout of an EXR whose `envmap` attribute marks it as a cube.
OPENEXR_CUBE = "openexr cube"

_PARSERS = {dds.MAGIC: dds.read_dds, ktx1.MAGIC: ktx1.read_ktx1, ktx2.MAGIC: ktx2.read_ktx2}
CONTAINER_EXTENSIONS = (".dds", ".ktx", ".ktx2")
READABLE_EXTENSIONS = (
    *CONTAINER_EXTENSIONS,
    *(".png", ".jpg", ".jpeg", ".tga", ".exr", ".hdr", ".bmp", ".tif", ".tiff", ".webp", ".avif"),
    *(".psd", ".jp2", ".j2c", ".sgi", ".rgb", ".rgba", ".dpx", ".cin"),
)


@dataclass(frozen=True)
class DecodedImage:
    #: (6 or 1, height, width, 4)
    layers: Pixels
    #: The name of the pixel format or file format, for messages.
    format_name: str
    #: Whether it has more than 8 bits per channel.
    is_high_precision: bool
    engine: str = ""
    level_count: int = 1
    has_non_finite_values: bool = False
    #: The layout that the file declares, if any.
    layout: str = ""
    #: The width and height in the file, if `layers` is a downsampled copy.
    source_size: tuple[int, int] | None = None


def create_decode_job(
    path: Path, colorspace: str, max_panorama_width: int, *, is_panorama: bool = False
) -> Job[DecodedImage]:
    """Decode one file. `colorspace` is 'srgb', 'linear', or 'auto' to infer it from the file.

    A panorama over `max_panorama_width` is downsampled. With `is_panorama`, it may have any aspect ratio.
    """
    with report_read_errors(path):
        if texture := _read_texture(path):
            return _decode_texture(texture, colorspace)
        header = read_image_header(path)
        is_large = header is not None and _check_image_size(header, max_panorama_width, is_panorama)
        if header and not (is_large and (header.is_splittable or header.is_8_bit)):
            _require_decoding_memory(header)
    if header and is_large:
        image = yield from _downsample_panorama(path, header, colorspace, max_panorama_width)
    else:
        pixels, is_srgb, is_high_precision = _read_image(path)
        has_non_finite_values = _linearize_pixels(
            pixels, colorspace, is_srgb=is_srgb, is_high_precision=is_high_precision
        )
        image = DecodedImage(
            pixels[None],
            path.suffix.lower().lstrip("."),
            is_high_precision,
            has_non_finite_values=has_non_finite_values,
        )
    if header and (origin := parse_origin(header.comment)):
        return replace(image, engine=origin.engine, layout=origin.layout)
    if header and header.projection:
        return replace(image, layout=OPENEXR_CUBE if header.projection == "cube" else "panorama")
    return image


def has_panorama_aspect(width: int, height: int) -> bool:
    """Return whether the ratio is 2:1, with a tolerance for borders and crops that excludes 16:9 and 21:9."""
    tolerance = max(width // 25, min(width // 12, 8), 1)
    return abs(width - 2 * height) <= tolerance < height


def _check_image_size(header: ImageHeader, max_panorama_width: int, is_panorama: bool) -> bool:
    """Raise CubelightError if the image is over the limit. Return whether it must be downsampled."""
    width, height = header.width, header.height
    is_panorama = is_panorama or header.projection == "latlong" or has_panorama_aspect(width, height)
    max_pixel_count = MAX_PANORAMA_WIDTH**2 // 2 if is_panorama else MAX_FLAT_PIXEL_COUNT
    if width * height > max_pixel_count or max(width, height) > MAX_PANORAMA_WIDTH:
        raise CubelightError(
            f"it is {width}×{height} pixels; the limit is {MAX_PANORAMA_WIDTH}×{MAX_PANORAMA_WIDTH // 2} "
            f"for a panorama, and {MAX_SIZE} for the width of a face"
        )
    return is_panorama and width > max_panorama_width


def _require_decoding_memory(header: ImageHeader) -> None:
    """Blender's buffer and its copy as float RGBA exist together."""
    require_memory(
        header.width * header.height * (20 if header.is_8_bit else 32),
        f"decoding its {header.width}×{header.height} pixels",
        "reduce it" if header.is_8_bit or header.is_splittable else "reduce it, or save it as EXR or HDR",
    )


def _downsample_panorama(path: Path, header: ImageHeader, colorspace: str, width: int) -> Job[DecodedImage]:
    from .strips import read_strips

    row, is_high_precision, has_non_finite_values = 0, False, False
    with closing(read_strips(path, header)) as strips:
        for strip, is_srgb, is_high_precision in strips:
            if not row:  # Only now has Blender freed its copy of an 8-bit image.
                target = np.zeros((min(width // 2, header.height), width, 4), np.float32)
            has_non_finite_values |= _linearize_pixels(
                strip, colorspace, is_srgb=is_srgb, is_high_precision=is_high_precision
            )
            accumulate_strip(target, strip, row, header.height)
            row += len(strip)
            yield Step(f"Reading {path.name}", row / header.height)
    if header.is_8_bit:  # Their strips are raw pixels, without the file's metadata.
        target = apply_orientation(target, read_orientation(path))
    source_size = (header.width, header.height)
    return DecodedImage(
        target[None],
        header.file_format.lower(),
        is_high_precision,
        has_non_finite_values=has_non_finite_values,
        source_size=source_size,
    )


def _read_image(path: Path) -> tuple[Pixels, bool, bool]:
    from ..blender.images import read_image

    try:
        return read_image(path)
    except CubelightError as error:
        if description := identify_unsupported_format(path):
            raise CubelightError(
                f"Cannot read {path}: it is {description}, which is not supported; "
                "use DDS, KTX2, EXR, HDR, PNG, JPEG or TGA"
            ) from error
        raise


def _decode_texture(texture: Texture, colorspace: str) -> DecodedImage:
    layers, is_high_precision = _decode_faces(texture), texture.format.is_high_precision
    non_finite_flags = [
        _linearize_pixels(
            layer,
            colorspace,
            is_srgb=texture.is_srgb,
            is_high_precision=is_high_precision,
            is_premultiplied=texture.is_premultiplied,
        )
        for layer in layers
    ]
    return DecodedImage(
        layers,
        texture.format.name,
        is_high_precision,
        texture.engine,
        texture.level_count,
        any(non_finite_flags),
    )


def _linearize_pixels(
    pixels: Pixels, colorspace: str, *, is_srgb: bool, is_high_precision: bool, is_premultiplied: bool = False
) -> bool:
    """Convert stored values to finite linear ones, in place. Return whether any was infinite or NaN."""
    has_non_finite_values = is_high_precision and not np.isfinite([pixels.min(), pixels.max()]).all()
    if has_non_finite_values:
        np.nan_to_num(pixels, copy=False, posinf=HALF_MAX, neginf=0)
    if is_premultiplied:
        np.divide(pixels[..., :3], pixels[..., 3:], out=pixels[..., :3], where=pixels[..., 3:] > 1e-6)
    if colorspace == "srgb" or (colorspace == "auto" and is_srgb):
        decode_srgb(pixels)
    return has_non_finite_values


@contextmanager
def report_read_errors(path: Path) -> Iterator[None]:
    """Re-raise a CubelightError or OSError as a CubelightError that names `path`."""
    try:
        yield
    except CubelightError as error:
        raise CubelightError(f"Cannot read {path}: {error}") from error
    except OSError as error:
        raise CubelightError(f"Cannot read {path}: {error.strerror}") from error


def _read_texture(path: Path) -> Texture | None:
    with path.open("rb") as stream:
        start = stream.read(len(ktx2.MAGIC))
    for magic, parse in _PARSERS.items():
        if start.startswith(magic):
            return parse(path.read_bytes())
    if not start:
        raise CubelightError("it is empty")
    if path.suffix.lower() in CONTAINER_EXTENSIONS:
        description = identify_unsupported_format(path)
        raise CubelightError(
            f"it is {description}, not a DDS or KTX file"
            if description
            else "it does not begin as a DDS or KTX file does"
        )
    return None


def _decode_faces(texture: Texture) -> Pixels:
    if texture.format.decode:
        layers = np.empty((len(texture.faces), texture.height, texture.width, 4), np.float32)
        for layer, face in zip(layers, texture.faces, strict=True):
            layer[:] = texture.format.decode(face).reshape(layer.shape)
    else:
        layers = _decompress_faces(texture)
    return layers[:, ::-1] if texture.is_bottom_up else layers


def _decompress_faces(texture: Texture) -> Pixels:
    from ..blender.images import read_raw_pixels

    with tempfile.TemporaryDirectory(prefix="cubelight-") as directory:
        file = Path(directory, "blocks.dds")
        file.write_bytes(dds.encode_2d_dds(texture))
        try:
            column = read_raw_pixels(file)
        except CubelightError as error:
            raise CubelightError(f"Blender cannot decode its {texture.format.name} blocks") from error
    layers = column.reshape(len(texture.faces), -1, *column.shape[1:])[:, : texture.height, : texture.width]
    if texture.format.name == "bc1 opaque":
        layers[..., 3] = 1
    return layers
