"""Texel allocation and chart layout, measured without tracing light."""

import cProfile
import pstats
from dataclasses import replace

import bpy
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cubelight.addon.check.density import compute_triangle_densities
from cubelight.addon.check.fixes import fix_all
from cubelight.addon.check.overlay.cache import VIEWPORT_CACHE
from cubelight.addon.errors import CubelightError
from cubelight.addon.geometry.atlas_packing import pack_cells
from cubelight.addon.geometry.cell_fitting import CellDemands, fit_cells
from cubelight.addon.geometry.topology import label_uv_islands
from cubelight.addon.geometry.uv_validation import MAX_SPANS, UvValidator
from cubelight.addon.jobs import run
from cubelight.addon.lightmap.estimate import estimate_bake_cost
from cubelight.addon.scene.traversal import read_scene_geometry
from cubelight.addon.uv import limits
from cubelight.addon.uv.allocation import allocate_texels
from cubelight.addon.uv.properties import get_check_settings
from cubelight.shaders.graph.builder import get_or_create_node_tree
from support.levels import (
    add_mesh_object,
    add_scatter,
    add_tiles,
    get_finding_codes,
    link_object,
    move_to_collection,
    read_instance_groups,
    run_check,
    run_fix,
)
from support.lightmaps import add_floor, run_bake
from support.scenes import add_primitive


def get_cell_sizes(**overrides):
    scene = bpy.context.scene
    scene_geometry = read_scene_geometry(scene, bpy.context.view_layer)
    allocation = allocate_texels(scene_geometry, replace(get_check_settings(scene), **overrides))
    return {instance_group.name: sizes[0] for instance_group, sizes in allocation.sizes.items()}


def get_face_densities(name):
    """Return each triangle's density relative to the highest, and its unit normal."""
    instance_group = read_instance_groups()[name]
    densities = compute_triangle_densities(instance_group.geometry, instance_group.matrices[0], 1, 1)
    return densities / densities.max(), instance_group.geometry.area_vectors / instance_group.geometry.areas[
        :, None
    ]


@given(st.integers(0, 2**32 - 1).map(np.random.default_rng), st.integers(1, 40), st.integers(15, 20))
def test_fit_cells_fills_the_budget_without_exceeding_it(random, count, exponent):
    demands = CellDemands(random.lognormal(15, 1, count), np.ones(count), np.full(count, 4), np.arange(count))
    sizes = fit_cells(demands, np.empty((0, 2), int), 2**exponent, 2048, 4096)
    (atlas,) = pack_cells(sizes, 2048)
    assert 0.75 * 2**exponent < sizes.prod(axis=1).sum() <= atlas.width * atlas.height == 2**exponent


def test_large_surface_keeps_its_share_if_minimum_sizes_fill_their_atlases():
    areas, min_sides = np.array([1e6] + [100] * 255), np.array([4] + [64] * 255)
    demands = CellDemands(areas, np.ones(256), min_sides, np.arange(256))
    sizes = fit_cells(demands, np.empty((0, 2), int), 512**2, 512, 4096)
    assert sizes[0].prod() > 0.2 * 512**2
    assert sizes[1:].min() >= 64


def test_automatic_cells_follow_area_and_scale(scene):
    mesh = add_tiles("Small", size=4).data
    link_object("Large", mesh, scale=(2, 2, 2))
    link_object("Scaled", mesh).cubelight_lightmap.scale = 2
    areas = {name: size.prod() for name, size in get_cell_sizes().items()}
    assert areas["Large"] == areas["Scaled"] == pytest.approx(4 * areas["Small"], rel=0.15)


def test_quality_and_texel_budget_bound_the_atlas(scene):
    add_floor(size=90, resolution=0)
    settings = scene.cubelight_lightmaps
    assert run(estimate_bake_cost()).startswith("2,097,152 texels, 16.0 MB, about ")
    settings.quality = "preview"
    assert get_cell_sizes()["Floor"].tolist() == [512, 512]
    settings.texel_budget = 3000
    assert get_cell_sizes()["Floor"].prod() == 2048
    assert get_finding_codes("density") == ["density-low"]


def test_elongated_surface_gets_an_elongated_cell(scene):
    add_tiles(scale=(16, 2, 1))
    width, height = get_cell_sizes()["Tiles"]
    assert width >= 4 * height


@pytest.mark.parametrize("is_joined", [False, True])
def test_detail_region_gets_most_of_the_budget(scene, is_joined):
    add_primitive("grid", size=2000, x_subdivisions=30, y_subdivisions=30)
    for x, y in np.random.default_rng(0).uniform(-50, 50, (30, 2)):
        add_primitive("ico_sphere", radius=6, subdivisions=3, location=(x, y, 7))
    if is_joined:
        bpy.ops.object.select_all(action="SELECT")
        bpy.ops.object.join()
    run_fix(fix_all)
    sizes, detail_texels, total_texels = get_cell_sizes(), 0, 0
    for name, instance_group in read_instance_groups().items():
        texels = instance_group.geometry.uv_areas * sizes[name].prod()
        detail_texels, total_texels = (
            detail_texels + texels[instance_group.geometry.areas < 100].sum(),
            total_texels + texels.sum(),
        )
    assert detail_texels > 0.6 * total_texels > 0.6 * 0.5 * 1024**2


def test_check_and_bake_agree_and_keep_a_fixed_resolution(scene):
    add_floor(size=6, resolution=0)
    add_primitive("cube", location=(0, 0, 1))
    add_primitive("cone", location=(3, 0, 2)).cubelight_lightmap.resolution = 24
    expected = {row.name: row.resolution for row in run_check(texel_budget=128**2).objects}
    lightmaps = run_bake(samples=1, texel_budget=128**2)
    assert {name: instance["resolution"] for name, instance in lightmaps.instances.items()} == expected
    assert {obj.name: obj.cubelight_lightmap.resolution for obj in scene.objects} == {
        "Floor": 0,
        "Cube": 0,
        "Cone": 24,
    }
    assert lightmaps.atlases[0].shape[:2] == (128, 128)
    assert (
        sum(row.uv_area * np.prod(lightmaps.instances[row.name]["scale"]) for row in run_check().objects)
        > 0.6
    )


def test_hidden_face_gets_few_texels_until_it_is_exposed(scene):
    add_floor(size=6, resolution=0)
    cube = add_primitive("cube", location=(0, 0, 1))
    run_fix(fix_all)
    densities, normals = get_face_densities("Cube")
    is_bottom = normals[:, 2] < -0.9
    assert densities[is_bottom].max() < 0.3 < 0.9 < densities[~is_bottom].min()
    cube.location.z = 2
    run_fix(fix_all)
    assert get_face_densities("Cube")[0].min() > 0.9


@pytest.mark.parametrize(("is_smooth", "expected_count"), [(False, 2), (True, 1)])
@pytest.mark.parametrize("is_split", [False, True])
def test_charts_end_at_hard_edges(scene, is_smooth, is_split, expected_count):
    vertices = np.array([(x, y, 0.4 * (x == 0)) for x in (-1, 0, 1) for y in (0, 1)])
    faces = np.array([(0, 2, 3, 1), (2, 4, 5, 3)])
    if is_split:
        vertices, faces = vertices[faces.ravel()], np.arange(8).reshape(2, 4)
    mesh = add_mesh_object("Roof", vertices, faces.tolist()).data
    if is_smooth:
        mesh.shade_smooth()
        mesh.normals_split_custom_set([(0, 0, 1)] * 8)
    run_fix(fix_all)
    assert label_uv_islands(read_instance_groups()["Roof"].geometry).max() + 1 == expected_count


def test_audit_of_stacked_cards_uses_bounded_spans(scene):
    add_tiles(boxes=[(0, 0, 0.5, 1)] * 300)
    validator = UvValidator(read_instance_groups()["Tiles"].geometry)
    spans, row_count = validator.rasterize_uvs(4096, 4096)
    assert len(spans.rows) <= MAX_SPANS
    assert row_count < 4096
    assert validator.measure_overlap(4096) == pytest.approx(299 / 300)


def test_bake_refuses_too_many_instanced_triangles(scene):
    source = add_primitive("grid", x_subdivisions=50, y_subdivisions=50)
    add_scatter(limits.MAX_BAKE_TRIANGLES // 5000 + 1, source)
    with pytest.raises(CubelightError, match=r"a bake may have 10,000,000\. Scatter / Grid has"):
        run_bake()


def test_check_refuses_a_mesh_past_the_triangle_limit(scene, monkeypatch):
    monkeypatch.setattr(limits, "MAX_MESH_TRIANGLES", 11)
    cube = add_primitive("cube")
    with pytest.raises(CubelightError, match="Cube has 12 triangles"):
        run_check()
    cube.cubelight_lightmap.cast_only = True
    assert get_finding_codes("uv") == []


def test_fixed_resolution_takes_precedence_over_density(scene):
    add_floor(size=4, resolution=0)
    cube = add_primitive("cube", location=(0, 0, 3))
    cube.cubelight_lightmap.resolution = 24
    scene.cubelight_lightmaps.density = 15
    expected = {"Floor": 64, "Cube": 24}
    assert {row.name: row.resolution for row in run_check().objects} == expected
    assert {
        name: row["resolution"] for name, row in run_bake(samples=1, density=15).instances.items()
    } == expected
    assert get_finding_codes("uv") == []
    bpy.ops.cubelight.set_lightmap_resolution(object="Cube")
    assert cube.cubelight_lightmap.resolution > 20 * 24**0.5


@pytest.mark.parametrize("method", ["hide_set", "hide_viewport", "collection", "collection_render"])
def test_viewport_sizes_and_estimate_match_the_check_with_hidden_objects(scene, method):
    def assert_sizes_match():
        estimate = run(estimate_bake_cost())
        rows = VIEWPORT_CACHE.get_density_stats(
            bpy.context.evaluated_depsgraph_get(), get_check_settings(scene)
        )
        assert {name: row.resolution for name, row in rows.items()} == {
            row.name: row.resolution for row in run_check().objects
        }
        return estimate

    hidden = link_object("Hidden", add_tiles("Small", size=30).data, scale=(2, 2, 2))
    add_tiles("Other", size=20)
    collection = move_to_collection(hidden)
    if collection.name not in scene.collection.children:
        scene.collection.children.link(collection)
    expected_estimate = assert_sizes_match()
    hidden.hide_set(method == "hide_set")
    hidden.hide_viewport = method == "hide_viewport"
    collection.hide_viewport, collection.hide_render = method == "collection", method == "collection_render"
    assert assert_sizes_match() == expected_estimate or method == "collection_render"
    hidden.scale = (0.5, 0.5, 0.5)
    assert_sizes_match()
    bpy.data.objects.remove(hidden)
    assert_sizes_match()


def create_two_room_level():
    """One mesh: two closed 4 m rooms at x = ±3, with five crates in each. Returns the object."""
    for x in (-3, 3):
        add_primitive("cube", size=4, location=(x, 0, 2)).data.flip_normals()
        for y in np.linspace(-1.2, 1.2, 5):
            add_primitive("cube", size=0.3, location=(x - 1, y, 0.5))
    bpy.ops.object.select_all(action="SELECT")
    bpy.ops.object.join()
    level = bpy.context.object
    level.name = "Level"
    bpy.ops.object.transform_apply()
    return level


def get_room_density_ratio():
    """Return the density of the walls at x < 0 over that of the walls at x > 0."""
    geometry = read_instance_groups()["Level"].geometry
    is_wall, x = geometry.areas > 1, geometry.positions[geometry.triangle_vertices][:, :, 0].mean(axis=1)
    densities = np.sqrt(geometry.uv_areas / geometry.areas)
    return densities[is_wall & (x < 0)].mean() / densities[is_wall & (x > 0)].mean()


@pytest.mark.parametrize("source", ["lamp", "Emission Strength", "Transmission Weight"])
def test_closed_room_gets_few_texels_until_it_has_a_light_source(scene, source):
    level = create_two_room_level()
    link_object("Lamp", bpy.data.lights.new("Lamp", "POINT"), location=(3, 0, 3))
    run_fix(fix_all)
    assert get_room_density_ratio() == pytest.approx(0.25, abs=0.03)
    if source == "lamp":
        link_object("Second Lamp", bpy.data.lights.new("Lamp", "POINT"), location=(-3, 0, 3))
    else:
        material = bpy.data.materials.new("Source")
        inputs = get_or_create_node_tree(material).nodes["Principled BSDF"].inputs
        inputs[source].default_value = 1
        level.data.materials.append(None)
        level.data.materials.append(material)
        next(face for face in level.data.polygons if face.center.x < -4.9).material_index = 1
    run_fix(fix_all)
    assert get_room_density_ratio() == pytest.approx(1, abs=0.06)


def test_unlit_room_keeps_its_texels_for_ambient_occlusion(scene):
    create_two_room_level()
    link_object("Lamp", bpy.data.lights.new("Lamp", "POINT"), location=(3, 0, 3))
    scene.cubelight_lightmaps.mode = "ao"
    run_fix(fix_all)
    assert get_room_density_ratio() == pytest.approx(1, abs=0.06)


def test_estimate_counts_back_cells_directions_and_probes(scene):
    def get_minutes():
        return int(run(estimate_bake_cost()).split("about ")[1].split(" min")[0])

    add_floor(size=30)
    add_floor("Sheet", 1, location=(0, 0, 2), rotation_euler=(np.pi, 0, 0))
    settings, volumes = scene.cubelight_lightmaps, scene.cubelight_light_volumes
    volumes.light_volumes = False
    texel_count = sum(atlas[..., 0].size for atlas in run_bake(samples=1, directional=True).atlases)
    assert run(estimate_bake_cost()).startswith(f"{texel_count} texels, {texel_count * 16 / 1024:.0f} KB")
    bpy.data.objects["Floor"].cubelight_lightmap.resolution, settings.samples = 1024, 65536
    directional, settings.directional = get_minutes(), False
    assert directional == pytest.approx(1.5 * get_minutes(), rel=0.02)
    settings.samples, volumes.probe_budget = 320, 65536
    estimate, volumes.light_volumes = run(estimate_bake_cost()), True
    assert run(estimate_bake_cost()) != estimate


def test_level_in_one_mesh_gives_more_texels_to_curved_and_enclosed_surfaces(scene):
    add_primitive("plane", size=8)
    add_primitive("plane", size=8, location=(0, 0, 1), rotation=(np.pi, 0, 0))
    add_primitive("plane", size=8, location=(0, 0, 1.2))
    for x in np.linspace(-3, 3, 8):
        add_primitive("ico_sphere", radius=0.25, subdivisions=3, location=(x, 0, 0.5)).data.shade_smooth()
    bpy.ops.object.select_all(action="SELECT")
    bpy.ops.object.join()
    bpy.ops.object.transform_apply()
    bpy.context.object.name = "Level"
    run_fix(fix_all)
    geometry = read_instance_groups()["Level"].geometry
    heights = geometry.positions[geometry.triangle_vertices][:, :, 2].mean(axis=1)
    roof, floor, spheres = (
        np.sqrt(geometry.uv_areas[mask].sum() / geometry.areas[mask].sum())
        for mask in (heights > 1.1, heights < 0.1, geometry.areas < 1)
    )
    assert 2 * roof < floor < spheres / 1.4


def test_mesh_whose_islands_enlarge_its_cell_is_packed_once(scene):
    centers = np.stack(np.meshgrid(range(40), range(40), [0]), axis=-1).reshape(-1, 1, 3) * 0.02
    corners = (centers + np.array([(0, 0, 0), (0.01, 0, 0), (0, 0.01, 0)])).reshape(-1, 3)
    obj = add_mesh_object("Leaves", corners, np.arange(len(corners)).reshape(-1, 3).tolist())
    initial_size, profile = get_cell_sizes()["Leaves"], cProfile.Profile()
    profile.runcall(run_fix, fix_all)
    assert (get_cell_sizes()["Leaves"] > initial_size).all()
    assert len(obj.data.uv_layers) == 2
    assert not get_finding_codes("uv")
    assert pstats.Stats(profile).get_stats_profile().func_profiles["pack_charts"].ncalls == "1"


@pytest.mark.parametrize(
    ("floor_count", "texel_budget", "expected"),
    [(32, 0, 512**2), (33, 0, 1024 * 512), (32, 1024 * 512, 1024 * 512)],
)
def test_preview_halves_its_own_budget_in_a_sparse_level(scene, floor_count, texel_budget, expected):
    scene.cubelight_lightmaps.quality, scene.cubelight_lightmaps.texel_budget = "preview", texel_budget
    for index in range(floor_count):
        add_floor(f"Floor {index}", 10, resolution=0, location=(index % 6 * 10, index // 6 * 10, 0))
    assert 0.7 * expected < np.prod(list(get_cell_sizes().values()), axis=1).sum() <= expected
