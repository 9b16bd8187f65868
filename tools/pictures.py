"""Generate the images of the README and the walk-through: the demo's render, and window screenshots."""

import importlib
import os
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import bpy
from PIL import Image

if TYPE_CHECKING:
    from support.window import WindowDriver

ROOT = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(ROOT / "tests"))
importlib.import_module("support.checkout").load_cubelight().register()

Steps = Iterator[float | None]
_SECTIONS = ("view_mode", "environment", "surfaces", "probes", "lighting", "export")
_OPEN_PANELS = ("chrome", "check_set_up", "check")
_WINDOW_SIZE, _BROWSER_SIZE = (960, 720), (720, 405)
#: In pixels: the center of the first section's header, and the distance between collapsed headers.
_FIRST_HEADER_Y, _HEADER_PITCH = 97, 28


def toggle_section(window: "WindowDriver", section: str) -> Steps:
    """Click the header of `section`. All sections above it must be collapsed."""
    y = _FIRST_HEADER_Y + _HEADER_PITCH * _SECTIONS.index(section)
    yield from window.click_mouse(window.get_region("UI").x + 60, y)


def invoke_operator(
    window: "WindowDriver", operator: str, object_name: str = "", **arguments: object
) -> Steps:
    from cubelight.addon.blender.selection import select_only

    if object_name:
        select_only(bpy.data.objects[object_name], bpy.context.view_layer)
    window.invoke_operator(f"cubelight.{operator}", **arguments)
    yield from window.wait_until_idle(timeout=900)


def save_section_screenshot(window: "WindowDriver", section: str, name: str) -> Steps:
    yield from toggle_section(window, section)
    yield from window.move_mouse(60, _WINDOW_SIZE[1] - 10)  # Where no tooltip opens.
    yield from window.wait_until(lambda: not bpy.app.is_job_running("SHADER_COMPILATION"), timeout=900)
    for _ in range(12):  # EEVEE takes a sample in each pass of the event loop.
        yield 0.2
    yield from window.save_screenshot(f"{name}.png")
    yield from toggle_section(window, section)


def build_level() -> None:
    bpy.data.objects["Cube"].location.z = 1
    bpy.ops.mesh.primitive_plane_add(size=14)
    bpy.ops.mesh.primitive_cube_add(location=(-3, 0, 1.5), scale=(0.2, 4, 1.5))
    bpy.context.object.active_material = red = bpy.data.materials["Material"].copy()
    red.node_tree.nodes["Principled BSDF"].inputs["Base Color"].default_value = (0.6, 0.08, 0.05, 1)
    bpy.ops.mesh.primitive_uv_sphere_add(location=(0, -2.5, 1))
    bpy.ops.object.shade_smooth()


def set_up_window(window: "WindowDriver") -> Steps:
    """Maximize the 3D view, look through the camera, and collapse all sections."""
    with window.override_view_context():
        bpy.ops.screen.screen_full_area()
    yield
    scene, space = bpy.context.scene, window.view_area.spaces.active
    scene.eevee.taa_samples, scene.camera.data.lens = 4, 24
    scene.camera.location, scene.camera.rotation_euler = (6, -6.5, 2.6), (1.42, 0, 0.85)
    space.region_3d.view_perspective, space.region_3d.view_camera_zoom = "CAMERA", 48
    space.region_3d.view_camera_offset = (0.04, 0)
    space.overlay.show_overlays = space.show_gizmo = space.show_region_toolbar = False
    bpy.types.CUBELIGHT_PT_environment.bl_options = {"DEFAULT_CLOSED"}
    for name in _OPEN_PANELS:
        getattr(bpy.types, f"CUBELIGHT_PT_{name}").bl_options = set()
    yield from window.open_sidebar(expanded_prefixes=())


def run_walk_through(window: "WindowDriver") -> Steps:
    """Perform the steps of docs/walk-through.md."""
    from cubelight.addon.convert.output import write_cubemap
    from cubelight.addon.demo.dusk import create_dusk_sky
    from support.browser import LOCAL_THREE_URL

    with window.override_view_context():
        build_level()
        bpy.ops.wm.save_as_mainfile(filepath=str(window.directory / "level.blend"))
    write_cubemap(create_dusk_sky(), sky := window.directory / "dusk.dds")
    yield from set_up_window(window)
    scene, overlay = bpy.context.scene, window.view_area.spaces.active.overlay

    yield from invoke_operator(window, "add_skybox", filepath=str(sky))
    yield from invoke_operator(window, "add_fog", start=12)
    yield from invoke_operator(window, "add_dynamic_chrome", object_name="Sphere")
    yield from save_section_screenshot(window, "surfaces", "chrome")

    scene.cursor.location = (3, 1, 0)
    yield from invoke_operator(window, "add_probe", size=128)
    yield from invoke_operator(window, "capture", which="ACTIVE")
    yield from save_section_screenshot(window, "probes", "capture")

    bpy.data.objects["Sphere"].cubelight_lightmap.mobility = "MOVABLE"
    yield from invoke_operator(window, "set_view_mode", mode="density")
    yield from invoke_operator(window, "set_up_baking", object_name="Cube")
    overlay.show_overlays = True
    yield from save_section_screenshot(window, "lighting", "check")
    overlay.show_overlays = False
    # Not every build of Blender has a denoiser.
    scene.cubelight_lightmaps.denoise, scene.cubelight_lightmaps.samples = False, 96
    yield from invoke_operator(window, "bake_lightmaps", view="baked")
    yield from save_section_screenshot(window, "lighting", "bake")

    window.set_wireframe_shading()
    yield from invoke_operator(window, "export_level", engine="threejs", three_url=LOCAL_THREE_URL)
    yield from invoke_operator(window, "export_level", engine="unreal", directory="//unreal")
    assert (window.directory / "unreal" / "import_level.py").is_file()


def save_walk_through_pictures(directory: Path, executable: str, site_packages: str) -> None:
    from support.browser import render_level_page
    from support.window import run_gui_test

    os.environ["PYTHONPATH"] = site_packages
    run_gui_test(run_walk_through, directory, _WINDOW_SIZE, executable, timeout=2400, is_draft=False)
    Image.fromarray(render_level_page(directory / "level", _BROWSER_SIZE)).save(directory / "browser.png")


def convert_pictures(directory: Path) -> None:
    for file in directory.glob("*.png"):
        Image.open(file).convert("RGB").save(
            ROOT / "docs" / "pictures" / f"{file.stem}.jpg", quality=80, optimize=True
        )


def main(executable: str, site_packages: str) -> None:
    from cubelight.addon.cli.main import main as cubelight

    with tempfile.TemporaryDirectory() as demo_directory, tempfile.TemporaryDirectory() as level_directory:
        cubelight(["demo", "--no-preview", "--out", demo_directory])
        convert_pictures(Path(demo_directory))
        save_walk_through_pictures(Path(level_directory), executable, site_packages)
        convert_pictures(Path(level_directory))


if __name__ == "__main__":
    main(*sys.argv[1:])
