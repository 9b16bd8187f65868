"""The DDS container. Data is ordered by face, then by mip level from the largest."""

import struct
from collections.abc import Iterator, Sequence

from ..core.arrays import Pixels
from ..errors import CubelightError
from .pixel_formats import (
    FORMATS,
    Bytes,
    PixelFormat,
    Texture,
    check_length,
    check_shape,
    create_masked_format,
    encode_pixels,
)

MAGIC = b"DDS "

# magic, size, flags, height, width, pitch, depth, levels, reserved; the pixel format's size, flags, fourCC,
# bits and four masks; caps, caps2.
_HEADER = struct.Struct("<4s6II44sII4sI4III12x")
# DXGI format, dimension, flags, array size, alpha mode.
_DX10_HEADER = struct.Struct("<5I")

_HAS_LEVELS, _HAS_PITCH, _HAS_LINEAR_SIZE, _REQUIRED = 0x20000, 0x8, 0x80000, 0x1007
_ALPHA, _FOURCC, _RGB, _LUMINANCE = 0x1, 0x4, 0x40, 0x20000
_TEXTURE, _COMPLEX, _MIPMAP = 0x1000, 0x8, 0x400000
_CUBE, _ALL_FACES, _VOLUME = 0x200, 0xFC00, 0x200000
_DX10_CUBE, _DX10_PREMULTIPLIED = 0x4, 2
_ENGINE_PREFIX = b"Cubelight "

_DXGI = {
    **{2: "rgba32f", 6: "rgb32f", 10: "rgba16f", 11: "rgba16", 24: "rgb10a2", 26: "r11g11b10", 67: "rgb9e5"},
    **dict.fromkeys((28, 27, 29), "rgba8"),
    **dict.fromkeys((87, 90, 91), "bgra8"),
    **dict.fromkeys((88, 92, 93), "bgrx8"),
    **dict.fromkeys((71, 70, 72), "bc1"),
    **dict.fromkeys((74, 73, 75), "bc2"),
    **dict.fromkeys((77, 76, 78), "bc3"),
    **{95: "bc6h", 94: "bc6h", 96: "bc6h signed"},
    **dict.fromkeys((98, 97, 99), "bc7"),
}
_FOURCCS = {
    **{b"DXT1": "bc1", b"DXT3": "bc2", b"DXT2": "bc2", b"DXT5": "bc3", b"DXT4": "bc3"},
    **{
        struct.pack("<I", code): format_name
        for code, format_name in ((36, "rgba16"), (113, "rgba16f"), (116, "rgba32f"))
    },
}


def read_dds(data: Bytes) -> Texture:
    """Parse the first cubemap in `data`, or its 2D image."""
    check_length(data, _HEADER.size)
    (
        _,
        _,
        flags,
        height,
        width,
        _,
        depth,
        level_count,
        reserved,
        _,
        format_flags,
        fourcc,
        bit_count,
        *masks,
        _,
        caps2,
    ) = _HEADER.unpack_from(data)
    start, layer_count = _HEADER.size, 1
    is_cube, is_premultiplied = bool(caps2 & (_CUBE | _ALL_FACES)), fourcc in (b"DXT2", b"DXT4")
    if fourcc == b"DX10":
        start += _DX10_HEADER.size
        check_length(data, start)
        code, _, dx10_flags, layer_count, alpha_mode = _DX10_HEADER.unpack_from(data, _HEADER.size)
        if code not in _DXGI:
            raise CubelightError(f"its pixel format (DXGI {code}) is not supported")
        pixel_format = FORMATS[_DXGI[code]]
        is_cube |= bool(dx10_flags & _DX10_CUBE) or (
            layer_count > 0 and layer_count % 6 == 0 and width == height
        )
        is_premultiplied = alpha_mode & 7 == _DX10_PREMULTIPLIED
    else:
        pixel_format = _parse_legacy_format(format_flags, fourcc, bit_count, masks)
    if caps2 & _VOLUME and depth > 1:
        raise CubelightError("it is a volume texture, not a cubemap")
    face_count = 6 if is_cube else 1
    check_shape(width, height, face_count)

    # Some writers store a wrong mip count, so it is checked against the file length.
    max_level_count = max(width, height).bit_length()
    sizes = [
        pixel_format.compute_byte_count(max(width >> i, 1), max(height >> i, 1))
        for i in range(max_level_count)
    ]
    level_count = min(max(level_count, 1), max_level_count)
    if not flags & _HAS_LEVELS and layer_count <= 1:
        level_count = next(
            (
                n
                for n in (level_count, 1, max_level_count)
                if start + face_count * sum(sizes[:n]) == len(data)
            ),
            level_count,
        )
    stride = sum(sizes[:level_count])
    stored_face_count = (caps2 & _ALL_FACES).bit_count()
    if 0 < stored_face_count < 6 and len(data) < start + 6 * stride:
        raise CubelightError(f"it contains only {stored_face_count} of a cube's six faces")
    check_length(data, start + face_count * stride)
    faces: list[Bytes] = [memoryview(data)[start + face * stride :][: sizes[0]] for face in range(face_count)]
    engine = (
        reserved.removeprefix(_ENGINE_PREFIX).split(b"\0")[0] if reserved.startswith(_ENGINE_PREFIX) else b""
    )
    # Most tools label sRGB images as UNORM, so the label is ignored.
    is_srgb = not pixel_format.is_high_precision
    return Texture(
        pixel_format, width, height, faces, is_srgb, level_count, engine.decode("latin-1"), is_premultiplied
    )


def _parse_legacy_format(format_flags: int, fourcc: bytes, bit_count: int, masks: list[int]) -> PixelFormat:
    if fourcc in _FOURCCS and (format_flags & _FOURCC or not format_flags & (_RGB | _LUMINANCE)):
        return FORMATS[_FOURCCS[fourcc]]
    red, green, blue, alpha = masks
    if format_flags & _FOURCC and any(fourcc):
        format_name = fourcc.decode() if fourcc.isalnum() else int.from_bytes(fourcc, "little")
        raise CubelightError(f"its pixel format (fourCC {format_name}) is not supported")
    if bit_count not in (8, 16, 24, 32) or not red:
        raise CubelightError(f"its pixel format ({bit_count} bits, red mask {red:#x}) is not supported")
    if format_flags & _LUMINANCE:
        green = blue = red
    alpha = alpha & (1 << bit_count) - 1 if format_flags & _ALPHA else 0
    return create_masked_format(f"{bit_count}-bit", bit_count // 8, (red, green, blue, alpha))


def write_dds(levels: Sequence[Sequence[Pixels]], format_name: str, engine: str) -> Iterator[bytes]:
    """Yield the chunks of a cubemap file. Uses the legacy header where that supports `format_name`."""
    format_name = "bgra8" if format_name == "rgba8" else format_name
    size = len(levels[0][0])
    yield _encode_header(format_name, size, size, len(levels), _ENGINE_PREFIX + engine.encode(), is_cube=True)
    for face in range(6):
        for level in levels:
            yield encode_pixels(level[face], format_name)


def encode_2d_dds(texture: Texture) -> bytes:
    """Return a 2D DDS file with the block-compressed faces of `texture` in a column."""
    width, height = (side + -side % 4 for side in (texture.width, texture.height))
    format_name = texture.format.name.removesuffix(" opaque")
    return b"".join(
        [
            _encode_header(format_name, width, height * len(texture.faces), 1, b"", is_cube=False),
            *texture.faces,
        ]
    )


def _encode_header(
    format_name: str, width: int, height: int, level_count: int, reserved: bytes, *, is_cube: bool
) -> bytes:
    pixel_format, extension = FORMATS[format_name], b""
    fourcc = next((code for code, candidate in _FOURCCS.items() if candidate == format_name), b"DX10")
    format_fields: tuple[int | bytes, ...] = (_FOURCC, fourcc, 0, 0, 0, 0, 0)
    if format_name == "bgra8":
        format_fields = (_RGB | _ALPHA, b"", 32, 0xFF0000, 0xFF00, 0xFF, 0xFF000000)
    elif fourcc == b"DX10":
        code = next(code for code, candidate in _DXGI.items() if candidate == format_name)
        extension = _DX10_HEADER.pack(code, 3, _DX10_CUBE * is_cube, 1, 0)
    flags = (
        _REQUIRED
        | (_HAS_PITCH if pixel_format.decode else _HAS_LINEAR_SIZE)
        | _HAS_LEVELS * (level_count > 1)
    )
    pitch = pixel_format.compute_byte_count(width, 1 if pixel_format.decode else height)
    caps = (_TEXTURE | _COMPLEX * is_cube | _MIPMAP * (level_count > 1), (_CUBE | _ALL_FACES) * is_cube)
    return (
        _HEADER.pack(
            MAGIC, 124, flags, height, width, pitch, 0, level_count, reserved, 32, *format_fields, *caps
        )
        + extension
    )
