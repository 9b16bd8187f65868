"""Direction maps against analytic values."""

import json

import bpy
import numpy as np
import pytest
from mathutils import Euler, Vector
from PIL import Image

from cubelight.addon.jobs import run
from cubelight.addon.lightmap.bake import clear_lightmaps, write_stored_bake
from cubelight.addon.lightmap.direction import (
    POLE,
    TILT_AXES,
    TILT_COSINE,
    TILT_SINE,
    fit_directions,
)
from cubelight.addon.lightmap.output import Destination
from cubelight.addon.lightmap.settings import OutputSettings
from cubelight.addon.lightmap.staleness import find_changes
from cubelight.addon.render.render_scene import can_denoise
from support.lightmaps import add_floor, add_sun, create_cornell_box, create_uv_grid, run_bake
from support.scenes import add_primitive, create_diffuse_material, set_world


@pytest.fixture
def scene(scene):
    scene.cubelight_light_volumes.light_volumes = False
    return scene


def create_unit_vectors(polar_degrees, azimuth_degrees):
    polar, azimuth = np.broadcast_arrays(np.radians(polar_degrees), np.radians(azimuth_degrees))
    return np.stack(
        [np.sin(polar) * np.cos(azimuth), np.sin(polar) * np.sin(azimuth), np.cos(polar)], axis=-1
    )


def evaluate_gains(directions, normals):
    """Return D(n) / D(N), with a last axis for `normals`."""
    return np.maximum(directions[..., 3:] + directions[..., :3] @ np.transpose(normals), 0)


TILTED_NORMALS = create_unit_vectors(25, np.arange(0, 360, 45))


@pytest.mark.parametrize("sky", [0, 0.2])
@pytest.mark.parametrize(("polar", "tolerance"), [(0, 0.02), (45, 0.02), (70, 0.05), (80, 0.12)])
def test_fit_directions_recovers_sun_under_uniform_sky(polar, tolerance, sky):
    frame = np.stack([TILT_AXES[0], np.cross(POLE, TILT_AXES[0]), POLE])
    suns = create_unit_vectors(polar, np.arange(0, 360, 7)) @ frame

    def compute_light(normals):
        return np.maximum(suns @ normals.T, 0) + sky * (1 + normals @ POLE) / 2

    luminances = compute_light(np.vstack([POLE, POLE * TILT_COSINE + TILT_AXES * TILT_SINE]))
    directions = fit_directions(luminances, np.zeros(len(suns)), np.tile(POLE, (len(suns), 1)))
    normals = create_unit_vectors(8, np.arange(0, 360, 45)) @ frame
    errors = evaluate_gains(directions, normals) - compute_light(normals) / luminances[:, :1]
    assert np.sqrt((errors**2).mean()) < tolerance


@pytest.mark.parametrize(("elevation", "sky"), [(20, 0.2), (15, 0.1), (10, 0.03), (6, 0)])
def test_direction_map_matches_ribs_of_any_heading_under_low_sun(scene, elevation, sky):
    add_floor()
    normals = create_unit_vectors(30 * np.sin(np.arange(16) * np.pi / 8), np.arange(0, 180, 30)[:, None])
    set_world(sky)
    light = add_sun()
    for azimuth in (-25, 20):
        sun = create_unit_vectors(90 - elevation, azimuth)
        light.rotation_euler = Vector(sun).to_track_quat("Z", "Y").to_euler()
        lightmaps = run_bake(directional=True, samples=64)
        expected = np.maximum(normals @ sun, 0) + sky * (1 + normals[..., 2]) / 2
        gains = evaluate_gains(lightmaps.sample_direction("Floor"), normals.reshape(-1, 3))
        errors = np.abs(lightmaps.sample("Floor")[0] * gains.reshape(expected.shape) - expected)
        assert (errors.mean(axis=1) / expected.mean(axis=1)).max() < 0.1


@pytest.mark.parametrize("rotation", [(0, 0, 0), (1.2, 0.4, 2), (np.pi, 0, 0)])
def test_direction_map_matches_sun(scene, rotation):
    matrix = np.array(Euler(rotation).to_matrix())
    add_floor(rotation_euler=rotation)
    sun = create_unit_vectors(50, 70)
    add_sun(direction=matrix @ sun)
    directions = run_bake(directional=True).sample_direction("Floor", create_uv_grid())
    expected = np.broadcast_to(TILTED_NORMALS @ sun / sun[2], (33, 33, 8))
    assert evaluate_gains(directions, TILTED_NORMALS @ matrix.T) == pytest.approx(expected, abs=0.01)


def test_direction_map_matches_sky_in_shadow_and_sun_beside_it(scene):
    add_floor(resolution=48, material=create_diffuse_material(0))
    add_floor("Cloud", 20, 4, location=(10, 0, 1000))
    set_world(0.2)
    add_sun()
    lightmaps = run_bake(directional=True, samples=48, denoise=can_denoise())
    sky_gain = (1 + TILTED_NORMALS[0, 2]) / 2
    for u, expected in (
        (0.43, (0.2 * sky_gain + TILTED_NORMALS[0, 2]) / 1.2),
        (0.57, sky_gain),
        (0.8, sky_gain),
    ):
        uvs = np.stack(np.broadcast_arrays(u, np.linspace(0.1, 0.9, 20)), axis=-1)
        gains = evaluate_gains(lightmaps.sample_direction("Floor", uvs), TILTED_NORMALS)
        assert gains == pytest.approx(expected, abs=0.05)


def test_directional_bake_keeps_plain_atlas_and_flat_surfaces(scene):
    create_cornell_box()
    block = bpy.data.objects["Cube"]
    plain = run_bake(samples=16)
    scene.cubelight_lightmaps.directional = True
    assert find_changes(scene, bpy.context.view_layer) == ["Bake settings"]
    directional = run_bake(samples=16, directional=True)
    assert np.array_equal(directional.atlases[0], plain.atlases[0])
    for name in ("Floor", "Red", "Ceiling"):
        normal = np.array(bpy.data.objects[name].matrix_world)[:3, 2]
        gains = evaluate_gains(directional.sample_direction(name, create_uv_grid()), [normal])
        assert gains == pytest.approx(1, abs=0.005)
    directions, normals = type(plain)(directional.index, directional.directions).sample_faces(block)
    assert np.diag(evaluate_gains(directions, normals)) == pytest.approx(1, abs=0.005)


def test_direction_map_is_continuous_across_seams(scene):
    for x in (0, 1):
        add_floor(f"Tile {x}", 1, 12 + 8 * x, location=(x, 0, 0))
    add_primitive("cube", size=0.5, location=(0.5, 0, 0.6))
    set_world(1)
    lightmaps = run_bake(directional=True, samples=24)
    left, right = (lightmaps.sample_direction(f"Tile {x}", create_uv_grid()[:, x - 1]) for x in (0, 1))
    assert np.abs(left[:, :3]).max() > 0.3
    assert left == pytest.approx(right, abs=0.03)


def test_back_cell_has_direction_of_light_behind_sheet(scene):
    add_floor(size=20)
    add_floor("Sheet", 1, location=(0, 0, 2), rotation_euler=(0, np.pi / 2, 0))
    bpy.data.objects["Floor"].data.materials.append(create_diffuse_material(0))
    for x in (-1, 1):
        add_sun(direction=(2 * x, x, 1))
    lightmaps = run_bake(directional=True)
    assert lightmaps.sample_direction("Sheet") == pytest.approx((1, 0.5, 0.5, 0), abs=0.01)
    assert lightmaps.sample_direction("Sheet (back)") == pytest.approx((-1, -0.5, 0.5, 0), abs=0.01)


def test_direction_files_are_written_in_each_format_and_removed_with_bake(scene, tmp_path):
    add_floor()
    add_sun(direction=(-2, 1, 2))
    run_bake(tmp_path, directional=True)
    image = scene.cubelight_lightmaps.direction_atlases
    width, height = image.size
    assert np.reshape(image.pixels, (height, width, 4))[8, 8] == pytest.approx((-1, 0.5, 1, 0), abs=0.01)
    for file_format in ("hdr", "png"):
        output, destination = OutputSettings(format=file_format), Destination(tmp_path, "level")
        run(write_stored_bake(scene, bpy.context.view_layer, output, destination))
        (atlas,) = json.loads((tmp_path / "level_lightmap.json").read_text())["atlases"]
        entry = atlas["direction"]
        with Image.open(tmp_path / entry["file"]) as png:
            decoded = np.array(png.getpixel((8, 8))) / 255 * entry["scale"] + entry["offset"]
        assert decoded == pytest.approx((-1, 0.5, 1, 0), abs=0.02)
        assert {file.name for file in tmp_path.iterdir()} == {
            "level_lightmap.json",
            atlas["file"],
            entry["file"],
        }

    run_bake(tmp_path)
    assert [image.name for image in bpy.data.images] == ["Lightmap Atlases"]
    assert not list(tmp_path.glob("*direction*"))
    run_bake(tmp_path, directional=True)
    clear_lightmaps(scene)
    assert not [*bpy.data.images, *tmp_path.iterdir()]
