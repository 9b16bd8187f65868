"""Decide which inputs of a surface glTF can hold, and what the others depend on."""

from collections.abc import Iterable, Iterator
from enum import IntEnum

import bpy

from ...shaders.graph.analysis import Expression, Operation, SocketReference, get_matching_socket, read_value
from .surface import ALPHA, BASE_COLOR, NORMAL

_SURFACE_TYPES = {
    "VERTEX_COLOR",
    "ATTRIBUTE",
    "AMBIENT_OCCLUSION",
    "BEVEL",
    "WIREFRAME",
    "UVMAP",
    "TEX_COORD",
}
_WORLD_OUTPUTS = {"Position", "Normal", "True Normal"}


class Domain(IntEnum):
    """What one baked texture is valid for."""

    #: Every user of the material: it only processes images that have the same coordinates.
    TILE = 0
    MESH = 1
    INSTANCE = 2


def is_portable(name: str, expression: Expression) -> bool:
    """Return whether Blender's glTF exporter writes `expression` faithfully as the input `name`."""
    node = _get_node(expression)
    if name == NORMAL and expression is not None:
        is_normal_map = node and node.type == "NORMAL_MAP" and node.space == "TANGENT"
        return bool(
            node
            and is_normal_map
            and _is_constant(_read_input(node, 0))
            and _is_image(_read_input(node, "Color"))
        )
    if name == ALPHA and (clipped := _find_clipped_value(expression)) is not None:
        return is_portable(name, clipped)
    factors = [factor for factor in _iterate_factors(expression) if not _is_constant(factor)]
    if name in (BASE_COLOR, ALPHA) and (colors := list(filter(_is_vertex_color, factors))):
        factors.remove(colors[0])
    return len(factors) <= 1 and all(_is_image(factor) or _is_image_channel(factor) for factor in factors)


def find_domain(expressions: list[Expression]) -> Domain:
    references = list(iterate_references(expressions))
    images = [reference for reference in references if reference.socket.node.type == "TEX_IMAGE"]
    vectors = {
        read_value(image.socket.node.inputs[0], image.path)
        for image in images
        if image.socket.node.inputs[0].is_linked
    }
    has_shared_coordinates = all(map(_has_portable_mapping, images)) and (
        not vectors or (len(vectors) == 1 and all(image.socket.node.inputs[0].is_linked for image in images))
    )
    # The coordinates of the images are part of the tile's mapping, not of its content.
    content = (
        iterate_references(expressions, skip_image_coordinates=True) if has_shared_coordinates else references
    )
    return max([Domain.TILE if has_shared_coordinates else Domain.MESH, *map(_get_domain, content)])


def iterate_references(
    expressions: Iterable[Expression], *, skip_image_coordinates: bool = False
) -> Iterator[SocketReference]:
    """Yield each output socket that `expressions` read, through node groups."""
    pending, visited = list(expressions), set()
    while pending:
        expression = pending.pop()
        if isinstance(expression, Operation):
            pending += expression.operands
        elif (
            isinstance(expression, SocketReference)
            and expression.socket.is_output
            and expression not in visited
        ):
            visited.add(expression)
            yield expression
            node, path = expression.socket.node, expression.path
            if node.type == "GROUP" and node.node_tree:
                pending += [
                    read_value(get_matching_socket(output.inputs, expression.socket), (*path, node))
                    for output in node.node_tree.nodes
                    if output.type == "GROUP_OUTPUT" and output.is_active_output
                ]
            elif not (skip_image_coordinates and node.type == "TEX_IMAGE"):
                pending += [read_value(socket, path) for socket in node.inputs if socket.is_linked]


def _get_domain(reference: SocketReference) -> Domain:
    node = reference.socket.node
    if node.type == "NEW_GEOMETRY":
        return Domain.INSTANCE if reference.socket.name in _WORLD_OUTPUTS else Domain.MESH
    is_object_attribute = getattr(node, "attribute_type", "GEOMETRY") != "GEOMETRY"
    if node.type == "OBJECT_INFO" or is_object_attribute or (node.type == "TEX_COORD" and node.object):
        return Domain.INSTANCE
    is_procedural = node.type.startswith("TEX_") and node.type != "TEX_IMAGE"
    return Domain.MESH if is_procedural or node.type in _SURFACE_TYPES else Domain.TILE


def _get_node(expression: Expression) -> bpy.types.Node | None:
    """Return the node of `expression`, if that is an output in the material's own tree."""
    if isinstance(expression, SocketReference) and expression.socket.is_output and not expression.path:
        return expression.socket.node
    return None


def _read_input(node: bpy.types.Node, key: str | int) -> Expression:
    return read_value(node.inputs[key])


def _is_constant(expression: Expression) -> bool:
    if isinstance(expression, SocketReference):
        return not expression.socket.is_output or getattr(_get_node(expression), "type", "") in (
            "RGB",
            "VALUE",
        )
    return not isinstance(expression, Operation)


def _iterate_factors(expression: Expression) -> Iterator[Expression]:
    """Yield the two operands of a product, or else `expression`. The exporter reads only simple products."""
    node = _get_node(expression)
    if (
        isinstance(expression, Operation)
        and expression.name == "multiply"
        and isinstance(expression.operands[1], float)
    ):
        yield from _iterate_factors(expression.operands[0])  # The strength of an emission.
    elif node and node.type == "MATH" and node.operation == "MULTIPLY":
        yield from (factor for index in (0, 1) for factor in _iterate_factors(_read_input(node, index)))
    elif (
        node
        and node.type == "MIX"
        and (node.data_type, node.blend_type, _read_input(node, 0)) == ("RGBA", "MULTIPLY", 1.0)
    ):
        yield from (factor for index in (6, 7) for factor in _iterate_factors(_read_input(node, index)))
    else:
        yield expression


def _find_clipped_value(expression: Expression) -> Expression:
    """Return x for the exporter's patterns of an alpha cutoff: round(x), x > c and 1 − (x < c)."""
    if not ((node := _get_node(expression)) and node.type == "MATH"):
        return None
    if node.operation == "SUBTRACT" and _read_input(node, 0) == 1.0:
        inner = _get_node(_read_input(node, 1))
        return _read_input(inner, 0) if inner and getattr(inner, "operation", "") == "LESS_THAN" else None
    return (
        _read_input(node, 0)
        if node.operation in ("ROUND", "GREATER_THAN") and _is_constant(_read_input(node, 1))
        else None
    )


def _is_vertex_color(expression: Expression) -> bool:
    return getattr(_get_node(expression), "type", "") == "VERTEX_COLOR"


def _is_image(expression: Expression) -> bool:
    is_texture = getattr(_get_node(expression), "type", "") == "TEX_IMAGE"
    return is_texture and isinstance(expression, SocketReference) and _has_portable_mapping(expression)


def _is_image_channel(expression: Expression) -> bool:
    node = _get_node(expression)
    return bool(
        node and node.type == "SEPARATE_COLOR" and node.mode == "RGB" and _is_image(_read_input(node, 0))
    )


def _has_portable_mapping(image: SocketReference) -> bool:
    texture = image.socket.node
    if texture.projection != "FLAT" or (texture.image and texture.image.source == "TILED"):
        return False
    if not texture.inputs[0].is_linked:
        return True
    vector = read_value(texture.inputs[0], image.path)
    node = _get_node(vector)
    if node and node.type == "MAPPING":
        is_planar = node.vector_type in ("POINT", "TEXTURE") and not any(
            node.inputs["Rotation"].default_value[:2]
        )
        if not is_planar or any(socket.is_linked for socket in node.inputs[1:]):
            return False
        node = _get_node(vector := _read_input(node, 0))
    is_uv_output = isinstance(vector, SocketReference) and vector.socket.name == "UV"
    return bool(node and is_uv_output and node.type in ("TEX_COORD", "UVMAP"))
