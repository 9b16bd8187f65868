"""The share of a bake's CPU time that its light volumes take or, with `--error`, their accuracy.

The reference is Blender's own bake of small white triangles that face in all directions, at random points
above floors. It uses none of the add-on's baking code, and no harmonics.
"""

import argparse
import sys
import tempfile
import time
import zlib
from functools import partial
from itertools import product
from pathlib import Path

import bpy
import numpy as np

from common import measure_cpu_time, print_timings
from cubelight.addon.blender.cleanup import CleanupStack
from cubelight.addon.geometry.mesh import compute_lengths, normalize_vectors
from cubelight.addon.jobs import run
from cubelight.addon.light_volume.grid import sample_probe_grids
from cubelight.addon.light_volume.harmonics import create_sphere_directions, evaluate_diffuse
from cubelight.addon.light_volume.storage import load_probe_grids
from cubelight.addon.lightmap.bake import bake
from cubelight.addon.lightmap.bake_scene import RAY_INVISIBLE
from cubelight.addon.lightmap.coverage import UNIT_TRIANGLE
from cubelight.addon.lightmap.output import Destination
from cubelight.addon.lightmap.volume_bake import bake_light_volumes
from cubelight.addon.scene.file_io import open_scene
from cubelight.addon.scene.ray_casting import RayCaster, fill_triangle_mesh, gather_occluders
from cubelight.addon.scene.traversal import read_scene_geometry
from cubelight.addon.uv.quality import QUALITY_PRESETS
from support.scenes import create_diffuse_material

POINT_COUNT, REFERENCE_SAMPLE_COUNT = 1000, 24
#: In Blender units: the heights above a floor, and the least distance from any surface.
HEIGHT_RANGE, CLEARANCE = (0.3, 1.8), 0.2
#: The mean over the six axes would differ from that over the sphere by up to a third under a sun.
NORMALS = create_sphere_directions(32)


def measure_bake(path, quality):
    scene = open_scene(path)
    scene.cubelight_lightmaps.quality = quality
    seconds, current = {"lightmaps": 0.0, "light volumes": 0.0}, ["lightmaps", time.process_time()]

    def record_step(step):
        seconds[current[0]] += time.process_time() - current[1]
        current[:] = "light volumes" if "light probes" in step.label else "lightmaps", time.process_time()

    with CleanupStack() as cleanup:
        destination = Destination(cleanup.create_temp_directory(), "level")
        run(bake(scene, bpy.context.view_layer, destination=destination), record_step)
    print_timings(f"{path.name}, {quality}", seconds, baseline="lightmaps")


def sample_floor_points(scene):
    """Return `POINT_COUNT` points above faces that face up, by area, and outside all solids."""
    triangles = gather_occluders(read_scene_geometry(scene, bpy.context.view_layer).instance_groups)
    normals = np.cross(triangles[:, 1] - triangles[:, 0], triangles[:, 2] - triangles[:, 0]).astype(float)
    areas = np.where(normals[:, 2] > 0.9 * compute_lengths(normals), normals[:, 2], 0)
    generator, count = np.random.default_rng(0), 10 * POINT_COUNT
    floors = triangles[generator.choice(len(triangles), count, p=areas / areas.sum())]
    heights = np.outer(generator.uniform(*HEIGHT_RANGE, count), (0, 0, 1))
    points = np.einsum("nv,nvk->nk", generator.dirichlet((1, 1, 1), count), floors) + heights
    directions = create_sphere_directions(64)
    with CleanupStack() as cleanup:
        caster = RayCaster(cleanup, triangles)
        is_above_floor = caster.cast_rays(points, -heights).fractions > 0.99
        vectors = np.tile(directions * caster.ray_length, (count, 1))
        hits = caster.cast_rays(points.repeat(len(directions), axis=0), vectors)
    is_clear = hits.fractions.reshape(count, -1).min(axis=1) * caster.ray_length > CLEARANCE
    is_back = ((hits.normals * vectors).sum(axis=1) > 0).reshape(count, -1)
    is_in_solid = is_back[:, directions[:, 2] < 0.3].mean(axis=1) > 0.1  # A ceiling may be one-sided.
    return points[is_above_floor & is_clear & ~is_in_solid][:POINT_COUNT]


def trace_reference(scene, points):
    """Return (points, normals, 3): irradiance ÷ π."""
    tangents = normalize_vectors(np.cross(NORMALS, (0, 0, 1)))
    corners = 0.002 * UNIT_TRIANGLE @ np.stack([tangents, np.cross(NORMALS, tangents)], axis=1)
    mesh = bpy.data.meshes.new("Reference")
    fill_triangle_mesh(mesh, (points[:, None, None] + corners).reshape(-1, 3, 3))
    mesh.materials.append(create_diffuse_material(1.0))
    mesh.color_attributes.active_color = mesh.color_attributes.new("Light", "FLOAT_COLOR", "POINT")
    obj = bpy.data.objects.new("Reference", mesh)
    scene.collection.objects.link(obj)
    for flag, value in RAY_INVISIBLE.items():
        setattr(obj, flag, value)
    scene.render.engine, scene.cycles.samples = "CYCLES", REFERENCE_SAMPLE_COUNT
    scene.cycles.use_adaptive_sampling = scene.cycles.use_denoising = False
    scene.cycles.sample_clamp_direct = scene.cycles.sample_clamp_indirect = 0
    with bpy.context.temp_override(object=obj, active_object=obj, selected_objects=[obj]):
        bpy.ops.object.bake(type="DIFFUSE", pass_filter={"DIRECT", "INDIRECT"}, target="VERTEX_COLORS")
    light = np.empty(4 * len(mesh.vertices), np.float32)
    mesh.color_attributes["Light"].data.foreach_get("color", light)
    return light.reshape(len(points), len(NORMALS), 3, 4)[..., :3].mean(axis=2)


def load_reference(path, directory):
    """Return the points and their light, which are kept in `directory` under the level's checksum."""
    cache_path = directory / f"{path.stem}-{zlib.crc32(path.read_bytes()):08x}-probes.npz"
    if not cache_path.exists():
        points = sample_floor_points(scene := open_scene(path))
        np.savez(cache_path, points=points, light=trace_reference(scene, points))
    with np.load(cache_path) as stored:
        return stored["points"], stored["light"]


def format_error(coefficients, reference):
    """Compare the mean of each point's normals and channels. The bias is that of the sum over all points."""
    actual = evaluate_diffuse(coefficients[:, None], NORMALS).clip(0).mean(axis=(1, 2))
    expected = reference.mean(axis=(1, 2))
    # The floor in the denominator keeps nearly black points from dominating.
    errors = (actual - expected) / ((actual + expected) / 2 + 0.05 * np.median(expected))
    median, high = np.quantile(np.abs(errors), (0.5, 0.9))
    return (
        f"median error {median:.1%}, 90th percentile {high:.1%}, "
        f"mean signed error {errors.mean():+.1%}, bias {actual.sum() / expected.sum() - 1:+.1%}"
    )


def measure_error(path, quality, probe_budget, cache_directory):
    points, reference = load_reference(path, cache_directory)
    scene = open_scene(path)
    scene.cubelight_lightmaps.quality, scene.cubelight_light_volumes.probe_budget = quality, probe_budget
    baking = bake_light_volumes(scene, bpy.context.view_layer, writes_files=False)
    seconds = measure_cpu_time(partial(run, baking))
    grids = load_probe_grids(scene)
    print(
        f"{path.name}, {quality}: {format_error(sample_probe_grids(grids, points), reference)}, "
        f"{grids[0].probe_count:,} probes {grids[0].spacing.mean():.2f} apart, {seconds:.1f} CPU s",
        file=sys.stderr,
    )


def parse_options():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("levels", nargs="+", type=Path)
    parser.add_argument("--quality", action="append", choices=QUALITY_PRESETS, help="default: medium")
    parser.add_argument("--error", action="store_true", help="bake the volumes alone, and score them")
    parser.add_argument("--probe-budget", type=int, default=0, help="with --error; default: automatic")
    parser.add_argument("--references", type=Path, help="keep the references in this directory")
    return parser.parse_args()


def main(cache_directory):
    options = parse_options()
    for path, quality in product(options.levels, options.quality or ["medium"]):
        if options.error:
            measure_error(path, quality, options.probe_budget, options.references or cache_directory)
        else:
            measure_bake(path, quality)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temp_directory:
        main(Path(temp_directory))
