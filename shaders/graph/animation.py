"""Read the F-curves of a datablock from legacy and layered actions."""

import bpy


def get_action_users(animation: bpy.types.AnimData) -> list[bpy.types.AnimData | bpy.types.NlaStrip]:
    """Return those of `animation` and its NLA strips that have an action."""
    strips = (strip for track in animation.nla_tracks for strip in track.strips)
    return [action_user for action_user in (animation, *strips) if action_user.action]


def get_fcurve_collections(
    action_user: bpy.types.AnimData | bpy.types.NlaStrip,
) -> list[bpy.types.bpy_prop_collection]:
    """Return the F-curve collections of the action of `action_user`, limited to its action slot."""
    if not (action := action_user.action):
        return []
    if not hasattr(action_user, "action_slot"):  # Before Blender 4.4.
        return [action.fcurves]
    bags = (bag for layer in action.layers for strip in layer.strips for bag in strip.channelbags)
    return [bag.fcurves for bag in bags if bag.slot == action_user.action_slot]


def get_animated_paths(datablock: bpy.types.ID) -> set[str]:
    """Return the data paths of `datablock` that have keyframes or a driver."""
    if not (animation := datablock.animation_data):
        return set()
    collections = [
        animation.drivers,
        *(
            curves
            for action_user in get_action_users(animation)
            for curves in get_fcurve_collections(action_user)
        ),
    ]
    return {curve.data_path for curves in collections for curve in curves}
