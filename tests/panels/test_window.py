"""The sidebar with real clicks."""

import subprocess

import bpy

from cubelight.addon.blender.modal_job import ModalJobRunner
from cubelight.addon.capture.probes import get_probes
from cubelight.operators.progress import get_progress
from support.window import run_gui_test


def run_probe_session(window):
    bpy.types.CUBELIGHT_PT_environment.bl_options = {"DEFAULT_CLOSED"}
    window.set_wireframe_shading()
    yield from window.open_sidebar(expanded_prefixes=["CUBELIGHT_PT_probe"])
    scene, add_button = bpy.context.scene, (window.get_region("UI").x + 120, 212)
    yield from window.click_mouse(*add_button)
    yield from window.wait_until(lambda: get_probes(scene), 20)
    (probe,) = get_probes(scene)
    assert probe.location.z > 1, "the probe left the default cube"

    probe.cubelight_probe.size, probe.cubelight_probe.samples = 128, 65536
    scene.cycles.use_adaptive_sampling = False
    yield from window.move_mouse(100, 300)
    window.invoke_operator("cubelight.capture")
    yield from window.wait_until(get_progress)
    yield from window.redraw_areas()
    yield from window.click_mouse(*add_button)
    assert len(get_probes(scene)) == 1, "the job blocks clicks"
    subprocess.run(["xdotool", "key", "Escape"], check=True)
    yield from window.wait_until(lambda: ModalJobRunner.current is None)
    yield from window.redraw_areas()
    assert get_progress() is None
    subprocess.run(["xdotool", "click", "1"], check=True)  # The pointer has not left the button.
    yield from window.wait_until(lambda: len(get_probes(scene)) == 2, 20)


def test_add_probe_button_works_under_the_pointer_after_a_job(tmp_path):
    run_gui_test(run_probe_session, tmp_path, size=(640, 480))


def run_file_browser_session(window):
    window.set_wireframe_shading()
    bpy.ops.wm.save_as_mainfile(filepath=str(window.directory / "level.blend"))
    windows = bpy.context.window_manager.windows
    for operator, arguments, expected_filename in (
        ("add_skybox", {}, ""),
        ("add_chrome", {}, ""),
        ("import_cubemap", {}, ""),
        ("export_level", {"use_file_browser": True}, ""),
        ("check_report", {}, "check.html"),
        ("export_test_cube", {}, "test_cube.dds"),
    ):
        window.invoke_operator(f"cubelight.{operator}", **arguments)
        yield from window.wait_until(lambda: len(windows) == 2, 20)
        yield from window.redraw_areas()
        area = windows[1].screen.areas[0]
        parameters = area.spaces.active.params
        assert parameters.filename == expected_filename, operator
        assert parameters.directory.startswith(bytes(window.directory)), operator
        with bpy.context.temp_override(window=windows[1], area=area):
            bpy.ops.file.cancel()
        yield from window.wait_until(lambda: len(windows) == 1, 20)


def test_file_browsers_open_beside_the_file_without_its_name(tmp_path):
    run_gui_test(run_file_browser_session, tmp_path, size=(640, 480))
