"""Read files built from the specifications' fields, and validate written files with third-party tools."""

import io
import shutil
import struct
import subprocess
import zlib

import numpy as np
import pytest
import zstandard
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from cubelight.addon.convert.output import OutputSettings, write_cubemap
from cubelight.addon.convert.reading import InputSettings, read_cubemap
from cubelight.addon.cube.cubemap import Cubemap
from cubelight.addon.errors import CubelightError
from cubelight.addon.texture.dds import read_dds
from cubelight.addon.texture.ktx1 import read_ktx1
from cubelight.addon.texture.ktx2 import read_ktx2
from cubelight.addon.texture.pixel_formats import FORMATS, encode_pixels
from support import cubes

BYTES = np.random.default_rng(1).integers(256, size=(6, 7, 7, 4), dtype=np.uint8)
FLOATS = (BYTES / 8).astype("<f4")
ARGB = (0x41, 0, 32, 0xFF0000, 0xFF00, 0xFF, 0xFF000000)


def build_dds(data, pixel_format, size=7, height=0, levels=0, flags=0x1007, caps2=0xFE00, layers=1, misc=4):
    """`pixel_format` is the legacy fields, or a DXGI number."""
    extension = b""
    if isinstance(pixel_format, int):
        extension = struct.pack("<5I", pixel_format, 3, misc, layers, 0)
        pixel_format = (4, int.from_bytes(b"DX10", "little"), *ARGB[2:])
    words = [
        124,
        flags,
        height or size,
        size,
        0,
        0,
        levels,
        *[0] * 11,
        32,
        *pixel_format,
        0x1008,
        caps2,
        0,
        0,
        0,
    ]
    return b"DDS " + struct.pack("<31I", *words) + extension + bytes(data)


def build_ktx2(data, code, size=7, scheme=0, layers=0):
    data = bytes(data)
    stored = {2: zstandard.compress, 3: zlib.compress}.get(scheme, bytes)(data)
    header = struct.pack(
        "<13I5Q", code, 1, size, size, 0, layers, 6, 1, scheme, *[0] * 6, 104, len(stored), len(data)
    )
    return b"\xabKTX 20\xbb\r\n\x1a\n" + header + stored


def build_ktx1(faces, gl_type, channels, order="<", internal=0):
    rows = [row.astype(row.dtype.newbyteorder(order)).tobytes() for face in faces for row in face]
    data = b"".join(row + bytes(-len(row) % 4) for row in rows)
    words = (
        0x04030201,
        gl_type,
        faces.itemsize,
        channels,
        internal,
        channels,
        7,
        7,
        0,
        0,
        6,
        1,
        0,
        len(data) // 6,
    )
    return b"\xabKTX 11\xbb\r\n\x1a\n" + struct.pack(order + "14I", *words) + data


def read_stored_values(tmp_path, data):
    (file := tmp_path / "Ciel d'été.DDS").write_bytes(data)
    return read_cubemap(file, InputSettings(colorspace="linear")).cube.faces


def make_opaque(values):
    return np.concatenate([values[..., :3], np.ones_like(values[..., :1])], axis=-1)


BGRA = BYTES[..., [2, 1, 0, 3]].copy()
WITH_MIPS = b"".join(face.tobytes() + bytes(4 * (9 + 1)) for face in BGRA)
FILES = {
    "A8R8G8B8": (build_dds(BGRA, ARGB), BYTES / 255),
    "X8R8G8B8": (build_dds(BGRA, (0x40, *ARGB[1:6], 0)), make_opaque(BYTES / 255)),
    "A8B8G8R8": (build_dds(BYTES, (0x41, 0, 32, 0xFF, 0xFF00, 0xFF0000, 0xFF000000)), BYTES / 255),
    "R8G8B8": (build_dds(BGRA[..., :3], (0x40, 0, 24, *ARGB[3:6], 0)), make_opaque(BYTES / 255)),
    "half": (build_dds(FLOATS.astype("<f2"), (4, 113, *[0] * 5)), FLOATS),
    "float": (build_dds(FLOATS, (4, 116, *[0] * 5)), FLOATS),
    "DX10 half": (build_dds(FLOATS.astype("<f2"), 10), FLOATS),
    "mips": (build_dds(WITH_MIPS, ARGB, levels=3, flags=0x21007), BYTES / 255),
    "mips that the header hides": (build_dds(WITH_MIPS, ARGB, flags=6), BYTES / 255),
    "a stale mip count": (build_dds(BGRA, ARGB, levels=3), BYTES / 255),
    "six layers and no cube flag": (build_dds(BYTES, 28, caps2=0, misc=0, layers=6), BYTES / 255),
    "array": (build_dds(bytes(BYTES) + bytes(BYTES.size), 29, layers=2), BYTES / 255),
    "flat column": (build_dds(BGRA, ARGB, height=42, caps2=0), BYTES / 255),
    "R11G11B10": (
        build_dds(struct.pack("<I", 15 << 6 | (16 << 6 | 32) << 11 | 14 << 27) * 294, 26),
        (1, 3, 0.5, 1),
    ),
    "RGB9E5": (
        build_dds(struct.pack("<I", 256 | 64 << 9 | 511 << 18 | 24 << 27) * 294, 67),
        (256, 64, 511, 1),
    ),
    "KTX2": (build_ktx2(BYTES, 43), BYTES / 255),
    "KTX2 zstd array": (build_ktx2(bytes(FLOATS) * 2, 109, scheme=2, layers=2), FLOATS),
    "KTX2 zlib": (build_ktx2(BYTES[..., :3], 29, scheme=3), make_opaque(BYTES / 255)),
    "KTX1 padded rows": (build_ktx1(BYTES[..., :3], 0x1401, 0x1907), make_opaque(BYTES / 255)),
    "KTX1 half without glType": (build_ktx1(FLOATS.astype("f2"), 0, 0, internal=0x881A), FLOATS),
    "KTX1 bytes without glType": (build_ktx1(BYTES, 0, 0, internal=0x8C43), BYTES / 255),
    "KTX1 big-endian": (build_ktx1(FLOATS, 0x1406, 0x1908, ">"), FLOATS),
}


@pytest.mark.parametrize("name", FILES)
def test_container_variant_decodes_to_expected_pixels(tmp_path, name):
    data, expected = FILES[name]
    assert np.allclose(read_stored_values(tmp_path, data), expected, atol=1e-6)


@pytest.mark.parametrize(
    ("dxgi", "vulkan", "block"), [(71, 133, 8), (74, 135, 16), (77, 137, 16), (98, 145, 16)]
)
@pytest.mark.parametrize("size", [8, 7])
def test_compressed_blocks_decode_as_in_pillow(tmp_path, dxgi, vulkan, block, size):
    blocks = np.random.default_rng(dxgi).integers(1, 256, (6, 4 * block), np.uint8)
    flat = [Image.open(io.BytesIO(build_dds(face, dxgi, size, caps2=0, misc=0))) for face in blocks]
    expected = np.array([np.array(image.convert("RGBA")) for image in flat]) / 255
    for data in (build_dds(blocks, dxgi, size), build_ktx2(blocks, vulkan, size, scheme=2)):
        assert np.allclose(read_stored_values(tmp_path, data), expected, atol=1.5 / 255)


def test_bc6h_keeps_its_range(tmp_path):
    # Mode 11 has two endpoints of 10 bits per channel. The half float's bits are 31 × endpoint + 15.
    endpoints = [(500 + 20 * face, 400, 600) for face in range(6)]
    blocks = [3 | sum(value << 5 + 10 * i for i, value in enumerate(endpoint * 2)) for endpoint in endpoints]
    faces = read_stored_values(
        tmp_path, build_dds(b"".join(block.to_bytes(16, "little") for block in blocks), 95, 4)
    )
    expected = (np.array(endpoints) * 31 + 15).astype(np.uint16).view(np.float16)
    assert np.allclose(faces[..., :3], expected[:, None, None], rtol=0.002)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "empty"),
        (b"<html>", "an HTML page"),
        (b"text", "does not begin"),
        (build_dds(BGRA, ARGB)[:100], "truncated"),
        (build_dds(BGRA, ARGB)[:-1], "truncated"),
        (build_ktx2(FLOATS, 109, scheme=2)[:-1], "truncated"),
        (build_ktx1(FLOATS, 0x1406, 0x1908)[:-1], "truncated"),
        (build_dds(BGRA[0], ARGB, caps2=0), "flat 7×7"),
        (build_dds(BGRA[:5], ARGB, caps2=0x7E00), "only 5"),
        (build_dds(BGRA, ARGB, height=6), "not square"),
        (build_dds(BGRA, ARGB, size=60000), "4096"),
        (build_dds(BGRA, ARGB, size=60000, caps2=0), "limit"),
        (build_ktx2(FLOATS, 109, size=4096, scheme=2), "damaged"),
        (build_ktx2(BYTES, 0), "Basis"),
        (build_dds(BGRA, 83), "DXGI 83"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_convert_reports_invalid_file_in_one_line(cli, tmp_path, data, cause):
    (file := tmp_path / "in.dds").write_bytes(data)
    status, _, err = cli("convert", file, tmp_path / "out.dds")
    (line,) = [line for line in err.splitlines() if "%" not in line]
    assert status == 2
    assert cause in line.removeprefix(f"error: Cannot read {file}")
    assert list(tmp_path.iterdir()) == [file]


WORDS = st.one_of(st.integers(0, 150), st.sampled_from([4096, 2**31, 2**32 - 1]), st.integers(0, 2**32 - 1))


@settings(max_examples=600)
@given(
    st.sampled_from(list(FILES)),
    st.dictionaries(st.integers(3, 36), WORDS, max_size=4),
    st.integers(-900, 900),
)
def test_parser_reads_or_rejects_corrupted_file(name, changes, cut):
    data = bytearray(FILES[name][0])
    for index, word in changes.items():
        struct.pack_into("<I", data, 4 * index, word)
    parse = read_ktx2 if "KTX2" in name else read_ktx1 if "KTX1" in name else read_dds
    try:
        texture = parse(bytes(data[:cut] if cut % 3 == 1 else data))
    except CubelightError:
        return
    for face in texture.faces:
        assert len(face) == texture.format.compute_byte_count(texture.width, texture.height) > 0
        if texture.format.decode:
            assert texture.format.decode(face).shape == (texture.width * texture.height, 4)


@given(st.lists(st.floats(0, 65408, width=32), min_size=3, max_size=3))
def test_rgb9e5_rounds_to_nine_bits_of_the_brightest_channel(color):
    decoded = FORMATS["rgb9e5"].decode(encode_pixels(np.array([[[*color, 1]]], np.float32), "rgb9e5"))
    assert np.allclose(decoded[0, :3], color, rtol=0, atol=max(color) / 511 + 2**-24)


def test_default_dds_is_argb_without_mips(tmp_path):
    cube = cubes.create_smooth_cubemap(16)
    write_cubemap(cube, file := tmp_path / "a.dds")
    data = file.read_bytes()
    assert struct.unpack_from("<9I", data, 80) == (*ARGB, 0x1008, 0xFE00)
    assert len(data) == 128 + cube.faces.size
    first = np.array(Image.open(file))[..., :3] / 255
    assert np.allclose(((first + 0.055) / 1.055) ** 2.4, cube.faces[0, ..., :3], atol=0.005)
    if shutil.which("nvddsinfo"):
        assert b"DDSCAPS2_CUBEMAP_ALL_FACES" in subprocess.check_output(["nvddsinfo", file])


@pytest.mark.skipif(not shutil.which("oiiotool"), reason="needs OpenImageIO")
def test_openimageio_finds_every_face_among_the_mips(tmp_path):
    write_cubemap(
        cube := Cubemap(make_opaque(cubes.create_noise_cubemap(8).faces)),
        tmp_path / "a.dds",
        OutputSettings(mips="box"),
    )
    write_cubemap(cube, tmp_path / "ours.png", OutputSettings(layout="column"))
    subprocess.run(
        ["oiiotool", "a.dds", "--fullpixels", "--ch", "R,G,B", "-o", "theirs.png"], cwd=tmp_path, check=True
    )
    assert np.array_equal(*(np.array(Image.open(tmp_path / name)) for name in ("ours.png", "theirs.png")))


@pytest.mark.parametrize(
    ("name", "descriptor"),
    [
        ("rgba8", "5C 0 580002 20101 0 4 0 70000 0 0 FF 1070008 0 0 FF 2070010 0 0 FF 1F070018 0 0 FF"),
        ("rgba16f", "5C 0 580002 10101 0 8 0 C00F0000 0 BF800000 3F800000 C10F0010"),
        ("rgba32f", "5C 0 580002 10101 0 10 0 C01F0000 0 BF800000 3F800000 C11F0020"),
        ("rgb9e5", "7C 0 780002 10101 0 4 0 80000 0 0 2100 2004001B 0 F 1F 1080009 0 0 2100 2104001B"),
    ],
)
def test_ktx2_follows_the_specification(tmp_path, name, descriptor):
    write_cubemap(
        cubes.create_noise_cubemap(6), file := tmp_path / "a.ktx2", OutputSettings(format=name, mips="box")
    )
    data, words = file.read_bytes(), [int(word, 16) for word in descriptor.split()]
    assert struct.unpack_from("<8I", data, 20) == (6, 6, 0, 0, 6, 3, 0, 80 + 3 * 24)
    assert list(struct.unpack_from(f"<{len(words)}I", data, 152)) == words
    offsets, lengths, _ = np.frombuffer(data, "<u8", 9, 80).reshape(3, 3).T
    assert list(lengths) == [6 * side**2 * words[5] for side in (6, 3, 1)]
    assert list(offsets + lengths) == [len(data), *offsets[:2]]
    assert not (offsets % words[5]).any()


@pytest.mark.parametrize("file", ["a.dds", "a.ktx2"])
@pytest.mark.parametrize(
    ("name", "step"), [("rgba8", 0.005), ("rgba16f", 3e-4), ("rgba32f", 0), ("rgb9e5", 0.002)]
)
def test_container_round_trip_preserves_pixels_and_axes(tmp_path, file, name, step):
    cube = (
        Cubemap(make_opaque(cubes.create_noise_cubemap(5).faces))
        if name == "rgb9e5"
        else cubes.create_noise_cubemap(5)
    )
    engine = "godot" if file == "a.dds" else "bevy"
    write_cubemap(
        cube, tmp_path / file, OutputSettings(engine, format=name, mips="box", zstd=engine == "bevy")
    )
    assert np.abs(read_cubemap(tmp_path / file).cube.faces - cube.faces).max() <= step
