"""Light nodes. A baked light is Static: Godot applies it only to meshes without a lightmap."""

from collections.abc import Sequence
from math import cos, degrees, isclose, pi, sqrt

import numpy as np

from ...description import Light
from .builder import SceneBuilder
from .colors import pack_color
from .meshes import LIGHTMAPPED_LAYER
from .model import to_matrix
from .text_format import Properties, pack_numbers

_BAKE_MODES = {"MOVABLE": 0, "STATIC": 1, "STATIONARY": 2}
_NODE_TYPES = {
    "SUN": "DirectionalLight3D",
    "POINT": "OmniLight3D",
    "SPOT": "SpotLight3D",
    "AREA": "AreaLight3D",
}
_MAX_SUN_COUNT = _MAX_HIGHLIGHT_COUNT = 8
_HIGHLIGHT_GAIN = 1024
#: The exposed irradiance at which a light's range ends.
_MIN_IRRADIANCE = 0.001
#: Godot fades a light by (1 − (distance ÷ range)⁴)², which is 2.5% at a third of the range.
_RANGE_PER_DISTANCE = 3
_MAX_SHADOW_DISTANCE = 300.0
#: Godot's spot lights cast no shadow from 90°.
_MAX_SPOT_DEGREES = 89.0
_LIGHT_ONLY_SKY_MODE = 1


def add_lights(builder: SceneBuilder) -> None:
    lights = builder.level.lights
    suns = [light for light in lights if light.type == "SUN"]
    for light in suns[_MAX_SUN_COUNT:]:
        builder.report_limitation(f"Godot draws at most {_MAX_SUN_COUNT} suns", light.name)
    highlighted_nodes = _select_highlighted_nodes(lights, _MAX_SUN_COUNT - len(suns))
    for light in lights:
        mobility = "STATIC" if light.is_baked else "MOVABLE" if light.mobility == "MOVABLE" else "STATIONARY"
        properties: Properties = {
            "light_color": pack_color(light.color),
            "light_energy": light.intensity / pi,
            "light_bake_mode": _BAKE_MODES[mobility],
            "shadow_enabled": light.casts_shadow,
        }
        properties |= _get_type_properties(builder, light)
        type_name = _NODE_TYPES[light.type]
        path = builder.attach_node(light.node, "Light", type_name, to_matrix(light.matrix), properties)
        if light.node in highlighted_nodes:
            builder.scene.add_node(
                path, "Highlights", type_name, properties | _get_highlight_properties(builder, light)
            )
        elif light.is_baked:
            builder.report_limitation(
                "These Static lights give no highlights on lightmapped surfaces", light.name
            )


def _select_highlighted_nodes(lights: Sequence[Light], free_sun_count: int) -> set[int]:
    """Each needs a shadow map, so return the nodes of only the strongest baked lights, suns first."""
    baked = sorted((light for light in lights if light.is_baked), key=lambda light: -light.intensity)
    suns = [light for light in baked if light.type == "SUN"][: max(free_sun_count, 0)]
    return {
        light.node
        for light in [*suns, *(light for light in baked if light.type != "SUN")][:_MAX_HIGHLIGHT_COUNT]
    }


def _get_highlight_properties(builder: SceneBuilder, light: Light) -> Properties:
    """Godot has no light without a diffuse term, but it scales the specular term separately."""
    return {
        "light_energy": light.intensity / pi / _HIGHLIGHT_GAIN,
        "light_specular": (1.0 if light.type == "SUN" else 0.5) * _HIGHLIGHT_GAIN,
        "light_bake_mode": _BAKE_MODES["MOVABLE"],
        "light_cull_mask": LIGHTMAPPED_LAYER,
        "script": builder.scene.add_external_resource("Script", builder.copy_runtime_files("highlights.gd")),
    }


def _get_type_properties(builder: SceneBuilder, light: Light) -> Properties:
    if light.type == "SUN":
        return {
            "light_angular_distance": degrees(2 * light.radius),
            "directional_shadow_max_distance": min(
                _measure_reach(builder, builder.level.camera.matrix), _MAX_SHADOW_DISTANCE
            ),
            "directional_shadow_fade_start": 1.0,
            "sky_mode": _LIGHT_ONLY_SKY_MODE,
        }
    prefix = {"POINT": "omni", "SPOT": "spot", "AREA": "area"}[light.type]
    visible_distance = sqrt(abs(light.intensity) * 2**builder.level.display.exposure / _MIN_IRRADIANCE)
    default_range = min(visible_distance, _RANGE_PER_DISTANCE * _measure_reach(builder, light.matrix))
    properties: Properties = {
        f"{prefix}_range": float(light.range or default_range),
        f"{prefix}_attenuation": 2.0,
    }
    if light.type == "AREA":
        if light.is_ellipse or not isclose(light.outer_angle, pi / 2, rel_tol=0.01):
            builder.report_limitation("Godot's area lights are rectangles with a spread of 180°", light.name)
        side_scale = sqrt(pi / 4) if light.is_ellipse else 1.0
        return properties | {"area_size": pack_numbers("Vector2", np.multiply(light.size, side_scale))}
    properties["light_size"] = float(light.radius)
    if light.type == "SPOT":
        # With x = (1 − cos θ) ÷ (1 − cos outer), the factor is 1 − x^(1 ÷ attenuation). Match the flux.
        mean_factor = (1 + (1 - cos(light.inner_angle)) / max(1 - cos(light.outer_angle), 1e-9)) / 2
        properties["spot_angle"] = min(degrees(light.outer_angle), _MAX_SPOT_DEGREES)
        properties["spot_angle_attenuation"] = max(1 / mean_factor - 1, 0.01)
    return properties


def _measure_reach(builder: SceneBuilder, matrix: tuple[float, ...]) -> float:
    """Return the distance from `matrix` to the level's farthest corner, or the level's diameter if more."""
    bounds = builder.level.bounds
    offsets = np.abs(np.subtract([bounds.minimum, bounds.maximum], to_matrix(matrix)[:3, 3])).max(axis=0)
    return max(float(np.linalg.norm(offsets)), builder.level_diameter)
