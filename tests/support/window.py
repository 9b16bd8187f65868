"""Control a Blender window under Xvfb, with real key presses and clicks.

A session is a generator at the top level of a test module. The event loop runs between its yields:

    def session(window):
        yield from window.open_sidebar()
        window.invoke_operator("cubelight.capture")
        yield from window.wait_until(lambda: ...)

    def test_capture_finishes(tmp_path):
        run_gui_test(session, tmp_path)
"""

import inspect
import os
import runpy
import shutil
import subprocess
import sys
import time
import traceback
from contextlib import contextmanager
from pathlib import Path

import bpy

from .checkout import ROOT, load_cubelight

_SUCCESS_MESSAGE = "window session passed"


@contextmanager
def start_virtual_display(size):
    """Start Xvfb with a screen of `size` pixels on an unused display, and yield the display's name."""
    command = ["Xvfb", "-displayfd", "1", "-nolisten", "tcp", "-screen", "0", f"{size[0]}x{size[1]}x24"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as server:
        try:
            yield ":" + server.stdout.readline().strip()
        finally:
            server.terminate()


def run_gui_test(session, directory, size=(1280, 900), executable=None, timeout=400, *, is_draft=True):
    """Run `session` in a new Blender. Any traceback in its output, as from a panel's `draw`, fails.

    With `is_draft`, the 3D view has no antialiasing and no grid, which take most of a software driver's time.
    """
    executable = executable or bpy.app.binary_path
    if not (executable and shutil.which("Xvfb") and shutil.which("xdotool")):
        import pytest

        pytest.skip("needs a Blender executable, Xvfb and xdotool")
    startup_code = (
        f"import sys; sys.path.insert(0, {str(ROOT / 'tests')!r}); from support import window; "
        f"window.{run_session.__name__}({inspect.getfile(session)!r}, "
        f"{session.__name__!r}, {str(directory)!r}, {is_draft})"
    )
    options = ["--factory-startup", "--python-use-system-env", "--window-geometry", "0", "0", *map(str, size)]
    with start_virtual_display(size) as display:
        process = subprocess.run(
            [executable, *options, "--python-exit-code", "1", "--python-expr", startup_code],
            env=os.environ | {"DISPLAY": display, "GALLIVM_PERF": ""},  # Redraws need optimized shaders.
            capture_output=True,
            text=True,
            timeout=timeout,
        )
    output = "\n".join(line for line in (process.stdout + process.stderr).splitlines() if line[:4] != "Fra:")
    assert _SUCCESS_MESSAGE in output, output[-6000:]
    assert "Traceback" not in output, output[-6000:]
    return output


def run_session(file, name, directory, is_draft):
    """Run the session `name` of `file`. This is the entry point of the process of `run_gui_test`."""
    load_cubelight().register()
    bpy.context.preferences.view.show_splash = False
    if is_draft:
        system = bpy.context.preferences.system
        system.viewport_aa, system.use_overlay_smooth_wire = "OFF", False
        overlay = WindowDriver(directory).view_area.spaces.active.overlay
        overlay.show_floor = overlay.show_ortho_grid = overlay.show_axis_x = overlay.show_axis_y = False
    steps = runpy.run_path(file)[name](WindowDriver(Path(directory)))

    def advance_session():
        try:
            with bpy.context.temp_override(window=bpy.context.window_manager.windows[0]):
                return next(steps) or 0.05
        except StopIteration:
            print(_SUCCESS_MESSAGE)
        except BaseException:
            traceback.print_exc()
        sys.stdout.flush()
        os._exit(0)

    bpy.app.timers.register(advance_session, first_interval=0.5, persistent=True)


def _list_ancestor_panels(panels):
    parents = [getattr(bpy.types, panel.bl_parent_id) for panel in panels if hasattr(panel, "bl_parent_id")]
    return parents and parents + _list_ancestor_panels(parents)


class WindowDriver:
    def __init__(self, directory):
        self.directory = directory

    @property
    def window(self):
        return bpy.context.window_manager.windows[0]

    @property
    def view_area(self):
        return next(area for area in self.window.screen.areas if area.type == "VIEW_3D")

    def get_region(self, region_type):
        return next(region for region in self.view_area.regions if region.type == region_type)

    def override_view_context(self):
        return bpy.context.temp_override(
            window=self.window, area=self.view_area, region=self.get_region("WINDOW")
        )

    def set_wireframe_shading(self):
        """Prevent operators from switching Solid shading to Material Preview, which is slow without a GPU."""
        self.view_area.spaces.active.shading.type = "WIREFRAME"

    def invoke_operator(self, operator, **arguments):
        """Invoke `operator` as its button would, with an undo step."""
        group, name = operator.split(".")
        with self.override_view_context():
            return getattr(getattr(bpy.ops, group), name)("INVOKE_DEFAULT", True, **arguments)

    def wait_until(self, predicate, timeout=200):
        deadline = time.monotonic() + timeout
        while not predicate():
            assert time.monotonic() < deadline, f"{predicate} was false for {timeout} s"
            yield

    def wait_until_idle(self, timeout=200):
        from cubelight.addon.blender.modal_job import ModalJobRunner
        from cubelight.addon.lightmap.background_runner import BackgroundBake

        yield from self.wait_until(lambda: not (ModalJobRunner.current or BackgroundBake.current), timeout)

    def open_sidebar(self, expanded_prefixes=("CUBELIGHT_PT",)):
        """Show the Cubelight tab. Expand the panels whose class names start with `expanded_prefixes`."""
        cubelight = load_cubelight()
        panels = [
            getattr(bpy.types, name) for name in dir(bpy.types) if name.startswith(tuple(expanded_prefixes))
        ]
        panels += _list_ancestor_panels(panels)
        cubelight.unregister()
        for panel in panels:
            panel.bl_options = set(getattr(panel, "bl_options", ())) - {"DEFAULT_CLOSED"}
        cubelight.register()
        self.view_area.spaces.active.show_region_ui = True
        yield from self.redraw_areas()
        self.get_region("UI").active_panel_category = "Cubelight"
        yield from self.redraw_areas()

    def redraw_areas(self):
        for _ in range(3):
            for area in self.window.screen.areas:
                area.tag_redraw()
            yield

    def move_mouse(self, x, y):
        """Move the mouse to (`x`, `y`) in screenshot coordinates."""
        subprocess.run(["xdotool", "mousemove", str(x), str(y)], check=True)
        yield 0.2

    def click_mouse(self, x, y):
        yield from self.move_mouse(x - 1, y)
        yield from self.move_mouse(x, y)
        subprocess.run(["xdotool", "click", "1"], check=True)
        yield 0.3

    def press_keys(self, keys):
        """Press keys, such as 'Escape' or 'ctrl+z', with the mouse over the 3D view."""
        view = self.view_area
        yield from self.move_mouse(view.x + view.width // 3, self.window.height - view.y - view.height // 2)
        subprocess.run(["xdotool", "key", keys], check=True)
        yield 0.2

    def save_screenshot(self, name):
        from PIL import ImageGrab  # Blender's own screenshot is black on software OpenGL.

        yield from self.redraw_areas()
        ImageGrab.grab(xdisplay=os.environ["DISPLAY"]).save(self.directory / name)
