"""A room with six differently marked walls, and the expected cubemap from its center."""

import numpy as np
from mathutils import Vector

from .scenes import add_primitive, create_emission_material

WALL_COLORS = {
    (1, 0, 0): (2.0, 0.1, 0.1),
    (-1, 0, 0): (0.1, 0.8, 0.8),
    (0, 1, 0): (0.1, 0.9, 0.1),
    (0, -1, 0): (0.7, 0.1, 0.7),
    (0, 0, 1): (0.1, 0.1, 0.6),
    (0, 0, -1): (0.5, 0.5, 0.1),
}
# Off every axis of symmetry, so any rotation or flip of a face moves its mark.
_MARK_OFFSET = np.array([0.0, 0.625, 0.125])
_MARK_WIDTH = 0.5
_MARK_COLOR = (0.02, 0.02, 0.02)

#: An engine's lookup vector, as a direction in Blender.
TO_BLENDER = {"d3d": lambda x, y, z: (x, z, y), "unreal": lambda x, y, z: (x, -y, z)}


def _get_mark_center(normal):
    return np.array(normal) + np.roll(_MARK_OFFSET, np.argmax(np.abs(normal)))


def _add_quad(name, center, normal, width, color):
    material = create_emission_material(color)
    material.diffuse_color = (*color, 1)
    rotation = Vector(normal).to_track_quat("-Z", "Y").to_euler()
    add_primitive("plane", material, size=width, location=center, rotation=rotation).name = name


def build_room(center=(0, 0, 0), half_width=2.0):
    for normal, color in WALL_COLORS.items():
        _add_quad("Wall", center + np.array(normal) * half_width, normal, 2.01 * half_width, color)
        mark_distance = half_width * 0.95
        _add_quad(
            "Mark",
            center + _get_mark_center(normal) * mark_distance,
            normal,
            _MARK_WIDTH * mark_distance,
            _MARK_COLOR,
        )


def assert_shows_room(faces, engine="d3d", tolerance=0.02, max_value=np.inf):
    """`faces` are linear, (6, N, N, 3 or 4), in Direct3D's order. Texels near an edge are ignored."""
    size = faces.shape[1]
    s, t = np.meshgrid(*[(np.arange(size) + 0.5) * 2 / size - 1] * 2)
    one = np.ones_like(s)
    lookup_vectors = [(one, -t, -s), (-one, -t, s), (s, one, t), (s, -one, -t), (s, -t, one), (-s, -t, -one)]
    edge_margin = 3.1 / size
    for face, lookup in zip(faces, lookup_vectors, strict=True):
        directions = np.stack(TO_BLENDER[engine](*lookup), axis=-1)
        normal = tuple(directions.mean(axis=(0, 1)).round().astype(int).tolist())
        edge_distance = np.abs(directions - _get_mark_center(normal)).max(axis=-1) - _MARK_WIDTH / 2
        wall_mask = (edge_distance > edge_margin) & (np.maximum(abs(s), abs(t)) < 1 - edge_margin)
        for mask, color in ((wall_mask, WALL_COLORS[normal]), (edge_distance < -edge_margin, _MARK_COLOR)):
            assert mask.any()
            assert np.abs(face[mask][:, :3] - np.minimum(color, max_value)).max() < tolerance, (
                normal,
                color,
            )
