"""Images that declare their axes and layout: our own, and OpenEXR environment maps."""

import shutil
import subprocess

import numpy as np
import pytest
from PIL import Image

from cubelight.addon.blender.images import write_image
from cubelight.addon.convert.engines import IMAGE_EXTENSIONS, TARGET_ENGINES
from cubelight.addon.convert.output import OutputSettings, write_cubemap
from cubelight.addon.convert.reading import InputSettings, read_cubemap
from cubelight.addon.convert.sky import create_sky_world
from cubelight.addon.cube.cubemap import Cubemap
from cubelight.addon.errors import CubelightError
from cubelight.addon.texture.exr import ExrHeader, read_exr_header
from support import cubes
from support.scenes import add_camera, compute_camera_rays, render_image

DIRECTION_CUBE = Cubemap(cubes.encode_directions(cubes.compute_blender_directions(16)))


@pytest.mark.parametrize("engine", TARGET_ENGINES)
def test_read_cubemap_restores_every_image_that_we_write(tmp_path, engine):
    for extension in sorted(set(TARGET_ENGINES[engine].importable_formats) & set(IMAGE_EXTENSIONS)):
        for layout in TARGET_ENGINES[engine].importable_formats[extension]:
            result = write_cubemap(
                DIRECTION_CUBE, tmp_path / f"{layout}{extension}", OutputSettings(engine, layout)
            )
            read_result = read_cubemap(result.files[-1])
            # Any other rotation or reflection of one face gives it a mean error above 0.09.
            errors = np.abs(read_result.cube.faces - DIRECTION_CUBE.faces).mean(axis=(1, 2, 3))
            assert errors.max() < 0.03, (extension, layout)
            assert not read_result.warnings


@pytest.mark.parametrize("layout", ["vcross", "faces"])
def test_read_cubemap_restores_our_images_without_matching_edges(tmp_path, layout):
    cube = cubes.create_noise_cubemap(8)
    read_result = read_cubemap(
        write_cubemap(cube, tmp_path / "a.exr", OutputSettings("unity", layout)).files[0]
    )
    assert np.array_equal(read_result.cube.faces, cube.faces)
    assert not read_result.warnings


def test_from_engine_overrides_the_recorded_engine(tmp_path):
    write_cubemap(DIRECTION_CUBE, tmp_path / "a.exr", OutputSettings("unity", "strip"))
    faces = read_cubemap(tmp_path / "a.exr", InputSettings("d3d")).cube.faces
    assert np.allclose(faces[0, 8, 8], DIRECTION_CUBE.faces[1, 8, 8])


def test_read_cubemap_rejects_faces_of_different_engines(tmp_path):
    files = write_cubemap(DIRECTION_CUBE, tmp_path / "a.png", OutputSettings("threejs")).files
    write_cubemap(DIRECTION_CUBE, tmp_path / "b.png", OutputSettings(layout="faces")).files[1].replace(
        files[1]
    )
    with pytest.raises(CubelightError, match="different engines: d3d, threejs"):
        read_cubemap(files[0])


@pytest.mark.parametrize("extension", [".png", ".jpg", ".tga"])
def test_pillow_reads_an_image_with_our_comment(tmp_path, extension):
    write_cubemap(DIRECTION_CUBE, path := tmp_path / f"a{extension}")
    write_image(np.hstack(DIRECTION_CUBE.faces), plain_path := tmp_path / f"plain{extension}", alpha=False)
    with Image.open(path) as image, Image.open(plain_path) as plain:
        assert np.array_equal(image, plain)
        assert "Cubelight engine=d3d layout=strip" in str(image.info)


@pytest.mark.skipif(not shutil.which("oiiotool"), reason="needs OpenImageIO")
@pytest.mark.parametrize("extension", [".exr", ".hdr", ".tga"])
def test_openimageio_reads_an_image_with_our_comment(tmp_path, extension):
    write_cubemap(DIRECTION_CUBE, path := tmp_path / f"a{extension}")
    write_image(np.hstack(DIRECTION_CUBE.faces), plain_path := tmp_path / f"plain{extension}", alpha=False)
    subprocess.run(["oiiotool", path, plain_path, "--diff"], check=True)


def test_sky_world_undoes_the_rotation_of_an_engine_panorama(scene, tmp_path):
    write_cubemap(DIRECTION_CUBE, tmp_path / "a.hdr", OutputSettings("unreal"))
    scene.world = create_sky_world(tmp_path / "a.hdr")
    _, rays = compute_camera_rays(add_camera((0, 0, 0), (1, 1, 0)), (8, 8))
    assert np.abs(render_image(size=(8, 8), samples=1) - cubes.encode_directions(rays)).max() < 0.03


def add_envmap_attribute(path, value):
    with path.open("rb") as stream:
        header = read_exr_header(stream)
        old_length = stream.tell()
        offsets, chunks = np.frombuffer(stream.read(8 * header.size[1]), "<i8"), stream.read()
    encoded = ExrHeader(header.version_flags, header.attributes | {"envmap": ("envmap", value)}).encode()
    path.write_bytes(encoded + (offsets + len(encoded) - old_length).tobytes() + chunks)


def test_read_cubemap_follows_the_openexr_cube_convention(tmp_path):
    s, t = np.meshgrid(*[(np.arange(16) + 0.5) / 8 - 1] * 2)
    one = np.ones_like(s)
    table = np.array([(one, -t, s), (-one, -t, -s), (s, one, -t), (s, -one, t), (-s, -t, one), (s, -t, -one)])
    directions = np.moveaxis(table / np.sqrt(1 + s * s + t * t), 1, -1)[..., [2, 0, 1]]
    write_image(np.vstack(cubes.encode_directions(directions)), path := tmp_path / "cube.exr")
    add_envmap_attribute(path, b"\1")
    assert np.allclose(read_cubemap(path).cube.faces, DIRECTION_CUBE.faces, atol=1e-5)


def test_read_cubemap_accepts_an_openexr_latlong_map_of_any_aspect(tmp_path):
    write_image(
        cubes.encode_directions(cubes.compute_panorama_directions(64)).repeat(2, axis=0),
        path := tmp_path / "a.exr",
    )
    add_envmap_attribute(path, b"\0")
    assert np.abs(read_cubemap(path).cube.faces - DIRECTION_CUBE.faces).max() < 0.03
