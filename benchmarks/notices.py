"""Time the sidebar's notices after an edit among 5,000 objects, in CPU time.

The longest time slice is how long the window does not respond. Python can add a full garbage
collection to any slice, so that is timed apart.
"""

import gc
import time

import bpy

from common import build_level, measure_cpu_time, print_timings
from cubelight.addon.capture.probes import add_probe
from cubelight.addon.capture.staleness import STALE_PROBE_NAMES
from cubelight.addon.lightmap.estimate import BAKE_COST
from cubelight.addon.lightmap.metadata import AtlasTransform, BakeMetadata, store_metadata
from cubelight.addon.lightmap.staleness import CHANGES, compute_lighting_fingerprint
from cubelight.addon.scene.fingerprint import SCENE_FINGERPRINT


def build_baked_level():
    """Store a bake record of the right size, without the bake."""
    scene = build_level(5000, segments=8)
    add_probe(scene.collection)
    fingerprint = compute_lighting_fingerprint(scene, bpy.context.view_layer)
    transforms = [
        AtlasTransform(obj.name, obj.name, None, 0, list(obj.location), "UV", 16, 0, [0.1] * 2, [0.1] * 2)
        for obj in scene.objects
    ]
    store_metadata(scene, BakeMetadata("full", 1, False, [[64, 64]], transforms, fingerprint))
    return scene


def measure_slices(value):
    value.invalidate()
    durations, delay = [], 0.0
    gc.disable()
    while delay is not None:
        start_time = time.process_time()
        delay = value.run_time_slice()
        durations.append(time.process_time() - start_time)
    gc.enable()
    return {
        "longest slice": max(durations),
        "total": sum(durations),
        "a full garbage collection": measure_cpu_time(gc.collect),
    }


if __name__ == "__main__":
    level = build_baked_level()
    for moment in ("at first", "after an edit"):
        SCENE_FINGERPRINT.invalidate()
        for name, notice in {
            "probes": STALE_PROBE_NAMES,
            "lighting": CHANGES,
            "bake cost": BAKE_COST,
        }.items():
            print_timings(f"{name} {moment}", measure_slices(notice), baseline="longest slice")
        level.objects["Floor"].location.z -= 0.1
