"""Build helper nodes that evaluate expressions, and link them to the inputs of a layer.

The user's nodes are not modified. A socket inside a group is read from a group copy with an extra output.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import TypeAlias

import bpy

from .analysis import Expression, Operation, SocketReference, get_matching_socket, read_value
from .builder import Node, Socket, add_group_node, add_node, set_input
from .drivers import add_driver, copy_drivers, remove_nodes
from .layers import HELPER_KEY
from .roles import Role, filter_by_role, set_role
from .tree_digest import hash_description, serialize_expression, serialize_reference, serialize_tree

GROUP_COPY_ROLE = Role.TAPPED_GROUP
_INPUTS_DIGEST_KEY = "cubelight_fed_with"
#: On a node from `prepare_group_node`, until `set_layer_inputs` uses it.
_PREPARED_KEY = "cubelight_prepared"

#: Layer nodes, each with expressions by input name.
LayerExpressions: TypeAlias = Sequence[tuple[bpy.types.Node, Mapping[str, Expression]]]


def set_layer_inputs(owner: bpy.types.ID, role: Role, layer_expressions: LayerExpressions) -> None:
    """Link the inputs of each layer to its expressions. Writes nothing if they are up to date.

    Unused group copies are not removed: freeing one in a handler would crash the next handler.
    """
    if are_layer_inputs_current(layer_expressions):
        return
    tree = owner.node_tree
    remove_helpers(tree, role)
    for layer, expressions in layer_expressions:
        previous_nodes = {node for node in tree.nodes if _PREPARED_KEY not in node}
        for name, expression in expressions.items():
            connect_expression(owner, layer.inputs[name], expression)
        helpers = [node for node in tree.nodes if node not in previous_nodes and _PREPARED_KEY not in node]
        for row, helper in enumerate(helpers):
            helper[HELPER_KEY], helper.hide, helper.select = role, True, False
            helper.location = (layer.location.x - 200, layer.location.y - 40 * row)
        layer[_INPUTS_DIGEST_KEY] = _hash_expressions(expressions)


def are_layer_inputs_current(layer_expressions: LayerExpressions) -> bool:
    return all(
        _is_layer_current(layer, expressions, _hash_expressions(expressions))
        for layer, expressions in layer_expressions
    )


def collect_group_copies(layer_expressions: LayerExpressions) -> list[bpy.types.NodeTree]:
    """Return the group of each group node that `set_layer_inputs` would add. Creates the missing groups."""
    return [
        _get_or_create_group_copy(reference)
        for _, expressions in layer_expressions
        for expression in expressions.values()
        for reference in _iter_references(expression)
        if reference.path and reference.socket.is_output
    ]


def prepare_group_node(tree: bpy.types.NodeTree, group: bpy.types.NodeTree) -> None:
    """Add a group node for the next `set_layer_inputs`: in a batch, it gets its sockets only afterward."""
    add_group_node(tree, group).node[_PREPARED_KEY] = True


def _iter_references(expression: Expression) -> Iterator[SocketReference]:
    if isinstance(expression, SocketReference):
        yield expression
    elif isinstance(expression, Operation):
        for operand in expression.operands:
            yield from _iter_references(operand)


def _hash_expressions(expressions: Mapping[str, Expression]) -> str:
    return hash_description(
        [(name, serialize_expression(expression)) for name, expression in expressions.items()]
    )


def invalidate_layer_inputs(tree: bpy.types.NodeTree) -> None:
    """Force a rebuild of all helper nodes in `tree`, after a change to a driver that they may have copied."""
    for node in tree.nodes:
        node.pop(_INPUTS_DIGEST_KEY, None)


def remove_helpers(tree: bpy.types.NodeTree, role: Role) -> None:
    remove_nodes(tree, [node for node in tree.nodes if node.get(HELPER_KEY) == role])


def connect_expression(owner: bpy.types.ID, target: bpy.types.NodeSocket, expression: Expression) -> None:
    """Set the input `target` in `owner` (a material, world or group) to `expression`."""
    for link in target.links:
        target.id_data.links.remove(link)
    if isinstance(expression, Operation):
        set_input(target, _build_operation(owner, target, expression))
    elif isinstance(expression, SocketReference):
        set_input(target, _resolve_reference(owner, target.id_data, expression))
    elif expression is not None and target.type != "SHADER":
        set_input(target, {"INT": int, "BOOLEAN": bool}.get(target.type, lambda value: value)(expression))


def _is_layer_current(layer: bpy.types.Node, expressions: Mapping[str, Expression], digest: str) -> bool:
    linked = (
        name
        for name, expression in expressions.items()
        if isinstance(expression, SocketReference | Operation)
    )
    return layer.get(_INPUTS_DIGEST_KEY) == digest and all(layer.inputs[name].is_linked for name in linked)


def _build_operation(owner: bpy.types.ID, target: bpy.types.NodeSocket, expression: Operation) -> Socket:
    tree, is_shader = target.id_data, target.type == "SHADER"
    inputs: Sequence[int] = (0, 1)
    if expression.template_node:
        methods = {
            name: getattr(expression.template_node, name) for name in ("distribution", "subsurface_method")
        }
        result, inputs = add_node(tree, "BsdfPrincipled", **methods)[0], range(len(expression.operands))
    elif expression.name == "mix" and is_shader:
        result, inputs = add_node(tree, "MixShader")[0], (1, 2, 0)
    elif expression.name == "mix":
        result, inputs = add_node(tree, "Mix", data_type="VECTOR")[1], (4, 5, 0)
    elif is_shader:
        result = add_node(tree, "AddShader")[0]
    else:
        result = add_node(tree, "VectorMath", operation=expression.name.upper())[0]
    for index, operand in zip(inputs, expression.operands, strict=True):
        connect_expression(owner, result.output.node.inputs[index], operand)
    return result


def _resolve_reference(owner: bpy.types.ID, tree: bpy.types.NodeTree, reference: SocketReference) -> Socket:
    if not reference.socket.is_output:
        return create_driven_node(owner, tree, reference.socket)
    if not reference.path:
        return Socket(reference.socket)
    group = _get_or_create_group_copy(reference)
    prepared = (Node(node) for node in tree.nodes if _PREPARED_KEY in node and node.node_tree == group)
    group_node = next(prepared, None) or add_group_node(tree, group)
    group_node.node.pop(_PREPARED_KEY, None)
    for original in reference.path[0].inputs:
        connect_expression(owner, get_matching_socket(group_node.node.inputs, original), read_value(original))
    return group_node["Tapped"]


def create_driven_node(
    owner: bpy.types.ID, tree: bpy.types.NodeTree, animated: bpy.types.NodeSocket
) -> Socket:
    """Add a node that outputs the value of the input `animated`."""
    kind = {"VALUE": "Value", "VECTOR": "VectorMath"}.get(animated.type, "RGB")
    driven_output = add_node(tree, kind)[0]
    value = driven_output.output.node.inputs[0] if kind == "VectorMath" else driven_output.output
    set_input(value, animated.default_value)
    if not copy_drivers(animated, value):  # A driver that reads its own tree is a dependency cycle.
        source_tree, path = animated.id_data, animated.path_from_id("default_value")
        add_driver(
            value, *((owner, f"node_tree.{path}") if source_tree.is_embedded_data else (source_tree, path))
        )
    return driven_output


def _get_or_create_group_copy(reference: SocketReference) -> bpy.types.NodeTree:
    """Return a copy of the outermost group of `reference`, with its socket as the output "Tapped"."""
    original = reference.path[0].node_tree
    key = hash_description([serialize_tree(original), serialize_reference(reference)[1:]])
    for copy in filter_by_role(bpy.data.node_groups, GROUP_COPY_ROLE):
        if copy.get("key") == key and not copy.library:
            return copy
    copy = set_role(original.copy(), GROUP_COPY_ROLE)
    copy.name, copy["key"], copy.use_fake_user = f".{original.name} (tapped)", key, False
    if len(reference.path) > 1:
        inner = SocketReference(reference.socket, (copy.nodes[reference.path[1].name], *reference.path[2:]))
    else:
        inner = SocketReference(
            get_matching_socket(copy.nodes[reference.socket.node.name].outputs, reference.socket)
        )
    kind = {"SHADER": "Shader", "RGBA": "Color", "VECTOR": "Vector"}.get(reference.socket.type, "Float")
    copy.interface.new_socket("Tapped", in_out="OUTPUT", socket_type="NodeSocket" + kind)
    for output_node in [node for node in copy.nodes if node.type == "GROUP_OUTPUT"]:
        connect_expression(copy, output_node.inputs["Tapped"], inner)
    return copy
