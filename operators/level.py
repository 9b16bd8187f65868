"""Export a level."""

import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import bpy

from ..addon import jobs
from ..addon.blender.accessors import get_level_properties
from ..addon.blender.compat import RELATIVE_PATH_OPTIONS
from ..addon.blender.properties import add_operator_arguments
from ..addon.blender.registration import Registration
from ..addon.level.exporting import ExportResult, export_level, get_output_directory, resolve_directory
from ..addon.level.settings import ExportSettings, list_engine_settings
from .background_bake import get_bake_poll_error
from .base import RenderOperator


@dataclass(frozen=True)
class ExportReport:
    engine: str
    entry_path: Path
    finish_time: float
    warnings: list[str]


#: Each scene's last export, by its `session_uid`. Not in the scene, because undo does not revert the files.
EXPORT_REPORTS: dict[int, ExportReport] = {}


@add_operator_arguments(ExportSettings.get_specs())
class CUBELIGHT_OT_export_level(RenderOperator):
    """Bake and capture whatever is out of date, and write the lit level for a game engine"""

    bl_idname = "cubelight.export_level"
    bl_label = "Export Level"
    stop_message = "Stopped: no file was written. A finished bake or capture is kept"
    warnings_hint = "see Export > Export Results"

    directory: bpy.props.StringProperty(
        name="Directory",
        description="Output directory of the level. By default, the scene's",
        subtype="DIR_PATH",
        options={"SKIP_SAVE", *RELATIVE_PATH_OPTIONS},
    )
    use_file_browser: bpy.props.BoolProperty(options={"SKIP_SAVE", "HIDDEN"})
    #: Makes the file browser list only directories.
    filter_folder: bpy.props.BoolProperty(default=True, options={"SKIP_SAVE", "HIDDEN"})

    @classmethod
    def get_poll_error(cls, context: bpy.types.Context) -> str | None:
        return get_bake_poll_error(context)

    def invoke(self, context: bpy.types.Context, event: bpy.types.Event | None) -> set[str]:
        directory = get_output_directory(context.scene)
        if not self.use_file_browser and (self.directory or directory):
            return super().invoke(context, event)
        for name, value in self._get_settings(context).items():
            setattr(self, name, value)
        self.directory, self.use_file_browser = self.directory or str(directory or ""), True
        self._is_browsing = True
        context.window_manager.fileselect_add(self)
        return {"RUNNING_MODAL"}

    def draw(self, context: bpy.types.Context) -> None:
        self.layout.use_property_split = True
        for name in list_engine_settings(self.engine):
            self.layout.prop(self, name)

    def execute(self, context: bpy.types.Context) -> set[str]:
        if not getattr(self, "_is_browsing", False):
            return super().execute(context)
        # The file browser's operator cannot become modal, so another one runs the job.
        arguments = self._get_settings(context) | {"directory": self.directory, "device": self.device}
        bpy.ops.cubelight.export_level("INVOKE_DEFAULT", True, **arguments)
        return {"CANCELLED"}

    def cancel(self, context: bpy.types.Context) -> None:
        if not getattr(self, "_is_browsing", False):
            super().cancel(context)

    def create_job(self, context: bpy.types.Context) -> jobs.Job[ExportResult]:
        values = self.get_explicit_values(["directory", *ExportSettings.get_specs()])
        return _export_and_store_settings(
            context.scene,
            context.view_layer,
            self.directory,
            ExportSettings(**self._get_settings(context)),
            values,
        )

    def _get_settings(self, context: bpy.types.Context) -> dict[str, Any]:
        stored = ExportSettings.get_explicit_values(get_level_properties(context.scene))
        return stored | self.get_explicit_values(ExportSettings.get_specs())


def _export_and_store_settings(
    scene: bpy.types.Scene,
    view_layer: bpy.types.ViewLayer,
    directory: str,
    settings: ExportSettings,
    values: dict[str, Any],
) -> jobs.Job[ExportResult]:
    """After success, the sidebar shows `values`, and Preview in Browser finds the level."""
    result = yield from export_level(scene, view_layer, directory, settings)
    if (
        "directory" in values
        and (path := resolve_directory(values.pop("directory"))) != get_output_directory(scene)
        and path
    ):
        values["directory"] = directory if directory.startswith("//") else str(path)
    for name, value in values.items():
        setattr(get_level_properties(scene), name, value)
    EXPORT_REPORTS[scene.session_uid] = ExportReport(
        settings.engine, result.entry_path, time.time(), result.warnings
    )
    return result


REGISTRATION = Registration(classes=[CUBELIGHT_OT_export_level])
