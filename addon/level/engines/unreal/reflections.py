"""Reflection captures and planar reflections."""

import math

import numpy as np

from ...description import Mirror, ReflectionProbe
from .plan import Actor, Limitations, Value, encode_actor, encode_asset, encode_enum, encode_struct
from .space import CENTIMETERS_PER_METER, Transform, convert_position
from .textures import TextureLibrary

#: A capture fades out inside its box, so the box exceeds the walls by this distance, in meters.
_TRANSITION_DISTANCE = 0.1
#: Of a Planar Reflection at scale 1, in meters.
_PLANE_SIZE = 40.0
#: Surfaces this near to a mirror's plane receive its reflection, in centimeters.
_PLANE_FADE_START, _PLANE_FADE_END = 1.0, 2.0


def create_capture_actor(probe: ReflectionProbe, textures: TextureLibrary, *, unreal_bake: bool) -> Actor:
    box = probe.box
    offset = convert_position(np.subtract(probe.position, box.center))
    properties: dict[str, Value] = {
        "box_transition_distance": _TRANSITION_DISTANCE * CENTIMETERS_PER_METER,
        "capture_offset": encode_struct("Vector", **dict(zip("xyz", offset, strict=True))),
    }
    if not unreal_bake:
        properties["cubemap"] = encode_asset(textures.get_cubemap(probe.panorama, False))
        properties["reflection_source_type"] = encode_enum("ReflectionSourceType", "SPECIFIED_CUBEMAP")
    half_extents = convert_position(np.divide(box.size, 2) + _TRANSITION_DISTANCE)
    return Actor(
        "BoxReflectionCapture",
        probe.name,
        "Reflections",
        Transform(convert_position(box.center), (0.0, 0.0, -math.degrees(box.rotation)), half_extents),
        component_class="BoxReflectionCaptureComponent",
        component_properties=properties,
    )


def create_mirror_actor(mirror: Mirror, actor_indices: dict[int, int], limitations: Limitations) -> Actor:
    unsupported_features = {
        "blend other than Mix": mirror.blend != "MIX",
        "refraction": mirror.refraction,
        "distortion": mirror.distortion and mirror.distortion_source != "SURFACE",
        "fading with distance": mirror.fade,
        "way to leave out the sky": not mirror.reflects_sky,
    }
    for feature in filter(unsupported_features.get, unsupported_features):
        limitations.add_entry(f"A planar reflection has no {feature}", mirror.name)
    matrix = np.eye(4)
    width, height = np.divide(mirror.size, _PLANE_SIZE)
    axes = (
        np.multiply(mirror.tangent, width),
        mirror.normal,
        np.cross(mirror.tangent, mirror.normal) * height,
    )
    matrix[:3] = np.transpose([*axes, mirror.center])
    properties = {
        "show_preview_plane": False,
        "screen_percentage": 100,
        "prefilter_roughness": min(mirror.blur, 0.04),
        "distance_from_plane_fadeout_start": _PLANE_FADE_START,
        "distance_from_plane_fadeout_end": _PLANE_FADE_END,
        "hidden_actors": [
            encode_actor(actor_indices[node]) for node in mirror.excluded_nodes if node in actor_indices
        ],
    }
    return Actor(
        "PlanarReflection",
        mirror.name,
        "Reflections",
        Transform.from_gltf(matrix),
        component_class="PlanarReflectionComponent",
        component_properties=properties,
        mobility="MOVABLE",
        parent=actor_indices.get(mirror.node),
    )
