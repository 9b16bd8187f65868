"""Validate and set the parameters of a group node."""

from collections.abc import Mapping

import bpy

from ...shaders.graph.builder import set_input
from ..core.parameters import ParameterSpecs
from ..errors import CubelightError


def check_values(specs: ParameterSpecs, values: Mapping[str, object]) -> None:
    for name, value in values.items():
        if name not in specs:
            raise CubelightError(f"There is no setting {name!r}: choose from {', '.join(specs)}")
        specs[name].check(name, value)


def set_values(group_node: bpy.types.Node, specs: ParameterSpecs, values: Mapping[str, object]) -> None:
    for name, value in values.items():
        set_input(group_node.inputs[specs[name].label], value)


def get_default_distances(specs: ParameterSpecs, scene: bpy.types.Scene) -> dict[str, float]:
    """Return the defaults of the distances, converted from meters to the units of `scene`."""
    return {
        name: spec.default / scene.unit_settings.scale_length
        for name, spec in specs.items()
        if spec.subtype == "DISTANCE" and isinstance(spec.default, float)
    }
