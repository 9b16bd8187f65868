"""The state of the .blend and the output directory after baking, canceling, clearing and saving."""

import shutil
from pathlib import Path

import bpy
import bmesh
import numpy as np
import pytest

import cubelight
from cubelight.addon.errors import CubelightError
from cubelight.addon.jobs import run
from cubelight.addon.lightmap.staleness import find_changes
from cubelight.addon.scene.file_io import open_scene, save_scene
from cubelight.addon.scene.traversal import read_uvs
from support.levels import SQUARE, link_object
from support.lightmaps import Lightmaps, add_floor, add_sun, create_bake_job, run_bake
from support.scenes import add_primitive, create_diffuse_material, set_world
from support.snapshot import create_snapshot


@pytest.fixture
def level(scene):
    """A scene with missing UVs, overlapping UVs, a modifier and meshes without a material."""
    scene.cubelight_check.resolution = 16
    add_floor(material=create_diffuse_material(0.5))
    add_primitive("cube", size=0.5, location=(1, 1, 0.25)).data.uv_layers.new(name="Detail").uv.foreach_set(
        "vector", np.tile(SQUARE, (6, 1)).ravel()
    )
    add_primitive("cube", size=0.5, location=(-1, 1, 0.25)).modifiers.new("Array", "ARRAY")
    add_primitive("monkey", size=0.5, location=(0, -1, 1), calc_uvs=False)
    add_sun()
    scene.cubelight_lightmaps.samples, scene.cubelight_lightmaps.denoise = 8, False
    return scene


def read_directory(directory):
    return {file.name: file.read_bytes() for file in directory.iterdir()}


def diff_snapshot(previous_state):
    current_state = create_snapshot()
    return {
        key: (previous_state.get(key), current_state.get(key))
        for key in previous_state | current_state
        if previous_state.get(key) != current_state.get(key)
    }


def test_clear_restores_scene_and_deletes_only_unmodified_outputs(level, tmp_path):
    previous_state = create_snapshot()
    (tmp_path / "level_lightmap_9.exr").write_text("theirs")
    run_bake(tmp_path, view="baked")
    run_bake(tmp_path, output={"export": "glb"})
    (tmp_path / "level_lightmap.json").write_text("edited")
    level.cubelight_lightmaps.export = "none"
    assert bpy.ops.cubelight.clear_lightmaps() == {"FINISHED"}
    assert diff_snapshot(previous_state) == {}
    assert read_directory(tmp_path) == {"level_lightmap_9.exr": b"theirs", "level_lightmap.json": b"edited"}


def test_clear_keeps_atlas_that_a_material_reads(scene, tmp_path):
    add_floor(material=(material := create_diffuse_material(0.5)))
    run_bake(tmp_path)
    texture = material.node_tree.nodes.new("ShaderNodeTexImage")
    texture.image = bpy.data.images.load(str(tmp_path / "level_lightmap_0.exr"))
    bpy.ops.cubelight.clear_lightmaps()
    assert list(read_directory(tmp_path)) == ["level_lightmap_0.exr"]


def test_fix_all_keeps_joined_user_uv_map_named_lightmap(scene):
    target = add_primitive("cube")
    bpy.ops.cubelight.fix_all()
    add_primitive("cube", location=(3, 0, 0)).data.uv_layers.new(name="Lightmap")
    target.select_set(True)
    bpy.context.view_layer.objects.active = target
    bpy.ops.object.join()
    expected = read_uvs(target.data, "Lightmap")
    bpy.ops.cubelight.fix_all()
    assert np.array_equal(read_uvs(target.data, "Lightmap"), expected)
    assert target.cubelight_lightmap.uv_channel == 2


def test_fix_all_keeps_edited_generated_uv_map_after_topology_change(scene):
    mesh = add_primitive("cube").data
    bpy.ops.cubelight.fix_all()
    editable_mesh = bmesh.new()
    editable_mesh.from_mesh(mesh)
    bmesh.ops.triangulate(editable_mesh, faces=editable_mesh.faces)
    editable_mesh.to_mesh(mesh)
    expected = read_uvs(mesh, "Lightmap") * 3
    mesh.uv_layers["Lightmap"].uv.foreach_set("vector", expected.ravel())
    mesh.update()
    bpy.ops.cubelight.fix_all()
    assert np.array_equal(read_uvs(mesh, "Lightmap"), expected)
    assert bpy.context.object.cubelight_lightmap.uv_channel == 2


def test_clear_keeps_edited_uv_map(level):
    run_bake()
    mesh = bpy.data.objects["Suzanne"].data
    mesh.uv_layers[1].uv[0].vector.x += 0.001
    bpy.ops.cubelight.clear_lightmaps()
    assert len(mesh.uv_layers) == 2


def test_clear_keeps_a_later_user_map_in_its_channel(level):
    run_bake()
    layers = bpy.data.objects["Cube"].data.uv_layers
    layers.new(name="Wind")
    bpy.ops.cubelight.clear_lightmaps()
    assert layers.keys() == ["UVMap", "Detail", "Lightmap", "Wind"]


def test_rebake_reuses_zeroed_uv_map(level):
    mesh = bpy.data.objects["Cube"].data
    for _ in range(3):
        run_bake()
        mesh.uv_layers["Lightmap"].uv.foreach_set("vector", np.zeros(48))
        mesh.update()
    run_bake()
    assert len(mesh.uv_layers) == 3
    bpy.ops.cubelight.clear_lightmaps()
    assert mesh.uv_layers.keys() == ["UVMap", "Detail"]


@pytest.mark.parametrize("stop_at", ["Finding texels", "Tracing", "Stitching", "Exporting"])
def test_cancel_keeps_previous_bake(level, tmp_path, stop_at):
    run_bake(tmp_path, view="baked")
    add_primitive("cone", location=(0, 0, 3))
    previous_state, files = create_snapshot(), read_directory(tmp_path)

    def cancel_at_step(step):
        if stop_at in step.label:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run(create_bake_job(tmp_path, {"export": "glb"}, samples=2, mode="ao"), cancel_at_step)
    assert diff_snapshot(previous_state) == {}
    assert read_directory(tmp_path) == files


def test_bake_progress_is_monotonic(level, tmp_path):
    progress_values = []
    run(create_bake_job(tmp_path, atlas_size=32), lambda step: progress_values.append(step.done))
    assert progress_values == sorted(progress_values)
    assert progress_values[0] == 0
    assert 0.9 < progress_values[-1] <= 1


def test_rebake_deletes_superseded_atlases(scene, tmp_path):
    link_object("Second", add_floor(resolution=32).data, location=(9, 0, 0))
    assert len(run_bake(tmp_path, atlas_size=32).atlases) > 1
    run_bake(tmp_path, output={"format": "hdr"})
    assert set(read_directory(tmp_path)) == {
        "level_lightmap_0.hdr",
        "level_lightmap.json",
        "level_lightmap_probes_0.bin",
    }


def test_bake_of_unsaved_file_is_written_after_save_and_survives_move(level, tmp_path):
    assert bpy.ops.cubelight.bake_lightmaps(view="baked") == {"FINISHED"}
    with pytest.raises(RuntimeError, match="Save the file first"):
        bpy.ops.cubelight.write_lightmaps()
    save_scene(tmp_path / "first" / "Château 1.blend")
    assert bpy.ops.cubelight.write_lightmaps() == {"FINISHED"}
    bpy.ops.wm.save_mainfile()
    moved_directory = Path(shutil.move(tmp_path / "first", tmp_path / "moved"))
    lightmaps = Lightmaps.read(moved_directory / "lightmaps" / "Château 1_lightmap.json")
    assert lightmaps.sample("Floor", (0.1, 0.1))[0] == pytest.approx(1, abs=0.05)
    scene = open_scene(moved_directory / "Château 1.blend")
    assert find_changes(scene, bpy.context.view_layer) == []
    bpy.ops.cubelight.clear_lightmaps()
    assert read_directory(moved_directory / "lightmaps") == {}


def test_bake_survives_reregistration(level):
    run_bake(view="baked")
    previous_state = create_snapshot()
    cubelight.unregister()
    cubelight.register()
    assert diff_snapshot(previous_state) == {}


def test_empty_bake_reports_cause(scene):
    with pytest.raises(CubelightError, match="Nothing to bake: no mesh"):
        run_bake()
    add_floor().cubelight_lightmap.mobility = "MOVABLE"
    with pytest.raises(RuntimeError, match="Nothing to bake: every object is animated or marked"):
        bpy.ops.cubelight.bake_lightmaps()


def test_bake_includes_only_rendered_objects(scene):
    mesh = add_floor(hide_viewport=True).data
    link_object("Unrendered", mesh, location=(0, 0, 1), hide_render=True)
    link_object("Flat", mesh, location=(9, 0, 0), scale=(0, 0, 0))
    scene.collection.children.link(excluded := bpy.data.collections.new("Excluded"))
    link_object("Outside", mesh, excluded, location=(0, 0, 2))
    bpy.context.view_layer.layer_collection.children[0].exclude = True
    add_sun()
    lightmaps = run_bake(view="baked")
    assert list(lightmaps.instances) == ["Floor"]
    assert lightmaps.sample("Floor") == pytest.approx(1, abs=0.01)


def test_bake_ignores_scene_bake_and_film_settings(scene):
    add_floor()
    set_world(1)
    bake = scene.render.bake
    bake.target, bake.use_selected_to_active, bake.use_pass_color = "VERTEX_COLORS", True, True
    scene.cycles.film_exposure, scene.view_settings.exposure, scene.render.film_transparent = 3, 2, True
    assert run_bake(samples=32, denoise=True).atlases[0].mean() == pytest.approx(1, abs=0.01)


def test_linked_mesh_without_lightmap_uvs_only_casts_shadows(scene, tmp_path):
    roof = add_primitive("plane", create_diffuse_material(0), location=(0, 0, 2))
    bpy.data.libraries.write(str(tmp_path / "kit.blend"), {roof})
    bpy.data.objects.remove(roof)
    with bpy.data.libraries.load(str(tmp_path / "kit.blend"), link=True) as (_, requested):
        requested.objects = ["Plane"]
    scene.collection.objects.link(requested.objects[0])
    add_floor()
    add_sun()
    lightmaps = run_bake(view="baked")
    assert list(lightmaps.instances) == ["Floor"]
    assert lightmaps.sample("Floor").max() == 0
    assert any("kit.blend" in warning for warning in lightmaps.result.warnings)


def test_density_sets_resolution_per_instance(scene):
    small = add_floor("Small", 1, resolution=0)
    link_object("Large", small.data, location=(9, 0, 0), scale=(3, 3, 1))
    scene.unit_settings.scale_length = 0.5
    instances = run_bake(density=60.0).instances
    assert [instances[name]["resolution"] for name in ("Small", "Large")] == [32, 92]


def test_unwritable_directory_fails_before_baking(level, tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(CubelightError, match="Cannot write"):
        next(create_bake_job(tmp_path / "file" / "maps"))
