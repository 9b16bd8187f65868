"""Add fog to a scene, change it and remove it.

A file has one controls group. Every material has the layer, which is active only in scenes with fog.
"""

from collections.abc import Sequence
from typing import Any

import bpy

from ...shaders.fog.formulas import PARAMETERS, FogKind
from ...shaders.fog.groups import (
    FOG_ENABLED_KEY,
    NO_FOG_KEY,
    PLANE_PROBE_KEY_PREFIX,
    SUN_KEY,
    create_controls_group,
    find_inner_group_node,
    rebuild_formula,
)
from ...shaders.fog.path import MIRROR_PATH_ROLE
from ...shaders.graph.drivers import set_scene_dependencies
from ...shaders.graph.expression_nodes import GROUP_COPY_ROLE
from ...shaders.graph.roles import Role, filter_by_role, get_role
from ..blender.handlers import suspend_handlers
from ..blender.migrations import require_supported_file
from ..blender.socket_parameters import check_values, get_default_distances, set_values
from ..core.formatting import format_name_list
from ..errors import CubelightError
from ..jobs import Result
from ..materials import effects
from ..materials.slots import is_editable, remove_unused_datablocks
from . import fallback_material, linked
from .layer import FogLayerBuilder, is_sky, remove_fog_layer

#: Files store a kind by its name.
KINDS: dict[FogKind, tuple[str, str]] = {
    "DISTANCE": ("Distance", "Linear fog: none up to the start, complete after the range"),
    "EXPONENTIAL": ("Exponential", "Transmittance falls exponentially with distance"),
    "EXPONENTIAL_SQUARED": ("Exponential Squared", "Clearer nearby and denser far away than exponential"),
    "HEIGHT": ("Exponential Height", "Unreal's fog, whose density falls with height"),
}
SKY_DESCRIPTION = "Fade the sky into the fog at the horizon. Otherwise it stays clear"
_CONTROLS_KEY = "cubelight_fog_controls"
_DEPENDENCIES_KEY = "cubelight_fog_dependencies"


def find_controls_group(scene: bpy.types.Scene) -> bpy.types.NodeTree | None:
    """Return the controls group of `scene`, or None if it has no fog."""
    return scene.get(_CONTROLS_KEY)


def get_controls_node(scene: bpy.types.Scene) -> bpy.types.Node:
    controls = find_controls_group(scene)
    if not controls:
        raise CubelightError(f"{scene.name} has no fog")
    return find_inner_group_node(controls)


def control(scene: bpy.types.Scene, name: str) -> bpy.types.NodeSocket:
    """Return the socket of the parameter `name`. Set, keyframe or drive its `default_value`."""
    return get_controls_node(scene).inputs[PARAMETERS[name].label]


def get_fog_kind(scene: bpy.types.Scene) -> FogKind:
    return get_controls_node(scene).node_tree["kind"]


def get_fogged_scenes() -> list[bpy.types.Scene]:
    return [scene for scene in bpy.data.scenes if find_controls_group(scene) and is_editable(scene)]


def add_fog(
    scene: bpy.types.Scene, kind: FogKind | None = None, sky: bool | None = None, **values: Any
) -> Result:
    """Add fog to `scene`, or update its fog. Omitted parameters keep their values."""
    require_supported_file()
    if kind is not None and kind not in KINDS:
        raise CubelightError(f"kind must be one of {', '.join(KINDS)}, not {kind!r}")
    check_values(PARAMETERS, values)
    if not is_editable(scene):
        raise CubelightError(f"{scene.name} is linked from another file: add fog there")
    bpy.context.view_layer.update()  # Handlers must process pending edits before they are suspended.
    if fogged_scenes := get_fogged_scenes():
        controls = fogged_scenes[0][_CONTROLS_KEY]
    else:
        controls = create_controls_group(kind or "DISTANCE")
        values = get_default_distances(PARAMETERS, scene) | values
    scene[_CONTROLS_KEY], scene[FOG_ENABLED_KEY] = controls, 1.0
    scene.update_tag()
    if sky is not None:
        controls["sky"] = sky
    set_values(get_controls_node(scene), PARAMETERS, values)
    _update_formula(scene, kind)
    warnings = prepare_objects(scene)
    effects.refresh_materials(bpy.data.materials)
    refresh_world_layers()
    for view_layer in scene.view_layers:
        with suspend_handlers(), bpy.context.temp_override(scene=scene, view_layer=view_layer):
            fallback_material.add_fallback_modifiers(bpy.context.evaluated_depsgraph_get())
    effects.refresh_materials(filter_by_role(bpy.data.materials, fallback_material.ROLE))
    return Result(f"{KINDS[get_fog_kind(scene)][0]} fog is on", warnings=warnings)


def remove_fog(scene: bpy.types.Scene) -> Result:
    require_supported_file()
    for key in (_CONTROLS_KEY, FOG_ENABLED_KEY):
        scene.pop(key, None)
    _set_object_references(scene, {})
    if not get_fogged_scenes():
        fallback_material.convert_edited_fallbacks(None)
        linked.restore_linked_materials()
        fallback_material.remove_fallbacks()
        effects.remove_shared_layers(Role.FOG)
        for owner in (*bpy.data.materials, *bpy.data.worlds):
            remove_fog_layer(owner)
        _remove_groups()
    return Result("Fog is removed")


def set_fogged(obj: bpy.types.Object, fogged: bool) -> None:
    """Include `obj` and its instances in fog, or exclude them."""
    if fogged:
        obj.pop(NO_FOG_KEY, None)
    else:
        obj[NO_FOG_KEY] = 1.0
    if obj.override_library:
        linked.set_override_fogged(obj, fogged)
    obj.update_tag()


def is_fogged(obj: bpy.types.Object) -> bool:
    materials = filter(None, (slot.material for slot in obj.material_slots))
    return not any(owner.get(NO_FOG_KEY) for owner in (obj, *materials))


def prepare_objects(scene: bpy.types.Scene) -> list[str]:
    """Give every object in `scene` a material that can be fogged. Return warnings for the exceptions."""
    objects = _collect_objects(scene)
    skipped_names = fallback_material.assign_default_material(objects)
    linked.copy_linked_materials(objects)
    _merge_controls()
    _update_formula(scene)
    owners = {slot.material for obj in objects for slot in obj.material_slots} | {scene.world}
    skipped_names += [
        owner.name
        for owner in filter(None, owners)
        if not is_editable(owner) and (scene[_CONTROLS_KEY].get("sky") or not is_sky(owner))
    ]
    warnings = []
    if skipped_names:
        warnings.append(
            "Linked from another file, so not fogged until overridden or local: "
            f"{format_name_list(sorted(skipped_names))}"
        )
    if scene[_CONTROLS_KEY].get("sky") and not scene.world:
        warnings.append("The scene has no world, so there is no sky to fade")
    if scene[_CONTROLS_KEY].get("warning", "") != ". ".join(warnings):
        scene[_CONTROLS_KEY]["warning"] = ". ".join(warnings)
    return warnings


def refresh_fog_layers(owners: Sequence[bpy.types.Material | bpy.types.World]) -> None:
    if scenes := get_fogged_scenes():
        FogLayerBuilder(scenes[0][_CONTROLS_KEY]).refresh_layers(owners)


def refresh_world_layers() -> None:
    refresh_fog_layers([scene.world for scene in get_fogged_scenes() if scene.world])


def _merge_controls() -> None:
    """Point all fogged scenes, including appended ones, to the same controls group."""
    scenes = get_fogged_scenes()
    shared_controls = min((scene[_CONTROLS_KEY] for scene in scenes), key=lambda group: group.name)
    for scene in scenes:
        if scene[_CONTROLS_KEY] != shared_controls:
            scene[_CONTROLS_KEY] = shared_controls


def _update_formula(scene: bpy.types.Scene, kind: FogKind | None = None) -> None:
    """Rebuild the formula if `kind`, the plane probes or the sun have changed."""
    formula, kind = get_controls_node(scene).node_tree, kind or get_fog_kind(scene)
    sources_by_scene = {
        fogged_scene: _find_driver_sources(fogged_scene, kind) for fogged_scene in get_fogged_scenes()
    }
    probe_count = max(len(objects.keys() - {SUN_KEY}) for objects in sources_by_scene.values())
    if (kind, probe_count) != (formula["kind"], formula.get("probes", 0)) or any(
        objects != _get_object_references(fogged_scene) for fogged_scene, objects in sources_by_scene.items()
    ):
        for fogged_scene, objects in sources_by_scene.items():
            _set_object_references(fogged_scene, objects)
        rebuild_formula(formula, kind, probe_count)


def _find_driver_sources(scene: bpy.types.Scene, kind: FogKind) -> dict[str, bpy.types.Object]:
    objects = sorted(
        (obj for obj in scene.objects if obj.type in ("LIGHT", "LIGHT_PROBE")), key=lambda obj: obj.name
    )
    probes = (obj for obj in objects if obj.type == "LIGHT_PROBE" and obj.data.type == "PLANE")
    sources = {f"{PLANE_PROBE_KEY_PREFIX}{index}": probe for index, probe in enumerate(probes)}
    if kind == "HEIGHT" and (suns := [obj for obj in objects if obj.data.type == "SUN"]):
        sources[SUN_KEY] = min(suns, key=lambda sun: (sun.hide_render, -sun.data.energy))
    return sources


def _get_object_references(scene: bpy.types.Scene) -> dict[str, bpy.types.Object | None]:
    return {key: value for key, value in scene.items() if key.startswith((SUN_KEY, PLANE_PROBE_KEY_PREFIX))}


def _set_object_references(scene: bpy.types.Scene, objects: dict[str, bpy.types.Object]) -> None:
    for key in _get_object_references(scene):
        del scene[key]
    for key, obj in objects.items():
        scene[key] = obj
    set_scene_dependencies(scene, _DEPENDENCIES_KEY, objects.values())
    scene.update_tag()


def _collect_objects(scene: bpy.types.Scene) -> set[bpy.types.Object]:
    visited: set[bpy.types.Object] = set()
    pending = set(scene.objects) | set(scene.background_set.objects if scene.background_set else ())
    while pending:
        visited |= pending
        collections = {obj.instance_collection for obj in pending} - {None}
        pending = {obj for collection in collections for obj in collection.all_objects} - visited
    return visited


def _remove_groups() -> None:
    roles = (Role.FOG, Role.FOG_CONTROLS, Role.FOG_FORMULA, MIRROR_PATH_ROLE)
    groups = [group for group in bpy.data.node_groups if get_role(group) in roles and is_editable(group)]
    actions = {group.animation_data.action for group in groups if group.animation_data} - {None}
    bpy.data.batch_remove(groups)
    bpy.data.batch_remove([action for action in actions if not action.users])
    remove_unused_datablocks(filter_by_role(bpy.data.node_groups, GROUP_COPY_ROLE))
