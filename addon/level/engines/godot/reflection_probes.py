"""Reflection probes that show the captured panoramas.

Godot cannot load a probe's image, and its own render would show the sky through every culled face. So each
probe renders only a small cube around itself, on a layer that no camera has, whose inside shows the capture.
"""

import numpy as np

from ....core.arrays import Floats
from ...description import Box, Level, ReflectionProbe
from .builder import SceneBuilder
from .import_options import PANORAMA
from .model import to_node_name
from .text_format import Properties, pack_numbers, pack_transform
from .uniforms import pack_uniforms

#: Cameras have layers 1 to 20, mirrors use the next four, and the editor uses 25 to 31.
_CAPTURE_LAYER = 1 << 31
#: In meters. A probe's near plane is at 0.01.
_CAPTURE_CUBE_SIZE = 0.03
#: A probe fades out over this many meters, which start as far beyond its walls.
_BLEND_DISTANCE = 0.1
_AMBIENT_DISABLED = 0


def add_reflection_probes(builder: SceneBuilder) -> None:
    level = builder.level
    for probe in level.probes:
        path = _add_probe_node(
            builder, to_node_name(probe.name), probe, probe.box, has_walls=probe.is_interior
        )
        builder.scene.add_node(path, "Capture", "MeshInstance3D", _create_capture_properties(builder, probe))
    if level.probes and not any(_is_level_inside(level, probe.box) for probe in level.probes):
        # Outside every box Godot would reflect the sky, even indoors. Smaller probes take precedence.
        probe = max(level.probes, key=lambda probe: np.prod(probe.box.size))
        offsets = np.subtract([level.bounds.minimum, level.bounds.maximum], probe.position)
        side = float(max(2 * np.abs(offsets).max(), *(2 * max(other.box.size) for other in level.probes)))
        box = Box(probe.position, (side, side, side))
        _add_probe_node(builder, "FallbackProbe", probe, box, has_walls=False)


def _is_level_inside(level: Level, box: Box) -> bool:
    offsets = np.abs(np.subtract([level.bounds.minimum, level.bounds.maximum], box.center))
    return not box.rotation and bool((offsets <= np.divide(box.size, 2) + _BLEND_DISTANCE).all())


def _compute_box_matrix(box: Box) -> Floats:
    cosine, sine = np.cos(box.rotation), np.sin(box.rotation)
    matrix = np.eye(4)
    matrix[:3] = np.column_stack([[cosine, 0, -sine], [0, 1, 0], [sine, 0, cosine], box.center])
    return matrix


def _add_probe_node(
    builder: SceneBuilder, name: str, probe: ReflectionProbe, box: Box, *, has_walls: bool
) -> str:
    matrix = _compute_box_matrix(box)
    origin = np.subtract(probe.position, box.center) @ matrix[:3, :3]
    properties: Properties = {
        # Godot would move an origin that is outside the box.
        "size": pack_numbers("Vector3", np.maximum(box.size, 2 * np.abs(origin)) + 4 * _BLEND_DISTANCE),
        "origin_offset": pack_numbers("Vector3", origin),
        "blend_distance": _BLEND_DISTANCE,
        "box_projection": has_walls,
        "cull_mask": _CAPTURE_LAYER,
        "ambient_mode": _AMBIENT_DISABLED,
    }
    return builder.attach_node(None, name, "ReflectionProbe", matrix, properties)


def _create_capture_properties(builder: SceneBuilder, probe: ReflectionProbe) -> Properties:
    scene, matrix = builder.scene, np.eye(4)
    matrix[:, 3] = np.linalg.solve(_compute_box_matrix(probe.box), [*probe.position, 1])
    shader = scene.add_external_resource(
        "Shader", builder.copy_runtime_files("capture.gdshader", "common.gdshaderinc")
    )
    uniforms = {
        "panorama": builder.import_file(probe.panorama.file, PANORAMA),
        "strength": probe.panorama.strength,
    }
    return {
        "transform": pack_transform(matrix),
        "layers": _CAPTURE_LAYER,
        "material_override": scene.add_resource(
            "ShaderMaterial", {"shader": shader, **pack_uniforms("", uniforms)}
        ),
        "cast_shadow": 0,
        "gi_mode": 0,
        "mesh": scene.add_resource("BoxMesh", {"size": pack_numbers("Vector3", [_CAPTURE_CUBE_SIZE] * 3)}),
    }
