"""Static analysis of a material's nodes: its color, alpha and transparency, which no socket exposes.

The results are expressions, which are comparable and add no nodes. `expression_nodes.py` builds their nodes.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal, TypeAlias

import bpy

from .animation import get_animated_paths
from .layers import BAKED_VIEW
from .roles import Role, get_role

#: Name of the blend layer output that holds its transparency in full fog.
FOGGED_TRANSPARENCY = "Fogged Transparency"


@dataclass(frozen=True)
class SocketReference:
    """An output socket, or an animated input, inside the nested group nodes of `path`."""

    socket: bpy.types.NodeSocket
    path: tuple[bpy.types.Node, ...] = ()


@dataclass(frozen=True)
class Operation:
    #: Operands: (a, b, factor) for "mix", and one per input of `template_node` for "principled".
    name: Literal["mix", "add", "multiply", "principled"]
    operands: tuple["Expression", ...]
    template_node: bpy.types.Node | None = None


Expression: TypeAlias = float | tuple[float, ...] | SocketReference | Operation | None


@dataclass(frozen=True)
class MaterialOutputs:
    #: The color that multiplies the background.
    transparency: Expression
    alpha: Expression
    #: The shader with alpha set to 1, and its unlit color. None for an unlinked or transparent shader.
    opaque_shader: Expression
    color: Expression
    #: The emitted component of `color`.
    emission: Expression = 0.0
    is_lit: bool = False
    #: The base color, if `color` holds the emission instead.
    base_color: Expression = None

    @property
    def texture(self) -> Expression:
        """The surface color that chrome and the lit material multiply by."""
        return self.color if self.base_color is None else self.base_color

    @property
    def texture_alpha(self) -> Expression:
        """`alpha`, or the alpha channel of the color texture if `alpha` is 1."""
        return (_find_texture_alpha(self.texture) or 1.0) if self.alpha == 1.0 else self.alpha


_UNLINKED_OUTPUTS = MaterialOutputs(0.0, 1.0, None, 0.0)


def read_surface(target: bpy.types.NodeSocket, path: tuple[bpy.types.Node, ...] = ()) -> MaterialOutputs:
    """Analyze the shader linked to the input `target`, inside the group nodes of `path`."""
    source = _trace_source(target, path)
    if not source.socket.is_output:
        return _UNLINKED_OUTPUTS
    surface = _read_node(source)
    return replace(surface, opaque_shader=source) if surface.transparency == 0.0 else surface


def _read_node(source: SocketReference) -> MaterialOutputs:
    node, path = source.socket.node, source.path

    def read_input(key: str | int) -> Expression:
        return read_value(node.inputs[key], path)

    if source.socket.type != "SHADER":
        return MaterialOutputs(0.0, 1.0, source, source, source)
    if node.type == "GROUP":
        return _read_group(source)
    if node.type == "BSDF_TRANSPARENT":
        return MaterialOutputs(read_input("Color"), 0.0, None, None, None)
    if node.type == "EMISSION":
        emission = _multiply_expressions(read_input("Color"), read_input("Strength"))
        return MaterialOutputs(0.0, 1.0, source, emission, emission)
    if node.type == "BSDF_PRINCIPLED":
        alpha, emission = (
            read_input("Alpha"),
            _multiply_expressions(read_input("Emission Color"), read_input("Emission Strength")),
        )
        opaque_shader: Expression = source
        if alpha != 1.0:
            inputs = (1.0 if socket.name == "Alpha" else read_value(socket, path) for socket in node.inputs)
            opaque_shader = Operation("principled", tuple(inputs), node)
        base_color = read_input("Base Color")
        lit = MaterialOutputs(
            _mix_expressions(1.0, 0.0, alpha),
            _mix_expressions(0.0, 1.0, alpha),
            opaque_shader,
            base_color,
            is_lit=True,
        )
        return (
            lit
            if emission == 0.0
            else replace(lit, color=emission, emission=emission, is_lit=False, base_color=base_color or None)
        )
    if node.type in ("MIX_SHADER", "ADD_SHADER"):
        a, b = (read_surface(socket, path) for socket in node.inputs if socket.type == "SHADER")
        factor = read_input(0) if node.type == "MIX_SHADER" else None

        def merge_expressions(first: Expression, second: Expression) -> Expression:
            if first is None or second is None:
                return second if first is None else first
            return (
                _add_expressions(first, second) if factor is None else _mix_expressions(first, second, factor)
            )

        return MaterialOutputs(
            transparency=merge_expressions(a.transparency, b.transparency),
            alpha=merge_expressions(a.alpha, b.alpha),
            opaque_shader=merge_expressions(a.opaque_shader, b.opaque_shader),
            color=merge_expressions(a.color, b.color),
            emission=merge_expressions(a.emission, b.emission),
            is_lit=a.is_lit or b.is_lit,
            base_color=merge_expressions(a.texture, b.texture),
        )
    return MaterialOutputs(
        0.0, 1.0, source, read_input("Color") if "Color" in node.inputs else 1.0, is_lit=True
    )


def _read_group(source: SocketReference) -> MaterialOutputs:
    node, surface = source.socket.node, _UNLINKED_OUTPUTS
    for output_node in node.node_tree.nodes if node.node_tree else ():
        if output_node.type == "GROUP_OUTPUT" and output_node.is_active_output:
            surface = read_surface(
                get_matching_socket(output_node.inputs, source.socket), (*source.path, node)
            )
    if get_role(node.node_tree) == BAKED_VIEW:  # The surface color excludes baked light.
        return replace(read_surface(node.inputs[0], source.path), opaque_shader=surface.opaque_shader)
    if get_role(node.node_tree) == Role.BLEND:
        transparency_output = node.outputs.get(FOGGED_TRANSPARENCY)
        return replace(
            surface,
            transparency=SocketReference(transparency_output, source.path) if transparency_output else 0.0,
        )
    return surface


def read_value(target: bpy.types.NodeSocket, path: tuple[bpy.types.Node, ...] = ()) -> Expression:
    socket = target
    if target.is_linked:
        source = _trace_source(target, path)
        socket, path = source.socket, source.path
    if socket.is_output or is_animated(socket):
        return SocketReference(socket, path)
    constant = getattr(socket, "default_value", None)
    if constant is None or isinstance(constant, str):
        return None
    if isinstance(constant, (int, float)):
        return float(constant)
    red, green, blue = (*constant[:], 0.0)[:3]
    if red == green == blue:
        return red
    return 0.2126 * red + 0.7152 * green + 0.0722 * blue if target.type == "VALUE" else (red, green, blue)


def get_matching_socket(
    sockets: bpy.types.bpy_prop_collection, template: bpy.types.NodeSocket
) -> bpy.types.NodeSocket:
    return next(socket for socket in sockets if socket.identifier == template.identifier)


def _trace_source(target: bpy.types.NodeSocket, path: tuple[bpy.types.Node, ...]) -> SocketReference:
    """Follow `target` through reroutes, muted nodes and group inputs to an output or an unlinked input."""
    links = target.links if target.is_linked else ()
    if not links or links[0].is_muted or not links[0].is_valid:
        return SocketReference(target, path)
    source, node = links[0].from_socket, links[0].from_node
    if node.type == "REROUTE":
        return _trace_source(node.inputs[0], path)
    if node.mute:
        bypass_inputs = [link.from_socket for link in node.internal_links if link.to_socket == source]
        return (
            _trace_source(bypass_inputs[0], path)
            if bypass_inputs and bypass_inputs[0].is_linked
            else SocketReference(target, path)
        )
    if node.type == "GROUP_INPUT" and path:
        return _trace_source(get_matching_socket(path[-1].inputs, source), path[:-1])
    return SocketReference(source, path)


def is_animated(socket: bpy.types.NodeSocket) -> bool:
    tree = socket.id_data
    if not (tree.animation_data and hasattr(socket, "default_value")):
        return False
    return socket.path_from_id("default_value") in get_animated_paths(tree)


def _mix_expressions(a: Expression, b: Expression, factor: Expression) -> Expression:
    if a == b or (isinstance(factor, float) and factor <= 0.0):
        return a
    return b if isinstance(factor, float) and factor >= 1.0 else Operation("mix", (a, b, factor))


def _add_expressions(a: Expression, b: Expression) -> Expression:
    return b if a == 0.0 else a if b == 0.0 else Operation("add", (a, b))


def _multiply_expressions(a: Expression, b: Expression) -> Expression:
    return 0.0 if 0.0 in (a, b) else a if b == 1.0 else Operation("multiply", (a, b))


def _find_texture_alpha(color: Expression) -> SocketReference | None:
    """Return the alpha output of the one image upstream of `color`, unless its alpha is packed data."""
    if not isinstance(color, SocketReference) or not color.socket.is_output:
        return None
    source = color.socket.node
    nodes = {source, *(node for socket in source.inputs for node in iter_upstream_nodes(socket))}
    textures = [node for node in nodes if node.type == "TEX_IMAGE" and node.image]
    # With several images, such as a decal over a wall, no single alpha applies to the whole surface.
    if len(textures) == 1 and textures[0].image.alpha_mode in ("STRAIGHT", "PREMUL"):
        return SocketReference(textures[0].outputs["Alpha"], color.path)
    return None


def iter_upstream_nodes(socket: bpy.types.NodeSocket) -> Iterator[bpy.types.Node]:
    """Yield the nodes upstream of `socket` in breadth-first order."""
    links = socket.id_data.links.values()  # `NodeSocket.links` scans them all for each socket.
    sources_by_socket = {link.to_socket: link.from_node for link in links if not link.is_muted}
    queue = [link.from_node for link in links if link.to_socket == socket]
    for node in queue:
        yield node
        sources = filter(None, map(sources_by_socket.get, node.inputs.values()))
        queue += [source for source in dict.fromkeys(sources) if source not in queue]
