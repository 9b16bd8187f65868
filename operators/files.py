"""The base class and path validation for operators that open the file browser."""

import os
from collections.abc import Iterable
from pathlib import Path

import bpy
from bpy.props import StringProperty

from ..addon.blender.compat import RELATIVE_PATH_OPTIONS
from ..addon.core.files import check_inputs_are_kept
from ..addon.errors import CubelightError
from ..addon.scene.dependencies import collect_dependencies
from .base import JobOperator


def create_glob_property(extensions: tuple[str, ...]) -> object:
    return StringProperty(default=";".join("*" + extension for extension in extensions), options={"HIDDEN"})


def resolve_filepath(filepath: str, action: str) -> Path:
    if not filepath:
        raise CubelightError(f"Choose a file to {action}")
    return Path(bpy.path.abspath(filepath))


def get_default_filepath(filename: str = "") -> str:
    """Return `filename` beside the open file. A file browser with no `filepath` proposes that file's name."""
    return os.path.join(os.path.dirname(bpy.data.filepath), filename)  # noqa: PTH118, PTH120 (keeps a final /)


def check_dependencies_are_kept(outputs: Iterable[Path]) -> None:
    """Raise CubelightError if one of `outputs` is the open .blend file, or a file that it reads."""
    if existing := [*filter(os.path.exists, outputs)]:
        check_inputs_are_kept(collect_dependencies(Path(bpy.data.filepath or "untitled.blend")), existing)


class FileOperator(JobOperator):
    """When invoked, opens the file browser unless `filepath` is set, and then runs as a modal job."""

    filepath: StringProperty(
        name="File", subtype="FILE_PATH", options={"SKIP_SAVE", "HIDDEN", *RELATIVE_PATH_OPTIONS}
    )

    has_opened_browser = False

    def invoke(self, context: bpy.types.Context, event: bpy.types.Event | None) -> set[str]:
        if self.filepath:
            return super().invoke(context, event)
        self.has_opened_browser = True
        self.set_default_filepath(context)
        context.window_manager.fileselect_add(self)
        return {"RUNNING_MODAL"}

    def set_default_filepath(self, context: bpy.types.Context) -> None:
        """Set the initial `filepath` of the file browser."""
        self.filepath = get_default_filepath()

    def execute(self, context: bpy.types.Context) -> set[str]:
        return super().invoke(context, None) if self.has_opened_browser else super().execute(context)

    def cancel(self, context: bpy.types.Context) -> None:
        if hasattr(self, "_runner"):  # Closing the file browser cancels too, before there is a job.
            super().cancel(context)
