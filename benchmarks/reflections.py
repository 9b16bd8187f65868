"""python benchmarks/reflections.py [frames] [frames-large] [render] [render-eevee] [add]"""

import sys
import tempfile
from pathlib import Path

import bpy
import numpy as np
from mathutils import Matrix

from common import PANORAMA_PATH, build_level, measure_variants, print_timings
from cubelight.addon.blender.images import read_raw_pixels
from cubelight.addon.cli.main import main
from cubelight.addon.cube.faces import FACE_AXES
from cubelight.addon.cube.panorama import to_cube
from cubelight.addon.reflections.skybox import add_skybox, remove_skybox
from cubelight.addon.render.render_scene import RENDER_ENGINES
from cubelight.addon.scene.file_io import load_empty_scene
from cubelight.shaders.graph.builder import add_emission_node, add_node, get_or_create_node_tree
from support.scenes import add_camera, add_primitive


def add_sphere(radius=1, location=(0, 0, 2)):
    sphere = add_primitive("uv_sphere", radius=radius, location=location)
    sphere.data.shade_smooth()
    return sphere


def measure_frame_range(object_count=200, frame_count=24, plain_frames=3):
    """One moving object, at 128 px and 16 samples. The plain loop is extrapolated from `plain_frames`."""
    scene = build_level(object_count)
    scene.frame_end = frame_count
    moving_cube = add_primitive("cube")
    for frame, x in ((1, -6), (frame_count, 6)):
        moving_cube.location = (x, 4, 1)
        moving_cube.keyframe_insert("location", frame=frame)
    sphere = add_sphere()
    bpy.ops.cubelight.add_dynamic_chrome(denoise=False)
    camera = add_camera(sphere.location, lens=18, clip_end=1000)
    scene.render.resolution_x = scene.render.resolution_y = 128
    scene.render.image_settings.file_format = "OPEN_EXR"
    scene.cycles.samples = 16

    def render_faces_per_frame():
        sphere.visible_camera = False
        with tempfile.TemporaryDirectory() as directory:
            for frame in range(1, plain_frames + 1):
                scene.frame_set(frame)
                for face, (forward, right, up) in enumerate(FACE_AXES):
                    camera.rotation_euler = Matrix(np.transpose([right, up, -forward])).to_euler()
                    scene.render.filepath = str(Path(directory, f"{frame}-{face}"))
                    bpy.ops.render.render(write_still=True)
        sphere.visible_camera = True

    seconds = measure_variants(
        {"cubelight": bpy.ops.cubelight.bake_reflections, "loop": render_faces_per_frame}, 1
    )
    seconds["loop"] *= frame_count / plain_frames
    print_timings(f"{frame_count} frames, {object_count} objects", seconds)
    moving_cube.animation_data_clear()
    print_timings(
        f"{frame_count} frames, nothing moving",
        measure_variants({"cubelight": bpy.ops.cubelight.bake_reflections}, 1),
    )


def measure_render(renderer="cycles", samples=16):
    """The same panorama as skybox and chrome, and through Environment Texture nodes, at 640 × 360."""
    for object_count in (0, 200):
        scene = build_level(object_count)
        scene.render.engine = RENDER_ENGINES[renderer]
        scene.render.resolution_x, scene.render.resolution_y = 640, 360
        scene.cycles.samples = scene.eevee.taa_render_samples = samples
        plain_world, sphere = scene.world, add_sphere(3, (0, -4, 3))
        add_camera((0, -18, 3), sphere.location, lens=30)
        material = bpy.data.materials.new("Environment")
        tree = get_or_create_node_tree(material)
        tree.nodes.clear()
        direction = add_node(tree, "TexCoord")["Reflection"]
        color = add_node(tree, "TexEnvironment", {0: direction}, image=bpy.data.images[PANORAMA_PATH.name])[0]
        add_node(tree, "OutputMaterial", {"Surface": add_emission_node(color)})
        material.cycles.emission_sampling = "NONE"
        sphere.data.materials.append(material)
        bpy.ops.cubelight.add_skybox(filepath=str(PANORAMA_PATH))
        bpy.ops.cubelight.add_chrome()
        sky_world = scene.world

        def render_world(world, link, scene=scene, sphere=sphere):
            scene.world, sphere.material_slots[0].link = world, link
            bpy.ops.render.render()

        variants = {
            "cubelight": lambda world=sky_world: render_world(world, "OBJECT"),
            "Environment Texture": lambda world=plain_world: render_world(world, "DATA"),
        }
        print_timings(f"{renderer} frame, {object_count} objects", measure_variants(variants, 2))


def measure_add_skybox():
    scene = load_empty_scene()
    cube = to_cube(read_raw_pixels(PANORAMA_PATH), 1024)

    def from_pixels():
        add_skybox(scene, cube)
        remove_skybox(scene)

    print_timings("1024 px sky, from pixels", measure_variants({"cubelight": from_pixels}))
    with tempfile.TemporaryDirectory() as directory:
        for name, options in SKY_FILE_OPTIONS.items():
            file = str(Path(directory, name))
            main(["convert", str(PANORAMA_PATH), file, "--size", "1024", *options])

            def from_file(file=file):
                bpy.ops.cubelight.add_skybox(filepath=file)
                bpy.ops.cubelight.remove_skybox()

            print_timings(f"1024 px sky, from {name}", measure_variants({"cubelight": from_file}))


SKY_FILE_OPTIONS = {
    "8-bit.dds": ["--format", "rgba8"],
    "half.dds": ["--format", "rgba16f"],
    "strip.png": ["--layout", "strip"],
    "panorama.hdr": ["--layout", "panorama"],
}
CASES = {
    "frames": measure_frame_range,
    "frames-large": lambda: measure_frame_range(object_count=2000, frame_count=6, plain_frames=1),
    "render": measure_render,
    "render-eevee": lambda: measure_render("eevee", samples=2),
    "add": measure_add_skybox,
}

if __name__ == "__main__":
    for case in sys.argv[1:] or CASES:
        CASES[case]()
