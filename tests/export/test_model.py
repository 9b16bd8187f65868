"""The exported model, read back by three.js and by Blender's importers."""

import json
import struct

import bpy
import numpy as np
import pytest

from cubelight.addon.fog.exporters import unfogged_export
from cubelight.addon.lightmap.metadata import BakeMetadata
from cubelight.addon.lightmap.model import export_model
from cubelight.addon.reflections.chrome import add_chrome
from cubelight.addon.scene.file_io import open_scene
from cubelight.shaders.graph.builder import (
    Input,
    add_group_node,
    add_node,
    create_group,
    get_or_create_node_tree,
    lerp,
    set_input,
)
from support.browser import render_in_three
from support.lightmaps import add_floor, run_bake
from support.scenes import (
    add_camera,
    add_light,
    add_primitive,
    create_diffuse_material,
    create_emission_material,
    render_image,
)
from support.skies import create_cubemap
from support.snapshot import create_snapshot

BASE_COLOR, EMISSION = (0.6, 0.3, 0.1), (0.1, 0.2, 0.4)
EFFECTS = {
    "phong": lambda: bpy.ops.cubelight.add_phong(),
    "multiply": lambda: bpy.ops.cubelight.set_blend(mode="MULTIPLY"),
    "additive": lambda: bpy.ops.cubelight.set_blend(mode="ADDITIVE"),
    "chrome": lambda: add_chrome([bpy.context.object], create_cubemap(size=2)),
    "mirror": lambda: bpy.ops.cubelight.add_mirror(),
    "fog": lambda: bpy.ops.cubelight.add_fog(),
}


def create_principled(name="Paint", base_color=BASE_COLOR, emission=EMISSION):
    material = bpy.data.materials.new(name)
    inputs = get_or_create_node_tree(material).nodes["Principled BSDF"].inputs
    set_input(inputs["Base Color"], base_color)
    set_input(inputs["Emission Color"], emission)
    set_input(inputs["Emission Strength"], 1.0)
    set_input(inputs["Specular IOR Level"], 0.0)
    return material


def export_unbaked(path):
    record = BakeMetadata(mode="indirect", samples=1, denoised=False, sizes=[], transforms=[], fingerprint={})
    return export_model(bpy.context.scene, bpy.context.view_layer, record, path)


def read_gltf(path):
    data = path.read_bytes()
    return json.loads(data[20 : 20 + struct.unpack_from("<I", data, 12)[0]])


def read_colors(path):
    """Return {object name: (base color, emission, metallic)}, as Blender's importer reads `path`."""
    colors = {}
    for obj in open_scene(path).objects:
        if obj.type == "MESH":
            inputs = obj.material_slots[0].material.node_tree.nodes["Principled BSDF"].inputs
            emission = np.array(inputs["Emission Color"].default_value[:3])
            emission *= inputs["Emission Strength"].default_value
            base_color = inputs["Base Color"].default_value[:3]
            colors[obj.name] = [*base_color, *emission, inputs["Metallic"].default_value]
    return colors


def test_lights_match_cycles_in_three_js(scene, tmp_path):
    scene.unit_settings.scale_length = 0.5
    add_floor(material=create_diffuse_material(0.5))
    add_camera((0, -0.01, 6), lens=60)
    scene.render.resolution_x = scene.render.resolution_y = 16
    expected = {}
    for kind, energy in {"SUN": 2, "POINT": 100, "SPOT": 100, "AREA": 30}.items():
        light = add_light(kind, energy, location=(0, 0, 4))
        light.data.color = (1, 0.5, 0.25)
        if kind == "SPOT":
            light.data.spot_size = 2
        expected[kind] = render_image(size=(16, 16))[..., :3]
        warnings = export_unbaked(tmp_path / f"{kind}.glb")
        assert ["area lights: Area" in warning for warning in warnings] == [True] * (kind == "AREA")
        bpy.data.objects.remove(light)
    script = f"""
        const images = [];
        for (const kind of {json.dumps(list(expected))}) {{
          const gltf = await new GLTFLoader().loadAsync(kind + ".glb");
          images.push(picture(new THREE.Scene().add(gltf.scene), gltf.cameras[0], 16, 16));
        }}
        return images;"""
    for kind, actual in zip(expected, render_in_three(tmp_path, script), strict=True):
        # The spot light's falloff only approximates the area light's cosine.
        tolerance = 0.12 if kind == "AREA" else 0.02
        assert actual[2:-2, 2:-2, :3] == pytest.approx(expected[kind][2:-2, 2:-2], rel=tolerance), kind
        assert actual[8, 8, :3] == pytest.approx(expected[kind][8, 8], rel=0.02), kind


def test_fbx_lights_have_the_intensities_of_gltf_lights(scene, tmp_path):
    add_light("SUN", 2)
    add_light("POINT", 4 * np.pi * 3)
    add_light("AREA", np.pi * 5)
    assert export_unbaked(tmp_path / "level.fbx")
    script = """
        const {FBXLoader} = await import("three/addons/loaders/FBXLoader.js");
        const root = await new FBXLoader().loadAsync("level.fbx");
        const pixels = ["Sun", "Point", "Area", "Area"].map((name) => root.getObjectByName(name).intensity);
        return {width: 1, height: 1, pixels};"""
    assert render_in_three(tmp_path, script)[0, 0, :3] == pytest.approx([2, 3, 5])


@pytest.mark.skipif(bpy.app.version < (4, 5), reason="lights have no exposure")
def test_light_intensity_includes_exposure_and_emission_node(scene, tmp_path):
    light = add_light("SUN", 2).data
    light.exposure = 1
    get_or_create_node_tree(light).nodes["Emission"].inputs["Strength"].default_value = 3
    export_unbaked(tmp_path / "level.glb")
    (exported,) = read_gltf(tmp_path / "level.glb")["extensions"]["KHR_lights_punctual"]["lights"]
    assert (exported["name"], exported["intensity"]) == ("Sun", pytest.approx(12))


@pytest.mark.parametrize("extension", ["glb", "fbx"])
def test_materials_keep_their_colors_under_every_effect(scene, tmp_path, extension):
    add_light("SUN", 1)
    add_primitive("plane").name = "No material"
    add_primitive("plane", create_diffuse_material(BASE_COLOR)).name = "Diffuse"
    add_primitive("plane", create_emission_material(EMISSION)).name = "Emission"
    for name, add_effect in EFFECTS.items():
        add_primitive("plane", create_principled()).name = name
        add_effect()
    previous_state = create_snapshot()
    export_unbaked(path := tmp_path / f"level.{extension}")
    assert create_snapshot() == previous_state
    expected = dict.fromkeys(EFFECTS, (*BASE_COLOR, *EMISSION, 0))
    expected["No material"] = (0.8, 0.8, 0.8, 0, 0, 0, 0)
    expected["Diffuse"] = (*BASE_COLOR, 0, 0, 0, 0)
    expected["Emission"] = (0, 0, 0, *EMISSION, 0)
    assert read_colors(path) == {name: pytest.approx(colors, abs=1e-5) for name, colors in expected.items()}


def test_diffuse_shader_in_group_or_behind_light_path_keeps_its_color(scene, tmp_path):
    def build_diffuse(inputs):
        tree = inputs.node.id_data
        return {"Shader": add_node(tree, "BsdfDiffuse", {"Color": BASE_COLOR})[0]}

    def build_textured(inputs):
        tree = inputs.node.id_data
        color = add_node(tree, "TexImage", image=bpy.data.images.new("Texture", 2, 2))[0]
        return {"Shader": add_node(tree, "BsdfDiffuse", {"Color": color})[0]}

    for name, build in (("Group", build_diffuse), ("Textured", build_textured)):
        tree = add_primitive("plane", create_diffuse_material(0)).active_material.node_tree
        bpy.context.object.name = bpy.context.object.active_material.name = name
        group = create_group(name, "", {"Unused": Input("Float")}, build)
        set_input(tree.get_output_node("ALL").inputs[0], add_group_node(tree, group)[0])
    tree = add_primitive("plane", create_diffuse_material(0)).active_material.node_tree
    shaders = add_node(tree, "BsdfDiffuse", {"Color": BASE_COLOR})[0], add_node(tree, "BsdfTransparent")[0]
    set_input(
        tree.get_output_node("ALL").inputs[0], lerp(*shaders, add_node(tree, "LightPath")["Is Shadow Ray"])
    )
    previous_state = create_snapshot()
    export_unbaked(path := tmp_path / "level.glb")
    assert create_snapshot() == previous_state
    materials = {material["name"]: material for material in read_gltf(path)["materials"]}
    assert "baseColorTexture" in materials["Textured"]["pbrMetallicRoughness"]
    assert not any("alphaMode" in material for material in materials.values())
    colors = read_colors(path)
    assert colors["Group"] == colors["Plane"] == pytest.approx([*BASE_COLOR, 0, 0, 0, 0])


@pytest.mark.parametrize("extension", ["glb", "fbx"])
def test_export_keeps_unkeyed_pose(scene, tmp_path, extension):
    door = add_primitive("cube")
    door.keyframe_insert("location")
    bpy.context.view_layer.update()
    door.location.x = 5
    export_unbaked(tmp_path / f"level.{extension}")
    assert door.location.x == 5


def test_mesh_without_material_is_a_gray_dielectric(scene, tmp_path):
    add_primitive("plane")
    add_primitive("plane").data.materials.append(None)
    export_unbaked(tmp_path / "level.glb")
    assert list(read_colors(tmp_path / "level.glb").values()) == [pytest.approx([0.8] * 3 + [0] * 4)] * 2


@pytest.mark.parametrize("effect", EFFECTS)
def test_unfogged_export_bypasses_effect(scene, tmp_path, effect):
    add_light("SUN", 1)
    add_primitive("plane", create_principled())
    EFFECTS[effect]()
    previous_state = create_snapshot()
    with unfogged_export():
        bpy.ops.export_scene.gltf(filepath=str(tmp_path / "level.glb"))
    assert create_snapshot() == previous_state
    assert read_colors(tmp_path / "level.glb")["Plane"] == pytest.approx([*BASE_COLOR, *EMISSION, 0])


def test_fog_keeps_emission_in_gltf_export_without_hooks(scene, tmp_path):
    add_primitive("plane", create_principled())
    bpy.ops.cubelight.add_fog()
    bpy.ops.export_scene.gltf(filepath=str(tmp_path / "level.glb"))
    assert read_colors(tmp_path / "level.glb")["Plane"] == pytest.approx([*BASE_COLOR, *EMISSION, 0])


@pytest.mark.parametrize("extension", ["glb", "fbx"])
def test_model_has_user_properties_and_no_internal_records(scene, tmp_path, extension):
    plane = add_primitive("plane", material := create_principled())
    plane["health"], plane.data["surface"], material["sound"] = 3, "stone", 0.5
    (light := add_light("POINT", 1)).cubelight_lightmap.mobility = "MOVABLE"
    light["flicker"] = 2
    bpy.ops.cubelight.add_fog()
    bpy.ops.cubelight.set_blend(mode="MASKED")
    run_bake(tmp_path, output={"export": extension}, view="baked", samples=1)
    path = tmp_path / f"level_lightmap.{extension}"
    assert b"cubelight_" not in path.read_bytes()
    objects = open_scene(path).objects
    plane = objects["Plane"]
    assert (plane["health"], plane.data["surface"], plane.active_material["sound"]) == (3, "stone", 0.5)
    assert objects["Point"]["flicker"] == 2


@pytest.mark.skipif(bpy.app.version < (5, 0), reason="there is one working space")
@pytest.mark.parametrize("extension", ["glb", "fbx"])
def test_colors_are_rec709_in_another_working_space(scene, tmp_path, extension):
    add_primitive("plane", create_principled())
    add_light("SUN", 1).data.color = (1, 0.5, 0.25)
    bpy.ops.wm.set_working_color_space(working_space="ACEScg", convert_colors=True)
    assert bpy.data.lights[0].color[0] != pytest.approx(1, abs=0.05)
    previous_state = create_snapshot()
    export_unbaked(path := tmp_path / f"level.{extension}")
    assert create_snapshot() == previous_state
    assert read_colors(path)["Plane"] == pytest.approx([*BASE_COLOR, *EMISSION, 0], abs=2e-3)
    assert bpy.data.lights[0].color[:] == pytest.approx((1, 0.5, 0.25), abs=2e-3)
