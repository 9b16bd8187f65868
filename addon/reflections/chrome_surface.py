"""The chrome effect: links each layer to the color texture, alpha and normal map of its material."""

from collections.abc import Iterable, Sequence
from math import isclose

import bpy

from ...shaders.chrome import ROLE
from ...shaders.graph.analysis import Expression, iter_upstream_nodes, read_surface, read_value
from ...shaders.graph.expression_nodes import LayerExpressions
from ...shaders.graph.layers import get_layers
from ..materials.effects import Effect, update_layer_inputs
from ..materials.slots import is_empty_slot_override
from .chrome_values import is_layer_rough
from .frame_blurring import request_blurred_levels
from .lookups import resolve_lookup


def collect_rough_lookups(materials: Iterable[bpy.types.Material]) -> set[bpy.types.NodeTree]:
    """Return the cube lookups that the chrome of `materials` samples with a roughness above 0."""
    chrome_layers = (layer for material in materials for layer in get_layers(material.node_tree, ROLE))
    return set(map(resolve_lookup, {layer.node_tree for layer in chrome_layers if is_layer_rough(layer)}))


def _refresh_layers(materials: Sequence[bpy.types.Material]) -> None:
    update_layer_inputs(ROLE, materials, _read_expressions)
    for lookup in collect_rough_lookups(materials):
        request_blurred_levels(lookup)


def _read_expressions(material: bpy.types.Material) -> LayerExpressions:
    return [(layer, _read_layer_inputs(material, layer)) for layer in get_layers(material.node_tree, ROLE)]


#: Without this setting, Cycles would sample every triangle as a light.
CHROME_EFFECT = Effect(ROLE, _refresh_layers, lambda material: {"cycles.emission_sampling": "NONE"})


def _read_layer_inputs(material: bpy.types.Material, layer: bpy.types.Node) -> dict[str, Expression]:
    base_surface = read_surface(layer.inputs[0])
    color = base_surface.texture
    if is_empty_slot_override(material) and isinstance(color, float) and isclose(color, 0.8, abs_tol=1e-6):
        color = 1.0  # The default material's gray counts as no texture.
    alpha = base_surface.alpha if layer.inputs["Keep Material"].default_value else base_surface.texture_alpha
    shaders = (
        node
        for node in iter_upstream_nodes(layer.inputs[0])
        if any(output.type == "SHADER" for output in node.outputs)
    )
    normals = (node.inputs["Normal"] for node in shaders if "Normal" in node.inputs)
    normal = next((read_value(socket) for socket in normals if socket.is_linked), None)
    return {"Texture": color, "Alpha": alpha, "Normal": normal}
