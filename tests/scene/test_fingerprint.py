import zlib

import bpy
import numpy as np
import pytest

from cubelight.addon.scene.fingerprint import compute_fingerprint, find_changed_labels
from cubelight.addon.scene.geometry_hash import hash_attribute
from support.levels import add_collection_instance, move_to_collection
from support.scenes import add_camera, add_light, add_primitive, create_diffuse_material, set_world


def get_fingerprint():
    return compute_fingerprint(bpy.context.evaluated_depsgraph_get())


@pytest.fixture
def cube(scene):
    set_world(0.5)
    add_light("SUN", 1)
    add_camera((0, -5, 0))
    cube = add_primitive("cube", create_diffuse_material(0.5))
    cube.modifiers.new("Bevel", "BEVEL")
    tree = cube.active_material.node_tree
    ramp = tree.nodes.new("ShaderNodeValToRGB")
    ramp.name = "Ramp"
    tree.links.new(ramp.outputs[0], tree.nodes["Diffuse BSDF"].inputs["Roughness"])
    return cube


EDITS = {
    "move": (lambda cube: setattr(cube, "location", (0, 0, 1)), ["Object Cube"]),
    "vertex": (lambda cube: setattr(cube.data.vertices[0], "co", (-2, -1, -1)), ["Object Cube"]),
    "uv": (lambda cube: setattr(cube.data.uv_layers[0].data[0], "uv", (0.1, 0.2)), ["Object Cube"]),
    "modifier": (lambda cube: setattr(cube.modifiers[0], "width", 0.3), ["Object Cube"]),
    "hide": (lambda cube: setattr(cube, "hide_render", True), ["Material Matte", "Object Cube"]),
    "light": (lambda cube: setattr(bpy.data.lights[0], "energy", 2), ["Light Sun"]),
    "world": (lambda cube: set_world(0.1), ["World"]),
    "ramp": (
        lambda cube: setattr(
            cube.active_material.node_tree.nodes["Ramp"].color_ramp.elements[0], "position", 0.2
        ),
        ["Material Matte"],
    ),
    "select": (lambda cube: cube.select_set(False), []),
    "camera": (lambda cube: setattr(bpy.context.scene.camera, "location", (9, 9, 9)), []),
    "node layout": (lambda cube: setattr(cube.active_material.node_tree.nodes[0], "location", (9, 9)), []),
    "frame": (lambda cube: bpy.context.scene.frame_set(9), []),
}


@pytest.mark.parametrize("edit", EDITS)
def test_find_changed_labels_reports_edited_datablock(cube, edit):
    apply_edit, expected = EDITS[edit]
    previous = get_fingerprint()
    apply_edit(cube)
    cube.active_material.update_tag()
    assert find_changed_labels(previous, get_fingerprint()) == expected


def test_fingerprint_is_stable_across_save_and_load(cube, tmp_path):
    previous = get_fingerprint()
    bpy.ops.wm.save_as_mainfile(filepath=str(tmp_path / "a.blend"))
    for _ in range(10):  # The bevel's rounding depends on memory addresses.
        bpy.ops.wm.open_mainfile(filepath=str(tmp_path / "a.blend"))
        assert get_fingerprint() == previous


def test_fingerprint_detects_material_animation(cube, scene):
    color_socket = cube.active_material.node_tree.nodes["Diffuse BSDF"].inputs["Color"]
    color_socket.keyframe_insert("default_value", frame=1)
    color_socket.default_value = (1, 0, 0, 1)
    color_socket.keyframe_insert("default_value", frame=5)
    scene.frame_set(1)
    previous = get_fingerprint()
    scene.frame_set(3)
    assert find_changed_labels(previous, get_fingerprint()) == ["Material Matte"]


def test_fingerprint_detects_edit_of_render_only_object(cube):
    cube.hide_viewport = True
    previous = get_fingerprint()
    cube.location.x = 3
    assert find_changed_labels(previous, get_fingerprint()) == ["Object Cube"]


def test_fingerprint_ignores_viewport_hiding_and_detects_edits_while_hidden(cube):
    previous = get_fingerprint()
    cube.hide_set(True)
    assert get_fingerprint() == previous
    cube.modifiers[0].segments = 2
    assert find_changed_labels(previous, get_fingerprint()) == ["Object Cube"]


def test_fingerprint_detects_visibility_of_instance_source_and_instancer(cube):
    instancer = add_collection_instance("Kit", move_to_collection(cube))
    for owner, name in ((instancer, "visible_shadow"), (cube, "visible_diffuse"), (cube, "hide_render")):
        previous = get_fingerprint()
        setattr(owner, name, not getattr(owner, name))
        assert "Object Kit" in find_changed_labels(previous, get_fingerprint())


def test_fingerprint_detects_light_linking_material_override_and_pixel_edits(cube):
    image = bpy.data.images.new("Paint", 2, 2)
    tree = cube.active_material.node_tree
    texture = tree.nodes.new("ShaderNodeTexImage")
    texture.image = image
    tree.links.new(texture.outputs[0], tree.nodes["Diffuse BSDF"].inputs["Color"])
    previous = get_fingerprint()
    (receivers := bpy.data.collections.new("Lit")).objects.link(cube)
    bpy.data.objects["Sun"].light_linking.receiver_collection = receivers
    bpy.context.view_layer.material_override = create_diffuse_material(1)
    image.pixels[0] = 1
    assert find_changed_labels(previous, get_fingerprint()) == [
        "Light Sun",
        "Material Matte",
        "Material override",
    ]


def test_fingerprint_reads_mesh_in_edit_mode(cube):
    bpy.ops.object.mode_set(mode="EDIT")
    previous = get_fingerprint()
    assert get_fingerprint() == previous
    bpy.ops.mesh.select_all(action="SELECT")
    bpy.ops.mesh.subdivide()
    assert find_changed_labels(previous, get_fingerprint()) == ["Object Cube"]


def test_hash_attribute_keeps_the_stored_checksum_of_custom_normals(scene):
    mesh = add_primitive("cube").data
    mesh.normals_split_custom_set_from_vertices([(0.6, -0.8, 0)] * len(mesh.vertices))
    if not (attribute := mesh.attributes.get("custom_normal")):
        pytest.skip("Custom normals are no attribute in this version of Blender")
    values = np.array([element.value[:] for element in attribute.data], np.int32)
    assert values.min() < 0 < values.max()
    assert hash_attribute(attribute) == ("custom_normal", "CORNER", zlib.crc32(values))
