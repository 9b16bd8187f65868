"""Sheets that are visible from both sides: their detection, back cells, views and export."""

import bpy
import bmesh
import numpy as np
import pytest

from cubelight.addon.blend import set_blend
from cubelight.addon.fog.exporters import unfogged_export
from cubelight.addon.geometry.atlas_packing import pack_cells
from cubelight.addon.lightmap.back_cells import BackCells, iterate_cells
from cubelight.addon.lightmap.layout import BakeInstance, collect_atlas_triangles
from cubelight.addon.lightmap.metadata import decode_face_mask, load_metadata
from cubelight.addon.materials.effects import refresh_materials
from cubelight.addon.materials.synchronization import is_private_material_edited
from cubelight.addon.scene.file_io import open_scene, save_scene
from cubelight.addon.scene.fingerprint import compute_fingerprint
from cubelight.addon.scene.traversal import read_scene_geometry
from cubelight.shaders.graph.layers import is_backface_culled
from support.levels import SQUARE, add_collection_instance, add_mesh_object, link_object, move_to_collection
from support.lightmaps import Lightmaps, add_floor, add_sun, create_uv_grid, run_bake
from support.scenes import (
    add_camera,
    add_primitive,
    create_diffuse_material,
    render_image,
    render_without_addon,
    set_world,
)
from support.snapshot import create_snapshot

FLOOR_ALBEDO = 0.3


def add_sunlit_floor():
    """A small sheet high above this floor bakes to 1 on top, and to `FLOOR_ALBEDO` underneath."""
    add_floor(size=400, resolution=8, material=create_diffuse_material(FLOOR_ALBEDO))
    return add_sun()


def get_back_names(lightmaps):
    return {instance["back_of"] for instance in lightmaps.index["instances"] if "back_of" in instance}


def add_partial_sheet(material, **values):
    """Add one mesh of two squares, at x = 0 and 1. A cover below the second leaves its back no clearance."""
    corners = np.pad((SQUARE - 0.5) * 0.6, ((0, 0), (0, 1)))
    uvs = np.vstack([SQUARE * (0.4, 1), SQUARE * (0.4, 1) + (0.6, 0)])
    positions = np.vstack([corners, corners + np.array([1, 0, 0])])
    obj = add_mesh_object("Partial", positions, [(0, 1, 2, 3), (4, 5, 6, 7)], uvs, **values)
    obj.data.materials.append(material)
    cover = add_floor("Cover", 0.9, location=np.add(obj.location, (1, 0, -0.01)))
    cover.cubelight_lightmap.cast_only, cover.visible_camera = True, False
    return obj


def add_sheet_row():
    """Add white sheets at x = 0 to 5. Return the expected values from above and from below."""
    white = create_diffuse_material(1)
    bpy.context.scene.cubelight_check.resolution = 16
    sheet = add_floor("Sheet", 0.6, 16, white, location=(0, 0, 8))
    link_object("Mirrored", sheet.data, location=(1, 0, 8), scale=(-1, 1, 1))
    kit = move_to_collection(add_floor("Kit", 0.6, 16, white))
    add_collection_instance("Upright", kit, location=(2, 0, 8))
    add_collection_instance("Inverted", kit, location=(3, 0, 8), rotation_euler=(np.pi, 0, 0))
    add_partial_sheet(white, location=(4, 0, 8))
    return [1] * 6, [FLOOR_ALBEDO] * 5 + [1]


def render_sheet_row(side, renderer="cycles"):
    """Return the values at x = 0 to 5, from above if `side` is 1 and from below if it is -1."""
    camera = add_camera((2.5, 0, 8 + side), type="ORTHO", ortho_scale=6)
    camera.rotation_euler = (0 if side > 0 else np.pi, 0, 0)
    return render_image(renderer, (30, 5), samples=1)[2, 2::5, 0]


@pytest.mark.parametrize("seed", range(2))
def test_back_cell_has_only_floor_bounce(scene, seed):
    rng = np.random.default_rng(seed)
    add_sunlit_floor()
    location, angle = rng.uniform((-20, -20, 6), (20, 20, 9)), rng.uniform(0, 2 * np.pi)
    add_floor("Sheet", 0.6, location=location, rotation_euler=(0, 0, angle))
    lightmaps = run_bake(samples=32)
    assert list(lightmaps.instances) == ["Floor", "Sheet", "Sheet (back)"]
    assert lightmaps.sample("Sheet", create_uv_grid()) == pytest.approx(1, abs=0.01)
    assert lightmaps.sample("Sheet (back)", create_uv_grid()) == pytest.approx(FLOOR_ALBEDO, abs=0.015)


def test_sparse_back_cell_has_traced_sheets_and_copied_charts(scene):
    """Three small sheets share a mesh with a large face on the floor, so their charts are compacted."""
    add_sunlit_floor()
    square = np.pad(SQUARE - 0.5, ((0, 0), (0, 1)))
    sheet_uvs = [(0.1, 0.93), (0.5, 0.94), (0.9, 0.92)]
    positions = [square * 0.5 + (index, 0, 8) for index in range(3)] + [np.add(square, (30, 0, 0.01))]
    uvs = [SQUARE * 0.05 + corner for corner in sheet_uvs] + [SQUARE * 0.9]
    obj = add_mesh_object("Mixed", np.vstack(positions), np.arange(16).reshape(4, 4).tolist(), np.vstack(uvs))
    obj.cubelight_lightmap.resolution = 256
    lightmaps = run_bake(samples=32)
    for corner in sheet_uvs:
        points = create_uv_grid() * 0.05 + corner
        assert lightmaps.sample("Mixed", points) == pytest.approx(1, abs=0.01)
        assert lightmaps.sample("Mixed (back)", points) == pytest.approx(FLOOR_ALBEDO, abs=0.03)
    assert lightmaps.sample("Mixed (back)", create_uv_grid() * 0.9) == pytest.approx(1, abs=0.01)


def test_back_cell_does_not_copy_the_padding_of_a_neighboring_cell(scene):
    add_partial_sheet(create_diffuse_material(1))
    groups = read_scene_geometry(scene, bpy.context.view_layer, include_shading=True).instance_groups
    instances = [BakeInstance(group, 0, (16, 16), None, 1) for group in groups]
    (atlas,) = pack_cells(np.full((2, 2), 16), 64)
    surface, region = collect_atlas_triangles(atlas, instances), dict(iterate_cells(atlas))[0]
    # The rows of the first cell belong in turn to its sheet, its covered square and the other instance.
    row_charts = np.resize(surface.chart_ids[::2], 16)
    chart_ids = np.full((atlas.height, atlas.width), -1)
    chart_ids[region] = row_charts[:, None]
    back_cells = BackCells(instances, {0: np.arange(4) < 2})
    back_cells.store_front_cells(atlas, surface, np.ones((*chart_ids.shape, 3)), chart_ids)
    back_cells.copy_front_charts(atlas, radiance := np.zeros((*chart_ids.shape, 3)))
    assert (radiance[region] == (np.arange(16) % 3 == 1)[:, None, None]).all()


def test_only_visible_backs_get_cells(scene):
    scene.cubelight_check.resolution = 24
    add_sunlit_floor()
    add_floor("Roof", 10, location=(0, 30, 2.5))
    add_floor("Inverted roof", 10, location=(0, -30, 2.5), rotation_euler=(np.pi, 0, 0))
    add_floor("Banner", 1, location=(0, 0, 2), rotation_euler=(np.pi / 2, 0, 0))
    add_floor("Rug", 2, location=(5, 0, 0.01))
    add_floor("Coplanar rug", 2, location=(10, 0, 0))
    add_floor("Culled", 1, material=create_diffuse_material(1), location=(15, 0, 2))
    bpy.data.objects["Culled"].active_material.use_backface_culling = True
    for name, angle in (("Upper layer", 0), ("Lower layer", np.pi)):
        add_floor(name, 1, location=(20, 0, 2), rotation_euler=(angle, 0, 0))
    add_primitive("cube", location=(25, 0, 0.5))
    add_primitive("cylinder", vertices=6, location=(30, 0, 1), end_fill_type="NOTHING").name = "Tube"
    add_primitive("cone", vertices=4, depth=0.6, location=(35, 0, 0.3), end_fill_type="NOTHING")
    assert get_back_names(run_bake(samples=1)) == {"Roof", "Inverted roof", "Banner", "Tube"}


def test_culled_back_gets_a_cell_only_if_it_closes_a_room(scene):
    scene.cubelight_check.resolution = 24
    add_sunlit_floor()
    material = create_diffuse_material(0.5)
    material.use_backface_culling = True
    add_floor("Ceiling", 4, material=material, location=(0, 0, 2))
    add_floor("Cutaway ceiling", 4, material=material, location=(10, 0, 2), rotation_euler=(np.pi, 0, 0))
    add_floor("Cutaway wall", 4, material=material, location=(20, 0, 2), rotation_euler=(np.pi / 2, 0, 0))
    assert get_back_names(run_bake(samples=1)) == {"Ceiling"}
    (back,) = (transform.back for transform in load_metadata(scene).transforms if transform.back)
    assert decode_face_mask(back.faces).all()


def add_ceiling_tile(material, **values):
    """Add a floor tile with a rim and no underside. Nothing can see the back of its rim in a wall."""
    tile = add_primitive("cube", material, size=1, **values)
    editable = bmesh.new()
    editable.from_mesh(tile.data)
    bmesh.ops.scale(editable, vec=(4, 4, 0.2), verts=editable.verts)
    bmesh.ops.delete(
        editable, geom=[face for face in editable.faces if face.normal.z < -0.5], context="FACES"
    )
    editable.to_mesh(tile.data)
    return tile


def test_reversed_faces_are_equal_at_every_resolution(scene):
    add_sunlit_floor()
    (material := create_diffuse_material(0.5)).use_backface_culling = True
    add_ceiling_tile(material, location=(0, 0, 2)).name = "Ceiling"
    add_primitive("cube", size=1, location=(1.98, 0, 1.1), scale=(0.1, 4.2, 2.2)).name = "Wall"
    add_primitive("monkey", location=(10, 0, 0.3))
    add_primitive("cylinder", vertices=24, depth=4, location=(20, 0, 2), end_fill_type="NOTHING")
    results = []
    for scene.cubelight_check.resolution in (32, 96):
        run_bake(samples=1, mode="ao", denoise=False)
        transforms = load_metadata(scene).transforms
        results.append({transform.name: transform.back.faces for transform in transforms if transform.back})
        bpy.ops.cubelight.clear_lightmaps()
    assert results[0] == results[1]
    assert decode_face_mask(results[0]["Ceiling"]).all()


@pytest.mark.parametrize("view", ["baked", "lighting"])
def test_view_replaces_culling_without_changing_a_result(scene, tmp_path, view):
    add_sunlit_floor()
    (material := create_diffuse_material(0.5)).use_backface_culling = True
    (other_material := create_diffuse_material(0.5)).use_backface_culling = True
    add_floor("Ceiling", 4, material=material, location=(0, 0, 2))
    add_floor("Rug", 1, material=material, location=(0, 0, 0.01))
    add_floor("Other rug", 1, material=other_material, location=(2, 0, 0.01))
    scene.cubelight_lightmaps.folder = str(tmp_path)
    run_bake(samples=1, output={"export": "glb"})
    previous_state = create_snapshot()
    expected = compute_fingerprint(bpy.context.evaluated_depsgraph_get())
    scene.cubelight_lightmaps.view = view
    assert (material.use_backface_culling, other_material.use_backface_culling) == (False, True)
    assert compute_fingerprint(bpy.context.evaluated_depsgraph_get()) == expected
    scene.cubelight_lightmaps.view = "lit"
    assert create_snapshot() == previous_state
    scene.cubelight_lightmaps.view = view
    bpy.ops.cubelight.write_lightmaps()
    assert next(tmp_path.glob("*.glb")).read_bytes().count(b'"doubleSided":true') == 1  # The floor.
    with unfogged_export():
        bpy.ops.export_scene.gltf(filepath=str(path := tmp_path / "exported.glb"))
    assert path.read_bytes().count(b'"doubleSided":true') == 1
    assert not material.use_backface_culling


@pytest.mark.parametrize("is_culled", [True, False])
def test_private_material_follows_culling_of_its_original_in_baked_view(scene, is_culled):
    add_sunlit_floor()
    (material := create_diffuse_material(0.5)).use_backface_culling = True
    set_blend(scene, [ceiling := add_floor("Ceiling", 4, 8, material, location=(0, 0, 2))], "TRANSLUCENT")
    run_bake(samples=1, view="baked")
    private = ceiling.active_material
    assert not private.use_backface_culling
    material.roughness, material.use_backface_culling = 0.25, is_culled
    refresh_materials([private])
    assert (private.roughness, private.use_backface_culling) == (0.25, False)
    assert is_backface_culled(private) == is_culled
    scene.cubelight_lightmaps.view = "lit"
    assert private.use_backface_culling == is_culled
    assert not is_private_material_edited(private)


def test_banner_in_closed_room_gets_back_cell(scene):
    scene.cubelight_check.resolution = 24
    add_primitive("cube", size=6).data.flip_normals()
    add_floor("Banner", 1, rotation_euler=(np.pi / 2, 0, 0))
    assert get_back_names(run_bake(samples=1, mode="ao")) == {"Banner"}


def test_leaves_of_dense_foliage_get_lit_backs(scene):
    rng, leaf_count = np.random.default_rng(0), 400
    add_sunlit_floor()
    frames = np.linalg.qr(rng.normal(size=(leaf_count, 3, 3)))[0][:, :2]
    corners = (SQUARE - 0.5) * 0.3 @ frames + rng.normal(0, 0.6, (leaf_count, 1, 3))
    faces = np.arange(4 * leaf_count).reshape(-1, 4).tolist()
    tree = add_mesh_object("Tree", corners.reshape(-1, 3), faces, location=(0, 0, 4))
    tree.cubelight_lightmap.resolution = 128
    run_bake(samples=1)
    (back,) = (transform.back for transform in load_metadata(scene).transforms if transform.back)
    assert decode_face_mask(back.faces).mean() > 0.97


def test_back_of_folded_sheet_is_not_treated_as_solid(scene):
    """The back sees only black surfaces. A sample that left a fold, as it does a solid, would see the sky."""
    set_world(1)
    add_floor(size=400, resolution=8, material=create_diffuse_material(0))
    xs = np.linspace(-1, 1, 9)
    positions = [(x, y, 2 + 0.3 * (index % 2)) for index, x in enumerate(xs) for y in (-1, 1)]
    faces = [(2 * index, 2 * index + 2, 2 * index + 3, 2 * index + 1) for index in range(8)]
    uvs = (np.array(positions)[np.ravel(faces), :2] + 1) / 2
    curtain = add_mesh_object("Curtain", positions, faces, uvs)
    curtain.data.materials.append(create_diffuse_material(0))
    curtain.cubelight_lightmap.resolution = 24
    skirt = add_primitive(
        "cylinder", create_diffuse_material(0), vertices=4, radius=2**0.5, depth=0.4, end_fill_type="NOTHING"
    )
    skirt.location.z, skirt.rotation_euler.z, skirt.cubelight_lightmap.cast_only = 2.1, np.pi / 4, True
    assert run_bake(samples=32).sample("Curtain (back)", create_uv_grid()).mean() < 0.001


@pytest.mark.parametrize("renderer", ["cycles", "eevee"])
def test_view_shows_back_cell_or_front_texel(scene, renderer):
    light, (top, bottom) = add_sunlit_floor(), add_sheet_row()
    run_bake(samples=32, view="baked")
    bpy.data.objects.remove(light)
    bpy.data.objects["Floor"].hide_render = True
    assert render_sheet_row(-1, renderer) == pytest.approx(bottom, abs=0.02)
    if renderer == "cycles":  # EEVEE is slow without a GPU, and the row has a front that faces down.
        assert render_sheet_row(1) == pytest.approx(top, abs=0.02)


def test_saved_view_shows_back_cells_without_addon(scene, tmp_path):
    light, (_, bottom) = add_sunlit_floor(), add_sheet_row()
    run_bake(samples=32, view="lighting")
    light.hide_render = bpy.data.objects["Floor"].hide_render = True
    render_sheet_row(-1)
    save_scene(tmp_path / "level.blend")
    assert render_without_addon(tmp_path / "level.blend")[2, 2::5, 0] == pytest.approx(bottom, abs=0.02)


def test_back_face_without_back_cell_shows_front_texel(scene):
    add_floor(size=0.6, material=create_diffuse_material(1), location=(0, 0, 8))
    add_sun()
    assert not get_back_names(run_bake(view="baked"))
    assert render_sheet_row(-1)[0] == pytest.approx(1, abs=0.01)


@pytest.mark.parametrize("model_format", ["glb", "fbx"])
def test_model_has_reversed_single_sided_back_node(scene, tmp_path, model_format):
    add_sunlit_floor()
    sheet = add_partial_sheet(create_diffuse_material(1), location=(0, 0, 8))
    sheet.cubelight_lightmap.resolution, sheet.active_material.name = 16, "Cloth"
    normal = np.array([0.6, 0, 0.8])
    sheet.data.shade_smooth()
    sheet.data.normals_split_custom_set([normal] * 8)
    run_bake(tmp_path, output={"export": model_format})
    bpy.data.batch_remove([*bpy.data.objects, *bpy.data.materials])
    importer = bpy.ops.import_scene.gltf if model_format == "glb" else bpy.ops.import_scene.fbx
    importer(filepath=str(tmp_path / f"level_lightmap.{model_format}"))
    front, back = bpy.data.objects["Partial"], bpy.data.objects["Partial (back)"]
    assert sum(face.area for face in back.data.polygons) == pytest.approx(0.36, rel=1e-3)
    assert -1e-4 < (back.matrix_world @ back.data.polygons[0].center).z - 8 < 0
    rotation = back.matrix_world.to_quaternion()
    assert (rotation @ back.data.polygons[0].normal).z == pytest.approx(-1, abs=1e-3)
    assert (rotation @ back.data.corner_normals[0].vector)[:] == pytest.approx(-normal, abs=0.01)
    assert max(corner.vector.x for corner in back.data.uv_layers[1].uv) == pytest.approx(0.4)
    materials = {
        round(face.center.x): front.data.materials[face.material_index] for face in front.data.polygons
    }
    assert [materials[x].name for x in (0, 1)] == ["Cloth (single-sided)", "Cloth"]
    assert back.data.materials[:] == [materials[0]]
    if model_format == "glb":
        assert [materials[x].use_backface_culling for x in (0, 1)] == [True, False]


def test_write_files_reproduces_model_and_keeps_scene(scene, tmp_path):
    add_sunlit_floor()
    add_sheet_row()
    add_floor("Sheet (back)", 1, location=(0, 5, 0))
    add_floor("x" * 63, 1, location=(0, 10, 3))
    scene.cubelight_lightmaps.folder = str(tmp_path / "second")
    first = run_bake(tmp_path, output={"export": "glb"}, samples=1)
    assert len(first.instances) == len(first.index["instances"])
    save_scene(tmp_path / "level.blend")
    open_scene(tmp_path / "level.blend")
    bpy.ops.cubelight.write_lightmaps()
    assert Lightmaps.read(tmp_path / "second" / "level_lightmap.json").index == first.index
    models = [
        (directory / "level_lightmap.glb").read_bytes() for directory in (tmp_path, tmp_path / "second")
    ]
    assert models[0] == models[1]
    previous_state = create_snapshot()
    bpy.ops.cubelight.write_lightmaps()
    assert create_snapshot() == previous_state


def test_write_files_omits_back_node_of_edited_mesh(scene, tmp_path):
    add_sunlit_floor()
    sheet = add_floor("Sheet", 1, location=(0, 0, 3))
    scene.cubelight_lightmaps.folder = str(tmp_path)
    run_bake(output={"export": "glb"}, samples=1)
    sheet.modifiers.new("Array", "ARRAY")
    bpy.ops.cubelight.write_lightmaps()
    model = next(tmp_path.glob("*.glb")).read_bytes()
    assert b'"Sheet"' in model
    assert b"(back)" not in model
