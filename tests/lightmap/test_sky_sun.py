"""The sun of a panorama or a Sky Texture is baked as a lamp, and must be counted once."""

import time

import bpy
import numpy as np
import pytest
from mathutils import Euler, Vector

from cubelight.addon.blender.cleanup import CleanupStack
from cubelight.addon.blender.images import get_pixels
from cubelight.addon.cube.panorama import to_cube
from cubelight.addon.fog.fog import add_fog
from cubelight.addon.jobs import run
from cubelight.addon.lightmap.background import bake_in_background
from cubelight.addon.lightmap.sky_sun import extract_sky_sun
from cubelight.addon.lightmap.staleness import find_changes
from cubelight.addon.reflections.skybox import add_skybox, controls
from cubelight.addon.render.render_scene import RenderScene
from cubelight.addon.render.world_renderer import WorldRenderer
from cubelight.addon.scene.file_io import save_scene
from cubelight.shaders.graph.builder import add_node, lerp, set_input
from support.lightmaps import Lightmaps, add_floor, create_uv_grid, run_bake
from support.panoramas import SUN_DIRECTION, create_panorama, set_panorama
from support.scenes import add_camera, create_diffuse_material, render_image, set_world
from support.snapshot import create_snapshot


def create_sunny_panorama():
    """On a white floor, its sun gives 1 and its uniform sky 0.2."""
    return create_panorama(1024, 0.4) + np.float32([0.2, 0.2, 0.2, 0])


def find_sun_direction(scene):
    with CleanupStack() as cleanup:
        lamp = run(extract_sky_sun(RenderScene(cleanup, scene, bpy.context.view_layer, "bake")))
        return lamp and np.array(lamp.rotation_euler.to_matrix().col[2])


@pytest.mark.parametrize("kind", ["texture", "skybox", "override", "directional"])
def test_sun_of_a_panorama_has_no_noise_and_a_sharp_shadow(scene, kind):
    if kind == "skybox":
        add_skybox(scene, to_cube(create_sunny_panorama()[::-1], 256))
    else:
        set_panorama(create_sunny_panorama())
    if kind == "override":
        bpy.context.view_layer.world_override = scene.world
        set_world(5)
    add_floor(size=4, resolution=64)
    # Far enough to hide little of the sky. Its shadow is the half of the floor at x > 0.
    add_floor("Roof", 6, 4, create_diffuse_material(0), location=SUN_DIRECTION * 20 + (3, 0, 0))
    light = run_bake(samples=8, directional=kind == "directional").sample("Floor", create_uv_grid(41))[..., 0]
    lit, shadowed = light[:, :17], light[:, 24:]
    assert lit.mean() == pytest.approx(1.2, abs=0.02)
    assert shadowed.mean() == pytest.approx(0.2, abs=0.02)
    assert lit.std() < 0.03


def test_sun_follows_the_mapping_and_ignores_what_only_the_camera_sees(scene):
    texture = set_panorama(create_sunny_panorama())
    tree, rotation = scene.world.node_tree, Euler((0.3, -0.2, 2))
    coordinates = add_node(tree, "TexCoord")["Generated"]
    set_input(texture.inputs[0], add_node(tree, "Mapping", {0: coordinates, "Rotation": rotation[:]})[0])
    is_camera_ray = add_node(tree, "LightPath")["Is Camera Ray"]
    set_input(tree.nodes["Background"].inputs["Strength"], lerp(1.0, 0.0, is_camera_ray))
    expected_state = create_snapshot()
    expected = Vector(SUN_DIRECTION) @ rotation.to_matrix()
    assert find_sun_direction(scene) == pytest.approx(np.array(expected), abs=0.005)
    assert create_snapshot() == expected_state


@pytest.mark.parametrize(("elevation", "rotation"), [(0.8, 2), (0.15, -1)])
def test_sky_texture_bakes_to_what_cycles_renders(scene, elevation, rotation):
    set_world(0)
    sky = add_node(scene.world.node_tree, "TexSky", sun_elevation=elevation, sun_rotation=rotation)
    set_input(scene.world.node_tree.nodes["Background"].inputs["Color"], sky[0])
    assert find_sun_direction(scene)[2] == pytest.approx(np.sin(elevation), abs=0.002)
    add_floor(material=create_diffuse_material(1))
    add_camera((0, 0, 3), type="ORTHO", ortho_scale=1)
    expected = render_image(size=(32, 32), samples=64)[..., :3].mean(axis=(0, 1))
    scene.cubelight_light_volumes.light_volumes = False
    actual = run_bake(samples=64).sample("Floor", create_uv_grid()).mean(axis=(0, 1))
    assert actual == pytest.approx(expected, rel=0.02)
    assert sky.node.sun_disc


def test_small_panorama_keeps_the_light_of_a_thin_horizon(scene):
    set_world(0)
    tree = scene.world.node_tree
    height = add_node(tree, "TexCoord")["Generated"].xyz()[2]
    set_input(tree.nodes["Background"].inputs["Color"], abs(height) < 0.01)
    with CleanupStack() as cleanup:
        renderer = WorldRenderer(cleanup, scene.world, 1, "bake", is_camera_ray=True)
        panorama = run(renderer.render_panorama(64, 64))
    assert panorama[..., 0].mean() == pytest.approx(2 * 0.01 / np.pi, rel=0.03)


@pytest.mark.parametrize("cause", ["glow", "weak", "black", "invisible", "ray type"])
def test_world_keeps_a_sun_that_a_lamp_cannot_replace(scene, cause):
    pixels = {
        "glow": lambda: create_panorama(1024, 20),
        "weak": lambda: create_sunny_panorama() + np.float32([9, 9, 9, 0]),
        "black": lambda: np.zeros((16, 32, 4), np.float32),
    }.get(cause, create_sunny_panorama)()
    set_panorama(pixels)
    scene.world.cycles_visibility.diffuse = cause != "invisible"
    if cause == "ray type":
        tree = scene.world.node_tree
        set_input(
            tree.nodes["Background"].inputs["Strength"], 2 - add_node(tree, "LightPath")["Is Diffuse Ray"]
        )
    assert find_sun_direction(scene) is None


@pytest.mark.parametrize("kind", ["texture", "skybox"])
def test_unkeyed_edit_of_an_animated_sky_is_baked_once(scene, kind):
    if kind == "skybox":
        add_skybox(scene, to_cube(create_sunny_panorama()[::-1], 256))
        strength = controls(scene)["Strength"]
    else:
        set_panorama(create_sunny_panorama())
        strength = scene.world.node_tree.nodes["Background"].inputs["Strength"]
    scene.cubelight_light_volumes.light_volumes = False
    add_floor()
    strength.keyframe_insert("default_value")
    bpy.context.view_layer.update()
    strength.default_value = 3
    assert run_bake(samples=32).sample("Floor", create_uv_grid()).mean() == pytest.approx(3.6, rel=0.02)


def test_sun_is_found_through_fog(scene):
    set_panorama(create_sunny_panorama())
    add_fog(scene, sky=True)
    assert find_sun_direction(scene) == pytest.approx(SUN_DIRECTION, abs=0.005)


def test_world_with_its_output_inside_a_group_keeps_its_sun(scene):
    image = set_panorama(create_sunny_panorama()).image
    group = bpy.data.node_groups.new("Sky", "ShaderNodeTree")
    add_node(group, "OutputWorld", {"Surface": add_node(group, "TexEnvironment", image=image)[0]})
    scene.world.node_tree.nodes.clear()
    add_node(scene.world.node_tree, "Group", node_tree=group)
    assert find_sun_direction(scene) is None


def test_background_bake_and_bake_selected_have_the_sun_of_an_unsaved_panorama(scene, tmp_path):
    pixels = create_sunny_panorama()
    image = set_panorama(pixels).image
    floor, settings = add_floor(), scene.cubelight_lightmaps
    add_floor("Other", location=(9, 0, 0))
    settings.samples, settings.denoise, scene.cubelight_light_volumes.light_volumes = 8, False, False
    save_scene(tmp_path / "level.blend")
    run(bake_in_background(scene, bpy.context.view_layer), lambda step: time.sleep(0.02))
    assert find_changes(scene, bpy.context.view_layer) == []
    for lightmaps in (Lightmaps.read(next(tmp_path.rglob("*_lightmap.json"))), run_bake(objects=[floor])):
        assert lightmaps.sample("Floor", create_uv_grid()).mean() == pytest.approx(1.2, abs=0.02)
    assert np.array_equal(get_pixels(image)[::-1], pixels)
