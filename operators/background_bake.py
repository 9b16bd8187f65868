"""The base of operators that bake: invoked in a window, they run in a second Blender and block nothing."""

from collections.abc import Iterator
from contextlib import contextmanager

import bpy

from ..addon import jobs
from ..addon.blender.cleanup import CleanupStack
from ..addon.blender.debounce import redraw_sidebars
from ..addon.blender.modal_job import ModalJobRunner
from ..addon.blender.preconditions import get_object_mode_error
from ..addon.errors import CubelightError
from ..addon.lightmap.background_runner import BUSY_MESSAGE, BackgroundBake
from ..addon.render.devices import run_on_device
from .base import RenderOperator
from .progress import Progress, hide_progress, show_progress

_POLL_INTERVAL_SECONDS = 0.2


def get_bake_poll_error(context: bpy.types.Context) -> str | None:
    return BUSY_MESSAGE if BackgroundBake.current else get_object_mode_error(context)


def get_wait_reason() -> str | None:
    """Return why the result of a bake cannot be stored yet, or None if it can."""
    if bpy.context.mode != "OBJECT":
        return "Baked: return to Object Mode for the result"
    if ModalJobRunner.current or any(map(bpy.app.is_job_running, ("RENDER", "OBJECT_BAKE"))):
        return "Baked: waiting for the running job"
    operators = (
        operator for window in bpy.context.window_manager.windows for operator in window.modal_operators
    )
    # An operator such as Move holds pointers to datablocks, and its cancel would not be undone.
    if any(
        "UNDO" in operator.bl_options and not isinstance(operator, BakeOperator) for operator in operators
    ):
        return "Baked: waiting for the running tool"
    return None


class BakeOperator(RenderOperator):
    """Subclasses implement `create_job`, which `execute` runs, and `create_background_job` for `invoke`."""

    warnings_hint = "see Lighting > Lighting Results"

    def __init_subclass__(cls) -> None:
        cls.bl_options = {
            "UNDO"
        }  # Without modal priority, an Esc that cancels a tool leaves the bake running.

    def create_background_job(self, context: bpy.types.Context) -> jobs.Job[jobs.Result]:
        raise NotImplementedError

    def invoke(self, context: bpy.types.Context, event: bpy.types.Event | None) -> set[str]:
        try:
            self._bake = BackgroundBake(run_on_device(self.create_background_job(context), self.device))
        except CubelightError as error:
            return self._report_error(error)
        self._timer = context.window_manager.event_timer_add(_POLL_INTERVAL_SECONDS, window=context.window)
        context.window_manager.modal_handler_add(self)
        redraw_sidebars()
        return {"RUNNING_MODAL"}

    def modal(self, context: bpy.types.Context, event: bpy.types.Event) -> set[str]:
        if event.type == "ESC" and event.value == "PRESS":
            self._bake.stop()
        elif event.type != "TIMER":
            return {"PASS_THROUGH"}
        with CleanupStack() as cleanup:
            cleanup.callback(self.cancel, context)
            try:
                if self._bake.advance_job():
                    progress = Progress(self._bake.status, self._bake.step.done, "cubelight.cancel_bake")
                    show_progress(self._bake, progress)
                    cleanup.pop_all()
                    return {"PASS_THROUGH"}
            except CubelightError as error:
                return self._report_error(error)
        if not self._bake.result:
            self.report({"WARNING"}, "Stopped: nothing was changed")
            return {"CANCELLED"}
        return self._report_result(self._bake.result)

    def cancel(self, context: bpy.types.Context) -> None:
        """Blender also calls this when it loads another file, closes the window or quits."""
        self._bake.close()
        context.window_manager.event_timer_remove(self._timer)
        hide_progress(self._bake)


class CUBELIGHT_OT_cancel_bake(bpy.types.Operator):
    """Stop the running bake, and keep the earlier one"""

    bl_idname = "cubelight.cancel_bake"
    bl_label = "Cancel Bake"

    @classmethod
    def poll(cls, context: bpy.types.Context) -> bool:
        cls.poll_message_set("No bake is running")
        return BackgroundBake.current is not None

    def execute(self, context: bpy.types.Context) -> set[str]:
        if BackgroundBake.current:
            BackgroundBake.current.stop()
        return {"FINISHED"}


@contextmanager
def close_bake_on_unregister() -> Iterator[None]:
    yield
    if running_bake := BackgroundBake.current:
        running_bake.close()
        hide_progress(running_bake)
