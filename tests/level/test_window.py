"""Export Level in Blender's GUI."""

import re

import bpy

from cubelight.addon.blender.modal_job import ModalJobRunner
from cubelight.addon.level.description import read_level
from cubelight.addon.level.exporting import get_output_directory
from cubelight.operators.level import EXPORT_REPORTS
from cubelight.shaders.graph.builder import add_node, set_input
from support.window import run_gui_test


def list_datablock_names():
    return [getattr(bpy.data, name).keys() for name in ("scenes", "objects", "meshes", "materials", "images")]


def run_export_session(window):
    window.set_wireframe_shading()
    scene, directory = bpy.context.scene, window.directory / "out"
    scene.cubelight_lightmaps.texel_budget, scene.cubelight_lightmaps.samples = 32**2, 1
    scene.cubelight_light_volumes.probe_budget, scene.cubelight_level.engine = 64, "neutral"
    tree = bpy.data.materials["Material"].node_tree
    set_input(tree.nodes["Principled BSDF"].inputs["Base Color"], add_node(tree, "TexChecker")[0])
    bpy.data.objects["Camera"].data.type = "PANO"
    missing_image = bpy.data.images.new("Missing", 1, 1)
    missing_image.source, missing_image.filepath = "FILE", str(window.directory / "missing.png")
    texture = add_node(tree, "TexImage", image=missing_image)
    set_input(tree.nodes["Principled BSDF"].inputs["Roughness"], texture[0])
    yield from window.open_sidebar(expanded_prefixes=("CUBELIGHT_PT_level",))

    before = list_datablock_names()
    window.invoke_operator("cubelight.export_level", directory=str(directory))
    yield from window.press_keys("Escape")
    yield from window.wait_until_idle()
    assert (directory.exists(), list_datablock_names()) == (False, before)

    # The file is not saved, so the button opens the file browser.
    window.invoke_operator("cubelight.export_level")
    windows = bpy.context.window_manager.windows
    yield from window.wait_until(
        lambda: len(windows) == 2 and windows[1].screen.areas[0].spaces.active.params
    )
    directory.mkdir()
    browser = windows[1].screen.areas[0]
    browser.spaces.active.params.directory = bytes(directory)
    yield 0.5
    with bpy.context.temp_override(window=windows[1], area=browser):
        bpy.ops.file.execute()
    yield from window.wait_until(lambda: ModalJobRunner.current, timeout=30)
    yield from window.wait_until_idle()
    assert {node.name for node in read_level(directory).nodes} == {"Cube", "Light", "Camera"}
    assert get_output_directory(scene) == directory
    assert (bpy.context.scene, list_datablock_names()[:4]) == (scene, before[:4])
    texture_warnings = [text for text in EXPORT_REPORTS[scene.session_uid].warnings if "missing.png" in text]
    assert [str(window.directory / "missing.png") in text for text in texture_warnings] == [True]
    yield from window.redraw_areas()


def test_export_stops_on_escape_and_runs_from_the_file_browser(tmp_path):
    output = run_gui_test(run_export_session, tmp_path)
    *warnings, last_report = re.findall(
        r"^Warning: (.*)", output.partition("Info: Exported")[2], re.MULTILINE
    )
    assert last_report == f"Finished with {len(warnings)} warnings: see Export > Export Results"
