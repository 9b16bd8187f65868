"""Operator base classes: poll messages, error reports, and modal execution of jobs."""

import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import bpy

from ..addon import jobs
from ..addon.blender.migrations import get_file_error, require_supported_file
from ..addon.blender.modal_job import ModalJobRunner
from ..addon.blender.properties import create_property
from ..addon.blender.registration import Registration
from ..addon.core.parameters import ParameterSpecs
from ..addon.core.preferences import DEVICE_SPEC
from ..addon.errors import CubelightError
from ..addon.render.devices import run_on_device
from .progress import Progress, hide_progress, show_progress
from .viewport import enable_material_preview, has_material_preview

# Navigation is allowed during a job. Edits are blocked, because the job has temporarily modified the scene.
_NAVIGATION_EVENTS = ("MIDDLEMOUSE", "MOUSEMOVE", "NDOF", "TIMER", "WINDOW_DEACTIVATE")
_SCROLL_EVENTS = ("WHEEL", "TRACKPAD")


class Operator(bpy.types.Operator):
    """Subclasses implement `run`, and optionally `get_poll_error`. Their docstring is the tooltip."""

    bl_options = {"REGISTER", "UNDO"}
    #: Whether the result is invisible in Solid shading. If so, invoking switches to Material Preview.
    needs_material_preview = False
    #: Where the user finds all warnings. A click on the status bar's report opens the Info editor.
    warnings_hint = "click here to list them"

    @classmethod
    def get_poll_error(cls, context: bpy.types.Context) -> str | None:
        """Return why the operator cannot run in `context`, or None if it can."""
        return None

    def run(self, context: bpy.types.Context) -> jobs.Result | None:
        raise NotImplementedError

    def get_explicit_values(self, names: Iterable[str]) -> dict[str, Any]:
        """Return the values of those properties in `names` that the caller set."""
        return {name: getattr(self, name) for name in names if self.properties.is_property_set(name)}

    def copy_socket_values(self, sockets: Mapping[str, bpy.types.NodeSocket], specs: ParameterSpecs) -> None:
        """Set the arguments of `specs` from `sockets`, so that Adjust Last Operation shows actual values."""
        for name, spec in specs.items():
            if socket := sockets.get(spec.label):  # A linked node group can be of an older release.
                value = socket.default_value
                setattr(self, name, value[: len(spec.default)] if isinstance(spec.default, tuple) else value)

    def draw_arguments(self, names: Iterable[str]) -> None:
        self.layout.use_property_split, self.layout.use_property_decorate = True, False
        for name in names:
            self.layout.prop(self, name)

    @classmethod
    def poll(cls, context: bpy.types.Context) -> bool:
        if reason := get_file_error() or cls.get_poll_error(context):
            cls.poll_message_set(reason)
        return not reason

    def execute(self, context: bpy.types.Context) -> set[str]:
        try:
            # Not in `poll`: a button that is disabled under the pointer would stay so after the job.
            if ModalJobRunner.current:
                raise CubelightError("Wait for the running job, or press Esc")
            require_supported_file()
            return self._report_result(self.run(context))
        except CubelightError as error:
            return self._report_error(error)

    def _report_result(self, result: jobs.Result | None) -> set[str]:
        warnings = list(result.warnings) if result else []
        if self.needs_material_preview and self.options.is_invoke:
            enable_material_preview(bpy.context)
            if not has_material_preview(bpy.context.scene):
                warnings.append("Workbench draws no materials: choose a View Mode to see the result")
        if result:
            self.report({"INFO"}, result.summary)
        for warning in warnings:
            self.report({"WARNING"}, warning)
        if len(warnings) > 1 and self.options.is_invoke:  # The status bar shows only the last report.
            self.report({"WARNING"}, f"Finished with {len(warnings)} warnings: {self.warnings_hint}")
        return {"FINISHED"}

    def _report_error(self, error: CubelightError) -> set[str]:
        self.report({"ERROR"}, str(error))
        return {"CANCELLED"}


class JobOperator(Operator):
    """Subclasses implement `create_job`. `invoke` runs it modally, with progress; `execute` blocks."""

    bl_options = {"UNDO"}
    stop_message = "Stopped: nothing was changed"

    def __init_subclass__(cls) -> None:
        # Otherwise a render's modal handler consumes an Esc that arrives too late to cancel that render.
        cls.bl_options = cls.bl_options | {"MODAL_PRIORITY"}

    def create_job(self, context: bpy.types.Context) -> jobs.Job[jobs.Result | None]:
        """Return the job to run. `context` is valid only during this call, not in later steps."""
        raise NotImplementedError

    def prepare_job(self, context: bpy.types.Context) -> jobs.Job[jobs.Result | None]:
        return self.create_job(context)

    def run(self, context: bpy.types.Context) -> jobs.Result | None:
        return jobs.run(self.prepare_job(context))

    def invoke(self, context: bpy.types.Context, event: bpy.types.Event | None) -> set[str]:
        try:
            self._runner = ModalJobRunner(self.prepare_job(context))
        except CubelightError as error:
            return self._report_error(error)
        window_manager = context.window_manager
        self._runner.cleanup.callback(
            window_manager.event_timer_remove, window_manager.event_timer_add(0.02, window=context.window)
        )
        self._runner.cleanup.callback(hide_progress, self._runner)
        self._last_draw_time = 0.0
        window_manager.modal_handler_add(self)
        for other_window in [window for window in window_manager.windows if window != context.window]:
            with context.temp_override(window=other_window):
                bpy.ops.cubelight.wait_for_job("INVOKE_DEFAULT")
        return {"RUNNING_MODAL"}

    def modal(self, context: bpy.types.Context, event: bpy.types.Event) -> set[str]:
        if event.type != "TIMER":
            return _filter_event(event, self._runner)
        is_running = False
        try:
            is_running = self._runner.advance_job()
        except CubelightError as error:
            return self._report_error(error)
        finally:
            if not is_running:
                self.cancel(context)
        if is_running:
            if time.monotonic() - self._last_draw_time > 0.2:
                self._last_draw_time = time.monotonic()
                step = self._runner.step
                # In a window, Python receives no progress from within a render.
                fraction = step.done if step.task_fraction < 1 else None
                show_progress(self._runner, Progress(self._runner.status, fraction))
            return {"PASS_THROUGH"}
        if self._runner.is_stop_requested:
            self.report({"WARNING"}, self.stop_message)
            return {"CANCELLED"}
        return self._report_result(self._runner.result)

    def cancel(self, context: bpy.types.Context) -> None:
        self._runner.close()


class RenderOperator(JobOperator):
    """A job that renders or bakes, and so has the argument `device`."""

    device: create_property(DEVICE_SPEC, options={"SKIP_SAVE", "HIDDEN"})

    def prepare_job(self, context: bpy.types.Context) -> jobs.Job[jobs.Result | None]:
        return run_on_device(self.create_job(context), self.device)


class CUBELIGHT_OT_wait_for_job(bpy.types.Operator):
    """Block edits in this window while a job runs in another"""

    bl_idname = "cubelight.wait_for_job"
    bl_label = "Wait for Job"
    bl_options = {"INTERNAL"}

    def invoke(self, context: bpy.types.Context, event: bpy.types.Event) -> set[str]:
        context.window_manager.modal_handler_add(self)
        return {"RUNNING_MODAL"}

    def modal(self, context: bpy.types.Context, event: bpy.types.Event) -> set[str]:
        return (
            _filter_event(event, ModalJobRunner.current)
            if ModalJobRunner.current
            else {"CANCELLED", "PASS_THROUGH"}
        )


def _filter_event(event: bpy.types.Event, runner: ModalJobRunner) -> set[str]:
    if event.type == "ESC":
        runner.stop()
    # With Ctrl the wheel changes a field, and with Alt the frame.
    is_scroll = event.type.startswith(_SCROLL_EVENTS) and not (event.ctrl or event.alt)
    return {"PASS_THROUGH"} if is_scroll or event.type.startswith(_NAVIGATION_EVENTS) else {"RUNNING_MODAL"}


@contextmanager
def _close_job_on_unregister() -> Iterator[None]:
    yield
    if ModalJobRunner.current:
        ModalJobRunner.current.close_when_idle()


REGISTRATION = Registration(classes=[CUBELIGHT_OT_wait_for_job], contexts=[_close_job_on_unregister])
