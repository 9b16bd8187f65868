"""Make a scratch scene trace as a game engine's light baker does, whatever its Cycles settings are."""

from __future__ import annotations

from collections.abc import Iterable

import bpy
import numpy as np

from ...shaders.graph.builder import iter_nested_nodes
from ...shaders.graph.roles import get_role
from ...shaders.lightmap.bake_materials import build_thin_glass, is_refractive, scale_emission_estimate
from ..blender.cleanup import CleanupStack
from ..render.render_scene import RenderScene
from ..scene.motion import is_static
from ..scene.traversal import InstanceGroup, SceneGeometry
from .lod_batches import LodBatch
from .settings import BakeSettings

RAY_INVISIBLE = dict.fromkeys(
    ("visible_diffuse", "visible_glossy", "visible_transmission", "visible_volume_scatter", "visible_shadow"),
    False,
)
_CYCLES_SETTINGS = {
    "use_adaptive_sampling": False,
    "use_animated_seed": False,
    "use_fast_gi": False,
    "use_guiding": False,
    "auto_scrambling_distance": False,
    "scrambling_distance": 1.0,
    # Any clamp removes the bounce of some real light source.
    "sample_clamp_direct": 0.0,
    "sample_clamp_indirect": 0.0,
    "transparent_max_bounces": 1024,
    "use_light_tree": True,
}


def prepare_bake_scene(
    cleanup: CleanupStack,
    render_scene: RenderScene,
    scene: bpy.types.Scene,
    scene_geometry: SceneGeometry,
    settings: BakeSettings,
) -> None:
    """`render_scene` is the scratch copy of `scene`. Changes to data that they share go on `cleanup`."""
    render_scene.scene.render.use_multiview = False
    render_scene.scene.render.bake.view_from = "ABOVE_SURFACE"
    for name, value in _CYCLES_SETTINGS.items():
        setattr(render_scene.scene.cycles, name, value)
    # Blurred reflections can be sampled from the lights. Sharp ones are found by chance, as fireflies.
    render_scene.scene.cycles.blur_glossy = max(scene.cycles.blur_glossy, 1.0)
    if settings.mode == "ao":
        render_scene.scene.world = cleanup.register_temporary(bpy.data.worlds.new("Cubelight occlusion"))
        render_scene.scene.world.light_settings.distance = (
            settings.ao_distance / scene_geometry.meters_per_unit
        )

    # Unlinking from the scratch scene misses instanced objects and those of a background scene.
    lights = {light for light, _, _ in scene_geometry.lights}
    indirect = lights | {
        instance_group.object for instance_group in scene_geometry.instance_groups if instance_group.instancer
    }
    indirect |= _find_nested_instancers(scene.objects)
    background = scene
    while background := background.background_set:
        indirect.update(background.objects)
    movable = {obj for obj in {*scene.objects, *indirect} if not get_role(obj) and not is_static(obj)}
    render_scene.hide_objects(movable)
    hide_objects(cleanup, movable & indirect)
    hide_objects(
        cleanup,
        (
            instance_group.object
            for instance_group in scene_geometry.instance_groups
            if instance_group.bake_role.is_collision
        ),
    )

    materials = scene_geometry.list_materials()
    for material in materials:
        # A displaced surface would rise through its proxy, and an engine gets it flat anyway.
        cleanup.override_attributes(material, displacement_method="BUMP")
    shaders = {shader for material in materials for shader in iter_nested_nodes(material.node_tree)}
    for shader in filter(is_refractive, shaders):
        _replace_with_thin_glass(cleanup, shader)


def _find_nested_instancers(objects: Iterable[bpy.types.Object]) -> set[bpy.types.Object]:
    instancers: set[bpy.types.Object] = set()
    collections = {obj.instance_collection for obj in objects} - {None}
    while collections:
        members = (obj for collection in collections for obj in collection.all_objects)
        added = {obj for obj in members if obj.instance_collection}
        collections = {obj.instance_collection for obj in added - instancers}
        instancers |= added
    return instancers


def select_lod(
    cleanup: CleanupStack, scene_geometry: SceneGeometry, lod_level: int, lod_batch: LodBatch | None = None
) -> list[InstanceGroup]:
    """Show `lod_level` of the LOD groups in `lod_batch` (default: all), else the finest. Return the shown."""
    static_groups = [
        instance_group
        for instance_group in scene_geometry.instance_groups
        if instance_group.static and not instance_group.bake_role.is_collision
    ]
    group_levels: dict[str | None, set[int]] = {}
    for instance_group in static_groups:
        group_levels.setdefault(instance_group.bake_role.lod_group, set()).add(
            instance_group.bake_role.lod_level
        )
    visible_levels = {
        group: lod_level if lod_level in levels and (lod_batch is None or group in lod_batch) else min(levels)
        for group, levels in group_levels.items()
    }
    hidden = {
        instance_group
        for instance_group in static_groups
        if instance_group.bake_role.lod_level != visible_levels[instance_group.bake_role.lod_group]
    }
    hide_objects(cleanup, (instance_group.object for instance_group in hidden))
    return [instance_group for instance_group in static_groups if instance_group not in hidden]


def get_sun_radiance(sun: bpy.types.Object) -> float:
    """Return the lightmap value of the brightest channel on a surface that faces `sun`."""
    light = sun.data
    return abs(light.energy) * 2 ** getattr(light, "exposure", 0) * max(light.color) / np.pi


def limit_sun_importance(cleanup: CleanupStack, sun: bpy.types.Object, max_radiance: float) -> None:
    """Make the light tree sample `sun` as if it gave `max_radiance`, without changing its light.

    The tree ignores occlusion, so a strong sun takes nearly all light samples, even in a closed room.
    """
    if (radiance := get_sun_radiance(sun)) > max_radiance:
        light = cleanup.register_temporary(sun.data.copy())
        scale_emission_estimate(light, max_radiance / radiance)
        cleanup.override_attributes(sun, data=light)


def hide_objects(cleanup: CleanupStack, objects: Iterable[bpy.types.Object]) -> None:
    # `hide_render` alone misses instances that nodes make of an object, and keyframes can reset it.
    for obj in objects:
        cleanup.override_attributes(obj, hide_render=True, **RAY_INVISIBLE)


def _replace_with_thin_glass(cleanup: CleanupStack, bsdf: bpy.types.Node) -> None:
    tree, output = bsdf.id_data, bsdf.outputs[0]
    original_nodes = set(tree.nodes)
    targets = [link.to_socket for link in output.links if not link.is_muted]

    def restore_tree() -> None:
        for added in set(tree.nodes) - original_nodes:
            tree.nodes.remove(added)
        for target in targets:
            tree.links.new(output, target)

    cleanup.callback(restore_tree)
    pane = build_thin_glass(bsdf)
    for target in targets:
        tree.links.new(pane.output, target)
