"""Advance a job from a window timer, and run its renders in the background."""

import sys
import time
from typing import Any, ClassVar

import bpy

from ..errors import CubelightError
from ..jobs import BlenderTask, Job, Step, format_remaining_time
from .cleanup import CleanupStack
from .unkeyed_values import preserve_unkeyed_values

_RENDER_DELAY_TIMEOUT_SECONDS, _SWITCH_INTERVAL_SECONDS = 10, 2


class ModalJobRunner:
    #: The running job. There is at most one, because Blender runs one render at a time.
    current: ClassVar["ModalJobRunner | None"] = None

    def __init__(self, job: Job[Any]) -> None:
        if ModalJobRunner.current or any(map(bpy.app.is_job_running, ("RENDER", "OBJECT_BAKE"))):
            raise CubelightError("Wait for the running render or bake, or press Esc")
        self.step = Step("Starting", 0.0)
        self.is_stop_requested = False
        self.result: Any = None
        #: Reverts the caller's window state, such as its timer and status text, on `close`.
        self.cleanup = CleanupStack()
        self._job = job
        self._is_finished = False
        self._start_time = time.monotonic()
        self._task_cleanup = CleanupStack()
        ModalJobRunner.current = self

    @property
    def status(self) -> str:
        if self.is_stop_requested:
            return "Stopping"
        remaining = format_remaining_time(time.monotonic() - self._start_time, self.step.done)
        return f"{self.step.label}  {remaining}".strip()

    def stop(self, *_: object) -> None:
        """Cancel the job at its next step. Blender itself cancels a running render on Esc."""
        self.is_stop_requested |= not self._is_finished

    def advance_job(self) -> bool:
        """Run the next step if the previous task is complete. After a result of False, call `close`."""
        if self._is_task_running():
            return True
        self._task_cleanup.close()
        if self._is_finished:
            return False
        try:
            if not self.is_stop_requested:
                self.step = next(self._job)
                if self.step.task:
                    self._start_task(self.step.task)
                return True
        except StopIteration as stop_iteration:
            self.result = stop_iteration.value
        self._job.close()
        self._is_finished = True
        # After a frame range, Blender applies the animation once more before the next call.
        self._task_cleanup.enter_context(preserve_unkeyed_values())
        return True

    def close(self) -> None:
        ModalJobRunner.current = None
        with self.cleanup:
            self._task_cleanup.close()
            self._job.close()

    def close_when_idle(self) -> None:
        """Cancel the job, and close it as soon as no render or bake uses its scratch scene."""

        def try_close() -> float | None:
            if self._is_task_running():
                return 0.1
            self.close()
            return None

        self.stop()
        if try_close():
            bpy.app.timers.register(try_close, persistent=True)

    def _is_task_running(self) -> bool:
        return bool(self.step.task and bpy.app.is_job_running(self.step.task.kind))

    def _start_task(self, task: BlenderTask) -> None:
        # A bake's background job crashes unless the window shows its scene: see `lightmap/background.py`.
        if task.kind == "OBJECT_BAKE":
            task.invoke_operator("EXEC_DEFAULT")
            return
        self._task_cleanup.add_handler("render_cancel", self.stop)
        # A switch to the render thread during a panel's `draw` leaves all of Blender's data read-only.
        # File access would switch too, so no `poll` or `draw` has any during a job.
        self._task_cleanup.callback(sys.setswitchinterval, sys.getswitchinterval())
        sys.setswitchinterval(_SWITCH_INTERVAL_SECONDS)
        with CleanupStack() as cleanup:
            _delay_render_start(self._task_cleanup)
            # Only this preference keeps the operator from opening a window. It is restored on return.
            preferences = bpy.context.preferences
            cleanup.callback(setattr, preferences, "is_dirty", preferences.is_dirty)
            cleanup.override_attributes(preferences.view, render_display_type="NONE")
            if "CANCELLED" in task.invoke_operator("INVOKE_DEFAULT"):
                raise CubelightError(f"{task.kind} was canceled during step {self.step.label!r}")


def _delay_render_start(cleanup: CleanupStack) -> None:
    """Block the render thread for one iteration of the event loop.

    Blender 4's event loop frees the GPU context of a render whose scene no window shows. The render crashes
    if it already uses that context, and succeeds if the context was freed before it started.
    """
    deadline = time.monotonic() + _RENDER_DELAY_TIMEOUT_SECONDS

    def clear_deadline() -> None:
        nonlocal deadline
        deadline = 0

    def wait_for_deadline(*_: object) -> None:
        while time.monotonic() < deadline:
            time.sleep(0.002)

    # Timers run early in an iteration, so only a timer registered by another runs after a complete one.
    bpy.app.timers.register(lambda: bpy.app.timers.register(clear_deadline, first_interval=0.001))
    cleanup.add_handler("render_init", wait_for_deadline)
