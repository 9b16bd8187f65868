import bpy

from support.window import run_gui_test


def run_reflections_session(window):
    from cubelight.addon.blender.modal_job import ModalJobRunner
    from cubelight.addon.reflections import dynamic, skybox
    from cubelight.addon.reflections.baking import STALE_PROBES
    from cubelight.addon.reflections.chrome import has_chrome
    from cubelight.addon.reflections.chrome_values import get_chrome_layers
    from cubelight.addon.reflections.frame_blurring import needs_blurred_frames
    from cubelight.addon.reflections.live import SCHEDULER
    from support.skies import create_cubemap

    def get_probe():
        return dynamic.find_source_probe(bpy.data.objects["Cube"])

    def wait_for_recapture():
        digest = get_probe().cubelight_probe.digest
        yield from window.wait_until(
            lambda: get_probe().cubelight_probe.digest != digest or SCHEDULER.error, 60
        )
        assert not SCHEDULER.error

    panels = ("skybox", "chrome", "chrome_base", "chrome_box")
    yield from window.open_sidebar([f"CUBELIGHT_PT_{name}" for name in panels])
    window.set_wireframe_shading()
    skybox.add_skybox(bpy.context.scene, create_cubemap(size=4))
    bpy.ops.ed.undo_push()
    window.invoke_operator("cubelight.add_dynamic_chrome", size=8, samples=1, update="LIVE")
    yield from window.wait_until_idle()
    yield from window.press_keys("ctrl+z")
    assert not has_chrome(bpy.data.objects["Cube"])
    yield from window.press_keys("ctrl+shift+z")

    bpy.data.objects["Light"].location.x += 1
    yield from wait_for_recapture()
    yield from window.wait_until(lambda: STALE_PROBES.get_value() == {}, 10)
    for _ in range(10):
        assert not SCHEDULER.worker, "storing a capture triggered another capture"
        yield 0.1

    get_probe().cubelight_dynamic.update = "FRAMES"
    window.invoke_operator("cubelight.bake_reflections", frame_end=3)
    yield from window.wait_until_idle()
    yield from window.redraw_areas()
    assert dynamic.is_baked(get_probe())

    cube = bpy.data.objects["Cube"]
    group = get_chrome_layers(cube)[0].node_tree
    get_chrome_layers(cube)[0].inputs["Roughness"].default_value = 0.5
    yield from window.wait_until(lambda: ModalJobRunner.current, 10)
    ModalJobRunner.current.stop()
    yield from window.wait_until_idle()
    yield from window.redraw_areas()
    assert needs_blurred_frames(group)
    window.invoke_operator("cubelight.blur_frames")
    yield from window.wait_until_idle()
    assert not needs_blurred_frames(group)

    window.invoke_operator("cubelight.remove_chrome")
    yield from window.press_keys("ctrl+z")
    assert dynamic.is_baked(get_probe())


def test_gui_dynamic_chrome_supports_undo_live_capture_and_bake(tmp_path):
    assert "ERROR" not in run_gui_test(run_reflections_session, tmp_path)
