"""The Unreal writer on the sample level, which has every effect, and from a project."""

import json
from itertools import product
from types import SimpleNamespace

import bpy
import numpy as np
import pytest

from cubelight.addon.blender.images import read_raw_pixels
from cubelight.addon.level.assets import read_light_volume
from cubelight.addon.level.engines import WriteContext
from cubelight.addon.level.engines.unreal import WRITER
from cubelight.addon.level.settings import ExportSettings
from cubelight.addon.scene.file_io import save_scene
from support.fbx import read_fbx
from support.sample_level import copy_sample_export, open_sample_level
from support.scenes import add_primitive
from support.unreal_editor import UnrealEditor, read_actor_corners
from support.unreal_hlsl import compile_custom_expressions, needs_glslang


@pytest.fixture(scope="module")
def sample(tmp_path_factory):
    directory = tmp_path_factory.mktemp("sample")
    level = copy_sample_export(directory)
    WRITER.write(level, WriteContext(directory, directory, ExportSettings("unreal")))
    (directory / "DefaultEngine.ini").touch()
    editor = UnrealEditor(directory)
    editor.run_script(directory / "import_level.py")
    plan = json.loads((directory / "unreal.json").read_text())
    return SimpleNamespace(directory=directory, level=level, editor=editor, plan=plan)


@needs_glslang
def test_custom_expressions_compile_as_hlsl(sample):
    expected = {"Baked light", "Light volume", "Directional lightmap", "Phong", "Chrome", "View transform"}
    assert compile_custom_expressions(sample.directory) >= expected


def test_every_mesh_actor_has_the_bounds_of_its_evaluated_object(sample):
    scene, depsgraph = open_sample_level(), bpy.context.evaluated_depsgraph_get()
    names = {actor.label for actor in sample.editor.actors if type(actor).__name__ == "StaticMeshActor"}
    objects = [obj.evaluated_get(depsgraph) for obj in scene.objects if obj.name in names]
    assert any(obj.find_armature() for obj in objects)
    for obj in objects:
        expected = np.array([obj.matrix_world @ vertex.co for vertex in obj.data.vertices]) * (100, -100, 100)
        corners = read_actor_corners(sample.editor.find_actor(obj.name, "StaticMeshActor"))
        for reduce in (np.min, np.max):
            np.testing.assert_allclose(reduce(corners, 0), reduce(expected, 0), atol=0.1, err_msg=obj.name)


def test_light_volume_texture_has_each_probe_where_the_material_reads_it(sample):
    parameters = next(
        entry["parameters"]
        for entry in sample.plan["material_instances"]
        if "LightVolume" in entry["parameters"]
    )
    (file,) = (
        entry["file"]
        for entry in sample.plan["textures"]
        if entry["name"] == parameters["LightVolume"]["asset"]
    )
    texels = read_raw_pixels(sample.directory / file)[..., :3]
    coefficients = np.add(*read_light_volume(sample.directory, sample.level.light_volumes[-1]))
    x_count, y_count, z_count = (int(parameters["VolumeCounts"]["properties"][channel]) for channel in "rgb")
    for x, y, z in product((0, x_count - 1), (1, y_count - 1), (0, z_count - 1)):
        # Unreal's y is glTF's z.
        actual = texels[y + y_count * z, x + x_count * np.arange(9)]
        np.testing.assert_allclose(actual, coefficients[y, z, x], rtol=2e-3, atol=1e-3)


def test_project_exports_for_unreals_own_bake(cli, scene, tmp_path):
    add_primitive("cube")
    bpy.ops.cubelight.add_probe(location=(0, 0, 3), size=8, samples=1, denoise=False)
    save_scene(tmp_path / "room.blend")
    (tmp_path / "cubelight.toml").write_text(
        '[[export]]\nscenes = "room.blend"\nout = "out"\nengine = "unreal"\nunreal_bake = true'
    )
    status, _, error = cli("build", tmp_path)
    assert (status, "has not been run in Unreal" in error) == (0, True)
    assert json.loads((tmp_path / "out/room/unreal.json").read_text())["unreal_bake"]
    assert len(read_fbx(tmp_path / "out/room/level.fbx")["Cube"].uv_sets) == 2
