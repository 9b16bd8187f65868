"""Checksums of the contents of images and packed files."""

import zlib

import bpy
import numpy as np

from ..core.hashing import hash_file_cached
from .dependencies import get_sequence_file, list_image_paths, resolve_path

#: Smaller packed files are hashed each time, as two versions of one often have the same size.
_MIN_CACHED_BYTES = 1 << 16
_packed_checksums: dict[tuple[int, int, int], int] = {}


def hash_image_content(image: bpy.types.Image) -> object:
    """Return checksums of the unsaved pixels, packed files or files of `image`, which is an original."""
    if image.is_dirty:
        _packed_checksums.clear()  # The image may be packed again.
        pixels = np.empty(len(image.pixels), np.float32)
        image.pixels.foreach_get(pixels)
        return zlib.crc32(pixels.data)
    if image.packed_file:
        return [hash_packed_file(tile.packed_file, image) for tile in image.packed_files]
    if image.source == "SEQUENCE":
        return None  # See `hash_image_frame`.
    return [hash_file_cached(resolve_path(path, image)) for path in list_image_paths(image)]


def hash_image_frame(image: bpy.types.Image, user: bpy.types.ImageUser, scene_frame: int) -> object:
    """Return what identifies the frame of a sequence or movie that `user` shows at `scene_frame`."""
    number, duration = scene_frame - user.frame_start + 1, user.frame_duration
    if user.use_cyclic and duration:
        number = number % duration or duration
    number = min(max(number, 0), duration) + user.frame_offset if duration else 0
    return hash_file_cached(get_sequence_file(image, number)) if image.source == "SEQUENCE" else number


def hash_packed_file(packed_file: bpy.types.PackedFile, owner: bpy.types.ID) -> int:
    key = owner.session_uid, packed_file.as_pointer(), packed_file.size
    if packed_file.size < _MIN_CACHED_BYTES:
        return zlib.crc32(packed_file.data)
    if key not in _packed_checksums:
        _packed_checksums[key] = zlib.crc32(packed_file.data)
    return _packed_checksums[key]
