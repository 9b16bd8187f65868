"""The EXIF, TIFF and Radiance orientation of an image file, which Blender ignores."""

import io
import os
import struct
from pathlib import Path
from typing import BinaryIO, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from . import radiance
from .image_headers import iterate_jpeg_segments, read_tiff_tags

Scalar = TypeVar("Scalar", bound=np.generic)

_EXIF_PREFIX = b"Exif\0\0"
_ORIENTATION_TAG = 0x112
_JPEG_APP1 = 0xE1


class Orientation(NamedTuple):
    """What makes the stored pixels upright: the transposition first, then the flips."""

    is_transposed: bool = False
    flips_x: bool = False
    flips_y: bool = False


UPRIGHT = Orientation()
_EXIF_ORIENTATIONS = {
    2: Orientation(flips_x=True),
    3: Orientation(flips_x=True, flips_y=True),
    4: Orientation(flips_y=True),
    5: Orientation(is_transposed=True),
    6: Orientation(is_transposed=True, flips_x=True),
    7: Orientation(is_transposed=True, flips_x=True, flips_y=True),
    8: Orientation(is_transposed=True, flips_y=True),
}


def read_orientation(path: Path) -> Orientation:
    """Return UPRIGHT if the metadata is absent or damaged, as image viewers do."""
    with path.open("rb") as stream:
        start = stream.read(12)
        try:
            if start.startswith(radiance.MAGIC):
                axes = radiance.read_radiance_header(stream).axes
                return Orientation(axes[0].endswith(b"X"), b"-X" in axes, b"+Y" in axes)
            if start.startswith((b"II*\0", b"MM\0*")):
                return _read_tiff_orientation(stream)
            return _read_tiff_orientation(io.BytesIO(_read_exif(stream, start).removeprefix(_EXIF_PREFIX)))
        except (ValueError, struct.error):
            return UPRIGHT


def apply_orientation(pixels: NDArray[Scalar], orientation: Orientation) -> NDArray[Scalar]:
    """Return an upright view of `pixels` (rows, columns, ...), which are in the file's order."""
    if orientation.is_transposed:
        pixels = pixels.swapaxes(0, 1)
    return pixels[:: -1 if orientation.flips_y else 1, :: -1 if orientation.flips_x else 1]


def _read_tiff_orientation(stream: BinaryIO) -> Orientation:
    stream.seek(0)
    return _EXIF_ORIENTATIONS.get(read_tiff_tags(stream).get(_ORIENTATION_TAG, 1), UPRIGHT)


def _read_exif(stream: BinaryIO, start: bytes) -> bytes:
    """Return the EXIF block of a JPEG, PNG or WebP file. Raise struct.error after the last chunk."""
    if start.startswith(b"\xff\xd8"):
        payloads = (payload for marker, payload in iterate_jpeg_segments(stream) if marker == _JPEG_APP1)
        return next((payload for payload in payloads if payload.startswith(_EXIF_PREFIX)), b"")
    is_png = start.startswith(b"\x89PNG")
    if not is_png and start[8:] != b"WEBP":
        return b""
    stream.seek(8 if is_png else 12)
    while True:
        if is_png:
            length, chunk_type = struct.unpack(">I4s", stream.read(8))
        else:
            chunk_type, length = struct.unpack("<4sI", stream.read(8))
        if chunk_type in (b"eXIf", b"EXIF"):
            return stream.read(min(length, 1 << 20))
        stream.seek(length + (4 if is_png else length % 2), os.SEEK_CUR)  # A checksum, or padding.
