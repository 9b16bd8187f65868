"""Chrome under edits of its values, its material and its object."""

import bpy
import numpy as np
import pytest

from cubelight.addon.reflections import chrome_groups, dynamic
from cubelight.addon.reflections.chrome import add_chrome, remove_chrome
from cubelight.addon.reflections.chrome_values import get_chrome_layers
from cubelight.addon.scene.file_io import open_scene, save_scene
from cubelight.shaders.graph.builder import get_or_create_node_tree, set_input
from support.editing import create_override, join_objects, select_objects, separate_faces
from support.scenes import add_camera, add_light, add_primitive, render_image, set_world
from support.skies import create_cubemap

RED, GREEN, BLUE = (0.8, 0.1, 0.1), (0.1, 0.8, 0.1), (0, 0, 1)
QUICK_CAPTURE = {"size": 16, "samples": 1, "denoise": False}


@pytest.fixture(autouse=True)
def camera(scene):
    return add_camera((0, -0.01, 6), lens=500)


def create_red_material():
    material = bpy.data.materials.new("Paint")
    set_base_color(material, RED)
    return material


def set_base_color(material, color):
    set_input(get_or_create_node_tree(material).nodes["Principled BSDF"].inputs["Base Color"], color)


def add_blue_chrome(obj, **settings):
    add_chrome([obj], create_cubemap(lambda directions: np.zeros_like(directions) + BLUE, 2), **settings)


def render_center():
    bpy.context.view_layer.update()
    return render_image(size=(3, 3), samples=1)[1, 1, :3]


def add_two_slot_plane():
    """The camera sees the second slot."""
    plane = add_primitive("plane", create_red_material())
    plane.data.materials.append(create_red_material())
    plane.data.polygons[0].material_index = 1
    return plane


def test_chrome_is_relinked_after_bsdf_is_linked_to_output():
    add_blue_chrome(plane := add_primitive("plane", create_red_material()))
    tree = plane.active_material.node_tree
    tree.links.new(tree.nodes["Principled BSDF"].outputs[0], tree.get_output_node("CYCLES").inputs[0])
    assert render_center() == pytest.approx(BLUE, abs=0.01)


def test_chrome_over_phong_follows_base_color():
    add_light("SUN", 1)
    plane = add_primitive("plane", create_red_material())
    bpy.ops.cubelight.add_phong(specular=0, ambient=0)
    add_blue_chrome(plane, amount=0)
    set_base_color(plane.active_material, GREEN)
    assert render_center() == pytest.approx(GREEN, abs=0.01)


def test_remove_chrome_keeps_color_edit():
    add_blue_chrome(plane := add_primitive("plane", create_red_material()))
    set_base_color(plane.active_material, GREEN)
    bpy.ops.cubelight.remove_chrome()
    base_color = plane.active_material.node_tree.nodes["Principled BSDF"].inputs["Base Color"]
    assert base_color.default_value[:3] == pytest.approx(GREEN)


def test_remove_blend_keeps_chrome_settings():
    plane = add_primitive("plane", create_red_material())
    bpy.ops.cubelight.set_blend(mode="TRANSLUCENT")
    add_blue_chrome(plane, amount=0.5)
    bpy.ops.cubelight.remove_blend()
    assert plane.active_material.cycles.emission_sampling == "NONE"
    assert plane.cubelight_chrome.amount == 0.5


def test_input_of_primary_layer_sets_every_slot_and_the_property():
    add_blue_chrome(plane := add_two_slot_plane())
    get_chrome_layers(plane)[0].inputs["Amount"].default_value = 0
    assert render_center() == pytest.approx(RED, abs=0.01)
    plane.cubelight_chrome.fresnel = 0.5
    assert plane.cubelight_chrome.amount == 0


def test_keyed_input_animates_every_slot(scene):
    add_blue_chrome(plane := add_two_slot_plane())
    amount = get_chrome_layers(plane)[0].inputs["Amount"]
    for frame, amount.default_value in ((1, 1), (2, 0)):
        amount.keyframe_insert("default_value", frame=frame)
    bpy.context.view_layer.update()
    for frame, expected in ((1, BLUE), (2, RED)):
        scene.frame_set(frame)
        assert render_center() == pytest.approx(expected, abs=0.01)
    assert plane.cubelight_chrome.amount == 0


def test_roughness_input_adds_blurred_levels():
    plane = add_primitive("plane")
    add_chrome([plane], create_cubemap(lambda directions: (directions[..., 2:] > 0.9) * np.ones(3), 16))
    assert render_center()[0] == pytest.approx(1)
    get_chrome_layers(plane)[0].inputs["Roughness"].default_value = 1
    assert render_center()[0] < 0.4


def test_roughness_applies_to_baked_frames(scene):
    set_world(0)
    plane, lamp = (
        add_primitive("plane"),
        add_primitive("cube", create_red_material(), size=3, location=(0, 0, 10)),
    )
    strength = lamp.active_material.node_tree.nodes["Principled BSDF"].inputs["Emission Strength"]
    for frame, strength.default_value in ((1, 1), (2, 3)):
        strength.keyframe_insert("default_value", frame=frame)
    select_objects(plane)
    bpy.ops.cubelight.add_dynamic_chrome(**QUICK_CAPTURE)

    def render_frames():
        return [render_center()[0] for frame in (1, 2, 3) if not scene.frame_set(frame)]

    bpy.ops.cubelight.bake_reflections(frame_start=1, frame_end=3)
    assert render_frames() == pytest.approx([1, 3, 3], rel=0.05)
    plane.cubelight_chrome.roughness = 1
    actual = render_frames()
    bpy.ops.cubelight.bake_reflections(frame_start=1, frame_end=3)
    assert actual == pytest.approx(render_frames(), rel=0.01)
    assert 0 < actual[0] < 0.2


def test_join_keeps_values_of_each_part():
    add_blue_chrome(host := add_primitive("plane", create_red_material(), location=(5, 0, 0)))
    add_blue_chrome(part := add_primitive("plane", create_red_material()), amount=0)
    join_objects(host, part)
    assert render_center() == pytest.approx(RED, abs=0.01)
    host.cubelight_chrome.amount = 1
    assert render_center() == pytest.approx(BLUE, abs=0.01)


def test_separated_faces_keep_chrome():
    grid = add_primitive("grid", create_red_material(), x_subdivisions=3, y_subdivisions=1)
    add_blue_chrome(grid, amount=0.5)
    part = separate_faces(grid, [1])
    assert render_center() == pytest.approx(np.add(RED, BLUE) / 2, abs=0.01)
    part.cubelight_chrome.amount = 1
    assert grid.cubelight_chrome.amount == 0.5


def add_dynamic_sphere(location):
    sphere = add_primitive("ico_sphere", subdivisions=1, location=location)
    bpy.ops.cubelight.add_dynamic_chrome(**QUICK_CAPTURE)
    return sphere


def get_probe_positions(scene):
    bpy.context.view_layer.update()
    positions = [probe.matrix_world.translation[:] for probe in dynamic.list_dynamic_probes(scene)]
    assert len(positions) == sum(obj.type == "EMPTY" for obj in scene.objects)
    return np.array(sorted(positions)).round(3).tolist()


@pytest.mark.parametrize("is_linked", [False, True])
def test_duplicate_gets_its_own_probe_and_deleting_it_removes_that(scene, is_linked):
    source = add_dynamic_sphere((1, 0, 0))
    bpy.ops.object.duplicate(linked=is_linked)
    duplicate = bpy.context.object
    duplicate.location.x, duplicate.name = 5, "Renamed"
    assert get_probe_positions(scene) == [[1, 0, 0], [5, 0, 0]]
    assert [
        chrome_groups.find_group_probe(chrome_groups.find_object_group(obj)).parent
        for obj in (source, duplicate)
    ] == [
        source,
        duplicate,
    ]
    bpy.ops.object.delete()
    assert get_probe_positions(scene) == [[1, 0, 0]]


def test_explicit_probe_of_another_object_stays_shared(scene):
    probe = dynamic.find_source_probe(add_dynamic_sphere((1, 0, 0)))
    add_chrome([add_primitive("plane")], probe)
    assert get_probe_positions(scene) == [[1, 0, 0]]


def test_join_leaves_probe_at_its_part(scene):
    part = add_dynamic_sphere((1, 0, 0))
    join_objects(host := add_primitive("cube", create_red_material(), location=(5, 0, 0)), part)
    host.location.z = 2
    assert get_probe_positions(scene) == [[1, 0, 2]]
    remove_chrome([host])
    assert get_probe_positions(scene) == []


def test_library_override_keeps_chrome_after_reopening(tmp_path):
    add_primitive("plane", create_red_material())
    plane = create_override("Plane", tmp_path)
    add_camera((0, -0.01, 6), lens=500)
    add_blue_chrome(plane, amount=0.5)
    save_scene(tmp_path / "level.blend")
    plane = open_scene(tmp_path / "level.blend").objects["Plane"]
    assert plane.cubelight_chrome.amount == 0.5
    assert render_center() == pytest.approx(np.add(RED, BLUE) / 2, abs=0.01)
    remove_chrome([plane])
    assert plane.active_material.library


def test_separated_part_gets_a_probe_at_its_center(scene):
    grid = add_primitive("grid", x_subdivisions=2, y_subdivisions=1)
    bpy.ops.cubelight.add_dynamic_chrome(**QUICK_CAPTURE)
    part = separate_faces(grid, [1])
    assert get_probe_positions(scene) == [[0, 0, 0], [0.5, 0, 0]]
    assert chrome_groups.find_group_probe(chrome_groups.find_object_group(part)).parent == part
