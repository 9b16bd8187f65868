"""Benchmarks for density, the checklist and lightmap UVs. Arguments are case names; the default is all."""

import sys
from operator import attrgetter

import bpy
import numpy as np
from mathutils import Matrix

from common import build_level, measure_cpu_time, measure_variants, print_timings
from cubelight.addon.blender.cleanup import CleanupStack
from cubelight.addon.check.checklist import check_scene
from cubelight.addon.check.density import measure_density
from cubelight.addon.check.fixes import make_lightmap_uvs
from cubelight.addon.check.overlay.cache import VIEWPORT_CACHE
from cubelight.addon.jobs import run
from cubelight.addon.scene.file_io import load_empty_scene
from cubelight.addon.scene.traversal import read_mesh_geometry, read_scene_geometry
from cubelight.addon.uv.allocation import allocate_texels
from cubelight.addon.uv.settings import CheckSettings
from support.levels import add_collection_instance, add_scatter, link_object, move_to_collection, run_fix
from support.scenes import add_primitive

SETTINGS = CheckSettings()


def create_sphere(segments):
    """Add a sphere of about `segments`² triangles, with lightmap UVs."""
    obj = add_primitive("uv_sphere", segments=segments, ring_count=segments // 2 + 1)
    run_fix(make_lightmap_uvs)
    return obj


def create_sphere_scene(count=200, segments=72):
    """Create `count` spheres, each with its own mesh and a non-uniform scale."""
    load_empty_scene()
    first, rng = create_sphere(segments), np.random.default_rng(1)
    for _ in range(count - 1):
        link_object("Sphere", first.data.copy(), location=rng.uniform(-40, 40, 3), scale=rng.uniform(1, 2, 3))
    for mesh in bpy.data.meshes:
        mesh.transform(Matrix())  # Clears Blender's mesh caches, as in a newly opened file.
    bpy.context.view_layer.update()
    return f"{count * segments**2:,} triangles in {count} objects"


def measure_scene_density():
    return measure_density(
        allocate_texels(read_scene_geometry(bpy.context.scene, bpy.context.view_layer), SETTINGS)
    )


def run_check():
    return run(check_scene(bpy.context.scene, bpy.context.view_layer))


def sum_areas_per_polygon():
    """Baseline: a typical add-on's Python loop. It only sums areas, and ignores non-uniform scale."""
    for obj in bpy.context.scene.objects:
        uvs, area, uv_area = obj.data.uv_layers[1].data, 0.0, 0.0
        for polygon in obj.data.polygons:
            area += polygon.area
            corners = [uvs[index].uv for index in polygon.loop_indices]
            uv_area += abs(sum(corners[index - 1].cross(corner) for index, corner in enumerate(corners))) / 2


def measure_million_triangles():
    name = create_sphere_scene()
    first = measure_variants(
        {"cubelight": measure_scene_density}, repeat_count=1
    )  # Includes Blender's triangulation.
    seconds = measure_variants(
        {"loop": sum_areas_per_polygon, "density": measure_scene_density, "check": run_check}
    )
    print_timings(f"density the first time, {name}", first | {"polygon loop": seconds["loop"]})
    for case_name in ("density", "check"):
        print_timings(
            f"{case_name}, {name}", {"cubelight": seconds[case_name], "polygon loop": seconds["loop"]}
        )
    # Any difference between viewport and render visibility forces a render evaluation.
    bpy.context.object.hide_viewport = True
    seconds |= measure_variants({"density": measure_scene_density})
    print_timings(
        "density, render evaluation", {"cubelight": seconds["density"], "polygon loop": seconds["loop"]}
    )


def list_instance_matrices():
    """Baseline: the minimum work, which is reading each instance's mesh and matrix."""
    object_instances = bpy.context.evaluated_depsgraph_get().object_instances
    return [
        (object_instance.object.data, object_instance.matrix_world.copy())
        for object_instance in object_instances
    ]


def list_object_settings():
    """Baseline: read each property on which an object's density depends, and compute nothing."""
    read_settings = attrgetter("mobility", "resolution", "scale", "cast_only", "uv_channel")
    return [
        (
            *(obj.name, obj.visible_get(), read_settings(obj.cubelight_lightmap), obj.get("cubelight_role")),
            *(obj.parent, obj.animation_data, obj.rigid_body, len(obj.modifiers), len(obj.constraints)),
            [slot.material for slot in obj.material_slots.values()],
        )
        for obj in bpy.context.scene.objects.values()
    ]


def measure_instances():
    rng = np.random.default_rng(1)
    for kind in (
        "geometry nodes",
        "collection instances",
        "linked duplicates",
        "scaled and rotated duplicates",
    ):
        load_empty_scene()
        source = create_sphere(72)
        if kind == "geometry nodes":
            add_scatter(10_000, source)
        else:
            collection = move_to_collection(source)
            for index in range(10_000):
                if kind == "collection instances":
                    add_collection_instance(f"Copy {index}", collection, location=(index, 0, 0))
                else:
                    obj = link_object(f"Copy {index}", source.data, location=(index, 0, 0))
                    if kind != "linked duplicates":
                        obj.scale, obj.rotation_euler = [rng.uniform(0.5, 2)] * 3, rng.uniform(0, 6, 3)

        def read_instances_and_mesh(mesh=source.data):
            geometry = read_mesh_geometry(mesh, 1)
            return list_instance_matrices(), geometry.areas.sum(), geometry.uv_area

        variants = {
            "cubelight": measure_scene_density,
            "with a record per object": lambda: measure_scene_density().create_stats(),
            "whole check": run_check,
            "traversal": read_instances_and_mesh,
            "traversal and settings": lambda read=read_instances_and_mesh: (read(), list_object_settings()),
        }
        print_timings(
            f"density of 10,000 {kind}",
            measure_variants(variants, repeat_count=7, measure=measure_cpu_time),
        )


def measure_edit():
    name = create_sphere_scene()

    def refresh_list():
        return VIEWPORT_CACHE.get_density_stats(bpy.context.evaluated_depsgraph_get(), SETTINGS)

    def refresh_after_edit():
        bpy.context.object.data.update()
        refresh_list()

    def refresh_without_cache():
        VIEWPORT_CACHE.clear_all()
        refresh_list()

    print_timings(
        f"the list after one edit, {name}",
        measure_variants({"cubelight": refresh_after_edit, "all": refresh_without_cache}),
    )


def measure_growth():
    for count, segments in ((200, 72), (2000, 72), (200, 228)):
        name = create_sphere_scene(count, segments)
        print_timings(
            name,
            measure_variants({"density": measure_scene_density, "check": run_check}, repeat_count=2),
            baseline="density",
        )


def measure_unwrap():
    scene = build_level(200)

    def unwrap_with_cubelight():
        with CleanupStack() as cleanup:
            run_fix(make_lightmap_uvs, cleanup=cleanup)

    def unwrap_with_smart_project():
        """Unwrap one object at a time, since a multi-object unwrap shares one UV square."""
        for obj in meshes:
            obj.data.uv_layers.active = obj.data.uv_layers.new()
            bpy.ops.object.select_all(action="DESELECT")
            obj.select_set(True)
            bpy.context.view_layer.objects.active = obj
            bpy.ops.object.mode_set(mode="EDIT")
            bpy.ops.mesh.select_all(action="SELECT")
            bpy.ops.uv.smart_project(margin_method="FRACTION", island_margin=1 / 62, scale_to_bounds=True)
            bpy.ops.object.mode_set(mode="OBJECT")
            obj.data.uv_layers.remove(obj.data.uv_layers[1])

    meshes = [obj for obj in scene.objects if obj.type == "MESH"]
    print_timings(
        "lightmap UVs, 200 objects",
        measure_variants(
            {"cubelight": unwrap_with_cubelight, "Smart UV Project": unwrap_with_smart_project}, 2
        ),
    )


CASES = {
    "million": measure_million_triangles,
    "instances": measure_instances,
    "edit": measure_edit,
    "growth": measure_growth,
    "uvs": measure_unwrap,
}

if __name__ == "__main__":
    for case_name in sys.argv[1:] or CASES:
        CASES[case_name]()
