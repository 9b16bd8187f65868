"""A bake in a second Blender, while the scene is edited. `test_window.py` has its operator."""

import time

import bpy
import numpy as np
import pytest

from cubelight.addon.blender.images import write_image
from cubelight.addon.errors import CubelightError
from cubelight.addon.jobs import run
from cubelight.addon.light_volume.storage import load_probe_grids
from cubelight.addon.lightmap.background import bake_in_background
from cubelight.addon.lightmap.bake import bake, clear_lightmaps
from cubelight.addon.lightmap.metadata import load_metadata
from cubelight.addon.lightmap.sources import find_baked_objects
from cubelight.addon.lightmap.staleness import find_changes
from cubelight.addon.lightmap.view import find_active_scene
from cubelight.addon.scene.file_io import save_scene
from cubelight.addon.scene.traversal import read_uvs
from cubelight.addon.uv.storage import get_uv_modifiers
from cubelight.shaders.graph.builder import add_node, set_input
from support.lightmaps import Lightmaps, add_floor, add_sun, create_uv_grid
from support.scenes import add_primitive, create_diffuse_material, create_emission_material, set_world


def start_bake(**arguments):
    job = bake_in_background(bpy.context.scene, bpy.context.view_layer, **arguments)
    next(job)
    return job


def finish_bake(job):
    return run(job, lambda step: time.sleep(0.02))


def add_cube(name, x):
    cube = add_primitive("cube", create_diffuse_material(0), size=1, location=(x, 9, 0))
    cube.name = name
    return cube


def create_image_material(image):
    material = create_emission_material((0, 0, 0))
    emission = next(node for node in material.node_tree.nodes if node.type == "EMISSION")
    set_input(emission.inputs["Color"], add_node(material.node_tree, "TexImage", image=image)["Color"])
    return material


@pytest.fixture
def level(scene, tmp_path):
    settings = scene.cubelight_lightmaps
    settings.quality, settings.samples, settings.denoise = "preview", 4, False
    scene.cubelight_check.resolution = 16
    add_floor(material=create_diffuse_material(0))
    add_sun()
    save_scene(tmp_path / "level.blend")
    return scene


def test_background_bake_stores_result_and_keeps_edits_made_meanwhile(level, tmp_path):
    level.cubelight_lightmaps.directional = True
    plain, moved, renamed, unwrapped, deleted, arrayed = (
        add_cube(name, 3 * x)
        for x, name in enumerate(("Plain", "Moved", "Old name", "Unwrapped", "Deleted", "Arrayed"))
    )
    arrayed.modifiers.new("Array", "ARRAY").relative_offset_displace = (2, 0, 0)
    write_image(np.zeros((2, 2, 4), np.float32), tmp_path / "black.png")
    saved, painted = bpy.data.images.load("//black.png"), bpy.data.images.new("Painted", 2, 2)
    painted.pixels = [0, 0, 1, 1] * 4
    add_floor("Poster", material=create_image_material(saved), location=(0, -9, 0))
    add_floor("Lamp", material=create_image_material(painted), location=(0, -20, 0))
    add_floor("Under lamp", 1, location=(0, -20, -0.05))
    job = start_bake(view="baked")

    moved.location.z, renamed.name = 5, "New name"
    unwrapped.data.uv_layers.new(name="Mine")
    user_uvs = read_uvs(unwrapped.data, "Mine")
    bpy.data.objects.remove(deleted)
    assert not (tmp_path / "lightmaps").exists()
    result = finish_bake(job)

    assert find_changes(level, bpy.context.view_layer) == [
        "Material Matte.005",  # That of the deleted cube.
        *(f"Object {name}" for name in ("Deleted", "Moved", "New name", "Old name", "Unwrapped")),
    ]
    assert unwrapped.data.uv_layers.keys() == ["UVMap", "Mine"]
    assert np.array_equal(read_uvs(unwrapped.data, "Mine"), user_uvs)
    baked_objects = find_baked_objects(load_metadata(level))
    assert baked_objects["Old name"] == [renamed]
    assert "Unwrapped" not in baked_objects
    assert str(tmp_path / "lightmaps") in result.summary
    lightmaps = Lightmaps.read(tmp_path / "lightmaps" / "level_lightmap.json")
    for obj in (plain, arrayed):
        light, normals = lightmaps.sample_faces(obj)
        assert light[:, 0] == pytest.approx(normals[:, 2].clip(0), abs=0.01)
    lamp_light = lightmaps.sample("Under lamp", create_uv_grid()).mean(axis=(0, 1))  # One texel is noisy.
    assert lamp_light == pytest.approx((0, 0, 1), abs=0.05)
    assert level.cubelight_lightmaps.view == "baked"
    assert level.cubelight_lightmaps.direction_atlases.packed_files
    assert load_probe_grids(level)
    assert load_metadata(level).report.device == result.device != ""

    clear_lightmaps(level)
    assert plain.data.uv_layers.keys() == ["UVMap"]
    assert not get_uv_modifiers(arrayed)
    assert not list((tmp_path / "lightmaps").iterdir())


def test_background_bake_has_values_of_python_drivers(level):
    sun, floor = bpy.data.objects["Sun"], bpy.data.objects["Floor"]
    level.cubelight_light_volumes.light_volumes, floor["Wear"] = False, 1.0
    color = floor.active_material.node_tree.nodes["Diffuse BSDF"].inputs["Color"]
    bpy.context.preferences.filepaths.use_scripts_auto_execute = True
    try:
        for curve, value in (
            (sun.data.driver_add("energy"), 2 * np.pi),
            (sun.data.driver_add("color", 1), 0.5),
            (floor.driver_add('["Wear"]'), 3),
            (color.driver_add("default_value", 2), 0.25),
        ):
            curve.driver.use_self = True
            curve.driver.expression = f"len(self.name[:0]) + {value}"
        bpy.context.view_layer.update()
        result = finish_bake(start_bake())
        assert Lightmaps.read(result.files[0]).sample("Floor") == pytest.approx((2, 1, 2), abs=0.01)
        assert find_changes(level, bpy.context.view_layer) == []
    finally:
        bpy.context.preferences.filepaths.use_scripts_auto_execute = False


def test_save_as_during_background_bake_writes_no_files_for_the_previous_file(level, tmp_path):
    job = start_bake()
    save_scene(tmp_path / "other.blend")
    result = finish_bake(job)
    assert not (tmp_path / "lightmaps").exists()
    assert any("Write Files" in warning for warning in result.warnings)
    assert load_metadata(level).transforms[0].object == "Floor"


@pytest.mark.parametrize("create_job", [bake, bake_in_background])
def test_bake_of_scene_without_users_keeps_baked_view_of_other_scene(level, create_job):
    level.cubelight_light_volumes.light_volumes = False
    other_scene = level.copy()
    assert other_scene.users == 0, "a save omits this scene"
    run(bake(level, bpy.context.view_layer, view="baked", writes_files=False))
    with bpy.context.temp_override(scene=other_scene, view_layer=other_scene.view_layers[0]):
        finish_bake(create_job(other_scene, other_scene.view_layers[0], writes_files=False))
    assert (level.cubelight_lightmaps.view, other_scene.cubelight_lightmaps.view) == ("baked", "lit")
    assert find_active_scene() == level
    assert not other_scene.use_fake_user
    assert find_changes(other_scene, other_scene.view_layers[0]) == []


def test_background_bake_reports_error_of_child(level):
    with pytest.raises(CubelightError, match="bake everything first"):
        finish_bake(start_bake(objects=list(level.objects)))
    assert not level.cubelight_lightmaps.record


def test_background_bake_of_volumes_alone_is_kept_if_files_cannot_be_written(level, tmp_path):
    set_world(0.5)
    job = start_bake(volumes_only=True)
    (tmp_path / "lightmaps").write_text("not a directory")
    assert "press Write Files" in finish_bake(job).warnings[-1]
    assert load_probe_grids(level)[0].sky[0] == pytest.approx([0.5 * np.sqrt(4 * np.pi)] * 3, rel=0.02)
    assert not level.cubelight_lightmaps.atlases
    assert find_changes(level, bpy.context.view_layer) == []
