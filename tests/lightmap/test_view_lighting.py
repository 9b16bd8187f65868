"""The light of the Baked view against path tracing, and against values known from geometry."""

import bpy
import numpy as np
import pytest

from cubelight.addon.blender.compat import HAS_WORLD_RAY_TYPES
from cubelight.addon.light_volume.grid import ProbeGrid, sample_probe_grids
from cubelight.addon.light_volume.harmonics import evaluate_diffuse
from cubelight.addon.light_volume.storage import store_probe_grids
from cubelight.addon.lightmap.staleness import find_changes
from cubelight.addon.scene.file_io import open_scene, save_scene
from cubelight.shaders.graph.builder import add_node, combine_xyz, normalize, set_input
from cubelight.shaders.graph.layers import get_layers
from cubelight.shaders.graph.node_batch import MIN_BATCH_SIZE
from cubelight.shaders.graph.roles import Role
from support.checkout import run_without_addon
from support.editing import create_override
from support.lightmaps import add_floor, add_sun, create_cornell_box, run_bake
from support.scenes import (
    add_camera,
    add_light,
    add_primitive,
    compute_camera_rays,
    create_diffuse_material,
    create_emission_material,
    render_image,
    render_without_addon,
    set_world,
)


def create_principled_material(color, **inputs):
    material = create_diffuse_material(0)
    tree = material.node_tree
    shader = add_node(tree, "BsdfPrincipled", {"Base Color": color, "Roughness": 0.4} | inputs)
    set_input(tree.get_output_node("ALL").inputs[0], shader[0])
    return material


def add_overhead_camera(center_x, width):
    add_camera((center_x, 0, 0.5), type="ORTHO", ortho_scale=width).rotation_euler = (0, 0, 0)
    bpy.context.view_layer.update()


def render_colors(size=(16, 16), samples=64, renderer="cycles"):
    return render_image(renderer, size, samples)[..., :3]


def compute_relative_error(actual, expected, block_size=4):
    """Return the mean absolute difference of block averages, as a fraction of the expected mean."""
    height, width = expected.shape[:2]
    shape = (height // block_size, block_size, width // block_size, block_size, 3)
    return np.abs((actual - expected).reshape(shape).mean(axis=(1, 3))).mean() / expected.mean()


def test_specular_room_matches_path_tracing(scene):
    create_cornell_box(lambda color: create_principled_material(np.multiply(color, (0.3, 0.3, 0.3))))
    bpy.data.objects["Cube"].active_material = create_principled_material((0.9, 0.7, 0.3), Metallic=0.6)
    expected = render_colors(samples=256)
    run_bake(samples=32, view="baked")
    actual = render_colors()
    assert actual.mean() == pytest.approx(expected.mean(), rel=0.03)
    assert compute_relative_error(actual, expected) < 0.05


def test_stationary_sun_matches_static_sun(scene, tmp_path):
    """The sky, an emitter and a static lamp would each be counted twice by a plain diffuse BSDF."""
    create_cornell_box(create_principled_material)
    add_primitive("cube", create_emission_material((4, 3, 2)), size=0.3, location=(-0.5, 0, -0.5))
    scene.cubelight_check.resolution = 16
    set_world((0.5, 0.7, 1.0))
    sun = add_sun(3, direction=(0.4, -1, 0.4))
    images = {}
    for mobility in ("STATIC", "STATIONARY"):
        sun.cubelight_lightmap.mobility = mobility
        run_bake(samples=32, view="baked")
        images[mobility] = render_colors(samples=128)
    assert images["STATIONARY"].mean() == pytest.approx(images["STATIC"].mean(), rel=0.015)
    assert compute_relative_error(images["STATIONARY"], images["STATIC"]) < 0.03
    save_scene(tmp_path / "level.blend")
    assert render_without_addon(tmp_path / "level.blend")[..., :3] == pytest.approx(images["STATIONARY"])


def test_movable_lamp_adds_only_its_direct_light_and_shadow(scene):
    add_floor(size=4, material=create_diffuse_material(0.5))
    set_world(0.25)
    add_sun(np.pi / 2)
    run_bake(view="baked", samples=2)
    add_overhead_camera(0, 3)
    assert render_colors((15, 5), 4)[2, 2::5, 0] == pytest.approx(0.375, abs=0.005)

    lamp = add_light("SUN", np.pi)
    lamp.data.angle, lamp.cubelight_lightmap.mobility = 0, "MOVABLE"
    add_floor("Blocker", 0.5, material=create_diffuse_material(1), location=(1, 0, 1))
    assert render_colors((15, 5), 256)[2, 2::5, 0] == pytest.approx([0.875, 0.875, 0.375], abs=0.02)
    bpy.data.objects.remove(lamp)
    assert render_colors((15, 5), 4)[2, 2::5, 0] == pytest.approx(0.375, abs=0.005)


def test_library_overrides_count_once_and_keep_their_values(scene, tmp_path):
    add_sun(np.pi / 2).name = "Static"
    set_world(0.25)
    world_name = scene.world.name
    create_override("Static", tmp_path)
    with bpy.data.libraries.load(str(tmp_path / "library.blend"), link=True) as (_, linked):
        linked.worlds = [world_name]
    bpy.context.scene.world = linked.worlds[0]
    linked.worlds[0].override_create(remap_local_usages=True)
    assert bpy.context.scene.world.override_library
    add_floor(size=4, material=create_diffuse_material(0.5))
    add_sun(np.pi).cubelight_lightmap.mobility = "MOVABLE"
    add_overhead_camera(0, 3)
    run_bake(view="baked", samples=2)
    assert render_colors((4, 4), 64).mean() == pytest.approx(0.875, abs=0.02)
    save_scene(path := tmp_path / "level.blend")
    assert render_colors((4, 4), 64).mean() == pytest.approx(0.875, abs=0.02)

    script = f"import bpy; bpy.ops.wm.open_mainfile(filepath={str(path)!r}); "
    run_without_addon(script + "assert bpy.context.scene.objects['Static'].visible_diffuse")
    scene = open_scene(path)
    assert get_layers(scene.world.node_tree, Role.VIEW_SKY)
    assert render_colors((4, 4), 64).mean() == pytest.approx(0.875, abs=0.02)
    assert not find_changes(scene, bpy.context.view_layer)
    scene.cubelight_lightmaps.view = "lit"
    assert scene.objects["Static"].visible_diffuse
    assert scene.world.cycles_visibility.diffuse


def test_ribbed_normal_map_matches_path_tracing(scene):
    material = create_diffuse_material(0.8)
    material.cycles.use_bump_map_correction = False
    tree = material.node_tree
    x = add_node(tree, "NewGeometry")["Position"].xyz()[0]
    slope = add_node(tree, "Math", {0: x * 10.0}, operation="SINE")[0] * 0.6
    encoded = normalize(combine_xyz(slope, 0.0, 1.0)) * 0.5 + 0.5
    set_input(tree.nodes["Diffuse BSDF"].inputs["Normal"], add_node(tree, "NormalMap", {"Color": encoded})[0])
    add_floor(material=material)
    add_sun(direction=(1, 0, 1))
    add_overhead_camera(0, 2)
    expected = render_colors((32, 4), 4)
    assert expected.min() < 0.3 * expected.max()
    run_bake(directional=True, view="baked")
    assert compute_relative_error(render_colors((32, 4), 4), expected, block_size=1) < 0.1
    scene.cubelight_lightmaps.view = "lighting"
    assert compute_relative_error(render_colors((32, 4), 4) * 0.8, expected, block_size=1) < 0.1


def test_movable_sphere_matches_path_tracing_at_each_position(scene):
    create_cornell_box()
    bpy.data.objects.remove(bpy.data.objects["Cube"])
    run_bake(samples=48, view="baked")
    sphere = add_primitive("uv_sphere", create_diffuse_material(0.8), radius=0.12)
    bpy.ops.object.shade_smooth()
    positions = [(-0.65, 0, -0.3), (0.65, 0.3, 0), (0, -0.3, -0.6), (0, 0.6, 0.2)]
    for frame, position in enumerate(positions, 1):
        sphere.location = position
        sphere.keyframe_insert("location", frame=frame)
    camera = add_camera((0, -0.3, 0), type="ORTHO", ortho_scale=0.16)
    camera.parent = sphere
    images = {"baked": [], "lit": []}
    for view, samples in (("baked", 1), ("lit", 256)):
        scene.cubelight_lightmaps.view = view
        for frame in range(1, len(positions) + 1):
            scene.frame_set(frame)
            images[view].append(render_colors((8, 8), samples))
    for actual, expected in zip(images["baked"], images["lit"], strict=True):
        assert compute_relative_error(actual, expected, block_size=2) < 0.1


def test_volume_lookup_matches_reference_interpolation(scene):
    add_floor(size=0.1, location=(0, 9, 0))
    run_bake(samples=1)
    rng = np.random.default_rng(1)
    boxes = [((-1, -1, -1), (1, 1, 2), (3, 4, 2)), ((0.1, -0.6, -0.9), (0.9, 0.6, 0.4), (2, 3, 5))]
    grids = [
        ProbeGrid("Grid", np.array(low), np.array(high), counts, *rng.uniform(-0.3, 1, (2, *counts, 9, 3)))
        for low, high, counts in boxes
    ]
    store_probe_grids(scene, grids)
    scene.cubelight_lightmaps.view = "baked"
    plane = add_primitive("plane", create_diffuse_material(1), size=9, rotation=(0.15, 0.1, 0))
    add_overhead_camera(0, 3)
    origins, directions = compute_camera_rays(scene.camera, (8, 8))
    normal = np.array(plane.matrix_world.col[2][:3])
    points = origins - directions * (origins @ normal / (directions @ normal))[..., None]
    expected = evaluate_diffuse(sample_probe_grids(grids, points.reshape(-1, 3)), normal).clip(0)
    assert render_colors((8, 8), 1).reshape(-1, 3) == pytest.approx(expected, abs=0.01)


@pytest.mark.parametrize("renderer", ["cycles", "eevee"])
def test_sky_lights_and_reflects_only_where_it_is_visible(scene, renderer, capfd):
    """From the left: static diffuse, movable diffuse, metal, metal in a closed box, and that under a lamp."""
    diffuse = create_diffuse_material(0.5)
    metal = create_principled_material(1.0, Metallic=1.0, Roughness=0.1)
    rough_metal = create_principled_material(1.0, Metallic=1.0, Roughness=0.3)
    for x, material in enumerate((diffuse, diffuse, metal, metal, rough_metal)):
        tile = add_floor(f"Tile {x}", 2, 8, material, location=(10 * x, 0, 0))
        tile.cubelight_lightmap.mobility = "MOVABLE" if x == 1 else "STATIC"
    for x in (30, 40):
        add_primitive("cube", create_diffuse_material(0), size=3, location=(x, 0, 0))
    add_light("POINT", 0.5).location = (40, 0, 1)
    scene.eevee.light_threshold = 1e-5  # The default fades out so weak a lamp within 1 m.
    # At normal incidence, GGX reflects the irradiance ÷ 4πα², and α is the square of the roughness.
    highlight = 0.5 / (4 * np.pi) / (4 * np.pi * 0.3**4)
    scene.cubelight_check.resolution = 16
    set_world(0)
    tree = scene.world.node_tree
    height = add_node(tree, "TexCoord")["Generated"].xyz()[2]
    set_input(tree.nodes["Background"].inputs["Color"], height * 0.15 + 0.4)
    add_sun(np.pi * np.sqrt(2), direction=(0, 1, 1)).cubelight_lightmap.mobility = "STATIONARY"
    add_sun(np.pi * np.sqrt(2) / 4, direction=(0, -1, 1))
    run_bake(view="baked")
    add_overhead_camera(20, 50)
    # EEVEE's shadow maps are as coarse as its pixels, and must resolve the boxes.
    size, samples = (5, 256) if renderer == "cycles" else (45, 1)
    actual = render_colors((5 * size, size), samples, renderer)[size // 2, size // 2 :: size, 0]
    zenith = 0.55 if renderer == "cycles" or HAS_WORLD_RAY_TYPES else 0.5  # Else the reflection is blurred.
    assert actual == pytest.approx([0.875, 0.875, zenith, 0, highlight], abs=0.04)
    assert "user decrement error" not in "".join(capfd.readouterr())


def test_culled_back_face_does_not_show_light_of_its_front(scene):
    material = create_diffuse_material(0.5)
    material.use_backface_culling = True
    add_floor("Roof", 1, 8, material, location=(0, 0, 2))
    add_floor("Floor", 8, 8, create_diffuse_material(0))
    add_sun()
    run_bake(view="baked")
    add_camera((0, 0, 1), (0, 0, 2))
    assert render_colors((4, 4), 1).max() < 0.05  # Its front has a radiance of 0.5.


def test_eevee_shows_lit_culled_back_and_counts_linked_world_once(scene, tmp_path):
    """From the left: a black ceiling, the sky through a culled face, and a white sheet lit by the floor."""
    set_world(0.25)
    bpy.data.libraries.write(str(path := tmp_path / "library.blend"), {scene.world})
    with bpy.data.libraries.load(str(path), link=True) as (available, linked):
        linked.worlds = available.worlds
    scene.world = linked.worlds[0]
    (material := create_diffuse_material(0)).use_backface_culling = True
    add_floor(size=400, resolution=8, material=create_diffuse_material(0.5), location=(0, 0, -20))
    add_floor("Ceiling", 4, 8, material, location=(0, 0, 2))
    add_floor("Small ceiling", 1.5, 8, material, location=(4, 0, 2))
    add_floor("Sheet", 2, 8, create_diffuse_material(1), location=(8, 0, 2))
    add_sun(0).cubelight_lightmap.mobility = "MOVABLE"
    run_bake(view="baked", samples=16)
    add_camera((4, 0, 0), type="ORTHO", ortho_scale=12).rotation_euler = (np.pi, 0, 0)
    assert render_colors((15, 5), 1, "eevee")[2, 2::5, 0] == pytest.approx([0, 0.25, 0.125], abs=0.015)


def test_batch_of_materials_keeps_every_principled_lobe(scene):
    """From 32 materials on, they are converted in one batch."""
    variants = [
        {"Emission Color": (1, 0, 0), "Emission Strength": 0.5},
        {"Transmission Weight": 0.7, "Metallic": 0.2},
        {"Alpha": 0.5, "Coat Weight": 1.0},
        {"Metallic": 1.0},
    ]
    for x in range(MIN_BATCH_SIZE):
        add_floor(f"Tile {x}", 1, 4, create_principled_material(0.5, **variants[x % 4]), location=(x, 0, 0))
    set_world(1)
    add_overhead_camera(1.5, 4)
    expected = render_colors((20, 5), 64)[2, 2::5]
    run_bake(view="baked", samples=4)
    assert render_colors((20, 5), 64)[2, 2::5] == pytest.approx(expected, rel=0.05)
