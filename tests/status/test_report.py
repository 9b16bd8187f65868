import json

import bpy
import pytest

from cubelight.addon.capture.staleness import find_stale_probes
from cubelight.addon.jobs import run
from cubelight.addon.scene.file_io import save_scene
from cubelight.addon.status.report import check_status
from support.mirrors import add_sphere, build_floor_scene, run_mirror_capture
from support.scenes import add_light, add_primitive, create_diffuse_material


def get_outdated_frames():
    result = run(check_status(bpy.context.scene, bpy.context.view_layer))
    return {entry.kind: entry.frames for entry in result.entries if entry.status == "out of date"}


@pytest.fixture
def captured_scene(scene):
    """A scene with a bake, dynamic chrome, a captured mirror and a probe, all up to date."""
    mirror = build_floor_scene(surface=0.5, sky=0.2)
    scene.render.resolution_x = scene.render.resolution_y = 16
    add_light("SUN", 1)
    add_primitive("cube", size=0.5, location=(1, 0, 0.3))
    add_primitive("cube", create_diffuse_material(0.5), size=0.5, location=(-1, 0, 0.3))
    bpy.ops.cubelight.add_dynamic_chrome(size=4)
    bpy.ops.cubelight.add_fog(start=5, range=40)
    bpy.ops.cubelight.add_probe(location=(0, 0, 1), size=4, samples=1, denoise=False)
    scene.cubelight_lightmaps.samples, scene.cubelight_lightmaps.denoise = 1, False
    scene.cubelight_check.resolution = 16
    bpy.ops.cubelight.bake_lightmaps(view="lit")
    run_mirror_capture(mirror)
    bpy.ops.cubelight.update_reflections()
    bpy.ops.cubelight.capture(which="ALL")
    return scene


def test_status_ignores_views_and_reports_edits(captured_scene, cli, tmp_path):
    for view in ("baked", "lighting", "lit", "baked"):
        captured_scene.cubelight_lightmaps.view = view
        assert get_outdated_frames() == {}, view
    save_scene(tmp_path / "current.blend")
    captured_scene.cycles.diffuse_bounces += 1
    save_scene(tmp_path / "edited.blend")

    assert cli("status", tmp_path / "current.blend")[0] == 0
    exit_status, output, _ = cli("status", tmp_path / "edited.blend", "--json", tmp_path / "status.json")
    (report,) = json.loads((tmp_path / "status.json").read_text())["scenes"]
    assert (exit_status, report["up_to_date"]) == (1, False)
    assert "Cycles settings" in output
    assert {entry["kind"]: entry["status"] for entry in report["entries"]} == dict.fromkeys(
        ("probe", "dynamic-chrome", "mirror", "lightmaps", "light-volumes"), "out of date"
    )


def test_status_checks_every_captured_frame(scene):
    mirror = build_floor_scene()
    scene.render.resolution_x = scene.render.resolution_y = 16
    sphere = add_sphere((1, 0, 0), (0, 0, 1))
    for frame in (1, 2, 3):
        sphere.keyframe_insert("location", frame=frame)
    run_mirror_capture(mirror, frames=range(1, 4))
    assert get_outdated_frames() == {}
    sphere.location.z = 2
    sphere.keyframe_insert("location", frame=3)
    assert get_outdated_frames() == {"mirror": [3]}


def test_status_passes_probe_that_was_never_captured(scene):
    bpy.ops.cubelight.add_probe()
    result = run(check_status(scene, bpy.context.view_layer))
    assert [entry.status for entry in result.entries] == ["not captured"]
    assert result.is_up_to_date


def test_capture_with_unkeyed_pose_matches_keyframed_pose(scene):
    cube = add_primitive("cube", location=(3, 0, 0))
    cube.keyframe_insert("location")
    cube.location.x = -3
    bpy.ops.cubelight.add_probe(size=4, samples=1, denoise=False)
    bpy.ops.cubelight.capture()
    assert find_stale_probes(bpy.context.evaluated_depsgraph_get()) == [bpy.context.object]
    scene.frame_set(1)
    assert find_stale_probes(bpy.context.evaluated_depsgraph_get()) == []
