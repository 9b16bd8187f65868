"""Detect truncated image files, which Blender reads and writes without an error."""

import os
import re
import struct
from pathlib import Path

_PNG_SIGNATURE_BYTES = 8
_TGA_HEADER_BYTES = 18
_TGA_SIGNATURE = b"TRUEVISION-XFILE.\0"


def is_jpeg_truncated(path: Path) -> bool:
    """Return whether no marker ends the last scan."""
    data = path.read_bytes()
    return not re.search(rb"\xff[^\x00\xd0-\xd7]", data[data.rfind(b"\xff\xda") + 2 :])


def is_png_truncated(path: Path) -> bool:
    """Return whether the chunk lengths fail to lead to a complete IEND chunk."""
    with path.open("rb") as stream:
        stream.seek(_PNG_SIGNATURE_BYTES)
        while len(start := stream.read(12)) == 12:  # An empty chunk's length, type and checksum.
            length, chunk_type = struct.unpack_from(">I4s", start)
            if chunk_type == b"IEND":
                return False
            stream.seek(length, os.SEEK_CUR)
    return True


def is_tga_truncated(path: Path) -> bool:
    """Return whether an uncompressed TGA 2.0 file lacks pixels or its footer."""
    with path.open("rb") as stream:
        if len(header := stream.read(_TGA_HEADER_BYTES)) < _TGA_HEADER_BYTES:
            return True
        width, height, bit_depth = struct.unpack_from("<HHB", header, 12)
        signature_offset = stream.seek(-len(_TGA_SIGNATURE), os.SEEK_END)
        return signature_offset < width * height * bit_depth // 8 or stream.read() != _TGA_SIGNATURE
