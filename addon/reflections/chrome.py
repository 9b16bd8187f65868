"""Add chrome to objects, change its values, and remove it."""

from collections.abc import Iterable, Mapping, Sequence
from typing import TypeGuard, cast

import bpy

from ...shaders.chrome import PARAMETERS, ROLE
from ...shaders.fog import volume
from ...shaders.graph.layers import get_layers
from ...shaders.graph.node_batch import edit_node_trees
from ...shaders.graph.roles import get_role
from ..blender.accessors import get_chrome_properties, get_dynamic_properties, get_probe_properties
from ..blender.handlers import suspend_handlers
from ..blender.migrations import require_supported_file
from ..blender.socket_parameters import check_values
from ..capture.probes import is_probe
from ..errors import CubelightError
from ..materials import effects, slots
from ..scene.object_links import ObjectLinks
from . import chrome_groups, chrome_values, skybox
from .chrome_surface import collect_rough_lookups
from .chrome_values import Value, get_chrome_layers
from .lookups import add_blurred_levels, get_or_create_lookup, remove_unused_lookups
from .projection_box import fit_projection_box
from .sources import Source, get_source_name, load_cubemap

#: On a layer whose probe the user chose. Without it, a duplicate of dynamic chrome gets its own probe.
EXPLICIT_PROBE_KEY = "cubelight_chosen_probe"


def supports_chrome(obj: bpy.types.Object) -> bool:
    return slots.supports_materials(obj) and get_role(obj) not in (skybox.ROLE, volume.ROLE)


def has_chrome(obj: bpy.types.Object | None) -> bool:
    return chrome_groups.find_object_group(obj) is not None


def add_chrome(
    objects: Sequence[bpy.types.Object], source: "Source | bpy.types.Scene", name: str = "", **settings: Value
) -> None:
    """Add chrome to `objects`. A scene as `source` tracks its skybox, and a probe tracks its captures.

    An object that has chrome gets the new `source`, and keeps the `PARAMETERS` that `settings` omits.
    """
    validate_arguments(objects, settings)
    group = _get_or_create_group(source, name)
    previous_groups = [layer.node_tree for obj in objects for layer in get_chrome_layers(obj)]
    with suspend_handlers():
        targets = [(obj, index) for obj in objects for index in slots.get_slot_indices(obj)]
        _add_layers(targets, group)
        for obj in objects:
            if isinstance(source, bpy.types.Object) and source.parent != obj:
                for layer in get_chrome_layers(obj):
                    layer[EXPLICIT_PROBE_KEY] = True
        set_values(objects, settings)
        remove_unused_groups(previous_groups, objects)


def remove_chrome(objects: Sequence[bpy.types.Object]) -> None:
    """Restore the materials of `objects`, and remove the probes that their chrome owns."""
    require_supported_file()
    probes = [
        chrome_groups.find_group_probe(layer.node_tree) for obj in objects for layer in get_chrome_layers(obj)
    ]
    with suspend_handlers():
        effects.remove_effect(ROLE, objects)
        remove_unused_lookups()
        _remove_unused_probes(probes, objects)


def validate_arguments(objects: Sequence[bpy.types.Object], settings: Mapping[str, Value]) -> None:
    require_supported_file()
    if not objects:
        raise CubelightError("Select an object that has a surface")
    for obj in objects:
        slots.check_effect_visible(obj)
    check_values(PARAMETERS, settings)


def assign_group(
    obj: bpy.types.Object, group: bpy.types.NodeTree, indices: Iterable[int] | None = None
) -> None:
    """Assign `group` to the slots `indices` (default: all). The caller removes a replaced group."""
    _add_layers(
        [(obj, index) for index in (slots.get_slot_indices(obj) if indices is None else indices)], group
    )
    effects.refresh_materials(slot.material for slot in obj.material_slots if slot.material)


def set_values(objects: Sequence[bpy.types.Object], settings: Mapping[str, Value]) -> None:
    """Write `settings` to every chrome layer of `objects`. Box projection fits a box that was not given."""
    is_projecting = settings.get("box_projection") and "box_size" not in settings
    depsgraph = bpy.context.evaluated_depsgraph_get() if is_projecting else None
    materials, values_by_object = [], {}
    for obj in objects:
        values = values_by_object[obj] = dict(settings)
        primary = next(iter(get_chrome_layers(obj)), None)
        if depsgraph and primary and not chrome_values.has_box(primary):
            rotation = settings.get("box_rotation", get_chrome_properties(obj).box_rotation)
            values["box_center"], values["box_size"] = fit_projection_box(
                depsgraph, obj, cast(float, rotation)
            )
        materials += [
            slots.acquire_material_override(obj, index, ROLE)
            for index in slots.get_overridden_slots(obj, ROLE)
        ]

    def write_values(obj: bpy.types.Object) -> None:
        for layer in get_chrome_layers(obj):
            for name, value in values_by_object[obj].items():
                chrome_values.write_layer_value(layer, name, value)
        chrome_values.sync_layers(obj)

    edit_node_trees(objects, write_values)
    for material in materials:
        material.update_tag()
    for lookup in collect_rough_lookups(materials):
        add_blurred_levels(lookup)
    effects.refresh_materials(materials)


def fit_box(obj: bpy.types.Object, depsgraph: bpy.types.Depsgraph) -> None:
    center, size = fit_projection_box(depsgraph, obj, get_chrome_properties(obj).box_rotation)
    set_values([obj], {"box_center": center, "box_size": size})


def remove_unused_groups(
    groups: Sequence[bpy.types.NodeTree | None], objects: Sequence[bpy.types.Object]
) -> None:
    """Remove those of `groups`, and those probes of `groups` and `objects`, that have no users."""
    probes = [chrome_groups.find_group_probe(group) for group in groups]
    slots.remove_unused_datablocks(groups)
    _remove_unused_probes(probes, objects)


def find_owned_probe(obj: bpy.types.Object) -> bpy.types.Object | None:
    """Return the child probe that was created for the chrome of `obj`."""
    return next((child for child in obj.children if is_owned_probe(child) and child.users_collection), None)


def is_owned_probe(obj: bpy.types.Object | None) -> TypeGuard[bpy.types.Object]:
    return obj is not None and is_probe(obj) and get_dynamic_properties(obj).is_owned


def _add_layers(targets: Sequence[tuple[bpy.types.Object, int]], group: bpy.types.NodeTree) -> None:
    """Assign `group` to `(object, slot index)` pairs. New layers take the values of the primary layer."""
    templates = {
        (obj, index): next(iter(get_chrome_layers(obj)), None)
        for obj, index in targets
        if index not in slots.get_overridden_slots(obj, ROLE)
        or not get_layers(obj.material_slots[index].material.node_tree, ROLE)
    }
    effects.add_effect_to_slots([(obj, index, group) for obj, index in targets])

    def initialize_layers(target: tuple[bpy.types.Object, int]) -> None:
        obj, index = target
        for layer in get_layers(obj.material_slots[index].material.node_tree, ROLE):
            layer.pop(EXPLICIT_PROBE_KEY, None)
            if target in templates:
                chrome_values.initialize_layer(layer, templates[target])

    edit_node_trees(targets, initialize_layers)


def _remove_unused_probes(
    probes: Sequence[bpy.types.Object | None], owners: Sequence[bpy.types.Object]
) -> None:
    owner_set = set(owners)
    candidates = {*probes, *(obj for obj in bpy.data.objects if obj.parent in owner_set)}
    owned_probes = [probe for probe in candidates if is_owned_probe(probe) and slots.is_editable(probe)]
    # A deleted or joined object can remain in `bpy.data`, with its materials.
    links = ObjectLinks()
    in_use = {
        chrome_groups.find_group_probe(layer.node_tree)
        for obj in (bpy.data.objects if owned_probes else ())
        if obj.use_fake_user or links.get_collections(obj)
        for layer in get_chrome_layers(obj)
    }
    unused_probes = [probe for probe in owned_probes if probe not in in_use]
    images = [get_probe_properties(probe).image for probe in unused_probes]
    if unused_probes:
        bpy.data.batch_remove(unused_probes)
        slots.remove_unused_datablocks(images)


def _get_or_create_group(source: "Source | bpy.types.Scene", name: str) -> bpy.types.NodeTree:
    if isinstance(source, bpy.types.Scene):
        if not (sky := skybox.find_sky_group(source)):
            raise CubelightError("Chrome needs a source: specify a cubemap file or a probe, or add a skybox")
        return chrome_groups.get_or_create_source_group(sky)
    cube = load_cubemap(source)
    if isinstance(source, bpy.types.Object):
        return chrome_groups.get_or_create_probe_group(source)
    return chrome_groups.get_or_create_source_group(
        get_or_create_lookup(cube, name or get_source_name(source))
    )
