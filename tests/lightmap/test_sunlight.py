"""Hard sunlight is traced apart from the other light, and must be counted once."""

import numpy as np
import pytest

from cubelight.addon.render.render_scene import can_denoise
from cubelight.shaders.graph.builder import get_or_create_node_tree
from support.lightmaps import add_floor, add_sun, create_uv_grid, run_bake
from support.scenes import (
    add_light,
    add_primitive,
    create_diffuse_material,
    create_emission_material,
    set_world,
)


@pytest.mark.parametrize("kind", ["hard", "soft", "driven"])
def test_sun_adds_once_to_a_lamp_the_sky_and_another_sun(scene, kind):
    add_floor(size=0.2)
    add_sun(np.pi)
    sun = add_sun(2 * np.pi, direction=(np.sqrt(3), 0, 1)).data
    sun.angle = np.radians(10) * (kind == "soft")
    if kind == "driven":
        sun.driver_add("energy").driver.expression = "2 * pi"
    add_light("POINT", 4 * np.pi**2 * 25, location=(0, 0, 5))
    set_world(0.5)
    assert run_bake(samples=64).sample("Floor", create_uv_grid(9)).mean() == pytest.approx(3.5, rel=0.01)
    assert sun.energy == pytest.approx(2 * np.pi)


def test_negative_sun_subtracts_from_the_sky(scene):
    add_floor(size=0.2)
    add_sun(-0.25 * np.pi)
    set_world(1)
    assert run_bake(samples=64).sample("Floor", create_uv_grid(9)).mean() == pytest.approx(0.75, rel=0.02)


def test_negative_lamp_subtracts_from_sunlight(scene):
    add_floor(size=0.2)
    add_sun(np.pi)
    add_light("POINT", -(np.pi**2) * 25, location=(0, 0, 5))
    assert run_bake(samples=256).sample("Floor", create_uv_grid(9)).mean() == pytest.approx(0.75, rel=0.02)


def test_sky_that_is_driven_by_the_strength_of_a_sun_counts_once(scene):
    add_floor(size=0.2)
    set_world(0.5 / np.pi)
    background = next(node for node in scene.world.node_tree.nodes if node.type == "BACKGROUND")
    driver = background.inputs["Strength"].driver_add("default_value").driver
    target, driver.type = driver.variables.new().targets[0], "SUM"
    target.id, target.data_path = add_sun(np.pi), "data.energy"
    assert run_bake().sample("Floor", create_uv_grid(9)).mean() == pytest.approx(1.5, rel=0.01)


def test_emitter_that_is_found_only_by_chance_is_not_counted_as_sunlight(scene):
    add_floor(size=0.2)
    add_sun(np.pi, direction=(1, 0, 0.0001))
    material = create_emission_material(1)
    material.cycles.emission_sampling = "NONE"
    add_floor("Ceiling", 100, material=material, location=(0, 0, 0.5), rotation_euler=(np.pi, 0, 0))
    assert run_bake().sample("Floor", create_uv_grid(9)).mean() == pytest.approx(1, rel=0.01)


@pytest.mark.skipif(not can_denoise(), reason="this build has no denoiser")
def test_denoiser_keeps_a_faint_narrow_sun_shadow_in_noisy_light(scene):
    black = create_diffuse_material(0)
    add_floor(size=6.2, resolution=64, material=black)
    # Two texels wide, and too high to shade the sky. The roof halves the sky, which makes it noisy.
    add_floor("Beam", 1, material=black, location=(0, 0, 30), scale=(0.2, 10, 1))
    add_floor("Roof", 1000, material=black, location=(0, 510, 200))
    add_sun(0.15 * np.pi)
    set_world(1)
    lightmaps, rows = run_bake(samples=4, denoise=True), np.linspace(0.1, 0.9, 40)
    left, shadow, right = (
        lightmaps.sample("Floor", np.stack([np.full(40, 0.5 + offset / 62), rows], axis=1)).mean()
        for offset in (-2, 0, 2)
    )
    assert (left + right) / 2 - shadow == pytest.approx(0.15, rel=0.05)


@pytest.mark.parametrize("owner", ["lamp", "material"])
def test_shader_with_a_negative_strength_subtracts_from_sunlight(scene, owner):
    add_floor(size=0.2)
    add_sun(np.pi, direction=(np.sqrt(3), 0, 1) if owner == "material" else (0, 0, 1))
    if owner == "lamp":
        tree = get_or_create_node_tree(add_light("POINT", np.pi**2 * 25, location=(0, 0, 5)).data)
        tree.nodes["Emission"].inputs["Strength"].default_value = -1
        expected = 0.75
    else:
        material = create_emission_material(1)
        next(node for node in material.node_tree.nodes if node.type == "EMISSION").inputs[
            1
        ].default_value = -1
        add_floor("Panel", 1, material=material, location=(0, 0, 1), rotation_euler=(np.pi, 0, 0))
        expected = 0.5 - 0.238  # The form factor of a unit square at a distance of 1.
    assert run_bake(samples=256).sample("Floor", create_uv_grid(9)).mean() == pytest.approx(
        expected, rel=0.03
    )


def test_sun_lights_a_smooth_sphere_by_the_cosine_law_up_to_its_terminator(scene):
    sphere = add_primitive("uv_sphere", create_diffuse_material(0), segments=24, ring_count=12)
    sphere.cubelight_lightmap.resolution = 128
    sphere.data.shade_smooth()
    direction = np.array([2, -1, 2]) / 3
    add_sun(np.pi, direction=direction)
    values, normals = run_bake().sample_faces(sphere)
    assert values[:, 0] == pytest.approx(np.maximum(normals @ direction, 0), abs=0.08)


def test_volume_of_the_world_absorbs_sunlight(scene):
    add_floor(size=0.2)
    add_sun(np.pi)
    set_world(0)
    tree = scene.world.node_tree
    absorption = tree.nodes.new("ShaderNodeVolumeAbsorption")
    tree.links.new(absorption.outputs[0], tree.get_output_node("CYCLES").inputs["Volume"])
    assert run_bake().sample("Floor").max() < 0.01
