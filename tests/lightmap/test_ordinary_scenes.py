"""Scenes with keyframes, scattered instances, volumes, unit scales and long names."""

import json
import struct

import bpy
import numpy as np
import pytest

from cubelight.addon.fog.exporters import unfogged_export
from cubelight.addon.scene.file_io import open_scene, save_scene
from cubelight.shaders.graph.builder import add_node, get_or_create_node_tree, set_input
from support.levels import (
    add_collection_instance,
    add_scatter,
    add_tiles,
    get_finding_codes,
    move_to_collection,
)
from support.lightmaps import add_floor, add_sun, run_bake
from support.scenes import add_camera, add_light, add_primitive, create_diffuse_material, render_image


@pytest.fixture(autouse=True)
def low_resolution(scene):
    scene.cubelight_check.resolution = 16


def create_principled_material(color):
    material = bpy.data.materials.new("Paint")
    set_input(get_or_create_node_tree(material).nodes["Principled BSDF"].inputs["Base Color"], color)
    return material


def read_gltf(file):
    data = file.read_bytes()
    return json.loads(data[20 : 20 + struct.unpack_from("<I", data, 12)[0]])


def test_bake_uses_current_frame_when_render_differs_from_viewport(scene):
    tile = add_floor()
    for frame, x in ((1, 0), (15, 3)):
        tile.location.x = x
        tile.keyframe_insert("location", frame=frame)
    tile.cubelight_lightmap.mobility = "STATIC"
    add_tiles("Not rendered", hide_render=True)
    scene.frame_set(15)
    assert run_bake().instances["Floor"]["location"] == [3, 0, 0]


def test_bake_keeps_referenced_uv_map_under_array_modifier():
    cube = add_primitive("cube", material := create_diffuse_material(1))
    cube.data.uv_layers.new(name="Detail")
    cube.cubelight_lightmap.resolution = 64
    cube.modifiers.new("Array", "ARRAY")
    add_node(material.node_tree, "UVMap", uv_map="Detail")

    def read_detail_uvs():
        mesh = cube.evaluated_get(bpy.context.evaluated_depsgraph_get()).data
        return [entry.vector[:] for entry in mesh.uv_layers["Detail"].uv]

    expected = read_detail_uvs()
    assert run_bake().instances["Cube"]["uv_map"] == "Lightmap"
    assert read_detail_uvs() == expected
    bpy.ops.cubelight.clear_lightmaps()
    assert (cube.cubelight_lightmap.uv_channel, len(cube.modifiers)) == (1, 1)


def test_instancer_is_baked_when_its_instances_lack_uvs():
    tree = (rocks := add_scatter(2)).modifiers[0].node_group
    bpy.data.objects.remove(rocks)
    tree.interface.new_socket("Geometry", in_out="INPUT", socket_type="NodeSocketGeometry")
    join, output = tree.nodes.new("GeometryNodeJoinGeometry"), tree.nodes["Group Output"].inputs[0]
    for source in (output.links[0].from_socket, tree.nodes.new("NodeGroupInput").outputs[0]):
        tree.links.new(source, join.inputs[0])
    tree.links.new(join.outputs[0], output)
    add_floor().modifiers.new("Rocks", "NODES").node_group = tree
    lightmaps = run_bake()
    assert list(lightmaps.instances) == ["Floor"]
    assert any(text.startswith("Floor / Instance has no lightmap") for text in lightmaps.result.warnings)
    partial_warnings = run_bake(objects=[add_floor("Shelf", location=(9, 0, 0))]).result.warnings
    assert any(text.startswith("Floor / Instance has no lightmap") for text in partial_warnings)


@pytest.mark.parametrize("modifiers", [[], ["ARRAY"]])
def test_layout_is_independent_of_previous_density(modifiers):
    monkey = add_primitive("monkey")
    for kind in modifiers:
        monkey.modifiers.new(kind, kind)

    def bake_at_density(density):
        return run_bake(density=density, samples=1).instances["Suzanne"]

    coarse, fine = bake_at_density(10), bake_at_density(40)
    assert fine["resolution"] > 2 * coarse["resolution"]
    assert fine["uv_map"] == coarse["uv_map"]
    assert bake_at_density(10) == coarse
    bpy.ops.cubelight.clear_lightmaps()
    assert (monkey.data.uv_layers.keys(), monkey.modifiers.keys()) == (["UVMap"], modifiers)


def test_outward_facing_room_is_reported_and_flipped():
    add_primitive("cube", size=4).cubelight_lightmap.resolution = 32
    add_light("POINT", 50, location=(0, 0, 1))
    add_camera((1, 1, 0))
    assert any("No light reaches the front of Cube" in text for text in run_bake().result.warnings)
    assert get_finding_codes("normals") == ["normals-flipped"]
    bpy.ops.cubelight.flip_faces()
    assert get_finding_codes("normals") == []
    assert run_bake().atlases[0].min() > 0


def test_nested_interior_mesh_reports_no_flipped_normals():
    add_primitive("cube", size=5)
    add_primitive("cube", size=4).data.flip_normals()
    add_light("POINT", 50, location=(0, 0, 1))
    add_camera((1, 1, 0))
    assert get_finding_codes("normals") == []


def test_bake_skips_volumes_and_particles_and_ignores_deleted_keyframes(scene):
    volume_material = create_diffuse_material(0)
    output = volume_material.node_tree.get_output_node("ALL")
    volume_material.node_tree.links.clear()
    set_input(output.inputs["Volume"], add_node(volume_material.node_tree, "VolumeAbsorption")[0])
    add_primitive("cube", volume_material)
    emitter = add_floor()
    emitter.keyframe_insert("location")
    emitter.keyframe_delete("location")
    particle_settings = emitter.modifiers.new("Sparks", "PARTICLE_SYSTEM").particle_system.settings
    particle_settings.count, particle_settings.frame_end, particle_settings.render_type = 3, 1, "OBJECT"
    particle_settings.instance_object = add_tiles("Spark", location=(9, 0, 0))
    scene.frame_set(1)
    scene.frame_set(2)
    assert sorted(run_bake().instances) == ["Floor", "Spark"]


def test_clear_in_copy_keeps_files_of_original(scene, tmp_path):
    add_floor()
    scene.cubelight_lightmaps.samples, scene.cubelight_lightmaps.denoise = 1, False
    save_scene(tmp_path / "day.blend")
    bpy.ops.cubelight.bake_lightmaps()
    expected = set(tmp_path.glob("lightmaps/day_*"))
    save_scene(tmp_path / "night.blend")
    bpy.ops.cubelight.clear_lightmaps()
    assert len(expected) == 3  # The atlas, the probes and the index.
    assert set(tmp_path.glob("lightmaps/day_*")) == expected


def test_glb_is_in_meters_and_node_names_match_index(scene, tmp_path):
    scene.unit_settings.scale_length = 0.01
    add_collection_instance(
        "Long name " * 6, move_to_collection(add_floor("Wall" * 15, 400)), location=(300, 0, 0)
    )
    add_camera((0, 0, 200), clip_end=1000)
    (name,) = run_bake(tmp_path, output={"export": "glb"}).instances
    model = read_gltf(tmp_path / "level_lightmap.glb")
    nodes = {entry["name"]: entry for entry in model["nodes"]}
    assert nodes[name]["translation"] + nodes[name]["scale"] == pytest.approx([3, 0, 0, 0.01, 0.01, 0.01])
    assert nodes["Camera"]["translation"] == pytest.approx([0, 2, 0])
    assert model["cameras"][0]["perspective"]["zfar"] == pytest.approx(10)


def test_baked_view_updates_and_exports_edited_base_color(tmp_path):
    add_floor(material=(source_material := create_principled_material(0.8)))
    source_material.node_tree.nodes["Principled BSDF"].inputs["Specular IOR Level"].default_value = 0
    add_sun()
    add_camera((0, -0.1, 3))
    run_bake(view="baked")
    set_input(source_material.node_tree.nodes["Principled BSDF"].inputs["Base Color"], red := (0.5, 0.1, 0.1))
    bpy.context.view_layer.update()
    assert render_image(size=(4, 4))[2, 2, :3] == pytest.approx(red, abs=0.01)
    with unfogged_export():
        bpy.ops.export_scene.gltf(filepath=str(tmp_path / "own.glb"))
    (material,) = read_gltf(tmp_path / "own.glb")["materials"]
    assert "emissiveTexture" not in material
    assert material["pbrMetallicRoughness"]["baseColorFactor"][:3] == pytest.approx(red)
    bpy.ops.export_scene.fbx(filepath=str(tmp_path / "own.fbx"))
    open_scene(tmp_path / "own.fbx")
    assert np.allclose(bpy.data.materials[0].diffuse_color[:3], red)
