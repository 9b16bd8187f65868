"""A reader for the KTX 1 container, which identifies formats by OpenGL enums."""

import struct

import numpy as np

from ..errors import CubelightError
from .ktx2 import read_keys
from .pixel_formats import FORMATS, Bytes, Texture, check_length, check_shape

MAGIC = b"\xabKTX 11\xbb\r\n\x1a\n"

_HEADER_SIZE = 64
_RGB, _RGBA, _BGR, _BGRA = 0x1907, 0x1908, 0x80E0, 0x80E1
_BYTE, _SHORT, _FLOAT, _HALF = 0x1401, 0x1403, 0x1406, 0x140B

_BY_TYPE_AND_CHANNELS = {
    **{(_BYTE, _RGB): "rgb8", (_BYTE, _RGBA): "rgba8", (_BYTE, _BGR): "bgr8", (_BYTE, _BGRA): "bgra8"},
    **{
        (_HALF, _RGB): "rgb16f",
        (_HALF, _RGBA): "rgba16f",
        (_FLOAT, _RGB): "rgb32f",
        (_FLOAT, _RGBA): "rgba32f",
    },
    **{(_SHORT, _RGBA): "rgba16", (0x8368, _RGBA): "rgb10a2"},
}
#: For writers that leave glType and glFormat at 0. Otherwise those two describe the stored pixels.
_BY_UNTYPED_INTERNAL_FORMAT = {
    **dict.fromkeys((_RGB, 0x8051, 0x8C41), "rgb8"),
    **dict.fromkeys((_RGBA, 0x8058, 0x8C43), "rgba8"),
    **dict.fromkeys((_BGRA, 0x93A1), "bgra8"),
    **{0x881B: "rgb16f", 0x881A: "rgba16f", 0x8815: "rgb32f", 0x8814: "rgba32f"},
    **{0x805B: "rgba16", 0x8059: "rgb10a2"},
}
_BY_INTERNAL_FORMAT = {
    **{0x8C3A: "r11g11b10", 0x8C3D: "rgb9e5", 0x8E8F: "bc6h", 0x8E8E: "bc6h signed"},
    **dict.fromkeys((0x83F0, 0x8C4C), "bc1 opaque"),
    **dict.fromkeys((0x83F1, 0x8C4D), "bc1"),
    **dict.fromkeys((0x83F2, 0x8C4E), "bc2"),
    **dict.fromkeys((0x83F3, 0x8C4F), "bc3"),
    **dict.fromkeys((0x8E8C, 0x8E8D), "bc7"),
}


def read_ktx1(data: Bytes) -> Texture:
    """Parse the first cubemap in `data`, or its 2D image."""
    check_length(data, _HEADER_SIZE)
    byte_order = ">" if data[12] == 4 else "<"
    (
        gl_type,
        type_size,
        gl_format,
        internal_format,
        _,
        width,
        height,
        depth,
        layer_count,
        face_count,
        level_count,
        keys_length,
    ) = struct.unpack_from(byte_order + "12I", data, 16)
    format_name = _BY_TYPE_AND_CHANNELS.get((gl_type, gl_format)) or _BY_INTERNAL_FORMAT.get(internal_format)
    if not (format_name or gl_type):
        format_name = _BY_UNTYPED_INTERNAL_FORMAT.get(internal_format)
    if not format_name:
        raise CubelightError(f"its pixel format (OpenGL {internal_format:#x}) is not supported")
    if depth > 1 or face_count not in (1, 6):
        raise CubelightError(f"it is not a cubemap: it has {face_count} faces and a depth of {depth}")
    check_shape(width, height, face_count)
    pixel_format = FORMATS[format_name]

    def compute_face_bytes(level: int) -> int:
        columns, rows = max(width >> level, 1), max(height >> level, 1)
        if not pixel_format.decode:
            return pixel_format.compute_byte_count(columns, rows)
        return -(-columns * pixel_format.size // 4) * 4 * rows  # Rows are padded to 4 bytes.

    start = _HEADER_SIZE + keys_length
    level_count = min(max(level_count, 1), max(width, height).bit_length())
    check_length(
        data,
        start
        + sum(
            4 + max(layer_count, 1) * face_count * compute_face_bytes(level) for level in range(level_count)
        ),
    )
    faces: np.ndarray = np.frombuffer(data, np.uint8, face_count * compute_face_bytes(0), start + 4).reshape(
        face_count, -1
    )
    if pixel_format.decode:
        faces = faces.reshape(face_count, height, -1)[..., : width * pixel_format.size]
        if byte_order == ">" and type_size in (2, 4) and pixel_format.size % type_size == 0:
            faces = faces.reshape(face_count, -1, type_size)[..., ::-1]
    orientation = read_keys(data[_HEADER_SIZE:start], byte_order).get(b"KTXorientation", "")
    stored: list[Bytes] = [face.tobytes() for face in faces]
    is_srgb = not pixel_format.is_high_precision
    return Texture(
        pixel_format, width, height, stored, is_srgb, level_count, is_bottom_up="T=u" in orientation
    )
