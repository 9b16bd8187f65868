"""Benchmark fog: python benchmarks/fog.py [overhead] [eevee] [volume] [materials]"""

import sys
from functools import partial

import bpy
import numpy as np

from common import build_level, measure_variants, print_timings
from cubelight.addon.fog import fog
from cubelight.addon.scene.file_io import load_empty_scene
from cubelight.shaders.graph.builder import add_node, get_or_create_node_tree, set_input
from support.scenes import render_image

SIZE, SAMPLES = (320, 180), 16
COLOR, DENSITY = (0.5, 0.6, 0.7), 1 / 45


def create_benchmark_scene():
    scene = build_level()
    scene.cycles.use_adaptive_sampling = False
    return scene


def use_principled():
    for material in bpy.data.materials:
        tree = material.node_tree
        color = tree.nodes["Diffuse BSDF"].inputs["Color"].default_value
        set_input(tree.get_output_node("ALL").inputs[0], add_node(tree, "BsdfPrincipled", {0: color})[0])


def measure_overhead(renderer="cycles", samples=SAMPLES, shaders=("diffuse", "principled")):
    """Compare render times with fog that is never opaque, so that no shading is skipped."""
    for shader in shaders:
        scene, best = create_benchmark_scene(), {}
        if shader == "principled":
            use_principled()
        for kind in ("no fog", "DISTANCE", "HEIGHT") * 4:
            fog.add_fog(scene, kind, start=5, range=100) if kind in fog.KINDS else fog.remove_fog(scene)
            (seconds,) = measure_variants({kind: partial(render_image, renderer, SIZE, samples)}, 1).values()
            best[kind] = min(seconds, best.get(kind, seconds))
        print_timings(f"{renderer}, {shader} materials", best, baseline="no fog")


def measure_eevee_overhead():
    measure_overhead("eevee", 2, ["principled"])


def measure_noise(scene, samples):
    """Return the RMS error of one tone-mapped render, from the difference between two seeds."""
    images = []
    for scene.cycles.seed in (1, 2):
        radiance = render_image("cycles", SIZE, samples)[..., :3]
        images.append(radiance / (1 + radiance))
    return np.sqrt(np.mean((images[0] - images[1]) ** 2) / 2)


def set_world_volume(scene, build):
    tree = get_or_create_node_tree(scene.world)
    volume_node = add_node(tree, "VolumePrincipled", build(add_node(tree, "LightPath")))
    set_input(tree.get_output_node("ALL").inputs["Volume"], volume_node[0])


def build_scattering_inputs(ray):
    """Conventional scattering fog. Shadow rays skip it, or the infinite volume would block sun and sky."""
    return {"Color": COLOR, "Density": (1.0 - ray["Is Shadow Ray"]) * DENSITY}


def build_emissive_inputs(ray):
    """Noise-free emissive fog for camera rays. It has no start or range, and occludes the whole sky."""
    density = ray["Is Camera Ray"] * DENSITY
    return {"Color": 0.0, "Density": density, "Emission Color": COLOR, "Emission Strength": density}


def compare_world_volumes():
    """Compare with world volumes of similar density, each at the sample count that gives equal noise."""
    scene = create_benchmark_scene()
    fog.add_fog(scene, start=0, range=60, color=COLOR, sky=True)
    target_noise = measure_noise(scene, SAMPLES)
    seconds = measure_variants({"cubelight": lambda: render_image("cycles", SIZE, SAMPLES)}, 2)
    fog.remove_fog(scene)
    for label, build in (("scattering", build_scattering_inputs), ("emissive", build_emissive_inputs)):
        set_world_volume(scene, build)
        samples = SAMPLES
        while (measured_noise := measure_noise(scene, samples)) > target_noise * 1.05:
            samples = int(np.ceil(samples * (measured_noise / target_noise) ** 1.5))
        name = f"{label} volume at {samples} samples and noise {measured_noise:.3f}"
        seconds |= measure_variants({name: partial(render_image, "cycles", SIZE, samples)}, 2)
    print_timings(f"{SAMPLES} samples, noise {target_noise:.3f}", seconds)


def measure_material_scaling():
    for material_count in (1000, 10000):
        scene = load_empty_scene()
        for index in range(material_count):
            mesh = bpy.data.meshes.new("Mesh")
            mesh.materials.append(material := bpy.data.materials.new(f"Material {index}"))
            get_or_create_node_tree(material).nodes["Principled BSDF"].inputs["Alpha"].default_value = (
                1 if index % 10 else 0.5
            )
            scene.collection.objects.link(bpy.data.objects.new(f"Object {index}", mesh))
        bpy.context.view_layer.update()

        def move_slider(scene=scene):
            fog.control(scene, "start").default_value += 1

        variants = {
            "add": bpy.ops.cubelight.add_fog,
            "slider": move_slider,
            "remove": bpy.ops.cubelight.remove_fog,
        }
        print_timings(
            f"{material_count} materials",
            measure_variants(variants, 2 if material_count == 1000 else 1),
            baseline="add",
        )


if __name__ == "__main__":
    for case in sys.argv[1:] or ("overhead", "eevee", "volume", "materials"):
        {
            "overhead": measure_overhead,
            "eevee": measure_eevee_overhead,
            "volume": compare_world_volumes,
            "materials": measure_material_scaling,
        }[case]()
