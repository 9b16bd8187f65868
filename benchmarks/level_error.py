"""Bake levels in several ways, and compare each way's lightmaps with path-traced light.

usage: python tools/run.py bench level_error LEVEL.blend... [--bake=OPTIONS] [--manual SIZE SAMPLES] ...

Both images are rendered from the level's camera. The reference shows the light on white, diffuse front faces.
The lightmaps are read as an engine reads them: through the GLB's second UV set, with bilinear filtering.
"""

import argparse
import json
import os
import shlex
import subprocess
import sys
import tempfile
import time
import tomllib
import zlib
from functools import partial
from itertools import product
from pathlib import Path

import bpy
import numpy as np
from manual_bake import UV_MAP_NAME, bake_joined_level
from PIL import Image

from common import run_command
from cubelight.addon.blender.images import read_raw_pixels
from cubelight.addon.jobs import run
from cubelight.addon.lightmap.bake import bake, write_stored_bake
from cubelight.addon.lightmap.output import Destination
from cubelight.addon.lightmap.settings import BakeSettings, OutputSettings
from cubelight.shaders.graph.builder import add_node, lerp, set_input

RESOLUTION, REFERENCE_SAMPLE_COUNT = (320, 200), 256


def render_scene(directory, sample_count, *, denoise):
    scene = bpy.context.scene
    scene.render.engine, scene.render.film_transparent, scene.render.use_compositing = "CYCLES", True, False
    scene.render.resolution_x, scene.render.resolution_y = RESOLUTION
    scene.render.resolution_percentage = 100
    scene.render.image_settings.file_format, scene.render.filepath = "OPEN_EXR", str(directory / "frame.exr")
    scene.cycles.samples, scene.cycles.use_denoising = sample_count, denoise
    scene.cycles.use_adaptive_sampling = False
    scene.cycles.sample_clamp_indirect, scene.cycles.transparent_max_bounces = 0, 64
    bpy.ops.render.render(write_still=True)
    return read_raw_pixels(directory / "frame.exr")


def show_incident_light():
    fallback = bpy.data.materials.new("Default")
    for mesh in (mesh for mesh in bpy.data.meshes if not mesh.materials):
        mesh.materials.append(fallback)
    for tree in (material.node_tree for material in bpy.data.materials):
        surface = tree.get_output_node("CYCLES").inputs["Surface"]
        if surface.is_linked:
            white = add_node(tree, "BsdfDiffuse", {"Color": 1.0})[0]
            mix = add_node(tree, "MixShader", {0: add_node(tree, "LightPath")["Is Camera Ray"], 2: white})
            tree.links.new(surface.links[0].from_socket, mix.node.inputs[1])
            set_input(surface, mix[0])


def show_lightmap(obj, image, uv_map, scale=(1, 1), offset=(0, 0)):
    material = bpy.data.materials.new("Lightmap")
    material.cycles.emission_sampling, tree = "NONE", material.node_tree
    atlas_uv = add_node(tree, "UVMap", uv_map=uv_map)[0] * (*scale, 1) + (*offset, 0)
    texel = add_node(tree, "TexImage", {0: atlas_uv}, image=image)[0]
    front, back = add_node(tree, "Emission", {0: texel})[0], add_node(tree, "Holdout")[0]
    shader = lerp(front, back, add_node(tree, "NewGeometry")["Backfacing"])
    set_input(tree.get_output_node("CYCLES").inputs["Surface"], shader)
    obj.data, obj.is_holdout = obj.data.copy(), False
    obj.data.materials.clear()
    obj.data.materials.append(material)


def remove_other_objects(*objects):
    scene = bpy.context.scene
    camera_matrix = scene.camera.matrix_world.copy()
    bpy.data.batch_remove(set(bpy.data.objects) - {scene.camera, *objects})
    scene.camera.matrix_world, scene.world = camera_matrix, None


def measure_seconds(function):
    """Return the result of `function`, its wall time, and its CPU time with that of its child processes."""
    cpu_start, wall_start = sum(os.times()[:4]), time.perf_counter()
    result = function()
    return result, time.perf_counter() - wall_start, sum(os.times()[:4]) - cpu_start


def open_level(level):
    bpy.ops.wm.open_mainfile(filepath=str(level), use_scripts=False)


def run_program(program, *arguments):
    subprocess.run([program, *arguments], check=True, capture_output=True)


def show_command_bake(run_cubelight, options, level, directory):
    """Bake, leave the lightmaps in the open scene, and return their texel count, wall time and CPU time."""
    arguments = ["lightmap", level, "--out", directory, "--export", "glb", *shlex.split(options)]
    _, *seconds = measure_seconds(partial(run_cubelight, *arguments))
    return show_exported_bake(level, directory), *seconds


def show_library_bake(options, level, directory):
    """As `show_command_bake`, but timed as `show_manual_bake` is. Also print the time outside Cycles."""
    open_level(level)
    scene, view_layer, task_seconds = bpy.context.scene, bpy.context.view_layer, np.zeros(2)
    values = tomllib.loads(options.replace(",", "\n"))
    scene.cubelight_light_volumes.light_volumes = values.pop("light_volumes", True)
    settings = BakeSettings(**values)

    def time_tasks(job):
        for step in job:
            if step.task:
                task_seconds[:] += measure_seconds(partial(step.task.invoke_operator, "EXEC_DEFAULT"))[1:]

    _, *seconds = measure_seconds(partial(time_tasks, bake(scene, view_layer, settings, writes_files=False)))
    wall_seconds, cpu_seconds = seconds - task_seconds
    print(
        f"outside Cycles and its denoiser: {cpu_seconds:.1f} CPU s, {cpu_seconds / seconds[1]:.1%}, "
        f"on {cpu_seconds / wall_seconds:.1f} cores",
        file=sys.stderr,
    )
    run(
        write_stored_bake(scene, view_layer, OutputSettings(export="glb"), Destination(directory, level.stem))
    )
    return show_exported_bake(level, directory), *seconds


def show_exported_bake(level, directory):
    """Open `level` with the model in `directory` in place of its objects. Return its texel count."""
    open_level(level)
    remove_other_objects()
    index = json.loads(next(directory.glob("*_lightmap.json")).read_bytes())
    bpy.ops.import_scene.gltf(filepath=str(directory / index["model"]))
    atlases = [bpy.data.images.load(str(directory / atlas["file"])) for atlas in index["atlases"]]
    for obj in bpy.context.scene.objects:
        obj.is_holdout = True
    for instance in index["instances"]:
        obj = bpy.context.scene.objects[instance["name"]]
        uv_map = obj.data.uv_layers[1].name
        show_lightmap(obj, atlases[instance["atlas"]], uv_map, instance["scale"], instance["offset"])
    return sum(atlas["width"] * atlas["height"] for atlas in index["atlases"])


def show_manual_bake(size, sample_count, level, directory):
    """As `show_command_bake`. Its times exclude starting Blender, opening the level and exporting it."""
    open_level(level)
    obj, *seconds = measure_seconds(partial(bake_joined_level, size, sample_count, directory / "atlas.exr"))
    remove_other_objects(obj)
    show_lightmap(obj, bpy.data.images.load(str(directory / "atlas.exr")), UV_MAP_NAME)
    return size * size, *seconds


def compute_error(reference, lightmapped, image_path):
    is_compared = np.minimum(reference[..., 3], lightmapped[..., 3]) > 0.99
    expected, actual = reference[..., :3], lightmapped[..., :3]
    median = np.median(expected[is_compared].mean(axis=1))
    # The floor in the denominator keeps nearly black pixels from dominating.
    errors = np.abs(actual - expected).mean(axis=2) / ((actual + expected).mean(axis=2) / 2 + 0.05 * median)
    if image_path:
        panels = [np.sqrt(np.clip(pixels / (pixels + 4 * median), 0, 1)) for pixels in (expected, actual)]
        strip = np.hstack([*panels, np.clip(2 * errors * is_compared, 0, 1)[..., None].repeat(3, axis=2)])
        Image.fromarray((strip * 255).astype(np.uint8)).save(image_path)
    return errors[is_compared].mean()


def load_reference(level, directory):
    """Return the path-traced light, which is kept in `directory` under the level's checksum."""
    path = directory / f"{level.stem}-{zlib.crc32(level.read_bytes()):08x}.npy"
    if not path.exists():
        open_level(level)
        show_incident_light()
        np.save(path, render_scene(directory, REFERENCE_SAMPLE_COUNT, denoise=True))
    return np.load(path)


def parse_options():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("levels", nargs="+", type=Path)
    parser.add_argument("--bake", action="append", default=[], help="options of one `cubelight lightmap` run")
    parser.add_argument("--library", action="append", default=[], help="settings as TOML, between commas")
    parser.add_argument("--manual", action="append", default=[], nargs=2, type=int, help="a bake by hand")
    parser.add_argument("--other", help="the `cubelight` command of another version, run with its defaults")
    parser.add_argument("--repeat", type=int, default=1, help="rounds in which the ways take turns")
    parser.add_argument("--images", type=Path, help="keep the references and the comparisons here")
    return parser.parse_args()


def main(cache_directory):
    options = parse_options()
    variants = {
        f"cubelight {bake_options}".strip(): partial(show_command_bake, run_command, bake_options)
        for bake_options in options.bake
        or ([] if options.library or options.manual or options.other else [""])
    }
    for settings in options.library:
        variants[f"bake({settings})"] = partial(show_library_bake, settings)
    for size, sample_count in options.manual:
        variants[f"by hand, {size} px, {sample_count} samples"] = partial(
            show_manual_bake, size, sample_count
        )
    if options.other:
        variants["other version"] = partial(show_command_bake, partial(run_program, options.other), "")
    if options.images:
        options.images.mkdir(parents=True, exist_ok=True)
    levels = map(Path.resolve, options.levels)
    for level, _, (index, name) in product(levels, range(options.repeat), enumerate(variants)):
        with tempfile.TemporaryDirectory() as directory:
            reference = load_reference(level, (options.images or cache_directory).resolve())
            texel_count, wall_seconds, cpu_seconds = variants[name](level, Path(directory))
            lightmapped = render_scene(Path(directory), 16, denoise=False)
        image_path = options.images and options.images / f"{level.stem}-{index}.png"
        print(
            f"{level.name}, {name}: error {compute_error(reference, lightmapped, image_path):.1%}, "
            f"{texel_count:,} atlas texels, {wall_seconds:.0f} s, {cpu_seconds:.1f} CPU s",
            file=sys.stderr,
        )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temp_directory:
        main(Path(temp_directory))
