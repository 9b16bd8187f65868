"""python benchmarks/convert.py [panorama] [ggx] [memory]

`panorama` needs py360convert and OpenCV, `ggx` needs Filament's cmgen, and `memory` needs 8 GB and Unix.
"""

import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from common import PANORAMA_PATH, measure_variants, print_timings
from cubelight.addon.blender.images import read_raw_pixels
from cubelight.addon.convert.conversion import convert_cubemap
from cubelight.addon.convert.output import OutputSettings, write_cubemap
from cubelight.addon.convert.reading import read_cubemap
from cubelight.addon.cube.cubemap import Cubemap
from cubelight.addon.cube.ggx import build_ggx_mips
from cubelight.addon.cube.panorama import to_cube, to_panorama
from support.cubes import compute_blender_directions, compute_energy, compute_reference_ggx
from support.files import start_cubelight


def measure_panorama(directory):
    import py360convert
    from py360convert import utils

    def call_uncached(function, *arguments, **keywords):
        for cached in (utils.EquirecSampler.from_cubemap, utils.CubeFaceSampler.from_equirec):
            cached.cache_clear()
        for cached in vars(utils).values():
            getattr(cached, "cache_clear", lambda: None)()
        return function(*arguments, **keywords)

    pixels = read_cubemap(PANORAMA_PATH).compute_panorama(1024)
    cube = to_cube(pixels, 1024)
    # py360convert processes three channels, and Cubelight four.
    colors, strip = pixels[..., :3].copy(), np.hstack(cube.faces[..., :3])
    implementations = {
        "cubelight": lambda: to_cube(pixels, 1024),
        "py360convert": lambda: call_uncached(py360convert.e2c, colors, 1024, cube_format="horizon"),
    }
    print_timings("4096×2048 to 1024 px faces", measure_variants(implementations, 5))
    implementations = {
        "cubelight": lambda: to_panorama(cube, 4096),
        "py360convert": lambda: call_uncached(py360convert.c2e, strip, 2048, 4096, cube_format="horizon"),
    }
    print_timings("1024 px faces to 4096×2048", measure_variants(implementations, 5))


def measure_ggx(directory):
    source = directory / "sky.hdr"
    write_cubemap(read_cubemap(PANORAMA_PATH).cube, source, OutputSettings(layout="cross"))
    command = ["cmgen", "--no-mirror", "--size=256", "--format=hdr", f"--ibl-ld={directory}", source]
    arguments = ("convert", source, directory / "sky.ktx2", "--mips", "ggx")
    implementations = {
        "cubelight": lambda: convert_cubemap(source, directory / "sky.ktx2", OutputSettings(mips="ggx")),
        "cubelight as a new process": lambda: start_cubelight(*arguments).communicate(),
        "cmgen": lambda: subprocess.run([*command, "--quiet"], check=True),
    }
    print_timings("GGX chain from 256 px, file to file", measure_variants(implementations, 2))

    # cmgen chooses its own roughnesses, so its first level is the input of the reference.
    log = subprocess.run([*command, "--debug"], check=True, capture_output=True, text=True).stdout
    roughnesses = [float(value) for value in re.findall(r"roughness \(perceptual\) = ([\d.]+)", log)]
    cmgen_levels = [
        Cubemap(
            np.array(
                [
                    read_raw_pixels(directory / "sky" / f"m{level}_{sign}{axis}.hdr")
                    for axis in "xyz"
                    for sign in "pn"
                ]
            )
        )
        for level in range(len(roughnesses))
    ]
    chains = {"cubelight": build_ggx_mips(cmgen_levels[0], roughnesses), "cmgen": cmgen_levels}
    for level, roughness in list(enumerate(roughnesses))[1:]:
        size = cmgen_levels[level].size
        indices = np.random.default_rng(level).choice(6 * size * size, 400, replace=False)
        expected = compute_reference_ggx(
            cmgen_levels[0], roughness, compute_blender_directions(size).reshape(-1, 3)[indices]
        )[:, :3]
        cells = []
        for name, chain in chains.items():
            errors = np.abs(chain[level].faces.reshape(-1, 4)[indices, :3] / expected - 1)
            energy_ratio = compute_energy(chain[level])[:3].sum() / compute_energy(cmgen_levels[0])[:3].sum()
            cells.append(
                f"{name} mean {errors.mean():.2%}, worst {errors.max():.1%}, energy {energy_ratio:.1%}"
            )
        print(f"error at roughness {roughness:.2f}: {'; '.join(cells)}", file=sys.stderr)


def measure_memory(directory):
    source = directory / "sky.hdr"
    start_cubelight("convert", PANORAMA_PATH, source, "--layout", "panorama", "--size", 4096).communicate()
    for size in (4096, 512):
        child = start_cubelight("convert", source, directory / "sky.dds", "--size", size)
        _, status, usage = os.wait4(child.pid, 0)
        assert status == 0, child.stdout.read()
        peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
        pixels = 16 * (16384 * 8192 + 6 * size**2)
        print(
            f"16k panorama to {size} px faces: peak {peak / 1e9:.2f} GB, {peak / pixels:.2f}× its pixels as "
            f"float RGBA, {usage.ru_utime:.1f} s in user mode",
            file=sys.stderr,
        )


CASES = {"panorama": measure_panorama, "ggx": measure_ggx, "memory": measure_memory}

if __name__ == "__main__":
    for case in sys.argv[1:] or CASES:
        with tempfile.TemporaryDirectory() as temp_directory:
            CASES[case](Path(temp_directory))
