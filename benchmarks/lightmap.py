"""Lightmap speed, denoising quality and memory: `python benchmarks/lightmap.py [CASE...]`."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import bpy
import numpy as np

from common import build_level, get_peak_megabytes, print_timings
from cubelight.addon.blender.images import get_pixels
from cubelight.addon.geometry.rasterizer import rasterize_triangles
from cubelight.addon.jobs import run
from cubelight.shaders.graph.builder import add_node
from support.levels import read_instance_groups
from support.lightmaps import Lightmaps, create_bake_job, create_cornell_box, run_bake

SAMPLES = 16


def create_level(object_count, resolution, floor_resolution):
    scene = build_level(object_count)
    scene.cubelight_check.resolution = resolution
    scene.objects["Floor"].cubelight_lightmap.resolution = floor_resolution
    scene.cycles.use_adaptive_sampling = False
    return scene


def time_bake(directory=None, **settings):
    """Return the seconds for the checklist, UV generation, baking and writing the files."""
    with tempfile.TemporaryDirectory() as temp_directory:
        start_time = time.perf_counter()
        run(create_bake_job(directory or temp_directory, **{"samples": SAMPLES} | settings))
        return time.perf_counter() - start_time


def compute_coverage_mask(lightmaps):
    """Return a mask of the first atlas's texels whose center is on a surface."""
    height, width = lightmaps.atlases[0].shape[:2]
    uvs = [
        instance_group.geometry.triangle_uvs * lightmaps.instances[name]["scale"]
        + lightmaps.instances[name]["offset"]
        for name, instance_group in read_instance_groups().items()
    ]
    return (
        rasterize_triangles(np.concatenate(uvs) * (width, height), width, height).count_coverage(
            width, height
        )
        > 0
    )


def compare_with_blender(object_count, resolution):
    """Blender's bake reuses our UVs and atlas layout, untimed, so both bake the same texels."""
    scene = create_level(object_count, resolution, floor_resolution=192)
    with tempfile.TemporaryDirectory() as directory:
        cubelight_seconds = time_bake(directory)
        lightmaps = Lightmaps.read(Path(directory, "level_lightmap.json"))
    print(f"cubelight took {cubelight_seconds:.1f} s; Blender will take minutes", file=sys.stderr)
    (atlas,), coverage_mask = lightmaps.atlases, compute_coverage_mask(lightmaps)
    image = bpy.data.images.new("Atlas", *atlas.shape[1::-1], float_buffer=True)
    for material in bpy.data.materials:
        material.node_tree.nodes.active = add_node(material.node_tree, "TexImage", image=image).node
    for name, instance in lightmaps.instances.items():
        obj = bpy.context.view_layer.objects.active = scene.objects[name]
        obj.select_set(True)
        layer = obj.data.uv_layers.active = obj.data.uv_layers[1]
        uvs = np.array([corner.vector for corner in layer.uv]) * instance["scale"] + instance["offset"]
        layer.uv.foreach_set("vector", uvs.ravel())
    scene.cycles.samples = SAMPLES
    start_time = time.perf_counter()
    bpy.ops.object.bake(type="DIFFUSE", pass_filter={"DIRECT", "INDIRECT"}, margin=1, margin_type="EXTEND")
    seconds = {"cubelight": cubelight_seconds, "object.bake": time.perf_counter() - start_time}
    blender_atlas = get_pixels(image)[::-1, :, :3]
    lit_mask = coverage_mask & blender_atlas.any(axis=2)
    ratio = atlas[lit_mask].mean() / blender_atlas[lit_mask].mean()
    print_timings(
        f"{object_count} objects, {coverage_mask.sum():,} texels, mean light {ratio:.3f} of Blender's",
        seconds,
    )


def measure_scaling():
    seconds = {}
    for object_count, resolution in ((200, 64), (2000, 20)):
        create_level(object_count, resolution, floor_resolution=256)
        seconds[f"{object_count} objects"] = time_bake()
    print_timings("About 870,000 texels", seconds, baseline="200 objects")


def measure_denoising(build_scene):
    """Print the error against an independent bake of 1,024 samples, over the covered texels."""
    build_scene()
    bakes = {}
    for name, samples, denoise in (
        ("16", 16, False),
        ("16 denoised", 16, True),
        ("256", 256, False),
        ("", 1024, False),
    ):
        bpy.context.scene.cycles.seed = samples
        bakes[name] = run_bake(samples=samples, denoise=denoise)
    converged = bakes.pop("")
    coverage_mask = compute_coverage_mask(converged)
    reference = converged.atlases[0][coverage_mask]
    for name, lightmaps in bakes.items():
        errors = (lightmaps.atlases[0][coverage_mask] - reference) / reference.mean()
        sizes = f"mean error {np.abs(errors).mean():.2%}, RMS {np.sqrt((errors**2).mean()):.2%}"
        print(f"{name} samples: {sizes}", file=sys.stderr)


def create_room():
    bpy.ops.wm.read_homefile(use_empty=True, use_factory_startup=True)
    create_cornell_box()
    for obj in bpy.context.scene.objects:
        obj.cubelight_lightmap.resolution = 0


def print_peak_memory(atlas_count):
    create_level(atlas_count - 1, 1024, floor_resolution=1024)
    time_bake(samples=1, atlas_size=1024)
    print(f"{atlas_count} atlases: {get_peak_megabytes()} MB", file=sys.stderr)


def measure_memory():
    for atlas_count in (2, 12):
        subprocess.run([sys.executable, __file__, f"atlases={atlas_count}"], check=True)


CASES = {
    "50": lambda: compare_with_blender(50, 32),
    "50-fine": lambda: compare_with_blender(50, 64),
    "200": lambda: compare_with_blender(200, 32),
    "scaling": measure_scaling,
    "denoise-room": lambda: measure_denoising(create_room),
    "denoise-level": lambda: measure_denoising(lambda: create_level(6, 64, floor_resolution=128)),
    "memory": measure_memory,
}

if __name__ == "__main__":
    for case in sys.argv[1:] or CASES:
        if case.startswith("atlases="):
            print_peak_memory(int(case.partition("=")[2]))
        else:
            CASES[case]()
