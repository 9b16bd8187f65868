"""Digests of everything that affects a render, to detect changes and name the changed datablocks.

They are stable across saving and loading, so they can be stored.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from functools import cache

import bpy
import numpy as np

from ...shaders.graph.roles import Role
from ..blender.debounce import DebouncedValue
from ..core.hashing import hash_json
from ..jobs import PAUSE, Job, run
from .geometry_hash import hash_matrices
from .motion import has_time_input
from .object_hash import ObjectHasher, has_procedural_instances
from .rna import get_struct_layout
from .visibility import iterate_rendered_layers

#: A digest under each label, such as 'Object Cube', 'Light Sun', 'Material Brick' and 'World'.
Fingerprint = dict[str, str]

#: The digest of data that Python cannot read, and the prefix of a digest that includes such data.
UNVERIFIABLE = "?"
#: The Cycles settings that trade accuracy for speed in a camera's image. A bake replaces them.
SAMPLING_LABEL = "Cycles sampling"
_SAMPLING_NAMES = re.compile(
    "adaptive|denois|guiding|sampling_pattern|scrambling|sample_|animated_seed"
    "|light_tree|fast_gi|transparent_max"
)
_RENDERER_BY_LABEL = {
    "Cycles settings": "cycles",
    SAMPLING_LABEL: "cycles",
    "EEVEE settings": "eevee",
    "Workbench settings": "workbench",
}


def compute_fingerprint(depsgraph: bpy.types.Depsgraph) -> Fingerprint:
    return run(scan_fingerprint(depsgraph))


def scan_fingerprint(
    depsgraph: bpy.types.Depsgraph,
    *,
    is_included: Callable[[bpy.types.Object], bool] = lambda obj: True,
    bypassed_roles: Collection[Role] = (),
    get_extra_values: Callable[[bpy.types.Object], object] = lambda obj: None,
) -> Job[Fingerprint]:
    """Return the fingerprint of what a render of `depsgraph`'s view layer shows at its frame.

    An instance is hashed with its instancer, if `is_included` accepts both that and its source. Shader
    layers with one of `bypassed_roles` do not count. `get_extra_values` adds JSON values to each object.
    """
    hasher = ObjectHasher(depsgraph, bypassed_roles, is_included, get_extra_values)
    # Objects by the Holdout and Indirect Only flags of their layer collections.
    objects_by_flags: dict[tuple[bool, bool], set[bpy.types.Object]] = defaultdict(set)
    digests: dict[bpy.types.Object, str] = {}
    for layer in _list_rendered_layers(depsgraph):
        objects = objects_by_flags[layer.holdout, layer.indirect_only]
        for obj in layer.collection.objects.values():
            yield PAUSE
            if hasher.may_render(obj):
                objects.add(obj)
                digests[obj] = hasher.hash_object(obj) or ""
    unflagged = objects_by_flags.pop((False, False), set())
    for flags in sorted(objects_by_flags):
        digests |= {
            obj: hash_json([digests[obj], flags, obj in unflagged]) for obj in objects_by_flags[flags]
        }
    for obj, instances in _read_instances(hasher, digests.keys(), is_included).items():
        digests[obj] = hash_json([digests[obj], instances])
    fingerprint = {get_object_label(obj): digest for obj, digest in digests.items()}
    yield PAUSE
    fingerprint |= {label: hash_json(value) for label, value in _read_scene(hasher)}
    fingerprint |= {
        f"Material {name}": hash_json(sorted(digests)) for name, digests in hasher.material_digests.items()
    }
    return fingerprint | dict.fromkeys(hasher.unverifiable_labels, UNVERIFIABLE)


#: That of the open scene, which the panels' notices share.
SCENE_FINGERPRINT = DebouncedValue(lambda: scan_fingerprint(bpy.context.evaluated_depsgraph_get()))


def read_position(depsgraph: bpy.types.Depsgraph, obj: bpy.types.Object) -> object:
    """Return a JSON value that changes with the world position of `obj`, even if that is not evaluated."""
    evaluated = obj.evaluated_get(depsgraph)
    if evaluated.is_evaluated and not evaluated.hide_viewport:
        return hash_matrices(evaluated.matrix_world.translation)
    if obj.parent or obj.constraints or obj.animation_data:
        return ObjectHasher(depsgraph).read_transform_inputs(obj)
    return hash_matrices(obj.matrix_basis.translation)


def get_object_label(obj: bpy.types.Object) -> str:
    return f"{'Light' if obj.type == 'LIGHT' else 'Object'} {obj.name_full}"


def select_renderer(fingerprint: Fingerprint, renderer: str) -> Fingerprint:
    """Return `fingerprint` without the settings of other renderers than `renderer`."""
    return {
        label: digest
        for label, digest in fingerprint.items()
        if _RENDERER_BY_LABEL.get(label, renderer) == renderer
    }


def find_changed_labels(previous: Fingerprint, current: Fingerprint) -> list[str]:
    """Return the labels that were added, removed or changed, or that cannot be verified."""
    labels = previous.keys() | current.keys()
    return sorted(label for label in labels if not is_up_to_date(previous.get(label), current.get(label)))


def combine_digests(fingerprint: Fingerprint, *extra_values: object) -> str:
    """Return one digest of `fingerprint` and of `extra_values`, which are JSON values."""
    prefix = UNVERIFIABLE if UNVERIFIABLE in fingerprint.values() else ""
    return prefix + hash_json([fingerprint, extra_values])


def is_up_to_date(stored_digest: str | None, current_digest: str | None) -> bool:
    """Return whether the digests prove that nothing was edited. Within one job, `==` is enough."""
    return stored_digest == current_digest and not (current_digest or "").startswith(UNVERIFIABLE)


def _list_rendered_layers(depsgraph: bpy.types.Depsgraph) -> Iterator[bpy.types.LayerCollection]:
    yield from iterate_rendered_layers(depsgraph.view_layer.layer_collection)
    scene = depsgraph.scene
    while scene := scene.background_set:
        view_layer = next((layer for layer in scene.view_layers if layer.use), scene.view_layers[0])
        yield from iterate_rendered_layers(view_layer.layer_collection)


def _read_instances(
    hasher: ObjectHasher,
    objects: Collection[bpy.types.Object],
    is_included: Callable[[bpy.types.Object], bool],
) -> dict[bpy.types.Object, list[object]]:
    """Return the instances that geometry nodes, particles and parents generate, by instancer."""

    @cache
    def contains_instancer(collection: bpy.types.Collection | None) -> bool:
        return collection is not None and any(map(is_instancer, collection.all_objects))

    def is_instancer(obj: bpy.types.Object) -> bool:
        return has_procedural_instances(obj) or contains_instancer(obj.instance_collection)

    instancers = {obj for obj in hasher.instancers if obj in objects and is_instancer(obj)}
    if not instancers:
        return {}
    groups: dict[tuple[bpy.types.ID, ...], list[int]] = {}
    sources = {}
    instances, index = hasher.depsgraph.object_instances, -1
    # This loop runs for each instance, so it only groups them. Their matrices are read in one call.
    for index, instance in enumerate(instances):
        if instance.is_instance:
            key = instance.parent, instance.instance_object, instance.object.data
            if indices := groups.get(key):
                indices.append(index)
                continue
            groups[key] = [index]
            if (owner := instance.parent.original) in instancers and is_included(instance.object.original):
                sources[key] = owner, hasher.read_instance(instance.object)
    matrices, random_ids = np.empty((index + 1, 16), np.float32), np.empty(index + 1, np.int32)
    instances.foreach_get("matrix_world", matrices.ravel())
    instances.foreach_get("random_id", random_ids)
    values: dict[bpy.types.Object, list[object]] = defaultdict(list)
    for key, (owner, source) in sources.items():
        indices = groups[key]
        values[owner].append((source, hash_matrices(matrices[indices]), hash_matrices(random_ids[indices])))
    return values


def _read_scene(hasher: ObjectHasher) -> Iterator[tuple[str, object]]:
    """Yield the labels and values that belong to no object or material. Call it after the objects."""
    # The original, because a `RenderScene` ignores keyframes on render settings.
    scene, view_layer = hasher.depsgraph.scene, hasher.depsgraph.view_layer
    yield "World", hasher.hash_shader(view_layer.world_override or scene.world).digest
    if view_layer.material_override:
        yield "Material override", hasher.hash_shader(view_layer.material_override).digest
    working_space = bpy.data.colorspace.working_space if hasattr(bpy.data, "colorspace") else None
    yield "Render settings", [hasher.read_struct(scene.render), hasher.read_struct(view_layer), working_space]
    yield "Unit scale", [scene.unit_settings.scale_length, scene.unit_settings.system == "NONE"]
    if cycles := getattr(scene, "cycles", None):
        settings = {
            name: hasher.read_value(getattr(cycles, name)) for name in get_struct_layout(cycles).names
        }
        yield SAMPLING_LABEL, [settings.pop(name) for name in list(filter(_SAMPLING_NAMES.search, settings))]
        yield "Cycles settings", [settings, hasher.read_struct(scene.cycles_curves)]
    yield "EEVEE settings", hasher.read_struct(scene.eevee)
    # Workbench draws a material's active image, which need not be linked.
    materials = bpy.data.materials if scene.display.shading.color_type == "TEXTURE" else ()
    trees = filter(None, (material.node_tree for material in materials))
    images = [hasher.read_value(getattr(node, "image", None)) for tree in trees for node in tree.nodes]
    yield "Workbench settings", [hasher.read_struct(scene.display), images]
    if names := sorted(hasher.instancer_attribute_names):
        yield "Instance attributes", [_read_instancer(hasher, obj, names) for obj in hasher.instancers]


def _read_instancer(hasher: ObjectHasher, obj: bpy.types.Object, attribute_names: list[str]) -> list[object]:
    owners = (obj, obj.data, *(system.settings for system in obj.particle_systems))
    values = [hasher.read_attribute(owner, name) for owner in owners for name in attribute_names]
    render = hasher.depsgraph.scene.render
    return [values, (hasher.frame, render.fps / render.fps_base) if has_time_input(obj) else None]
