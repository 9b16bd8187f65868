"""Decode a large image in horizontal strips. Blender can only decode whole files, so each strip is a file."""

import struct
from collections.abc import Generator, Iterator
from pathlib import Path
from typing import BinaryIO

import bpy

from ..blender.cleanup import CleanupStack
from ..blender.images import RawImage, read_image
from ..errors import CubelightError
from ..jobs import get_blender_error_message
from ..texture.exr import split_exr
from ..texture.image_headers import TGA_HEADER, ImageHeader
from ..texture.radiance import split_radiance
from ..texture.resampling import split_range
from ..texture.truncation import is_jpeg_truncated

STRIP_PIXEL_COUNT = 1 << 22
_TGA_TOP_DOWN = 0x20
_SPLITTERS = {"EXR": split_exr, "HDR": split_radiance}


def read_strips(path: Path, header: ImageHeader) -> Generator[RawImage, None, None]:
    """Yield the strips of the image at `path`, top first."""
    row_count = max(STRIP_PIXEL_COUNT // header.width, 1)
    if not (header.is_splittable or header.is_8_bit):
        image = read_image(path)
        yield from (
            image._replace(pixels=image.pixels[rows]) for rows in split_range(len(image.pixels), row_count)
        )
        return
    with CleanupStack() as cleanup:
        directory = cleanup.create_temp_directory()
        source = _transcode_to_tga(path, directory / "image.tga") if header.is_8_bit else path
        strip_path = directory / f"strip.{'tga' if header.is_8_bit else header.file_format.lower()}"
        try:
            with source.open("rb") as stream:
                for data in _SPLITTERS.get(header.file_format, _split_tga)(stream, row_count):
                    strip_path.write_bytes(data)
                    yield read_image(strip_path)
        except CubelightError as error:
            raise CubelightError(str(error).replace(str(strip_path), str(path))) from error
        except (ValueError, OverflowError, struct.error) as error:
            raise CubelightError(f"Cannot read {path}: it is damaged or truncated") from error
        except OSError as error:
            raise CubelightError(f"Cannot decode {path} in {directory.parent}: {error.strerror}") from error


def _transcode_to_tga(path: Path, tga_path: Path) -> Path:
    """Write an uncompressed copy. This takes 4 bytes per pixel, where `Image.pixels` would take 16 more."""
    with CleanupStack() as cleanup:
        try:
            image = cleanup.register_temporary(bpy.data.images.load(str(path.absolute())))
            image.colorspace_settings.is_data = True
            image.alpha_mode = "CHANNEL_PACKED"
            if 0 in image.size[:]:
                raise CubelightError(f"Cannot read {path}: it is damaged, or too large for the free memory")
            if image.file_format == "JPEG" and is_jpeg_truncated(path):
                raise CubelightError(f"Cannot read {path}: it is truncated")
            image.file_format = "TARGA_RAW"
            image.save(filepath=str(tga_path))
        except RuntimeError as error:
            raise CubelightError(f"Cannot read {path}: {get_blender_error_message(error)}") from error
    return tga_path


def _split_tga(stream: BinaryIO, row_count: int) -> Iterator[bytes]:
    """Like `split_exr`, for an uncompressed TGA without a palette."""
    comment_length, _, image_type, width, height, bit_count, flags = TGA_HEADER.unpack(
        stream.read(TGA_HEADER.size)
    )
    row_bytes = width * bit_count // 8
    for rows in split_range(height, row_count):
        first = rows.start if flags & _TGA_TOP_DOWN else height - rows.stop
        strip_height = rows.stop - rows.start
        stream.seek(TGA_HEADER.size + comment_length + first * row_bytes)
        data = stream.read(strip_height * row_bytes)
        if len(data) < strip_height * row_bytes:
            raise ValueError(f"row {rows.start} is missing")
        yield TGA_HEADER.pack(0, 0, image_type, width, strip_height, bit_count, flags) + data
