"""Evaluate a scratch copy of a scene at any frame, with the original's animation and simulations."""

from contextlib import ExitStack

import bpy

from ...shaders.graph.animation import get_action_users, get_animated_paths, get_fcurve_collections
from ..blender.cleanup import CleanupStack
from ..blender.unkeyed_values import preserve_unkeyed_values
from ..jobs import Job, Step
from .motion import has_simulation_zone

_UNREACHABLE_START_FRAME = -10_000
_SETTING_PATH_PREFIXES = (
    *("render.", "cycles", "eevee.", "display", "view_", "frame_", "rigidbody_world.", "sequence_editor."),
)


def create_scratch_scene(cleanup: CleanupStack, scene: bpy.types.Scene) -> bpy.types.Scene:
    """Return a copy of `scene` whose rigid bodies read its cache. Change frames only with `set_frame`."""
    cleanup.enter_context(preserve_unkeyed_values())
    with ExitStack() as stack:
        if cache := _find_unbaked_cache(scene):  # A copy reads only a baked cache.
            stack.enter_context(bpy.context.temp_override(scene=scene, point_cache=cache))
            bpy.ops.ptcache.bake_from_cache()
            stack.callback(bpy.ops.ptcache.free_bake)
        scratch_scene = cleanup.register_temporary(scene.copy())
    if scratch_scene.rigidbody_world:
        # At its start frame, the copy would take over the rigid bodies, and `scene` would crash later.
        scratch_scene.rigidbody_world.point_cache.frame_start = _UNREACHABLE_START_FRAME
        _sync_rigid_body_state(scratch_scene, scene, scene.frame_current)
    return scratch_scene


def set_frame(
    scratch_scene: bpy.types.Scene, scene: bpy.types.Scene, frame: int, *, evaluate: bool = True
) -> None:
    if scratch_scene.rigidbody_world:
        _sync_rigid_body_state(scratch_scene, scene, frame)
    if evaluate:
        scratch_scene.frame_set(frame)
    else:
        scratch_scene.frame_current = frame


def _sync_rigid_body_state(scratch_scene: bpy.types.Scene, scene: bpy.types.Scene, frame: int) -> None:
    is_running = scene.rigidbody_world.enabled and frame > scene.rigidbody_world.point_cache.frame_start
    if scratch_scene.rigidbody_world.enabled != is_running:
        scratch_scene.rigidbody_world.enabled = is_running


def fill_simulation_caches(cleanup: CleanupStack, scene: bpy.types.Scene, last_frame: int) -> Job[None]:
    """Fill the caches of rigid bodies and simulation zones, which a copy of `scene` can only read.

    A zone's disabled cache is enabled until `cleanup` exits.
    """
    last_frame, first_frames = max(last_frame, scene.frame_current), []
    objects = [obj for obj in bpy.data.objects if obj.users and has_simulation_zone(obj)]
    for obj in objects:
        cleanup.override_attributes(obj, use_simulation_cache=True)
    if objects:
        first_frames.append(
            scene.simulation_frame_start if scene.use_custom_simulation_range else scene.frame_start
        )
    if cache := _find_unbaked_cache(scene):
        first_frames.append(cache.frame_start)
        last_frame = last_frame if objects else min(last_frame, cache.frame_end)
    if not first_frames:
        return
    with preserve_unkeyed_values(), ExitStack() as stack:
        stack.callback(scene.frame_set, scene.frame_current, subframe=scene.frame_subframe)
        for frame in range(min(first_frames), last_frame + 1):
            scene.frame_set(frame)
            if frame % 10 == 0:
                yield Step("Simulating", 0.0)


def _find_unbaked_cache(scene: bpy.types.Scene) -> bpy.types.PointCache | None:
    world = scene.rigidbody_world
    needs_simulation = world and world.enabled and not world.point_cache.is_baked and not scene.library
    return world.point_cache if needs_simulation else None


def remove_settings_animation(cleanup: CleanupStack, scratch_scene: bpy.types.Scene) -> None:
    """Remove the F-curves that would override the settings of `scratch_scene`. Other F-curves stay."""
    if not (animation := scratch_scene.animation_data):
        return
    for action_user in get_action_users(animation):
        action_user.action = cleanup.register_temporary(action_user.action.copy())
    for curves in (
        *(
            curve_list
            for action_user in get_action_users(animation)
            for curve_list in get_fcurve_collections(action_user)
        ),
        animation.drivers,
    ):
        for curve in [curve for curve in curves if curve.data_path.startswith(_SETTING_PATH_PREFIXES)]:
            curves.remove(curve)


def list_dependent_driver_targets(datablock: bpy.types.ID) -> list[bpy.types.DriverTarget]:
    """Return all driver targets of the datablocks that refer to `datablock`, except those of scenes."""
    users = [user for user in bpy.data.user_map(subset=[datablock])[datablock] if user.id_type != "SCENE"]
    owners = (owner for user in users for owner in (user, getattr(user, "node_tree", None)))
    animations = filter(None, (getattr(owner, "animation_data", None) for owner in owners))
    variables = (
        variable
        for animation in animations
        for curve in animation.drivers
        for variable in curve.driver.variables
    )
    return [target for variable in variables for target in variable.targets]


def find_scene_driver_targets(scene: bpy.types.Scene) -> list[bpy.types.DriverTarget]:
    """Return the driver targets that read a time-dependent property of `scene`."""
    keyed_paths = (path for path in get_animated_paths(scene) if not path.startswith(_SETTING_PATH_PREFIXES))
    time_dependent_paths = ("frame_current", "frame_float", *keyed_paths)
    targets = list_dependent_driver_targets(scene)
    return [
        target
        for target in targets
        if target.id == scene and target.data_path.startswith(time_dependent_paths)
    ]
