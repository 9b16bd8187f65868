import random

import bpy
import pytest

from cubelight.addon.jobs import run
from cubelight.addon.scene.duplicates import scan_duplicates
from cubelight.addon.scene.evaluation import is_viewport_render_equivalent
from cubelight.addon.scene.traversal import read_scene_geometry
from cubelight.addon.uv.properties import CUBELIGHT_PG_object_lightmap
from cubelight.shaders.graph.roles import set_role
from support.levels import (
    add_collection_instance,
    add_scatter,
    add_tiles,
    link_object,
    move_to_collection,
    read_instance_groups,
)
from support.scenes import create_diffuse_material

DEFAULT_FIELDS = {
    "static": True,
    "explicit_resolution": 0,
    "uv_channel": 1,
    "lightmap_scale": 1,
    "is_cast_only": False,
    "is_collision": False,
    "lod_level": 0,
    "materials": ["First", "Second"],
}


def set_settings(obj, **values):
    for name, value in values.items():
        setattr(obj.cubelight_lightmap, name, value)


def link_material(obj, name):
    obj.material_slots[1].link = "OBJECT"
    obj.material_slots[1].material = bpy.data.materials.get(name)


def add_rigid_body(obj):
    with bpy.context.temp_override(object=obj):
        bpy.ops.rigidbody.object_add()


def follow_animated_object(obj):
    obj.constraints.new("COPY_LOCATION").target = bpy.data.objects["Animated"]


def add_parent(obj, mobility, grandparent_name):
    obj.parent = link_object("Parent", parent=bpy.data.objects[grandparent_name])
    set_settings(obj.parent, mobility=mobility)


def add_frame_driver(obj):
    obj.driver_add("location", 2).driver.expression = "frame"


#: An edit, and the fields that it changes. None if it removes the object's instances.
COMMON_EDITS = [
    (lambda obj: obj.cubelight_lightmap, {}),  # Creates an empty group.
    (lambda obj: set_settings(obj, resolution=0), {}),
    (lambda obj: set_settings(obj, resolution=16), {"explicit_resolution": 16}),
    (lambda obj: set_settings(obj, resolution=32), {"explicit_resolution": 32}),
    (lambda obj: set_settings(obj, scale=2), {"lightmap_scale": 2}),
    (lambda obj: set_settings(obj, cast_only=True), {"is_cast_only": True}),
    (lambda obj: set_settings(obj, mobility="MOVABLE"), {"static": False}),
    (lambda obj: obj.keyframe_insert("location"), {"static": False}),
    (lambda obj: setattr(obj, "parent", bpy.data.objects["Animated"]), {"static": False}),
    (lambda obj: setattr(obj, "parent", bpy.data.objects["Unanimated"]), {}),
    (lambda obj: add_parent(obj, "AUTO", "Animated"), {"static": False}),
    (lambda obj: add_parent(obj, "STATIC", "Animated"), {}),
    (lambda obj: add_parent(obj, "MOVABLE", "Unanimated"), {"static": False}),
    (add_frame_driver, {"static": False}),
    (follow_animated_object, {"static": False}),
    (lambda obj: set_role(obj, "skybox"), None),
]
MESH_EDITS = [
    (lambda obj: set_settings(obj, uv_channel=0), {"uv_channel": 0}),
    (lambda obj: obj.modifiers.new("", "WAVE"), {"static": False}),
    (add_rigid_body, {"static": False}),
    (lambda obj: link_material(obj, "Third"), {"materials": ["First", "Third"]}),
    (lambda obj: link_material(obj, "First"), {"materials": ["First", "First"]}),
    (lambda obj: link_material(obj, ""), {}),  # An empty slot of the object shows the mesh's material.
    (lambda obj: setattr(obj, "name", "ucx_Tile"), {"is_collision": True}),
    (lambda obj: setattr(obj, "name", "Tile-ColOnly"), {"is_collision": True}),
    (lambda obj: setattr(obj, "name", "Tile_lod2"), {"lod_level": 2}),
]


def read_fields(group):
    values = vars(group.bake_role) | {"materials": [material.name for material in group.materials]}
    return {name: values[name] if name in values else getattr(group, name) for name in DEFAULT_FIELDS}


def add_edited_duplicates(seed):
    """Apply each edit to two duplicates, in random order. Return the expected fields by owner name."""
    source = add_tiles("Source")
    for name in ("First", "Second", "Third"):
        create_diffuse_material(0.5).name = name
    for name in ("First", "Second"):
        source.data.materials.append(bpy.data.materials[name])
    collection = move_to_collection(source)
    link_object("Animated").keyframe_insert("location")
    link_object("Unanimated")
    common_edits = COMMON_EDITS + [(lambda obj: None, {})] * 5
    cases = [(True, *edit) for edit in common_edits] + [(False, *edit) for edit in common_edits + MESH_EDITS]
    expected = {}
    for is_instancer, apply_edit, fields in random.Random(seed).sample(cases * 2, 2 * len(cases)):
        obj = (
            add_collection_instance("Copy", collection) if is_instancer else link_object("Copy", source.data)
        )
        apply_edit(obj)
        if fields is not None:
            expected[obj.name] = DEFAULT_FIELDS | fields
    return expected


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("uses_render_depsgraph", [False, True])
def test_each_duplicate_keeps_its_own_settings(scene, seed, uses_render_depsgraph):
    expected = add_edited_duplicates(seed)
    link_object("Not rendered", hide_render=uses_render_depsgraph)
    assert is_viewport_render_equivalent(scene, bpy.context.view_layer) != uses_render_depsgraph
    groups = read_scene_geometry(scene, bpy.context.view_layer).instance_groups
    assert {group.owner.name: read_fields(group) for group in groups} == expected


def test_scan_duplicates_maps_equal_objects_to_the_first_and_creates_no_settings(scene):
    first = add_tiles("SM_Tile_01")
    first.data.materials.append(create_diffuse_material(0.5))
    second, third, fourth, fifth = (link_object("SM_Tile_02", first.data) for _ in range(4))
    assert third.cubelight_lightmap.resolution == 0
    fourth.cubelight_lightmap.resolution = fifth.cubelight_lightmap.resolution = 16
    other = add_tiles("Other")
    bpy.context.view_layer.update()
    representatives = run(scan_duplicates(bpy.context.view_layer))
    assert representatives == {
        first: first,
        second: first,
        third: first,
        fourth: fourth,
        fifth: fourth,
        other: other,
    }
    assert not second.is_property_set("cubelight_lightmap")


@pytest.mark.parametrize("name", CUBELIGHT_PG_object_lightmap.__annotations__)
def test_scan_duplicates_distinguishes_each_registered_setting(scene, name):
    first = add_tiles()
    second, default = link_object("Copy", first.data), getattr(first.cubelight_lightmap, name)
    set_settings(first, **{name: default})
    set_settings(second, **{name: {"AUTO": "STATIC", False: True, 1: 4}[default]})
    bpy.context.view_layer.update()
    assert run(scan_duplicates(bpy.context.view_layer)) == {first: first, second: second}


def test_instancers_with_equal_settings_keep_their_own_collections(scene):
    for name in "AB":
        collection = move_to_collection(add_tiles(name, size=1 if name == "A" else 2))
        add_collection_instance(f"Copy {name}", collection)
    areas = {name: group.geometry.areas.sum() for name, group in read_instance_groups().items()}
    assert areas == {"Copy A / A": 1, "Copy B / B": 4}


def test_instancers_with_one_mesh_keep_the_motion_of_their_own_modifiers(scene):
    moving = add_scatter(2, add_tiles("Tile")).copy()
    moving.name = "Moving"
    moving.modifiers.new("", "WAVE")
    scene.collection.objects.link(moving)
    groups = read_instance_groups()
    assert groups["Scatter / Tile"].static
    assert not groups["Moving / Tile"].static


def test_objects_of_a_background_scene_keep_their_own_settings(scene):
    mesh = add_tiles("Tile").data
    scene.background_set = bpy.data.scenes.new("Background")
    for resolution in (16, 32):
        set_settings(link_object("Copy", mesh, scene.background_set.collection), resolution=resolution)
    assert sorted(group.explicit_resolution for group in read_instance_groups().values()) == [0, 16, 32]


def hide_instancer_in_render(obj):
    obj.instance_type, obj.instance_collection = "COLLECTION", move_to_collection(add_tiles())
    obj.show_instancer_for_render = False


@pytest.mark.parametrize("is_active_layer", [True, False])
@pytest.mark.parametrize(
    "apply_edit",
    [
        lambda obj, view_layer: obj.hide_set(True, view_layer=view_layer),
        lambda obj, _: setattr(obj, "hide_viewport", True),
        lambda obj, _: setattr(obj, "hide_render", True),
        lambda obj, _: hide_instancer_in_render(obj),
        lambda *_: setattr(add_scatter(1).modifiers[0], "show_render", False),
        lambda *_: move_to_collection(add_tiles(hide_render=True)),  # A collection instance could show it.
    ],
)
def test_one_object_makes_the_viewport_differ_from_a_render(scene, apply_edit, is_active_layer):
    objects = [link_object("Empty") for _ in range(9)]
    objects[2].hide_viewport = objects[2].hide_render = True
    view_layer = bpy.context.view_layer if is_active_layer else scene.view_layers.new("Other")
    with bpy.context.temp_override(view_layer=view_layer):
        assert is_viewport_render_equivalent(scene, view_layer)
        apply_edit(objects[5], view_layer)
        assert not is_viewport_render_equivalent(scene, view_layer)
