"""What changes over time. Objects and lights are static unless they are animated or marked as movable."""

from collections.abc import Callable, Iterator
from typing import Literal

import bpy

from ...shaders.graph.animation import get_fcurve_collections
from ...shaders.graph.builder import iter_nested_nodes
from ..blender.accessors import LightmapProperties, get_lightmap_properties

Mobility = Literal["STATIC", "STATIONARY", "MOVABLE"]

_TIME_MODIFIERS = {
    *("BUILD", "CLOTH", "DYNAMIC_PAINT", "EXPLODE", "MESH_CACHE", "MESH_SEQUENCE_CACHE", "SOFT_BODY", "WAVE")
}
_TIME_NODES = {"GeometryNodeInputSceneTime", "GeometryNodeSimulationOutput"}
_TIME_CONSTRAINTS = {"FOLLOW_TRACK", "CAMERA_SOLVER", "OBJECT_SOLVER", "TRANSFORM_CACHE"}
#: The collections of `bpy.data` whose animation can affect a render without being an object's.
_ANIMATED_COLLECTIONS = ("materials", "worlds", "lights", "node_groups", "textures", "particles", "images")


def is_static(obj: bpy.types.Object) -> bool:
    """Return whether `obj` is in the bake: STATIC, STATIONARY, or AUTO and never moving or deforming."""
    return not MotionAnalyzer().is_moving(obj)


def is_animated(obj: bpy.types.Object) -> bool:
    """Return whether `obj` moves or deforms over time, whatever its mobility."""
    return MotionAnalyzer(use_mobility=False).is_moving(obj)


def is_stationary(obj: bpy.types.Object) -> bool:
    """Return whether `obj` is a light of which only the bounces are baked. Other objects never are."""
    return obj.type == "LIGHT" and get_lightmap_properties(obj).mobility == "STATIONARY"


def get_mobility(obj: bpy.types.Object, static: bool | None = None) -> Mobility:
    """Resolve AUTO. For an instance of `obj`, pass its `static` flag, which includes its instancers."""
    if not (is_static(obj) if static is None else static):
        return "MOVABLE"
    return "STATIONARY" if is_stationary(obj) else "STATIC"


def has_moving_particles(particles: bpy.types.ParticleSystem | None, emitter: bpy.types.Object) -> bool:
    """Return whether `particles` move although `emitter` may be static."""
    if not particles or get_lightmap_properties(emitter).mobility != "AUTO":
        return False
    return particles.settings.type == "EMITTER" and particles.settings.physics_type != "NO"


def is_scene_time_dependent(scene: bpy.types.Scene, is_ignored: Callable[[bpy.types.ID], bool]) -> bool:
    """Return False only if all frames of `scene` render the same, given no change in ignored datablocks."""
    analyzer = MotionAnalyzer(use_mobility=False)
    datablocks = (
        datablock
        for name in _ANIMATED_COLLECTIONS
        for datablock in getattr(bpy.data, name)
        if datablock.users and not is_ignored(datablock)
    )
    return (
        len({marker.camera for marker in scene.timeline_markers} - {None}) > 1
        or any(analyzer.is_moving(obj) or has_time_input(obj) for obj in bpy.data.objects if obj.users)
        or any(map(analyzer.is_time_dependent, (scene, *datablocks)))
    )


def has_time_input(obj: bpy.types.Object) -> bool:
    """Return whether a modifier, constraint, simulation or cache of `obj` reads the frame."""
    return _has_time_transform(obj) or any(
        is_time_modifier(modifier) or _is_particle_simulation(modifier)
        for modifier in obj.modifiers or ()
        if modifier.show_render
    )


def is_time_modifier(modifier: bpy.types.Modifier) -> bool:
    """Return whether `modifier` changes its object's geometry over time without any keyframe."""
    if modifier.type == "NODES":
        return any(map(is_time_node, iter_nested_nodes(modifier.node_group))) or any(
            bake.bake_mode == "ANIMATION" and bake.node and bake.node.type == "BAKE"
            for bake in modifier.bakes
        )
    if modifier.type == "FLUID":
        return modifier.fluid_type == "DOMAIN"
    if modifier.type == "OCEAN":
        return modifier.is_cached
    return modifier.type in _TIME_MODIFIERS


def has_simulation_zone(obj: bpy.types.Object) -> bool:
    groups = (modifier.node_group for modifier in obj.modifiers if modifier.type == "NODES")
    return any(node.type == "SIMULATION_OUTPUT" for group in groups for node in iter_nested_nodes(group))


def is_time_node(node: bpy.types.Node) -> bool:
    return node.bl_idname in _TIME_NODES and any(output.is_linked for output in node.outputs)


def is_time_image(image: bpy.types.Image) -> bool:
    return image.source in ("SEQUENCE", "MOVIE")


def is_time_driver(driver: bpy.types.Driver) -> bool:
    """Return whether `driver` reads the frame itself, as opposed to an animated property."""
    return (driver.type == "SCRIPTED" and "frame" in driver.expression) or any(
        "frame_" in target.data_path for variable in driver.variables for target in variable.targets
    )


def has_keyframes(animation: bpy.types.AnimData) -> bool:
    # Deleting the last keyframe leaves an empty action behind.
    return any(get_fcurve_collections(animation)) or any(
        track.strips and not track.mute for track in animation.nla_tracks
    )


def _is_particle_simulation(modifier: bpy.types.Modifier) -> bool:
    if modifier.type != "PARTICLE_SYSTEM":
        return False
    return modifier.particle_system.settings.type != "HAIR" or modifier.particle_system.use_hair_dynamics


def _has_time_transform(obj: bpy.types.Object) -> bool:
    for constraint in obj.constraints or ():
        if constraint.enabled and constraint.type in _TIME_CONSTRAINTS:
            return True
    return bool(obj.rigid_body and obj.rigid_body.type == "ACTIVE")


def get_motion_key(obj: bpy.types.Object, is_moving: Callable[[bpy.types.Object], bool]) -> object:
    """Return a key that is equal only for objects with the same data and, at equal mobility, the same motion.

    `is_moving` is called for the parent of `obj`.
    """
    if obj.modifiers or obj.constraints or obj.animation_data or obj.rigid_body:
        return obj
    return obj.data, (parent := obj.parent) is not None and is_moving(parent)


class MotionAnalyzer:
    """Searches the dependencies of datablocks for animation. Valid until the scene changes.

    A shared parent or mesh that does not move is searched only once.
    """

    def __init__(self, *, use_mobility: bool = True) -> None:
        self._use_mobility = use_mobility
        #: The objects and object data that are static, or that the running search has reached.
        self._visited: set[bpy.types.ID] = set()

    def is_moving(self, obj: bpy.types.Object, settings: LightmapProperties | None = None) -> bool:
        """Pass the `settings` of `obj` if they are at hand, which saves their lookup."""
        if self._use_mobility and (mobility := (settings or get_lightmap_properties(obj)).mobility) != "AUTO":
            return mobility == "MOVABLE"
        if obj in self._visited:
            return False
        self._visited.add(obj)
        if has_motion := self._has_motion(obj):
            self._visited.clear()  # Some of them depend on `obj`.
        return has_motion

    def _has_motion(self, obj: bpy.types.Object) -> bool:
        # `get_motion_key` must cover each property of `obj` that this reads.
        data, modifiers, constraints = obj.data, obj.modifiers or (), obj.constraints or ()
        if (constraints or obj.rigid_body) and _has_time_transform(obj):
            return True
        if obj.animation_data and self._is_animated(obj):
            return True
        if data and data not in self._visited:
            self._visited.add(data)
            if self._is_animated(data) or self._is_animated(getattr(data, "shape_keys", None)):
                return True
            if obj.type == "VOLUME" and data.is_sequence:
                return True
        for modifier in modifiers:
            if modifier.show_render and (
                is_time_modifier(modifier) or self._is_animated(getattr(modifier, "node_group", None))
            ):
                return True
        has_targets = modifiers or constraints or obj.parent
        return bool(has_targets) and any(map(self.is_moving, filter(None, _list_targets(obj))))

    def is_time_dependent(self, datablock: bpy.types.ID) -> bool:
        """Return whether a non-object `datablock` changes over time, not counting its nested groups."""
        if isinstance(datablock, bpy.types.Image):
            return is_time_image(datablock)
        is_shading = not isinstance(datablock, bpy.types.Scene)
        tree = (getattr(datablock, "node_tree", None) if is_shading else None) or datablock
        return (
            self._is_animated(datablock)
            or self._is_animated(tree)
            or any(
                is_time_node(node) or (node.type == "ATTRIBUTE" and node.attribute_name.startswith("frame_"))
                for node in getattr(tree, "nodes", ())
            )
        )

    def _is_animated(self, datablock: bpy.types.ID | None) -> bool:
        if not (animation := getattr(datablock, "animation_data", None)):
            return False
        # A driver alone does not imply motion: its input is often a constant property.
        drivers = [curve.driver for curve in animation.drivers]
        targets = (
            target.id for driver in drivers for variable in driver.variables for target in variable.targets
        )
        return (
            has_keyframes(animation)
            or any(map(is_time_driver, drivers))
            or any(isinstance(target, bpy.types.Object) and self.is_moving(target) for target in targets)
        )


def _list_targets(obj: bpy.types.Object) -> Iterator[bpy.types.Object | None]:
    """Yield the objects that the transform or the geometry of `obj` follows."""
    yield obj.parent
    yield from (getattr(constraint, "target", None) for constraint in obj.constraints if constraint.enabled)
    yield from (getattr(modifier, "object", None) for modifier in obj.modifiers if modifier.show_render)
