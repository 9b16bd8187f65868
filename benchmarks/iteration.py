"""Compare directional, stationary, partial and background bakes of levels with a plain bake, in CPU time.

usage: python tools/run.py bench iteration LEVEL.blend... [--quality QUALITY]
"""

import argparse
import time
from itertools import pairwise
from pathlib import Path

import bpy

import common  # noqa: F401 (registers the add-on)
from cubelight.addon.jobs import run
from cubelight.addon.lightmap.background import bake_in_background
from cubelight.addon.lightmap.bake import bake
from cubelight.addon.lightmap.metadata import load_metadata
from cubelight.addon.lightmap.staleness import find_changes
from cubelight.addon.scene.file_io import open_scene


def open_level(path, quality):
    scene = open_scene(path)
    scene.cubelight_lightmaps.quality = quality
    return scene


def time_bake(**arguments):
    start = time.process_time()
    run(bake(bpy.context.scene, bpy.context.view_layer, writes_files=False, **arguments))
    return time.process_time() - start


def iterate_selections(scene):
    """Yield a fraction of all texels, and the smallest objects that have it."""
    texel_counts = {}
    for transform in load_metadata(scene).transforms:
        name = transform.instancer or transform.object
        texel_counts[name] = texel_counts.get(name, 0) + transform.resolution**2
    names, total, selected = sorted(texel_counts, key=texel_counts.get), sum(texel_counts.values()), []
    for target in (0.02, 0.2):
        while (fraction := sum(map(texel_counts.get, selected)) / total) < target:
            selected.append(names.pop(0))
        yield fraction, [scene.objects[name] for name in selected]


def measure_background_bake(scene):
    """Return the longest step in this process, during which a window would not respond."""
    times = [time.process_time()]

    def record_step(step):
        times.append(time.process_time())
        time.sleep(0.2)

    run(bake_in_background(scene, bpy.context.view_layer, writes_files=False), record_step)
    return max(end - start for start, end in pairwise([*times, time.process_time()]))


def measure_level(path, quality):
    scene = open_level(path, quality)
    plain = time_bake()
    yield f"plain: {plain:.1f} s"
    for fraction, objects in iterate_selections(scene):
        yield f"{fraction:.0%} of the texels: {time_bake(objects=objects) / plain:.2f}×"
    open_level(path, quality).cubelight_lightmaps.directional = True
    yield f"directional: {time_bake() / plain:.2f}×"
    for obj in open_level(path, quality).objects:
        if obj.type == "LIGHT":
            obj.cubelight_lightmap.mobility = "STATIONARY"
    yield f"stationary: {time_bake() / plain:.2f}×"
    scene = open_level(path, quality)
    pause = measure_background_bake(scene)
    changes = find_changes(scene, bpy.context.view_layer)
    yield f"background: longest pause {pause:.2f} s, out of date: {changes}"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("levels", nargs="+", type=Path)
    parser.add_argument("--quality", default="preview")
    options = parser.parse_args()
    for level in options.levels:
        for line in measure_level(level, options.quality):
            print(f"{level.name}, {line}", flush=True)
