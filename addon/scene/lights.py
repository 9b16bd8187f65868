"""What lights, materials and worlds emit, and whether a material transmits light."""

from math import cos

import bpy

from ...shaders.graph.analysis import MaterialOutputs, read_surface
from ...shaders.graph.builder import find_cycles_output, iter_nested_nodes, uses_nodes
from ...shaders.graph.layers import get_base_shader_input
from ...shaders.graph.roles import get_role

#: The color and strength inputs by node type.
_EMISSION_INPUTS = {
    "EMISSION": ("Color", "Strength"),
    "BACKGROUND": ("Color", "Strength"),
    "BSDF_PRINCIPLED": ("Emission Color", "Emission Strength"),
    "PRINCIPLED_VOLUME": ("Emission Color", "Emission Strength"),
}


def is_emissive(datablock: bpy.types.Light | bpy.types.Material | bpy.types.World) -> bool:
    if isinstance(datablock, bpy.types.Light):
        return datablock.energy > 0 and any(datablock.color)
    nodes = list_connected_nodes(datablock)
    if isinstance(datablock, bpy.types.World):
        if not uses_nodes(datablock):
            return any(datablock.color)
        if not any(node.type in _EMISSION_INPUTS for node in nodes):
            return bool(nodes)  # A color that is linked directly to the output emits too.
        return any(map(_is_emissive_node, nodes))
    # The emission of effects such as fog is visible to camera rays only.
    return any(_is_emissive_node(node) and not get_role(node.id_data) for node in nodes)


def has_negative_emission(datablock: bpy.types.Light | bpy.types.Material) -> bool:
    """Return whether `datablock` removes light, by its power or by the constant strength of a shader."""
    if isinstance(datablock, bpy.types.Light) and datablock.energy < 0:
        return True
    emitters = (node for node in list_connected_nodes(datablock) if node.type in _EMISSION_INPUTS)
    strengths = (node.inputs[_EMISSION_INPUTS[node.type][1]] for node in emitters)
    return any(not strength.is_linked and strength.default_value < 0 for strength in strengths)


def is_transmissive(material: bpy.types.Material) -> bool:
    """Return whether light may pass through some part of a surface with `material`."""
    return any(map(_is_transmissive_node, list_connected_nodes(material)))


def _is_transmissive_node(node: bpy.types.Node) -> bool:
    if node.type != "BSDF_PRINCIPLED":
        return node.type in ("BSDF_TRANSPARENT", "BSDF_TRANSLUCENT", "BSDF_GLASS", "BSDF_REFRACTION")
    alpha, transmission = node.inputs["Alpha"], node.inputs["Transmission Weight"]
    return (
        alpha.is_linked or transmission.is_linked or alpha.default_value < 1 or transmission.default_value > 0
    )


def get_area_size(light: bpy.types.AreaLight) -> tuple[float, float]:
    return light.size, light.size_y if light.shape in ("RECTANGLE", "ELLIPSE") else light.size


def get_spot_cosines(light: bpy.types.SpotLight) -> tuple[float, float]:
    """Return the cosines to the axis at which the intensity starts to rise, and at which it is full."""
    outer = cos(light.spot_size / 2)
    return outer, outer + (1 - outer) * light.spot_blend


def has_volume(owner: bpy.types.Material | bpy.types.World) -> bool:
    output = find_cycles_output(owner)
    return bool(output and output.inputs["Volume"].is_linked)


def read_base_surface(material: bpy.types.Material) -> MaterialOutputs | None:
    """Analyze the shader of `material` without its effects. Return None if it has no output."""
    output = find_cycles_output(material)
    return read_surface(get_base_shader_input(output)) if output else None


def list_connected_nodes(
    owner: bpy.types.Light | bpy.types.Material | bpy.types.World,
) -> list[bpy.types.Node]:
    """Return the unmuted nodes of `owner` and of its groups that have a linked output."""
    nodes = iter_nested_nodes(owner.node_tree) if uses_nodes(owner) else ()
    return [node for node in nodes if not node.mute and any(output.is_linked for output in node.outputs)]


def _is_emissive_node(node: bpy.types.Node) -> bool:
    if node.type not in _EMISSION_INPUTS:
        return False
    color, strength = (node.inputs[name] for name in _EMISSION_INPUTS[node.type])
    return (color.is_linked or any(color.default_value[:3])) and (
        strength.is_linked or strength.default_value > 0
    )
