"""The size and comment of an image file, read without decoding it. Blender offers neither."""

import re
import shutil
import struct
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, Literal

from . import exr, radiance

_PNG_MAGIC, _JPEG_MAGIC = b"\x89PNG\r\n\x1a\n", b"\xff\xd8"
_PNG_COMMENT_KEY = b"Comment\0"
_JPEG_COMMENT, _JPEG_SCAN = 0xFE, 0xDA
_JPEG_FRAME_MARKERS = set(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}
TGA_HEADER = struct.Struct("<BBB9xHHBB")
_TGA_FOOTER = struct.Struct("<II18s")
_TGA_SIGNATURE = b"TRUEVISION-XFILE.\0"
_TIFF_WIDTH, _TIFF_HEIGHT, _TIFF_BIT_DEPTH = 256, 257, 258
#: Formats that users mistake for readable ones, by a pattern for their first bytes.
_UNSUPPORTED_FORMATS = {
    rb"VTF\0": "a Valve VTF texture",
    rb"PVR\x03|\x03RVP": "a PVR texture",
    rb"\x13\xab\xa1\x5c": "an ASTC texture",
    rb"sB\x13\0": "a Basis Universal texture",
    rb"\xc1\x83\x2a\x9e": "an Unreal asset",
    rb"GIF8": "a GIF image",
    rb"P[Ff]\s": "a PFM image",
    rb"\xff\x0a|....JXL ": "a JPEG XL image",
    rb"....ftypavi": "an AVIF image",
    rb"....ftyp(hei|mif)": "a HEIF image",
    rb"PK\x03\x04|7z\xbc\xaf|Rar!|\x1f\x8b": "a compressed archive",
    rb"version https://git-lfs": "a Git LFS pointer",
    rb"(?i:\s*<(!doctype|html))": "an HTML page",
}


@dataclass(frozen=True)
class ImageHeader:
    file_format: Literal["PNG", "JPEG", "TGA", "BMP", "TIFF", "PSD", "EXR", "HDR"]
    #: As stored, before any orientation tag is applied.
    width: int
    height: int
    is_8_bit: bool
    comment: bytes = b""
    #: OpenEXR's `envmap` attribute.
    projection: Literal["latlong", "cube"] | None = None
    #: Whether `split_exr` or `split_radiance` can cut it into strips.
    is_splittable: bool = False


def read_image_header(path: Path) -> ImageHeader | None:
    """Return None for another format or a damaged header, which the decoder then reports."""
    with path.open("rb") as stream:
        start = stream.read(len(_PNG_MAGIC))
        readers = (reader for magic, reader in _READERS.items() if start.startswith(magic))
        reader = next(readers, _read_tga_header if path.suffix.lower() == ".tga" else None)
        stream.seek(0)
        try:
            return reader(stream) if reader else None
        except (ValueError, LookupError, OverflowError, struct.error):
            return None


def identify_unsupported_format(path: Path) -> str | None:
    """Return a description such as 'a GIF image', for a file that the decoder rejected."""
    with path.open("rb") as stream:
        start = stream.read(32)
    matches = (name for pattern, name in _UNSUPPORTED_FORMATS.items() if re.match(pattern, start, re.DOTALL))
    return next(matches, None)


def add_image_comment(path: Path, comment: bytes) -> None:
    """Insert `comment`, one line of at most 255 bytes, into a PNG, JPEG, TGA, EXR or HDR file."""
    suffix = path.suffix.lower()
    temporary = path.with_name(".comment.tmp")
    with path.open("rb") as source, temporary.open("w+b") as target:
        target.write(_COMMENT_WRITERS[suffix](source, comment))
        shutil.copyfileobj(source, target, 1 << 20)
        if suffix == ".tga":
            _shift_tga_footer(target, len(comment))
    temporary.replace(path)


def _read_png_header(stream: BinaryIO) -> ImageHeader:
    width, height, bit_depth = struct.unpack(">16xIIB8x", stream.read(33))
    comment = b""
    while True:
        length, chunk_type = struct.unpack(">I4s", stream.read(8))
        if chunk_type == b"IDAT":
            return ImageHeader("PNG", width, height, bit_depth <= 8, comment)
        end = stream.tell() + length + 4
        if chunk_type == b"tEXt" and (text := stream.read(min(length, 1024))).startswith(_PNG_COMMENT_KEY):
            comment += text.removeprefix(_PNG_COMMENT_KEY) + b"\n"
        stream.seek(end)


def iterate_jpeg_segments(stream: BinaryIO) -> Iterator[tuple[int, bytes]]:
    """Yield the marker and payload of each segment before the first scan."""
    stream.seek(len(_JPEG_MAGIC))
    while True:
        prefix, marker, length = struct.unpack(">BBH", stream.read(4))
        if prefix != 0xFF or length < 2:
            raise ValueError(f"invalid JPEG segment at offset {stream.tell() - 4}")
        if marker == _JPEG_SCAN:
            return
        yield marker, stream.read(length - 2)


def _read_jpeg_header(stream: BinaryIO) -> ImageHeader:
    segments = list(iterate_jpeg_segments(stream))
    frames = [payload for marker, payload in segments if marker in _JPEG_FRAME_MARKERS]
    height, width = struct.unpack_from(">xHH", frames[0])
    comment = b"\n".join(payload for marker, payload in segments if marker == _JPEG_COMMENT)
    return ImageHeader("JPEG", width, height, True, comment)


def _read_tga_header(stream: BinaryIO) -> ImageHeader:
    comment_length, has_palette, image_type, width, height, _, _ = TGA_HEADER.unpack(
        stream.read(TGA_HEADER.size)
    )
    if has_palette > 1 or image_type not in (1, 2, 3, 9, 10, 11):
        raise ValueError(f"invalid TGA image type {image_type}")
    return ImageHeader("TGA", width, height, True, stream.read(comment_length))


def _read_bmp_header(stream: BinaryIO) -> ImageHeader:
    data = stream.read(26)
    width, height = struct.unpack_from("<HH" if data[14] == 12 else "<ii", data, 18)
    return ImageHeader("BMP", width, abs(height), True)


def _read_psd_header(stream: BinaryIO) -> ImageHeader:
    height, width, bit_depth = struct.unpack(">14xIIH", stream.read(24))
    return ImageHeader("PSD", width, height, bit_depth <= 8)


def read_tiff_tags(stream: BinaryIO) -> dict[int, int]:
    """Return the integer value of each tag of the first directory of a TIFF file or an EXIF block."""
    order = "<" if stream.read(4).startswith(b"II") else ">"
    stream.seek(*struct.unpack(order + "I", stream.read(4)))
    (entry_count,) = struct.unpack(order + "H", stream.read(2))
    values = {}
    for tag, value_type, count, data in struct.iter_unpack(order + "HHI4s", stream.read(12 * entry_count)):
        if tag == _TIFF_BIT_DEPTH and count > 2:  # The entry holds an offset instead of the values.
            stream.seek(*struct.unpack(order + "I", data))
            data = stream.read(2)
        (values[tag],) = struct.unpack_from(order + ("H" if value_type == 3 else "I"), data)
    return values


def _read_tiff_header(stream: BinaryIO) -> ImageHeader:
    values = read_tiff_tags(stream)
    return ImageHeader("TIFF", values[_TIFF_WIDTH], values[_TIFF_HEIGHT], values.get(_TIFF_BIT_DEPTH, 1) <= 8)


def _read_exr_header(stream: BinaryIO) -> ImageHeader:
    header = exr.read_exr_header(stream)
    envmap = header.get_value("envmap")
    return ImageHeader(
        "EXR",
        *header.size,
        is_8_bit=False,
        comment=header.get_value("comments") or b"",
        projection="cube" if envmap == b"\1" else "latlong" if envmap == b"\0" else None,
        is_splittable=header.chunk_size is not None,
    )


def _read_hdr_header(stream: BinaryIO) -> ImageHeader:
    header = radiance.read_radiance_header(stream)
    size, has_rows = (header.scanline_length, header.scanline_count), header.axes[0].endswith(b"Y")
    width, height = size if has_rows else size[::-1]
    return ImageHeader("HDR", width, height, False, header.text, is_splittable=has_rows)


_READERS: dict[bytes, Callable[[BinaryIO], ImageHeader]] = {
    _PNG_MAGIC: _read_png_header,
    _JPEG_MAGIC: _read_jpeg_header,
    exr.MAGIC: _read_exr_header,
    radiance.MAGIC: _read_hdr_header,
    b"BM": _read_bmp_header,
    b"8BPS": _read_psd_header,
    b"II*\0": _read_tiff_header,
    b"MM\0*": _read_tiff_header,
}


def _add_png_comment(stream: BinaryIO, comment: bytes) -> bytes:
    chunk = b"tEXt" + _PNG_COMMENT_KEY + comment
    return stream.read(33) + struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk))


def _add_jpeg_comment(stream: BinaryIO, comment: bytes) -> bytes:
    next(iterate_jpeg_segments(stream))  # The JFIF segment must stay first.
    length = stream.tell()
    stream.seek(0)
    return stream.read(length) + struct.pack(">BBH", 0xFF, _JPEG_COMMENT, len(comment) + 2) + comment


def _add_tga_comment(stream: BinaryIO, comment: bytes) -> bytes:
    header = stream.read(TGA_HEADER.size)
    return bytes([header[0] + len(comment)]) + header[1:] + comment


def _shift_tga_footer(stream: BinaryIO, byte_count: int) -> None:
    """The footer holds the absolute offsets of the extension and developer areas."""
    stream.seek(-_TGA_FOOTER.size, 2)
    *offsets, signature = _TGA_FOOTER.unpack(stream.read())
    if signature == _TGA_SIGNATURE:
        stream.seek(-_TGA_FOOTER.size, 2)
        stream.write(_TGA_FOOTER.pack(*(offset and offset + byte_count for offset in offsets), signature))


def _add_hdr_comment(stream: BinaryIO, comment: bytes) -> bytes:
    return stream.readline() + b"# " + comment + b"\n"


#: Each consumes the start of a file and returns its replacement.
_COMMENT_WRITERS: dict[str, Callable[[BinaryIO, bytes], bytes]] = {
    ".png": _add_png_comment,
    ".jpg": _add_jpeg_comment,
    ".jpeg": _add_jpeg_comment,
    ".tga": _add_tga_comment,
    ".exr": exr.add_exr_comment,
    ".hdr": _add_hdr_comment,
}
