"""Export Level: update the bake and the captures, write the neutral files, and add those of an engine."""

from collections.abc import Collection
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path

import bpy

from ..blender.accessors import get_level_properties
from ..blender.cleanup import CleanupStack
from ..blender.migrations import require_supported_file
from ..blender.preconditions import require_cycles, require_object_mode
from ..core.files import stage_directory
from ..core.formatting import format_count
from ..core.transaction import FileTransaction
from ..errors import CubelightError
from ..jobs import Job, Result, Step, scale_progress
from ..scene.dependencies import collect_dependencies, deduplicate_warnings, list_missing_file_warnings
from .captures import update_captures
from .description import Level
from .engines import WriteContext, load_writer
from .gathering import MODEL_FILE, write_neutral_files
from .output import OutputDirectory
from .preparation import generate_lightmap_uvs, update_bake
from .settings import DESCRIPTION_FILE, ENGINE_CHOICES, ExportSettings


@dataclass(kw_only=True)
class ExportResult(Result):
    level: Level
    #: The file that the user opens or runs.
    entry_path: Path


def resolve_directory(directory: str) -> Path | None:
    """Return the path for Blender's `directory`, or None if it is empty or relative to an unsaved file."""
    if not directory or (directory.startswith("//") and not bpy.data.filepath):
        return None
    return Path(bpy.path.abspath(directory)).expanduser().absolute()


def get_output_directory(scene: bpy.types.Scene) -> Path | None:
    return resolve_directory(get_level_properties(scene).directory)


def export_level(
    scene: bpy.types.Scene,
    view_layer: bpy.types.ViewLayer,
    directory: Path | str | None = None,
    settings: ExportSettings | None = None,
    *,
    name: str | None = None,
    transaction: FileTransaction | None = None,
    protected_paths: Collection[Path] | None = None,
) -> Job[ExportResult]:
    """Write all files to `directory`, or none. It and `settings` default to the scene's.

    The scene keeps a new bake and new captures. The files are committed with `transaction`, if it is given.
    `protected_paths` are never replaced, and default to the files that the open file reads.
    """
    require_supported_file()
    require_object_mode()
    require_cycles()
    settings = settings or ExportSettings.from_properties(get_level_properties(scene))
    if not (path := resolve_directory(str(directory or get_level_properties(scene).directory))):
        raise CubelightError("Save the file first, or set Directory to an absolute path")
    blend_path, writer = Path(bpy.data.filepath or "untitled.blend"), load_writer(settings.engine)
    output = OutputDirectory(
        path, writer, collect_dependencies(blend_path) if protected_paths is None else protected_paths
    )
    output.check_files({DESCRIPTION_FILE, MODEL_FILE, writer.entry_file})
    with (
        nullcontext(transaction) if transaction else FileTransaction() as active_transaction,
        stage_directory(path, active_transaction) as staging_directory,
    ):
        files_start = 0.8
        with CleanupStack() as cleanup:
            if settings.engine == "unreal" and settings.unreal_bake:
                # A capture after the temporary UVs would be out of date without them.
                captures, probe_warnings = yield from scale_progress(
                    update_captures(scene, view_layer, lighting="engine"), 0, 0.3
                )
                metadata, warnings = yield from scale_progress(
                    generate_lightmap_uvs(cleanup, scene, view_layer), 0.3, files_start
                )
            else:
                bake = yield from scale_progress(update_bake(scene, view_layer), 0, 0.7)
                metadata, warnings = bake.metadata, bake.warnings
                # A reused bake took no time, so its share would make the remaining time far too short.
                captures_start, files_start = (0.7, files_start) if bake.is_traced else (0.0, 0.4)
                captures, probe_warnings = yield from scale_progress(
                    update_captures(scene, view_layer, lighting="baked" if metadata.sizes else "live"),
                    captures_start,
                    files_start,
                )
            job = write_neutral_files(
                scene, view_layer, metadata, captures, settings, name or blend_path.stem, staging_directory
            )
            level, level_warnings = yield from scale_progress(job, files_start, 0.95)
        label = "any engine" if settings.engine == "neutral" else ENGINE_CHOICES[settings.engine][0]
        yield Step(f"Writing the files for {label}", 0.95)
        engine_warnings = writer.write(level, WriteContext(staging_directory, path, settings))
        files, file_warnings = output.finish_staging(staging_directory, active_transaction)
    warnings += [
        *probe_warnings,
        *list_missing_file_warnings(),
        *level_warnings,
        *engine_warnings,
        *file_warnings,
    ]
    mesh_count = sum(node.kind == "MESH" and node.back_of is None for node in level.nodes)
    return ExportResult(
        f"Exported {format_count(mesh_count, 'mesh')} for {label}: {path / writer.entry_file}",
        files,
        deduplicate_warnings(warnings),
        level=level,
        entry_path=path / writer.entry_file,
    )
