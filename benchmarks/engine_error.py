"""Export levels, and compare each engine's frame with the Baked view from the same camera.

usage: python tools/run.py bench engine_error LEVEL.blend... [--engine NAME]... [--out DIR]

The error is the mean absolute difference of the displayed 8-bit values. Each picture in DIR shows the Baked
view, the engine's frame, and four times their difference. No level file is modified.
"""

import argparse
import sys
import tempfile
from importlib import import_module
from pathlib import Path

import bpy
import numpy as np
from PIL import Image

import_module("common")
browser, godot = import_module("support.browser"), import_module("support.godot")


def render_in_threejs(directory, size):
    bpy.ops.cubelight.export_level(
        directory=str(directory), engine="threejs", three_url=browser.LOCAL_THREE_URL
    )
    return browser.render_level_page(directory, size)


def render_in_godot(directory, size):
    """Needs GODOT_EXECUTABLE."""
    bpy.ops.cubelight.export_level(directory=str(directory), engine="godot")
    return godot.render_level(directory, size)


#: Each exports the open level to a directory, and returns its frame of (width, height) as RGB bytes.
ENGINES = {"threejs": render_in_threejs, "godot": render_in_godot}


def render_baked_view(path, sample_count):
    scene = bpy.context.scene
    scene.cubelight_lightmaps.view = "baked"
    scene.render.engine, scene.render.film_transparent, scene.render.use_compositing = "CYCLES", False, False
    scene.render.filepath, scene.cycles.samples = str(path), sample_count
    scene.cycles.use_denoising = True
    scene.render.image_settings.file_format, scene.render.image_settings.color_depth = "PNG", "8"
    bpy.ops.render.render(write_still=True)
    return np.array(Image.open(path).convert("RGB"))


def compare_frames(expected, actual, picture_path):
    """Save the frames side by side. Return the mean absolute and the mean signed difference."""
    difference = actual.astype(int) - expected
    amplified = (4 * abs(difference)).clip(max=255).astype(np.uint8)
    Image.fromarray(np.hstack([expected, actual, amplified])).save(picture_path)
    return abs(difference).mean(), difference.mean()


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("levels", nargs="+", type=Path, metavar="LEVEL.blend")
    parser.add_argument("--engine", action="append", choices=ENGINES, help="default: threejs")
    parser.add_argument("--out", type=Path, default=Path("build/engine_error"), help="for the pictures")
    parser.add_argument("--width", type=int, default=480, help="in pixels")
    parser.add_argument("--samples", type=int, default=32, help="of the Baked view")
    options = parser.parse_args()
    options.out.mkdir(parents=True, exist_ok=True)
    for level in options.levels:
        bpy.ops.wm.open_mainfile(filepath=str(level), use_scripts=False)
        render = bpy.context.scene.render
        size = options.width, round(options.width * render.resolution_y / render.resolution_x)
        (render.resolution_x, render.resolution_y), render.resolution_percentage = size, 100
        with tempfile.TemporaryDirectory() as directory:
            frames = {
                name: ENGINES[name](Path(directory, name), size) for name in options.engine or ["threejs"]
            }
            expected = render_baked_view(Path(directory, "baked.png"), options.samples)
        for name, frame in frames.items():
            error, bias = compare_frames(expected, frame, options.out / f"{level.stem}_{name}.png")
            print(f"{level.stem}, {name}: error {error:.2f} of 255, bias {bias:+.2f}", file=sys.stderr)


if __name__ == "__main__":
    main()
