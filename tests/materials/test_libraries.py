"""Effects on linked materials and library overrides."""

import bpy
import pytest

from cubelight.addon.fog import fog
from cubelight.addon.scene.file_io import load_empty_scene
from cubelight.shaders.graph.builder import set_input
from cubelight.shaders.graph.layers import get_layers
from support.levels import add_collection_instance, link_object, move_to_collection
from support.lightmaps import add_floor, add_sun, run_bake
from support.scenes import (
    add_camera,
    add_primitive,
    create_diffuse_material,
    create_emission_material,
    render_image,
    render_without_addon,
    set_up_render,
)

RED, GREEN, FOG = (0.8, 0.1, 0.1), (0.1, 0.7, 0.2), (0.2, 0.4, 0.6)


def save_file(path):
    bpy.ops.wm.save_as_mainfile(filepath=str(path))
    return path


def reopen_file(path):
    bpy.ops.wm.open_mainfile(filepath=str(save_file(path)))


def link_from_library(directory, kind, name):
    """Save the open file as a library, and link one datablock of it into an empty scene."""
    getattr(bpy.data, kind)[name].use_fake_user = True
    library = save_file(directory / "kit.blend")
    load_empty_scene()
    add_camera((0, -0.1, 6))
    with bpy.data.libraries.load(str(library), link=True) as (_, requested):
        setattr(requested, kind, [name])
    return getattr(requested, kind)[0]


def create_override(directory, obj):
    """As Make Library Override on a collection instance does: the members are system overrides."""
    collection = link_from_library(directory, "collections", move_to_collection(obj).name)
    scene, view_layer = bpy.context.scene, bpy.context.view_layer
    scene.collection.children.link(collection)
    (override,) = collection.override_hierarchy_create(scene, view_layer).objects
    if collection in scene.collection.children.values():
        scene.collection.children.unlink(collection)
    view_layer.update()
    override.select_set(True)
    view_layer.objects.active = override
    return override


def render_center():
    bpy.context.view_layer.update()
    return render_image(size=(5, 5), samples=1)[2, 2, :3]


@pytest.mark.parametrize("is_fog_first", [False, True])
def test_linked_material_is_fogged_through_one_copy_and_restored(scene, tmp_path, is_fog_first):
    linked = link_from_library(
        tmp_path, "materials", add_primitive("plane", create_emission_material(RED)).active_material.name
    )
    if is_fog_first:
        bpy.ops.cubelight.add_fog(range=1, color=FOG)
    planes = [add_primitive("plane", linked, location=(x, 0, 0)) for x in (0, 9)]
    if not is_fog_first:
        assert not fog.add_fog(bpy.context.scene, range=1, color=FOG).warnings
    assert render_center() == pytest.approx(FOG, abs=0.01)
    assert planes[0].active_material == planes[1].active_material
    bpy.ops.cubelight.remove_fog()
    assert [(plane.active_material, plane.material_slots[0].link) for plane in planes] == [
        (linked, "DATA")
    ] * 2
    assert bpy.data.materials[:] == [linked]


def test_copy_of_a_linked_material_follows_its_library(scene, tmp_path):
    name = add_primitive("plane", create_emission_material(RED)).active_material.name
    add_primitive("plane", link_from_library(tmp_path, "materials", name))
    bpy.ops.cubelight.add_fog(start=100)
    level = save_file(tmp_path / "level.blend")
    bpy.ops.wm.open_mainfile(filepath=str(tmp_path / "kit.blend"))
    set_input(bpy.data.materials[name].node_tree.nodes["Emission"].inputs["Color"], GREEN)
    save_file(tmp_path / "kit.blend")
    bpy.ops.wm.open_mainfile(filepath=str(level))
    assert render_center() == pytest.approx(GREEN, abs=0.01)


def test_add_fog_names_the_materials_of_linked_objects(scene, tmp_path):
    collection = move_to_collection(add_primitive("plane", create_emission_material(RED)))
    add_collection_instance("Kit", link_from_library(tmp_path, "collections", collection.name))
    assert "Glow" in fog.add_fog(bpy.context.scene).warnings[0]


def test_empty_slot_of_a_linked_mesh_is_fogged(scene, tmp_path):
    (mesh := add_primitive("plane").data).materials.append(None)
    link_object("Prop", link_from_library(tmp_path, "meshes", mesh.name))
    bpy.ops.cubelight.add_fog(range=1, color=FOG)
    assert render_center() == pytest.approx(FOG, abs=0.01)


def test_override_keeps_fog_blend_and_opt_out_after_reopening(scene, tmp_path, capfd):
    name = create_override(tmp_path, add_primitive("plane", create_emission_material(RED))).name
    bpy.ops.cubelight.add_fog(range=1, color=FOG)
    bpy.ops.cubelight.set_blend(mode="MASKED")
    reopen_file(tmp_path / "level.blend")
    override = bpy.data.objects[name, None]
    assert len(get_layers(override.active_material.node_tree, "blend")) == 1
    assert render_center() == pytest.approx(FOG, abs=0.01)
    override.cubelight_fogged = False
    reopen_file(tmp_path / "level.blend")
    assert render_center() == pytest.approx(RED, abs=0.01)
    assert "Traceback" not in capfd.readouterr().err


def test_baked_view_of_an_override_renders_without_the_add_on(scene, tmp_path):
    create_override(tmp_path, add_floor("Böden", material=create_diffuse_material(0.5)))
    light = add_sun()
    run_bake(view="baked")
    light.hide_render = True
    set_up_render("cycles", (5, 5), 1)
    pixels = render_without_addon(save_file(tmp_path / "level.blend"))
    assert pixels[2, 2, :3] == pytest.approx(0.5, abs=0.01)
