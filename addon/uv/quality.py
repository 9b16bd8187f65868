"""Lighting quality presets, and the cost of a bake. Importable without Blender."""

import os
from dataclasses import dataclass


@dataclass(frozen=True)
class LevelSize:
    """The static geometry of a level."""

    instance_count: int
    #: Each mesh counts once, as its instances share their memory in the path tracer.
    triangle_count: int

    @property
    def is_detailed(self) -> bool:
        return self.triangle_count >= _DETAILED_TRIANGLE_COUNT

    @property
    def is_sparse(self) -> bool:
        return self.instance_count <= _SPARSE_INSTANCE_COUNT and not self.is_detailed


@dataclass(frozen=True)
class QualityPreset:
    #: Atlas texels. About two thirds of them lie on surfaces and are traced.
    texel_budget: int
    #: Paths for the whole bake of a simple level, which its texels share within the limits below.
    path_budget: int
    min_sample_count: int
    max_sample_count: int
    #: The minimum in a detailed level, whose small charts give the denoiser fewer texels to average.
    min_detailed_sample_count: int
    #: The fraction of both budgets that a sparse level gets, as it has few shadows and corners.
    sparse_fraction: float = 1.0

    def get_sample_count(self, surface_texel_count: float, level_size: LevelSize) -> int:
        path_count = self.path_budget / estimate_path_cost(level_size.triangle_count)
        path_count *= self.sparse_fraction if level_size.is_sparse else 1
        sample_count = round(path_count / max(surface_texel_count, 1))
        minimum = self.min_detailed_sample_count if level_size.is_detailed else self.min_sample_count
        return min(max(sample_count, minimum), self.max_sample_count)


QUALITY_PRESETS = {
    "preview": QualityPreset(1024 * 512, 1_500_000, 6, 16, 8, sparse_fraction=0.5),
    "medium": QualityPreset(2048 * 1024, 28_000_000, 12, 48, 20),
    "high": QualityPreset(4096 * 2048, 500_000_000, 64, 256, 64),
}
_DETAILED_TRIANGLE_COUNT, _SPARSE_INSTANCE_COUNT = 40_000, 32
BYTES_PER_TEXEL = 8  # Half-float RGBA.
#: Cycles' throughput on game levels of up to this many triangles.
_SAMPLES_PER_CPU_SECOND, _SIMPLE_TRIANGLE_COUNT = 180_000, 80_000
#: The work per texel besides tracing, in samples.
_OVERHEAD_SAMPLES = 5
#: Unwrapping and loading the level for each pass take this long, whatever the texels and the cores.
_SETUP_SECONDS, _TRIANGLE_SECONDS = 4, 6e-5


def estimate_path_cost(triangle_count: int) -> float:
    """Return the time of one path relative to that in a simple level. Detailed levels also have textures."""
    return max(triangle_count / _SIMPLE_TRIANGLE_COUNT, 1) ** 0.25


def format_bake_cost(
    atlas_texel_count: int,
    layer_count: int,
    surface_texel_count: float,
    path_count: float,
    triangle_count: int,
) -> str:
    """Return the texels, the memory and a rough duration on this machine's CPU, for `path_count` in all."""
    core_count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    cost = path_count * estimate_path_cost(triangle_count) + surface_texel_count * _OVERHEAD_SAMPLES
    seconds = (
        cost / _SAMPLES_PER_CPU_SECOND / core_count + _SETUP_SECONDS + triangle_count * _TRIANGLE_SECONDS
    )
    duration = f"{seconds:.0f} s" if seconds < 90 else f"{seconds / 60:.0f} min"
    memory = format_memory(atlas_texel_count * layer_count * BYTES_PER_TEXEL)
    return f"{atlas_texel_count:,} texels, {memory}, about {duration} on the CPU"


def format_memory(size: float) -> str:
    return f"{size / 2**20:.1f} MB" if size >= 2**20 else f"{size / 2**10:.{int(size < 10240)}f} KB"
