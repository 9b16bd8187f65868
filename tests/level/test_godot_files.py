"""The files of a Godot export, read with the package godot_parser. Godot itself is not needed."""

import configparser
import re
import warnings
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cubelight.addon.blender.images import read_raw_pixels
from cubelight.addon.export.glb import read_glb
from cubelight.addon.level.engines import WriteContext, load_writer
from cubelight.addon.level.engines.godot.text_format import TextScene
from cubelight.addon.level.settings import ExportSettings
from support import godot_cases as cases
from support.quad_levels import QuadLevel
from support.sample_level import ODD_NAME, copy_sample_export

with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
    from godot_parser import GDObject
    from godot_parser.structure import scene_file


class ParsedScene:
    def __init__(self, text):
        self.sections = list(scene_file.parse_with_tabs().parse_string(text, parse_all=True))

    def find_sections(self, tag, type_name=None):
        return [
            section
            for section in self.sections
            if section.header.name == tag and type_name in (None, section.header.get("type"))
        ]

    def resolve_reference(self, reference):
        tag = {"SubResource": "sub_resource", "ExtResource": "ext_resource"}[reference.name]
        (section,) = [item for item in self.find_sections(tag) if item.header["id"] == reference.args[0]]
        return section


def read_scene(directory, *, shorten_arrays=False):
    """The parser takes seconds for a level's probes, so `shorten_arrays` keeps 20 numbers of each."""
    text = (directory / "level.tscn").read_text(encoding="utf-8")
    return ParsedScene(
        re.sub(r"(Array\((?:[-+.\de]+, ){19})(?:[-+.\de]+, )+", r"\1", text) if shorten_arrays else text
    )


def export_case(directory, build_level):
    build_level(level := QuadLevel(directory))
    level.export_level("godot")
    return read_scene(directory)


def read_ini(path):
    parser = configparser.ConfigParser(delimiters="=", interpolation=None)
    parser.read_string("[top]\n" + path.read_text(encoding="utf-8"))
    return parser


def list_model_paths(directory):
    document, _ = read_glb(directory / "level.glb")
    paths, pending = [], [("Model", index) for index in document["scenes"][0]["nodes"]]
    while pending:
        parent, index = pending.pop()
        paths.append(f"{parent}/{document['nodes'][index]['name']}")
        pending += [(paths[-1], child) for child in document["nodes"][index].get("children", [])]
    return paths


def iterate_references(value):
    if isinstance(value, list):
        for item in value:
            yield from iterate_references(item)
    elif isinstance(value, GDObject) and value.name.endswith("Resource"):
        yield value


@pytest.fixture(scope="module")
def sample(tmp_path_factory):
    """The directory, description and parsed scene of the sample level."""
    directory = tmp_path_factory.mktemp("godot")
    level = copy_sample_export(directory)
    load_writer("godot").write(level, WriteContext(directory, directory, ExportSettings()))
    return directory, level, read_scene(directory, shorten_arrays=True)


def test_scene_has_a_node_for_each_feature(sample):
    types = {section.header.get("type") for section in sample[2].find_sections("node")}
    assert types >= {"LightmapGI", "WorldEnvironment", "ReflectionProbe", "Camera3D", "CollisionShape3D"}
    assert types >= {"DirectionalLight3D", "OmniLight3D", "SpotLight3D", "AreaLight3D", "MeshInstance3D"}


def test_resources_precede_their_uses_and_have_relative_paths(sample):
    directory, _, scene = sample
    positions = {id(section): index for index, section in enumerate(scene.sections)}
    for index, section in enumerate(scene.sections):
        for reference in iterate_references(list(section.properties.values())):
            assert positions[id(scene.resolve_reference(reference))] < index
    for section in scene.find_sections("ext_resource"):
        assert (directory / section.header["path"]).is_file()
    for shader in directory.rglob("*.gdshader*"):
        assert all(
            shader.with_name(name).is_file() for name in re.findall('#include "(.*)"', shader.read_text())
        )
    assert not [path for path in directory.rglob("*.import") if "res:" in path.read_text(encoding="utf-8")]


def test_every_image_is_imported_as_the_scene_expects_or_skipped(sample):
    directory, _, scene = sample
    types = {
        section.header["path"]: section.header["type"] for section in scene.find_sections("ext_resource")
    }
    for path in [*directory.rglob("*.exr"), *directory.rglob("*.png"), directory / "level.glb"]:
        remap = read_ini(path.with_name(path.name + ".import"))["remap"]
        expected_type = types.get(path.relative_to(directory).as_posix())
        assert remap["type"] == f'"{expected_type}"' if expected_type else remap["importer"] == '"skip"'


def test_every_shader_parameter_is_a_declared_uniform(sample):
    directory, _, scene = sample
    code = "".join(path.read_text() for path in directory.rglob("*.gdshader*"))
    uniforms = set(re.findall(r"^uniform \w+ (\w+)", code, re.MULTILINE))
    keys = {
        key for section in scene.find_sections("sub_resource", "ShaderMaterial") for key in section.properties
    }
    parameters = {
        key.removeprefix("shader_parameter/") for key in keys if key.startswith("shader_parameter/")
    }
    assert {"fog_range", "chrome_amount", "mirror_tint", "phong_radius"} <= parameters <= uniforms


def test_lightmap_users_are_the_lightmapped_nodes(sample):
    directory, level, scene = sample
    (data,) = scene.find_sections("sub_resource", "LightmapGIData")
    paths = [path.args[0].removeprefix("../") for path in data["user_data"][::4]]
    assert set(paths) <= set(list_model_paths(directory))
    assert data["user_data"][2::4] == [node.lightmap.atlas for node in level.nodes if node.lightmap]
    assert any(path.endswith(re.sub('["/.]', "_", ODD_NAME)) for path in paths)


def test_lights_have_the_bake_mode_of_their_mobility(sample):
    nodes = [node for node in sample[2].find_sections("node") if node.header["name"] != "Highlights"]
    modes = {
        node.header["type"]: node["light_bake_mode"] for node in nodes if "light_bake_mode" in node.properties
    }
    assert modes == {"DirectionalLight3D": 1, "AreaLight3D": 1, "OmniLight3D": 2, "SpotLight3D": 0}


def test_probes_hold_indirect_light_over_pi_and_cells_follow_the_padded_atlas(tmp_path):
    scene = export_case(tmp_path, cases.build_baked_light)
    (data,) = scene.find_sections("sub_resource", "LightmapGIData")
    assert [rectangle.args for rectangle in data["user_data"][1::4]] == [
        [0.5, 0, 0.5, 0.5],
        [0, 0, 0.25, 0.5],
    ]
    points = np.reshape(data["probe_data"]["points"].args, (-1, 3))
    coefficients = np.reshape(data["probe_data"]["sh"].args, (-1, 9, 4))
    (index,) = np.flatnonzero((points == (-3, 1, 3)).all(axis=1))
    assert coefficients[index, 0, :3] * np.pi * 0.282095 == pytest.approx([0.2, 0.6, 0.8], rel=0.005)
    assert len(scene.find_sections("sub_resource", "StandardMaterial3D")) == 1


def test_directional_layers_keep_a_flat_surface_when_filtered(tmp_path):
    export_case(tmp_path, cases.build_directional_light)
    layers = read_raw_pixels(tmp_path / "godot/lightmap_0.exr").reshape(4, 8, 8, 4)[:, 4, :, 0]
    for weight in np.linspace(0, 1, 5):
        constant, _, z, _ = layers[:, 3] * weight + layers[:, 4] * (1 - weight)
        assert constant * (1 + 8 * (z - 0.5)) == pytest.approx(0.4 + 0.6 * weight, rel=0.005)
    constant, y, _, x = layers[:, 0]
    assert 8 * constant * (np.array([x, y]) - 0.5) == pytest.approx([0.8, -0.3], rel=0.005)


@given(st.text('"\\\n\r\t []=;#aé語', max_size=12))
def test_text_scene_keeps_any_string_as_text(text):
    scene = TextScene("Level")
    scene.add_resource("Resource", {"resource_name": text})
    _, resource, _ = ParsedScene(scene.format_text()).sections
    assert resource["resource_name"] == text


def test_names_add_no_nodes_code_or_outside_files(tmp_path):
    level = QuadLevel(tmp_path / "level")
    cases.build_textures(level)
    cases.build_model(level)
    cases.build_mirror(level)
    level.fields["name"] = cases.SPECIAL_NAME
    level.export_level("godot")
    assert [path.name for path in tmp_path.iterdir()] == ["level"]
    assert "Injected" not in [
        node.header["name"] for node in read_scene(level.directory).find_sections("node")
    ]
    assert not [path for path in level.directory.rglob("*.gd*") if "Injected" in path.read_text()]
    assert read_ini(level.directory / "project.godot").sections() == [
        "top",
        "application",
        "display",
        "rendering",
    ]
    assert read_ini(level.directory / "level.glb.import").sections() == ["top", "remap", "params"]


def test_valid_names_are_kept_and_others_become_unique(tmp_path):
    level = QuadLevel(tmp_path)
    material = level.add_material()
    for name in ("Cube.001", "Cube_001", "Cube:001", "AnimationPlayer"):
        level.add_quad((0, 0, 0), material, name=name)
    level.export_level("godot")
    names = [node["name"] for node in read_glb(tmp_path / "level.glb")[0]["nodes"]]
    assert names == ["Cube_001_2", "Cube_001", "Cube_001_3", "AnimationPlayer_2"]


def test_project_file_is_left_out_within_a_project(tmp_path):
    (tmp_path / "project.godot").touch()
    QuadLevel(directory := tmp_path / "maps" / "first").export_level("godot")
    assert (directory / "level.tscn").is_file()
    assert not (directory / "project.godot").exists()


def test_result_names_what_godot_cannot_show(tmp_path):
    level = QuadLevel(tmp_path)
    cases.build_fog_volumes(level)
    level.fields["fog_volumes"][0] = replace(level.fields["fog_volumes"][0], name="Haze", shape="MESH")
    sheen = {"extensions": {"KHR_materials_sheen": {}}}
    level.add_quad((0, 0, 0), level.add_material(name="Velvet", gltf=sheen))
    for index in range(9):
        level.add_light("POINT", 1 + index, mobility="STATIC", name=f"Lamp {index}")
    assert level.export_level("godot") == [
        "The sheen of these materials is left out: Velvet",
        "These Static lights give no highlights on lightmapped surfaces: Lamp 0",
        "Fog volumes of a mesh's shape fill its bounding box: Haze",
    ]
