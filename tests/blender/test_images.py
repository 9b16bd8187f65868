import os
import shutil
import subprocess
from contextlib import ExitStack, contextmanager
from pathlib import Path

import bpy
import numpy as np
import pytest
from PIL import Image, ImageOps

from cubelight.addon.blender.images import read_image, read_raw_pixels, write_image
from cubelight.addon.convert.face_sets import find_face_set_in_directory
from cubelight.addon.errors import CubelightError
from support.snapshot import create_snapshot

HDR_PIXELS = np.array(
    [[(2, 0.125, 0.25, 0.5), (0.5, 1, 0.75, 1)], [(64, 32, 16, 0), (0, 0, 0, 1)]], np.float32
)


@pytest.mark.parametrize("extension", ["exr", "hdr"])
def test_write_image_keeps_float_formats_linear(scene, tmp_path, extension):
    scene.view_settings.exposure = 3
    write_image(HDR_PIXELS, file := tmp_path / f"a.{extension}")
    channels = 4 if extension == "exr" else 3
    assert np.array_equal(read_raw_pixels(file)[..., :channels], HDR_PIXELS[..., :channels])
    if shutil.which("oiiotool"):
        dump = subprocess.run(["oiiotool", "--dumpdata", file], capture_output=True, text=True).stdout
        values = [line.split(":")[1].split()[:channels] for line in dump.splitlines() if "Pixel (" in line]
        assert np.allclose(np.array(values, float), HDR_PIXELS.reshape(4, 4)[:, :channels], rtol=0.01)


@pytest.mark.parametrize("extension", ["png", "TGA", "jpeg"])
def test_write_image_encodes_srgb_once_regardless_of_scene_settings(scene, tmp_path, extension):
    scene.view_settings.exposure = 3
    scene.render.image_settings.color_mode = "BW"
    expected_state = create_snapshot()
    write_image(np.full((8, 8, 4), (0.5, 0.214, 4, 0.2), np.float32), file := tmp_path / f"é #1.{extension}")
    pixel = Image.open(file).getpixel((0, 0))
    assert np.allclose(pixel, (188, 127, 255, 51)[: len(pixel)], atol=2 if extension == "jpeg" else 0)
    assert len(pixel) == (3 if extension == "jpeg" else 4)
    assert create_snapshot() == expected_state
    assert not bpy.data.images


@pytest.mark.skipif(not shutil.which("oiiotool"), reason="needs OpenImageIO's tools")
@pytest.mark.parametrize(("depth", "is_srgb"), [("uint8", True), ("uint16", True), ("float", False)])
def test_read_image_reports_only_float_tiff_as_linear(scene, tmp_path, depth, is_srgb):
    pattern = ["--pattern", "constant:color=0.5,0.25,0.1", "8x4", "3"]
    subprocess.run(["oiiotool", *pattern, "-d", depth, "-o", tmp_path / "a.tif"], check=True)
    assert read_image(tmp_path / "a.tif").is_srgb == is_srgb


@pytest.mark.parametrize("progressive", [False, True])
def test_read_raw_pixels_rejects_truncated_jpeg_and_accepts_trailing_data(scene, tmp_path, progressive):
    generator, file = np.random.default_rng(0), tmp_path / "a.jpg"
    Image.fromarray(generator.integers(0, 255, (64, 64, 3), np.uint8)).save(file, progressive=progressive)
    content = file.read_bytes()
    file.write_bytes(content + generator.bytes(200_000))
    assert read_raw_pixels(file).shape == (64, 64, 4)
    file.write_bytes(content[:-100])
    with pytest.raises(CubelightError, match=r"truncated|damaged"):
        read_raw_pixels(file)


@pytest.mark.parametrize(
    "names",
    [
        "sky_right1 sky_left2 sky_top3 sky_bottom4 sky_front5 sky_back6",
        "Cam_2_Left+X Cam_3_Right-X Cam_4_Up+Y Cam_5_Down-Y Cam_0_Front+Z Cam_1_Back-Z",
    ],
)
def test_face_set_detection_accepts_nonstandard_names_among_other_images(tmp_path, names):
    for name in (*names.split(), "preview"):
        (tmp_path / f"{name}.png").touch()
    assert [file.stem for file in find_face_set_in_directory(tmp_path).files] == names.split()


UPRIGHT_BLOCKS = np.arange(40, 220, 30, dtype=np.uint8).reshape(2, 3)


@pytest.mark.parametrize("extension", ["jpg", "png", "webp", "tif"])
def test_read_image_applies_each_exif_orientation(scene, tmp_path, extension):
    stored = Image.fromarray(UPRIGHT_BLOCKS.repeat(8, 0).repeat(8, 1)).convert("RGB")
    for orientation in range(1, 9):
        exif = stored.getexif()
        exif[0x112] = orientation
        stored.save(file := tmp_path / f"{orientation}.{extension}", exif=exif, lossless=True)
        expected = np.asarray(ImageOps.exif_transpose(stored))
        assert np.allclose(read_image(file).pixels[..., :3] * 255, expected, atol=3), orientation


@pytest.mark.parametrize("axes", ["-Y+X", "-Y-X", "+Y+X", "+Y-X", "+X-Y", "+X+Y", "-X-Y", "-X+Y"])
def test_read_image_applies_each_radiance_orientation(scene, tmp_path, axes):
    steps = {"-Y": 1, "+Y": -1, "+X": 1, "-X": -1}
    scanlines = (UPRIGHT_BLOCKS if axes[1] == "Y" else UPRIGHT_BLOCKS.T)[
        :: steps[axes[:2]], :: steps[axes[2:]]
    ]
    rgbe = np.dstack([scanlines] * 3 + [np.full_like(scanlines, 128)])
    header = f"#?RADIANCE\nFORMAT=32-bit_rle_rgbe\n\n{axes[:2]} {len(rgbe)} {axes[2:]} {rgbe.shape[1]}\n"
    (tmp_path / "a.hdr").write_bytes(header.encode() + rgbe.tobytes())
    assert np.allclose(read_image(tmp_path / "a.hdr").pixels[..., 0] * 256, UPRIGHT_BLOCKS, atol=1)


@contextmanager
def limit_file_size(max_byte_count):
    resource = pytest.importorskip("resource")
    with ExitStack() as stack, Path(os.devnull).open("w") as null:
        for descriptor in (1, 2):  # The limit applies to a log file too, and then OpenImageIO aborts.
            stack.callback(os.close, original := os.dup(descriptor))
            stack.callback(os.dup2, original, descriptor)
            os.dup2(null.fileno(), descriptor)
        limits = resource.getrlimit(resource.RLIMIT_FSIZE)
        stack.callback(resource.setrlimit, resource.RLIMIT_FSIZE, limits)
        resource.setrlimit(resource.RLIMIT_FSIZE, (max_byte_count, limits[1]))
        yield


@pytest.mark.parametrize("extension", ["png", "jpg", "tga", "exr", "hdr"])
def test_write_image_raises_on_partial_write(scene, tmp_path, extension):
    pixels, file = np.random.default_rng(0).random((64, 64, 4), np.float32), tmp_path / f"{{a}}#.{extension}"
    write_image(pixels, file)
    byte_count = file.stat().st_size
    for max_byte_count in (10, byte_count // 2, byte_count - 30, byte_count - 1):
        with limit_file_size(max_byte_count), pytest.raises(CubelightError, match="Cannot write"):
            write_image(pixels, file)
