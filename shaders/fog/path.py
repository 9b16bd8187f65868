"""The length of the ray path from the camera to a surface, direct or reflected by a mirror.

    camera ──── segment_start ────▶ mirror ──── last segment ────▶ surface

The mirror's own material applies fog over `segment_start`, and the surface only over the last segment.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import bpy

from ..graph.builder import (
    Input,
    Node,
    Socket,
    add_group_node,
    add_math_node,
    add_node,
    dot,
    get_or_create_group,
    length,
    lerp,
    maximum,
    normalize,
)
from ..graph.drivers import POSITION, Z_AXIS, read_matrix_column
from ..graph.parameters import read_scene_property
from ..graph.roles import Role

#: A ray whose origin is within this distance of a plane probe counts as reflected by its mirror.
_PLANE_TOLERANCE = 0.02
MIRROR_PATH_ROLE = Role.FOG_MIRROR_PATH
_MIRROR_INPUTS = {
    **dict.fromkeys(("Axis", "Point", "Eye", "End", "Back", "Origin"), Input("Vector")),
    **dict.fromkeys(("Length", "Is Glossy", "Is EEVEE Probe", "Before", "Whole", "Seen"), Input("Float")),
}


@dataclass(frozen=True)
class RayPath:
    position: Socket
    #: The unit vector from `position` toward the origin of the last segment.
    incoming: Socket
    #: The path length up to the last segment.
    segment_start: Socket
    #: `segment_start` plus the length of the last segment.
    total_length: Socket
    #: 1 for camera rays and sharp reflections, 0 for lighting rays.
    is_view_ray: Socket


def read_camera_position(tree: bpy.types.NodeTree) -> Socket:
    spaces = {"convert_from": "CAMERA", "convert_to": "WORLD"}
    return add_node(tree, "VectorTransform", {0: 0.0}, vector_type="POINT", **spaces)[0].set_label("Eye")


def is_sharp_reflection(ray: Node) -> Socket:
    return ray["Is Singular Ray"] > ray["Diffuse Depth"]


def is_eevee_probe(ray: Node) -> Socket:
    """Only in an EEVEE probe is a ray both a reflection and a transmission ray."""
    return ray["Is Reflection Ray"] * ray["Is Transmission Ray"]


def build_view_path(tree: bpy.types.NodeTree, plane_probes: Sequence[str]) -> RayPath:
    """`plane_probes` are scene property keys. Cycles evaluates this at every hit: minimize the nodes."""
    geometry, ray, camera_position = (
        add_node(tree, "NewGeometry"),
        add_node(tree, "LightPath"),
        read_camera_position(tree),
    )
    position, incoming = geometry["Position"], geometry["Incoming"]
    is_camera_ray, ray_length = ray["Is Camera Ray"], ray["Ray Length"]
    to_camera, to_origin = (
        camera_position - position,
        add_node(tree, "VectorMath", {0: incoming, 3: ray_length}, operation="SCALE")[0],
    )
    segment_start = lerp(add_math_node("DISTANCE", to_camera, to_origin), 0.0, is_camera_ray)
    # Measured along the ray, this is |V| in perspective and the depth in an orthographic view.
    total_length = lerp(segment_start + ray_length, dot(to_camera, incoming).set_label("|V|"), is_camera_ray)
    # Blender's bake shades each texel as if for a camera ray exactly one unit long.
    is_view_ray = (is_camera_ray > add_math_node("COMPARE", ray_length, 1.0, 0.0)) + is_sharp_reflection(ray)

    if plane_probes:
        group = get_or_create_group(
            ".Cubelight Fog Mirror Path", MIRROR_PATH_ROLE, _MIRROR_INPUTS, _build_mirror_path
        )
        ray_inputs = {
            "Eye": camera_position,
            "End": position,
            "Back": incoming,
            "Origin": position + to_origin,
            "Length": ray_length,
        }
        ray_inputs["Is Glossy"] = ray["Is Glossy Ray"] > ray["Diffuse Depth"]
        ray_inputs["Is EEVEE Probe"] = is_eevee_probe(ray)
    # One group node per probe: the time to add a node grows with the size of its tree.
    for probe in plane_probes:
        plane = {
            "Axis": read_matrix_column(tree, probe, Z_AXIS),
            "Point": read_matrix_column(tree, probe, POSITION),
        }
        mirror_path = add_group_node(
            tree,
            group,
            ray_inputs | plane | {"Before": segment_start, "Whole": total_length, "Seen": is_view_ray},
        )
        segment_start, total_length, is_view_ray = (
            mirror_path["Before"],
            mirror_path["Whole"],
            mirror_path["Seen"],
        )

    # A captured mirror is rendered from the reflected camera, in a scene whose properties define the plane.
    normal = read_scene_property(tree, "cubelight_mirror_normal", "Vector")
    offset = read_scene_property(tree, "cubelight_mirror_offset")
    captured_start, captured_length, _ = _measure_reflected_path(
        camera_position, position, incoming, normal, offset
    )
    is_captured = (length(normal) > 0.5) * is_camera_ray
    segment_start, total_length = (
        lerp(segment_start, captured_start, is_captured),
        lerp(total_length, captured_length, is_captured),
    )
    return RayPath(
        position,
        incoming,
        segment_start.set_label("Before"),
        total_length.set_label("Whole"),
        is_view_ray.set_label("Seen"),
    )


def _build_mirror_path(inputs: Node) -> dict[str, Socket]:
    """Replace the path's lengths if the ray was reflected in the plane through Point, normal to Axis."""
    normal = normalize(inputs["Axis"])
    offset = dot(normal, inputs["Point"])
    segment_start, total_length, to_reflected_camera = _measure_reflected_path(
        inputs["Eye"], inputs["End"], inputs["Back"], normal, offset
    )
    # Reflected rays start on the mirror in Cycles, and at the reflected camera in EEVEE.
    in_cycles = add_math_node("COMPARE", dot(normal, inputs["Origin"]), offset, _PLANE_TOLERANCE)
    in_eevee = add_math_node(
        "COMPARE", length(to_reflected_camera), inputs["Length"], inputs["Length"] * 1e-3
    )
    is_reflected = lerp(in_cycles, in_eevee, inputs["Is EEVEE Probe"]) * inputs["Is Glossy"] * length(normal)
    return {
        "Before": lerp(inputs["Before"], segment_start, is_reflected),
        "Whole": lerp(inputs["Whole"], total_length, is_reflected),
        "Seen": maximum(inputs["Seen"], is_reflected),
    }


def _measure_reflected_path(
    camera_position: Socket, position: Socket, incoming: Socket, normal: Socket, offset: Socket
) -> tuple[Socket, Socket, Socket]:
    """Return `segment_start` and `total_length` via a plane, and the vector to the reflected camera."""
    to_reflected_camera = (
        camera_position - position - normal * (maximum(dot(normal, camera_position) - offset, 0.0) * 2.0)
    )
    segment_length, total_length = (
        maximum((offset - dot(normal, position)) / dot(normal, incoming), 0.0),
        dot(to_reflected_camera, incoming),
    )
    return total_length - segment_length, total_length, to_reflected_camera


def build_sky_path(tree: bpy.types.NodeTree, distance: Socket) -> RayPath:
    """Return the path from the camera to the sky at `distance`."""
    ray, incoming = add_node(tree, "LightPath"), add_node(tree, "NewGeometry")["Incoming"]
    # EEVEE lights the scene with the same probe of the world that it reflects.
    is_view_ray = ray["Is Camera Ray"] + (is_sharp_reflection(ray) > is_eevee_probe(ray))
    return RayPath(
        read_camera_position(tree) - incoming * distance, incoming, distance * 0.0, distance, is_view_ray
    )
