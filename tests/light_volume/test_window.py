"""The probe spheres in Blender's GUI."""

import bpy
import numpy as np

from cubelight.addon.blender.images import read_raw_pixels
from cubelight.addon.light_volume.grid import ProbeGrid
from cubelight.addon.light_volume.storage import store_probe_grids
from support.window import run_gui_test


def count_magenta_pixels(window):
    yield from window.save_screenshot("probes.png")
    red, green, blue, _ = np.moveaxis(read_raw_pixels(window.directory / "probes.png"), -1, 0)
    return np.count_nonzero((red > 0.5) & (green < 0.1) & (blue > 0.5))


def run_overlay_session(window):
    coefficients = np.zeros((3, 3, 3, 9, 3), np.float32)
    coefficients[..., 0, :] = coefficients[..., 2, :] = (9, 0, 9)
    grid = ProbeGrid("Level", np.full(3, -4.0), np.full(3, 4.0), (3, 3, 3), coefficients, 0 * coefficients)
    store_probe_grids(bpy.context.scene, [grid])
    window.invoke_operator("cubelight.add_light_volume")
    yield from window.open_sidebar(expanded_prefixes=("CUBELIGHT_PT_light_volumes",))
    assert (yield from count_magenta_pixels(window)) == 0
    bpy.context.scene.cubelight_light_volumes.show_probes = True
    assert (yield from count_magenta_pixels(window)) > 1000


def test_show_probes_draws_lit_spheres(tmp_path):
    run_gui_test(run_overlay_session, tmp_path)
