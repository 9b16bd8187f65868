"""The legend of the density overlay, in the lower left corner of the viewport."""

from collections.abc import Sequence

import bpy
import blf
import gpu
import numpy as np
from gpu_extras.batch import batch_for_shader
from mathutils import Color

from ...uv.settings import CheckSettings
from ..density import MOVABLE_COLOR, NO_UVS_COLOR, OVERLAP_COLOR, evaluate_ramp

_WIDTH, _STEP_COUNT = 240, 60
_SWATCHES = {"Overlap": OVERLAP_COLOR, "Movable": MOVABLE_COLOR, "No UVs": NO_UVS_COLOR}


def draw_legend(context: bpy.types.Context, settings: CheckSettings) -> None:
    scale = context.preferences.system.ui_scale
    toolbar_width = next(region.width for region in context.area.regions if region.type == "TOOLS")
    origin = np.array(
        [toolbar_width * context.preferences.system.use_region_overlap + 20 * scale, 20 * scale]
    )
    stops = [settings.min_density, settings.ideal_density, settings.max_density]

    # x, y, width, height and linear color.
    boxes: list[tuple[float, float, float, float, Sequence[float]]] = [
        (-10, -10, _WIDTH + 20, 88, (0.008,) * 3)
    ]
    step = _WIDTH / _STEP_COUNT
    colors = evaluate_ramp(np.interp(np.linspace(0, 2, _STEP_COUNT), range(3), stops), settings)
    boxes += [(index * step, 38, step, 12, color) for index, color in enumerate(colors)]
    boxes += [(index * 84, 0, 12, 12, color) for index, color in enumerate(_SWATCHES.values())]
    boxes += [(step * 3, step * 3, 3, 3, (0, 0, 0)) for step in range(4)]  # The overlap stripe.
    square = np.array([(0, 0), (1, 0), (1, 1), (0, 0), (1, 1), (0, 1)])
    attributes = {
        "pos": np.vstack([origin + scale * (square * box[2:4] + box[:2]) for box in boxes]).tolist(),
        "color": [(*Color(box[4]).from_scene_linear_to_srgb(), 1) for box in boxes for _ in square],
    }
    shader = gpu.shader.from_builtin("FLAT_COLOR")
    batch_for_shader(shader, "TRIS", attributes).draw(shader)

    # Text, x, y and horizontal alignment (0 is left, 1 is right).
    labels = [("Lightmap density, texels per meter", 0.0, 58, 0.0)]
    labels += [(f"{density:g}", index * _WIDTH / 2, 23, index / 2) for index, density in enumerate(stops)]
    labels += [(text, index * 84 + 17, 2, 0) for index, text in enumerate(_SWATCHES)]
    blf.size(0, 11 * scale)
    blf.color(0, 0.9, 0.9, 0.9, 1)
    for text, x, y, alignment in labels:
        blf.position(
            0, origin[0] + x * scale - alignment * blf.dimensions(0, text)[0], origin[1] + y * scale, 0
        )
        blf.draw(0, text)
