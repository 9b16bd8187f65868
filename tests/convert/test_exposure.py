"""Exposure and the view transform of 8-bit files, read back with Pillow."""

import bpy
import numpy as np
import pytest
from PIL import Image

from cubelight.addon.convert.output import OutputSettings, write_cubemap
from cubelight.addon.cube.cubemap import Cubemap
from cubelight.addon.errors import CubelightError
from support.files import save_sky_scene
from support.scenes import add_camera, set_up_render, set_world

COLOR = (4.0, 2.0, 0.5)
CUBE = Cubemap(np.tile(np.float32([*COLOR, 0.6]), (6, 4, 4, 1)))
#: The sRGB bytes of `COLOR` / 8.
EXPOSED_BYTES = (188, 137, 71)


def read_first_pixel(path):
    with Image.open(path) as image:
        return image.convert("RGBA").getpixel((0, 0))


@pytest.mark.parametrize(
    ("name", "options"),
    [("a.png", {}), ("a.png", {"layout": "panorama"}), ("a.dds", {"format": "rgba8", "mips": "ggx"})],
)
def test_exposure_scales_colors_once_and_keeps_alpha(scene, tmp_path, name, options):
    result = write_cubemap(CUBE, tmp_path / name, OutputSettings(exposure=-3, **options))
    assert read_first_pixel(tmp_path / name) == (*EXPOSED_BYTES, 153)
    assert result.warnings == []


def test_clipping_warning_names_the_options_as_the_menus_do(scene, tmp_path):
    (warning,) = write_cubemap(CUBE, tmp_path / "a.dds", OutputSettings(format="rgba8")).warnings
    assert "Format: Full Float (--format rgba32f)" in warning
    assert "Exposure (--exposure) or View Transform (--view-transform)" in warning


def test_view_transform_matches_a_render_of_the_same_color(scene, tmp_path):
    set_world(COLOR)
    add_camera((0, -5, 0))
    set_up_render(size=(4, 4), samples=1)
    view = scene.view_settings
    view.view_transform, view.look, view.exposure, view.gamma = "AgX", "AgX - Punchy", -0.5, 0.9
    view.use_curve_mapping = True
    view.curve_mapping.curves[3].points.new(0.3, 0.5)
    view.curve_mapping.update()
    scene.render.image_settings.file_format, scene.render.dither_intensity = "PNG", 0
    scene.render.filepath = str(tmp_path / "render.png")
    bpy.ops.render.render(write_still=True)
    image_count = len(bpy.data.images)
    for name in ("a.png", "a.dds"):
        assert write_cubemap(CUBE, tmp_path / name, OutputSettings(view_transform=True)).warnings == []
        expected = (*read_first_pixel(tmp_path / "render.png")[:3], 153)
        assert read_first_pixel(tmp_path / name) == pytest.approx(expected, abs=1)
    assert (len(bpy.data.scenes), len(bpy.data.images)) == (1, image_count)


@pytest.mark.parametrize(("name", "options"), [("a.exr", {}), ("a.dds", {"format": "rgba16f"})])
def test_view_transform_refuses_float_files(tmp_path, name, options):
    with pytest.raises(CubelightError, match="View Transform"):
        write_cubemap(CUBE, tmp_path / name, OutputSettings(view_transform=True, **options))
    assert list(tmp_path.iterdir()) == []


def test_convert_command_applies_exposure(scene, cli, tmp_path):
    write_cubemap(CUBE, source := tmp_path / "in.exr", OutputSettings(layout="panorama"))
    assert cli("convert", source, tmp_path / "a.png", "--layout", "panorama", "--exposure", "-3")[0] == 0
    assert read_first_pixel(tmp_path / "a.png")[:3] == EXPOSED_BYTES


def test_project_applies_exposure_to_every_output_of_a_capture(scene, cli, tmp_path):
    save_sky_scene(tmp_path / "sky.blend", brightness=4.0)
    (tmp_path / "cubelight.toml").write_text(
        '[[capture]]\nscenes = "sky.blend"\nout = "a.png"\nalso = "unity=b.png"\nat = [0, 0, 0]\n'
        'layout = "strip"\nsize = 4\nsamples = 1\ndenoise = false\nexposure = -3\n'
    )
    status, *output = cli("build", tmp_path)
    assert status == 0, output
    for name in ("a.png", "b.png"):
        with Image.open(tmp_path / "sky" / name) as image:
            assert np.asarray(image)[..., :3].max() == 188
