"""Height fog and fog volumes, as Unreal's own actors."""

import math
from itertools import product

import numpy as np

from ...description import Fog, FogVolume
from .plan import Actor, encode_color, encode_struct
from .space import CENTIMETERS_PER_METER, Transform, convert_position, to_array

#: The distance at which height fog takes the sky to be, in meters.
SKY_RADIUS = 100_000.0
#: Of a Local Fog Volume at scale 1, in meters.
_BASE_RADIUS = 5.0
_MAX_SPHERES_PER_AXIS = 4
#: Unreal multiplies the opacities of a radial and a height term. This one is opaque up to the rim.
_RADIAL_EXTINCTION = 100.0


def create_height_fog_actor(fog: Fog) -> Actor:
    cutoff_distance = fog.cutoff_distance or (0 if fog.affects_sky else SKY_RADIUS / 2)
    properties = {
        "fog_density": fog.density,
        "fog_height_falloff": fog.height_falloff,
        "fog_inscattering_luminance": encode_color(fog.color),
        "fog_max_opacity": fog.max_opacity,
        "start_distance": fog.start * CENTIMETERS_PER_METER,
        "fog_cutoff_distance": cutoff_distance * CENTIMETERS_PER_METER,
        "second_fog_data": encode_struct(
            "ExponentialHeightFogData",
            fog_density=fog.second_density,
            fog_height_falloff=fog.second_height_falloff,
            fog_height_offset=fog.second_height_offset * CENTIMETERS_PER_METER,
        ),
        "directional_inscattering_luminance": encode_color(fog.directional_color),
        "directional_inscattering_exponent": fog.directional_exponent,
        "directional_inscattering_start_distance": fog.directional_start * CENTIMETERS_PER_METER,
    }
    return Actor(
        "ExponentialHeightFog",
        "Height Fog",
        "Environment",
        Transform(convert_position((0, fog.height, 0))),
        component_class="ExponentialHeightFogComponent",
        component_properties=properties,
    )


def create_fog_volume_actors(volume: FogVolume) -> list[Actor]:
    """A Local Fog Volume is a sphere, so a long or flat volume becomes a grid of equal total volume."""
    matrix = to_array(volume.matrix)
    extents = np.maximum(np.linalg.norm(matrix[:3, :3], axis=0), 1e-6)
    counts = np.minimum(np.round(extents / extents.min()), _MAX_SPHERES_PER_AXIS).astype(int)
    volume_ratio = 1 if volume.shape == "SPHERE" else 6 / math.pi
    radius = float(np.cbrt(volume_ratio * (extents / counts).prod()))
    actors = []
    for cell in product(*map(range, counts)):
        center = (matrix @ (*((2 * np.array(cell) + 1) / counts - 1), 1))[:3]
        halvings = volume.height_falloff * max(center[1] - volume.base_height, 0)
        properties = {
            "radial_fog_extinction": _RADIAL_EXTINCTION,
            "height_fog_extinction": float(volume.density * 2**-halvings),
            # In hundredths of the exponent for each radius of height. 1 is the minimum.
            "height_fog_falloff": max(100 * math.log(2) * volume.height_falloff * radius, 1.0),
            "fog_albedo": encode_color(np.multiply(volume.color, volume.lit).tolist()),
            "fog_emissive": encode_color(np.multiply(volume.color, 1 - volume.lit).tolist()),
            "fog_phase_g": max(volume.anisotropy, 0.0),
        }
        transform = Transform(convert_position(center), scale=(radius / _BASE_RADIUS,) * 3)
        actors.append(
            Actor(
                "LocalFogVolume",
                volume.name,
                "Environment",
                transform,
                component_class="LocalFogVolumeComponent",
                component_properties=properties,
            )
        )
    return actors
