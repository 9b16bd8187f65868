"""The sidebar for a file from a newer release."""

import bpy

from support.window import run_gui_test


def open_newer_file(window):
    bpy.context.scene["cubelight_schema"] = 999
    yield from window.open_sidebar()
    draw_calls = []
    bpy.types.CUBELIGHT_PT_file_error.append(lambda panel, context: draw_calls.append(panel.bl_label))
    yield from window.redraw_areas()
    assert "Unsupported File" in draw_calls
    assert not bpy.ops.cubelight.add_probe.poll()


def test_sidebar_reports_a_newer_file(tmp_path):
    run_gui_test(open_newer_file, tmp_path)
