import bpy

from support.window import run_gui_test


def run_mirror_session(window):
    from cubelight.addon.blender.modal_job import ModalJobRunner
    from cubelight.addon.mirror.staleness import STATUS_MESSAGES
    from support.scenes import add_primitive, set_up_render

    def get_mirrors():
        return bpy.data.objects["Plane"].cubelight_mirrors

    yield from window.open_sidebar(["CUBELIGHT_PT_mirror"])
    window.set_wireframe_shading()
    set_up_render(size=(64, 36), samples=1)
    bpy.data.objects["Cube"].keyframe_insert("location", frame=1)
    bpy.data.objects["Cube"].location.x = 2
    bpy.data.objects["Cube"].keyframe_insert("location", frame=60)
    bpy.context.scene.frame_end = 60
    with window.override_view_context():
        add_primitive("plane", size=9, location=(0, 0, -1))
        bpy.ops.ed.undo_push()
    window.invoke_operator("cubelight.add_mirror", preset="water", mode="captured", reflect="except")
    window.invoke_operator("cubelight.capture_mirror")
    yield from window.wait_until_idle()
    initial_name = get_mirrors()[0].picture.name
    yield from window.wait_until(lambda: STATUS_MESSAGES.get_value() == {"Plane": None})

    window.invoke_operator("cubelight.capture_mirror", animation=True)
    yield from window.wait_until(lambda: "Frame 3" in ModalJobRunner.current.status)
    yield from window.press_keys("Escape")
    yield from window.wait_until_idle()
    assert (get_mirrors()[0].picture.name, len(get_mirrors()[0].digests.split())) == (initial_name, 1)
    assert (bpy.context.scene.frame_current, len(bpy.data.scenes)) == (1, 1)

    for keys, mirror_count, has_image in (
        ("ctrl+z", 1, False),
        ("ctrl+z", 0, False),
        *[("ctrl+shift+z", 1, is_captured) for is_captured in (False, True)],
    ):
        yield from window.press_keys(keys)
        yield from window.redraw_areas()
        assert len(get_mirrors()) == len(bpy.data.lightprobes) == mirror_count
        assert any(mirror.picture for mirror in get_mirrors()) == has_image


def test_gui_capture_supports_cancel_undo_and_redo(tmp_path):
    run_gui_test(run_mirror_session, tmp_path)
