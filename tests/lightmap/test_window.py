"""A bake from Blender's GUI, which runs in a second Blender."""

import tempfile
from pathlib import Path

import bpy
import pytest

from cubelight.addon.lightmap.background_runner import BackgroundBake
from cubelight.addon.lightmap.estimate import BAKE_COST
from cubelight.addon.lightmap.staleness import CHANGES
from cubelight.addon.scene.file_io import save_scene
from cubelight.operators.progress import get_progress
from support.lightmaps import Lightmaps, add_floor, add_sun
from support.scenes import add_primitive
from support.window import run_gui_test


def capture_state(directory):
    names = [
        getattr(bpy.data, collection_name).keys()
        for collection_name in ("scenes", "objects", "materials", "images", "worlds")
    ]
    return (
        names,
        bpy.context.scene.cubelight_lightmaps.record,
        [file.read_bytes() for file in directory.iterdir()],
    )


def move_cube(x):
    bpy.data.objects["Cube"].location.x = x
    bpy.ops.ed.undo_push()


def wait_for_step(window, text):
    yield from window.wait_until(lambda: (progress := get_progress()) and text in progress.text)


def run_bake_session(window):
    tempfile.tempdir = tempfile.mkdtemp(dir=window.directory)
    bpy.data.batch_remove(bpy.data.objects)
    bpy.context.scene.world = None
    add_floor()
    add_sun(direction=(0, 0.01, 1))
    add_primitive("cube", size=1, location=(0, 0, 1))
    settings = bpy.context.scene.cubelight_lightmaps
    settings.quality, settings.samples = "preview", 4
    save_scene(path := window.directory / "level.blend")
    yield from window.open_sidebar(expanded_prefixes=("CUBELIGHT_PT_lighting",))
    yield from window.wait_until(lambda: "texels" in (BAKE_COST.get_value() or ""))
    bpy.ops.ed.undo_push()

    # The user edits, undoes, saves, and is in Edit Mode when the bake ends.
    assert window.invoke_operator("cubelight.bake_lightmaps") == {"RUNNING_MODAL"}
    assert not bpy.ops.cubelight.bake_lightmaps.poll()
    assert len(bpy.data.scenes) == 1
    move_cube(1)
    move_cube(2)
    bpy.ops.ed.undo()
    window.invoke_operator("object.editmode_toggle")
    yield from wait_for_step(window, "Object Mode")
    saved_time = path.stat().st_mtime_ns
    yield from window.press_keys("ctrl+s")
    yield from window.wait_until(lambda: path.stat().st_mtime_ns != saved_time)
    yield from window.press_keys("Tab")
    yield from window.wait_until_idle()
    directory = window.directory / "lightmaps"
    lightmaps = Lightmaps.read(directory / "level_lightmap.json")
    assert lightmaps.sample("Floor", [(0.1, 0.1), (0.5, 0.5)])[:, 0] == pytest.approx([1, 0.1], abs=0.2)
    assert bpy.data.objects["Cube"].location.x == 1
    yield from window.wait_until(lambda: CHANGES.get_value() == ["Object Cube"])

    yield from window.press_keys("ctrl+z")
    yield from window.wait_until(lambda: not bpy.context.scene.cubelight_lightmaps.atlases)
    assert not bpy.context.scene.cubelight_light_volumes.image
    assert len(bpy.data.objects["Cube"].data.uv_layers) == bpy.data.objects["Cube"].location.x == 1
    yield from window.press_keys("ctrl+shift+z")
    yield from window.wait_until(lambda: bpy.context.scene.cubelight_lightmaps.atlases)
    move_cube(0)
    yield from window.wait_until(lambda: CHANGES.get_value() == [])

    # Esc cancels a tool before it cancels the bake.
    bpy.context.scene.cubelight_lightmaps.samples = 60000
    previous_state = capture_state(directory)
    window.invoke_operator("cubelight.bake_selected")
    yield from wait_for_step(window, "Tracing")
    yield from window.save_screenshot("baking.png")
    yield from window.press_keys("g")
    yield from window.wait_until(lambda: len(window.window.modal_operators) == 2)
    yield from window.press_keys("Escape")
    yield from window.wait_until(lambda: len(window.window.modal_operators) == 1)
    assert BackgroundBake.current
    yield from window.press_keys("Escape")
    yield from window.wait_until_idle()
    assert capture_state(directory) == previous_state

    window.invoke_operator("cubelight.bake_lightmaps")
    yield from window.wait_until(get_progress)
    bpy.ops.wm.open_mainfile(filepath=str(path))
    yield from window.redraw_areas()
    assert not BackgroundBake.current
    assert not get_progress()
    assert not bpy.context.scene.cubelight_lightmaps.record
    assert not list(Path(tempfile.tempdir).iterdir())


def test_gui_bake_allows_editing_and_supports_undo_and_cancel(tmp_path):
    run_gui_test(run_bake_session, tmp_path)
