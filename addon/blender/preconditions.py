"""Preconditions on Blender's state. `get_*_error` returns a poll message, and `require_*` raises it."""

import bpy

from ..errors import CubelightError


def get_object_mode_error(context: bpy.types.Context) -> str | None:
    return None if context.mode == "OBJECT" else "Switch to Object Mode"


def require_object_mode() -> None:
    if error := get_object_mode_error(bpy.context):
        raise CubelightError(error)


def get_cycles_error() -> str | None:
    """Return a message if the Cycles add-on is disabled, in which case no `cycles` settings exist."""
    if "cycles" in bpy.types.Scene.bl_rna.properties:
        return None
    return "Cycles is disabled: enable it in Preferences > Add-ons"


def require_cycles() -> None:
    if error := get_cycles_error():
        raise CubelightError(error)
