"""Benchmark project builds, with the command line in a subprocess.

Cases: unchanged (a second build against the first), memory (200 jobs in one run). Default: both.
"""

import shutil
import sys
import tempfile
import time
from pathlib import Path

import psutil

from common import build_level, print_timings
from support.files import save_blend, save_sky_scene, start_cubelight

PROJECT = """
[[check]]
scenes = "levels"

[[capture]]
scenes = "levels"
out = "build/sky.dds"
size = 128
"""


def measure_build_time(directory):
    start_time = time.perf_counter()
    with start_cubelight("build", directory) as command:
        log, _ = command.communicate()
    assert "failed" not in log, log
    return time.perf_counter() - start_time


def measure_unchanged_build(directory):
    for seed in range(2):
        build_level(seed=seed)
        save_blend(directory / "levels" / f"{seed}.blend")
    (directory / "cubelight.toml").write_text(PROJECT)
    first_seconds = measure_build_time(directory)
    print_timings(
        "2 levels, checked and captured",
        {"unchanged": measure_build_time(directory), "first": first_seconds},
        "unchanged",
    )


def measure_memory(directory):
    scene = save_sky_scene(directory / "many" / "0.blend")
    for index in range(1, 200):
        shutil.copy(scene, scene.with_stem(str(index)))
    sizes = []
    options = ("--size", 16, "--samples", 1, "--no-denoise")
    with start_cubelight("capture", scene.parent, "--out", directory / "out", *options) as command:
        parent = psutil.Process(command.pid)
        for line in command.stdout:
            if "Capturing" in line:
                sizes.append(sum(map(get_resident_size, [parent, *parent.children()])) >> 20)
    initial_peak, final_peak = max(sizes[:20]), max(sizes[-20:])
    print(
        f"{len(sizes)} jobs: peak {initial_peak} MB in the first 20, {final_peak} MB in the last",
        file=sys.stderr,
    )


def get_resident_size(process):
    try:
        return process.memory_info().rss
    except psutil.NoSuchProcess:
        return 0


if __name__ == "__main__":
    for case in sys.argv[1:] or ["unchanged", "memory"]:
        with tempfile.TemporaryDirectory() as name:
            {"unchanged": measure_unchanged_build, "memory": measure_memory}[case](Path(name))
