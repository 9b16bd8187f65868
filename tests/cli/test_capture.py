import shutil
import subprocess

import bpy
import numpy as np
import pytest
from PIL import Image

from cubelight.addon.blender.images import read_raw_pixels
from cubelight.addon.capture.probes import stored_cubemap
from support.files import save_blend, save_sky_scene
from support.room import assert_shows_room, build_room
from support.scenes import (
    add_camera,
    add_primitive,
    create_diffuse_material,
    create_emission_material,
    set_world,
)

QUICK_OPTIONS = ("--size", 32, "--samples", 2, "--no-denoise")


def decode_srgb(encoded):
    encoded = encoded / 255
    return np.where(encoded < 0.04045, encoded / 12.92, ((encoded + 0.055) / 1.055) ** 2.4)


def read_dds_faces(path, dtype, size=32):
    """Read the faces without Cubelight's reader: a 128-byte header, then six faces without mips."""
    return np.fromfile(path, dtype, offset=128).reshape(6, size, size, 4)


def split_strip(strip):
    return np.array(np.split(strip, 6, axis=1))


@pytest.fixture
def room(scene, tmp_path):
    build_room((1, 2, 3))
    add_camera((1, 2, 3))
    return save_blend(tmp_path / "Mein Räumchen.BLEND")


@pytest.mark.parametrize("engine", ["d3d", "unreal"])
def test_capture_writes_correct_dds_in_each_format(cli, room, tmp_path, engine):
    original = room.read_bytes()
    out = tmp_path / "new folder" / "room.dds"
    for name, dtype in (("rgba16f", "<f2"), ("rgba32f", "<f4"), ("rgba8", "u1")):
        if (engine, name) == ("unreal", "rgba32f"):
            continue
        assert (
            cli("capture", room, "--out", out, "--engine", engine, "--format", name, *QUICK_OPTIONS)[0] == 0
        )
        faces = read_dds_faces(out, dtype)
        if name == "rgba8":
            assert_shows_room(decode_srgb(faces[..., 2::-1]), engine, max_value=1)
        else:
            assert_shows_room(faces, engine)
    assert room.read_bytes() == original
    assert list(out.parent.iterdir()) == [out]


@pytest.mark.skipif(not shutil.which("nvddsinfo"), reason="needs NVIDIA's texture tools")
def test_nvddsinfo_reads_captured_hdr_cubemap(cli, room, tmp_path):
    assert cli("capture", room, "--at", 1, 2, 3, "--out", tmp_path / "a.dds", *QUICK_OPTIONS)[0] == 0
    description = subprocess.check_output(["nvddsinfo", tmp_path / "a.dds"], text=True, errors="replace")
    assert "DDSCAPS2_CUBEMAP_ALL_FACES" in description
    assert "Width: 32" in description
    assert read_dds_faces(tmp_path / "a.dds", "<f2").max() == 2


def test_capture_writes_strips_and_also_outputs(cli, room, tmp_path):
    png, exr, dds = (tmp_path / name for name in ("a.png", "a.exr", "unreal.dds"))
    assert (
        cli("capture", room, "--out", png, "--layout", "strip", "--also", f"unreal={dds}", *QUICK_OPTIONS)[0]
        == 0
    )
    assert_shows_room(decode_srgb(split_strip(np.array(Image.open(png)))), max_value=1)
    assert_shows_room(read_dds_faces(dds, "<f2"), "unreal")
    assert cli("capture", room, "--out", exr, "--layout", "strip", *QUICK_OPTIONS)[0] == 0
    assert_shows_room(split_strip(read_raw_pixels(exr)))


@pytest.mark.parametrize("suffix", [".glb", ".fbx", ".obj"])
def test_sky_option_lights_imported_model(cli, scene, tmp_path, suffix):
    add_primitive("plane", size=100, location=(0, 0, -1))
    model = tmp_path / f"floor{suffix}"
    exporters = {
        ".glb": bpy.ops.export_scene.gltf,
        ".fbx": bpy.ops.export_scene.fbx,
        ".obj": bpy.ops.wm.obj_export,
    }
    exporters[suffix](filepath=str(model))
    arguments = (
        "capture",
        model,
        "--at",
        0,
        0,
        0,
        "--out",
        tmp_path / "a.dds",
        "--format",
        "rgba32f",
        *QUICK_OPTIONS,
    )
    status, _, err = cli(*arguments)
    assert status == 0
    assert "no light" in err
    Image.new("RGB", (16, 8), (255, 0, 0)).save(tmp_path / "sky.png")
    status, _, err = cli(*arguments, "--sky", tmp_path / "sky.png")
    assert (status, "warning" in err) == (0, False)
    up, down = read_dds_faces(tmp_path / "a.dds", "<f4")[2:4].mean(axis=(1, 2))
    assert up == pytest.approx((1, 0, 0, 1), abs=0.01)
    assert 0.3 < down[0] < 0.95


def test_capture_uses_probe_settings_and_unique_file_names(cli, scene, tmp_path):
    set_world(2)
    for name, size in (("Hall/1", 4), ("hall:1", 8), ("Yard", 16)):
        bpy.ops.cubelight.add_probe(size=size, samples=1, denoise=False)
        bpy.context.object.name = name
    level = save_blend(tmp_path / "level.blend")
    assert cli("capture", level, "--out", tmp_path / "out")[0] == 0
    sizes = {file.name: file.read_bytes()[12] for file in (tmp_path / "out").iterdir()}
    assert sizes == {"level_Hall_1.dds": 4, "level_Yard.dds": 16, "level_hall_1_2.dds": 8}
    saved = tmp_path / "saved.blend"
    assert (
        cli("capture", level, "--probe", "yard", "--size", 5, "--out", tmp_path / "y.dds", "--save", saved)[0]
        == 0
    )
    assert (read_dds_faces(tmp_path / "y.dds", "<f2", 5)[..., :3] == 2).all()
    bpy.ops.wm.open_mainfile(filepath=str(saved))
    assert stored_cubemap(bpy.data.objects["Yard"]).size == 5


def test_frames_option_writes_numbered_files(cli, scene, tmp_path):
    add_primitive("cube", create_emission_material(2), location=(4, 0, 0))
    camera = add_camera((0, 0, 0))
    for frame, x in ((1, 0), (2, 8)):
        camera.location.x = x
        camera.keyframe_insert("location", frame=frame)
    assert (
        cli(
            "capture",
            save_blend(tmp_path / "a.blend"),
            "--frames",
            "1-3",
            "--out",
            tmp_path / "f.dds",
            *QUICK_OPTIONS,
        )[0]
        == 0
    )
    brightest_faces = [
        read_dds_faces(tmp_path / f"f_000{frame}.dds", "<f2")[:, 16, 16, 0].argmax() for frame in (1, 2, 3)
    ]
    assert brightest_faces == [0, 1, 1]


def test_capture_does_not_run_embedded_scripts(cli, scene, tmp_path):
    script = bpy.data.texts.new("start.py")
    script.write(f"open({str(tmp_path / 'ran')!r}, 'w').close()")
    script.use_module = True
    add_camera((0, 0, 1))
    level = save_blend(tmp_path / "a.blend")
    bpy.context.preferences.filepaths.use_scripts_auto_execute = True
    try:
        assert cli("capture", level, "--out", tmp_path / "a.dds", *QUICK_OPTIONS)[0] == 0
    finally:
        bpy.context.preferences.filepaths.use_scripts_auto_execute = False
    assert not (tmp_path / "ran").exists()


def test_capture_warns_of_missing_textures_and_libraries(cli, scene, tmp_path):
    library = save_sky_scene(tmp_path / "props.blend")
    save_sky_scene(tmp_path / "a.blend")
    with bpy.data.libraries.load(str(library), link=True) as (available, requested):
        requested.objects = available.objects
    bpy.context.scene.collection.objects.link(requested.objects[0])
    Image.new("RGB", (2, 2)).save(tmp_path / "brick.png")
    nodes = add_primitive(
        "cube", create_diffuse_material(1), location=(5, 0, 0)
    ).active_material.node_tree.nodes
    nodes.new("ShaderNodeTexImage").image = bpy.data.images.load(str(tmp_path / "brick.png"))
    level = save_blend(tmp_path / "a.blend")
    library.unlink()
    (tmp_path / "brick.png").unlink()
    status, _, err = cli("capture", level, "--out", tmp_path / "a.dds", *QUICK_OPTIONS)
    assert status == 0
    assert "Missing texture" in err.partition("brick.png")[0]
    assert "Missing library" in err.partition("props.blend")[0]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("absent.blend", "No such scene"),
        ("damaged.blend", "Cannot open"),
        ("damaged.glb", "Cannot open"),
        ("damaged.fbx", "Cannot open"),
        ("damaged.obj", "Cannot open"),
        ("damaged.txt", "not a scene"),
        ("bare.blend", "no probe and no camera"),
        ("good.blend --probe Hall", "No probe named 'Hall'"),
        ("good.blend --size 100000", "at most 4096"),
        ("good.blend --size 0", "at least 1"),
        ("good.blend --at 0 nan 0", "finite"),
        ("good.blend --frames 9-1", "not a range"),
        ("good.blend --clip-start 2 --clip-end 1", "must be greater than"),
        ("good.blend --sky damaged.hdr", "damaged.hdr"),
        ("good.blend --out good.blend/a.dds", "Cannot write"),
        ("good.blend --out good.blend", ".blend"),
    ],
)
def test_capture_rejects_invalid_input_before_rendering(cli, scene, tmp_path, monkeypatch, arguments, cause):
    save_blend(tmp_path / "bare.blend")
    valid_scene = save_sky_scene(tmp_path / "good.blend")
    for suffix in ("blend", "glb", "fbx", "obj", "txt", "hdr"):
        (tmp_path / f"damaged.{suffix}").write_bytes(valid_scene.read_bytes()[:300])
    expected_files = set(tmp_path.iterdir())
    monkeypatch.chdir(tmp_path)
    status, out, err = cli("capture", "--out", "out/a.dds", *arguments.split())
    assert (status, out, err.count("\n")) == (2, "", 1), err
    assert cause in err
    assert set(tmp_path.iterdir()) == expected_files
