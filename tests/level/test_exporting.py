"""Export Level from Python, the operator, the command line and a project."""

from contextlib import closing

import bpy
import numpy as np
import pytest

from cubelight.addon import jobs
from cubelight.addon.blender.cleanup import CleanupStack
from cubelight.addon.errors import CubelightError
from cubelight.addon.level.assets import read_light_volume
from cubelight.addon.level.description import read_level
from cubelight.addon.level.exporting import export_level, get_output_directory
from cubelight.addon.level.settings import ExportSettings
from cubelight.addon.light_volume.harmonics import evaluate_diffuse
from cubelight.addon.lightmap.staleness import find_changes
from cubelight.addon.scene.ray_casting import RayCaster
from cubelight.shaders.graph.builder import add_node, set_input
from support.gltf import list_validation_issues
from support.sample_level import ODD_NAME, copy_sample_export, open_sample_level
from support.scenes import add_light, add_primitive, create_diffuse_material, set_world
from support.snapshot import create_snapshot

NEUTRAL = ExportSettings("neutral", texture_density=16)


def build_small_level(scene):
    add_primitive("plane", create_diffuse_material(0.5), size=4)
    scene.cubelight_lightmaps.texel_budget, scene.cubelight_lightmaps.samples = 32**2, 1
    scene.cubelight_lightmaps.denoise, scene.cubelight_light_volumes.probe_budget = False, 64
    return add_light("SUN", 3)


def test_sample_level_has_every_effect_and_a_valid_model(tmp_path):
    level = copy_sample_export(tmp_path)
    nodes = {node.name: node for node in level.nodes}
    materials = {name: level.materials[node.materials[0]] for name, node in nodes.items() if node.materials}
    assert nodes[ODD_NAME].lightmap != nodes["Crate"].lightmap
    assert level.nodes[nodes["Banner (back)"].back_of] == nodes["Banner"]
    assert (materials["Ball"].chrome.source, materials["Glow"].blend.preset) == ("SKY", "ADDITIVE")
    assert materials["Cone"].phong.light_vector == pytest.approx((0, 2.5, 1))
    assert level.mirrors[materials["Mirror"].mirror].normal == pytest.approx((0, 0, 1), abs=1e-4)
    assert (level.fog.start, level.fog.range, nodes["Cone"].is_fogged) == (4, 40, False)
    assert level.fog_volumes[0].matrix[12:15] == pytest.approx((2, 1.5, -3))
    assert {light.name: light.is_baked for light in level.lights} == {
        "Sun": True,
        "Area": True,
        "Point": False,
        "Spot": False,
    }
    assert level.probes[0].box.center[2] - level.probes[0].box.size[2] / 2 == pytest.approx(-3.9, abs=0.06)
    assert list_validation_issues(tmp_path / level.model_file) == []


def test_export_of_an_up_to_date_scene_bakes_nothing_and_changes_nothing(tmp_path):
    expected = copy_sample_export(tmp_path)
    scene, steps = open_sample_level(), []
    before = create_snapshot()
    job = export_level(scene, bpy.context.view_layer, tmp_path, NEUTRAL, name="sample")
    result = jobs.run(job, steps.append)
    assert [step for step in steps if "Tracing" in step.label or "Capturing" in step.label] == []
    assert min(step.done for step in steps if step.done) < 0.7, "the reused bake has no share of the progress"
    assert (result.level, result.warnings) == (expected, [])
    assert create_snapshot() == before


@pytest.mark.parametrize("label", ["Sampling the animation", "Writing the model"])
def test_canceled_export_leaves_no_file_and_no_change(tmp_path, label):
    scene = open_sample_level()
    before = create_snapshot()
    with closing(export_level(scene, bpy.context.view_layer, tmp_path / "out", NEUTRAL)) as job:
        while not (step := next(job)).label.startswith(label):
            if step.task:
                step.task.invoke_operator("EXEC_DEFAULT")
    assert list(tmp_path.iterdir()) == []
    assert create_snapshot() == before


def test_operator_bakes_what_is_out_of_date_and_writes_one_directory(scene, tmp_path):
    sun = build_small_level(scene)
    bpy.ops.wm.save_as_mainfile(filepath=str(tmp_path / "room.blend"))
    bpy.ops.cubelight.export_level(directory="//out", engine="neutral")
    atlas = (tmp_path / "out/lightmaps/atlas_0.exr").read_bytes()
    sun.data.energy = 1
    bpy.ops.cubelight.export_level()
    level = read_level(get_output_directory(scene))
    assert (tmp_path / "out" / level.atlases[0].file).read_bytes() != atlas
    assert find_changes(scene, bpy.context.view_layer) == []
    assert (len(level.probes), level.camera.node, len(scene.objects)) == (1, None, 2)
    assert {path.name for path in tmp_path.iterdir()} == {"out", "room.blend"}
    bpy.ops.wm.save_mainfile()
    bpy.ops.wm.revert_mainfile()
    steps = []
    jobs.run(export_level(bpy.context.scene, bpy.context.view_layer), steps.append)
    assert [step.label for step in steps if step.task] == []
    assert [
        image.name for image in bpy.data.images if "Probe" in image.name and "Light" not in image.name
    ] == ["Automatic Probe"]


def test_export_reports_missing_texture_once_with_a_new_and_a_reused_bake(scene, tmp_path):
    build_small_level(scene)
    image = bpy.data.images.new("Wall", 1, 1)
    image.source, image.filepath = "FILE", str(tmp_path / "absent.png")
    tree = scene.objects["Plane"].active_material.node_tree
    shader = tree.get_output_node("CYCLES").inputs[0].links[0].from_node
    set_input(shader.inputs[0], add_node(tree, "TexImage", image=image)["Color"])
    first, second = (
        jobs.run(export_level(scene, bpy.context.view_layer, tmp_path / "out", NEUTRAL)).warnings
        for _ in range(2)
    )
    assert sum(image.filepath in warning for warning in first) == 1
    assert second == first


def test_ray_casting_in_baked_view_leaves_no_material(scene):
    build_small_level(scene)
    bpy.ops.cubelight.bake_lightmaps(view="baked")
    expected = bpy.data.materials.keys()
    with CleanupStack() as cleanup:
        rays = np.ones((1, 3), np.float32)
        RayCaster(cleanup, np.eye(3, dtype=np.float32)[None]).cast_rays(rays, -rays)
    assert bpy.data.materials.keys() == expected


def test_level_of_movable_meshes_has_live_lights_and_the_light_of_the_sky(scene, tmp_path):
    build_small_level(scene)
    scene.objects["Plane"].cubelight_lightmap.mobility = "MOVABLE"
    set_world(0)
    tree = scene.world.node_tree
    directions = add_node(tree, "TexCoord")["Generated"]
    set_input(tree.get_output_node("CYCLES").inputs[0], add_node(tree, "Background", {0: directions + 1})[0])
    level = jobs.run(export_level(scene, bpy.context.view_layer, tmp_path, NEUTRAL)).level
    assert (level.atlases, level.lights[0].is_baked) == ([], False)
    coefficients = read_light_volume(tmp_path, level.light_volumes[0])[0][0, 0, 0]
    blender_axes = [(1, 0, 0), (0, 0, -1), (0, 1, 0)]
    assert evaluate_diffuse(coefficients, blender_axes) == pytest.approx(1 + np.eye(3) * 2 / 3, abs=0.01)


def test_relative_directory_needs_a_saved_file(scene):
    with pytest.raises(CubelightError, match="Save the file first"):
        jobs.run(export_level(scene, bpy.context.view_layer))


def test_project_job_exports_a_model_once_and_never_over_its_input(scene, tmp_path, cli):
    build_small_level(scene)
    bpy.ops.export_scene.gltf(filepath=str(tmp_path / "Café level.glb"), export_lights=True)
    options = 'engine = "neutral"\nsamples = 1\ntexel_budget = 1024\ndenoise = false'
    (tmp_path / "cubelight.toml").write_text(f'[[export]]\nscenes = ["."]\nout = "web"\n{options}\n')
    assert cli("build", tmp_path)[0] == 0
    (path,) = tmp_path.glob("web/*/level.json")
    assert read_level(path.parent).name == "Café level"
    modified_time = path.stat().st_mtime_ns
    assert cli("build", tmp_path)[0] == 0
    assert [file.stat().st_mtime_ns for file in tmp_path.rglob("level.json")] == [modified_time]
    status, _, error = cli("export", path.with_suffix(".glb"), "--out", path.parent)
    assert (status, "is an input" in error) == (2, True)


def test_option_of_another_engine_is_refused(tmp_path, cli):
    (path := tmp_path / "a.blend").touch()
    status, _, error = cli("export", path, "--out", tmp_path / "out", "--engine", "godot", "--unreal-bake")
    assert (status, "--unreal-bake does not apply" in error) == (2, True)
