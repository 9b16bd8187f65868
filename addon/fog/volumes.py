"""Fog volumes: closed meshes filled with flat or lit fog."""

from collections.abc import Sequence
from typing import Any

import bpy
import bmesh
import numpy as np

from ...shaders.fog.volume import (
    PARAMETERS,
    ROLE,
    VolumeShape,
    build_volume,
    find_volume_node,
    link_scene_fog,
    update_frame_driver,
)
from ...shaders.graph.builder import get_or_create_node_tree
from ...shaders.graph.layers import get_layers
from ...shaders.graph.roles import filter_by_role, get_role, set_role
from ..blender.migrations import require_supported_file
from ..blender.preconditions import require_cycles
from ..blender.socket_parameters import check_values, get_default_distances, set_values
from ..errors import CubelightError
from ..materials.overrides import Setting, add_overrides, is_setting_available, remove_overrides
from ..materials.slots import remove_unused_datablocks
from .fog import find_controls_group
from .layer import is_editable
from .mesh_volume import convert_to_volume, restore_mesh_object
from .soft_mesh import add_soft_edge, remove_soft_edge

SHAPES = {
    "BOX": ("Box", "A new box of fog"),
    "SPHERE": ("Sphere", "A new sphere of fog"),
    "MESH": ("Selected Mesh", "Convert the selected closed meshes to fog volumes"),
}
_DEFAULT_SIZE_METERS = 4.0
#: From Blender 5. The default, stochastic steps, makes flat fog noisy, and takes seconds to prepare.
_BIASED_PATH = "cycles.volume_biased"


def add_fog_volume(
    scene: bpy.types.Scene,
    shape: VolumeShape = "BOX",
    location: Sequence[float] = (0, 0, 0),
    size: float | None = None,
    collection: bpy.types.Collection | None = None,
    **values: Any,
) -> bpy.types.Object:
    """Add a box or sphere of fog whose width is `size`, and return its object."""
    if shape not in ("BOX", "SPHERE"):
        raise CubelightError(f"shape must be BOX or SPHERE, not {shape!r}")
    require_supported_file()
    require_cycles()
    check_values(PARAMETERS, values)
    size = _DEFAULT_SIZE_METERS / scene.unit_settings.scale_length if size is None else size
    if not size > 0:
        raise CubelightError(f"size must be greater than 0, not {size}")
    builder = bmesh.new()
    if shape == "BOX":
        bmesh.ops.create_cube(builder, size=size)
    else:
        bmesh.ops.create_icosphere(builder, subdivisions=5, radius=size / 2)
    obj = bpy.data.objects.new("Fog Volume", bpy.data.meshes.new("Fog Volume"))
    builder.to_mesh(obj.data)
    builder.free()
    obj.location, obj.display_bounds_type, obj.show_bounds = location, shape, True
    (collection or scene.collection).objects.link(obj)
    obj.data.materials.append(_create_material(scene, shape, values))
    set_role(obj, ROLE)
    add_overrides(scene, _get_scene_settings(scene))
    return obj


def fill_with_fog(scene: bpy.types.Scene, objects: Sequence[bpy.types.Object], **values: Any) -> None:
    """Convert closed meshes to fog volumes. For existing fog volumes, only set `values`."""
    require_supported_file()
    require_cycles()
    check_values(PARAMETERS, values)
    for obj in objects:
        if obj.type != "MESH" or not is_editable(obj):
            raise CubelightError(f"{obj.name} cannot be a fog volume: it is not a local mesh object")
        if not volume_controls(obj):
            _check_closed(obj)
    for obj in objects:
        if controls := volume_controls(obj):
            set_values(controls, PARAMETERS, values)
            continue
        material = _create_material(scene, "MESH", values)
        convert_to_volume(obj, material)
        controls = get_layers(material.node_tree, ROLE)[0]
        add_soft_edge(obj, material, controls.inputs[PARAMETERS["softness"].label])
    add_overrides(scene, _get_scene_settings(scene))


def remove_fog_volumes(objects: Sequence[bpy.types.Object]) -> None:
    """Restore each mesh that was filled with fog, and delete each box or sphere of fog."""
    require_supported_file()
    for obj in objects:
        if get_role(obj) != ROLE:
            raise CubelightError(f"{obj.name} is not a fog volume")
        if not is_editable(obj):
            raise CubelightError(f"{obj.name} is linked from another file: remove the fog volume there")
    scenes = [scene for scene in bpy.data.scenes if is_editable(scene)]
    unused = [slot.material for obj in objects for slot in obj.material_slots]
    primitives = []
    for obj in objects:
        controls = volume_controls(obj)
        if controls and controls.node_tree["shape"] != "MESH":
            primitives.append(obj)
        else:
            unused += remove_soft_edge(obj)
            restore_mesh_object(obj)
    meshes = {obj.data for obj in primitives}
    bpy.data.batch_remove(primitives)
    bpy.data.batch_remove([mesh for mesh in meshes if not mesh.users])
    remove_unused_datablocks(unused)
    for scene in scenes:
        if not filter_by_role(scene.objects, ROLE):
            remove_overrides(scene, _get_scene_settings(scene))


def add_missing_scene_settings(*_: object) -> None:
    """Apply the setting that did not exist in the Blender that added a volume. A value that was set stays."""
    for scene in filter(is_editable, bpy.data.scenes):
        if (
            _has_biased_setting(scene)
            and not scene.cycles.is_property_set("volume_biased")
            and filter_by_role(scene.objects, ROLE)
        ):
            add_overrides(scene, {_BIASED_PATH: True})


def volume_controls(obj: bpy.types.Object | None) -> bpy.types.Node | None:
    """Return the node whose inputs are the parameters of the fog volume `obj`, by label, or None."""
    material = obj.active_material if obj and get_role(obj) == ROLE else None
    return find_volume_node(material.node_tree) if material else None


def _create_material(
    scene: bpy.types.Scene, shape: VolumeShape, values: dict[str, Any]
) -> bpy.types.Material:
    material = set_role(bpy.data.materials.new("Fog Volume"), ROLE)
    tree = get_or_create_node_tree(material)
    controls = build_volume(material, shape)
    set_values(controls, PARAMETERS, get_default_distances(PARAMETERS, scene) | values)
    update_frame_driver(tree)
    link_scene_fog(tree, find_controls_group(scene))
    material.diffuse_color = (*controls.inputs["Color"].default_value[:3], 0.1)  # Workbench has no volumes.
    material.volume_intersection_method = "ACCURATE"
    material.cycles.volume_step_rate = 0.25
    return material


def _get_scene_settings(scene: bpy.types.Scene) -> dict[str, Setting]:
    settings: dict[str, Setting] = {
        "eevee.use_volume_custom_range": False,  # EEVEE then fits its slices to the volumes in view.
        "eevee.volumetric_tile_size": str(min(int(scene.eevee.volumetric_tile_size), 4)),
    }
    if _has_biased_setting(scene):
        settings[_BIASED_PATH] = True
    return settings


def _has_biased_setting(scene: bpy.types.Scene) -> bool:
    return is_setting_available(_BIASED_PATH) and hasattr(scene.cycles, "volume_biased")


def _check_closed(obj: bpy.types.Object) -> None:
    mesh = obj.evaluated_get(bpy.context.evaluated_depsgraph_get()).data
    edges = np.empty(len(mesh.loops), np.int32)
    mesh.loops.foreach_get("edge_index", edges)
    if not len(edges):
        raise CubelightError(f"{obj.name} cannot be a fog volume: it has no faces")
    if boundary_edge_count := np.count_nonzero(np.bincount(edges) % 2):
        raise CubelightError(
            f"{obj.name} is not closed: {boundary_edge_count} edges are on a boundary. "
            "Fill holes or merge by distance"
        )
