"""Time the operators and commands on a level and on ten copies of it side by side, in CPU time.

Renders and bakes are tiny, so that Cubelight's own work shows. Linear work takes at most 10× as long.
Operators that only open a window, a browser or a list entry are not timed.
"""

import argparse
import tempfile
from contextlib import chdir
from functools import partial
from pathlib import Path

import bpy
import numpy as np

from common import PANORAMA_PATH, build_level, measure_cpu_time, print_timings, run_command
from cubelight.addon.jobs import run
from cubelight.addon.lightmap.estimate import estimate_bake_cost
from cubelight.addon.scene.file_io import open_scene
from cubelight.addon.status.report import check_status
from support.files import save_blend
from support.scenes import add_primitive

OPERATORS = bpy.ops.cubelight
#: For each copy of the level.
TEXEL_BUDGET = 1 << 16
#: Each reads the file that `iterate_operators` saves, with a bake, a probe, a mirror and dynamic chrome.
COMMANDS = (
    "status level.blend",
    "check level.blend --report report.html",
    "capture level.blend --size 16 --samples 1 --out capture.dds",
    "mirror level.blend --out mirror.exr",
    "reflections level.blend --save reflections.blend",
    "export level.blend --out command",
)


def load_copies(level, copy_count):
    """Load `level` with `copy_count` copies of its mesh objects, each with its own meshes."""
    scene = open_scene(level) if level else build_level(200, segments=8)
    bpy.context.view_layer.update()
    objects = [obj for obj in scene.objects if obj.type == "MESH"]
    corners = [
        np.array(obj.bound_box) @ np.array(obj.matrix_world)[0, :3] + obj.matrix_world[0][3]
        for obj in objects
    ]
    for index in range(1, copy_count):
        meshes = {mesh: mesh.copy() for mesh in dict.fromkeys(obj.data for obj in objects)}
        for obj in objects:
            copy = obj.copy()
            copy.data, copy.parent, copy.matrix_basis = meshes[obj.data], None, obj.matrix_world
            copy.location.x += index * np.ptp(corners)
            scene.collection.objects.link(copy)
    scene.render.engine, scene.cycles.samples, scene.cycles.use_denoising = "CYCLES", 1, False
    scene.render.resolution_x, scene.render.resolution_y, scene.render.resolution_percentage = 64, 36, 100
    bake = scene.cubelight_lightmaps
    bake.samples, bake.denoise, bake.texel_budget = 1, False, TEXEL_BUDGET * copy_count
    scene.cubelight_light_volumes.probe_budget = 64 * copy_count
    bpy.context.view_layer.update()
    return scene


def select_objects(objects):
    selection = set(objects)
    for obj in bpy.context.scene.objects:
        obj.select_set(obj in selection)
    bpy.context.view_layer.objects.active = objects[0]


def iterate_operators(scene):
    """Yield the name and the function of each step. The code between them is not timed."""

    def bind_operator(name, **arguments):
        return name, partial(getattr(OPERATORS, name), **arguments)

    meshes, panorama = [obj for obj in scene.objects if obj.type == "MESH"], str(PANORAMA_PATH)
    save_blend(Path("level.blend").absolute())
    select_objects(meshes)
    yield "bake estimate", lambda: run(estimate_bake_cost())
    yield bind_operator("check")
    yield bind_operator("check_report", filepath=str(Path("report.html").absolute()))
    for effect, name, arguments in (
        ("skybox", "add_skybox", {"filepath": panorama}),
        ("fog", "add_fog", {}),
        ("chrome", "add_chrome", {"filepath": panorama}),
        ("blend", "set_blend", {}),
        ("phong", "add_phong", {}),
        ("fog_volume", "add_fog_volume", {}),
        ("light_volume", "add_light_volume", {}),
    ):
        yield bind_operator(name, **arguments)
        yield bind_operator(f"remove_{effect}")
    select_objects(meshes)
    yield bind_operator("fix_all")
    yield bind_operator("bake_lightmaps")
    select_objects(meshes[:1])
    yield from map(bind_operator, ("bake_selected", "bake_light_volumes", "write_lightmaps"))
    scene.cubelight_lightmaps.view = "lit"
    for view in ("baked", "lighting", "lit"):
        yield f"view {view}", partial(setattr, scene.cubelight_lightmaps, "view", view)
    camera, capture = scene.camera.matrix_world, {"size": 16, "samples": 1, "denoise": False}
    yield bind_operator("add_probe", location=camera.translation, **capture)
    yield bind_operator("capture")
    yield bind_operator("export_cubemap", filepath=str(Path("probe.dds").absolute()))
    for engine in ("neutral", "threejs", "godot", "unreal"):
        directory = str(Path(engine).absolute())
        yield f"export_level {engine}", partial(OPERATORS.export_level, engine=engine, directory=directory)
    model_path = str(Path("model.glb").absolute())
    yield "Blender's glTF export", partial(bpy.ops.export_scene.gltf, filepath=model_path, export_apply=True)
    for primitive, size, add_operator, arguments, update_operator in (
        ("plane", {"size": 0.2}, "add_mirror", {}, "capture_mirror"),
        ("uv_sphere", {"radius": 0.02}, "add_dynamic_chrome", capture, "update_reflections"),
    ):
        obj = add_primitive(primitive, **size)
        obj.matrix_world, obj.cubelight_lightmap.mobility = camera, "MOVABLE"
        obj.location -= 0.5 * camera.col[2].xyz
        select_objects([obj])
        bpy.context.view_layer.update()
        yield bind_operator(add_operator, **arguments)
        yield bind_operator(update_operator)
    yield "status", lambda: run(check_status(scene, bpy.context.view_layer))
    save_blend(Path("level.blend").absolute())
    yield bind_operator("clear_lightmaps")


def iterate_commands():
    for command in COMMANDS:
        yield f"cubelight {command.split()[0]}", partial(run_command, *command.split())


def measure_steps(level, copy_count):
    def run_step(step):
        step()
        bpy.context.view_layer.update()

    with tempfile.TemporaryDirectory() as directory, chdir(directory):
        scene = load_copies(level, copy_count)
        return {
            name: measure_cpu_time(partial(run_step, step))
            for steps in (iterate_operators(scene), iterate_commands())
            for name, step in steps
        }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("levels", nargs="*", type=Path, metavar="LEVEL.blend", help="default: 200 objects")
    for level in parser.parse_args().levels or [None]:
        single, tenfold = (measure_steps(level and level.resolve(), count) for count in (1, 10))
        for name, seconds in single.items():
            case = f"{level.stem if level else 'level'}, {name}"
            print_timings(case, {"one": seconds, "ten": tenfold[name]}, baseline="one")


if __name__ == "__main__":
    main()
