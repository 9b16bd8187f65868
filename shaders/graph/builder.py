"""A node builder that lets a shader be written as arithmetic on sockets."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any, TypeAlias

import bpy

from .arrange import arrange_nodes
from .roles import Role, filter_by_role, set_role

Value: TypeAlias = "Socket | float | Sequence[float]"


def _create_operator(operation: str, *, swapped: bool = False) -> Callable[["Socket", Value], "Socket"]:
    def apply_operator(self: "Socket", other: Value) -> "Socket":
        return add_math_node(operation, other, self) if swapped else add_math_node(operation, self, other)

    return apply_operator


@dataclass(frozen=True)
class Socket:
    """A node output with arithmetic operators. Colors are vectors; `+` on shaders adds an Add Shader."""

    output: bpy.types.NodeSocket

    __add__, __radd__ = _create_operator("ADD"), _create_operator("ADD", swapped=True)
    __sub__, __rsub__ = _create_operator("SUBTRACT"), _create_operator("SUBTRACT", swapped=True)
    __mul__, __rmul__ = _create_operator("MULTIPLY"), _create_operator("MULTIPLY", swapped=True)
    __truediv__, __rtruediv__ = _create_operator("DIVIDE"), _create_operator("DIVIDE", swapped=True)
    __pow__, __rpow__ = _create_operator("POWER"), _create_operator("POWER", swapped=True)
    __lt__, __gt__ = _create_operator("LESS_THAN"), _create_operator("GREATER_THAN")

    def __neg__(self) -> "Socket":
        return self * -1.0

    def __abs__(self) -> "Socket":
        return add_math_node("ABSOLUTE", self)

    @property
    def tree(self) -> bpy.types.NodeTree:
        return self.output.id_data

    def xyz(self) -> tuple["Socket", "Socket", "Socket"]:
        components = add_node(self.tree, "SeparateXYZ", {0: self})
        return components[0], components[1], components[2]

    def set_label(self, label: str) -> "Socket":
        self.output.node.label = label
        return self


@dataclass(frozen=True)
class Node:
    """A node wrapper whose outputs are accessed by name or index."""

    node: bpy.types.Node

    def __getitem__(self, key: str | int) -> Socket:
        return Socket(self.node.outputs[key])


def add_node(
    tree: bpy.types.NodeTree, kind: str, inputs: Mapping[Any, Any] | None = None, **properties: Any
) -> Node:
    """Add `ShaderNode<kind>` and set its `inputs`, keyed by name or index, to sockets or constants."""
    return add_node_by_idname(tree, "ShaderNode" + kind, inputs, **properties)


def add_node_by_idname(
    tree: bpy.types.NodeTree, bl_idname: str, inputs: Mapping[Any, Any] | None = None, **properties: Any
) -> Node:
    """Add a node of any tree type. `properties` are set first, because they can change its sockets."""
    new_node = tree.nodes.new(bl_idname)
    for name, value in properties.items():
        setattr(new_node, name, value)
    for key, value in (inputs or {}).items():
        set_input(new_node.inputs[key], value)
    return Node(new_node)


def set_input(target: bpy.types.NodeSocket, value: Any) -> None:
    if isinstance(value, Socket):
        target.id_data.links.new(value.output, target)
    elif target.type in ("VECTOR", "RGBA"):
        components = (value,) * 3 if isinstance(value, int | float) else tuple(value)
        target.default_value = (*components, 1.0)[: len(target.default_value)]
    else:
        target.default_value = value


def _get_operand_tree(values: Sequence[Value]) -> bpy.types.NodeTree:
    return next(value.tree for value in values if isinstance(value, Socket))


def _has_socket_type(values: Sequence[Value], *kinds: str) -> bool:
    return any(isinstance(value, Socket) and value.output.type in kinds for value in values)


def _has_vector(values: Sequence[Value]) -> bool:
    return _has_socket_type(values, "VECTOR", "RGBA") or not all(
        isinstance(value, Socket | int | float) for value in values
    )


def add_math_node(operation: str, *operands: Value) -> Socket:
    """Add a Math node, or a Vector Math node if any operand is a vector or color."""
    tree, inputs = _get_operand_tree(operands), dict(enumerate(operands))
    if operation == "ADD" and _has_socket_type(operands, "SHADER"):
        return add_node(tree, "AddShader", inputs)[0]
    if _has_vector(operands):
        is_scalar = operation in ("DOT_PRODUCT", "LENGTH", "DISTANCE")
        return add_node(tree, "VectorMath", inputs, operation=operation)[1 if is_scalar else 0]
    return add_node(tree, "Math", inputs, operation=operation)[0]


def minimum(a: Value, b: Value) -> Socket:
    return add_math_node("MINIMUM", a, b)


def maximum(a: Value, b: Value) -> Socket:
    return add_math_node("MAXIMUM", a, b)


def saturate(value: Socket) -> Socket:
    if _has_vector([value]):
        return minimum(maximum(value, 0.0), 1.0)
    return add_node(value.tree, "Clamp", {0: value})[0]


def dot(a: Value, b: Value) -> Socket:
    return add_math_node("DOT_PRODUCT", a, b)


def length(vector: Socket) -> Socket:
    return add_math_node("LENGTH", vector)


def normalize(vector: Socket) -> Socket:
    return add_math_node("NORMALIZE", vector)


def combine_xyz(x: Value, y: Value, z: Value) -> Socket:
    return add_node(_get_operand_tree([x, y, z]), "CombineXYZ", {0: x, 1: y, 2: z})[0]


def lerp(a: Value, b: Value, factor: Value) -> Socket:
    """Interpolate floats, vectors, colors or shaders from `a` at `factor` 0 to `b` at 1."""
    tree = _get_operand_tree([a, b, factor])
    if _has_socket_type([a, b], "SHADER"):
        return add_node(tree, "MixShader", {0: factor, 1: a, 2: b})[0]
    if _has_vector([a, b]):
        return add_node(tree, "Mix", {0: factor, 4: a, 5: b}, data_type="VECTOR", clamp_factor=False)[1]
    return add_node(tree, "Mix", {0: factor, 2: a, 3: b}, data_type="FLOAT", clamp_factor=False)[0]


def add_emission_node(color: Socket) -> Socket:
    return add_node(color.tree, "Emission", {"Color": color, "Strength": 1.0})[0]


@dataclass(frozen=True)
class Input:
    """An input of a node group. `kind` is Float, Vector, Color, Shader and so on."""

    kind: str
    default: Any = None
    #: Further attributes of the interface socket: description, min_value, max_value, hide_value.
    details: Mapping[str, Any] = field(default_factory=dict)


Formula: TypeAlias = Callable[[Node], Mapping[str, Socket]]
_OUTPUT_SOCKET_TYPES = {"VALUE": "Float", "VECTOR": "Vector", "RGBA": "Color", "SHADER": "Shader"}


def create_group(name: str, role: Role, inputs: Mapping[str, Input], formula: Formula) -> bpy.types.NodeTree:
    """Create and arrange a node group. `formula` maps the Group Input node to the outputs by name."""
    tree = set_role(bpy.data.node_groups.new(name, "ShaderNodeTree"), role)
    for label, input_spec in inputs.items():
        socket = tree.interface.new_socket(label, in_out="INPUT", socket_type="NodeSocket" + input_spec.kind)
        if input_spec.default is not None:
            socket.default_value = input_spec.default
        for attribute, value in input_spec.details.items():
            setattr(socket, attribute, value)
    results = formula(Node(tree.nodes.new("NodeGroupInput")))
    for label, result in results.items():
        kind = _OUTPUT_SOCKET_TYPES[result.output.type]
        tree.interface.new_socket(label, in_out="OUTPUT", socket_type="NodeSocket" + kind)
    output_node = tree.nodes.new("NodeGroupOutput")
    for label, result in results.items():
        set_input(output_node.inputs[label], result)
    arrange_nodes(tree)
    return tree


def create_geometry_group(name: str, role: Role, formula: Callable[[Socket], Socket]) -> bpy.types.NodeTree:
    """Return a node group for a modifier. `formula` maps the input geometry to the output geometry."""
    tree = set_role(bpy.data.node_groups.new(name, "GeometryNodeTree"), role)
    for direction in ("INPUT", "OUTPUT"):
        tree.interface.new_socket("Geometry", in_out=direction, socket_type="NodeSocketGeometry")
    add_node_by_idname(tree, "NodeGroupOutput", {0: formula(add_node_by_idname(tree, "NodeGroupInput")[0])})
    arrange_nodes(tree)
    return tree


def get_or_create_group(
    name: str, role: Role, inputs: Mapping[str, Input], formula: Formula
) -> bpy.types.NodeTree:
    """Return the local group with `role`, creating it on first use."""
    existing = [group for group in filter_by_role(bpy.data.node_groups, role) if not group.library]
    return existing[0] if existing else create_group(name, role, inputs, formula)


def add_group_node(
    tree: bpy.types.NodeTree, group: bpy.types.NodeTree, inputs: Mapping[Any, Any] | None = None
) -> Node:
    return add_node(tree, "Group", inputs, node_tree=group)


def find_cycles_output(
    owner: bpy.types.Light | bpy.types.Material | bpy.types.World,
) -> bpy.types.Node | None:
    """Return the output node that Cycles renders for `owner`, or None if it has none or uses no nodes."""
    return owner.node_tree.get_output_node("CYCLES") if owner.node_tree and uses_nodes(owner) else None


def uses_nodes(owner: bpy.types.Material | bpy.types.World) -> bool:
    """Return False if `use_nodes` is off, which is possible only before Blender 5."""
    return not _can_disable_nodes(owner.bl_rna) or owner.use_nodes


@cache
def _can_disable_nodes(owner_type: bpy.types.Struct) -> bool:
    rna_property = owner_type.properties.get("use_nodes")
    return bool(rna_property) and not getattr(rna_property, "is_deprecated", False)


def get_or_create_node_tree(owner: bpy.types.Material | bpy.types.World) -> bpy.types.NodeTree:
    """Return the node tree of `owner`, enabling `use_nodes` if it is off."""
    if not uses_nodes(owner):
        owner.use_nodes = True
    return owner.node_tree


def iter_nested_nodes(tree: bpy.types.NodeTree | None) -> Iterator[bpy.types.Node]:
    """Yield the nodes of `tree` and of its nested groups."""
    trees = [tree] if tree else []
    for current in trees:
        for node in current.nodes:
            yield node
            if (group := getattr(node, "node_tree", None)) and group not in trees:
                trees.append(group)
