import shutil

import bpy
import numpy as np
import pytest
from PIL import Image

from cubelight.addon.blender.images import read_raw_pixels
from cubelight.addon.scene.file_io import save_scene
from support.mirrors import (
    GREEN,
    RED,
    SIZE,
    add_sphere,
    build_floor_scene,
    measure_centroid_error,
    project_to_pixel,
)
from support.scenes import render_without_addon


@pytest.fixture
def level(scene, tmp_path):
    build_floor_scene()
    add_sphere(RED, (0, 0, 1)).name = "Märker"
    add_sphere(GREEN, (1, 0, 1))
    save_scene(file := tmp_path / "in" / "my level.blend")
    return file


def test_mirror_writes_rgba_image_and_keeps_input(cli, level, tmp_path):
    expected_bytes, pixel = level.read_bytes(), project_to_pixel((0, 0, -1)).round().astype(int)
    status, out, _ = cli("mirror", level, "--out", tmp_path / "Shot.PNG", "--only", "märker")
    assert (status, out.split("Wrote ")[-1].split(". Device: ")[0]) == (0, str(tmp_path / "Shot.PNG"))
    with Image.open(tmp_path / "Shot.PNG") as image:
        assert image.size == SIZE
        assert image.getpixel(tuple(pixel.tolist())) == (255, 0, 0, 255)
        assert 10 < np.count_nonzero(np.array(image)[..., 3]) < 50
    assert level.read_bytes() == expected_bytes
    assert list(level.parent.iterdir()) == [level]


def test_mirror_writes_frames_and_stores_them_beside_saved_scene(cli, level, tmp_path):
    saved_path = tmp_path / "out" / "new.blend"
    assert (
        cli(
            "mirror",
            level,
            "--frames",
            "1-2",
            "--out",
            tmp_path / "pictures",
            "--save",
            saved_path,
            "--except",
            "Märker",
        )[0]
        == 0
    )
    assert sorted(file.name for file in (tmp_path / "pictures").iterdir()) == [
        "Plane_0001.exr",
        "Plane_0002.exr",
    ]
    assert (
        measure_centroid_error(
            read_raw_pixels(tmp_path / "pictures" / "Plane_0002.exr"), (1, 0, -1), channel=1
        )
        < 0.5
    )
    assert list(level.parent.iterdir()) == [level]
    pixels = render_without_addon(shutil.move(saved_path.parent, tmp_path / "moved") / saved_path.name)
    assert measure_centroid_error(pixels, (1, 0, -1), channel=1) < 0.5
    assert pixels[34:, :, 0].max() < 0.01


def test_build_captures_mirrors_in_worker_process(cli_with_workers, level, tmp_path):
    project = '[[mirror]]\nscenes = "in"\nout = "build/pictures"\nexcept = ["Märker"]\n'
    (tmp_path / "cubelight.toml").write_text(project, encoding="utf-8")
    assert cli_with_workers("build", tmp_path)[0] == 0
    pixels = read_raw_pixels(tmp_path / "build" / "pictures" / "my level" / "Plane.exr")
    assert (pixels[..., 0].max(), pixels[..., 1].max()) == (0, pytest.approx(1))
    assert "up to date" in cli_with_workers("build", tmp_path)[1]


def test_mirror_option_adds_mirror_to_imported_plane(cli, level, tmp_path):
    bpy.ops.export_scene.gltf(filepath=str(model := tmp_path / "level.glb"), export_cameras=True)
    assert "no mirrors" in cli("mirror", model, "--out", tmp_path / "a.exr")[2]
    options = ["--mirror", "Plane", "--renderer", "cycles", "--samples", "1", "--resolution", "5"]
    assert cli("mirror", model, "--out", tmp_path / "a.exr", *options)[0] == 0
    assert read_raw_pixels(tmp_path / "a.exr").shape == (54, 96, 4)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ([], "Specify --out"),
        (["--out", "a.jpg"], "ends in .exr or .png"),
        (["--out", "a.exr", "--mirror", "Nothing"], "no object named 'Nothing'"),
        (["--out", "a.exr", "--mirror", "Märker"], "is not flat"),
        (["--out", "a.exr", "--camera", "Plane"], "not a camera"),
        (["--out", "a.exr", "--bounces", "9"], "bounces must be at most 8"),
        (["--save", "a.glb"], "must end in .blend"),
    ],
)
def test_mirror_rejects_invalid_input_with_one_line(cli, level, tmp_path, monkeypatch, options, cause):
    monkeypatch.chdir(tmp_path)
    status, _, err = cli("mirror", level, *options)
    assert (status, len(err.splitlines())) == (2, 1)
    assert cause in err
    assert list(tmp_path.iterdir()) == [level.parent]


def test_mirror_exposure_scales_png_and_view_transform_refuses_exr(cli, level, tmp_path):
    assert cli("mirror", level, "--out", tmp_path / "a.png", "--exposure", "-1")[0] == 0
    with Image.open(tmp_path / "a.png") as image:
        assert image.getpixel(tuple(project_to_pixel((0, 0, -1)).round().astype(int).tolist())) == (
            188,
            0,
            0,
            255,
        )
    status, _, error = cli("mirror", level, "--out", tmp_path / "a.exr", "--view-transform")
    assert status == 2
    assert "View Transform (--view-transform) is for .png files" in error
