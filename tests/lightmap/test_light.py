"""Baked light against analytic values."""

import bpy
import numpy as np
import pytest

from cubelight.addon.lightmap.staleness import find_changes
from cubelight.shaders.graph.builder import add_node, lerp, set_input
from support.levels import add_collection_instance, add_tiles, link_object, move_to_collection
from support.lightmaps import add_floor, add_sun, create_uv_grid, needs_denoiser, run_bake
from support.scenes import (
    add_camera,
    add_light,
    add_primitive,
    create_diffuse_material,
    create_emission_material,
    render_image,
    set_world,
)


@pytest.mark.parametrize("denoise", [False, pytest.param(True, marks=needs_denoiser)])
def test_white_furnace_bakes_to_one(scene, denoise):
    set_world(1)
    scene.cycles.max_bounces = scene.cycles.diffuse_bounces = 32
    scene.cubelight_check.resolution = 24
    add_floor(material=create_diffuse_material(1))
    add_primitive("cube", create_diffuse_material(1), size=1, location=(1, 0, 0.9))
    add_primitive(
        "uv_sphere", create_diffuse_material(1), location=(-1, 0, 1.3), segments=12, ring_count=8
    ).data.shade_smooth()
    (atlas,) = run_bake(samples=64, denoise=denoise).atlases
    assert atlas.mean() == pytest.approx(1, abs=0.01)
    assert np.percentile(np.abs(atlas - 1), 99) < 0.05
    assert np.abs(atlas - 1).max() < (0.1 if denoise else 0.15)


@pytest.mark.parametrize(("scale", "distance"), [(1, 0), (1e-3, 0), (500, 0), (1, 3000)])
def test_sun_follows_cosine_law_at_any_scale(scene, scale, distance):
    add_floor(size=scale, rotation_euler=(0.7, 0, 0.3), location=(distance,) * 3)
    add_sun(2.0)
    assert run_bake().sample("Floor", create_uv_grid()) == pytest.approx(2 * np.cos(0.7) / np.pi, rel=0.005)


def test_point_light_follows_inverse_square_law(scene):
    add_floor(resolution=64)
    add_light("POINT", 100, location=(0, 0, 2)).data.shadow_soft_size = 0
    uvs = create_uv_grid(9) * 0.9 + 0.05
    distances = np.sqrt((((uvs - 0.5) * 4) ** 2).sum(axis=-1) + 4)
    expected = 100 / (4 * np.pi**2) * 2 / distances**3
    assert run_bake().sample("Floor", uvs)[..., 0] == pytest.approx(expected, rel=0.015)


def test_bake_handles_metal_negative_scale_and_custom_normals(scene):
    metal = create_diffuse_material(1)
    chrome = add_node(metal.node_tree, "BsdfPrincipled", {"Metallic": 1.0, "Roughness": 0.0})
    set_input(metal.node_tree.get_output_node("ALL").inputs[0], chrome[0])
    add_floor("Metal", 1, material=metal)
    add_floor("Mirrored", 1, location=(2, 0, 0), scale=(-1, 2, 1))
    add_floor("Upside down", 1, location=(4, 0, 0), scale=(1, 1, -1))
    add_floor("Bent", 1, location=(6, 0, 0)).data.normals_split_custom_set([(0.6, 0, 0.8)] * 4)
    add_sun()
    lightmaps = run_bake()
    light = [lightmaps.sample(name)[0] for name in ("Metal", "Mirrored", "Upside down", "Bent")]
    assert light == pytest.approx([1, 1, 0, 0.8], abs=0.01)


def test_scaled_smooth_sphere_uses_shading_normals(scene):
    sphere = add_primitive("uv_sphere", create_diffuse_material(0))
    sphere.scale = (-1, 1, 0.6)
    sphere.data.shade_smooth()
    add_sun()
    light, normals = run_bake().sample_faces(sphere)
    is_upward = normals[:, 2] > 0.3
    assert light[is_upward, 0] == pytest.approx(normals[is_upward, 2], abs=0.04)
    assert light[normals[:, 2] < -0.5].max() < 0.01


def test_bake_uses_render_levels_and_keeps_modifiers(scene):
    block = add_primitive("cube", create_diffuse_material(0), location=(0, 0, 3))
    block.modifiers.new("Array", "ARRAY").relative_offset_displace = (2, 0, 0)
    smooth = add_primitive("cube", create_diffuse_material(0), location=(0, 5, 0))
    subdivision = smooth.modifiers.new("Smooth", "SUBSURF")
    subdivision.levels, subdivision.render_levels = 0, 2
    set_world(1)
    lightmaps = run_bake(samples=32)
    assert "ARRAY" in [modifier.type for modifier in block.modifiers]
    assert len(block.data.polygons) == len(smooth.data.polygons) == 6
    light, normals = lightmaps.sample_faces(block)
    assert light[normals[:, 2] > 0.9] == pytest.approx(1, abs=0.1)
    assert lightmaps.sample_faces(smooth)[0].min() > 0.6


def test_linked_duplicates_and_instances_get_separate_lightmaps(scene):
    lit = add_floor("Lit", 1)
    link_object("Shaded", lit.data, location=(3, 0, 0))
    collection = move_to_collection(add_floor("Tile", 1))
    add_collection_instance("Open", collection, location=(0, 3, 0))
    add_collection_instance("Covered", collection, location=(3, 3, 0))
    add_floor("Roof", 1, material=create_diffuse_material(0), location=(3, 1.5, 1), scale=(2, 6, 1))
    add_sun()
    lightmaps = run_bake()
    light = [lightmaps.sample(name)[0] for name in ("Lit", "Shaded", "Open / Tile", "Covered / Tile")]
    assert light == pytest.approx([1, 0, 1, 0], abs=0.01)
    assert bpy.data.objects["Shaded"].data == lit.data


def test_bake_excludes_movable_objects_and_lights(scene):
    add_floor()
    add_primitive("cube", size=1, location=(-1, 0, 1)).cubelight_lightmap.mobility = "MOVABLE"
    animated_cube = add_primitive("cube", create_emission_material((5, 0, 0)), size=1, location=(1, 0, 1))
    animated_cube.keyframe_insert("location")
    animated_cube.keyframe_insert("hide_render")
    add_sun()
    add_light("POINT", 500).cubelight_lightmap.mobility = "MOVABLE"
    lightmaps = run_bake()
    assert list(lightmaps.instances) == ["Floor"]
    assert lightmaps.sample("Floor", create_uv_grid()) == pytest.approx(1, abs=0.005)


def test_alpha_cutout_casts_masked_shadow(scene):
    leaf = create_diffuse_material(0)
    tree = leaf.node_tree
    solid = add_node(tree, "NewGeometry")["Position"].xyz()[0] > 0.0
    shader = lerp(
        add_node(tree, "BsdfTransparent")[0], add_node(tree, "BsdfDiffuse", {"Color": 0.0})[0], solid
    )
    set_input(tree.get_output_node("ALL").inputs[0], shader)
    add_floor()
    add_floor("Leaf", 6, material=leaf, location=(0, 0, 0.01))
    add_sun()
    assert run_bake().sample("Floor", [(0.3, 0.5), (0.7, 0.5)])[:, 0] == pytest.approx([1, 0], abs=0.01)


def test_emission_is_not_double_counted(scene):
    add_floor(size=1, material=create_diffuse_material(0))
    add_floor(
        "Glow",
        400,
        material=create_emission_material((2, 1, 0.5)),
        location=(0, 0, 1),
        rotation_euler=(np.pi, 0, 0),
    )
    assert run_bake(samples=32).sample("Floor", create_uv_grid()).mean(axis=(0, 1)) == pytest.approx(
        (2, 1, 0.5), rel=0.02
    )


@pytest.mark.parametrize("mode", ["full", "indirect"])
def test_bounce_color_uses_object_coordinates(scene, mode):
    material = create_diffuse_material(0)
    tree = material.node_tree
    color = lerp((0, 0, 0.8), (0.8, 0, 0), add_node(tree, "TexCoord")["Object"].xyz()[0] > 0.0)
    set_input(tree.get_output_node("ALL").inputs[0], add_node(tree, "BsdfDiffuse", {"Color": color})[0])
    add_floor(size=1000, material=material, location=(200, 0, 0))
    add_floor(
        "Underside",
        0.05,
        material=create_diffuse_material(0),
        location=(0, 0, 2),
        rotation_euler=(np.pi, 0, 0),
    )
    add_sun()
    lightmaps = run_bake(mode=mode)
    assert lightmaps.sample("Underside", create_uv_grid()).mean(axis=(0, 1)) == pytest.approx(
        (0, 0, 0.8), abs=0.02
    )
    assert lightmaps.sample("Floor", (0.8, 0.5)) == pytest.approx(float(mode == "full"), abs=0.01)


@pytest.mark.parametrize("meters_per_unit", [1, 0.01])
def test_ao_distance_is_in_meters(scene, meters_per_unit):
    scene.unit_settings.scale_length = meters_per_unit
    add_floor(size=1 / meters_per_unit)
    add_floor(
        "Ceiling", 50 / meters_per_unit, location=(0, 0, 1 / meters_per_unit), rotation_euler=(np.pi, 0, 0)
    )
    # A ray is unoccluded if height / cosine > distance, which holds for (height / distance)² of the rays.
    assert run_bake(mode="ao", ao_distance=2.0).sample("Floor", create_uv_grid()).mean() == pytest.approx(
        0.25, abs=0.01
    )


@pytest.mark.parametrize("sky", ["world", "dome"])
def test_texels_inside_solid_do_not_darken_neighbors(scene, sky):
    add_floor(material=create_diffuse_material(1))
    if sky == "dome":
        add_primitive("cube", create_emission_material(1), size=20).cubelight_lightmap.resolution = 12
    add_primitive(
        "cube", create_diffuse_material(1), size=1.3, location=(0.07, 0.05, 0.6), rotation=(0, 0, 0.4)
    )
    bpy.context.object.cubelight_lightmap.resolution = 12
    set_world(1)
    scene.cycles.max_bounces = scene.cycles.diffuse_bounces = 32
    uvs = create_uv_grid(101)
    local = ((uvs - 0.5) * 4 - (0.07, 0.05)) @ [[np.cos(0.4), -np.sin(0.4)], [np.sin(0.4), np.cos(0.4)]]
    light = run_bake(samples=256).sample("Floor", uvs)[np.abs(local).max(axis=-1) > 0.65]
    assert light == pytest.approx(1, abs=0.15)


@pytest.mark.parametrize("denoise", [False, pytest.param(True, marks=needs_denoiser)])
@pytest.mark.parametrize("thickness", [0.3, 0.12])
def test_closed_room_has_no_light_leaks(scene, denoise, thickness):
    add_floor(resolution=32)
    room = add_primitive("cube", size=2.3, location=(0.03, 0.05, 0.5))
    room.modifiers.new("Walls", "SOLIDIFY").thickness = thickness * np.sqrt(3)
    room.cubelight_lightmap.resolution = 64
    add_sun(30, direction=(1, 0.5, 2))
    set_world(1)
    uvs = create_uv_grid(101)
    inside = np.abs((uvs - 0.5) * 4 - (0.03, 0.05)).max(axis=-1) < 1.15 - thickness
    light = run_bake(samples=32, denoise=denoise).sample("Floor", uvs)
    assert light[inside].max() < 0.002 * light.max()


def test_single_sided_roof_does_not_invalidate_texels(scene):
    add_floor(material=create_diffuse_material(0), resolution=32)
    add_floor("Roof", 2, material=create_diffuse_material(0), location=(0, 0, 0.4))
    add_sun()
    light = run_bake(samples=32).sample("Floor", [(0.2, 0.5), (0.3, 0.5), (0.5, 0.5)])
    assert light[:, 0] == pytest.approx([1, 0, 0], abs=0.01)


def test_subtexel_chart_is_sampled(scene):
    add_tiles(
        boxes=[(0, 0, 1, 0.4), (0, 0.645, 1, 0.01), (0.5, 0.93, 0.02, 0.02)]
    ).cubelight_lightmap.resolution = 16
    add_floor("Roof", 1.5, material=create_diffuse_material(0), location=(0.5, 0.5, 0.1))
    add_sun()
    lightmaps = run_bake()
    assert lightmaps.result.unwrapped_count == 0
    light = lightmaps.sample("Tiles", [(0.5, 0.4), (0.02, 0.65), (0.6, 0.645), (0.51, 0.94)])
    assert light[:, 0] == pytest.approx([0, 1, 1, 1], abs=0.01)


def test_shared_edge_of_adjacent_tiles_is_stitched(scene):
    for name, x in (("Left", -1), ("Right", 1)):
        add_floor(name, 2, 16 if x < 0 else 24, location=(x, 0, 0))
    add_light("POINT", 100, location=(1, 0.4, 1)).data.shadow_soft_size = 0.5
    lightmaps, fractions = run_bake(), np.linspace(0, 1, 50)
    left, right = (
        lightmaps.sample(name, np.stack([fractions * 0 + u, fractions], 1))
        for name, u in (("Left", 1), ("Right", 0))
    )
    assert left == pytest.approx(right, rel=0.02)


def test_smooth_sphere_seams_are_stitched(scene):
    mesh = add_primitive("uv_sphere", segments=16, ring_count=8).data
    mesh.shade_smooth()
    set_world(0.3)
    add_sun(direction=(1, 1, 1))
    lightmaps = run_bake()
    uvs, midpoints_by_edge = mesh.uv_layers[1].uv, {}
    for face in mesh.polygons:
        for corner_a, corner_b in zip(face.loop_indices, np.roll(face.loop_indices, 1), strict=True):
            midpoint = (uvs[corner_a].vector + uvs[int(corner_b)].vector) / 2
            edge_vertices = frozenset(mesh.loops[int(corner)].vertex_index for corner in (corner_a, corner_b))
            midpoints_by_edge.setdefault(edge_vertices, set()).add(midpoint.to_tuple(5))
    seams = lightmaps.sample(
        "Sphere", [list(midpoints) for midpoints in midpoints_by_edge.values() if len(midpoints) == 2]
    )
    assert len(seams) > 8
    assert seams[:, 0] == pytest.approx(seams[:, 1], rel=0.015)


@needs_denoiser
def test_denoising_reduces_error_without_mixing_charts(scene):
    for x, color in enumerate([(40, 0, 0), (0, 0.02, 0), (0, 0, 0)]):
        add_floor(f"Floor {x}", 1, 32, create_diffuse_material(0), location=(20 * x, 0, 0))
        emitter = add_primitive("cube", create_emission_material(color), size=0.6, location=(20 * x, 0, 1))
        shell = add_primitive("cube", create_diffuse_material(0), size=5, location=(20 * x, 0, 0))
        shell.data.flip_normals()
        emitter.cubelight_lightmap.resolution = shell.cubelight_lightmap.resolution = 16
    reference, noisy, denoised = run_bake(samples=128), run_bake(samples=4), run_bake(samples=4, denoise=True)
    assert denoised.sample("Floor 1", create_uv_grid())[..., [0, 2]].max() == 0
    assert denoised.sample("Floor 2", create_uv_grid()).max() == 0
    for name in ("Floor 0", "Floor 1"):
        noisy_error, denoised_error = (
            np.abs(lightmaps.sample(name, create_uv_grid()) - reference.sample(name, create_uv_grid())).mean()
            for lightmaps in (noisy, denoised)
        )
        assert denoised_error < noisy_error / 2


def test_texels_inside_intersecting_solids_do_not_darken_neighbors(scene):
    add_floor(material=create_diffuse_material(1), resolution=32)
    for rotation in (0.3, 0.5):
        add_primitive(
            "cube", create_diffuse_material(1), size=1.2, location=(0, 0, 0.3), rotation=(0, 0, rotation)
        )
    scene.cubelight_check.resolution = 12
    add_floor(
        "Shelf", 1, 8, create_diffuse_material(1), location=(0, 0, 0.2), rotation_euler=(np.pi, 0.3, 0.4)
    )
    set_world(1)
    scene.cycles.max_bounces = scene.cycles.diffuse_bounces = 32
    uvs = create_uv_grid(101)
    positions = (uvs - 0.5) * 4
    rotations = [[[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]] for angle in (0.3, 0.5)]
    outside = np.min([np.abs(positions @ rotation).max(axis=-1) for rotation in rotations], axis=0) > 0.6
    assert run_bake(samples=64).sample("Floor", uvs)[outside].min() > 0.8


@pytest.mark.parametrize(("state", "expected"), [("INCLUDE", [1, 0]), ("EXCLUDE", [0, 1])])
def test_bake_respects_light_linking(scene, state, expected):
    receivers = add_sun().light_linking.receiver_collection = bpy.data.collections.new("Receivers")
    receivers.objects.link(add_floor("Named", 1))
    receivers.collection_objects[0].light_linking.link_state = state
    add_floor("Other", 1, location=(3, 0, 0))
    lightmaps = run_bake()
    assert [lightmaps.sample(name)[0] for name in ("Named", "Other")] == pytest.approx(expected, abs=0.01)
    assert len(receivers.objects) == 1


def test_multi_pass_bake_matches_single_pass(scene, monkeypatch):
    add_floor()
    add_primitive("cube", size=1, location=(0, 0, 1)).cubelight_lightmap.resolution = 16
    set_world(1)
    expected = run_bake(samples=16).atlases[0]
    monkeypatch.setattr("cubelight.addon.lightmap.baker._PATHS_PER_PASS", 1)
    assert run_bake(samples=16).atlases[0] == pytest.approx(expected, rel=0.002)


def test_fog_is_not_baked_and_does_not_invalidate_bake(scene):
    add_floor(material=create_diffuse_material(0.5))
    add_primitive("cube", size=0.1, location=(9, 0, 0)).cubelight_lightmap.resolution = 12
    add_sun()
    bpy.ops.cubelight.add_fog(start=0, range=0.1, color=(1, 0, 0))
    bpy.ops.cubelight.add_fog_volume()
    assert run_bake(view="baked").sample("Floor", create_uv_grid()) == pytest.approx(1, abs=0.01)
    scene.cubelight_lightmaps.view = "lighting"
    assert find_changes(scene, bpy.context.view_layer) == []


def test_changes_omit_fallback_material_of_fog(scene):
    add_floor(resolution=8, material=create_diffuse_material(0.5))
    bpy.ops.cubelight.add_fog()
    run_bake(samples=1)
    cube = add_primitive("cube")
    bpy.context.view_layer.update()
    assert cube.active_material.name == "No Material (fog)"
    assert find_changes(scene, bpy.context.view_layer) == ["Object Cube"]


@pytest.mark.skipif(bpy.app.version < (5, 0), reason="only Blender 5 has working spaces")
def test_atlases_have_srgb_primaries_in_any_working_space(scene):
    add_floor(material=create_diffuse_material(1))
    light = add_sun()
    light.data.color = (0.8, 0.2, 0.1)
    add_camera((0, -1, 3))
    bpy.ops.wm.set_working_color_space(working_space="ACEScg", convert_colors=True)
    try:
        reference = render_image(size=(8, 8))[4, 4]
        assert run_bake(view="baked", denoise=True).sample("Floor") == pytest.approx(
            (0.8, 0.2, 0.1), abs=0.01
        )
        light.hide_render = True
        assert render_image(size=(8, 8))[4, 4] == pytest.approx(reference, abs=0.01)
    finally:
        bpy.ops.wm.set_working_color_space(working_space="Linear Rec.709")
