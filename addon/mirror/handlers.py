"""Keep mirrors working as their objects are edited, duplicated, joined, separated, appended and deleted."""

from collections.abc import Iterable
from contextlib import suppress

import bpy

from ...shaders.graph.layers import get_layers
from ...shaders.graph.roles import filter_by_role, get_role
from ...shaders.mirror.surface import ROLE
from ..blender.accessors import MirrorProperties, get_mirrors
from ..blender.migrations import OutdatedData
from ..blender.modal_job import ModalJobRunner
from ..errors import CubelightError
from ..materials import slots
from ..materials.overrides import record_override
from ..scene.object_links import ObjectLinks
from . import material, probe
from .plane import read_mirror_plane
from .properties import list_mirrors

#: Schema 1, on a scene: {EEVEE setting: the user's value}.
_LEGACY_RECORD_KEY = "cubelight_mirror_replaced"


def make_single_user(mirror: MirrorProperties, links: ObjectLinks | None = None) -> None:
    """Give a duplicated `mirror` its own materials, layer and probe. No effect if it already has them."""
    obj = mirror.id_data
    # An override shares the library's layer until one of its settings changes.
    if not (obj.override_library and mirror.layer.library and links):
        material.make_layer_single_user(mirror)
    if not mirror.probe or mirror.probe.parent != obj:
        mirror.probe = probe.create_probe(obj)
    if slots.is_editable(mirror.probe):
        if mirror.probe.data.users > 1:
            mirror.probe.data = mirror.probe.data.copy()
        probe.link_probe(mirror.probe, links or ObjectLinks(), bpy.context.scene)


def make_scene_mirrors_single_user(scene: bpy.types.Scene) -> None:
    """Copy shared layers: a full copy of a scene duplicates mirrors and probes, but not node groups."""
    links = ObjectLinks()
    for mirror in list_mirrors(scene):
        if is_editable(mirror.id_data):
            make_single_user(mirror, links)


def is_editable(obj: bpy.types.Object) -> bool:
    """Return whether changes to `obj` are saved: not if it is linked, or an override that is locked."""
    return not (obj.library or (obj.override_library and obj.override_library.is_system_override))


def refit_probe(
    mirror: MirrorProperties, depsgraph: bpy.types.Depsgraph, links: ObjectLinks | None = None
) -> None:
    make_single_user(mirror, links)
    probe.attach_to_vertices(mirror.probe, material.get_mirror_slots(mirror))
    probe.fit_probe(mirror.probe, read_mirror_plane(mirror, depsgraph), depsgraph)


def remove_unused_datablocks(datablocks: Iterable[bpy.types.ID | None]) -> None:
    """Remove those of `datablocks` that have no users, and their actions."""
    existing = [datablock for datablock in datablocks if datablock]
    animation = (getattr(datablock, "animation_data", None) for datablock in existing)
    actions = [data.action for data in animation if data]
    slots.remove_unused_datablocks(existing)
    slots.remove_unused_datablocks(actions)


def on_depsgraph_update(scene: bpy.types.Scene, depsgraph: bpy.types.Depsgraph) -> None:
    if ModalJobRunner.current or depsgraph.mode != "VIEWPORT":
        return
    if not any(get_role(data) == probe.ROLE for data in bpy.data.lightprobes):
        return
    links = ObjectLinks()
    updates = [
        (update.id.original, update.is_updated_geometry)
        for update in depsgraph.updates
        if isinstance(update.id, bpy.types.Object)
    ]
    for updated, is_geometry_updated in updates:
        is_vertex_parented = get_role(updated) == probe.ROLE and updated.parent_type == "VERTEX_3"
        obj = updated.parent if is_vertex_parented else updated
        if obj and is_editable(obj) and obj.mode != "EDIT":
            _remove_separated_mirrors(obj)
            _add_joined_mirrors(obj)
            for mirror in get_mirrors(obj):
                _sync_probe(
                    mirror, depsgraph, links, is_geometry_updated=is_geometry_updated or is_vertex_parented
                )
    if depsgraph.id_type_updated("COLLECTION") or depsgraph.id_type_updated("SCENE"):
        _relink_probes(scene, links)


def migrate_mirrors(data: OutdatedData) -> None:
    """Schema 1 had its own restore record on scenes, and no copy of the settings on the layer."""
    for scene in bpy.data.scenes:
        if _LEGACY_RECORD_KEY in scene and not scene.library:
            for name, original in scene[_LEGACY_RECORD_KEY].items():
                if scene.path_resolve(path := f"eevee.{name}") == probe.SCENE_SETTINGS[path]:
                    record_override(scene, path, original)
            del scene[_LEGACY_RECORD_KEY]
    for obj in data.users:
        for mirror in getattr(obj, "cubelight_mirrors", ()):
            if mirror.layer and slots.is_editable(mirror.layer):
                material.store_settings(mirror)


def _add_joined_mirrors(obj: bpy.types.Object) -> None:
    """Add the missing `cubelight_mirrors` entries: Join transfers only the materials."""
    if not (slot_indices := slots.get_overridden_slots(obj, ROLE)):
        return
    known_layers = {mirror.layer for mirror in get_mirrors(obj)}
    trees = (obj.material_slots[index].material.node_tree for index in slot_indices)
    for layer in dict.fromkeys(node.node_tree for tree in trees for node in get_layers(tree, ROLE)):
        if layer not in known_layers:
            mirror = get_mirrors(obj).add()
            for name, value in material.load_settings(layer).items():
                setattr(mirror, name, value)
            mirror.layer = layer  # Last: once `layer` is set, each assignment rebuilds it.


def _remove_separated_mirrors(obj: bpy.types.Object) -> None:
    """Remove entries without faces: Separate copies all of `cubelight_mirrors` to the new object."""
    for index, mirror in reversed(list(enumerate(get_mirrors(obj)))):
        is_copy = mirror.probe and mirror.probe.parent != obj and not obj.override_library
        if is_copy and not material.get_mirror_slots(mirror):
            get_mirrors(obj).remove(index)


def _sync_probe(
    mirror: MirrorProperties, depsgraph: bpy.types.Depsgraph, links: ObjectLinks, *, is_geometry_updated: bool
) -> None:
    if not mirror.layer:
        return
    if not probe.has_scene_overrides(scene := depsgraph.scene):
        probe.enable_ray_tracing(scene)
    has_own_probe = mirror.probe and mirror.probe.parent == mirror.id_data
    if is_geometry_updated or not has_own_probe or probe.is_skewed(mirror.probe.evaluated_get(depsgraph)):
        with suppress(CubelightError):  # The panel reports a surface that is no longer planar.
            refit_probe(mirror, depsgraph, links)


def _relink_probes(scene: bpy.types.Scene, links: ObjectLinks) -> None:
    """Link each probe to the collections of its mirror, or to none if the mirror was deleted.

    Probes are only unlinked: freeing an object here would crash subsequent handlers.
    """
    probes = filter_by_role([obj for obj in scene.objects if obj.type == "LIGHT_PROBE"], probe.ROLE)
    for plane_probe in filter(slots.is_editable, probes):
        probe.link_probe(plane_probe, links, scene)
    if probes and not list_mirrors(scene):
        probe.restore_scene(scene)
