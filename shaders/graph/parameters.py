"""Parameters as the inputs of a group node, where they can be keyframed or driven."""

from typing import Any

import bpy

from ...addon.core.parameters import ParameterSpecs
from .builder import Input, Node, Socket, add_node


def create_input_specs(specs: ParameterSpecs) -> dict[str, Input]:
    """Return a group input for each spec, by its label."""
    inputs = {}
    for spec in specs.values():
        default: Any = spec.default
        details: dict[str, Any] = {"description": spec.description}
        if spec.kind == "Color":
            default = (*default, 1.0)[:4]
        elif spec.kind != "Bool":  # The subtype comes last, as setting it replaces the socket's Python type.
            limits = {"min_value": spec.minimum, "max_value": spec.maximum}
            details |= {key: limit for key, limit in limits.items() if limit is not None}
            details["subtype"] = spec.subtype
        inputs[spec.label] = Input(spec.kind, default, details)
    return inputs


class GroupParameters:
    """The input sockets of a group, as attributes named after their specs: `parameters.start`."""

    def __init__(self, inputs: Node, specs: ParameterSpecs) -> None:
        self.tree = inputs.node.id_data
        self._sockets = {name: inputs[spec.label] for name, spec in specs.items()}

    def __getattr__(self, name: str) -> Socket:
        return self._sockets[name]


def read_scene_property(tree: bpy.types.NodeTree, path: str, output: str = "Fac") -> Socket:
    """Return the property `path` of the rendered scene, or zero if it is absent."""
    return add_node(tree, "Attribute", attribute_type="VIEW_LAYER", attribute_name=path)[output]


def read_meters_per_unit(tree: bpy.types.NodeTree) -> Socket:
    return read_scene_property(tree, "unit_settings.scale_length")
