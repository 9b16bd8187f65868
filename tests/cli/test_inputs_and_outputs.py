"""No input is overwritten, overlooked or mistaken for an output."""

import json
import os
import shutil
import time

import bpy
import numpy as np
import pytest
from PIL import Image

from cubelight.addon.blender.images import read_raw_pixels
from support.files import save_blend, save_sky_scene
from support.levels import add_collection_instance, move_to_collection
from support.scenes import add_primitive, create_emission_material

QUICK_OPTIONS = ("--at", 0, 0, 0, "--size", 4, "--samples", 1, "--no-denoise")
CAPTURE_TABLE = "[[capture]]\nat = [0, -1e-5, 0]\nsize = 4\nsamples = 1\ndenoise = false\n"


@pytest.fixture
def game(tmp_path):
    """A project directory with a level whose texture and six sky faces are outside that directory."""
    directory = tmp_path / "repository" / "game"
    save_sky_scene(level := directory / "levels" / "hall.blend")
    (directory.parent / "sky").mkdir()
    for name in ("brick", *(f"sky/sky_{sign}{axis}" for sign in "pn" for axis in "xyz")):
        Image.new("RGB", (2, 2), "white").save(directory.parent / f"{name}.png")
    nodes = add_primitive(
        "cube", create_emission_material(1), location=(5, 0, 0)
    ).active_material.node_tree.nodes
    nodes.new("ShaderNodeTexImage").image = bpy.data.images.load(str(directory.parent / "brick.png"))
    bpy.ops.file.make_paths_relative()
    save_blend(level)
    shutil.copy(level, level.with_suffix(".blend1"))
    return directory


def run_build(cli, directory, project=None):
    if project:
        (directory / "cubelight.toml").write_text(project)
    err = cli("build", directory)[2]
    assert "error:" not in err, err
    jobs = json.loads((directory / "build" / "result.json").read_text())["jobs"]
    return {job["name"]: job["reason"] for job in jobs if job["status"] != "up to date"}


@pytest.mark.parametrize(
    "arguments",
    [
        ("capture", *QUICK_OPTIONS, "--out", "../brick.png"),
        (
            "capture",
            *QUICK_OPTIONS,
            "--sky",
            "../sky/sky_px.png",
            "--engine",
            "threejs",
            "--out",
            "../sky/sky.png",
        ),
        ("capture", *QUICK_OPTIONS, "--out", "a.dds", "--also", "unreal=A.dds"),
        ("capture", *QUICK_OPTIONS, "--sky", "../sky/sky_px.png", "--out", "../sky/sky_px.png"),
        ("check", "--picture", "../brick.png"),
        ("check", "--sheet", "levels/hall.blend"),
        ("check", "--result", "levels/hall.blend"),
    ],
)
def test_commands_reject_output_that_replaces_input(cli, game, monkeypatch, arguments):
    monkeypatch.chdir(game)

    def read_files():
        return {file: file.read_bytes() for file in game.parent.rglob("*") if file.is_file()}

    expected_files = read_files()
    assert cli(*arguments, "levels/hall.blend")[0] == 2
    assert read_files() == expected_files


def test_copied_project_tracks_its_textures_and_sky_faces(cli, game, tmp_path):
    os.utime(game.parent / "brick.png", (time.time() + 9999,) * 2)
    run_build(cli, game, CAPTURE_TABLE + 'scenes = ["levels/*"]\nout = "build/a.dds"\nsky = "../sky"')
    copy = shutil.copytree(game.parent, tmp_path / "copy") / "game"
    assert run_build(cli, copy) == {}
    for name in ("../brick.png", "../sky/sky_nz.png"):
        Image.new("RGB", (2, 2), "red").save(copy / name)
        assert run_build(cli, copy) == {"hall": f"input {name} changed"}


def test_glob_pattern_excludes_saved_scenes(cli, game):
    project = CAPTURE_TABLE + 'scenes = ["**/*.blend"]\nout = "levels/a.dds"\nsave = "saved/a.blend"'
    assert list(run_build(cli, game, project)) == ["levels/hall"]
    assert run_build(cli, game) == {}


def test_checks_of_one_scene_have_separate_cache_entries_and_shard_reports(cli, game):
    table = '[[check]]\nscenes = ["levels"]\nresolution = {0}\njson = "build/{0}.json"\n'
    run_build(cli, game, table.format(32) + table.format(64))
    assert run_build(cli, game) == {}
    cli("build", game, "--shard", "2/2")
    assert (game / "build" / "64-2-of-2.json").exists()


@pytest.mark.parametrize(
    ("extra_text", "cause"),
    [
        ("frames = [1, 24]", 'frames takes one value, such as "1-24"'),
        (f'also = ["bevy=a.ktx2"]\n{CAPTURE_TABLE}scenes = ["levels"]\nout = "a.ktx2"', "would both write"),
    ],
)
def test_build_rejects_frame_list_and_duplicate_output(cli, game, extra_text, cause):
    (game / "cubelight.toml").write_text(f'{CAPTURE_TABLE}scenes = ["levels"]\nout = "a.dds"\n{extra_text}')
    status, _, err = cli("build", game)
    assert (status, cause in err) == (2, True), err


@pytest.mark.parametrize("engine", ["godot", "unity", "threejs"])
def test_output_directory_defaults_to_hdr_format(cli, tmp_path, engine):
    level = save_sky_scene(tmp_path / "level.blend", 4)
    assert cli("capture", level, *QUICK_OPTIONS, "--engine", engine, "--out", f"{tmp_path}/v1.2/")[0] == 0
    assert read_raw_pixels(next((tmp_path / "v1.2").iterdir()))[..., :3].max() == pytest.approx(4, rel=0.01)


def test_capture_warns_of_missing_tiles_materials_and_scripted_drivers(cli, scene, tmp_path):
    box = add_primitive("cube", create_emission_material(1), location=(5, 0, 0))
    bpy.ops.wm.obj_export(filepath=str(tmp_path / "box.obj"))
    (tmp_path / "box.mtl").unlink()
    Image.new("RGB", (2, 2)).save(tile := tmp_path / "wall.1001.png")
    image = box.active_material.node_tree.nodes.new("ShaderNodeTexImage").image = bpy.data.images.load(
        str(tile)
    )
    image.source = "TILED"
    tile.unlink()
    box.driver_add("location", 1).driver.expression = "scripted(frame)"
    err = cli("capture", save_blend(tmp_path / "box.blend"), *QUICK_OPTIONS, "--out", tmp_path / "a.dds")[2]
    assert "wall.1001.png" in err
    assert "Scripts are never run" in err
    err = cli("capture", tmp_path / "box.obj", *QUICK_OPTIONS, "--out", tmp_path / "a.dds")[2]
    assert "Missing materials: box.mtl" in err
    assert "Scripts" not in err


@pytest.mark.parametrize(("mode", "expected"), [("HIDE", 0), ("ONLY", 1)])
def test_probe_collections_apply_to_collection_instances(cli, scene, tmp_path, mode, expected):
    add_collection_instance(
        "Forest",
        trees := move_to_collection(add_primitive("cube", create_emission_material(1), location=(2, 0, 0))),
    )
    bpy.ops.cubelight.add_probe(size=4, samples=1, denoise=False)
    properties = bpy.context.object.cubelight_probe
    properties.collections.add().collection, properties.collection_mode = trees, mode
    assert cli("capture", save_blend(tmp_path / "a.blend"), "--out", tmp_path / "a.exr")[0] == 0
    assert np.max(read_raw_pixels(tmp_path / "a.exr")[..., :3]) == expected
