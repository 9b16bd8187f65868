"""An effect is one group node (a layer) between a material's base shader and its Material Output.

A layer's first input is the upstream shader, and its first output is the resulting shader.
"""

from collections.abc import Collection

import bpy

from .builder import Node, add_group_node, add_node
from .drivers import remove_nodes
from .roles import Role, get_role

BAKED_VIEW, LIGHTING_VIEW = Role.LIGHTMAP, Role.LIGHTING_VIEW
#: The roles of layer groups, from the base shader to the output, regardless of the order of addition.
LAYER_ORDER = (
    BAKED_VIEW,
    Role.SKYBOX,
    Role.PHONG,
    Role.CHROME,
    Role.MIRROR,
    Role.BLEND,
    Role.FOG,
    LIGHTING_VIEW,
    Role.VIEW_CULLING,
    Role.VIEW_SKY,
)
#: Custom property of a helper node: the role of its layer, or `_EXPORT_OUTPUT`.
HELPER_KEY = "cubelight_helper"
_EXPORT_OUTPUT = "export"
_LAYER_WIDTH = 200


def get_layer_role(tree_node: bpy.types.Node) -> str | None:
    """Return the role of a layer node, and None for any other node."""
    role = get_role(tree_node.node_tree) if tree_node.type == "GROUP" else None
    return role if role in LAYER_ORDER else None


def is_effect_node(tree_node: bpy.types.Node) -> bool:
    """Return whether an effect added this node, as opposed to the user."""
    return HELPER_KEY in tree_node or bool(get_role(tree_node) or get_layer_role(tree_node))


def is_export_output(tree_node: bpy.types.Node) -> bool:
    return tree_node.get(HELPER_KEY) == _EXPORT_OUTPUT


def get_layers(tree: bpy.types.NodeTree, role: Role) -> list[bpy.types.Node]:
    return [node for node in tree.nodes if node.type == "GROUP" and get_role(node.node_tree) == role]


def is_backface_culled(material: bpy.types.Material) -> bool:
    """Return the user's `use_backface_culling`, which a view can replace by a layer."""
    tree = material.node_tree
    return material.use_backface_culling or bool(tree and get_layers(tree, Role.VIEW_CULLING))


def get_active_outputs(tree: bpy.types.NodeTree) -> list[bpy.types.Node]:
    """Return one output node, or two where Cycles and EEVEE each have their own."""
    outputs = (tree.get_output_node(target) for target in ("CYCLES", "EEVEE"))
    return list(dict.fromkeys(output for output in outputs if output))


def find_layer_target(output: bpy.types.Node, role: Role) -> bpy.types.NodeSocket:
    """Return the input upstream of `output` to which a layer of `role` is, or would be, linked."""
    return skip_layers(output.inputs["Surface"], LAYER_ORDER[LAYER_ORDER.index(role) + 1 :])


def get_base_shader_input(output: bpy.types.Node) -> bpy.types.NodeSocket:
    """Return the input upstream of `output` to which the base shader is linked."""
    return skip_layers(output.inputs["Surface"], LAYER_ORDER)


def find_shader_source(
    target: bpy.types.NodeSocket, skipped_roles: Collection[Role] = LAYER_ORDER
) -> bpy.types.NodeSocket | None:
    """Return the output that would be linked to `target` without the layers of `skipped_roles`."""
    return _find_source(skip_layers(target, skipped_roles))


def create_layer_node(tree: bpy.types.NodeTree, group: bpy.types.NodeTree) -> Node:
    layer = add_group_node(tree, group)
    layer.node.select, layer.node.width = False, _LAYER_WIDTH
    return layer


def add_layer(tree: bpy.types.NodeTree, group: bpy.types.NodeTree) -> list[Node]:
    """Insert `group` upstream of each active output that lacks its role. Return the new nodes."""
    role, added = group["cubelight_role"], []
    for output in get_active_outputs(tree):
        target = find_layer_target(output, role)
        if (source := _find_source(target)) and get_layer_role(source.node) == role:
            continue
        layer = create_layer_node(tree, group)
        layer.node.location = (output.location.x, output.location.y - _LAYER_WIDTH)
        insert_layer(layer.node, output)
        added.append(layer)
    return added


def find_single_output(tree: bpy.types.NodeTree) -> bpy.types.Node | None:
    """Return the output of `tree` if it is the only active one and its Surface input is linked."""
    outputs = get_active_outputs(tree)
    return outputs[0] if len(outputs) == 1 and _find_source(outputs[0].inputs["Surface"]) else None


def insert_layer(layer: bpy.types.Node, output: bpy.types.Node) -> None:
    """Link the unlinked `layer` upstream of `output`, at its position in `LAYER_ORDER`."""
    target = find_layer_target(output, layer.node_tree["cubelight_role"])
    layer.inputs[0].show_expanded = True  # The Material tab then lists the upstream shader's inputs.
    if source := _find_source(target):
        layer.id_data.links.new(source, layer.inputs[0])
    layer.id_data.links.new(layer.outputs[0], target)


def remove_layer(tree: bpy.types.NodeTree, role: Role) -> None:
    """Remove the layers of `role` with their drivers, and link each one's source to its targets."""
    for layer in get_layers(tree, role):
        _unlink_layer(layer)
        remove_nodes(tree, [layer])


def restack_layers(tree: bpy.types.NodeTree) -> None:
    """Relink the layers that are disconnected from every output, as after linking a BSDF to Surface.

    A layer connected to an output through the user's nodes is not moved. Writes only what differs.
    """
    layer_nodes = [tree_node for tree_node in tree.nodes if get_layer_role(tree_node)]
    if not layer_nodes:
        return
    _deactivate_export_outputs(tree)
    chains = {output: _collect_chain(output) for output in get_active_outputs(tree)}
    unchained = [layer for layer in layer_nodes if not any(layer in chain for chain in chains.values())]
    connected = _collect_upstream(tree, list(chains)) if unchained else set()
    detached = [layer for layer in unchained if layer not in connected]
    for output, chain in chains.items():
        by_role = {get_layer_role(layer): layer for layer in (*detached, *chain)}
        expected = [by_role[role] for role in reversed(LAYER_ORDER) if role in by_role]
        if expected == chain or not output.inputs["Surface"].is_linked:
            continue
        source, target = find_shader_source(output.inputs["Surface"]), output.inputs["Surface"]
        for layer in expected:
            for link in layer.inputs[0].links:
                tree.links.remove(link)
        for layer in expected:
            tree.links.new(layer.outputs[0], target)
            target = layer.inputs[0]
        if source:
            tree.links.new(source, target)
        detached = [layer for layer in detached if layer not in expected]


def update_export_output(tree: bpy.types.NodeTree) -> None:
    """Keep an inactive second output linked to the Principled BSDF while layers are downstream of it.

    The FBX and OBJ exporters have no hooks, and read only a BSDF that is linked to an output.
    """
    if not is_export_output_current(tree):
        shader = find_layered_principled(tree)
        remove_nodes(tree, list(filter(is_export_output, tree.nodes)))
        if shader:
            add_export_output(shader)


def is_export_output_current(tree: bpy.types.NodeTree) -> bool:
    sources = [_find_source(output.inputs[0]) for output in filter(is_export_output, tree.nodes)]
    shader = find_layered_principled(tree)
    return sources == ([shader] if shader else [])


def find_layered_principled(tree: bpy.types.NodeTree) -> bpy.types.NodeSocket | None:
    for output in get_active_outputs(tree):
        target = get_base_shader_input(output)
        if (
            target.node != output
            and (source := _find_source(target))
            and source.node.type == "BSDF_PRINCIPLED"
        ):
            return source
    return None


def add_export_output(shader: bpy.types.NodeSocket) -> None:
    export_output = add_node(
        shader.id_data, "OutputMaterial", label="For FBX and OBJ", hide=True, select=False
    ).node
    export_output[HELPER_KEY] = _EXPORT_OUTPUT
    shader.id_data.links.new(shader, export_output.inputs[0])


def _deactivate_export_outputs(tree: bpy.types.NodeTree) -> None:
    """Blender activates an output when it is clicked, or when the active one is deleted."""
    for export_output in filter(is_export_output, get_active_outputs(tree)):
        user_outputs = [
            tree_node
            for tree_node in tree.nodes
            if tree_node.type == "OUTPUT_MATERIAL"
            and tree_node.target == "ALL"
            and tree_node != export_output
        ]
        if user_outputs:
            max(user_outputs, key=lambda output: len(_collect_chain(output))).is_active_output = True
        elif len(get_active_outputs(tree)) == 1:
            del export_output[HELPER_KEY]
            export_output.label, export_output.hide = "", False


def _collect_chain(output: bpy.types.Node) -> list[bpy.types.Node]:
    """Return the consecutive layers upstream of `output`, outermost first."""
    chain: list[bpy.types.Node] = []
    target = output.inputs["Surface"]
    while (source := _find_source(target)) and get_layer_role(source.node) and source.node not in chain:
        chain.append(source.node)
        target = source.node.inputs[0]
    return chain


def _collect_upstream(tree: bpy.types.NodeTree, outputs: list[bpy.types.Node]) -> set[bpy.types.Node]:
    edges = [(link.from_node, link.to_node) for link in tree.links]
    visited, frontier = set(outputs), set(outputs)
    while frontier := {source for source, target in edges if target in frontier} - visited:
        visited |= frontier
    return visited


def skip_layers(target: bpy.types.NodeSocket, roles: Collection[Role] = LAYER_ORDER) -> bpy.types.NodeSocket:
    """Return the input upstream of the layers of `roles` that are linked to `target`, or else `target`."""
    visited = set()  # The user can link layers into a cycle.
    while (source := _find_source(target)) and get_layer_role(source.node) in roles and source not in visited:
        visited.add(source)
        target = source.node.inputs[0]
    return target


def _unlink_layer(layer: bpy.types.Node) -> None:
    if source := _find_source(layer.inputs[0]):
        for target in [link.to_socket for link in layer.outputs[0].links]:
            layer.id_data.links.new(source, target)


def _find_source(target: bpy.types.NodeSocket) -> bpy.types.NodeSocket | None:
    # `is_linked` is stale in a batch of edits, and `NodeSocket.links` is several times slower.
    return next((link.from_socket for link in target.id_data.links if link.to_socket == target), None)
