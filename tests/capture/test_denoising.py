"""The denoiser keeps the energy of a small sun."""

import bpy
import numpy as np
import pytest

from cubelight.addon.blender.images import read_raw_pixels
from cubelight.addon.capture.probes import stored_cubemap
from cubelight.addon.render.highlights import restore_highlights
from cubelight.addon.render.render_scene import can_denoise
from support.mirrors import build_floor_scene, run_mirror_capture
from support.scenes import add_primitive, create_emission_material, set_up_render, set_world

requires_denoiser = pytest.mark.skipif(not can_denoise(), reason="needs Open Image Denoise")
SKY = 0.5


def assert_equal_sun_energy(denoised, noisy):
    energy, expected = ((image[..., :3].reshape(-1, 3) - SKY).sum(axis=0) for image in (denoised, noisy))
    assert expected.min() > 1000
    assert energy == pytest.approx(expected, rel=0.02)
    assert not np.array_equal(denoised, noisy)


@requires_denoiser
def test_denoised_capture_keeps_the_energy_of_a_sun(scene):
    set_world(SKY)
    add_primitive(
        "cube", create_emission_material((1e5, 9e4, 7e4)), size=4, location=(34, 0, 0)
    )  # Its front covers 2 × 2 pixels.
    cubes = []
    for denoise in (True, False):
        bpy.ops.cubelight.add_probe(location=(0, 0, 0), size=32, samples=64, denoise=denoise)
        bpy.ops.cubelight.capture(which="ACTIVE")
        cubes.append(stored_cubemap(bpy.context.object).faces)
    assert_equal_sun_energy(*cubes)
    assert cubes[0][0, 8:24, 8:24, :3].min() > 0.95 * SKY


@requires_denoiser
def test_denoised_mirror_keeps_the_energy_of_a_sun(scene, tmp_path):
    mirror = build_floor_scene(sky=SKY)
    add_primitive("cube", create_emission_material((1e5, 9e4, 7e4)), size=0.5, location=(0, 10, 10))
    set_up_render(size=(32, 32), samples=16)
    images = []
    for scene.cycles.use_denoising in (True, False):
        run_mirror_capture(mirror, out=tmp_path / "mirror.exr")
        images.append(read_raw_pixels(tmp_path / "mirror.exr"))
    assert_equal_sun_energy(*images)


def test_restore_highlights_copies_no_noise_around_a_highlight():
    noisy = np.random.default_rng(0).exponential(1, (40, 40, 4)).astype(np.float32)
    denoised = np.ones_like(noisy)
    noisy[20, 20, :3], denoised[20, 20, :3] = 1e4, 1.45e4
    restore_highlights(denoised, noisy)
    assert denoised[20, 20, :3] == pytest.approx(1e4, rel=0.01)
    denoised[20, 20] = 1
    assert denoised.std() < 0.01
