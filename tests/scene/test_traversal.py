import bpy
import bmesh
import numpy as np
import pytest

from cubelight.addon.blender.cleanup import CleanupStack
from cubelight.addon.scene.evaluation import read_render_depsgraph
from cubelight.addon.scene.motion import is_static
from cubelight.addon.scene.traversal import read_scene_geometry
from cubelight.shaders.graph.roles import set_role
from support.levels import (
    add_collection_instance,
    add_scatter,
    add_tiles,
    link_object,
    move_to_collection,
    read_instance_groups,
)
from support.scenes import add_light, add_primitive, create_diffuse_material
from support.snapshot import create_snapshot


@pytest.fixture(params=["viewport", "render"])
def evaluation_mode(scene, request):
    if request.param == "render":
        add_tiles("Not rendered", hide_render=True)


def test_instance_groups_share_geometry_and_have_separate_matrices(evaluation_mode):
    source = add_tiles("Tile")
    link_object("Twin", source.data, location=(1, 2, 3))
    add_scatter(3, source)
    add_collection_instance(
        "Prop", move_to_collection(add_tiles("Inner", location=(1, 0, 0))), location=(0, 5, 0)
    )
    groups_by_name = read_instance_groups(include_shading=True)
    assert set(groups_by_name) == {"Tile", "Twin", "Scatter / Tile", "Prop / Inner"}
    assert (
        groups_by_name["Tile"].geometry
        is groups_by_name["Twin"].geometry
        is groups_by_name["Scatter / Tile"].geometry
    )
    assert groups_by_name["Twin"].matrices[0, :3, 3].tolist() == [1, 2, 3]
    assert groups_by_name["Prop / Inner"].matrices[0, :3, 3].tolist() == [1, 5, 0]
    assert groups_by_name["Scatter / Tile"].matrices[:, 2, 3].tolist() == [0, 1, 2]
    assert len(np.unique(groups_by_name["Scatter / Tile"].persistent_ids, axis=0)) == 3
    assert len(set(groups_by_name["Scatter / Tile"].random_ids)) == 3


def test_text_curves_and_generated_meshes_are_collected_once(evaluation_mode):
    bpy.ops.object.text_add()
    bpy.ops.curve.primitive_bezier_circle_add()
    bpy.context.object.name, bpy.context.object.data.bevel_depth = "Ring", 0.1
    bpy.ops.curve.primitive_bezier_curve_add()
    add_scatter(2)
    assert {
        name: len(instance_group.matrices) for name, instance_group in read_instance_groups().items()
    } == {
        "Text": 1,
        "Ring": 1,
        "Scatter / Instance": 2,
    }


def test_include_shading_reads_normals_and_materials(evaluation_mode):
    cube = add_primitive("cube", create_diffuse_material(0.1))
    cube.data.materials.append(second_material := create_diffuse_material(0.2))
    cube.data.polygons[5].material_index = 1
    instance_group = read_instance_groups(include_shading=True)["Cube"]
    assert instance_group.materials[1] == second_material
    assert instance_group.geometry.triangle_materials.tolist() == [0] * 10 + [1] * 2
    assert instance_group.geometry.corner_normals[-1].tolist() == [0, 0, 1]


def test_read_scene_geometry_uses_render_visibility_and_subdivision_levels(scene):
    add_tiles("Viewport only", hide_render=True)
    add_tiles("Render only", hide_viewport=True)
    add_tiles("Hidden in view layer").hide_set(True)
    modifier = add_tiles("Divided").modifiers.new("", "SUBSURF")
    modifier.levels, modifier.render_levels = 1, 3
    set_role(add_tiles("Skybox"), "skybox")
    groups_by_name = read_instance_groups()
    assert set(groups_by_name) == {"Render only", "Hidden in view layer", "Divided"}
    assert len(groups_by_name["Divided"].geometry.areas) == 2 * 4**3


def test_read_scene_geometry_preserves_file_and_calls_no_render_handler(evaluation_mode):
    door = add_tiles("Door")
    door.keyframe_insert("location")
    bpy.context.view_layer.update()
    door.location.x = 7  # Not keyed yet.
    calls = []
    bpy.app.handlers.render_complete.append(handler := lambda *_: calls.append(1))
    expected_state = create_snapshot()
    read_instance_groups()
    bpy.app.handlers.render_complete.remove(handler)
    assert create_snapshot() == expected_state
    assert not calls


@pytest.mark.parametrize("modifier", [None, "TRIANGULATE"])
def test_read_scene_geometry_includes_edit_mode_changes(evaluation_mode, modifier):
    plane = add_primitive("plane", size=1)
    plane.data.uv_layers.new()
    if modifier:
        plane.modifiers.new("", modifier)
    link_object("Twin", plane.data)
    bpy.ops.object.mode_set(mode="EDIT")
    edit_mesh = bmesh.from_edit_mesh(plane.data)
    bmesh.ops.scale(edit_mesh, vec=(3, 1, 1), verts=edit_mesh.verts)
    bmesh.update_edit_mesh(plane.data)
    for instance_group in read_instance_groups().values():
        assert instance_group.geometry.areas.sum() == pytest.approx(3)
        assert instance_group.geometry.uv_areas.sum() == pytest.approx(1)
    assert plane.mode == "EDIT"


def test_get_resolution_prefers_instancer_then_object_then_default(scene):
    inner = add_tiles("Inner")
    collection = move_to_collection(inner)
    add_collection_instance("Plain", collection)
    add_collection_instance("Set", collection).cubelight_lightmap.resolution = 30
    assert [instance_group.get_resolution(62) for instance_group in read_instance_groups().values()] == [
        64,
        32,
    ]
    inner.cubelight_lightmap.resolution = 8
    assert [instance_group.get_resolution(62) for instance_group in read_instance_groups().values()] == [
        8,
        32,
    ]


def test_is_static_is_false_for_animated_marked_and_dependent_objects(scene):
    unanimated, keyed, marked_movable, marked_static, constant_driven, frame_driven = (
        add_tiles() for _ in range(6)
    )
    for obj in (keyed, marked_static):
        obj.keyframe_insert("location")
    marked_movable.cubelight_lightmap.mobility, marked_static.cubelight_lightmap.mobility = (
        "MOVABLE",
        "STATIC",
    )
    constant_driven.driver_add("location", 0).driver.expression = "2"
    frame_driven.driver_add("location", 0).driver.expression = "frame / 2"
    constrained = add_tiles()
    constrained.constraints.new("COPY_LOCATION").target = keyed
    animated_light = add_light("POINT", 1)
    animated_light.data.keyframe_insert("energy")
    assert all(
        map(
            is_static,
            [
                unanimated,
                marked_static,
                constant_driven,
                add_tiles(parent=marked_static),
                add_light("SUN", 1),
            ],
        )
    )
    assert not any(
        map(
            is_static,
            [keyed, marked_movable, frame_driven, constrained, animated_light, add_tiles(parent=keyed)],
        )
    )
    add_collection_instance("Cart", move_to_collection(add_tiles("Load")), parent=marked_movable)
    assert not read_instance_groups()["Cart / Load"].static


def test_read_uvs_maps_non_finite_values_out_of_range(scene):
    add_tiles(boxes=[(np.nan, np.inf, 1, 1)])
    assert (np.abs(read_instance_groups()["Tiles"].geometry.uvs) == 1e6).all()


def test_instances_of_a_nested_movable_instancer_are_not_static(evaluation_mode, scene):
    kit, room = (
        move_to_collection(add_tiles("Door")),
        move_to_collection(add_tiles("Hidden", hide_render=True)),
    )
    kit.objects.link(bpy.data.objects.new("Lamp", bpy.data.lights.new("Lamp", "POINT")))
    for x, mobility in enumerate(("AUTO", "MOVABLE", "AUTO")):
        nested = add_collection_instance("Nested", kit, location=(x, 0, 0))
        nested.cubelight_lightmap.mobility = mobility
        room.children.link(move_to_collection(nested))
    add_collection_instance("Level", move_to_collection(add_collection_instance("Room", room)))
    geometry = read_scene_geometry(scene, bpy.context.view_layer, include_shading=True)
    positions = {group.static: group.matrices[:, 0, 3].tolist() for group in geometry.instance_groups}
    assert positions == {True: [0, 2], False: [1]}
    assert {matrix[0, 3]: static for _, static, matrix in geometry.lights} == {0: True, 1: False, 2: True}


def test_read_render_depsgraph_leaves_handler_lists_and_rigid_bodies_unchanged(scene):
    add_tiles("Not rendered", hide_render=True)
    crate = add_primitive("cube")
    bpy.ops.rigidbody.object_add()
    for frame in range(1, 6):
        scene.frame_set(frame)
    expected_height = crate.matrix_world.translation.z
    with CleanupStack() as cleanup:
        cleanup.add_handler("render_pre", handler := lambda *_: None)

        def read_state(depsgraph):
            height = crate.evaluated_get(depsgraph).matrix_world.translation.z
            return depsgraph.mode, handler in bpy.app.handlers.render_pre, height

        state = read_render_depsgraph(scene, bpy.context.view_layer, read_state)
    assert state == ("RENDER", True, pytest.approx(expected_height))
    scene.frame_set(6)
    assert crate.matrix_world.translation.z < expected_height < 0


@pytest.mark.parametrize("animated_part", ["parent", "mesh"])
def test_read_scene_geometry_marks_all_users_of_an_animated_parent_or_mesh_as_movable(scene, animated_part):
    mesh, parent = add_tiles("A").data, link_object("Parent", None)
    link_object("B", mesh)
    link_object("C", mesh.copy())
    link_object("D", mesh)
    if animated_part == "parent":
        parent.keyframe_insert("location")
        for name in "ABD":
            scene.objects[name].parent = parent
    else:
        mesh.vertices[0].keyframe_insert("co")
    groups = read_scene_geometry(scene, bpy.context.view_layer).instance_groups
    assert {group.name: group.static for group in groups} == {"A": False, "B": False, "C": True, "D": False}
