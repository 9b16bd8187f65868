"""A small light in an emission texture is sampled like a lamp, and gives the light that a render shows."""

import bpy
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cubelight.addon.blender.color_management import compute_luminance
from cubelight.addon.fog.fog import add_fog
from cubelight.addon.geometry.mesh import compute_signed_areas
from cubelight.addon.jobs import run
from cubelight.addon.lightmap.emitters.analysis import find_textured_emitters
from cubelight.addon.lightmap.emitters.patches import subdivide_emissive_triangles
from cubelight.addon.lightmap.emitters.textures import EmissionSampler
from cubelight.addon.lightmap.volume_bake import bake_light_volumes
from cubelight.addon.scene.traversal import read_scene_geometry
from cubelight.shaders.graph.builder import add_node, get_or_create_node_tree, set_input
from support.levels import SQUARE, add_collection_instance, link_object, move_to_collection
from support.lightmaps import add_floor, create_bake_job, create_uv_grid, run_bake
from support.scenes import add_camera, add_primitive, create_diffuse_material, render_image, set_world
from support.snapshot import create_snapshot

SIZE, HEIGHT, STRENGTH, IMAGE_SIZE = 8, 2, 100, 128
#: The lit texels: columns, then rows.
LIT_COLUMNS, LIT_ROWS = slice(72, 80), slice(60, 68)
LIT_COLOR = np.array([1.0, 0.0, 1.0])
UVS = create_uv_grid(24) * 0.5 + 0.25


def create_image(pixels, **arguments):
    image = bpy.data.images.new("Emission", *pixels.shape[1::-1], alpha=True, **arguments)
    image.pixels.foreach_set(pixels.astype(np.float32).ravel())
    image.pack()
    return image


def create_panel_material():
    """Return a black material that emits `LIT_COLOR` from 1/256 of its texture, its BSDF and its texture."""
    pixels = np.zeros((IMAGE_SIZE, IMAGE_SIZE, 4))
    pixels[..., 3], pixels[LIT_ROWS, LIT_COLUMNS, :3] = 1, LIT_COLOR
    material = bpy.data.materials.new("Panel")
    tree = get_or_create_node_tree(material)
    bsdf, texture = (
        tree.nodes["Principled BSDF"],
        add_node(tree, "TexImage", image=create_image(pixels), interpolation="Closest"),
    )
    values = {"Base Color": 0, "Specular IOR Level": 0, "Emission Strength": STRENGTH}
    for name, value in (values | {"Emission Color": texture["Color"]}).items():
        set_input(bsdf.inputs[name], value)
    return material, bsdf, texture


def add_level(material):
    """Add a floor, and return a ceiling that faces it."""
    set_world(0)
    add_floor(size=SIZE, resolution=64, material=create_diffuse_material(0))
    ceiling = add_floor("Ceiling", SIZE, material=material, location=(0, 0, HEIGHT))
    ceiling.data.flip_normals()
    return ceiling


def compute_expected_light():
    """Sum the lit texels as small Lambertian sources."""
    centers = ((np.mgrid[LIT_COLUMNS, LIT_ROWS].reshape(2, -1).T + 0.5) / IMAGE_SIZE - 0.5) * SIZE
    squared_distances = np.square((UVS[..., None, :] - 0.5) * SIZE - centers).sum(axis=-1) + HEIGHT**2
    factors = (HEIGHT**2 / squared_distances**2).sum(axis=-1) * (SIZE / IMAGE_SIZE) ** 2 / np.pi
    return STRENGTH * factors[..., None] * LIT_COLOR


def find_emitters(scene):
    view_layer = bpy.context.view_layer
    return run(find_textured_emitters(scene, view_layer, read_scene_geometry(scene, view_layer)))


def add_geometry_nodes(obj, create_geometry):
    tree = bpy.data.node_groups.new("Nodes", "GeometryNodeTree")
    for direction in ("INPUT", "OUTPUT"):
        tree.interface.new_socket("Geometry", in_out=direction, socket_type="NodeSocketGeometry")
    geometry = create_geometry(tree, tree.nodes.new("NodeGroupInput").outputs[0])
    tree.links.new(geometry, tree.nodes.new("NodeGroupOutput").inputs[0])
    obj.modifiers.new("Nodes", "NODES").node_group = tree


def use_defaults(*_):
    """Leave the level as `add_level` builds it."""


def use_back_face(ceiling, *_):
    ceiling.data.flip_normals()


def use_mirrored_instance(ceiling, *_):
    ceiling.location.z = 0
    add_collection_instance(
        "Instance", move_to_collection(ceiling), location=(0, 0, HEIGHT), scale=(1, -1, 1)
    )


def use_modifiers(ceiling, *_):
    ceiling.location.z += 1
    displace = ceiling.modifiers.new("Displace", "DISPLACE")
    displace.direction, displace.mid_level = "Z", 2
    add_geometry_nodes(ceiling, lambda _, geometry: geometry)


def use_object_material(ceiling, *_):
    slot, material = ceiling.material_slots[0], ceiling.active_material
    ceiling.data.materials[0] = create_diffuse_material(0)
    slot.link, slot.material = "OBJECT", material
    link_object("Duplicate", ceiling.data, location=(0, 0, HEIGHT + 1))


def use_mapped_uv_map(ceiling, bsdf, texture):
    uvs = np.array([corner.vector for corner in ceiling.data.uv_layers[0].uv])
    ceiling.data.uv_layers.new(name="Glow").uv.foreach_set("vector", (uvs / 2 + 3).ravel())
    ceiling.data.uv_layers[0].uv.foreach_set("vector", np.zeros(8))
    uv_map = add_node(bsdf.id_data, "UVMap", uv_map="Glow")[0]
    set_input(texture.node.inputs[0], add_node(bsdf.id_data, "Mapping", {0: uv_map, "Scale": 2})[0])


def use_strength_mask(_, bsdf, texture):
    red = add_node(bsdf.id_data, "SeparateColor", {0: texture["Color"]})[0]
    bsdf.id_data.links.remove(bsdf.inputs["Emission Color"].links[0])
    set_input(bsdf.inputs["Emission Color"], LIT_COLOR)
    set_input(bsdf.inputs["Emission Strength"], red * STRENGTH)


def use_color_as_strength(_, bsdf, texture):
    set_input(bsdf.inputs["Emission Strength"], texture["Color"])
    luminance = compute_luminance(LIT_COLOR)
    set_input(bsdf.inputs["Emission Color"], texture["Color"] * float(STRENGTH / luminance))


def use_muted_strength(_, bsdf, __):
    value = add_node(bsdf.id_data, "Value")
    set_input(bsdf.inputs["Emission Strength"], value[0])
    value.node.mute = True


def use_fog(*_):
    add_fog(bpy.context.scene)


VARIANTS = [
    use_defaults,
    use_back_face,
    use_mirrored_instance,
    use_modifiers,
    use_object_material,
    use_mapped_uv_map,
    use_strength_mask,
    use_color_as_strength,
    use_muted_strength,
    use_fog,
]


@pytest.mark.parametrize("apply_variant", VARIANTS)
def test_small_light_in_a_texture_has_little_noise(scene, apply_variant):
    material, *nodes = create_panel_material()
    apply_variant(add_level(material), *nodes)
    actual, expected = run_bake(samples=8).sample("Floor", UVS), compute_expected_light()
    assert actual.mean(axis=(0, 1)) == pytest.approx(expected.mean(axis=(0, 1)), rel=0.02, abs=1e-6)
    # If the whole ceiling is sampled, nearly all texels are black.
    assert np.abs(actual - expected).mean() < 0.12 * expected.mean()


@pytest.mark.parametrize("apply_variant", VARIANTS)
@pytest.mark.parametrize("is_volume_bake", [False, True])
def test_cancel_restores_the_mesh_and_its_materials(scene, tmp_path, apply_variant, is_volume_bake):
    material, *nodes = create_panel_material()
    apply_variant(ceiling := add_level(material), *nodes)
    scene.cubelight_light_volumes.light_volumes = is_volume_bake
    bpy.context.view_layer.update()
    mesh, snapshot = ceiling.data, create_snapshot()
    job = bake_light_volumes(scene, bpy.context.view_layer) if is_volume_bake else create_bake_job(tmp_path)
    next(step for step in job if step.task)
    assert ceiling.data != mesh
    job.close()
    bpy.context.view_layer.update()
    assert create_snapshot() == snapshot


def test_replaced_mesh_bounces_light_with_its_vertex_colors(scene):
    material, bsdf, _ = create_panel_material()
    ceiling = add_level(material)
    colors = ceiling.data.color_attributes.new("Tint", "BYTE_COLOR", "POINT")
    colors.data.foreach_set("color", [0, 1, 0, 1] * 4)
    ceiling.data.color_attributes.default_color_name = "Tint"
    set_input(bsdf.inputs["Base Color"], add_node(bsdf.id_data, "VertexColor")["Color"])
    set_input(bsdf.inputs["Emission Strength"], 1)
    bpy.data.objects["Floor"].data.materials[0] = create_diffuse_material(1)
    set_world(1)
    assert find_emitters(scene)[0].mesh.replaceable_objects == {ceiling}
    actual = run_bake(samples=16).sample("Floor", UVS).mean(axis=(0, 1))
    material.cycles.emission_sampling = "NONE"
    assert not find_emitters(scene)
    assert actual == pytest.approx(run_bake(samples=16).sample("Floor", UVS).mean(axis=(0, 1)), rel=0.03)
    assert actual[1] > 1.3 * actual[0]


def add_instancing_nodes(ceiling, *_):
    def join_instance(tree, geometry):
        instance, join = map(tree.nodes.new, ("GeometryNodeGeometryToInstance", "GeometryNodeJoinGeometry"))
        tree.links.new(tree.nodes.new("GeometryNodeMeshCube").outputs[0], instance.inputs[0])
        for output in (geometry, instance.outputs[0]):
            tree.links.new(output, join.inputs[0])
        return join.outputs[0]

    add_geometry_nodes(ceiling, join_instance)


def add_boolean_user(ceiling, *_):
    add_primitive("cube").modifiers.new("Boolean", "BOOLEAN").object = ceiling


def add_vertex_child(ceiling, *_):
    link_object("Child", parent=ceiling, parent_type="VERTEX")


def add_multires(ceiling, *_):
    ceiling.modifiers.new("Multires", "MULTIRES")


def add_driven_modifier(ceiling, *_):
    ceiling.modifiers.new("Displace", "DISPLACE").driver_add("show_render").driver.expression = "1"


def add_volume(_, bsdf, __):
    tree = bsdf.id_data
    set_input(tree.get_output_node("CYCLES").inputs["Volume"], add_node(tree, "VolumeAbsorption")[0])


def add_object_attribute(_, bsdf, __):
    set_input(bsdf.inputs["Roughness"], add_node(bsdf.id_data, "Attribute", attribute_type="OBJECT")[0])


def add_procedural_color(_, bsdf, __):
    set_input(bsdf.inputs["Base Color"], add_node(bsdf.id_data, "TexChecker")[0])


@pytest.mark.parametrize(
    "add_dependency",
    [
        add_instancing_nodes,
        add_boolean_user,
        add_vertex_child,
        add_multires,
        add_driven_modifier,
        add_volume,
        add_object_attribute,
        add_procedural_color,
    ],
)
def test_mesh_that_other_data_depends_on_is_not_replaced(scene, add_dependency):
    material, *nodes = create_panel_material()
    ceiling = add_level(material)
    assert find_emitters(scene)[0].mesh.replaceable_objects == {ceiling}
    add_dependency(ceiling, *nodes)
    assert [emitter.mesh.replaceable_objects for emitter in find_emitters(scene)] == [set()]


def test_lines_of_one_pixel_in_a_large_image_are_found(scene):
    material, _, texture = create_panel_material()
    pixels = np.zeros((16, 4096, 4))
    pixels[..., 3] = pixels[:, 1::64] = 1
    texture.node.image = create_image(pixels)
    add_level(material)
    (emitter,) = find_emitters(scene)
    areas = np.abs(compute_signed_areas(emitter.compute_positions()[..., :2])) / SIZE**2
    assert areas @ emitter.patches.radiances[:, 0] == pytest.approx(STRENGTH / 64, rel=0.1)


def test_meshes_of_one_material_each_get_their_own_patches(scene):
    material = create_panel_material()[0]
    for index in range(3):
        panel = add_floor(f"Panel {index}", 1 + index, material=material, location=(0, 0, index))
        panel.data.uv_layers[0].uv.foreach_set("vector", (SQUARE * (index != 1)).ravel())
    powers = [
        compute_signed_areas(emitter.compute_positions()[..., :2]) @ emitter.patches.radiances[:, 0]
        for emitter in find_emitters(scene)
    ]
    assert powers == pytest.approx(np.array([1, 0, 9]) * STRENGTH / 256, rel=0.05)


@pytest.mark.parametrize("is_flipped", [False, True])
def test_back_is_hidden_only_if_it_lights_nothing(scene, is_flipped):
    ceiling = add_level(create_panel_material()[0])
    if is_flipped:
        use_back_face(ceiling)
    (emitter,) = find_emitters(scene)
    assert set(emitter.has_hidden_back[emitter.patches.rms_radiances > 0]) == {not is_flipped}


@pytest.mark.parametrize("extension", ["REPEAT", "EXTEND", "CLIP", "MIRROR"])
@pytest.mark.parametrize("is_float", [False, True])
def test_sampler_matches_the_emission_that_cycles_renders(scene, extension, is_float):
    material, bsdf, texture = create_panel_material()
    tree, pixels = bsdf.id_data, np.random.default_rng(0).random((3, 5, 4))
    pixels[..., 3] = 1
    texture.node.image = create_image(pixels, float_buffer=is_float)
    texture.node.extension = extension
    inputs = {
        0: add_node(tree, "TexCoord")["UV"],
        "Location": (-0.4, -1, 0),
        "Rotation": (0, 0, 0.5),
        "Scale": 2,
    }
    set_input(texture.node.inputs[0], add_node(tree, "Mapping", inputs)[0])
    inputs = {0: 0.7, 6: texture["Color"], 7: (0.2, 0.5, 0.9)}
    tint = add_node(tree, "Mix", inputs, data_type="RGBA", blend_type="MULTIPLY")[2]
    set_input(bsdf.inputs["Emission Color"], tint)
    add_floor(size=2, material=material)
    add_camera((0, 0, 5), type="ORTHO", ortho_scale=2).rotation_euler = (0, 0, 0)
    expected = render_image(size=(32, 32), samples=1)[::-1, :, :3].reshape(-1, 3)
    uvs = (create_uv_grid(32).reshape(-1, 2) * 31 + 0.5) / 32
    actual = EmissionSampler(material).sample_radiance(lambda _: uvs)
    assert np.isclose(actual, expected, rtol=0.02, atol=0.01).all(axis=1).mean() > 0.98


@pytest.mark.parametrize("node_type", ["LightPath", "TexNoise", "VertexColor", "TexImage"])
def test_sampler_refuses_emission_that_it_cannot_evaluate(scene, node_type):
    material, bsdf, _ = create_panel_material()
    assert EmissionSampler(material).is_supported
    set_input(bsdf.inputs["Emission Strength"], add_node(bsdf.id_data, node_type)[0])
    assert not EmissionSampler(material).is_supported


@given(st.floats(0.1, 0.9), st.floats(0.1, 0.9), st.floats(0.03, 0.1))
def test_patches_cover_their_triangles_and_enclose_a_disc_tightly(x, y, radius):
    corners = SQUARE[[[0, 1, 2], [0, 2, 3]]].astype(np.float32)

    def sample_disc(triangles, weights):
        points = np.einsum("nc,nck->nk", weights, corners[triangles])
        return (
            (np.linalg.norm(points - (x, y), axis=1) < radius)[:, None].repeat(3, axis=1).astype(np.float32)
        )

    positions = np.pad(corners, ((0, 0), (0, 0), (0, 1)))
    patches = subdivide_emissive_triangles(positions, np.full(2, 1024.0**2 / 2), sample_disc)
    areas, disc_area = compute_signed_areas(patches.weights @ corners[patches.triangles]), np.pi * radius**2
    assert areas.min() > 0
    assert np.bincount(patches.triangles, areas) == pytest.approx([0.5, 0.5])
    assert areas @ patches.radiances[:, 0] == pytest.approx(disc_area, rel=0.1)
    # This sum bounds the noise of light sampling. The whole square has at least 5.6 times the disc's area.
    assert areas @ patches.rms_radiances < 2 * disc_area
