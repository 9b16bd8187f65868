"""Preserve edits of animated properties that have no keyframe yet, such as a pose in progress.

Blender overwrites them whenever it applies the animation: after a render, and on any frame change.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import bpy

from ...shaders.graph.animation import get_action_users, get_fcurve_collections

_CUSTOM_PROPERTY_PATH = re.compile(r'(.*)\["((?:[^"\\]|\\.)*)"\]', re.DOTALL)


@contextmanager
def preserve_unkeyed_values() -> Iterator[None]:
    """On exit, restore each keyframed property of the file that has changed since entry."""
    values = {(owner, path): _read_value(owner, path) for owner, path in _iterate_keyed_paths()}
    try:
        yield
    finally:
        for (owner, path), value in values.items():
            # The property can have been removed, or be read-only.
            with suppress(ReferenceError, ValueError, AttributeError):
                if value is not None and _read_value(owner, path) != value:
                    _write_value(owner, path, value)


def _iterate_keyed_paths() -> Iterator[tuple[bpy.types.ID, str]]:
    if not bpy.data.actions:
        return
    users = set().union(*bpy.data.user_map(subset=bpy.data.actions).values())
    for owner in users | {user.node_tree for user in users if getattr(user, "node_tree", None)}:
        if (animation := getattr(owner, "animation_data", None)) and not owner.library:
            curves = (
                curve
                for action_user in get_action_users(animation)
                for curve_list in get_fcurve_collections(action_user)
                for curve in curve_list
            )
            yield from ((owner, path) for path in {curve.data_path for curve in curves})


def _read_value(owner: bpy.types.ID, path: str) -> object:
    """Return a copy of the value, or None if `path` is invalid."""
    try:
        value = owner.path_resolve(path)
    except ValueError:
        return None
    return value[:] if hasattr(value, "__len__") and not isinstance(value, set) else value


def _write_value(owner: bpy.types.ID, path: str, value: object) -> None:
    if match := _CUSTOM_PROPERTY_PATH.fullmatch(path):
        struct = owner.path_resolve(match[1]) if match[1] else owner
        name = bpy.utils.unescape_identifier(match[2])
        if isinstance(value, tuple | list):
            struct[name][:] = value
        else:
            struct[name] = value
        owner.update_tag()
    else:
        struct_path, _, name = path.rpartition(".")
        setattr(owner.path_resolve(struct_path) if struct_path else owner, name, value)
