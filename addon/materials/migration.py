"""Schema 1 to 2: one restore record, an inactive output instead of a muted link, and the layout."""

import bpy

from ...shaders.graph.layers import get_layer_role, get_layers, update_export_output
from ...shaders.graph.roles import Role
from ..blender.migrations import OutdatedData
from . import slots
from .layout import arrange_layers
from .overrides import Setting, get_setting, is_setting_available, record_override

_EMISSION_SAMPLING = "cycles.emission_sampling"


def migrate_materials(data: OutdatedData) -> None:
    for owner in (*data.datablocks, *data.users):
        if isinstance(owner, bpy.types.Material) and owner.node_tree and slots.is_editable(owner):
            _convert_restore_records(owner)
            _remove_muted_shader_links(owner.node_tree)
            for layer in filter(get_layer_role, owner.node_tree.nodes):
                layer.inputs[0].show_expanded = True
            update_export_output(owner.node_tree)
            arrange_layers(owner.node_tree)


def _convert_restore_records(material: bpy.types.Material) -> None:
    originals: dict[str, Setting] = {}
    if before_blend := material.get("cubelight_before_blend"):
        originals["surface_render_method"], originals[_EMISSION_SAMPLING] = before_blend
        del material["cubelight_before_blend"]
    for path, value in dict(material.pop("cubelight_mirror_replaced", {})).items():
        originals.setdefault(path, value)
    if Role.CHROME in slots.get_effect_roles(material) and get_layers(material.node_tree, Role.CHROME):
        original = slots.find_original_material(material)
        is_readable = original and is_setting_available(_EMISSION_SAMPLING)
        originals[_EMISSION_SAMPLING] = get_setting(original, _EMISSION_SAMPLING) if is_readable else "AUTO"
    for path, value in originals.items():
        record_override(material, path, value, None if is_setting_available(path) else "NONE")


def _remove_muted_shader_links(tree: bpy.types.NodeTree) -> None:
    for link in list(tree.links):
        is_non_shader_input = link.to_node.type == "OUTPUT_MATERIAL" and link.to_socket.type != "SHADER"
        if is_non_shader_input and link.is_muted and link.from_socket.type == "SHADER":
            tree.links.remove(link)
