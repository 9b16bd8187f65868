from pathlib import Path

import bpy

from support.window import run_gui_test


def run_frames_session(window):
    import numpy as np
    from PIL import Image, ImageChops

    from cubelight.addon.blender.cleanup import CleanupStack
    from cubelight.addon.render.image_sequence import ImageSequenceWriter

    def record_image():
        with CleanupStack() as cleanup:
            writer = ImageSequenceWriter(cleanup, "Frames", range(1, 3))
            writer.add_frame(np.ones((2, 2, 4), np.float32))
            writer.repeat_frame()
            return writer.finish_sequence()

    bpy.ops.wm.save_as_mainfile(filepath=str(window.directory / "a.blend"))
    bpy.data.images.remove(record_image())
    image = record_image()
    image.use_fake_user = True
    yield from window.open_sidebar(["CUBELIGHT_PT_frames"])
    window.invoke_operator("cubelight.purge_frames")
    yield from window.wait_until_idle()
    remaining = list((window.directory / "cubelight_frames").iterdir())
    assert remaining == [Path(bpy.path.abspath(image.filepath)).parent]

    (window.directory / "blocked").mkdir()
    (window.directory / "blocked" / "cubelight_frames").touch()
    yield from window.save_screenshot("before.png")
    bpy.ops.wm.save_as_mainfile(filepath=str(window.directory / "blocked" / "a.blend"))
    yield 1
    yield from window.save_screenshot("after.png")
    assert Path(bpy.path.abspath(image.filepath)).is_file()
    # The error popup is the only change in the left half of the viewport.
    view = window.get_region("WINDOW")
    top = window.window.height - view.y - view.height
    box = (view.x, top, view.x + view.width // 2, top + view.height)
    assert ImageChops.difference(
        *(Image.open(window.directory / name).crop(box) for name in ("before.png", "after.png"))
    ).getbbox()


def test_window_purges_frames_and_reports_a_failure_to_store_them(tmp_path):
    run_gui_test(run_frames_session, tmp_path)
