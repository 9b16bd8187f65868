"""Export for Unreal, read the FBX with ufbx, and run the editor script against the stub of Unreal's API."""

import json
import math
from types import SimpleNamespace

import bpy
import numpy as np
import pytest
from mathutils import Matrix, Vector

from cubelight.addon.blend import set_blend
from cubelight.addon.blender.images import read_raw_pixels
from cubelight.addon.fog.fog import add_fog
from cubelight.addon.fog.volumes import add_fog_volume
from cubelight.addon.jobs import run
from cubelight.addon.level.exporting import export_level
from cubelight.addon.level.settings import ExportSettings
from cubelight.addon.lightmap.metadata import has_bake
from cubelight.addon.mirror.editing import add_mirror, add_to_reflection_list
from cubelight.addon.phong import add_phong
from cubelight.addon.reflections.chrome import add_chrome
from cubelight.addon.scene.file_io import load_empty_scene
from cubelight.shaders.graph.builder import get_or_create_node_tree
from support import cubes
from support.fbx import read_fbx
from support.scenes import add_camera, add_light, add_primitive, create_diffuse_material, set_world
from support.snapshot import create_snapshot
from support.unreal_editor import UnrealEditor, read_actor_corners, read_actor_pose
from support.unreal_hlsl import compile_custom_expressions, needs_glslang

HOSTILE_NAME = '../"); import os # </script> é'
SUN_IRRADIANCE = 2.0
TO_UNREAL = np.array([100, -100, 100])


def add_named_primitive(name, primitive="cube", material=None, **arguments):
    obj = add_primitive(primitive, material or create_diffuse_material(0.5), **arguments)
    obj.name = name
    return obj


def create_textured_material():
    material = bpy.data.materials.new("Tiles")
    tree = get_or_create_node_tree(material)
    shader = next(node for node in tree.nodes if node.type == "BSDF_PRINCIPLED")
    mapping = tree.nodes.new("ShaderNodeMapping")
    mapping.inputs["Location"].default_value = (0.1, 0.2, 0)
    mapping.inputs["Rotation"].default_value = (0, 0, 0.5)
    mapping.inputs["Scale"].default_value = (2, 2, 1)
    tree.links.new(tree.nodes.new("ShaderNodeTexCoord").outputs["UV"], mapping.inputs[0])
    normal_map = tree.nodes.new("ShaderNodeNormalMap")
    tree.links.new(normal_map.outputs[0], shader.inputs["Normal"])
    for name, target in (("Color", shader.inputs["Base Color"]), ("Normal", normal_map.inputs["Color"])):
        texture = tree.nodes.new("ShaderNodeTexImage")
        texture.image = bpy.data.images.new(name, 4, 4, is_data=name == "Normal")
        texture.image.generated_color = (0.5, 0.5, 1, 1)
        texture.image.pack()
        tree.links.new(mapping.outputs[0], texture.inputs[0])
        tree.links.new(texture.outputs[0], target)
    return material


def add_painted_cube():
    material = bpy.data.materials.new("Paint")
    tree = get_or_create_node_tree(material)
    shader = next(node for node in tree.nodes if node.type == "BSDF_PRINCIPLED")
    tree.links.new(tree.nodes.new("ShaderNodeVertexColor").outputs[0], shader.inputs["Base Color"])
    colors = add_named_primitive("Painted", material=material, size=0.3).data.color_attributes
    colors.new("Paint", "FLOAT_COLOR", "POINT").data.foreach_set("color", [0.2, 0.4, 0.6, 1] * 8)
    colors.active_color_index = colors.render_color_index = 0


def read_world_vertices(obj):
    return np.array([obj.matrix_world @ vertex.co for vertex in obj.data.vertices])


def assert_same_points(actual, expected):
    distances = np.linalg.norm(actual[:, None] - expected, axis=2)
    assert max(distances.min(axis=0).max(), distances.min(axis=1).max()) < 0.01


def run_script(directory):
    (directory / "DefaultEngine.ini").write_text("[Core]\nUser=1")
    editor = UnrealEditor(directory)
    editor.run_script(directory / "import_level.py")
    return editor


@pytest.fixture(scope="module")
def unbaked(tmp_path_factory):
    """A level for Unreal's own bake, with every kind of node and effect."""
    scene = load_empty_scene()
    scene.frame_end = 9
    set_world((0.1, 0.2, 0.4))
    floor = add_named_primitive("Floor", "plane", size=8)
    floor.cubelight_lightmap.resolution = 128
    crate = add_named_primitive(HOSTILE_NAME, material=create_textured_material(), location=(1, 2, 3))
    crate.rotation_euler, crate.scale, crate["loot"] = (0.3, 0.5, 0.9), (-1, 0.5, 0.25), "gold"
    sheared = add_named_primitive("Sheared", "cone", vertices=5, location=(2, 0, 0), rotation=(0, 0.7, 0.7))
    sheared.parent = crate
    for name, x in (("Twin", -3), ("twin", 3)):
        twin = add_named_primitive(name, size=0.5, location=(x, -3, 0.25))
        twin.data = bpy.data.objects["Twin"].data
    for level, x in ((1, 0.1), (0, 0)):
        add_named_primitive(f"Rock_LOD{level}", "cylinder", vertices=8 - 4 * level, location=(x, 5, 1))
    add_named_primitive("UBX_Rock_01", location=(0.5, 5, 1), rotation=(0, 0, 0.4))
    add_named_primitive("Fence-colonly", location=(7, 0, 1))
    wheel = add_named_primitive("Wheel", size=0.5, location=(0, 0, 2))
    for frame in range(1, 10):
        wheel.rotation_euler.y = math.radians(40 * (frame - 1))
        wheel.keyframe_insert("rotation_euler", frame=frame)
    sun = add_light("SUN", SUN_IRRADIANCE, (1, 2, 5))
    sun.cubelight_lightmap.mobility = "STATIONARY"
    add_light("POINT", 100, (0, 1, 3))
    add_light("SPOT", 100, (0, -1, 3)).data.spot_size = math.radians(60)
    area = add_light("AREA", 100, (2, 1, 3)).data
    area.shape, area.size, area.size_y = "RECTANGLE", 2, 0.5
    camera = add_camera((3, -9, 4), lens=18, sensor_width=36)
    add_to_reflection_list(mirror := add_mirror(floor, "water"), [crate])
    mirror.mode, mirror.reflect = "captured", "except"
    add_chrome([add_named_primitive("Chrome", size=0.5)], cubes.create_smooth_cubemap(8), roughness=0.3)
    scene.objects["Chrome"].cubelight_chrome.box_projection = True
    add_painted_cube()
    add_phong([add_named_primitive("Phong", size=0.4)], sun)
    for preset in ("MASKED", "TRANSLUCENT", "ADDITIVE", "MODULATE", "ALPHA_COMPOSITE", "SCREEN"):
        set_blend(scene, [add_named_primitive(preset, "plane", size=0.2, location=(0, -2, 1))], preset)
    add_fog(scene, "HEIGHT", density=0.05, height=2, start=3)
    add_fog_volume(scene, "SPHERE", (0, 4, 1), 4)
    scene.frame_set(1)
    bpy.ops.cubelight.add_probe(location=(0, -1, 1), size=8, samples=1, denoise=False)
    bpy.ops.cubelight.capture()
    directory, before = tmp_path_factory.mktemp("unbaked"), create_snapshot()
    settings = ExportSettings(engine="unreal", unreal_bake=True)
    result = run(export_level(scene, bpy.context.view_layer, directory, settings, name="Test level"))
    return SimpleNamespace(
        directory=directory,
        result=result,
        is_scene_unchanged=create_snapshot() == before and not has_bake(scene),
        editor=run_script(directory),
        vertices={obj.name: read_world_vertices(obj) for obj in scene.objects if obj.type == "MESH"},
        matrices={obj.name: np.array(obj.matrix_world) for obj in (sun, camera, scene.objects["Area"])},
    )


@pytest.fixture(scope="module")
def baked(tmp_path_factory):
    """A roof shades the part of a floor where x > 0 and y > 0 from a vertical sun, and has its own cell."""
    scene = load_empty_scene()
    set_world((0, 0, 0))
    scene.cycles.max_bounces = 0
    floor = add_named_primitive(
        "Floor", "grid", create_diffuse_material(0), size=4, x_subdivisions=2, y_subdivisions=2
    )
    roof = add_named_primitive("Roof", "grid", size=2, x_subdivisions=2, y_subdivisions=2, location=(1, 1, 1))
    ball = add_named_primitive("Ball", size=0.1, location=(-1.9, -1.9, 0.5))
    ball.cubelight_lightmap.mobility = "MOVABLE"
    floor.cubelight_lightmap.resolution = roof.cubelight_lightmap.resolution = 32
    add_light("SUN", SUN_IRRADIANCE).data.angle = 0
    add_fog(scene, "DISTANCE", start=5, range=40, sky=True)
    bake_properties = scene.cubelight_lightmaps
    bake_properties.samples, bake_properties.denoise, bake_properties.directional = 4, False, True
    bpy.ops.cubelight.add_probe(location=(-1, -1, 1), size=8, samples=1, denoise=False)
    directory = tmp_path_factory.mktemp("baked")
    result = run(export_level(scene, bpy.context.view_layer, directory, ExportSettings(engine="unreal")))
    return SimpleNamespace(directory=directory, level=result.level, editor=run_script(directory))


def test_second_uv_set_addresses_the_texels_of_the_atlas(baked):
    meshes, atlas = (
        read_fbx(baked.directory / "level.fbx"),
        read_raw_pixels(baked.directory / baked.level.atlases[0].file),
    )
    for name in ("Floor", "Roof"):
        centers, uvs = (
            values.reshape(len(values) // 3, 3, -1).mean(axis=1)
            for values in (meshes[name].world_positions, meshes[name].uv_sets[1])
        )
        texels = atlas[
            ((1 - uvs[:, 1]) * len(atlas)).astype(int), (uvs[:, 0] * atlas.shape[1]).astype(int), 0
        ]
        is_shaded = (centers[:, :2] > 0).all(axis=1) & (name == "Floor")
        np.testing.assert_allclose(texels, np.where(is_shaded, 0, SUN_IRRADIANCE / math.pi), atol=0.03)


def test_baked_light_reaches_surfaces_only_through_their_materials(baked):
    editor = baked.editor
    assert not editor.find_actor("Sun", "DirectionalLight").component.affects_world
    assert not editor.find_actor("Sky Light", "SkyLight").component.affects_world
    assert editor.world_settings.force_no_precomputed_lighting
    plan = json.loads((baked.directory / "unreal.json").read_text())
    parameters = {instance["name"]: instance["parameters"] for instance in plan["material_instances"]}
    meshes = read_fbx(baked.directory / "level.fbx")
    floor, roof, ball = (parameters[meshes[name].slot_names[0]] for name in ("Floor", "Roof", "Ball"))
    assert floor["Lightmap"] == roof["Lightmap"] != floor["LightmapDirection"]
    assert ("Lightmap" in ball, "LightVolume" in ball) == (False, True)
    assert (floor["FogStart"], floor["FogScale"]) == pytest.approx((500, 1 / 4000))


def test_unreal_bake_needs_no_bake_and_hands_over_resolutions(unbaked):
    assert unbaked.is_scene_unchanged
    assert not list(unbaked.directory.glob("lightmaps/*"))
    floor = unbaked.editor.find_actor("Floor", "StaticMeshActor").component
    assert (floor.overridden_light_map_res, floor.static_mesh.light_map_coordinate_index) == (128, 1)
    uvs = floor.static_mesh.fbx_node.uv_sets[1]
    assert (uvs.min() >= 0, uvs.max() <= 1, np.ptp(uvs, axis=0).min() > 0.8) == (True, True, True)
    assert not unbaked.editor.world_settings.force_no_precomputed_lighting
    first, second = (unbaked.editor.find_actor(name, "StaticMeshActor") for name in ("Twin", "twin"))
    assert first.component.static_mesh is second.component.static_mesh


@pytest.mark.parametrize("name", ["Floor", HOSTILE_NAME, "Sheared", "twin", "Rock_LOD0", "Fence-colonly"])
def test_actor_has_the_vertices_of_its_object_in_unreal_axes(unbaked, name):
    actor = unbaked.editor.find_actor(name, "StaticMeshActor")
    assert_same_points(read_actor_corners(actor), unbaked.vertices[name] * TO_UNREAL)


def test_fbx_has_smoothing_outward_faces_lod_groups_and_hulls(unbaked):
    meshes = read_fbx(unbaked.directory / "level.fbx")
    assert all(mesh.has_smoothing for mesh in meshes.values())
    assert [meshes[f"Rock_LOD{level}"].lod_index for level in (0, 1)] == [0, 1]
    for name, source in (("Rock_LOD1",) * 2, ("UCX_Rock_LOD0_00", "UBX_Rock_01"), ("Sheared",) * 2):
        assert_same_points(meshes[name].world_positions, unbaked.vertices[source] * 100)
    np.testing.assert_allclose(meshes["UCX_Rock_LOD0_00"].matrix, meshes["Rock_LOD0"].matrix)
    for name in ("import_os_script_e", "Sheared"):
        corners = meshes[name].positions.reshape(-1, 3, 3)
        normals = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])
        normals /= np.linalg.norm(normals, axis=1, keepdims=True)
        np.testing.assert_allclose(meshes[name].normals[::3], normals, atol=0.01)
        assert ((corners[:, 0] - corners.mean(axis=(0, 1))) * normals).sum(axis=1).min() > 0


@pytest.mark.parametrize(
    ("name", "class_name"), [("Sun", "DirectionalLight"), ("Area", "RectLight"), ("Camera", "CameraActor")]
)
def test_light_or_camera_points_along_x_with_z_up(unbaked, name, class_name):
    location, axes, _ = read_actor_pose(unbaked.editor.find_actor(name, class_name))
    _, up, backward, expected_location = unbaked.matrices[name][:3].T * TO_UNREAL
    np.testing.assert_allclose(
        [location, axes[0] * 100, axes[2] * 100], [expected_location, -backward, up], atol=0.01
    )


def test_actors_have_unreal_units(unbaked):
    find_actor = unbaked.editor.find_actor
    sun, point = find_actor("Sun", "DirectionalLight"), find_actor("Point", "PointLight")
    assert (sun.root_component.mobility.name, point.root_component.mobility.name) == ("STATIONARY", "STATIC")
    assert (sun.component.intensity, sun.component.affects_world) == (SUN_IRRADIANCE, True)
    # A lamp of P watts gives an irradiance of P ÷ 4π at one meter.
    assert point.component.intensity == pytest.approx(100 / 4 / math.pi)
    assert point.component.intensity_units.name == "CANDELAS"
    assert find_actor("Spot", "SpotLight").component.outer_cone_angle == pytest.approx(30)
    area = find_actor("Area", "RectLight").component
    assert (area.source_width, area.source_height) == pytest.approx((200, 50))
    assert find_actor("Camera", "CameraActor").component.field_of_view == pytest.approx(90)
    fog = find_actor("Height Fog", "ExponentialHeightFog")
    actual = (read_actor_pose(fog)[0][2], fog.component.start_distance, fog.component.fog_density)
    assert actual == pytest.approx((200, 300, 0.05))
    (volume,) = (actor for actor in unbaked.editor.actors if type(actor).__name__ == "LocalFogVolume")
    location, _, scale = read_actor_pose(volume)
    np.testing.assert_allclose([location, scale * 500], [(0, -400, 100), (200, 200, 200)], atol=0.01)


def test_planar_reflection_lies_in_the_mirror_and_hides_its_exceptions(unbaked):
    (mirror,) = (actor for actor in unbaked.editor.actors if type(actor).__name__ == "PlanarReflection")
    location, axes, scale = read_actor_pose(mirror)
    np.testing.assert_allclose(
        [location, axes[2], scale * (4000, 4000, 1)], [(0, 0, 0), (0, 0, 1), (800, 800, 1)], atol=0.01
    )
    assert [actor.label for actor in mirror.component.hidden_actors] == [HOSTILE_NAME]


def test_animation_pitches_through_the_pole_without_a_jump(unbaked):
    (track,) = json.loads((unbaked.directory / "unreal.json").read_text())["sequence"]["tracks"]
    roll, pitch, yaw = (np.array(keys)[:, 1] for keys in track["channels"][3:6])
    # A positive angle about Blender's Y lowers the X axis.
    np.testing.assert_allclose(pitch, -40 * np.arange(9), atol=0.01)
    np.testing.assert_allclose([*roll, *yaw], 0, atol=0.01)


@pytest.mark.parametrize("mode", ["MASKED", "TRANSLUCENT", "ADDITIVE", "MODULATE", "ALPHA_COMPOSITE"])
def test_blend_preset_becomes_the_blend_mode_of_its_name(unbaked, mode):
    plan = json.loads((unbaked.directory / "unreal.json").read_text())
    mesh = unbaked.editor.find_actor(mode, "StaticMeshActor").component.static_mesh
    (parent,) = (
        entry["parent"] for entry in plan["material_instances"] if entry["name"] in mesh.fbx_node.slot_names
    )
    assert (
        unbaked.editor.assets[f"/Game/Cubelight/Test_level/Materials/{parent}"].blend_mode.name
        == f"BLEND_{mode}"
    )
    assert "set_material" in [call[0] for call in mesh.calls]


@needs_glslang
def test_custom_expressions_compile_as_hlsl(unbaked, baked):
    expected = {"Box projection", "Decode sRGB", "Normal strength", "UV transform", "Clip", "Fog"}
    assert (
        compile_custom_expressions(unbaked.directory) | compile_custom_expressions(baked.directory)
        >= expected
    )


def test_uv_transform_matches_the_mapping_node_with_v_down(unbaked):
    parameters = json.loads((unbaked.directory / "unreal.json").read_text())["material_instances"]
    (tiles,) = (entry["parameters"] for entry in parameters if entry["name"] == "MI_Tiles")
    rows = np.array(
        [[tiles[f"BaseColor{axis}"]["properties"][channel] for channel in "rgb"] for axis in "UV"]
    )
    u, v = Matrix.Rotation(0.5, 2) @ Vector((0.3, 0.4)) * 2 + Vector((0.1, 0.2))
    np.testing.assert_allclose(rows @ (0.3, 1 - 0.4, 1), (u, 1 - v), atol=1e-5)


def test_result_names_what_unreal_cannot_show(unbaked):
    text = "\n".join(unbaked.result.warnings)
    for expected in (
        "has not been run in Unreal",
        "no refraction",
        "no such blend state",
        "Fog volumes are spheres",
    ):
        assert expected in text


def test_second_run_replaces_its_own_actors_and_keeps_the_users(unbaked):
    editor = run_script(unbaked.directory)
    assets, actor_count = dict(editor.assets), len(editor.actors)
    duplicate, volume = editor.module.StaticMeshActor(), editor.module.PostProcessVolume()
    duplicate.values |= editor.find_actor(HOSTILE_NAME, "StaticMeshActor").values
    assert "loot=gold" in duplicate.tags
    editor.actors += [duplicate, volume]
    editor.run_script(unbaked.directory / "import_level.py")
    assert (editor.assets, len(editor.actors), editor.actors[:2]) == (
        assets,
        actor_count + 2,
        [duplicate, volume],
    )
    assert any("may override exposure" in warning for warning in editor.warnings)
    assert editor.variables["Interchange.FeatureFlags.Import.FBX"] == 1


@pytest.mark.parametrize("conflict", ["asset", "unsaved level"])
def test_script_changes_nothing_if_it_conflicts_with_user_data(unbaked, conflict):
    editor = UnrealEditor(unbaked.directory)
    if conflict == "asset":
        editor.assets["/Game/Cubelight/Test_level/Meshes/SM_Floor"] = editor.module.StaticMesh()
    else:
        editor.dirty_maps = [editor.module.Package()]
    assets = dict(editor.assets)
    with pytest.raises(RuntimeError, match="SM_Floor" if assets else "Save the open level"):
        editor.run_script(unbaked.directory / "import_level.py")
    assert (editor.assets, editor.actors, editor.metadata) == (assets, [], {})


def test_project_settings_are_added_once_and_only_with_consent(unbaked):
    editor, path = run_script(unbaked.directory), unbaked.directory / "DefaultEngine.ini"
    original = path.read_text()
    assert original == "[Core]\nUser=1"
    editor.answers_yes = True
    for _ in range(2):
        editor.run_script(unbaked.directory / "import_level.py")
    added_lines = path.read_text().removeprefix(original + "\n").splitlines()
    assert added_lines[:2] == ["[/Script/Engine.RendererSettings]", "r.AllowStaticLighting=1"]
    assert len(added_lines) == len(set(added_lines))
    assert [backup.read_text() for backup in unbaked.directory.glob("*.bak")] == [original]
    assert not editor.call_counts["build_light_maps"]
    editor.variables |= {name: float(value) for name, value in (line.split("=") for line in added_lines[1:])}
    editor.run_script(unbaked.directory / "import_level.py")
    assert editor.call_counts["build_light_maps"] == 1
