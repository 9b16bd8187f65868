"""The structure of an OpenEXR file: its attributes and chunks. Blender decodes the pixels."""

import struct
from collections.abc import Iterator
from dataclasses import dataclass
from typing import BinaryIO

import numpy as np
from numpy.typing import NDArray

MAGIC = b"\x76\x2f\x31\x01"

_MAX_NAME_BYTES = 256
_MAX_ATTRIBUTE_BYTES = 1 << 26
_DEEP_OR_MULTIPART = 0x1800
#: Indexed by the `compression` attribute.
_ROWS_PER_CHUNK = (1, 1, 1, 16, 32, 16, 32, 32, 32, 256, 256, 32)


@dataclass(frozen=True)
class ExrHeader:
    """The header of the first part."""

    version_flags: int
    #: By name: the type name and the value.
    attributes: dict[str, tuple[str, bytes]]

    def get_value(self, name: str) -> bytes | None:
        return self.attributes[name][1] if name in self.attributes else None

    @property
    def data_window(self) -> tuple[int, ...]:
        """(min x, min y, max x, max y), inclusive."""
        return struct.unpack("<4i", self.get_value("dataWindow") or b"")

    @property
    def size(self) -> tuple[int, int]:
        left, top, right, bottom = self.data_window
        return right - left + 1, bottom - top + 1

    @property
    def chunk_size(self) -> tuple[int, int] | None:
        """The width and height of a chunk. None for a deep or multipart file, or an unknown compression."""
        compression = int.from_bytes(self.get_value("compression") or b"\xff", "little")
        if self.version_flags & _DEEP_OR_MULTIPART or compression >= len(_ROWS_PER_CHUNK):
            return None
        if tiles := self.get_value("tiles"):
            width, height = struct.unpack_from("<2I", tiles)
            return (width, height) if width and height else None
        return self.size[0], _ROWS_PER_CHUNK[compression]

    def encode(self) -> bytes:
        attributes = (
            f"{name}\0{type_name}\0".encode("latin-1") + struct.pack("<I", len(value)) + value
            for name, (type_name, value) in self.attributes.items()
        )
        return b"".join([MAGIC, struct.pack("<I", self.version_flags), *attributes, b"\0"])


def read_exr_header(stream: BinaryIO) -> ExrHeader:
    """Leave `stream` at the chunk offset table. Raise ValueError or struct.error for a damaged header."""
    stream.seek(len(MAGIC))
    (version_flags,) = struct.unpack("<I", stream.read(4))
    attributes = {}
    while name := _read_name(stream):
        type_name = _read_name(stream)
        (byte_count,) = struct.unpack("<I", stream.read(4))
        if byte_count > _MAX_ATTRIBUTE_BYTES:
            raise ValueError(f"attribute {name!r} has {byte_count} bytes")
        attributes[name] = (type_name, stream.read(byte_count))
    return ExrHeader(version_flags, attributes)


def add_exr_comment(stream: BinaryIO, comment: bytes) -> bytes:
    """Return a header and offset table with `comment`, and leave `stream` at the first chunk."""
    header = read_exr_header(stream)
    old_length = stream.tell()
    offsets = _read_offsets(stream, header)
    encoded = ExrHeader(header.version_flags, header.attributes | {"comments": ("string", comment)}).encode()
    return encoded + (offsets + (len(encoded) - old_length)).astype("<i8").tobytes()


def split_exr(stream: BinaryIO, row_count: int) -> Iterator[bytes]:
    """Yield complete files that hold about `row_count` rows each, top first, without decompressing them."""
    header = read_exr_header(stream)
    offsets = _read_offsets(stream, header)
    left, top, right, bottom = header.data_window
    chunk_height = (header.chunk_size or header.size)[1]
    attributes = header.attributes | {"lineOrder": ("lineOrder", b"\0")}
    attributes.pop("chunkCount", None)
    if tiles := header.get_value("tiles"):
        attributes["tiles"] = ("tiledesc", tiles[:8] + b"\0")  # One level.
    step = max(row_count // chunk_height, 1)
    for first in range(0, len(offsets), step):
        strip_top = top + first * chunk_height
        window = struct.pack("<4i", left, strip_top, right, min(strip_top + step * chunk_height - 1, bottom))
        attributes["dataWindow"] = attributes["displayWindow"] = ("box2i", window)
        chunks = [
            _read_chunk(stream, int(offset), bool(tiles), first)
            for offset in offsets[first : first + step].flat
        ]
        encoded = ExrHeader(header.version_flags, attributes).encode()
        starts = np.cumsum([len(encoded) + 8 * len(chunks), *map(len, chunks[:-1])])
        yield b"".join([encoded, starts.astype("<i8").tobytes(), *chunks])


def _read_name(stream: BinaryIO) -> str:
    start = stream.tell()
    data = stream.read(_MAX_NAME_BYTES)
    length = data.index(b"\0")
    stream.seek(start + length + 1)
    return data[:length].decode("latin-1")


def _read_offsets(stream: BinaryIO, header: ExrHeader) -> NDArray[np.int64]:
    """Return the file offsets of the chunks of level 0, as (rows, columns)."""
    (width, height), (chunk_width, chunk_height) = header.size, header.chunk_size or header.size
    shape = -(-height // chunk_height), -(-width // chunk_width)
    return np.frombuffer(stream.read(8 * shape[0] * shape[1]), "<i8").reshape(shape)


def _read_chunk(stream: BinaryIO, offset: int, is_tile: bool, first_tile_row: int) -> bytes:
    """A scanline chunk has an absolute row. A tile's row is relative to the data window, so it is rebased."""
    layout = struct.Struct("<5i" if is_tile else "<2i")
    stream.seek(offset)
    fields = list(layout.unpack(stream.read(layout.size)))
    if is_tile:
        fields[1] -= first_tile_row
    data = stream.read(max(fields[-1], 0))
    if len(data) != fields[-1]:
        raise ValueError(f"the chunk at offset {offset} is truncated")
    return layout.pack(*fields) + data
