"""Glass, cut-outs, real light levels, collision meshes and LODs bake as a game engine expects."""

import bpy
import numpy as np
import pytest

from cubelight.shaders.graph.builder import add_node, set_input, uses_nodes
from support.levels import add_collection_instance, move_to_collection
from support.lightmaps import add_floor, add_sun, create_uv_grid, run_bake
from support.scenes import add_light, add_primitive, create_diffuse_material, set_world


def create_material(shader_type, inputs):
    material = create_diffuse_material(0)
    tree = material.node_tree
    set_input(tree.get_output_node("ALL").inputs[0], add_node(tree, shader_type, inputs)[0])
    return material


def add_cube(material, name="Cube", **values):
    cube = add_primitive("cube", material, **values)
    cube.name, cube.cubelight_lightmap.resolution = name, 16
    return cube


@pytest.mark.parametrize(
    ("shader_type", "inputs"),
    [
        ("BsdfPrincipled", {"Base Color": 1.0, "Transmission Weight": 1.0, "Roughness": 0.0, "IOR": 1.5}),
        ("BsdfGlass", {"Color": 1.0, "Roughness": 0.0, "IOR": 1.5}),
    ],
)
def test_sun_passes_through_a_glass_pane_with_fresnel_loss(scene, shader_type, inputs):
    add_floor(size=1, material=create_diffuse_material(0))
    add_cube(create_material(shader_type, inputs), location=(0, 0, 2), scale=(2, 2, 0.005))
    add_sun()
    assert run_bake().sample("Floor", create_uv_grid(5)) == pytest.approx(0.96**2, abs=0.015)


def test_sky_is_counted_once_through_glass(scene):
    add_floor(size=1, material=create_diffuse_material(0))
    glass = create_material("BsdfGlass", {"Color": 1.0, "Roughness": 0.0, "IOR": 1.5})
    add_cube(glass, location=(0, 0, 2), scale=(50, 50, 0.005))
    set_world(1)
    outside = np.sqrt(np.linspace(0, 1, 10_000))  # Cosines of cosine-weighted directions.
    inside = np.sqrt(1 - (1 - outside**2) / 1.5**2)
    amplitudes = [(a - 1.5 * b) / (a + 1.5 * b) for a, b in ((outside, inside), (inside, outside))]
    expected = np.mean((1 - np.mean(np.square(amplitudes), axis=0)) ** 2)
    assert run_bake(samples=16).sample("Floor", create_uv_grid(5)).mean() == pytest.approx(
        expected, abs=0.015
    )


def test_sun_passes_through_many_cut_out_layers(scene):
    add_floor(size=1)
    layer = add_floor(
        "Layers", 2, material=create_material("BsdfTransparent", {"Color": 1.0}), location=(0, 0, 1)
    )
    layer.cubelight_lightmap.cast_only = True
    array = layer.modifiers.new("Array", "ARRAY")
    array.count, array.use_relative_offset, array.use_constant_offset = 40, False, True
    array.constant_offset_displace = (0, 0, 0.05)
    add_sun()
    assert run_bake().sample("Floor") == pytest.approx(1, abs=0.01)


@pytest.mark.parametrize("source", ["sun", "sky"])
def test_bounce_is_linear_at_real_light_levels(scene, source):
    add_floor(size=1000, material=create_diffuse_material(0.5))
    add_floor(
        "Underside",
        0.05,
        material=create_diffuse_material(0),
        location=(0, 0, 2),
        rotation_euler=(np.pi, 0, 0),
    )
    add_sun(np.pi * 500) if source == "sun" else set_world(500)
    assert run_bake(samples=32).sample("Underside", create_uv_grid()).mean() == pytest.approx(250, rel=0.02)


@pytest.mark.parametrize("source", ["sun", "sky"])
def test_strong_daylight_does_not_add_noise_in_a_closed_room(scene, source):
    add_floor(size=3)
    add_cube(create_diffuse_material(0), size=4, location=(0, 0, 1.5)).data.flip_normals()
    add_light("POINT", 15, location=(0.5, 0.5, 2)).data.shadow_soft_size = 0.05
    scene.cycles.max_bounces = 0
    expected = run_bake(samples=64).sample("Floor", create_uv_grid())
    if source == "sun":
        add_sun(150, direction=(1, 0.6, 1.5))
    else:
        set_world(1)
        tree = scene.world.node_tree
        set_input(tree.nodes["Background"].inputs["Color"], add_node(tree, "TexSky")[0])
    assert run_bake(samples=64).sample("Floor", create_uv_grid()) == pytest.approx(expected, rel=0.15)


@pytest.mark.parametrize("name", ["UCX_Floor_00", "Floor-colonly"])
def test_collision_mesh_neither_casts_nor_receives(scene, name):
    add_floor(size=1)
    add_cube(create_diffuse_material(0.5), name)
    add_sun()
    lightmaps = run_bake()
    assert list(lightmaps.instances) == ["Floor"]
    assert lightmaps.sample("Floor", create_uv_grid(5)) == pytest.approx(1, abs=0.005)


def test_cast_only_object_casts_without_a_lightmap(scene):
    add_floor(size=1, material=create_diffuse_material(0))
    add_floor(
        "Roof", 2, material=create_diffuse_material(0), location=(0, 0, 1)
    ).cubelight_lightmap.cast_only = True
    add_sun()
    lightmaps = run_bake()
    assert list(lightmaps.instances) == ["Floor"]
    assert lightmaps.sample("Floor").max() == 0


def test_each_lod_is_lit_alone_and_only_lod0_shadows_the_level(scene):
    add_floor(material=create_diffuse_material(0), resolution=32)
    add_floor("Roof_LOD0", 1, material=create_diffuse_material(0), location=(0, 0, 1.1))
    add_floor("Roof_LOD1", 2, material=create_diffuse_material(0), location=(0, 0, 1))
    add_floor("Roof_LOD2", 3, material=create_diffuse_material(0), location=(0, 0, 1.2))
    add_sun()
    lightmaps = run_bake()
    assert [lightmaps.sample(f"Roof_LOD{level}")[0] for level in range(3)] == pytest.approx(
        [1] * 3, abs=0.005
    )
    assert lightmaps.sample("Floor", [(0.5, 0.5), (0.7, 0.5)])[:, 0] == pytest.approx([0, 1], abs=0.005)


@pytest.mark.parametrize("pair_count", [1, 5])
def test_lod_is_lit_among_lod0_of_other_groups(scene, pair_count):
    black = create_diffuse_material(0)
    for index, level in np.ndindex(pair_count, 2):
        # The coarse roof is over the other side of the table.
        add_floor(f"Roof{index}_LOD{level}", 2, 8, black, location=(50 * index + 2 * level - 1, 0, 1))
        add_floor(f"Table{index}_LOD{level}", 2, 8, black, location=(50 * index, 0, 0))
    add_sun()
    lightmaps = run_bake()
    for index, level in np.ndindex(pair_count, 2):
        light = lightmaps.sample(f"Table{index}_LOD{level}", [(0.2, 0.5), (0.8, 0.5)])[:, 0]
        assert light == pytest.approx([0, 1], abs=0.005)
    coarse_roofs_and_tables = (
        entry for entry in lightmaps.index["instances"] if entry["name"].endswith("LOD1")
    )
    assert len({entry["atlas"] for entry in coarse_roofs_and_tables}) == 1


def test_movable_object_of_a_background_scene_casts_nothing(scene):
    add_floor(size=1)
    airship = add_cube(create_diffuse_material(0.5), location=(0, 0, 3))
    airship.cubelight_lightmap.mobility = "MOVABLE"
    scene.background_set = bpy.data.scenes.new("Background")
    scene.background_set.collection.objects.link(airship)
    scene.collection.objects.unlink(airship)
    add_sun()
    assert run_bake().sample("Floor") == pytest.approx(1, abs=0.005)


def test_bounce_of_a_small_bright_patch_is_not_clamped_under_a_dim_sky(scene):
    add_floor(size=0.5, material=create_diffuse_material(0))
    add_floor(
        "Ceiling", 2, material=create_diffuse_material(1), location=(0, 0, 2), rotation_euler=(np.pi, 0, 0)
    )
    bpy.data.objects["Ceiling"].cubelight_lightmap.cast_only = True
    add_light("SPOT", 500, location=(0, 0, 1), target=(0, 0.001, 2)).data.spot_size = 1.2
    expected = run_bake(samples=32).sample("Floor", create_uv_grid()).mean()
    set_world(0.002)
    assert expected > 0.1
    assert run_bake(samples=32).sample("Floor", create_uv_grid()).mean() == pytest.approx(expected, rel=0.05)


def test_chrome_in_strong_sunlight_causes_no_fireflies(scene):
    add_floor(material=create_diffuse_material(0), resolution=32)
    chrome = create_material("BsdfPrincipled", {"Base Color": 1.0, "Metallic": 1.0, "Roughness": 0.0})
    add_primitive("uv_sphere", chrome, location=(0, 0, 1.2)).cubelight_lightmap.cast_only = True
    scene.cycles.blur_glossy = 0
    add_sun(np.pi * 100).data.angle = 0.01
    assert run_bake(samples=32).sample("Floor", create_uv_grid(65)).max() < 150


@pytest.mark.parametrize("variant", ["driven strength", "nodes off"])
def test_sun_keeps_its_strength_beside_a_lamp(scene, variant):
    add_floor(size=1)
    add_light("POINT", 1, location=(0, 0, 5))
    light = add_sun(np.pi * 10).data
    light.use_nodes = True
    strength = light.node_tree.nodes["Emission"].inputs["Strength"]
    if variant == "driven strength":
        strength.driver_add("default_value").driver.expression = "1"
    else:
        light.use_nodes = False
        strength.default_value = 1 if uses_nodes(light) else 5
    assert run_bake(samples=32).sample("Floor", create_uv_grid()).mean() == pytest.approx(10, rel=0.02)


def test_muted_transmission_link_leaves_a_roof_opaque(scene):
    roof = create_material("BsdfPrincipled", {"Base Color": 0.5})
    tree = roof.node_tree
    bsdf = tree.get_output_node("ALL").inputs[0].links[0].from_node
    tree.links.new(add_node(tree, "Value")[0].output, bsdf.inputs["Transmission Weight"]).is_muted = True
    bsdf.inputs["Transmission Weight"].links[0].from_socket.default_value = 1
    add_floor(size=1, material=create_diffuse_material(0))
    add_floor("Roof", material=roof, location=(0, 0, 1))
    add_sun()
    assert run_bake().sample("Floor").max() == 0


def test_movable_instancer_inside_an_instanced_collection_casts_nothing(scene):
    add_floor(size=1)
    door = add_collection_instance(
        "Door", move_to_collection(add_cube(create_diffuse_material(0.5), location=(0, 0, 3)))
    )
    door.cubelight_lightmap.mobility = "MOVABLE"
    add_collection_instance("Room", move_to_collection(door))
    add_sun()
    assert run_bake().sample("Floor") == pytest.approx(1, abs=0.005)
