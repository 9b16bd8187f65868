"""Bake a copy of the file in a second Blender, and store the result in the file as it is by then.

Undo frees every datablock, so none is held between two steps: they are found again by their `session_uid`.
"""

import json
from collections.abc import Callable, Collection, Iterable
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, TypeVar

import bpy
import numpy as np

from ..blender.accessors import get_bake_properties
from ..blender.cleanup import CleanupStack
from ..blender.handlers import suspend_handlers
from ..blender.migrations import require_supported_file
from ..blender.modal_job import ModalJobRunner
from ..blender.process import BlenderProcess
from ..errors import CubelightError
from ..jobs import Job, Result, Step, get_blender_error_message
from ..light_volume.storage import store_probe_grids
from ..render.devices import get_device_request
from ..scene.python_drivers import read_driver_values
from ..uv.change_log import UvChangeLog
from ..uv.transfer import apply_uv_changes
from .bake import UNSAVED_WARNING, bake, override_views_for_bake, require_bakeable_scene
from .metadata import BakeMetadata, load_metadata, store_atlases, store_metadata
from .output import Destination, copy_files, get_destination
from .settings import OutputSettings, View
from .sources import UNBAKED_FACE_COUNT, write_tags
from .volume_bake import bake_light_volumes, check_volume_destination
from .worker import OUTPUT_DIRECTORY, RESULT_FILE, SCENE_FILE, STEPS_FILE, BakeRequest, read_probe_grids

ID = TypeVar("ID", bound=bpy.types.ID)

_LOG_FILE = "log.txt"
_RENAMED_WARNING = "The file got a new path during the bake, so no files were written: press Write Files"


def update_stored_bake(
    scene: bpy.types.Scene, view_layer: bpy.types.ViewLayer, *, volumes_only: bool = False
) -> Job[Result]:
    """Bake as a part of another job, and write no files. A modal job stays responsive through the child."""
    if ModalJobRunner.current:
        return (
            yield from bake_in_background(scene, view_layer, volumes_only=volumes_only, writes_files=False)
        )
    if volumes_only:
        return (yield from bake_light_volumes(scene, view_layer, writes_files=False))
    return (yield from bake(scene, view_layer, writes_files=False))


def bake_in_background(
    scene: bpy.types.Scene,
    view_layer: bpy.types.ViewLayer,
    *,
    view: View | None = None,
    objects: Collection[bpy.types.Object] | None = None,
    volumes_only: bool = False,
    writes_files: bool = True,
    get_wait_reason: Callable[[], str | None] = lambda: None,
) -> Job[Result]:
    """As `bake` or `bake_light_volumes`, with the scene's settings. No step waits for the child.

    The first step copies the file. The last alone changes it, once `get_wait_reason` returns None.
    """
    require_supported_file()
    require_bakeable_scene(scene)
    output = OutputSettings.from_properties(get_bake_properties(scene))
    destination = get_destination(scene) if writes_files else None
    if destination:
        destination.check_outputs(output, load_metadata(scene))
        if volumes_only:
            check_volume_destination(scene, destination)
    scene_uid, view_layer_name, blend_path = scene.session_uid, view_layer.name, bpy.data.filepath
    mesh_names, object_names = _get_names_by_uid(bpy.data.meshes), _get_names_by_uid(bpy.data.objects)
    with CleanupStack() as cleanup:
        process = BlenderProcess("addon.lightmap.worker", log_name=_LOG_FILE)
        cleanup.callback(process.stop, timeout=0)  # It writes only to its temporary directory.
        request = BakeRequest(
            scene.name,
            view_layer_name,
            None if objects is None else [obj.name_full for obj in objects],
            volumes_only,
            destination.stem if destination else None,
            _save_copy(scene, process.directory),
            read_driver_values(),
            asdict(get_device_request()),
        )
        del scene, view_layer, objects
        document = yield from _run_request(process, request)
        while reason := get_wait_reason():
            yield Step(reason, 1.0)

        if not (scene := next((scene for scene in bpy.data.scenes if scene.session_uid == scene_uid), None)):
            raise CubelightError(f"The scene {request.scene} was deleted during its bake")
        require_supported_file()
        # After Save As, the files at `destination` belong to the other .blend.
        if is_renamed := bool(destination and blend_path not in ("", bpy.data.filepath)):
            destination = None
        view, metadata = view or get_bake_properties(scene).view, BakeMetadata.from_json(document["metadata"])
        summary = document["summary"].replace(
            f" in {process.directory / OUTPUT_DIRECTORY}",
            f" in {destination.directory}" if destination else "",
        )
        result = Result(summary, warnings=document["warnings"], device=document["device"])
        if writes_files and not destination:
            result.warnings.append(_RENAMED_WARNING if is_renamed else UNSAVED_WARNING)
        objects_by_name = _find_by_names(bpy.data.objects, object_names)
        with CleanupStack() as rollback:
            override_views_for_bake(cleanup, rollback, scene)
            change_log = UvChangeLog()
            meshes_by_name = _find_by_names(bpy.data.meshes, mesh_names)
            edited_objects = apply_uv_changes(rollback, process.directory, meshes_by_name, objects_by_name)
            _publish_files(scene, metadata, process.directory / OUTPUT_DIRECTORY, destination, output, result)
            store_atlases(scene, process.directory, metadata)
            store_probe_grids(scene, read_probe_grids(process.directory, document["probe_layouts"]))
            rollback.pop_all()
        change_log.commit()
        store_metadata(scene, metadata)
        tags = {
            objects_by_name[name]: tag for name, tag in document["tags"].items() if name in objects_by_name
        }
        for obj in edited_objects & tags.keys():
            tags[obj]["face_count"] = UNBAKED_FACE_COUNT
        write_tags(scene, tags)
    if view != "lit":
        view_layer = scene.view_layers.get(view_layer_name, scene.view_layers[0])
        with bpy.context.temp_override(scene=scene, view_layer=view_layer):
            get_bake_properties(scene).view = view
    return result


def _save_copy(scene: bpy.types.Scene, directory: Path) -> dict[str, str]:
    """Save the file in `directory`, and beside it the images that a save omits. Return their files."""
    filenames = {}
    try:
        for index, image in enumerate(bpy.data.images):
            if image.is_dirty and image.users and image.type in ("IMAGE", "UV_TEST") and not image.library:
                pixels = np.empty((*image.size[:][::-1], image.channels), np.float32)
                image.pixels.foreach_get(pixels.ravel())
                filenames[image.name] = f"image_{index}.npy"
                np.save(directory / filenames[image.name], pixels)
        with suspend_handlers(), CleanupStack() as cleanup:
            if not scene.users:  # A save omits it otherwise. `Scene.copy` returns such a scene.
                cleanup.override_attributes(scene, use_fake_user=True)
            bpy.ops.wm.save_as_mainfile(filepath=str(directory / SCENE_FILE), copy=True, compress=False)
    except (OSError, RuntimeError) as error:
        reason = get_blender_error_message(error) if isinstance(error, RuntimeError) else error
        raise CubelightError(f"Cannot copy the file to {directory} for the bake: {reason}") from error
    return filenames


def _run_request(process: BlenderProcess, request: BakeRequest) -> Job[dict[str, Any]]:
    step = Step("Starting", 0.0)
    with (process.directory / STEPS_FILE).open("w+", encoding="utf-8") as steps:
        process.send(request.format_json())
        while process.poll() is None:
            if (lines := steps.readlines()) and lines[-1].startswith("[") and lines[-1].endswith("\n"):
                step = Step(*json.loads(lines[-1]))
            yield step
    if process.poll():
        log = (process.directory / _LOG_FILE).read_text(encoding="utf-8", errors="replace")
        raise CubelightError(f"The bake failed: {process.format_crash_message()}\n{log[-600:]}")
    document: dict[str, Any] = json.loads((process.directory / RESULT_FILE).read_text(encoding="utf-8"))
    if "error" in document:
        raise CubelightError(document["error"])
    return document


def _publish_files(
    scene: bpy.types.Scene,
    metadata: BakeMetadata,
    source_directory: Path,
    destination: Destination | None,
    output: OutputSettings,
    result: Result,
) -> None:
    """Copy the child's files to `destination`, and list them in `metadata` and `result`."""
    previous = load_metadata(scene)
    metadata.files, metadata.blend_path = (previous.files, previous.blend_path) if previous else ({}, "")
    warnings = []
    if destination:
        try:
            copied = copy_files(source_directory, metadata, destination, output)
            result.files, warnings = copied.files, copied.warnings
        except CubelightError as error:  # The bake took long, so it is kept.
            warnings = [f"{error}. The lightmaps are only inside the file: press Write Files"]
    result.warnings += warnings
    if metadata.report:
        metadata.report = replace(
            metadata.report, warnings=list(dict.fromkeys(metadata.report.warnings + warnings))
        )


def _get_names_by_uid(datablocks: Iterable[bpy.types.ID]) -> dict[int, str]:
    return {datablock.session_uid: datablock.name_full for datablock in datablocks}


def _find_by_names(datablocks: Iterable[ID], names: dict[int, str]) -> dict[str, ID]:
    """Return `datablocks` by the `names` that they had when the file was copied."""
    return {
        names[datablock.session_uid]: datablock for datablock in datablocks if datablock.session_uid in names
    }
