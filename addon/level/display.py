"""Have Blender write a scene's display transform as a 3D LUT."""

from pathlib import Path

import bpy
import numpy as np

from ..blender.tone_mapping import encode_for_display
from .assets import write_data_image
from .description import Display

#: Three entries a stop, with one at exposed white, where the Standard view clips.
_SIZE, _STOPS, _STOPS_TO_WHITE = 49, 16.0, 8


def write_display(scene: bpy.types.Scene, directory: Path) -> Display:
    view = scene.view_settings
    toe = 2.0**-view.exposure / (2**_STOPS_TO_WHITE - 1)
    values = (toe * (2 ** np.linspace(0, _STOPS, _SIZE) - 1)).astype(np.float32)
    colors = np.ones((_SIZE, _SIZE, _SIZE, 4), np.float32)  # Indexed [green, blue, red].
    colors[..., 1], colors[..., 2], colors[..., 0] = np.ix_(values, values, values)
    pixels = encode_for_display(colors.reshape(_SIZE, _SIZE**2, 4), scene)
    display = Display(
        "display.exr",
        _SIZE,
        toe,
        _STOPS,
        view.view_transform,
        view.look,
        view.exposure,
        view.gamma,
        view.use_curve_mapping,
    )
    write_data_image(pixels, directory / display.lut_file)
    return display
