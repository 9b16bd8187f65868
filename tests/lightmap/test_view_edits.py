"""The Baked view under edits of materials and objects. The sun is hidden, so live lighting is black."""

import bpy
import pytest

from cubelight.shaders.graph.builder import Input, add_group_node, add_node, create_group, set_input
from support.levels import add_collection_instance, move_to_collection
from support.lightmaps import add_floor, add_sun, run_bake
from support.scenes import add_camera, create_diffuse_material, render_image

GREEN = (0.1, 0.7, 0.2)


@pytest.fixture
def tiles(scene):
    """Three baked tiles at x = 0, 1 and 2: two objects and a collection instance."""
    objects = [
        add_floor(f"Tile {x}", 0.8, 8, create_diffuse_material(0.5), location=(x, 0, 0)) for x in (0, 1)
    ]
    objects.append(
        add_collection_instance(
            "Instance",
            move_to_collection(add_floor("Kit", 0.8, 8, create_diffuse_material(0.5))),
            location=(2, 0, 0),
        )
    )
    light, scene.cubelight_light_volumes.light_volumes = add_sun(), False
    run_bake(view="baked", samples=2)
    light.hide_render = True
    add_camera((1, 0, 0.5), type="ORTHO", ortho_scale=3)
    scene.camera.rotation_euler = (0, 0, 0)
    return objects


def render_tiles():
    bpy.context.view_layer.update()
    return render_image(size=(15, 5), samples=1)[2, 2::5, :3]


def assert_brightness_survives_view_switch(scene, expected):
    assert render_tiles()[:, 0] == pytest.approx(expected, abs=0.01)
    for view in ("lit", "baked"):
        scene.cubelight_lightmaps.view = view
    assert render_tiles()[:, 0] == pytest.approx(expected, abs=0.01)


def select_objects(*objects):
    for obj in bpy.context.view_layer.objects:
        obj.select_set(obj in objects)
    bpy.context.view_layer.objects.active = objects[0]


def test_baked_view_follows_new_textures_shaders_groups_and_materials(tiles):
    tree = tiles[0].active_material.node_tree
    image = bpy.data.images.new("Green", 1, 1, float_buffer=True)
    image.pixels = (*GREEN, 1)
    set_input(tree.nodes["Diffuse BSDF"].inputs["Color"], add_node(tree, "TexImage", image=image)[0])
    tiles[1].active_material = create_diffuse_material(0.25)
    assert render_tiles()[:2].ravel() == pytest.approx([*GREEN, 0.25, 0.25, 0.25], abs=0.01)

    inputs = {"Unused": Input("Float")}
    group = create_group(
        "Paint",
        "",
        inputs,
        lambda group_inputs: {"Shader": add_node(group_inputs[0].tree, "BsdfDiffuse", {0: 0.3})[0]},
    )
    set_input(tree.nodes["Material Output"].inputs[0], add_group_node(tree, group)[0])
    assert render_tiles()[0] == pytest.approx(0.3, abs=0.01)
    set_input(group.nodes["Diffuse BSDF"].inputs["Color"], GREEN)
    assert render_tiles()[0] == pytest.approx(GREEN, abs=0.01)


def test_renamed_objects_keep_their_lightmaps(scene, tiles):
    for obj in (tiles[0], tiles[2], bpy.data.objects["Kit"]):
        obj.name += " renamed"
    assert_brightness_survives_view_switch(scene, [0.5, 0.5, 0.5])


def test_new_object_with_a_deleted_name_gets_no_lightmap(scene, tiles):
    bpy.data.objects.remove(tiles[0])
    add_floor("Tile 0", 0.8, 8, create_diffuse_material(0.5))
    assert_brightness_survives_view_switch(scene, [0, 0.5, 0.5])


def test_joined_object_is_lit_live(scene, tiles):
    select_objects(*tiles[:2])
    bpy.ops.object.join()
    assert_brightness_survives_view_switch(scene, [0, 0, 0.5])


def test_separated_faces_keep_their_lightmap(scene, tiles):
    select_objects(tiles[0])
    bpy.ops.object.mode_set(mode="EDIT")
    bpy.ops.mesh.select_all(action="SELECT")
    bpy.ops.mesh.separate()
    bpy.ops.object.mode_set(mode="OBJECT")
    assert_brightness_survives_view_switch(scene, [0.5, 0.5, 0.5])
