"""Panoramas that are decoded in strips, and the size limits."""

import shutil
import struct
import subprocess
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from cubelight.addon.blender.images import create_packed_image, write_image
from cubelight.addon.convert import strips
from cubelight.addon.convert.conversion import convert_cubemap
from cubelight.addon.convert.decoding import create_decode_job
from cubelight.addon.convert.output import OutputSettings
from cubelight.addon.convert.reading import InputSettings, read_cubemap
from cubelight.addon.cube import panorama
from cubelight.addon.errors import CubelightError
from cubelight.addon.jobs import run
from cubelight.addon.texture.image_headers import read_image_header
from cubelight.addon.texture.radiance import is_radiance_truncated

WIDTH, HEIGHT = 300, 150
PIXELS = np.random.default_rng(0).random((HEIGHT, WIDTH, 4), np.float32)
BYTES = (PIXELS * 255).astype(np.uint8)


@pytest.fixture(autouse=True)
def small_strips(monkeypatch):
    monkeypatch.setattr(strips, "STRIP_PIXEL_COUNT", 37 * WIDTH)


def assert_strips_match_whole_image(path):
    whole = run(create_decode_job(path, "auto", WIDTH))
    steps = []
    downsampled = run(create_decode_job(path, "auto", 128), steps.append)
    assert len(steps) > 2
    assert downsampled.is_high_precision == whole.is_high_precision
    assert np.allclose(downsampled.layers[0], panorama.resize_panorama(whole.layers[0], 128, 64), atol=1e-5)


@pytest.mark.parametrize("extension", [".png", ".jpg", ".tga", ".exr", ".hdr"])
def test_strips_match_the_whole_image(tmp_path, extension):
    write_image(PIXELS, path := tmp_path / f"a{extension}")
    assert_strips_match_whole_image(path)


@pytest.mark.parametrize(
    ("mode", "name"), [("L", "a.png"), ("LA", "a.png"), ("P", "a.png"), ("RGB", "a.bmp"), ("RGB", "a.tif")]
)
def test_strips_match_the_whole_image_in_other_modes(tmp_path, mode, name):
    Image.fromarray(BYTES).convert(mode).save(tmp_path / name)
    assert_strips_match_whole_image(tmp_path / name)


def test_strips_match_a_16_bit_png(tmp_path):
    Image.fromarray((PIXELS[..., 0] * 65535).astype(np.uint16)).save(tmp_path / "a.png")
    assert_strips_match_whole_image(tmp_path / "a.png")


@pytest.mark.parametrize("orientation", [2, 3])
def test_strips_follow_the_exif_orientation(tmp_path, orientation):
    exif = Image.Exif()
    exif[0x112] = orientation
    Image.fromarray(BYTES[..., :3]).save(tmp_path / "a.jpg", exif=exif)
    assert_strips_match_whole_image(tmp_path / "a.jpg")


@pytest.mark.skipif(not shutil.which("oiiotool"), reason="needs OpenImageIO")
@pytest.mark.parametrize(
    "options",
    ["--compression zip -o", "--origin +5-7 -d half --compression piz -o", "--tile 64 16 -o", "-otex"],
)
def test_strips_match_a_compressed_or_tiled_exr(tmp_path, options):
    write_image(PIXELS, tmp_path / "source.exr")
    subprocess.run(["oiiotool", "source.exr", *options.split(), "a.exr"], cwd=tmp_path, check=True)
    assert_strips_match_whole_image(tmp_path / "a.exr")


@pytest.mark.parametrize("axes", [b"-Y %d +X %d", b"+Y %d -X %d"])
@pytest.mark.parametrize("is_rle", [False, True])
def test_strips_match_an_hdr_whose_pixels_contain_the_scanline_marker(tmp_path, axes, is_rle):
    marker = b"\2\2" + WIDTH.to_bytes(2, "big")
    planes = BYTES.transpose(0, 2, 1).copy()
    planes[:, 3] = 128
    planes[::9, 0, 10:14] = list(marker)
    literals = np.insert(planes.reshape(HEIGHT, -1, 100), 0, 100, axis=-1)
    data = (
        b"".join(marker + row.tobytes() for row in literals)
        if is_rle
        else planes.transpose(0, 2, 1).tobytes()
    )
    header = b"#?RADIANCE\nFORMAT=32-bit_rle_rgbe\n\n" + axes % (HEIGHT, WIDTH) + b"\n"
    (tmp_path / "a.hdr").write_bytes(header + data)
    assert_strips_match_whole_image(tmp_path / "a.hdr")


@pytest.mark.parametrize("extension", [".png", ".jpg", ".exr", ".hdr"])
def test_strips_report_a_truncated_file(tmp_path, extension):
    write_image(PIXELS, path := tmp_path / f"a{extension}")
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(CubelightError, match=rf"a\{extension}: it is (damaged|cut short|truncated)"):
        run(create_decode_job(path, "auto", 128))


def test_strips_never_hold_the_whole_image_as_floats(tmp_path):
    Image.new("RGB", (2048, 1024)).save(path := tmp_path / "a.png")
    tracemalloc.start()
    try:
        run(create_decode_job(path, "auto", 128))
        peak_bytes = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak_bytes < 2048 * 1024 * 16 / 8


def test_to_cube_gives_the_same_result_in_groups_of_sectors(monkeypatch):
    expected = panorama.to_cube(PIXELS, 64).faces
    monkeypatch.setattr(panorama, "MAX_SIZE", 256)
    assert np.allclose(panorama.to_cube(PIXELS, 64).faces, expected, atol=1e-6)


def test_max_size_limits_only_the_default_face_size(tmp_path):
    write_image(PIXELS, path := tmp_path / "a.hdr")
    limited, explicit = (read_cubemap(path, InputSettings(size=size), max_size=16) for size in (0, 32))
    assert (read_cubemap(path).size, limited.size, explicit.size) == (64, 16, 32)
    assert "reduced to 16 px faces" in limited.warnings[0]
    assert not explicit.warnings


@pytest.mark.parametrize("size", [(65000, 32500), (20000, 20000)])
@pytest.mark.parametrize("extension", [".png", ".tga", ".hdr"])
def test_read_cubemap_rejects_oversized_image_from_header(tmp_path, extension, size):
    headers = {
        ".png": b"\x89PNG\r\n\x1a\n" + struct.pack(">I4sIIB8xI4s", 13, b"IHDR", *size, 8, 0, b"IDAT"),
        ".tga": struct.pack("<2xB9xHHBx", 2, *size, 24),
        ".hdr": b"#?RADIANCE\n\n-Y %d +X %d\n" % size[::-1],
    }
    (path := tmp_path / f"a{extension}").write_bytes(headers[extension])
    with pytest.raises(CubelightError, match="{}×{} pixels; the limit is 40000×20000".format(*size)):
        read_cubemap(path)


@pytest.mark.parametrize("extension", [".png", ".jpg", ".tga", ".bmp", ".tif"])
def test_read_image_header_survives_truncation_at_any_length(tmp_path, extension):
    Image.new("RGB", (7, 5)).save(path := tmp_path / f"a{extension}")
    header, data = read_image_header(path), path.read_bytes()
    assert (header.width, header.height, header.is_8_bit) == (7, 5, True)
    for length in range(0, len(data), 3):
        path.write_bytes(data[:length])
        assert read_image_header(path) in (None, header)


@pytest.fixture
def memory_cap():
    """Limit the address space to 4 GB more than the process uses."""
    if sys.platform != "linux":
        pytest.skip("needs RLIMIT_AS")
    import resource

    previous = resource.getrlimit(resource.RLIMIT_AS)
    used_bytes = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (used_bytes + (4 << 30), previous[1]))
    yield
    resource.setrlimit(resource.RLIMIT_AS, previous)


@pytest.mark.parametrize(
    ("width", "bit_depth", "message"),
    [
        (24576, 16, "24576×12288 pixels needs about 9.7 GB"),
        (16384, 8, "4096 px faces needs about 10.7 GB"),
    ],
)
def test_convert_cubemap_refuses_from_header_if_memory_is_insufficient(
    memory_cap, tmp_path, width, bit_depth, message
):
    header = struct.pack(">I4sIIB8xI4s", 13, b"IHDR", width, width // 2, bit_depth, 0, b"IDAT")
    (path := tmp_path / "a.png").write_bytes(b"\x89PNG\r\n\x1a\n" + header)
    with pytest.raises(CubelightError, match=message):
        convert_cubemap(path, tmp_path / "b.png", OutputSettings(layout="cross"))


@pytest.mark.parametrize("width", [3, 24])  # Scanlines under 8 pixels are not run-length encoded.
def test_is_radiance_truncated_detects_truncation_at_any_length(tmp_path, width):
    write_image(PIXELS[:3, :width], path := tmp_path / "a.hdr")
    assert not is_radiance_truncated(path)
    data = path.read_bytes()
    for length in range(len(data)):
        path.write_bytes(data[:length])
        assert is_radiance_truncated(path), length


def test_create_packed_image_reports_a_buffer_that_blender_cannot_allocate(scene, memory_cap):
    with pytest.raises(CubelightError, match="Not enough memory for an image of 32768×16384"):
        create_packed_image("Large", np.broadcast_to(np.float32(0), (16384, 32768, 4)))
