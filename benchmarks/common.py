"""Shared benchmark code: loading this checkout, the test level, and timing."""

import importlib
import os
import sys
import time
from pathlib import Path

import bpy
import bmesh
import numpy as np

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))
importlib.import_module("support.checkout").load_cubelight().register()
# Before EEVEE starts: the same GPU backend as the command's workers use.
os.environ |= importlib.import_module("cubelight.addon.blender.process").get_gpu_variables(os.environ)

PANORAMA_PATH = Path(bpy.utils.system_resource("DATAFILES"), "studiolights", "world", "city.exr")


def build_level(object_count=200, segments=32, seed=1):
    """Build a 40 m floor with spheres and cubes of 12 materials, a sun, a 1k panorama and a camera.

    Every object has its own mesh. A sphere has about `segments`² triangles.
    """
    from cubelight.addon.convert.sky import set_sky
    from cubelight.addon.scene.file_io import load_empty_scene
    from support.scenes import add_camera, add_light, add_primitive, create_diffuse_material

    scene = load_empty_scene()
    generator = np.random.default_rng(seed)
    materials = [create_diffuse_material(generator.uniform(0.1, 0.8, 3)) for _ in range(12)]
    add_primitive("plane", materials[0], size=40).name = "Floor"
    shapes = [bpy.data.meshes.new(name) for name in ("Sphere", "Cube")]
    for shape in shapes:
        builder = bmesh.new()
        builder.loops.layers.uv.new("UVMap")
        if shape.name == "Cube":
            bmesh.ops.create_cube(builder, size=1, calc_uvs=True)
        else:
            rings = segments // 2
            bmesh.ops.create_uvsphere(
                builder, u_segments=segments, v_segments=rings, radius=0.5, calc_uvs=True
            )
        builder.to_mesh(shape)
    shapes[0].shade_smooth()
    for index in range(object_count):
        mesh = shapes[index % 2].copy()
        mesh.materials.append(materials[index % 12])
        obj = bpy.data.objects.new(mesh.name, mesh)
        size = generator.uniform(0.6, 1.6)
        obj.location = (*generator.uniform(-19, 19, 2), size / 2)
        obj.scale = (size,) * 3
        obj.rotation_euler.z = generator.uniform(0, 6.28)
        scene.collection.objects.link(obj)
    bpy.data.batch_remove(shapes)
    add_light("SUN", 3, location=(3, -2, 6))
    set_sky(scene, PANORAMA_PATH)
    add_camera((0, -18, 5), (0, 0, 1))
    scene.render.engine = "CYCLES"
    scene.cycles.use_denoising = False
    return scene


def run_command(*arguments):
    """Run this checkout's `cubelight` in a process of its own."""
    from support.files import start_cubelight

    with start_cubelight(*arguments) as process:
        log, _ = process.communicate()
    assert process.returncode == 0 or arguments[0] in ("check", "status"), log


def measure_wall_time(function):
    start_time = time.perf_counter()
    function()
    return time.perf_counter() - start_time


def measure_variants(variants, repeat_count=3, measure=measure_wall_time):
    """Return the minimum time of each of `variants`. Runs are interleaved to equalize system load."""
    min_seconds = dict.fromkeys(variants, float("inf"))
    for _ in range(repeat_count):
        for name, variant in variants.items():
            min_seconds[name] = min(min_seconds[name], measure(variant))
    return min_seconds


def measure_cpu_time(function):
    """Return the CPU seconds that `function` takes in all threads, and in the child processes that exit."""

    def read_cpu_time():
        times = os.times()
        return time.process_time() + times.children_user + times.children_system

    start_time = read_cpu_time()
    function()
    return read_cpu_time() - start_time


def get_peak_megabytes():
    """Return this process's peak resident size, on Linux. `getrusage` would include the parent's peak."""
    return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) >> 10


def print_timings(case, seconds, baseline="cubelight"):
    """Print one line to stderr, apart from Blender's log output. Each ratio is relative to `baseline`."""
    cells = [
        f"{name} {duration:.3f} s" + ("" if name == baseline else f" ({duration / seconds[baseline]:.2f}×)")
        for name, duration in seconds.items()
    ]
    print(f"{case}: {', '.join(cells)}", file=sys.stderr, flush=True)
