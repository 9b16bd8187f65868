"""Edits of animated properties that have no keyframe yet."""

import bpy
import pytest

from .scenes import add_light, add_primitive, create_diffuse_material


def add_unkeyed_edits():
    """Edit one keyframed property of each kind. Return a function that asserts that the edits are present."""
    cube = add_primitive("cube", create_diffuse_material(0.5), location=(0, -9, 5))
    cube["a.b"] = 0.0
    cube.shape_key_add()
    shape_key = cube.shape_key_add()
    roughness = cube.active_material.node_tree.nodes["Diffuse BSDF"].inputs["Roughness"]
    light = add_light("POINT", 0).data
    bpy.ops.object.armature_add()
    bone = bpy.context.object.pose.bones[0]
    edits = [
        (cube, "location", (1, -9, 5)),
        (shape_key, "value", 0.25),
        (roughness, "default_value", 0.75),
        (light, "color", (1, 0, 0)),
        (bone, "rotation_quaternion", (0, 1, 0, 0)),
    ]
    for struct, name, _ in edits:
        struct.keyframe_insert(name)
    cube.keyframe_insert('["a.b"]')
    bpy.context.view_layer.update()
    for struct, name, value in edits:
        setattr(struct, name, value)
    cube["a.b"] = 3.0

    def assert_edits_are_present():
        evaluated = cube.evaluated_get(bpy.context.evaluated_depsgraph_get())
        assert evaluated.matrix_world.translation[:] == (1, -9, 5)
        assert cube["a.b"] == 3
        for struct, name, value in edits:
            actual = getattr(struct, name)
            assert (actual if isinstance(actual, float) else actual[:]) == pytest.approx(value), name

    assert_edits_are_present()
    return assert_edits_are_present
