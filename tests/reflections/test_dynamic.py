import time

import bpy
import numpy as np
import pytest

from cubelight.addon import jobs
from cubelight.addon.blender.images import read_raw_pixels
from cubelight.addon.capture.probes import stored_cubemap
from cubelight.addon.capture.settings import CaptureSettings
from cubelight.addon.cube.faces import sample_cubemap
from cubelight.addon.reflections import dynamic, skybox
from cubelight.addon.reflections.baking import bake_reflections, find_stale_probes
from cubelight.addon.reflections.chrome import add_chrome, set_values
from cubelight.addon.reflections.live import LiveCaptureScheduler
from cubelight.addon.scene.file_io import load_empty_scene
from cubelight.shaders.graph.builder import add_node, get_or_create_node_tree
from support.checkout import run_without_addon
from support.room import build_room
from support.scenes import (
    add_camera,
    add_primitive,
    create_emission_material,
    render_image,
    set_up_render,
    set_world,
)
from support.skies import create_cubemap
from support.snapshot import create_snapshot

QUICK_CAPTURE = {"size": 16, "samples": 1, "denoise": False}
RED, GRAY = (4.0, 0.0, 0.0), 0.25


def add_sphere(**arguments):
    obj = add_primitive("uv_sphere", **arguments)
    obj.data.shade_smooth()
    return obj


def get_stale_names():
    return sorted(find_stale_probes(bpy.context.evaluated_depsgraph_get()))


def sample_probe(obj, direction):
    return sample_cubemap(stored_cubemap(dynamic.find_source_probe(obj)), direction)[:3]


@pytest.fixture
def chrome_sphere(scene):
    """A sphere whose center fills the frame, and reflects a red wall behind the camera on frames 3 and 4."""
    set_world(GRAY)
    wall = add_primitive("cube", create_emission_material(RED), size=6)
    for frame, height in enumerate((50, 50, 0, 0, 50), 1):
        wall.location = (0, -10, height)
        wall.keyframe_insert("location", frame=frame)
    scene.frame_end = 5
    scene.frame_set(1)
    add_camera((0, -4, 0), lens=2000)
    obj = add_sphere()
    bpy.ops.cubelight.add_dynamic_chrome(**QUICK_CAPTURE)
    return obj


def render_red_mean(**arguments):
    return round(float(render_image(size=(4, 4), samples=1, **arguments)[..., 0].mean()), 2)


def test_dynamic_chrome_in_distant_room_matches_ray_tracing(scene):
    build_room(half_width=300)
    mirror = bpy.data.materials.new("Mirror")
    tree = get_or_create_node_tree(mirror)
    tree.nodes.clear()
    add_node(
        tree, "OutputMaterial", {0: add_node(tree, "BsdfAnisotropic", {"Color": 1.0, "Roughness": 0.0})[0]}
    )
    obj = add_sphere(material=mirror, location=(5, 0, 2))
    add_camera((8, -2, 3), obj.location, lens=70, clip_end=1000)
    expected = render_image(size=(48, 48), samples=16)
    bpy.ops.cubelight.add_dynamic_chrome(samples=4, denoise=False)
    assert dynamic.find_source_probe(obj).cubelight_probe.size == 128
    difference = np.abs(render_image(size=(48, 48), samples=16) - expected).max(axis=-1)
    assert np.mean(difference < 0.01) > 0.9  # The rest are on outlines, which 128 px blur.
    assert difference.mean() < 0.02


def test_probe_tracks_parent_and_becomes_stale(chrome_sphere):
    assert (get_stale_names(), render_red_mean()) == ([], GRAY)
    chrome_sphere.location.z = bpy.context.scene.camera.location.z = 50
    assert get_stale_names() == ["Sphere probe"]
    bpy.ops.cubelight.update_reflections()
    assert (get_stale_names(), render_red_mean()) == ([], 4)
    assert dynamic.find_source_probe(chrome_sphere).cubelight_probe.seconds > 0


def test_chrome_updates_from_standalone_probe(chrome_sphere):
    bpy.ops.cubelight.add_probe(location=(0, -2, 0), **QUICK_CAPTURE)
    bpy.ops.cubelight.capture(which="ACTIVE")
    add_chrome([chrome_sphere], bpy.context.object)
    assert "Sphere probe" not in bpy.data.objects
    bpy.context.object.location.z = 50
    bpy.ops.cubelight.capture(which="ACTIVE")
    assert render_red_mean() == 4


@pytest.mark.parametrize("bounces", [0, 1, 2])
def test_facing_chrome_recurses_to_bounce_limit(scene, bounces):
    set_world(1.0)
    mirrors = [add_primitive("plane", size=0.5, location=(0, 0, height)) for height in (0, 1)]
    scene.cubelight_reflections.bounces = bounces
    capture = CaptureSettings(size=32, samples=16, denoise=False)
    job = dynamic.add_dynamic_chrome(
        scene, bpy.context.view_layer, mirrors, capture, env_color=(0.5, 0.5, 0.5)
    )
    jobs.run(job)
    # At the bounce limit chrome is diffuse with albedo 0.8 × color, and the other plane occludes some sky.
    assert sample_probe(mirrors[0], (0, 0, 1)) == pytest.approx(0.39 * 0.5**bounces, rel=0.1)
    first = stored_cubemap(dynamic.find_source_probe(mirrors[0])).faces
    bpy.ops.cubelight.update_reflections()
    assert stored_cubemap(dynamic.find_source_probe(mirrors[0])).faces == pytest.approx(first, abs=1e-5)
    assert get_stale_names() == []
    scene.cubelight_reflections.bounces += 1
    assert len(get_stale_names()) == 2


def test_duplicate_with_probe_gets_independent_capture(chrome_sphere):
    dynamic.find_source_probe(chrome_sphere).select_set(True)
    bpy.ops.object.duplicate()
    (copy := bpy.context.object).location.z = 50
    bpy.ops.cubelight.update_reflections()
    assert (sample_probe(chrome_sphere, (0, -1, 0))[0], sample_probe(copy, (0, -1, 0))[0]) == pytest.approx(
        (GRAY, 4)
    )
    bpy.context.scene.camera.location.z = 50
    assert render_red_mean() == 4


def test_add_dynamic_chrome_replaces_deleted_probe(chrome_sphere):
    dynamic.find_source_probe(chrome_sphere).select_set(True)
    chrome_sphere.select_set(False)
    bpy.ops.object.delete()
    assert (dynamic.find_source_probe(chrome_sphere), render_red_mean()) == (None, GRAY)
    chrome_sphere.select_set(True)
    bpy.context.scene.frame_set(3)
    bpy.ops.cubelight.add_dynamic_chrome(**QUICK_CAPTURE)
    assert (render_red_mean(), len(bpy.data.objects)) == (4, 4)


def test_appended_dynamic_chrome_renders_and_updates(chrome_sphere, tmp_path):
    bpy.ops.wm.save_as_mainfile(filepath=str(file := tmp_path / "ball.blend"))
    load_empty_scene()
    bpy.ops.wm.append(directory=str(file / "Object"), filename="Sphere")
    add_camera((0, -4, 0), lens=2000)
    assert render_red_mean() == GRAY
    set_world(0.5)
    bpy.ops.cubelight.update_reflections()
    assert render_red_mean() == 0.5


@pytest.mark.parametrize("had_chrome", [False, True])
def test_cancel_and_remove_restore_file_state(scene, had_chrome):
    skybox.add_skybox(scene, create_cubemap(size=4))
    objects = [add_sphere(), add_sphere(location=(3, 0, 0))]
    initial_state = create_snapshot()
    if had_chrome:
        add_chrome(objects, scene, amount=0.5)
    previous_state = create_snapshot()

    def interrupt_bounce_pass(step):
        if "Bounce" in step.label:
            raise KeyboardInterrupt

    def create_job():
        return dynamic.add_dynamic_chrome(
            scene, bpy.context.view_layer, objects, CaptureSettings(**QUICK_CAPTURE), amount=0.9
        )

    with pytest.raises(KeyboardInterrupt):
        jobs.run(create_job(), interrupt_bounce_pass)
    assert create_snapshot() == previous_state
    jobs.run(create_job())
    jobs.run(bake_reflections(scene, bpy.context.view_layer, range(1, 3)))
    bpy.ops.object.select_all(action="SELECT")
    bpy.ops.cubelight.remove_chrome()
    assert create_snapshot() == initial_state


def test_bake_stores_each_frame_and_skips_unchanged_frames(chrome_sphere):
    scene, tasks = bpy.context.scene, []
    result = jobs.run(bake_reflections(scene, bpy.context.view_layer), lambda step: tasks.append(step.task))
    assert result.rendered == len(list(filter(None, tasks))) == 3
    assert scene.frame_current == 1
    for frame, expected in ((3, 4), (5, GRAY), (4, 4), (2, GRAY), (9, GRAY)):
        scene.frame_set(frame)
        assert (render_red_mean(), get_stale_names()) == (expected, [])
    bpy.ops.cubelight.capture()
    scene.frame_set(3)
    assert render_red_mean(renderer="eevee") == 4
    chrome_sphere.location.x = 1
    assert get_stale_names() == ["Sphere probe"]


def test_baked_box_projection_uses_per_frame_origin(scene):
    build_room(half_width=3)
    mirror = add_primitive("plane", size=4)
    for frame, x in ((1, -1), (2, 1)):
        mirror.location.x = x
        mirror.keyframe_insert("location", frame=frame)
    scene.frame_set(1)
    add_camera((0, 0, 2), lens=40)
    bpy.ops.cubelight.add_dynamic_chrome(size=64, samples=1, denoise=False)
    set_values([mirror], {"box_size": (6, 6, 6), "box_projection": True})
    bpy.ops.cubelight.bake_reflections(frame_end=2)
    first = render_image(size=(32, 32), samples=1)
    scene.frame_set(2)
    assert first[..., 2].std() > 0.1  # The ceiling's mark is in view.
    assert np.abs(render_image(size=(32, 32), samples=1) - first).mean() < 0.01


def test_cli_bake_renders_after_move_without_addon(chrome_sphere, cli, tmp_path):
    chrome_sphere.cubelight_chrome.roughness = 0.125
    set_up_render(size=(4, 4), samples=1)
    bpy.context.scene.render.use_persistent_data = True
    bpy.ops.wm.save_as_mainfile(filepath=str(source := tmp_path / "source.blend"))
    status, stdout, _ = cli(
        "reflections", source, "--frames", "1-5", "--save", tmp_path / "out" / "baked.blend"
    )
    assert (status, "rendering 3" in stdout) == (0, True)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["out", "source.blend"]
    moved = (tmp_path / "out").rename(tmp_path / "é moved")
    run_without_addon(
        f"import bpy; bpy.ops.wm.open_mainfile(filepath={str(moved / 'baked.blend')!r}); "
        "bpy.context.scene.render.filepath = '//frame#'; bpy.ops.render.render(animation=True)"
    )
    reds = [read_raw_pixels(moved / f"frame{frame}.exr")[..., 0].mean() for frame in range(1, 6)]
    assert reds == pytest.approx([GRAY, GRAY, 4, 4, GRAY], rel=0.03)


def test_cli_reports_missing_dynamic_chrome(scene, cli, tmp_path):
    bpy.ops.wm.save_as_mainfile(filepath=str(source := tmp_path / "source.blend"))
    status, _, stderr = cli("reflections", source, "--save", tmp_path / "out.blend")
    assert (status, "no dynamic chrome" in stderr) == (2, True)


def test_scheduler_captures_latest_state_then_becomes_idle(chrome_sphere):
    scene, scheduler = bpy.context.scene, LiveCaptureScheduler()
    dynamic.find_source_probe(chrome_sphere).cubelight_dynamic.update = "LIVE"

    def notify_change():
        scheduler.changed_at = time.monotonic()
        return scheduler.poll_capture(scene, bpy.context.view_layer)

    assert not notify_change()
    chrome_sphere.location.x = 0.1
    assert notify_change()
    chrome_sphere.location.x = 0
    scene.frame_set(3)
    assert notify_change()
    assert len(bpy.data.scenes) == 1
    while scheduler.poll_capture(scene, bpy.context.view_layer):
        time.sleep(0.05)
    assert (scheduler.error, render_red_mean()) == ("", 4)
    assert not notify_change()
