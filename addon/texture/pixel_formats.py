"""The pixel formats of DDS and KTX files, with their encoders and decoders."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import NDArray

from ..core.arrays import Pixels
from ..errors import CubelightError
from .color import encode_srgb_bytes
from .limits import MAX_SIZE, check_size

Bytes = bytes | memoryview

HALF_MAX = 65504.0
RGB9E5_MAX = 65408.0
#: The widest 2D image: a strip of the largest faces.
MAX_FLAT_SIZE = 6 * MAX_SIZE
#: A cross of the largest faces.
MAX_FLAT_PIXEL_COUNT = 12 * MAX_SIZE**2


@dataclass(frozen=True)
class PixelFormat:
    name: str
    #: Bytes per pixel or, without `decode`, per compressed 4×4 block.
    size: int
    #: Returns the stored values as (pixels, 4), without color conversion.
    decode: Callable[[Bytes], Pixels] | None = None
    #: Whether it has more than 8 bits per channel. Such formats are linear.
    is_high_precision: bool = False

    def compute_byte_count(self, width: int, height: int) -> int:
        return (width * height if self.decode else -(-width // 4) * -(-height // 4)) * self.size


@dataclass(frozen=True)
class Texture:
    """The largest mip level of a file, still encoded: six faces, or one 2D image."""

    format: PixelFormat
    width: int
    height: int
    faces: list[Bytes]
    is_srgb: bool
    level_count: int
    #: The engine that Cubelight wrote the file for, if it did.
    engine: str = ""
    is_premultiplied: bool = False
    is_bottom_up: bool = False


def check_shape(width: int, height: int, face_count: int) -> None:
    if face_count == 6:
        if width != height:
            raise CubelightError(f"its faces are {width}×{height}, not square")
        check_size(width)
    elif not (
        width and height and width * height <= MAX_FLAT_PIXEL_COUNT and max(width, height) <= MAX_FLAT_SIZE
    ):
        raise CubelightError(f"its header declares {width}×{height} pixels, which is outside the size limit")


def check_length(data: Bytes, required_length: int) -> None:
    if len(data) < required_length:
        raise CubelightError(
            f"it is truncated: its header needs {required_length:,} bytes and it has {len(data):,}"
        )


def create_masked_format(name: str, size: int, masks: tuple[int, ...]) -> PixelFormat:
    """Return a normalized integer format of `size` bytes, with bit `masks` for R, G, B and A."""
    is_high_precision = max(mask.bit_count() for mask in masks) >= 16
    return PixelFormat(name, size, partial(_decode_masked, size, masks), is_high_precision)


def _decode_masked(size: int, masks: tuple[int, ...], data: Bytes) -> Pixels:
    words = np.zeros((len(data) // size, 4), np.uint8)
    words[:, :size] = np.frombuffer(data, np.uint8).reshape(-1, size)
    pixels = np.empty(words.shape, np.float32)
    for channel, mask in enumerate(masks):
        pixels[:, channel] = (words.view("<u4")[:, 0] & np.uint32(mask)) / mask if mask else channel == 3
    return pixels


def _create_array_format(name: str, dtype: str, channel_count: int = 4) -> PixelFormat:
    channel_type = np.dtype(dtype)

    def decode_pixels(data: Bytes) -> Pixels:
        values = np.frombuffer(data, channel_type).reshape(-1, channel_count).astype(np.float32)
        if channel_type.kind == "u":
            values /= np.iinfo(channel_type).max
        return values if channel_count == 4 else _add_opaque_alpha(values)

    return PixelFormat(name, channel_type.itemsize * channel_count, decode_pixels, channel_type.itemsize > 1)


def _add_opaque_alpha(colors: NDArray[np.floating]) -> Pixels:
    pixels = np.ones((len(colors), 4), np.float32)
    pixels[:, :3] = colors
    return pixels


def _decode_rgb9e5(data: Bytes) -> Pixels:
    words = np.frombuffer(data, "<u4")
    mantissas = np.stack([words >> shift & 511 for shift in (0, 9, 18)]).astype(np.float32)
    return _add_opaque_alpha(np.ldexp(mantissas, (words >> 27).astype(np.int32) - 24).T)


def _decode_r11g11b10(data: Bytes) -> Pixels:
    # Each channel is a half float without its sign and its lowest bits.
    words = np.frombuffer(data, "<u4")
    halves = np.stack([(words & 0x7FF) << 4, (words >> 11 & 0x7FF) << 4, words >> 22 << 5])
    return _add_opaque_alpha(halves.astype(np.uint16).view(np.float16).T)


def _encode_rgb9e5(pixels: Pixels) -> NDArray[np.uint32]:
    colors = np.clip(np.moveaxis(pixels[..., :3], -1, 0), 0, RGB9E5_MAX, order="C")
    brightest = colors.max(axis=0)
    exponent = np.frexp(np.maximum(brightest, np.float32(2**-16)))[1] + 15
    exponent += np.rint(np.ldexp(brightest, 24 - exponent)) == 512
    red, green, blue = np.rint(np.ldexp(colors, 24 - exponent)).astype("<u4")
    return red | green << 9 | blue << 18 | exponent.astype("<u4") << 27


FORMATS = {
    pixel_format.name: pixel_format
    for pixel_format in (
        _create_array_format("rgba8", "u1"),
        _create_array_format("rgb8", "u1", 3),
        create_masked_format("bgra8", 4, (0xFF0000, 0xFF00, 0xFF, 0xFF000000)),
        create_masked_format("bgrx8", 4, (0xFF0000, 0xFF00, 0xFF, 0)),
        create_masked_format("bgr8", 3, (0xFF0000, 0xFF00, 0xFF, 0)),
        create_masked_format("rgb10a2", 4, (0x3FF, 0xFFC00, 0x3FF00000, 0xC0000000)),
        _create_array_format("rgba16", "<u2"),
        _create_array_format("rgba16f", "<f2"),
        _create_array_format("rgb16f", "<f2", 3),
        _create_array_format("rgba32f", "<f4"),
        _create_array_format("rgb32f", "<f4", 3),
        PixelFormat("r11g11b10", 4, _decode_r11g11b10, is_high_precision=True),
        PixelFormat("rgb9e5", 4, _decode_rgb9e5, is_high_precision=True),
        PixelFormat("bc1", 8),
        PixelFormat("bc1 opaque", 8),
        PixelFormat("bc2", 16),
        PixelFormat("bc3", 16),
        PixelFormat("bc6h", 16, is_high_precision=True),
        PixelFormat("bc6h signed", 16, is_high_precision=True),
        PixelFormat("bc7", 16),
    )
}

_ENCODERS: dict[str, Callable[[Pixels], NDArray]] = {
    "rgba8": encode_srgb_bytes,
    "bgra8": lambda pixels: encode_srgb_bytes(pixels).take([2, 1, 0, 3], axis=-1),
    "rgba16f": lambda pixels: np.clip(pixels, -HALF_MAX, HALF_MAX).astype("<f2"),
    "rgba32f": lambda pixels: pixels.astype("<f4", copy=False),
    "rgb9e5": _encode_rgb9e5,
}


def encode_pixels(face: Pixels, format_name: str) -> bytes:
    """Encode the linear pixels of `face` as `format_name`. 8-bit formats are sRGB-encoded."""
    return _ENCODERS[format_name](np.ascontiguousarray(face)).tobytes()
