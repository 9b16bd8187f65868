"""Handlers that update fog for changed objects and worlds. The effect registry refreshes the materials."""

from collections.abc import Sequence
from dataclasses import dataclass

import bpy

from ...shaders.fog import volume
from ...shaders.graph.roles import filter_by_role
from ..blender.handlers import is_blender_busy
from . import fallback_material, fog, linked


@dataclass
class _State:
    #: The depsgraph reports only visible datablocks, so new materials and objects are detected by count.
    datablock_counts: tuple[int, ...] = ()


_state = _State()


def on_update(scene: bpy.types.Scene, depsgraph: bpy.types.Depsgraph) -> None:
    if depsgraph.mode != "VIEWPORT" or not (scenes := fog.get_fogged_scenes()):
        return
    if is_blender_busy():
        reset_state()
        return
    updates = [(update.id.original, update.is_updated_geometry) for update in depsgraph.updates]
    changed = [datablock for datablock, _ in updates]
    needs_scan = _count_datablocks() != _state.datablock_counts or any(
        isinstance(datablock, bpy.types.Collection) for datablock in changed
    )
    if scene in scenes:
        fallback_material.assign_default_material(
            obj
            for obj, is_geometry_updated in updates
            if is_geometry_updated and isinstance(obj, bpy.types.Object)
        )
        linked.copy_linked_materials(obj for obj in changed if isinstance(obj, bpy.types.Object))
        if needs_scan or any(isinstance(datablock, bpy.types.GeometryNodeTree) for datablock in changed):
            fallback_material.add_fallback_modifiers(depsgraph)
    if filter_by_role(changed, fallback_material.ROLE):
        needs_scan |= fallback_material.convert_edited_fallbacks(depsgraph.view_layer.objects.active)
    if needs_scan:
        for fogged_scene in scenes:
            fog.prepare_objects(fogged_scene)
        _state.datablock_counts = _count_datablocks()
    fog.refresh_world_layers()


def refresh_materials(materials: Sequence[bpy.types.Material]) -> None:
    for material in filter_by_role(materials, volume.ROLE):
        volume.update_frame_driver(material.node_tree)
    fog.refresh_fog_layers(materials)


def reset_state(*_: object) -> None:
    """Force a full scan at the next update: after loading or undoing, anything can have changed."""
    _state.datablock_counts = ()


def _count_datablocks() -> tuple[int, ...]:
    return len(bpy.data.materials), len(bpy.data.objects)
