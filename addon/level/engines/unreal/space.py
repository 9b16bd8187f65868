"""Convert from glTF's axes in meters to Unreal's, which are left-handed with Z up, in centimeters."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ...description import Matrix

Doubles = NDArray[np.float64]

CENTIMETERS_PER_METER = 100.0
#: Exchanges Y and Z, and scales.
_TO_UNREAL = np.diag([CENTIMETERS_PER_METER] * 3 + [1.0])[[0, 2, 1, 3]]
_FROM_UNREAL = np.linalg.inv(_TO_UNREAL)
#: To the axes of the FBX file, which are Blender's. Unreal's importer negates their Y.
TO_FBX = np.diag([1.0, -1.0, 1.0, 1.0]) @ _TO_UNREAL
#: A glTF light or camera points along its −Z, and Unreal's along its X. Both keep their up axis.
_FORWARD_TO_X = np.array([[0, 0, 1, 0], [0, 1, 0, 0], [-1, 0, 0, 0], [0, 0, 0, 1]], float)


@dataclass(frozen=True)
class Transform:
    """An actor's transform, as its Details panel shows it."""

    location: tuple[float, ...] = (0.0, 0.0, 0.0)
    #: Roll, pitch and yaw, in degrees.
    rotation: tuple[float, ...] = (0.0, 0.0, 0.0)
    scale: tuple[float, ...] = (1.0, 1.0, 1.0)

    @classmethod
    def from_gltf(cls, matrix: Doubles) -> Self:
        """Return the transform of a 4×4 `matrix`, without its shear."""
        return cls(*(tuple(values.tolist()) for values in decompose_matrices(matrix)))

    @classmethod
    def from_view(cls, matrix: Matrix) -> Self:
        """Return the transform of a light or a camera."""
        return cls.from_gltf(to_array(matrix) @ _FORWARD_TO_X)


def to_array(matrix: Matrix) -> Doubles:
    return np.reshape(matrix, (4, 4)).T.astype(float)


def convert_direction(direction: ArrayLike) -> tuple[float, ...]:
    return tuple(np.asarray(direction, float)[[0, 2, 1]].tolist())


def convert_position(position: ArrayLike) -> tuple[float, ...]:
    return convert_direction(np.multiply(position, CENTIMETERS_PER_METER))


def decompose_matrices(matrices: Doubles) -> tuple[Doubles, Doubles, Doubles]:
    """Return the locations, rotations and scales of `Transform` for glTF `matrices` (..., 4, 4)."""
    converted = _TO_UNREAL @ matrices @ _FROM_UNREAL
    axes, scales = _split_rotation_and_scale(converted[..., :3, :3])
    forward, right, up = np.moveaxis(axes, -1, 0)
    yaw = np.arctan2(forward[..., 1], forward[..., 0])
    pitch = np.arctan2(forward[..., 2], np.hypot(forward[..., 0], forward[..., 1]))
    unrolled_right = np.stack([-np.sin(yaw), np.cos(yaw), np.zeros_like(yaw)], axis=-1)
    roll = np.arctan2((up * unrolled_right).sum(axis=-1), (right * unrolled_right).sum(axis=-1))
    return converted[..., :3, 3], np.degrees(np.stack([roll, pitch, yaw], axis=-1)), scales


def remove_shear(matrix: Doubles) -> Doubles:
    """Return the glTF matrix that `Transform.from_gltf(matrix)` represents."""
    converted = _TO_UNREAL @ matrix @ _FROM_UNREAL
    axes, scales = _split_rotation_and_scale(converted[:3, :3])
    converted[:3, :3] = axes * scales
    return _FROM_UNREAL @ converted @ _TO_UNREAL


def _split_rotation_and_scale(linear: Doubles) -> tuple[Doubles, Doubles]:
    """Return rotation matrices and scales. A reflection gets a negative X scale."""
    axes, triangular = np.linalg.qr(linear)
    scales = np.diagonal(triangular, axis1=-2, axis2=-1)
    signs = np.where(scales < 0, -1.0, 1.0)
    signs[..., 0] *= np.sign(np.linalg.det(axes * signs[..., None, :]))
    return axes * signs[..., None, :], scales * signs
