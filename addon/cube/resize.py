"""Resize a cubemap while conserving its energy."""

import numpy as np

from ..core.arrays import Pixels
from ..texture.limits import check_size
from ..texture.resampling import Taps, apply_column_weights, apply_weights, compute_box_weights
from .cubemap import Cubemap
from .faces import compute_solid_angles, pad_faces


def resize_cubemap(cube: Cubemap, size: int) -> Cubemap:
    """Downsample by solid-angle average, or upsample by interpolation that is continuous across edges."""
    check_size(size)
    if size == cube.size:
        return cube
    return _downsample_cubemap(cube, size) if size < cube.size else _upsample_cubemap(cube, size)


def upscale_face(face: Pixels, size: int) -> Pixels:
    """Stretch one face to `size`×`size` with linear interpolation. It keeps its edge pixels."""
    for _ in range(2):
        if (length := len(face)) != size:
            centers = np.clip((np.arange(size) + 0.5) * length / size - 0.5, 0, length - 1)
            indices, fractions = centers.astype(np.intp), (centers % 1).astype(np.float32)
            cells = np.stack([indices, np.minimum(indices + 1, length - 1)])
            face = apply_weights(face, Taps(cells, np.stack([1 - fractions, fractions])))
        face = face.swapaxes(0, 1)
    return face


def list_mip_sizes(size: int) -> list[int]:
    return [size >> level for level in range(size.bit_length())]


def build_box_mips(cube: Cubemap) -> list[Cubemap]:
    """Return all mip levels, from `cube` down to one texel per face."""
    chain = [cube]
    for size in list_mip_sizes(cube.size)[1:]:
        chain.append(resize_cubemap(chain[-1], size))
    return chain


def _downsample_cubemap(cube: Cubemap, size: int) -> Cubemap:
    # In a very small cube, solid angle varies too much within a texel to weight it by fractional coverage.
    if cube.size % size and cube.size < 64:
        cube = Cubemap(cube.faces.repeat(size, axis=1).repeat(size, axis=2))
    taps = compute_box_weights(np.linspace(0, 1, cube.size + 1), np.linspace(0, 1, size + 1))
    angles = compute_solid_angles(cube.size)[..., None].repeat(4, axis=-1)
    total = apply_column_weights(apply_weights(angles, taps), taps)
    faces = np.empty((6, size, size, 4), np.float32)
    for source, target in zip(cube.faces, faces, strict=True):
        np.divide(apply_column_weights(apply_weights(source * angles, taps), taps), total, out=target)
    return Cubemap(faces)


def _upsample_cubemap(cube: Cubemap, size: int) -> Cubemap:
    # Each source texel is a box, blurred so that its convolution with a target texel is a tent filter.
    blur = 1 - cube.size / size
    edges = np.linspace(1, cube.size + 1, size + 1)
    cells = np.minimum((edges[:-1] - blur / 2).astype(np.intp) + np.arange(2)[:, None], cube.size + 1)
    offsets = np.stack([edges[:-1], edges[1:]]) - cells[1]
    ramps = np.maximum(offsets + blur / 2, 0) ** 2 - np.maximum(offsets - blur / 2, 0) ** 2
    second_weights = (ramps[1] - ramps[0]) / (2 * blur * (1 - blur))
    taps = Taps(cells, np.clip([1 - second_weights, second_weights], 0, 1).astype(np.float32))
    faces = np.empty((6, size, size, 4), np.float32)
    for source, target in zip(pad_faces(cube, 1), faces, strict=True):
        target[:] = apply_weights(apply_column_weights(source, taps), taps)
    return Cubemap(faces)
