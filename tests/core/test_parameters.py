import argparse

import bpy
import numpy as np
import pytest
from mathutils import Color

from cubelight.addon.blender.properties import create_property
from cubelight.addon.cli.options import add_parameter
from cubelight.addon.core.parameters import ParameterSpec
from cubelight.addon.errors import CubelightError
from cubelight.shaders.graph.builder import create_group
from cubelight.shaders.graph.parameters import create_input_specs

COUNT = ParameterSpec("Count", 2, "A count", 1, 8)
SCALE = ParameterSpec("Scale", 0.5, "A scale", 0.1, None)
MODE = ParameterSpec("Mode", "a", "A mode", choices={"a": ("A", ""), "b": ("B", "")})
TINT = ParameterSpec("Tint", (1.0, 0.5, 0.25), "A color")
DRIFT = ParameterSpec("Drift", (1.0, -2.0, 0.0), "A vector", -4, 4, "XYZ")


@pytest.mark.parametrize(
    ("spec", "value"),
    [
        (COUNT, np.int64(8)),
        (SCALE, 3),
        (SCALE, np.float32(0.1)),
        (MODE, "b"),
        (TINT, Color()),
        (DRIFT, [-4, 0, 4]),
    ],
)
def test_check_accepts_valid_values(spec, value):
    assert spec.check("value", value) is None


@pytest.mark.parametrize(
    ("spec", "value", "expected"),
    [
        (COUNT, 2.0, "an integer"),
        (COUNT, True, "an integer"),
        (COUNT, 10**400, "at most 8"),
        (SCALE, float("nan"), "a finite number"),
        (SCALE, float("inf"), "a finite number"),
        (SCALE, "1", "a number"),
        (MODE, ["a"], "one of a, b"),
        (TINT, 1.0, "three numbers"),
        (TINT, "red", "three numbers"),
        (DRIFT, (0, -5, 0), "at least -4"),
    ],
)
def test_check_names_the_parameter_and_the_constraint(spec, value, expected):
    with pytest.raises(CubelightError, match=f"value must be {expected}"):
        spec.check("value", value)


@pytest.mark.parametrize(
    ("spec", "subtype", "socket_type"), [(TINT, "COLOR", "Color"), (DRIFT, "XYZ", "Vector")]
)
def test_one_spec_gives_the_property_the_socket_and_the_option(scene, spec, subtype, socket_type):
    bpy.types.Scene.test_parameter = create_property(spec)
    try:
        assert scene.test_parameter[:] == spec.default
        assert scene.bl_rna.properties["test_parameter"].subtype == subtype
    finally:
        del bpy.types.Scene.test_parameter
    group = create_group("Test", "test", create_input_specs({"value": spec}), lambda inputs: {})
    socket = group.interface.items_tree[spec.label]
    assert (socket.socket_type, socket.default_value[:3]) == ("NodeSocket" + socket_type, spec.default)
    add_parameter(parser := argparse.ArgumentParser(), "my_value", spec)
    assert parser.parse_args(["--my-value", "1", "2", "3"]).my_value == [1, 2, 3]
