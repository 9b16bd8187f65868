"""The denoiser keeps the falloff and shadows of lamps, and adds none that the traced light lacks."""

import bpy
import numpy as np
import pytest

from cubelight.addon.blender.cleanup import CleanupStack
from cubelight.addon.jobs import run
from cubelight.addon.lightmap.coverage import TexelSamples
from cubelight.addon.lightmap.lamp_estimate import estimate_lamp_light
from cubelight.addon.lightmap.lamp_sources import describe_lamps
from cubelight.addon.scene.ray_casting import RayCaster, gather_occluders
from cubelight.addon.scene.traversal import read_scene_geometry
from cubelight.shaders.graph.builder import get_or_create_node_tree
from support.lightmaps import add_floor, create_uv_grid, needs_denoiser, run_bake
from support.scenes import (
    add_light,
    add_primitive,
    create_diffuse_material,
    create_emission_material,
    set_world,
)

FLOOR_SIZE, LAMP_HEIGHT, BEAM_HEIGHT, BEAM_WIDTH = 8, 1.5, 1, 0.3
UVS = create_uv_grid(80) * 0.9 + 0.05
POINTS = np.dstack([(UVS - 0.5) * FLOOR_SIZE, np.zeros(UVS.shape[:2])])


def add_black_floor():
    add_floor(size=FLOOR_SIZE, resolution=96, material=create_diffuse_material(0))
    set_world(0)


def add_beams(alpha):
    """Add black beams along y, at each odd x."""
    material = bpy.data.materials.new("Beam")
    inputs = get_or_create_node_tree(material).nodes["Principled BSDF"].inputs
    inputs["Alpha"].default_value, inputs["Specular IOR Level"].default_value = alpha, 0
    inputs["Base Color"].default_value = (0, 0, 0, 1)
    for x in (-3, -1, 1, 3):
        add_floor(f"Beam {x}", 1, material=material, location=(x, 0, BEAM_HEIGHT), scale=(BEAM_WIDTH, 30, 1))
    return material


def add_point_lamps(count, *, has_shadows):
    """Add lamps of random colors, and return their light at `POINTS`."""
    rng = np.random.default_rng(0)
    positions = np.column_stack([rng.uniform(-4, 4, (count, 2)), np.full(count, LAMP_HEIGHT)])
    colors = rng.uniform(0.2, 1, (count, 3))
    for position, color in zip(positions, colors, strict=True):
        light = add_light("POINT", 4 * np.pi**2, location=position).data
        light.shadow_soft_size, light.color = 0, color
    vectors = positions[:, None, None] - POINTS
    factors = LAMP_HEIGHT / np.linalg.norm(vectors, axis=-1) ** 3
    if has_shadows:
        crossings = POINTS[..., 0] + vectors[..., 0] * BEAM_HEIGHT / LAMP_HEIGHT
        factors *= np.abs(crossings % 2 - 1) > BEAM_WIDTH / 2
    return np.einsum("lyx,lc->yxc", factors, colors)


def estimate_floor_light(scene, brightness=1e-6):
    positions = POINTS.reshape(-1, 3).astype(np.float32)
    count = len(positions)
    tangents = np.eye(3, dtype=np.float32)[:2, None].repeat(count, axis=1) * 0.1
    normals, offsets = np.tile(np.float32([0, 0, 1]), (count, 1)), np.full(count, 1e-4, np.float32)
    samples = TexelSamples(None, None, positions, normals, normals, tangents, offsets, None)
    geometry = read_scene_geometry(scene, bpy.context.view_layer, include_shading=True)
    lamps = describe_lamps(geometry, set(scene.objects))
    with CleanupStack() as cleanup:
        caster = RayCaster(cleanup, gather_occluders(geometry.instance_groups))
        job = estimate_lamp_light(lamps, samples, np.full(count, brightness, np.float32), caster.cast_rays)
        return run(job)[0].T.reshape(POINTS.shape)


def test_estimate_of_point_lamps_has_their_colors_and_shadows(scene):
    add_black_floor()
    add_beams(alpha=1)
    expected = add_point_lamps(12, has_shadows=True)
    assert np.isclose(estimate_floor_light(scene), expected, rtol=0.002).mean() > 0.99


def test_estimate_of_many_lamps_has_the_nearest_and_is_never_too_bright(scene):
    add_black_floor()
    expected = add_point_lamps(64, has_shadows=False)
    ratios = estimate_floor_light(scene) / expected
    assert ratios.max() < 1.001
    assert ratios.mean() > 0.7


def test_estimate_skips_samples_without_light(scene):
    add_black_floor()
    add_point_lamps(1, has_shadows=False)
    assert not estimate_floor_light(scene, brightness=0).any()


@pytest.mark.parametrize(
    ("light_type", "properties"),
    [
        ("POINT", {"shadow_soft_size": 0.25}),
        ("SPOT", {"spot_size": 1.6, "spot_blend": 0.5, "shadow_soft_size": 0.05}),
        ("AREA", {"shape": "RECTANGLE", "size": 0.8, "size_y": 0.1}),
        ("AREA", {"shape": "RECTANGLE", "size": 0.1, "size_y": 0.8}),
    ],
)
def test_estimate_matches_the_soft_shadows_that_cycles_traces(scene, light_type, properties):
    add_black_floor()
    add_beams(alpha=1)
    light = add_light(light_type, 100, location=(0.4, 0, 2.5), target=(0.4, 1, 0)).data
    for name, value in properties.items():
        setattr(light, name, value)
    traced = run_bake(samples=32).sample("Floor", UVS)
    estimate = estimate_floor_light(scene)
    assert estimate.mean() == pytest.approx(traced.mean(), rel=0.03)
    assert np.abs(estimate - traced).mean() < 0.06 * traced.mean()


@pytest.mark.parametrize(
    ("primitive", "scale", "tolerance"),
    [
        ("ico_sphere", (0.1, 0.1, 0.1), 0.08),
        ("plane", (0.1, 0.2, 1), 0.08),
        ("cube", (0.03, 0.4, 0.03), 0.15),
    ],
)
def test_estimate_matches_the_light_of_an_emissive_mesh(scene, primitive, scale, tolerance):
    add_black_floor()
    add_beams(alpha=1)
    emitter = add_primitive(primitive, create_emission_material((50, 20, 5)), location=(0.4, 0, 2.5))
    emitter.scale, emitter.rotation_euler = scale, (0.4, 0, 0)
    traced = run_bake(samples=64).sample("Floor", UVS)
    estimate = estimate_floor_light(scene)
    assert estimate.mean(axis=(0, 1)) == pytest.approx(traced.mean(axis=(0, 1)), rel=tolerance)
    assert np.abs(estimate - traced).mean() < tolerance * traced.mean()


def test_each_connected_part_of_each_emissive_instance_is_a_lamp(scene):
    emitter = add_primitive("cube", create_emission_material(1), size=0.1)
    emitter.modifiers.new("Array", "ARRAY").relative_offset_displace = (10, 0, 0)
    emitter.copy().location.y = 5
    scene.collection.objects.link(bpy.data.objects[-1])
    add_primitive("plane", create_emission_material(1), size=50)
    textured = add_primitive("cube", create_emission_material(1), size=0.1).active_material.node_tree
    emission = next(node for node in textured.nodes if node.type == "EMISSION")
    textured.links.new(textured.nodes.new("ShaderNodeTexChecker").outputs[0], emission.inputs["Color"])
    lamps = describe_lamps(read_scene_geometry(scene, bpy.context.view_layer, include_shading=True), set())
    assert sorted(lamps.positions.round(4).tolist()) == [[0, 0, 0], [0, 5, 0], [1, 0, 0], [1, 5, 0]]


@needs_denoiser
@pytest.mark.parametrize("pane", [None, {"Alpha": 0.001}, {"Transmission Weight": 1, "IOR": 1}])
def test_denoiser_keeps_the_overlapping_shadows_of_lamps(scene, pane):
    add_black_floor()
    if pane:
        material = bpy.data.materials.new("Pane")
        inputs = get_or_create_node_tree(material).nodes["Principled BSDF"].inputs
        for name, value in (pane | {"Base Color": (1, 1, 1, 1)}).items():
            inputs[name].default_value = value
        add_floor("Pane", 30, material=material, location=(0, 0, 1.2))
    add_beams(alpha=1)
    expected = add_point_lamps(12, has_shadows=True)
    actual = run_bake(samples=6, denoise=True).sample("Floor", UVS)
    assert np.abs(actual / expected - 1).mean() < 0.035
    assert actual.mean() == pytest.approx(expected.mean(), rel=0.01)


@needs_denoiser
@pytest.mark.parametrize(
    ("light_type", "height", "properties"),
    [
        ("SPOT", 0.5, {"shadow_soft_size": 0}),
        ("SPOT", 0.5, {"shadow_soft_size": 0.25}),
        ("SPOT", 2, {"spot_size": 0.05}),
        ("POINT", 0.05, {"shadow_soft_size": 0.02}),
        ("AREA", 0.2, {"size": 2.5}),
    ],
)
def test_denoiser_keeps_the_energy_of_a_lamp_close_to_a_dark_floor(scene, light_type, height, properties):
    add_black_floor()
    for x, y in ((1.6, 1.7), (-1.85, 0.8), (0.25, -2.4)):
        light = add_light(light_type, 200, location=(x, y, height), target=(x, y, 0)).data
        for name, value in properties.items():
            setattr(light, name, value)
    uvs = create_uv_grid(200)
    traced, denoised = (run_bake(denoise=denoise).sample("Floor", uvs) for denoise in (False, True))
    assert denoised.mean() == pytest.approx(traced.mean(), rel=0.03)
    assert denoised.max() < 1.3 * traced.max()


@needs_denoiser
def test_denoiser_adds_no_shadow_of_a_transparent_object(scene):
    add_black_floor()
    beams = add_beams(alpha=0).node_tree
    # The estimate takes a material with a linked alpha as opaque.
    black = beams.nodes.new("ShaderNodeTexChecker")
    black.inputs["Color1"].default_value = black.inputs["Color2"].default_value = (0, 0, 0, 1)
    beams.links.new(black.outputs["Color"], beams.nodes["Principled BSDF"].inputs["Alpha"])
    expected = add_point_lamps(12, has_shadows=False)
    actual = run_bake(samples=6, denoise=True).sample("Floor", UVS)
    assert np.quantile(np.abs(actual.sum(axis=2) / expected.sum(axis=2) - 1), 0.99) < 0.12
