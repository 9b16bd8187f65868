"""Run a `SceneCommand` in a worker: open, protect the inputs, apply options, run, revert, save, commit."""

from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from pathlib import Path

import bpy

from ..batch.task import SceneResult, Task
from ..blender.cleanup import CleanupStack
from ..convert.face_sets import list_cubemap_files
from ..convert.sky import create_sky_world
from ..core.files import check_inputs_are_kept
from ..core.transaction import FileTransaction
from ..errors import CubelightError
from ..jobs import Job, Step
from ..reflections.skybox import find_cube_object
from ..render.devices import run_on_device
from ..scene.dependencies import collect_dependencies, list_unread_input_warnings
from ..scene.file_io import open_scene, save_scene
from .scene_command import SceneCommand, load_command


class SceneSession:
    """The open scene of one task, and the rules for what the task may change and write."""

    def __init__(
        self,
        command: SceneCommand,
        cleanup: CleanupStack,
        transaction: FileTransaction,
        protected: Iterable[Path],
    ) -> None:
        """`protected` are the inputs of the batch's other scenes. `cleanup` is closed before saving."""
        self.scene = open_scene(command.scene)
        self.view_layer = bpy.context.view_layer
        self.cleanup = cleanup
        #: Commits all outputs of the task, or none.
        self.transaction = transaction
        self.inputs = _collect_inputs(command.scene, command.sky)
        #: The options that the saved file does not keep.
        self.reverted_options: list[str] = []
        self.protected_paths = self.inputs | set(protected)
        self._is_imported = command.scene.suffix.lower() != ".blend"
        if command.save:
            check_inputs_are_kept(self.protected_paths - {command.scene}, [command.save])

    def declare_outputs(self, paths: Iterable[Path]) -> None:
        """Raise CubelightError if one of `paths` is an input. Call it before any long work."""
        check_inputs_are_kept(self.protected_paths, paths)

    def find_object(self, name: str) -> bpy.types.Object:
        """Find an object by its exact name, or else by a unique match in any letter case."""
        matches = [obj for obj in self.scene.objects if obj.name.casefold() == name.casefold()]
        if name not in self.scene.objects and len(matches) != 1:
            raise CubelightError(f"The scene has no object named '{name}'")
        return self.scene.objects.get(name) or matches[0]

    def override_properties(
        self, owner: bpy.types.bpy_struct, option: str = "", *, affects_result: bool = True, **values: object
    ) -> None:
        """Set properties of `owner` for this run, on behalf of `option` (default: each property's name).

        An option never replaces a value in the .blend: it is saved only if the file has no value.
        """
        for name, value in values.items():
            if not self._has_saved_value(owner, name):
                setattr(owner, name, value)
                continue
            previous = getattr(owner, name)
            self.cleanup.override_attributes(owner, **{name: value})
            if affects_result and getattr(owner, name) != previous:  # Compared as stored, in 32 bits.
                self.reverted_options.append(option or name)

    def _has_saved_value(self, owner: bpy.types.bpy_struct, name: str) -> bool:
        if self._is_imported or getattr(owner, name) is None:
            return False
        is_addon_property = type(owner).__module__.startswith(__name__.rpartition(".cli.")[0])
        return owner.is_property_set(name) or not is_addon_property


def run_task(task: Task) -> Job[SceneResult]:
    """Worker entry point: replace the open file by the task's scene, and run the task's command."""
    command = load_command(task.command).from_options(task.options)
    job = _run_command(command, task)
    return run_on_device(job, command.device) if command.RENDERS else job


def _run_command(command: SceneCommand, task: Task) -> Job[SceneResult]:
    with FileTransaction() as transaction:
        with CleanupStack() as cleanup:
            session = SceneSession(command, cleanup, transaction, task.protected_paths)
            _enter_object_mode(cleanup, restore=bool(command.save))
            if command.sky:
                _override_world(session, command.sky)
            result = yield from command.run(session)
        if command.save:
            transaction.add_commit_action(partial(save_scene, command.save))
            result.files.append(command.save)
            result.summary += f". Saved {command.save}"
            if session.reverted_options:
                result.warnings.append(_format_reverted_warning(command.save, session.reverted_options))
    result.inputs = session.inputs - set(result.files)
    result.warnings = list(dict.fromkeys([*result.warnings, *list_unread_input_warnings(command.scene)]))
    return result


def scan_inputs(task: Task) -> Job[SceneResult]:
    """Worker entry point: list the files that the task's scene reads, without running its command."""
    yield Step("Listing the inputs", 0.0)
    open_scene(task.options["scene"])
    return SceneResult("", inputs=_collect_inputs(task.options["scene"], task.options["sky"]))


def _collect_inputs(scene_path: Path, sky: Path | None) -> set[Path]:
    return collect_dependencies(scene_path, list_cubemap_files(sky) if sky else ())


def _enter_object_mode(cleanup: CleanupStack, *, restore: bool) -> None:
    def set_mode(mode: str) -> None:
        with suppress(RuntimeError):  # The active object may be hidden.
            bpy.ops.object.mode_set(mode=mode)

    active = bpy.context.view_layer.objects.active
    if active and active.mode != "OBJECT":
        if restore:
            cleanup.callback(set_mode, active.mode)
        set_mode("OBJECT")


def _override_world(session: SceneSession, sky: Path) -> None:
    previous_images = set(bpy.data.images)
    world = create_sky_world(sky)
    created = [world, *(set(bpy.data.images) - previous_images)]
    session.cleanup.callback(lambda: session.scene.world == world or bpy.data.batch_remove(created))
    session.override_properties(session.scene, "sky", world=world)
    if session.view_layer.world_override:
        session.override_properties(session.view_layer, "sky", world_override=None)
    if skybox := find_cube_object(session.scene):  # A fixed skybox is a mesh that would occlude `sky`.
        session.override_properties(skybox, "sky", hide_render=True)


def _format_reverted_warning(path: Path, options: list[str]) -> str:
    names = ", ".join(dict.fromkeys("--" + option.replace("_", "-") for option in options))
    return (
        f"{names} applied to this run only: {path.name} keeps its own values, "
        "so the stored result may count as out of date"
    )
