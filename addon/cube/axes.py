"""An axis convention is a signed axis permutation, so converting one moves texels without resampling."""

from collections.abc import Sequence
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from ..core.arrays import Floats, Pixels
from .cubemap import Cubemap
from .faces import FACE_AXES

Value = TypeVar("Value", bound=np.generic)

#: An axis convention gives the lookup vector for Blender's direction (x, y, z).
D3D = "x z y"

#: Like `FACE_AXES`, for the faces of an OpenEXR cube. Its (x, y, z) is Blender's (y, z, x), which makes its
#: latitude-longitude map equal to Blender's panorama.
OPENEXR_FACE_AXES = np.array(
    [
        [(0, 1, 0), (1, 0, 0), (0, 0, 1)],
        [(0, -1, 0), (-1, 0, 0), (0, 0, 1)],
        [(0, 0, 1), (0, 1, 0), (1, 0, 0)],
        [(0, 0, -1), (0, 1, 0), (-1, 0, 0)],
        [(1, 0, 0), (0, -1, 0), (0, 0, 1)],
        [(-1, 0, 0), (0, 1, 0), (0, 0, 1)],
    ],
    np.float32,
)


def compute_axis_matrix(axis_convention: str) -> Floats:
    """Return the matrix from Blender's axes to an `axis_convention` such as 'x -y z'."""
    return np.array(
        [np.eye(3)["xyz".index(axis[-1])] * (-1 if "-" in axis else 1) for axis in axis_convention.split()]
    )


def to_axis_convention(cube: Cubemap, axis_convention: str) -> list[Pixels]:
    """Return views of the six faces of `cube`, oriented for `axis_convention`."""
    return reorient_faces(list(cube.faces), FACE_AXES, compute_face_axes(axis_convention))


def from_axis_convention(faces: Sequence[Pixels], axis_convention: str) -> Cubemap:
    return Cubemap(np.stack(reorient_faces(faces, compute_face_axes(axis_convention), FACE_AXES)))


def compute_face_axes(axis_convention: str) -> Floats:
    """Return the equivalent of `FACE_AXES` for `axis_convention`."""
    return FACE_AXES @ compute_axis_matrix(D3D).T @ compute_axis_matrix(axis_convention)


def reorient_faces(
    faces: Sequence[NDArray[Value]], source_axes: Floats, target_axes: Floats
) -> list[NDArray[Value]]:
    """Return views of `faces`, reordered, rotated and flipped from `source_axes` to `target_axes`."""
    views = []
    for forward, right, up in target_axes:
        index = int((source_axes[:, 0] @ forward).argmax())
        view, (_, old_right, old_up) = faces[index], source_axes[index]
        if not old_right @ right:
            view, old_right, old_up = view.swapaxes(0, 1), -old_up, -old_right
        views.append(view[:: int(old_up @ up), :: int(old_right @ right)])
    return views
