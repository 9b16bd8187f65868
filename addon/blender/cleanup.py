"""An ExitStack that reverts temporary changes on success, exception or cancellation."""

import tempfile
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import TypeVar

import bpy

ID = TypeVar("ID", bound=bpy.types.ID)


class CleanupStack(ExitStack):
    def override_attributes(self, owner: object, **values: object) -> None:
        """Set the `values` that differ on `owner`, and restore the previous values on exit."""
        for name, value in values.items():
            previous = getattr(owner, name)
            if isinstance(previous, bpy.types.bpy_prop_array):
                previous = previous[:]
            elif type(previous).__module__ in ("mathutils", "builtins") and hasattr(previous, "copy"):
                previous = previous.copy()
            if previous != value:
                setattr(owner, name, value)
                self.callback(setattr, owner, name, previous)

    def register_temporary(self, datablock: ID) -> ID:
        """Remove `datablock` on exit, and return it."""
        self.callback(_remove_datablock, datablock)
        return datablock

    def add_handler(self, event: str, callback: Callable[..., object]) -> None:
        """Append `callback` to `bpy.app.handlers.<event>` until exit, or until a file is loaded."""
        handlers = getattr(bpy.app.handlers, event)
        handlers.append(callback)
        self.callback(lambda: callback in handlers and handlers.remove(callback))

    def create_temp_directory(self) -> Path:
        """Return an empty directory that is deleted on exit."""
        return Path(self.enter_context(tempfile.TemporaryDirectory(prefix="cubelight-")))


def _remove_datablock(datablock: bpy.types.ID) -> None:
    with suppress(ReferenceError):  # It may have been removed with its owner.
        if isinstance(datablock, bpy.types.Scene):
            bpy.data.scenes.remove(datablock)  # `batch_remove` would not free the scene's render engine.
        else:
            datablock.name  # noqa: B018 (raises ReferenceError if it was removed)
            bpy.data.batch_remove([datablock])
