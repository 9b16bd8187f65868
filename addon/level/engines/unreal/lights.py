"""Lights in Unreal's units. At an exposure of 0, one lux there is an irradiance of 1 in Blender."""

import math

import numpy as np

from ....texture.color import encode_srgb_bytes
from ...description import Level, Light
from .plan import Actor, Limitations, Value, encode_enum, encode_struct
from .space import CENTIMETERS_PER_METER, Transform

_CLASSES = {"SUN": "DirectionalLight", "POINT": "PointLight", "SPOT": "SpotLight", "AREA": "RectLight"}
_MAX_CONE_DEGREES = 80.0
#: A light without a range ends where its irradiance is this low.
_CUTOFF_IRRADIANCE = 1e-3


def create_light_actor(
    light: Light, level: Level, parent: int | None, limitations: Limitations, *, unreal_bake: bool
) -> Actor:
    """A light whose direct light is in the atlases is placed, but switched off."""
    level_size = max(math.dist(level.bounds.minimum, level.bounds.maximum), 1.0)
    encoded_color = encode_srgb_bytes(np.array([[[*light.color, 1]]], np.float32))[0, 0].tolist()
    properties: dict[str, Value] = {}
    if light.type == "SUN":
        properties["light_source_angle"] = 2 * math.degrees(light.radius)
        if not unreal_bake:
            properties["dynamic_shadow_distance_stationary_light"] = level_size * CENTIMETERS_PER_METER
    else:
        reach = level_size + math.dist(light.matrix[12:15], level.bounds.minimum)
        radius = light.range or min(math.sqrt(abs(light.intensity) / _CUTOFF_IRRADIANCE), 3 * reach)
        properties["intensity_units"] = encode_enum("LightUnits", "CANDELAS")
        properties["attenuation_radius"] = radius * CENTIMETERS_PER_METER
    if light.type == "AREA":
        properties["source_width"], properties["source_height"] = (
            extent * CENTIMETERS_PER_METER for extent in light.size
        )
        if light.is_ellipse or light.outer_angle < math.radians(89):
            limitations.add_entry("Area lights are rectangles with full spread", light.name)
    elif light.type != "SUN":
        properties["source_radius"] = light.radius * CENTIMETERS_PER_METER
    if light.type == "SPOT":
        for name, angle in (("outer_cone_angle", light.outer_angle), ("inner_cone_angle", light.inner_angle)):
            properties[name] = min(math.degrees(angle), _MAX_CONE_DEGREES)
        if math.degrees(light.outer_angle) > _MAX_CONE_DEGREES:
            limitations.add_entry(f"Spot lights are at most {2 * _MAX_CONE_DEGREES:g}° wide", light.name)
    if light.is_baked:
        limitations.add_entry(
            "These lights make no highlights, unless you set them to Stationary", light.name
        )
    if light.intensity < 0:
        limitations.add_entry("Lights of negative strength give no live light", light.name)
    properties |= {
        "intensity": max(light.intensity, 0.0),
        "light_color": encode_struct("Color", **dict(zip("rgba", encoded_color, strict=True))),
        "cast_shadows": light.casts_shadow,
        "affects_world": not light.is_baked,
    }
    # A static light shines only through Unreal's own bake.
    needs_live_light = light.mobility == "STATIC" and not (unreal_bake or light.is_baked)
    return Actor(
        _CLASSES[light.type],
        light.name,
        "Lights",
        Transform.from_view(light.matrix),
        component_class=f"{_CLASSES[light.type]}Component",
        component_properties=properties,
        mobility="STATIONARY" if needs_live_light else light.mobility,
        parent=parent,
    )
