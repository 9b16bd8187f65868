from pathlib import Path

import bpy
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from mathutils import Matrix

from cubelight.addon import jobs
from cubelight.addon.blender.images import get_pixels
from cubelight.addon.capture.capturing import capture_probes
from cubelight.addon.capture.probes import add_probe, stored_cubemap
from cubelight.addon.capture.settings import CaptureSettings
from cubelight.addon.convert.sky import set_sky
from cubelight.addon.cube.cubemap import Cubemap
from cubelight.addon.cube.faces import compute_texel_directions, sample_cubemap
from cubelight.addon.reflections import skybox
from cubelight.addon.reflections.atlas import create_sharp_atlas, extract_cubemap
from cubelight.addon.reflections.chrome import add_chrome
from cubelight.shaders.graph.builder import add_node, set_input
from support.scenes import (
    add_camera,
    add_light,
    add_primitive,
    compute_camera_rays,
    create_diffuse_material,
    create_emission_material,
    render_image,
    set_up_render,
    set_world,
)
from support.skies import compute_gradient_color, compute_relative_error, create_cubemap
from support.snapshot import create_snapshot

SIZE = (48, 48)
PANORAMA = Path(bpy.utils.system_resource("DATAFILES"), "studiolights", "world", "city.exr")


def compute_sunny_radiance(directions):
    sun = directions @ np.array([0.48, 0.6, 0.64]) > np.cos(0.015)
    return 0.2 * compute_gradient_color(directions) + 4000 * sun[..., None]


@pytest.mark.parametrize("renderer", ["cycles", "eevee"])
def test_sky_is_at_infinity_and_occludes_nothing(scene, renderer):
    skybox.add_skybox(scene, create_cubemap(), rotation=0.7, strength=2, tint=(1, 0.5, 0.25))
    camera = add_camera((300, -200, 40), (299, -199, 40.8), lens=8, clip_end=2000)
    add_primitive(
        "cube",
        create_emission_material((5, 5, 5)),
        size=150,
        location=camera.matrix_world @ Matrix.Translation((0, 0, -900)).translation,
    )
    pixels = render_image(renderer, SIZE, samples=1)
    _, directions = compute_camera_rays(camera, SIZE)
    expected = compute_gradient_color(directions @ np.array(Matrix.Rotation(0.7, 3, "Z"))) * (2, 1, 0.5)
    assert pixels[24, 24, :3] == pytest.approx(5)
    pixels[19:29, 19:29, :3] = expected[19:29, 19:29]
    assert compute_relative_error(pixels, expected) < 0.01


@pytest.mark.parametrize(("renderer", "tolerance"), [("cycles", 0.005), ("eevee", 0.02)])
def test_lookup_filters_across_edges_and_corners(scene, renderer, tolerance):
    cube = Cubemap(np.random.default_rng(1).uniform(1, 2, (6, 4, 4, 4)))
    skybox.add_skybox(scene, cube)
    for target in ((1, 1, 1), (-1, -1.2, -0.9))[: 1 if renderer == "eevee" else 2]:
        camera = add_camera((0, 0, 0), target, lens=4)
        pixels = render_image(renderer, SIZE, samples=1)
        assert (
            compute_relative_error(
                pixels, sample_cubemap(cube, compute_camera_rays(camera, SIZE)[1])[..., :3]
            )
            < tolerance
        )


@pytest.mark.parametrize("renderer", ["cycles", "eevee"])
def test_fixed_cube_is_sampled_by_position(scene, renderer):
    cube = skybox.add_skybox(scene, create_cubemap(), fixed=True)
    assert (len(cube.data.polygons), len(cube.data.uv_layers)) == (6, 0)
    cube.location, cube.scale = (1, 2, 3), (10, 10, 10)
    camera = add_camera((7, -3, 5), (0, 4, 0), lens=12)
    origins, directions = compute_camera_rays(camera, SIZE)
    origins -= cube.location
    distance = ((10 * np.sign(directions) - origins) / directions).min(axis=-1, keepdims=True)
    assert (
        compute_relative_error(
            render_image(renderer, SIZE, 1), compute_gradient_color(origins + directions * distance)
        )
        < 0.01
    )


def render_floor(samples=64):
    add_camera((0, 0, 1), lens=50)
    bpy.context.scene.cycles.use_adaptive_sampling = False
    return render_image(size=(24, 24), samples=samples)[..., :3]


def test_skybox_lighting_matches_panorama_mean_and_noise(scene):
    add_primitive("plane", create_diffuse_material(1.0), size=4)
    set_sky(scene, PANORAMA)
    expected = render_floor()
    bpy.ops.cubelight.add_skybox(filepath=str(PANORAMA), fixed=True)
    actual = render_floor()
    assert actual.mean(axis=(0, 1)) == pytest.approx(expected.mean(axis=(0, 1)), rel=0.01)
    assert actual[..., 0].std() < 1.15 * expected[..., 0].std()


@pytest.mark.parametrize("renderer", ["cycles", "eevee"])
def test_fixed_cube_casts_no_shadow(scene, renderer):
    add_primitive("plane", create_diffuse_material(1.0), size=4)
    add_light("SUN", np.pi)
    skybox.add_skybox(scene, create_cubemap(np.ones_like, 2), fixed=True, strength=0.5)
    add_camera((0, 0, 1))
    assert render_image(renderer, (16, 16), 4)[..., :3].mean() == pytest.approx(1.5, rel=0.03)


@given(st.integers(1, 9), st.integers(0, 1000))
def test_atlas_round_trip_is_exact(size, seed):
    faces = np.random.default_rng(seed).random((6, size, size, 4), np.float32)
    faces[..., 3] = 1
    assert (extract_cubemap(create_sharp_atlas(Cubemap(faces))).faces == faces).all()


@pytest.mark.parametrize("brightness", [1e-7, 1e6])
def test_skybox_preserves_values_outside_half_float_range(scene, brightness):
    skybox.add_skybox(
        scene,
        create_cubemap(lambda directions: compute_gradient_color(directions) * brightness),
        strength=1 / brightness,
    )
    camera = add_camera((0, 0, 1), (1, 1, 3))
    assert (
        compute_relative_error(
            render_image(size=SIZE), compute_gradient_color(compute_camera_rays(camera, SIZE)[1])
        )
        < 0.01
    )


@pytest.mark.skipif(bpy.app.version < (5, 0), reason="there is one working space")
def test_colors_are_independent_of_working_space(scene):
    bpy.ops.wm.set_working_color_space(working_space="ACEScg")
    skybox.add_skybox(scene, create_cubemap())
    probe = add_probe(scene.collection, settings=CaptureSettings(size=32, denoise=False))
    jobs.run(capture_probes(scene, bpy.context.view_layer, [probe]))
    assert (
        compute_relative_error(
            stored_cubemap(probe).faces, compute_gradient_color(compute_texel_directions(32))
        )
        < 0.015
    )


def test_bake_receives_light_from_sky_but_not_chrome(scene):
    skybox.add_skybox(scene, create_cubemap(np.ones_like, 2), fixed=True, strength=0.5)
    add_chrome(
        [add_primitive("cube", location=(2, 0, 1))],
        create_cubemap(lambda directions: 100 * compute_gradient_color(directions), 2),
    )
    tree = add_primitive("plane", create_diffuse_material(1.0)).active_material.node_tree
    tree.nodes.active = add_node(
        tree, "TexImage", image=bpy.data.images.new("Bake", 8, 8, float_buffer=True)
    ).node
    set_up_render(samples=16)
    bpy.ops.object.bake(type="COMBINED")
    assert 0.42 < get_pixels(tree.nodes.active.image)[..., :3].mean() < 0.51


def test_map_resolution_scales_with_sky_contrast(scene):
    for function, width in (
        (compute_gradient_color, 256),
        (compute_sunny_radiance, 4096),
        (np.zeros_like, 256),
    ):
        skybox.add_skybox(scene, create_cubemap(function, 256))
        assert scene.world.cycles.sample_map_resolution == width


def test_previous_world_lights_scene_when_lights_scene_is_off(scene):
    set_world((0.1, 0.2, 0.3))
    add_primitive("plane", create_diffuse_material(1.0), size=4)
    skybox.add_skybox(scene, create_cubemap(), lights_scene=False)
    assert render_floor().mean(axis=(0, 1)) == pytest.approx((0.1, 0.2, 0.3), rel=0.02)
    camera = add_camera((0, 0, 1), (1, 1, 3))
    assert (
        compute_relative_error(
            render_image(size=SIZE), compute_gradient_color(compute_camera_rays(camera, SIZE)[1])
        )
        < 0.01
    )


def test_short_clip_capture_includes_sky_and_is_valid_source(scene):
    skybox.add_skybox(scene, create_cubemap())
    probe = add_probe(scene.collection, (90, 5, 0), CaptureSettings(size=32, denoise=False, clip_end=1))
    with pytest.raises(RuntimeError, match="no capture yet"):
        bpy.ops.cubelight.add_skybox(probe="Probe")
    jobs.run(capture_probes(scene, bpy.context.view_layer, [probe]))
    assert (
        compute_relative_error(
            stored_cubemap(probe).faces, compute_gradient_color(compute_texel_directions(32))
        )
        < 0.015
    )
    skybox.remove_skybox(scene)
    bpy.ops.cubelight.add_skybox(probe="Probe")
    camera = add_camera((0, 0, 1), (1, 1, 3))
    assert (
        compute_relative_error(
            render_image(size=SIZE), compute_gradient_color(compute_camera_rays(camera, SIZE)[1])
        )
        < 0.015
    )


@pytest.mark.parametrize("world", ["none", "plain", "nodes"])
def test_replace_and_remove_restore_file_state(scene, tmp_path, world):
    if world == "plain":
        scene.world = bpy.data.worlds.new("Plain")
    elif world == "nodes":
        set_world(0.3)
    file = str(tmp_path / "scene.blend")

    def reopen_file():
        bpy.ops.wm.save_as_mainfile(filepath=file)
        bpy.ops.wm.open_mainfile(filepath=file)

    reopen_file()
    initial_state = create_snapshot()
    skybox.add_skybox(bpy.context.scene, create_cubemap(size=4), strength=3, fixed=True)
    skybox.add_skybox(bpy.context.scene, create_cubemap(size=8))
    assert (len(bpy.data.images), len(bpy.data.objects)) == (1, 1)
    reopen_file()
    assert skybox.controls(bpy.context.scene)["Strength"].default_value == 3
    assert bpy.context.scene.cubelight_reflections.skybox_fixed
    bpy.ops.cubelight.remove_skybox()
    assert create_snapshot() == initial_state


def test_add_skybox_recovers_from_deleted_cube_and_replaced_world(scene):
    bpy.data.objects.remove(skybox.add_skybox(scene, create_cubemap(size=4)))
    scene.cubelight_reflections.skybox_fixed = True
    set_world(0.5)
    skybox.add_skybox(scene, create_cubemap(np.ones_like, 4), fixed=True)
    add_camera((0, 0, 1), (1, 1, 1))
    assert len(scene.objects) == 2
    assert render_image(size=(8, 8)) == pytest.approx(1)


def test_remove_skybox_keeps_edits_of_world(scene):
    set_world(0.3)
    world = scene.world
    skybox.add_skybox(scene, create_cubemap(size=4))
    set_input(scene.world.node_tree.nodes["Background"].inputs["Color"], (0.1, 0.2, 0.4))
    scene.world.mist_settings.depth, scene.world.cycles.sample_map_resolution = 7, 128
    skybox.remove_skybox(scene)
    assert bpy.data.worlds[:] == [scene.world] == [world]
    assert (world.mist_settings.depth, world.cycles.sample_map_resolution) == (7, 128)
    assert world.cycles.sampling_method == "AUTOMATIC"
    add_camera((0, 0, 1))
    assert render_image(size=(4, 4))[2, 2, :3] == pytest.approx((0.1, 0.2, 0.4))


@pytest.mark.parametrize("edit", ["none", "node", "mist", "property"])
def test_remove_skybox_leaves_shared_world_unchanged_and_keeps_edited_copy(scene, edit):
    set_world(0.3)
    shared = bpy.data.scenes.new("Other").world = scene.world
    skybox.add_skybox(scene, create_cubemap(size=4))
    world = scene.world
    assert len(shared.node_tree.nodes) == 2
    if edit == "node":
        add_node(world.node_tree, "VolumeScatter")
    elif edit == "mist":
        world.mist_settings.depth = 7
    elif edit == "property":
        world["weather"] = "rain"
    skybox.remove_skybox(scene)
    assert scene.world == (shared if edit == "none" else world)
    assert not skybox.find_sky_group(scene)
    assert not bpy.data.images
