import subprocess

import bpy

from cubelight.addon.blender.modal_job import ModalJobRunner
from cubelight.addon.capture.probes import stored_cubemap
from cubelight.addon.capture.staleness import STALE_PROBE_NAMES
from cubelight.addon.scene.file_io import load_empty_scene
from support.checkout import load_cubelight
from support.room import assert_shows_room, build_room
from support.scenes import add_primitive, create_diffuse_material, set_world
from support.snapshot import create_snapshot
from support.unkeyed import add_unkeyed_edits
from support.window import run_gui_test


def run_capture_session(window):
    load_empty_scene()
    yield
    with window.override_view_context():
        build_room()
    yield from window.open_sidebar()
    window.invoke_operator("cubelight.add_probe", size=32, samples=2, denoise=False)
    window.invoke_operator("cubelight.add_probe_collection")
    assert window.invoke_operator("cubelight.capture") == {"RUNNING_MODAL"}
    yield from window.wait_until_idle()
    probe = bpy.data.objects["Probe"]
    assert_shows_room(stored_cubemap(probe).faces)
    assert len(bpy.context.window_manager.windows) == 1
    yield from window.wait_until(lambda: STALE_PROBE_NAMES.get_value() == set())

    for renderer in ("eevee", "cycles"):
        probe.cubelight_probe.renderer, probe.cubelight_probe.samples = renderer, 1
        window.invoke_operator("cubelight.capture")
        yield from window.wait_until_idle()
        assert_shows_room(stored_cubemap(probe).faces)

    with window.override_view_context():
        add_primitive("cube", create_diffuse_material(0.5), size=0.5, location=(1, 0, 0))
    bpy.context.view_layer.objects.active = probe
    probe.cubelight_probe.size, probe.cubelight_probe.samples = 2048, 4096
    yield from window.wait_until(lambda: STALE_PROBE_NAMES.get_value() == {"Probe"})
    expected_state = create_snapshot()
    window.invoke_operator("cubelight.capture")
    yield from window.wait_until(lambda: bpy.app.is_job_running("RENDER"))
    yield from window.save_screenshot("capturing.png")
    assert ModalJobRunner.current, "the window drew while the render ran"
    yield from window.press_keys("Escape")
    yield from window.wait_until(lambda: ModalJobRunner.current is None, timeout=60)
    assert create_snapshot() == expected_state
    assert_shows_room(stored_cubemap(probe).faces)

    probe.cubelight_probe.size, probe.cubelight_probe.samples = 8, 1
    window.invoke_operator("cubelight.capture")
    yield from window.wait_until_idle()
    for keys, size in (("ctrl+z", 32), ("ctrl+shift+z", 8)):
        yield from window.press_keys(keys)
        yield from window.wait_until(
            lambda size=size: stored_cubemap(bpy.data.objects["Probe"]).size == size, 20
        )
        assert len(bpy.data.scenes) == 1


def test_modal_capture_draws_panels_and_supports_cancel_and_undo(tmp_path):
    run_gui_test(run_capture_session, tmp_path)


def run_second_window_session(window):
    load_empty_scene()
    yield
    window.invoke_operator("cubelight.add_probe", size=1024, samples=4096, denoise=False)
    probe, scene = bpy.context.object, bpy.context.scene
    scene.cycles.use_adaptive_sampling = False
    with window.override_view_context():
        add_primitive("cube", create_diffuse_material(0.5), size=50)
        bpy.context.view_layer.objects.active = probe
        bpy.ops.wm.window_new()
    yield 1.5
    second_window = bpy.context.window_manager.windows[1]
    expected_state = create_snapshot()
    window.invoke_operator("cubelight.capture")
    yield from window.wait_until(lambda: bpy.app.is_job_running("RENDER"))
    for step in (0, 3):
        yield from window.move_mouse(
            second_window.x + second_window.width // 3 + step,
            900 - second_window.y - second_window.height // 2,
        )
    for keys in ("Delete", "Escape"):
        subprocess.run(["xdotool", "key", keys], check=True)
        yield 0.5
    yield from window.wait_until_idle()
    assert create_snapshot() == expected_state

    probe.cubelight_probe.size, probe.cubelight_probe.samples = 128, 32
    window.invoke_operator("cubelight.capture")
    yield from window.wait_until(lambda: bpy.app.is_job_running("RENDER"))
    load_cubelight().unregister()
    yield from window.wait_until_idle()
    assert (len(bpy.data.scenes), bpy.data.cameras[:]) == (1, [])


def test_modal_job_blocks_second_window_and_stops_on_unregister(tmp_path):
    run_gui_test(run_second_window_session, tmp_path)


def run_unkeyed_edits_session(window):
    scene = load_empty_scene()
    yield
    window.set_wireframe_shading()
    scene.cubelight_check.resolution = 8
    scene.cubelight_lightmaps.samples, scene.cubelight_lightmaps.denoise = 1, False
    with window.override_view_context():
        set_world(1)
        add_primitive("plane", create_diffuse_material(0.5), size=5)
        add_primitive("cube", location=(0, 9, 5))
        bpy.ops.rigidbody.object_add()
        assert_edits_are_present = add_unkeyed_edits()
        add_primitive("cube", location=(0, 0, 2))
    for operator, arguments, is_canceled in (
        ("add_dynamic_chrome", {"size": 4, "samples": 1, "denoise": False}, False),
        ("bake_reflections", {"frame_start": 2, "frame_end": 3}, True),
        ("bake_reflections", {"frame_start": 1, "frame_end": 2}, False),
        ("bake_lightmaps", {}, False),
    ):
        assert window.invoke_operator(f"cubelight.{operator}", **arguments) == {"RUNNING_MODAL"}
        if is_canceled:
            yield from window.wait_until(lambda: ModalJobRunner.current.step.task)
            ModalJobRunner.current.stop()
        yield from window.wait_until_idle()
        yield from window.redraw_areas()
        assert_edits_are_present()
    assert scene.cubelight_lightmaps.atlases


def test_jobs_in_a_window_preserve_unkeyed_edits(tmp_path):
    run_gui_test(run_unkeyed_edits_session, tmp_path, size=(500, 400))
