import bpy
import pytest

from cubelight.addon.errors import CubelightError
from cubelight.addon.materials import effects, slots
from cubelight.shaders.blend import get_or_create_blend_group
from cubelight.shaders.blend_states import BlendState
from cubelight.shaders.graph.layers import get_layers
from cubelight.shaders.phong import get_or_create_phong_group
from support.scenes import add_primitive, create_diffuse_material
from support.snapshot import create_snapshot


def get_layer_group(role):
    return (
        get_or_create_phong_group()
        if role == "phong"
        else get_or_create_blend_group(BlendState("ONE", "ONE"))
    )


def apply_effect(obj, role):
    return effects.add_effect(obj, 0, get_layer_group(role))


def release_effect(obj, role):
    effects.remove_effect(role, [obj])


def duplicate_object(linked=False):
    bpy.ops.object.duplicate(linked=linked)
    return bpy.context.object


@pytest.mark.parametrize("start", ["no slot", "empty slot", "on the mesh", "on the object", "no nodes"])
@pytest.mark.parametrize("first_out", ["phong", "blend"])
def test_two_effects_restore_file_and_do_not_affect_linked_duplicate(scene, start, first_out):
    other = add_primitive("cube", create_diffuse_material(0.5) if start.startswith("on") else None)
    if start in ("empty slot", "no nodes"):
        other.data.materials.append(bpy.data.materials.new("Plain") if start == "no nodes" else None)
    obj = duplicate_object(linked=True)
    if start == "on the object":
        obj.material_slots[0].link = "OBJECT"
        obj.active_material = create_diffuse_material(0.2)
    previous, other_material = create_snapshot(), other.active_material

    assert apply_effect(obj, "phong") == apply_effect(obj, "blend") == obj.active_material
    assert other.active_material == other_material
    release_effect(obj, first_out)
    remaining_material = obj.active_material
    (last,) = slots.get_effect_roles(remaining_material)
    assert (
        len(get_layers(remaining_material.node_tree, first_out)),
        len(get_layers(remaining_material.node_tree, last)),
    ) == (0, 1)
    release_effect(obj, last)
    assert create_snapshot() == previous


@pytest.mark.parametrize("linked", [False, True])
def test_duplicate_is_released_independently(scene, linked):
    first = add_primitive("cube")
    apply_effect(first, "phong")
    apply_effect(first, "blend")
    second = duplicate_object(linked)
    release_effect(second, "phong")
    assert slots.get_effect_roles(first.active_material) == ["phong", "blend"]
    assert get_layers(first.active_material.node_tree, "phong")
    for obj, role in ((first, "phong"), (first, "blend"), (second, "blend")):
        release_effect(obj, role)
    assert not [*first.material_slots, *second.material_slots, *bpy.data.materials, *bpy.data.node_groups]


def test_original_referenced_only_by_private_material_survives_saving(scene, tmp_path):
    obj = add_primitive("cube", create_diffuse_material(0.5))
    obj.material_slots[0].link = "OBJECT"
    obj.active_material = bpy.data.materials.new("Old")
    apply_effect(obj, "phong")
    bpy.ops.wm.save_as_mainfile(filepath=str(tmp_path / "scene.blend"))
    bpy.ops.wm.open_mainfile(filepath=str(tmp_path / "scene.blend"))
    release_effect(bpy.context.object, "phong")
    assert bpy.context.object.active_material.name == "Old"


def test_fog_applies_to_original_after_effect_removal(scene):
    obj = add_primitive("cube", original := create_diffuse_material(0.5))
    apply_effect(obj, "phong")
    bpy.ops.cubelight.add_fog()
    release_effect(obj, "phong")
    assert obj.active_material == original
    assert len(get_layers(original.node_tree, "fog")) == 1


def test_acquire_override_rejects_object_without_surface(scene):
    with pytest.raises(CubelightError, match="no surface"):
        slots.acquire_material_override(bpy.data.objects.new("Empty", None), 0, "phong")
