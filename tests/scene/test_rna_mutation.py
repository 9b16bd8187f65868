"""Change RNA properties one at a time, and require a new digest whenever the capture changes."""

import random

import bpy
import numpy as np
import pytest
from mathutils import Vector

from cubelight.addon.capture.capturing import capture_cubemap
from cubelight.addon.capture.rig import Viewpoint
from cubelight.addon.capture.settings import CaptureSettings
from cubelight.addon.capture.staleness import compute_capture_digest
from cubelight.addon.jobs import run
from cubelight.addon.scene.file_io import load_empty_scene
from cubelight.addon.scene.fingerprint import compute_fingerprint
from support.scenes import add_light, add_primitive, create_diffuse_material, set_world

#: How many mutations that left the digest unchanged are rendered together.
BATCH_SIZE = 12
#: Our own settings, a flag that unlinks its datablock, and indices that would make a mesh invalid.
SKIPPED_PREFIXES = ("cubelight", "is_runtime", "vertices", "loop_start")
VIEWPOINT = Viewpoint("Probe", Vector((0, 0, 1)), CaptureSettings(size=4, samples=2, denoise=False))
STRUCT_PATHS = {
    "scene": [f"scenes[0]{path}" for path in ("", ".render", ".cycles", ".unit_settings", ".view_layers[0]")],
    "world": [f"worlds[0]{path}" for path in ("", ".cycles", ".cycles_visibility", ".light_settings")],
    "collection": ['collections["Props"]', "scenes[0].view_layers[0].layer_collection.children[0]"],
    "object": ['objects["Cube"]', 'objects["Cube"].cycles', 'objects["Cube"].modifiers[0]'],
    "mesh": ['meshes["Cube"]', 'meshes["Cube"].uv_layers[0]', 'meshes["Cube"].polygons[0]'],
    "light": ["lights[0]", "lights[0].cycles"],
    "material": ["materials[0]", "materials[0].cycles", 'materials[0].node_tree.nodes["Checker"]'],
}


def build_scene(is_viewport_disabled):
    scene = load_empty_scene()
    set_world(0.3)
    add_light("AREA", 200, location=(0, 0, 4))
    material = create_diffuse_material(0.8)
    checker = material.node_tree.nodes.new("ShaderNodeTexChecker")
    checker.name = "Checker"
    material.node_tree.links.new(checker.outputs[0], material.node_tree.nodes["Diffuse BSDF"].inputs[0])
    add_primitive("plane", material, size=12)
    cube = add_primitive("cube", material, size=3, location=(2, 0, 1.5))
    cube.modifiers.new("Subdivision", "SUBSURF").render_levels = 1
    scene.collection.objects.unlink(cube)
    scene.collection.children.link(collection := bpy.data.collections.new("Props"))
    collection.objects.link(cube)
    cube.hide_viewport = is_viewport_disabled
    scene.render.use_simplify = True


def compute_digest():
    depsgraph = bpy.context.evaluated_depsgraph_get()
    return compute_capture_digest(VIEWPOINT, depsgraph, compute_fingerprint(depsgraph))


def render_capture():
    return run(capture_cubemap(bpy.context.scene, bpy.context.view_layer, VIEWPOINT)).cube.faces


def list_mutable_properties(path):
    return [
        (path, prop.identifier)
        for prop in bpy.data.path_resolve(path).bl_rna.properties
        if prop.type in ("BOOLEAN", "INT", "FLOAT", "ENUM")
        and not (prop.is_readonly or prop.is_enum_flag or prop.identifier.startswith(SKIPPED_PREFIXES))
    ]


def choose_value(prop, value, generator):
    if prop.type == "ENUM":
        return generator.choice(
            [item.identifier for item in prop.enum_items if item.identifier != value] or [value]
        )
    if isinstance(value, list):
        return [choose_value(prop, element, generator) for element in value]
    if prop.type == "BOOLEAN":
        return not value
    candidates = (0, value + 1) if prop.type == "INT" else (value * 0.4, value + generator.uniform(0.3, 0.6))
    clamped = [min(max(candidate, prop.hard_min), prop.hard_max) for candidate in candidates]
    return generator.choice([candidate for candidate in clamped if candidate != value] or [value])


def mutate_property(path, name, generator):
    """Return a function that reverts the mutation."""
    struct = bpy.data.path_resolve(path)
    prop, previous = struct.bl_rna.properties[name], getattr(struct, name)
    previous = np.array(previous).tolist() if getattr(prop, "is_array", False) else previous
    try:
        setattr(struct, name, choose_value(prop, previous, generator))
    except (AttributeError, TypeError):  # The property or the enum item is unavailable in this state.
        return lambda: None
    return lambda: setattr(bpy.data.path_resolve(path), name, previous)


@pytest.mark.parametrize(
    ("kind", "is_viewport_disabled"),
    [*((kind, False) for kind in STRUCT_PATHS), ("object", True), ("mesh", True)],
)
def test_digest_changes_whenever_capture_changes(kind, is_viewport_disabled):
    generator = random.Random(kind)
    build_scene(is_viewport_disabled)
    expected_digest, expected_faces = compute_digest(), render_capture()
    pending = [entry for path in STRUCT_PATHS[kind] for entry in list_mutable_properties(path)]
    generator.shuffle(pending)
    batch, detected_count = [], 0
    while pending:
        path, name = pending.pop()
        revert = mutate_property(path, name, generator)
        if compute_digest() == expected_digest:
            batch.append((path, name))
        else:
            detected_count += 1
            revert()
        is_reverted = compute_digest() == expected_digest if batch[-1:] != [(path, name)] else True
        if not is_reverted:  # The setter has side effects. Test the batch again on a new scene.
            pending += batch
        elif batch and (len(batch) == BATCH_SIZE or not pending):
            assert render_capture() == pytest.approx(expected_faces, abs=1e-3), str(batch)
        else:
            continue
        batch = []
        build_scene(is_viewport_disabled)
    assert detected_count > 0
