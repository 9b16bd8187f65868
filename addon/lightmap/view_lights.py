"""Keep the light that is in the bake out of the live diffuse term of the Baked and Lighting Only views."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from functools import cache

import bpy

from ...shaders.graph.builder import uses_nodes
from ...shaders.graph.layers import add_layer, get_layers, remove_layer, restack_layers
from ...shaders.graph.roles import Role, filter_by_role, get_role
from ...shaders.lightmap.baked_surface import create_sky_layer
from ..blender.compat import HAS_WORLD_RAY_TYPES
from ..materials.layout import arrange_layers
from ..materials.slots import is_editable
from ..scene.lights import is_emissive
from ..scene.motion import get_mobility, is_static
from ..scene.view_overrides import iterate_overridden_datablocks, set_view_overrides


def list_view_objects(scene: bpy.types.Scene) -> list[bpy.types.Object]:
    """Return the objects that `scene` can show. Instanced objects need not be in any scene."""
    shown = [scene]
    while background := shown[-1].background_set:
        shown.append(background)
    excluded = {obj for other in bpy.data.scenes if other not in shown for obj in other.objects}
    if excluded:
        excluded -= {obj for shown_scene in shown for obj in shown_scene.objects}
        for collection in {obj.instance_collection for obj in bpy.data.objects} - {None}:
            excluded.difference_update(collection.all_objects)
    return [obj for obj in bpy.data.objects if obj not in excluded and obj.users]


def override_lights(scene: bpy.types.Scene, mode: str, *, is_lighting_only: bool) -> bool:
    """Override the lamps, the world and the emitters for a bake of `mode`. Return whether a lamp is live."""
    objects = list_view_objects(scene)
    lamps = [obj for obj in objects if obj.type == "LIGHT"]
    live_lamps = _find_live_lamps(lamps, objects, mode)
    paths: dict[bpy.types.ID, list[str]] = defaultdict(list)
    worlds = {layer.world_override or scene.world for layer in scene.view_layers} | {scene.world}
    hidden_worlds = set(filter(None, worlds if live_lamps else ()))
    if live_lamps:
        for obj in {*lamps, *_find_emitters(objects)} - live_lamps:
            paths[obj].append("visible_diffuse")
        for world in hidden_worlds:
            # With a sun threshold, EEVEE would turn a bright sky into a live lamp.
            paths[world] += ["cycles_visibility.diffuse", "sun_threshold"]
    _update_sky_layers(hidden_worlds)
    for obj in objects if is_lighting_only else ():
        if get_role(obj) == Role.FOG_VOLUME:
            paths[obj].append("visible_camera")
    for datablock in {*paths, *iterate_overridden_datablocks()}:
        set_view_overrides(datablock, paths[datablock])
    return bool(live_lamps)


def restore_lights() -> None:
    for datablock in list(iterate_overridden_datablocks()):
        set_view_overrides(datablock, ())
    _update_sky_layers(())


def restore_library_overrides() -> None:
    for obj in bpy.data.objects:
        if obj.override_library:
            set_view_overrides(obj, ())
    remove_library_sky_layers()


def remove_library_sky_layers(*_: object) -> None:
    """Undo keeps linked data as it is, so a linked world would point to a node group that it has freed."""
    for world in bpy.data.worlds:
        if not is_editable(world):
            _remove_sky_layer(world)


def _update_sky_layers(hidden_worlds: Collection[bpy.types.World]) -> None:
    """Give only `hidden_worlds` the layer of `create_sky_layer`. In a library's world, it is not saved."""
    groups = list(filter(is_editable, filter_by_role(bpy.data.node_groups, Role.VIEW_SKY)))
    for world in bpy.data.worlds if groups or hidden_worlds else ():
        if world in hidden_worlds and uses_nodes(world) and (tree := world.node_tree):
            groups = groups or [create_sky_layer(keeps_reflection=HAS_WORLD_RAY_TYPES)]
            restack_layers(tree)
            add_layer(tree, groups[0])
            arrange_layers(tree)
        else:
            _remove_sky_layer(world)


def _remove_sky_layer(world: bpy.types.World) -> None:
    if (tree := world.node_tree) and get_layers(tree, Role.VIEW_SKY):
        remove_layer(tree, Role.VIEW_SKY)
        arrange_layers(tree)


def _find_live_lamps(
    lamps: list[bpy.types.Object], objects: Iterable[bpy.types.Object], mode: str
) -> set[bpy.types.Object]:
    if mode != "full":
        return set(lamps) if mode == "indirect" else set()
    live_lamps = {lamp for lamp in lamps if get_mobility(lamp) != "STATIC"}
    list_lamps = cache(lambda collection: [obj for obj in collection.all_objects if obj.type == "LIGHT"])
    for obj in objects:
        if obj.instance_collection and list_lamps(obj.instance_collection) and not is_static(obj):
            live_lamps.update(list_lamps(obj.instance_collection))
    return live_lamps


def _find_emitters(objects: Iterable[bpy.types.Object]) -> list[bpy.types.Object]:
    """Cycles samples these as lamps, and a shader cannot tell which BSDF such a sample lights."""
    emits = cache(lambda material: bool(material) and is_emissive(material))
    return [obj for obj in objects if any(emits(slot.material) for slot in obj.material_slots)]
