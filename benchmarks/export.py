"""Export Level against Blender's glTF export, in CPU time: `python benchmarks/export.py [LEVEL.blend...]`."""

import sys
import tempfile
from pathlib import Path

import bpy

from common import build_level, measure_cpu_time, measure_variants, print_timings, run_command
from cubelight.addon.jobs import run
from cubelight.addon.level.exporting import export_level
from cubelight.addon.level.settings import ExportSettings
from support.checkout import run_without_addon


def compare_with_gltf(case):
    """The untimed first export bakes what is missing. Each timed one writes a new directory."""

    def export_cubelight():
        with tempfile.TemporaryDirectory() as directory:
            run(export_level(bpy.context.scene, bpy.context.view_layer, directory, ExportSettings("threejs")))

    def export_gltf():
        with tempfile.TemporaryDirectory() as directory:
            bpy.ops.export_scene.gltf(filepath=str(Path(directory, "level.glb")), export_apply=True)

    export_cubelight()
    variants = {"glTF": export_gltf, "cubelight": export_cubelight}
    print_timings(case, measure_variants(variants, repeat_count=5, measure=measure_cpu_time), "glTF")


def compare_processes(case):
    """Time `cubelight export` against a script that opens the file and exports it, each in a new process."""
    with tempfile.TemporaryDirectory() as directory:
        bpy.ops.wm.save_as_mainfile(filepath=(path := str(Path(directory, "level.blend"))), copy=True)
        script = (
            f"import bpy; bpy.ops.wm.open_mainfile(filepath={path!r}); "
            f"bpy.ops.export_scene.gltf(filepath={path + '.glb'!r}, export_apply=True)"
        )
        variants = {
            "glTF": lambda: run_without_addon(script),
            "cubelight": lambda: run_command("export", path, "--out", tempfile.mkdtemp(dir=directory)),
        }
        print_timings(f"{case}, whole process", measure_variants(variants, measure=measure_cpu_time), "glTF")


if __name__ == "__main__":
    for path in sys.argv[1:]:
        bpy.ops.wm.open_mainfile(filepath=path)
        compare_with_gltf(Path(path).name)
        compare_processes(Path(path).name)
    for object_count in () if sys.argv[1:] else (200, 2000):
        bake = build_level(object_count, segments=16).cubelight_lightmaps
        bake.quality, bake.samples, bake.denoise = "preview", 1, False
        compare_with_gltf(f"{object_count} objects")
