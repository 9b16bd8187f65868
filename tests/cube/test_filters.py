import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cubelight.addon.convert.engines import TARGET_ENGINES
from cubelight.addon.convert.output import OutputSettings, write_cubemap
from cubelight.addon.convert.reading import read_cubemap
from cubelight.addon.cube.cubemap import Cubemap
from cubelight.addon.cube.faces import (
    FACE_AXES,
    compute_texel_centers,
    compute_texel_directions,
    pad_faces,
    project_directions,
    sample_cubemap,
)
from cubelight.addon.cube.ggx import build_ggx_mips, compute_irradiance, compute_linear_roughnesses
from cubelight.addon.cube.panorama import to_cube, to_panorama
from cubelight.addon.cube.resize import build_box_mips, resize_cubemap
from support import cubes

SEEDS = st.integers(0, 1000)


def create_impulses(shape, seed):
    """Return an array with one bright pixel per channel, often at a border."""
    random, pixels = np.random.default_rng(seed), np.zeros((*shape, 4), np.float32)
    for channel in range(4):
        pixels[
            (*(random.choice([0, side // 2, *random.integers(side, size=3)]) for side in shape), channel)
        ] = 1e5
    return pixels


def test_texel_directions_match_face_table():
    assert np.allclose(compute_texel_directions(5), cubes.compute_blender_directions(5), atol=1e-6)
    face, s, t = project_directions(3 * cubes.compute_blender_directions(5))
    assert np.all(np.arange(6) == face.T)
    assert np.allclose(s, compute_texel_centers(5))
    assert np.allclose(t, compute_texel_centers(5)[:, None])


@given(st.integers(1, 9), st.floats(-1, 1), st.permutations(range(3)), st.sampled_from([1, -1]))
def test_sampling_is_continuous_across_edges_and_corners(size, along, axes, sign):
    sides = np.array([(sign, 1.00001, along), (sign, 0.99999, along)])[:, axes]
    assert np.allclose(*sample_cubemap(cubes.create_noise_cubemap(size), sides), atol=1e-3)


def test_pad_faces_extends_perspective_projection():
    s, t = np.meshgrid(*[compute_texel_centers(64, 8)] * 2)
    rays = np.einsum("kij,fkc->fijc", [np.ones_like(s), s, -t], FACE_AXES)
    expected = cubes.encode_directions(rays / np.linalg.norm(rays, axis=-1, keepdims=True))
    assert np.allclose(
        pad_faces(Cubemap(cubes.encode_directions(cubes.compute_blender_directions(64))), 8),
        expected,
        atol=0.008,
    )


@pytest.mark.parametrize(("width", "size"), [(512, 128), (1000, 33), (250, 64), (64, 100), (1028, 257)])
def test_panorama_conversion_matches_blender_mapping(width, size):
    panorama = cubes.encode_directions(cubes.compute_panorama_directions(width))
    cube = Cubemap(cubes.encode_directions(cubes.compute_blender_directions(size)))
    pixel = max(np.pi / width, 1 / size)  # The color change across the larger of a pixel and a texel.
    assert np.abs(to_cube(panorama, size).faces - cube.faces).max() < 0.6 * pixel
    assert np.abs(to_panorama(cube, width) - panorama).max() < 0.6 * pixel


@settings(max_examples=15)
@given(st.integers(64, 300), st.integers(1, 200), SEEDS)
def test_to_cube_conserves_impulse_energy(height, size, seed):
    panorama = create_impulses((height, 2 * height), seed)
    cube = to_cube(panorama, size)
    assert np.allclose(cubes.compute_energy(cube), cubes.compute_panorama_energy(panorama), rtol=0.02)
    assert cube.faces.min() >= 0


@settings(max_examples=15)
@given(st.integers(32, 150), st.integers(1, 200), SEEDS)
def test_resize_and_to_panorama_conserve_impulse_energy(old, new, seed):
    cube = Cubemap(create_impulses((6, old, old), seed))
    assert np.allclose(cubes.compute_energy(resize_cubemap(cube, new)), cubes.compute_energy(cube), rtol=0.02)
    assert np.allclose(
        cubes.compute_panorama_energy(to_panorama(cube, 4 * new)), cubes.compute_energy(cube), rtol=0.02
    )


@pytest.mark.parametrize("chain", [build_box_mips, build_ggx_mips])
@pytest.mark.parametrize("size", [1, 7, 64, 100])
def test_mips_conserve_energy_and_constant_color(chain, size):
    faces = create_impulses((6, size, size), size)
    faces[..., 3] = 0.5
    levels = chain(Cubemap(faces))
    assert [level.size for level in levels] == [size >> i for i in range(size.bit_length())]
    for level in levels:
        assert np.allclose(cubes.compute_energy(level), cubes.compute_energy(levels[0]), rtol=0.02)
        assert np.allclose(level.faces[..., 3], 0.5, atol=1e-4)


def test_ggx_matches_brute_force_around_a_sun_on_a_corner():
    faces = cubes.create_smooth_cubemap(128).faces
    faces[0, 0, 0] = 5000
    cube = Cubemap(faces)
    for level, roughness in list(zip(build_ggx_mips(cube), compute_linear_roughnesses(128), strict=True))[
        2:4
    ]:
        normals = cubes.compute_blender_directions(level.size).reshape(-1, 3)
        indices = np.argsort(normals @ cubes.compute_blender_directions(128)[0, 0, 0])[::-1][
            np.arange(38) ** 2
        ]
        expected = cubes.compute_reference_ggx(cube, roughness, normals[indices])
        assert np.allclose(level.faces.reshape(-1, 4)[indices], expected, rtol=0.05)


def test_mip_roughnesses_invert_engine_formulas():
    unity, unreal = (np.array(TARGET_ENGINES[name].compute_roughnesses(256)) for name in ("unity", "unreal"))
    assert np.allclose(6 * unity[:7] * (1.7 - 0.7 * unity[:7]), range(7))
    assert np.allclose(8 - 1 - (1 - 1.2 * np.log2(unreal[1:7])), range(1, 7))


def test_irradiance_of_uniform_hemisphere_matches_analytic_value(tmp_path):
    sky = Cubemap(np.repeat(cubes.compute_blender_directions(32)[..., 2:] > 0, 4, axis=-1))
    assert np.allclose(
        compute_irradiance(sky, 16).faces,
        0.5 + 0.5 * cubes.compute_blender_directions(16)[..., 2:],
        atol=0.003,
    )
    write_cubemap(sky, tmp_path / "a.dds", OutputSettings(irradiance=True, format="rgba32f"))
    assert np.array_equal(read_cubemap(tmp_path / "a.dds").cube.faces, compute_irradiance(sky, 32).faces)
    for engine, up in (("unreal", 2), ("bevy", 1)):
        write_cubemap(sky, tmp_path / "a.json", OutputSettings(engine))
        expected = np.zeros(9)
        expected[[0, up]] = np.pi / 2 / 0.282095, np.pi / 2 / 0.488603
        written = json.loads((tmp_path / "a.json").read_text())["irradiance"]
        assert np.allclose(written, expected[:, None], atol=0.01)
