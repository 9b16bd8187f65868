import bpy
import numpy as np
import pytest

from cubelight.addon.blender.cleanup import CleanupStack
from cubelight.addon.check.fixes import (
    apply_target_density,
    fix_all,
    flip_faces,
    make_lightmap_uvs,
    set_resolutions,
)
from cubelight.addon.errors import CubelightError
from cubelight.addon.geometry.topology import label_uv_islands
from cubelight.addon.scene.traversal import read_mesh_geometry
from cubelight.shaders.graph.builder import add_node
from support.checkout import run_without_addon
from support.levels import (
    add_collection_instance,
    add_mesh_object,
    add_scatter,
    add_tiles,
    get_finding_codes,
    link_object,
    move_to_collection,
    read_instance_groups,
    read_uv_map,
    run_check,
    run_fix,
)
from support.scenes import add_light, add_primitive, create_diffuse_material
from support.snapshot import create_snapshot


@pytest.mark.parametrize("shape", ["cube", "uv_sphere", "monkey", "torus", "cylinder", "cone", "plane"])
@pytest.mark.parametrize("density", [0, 20])
def test_fix_all_clears_findings_and_keeps_first_uv_map(scene, shape, density):
    scene.cubelight_lightmaps.density = density
    obj = add_primitive(shape, rotation=(0.3, 0, 1))
    obj.scale = (1, -2, 3)
    add_light("SUN", 1)
    first = read_uv_map(obj, 0)
    run_fix(fix_all)
    assert get_finding_codes() == []
    actual = run_check().objects[0].texels_per_meter
    assert actual == pytest.approx(density, rel=0.1) if density else 18 < actual < 40
    assert obj.data.uv_layers.keys() == ["UVMap", "Lightmap"]
    assert obj.data.uv_layers[0].active_render
    assert obj.data.uv_layers.active_index == 0
    assert (read_uv_map(obj, 0) == first).all()
    original_state = create_snapshot()
    run_fix(fix_all)
    assert create_snapshot() == original_state


def test_apply_target_density_keeps_valid_uvs(scene):
    obj = add_tiles(size=10)
    expected = read_uv_map(obj, 1)
    run_fix(apply_target_density)
    assert obj.cubelight_lightmap.resolution == 200
    assert (read_uv_map(obj, 1) == expected).all()


def test_set_resolutions_preserves_padding(scene):
    obj = add_tiles(boxes=[(0, 0, 0.45, 1), (0.55, 0, 0.45, 1)], size=0.1)
    run_fix(set_resolutions)
    assert obj.cubelight_lightmap.resolution == 20


def test_make_lightmap_uvs_repacks_islands_that_only_lack_padding(scene):
    cube = add_primitive("cube")
    cube.data.uv_layers.new()  # Copies the default cross layout, which is one island.
    adjacent_uvs = [(0.88, 0), (1, 0), (1, 1), (0.88, 1)]
    add_mesh_object("Lid", [(0, 0, 5), (1, 0, 5), (1, 1, 5), (0, 1, 5)], [range(4)], adjacent_uvs).select_set(
        True
    )
    cube.data.uv_layers[1].name = "Lightmap"
    bpy.ops.object.join()
    assert get_finding_codes("uv") == ["uv-padding"]
    run_fix(make_lightmap_uvs)
    assert get_finding_codes("uv") == []
    assert label_uv_islands(read_instance_groups()["Cube"].geometry).max() == 1


@pytest.mark.parametrize("modifiers", [[], ["ARRAY"]])
@pytest.mark.parametrize("job", [fix_all, make_lightmap_uvs, apply_target_density])
def test_fixes_keep_an_unreferenced_uv_map_in_its_channel(scene, job, modifiers):
    obj = add_tiles(boxes=[(0, 0, 4, 4)])
    obj.data.uv_layers[1].name = "Detail"
    link_object("Hidden Twin", obj.data, hide_render=True)
    for kind in modifiers:
        obj.modifiers.new(kind, kind)
    expected = read_uv_map(obj, "Detail")
    run_fix(job)
    assert read_instance_groups()["Tiles"].geometry.uv_names == ["UVMap", "Detail", "Lightmap"]
    assert (read_uv_map(obj, 1) == expected).all()
    assert (
        read_mesh_geometry(obj.evaluated_get(bpy.context.evaluated_depsgraph_get()).data, 1).uvs[:4]
        == expected
    ).all()
    assert {user.cubelight_lightmap.uv_channel for user in scene.objects} == {2}
    assert get_finding_codes("uv") == []


@pytest.mark.parametrize("change", ["edited", "referenced"])
def test_fix_all_keeps_edited_or_referenced_generated_map(scene, change):
    obj = add_primitive("cube", create_diffuse_material(0.5))
    run_fix(fix_all)
    if change == "edited":
        obj.data.uv_layers[1].uv[0].vector.x = 3
    else:
        add_node(obj.active_material.node_tree, "UVMap", uv_map="Lightmap")
    expected = read_uv_map(obj, 1)
    obj.scale = (0.2, 0.2, 0.2)
    run_fix(fix_all)
    assert (read_uv_map(obj, 1) == expected).all()
    assert (obj.cubelight_lightmap.uv_channel, get_finding_codes("uv")) == (2, [])


def test_fix_all_reuses_its_map_after_modeling(scene):
    obj = add_primitive("cube")
    run_fix(fix_all)
    bpy.ops.object.mode_set(mode="EDIT")
    bpy.ops.mesh.duplicate_move(TRANSFORM_OT_translate={"value": (3, 0, 0)})
    bpy.ops.object.mode_set(mode="OBJECT")
    assert get_finding_codes("uv") == ["uv-overlap"]
    run_fix(fix_all)
    assert (obj.data.uv_layers.keys(), get_finding_codes("uv")) == (["UVMap", "Lightmap"], [])


def test_fix_all_reports_a_mesh_without_a_free_channel(scene):
    mesh = add_primitive("cube").data
    while len(mesh.uv_layers) < 8:
        mesh.uv_layers.new(do_init=False)
    original_state = create_snapshot()
    assert "maximum of 8 UV maps" in run_fix(fix_all).warnings[0]
    assert create_snapshot() == original_state


def test_make_lightmap_uvs_never_writes_first_channel(scene):
    first_channel_cube, unmapped_cube = add_primitive("cube"), add_primitive("cube", calc_uvs=False)
    first_channel_cube.data.uv_layers[0].uv.foreach_set("vector", np.zeros(48, np.float32))
    first_channel_cube.cubelight_lightmap.uv_channel = 0
    run_fix(make_lightmap_uvs)
    assert get_finding_codes("uv") == []
    assert first_channel_cube.cubelight_lightmap.uv_channel == 1
    assert not read_uv_map(first_channel_cube, 0).any()
    assert not read_uv_map(unmapped_cube, 0).any()


def test_apply_target_density_keeps_linked_duplicates_linked(scene):
    small = add_primitive("cube")
    large = link_object("Large", small.data, scale=(5, 5, 5))
    collection = move_to_collection(add_primitive("uv_sphere"))
    add_collection_instance("Near", collection)
    add_collection_instance("Far", collection, scale=(8, 8, 8))
    run_fix(apply_target_density)
    assert small.data == large.data
    assert get_finding_codes("uv") == []
    assert [row.texels_per_meter for row in run_check().objects] == pytest.approx([20] * 4, rel=0.1)


@pytest.mark.parametrize("stack", ["MIRROR", "ARRAY", "SOLIDIFY", "ARRAY SUBSURF", "BEVEL", "SUBSURF"])
def test_apply_target_density_unwraps_modifier_output_without_applying(scene, stack):
    obj = add_primitive("cube")
    obj.data.transform(np.array([(1, 0, 0, 2), (0, 1, 0, 0), (0, 0, 1, 0), (0, 0, 0, 1)]).T.tolist())
    for kind in stack.split():
        obj.modifiers.new(kind, kind)
    first = read_instance_groups()["Cube"].geometry.uv_names[0]
    assert not run_fix(apply_target_density).warnings
    assert get_finding_codes("uv") == []
    assert len(obj.data.polygons) == 6
    assert read_instance_groups()["Cube"].geometry.uv_names == [first, "Lightmap"]
    assert run_check().objects[0].texels_per_meter == pytest.approx(20, rel=0.25)


def test_stored_uvs_regenerate_when_stale_and_load_without_addon(scene, tmp_path):
    obj = add_primitive("cube")
    array = obj.modifiers.new("Array", "ARRAY")
    run_fix(make_lightmap_uvs)
    array.count = 5
    assert "uv-degenerate" in get_finding_codes()
    run_fix(make_lightmap_uvs)
    assert get_finding_codes("uv") == []
    assert obj.modifiers.keys() == ["Array", "Lightmap UVs"]
    assert (len(bpy.data.node_groups), len(bpy.data.objects), len(bpy.data.meshes)) == (1, 2, 2)
    uvs = read_instance_groups()["Cube"].geometry.uvs
    bpy.ops.wm.save_as_mainfile(filepath=(file := str(tmp_path / "array.blend")))
    run_without_addon(
        f"import bpy; bpy.ops.wm.open_mainfile(filepath={file!r}); "
        "mesh = bpy.context.evaluated_depsgraph_get().objects['Cube'].data; "
        f"assert [item.vector[:] for item in mesh.uv_layers[1].uv] == {list(map(tuple, uvs.tolist()))}"
    )


def test_fix_all_unwraps_text_and_curves_without_conversion(scene):
    bpy.ops.object.text_add()
    bpy.ops.curve.primitive_bezier_circle_add()
    bpy.context.object.data.bevel_depth = 0.1
    assert not run_fix(fix_all).warnings
    assert get_finding_codes("uv") == []
    assert {obj.type for obj in scene.objects} == {"FONT", "CURVE"}


def test_make_lightmap_uvs_warns_about_linked_meshes_and_generated_instances(scene, tmp_path):
    bpy.data.libraries.write(file := str(tmp_path / "kit.blend"), {add_primitive("cube")})
    bpy.data.objects.remove(bpy.context.object)
    with bpy.data.libraries.load(file, link=True) as (_, target):
        target.objects = ["Cube"]
    scene.collection.objects.link(target.objects[0])
    add_scatter(2)
    original_state = create_snapshot()
    warnings = " ".join(run_fix(make_lightmap_uvs).warnings)
    assert "kit.blend" in warnings
    assert "Realize Instances" in warnings
    assert create_snapshot() == original_state
    assert get_finding_codes("uv") == ["uv-missing"] * 2


def test_fixes_revert_on_cancellation_or_cleanup(scene):
    add_primitive("cube").modifiers.new("", "MIRROR")
    add_tiles(boxes=[(0, 0, 2, 2)])
    scene.cycles.use_fast_gi = True
    original_state = create_snapshot()
    with CleanupStack() as cleanup:
        assert run_fix(make_lightmap_uvs, cleanup=cleanup).layouts
    assert create_snapshot() == original_state
    for step_count in range(1, 5):
        job = fix_all(scene, bpy.context.view_layer)
        for _ in range(step_count):
            next(job)
        job.close()
        assert create_snapshot() == original_state


def test_make_lightmap_uvs_avoids_overlap_on_spiral_ramp(scene):
    angles = np.linspace(0, 6 * np.pi, 61)
    vertices = [(r * np.cos(angle), r * np.sin(angle), angle / 5) for angle in angles for r in (1, 2)]
    add_mesh_object("Ramp", vertices, [(n, n + 1, n + 3, n + 2) for n in range(0, 120, 2)])
    assert 3 <= next(iter(run_fix(make_lightmap_uvs).layouts.values())).island_count <= 8
    assert get_finding_codes("uv", resolution=1024) == []


def test_make_lightmap_uvs_splits_ramp_from_adjacent_floor(scene):
    floor = [(0, 0, 0), (1, 0, 0), (2, 0, 0), (0, 1, 0), (1, 1, 0), (2, 1, 0), (0, 3, 0), (1, 3, 0)]
    add_mesh_object(
        "Ramp", [*floor, (1, 3, 1), (2, 3, 1)], [(0, 1, 4, 3), (1, 2, 5, 4), (3, 4, 7, 6), (4, 5, 9, 8)]
    )
    run_fix(make_lightmap_uvs)
    islands = label_uv_islands(read_instance_groups()["Ramp"].geometry)
    assert islands[4] != islands[6]


def test_effective_resolution_increases_to_fit_islands(scene):
    obj = add_tiles(boxes=[(0, 0, 1, 1)] * 900)
    obj.cubelight_lightmap.resolution = 16
    run_fix(make_lightmap_uvs)
    assert run_check().objects[0].resolution > 90
    assert obj.cubelight_lightmap.resolution == 16
    assert get_finding_codes("uv") == []


def test_flip_faces_reverses_only_flipped_faces(scene):
    mesh = add_primitive("cube").data
    normals = [face.normal.copy() for face in mesh.polygons]
    mesh.polygons[2].flip()
    mesh.update()
    assert flip_faces(scene, bpy.context.view_layer).summary == "Flipped 1 face"
    assert [face.normal for face in mesh.polygons] == normals


@pytest.mark.parametrize("variant", ["plain", "custom normals", "modifier"])
@pytest.mark.parametrize("seed", range(3))
def test_flip_faces_clears_its_finding_and_adds_no_fault(scene, variant, seed):
    obj = add_primitive("uv_sphere", segments=12, ring_count=6)
    mesh = obj.data
    mesh.shade_smooth()
    for index in np.random.default_rng(seed).choice(72, 10 + 25 * seed, replace=False):
        mesh.polygons[index].flip()
    mesh.update()
    if variant == "custom normals":
        mesh.normals_split_custom_set([face.normal for face in mesh.polygons for _ in face.vertices])
    elif variant == "modifier":
        obj.modifiers.new("Array", "ARRAY").relative_offset_displace.x = 2
    add_light("SUN", 1, location=(0, 0, 9))
    run_fix(fix_all)
    assert get_finding_codes() == ["normals-flipped"]
    flip_faces(scene, bpy.context.view_layer)
    assert get_finding_codes() == []
    assert all(face.normal.dot(face.center) > 0 for face in mesh.polygons)
    assert min(loop.normal.dot(mesh.vertices[loop.vertex_index].co) for loop in mesh.loops) > 0.85
    obj.scale = (0.3, 0.3, 0.3)
    run_fix(fix_all)
    assert len(mesh.uv_layers) == 2


def test_fix_all_rejects_edit_mode(scene):
    add_primitive("cube")
    bpy.ops.object.mode_set(mode="EDIT")
    with pytest.raises(CubelightError, match="Object Mode"):
        run_fix(fix_all)


@pytest.mark.parametrize("modifier", [None, "ARRAY"])
def test_fix_all_repacks_generated_uvs_for_new_resolution(scene, modifier):
    scene.cubelight_check.resolution = 64
    obj = add_primitive("cube", size=0.15)
    if modifier:
        obj.modifiers.new("", modifier).relative_offset_displace.x = 2
    run_fix(make_lightmap_uvs)
    assert get_finding_codes("density") == ["density-high"]
    run_fix(fix_all)
    assert get_finding_codes("density") == get_finding_codes("uv") == []
    assert len(obj.modifiers) == 2 * bool(modifier)


def test_apply_target_density_keeps_edited_generated_uvs(scene):
    scene.cubelight_check.resolution = 64
    obj = add_primitive("cube", size=0.2)
    run_fix(make_lightmap_uvs)
    obj.data.uv_layers[1].uv[0].vector.x += 1e-4
    edited = read_uv_map(obj, 1)
    assert "islands apart" in run_fix(apply_target_density).warnings[0]
    assert (read_uv_map(obj, 1) == edited).all()


def test_make_lightmap_uvs_pads_for_all_mesh_users(scene):
    obj = add_primitive("cube")
    obj.cubelight_lightmap.resolution = 512
    link_object("Twin", obj.data).cubelight_lightmap.resolution = 32
    run_fix(make_lightmap_uvs, objects=[obj])
    assert get_finding_codes("uv") == []


def test_duplicate_keeps_stored_uvs_when_original_is_unwrapped(scene):
    scene.cubelight_check.resolution = 64
    original = add_primitive("cube")
    original.modifiers.new("Array", "ARRAY")
    run_fix(make_lightmap_uvs)
    bpy.ops.object.duplicate()
    original.modifiers["Array"].count = 4
    assert list(run_fix(make_lightmap_uvs).layouts) == [original]
    assert get_finding_codes("uv") == []
