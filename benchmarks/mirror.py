"""Compare captured mirrors with plain render calls, in CPU time: `python benchmarks/mirror.py [CASE...]`.

The plain variant renders the screen-space bounds of a live mirror to a file.
"""

import sys
import tempfile
from math import pi
from pathlib import Path

import bpy
import numpy as np
from bpy_extras.object_utils import world_to_camera_view

from common import build_level, measure_cpu_time, measure_variants, print_timings
from cubelight.addon.blender.cleanup import CleanupStack
from cubelight.addon.mirror.editing import add_mirror
from cubelight.addon.render.importance_map import limit_map_resolution
from cubelight.addon.render.render_scene import RENDER_ENGINES
from support.scenes import add_primitive

TEMP_DIRECTORY = tempfile.TemporaryDirectory()


def build_mirror_level(kind, size, samples, object_count=200, renderer="cycles"):
    """Build a level with a mirror: its floor if `kind` is "floor", or a vertical plane if it is "wall"."""
    scene = build_level(object_count)
    scene.render.engine = RENDER_ENGINES[renderer]
    scene.render.resolution_x, scene.render.resolution_y = size
    scene.cycles.samples = scene.eevee.taa_render_samples = samples
    scene.render.filepath = str(Path(TEMP_DIRECTORY.name, "plain"))
    scene.render.image_settings.file_format = "OPEN_EXR"
    if kind == "wall":
        add_primitive("plane", location=(0, -3, 2), rotation=(pi / 2, 0, 0), size=1).scale = (7, 4, 1)
    plane = bpy.context.view_layer.objects.active = (
        scene.objects["Floor"] if kind == "floor" else bpy.context.object
    )
    add_mirror(plane)
    limit_map_resolution(CleanupStack(), scene.world)  # The plain render gets the same importance map.
    return scene, plane


def render_mirror_bounds(scene, plane):
    grid = np.linspace(0, 1, 21)
    a, b, c, _ = (plane.matrix_world @ vertex.co for vertex in plane.data.vertices)
    projected_points = [
        world_to_camera_view(scene, scene.camera, a + (b - a) * u + (c - a) * v) for u in grid for v in grid
    ]
    screen_positions = np.clip([point[:2] for point in projected_points if point.z > 0], 0, 1)
    render = scene.render
    (render.border_min_x, render.border_min_y), (render.border_max_x, render.border_max_y) = (
        screen_positions.min(0),
        screen_positions.max(0),
    )
    render.use_border = render.use_crop_to_border = True
    if (mirror := plane.cubelight_mirrors[0]).mode != "live":
        mirror.mode = "live"
    bpy.ops.render.render(write_still=True)
    render.use_border = False


def create_still_variants(*arguments, **keywords):
    scene, plane = build_mirror_level(*arguments, **keywords)
    return {
        "cubelight": bpy.ops.cubelight.capture_mirror,
        "plain render": lambda: render_mirror_bounds(scene, plane),
    }


def create_animation_variants(kind, object_count=200):
    """Return the variants for 24 frames at preview quality, in which the camera and ten objects move."""
    scene, plane = build_mirror_level(kind, (320, 180), 4, object_count)
    scene.frame_end = 24
    for obj in (scene.camera, *[obj for obj in scene.objects if obj.name.startswith("Sphere")][:10]):
        obj.keyframe_insert("location", frame=1)
        obj.location.x += 2
        obj.keyframe_insert("location", frame=24)

    def render_frames():
        for frame in range(1, 25):
            scene.frame_set(frame)
            render_mirror_bounds(scene, plane)

    return {
        "cubelight": lambda: bpy.ops.cubelight.capture_mirror(animation=True),
        "a render call a frame": render_frames,
    }


def create_offscreen_variants():
    scene, _ = build_mirror_level("wall", (960, 540), 16)
    scene.camera.rotation_euler.z += pi
    return {"cubelight": bpy.ops.cubelight.capture_mirror}


CASES = {
    "floor": lambda: create_still_variants("floor", (640, 360), 16),
    "wall": lambda: create_still_variants("wall", (640, 360), 16),
    "small": lambda: create_still_variants("wall", (320, 180), 4),
    "large": lambda: create_still_variants("floor", (1920, 1080), 4),
    "crowded": lambda: create_still_variants("wall", (640, 360), 16, object_count=2000),
    "eevee": lambda: create_still_variants("wall", (640, 360), 4, renderer="eevee"),
    "unseen": create_offscreen_variants,
    "shot": lambda: create_animation_variants("floor"),
    "wall-shot": lambda: create_animation_variants("wall"),
}

if __name__ == "__main__":
    for name in sys.argv[1:] or CASES:
        repeat_count = 1 if "shot" in name else 2
        print_timings(name, measure_variants(CASES[name](), repeat_count, measure_cpu_time))
