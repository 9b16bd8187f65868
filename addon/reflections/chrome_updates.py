"""Keep chrome and its probes correct as objects are edited, duplicated, joined, separated and deleted."""

from collections import defaultdict

import bpy

from ...shaders.chrome import ROLE
from ...shaders.graph.layers import get_layers
from ..blender.migrations import OutdatedData
from ..blender.modal_job import ModalJobRunner
from ..materials import slots
from ..scene.object_links import ObjectLinks
from . import chrome, chrome_groups, chrome_values
from .projection_box import compute_slots_center


def repair_objects(scene: bpy.types.Scene, depsgraph: bpy.types.Depsgraph) -> None:
    if depsgraph.mode != "VIEWPORT" or ModalJobRunner.current or not (groups := chrome_groups.get_groups()):
        return
    updated = [update.id.original for update in depsgraph.updates if isinstance(update.id, bpy.types.Object)]
    links = ObjectLinks()
    for obj in updated:
        if not obj.library and slots.get_overridden_slots(obj, ROLE):
            if obj.mode != "EDIT":
                _assign_own_probes(scene, obj, links)
            chrome_values.sync_layers(obj)
    if any(map(depsgraph.id_type_updated, ("COLLECTION", "SCENE", "MATERIAL"))):
        _unlink_orphan_probes(groups, links)


def migrate_chrome(data: OutdatedData) -> None:
    """Schema 1 kept a second copy of the values on the object."""
    for obj in data.users:
        if isinstance(obj, bpy.types.Object) and not obj.override_library:
            obj.property_unset("cubelight_chrome")
            for layer in chrome_values.get_chrome_layers(obj):
                probe = chrome_groups.find_group_probe(layer.node_tree)
                if probe and probe.parent not in (None, obj):
                    layer[chrome.EXPLICIT_PROBE_KEY] = True


def _assign_own_probes(scene: bpy.types.Scene, obj: bpy.types.Object, links: ObjectLinks) -> None:
    """Give `obj` a probe for each dynamic chrome group that it inherited from another object."""
    indices_by_probe = defaultdict(list)
    for index in slots.get_overridden_slots(obj, ROLE):
        for layer in get_layers(obj.material_slots[index].material.node_tree, ROLE)[:1]:
            probe = chrome_groups.find_group_probe(layer.node_tree)
            if (
                chrome.is_owned_probe(probe)
                and probe.parent != obj
                and chrome.EXPLICIT_PROBE_KEY not in layer
            ):
                indices_by_probe[probe].append(index)
    for source, indices in indices_by_probe.items():
        if not slots.is_editable(source) or not (collections := links.get_editable_collections(obj, scene)):
            continue
        copies = (child for child in links.get_children(obj) if chrome.is_owned_probe(child))
        probe = next((copy for copy in copies if not chrome_groups.find_probe_group(copy)), None)
        if not probe:
            # After a join, the source's parent is gone, and the source itself moves to `obj`.
            probe = source.copy() if links.get_collections(source.parent) else source
            probe.name, probe.parent = f"{obj.name} probe", obj
            probe.matrix_parent_inverse.identity()
            center = compute_slots_center(obj, indices)
            # A duplicate keeps the offset that the user gave the source's probe.
            if probe == source or center != compute_slots_center(source.parent, indices):
                probe.location = center
            if not links.get_collections(probe):
                links.link_object(probe, next(iter(collections)))
        if probe != source:
            chrome.assign_group(obj, chrome_groups.get_or_create_probe_group(probe), indices)


def _unlink_orphan_probes(groups: list[bpy.types.NodeTree], links: ObjectLinks) -> None:
    """Unlink the probes of deleted objects and layers. Freeing one would crash the next handler."""
    orphans = {
        group: probe
        for group in groups
        if chrome.is_owned_probe(probe := chrome_groups.find_group_probe(group))
        and slots.is_editable(probe)
        and links.get_collections(probe)
        and not (group.users and links.get_collections(probe.parent))
    }
    for obj in bpy.data.objects if orphans else ():
        for layer in chrome_values.get_chrome_layers(obj) if links.get_collections(obj) else ():
            orphans.pop(layer.node_tree, None)
    for probe in orphans.values():
        links.set_collections(probe, set())
