"""Camera frusta, reflected across planes and cropped to the pixels that a mirror covers."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]


def compute_reflection_matrix(plane: Array) -> Array:
    """I − 2·(n, 0)·(n, d)ᵀ for the plane n·p + d = 0, where n has unit length."""
    return np.eye(4) - 2 * np.outer((*plane[:3], 0), plane)


@dataclass(frozen=True, eq=False)
class View:
    """A camera that looks along its −Z. After an odd number of reflections, its axes are left-handed.

    Reflection preserves the pixel grid, so a texel of a mirror's image is a pixel of the final frame.
    """

    #: Camera to world, without scale.
    matrix: Array
    is_ortho: bool
    #: The frame's lower left corner, and the extent of one pixel: at a depth of 1, in perspective.
    frame_corner: Array
    pixel_size: Array
    frame_size: tuple[int, int]
    #: The crop region, in pixels from the frame's lower left corner.
    start: tuple[int, int]
    size: tuple[int, int]
    near: float
    far: float

    @property
    def camera_position(self) -> Array:
        return self.matrix[:3, 3]

    @property
    def forward(self) -> Array:
        return -self.matrix[:3, 2]

    @property
    def is_mirrored(self) -> bool:
        return bool(np.linalg.det(self.matrix) < 0)

    @property
    def corner(self) -> Array:
        return self.frame_corner + self.pixel_size * self.start

    @property
    def extent(self) -> Array:
        return self.pixel_size * self.size

    def compute_frustum_planes(self) -> Array:
        """Return the near plane and the four side planes in world space, with normals pointing inward."""
        (left, bottom), (right, top) = self.corner, self.corner + self.extent
        x, y, z, one = np.eye(4)
        w = one if self.is_ortho else -z
        planes = [-z - self.near * one, x - left * w, right * w - x, y - bottom * w, top * w - y]
        return np.array(planes) @ np.linalg.inv(self.matrix)

    def find_visible_boxes(self, boxes: Array) -> NDArray[np.bool_]:
        """Return which of (n, 8, 4) homogeneous `boxes` no frustum plane culls."""
        return np.all((boxes @ self.compute_frustum_planes().T > 0).any(axis=1), axis=1)

    def is_front_facing(self, plane: Array) -> bool:
        return bool(plane[:3] @ self.forward < -1e-6 if self.is_ortho else plane @ self.matrix[:, 3] > 0)

    def crop_to_polygon(self, polygon: Array, margin: int) -> "View | None":
        """Return the view cropped to convex `polygon` plus `margin` pixels, or None if it is not visible."""
        far_plane = np.append(-self.forward, self.forward @ self.camera_position + self.far)
        for plane in (*self.compute_frustum_planes(), far_plane):
            polygon = clip_polygon(polygon, plane)
        if len(polygon) < 3:
            return None
        local = (polygon - self.camera_position) @ self.matrix[:3, :3]
        pixels = (
            local[:, :2] / (1 if self.is_ortho else -local[:, 2:]) - self.frame_corner
        ) / self.pixel_size
        minimum = np.floor(pixels.min(axis=0) + 1e-6).astype(int) - margin
        maximum = np.ceil(pixels.max(axis=0) - 1e-6).astype(int) + margin
        return replace(self, start=tuple(minimum.tolist()), size=tuple((maximum - minimum).tolist()))

    def reflect_across_plane(self, plane: Array) -> "View":
        """Return the view reflected across `plane`, with `near` at the closest intersection with it."""
        local = plane @ self.matrix
        corners = self.corner + self.extent * [(0, 0), (1, 0), (0, 1), (1, 1)]
        lateral_offsets = corners @ local[:2]
        if self.is_ortho:
            depth = (lateral_offsets + local[3]).min() / local[2]
        else:
            depth = local[3] / max((local[2] - lateral_offsets).max(), 1e-9)
        near = min(max(self.near, 0.999 * depth), 0.5 * self.far)
        return replace(self, matrix=compute_reflection_matrix(plane) @ self.matrix, near=float(near))


def clip_polygon(polygon: Array, plane: Array) -> Array:
    """Return the part of convex `polygon` on the positive side of `plane`."""
    distances = polygon @ plane[:3] + plane[3]
    next_vertices, next_distances = np.roll(polygon, -1, axis=0), np.roll(distances, -1)
    crosses = (distances >= 0) != (next_distances >= 0)
    fraction = distances / np.where(crosses, distances - next_distances, 1)
    candidates = np.stack([polygon, polygon + (next_vertices - polygon) * fraction[:, None]], axis=1)
    return candidates[np.stack([distances >= 0, crosses], axis=1)]
