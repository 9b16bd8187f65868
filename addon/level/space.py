"""Convert from Blender's axes, units and working color space to those of a description."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

import bpy
import numpy as np
from numpy.typing import ArrayLike

from ..blender.color_management import convert_to_rec709
from ..core.arrays import Floats
from ..core.parameters import ParameterSpec, ParameterSpecs
from ..cube.axes import compute_axis_matrix
from ..export.transforms import decompose_matrices
from .description import Bounds, Box, Color, Matrix, Vector3

#: From Blender's axes to glTF's.
AXES = compute_axis_matrix("x z -y")
AXES_4X4 = np.eye(4)
AXES_4X4[:3, :3] = AXES
_CORNER_INDICES = np.array(list(product((0, 1), repeat=3)))


def to_vector(values: ArrayLike) -> Vector3:
    x, y, z = np.asarray(values, np.float64).tolist()
    return x, y, z


def to_matrix(matrix: Floats) -> Matrix:
    return tuple(matrix.T.ravel().tolist())


def convert_color(color: Sequence[float], gain: float = 1.0) -> Color:
    """Convert the RGB of `color`, which is in the working space, and multiply it by `gain`."""
    return to_vector(convert_to_rec709(color[:3]).clip(min=0) * gain)


def convert_direction(direction: ArrayLike) -> Vector3:
    return to_vector(AXES @ np.asarray(direction))


def compute_bounds(points: Floats) -> Bounds:
    return Bounds(to_vector(points.min(axis=0)), to_vector(points.max(axis=0)))


def list_corners(limits: ArrayLike) -> Floats:
    """Return the (8, 3) corners of the box from `limits[0]` to `limits[1]`."""
    return np.asarray(limits)[_CORNER_INDICES, (0, 1, 2)]


@dataclass(frozen=True)
class LevelSpace:
    meters_per_unit: float

    def convert_points(self, points: ArrayLike) -> Floats:
        return np.asarray(points) @ AXES.T * self.meters_per_unit

    def convert_point(self, point: ArrayLike) -> Vector3:
        return to_vector(self.convert_points(point))

    def convert_box(self, center: ArrayLike, size: ArrayLike, rotation: float = 0.0) -> Box:
        return Box(self.convert_point(center), to_vector(np.abs(self.convert_points(size))), rotation)

    def convert_frames(self, matrices: ArrayLike) -> Floats:
        """Convert (..., 4, 4) `matrices` whose local axes stay Blender's, as a bone's do."""
        return np.diag([self.meters_per_unit] * 3 + [1]) @ AXES_4X4 @ np.asarray(matrices, np.float64)

    def convert_matrices(self, matrices: ArrayLike) -> Floats:
        """Convert `matrices` whose content is converted to glTF's axes too, as a mesh is."""
        return self.convert_frames(matrices) @ AXES_4X4.T

    def convert_poses(self, matrices: ArrayLike) -> Floats:
        """Convert the `matrices` of cameras or lights, which point along −Z and have no scale."""
        poses = self.convert_frames(matrices)
        poses[..., :3, :3] = decompose_matrices(poses)[1]
        return poses


def read_parameters(node: bpy.types.Node, specs: ParameterSpecs, space: LevelSpace) -> dict[str, Any]:
    """Return the converted inputs of the group `node`, by parameter name."""

    def convert_value(spec: ParameterSpec) -> object:
        value = node.inputs[spec.label].default_value
        if spec.kind == "Color":
            return convert_color(value)
        if spec.kind == "Vector":
            return space.convert_point(value)
        return value * space.meters_per_unit if spec.subtype == "DISTANCE" else value

    return {name: convert_value(spec) for name, spec in specs.items()}
