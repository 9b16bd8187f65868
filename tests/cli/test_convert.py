import subprocess
import sys
from contextlib import suppress

import bpy
import numpy as np
import pytest

from cubelight.addon.blender.images import read_raw_pixels, write_image
from cubelight.addon.convert.conversion import create_convert_job
from cubelight.addon.convert.engines import IMAGE_EXTENSIONS, TARGET_ENGINES
from cubelight.addon.convert.output import OutputSettings, write_cubemap
from cubelight.addon.convert.reading import InputSettings, read_cubemap
from cubelight.addon.core.transaction import FileTransaction
from cubelight.addon.cube.cubemap import Cubemap
from support import cubes
from support.checkout import ROOT

COMPASS = Cubemap(cubes.encode_directions(cubes.compute_blender_directions(16)))
# From Blender's direction to each engine's lookup vector.
LOOKUPS = {
    "d3d": lambda x, y, z: (x, z, y),
    "unreal": lambda x, y, z: (x, -y, z),
    "unity": lambda x, y, z: (-x, z, -y),
    "godot": lambda x, y, z: (x, z, -y),
    "bevy": lambda x, y, z: (x, z, y),
}


@pytest.fixture
def source(tmp_path):
    write_cubemap(COMPASS, tmp_path / "in.dds", OutputSettings(format="rgba32f"))
    return tmp_path / "in.dds"


@pytest.mark.parametrize("engine", LOOKUPS)
def test_convert_orients_faces_for_engine(cli, source, engine):
    cli("convert", source, out := source.with_stem("out"), "--engine", engine, "--format", "rgba32f")
    directions = 2 * np.fromfile(out, "<f4", offset=128).reshape(6, 16, 16, 4)[..., :3] - 1
    assert np.allclose(
        np.stack(LOOKUPS[engine](*np.moveaxis(directions, -1, 0)), -1),
        cubes.compute_lookup_vectors(16),
        atol=1e-6,
    )


@pytest.mark.parametrize(
    ("engine", "middle"),
    [("d3d", (1, 0, 0)), ("unreal", (0, 1, 0)), ("unity", (-1, 0, 0)), ("godot", (0, -1, 0))],
)
def test_convert_rotates_panorama_for_engine(cli, source, engine, middle):
    cli("convert", source, out := source.with_suffix(".hdr"), "--engine", engine, "--layout", "panorama")
    assert np.allclose(2 * read_raw_pixels(out)[15:17, 31:33, :3].mean(axis=(0, 1)) - 1, middle, atol=0.02)
    assert np.allclose(read_cubemap(out, InputSettings(engine)).cube.faces, COMPASS.faces, atol=0.03)


def test_convert_rolls_unreal_panorama_without_resampling(cli, tmp_path):
    write_image(40 * cubes.create_noise_cubemap(32).faces[0, :16], source := tmp_path / "in.hdr")
    cli("convert", source, tmp_path / "out.hdr", "--engine", "unreal")
    assert np.array_equal(read_raw_pixels(tmp_path / "out.hdr"), np.roll(read_raw_pixels(source), 8, axis=1))


@pytest.mark.parametrize("engine", TARGET_ENGINES)
def test_layouts_round_trip_for_each_engine(tmp_path, engine):
    write_cubemap(cubes.create_noise_cubemap(8), tmp_path / "in.dds")
    cube = read_cubemap(tmp_path / "in.dds").cube
    for extension in set(TARGET_ENGINES[engine].importable_formats) & set(IMAGE_EXTENSIONS) - {
        ".jpg",
        ".hdr",
    }:
        for layout in set(TARGET_ENGINES[engine].importable_formats[extension]) - {"panorama"}:
            result = write_cubemap(cube, tmp_path / ("sky" + extension), OutputSettings(engine, layout))
            round_trip = read_cubemap(result.files[-1], InputSettings(engine)).cube
            assert np.allclose(round_trip.faces, cube.faces, atol=1e-6), (extension, layout)


@pytest.mark.parametrize(("peak", "name"), [(1, "rgba8"), (9, "rgba16f"), (1e5, "rgba32f")])
def test_auto_format_preserves_dynamic_range(tmp_path, peak, name):
    result = write_cubemap(Cubemap(COMPASS.faces * (peak, 1, 1, 1)), tmp_path / "a.dds")
    assert name in result.summary
    assert not result.warnings


@pytest.mark.parametrize("name", ["rgba8", "rgba16f", "rgba32f"])
def test_container_conversion_preserves_precision(cli, tmp_path, name):
    write_cubemap(cubes.create_noise_cubemap(8), tmp_path / "a.dds", OutputSettings(format=name))
    cli("convert", tmp_path / "a.dds", tmp_path / "b.ktx2")
    cli("convert", tmp_path / "b.ktx2", tmp_path / "c.dds")
    assert (tmp_path / "c.dds").read_bytes() == (tmp_path / "a.dds").read_bytes()


def test_write_cubemap_warns_of_clipping_and_dropped_alpha(tmp_path):
    clipped, without_alpha = write_cubemap(
        Cubemap(cubes.create_noise_cubemap(4).faces * 2), tmp_path / "a.jpg"
    ).warnings
    assert "clipped" in clipped
    assert "Alpha" in without_alpha


@pytest.mark.parametrize(
    ("arguments", "expected_hint"),
    [
        ("a.ktx2 --engine unreal", "write .dds"),
        ("a.dds --engine unreal --format rgb9e5", "rgba16f"),
        ("a.exr --engine unreal --layout panorama", "write .hdr"),
        ("a.png --engine godot --layout cross", "2x3"),
        ("a.dds --engine threejs --format rgba16f", "rgba8"),
        ("a.exr --engine quake", ".tga"),
        ("a.png --mips ggx", ".dds"),
        ("a.dds --layout cross", ".png"),
        ("a.gif", ".ktx2"),
        ("a.dds --size 5000", "4096"),
        ("in.dds", "another name"),
        ("in.dds/a.dds", "Cannot write"),
    ],
)
def test_convert_error_names_supported_alternative(cli, source, arguments, expected_hint):
    expected_bytes, (name, *options) = source.read_bytes(), arguments.split()
    status, _, err = cli("convert", source, source.parent / name, *options)
    assert (status, len(err.splitlines())) == (2, 1)
    assert expected_hint in err
    assert [file.read_bytes() for file in source.parent.iterdir()] == [expected_bytes]


def test_convert_does_not_overwrite_input_faces(cli, tmp_path):
    files = write_cubemap(COMPASS, tmp_path / "sky.png", OutputSettings(layout="faces")).files
    expected_bytes = [file.read_bytes() for file in files]
    assert cli("convert", tmp_path, tmp_path / "sky.png", "--engine", "threejs")[0] == 2
    assert cli("convert", files[0], files[3])[0] == 2
    assert [file.read_bytes() for file in files] == expected_bytes


def test_write_cubemap_keeps_previous_faces_if_transaction_fails(tmp_path):
    files = write_cubemap(COMPASS, tmp_path / "sky.png", OutputSettings("threejs")).files
    expected = {file: file.read_bytes() for file in files}
    with suppress(ZeroDivisionError), FileTransaction() as transaction:
        write_cubemap(
            cubes.create_noise_cubemap(4),
            tmp_path / "sky.png",
            OutputSettings("threejs"),
            transaction=transaction,
        )
        write_cubemap(COMPASS, tmp_path / "sky.dds", transaction=transaction)
        transaction.add_commit_action(lambda: 1 / 0)
    assert {file: file.read_bytes() for file in tmp_path.iterdir()} == expected


def test_canceled_conversion_writes_no_file(source):
    job = create_convert_job(source, source.with_name("a.png"), OutputSettings("threejs"), InputSettings())
    while "a_pz" not in next(job).label:
        pass
    job.close()
    assert list(source.parent.iterdir()) == [source]


def test_test_cube_colors_match_axes(cli, tmp_path):
    assert cli("convert", "test-cube", tmp_path / "a.ktx2", "--size", 64)[0] == 0
    faces = read_cubemap(tmp_path / "a.ktx2").cube.faces
    assert [face[8, 32, :3].argmax() for face in faces[::2]] == [0, 2, 1]
    assert (faces[:, 18:33, :, :3].min(axis=-1) == 1).any(axis=(1, 2)).all()


@pytest.mark.skipif(bool(bpy.app.binary_path), reason="applies only to the bpy wheel")
def test_containers_convert_without_starting_blender(source):
    code = (
        "import sys; from support.checkout import load_cubelight; load_cubelight(); "
        "sys.modules['bpy'] = None; from cubelight.addon.cli.main import main; sys.exit(main())"
    )
    command = [sys.executable, "-c", code, "convert", source, source.with_suffix(".ktx2"), "--mips", "ggx"]
    subprocess.run(command, cwd=ROOT / "tests", check=True)
    assert np.array_equal(read_cubemap(source.with_suffix(".ktx2")).cube.faces, COMPASS.faces)
