"""Convert between texels and directions. Directions are in Blender's world axes.

     +Y (up)
-X   +Z   +X   -Z        On a face, s runs right and t runs down, both from -1 to 1.
     -Y (down)
"""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..core.arrays import Floats, Pixels, sample_bilinear
from .cubemap import Cubemap

#: For +X −X +Y −Y +Z −Z: each face's forward, image right and image up.
FACE_AXES = np.array(
    [
        [(1, 0, 0), (0, -1, 0), (0, 0, 1)],
        [(-1, 0, 0), (0, 1, 0), (0, 0, 1)],
        [(0, 0, 1), (1, 0, 0), (0, -1, 0)],
        [(0, 0, -1), (1, 0, 0), (0, 1, 0)],
        [(0, 1, 0), (1, 0, 0), (0, 0, 1)],
        [(0, -1, 0), (-1, 0, 0), (0, 0, 1)],
    ],
    np.float32,
)
FACE_AXES.flags.writeable = False


def compute_texel_centers(size: int, border: int = 0) -> Floats:
    """Return the s coordinate of each column, which is also the t coordinate of each row."""
    return (np.arange(-border, size + border) + 0.5) * (2 / size) - 1


def compute_directions(s: Floats, t: Floats) -> Floats:
    """Return the unit directions through (`s`, `t`) on each face: (6, ..., 3)."""
    local = np.stack(np.broadcast_arrays(np.ones_like(s), s, -t), axis=-1)
    local /= np.sqrt(1 + s * s + t * t)[..., None]
    return (local.reshape(-1, 3) @ FACE_AXES).reshape(6, *local.shape)


def compute_texel_directions(size: int) -> Pixels:
    """Return the unit directions through the texel centers: (6, N, N, 3)."""
    centers = compute_texel_centers(size).astype(np.float32)
    return compute_directions(centers, centers[:, None]).astype(np.float32, copy=False)


def compute_solid_angles(size: int) -> Pixels:
    """Return the solid angle of each texel of a face, in steradians: (N, N)."""
    s = np.linspace(-1, 1, size + 1)
    t = s[:, None]
    from_center = np.arctan(s * t / np.sqrt(1 + s * s + t * t))
    return np.diff(np.diff(from_center, axis=0), axis=1).astype(np.float32)


def project_directions(directions: ArrayLike) -> tuple[NDArray[np.intp], Floats, Floats]:
    """Return the face index, s and t for `directions` (..., 3), which need not be normalized."""
    vectors = np.asarray(directions)
    face = (vectors @ FACE_AXES[:, 0].T).argmax(axis=-1)
    depth, right, up = np.einsum("...ij,...j->i...", FACE_AXES.take(face, axis=0), vectors)
    return face, right / depth, -up / depth


def compute_texel_indices(directions: ArrayLike, size: int) -> NDArray[np.intp]:
    """Return the index into `faces.reshape(-1, 4)` of the texel in each of `directions`."""
    face, s, t = project_directions(directions)
    column, row = (
        np.clip(((coordinate + 1) * (size / 2)).astype(np.intp), 0, size - 1) for coordinate in (s, t)
    )
    return (face * size + row) * size + column


def pad_faces(cube: Cubemap, border: int) -> Pixels:
    """Return the faces, padded with `border` texels from adjacent faces: (6, N + 2b, N + 2b, 4).

    The first ring copies the texels across each edge, so bilinear filtering is continuous there.
    Further rings extend the face's perspective projection.
    """
    size, width = cube.size, cube.size + 2 * border
    faces = np.empty((6, width, width, 4), np.float32)
    faces[:, border : border + size, border : border + size] = cube.faces
    if not border:
        return faces
    centers = compute_texel_centers(size, border)
    outward = np.maximum(border - np.arange(width), np.arange(width) - (border + size - 1)).astype(np.int16)
    ring: NDArray[np.int16] = np.maximum.outer(outward, outward)
    rows, columns = np.nonzero(ring == 1)
    adjacent_indices = compute_texel_indices(compute_directions(centers[columns], centers[rows]), size)
    faces[:, rows, columns] = cube.faces.reshape(-1, 4)[adjacent_indices]
    first_ring = faces[:, border - 1 : border + size + 1, border - 1 : border + size + 1]
    for row, inner_row in ((0, 1), (-1, -2)):
        for column, inner_column in ((0, 1), (-1, -2)):
            corner_texels = first_ring[:, [row, inner_row, inner_row], [inner_column, column, inner_column]]
            first_ring[:, row, column] = corner_texels.mean(axis=1)
    if border > 1:
        rows, columns = np.nonzero(ring > 1)
        faces[:, rows, columns] = _sample_padded_faces(
            first_ring, compute_directions(centers[columns], centers[rows])
        )
    return faces


def sample_cubemap(cube: Cubemap, directions: ArrayLike) -> Pixels:
    """Return the colors (..., 4) in `directions` (..., 3), filtered bilinearly, also across edges."""
    return _sample_padded_faces(pad_faces(cube, 1), directions)


def _sample_padded_faces(padded_faces: Pixels, directions: ArrayLike) -> Pixels:
    face, s, t = project_directions(directions)
    size = padded_faces.shape[1] - 2
    x, y = ((coordinate + 1) * (size / 2) + 0.5 for coordinate in (s, t))
    return sample_bilinear(padded_faces, x, y, face)
