"""The base class of operators that take a cubemap source."""

from pathlib import Path
from typing import Any

import bpy
from bpy.props import StringProperty

from ...addon.blender.compat import RELATIVE_PATH_OPTIONS
from ...addon.capture.probes import find_probe
from ...addon.convert.decoding import READABLE_EXTENSIONS
from ...addon.convert.reading import MAX_SCENE_FACE_SIZE, read_cubemap
from ...addon.jobs import Result
from ...addon.reflections.sources import Source
from ..base import Operator
from ..files import create_glob_property, get_default_filepath

SKIP_SAVE: dict[str, Any] = {"options": {"SKIP_SAVE"}}


class CubemapSourceOperator(Operator):
    """Subclasses implement `apply_source`. `invoke` opens the file browser unless a source is set."""

    filepath: StringProperty(
        name="File",
        description="A cubemap or panorama file, or a directory of six faces",
        subtype="FILE_PATH",
        options={"SKIP_SAVE", "HIDDEN", *RELATIVE_PATH_OPTIONS},
    )
    probe: StringProperty(
        name="Probe",
        description="A probe whose capture is used instead of a file",
        options={"SKIP_SAVE", "HIDDEN"},
    )
    filter_glob: create_glob_property(READABLE_EXTENSIONS)

    def apply_source(self, context: bpy.types.Context, source: "Source | None", name: str) -> None:
        raise NotImplementedError

    def run(self, context: bpy.types.Context) -> Result | None:
        if self.probe or not self.filepath:
            self.apply_source(context, find_probe(context.scene, self.probe) if self.probe else None, "")
            return None
        read_result = read_cubemap(
            path := Path(bpy.path.abspath(self.filepath)), max_size=MAX_SCENE_FACE_SIZE
        )
        self.apply_source(context, read_result.cube, path.stem)
        return read_result  # Its summary reports the detected layout and orientation.

    def invoke(self, context: bpy.types.Context, event: bpy.types.Event) -> set[str]:
        if self.filepath or self.probe:
            return self.execute(context)
        self.filepath = get_default_filepath()
        context.window_manager.fileselect_add(self)
        return {"RUNNING_MODAL"}
