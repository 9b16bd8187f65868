"""The `lightmap` command and its output files."""

import json
import struct

import bpy
import numpy as np
import pytest
from PIL import Image

from cubelight.addon.blender.images import read_raw_pixels
from cubelight.addon.lightmap.staleness import find_changes
from cubelight.addon.scene.file_io import open_scene, save_scene
from support.levels import SQUARE, add_collection_instance, link_object, move_to_collection, read_uv_map
from support.lightmaps import Lightmaps, add_floor, add_sun, run_bake
from support.scenes import add_primitive, set_world
from support.snapshot import create_snapshot

METADATA_KEY = "scenes[Scene].cubelight_lightmaps.record"


def test_cli_bakes_exports_and_saves_obj_without_uvs(scene, cli, tmp_path):
    add_primitive("plane", calc_uvs=False)
    bpy.ops.wm.obj_export(filepath=str(source := tmp_path / "Mein Gebäude.obj"))
    Image.new("RGB", (8, 4), "white").save(tmp_path / "sky.png")
    output_directory, saved_path = tmp_path / "out", tmp_path / "saved.blend"
    options = [
        "--density",
        10,
        "--samples",
        16,
        "--no-denoise",
        "--sky",
        tmp_path / "sky.png",
        "--bounces",
        1,
    ]
    status, stdout, _ = cli(
        "lightmap",
        source,
        "--out",
        output_directory,
        *options,
        "--export",
        "glb",
        "--save",
        saved_path,
        "--view",
        "baked",
    )
    assert status == 0
    assert "Baked 1 instance" in stdout
    suffixes = {file.name.removeprefix("Mein Gebäude_lightmap") for file in output_directory.iterdir()}
    assert suffixes == {".json", ".glb", "_0.exr", "_probes_0.bin"}
    lightmaps = Lightmaps.read(output_directory / "Mein Gebäude_lightmap.json")
    assert lightmaps.atlases[0].mean() == pytest.approx(1, abs=0.02)
    assert lightmaps.instances["Plane"]["resolution"] == 24
    scene = open_scene(saved_path)
    assert scene.cubelight_lightmaps.view == "baked"
    assert find_changes(scene, bpy.context.view_layer) == []


def test_cli_uses_scene_settings_and_keeps_input_file(scene, cli, tmp_path):
    add_primitive("cube")
    scene.cubelight_lightmaps.mode, scene.cubelight_lightmaps.samples = "ao", 2
    save_scene(source := tmp_path / "level.blend")
    previous_state = source.read_bytes()
    assert cli("lightmap", source, "--out", tmp_path, "--resolution", 16)[0] == 0
    assert source.read_bytes() == previous_state
    index = Lightmaps.read(tmp_path / "level_lightmap.json").index
    assert (index["mode"], index["samples"], index["instances"][0]["resolution"]) == ("ao", 2, 16)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--samples", -1], "samples must be at least 0"),
        (["--density", "nan"], "density must be"),
        (["--atlas-size", 1000], "power of two"),
        (["--bounces", -1], "bounces must be"),
        (["--view", "baked"], "needs --save"),
        (["--save", "level.txt"], "must end in .blend"),
        ([], "Nothing to bake"),
    ],
)
def test_cli_reports_invalid_input(scene, cli, tmp_path, options, cause):
    save_scene(tmp_path / "empty.blend")
    status, _, error = cli("lightmap", tmp_path / "empty.blend", "--out", tmp_path / "out", *options)
    assert status == 2
    assert cause in error
    assert not (tmp_path / "out").exists()


def test_hdr_and_png_atlases_match_exr(scene, tmp_path):
    add_floor()
    add_primitive("cube", size=1, location=(0, 0, 1)).cubelight_lightmap.resolution = 16
    add_sun(10)
    set_world(0.5)
    expected = run_bake(tmp_path).atlases[0][::-1]
    assert run_bake(tmp_path, output={"format": "hdr"}).index["encoding"] == "linear"
    assert read_raw_pixels(tmp_path / "level_lightmap_0.hdr")[..., :3] == pytest.approx(expected, rel=0.02)
    index = run_bake(tmp_path, output={"format": "png"}).index
    encoded = np.asarray(Image.open(tmp_path / "level_lightmap_0.png").convert("RGB")) / 255
    linear = np.where(encoded < 0.04045, encoded / 12.92, ((encoded + 0.055) / 1.055) ** 2.4)
    assert index["encoding"] == "srgb"
    assert linear * index["atlases"][0]["intensity"] == pytest.approx(expected, rel=0.03)


@pytest.mark.parametrize("kind", ["glb", "fbx"])
def test_model_has_instance_transforms_and_lightmap_uvs_in_channel_1(scene, tmp_path, kind):
    tile = add_floor("Tile", 1)
    link_object("Twin", tile.data, location=(2, 0, 0))
    third = add_floor("Third", 1, location=(4, 0, 0))
    third.data.uv_layers.new(name="Last").uv.foreach_set("vector", (SQUARE * 0.5).ravel())
    third.cubelight_lightmap.uv_channel = 2
    add_collection_instance("Kit", move_to_collection(add_floor("Part", 1)), location=(6, 0, 0))
    scaled_parent = link_object("Stretcher", location=(0, 4, 0), scale=(3, 1, 1))
    sheared = add_floor("Sheared", 1, parent=scaled_parent, rotation_euler=(0, 0, 0.5))
    add_floor("Actor", 1, location=(8, 0, 0)).cubelight_lightmap.mobility = "MOVABLE"
    run_bake()
    corners = [sheared.matrix_world @ vertex.co for vertex in sheared.data.vertices]
    scene.cubelight_lightmaps.folder, scene.cubelight_lightmaps.export = str(tmp_path), kind
    previous_state = create_snapshot()
    bpy.ops.cubelight.write_lightmaps()
    assert [key for key, value in create_snapshot().items() if previous_state.get(key) != value] == [
        METADATA_KEY
    ]
    assert bpy.context.scene == scene
    instances = Lightmaps.read(tmp_path / "untitled_lightmap.json").instances
    model = tmp_path / f"untitled_lightmap.{kind}"
    objects = open_scene(model).objects
    assert set(objects.keys()) == {*instances, "Actor"}
    assert objects["Twin"].data == objects["Tile"].data
    for name, entry in instances.items():
        assert objects[name].matrix_world.translation[:] == pytest.approx(entry["location"], abs=1e-4)
        assert kind == "fbx" or objects[name]["lightmap_offset"][:] == pytest.approx(entry["gltf_offset"])
        assert read_uv_map(objects[name], 1).max() == pytest.approx(0.5 if name == "Third" else 1)
    actual_corners = [
        objects["Sheared"].matrix_world @ vertex.co for vertex in objects["Sheared"].data.vertices
    ]
    assert np.array(sorted(map(tuple, actual_corners))) == pytest.approx(
        np.array(sorted(map(tuple, corners))), abs=1e-4
    )
    if kind == "glb":
        data = model.read_bytes()
        document = json.loads(data[20 : 20 + struct.unpack_from("<I", data, 12)[0]])
        assert len(document["scenes"]) == 1
        assert all("TEXCOORD_1" in mesh["primitives"][0]["attributes"] for mesh in document["meshes"])
