"""Send one color through every path by which color enters or leaves Blender."""

import struct
import zlib
from pathlib import Path

import bpy
import numpy as np
from mathutils import Color

from cubelight.addon.blender.images import read_raw_pixels, write_image
from cubelight.addon.capture.probes import stored_cubemap
from cubelight.addon.convert.reading import read_cubemap
from cubelight.addon.convert.sky import create_sky_world
from cubelight.addon.cube.cubemap import Cubemap
from cubelight.addon.reflections.chrome import add_chrome
from cubelight.addon.reflections.skybox import add_skybox

from .lightmaps import run_bake
from .mirrors import build_floor_scene, run_mirror_capture
from .scenes import add_camera, add_primitive, create_diffuse_material, render_image, set_up_render, set_world

#: Linear Rec.709, and the same color as 8-bit sRGB.
COLOR, SRGB_BYTES = (0.8069, 0.2016, 0.0513), (232, 124, 64)


def get_working_color():
    return Color(COLOR).from_rec709_linear_to_scene_linear()[:]


def render_color():
    bpy.context.scene.world.cycles.sampling_method = "NONE"  # Its importance map takes seconds.
    return Color(render_image(size=(8, 8), samples=1)[4, 4, :3]).from_scene_linear_to_rec709_linear()[:]


def capture_probe():
    bpy.ops.cubelight.add_probe(location=(0, 0, 50), size=4, samples=1, denoise=False)
    bpy.ops.cubelight.capture(which="ACTIVE")
    return bpy.context.object


def write_16_bit_png(path, width, height):
    row = b"\0" + struct.pack(">3H", *(257 * value for value in SRGB_BYTES)) * width
    chunks = [
        b"IHDR" + struct.pack(">IIBB3x", width, height, 16, 2),
        b"IDAT" + zlib.compress(row * height),
        b"IEND",
    ]
    encoded = (
        struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk)) for chunk in chunks
    )
    path.write_bytes(b"\x89PNG\r\n\x1a\n" + b"".join(encoded))


def measure_files(directory):
    add_camera((0, -4, 0))
    write_16_bit_png(directory / "16-bit.png", 16, 8)
    for name in ("sky.exr", "sky.hdr", "sky.png"):
        write_image(np.full((8, 16, 4), (*COLOR, 1), np.float32), directory / name)
    for name in ("sky.exr", "sky.hdr", "sky.png", "16-bit.png"):
        yield f"read {name}", read_cubemap(directory / name).cube.faces[0, 0, 0, :3]
        bpy.context.scene.world = create_sky_world(directory / name)
        yield f"--sky {name}", render_color()


def measure_cubemaps(directory):
    scene = bpy.context.scene
    add_camera((0, -4, 0), lens=200)
    set_world(get_working_color())
    yield "probe", stored_cubemap(capture_probe()).faces[0, 0, 0, :3]
    sphere = add_primitive("uv_sphere")
    bpy.ops.cubelight.add_dynamic_chrome(size=4, samples=1, denoise=False)
    bpy.ops.cubelight.bake_reflections(frame_start=1, frame_end=2)
    set_world(0)
    yield "dynamic chrome frames", render_color()
    bpy.data.objects.remove(sphere)
    cube = Cubemap(np.full((6, 4, 4, 4), (*COLOR, 1), np.float32))
    add_skybox(scene, cube)
    yield "skybox", render_color()
    set_world(0)
    add_chrome([add_primitive("uv_sphere")], cube, roughness=0.5)
    yield "rough chrome", render_color()


def measure_mirror(directory):
    mirror = build_floor_scene(sky=get_working_color())
    set_up_render(size=(8, 8), samples=1)
    run_mirror_capture(mirror, out=directory / "mirror.exr")
    yield "mirror file", read_raw_pixels(directory / "mirror.exr")[4, 4, :3]
    set_world(0)
    yield "mirror still", render_color()
    set_world(get_working_color())
    run_mirror_capture(mirror, frames=range(1, 3))
    set_world(0)
    yield "mirror frames", render_color()


def measure_lightmap(directory):
    add_primitive("plane", create_diffuse_material(1))
    add_camera((0, -1, 3))
    set_world(get_working_color())
    bpy.context.scene.cubelight_check.resolution = 8
    yield "lightmap file", run_bake(view="baked").sample("Plane")
    set_world(0)
    yield "baked view", render_color()


def find_color_errors(directory, working_space=None):
    """Return the measured color of each path that does not reproduce COLOR."""
    errors = {}
    for measure in (measure_files, measure_cubemaps, measure_mirror, measure_lightmap):
        bpy.ops.wm.read_homefile(use_empty=True)
        if working_space:
            bpy.ops.wm.set_working_color_space(working_space=working_space)
        assert not np.allclose(get_working_color(), COLOR, atol=0.1)
        for name, color in measure(Path(directory)):
            if not np.allclose(color, COLOR, atol=0.01):
                errors[name] = np.round(color, 3).tolist()
    return errors
