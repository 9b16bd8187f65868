"""Color is the same in every working space and OpenColorIO configuration."""

import shutil
import struct
import subprocess
from pathlib import Path

import bpy
import numpy as np
import pytest
from mathutils import Color

from cubelight.addon.blender.images import read_image, write_image
from cubelight.addon.capture.probes import stored_cubemap
from cubelight.addon.scene.file_io import open_scene
from cubelight.addon.texture.primaries import find_exr_matrix, transform_colors
from support.checkout import ROOT, run_without_addon
from support.color_paths import COLOR, capture_probe, find_color_errors, render_color
from support.mirrors import (
    RED,
    SIZE,
    add_sphere,
    build_floor_scene,
    measure_centroid_error,
    run_mirror_capture,
)
from support.scenes import render_image, set_up_render, set_world

requires_working_spaces = pytest.mark.skipif(
    bpy.app.version < (5, 0), reason="Blender 4 has one working space"
)
AP0_CHROMATICITIES = (0.7347, 0.2653, 0, 1, 0.0001, -0.077, 0.32168, 0.33767)


@requires_working_spaces
def test_every_color_path_is_exact_in_a_wide_working_space(scene, tmp_path):
    assert find_color_errors(tmp_path, "Linear Rec.2020") == {}


def test_every_color_path_is_exact_with_an_aces_configuration(tmp_path, monkeypatch):
    monkeypatch.setenv("OCIO", str(Path(__file__).with_name("aces.ocio")))
    output = run_without_addon(
        f"import bpy, sys; sys.path.insert(0, {str(ROOT / 'tests')!r})\n"
        "from support.checkout import load_cubelight; load_cubelight().register()\n"
        "from support.color_paths import find_color_errors\n"
        f"print('errors:', find_color_errors({str(tmp_path)!r}))"
    )
    assert "errors: {}" in output


@requires_working_spaces
def test_stored_results_keep_their_color_when_the_working_space_changes(scene):
    mirror = build_floor_scene(sky=COLOR)
    set_up_render(size=(8, 8), samples=1)
    run_mirror_capture(mirror, frames=range(1, 3))
    probe = capture_probe()
    set_world(0)
    bpy.ops.wm.set_working_color_space(working_space="ACEScg", convert_colors=True)
    assert render_color() == pytest.approx(COLOR, abs=0.01)
    assert stored_cubemap(probe).faces[2, 0, 0, :3] == pytest.approx(COLOR, abs=1e-4)
    probe.cubelight_probe.image.colorspace_settings.name = "ACEScg"  # As release 0.1 tagged a capture.
    bpy.ops.wm.set_working_color_space(working_space="Linear Rec.709", convert_colors=True)
    assert stored_cubemap(probe).faces[2, 0, 0, :3] == pytest.approx(COLOR, abs=1e-4)


@requires_working_spaces
def test_frames_of_release_0_1_keep_their_color_when_the_working_space_changes(tmp_path):
    directory = shutil.copytree(ROOT / "tests" / "stored" / "release_0_1", tmp_path / "project")
    open_scene(directory / "frames_1.blend")
    bpy.ops.wm.set_working_color_space(working_space="ACEScg", convert_colors=True)
    tags = {image.colorspace_settings.name for image in bpy.data.images if image.source == "SEQUENCE"}
    assert tags == {"Linear Rec.709"}


@requires_working_spaces
def test_flat_srgb_normal_map_does_not_distort_mirror_in_wide_working_space(scene):
    bpy.ops.wm.set_working_color_space(working_space="ACEScg")
    image = bpy.data.images.new("Flat", 2, 2)
    image.pixels = (0.5, 0.5, 1, 1) * 4
    build_floor_scene(distortion=1, distortion_source="normal_map", distortion_image=image)
    add_sphere(RED, (0, 5, 5), 0.3)
    assert measure_centroid_error(render_image(size=SIZE, samples=1), (0, 0, 0)) < 1


@requires_working_spaces
def test_written_exr_is_loaded_by_blender_with_its_color(scene, tmp_path):
    bpy.ops.wm.set_working_color_space(working_space="ACEScg")
    write_image(np.full((2, 2, 4), (*COLOR, 1), np.float32), tmp_path / "a.exr")
    loaded = Color(bpy.data.images.load(str(tmp_path / "a.exr")).pixels[:3])
    assert loaded.from_scene_linear_to_rec709_linear()[:] == pytest.approx(COLOR, abs=1e-4)


@pytest.mark.skipif(not shutil.which("oiiotool"), reason="needs OpenImageIO's tools")
@pytest.mark.parametrize(
    "attribute",
    [
        ["--attrib:type=float[8]", "chromaticities", ",".join(map(str, AP0_CHROMATICITIES))],
        ["--sattrib", "colorInteropID", "lin_ap0_scene"],
    ],
)
def test_read_image_converts_exr_primaries(scene, tmp_path, attribute):
    aces_color = Color(COLOR).from_scene_linear_to_aces()
    pattern = ["--pattern", "constant:color=" + ",".join(map(str, aces_color)), "4x2", "3"]
    subprocess.run(["oiiotool", *pattern, *attribute, "-o", tmp_path / "a.exr"], check=True)
    assert read_image(tmp_path / "a.exr").pixels[0, 0] == pytest.approx((*COLOR, 1), abs=1e-3)


@requires_working_spaces
@pytest.mark.parametrize(
    "space",
    ["ACEScg", "Linear Rec.2020", "Linear DCI-P3 D65", "Linear CIE-XYZ D65", "Linear FilmLight E-Gamut"],
)
def test_read_image_converts_blender_exr_from_other_color_space(scene, tmp_path, space):
    image = bpy.data.images.new("Sky", 4, 2, float_buffer=True)
    image.pixels = (*COLOR, 1) * 8
    output = scene.render.image_settings
    output.file_format, output.color_management = "OPEN_EXR", "OVERRIDE"
    output.linear_colorspace_settings.name = space
    image.save_render(str(path := tmp_path / "a.exr"))
    expected = (*COLOR, 1)
    if space == "Linear FilmLight E-Gamut" and bpy.app.version < (5, 3):
        # This space has no interop ID before Blender 5.3, and a file that declares none is Rec.709.
        assert b"colorInteropID" not in path.read_bytes()
        expected = bpy.data.images.load(str(path)).pixels[:4]
    assert read_image(path).pixels[0, 0] == pytest.approx(expected, abs=2e-3)


def test_find_exr_matrix_converts_cie_xyz(scene):
    xyz_color = Color(COLOR).from_scene_linear_to_xyz_d65()
    assert find_exr_matrix(b"lin_ciexyzd65_scene", None) @ xyz_color[:] == pytest.approx(COLOR, abs=1e-3)


@pytest.mark.parametrize("chromaticities", [bytes(32), b"short", struct.pack("<8f", *[np.nan] * 8)])
def test_find_exr_matrix_ignores_invalid_chromaticities(chromaticities):
    assert find_exr_matrix(None, chromaticities) is None


def test_transform_colors_keeps_alpha_and_infinity():
    colors = np.array([[(1, 1, 1, 0.5), (np.inf, np.inf, np.inf, 1)]], np.float32)
    transform_colors(colors, find_exr_matrix(b"lin_ap1_scene", None))
    assert np.allclose(colors, [[(1, 1, 1, 0.5), (np.inf, np.inf, np.inf, 1)]])
