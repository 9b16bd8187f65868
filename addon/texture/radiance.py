"""The structure of a Radiance .hdr file: its header and scanlines. Blender decodes the pixels."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import numpy as np
from numpy.typing import NDArray

MAGIC = b"#?"

_MAX_HEADER_BYTES = 1 << 16
_MAX_RLE_WIDTH = 0x7FFF
_RESOLUTION = re.compile(rb"\n([+-][XY]) +(\d+) +([+-][XY]) +(\d+) *\r?\n")


@dataclass(frozen=True)
class RadianceHeader:
    #: All lines before the resolution line.
    text: bytes
    #: The direction in which scanlines follow each other, and their own. Usually (b"-Y", b"+X").
    axes: tuple[bytes, bytes]
    scanline_count: int
    scanline_length: int


def read_radiance_header(stream: BinaryIO) -> RadianceHeader:
    """Leave `stream` at the first scanline. Raise ValueError for a damaged header."""
    stream.seek(0)
    data = stream.read(_MAX_HEADER_BYTES)
    if not (match := _RESOLUTION.search(data)):
        raise ValueError("the resolution line is missing")
    stream.seek(match.end())
    return RadianceHeader(data[: match.start() + 1], (match[1], match[3]), int(match[2]), int(match[4]))


def split_radiance(stream: BinaryIO, row_count: int) -> Iterator[bytes]:
    """Yield complete files of `row_count` scanlines each, top first, without decompressing them."""
    header = read_radiance_header(stream)
    data_start = stream.tell()
    offsets = data_start + _find_scanline_offsets(stream.read(), header)
    firsts = range(0, header.scanline_count, row_count)
    for first in reversed(firsts) if header.axes[0] == b"+Y" else firsts:
        last = min(first + row_count, header.scanline_count)
        resolution = b"%s %d %s %d\n" % (header.axes[0], last - first, header.axes[1], header.scanline_length)
        stream.seek(offsets[first])
        yield header.text + resolution + stream.read(offsets[last] - offsets[first])


def is_radiance_truncated(path: Path) -> bool:
    """Return whether the header or part of a scanline is missing, without decoding the pixels."""
    try:
        with path.open("rb") as stream:
            header, data = read_radiance_header(stream), stream.read()
        start, end = _find_scanline_offsets(data, header)[-2:].tolist()
    except ValueError:
        return True
    if _is_run_length_encoded(data, header.scanline_length):
        (end,) = _find_scanline_ends(data, [start], header.scanline_length).tolist()
    return end > len(data)


def _encode_scanline_marker(width: int) -> bytes:
    return b"\2\2" + width.to_bytes(2, "big")


def _is_run_length_encoded(data: bytes, width: int) -> bool:
    return width <= _MAX_RLE_WIDTH and data.startswith(_encode_scanline_marker(width))


def _find_scanline_offsets(data: bytes, header: RadianceHeader) -> NDArray[np.int64]:
    """Return the offset of each scanline in `data`, followed by the end of the last one."""
    width, height = header.scanline_length, header.scanline_count
    if not _is_run_length_encoded(data, width):
        if len(data) < 4 * width * height:
            raise ValueError("the pixel data is truncated")
        return np.arange(height + 1, dtype=np.int64) * 4 * width
    starts = [match.start() for match in re.finditer(re.escape(_encode_scanline_marker(width)), data)]
    if len(starts) == height:
        return np.array([*starts, len(data)], np.int64)
    # Pixel data can contain the marker by chance, so follow each scanline to the next.
    ends = dict(zip(starts, _find_scanline_ends(data, starts, width).tolist(), strict=True))
    offsets = [0]
    for _ in range(height):
        if offsets[-1] not in ends:
            raise ValueError(f"scanline {len(offsets) - 1} is missing")
        offsets.append(ends[offsets[-1]])
    return np.array(offsets, np.int64)


def _find_scanline_ends(data: bytes, starts: list[int], width: int) -> NDArray[np.int64]:
    """Skip the runs of all scanlines in parallel."""
    codes = np.frombuffer(data, np.uint8)
    positions, remaining = np.array(starts, np.int64) + 4, np.full(len(starts), 4 * width)
    while (active := np.flatnonzero(remaining > 0)).size:
        code = codes.take(positions[active], mode="clip").astype(np.int64)
        is_run = code > 128
        positions[active] += np.where(is_run, 2, code + 1)
        remaining[active] -= np.where(is_run, code - 128, np.maximum(code, 1))
    return positions
