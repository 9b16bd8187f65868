import bpy
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cubelight.addon.check.density import compute_triangle_densities, evaluate_ramp
from cubelight.addon.check.fixes import set_up_baking
from cubelight.addon.errors import CubelightError
from cubelight.addon.geometry.mesh import Geometry, transform_points
from cubelight.addon.uv.settings import CheckSettings
from cubelight.shaders.graph.builder import add_node
from support.levels import (
    SQUARE,
    add_collection_instance,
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
from support.scenes import (
    add_light,
    add_primitive,
    create_diffuse_material,
    create_emission_material,
    set_world,
)


@pytest.fixture(autouse=True)
def fixed_resolution(scene):
    scene.cubelight_check.resolution = 64


@pytest.fixture
def sun(scene):
    return add_light("SUN", 1)


def measure_densities():
    return {row.name: row.texels_per_meter for row in run_check().objects}


def test_ramp_matches_unreal_colors():
    colors = evaluate_ramp(np.array([0, 10, 20, 50, 64, 80, 500]), CheckSettings())
    expected = [
        (0, 0, 1),
        (0, 0.25, 0.75),
        (0, 1, 0),
        (0.35, 0.65, 0),
        (0.616, 0.384, 0),
        (1, 0, 0),
        (1, 0, 0),
    ]
    assert np.allclose(colors, expected)
    with pytest.raises(CubelightError, match="between"):
        CheckSettings(ideal_density=100.0)


def test_density_accounts_for_object_parent_instance_and_unit_scale(scene):
    plain = add_tiles("Plain")
    link_object("Stretched", plain.data, scale=(2, 8, 5))
    link_object("Mirrored", plain.data, scale=(-2, 2, 1))
    link_object(
        "Child", plain.data, parent=link_object("Parent", scale=(4, 1, 16)), rotation_euler=(np.pi / 2, 0, 0)
    )
    add_collection_instance("Prop", move_to_collection(add_tiles("Inner", scale=(2, 2, 2))), scale=(2, 2, 2))
    add_scatter(3, plain).scale = (8, 8, 8)
    expected = {
        "Plain": 64,
        "Stretched": 16,
        "Mirrored": 32,
        "Child": 8,
        "Prop / Inner": 16,
        "Scatter / Plain": 8,
    }
    assert measure_densities() == pytest.approx(expected)
    scene.unit_settings.scale_length = 0.01
    assert measure_densities()["Plain"] == pytest.approx(6400)


def test_density_uses_exact_area_of_concave_face(scene):
    outline = np.array([(2, 1), (1, 1), (1, 2), (0, 2), (0, 0), (2, 0)])
    add_mesh_object("L", np.pad(outline, ((0, 0), (0, 1))), [range(6)], outline / 2)
    (row,) = run_check().objects
    assert (row.area, row.uv_area, row.texels_per_meter, row.memory_bytes) == (3, 0.75, 32, 64 * 64 * 8)


def test_triangle_densities_differ_per_triangle(scene):
    add_tiles(boxes=[(0, 0, 0.5, 0.5), (0.75, 0, 0.25, 0.25)])
    instance_group = read_instance_groups()["Tiles"]
    assert compute_triangle_densities(instance_group.geometry, instance_group.matrices, 64, 1).tolist() == [
        [32, 32, 16, 16]
    ]


@given(st.integers(0, 2**32 - 1).map(np.random.default_rng))
def test_surface_areas_match_transformed_triangles(rng):
    points, matrices = rng.normal(size=(30, 3)).astype(np.float32), rng.normal(size=(4, 4, 4))
    geometry = Geometry(points, np.arange(30), np.arange(30).reshape(10, 3), np.arange(10), [], None)
    a, b, c = transform_points(points, matrices).reshape(4, 10, 3, 3).transpose(2, 0, 1, 3)
    expected = np.linalg.norm(np.cross(b - a, c - a), axis=-1).sum(axis=1) / 2
    assert geometry.get_surface_areas(matrices) == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize(
    ("boxes", "expected"),
    [
        ([(0, 0, 1, 1)], []),
        ([(0, 0, 0.5, 1), (0.5 + 2 / 64, 0, 0.4, 1)], []),
        ([(0, 0, 0.5, 1), (0.5 + 1.5 / 64, 0, 0.4, 1)], ["uv-padding"]),
        ([(0, 0, 0.5, 1), (0.5, 0, 0.5, 1)], ["uv-padding"]),
        ([(0, 0, 1, 1), (0, 0, 1, 1)], ["uv-overlap"]),
        ([(0, 0, 1.01, 1)], ["uv-out-of-range"]),
        ([(0, 0, 1, 0.5), (0, 0.9, 1, 0)], ["uv-degenerate"]),
        ([(0, 0, 0, 0)], ["uv-degenerate"]),
    ],
)
def test_check_reports_uv_faults(sun, boxes, expected):
    add_tiles(boxes=boxes)
    assert get_finding_codes() == expected


def test_check_validates_padding_at_object_resolution(sun):
    add_tiles(boxes=[(0, 0, 0.5, 1), (0.51, 0, 0.4, 1)], size=4).cubelight_lightmap.resolution = 256
    assert get_finding_codes() == []
    assert get_finding_codes(padding=4) == ["uv-padding"]


def test_check_reports_overlap_above_one_percent(sun):
    add_tiles("Under", [(0, 0, 1, 1), (0, 0, 41 / 64, 1 / 64)])  # 41 of 4,137
    add_tiles("Over", [(0, 0, 1, 1), (0, 0, 1, 1 / 64)])  # 64 of 4,160
    add_tiles("Stacked", [(0, 0, 1, 1)] * 4)
    actual = [
        (finding.object, finding.severity, finding.message)
        for finding in run_check().findings
        if finding.code == "uv-overlap"
    ]
    assert actual == [
        ("Stacked", "error", "Lightmap UVs overlap by 75.0% at resolution 64"),
        ("Over", "warning", "Lightmap UVs overlap by 1.5% at resolution 64"),
    ]


def test_check_reports_density_only_for_static_objects(sun):
    add_tiles("Coarse", size=40)
    add_tiles("Fine", size=0.1)
    add_primitive("cube").cubelight_lightmap.mobility = "MOVABLE"
    actual = [(finding.code, finding.object, finding.fix) for finding in run_check().findings]
    assert actual == [
        ("density-low", "Coarse", "Set the resolution to 800"),
        ("density-high", "Fine", "Set the resolution to 4"),
    ]
    assert measure_densities()["Cube"] is None


def test_check_reports_instanced_mesh_once(sun):
    collection = move_to_collection(add_primitive("cube"))
    for _ in range(3):
        add_collection_instance("Crate", collection)
    assert get_finding_codes() == ["uv-missing"]


def test_check_groups_findings_of_linked_duplicates(sun):
    mesh = add_primitive("cube").data
    link_object("Second", mesh), link_object("Third", mesh)
    (finding,) = run_check().findings
    assert (finding.code, {finding.object, *finding.other_objects}) == (
        "uv-missing",
        {"Cube", "Second", "Third"},
    )


@pytest.mark.parametrize(("width", "expected"), [(1e-4, []), (0.1, ["normals-flipped"])])
def test_check_ignores_flipped_faces_of_negligible_area(sun, width, expected):
    vertices = [(x, y, 0) for x in (0, 5, 5 + width, 10) for y in (0, 1)]
    add_mesh_object("Strip", vertices, [(0, 2, 3, 1), (2, 3, 5, 4), (4, 6, 7, 5)])
    assert get_finding_codes("normals") == expected


def test_check_reports_flipped_faces_except_rooms_and_mirrored_objects(scene):
    add_primitive("cube", location=(0, 0, 0)).data.polygons[0].flip()
    bpy.context.object.data.update()
    add_primitive("uv_sphere", location=(5, 0, 0)).data.flip_normals()
    add_primitive("cube", location=(10, 0, 0)).scale.x = -1
    add_primitive("cube", location=(15, 0, 0)).modifiers.new("", "SOLIDIFY")
    add_primitive("cube", location=(20, 0, 0)).data.flip_normals()
    add_light("POINT", 1, location=(20, 0, 0.5))
    actual = {
        finding.object: finding.message
        for finding in run_check().findings
        if finding.code == "normals-flipped"
    }
    assert actual.keys() == {"Cube", "Sphere"}
    assert actual["Cube"].startswith("1 face flipped")
    assert actual["Sphere"] == "512 faces flipped: inside out"


def test_check_reports_downward_floor_but_not_ceiling(sun):
    floor = add_tiles("Floor", size=4, scale=(-1, 1, 1))
    add_tiles("Ceiling", size=4, location=(0, 0, 3)).data.flip_normals()
    assert get_finding_codes() == []
    floor.data.flip_normals()
    assert [(finding.code, finding.object) for finding in run_check().findings] == [
        ("normals-flipped", "Floor")
    ]


def test_check_accepts_world_or_emissive_material_as_light(scene):
    obj = add_tiles()
    set_world(0)
    add_light("SUN", 1).hide_render = True
    obj.data.materials.append(create_diffuse_material(0.5))
    assert get_finding_codes() == ["no-light"]
    obj.data.materials[0] = create_emission_material(1)
    assert get_finding_codes() == []
    obj.data.materials.clear()
    set_world(0.1)
    assert get_finding_codes() == []


def test_check_reports_object_with_missing_texture(sun, tmp_path):
    add_tiles().data.materials.append(material := create_diffuse_material(0.5))
    image = bpy.data.images.new("Brick", 4, 4)
    image.filepath_raw = str(tmp_path / "brick.png")
    image.save()
    tree = material.node_tree
    tree.links.new(add_node(tree, "TexImage", image=image)[0].output, tree.nodes["Diffuse BSDF"].inputs[0])
    assert get_finding_codes() == []
    (tmp_path / "brick.png").unlink()
    (finding,) = run_check().errors
    assert (finding.code, finding.object) == ("texture-missing", "Tiles")
    assert "brick.png" in finding.message


def test_set_up_baking_fixes_all_setting_issues(scene, sun):
    floor = add_mesh_object("Floor", np.pad(SQUARE * 4, ((0, 0), (0, 1))), [range(4)], is_holdout=True)
    crate = add_tiles(location=(1, 1, 1))
    sun.cubelight_lightmap.mobility = floor.cubelight_lightmap.mobility = "MOVABLE"
    scene.cycles.use_fast_gi = scene.eevee.use_raytracing = True
    scene.cycles.diffuse_bounces = 0
    bpy.context.view_layer.material_override = create_diffuse_material(1)
    expected = ["floor-unlit"] * 2 + ["layer-override", "lights-movable", "no-bounces"] + ["realtime-gi"] * 2
    assert get_finding_codes() == expected
    crate.cubelight_lightmap.mobility = "MOVABLE"
    assert "nothing-static" in get_finding_codes()
    run_fix(set_up_baking)
    assert get_finding_codes() == []
