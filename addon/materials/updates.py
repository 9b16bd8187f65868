"""Refresh the effects of every material that is edited, new or loaded."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

import bpy

from ...shaders.graph.roles import Role, get_role
from ..blender.handlers import Phase, can_handlers_edit, is_blender_busy, suspend_handlers
from ..blender.migrations import Migration, register_migration
from ..blender.registration import Registration
from . import slots
from .effects import get_effects, refresh_materials, repair_deleted_layers
from .migration import migrate_materials

_RETRY_SECONDS = 0.2


@dataclass
class _State:
    """Materials by `session_uid`, which stays valid when one is deleted."""

    stale: set[int] = field(default_factory=set)
    #: The depsgraph reports only visible materials, so new ones are detected by count.
    material_uids: set[int] = field(default_factory=set)
    is_light_changed: bool = False
    #: The objects at the last update, by `session_uid`. None after loading or undoing.
    object_uids: set[int] | None = None


_state = _State()


def refresh_stale_materials() -> None:
    """Refresh the materials that changed since the last call, and the private copies of those."""
    if not (_state.stale or _state.is_light_changed or len(bpy.data.materials) != len(_state.material_uids)):
        return
    materials = {material.session_uid: material for material in bpy.data.materials}
    stale = _state.stale | (materials.keys() - _state.material_uids)
    targets = [
        material
        for session_uid, material in materials.items()
        if session_uid in stale
        or (_state.is_light_changed and get_role(material) == slots.ROLE)
        or ((original := slots.find_original_material(material)) and original.session_uid in stale)
    ]
    _state.stale, _state.material_uids, _state.is_light_changed = set(), set(materials), False
    repair_deleted_layers(targets)
    refresh_materials(targets)


def _track_updates(scene: bpy.types.Scene, depsgraph: bpy.types.Depsgraph) -> None:
    if depsgraph.mode != "VIEWPORT":
        return
    _state.is_light_changed |= depsgraph.id_type_updated("LIGHT")
    if depsgraph.id_type_updated("MATERIAL"):
        updated = (update.id for update in depsgraph.updates)
        _state.stale.update(
            datablock.original.session_uid
            for datablock in updated
            if isinstance(datablock, bpy.types.Material)
        )


def _repair_new_objects(scene: bpy.types.Scene, depsgraph: bpy.types.Depsgraph) -> None:
    if depsgraph.mode == "VIEWPORT" and (
        _state.object_uids is None or len(bpy.data.objects) != len(_state.object_uids)
    ):
        objects = {obj.session_uid: obj for obj in bpy.data.objects}
        if _state.object_uids is not None and (added := objects.keys() - _state.object_uids):
            _repair_separated_objects([objects[session_uid] for session_uid in added], depsgraph)
        _state.object_uids = set(objects)


def _repair_separated_objects(added: list[bpy.types.Object], depsgraph: bpy.types.Depsgraph) -> None:
    """A separated part has the transform of its source, whose geometry changes in the same update."""
    updated_datablocks = {update.id.original for update in depsgraph.updates if update.is_updated_geometry}
    sources = {
        obj.matrix_world.copy().freeze(): obj
        for obj in updated_datablocks.difference(added)
        if isinstance(obj, bpy.types.Object)
        and obj.type == "MESH"
        and any(slots.get_effect_roles(slot.material) for slot in obj.material_slots)
    }
    for part in added:
        source = sources.get(part.matrix_world.copy().freeze())
        if source and part.type == "MESH" and part.data != source.data and slots.is_editable(part):
            slots.inherit_private_materials(part, source)


def _on_update(scene: bpy.types.Scene, depsgraph: bpy.types.Depsgraph) -> None:
    if depsgraph.mode != "VIEWPORT":
        return
    # Editing a fog parameter tags every material, so debounce the refresh while a slider is dragged.
    is_dragging_slider = (
        not bpy.app.background
        and len(bpy.data.materials) == len(_state.material_uids)
        and any(get_role(update.id.original) == Role.FOG_CONTROLS for update in depsgraph.updates)
    )
    if is_dragging_slider or is_blender_busy():
        _cancel_retry()
        bpy.app.timers.register(_retry_refresh, first_interval=_RETRY_SECONDS)
        return
    _make_single_user(depsgraph.view_layer.objects.active)
    refresh_stale_materials()


def _make_single_user(active: bpy.types.Object | None) -> None:
    """Copy the private materials that `active` shares with duplicates, so that edits affect only it."""
    if not (active and slots.is_overridable(active)):
        return
    for effect in get_effects():
        for index in slots.get_overridden_slots(active, effect.role):
            # A scene-wide effect's copy of a material stays as shared as that material is.
            if not (
                effect.is_scene_wide and slots.find_original_material(active.material_slots[index].material)
            ):
                slots.acquire_material_override(active, index, effect.role)


def _retry_refresh() -> float | None:
    if not can_handlers_edit() or is_blender_busy():
        return _RETRY_SECONDS
    with suspend_handlers():
        refresh_stale_materials()
    return None


def _cancel_retry() -> None:
    if bpy.app.timers.is_registered(_retry_refresh):
        bpy.app.timers.unregister(_retry_refresh)


def _reset_state(*_: object) -> None:
    """After loading or undoing, every material counts as new."""
    _state.stale, _state.material_uids, _state.object_uids = set(), set(), None


def _on_load(*_: object) -> None:
    """A library can have changed, and a new Blender version changes the digests of private materials."""
    refresh_materials(material for material in bpy.data.materials if get_role(material) == slots.ROLE)


@contextmanager
def _reset_on_disable() -> Iterator[None]:
    yield
    _cancel_retry()
    _reset_state()


REGISTRATION = Registration(
    handlers=[
        ("depsgraph_update_post", _track_updates, Phase.TRACK),
        ("depsgraph_update_post", _repair_new_objects, Phase.REPAIR_OBJECTS),
        ("depsgraph_update_post", _on_update, Phase.REFRESH_MATERIALS),
        *((event, _reset_state, Phase.TRACK) for event in ("load_post", "undo_post", "redo_post")),
        ("load_post", _on_load, Phase.REFRESH_MATERIALS),
    ],
    contexts=[register_migration(Migration(schema=2, convert=migrate_materials)), _reset_on_disable],
)
