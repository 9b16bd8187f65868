"""Copies of materials as exporters need them: no effects, a Principled BSDF, and Rec.709 colors."""

from collections.abc import Sequence

import bpy
import numpy as np

from ...shaders.graph.analysis import iter_upstream_nodes
from ...shaders.graph.builder import (
    get_or_create_node_tree,
    iter_nested_nodes,
    uses_nodes,
)
from ..blender.cleanup import CleanupStack
from ..blender.color_management import convert_to_rec709, has_rec709_primaries
from ..materials.effects import remove_layers
from .datablocks import ScratchDatablocks
from .surface import BASE_COLOR, connect_principled, find_principled_node, read_surface_inputs

#: With one of these, the glTF exporter reads the material as PBR or as unlit.
_RECOGNIZED_NODES = {"BSDF_PRINCIPLED", "BACKGROUND"}


def create_export_materials(
    cleanup: CleanupStack, datablocks: ScratchDatablocks, sources: Sequence[bpy.types.Material | None]
) -> dict[bpy.types.Material | None, bpy.types.Material]:
    """Map each source to its copy, and None to Blender's default gray: glTF's default is a metal."""
    copies, previous_groups = {}, set(bpy.data.node_groups)
    for source in sources:
        if source:
            material = datablocks.add(source.copy(), source.name)
            material.animation_data_clear()
        else:
            get_or_create_node_tree(material := datablocks.add(bpy.data.materials.new("Default")))
        if uses_nodes(material):
            remove_layers(material)
            material.node_tree.animation_data_clear()
            _convert_to_principled(material)
        datablocks.remove_internal_properties(material)
        copies[source] = material
    for group in set(bpy.data.node_groups) - previous_groups:  # Copies that expose an inner socket.
        datablocks.add(group)
    if not has_rec709_primaries():
        _convert_colors(cleanup, list(copies.values()))
    return copies


def convert_color_attributes(mesh: bpy.types.Mesh) -> None:
    """Convert the vertex colors of `mesh` to Rec.709, in place."""
    for attribute in () if has_rec709_primaries() else mesh.color_attributes:
        colors = np.empty((len(attribute.data), 4), np.float32)
        attribute.data.foreach_get("color", colors.ravel())
        colors[:, :3] = convert_to_rec709(colors[:, :3]).clip(min=0)
        attribute.data.foreach_set("color", colors.ravel())


def _convert_to_principled(material: bpy.types.Material) -> None:
    """Replace other shaders, which exporters write as a white metal, by a Principled BSDF."""
    output = material.node_tree.get_output_node("CYCLES")
    if not (output and (surface := output.inputs["Surface"]).is_linked) or find_principled_node(surface):
        return
    sources = list(iter_upstream_nodes(surface))
    nested = [
        node for source in sources if source.type == "GROUP" for node in iter_nested_nodes(source.node_tree)
    ]
    node_types = {source.type for source in (*sources, *nested)}
    inputs = read_surface_inputs(surface)
    # An emission that is mixed by Light Path is the glTF exporter's pattern for an unlit material.
    is_unlit = not inputs[BASE_COLOR] and ("LIGHT_PATH" in node_types or "EMISSION" not in node_types)
    if not (is_unlit or node_types & _RECOGNIZED_NODES):
        connect_principled(material, surface, inputs)


def _convert_colors(cleanup: CleanupStack, materials: Sequence[bpy.types.Material]) -> None:
    """Convert constant colors. Node groups are shared with the originals, so `cleanup` restores them."""
    nodes = {shader_node for material in materials for shader_node in iter_nested_nodes(material.node_tree)}
    sockets = (
        socket
        for shader_node in nodes
        for socket in (shader_node.outputs if shader_node.type == "RGB" else shader_node.inputs)
    )
    colors = [(socket, "default_value") for socket in sockets if socket.type == "RGBA"]
    for owner, name in (*colors, *((material, "diffuse_color") for material in materials)):
        *rgb, alpha = getattr(owner, name)
        if len(set(rgb)) > 1:
            cleanup.override_attributes(
                owner, **{name: (*convert_to_rec709(np.array(rgb)).clip(min=0), alpha)}
            )
