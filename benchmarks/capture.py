"""Compare captures of real levels with the best way by hand: six denoised renders with persistent data.

Each level is captured from its camera. One that stores no bake gets a preview bake first, which is not timed.
Times are CPU seconds, and include building and removing the Baked view.
"""

import argparse
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import bpy
import numpy as np
from mathutils import Matrix, Vector

import common  # noqa: F401 (loads the add-on)
from cubelight.addon.blender.images import read_rec709_pixels
from cubelight.addon.capture.capturing import capture_cubemaps
from cubelight.addon.capture.rig import Viewpoint
from cubelight.addon.capture.settings import CaptureSettings
from cubelight.addon.cube.faces import FACE_AXES
from cubelight.addon.jobs import run
from cubelight.addon.lightmap.metadata import has_bake
from cubelight.addon.render.devices import run_on_device
from cubelight.addon.render.render_scene import RENDER_ENGINES
from cubelight.addon.scene.file_io import open_scene
from cubelight.addon.scene.neutral_settings import apply_neutral_settings


def render_six_faces(scene, positions, settings):
    """Render as a script without Cubelight would, with the denoiser's faster prefilter."""
    apply_neutral_settings(scene, bpy.context.view_layer.name)
    scene.render.engine, scene.render.use_persistent_data = RENDER_ENGINES[settings.renderer], True
    scene.render.resolution_x = scene.render.resolution_y = settings.size
    scene.cycles.samples, scene.cycles.device = settings.samples, "CPU"
    scene.eevee.taa_render_samples = settings.samples
    scene.cycles.use_denoising, scene.cycles.denoising_prefilter = True, "FAST"
    scene.camera = camera = bpy.data.objects.new("Face", bpy.data.cameras.new("Face"))
    scene.collection.objects.link(camera)
    # With Cycles' wide clip range, EEVEE renders no sun shadows, and takes 40% less time.
    clip_range = (1e-4, 1e5) if settings.renderer == "cycles" else (0.1, 1000)
    camera.data.lens, (camera.data.clip_start, camera.data.clip_end) = 18, clip_range
    faces = []
    with tempfile.TemporaryDirectory() as directory:
        for position in positions:
            for forward, right, up in FACE_AXES:
                camera.location = position
                camera.rotation_euler = Matrix(np.transpose([right, up, -forward])).to_euler()
                scene.render.filepath = f"{directory}/{len(faces)}.exr"
                bpy.ops.render.render(write_still=True)
                faces.append(read_rec709_pixels(bpy.data.images.load(scene.render.filepath)))
    return np.array(faces)


def capture_faces(scene, positions, settings):
    viewpoints = [Viewpoint("Probe", position, settings) for position in positions]
    captures = run(run_on_device(capture_cubemaps(scene, bpy.context.view_layer, viewpoints), "cpu"))
    return np.concatenate([capture.cube.faces for capture in captures])


def capture_faces_separately(scene, positions, settings):
    return np.concatenate([capture_faces(scene, [position], settings) for position in positions])


def measure_variant(render, *arguments):
    """Return the CPU seconds and the mean radiance."""
    start_time = time.process_time()
    faces = render(*arguments)
    return time.process_time() - start_time, float(faces[..., :3].mean())


def measure_level(path, options):
    scene = open_scene(path)
    properties = scene.cubelight_lightmaps
    if not has_bake(scene) and "baked" in options.lighting:
        with tempfile.TemporaryDirectory() as directory:
            properties.quality, properties.folder = "preview", directory
            bpy.ops.cubelight.bake_lightmaps()
    properties.view = "lit"
    positions = [scene.camera.matrix_world @ Vector((0, 0, -0.1 * index)) for index in range(options.probes)]
    settings = CaptureSettings(options.size, options.samples, options.renderer)
    capture_faces(scene, positions[:1], replace(settings, size=4, samples=1))  # Loads kernels and shaders.
    variants = {"": capture_faces} | ({" one at a time": capture_faces_separately} if positions[1:] else {})
    results = {
        lighting + suffix: measure_variant(capture, scene, positions, replace(settings, lighting=lighting))
        for lighting in options.lighting
        for suffix, capture in variants.items()
    }
    reference_seconds, reference_mean = measure_variant(render_six_faces, scene, positions, settings)
    cells = [
        f"{name} {seconds:.1f} s ({reference_seconds / seconds:.1f}×, mean {mean / reference_mean - 1:+.1%})"
        for name, (seconds, mean) in results.items()
    ]
    print(
        f"{path.stem}: six renders {reference_seconds:.1f} s, {', '.join(cells)}", file=sys.stderr, flush=True
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("levels", nargs="+", type=Path, metavar="LEVEL.blend")
    parser.add_argument("--size", type=int, default=CaptureSettings().size, help="face width in pixels")
    parser.add_argument("--samples", type=int, default=CaptureSettings().samples)
    parser.add_argument("--renderer", choices=("cycles", "eevee"), default="cycles")
    parser.add_argument("--probes", type=int, default=1, help="number of probes, along the camera's axis")
    parser.add_argument("--lighting", nargs="+", choices=("live", "baked"), default=["live", "baked"])
    options = parser.parse_args()
    for path in options.levels:
        measure_level(path.resolve(), options)


if __name__ == "__main__":
    main()
