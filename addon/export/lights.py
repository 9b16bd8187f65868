"""Convert Blender's lights to the punctual lights that model formats support."""

from math import cos

import bpy
import numpy as np
from mathutils import Matrix

from ...shaders.graph.analysis import read_surface
from ...shaders.graph.builder import find_cycles_output
from ...shaders.graph.evaluation import evaluate_constant
from ..blender.color_management import convert_to_rec709


def compute_light_power(light: bpy.types.Light, matrix: Matrix) -> np.ndarray:
    """Return the Rec.709 product of the color, the energy and every other factor of `light`."""
    power = np.array(light.color) * light.energy * _get_gain(light, matrix) * _read_node_gain(light)
    return convert_to_rec709(power).clip(min=0)


def create_export_light(source: bpy.types.Light, matrix: Matrix, meters_per_unit: float) -> bpy.types.Light:
    """Return a sun, point or spot light whose Rec.709 `color` and `energy` match the emission of `source`.

    Its energy applies to distances in meters.
    """
    power = compute_light_power(source, matrix)
    light = bpy.data.lights.new(source.name, "SPOT" if source.type == "AREA" else source.type)
    if source.type == "AREA":
        # An area light's intensity is P / π on its axis, and a spot light's is P / 4π. With a full blend,
        # the falloff averages 1/2 over the cone, as a cosine does over the hemisphere.
        light.spot_size, light.spot_blend = source.spread, 1.0
        power *= 4 / (1 - cos(light.spot_size / 2))
    elif source.type == "SPOT":
        light.spot_size, light.spot_blend = source.spot_size, source.spot_blend
    if source.type != "SUN":
        power *= meters_per_unit**2
        light.use_custom_distance = source.use_custom_distance
        light.cutoff_distance = source.cutoff_distance * meters_per_unit
    light.energy, light.color = power.max(), power / (power.max() or 1)
    light.use_shadow = source.use_shadow
    return light


def _get_gain(light: bpy.types.Light, matrix: Matrix) -> np.ndarray:
    """Return the RGB factor of exposure, temperature and size, which lights have from Blender 4.5."""
    gain = np.full(3, 2.0 ** getattr(light, "exposure", 0))
    if getattr(light, "use_temperature", False):
        gain *= light.temperature_color
    return gain if getattr(light, "normalize", True) else gain * light.area(matrix_world=matrix)


def _read_node_gain(light: bpy.types.Light) -> np.ndarray:
    output = find_cycles_output(light)
    return evaluate_constant(read_surface(output.inputs[0]).emission if output else None, texture_value=1)
