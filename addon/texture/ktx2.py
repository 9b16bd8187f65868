"""The KTX2 container. Data is ordered by mip level from the smallest, then by face."""

import math
import struct
import zlib
from collections.abc import Iterator, Sequence

import zstandard

from ..core.arrays import Pixels
from ..errors import CubelightError
from .pixel_formats import FORMATS, Bytes, Texture, check_length, check_shape, encode_pixels

MAGIC = b"\xabKTX 20\xbb\r\n\x1a\n"

# magic, format, type size, width, height, depth, layers, faces, levels, supercompression; the offset and
# length of the format descriptor and of the keys.
_HEADER = struct.Struct("<12s13I16x")
# offset, stored length, uncompressed length.
_LEVEL = struct.Struct("<3Q")
_UNCOMPRESSED, _BASIS, _ZSTD, _ZLIB = range(4)
_PREMULTIPLIED = 1
_ENGINE_KEY = b"CubelightEngine"

_LINEAR = {
    **{23: "rgb8", 30: "bgr8", 37: "rgba8", 44: "bgra8", 64: "rgb10a2", 90: "rgb16f", 91: "rgba16"},
    **{97: "rgba16f", 106: "rgb32f", 109: "rgba32f", 122: "r11g11b10", 123: "rgb9e5", 131: "bc1 opaque"},
    **{133: "bc1", 135: "bc2", 137: "bc3", 143: "bc6h", 144: "bc6h signed", 145: "bc7"},
}
_SRGB = {
    **{29: "rgb8", 36: "bgr8", 43: "rgba8", 50: "bgra8"},
    **{132: "bc1 opaque", 134: "bc1", 136: "bc2", 138: "bc3", 146: "bc7"},
}


def read_ktx2(data: Bytes) -> Texture:
    """Parse the first cubemap in `data`, or its 2D image."""
    check_length(data, _HEADER.size + _LEVEL.size)
    (
        _,
        code,
        _,
        width,
        height,
        depth,
        layer_count,
        face_count,
        level_count,
        scheme,
        descriptor_offset,
        _,
        keys_offset,
        keys_length,
    ) = _HEADER.unpack_from(data)
    if code == 0 or scheme == _BASIS:
        raise CubelightError("it has Basis compression; unpack it first, as with `ktx transcode`")
    format_name = _SRGB.get(code) or _LINEAR.get(code)
    if not format_name:
        raise CubelightError(f"its pixel format (vkFormat {code}) is not supported")
    if depth > 1 or face_count not in (1, 6):
        raise CubelightError(f"it is not a cubemap: it has {face_count} faces and a depth of {depth}")
    if layer_count == 6 and width == height:
        face_count = 6
    check_shape(width, height, face_count)
    level_count = max(level_count, 1)
    check_length(data, _HEADER.size + level_count * _LEVEL.size)
    index = list(_LEVEL.iter_unpack(data[_HEADER.size :][: min(level_count, 32) * _LEVEL.size]))
    check_length(data, max(descriptor_offset + 16, *(offset + length for offset, length, _ in index)))

    size = FORMATS[format_name].compute_byte_count(width, height)
    offset, length, _ = index[0]
    level = memoryview(
        _decompress_level(memoryview(data)[offset : offset + length], scheme, face_count * size)
    )
    if len(level) < face_count * size:
        raise CubelightError(
            f"it is damaged: its first level has {len(level):,} of {face_count * size:,} bytes"
        )
    keys = read_keys(data[keys_offset : keys_offset + keys_length], "<")
    return Texture(
        FORMATS[format_name],
        width,
        height,
        [level[face * size : (face + 1) * size] for face in range(face_count)],
        is_srgb=code in _SRGB,
        level_count=level_count,
        engine=keys.get(_ENGINE_KEY, ""),
        is_premultiplied=bool(descriptor_offset and data[descriptor_offset + 15] & _PREMULTIPLIED),
        is_bottom_up=keys.get(b"KTXorientation", "").startswith("ru"),
    )


def _decompress_level(stored: Bytes, scheme: int, limit: int) -> Bytes:
    try:
        if scheme == _ZSTD:
            return zstandard.ZstdDecompressor().stream_reader(stored).read(limit)
        if scheme == _ZLIB:
            return zlib.decompressobj().decompress(stored, limit)
    except (zstandard.ZstdError, zlib.error) as error:
        raise CubelightError("its compressed data is damaged") from error
    if scheme != _UNCOMPRESSED:
        raise CubelightError(f"its supercompression (scheme {scheme}) is not supported")
    return stored


def read_keys(data: Bytes, byte_order: str) -> dict[bytes, str]:
    """Parse the key/value data of a KTX 1 or KTX2 file."""
    keys, offset = {}, 0
    while offset + 4 <= len(data) and (length := struct.unpack_from(byte_order + "I", data, offset)[0]):
        key, _, value = bytes(data[offset + 4 : offset + 4 + length]).partition(b"\0")
        keys[key] = value.rstrip(b"\0").decode("latin-1")
        offset += 4 + length + -length % 4
    return keys


def write_ktx2(
    levels: Sequence[Sequence[Pixels]], format_name: str, engine: str, *, zstd: bool
) -> Iterator[bytes]:
    """Yield the chunks of a cubemap file."""
    code, type_size = {"rgba8": (43, 1), "rgba16f": (97, 2), "rgba32f": (109, 4), "rgb9e5": (123, 4)}[
        format_name
    ]
    descriptor = _encode_descriptor(format_name)
    keys = _encode_key_value(_ENGINE_KEY, engine) + _encode_key_value(b"KTXwriter", "Cubelight")
    descriptor_offset = _HEADER.size + len(levels) * _LEVEL.size
    keys_offset = descriptor_offset + len(descriptor)
    offset = keys_offset + len(keys)
    alignment = 1 if zstd else math.lcm(FORMATS[format_name].size, 4)
    index, chunks = [], []
    for level in reversed(levels):
        faces = [encode_pixels(face, format_name) for face in level]
        stored = [zstandard.ZstdCompressor().compress(b"".join(faces))] if zstd else faces
        padding = bytes(-offset % alignment)
        length = sum(map(len, stored))
        index.append(_LEVEL.pack(offset + len(padding), length, sum(map(len, faces))))
        chunks += [padding, *stored]
        offset += len(padding) + length
    size = len(levels[0][0])
    shape = (size, size, 0, 0, 6, len(levels), _ZSTD if zstd else _UNCOMPRESSED)
    yield _HEADER.pack(
        MAGIC, code, type_size, *shape, descriptor_offset, len(descriptor), keys_offset, len(keys)
    )
    yield from (*reversed(index), descriptor, keys, *chunks)


def _encode_key_value(key: bytes, value: str) -> bytes:
    entry = key + b"\0" + value.encode() + b"\0"
    return struct.pack("<I", len(entry)) + entry + bytes(-len(entry) % 4)


def _encode_descriptor(format_name: str) -> bytes:
    """Return the Khronos data format descriptor, which has one sample per bit field."""
    alpha, is_linear, is_exponent, is_signed_float = 0x0F, 0x10, 0x20, 0xC0
    size = FORMATS[format_name].size
    bits = 2 * size
    # first bit, bits, channel and its flags, lowest value, highest value
    if format_name == "rgb9e5":
        pairs = [((9 * i, 9, i, 0, 0x2100), (27, 5, i | is_exponent, 15, 31)) for i in range(3)]
        samples = [sample for pair in pairs for sample in pair]
    elif format_name == "rgba8":
        samples = [(8 * i, 8, channel, 0, 255) for i, channel in enumerate((0, 1, 2, alpha | is_linear))]
    else:
        minimum, maximum = struct.unpack("<2I", struct.pack("<2f", -1, 1))
        samples = [
            (bits * i, bits, channel | is_signed_float, minimum, maximum)
            for i, channel in enumerate((0, 1, 2, alpha))
        ]
    rgb_model, bt709, transfer = 1, 1, 2 if format_name == "rgba8" else 1
    length = 24 + 16 * len(samples)
    header = struct.pack("<IIHH4B4xB7x", length + 4, 0, 2, length, rgb_model, bt709, transfer, 0, size)
    return header + b"".join(
        struct.pack("<HBB4xII", bit_offset, bit_count - 1, *fields)
        for bit_offset, bit_count, *fields in samples
    )
