"""Bake Selected."""

import bpy
import bmesh
import numpy as np
import pytest
from mathutils import Matrix

from cubelight.addon.errors import CubelightError
from cubelight.addon.jobs import run
from cubelight.addon.light_volume.storage import get_probe_image
from cubelight.addon.lightmap.metadata import load_metadata
from cubelight.addon.lightmap.partial_bake import ADJACENT_LIGHT_LABEL
from cubelight.addon.lightmap.sources import find_baked_objects
from cubelight.addon.lightmap.staleness import find_changes
from cubelight.addon.scene.file_io import save_scene
from support.levels import add_collection_instance, link_object, move_to_collection
from support.lightmaps import Lightmaps, add_floor, add_sun, create_bake_job, create_uv_grid, run_bake
from support.scenes import add_primitive, create_diffuse_material


@pytest.fixture
def tiles(scene):
    """Three black tiles in a row under a sun: two with automatic cells, and one with a fixed resolution."""
    scene.cubelight_light_volumes.light_volumes = False
    scene.cubelight_check.ideal_density = 8
    add_sun()
    black = create_diffuse_material(0)
    return [
        add_floor(name, 2, size, black, location=(x, 0, 0))
        for name, size, x in (("A", 0, 0), ("B", 0, 3), ("C", 16, 6))
    ]


def set_sun(value):
    bpy.data.lights["Sun"].energy = value * np.pi


def list_changes():
    return find_changes(bpy.context.scene, bpy.context.view_layer)


@pytest.mark.parametrize("directional", [False, True])
def test_partial_bake_replaces_only_cells_of_its_objects(tiles, directional):
    full = run_bake(directional=directional)
    set_sun(2)
    partial = run_bake(objects=[tiles[0], tiles[2]], directional=directional)
    assert partial.index["instances"] == full.index["instances"]
    for name, expected in (("A", 2), ("B", 1), ("C", 2)):
        assert partial.sample(name, create_uv_grid()) == pytest.approx(expected, abs=0.005)
    assert set(np.unique(partial.atlases[0].round(2))) == {1, 2}
    assert np.allclose(partial.directions, full.directions, atol=0.002)
    assert partial.result.instance_count == 2
    assert list_changes() == ["Light Sun", ADJACENT_LIGHT_LABEL]


def test_partial_bake_traces_texels_of_its_objects_only(tiles, tmp_path):
    add_floor("Terrain", 2, 256, location=(9, 0, 0))
    run_bake(samples=1)
    targets = set()

    def record_targets(step):
        if step.task and step.task.kind == "OBJECT_BAKE":
            targets.add(step.task.context["object"].active_material.node_tree.nodes.active.image.size[:])

    run(create_bake_job(tmp_path, objects=tiles[2:]), record_targets)
    assert targets == {(16, 16)}


def test_partial_bake_reports_other_changes_until_all_are_rebaked(scene, tiles):
    run_bake(view="baked")
    run_bake(objects=tiles[:1])
    assert list_changes() == []
    tiles[0].location.y = tiles[1].location.y = 1
    tiles[2].name = "Renamed"
    lightmaps = run_bake(objects=tiles[:1])
    assert list_changes() == [ADJACENT_LIGHT_LABEL, "Object B", "Object C", "Object Renamed"]
    assert [lightmaps.instances[name]["location"][1] for name in "AB"] == [1, 0]
    assert find_baked_objects(load_metadata(scene))["C"] == [tiles[2]]
    assert set(run_bake(objects=tiles).instances) == {"A", "B", "Renamed"}
    assert list_changes() == []


def test_partial_bake_keeps_probes_and_reports_them(scene, tiles):
    scene.cubelight_light_volumes.light_volumes = True
    run_bake(quality="preview")
    image = get_probe_image(scene)
    tiles[0].location.y = 1
    assert run_bake(objects=tiles, quality="preview").index["light_volumes"]
    assert get_probe_image(scene) == image
    assert list_changes() == [ADJACENT_LIGHT_LABEL]


def test_partial_bake_gives_new_cells_to_new_and_resized_objects(tiles):
    full = run_bake()
    set_sun(2)
    tiles[2].cubelight_lightmap.resolution = 32
    cube = add_primitive("cube", create_diffuse_material(0), location=(0, 5, 1))
    unselected = add_primitive("cube", location=(0, 50, 1))
    tile = add_floor("Tile", 1, material=create_diffuse_material(0))  # It must not light the cube's side.
    prefab = add_collection_instance("Prefab", move_to_collection(tile), location=(0, -5, 0))
    partial = run_bake(objects=[tiles[2], cube, prefab])
    assert np.array_equal(partial.atlases[0], full.atlases[0])
    assert partial.instances["C"]["resolution"] == 32
    assert [partial.sample(name)[0] for name in ("A", "C", "Prefab / Tile")] == pytest.approx(
        [1, 2, 2], abs=0.01
    )
    light, normals = partial.sample_faces(cube)
    assert light[:, 0] == pytest.approx(2 * normals[:, 2].clip(0), abs=0.01)
    assert len(unselected.data.uv_layers) == 1
    assert len(run_bake(objects=[tiles[2], cube, prefab]).atlases) == len(partial.atlases)


def test_partial_bake_includes_duplicates_of_mesh_that_it_unwraps_again(tiles):
    cube = add_primitive("cube", create_diffuse_material(0), location=(0, 5, 1))
    duplicate = link_object("Duplicate", cube.data, location=(5, 5, 1))
    run_bake()
    assert run_bake(objects=[cube]).result.instance_count == 1
    mesh = bmesh.new()
    mesh.from_mesh(cube.data)
    extruded = bmesh.ops.extrude_discrete_faces(
        mesh, faces=[face for face in mesh.faces if face.normal.z > 0.5]
    )
    bmesh.ops.translate(mesh, verts=extruded["faces"][0].verts, vec=(0, 0, 1))
    mesh.to_mesh(cube.data)
    cube.data.update()
    light, normals = run_bake(objects=[cube]).sample_faces(duplicate)
    assert light[:, 0] == pytest.approx(normals[:, 2].clip(0), abs=0.01)


def test_partial_bake_names_selected_light_that_has_changed(tiles):
    run_bake()
    set_sun(2)
    run_bake(objects=[tiles[0], bpy.data.objects["Sun"]])
    assert list_changes() == ["Light Sun", ADJACENT_LIGHT_LABEL]


def test_partial_bake_keeps_cell_of_renamed_object(tiles):
    full = run_bake()
    tiles[0].name = "Renamed"
    partial = run_bake(objects=tiles[:1])
    assert set(partial.instances) == {"Renamed", "B", "C"}
    assert len(partial.atlases) == 1
    assert partial.instances["Renamed"]["offset"] == full.instances["A"]["offset"]


@pytest.mark.parametrize("edit", ["rename", "separate"])
def test_partial_bake_gives_own_cell_to_other_user_of_replaced_cell(scene, tiles, edit):
    run_bake()
    if edit == "rename":
        other, other.name = tiles[0], "Other"
        selected = add_floor("A", 2, location=(0, 5, 0))
    else:
        selected, other = tiles[0], tiles[0].copy()
        other.name, other.data = "Other", other.data.copy()
        other.data.transform(Matrix.Translation((0, 5, 0)))
        scene.collection.objects.link(other)
    bpy.context.view_layer.update()
    lightmaps = run_bake(objects=[selected])
    baked_objects = find_baked_objects(load_metadata(scene))
    assert (baked_objects["A"], baked_objects["Other"]) == ([selected], [other])
    assert lightmaps.sample("Other") == pytest.approx(1, abs=0.005)


@pytest.mark.parametrize(("sun", "expected"), [(1.1, 1), (1.5, 1.5)])
def test_partial_bake_stitches_to_neighbor_unless_its_light_is_outdated(tiles, sun, expected):
    tiles[2].location.x = 5
    run_bake(directional=True)
    set_sun(sun)
    bpy.data.objects["Sun"].rotation_euler.y = 0.1
    lightmaps = run_bake(objects=tiles[2:], directional=True)
    edge = create_uv_grid()[1:-1, 0]
    assert lightmaps.sample("B", create_uv_grid()) == pytest.approx(1, abs=0.001)
    assert lightmaps.sample("C", edge) == pytest.approx(expected, abs=0.015)
    assert lightmaps.sample("C") == pytest.approx(sun, abs=0.015)
    assert lightmaps.sample_direction("C", edge)[:, 0] == pytest.approx(0.1 * (expected != 1), abs=0.015)


def test_partial_bake_updates_back_cell(tiles):
    add_floor(size=30, material=create_diffuse_material(0), location=(0, 0, -1))
    sheet = add_floor("Sheet", 1, location=(0, 5, 2), rotation_euler=(np.pi, 0, 0))
    full = run_bake()
    set_sun(2)
    partial = run_bake(objects=[sheet])
    assert partial.index["instances"] == full.index["instances"]
    assert partial.sample("Sheet (back)", create_uv_grid()) == pytest.approx(2, abs=0.005)


def test_partial_bake_refuses_missing_bake_other_mode_and_unbaked_objects(scene, tiles):
    with pytest.raises(CubelightError, match="bake everything first"):
        run_bake(objects=tiles)
    run_bake()
    record = scene.cubelight_lightmaps.record
    with pytest.raises(CubelightError, match="mode = full, not ao"):
        run_bake(objects=tiles, mode="ao")
    with pytest.raises(CubelightError, match="no lightmap belongs to Sun"):
        run_bake(objects=[bpy.data.objects["Sun"]])
    assert scene.cubelight_lightmaps.record == record


def test_operator_and_project_key_bake_selected_objects(scene, tiles, tmp_path, cli):
    save_scene(tmp_path / "level.blend")
    run_bake()
    set_sun(2)
    for obj in scene.objects:
        obj.select_set(obj == tiles[0])
    assert bpy.ops.cubelight.bake_selected() == {"FINISHED"}
    set_sun(3)
    save_scene(tmp_path / "level.blend")
    (tmp_path / "cubelight.toml").write_text(
        '[[lightmap]]\nscenes = "level.blend"\nout = "out"\nonly = ["b"]\n'
    )
    assert cli("build", tmp_path)[0] == 0
    lightmaps = Lightmaps.read(next(tmp_path.glob("out/**/level_lightmap.json")))
    assert [lightmaps.sample(name)[0] for name in "ABC"] == pytest.approx([2, 3, 1], abs=0.005)
