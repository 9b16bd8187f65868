"""Every scene command preserves the rest of a saved file, all inputs, and previous outputs."""

import json
import struct
from itertools import chain

import bpy
import pytest
from PIL import Image

from cubelight.addon.cli.protection import check_unknown_report_files
from cubelight.addon.core.serialization import format_json
from cubelight.addon.lightmap.staleness import find_changes
from cubelight.addon.mirror.editing import add_to_reflection_list
from cubelight.addon.scene.file_io import open_scene
from support.files import save_blend, save_sky_scene
from support.mirrors import RED, add_sphere, build_floor_scene
from support.scenes import add_camera, add_light, add_primitive, create_emission_material, set_world
from support.snapshot import create_snapshot

CAPTURE_OPTIONS = ("--at", 0, 0, 0, "--size", 4, "--samples", 1, "--no-denoise")
BAKE_OPTIONS = ("--samples", 1, "--no-denoise", "--resolution", 16)


@pytest.fixture(autouse=True)
def working_directory(scene, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def create_image(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.new("RGB", (8, 4), "white").save(path)
    return path


def add_textured_cube(path):
    nodes = add_primitive(
        "cube", create_emission_material(1), location=(5, 0, 0)
    ).active_material.node_tree.nodes
    nodes.new("ShaderNodeTexImage").image = bpy.data.images.load(str(path))


def read_files(directory):
    return {file: file.read_bytes() for file in directory.rglob("*") if file.is_file()}


def read_strict_json(path):
    return json.loads(path.read_text(), parse_constant=pytest.fail)


def test_save_keeps_workspaces_and_commands_use_the_active_scene_and_view_layer(cli, tmp_path):
    bpy.data.workspaces[0].name = "Custom"
    bpy.context.window.scene = scene = bpy.data.scenes.new("Second")
    scene.collection.children.link(props := bpy.data.collections.new("Props"))
    props.objects.link(cube := add_primitive("cube"))
    scene.collection.objects.unlink(cube)
    scene.view_layers[0].layer_collection.children[0].exclude = True
    bpy.context.window.view_layer = scene.view_layers.new("Final")
    script = bpy.data.texts.new("startup.py")
    script.write(f"open({str(tmp_path / 'ran')!r}, 'w')")
    script.use_module = True
    level = save_blend(tmp_path / "level.blend")
    cli("check", level, "--fix", "--save", level, "--json", "check.json")
    assert [row["name"] for row in read_strict_json(tmp_path / "check.json")["scenes"][0]["objects"]] == [
        "Cube"
    ]
    assert (open_scene(level).name, bpy.context.view_layer.name) == ("Second", "Final")
    assert "Custom" in bpy.data.workspaces
    assert not (tmp_path / "ran").exists()


def test_mirror_options_change_nothing_in_the_saved_file_but_the_capture(cli, scene, tmp_path):
    build_floor_scene()
    add_sphere(RED, (0, 0, 1)).name = "Ball"
    mirror = scene.objects["Plane"].cubelight_mirrors[0]
    mirror.samples, mirror.resolution = 2, 50
    add_to_reflection_list(mirror, [scene.objects["Plane"]])
    scene.timeline_markers.new("Cut", frame=1).camera = camera = scene.camera
    add_camera((0, -3, 3)).name = "Other"
    scene.camera, scene.render.engine = camera, "BLENDER_WORKBENCH"
    level, sky = save_blend(tmp_path / "level.blend"), create_image(tmp_path / "sky.png")
    open_scene(level)
    expected = create_snapshot()
    options = ("--sky", sky, "--camera", "Other", "--renderer", "cycles", "--samples", 1, "--only", "Ball")
    status, _, err = cli("mirror", level, *options, "--resolution", 25, "--save", level)
    assert status == 0
    assert "--sky, --renderer, --camera, --resolution, --samples, --only applied to this run only" in err
    open_scene(level)
    actual = create_snapshot()
    capture_keys = ("mode", "picture", "digests", "first_frame", "holds")
    changed = [key for key in expected if actual.get(key) != expected[key] and not key.endswith(capture_keys)]
    assert [
        key for key in changed if key.startswith(("scenes", "worlds", "collections", "objects[Plane]"))
    ] == []
    assert (len(bpy.data.worlds), "sky.png" in bpy.data.images) == (1, False)


def test_lightmap_options_are_saved_only_where_the_file_has_no_value(cli, scene, tmp_path):
    add_primitive("plane")
    level, stored_bounces = save_blend(tmp_path / "level.blend"), scene.cycles.diffuse_bounces
    options = ("--out", "out", "--save", level, "--sky", create_image(tmp_path / "sky.png"))
    assert "this run only" not in cli("lightmap", level, *BAKE_OPTIONS, *options)[2]
    scene = open_scene(level)
    assert (scene.cubelight_lightmaps.samples, scene.world.name) == (1, "sky")
    assert find_changes(scene, bpy.context.view_layer) == []
    assert "this run only" in cli("lightmap", level, "--samples", 2, "--bounces", 1, *options[:4])[2]
    scene = open_scene(level)
    assert (scene.cubelight_lightmaps.samples, scene.cycles.diffuse_bounces) == (1, stored_bounces)
    assert find_changes(scene, bpy.context.view_layer) != []


def test_lightmap_refuses_to_replace_a_texture(cli, tmp_path):
    add_textured_cube(create_image(tmp_path / "level_lightmap_0.png"))
    level = save_blend(tmp_path / "level.blend")
    expected = read_files(tmp_path)
    status, _, err = cli("lightmap", level, "--out", ".", "--format", "png", *BAKE_OPTIONS)
    assert (status, "it is an input" in err) == (2, True)
    bake_properties = bpy.context.scene.cubelight_lightmaps
    bake_properties.folder, bake_properties.format = "//", "png"
    with pytest.raises(RuntimeError, match="it is an input"):
        bpy.ops.cubelight.bake_lightmaps()
    assert read_files(tmp_path) == expected


def test_batch_task_refuses_to_replace_the_input_of_another_scene(cli, tmp_path):
    save_sky_scene(tmp_path / "levels" / "a.blend")
    add_textured_cube(texture := create_image(tmp_path / "out" / "a" / "sky.png"))
    save_blend(tmp_path / "levels" / "b.blend")
    expected = texture.read_bytes()
    status, _, err = cli("capture", "levels", "--out", "out/sky.png", *CAPTURE_OPTIONS)
    assert (status, f"{texture}: it is an input" in err) == (1, True)
    assert texture.read_bytes() == expected
    assert (tmp_path / "out" / "b" / "sky.png").exists()


def test_project_replaces_an_input_of_another_table_only_if_it_built_that_file(cli, tmp_path):
    save_sky_scene(tmp_path / "a.blend")
    add_textured_cube(texture := create_image(tmp_path / "out" / "a" / "sky.png"))
    save_blend(tmp_path / "b.blend")
    capture = 'scenes = "a.blend"\nout = "out/sky.png"\nsize = 4\nsamples = 1\ndenoise = false'
    (tmp_path / "cubelight.toml").write_text(f'[[capture]]\n{capture}\n[[check]]\nscenes = "b.blend"')
    assert "it is an input" in cli("build")[2]
    texture.unlink()
    for _ in range(2):
        assert f"Wrote {texture}" in cli("build", "--force")[1]


def test_sky_option_is_not_hidden_by_a_fixed_skybox(cli, scene, tmp_path):
    Image.new("RGB", (8, 4), "black").save(tmp_path / "black.png")
    bpy.ops.cubelight.add_skybox(filepath=str(tmp_path / "black.png"), fixed=True)
    level, sky = save_blend(tmp_path / "level.blend"), create_image(tmp_path / "sky.png")
    assert cli("capture", level, *CAPTURE_OPTIONS, "--sky", sky, "--out", "out.png", "--save", level)[0] == 0
    assert min(Image.open(tmp_path / "out.png").convert("L").getextrema()) > 250
    assert open_scene(level).cubelight_reflections.skybox_fixed


def test_sky_option_replaces_a_world_override_for_one_run(cli, scene, tmp_path):
    set_world(0)
    bpy.context.view_layer.world_override = scene.world.copy()
    level, sky = save_blend(tmp_path / "level.blend"), create_image(tmp_path / "sky.png")
    assert cli("capture", level, *CAPTURE_OPTIONS, "--sky", sky, "--out", "out.png", "--save", level)[0] == 0
    assert min(Image.open(tmp_path / "out.png").convert("L").getextrema()) > 250
    assert open_scene(level).view_layers[0].world_override


def test_report_path_that_is_an_input_is_refused_before_any_task_runs(cli, tmp_path):
    first = save_blend(tmp_path / "a.blend")
    (tmp_path / "notes.json").write_text("{}")
    bpy.data.texts.load(str(tmp_path / "notes.json"))
    second = save_blend(tmp_path / "b.blend")
    expected = read_files(tmp_path)
    status, _, err = cli(
        "capture", first, second, *CAPTURE_OPTIONS, "--out", "a.dds", "--result", "notes.json"
    )
    assert (status, "it is an input" in err) == (2, True)
    assert read_files(tmp_path) == expected


def test_check_unknown_report_files_opens_no_scene_for_previous_reports(cli, tmp_path):
    names = {"--result": "a.json", "--json": "b.json", "--sheet": "a.html", "--report": "b.html"}
    cli("check", save_blend(tmp_path / "a.blend"), *chain.from_iterable(names.items()))
    paths, scans = [tmp_path / name for name in names.values()], []
    check_unknown_report_files(paths, [], lambda tasks: scans.append(tasks) or [])
    assert all(path.exists() for path in paths)
    assert not scans


@pytest.mark.parametrize("option", ["--result", "--sheet", "--json", "--report", "--save"])
def test_named_output_refuses_to_replace_a_file_that_the_scene_reads(cli, tmp_path, option):
    library = save_blend(tmp_path / "library.blend")
    with bpy.data.libraries.load(str(library.rename(tmp_path / "linked.blend")), link=True) as (
        source,
        linked,
    ):
        linked.scenes = source.scenes
    for name in ("notes.json", "notes.html"):
        (tmp_path / name).write_text("notes")
        bpy.data.texts.load(str(tmp_path / name))
    level = save_blend(tmp_path / "level.blend")
    expected = read_files(tmp_path)
    names = {"--result": "notes.json", "--json": "notes.json", "--save": "linked.blend"}
    fix = ["--fix"] if option == "--save" else []
    status, _, err = cli("check", level, *fix, option, names.get(option, "notes.html"))
    assert (status, "it is an input" in err) == (2, True)
    assert read_files(tmp_path) == expected


def test_two_options_with_one_path_are_refused(cli, tmp_path):
    level = save_blend(tmp_path / "a.blend")
    assert "would both write" in cli("check", level, "--json", "a.json", "--result", "a.json")[2]
    assert "would both write" in cli("lightmap", level, "--out", ".", "--result", "a_lightmap.json")[2]


def test_failed_frame_keeps_previous_outputs(cli, tmp_path):
    level = save_sky_scene(tmp_path / "level.blend")
    (tmp_path / "sky_0001.dds").write_text("earlier")
    (tmp_path / "sky_0002.dds").mkdir()
    expected = read_files(tmp_path)
    assert cli("capture", level, "--out", "sky.dds", "--frames", "1-3", *CAPTURE_OPTIONS)[0] == 2
    assert read_files(tmp_path) == expected


def test_lightmap_writes_a_model_for_new_uvs_and_never_deletes_it(cli, tmp_path):
    add_primitive("cube")
    level = save_blend(tmp_path / "level.blend")
    assert cli("lightmap", level, "--out", "out", *BAKE_OPTIONS)[0] == 0
    assert read_strict_json(tmp_path / "out" / "level_lightmap.json")["model"] == "level_lightmap.glb"
    err = cli("lightmap", level, "--out", "out", "--export", "none", "--format", "hdr", *BAKE_OPTIONS)[2]
    assert "add --export or --save" in err
    assert "level_lightmap.glb, level_lightmap_0.exr" in err
    assert len(read_files(tmp_path / "out")) == 5


def test_rebake_keeps_its_file_names_when_a_scene_is_added(scene, tmp_path):
    add_primitive("plane")
    scene.cubelight_lightmaps.samples, scene.cubelight_lightmaps.denoise = 1, False
    save_blend(tmp_path / "level.blend")
    bpy.ops.cubelight.bake_lightmaps()
    bpy.data.scenes.new("Scratch")
    bpy.ops.cubelight.write_lightmaps()
    names = {file.name for file in read_files(tmp_path / "lightmaps")}
    assert names == {"level_lightmap.json", "level_lightmap_0.exr", "level_lightmap_probes_0.bin"}


@pytest.mark.parametrize(
    ("file_format", "strength", "expected"),
    [("exr", 1e6, "clipped to 65504"), ("png", 0.1, "clipped to the PNG's intensity"), ("exr", 0.1, None)],
)
def test_clipped_texels_get_a_warning(cli, scene, tmp_path, file_format, strength, expected):
    add_primitive("plane", size=20)
    set_world(strength)
    scene.cycles.sample_clamp_indirect = 0
    add_light("POINT", 10, location=(0, 0, 0.3))
    options = ("--format", file_format, "--samples", 1, "--no-denoise", "--export", "none")
    err = cli("lightmap", save_blend(tmp_path / "level.blend"), "--out", "out", *options)[2]
    assert expected in err if expected else "clipped" not in err


def test_format_json_writes_null_for_non_finite_numbers():
    assert json.loads(format_json({"a": [1.5, (float("inf"), float("nan"))]})) == {"a": [1.5, [None, None]]}


def test_project_with_two_checks_of_an_infinite_mesh_is_strict_json_and_up_to_date(cli, tmp_path):
    add_primitive("cube").data.vertices[0].co.x = 1e30
    save_blend(tmp_path / "levels" / "a.blend")
    table = "[[check]]\nscenes = ['levels\\a.blend']\n"
    reports = "json = 'out\\a.json'\nreport = 'out\\a.html'\n"
    (tmp_path / "cubelight.toml").write_text(f"{table}{table}min_density = 2\n{table}{reports}")
    cli("build")
    assert cli("build")[1].count("check a: up to date") == 3
    documents = [read_strict_json(file) for file in tmp_path.rglob("*.json")]
    assert len(documents) == 5
    assert (tmp_path / "out" / "a.html").exists()


@pytest.mark.parametrize("path", [r'"build\textures\night.dds"', r'"build\sky.dds"', r'"C:\Users\a.dds"'])
def test_project_path_with_escapes_is_refused_with_the_cause(cli, tmp_path, path):
    (tmp_path / "cubelight.toml").write_text(f'[[capture]]\nscenes = ["a.blend"]\nout = {path}')
    status, _, err = cli("build")
    assert (status, "a backslash starts an escape" in err) == (2, True)


def test_scene_that_cannot_be_decoded_gets_the_cause(cli, tmp_path):
    (tmp_path / "pointer.fbx").write_text("version https://git-lfs.github.com/spec/v1\n")
    assert "Git LFS pointer" in cli("check", "pointer.fbx")[2]
    assert "supported format" in cli("check", create_image(tmp_path / "level.png"))[2]
    add_primitive("cube")
    bpy.ops.export_scene.gltf(filepath=str(tmp_path / "level.gltf"), export_format="GLTF_SEPARATE")
    document, draco = json.loads((tmp_path / "level.gltf").read_text()), "KHR_draco_mesh_compression"
    document["meshes"][0]["primitives"][0]["extensions"] = {draco: {"bufferView": 0, "attributes": {}}}
    chunk = json.dumps(document | {"extensionsUsed": [draco], "extensionsRequired": [draco]}).encode()
    header = struct.pack("<4sIII4s", b"glTF", 2, 20 + len(chunk), len(chunk), b"JSON")
    (tmp_path / "level.glb").write_bytes(header + chunk)
    status, _, err = cli("check", "level.glb")
    if status != 2:
        pytest.skip("this build of Blender has a Draco decoder")
    assert "uses Draco mesh compression" in err
