"""Cached values for panels, such as "out of date", that are too expensive to compute on every redraw."""

import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Generic, TypeVar, cast

import bpy

from ..jobs import PAUSE, Job
from .handlers import Phase, subscribe_callback
from .modal_job import ModalJobRunner
from .registration import Registration

T = TypeVar("T")
_DEBOUNCE_SECONDS, _SLICE_SECONDS = 0.4, 0.008
_debounced_values: list["DebouncedValue"] = []
_job_guard = ExitStack()


class DebouncedValue(Generic[T]):
    """A value that is recomputed on request, after `_DEBOUNCE_SECONDS` without a scene edit.

    The window handles events between the steps of the job from `compute`, and any edit discards that job.
    """

    #: The address of the depsgraph that the unfinished jobs read.
    _depsgraph_address = 0

    def __init__(self, compute: Callable[[], Job[T]]) -> None:
        self._compute = compute
        self._value: T | None = None
        self._is_stale = True
        self._job: Job[T] | None = None
        self._is_advancing = False
        self._timer_callback = self.run_time_slice  # Blender compares timers by identity.
        _debounced_values.append(self)

    def get_value(self) -> T | None:
        """Return the cached value or None. If it is stale, schedule a refresh and a sidebar redraw."""
        if self._is_stale and not bpy.app.timers.is_registered(self._timer_callback):
            bpy.app.timers.register(self._timer_callback, first_interval=_DEBOUNCE_SECONDS)
        return self._value

    def wait_for_value(self) -> Job[T]:
        """Compute the value if it is stale, within the job of another one. They then share the work."""
        while self._is_stale:
            self._advance_job()
            yield PAUSE
        return cast(T, self._value)

    def invalidate(self, *, discard_value: bool = False) -> None:
        if self._is_advancing:  # The job's own evaluation is not an edit.
            return
        self._is_stale, self._job = True, None
        self._value = None if discard_value else self._value
        if bpy.app.timers.is_registered(self._timer_callback):
            bpy.app.timers.unregister(self._timer_callback)
        if not discard_value:
            redraw_sidebars()

    def run_time_slice(self) -> float | None:
        """Compute for about `_SLICE_SECONDS`. Return the delay until the next call, or None when done."""
        if ModalJobRunner.current or bpy.app.is_job_running("RENDER"):
            _discard_jobs()
            return _DEBOUNCE_SECONDS
        had_job, self._is_advancing = self._job is not None, self._job is None
        try:
            bpy.context.view_layer.update()  # Reports pending edits, before a job reads freed data.
        finally:
            self._is_advancing = False
        if had_job and not self._job:
            return None  # The redraw schedules the next refresh.
        if DebouncedValue._depsgraph_address != (address := bpy.context.view_layer.depsgraph.as_pointer()):
            DebouncedValue._depsgraph_address = address
            _discard_jobs()
        deadline = time.perf_counter() + _SLICE_SECONDS
        while self._is_stale:
            if time.perf_counter() > deadline:
                _update_job_guard()
                return 0.0
            self._advance_job()
        _update_job_guard()
        redraw_sidebars()
        return None

    @property
    def has_job(self) -> bool:
        return self._job is not None

    def discard_job(self) -> None:
        self._job = None

    def _advance_job(self) -> None:
        job, self._job, self._is_advancing = self._job, None, True  # A job that raises is discarded.
        try:
            next(job := job or self._compute())
            self._job = job
        except StopIteration as stop_iteration:
            self._value, self._is_stale = stop_iteration.value, False
        finally:
            self._is_advancing = False


def _discard_jobs(*_: object) -> None:
    for value in _debounced_values:
        value.discard_job()


def _update_job_guard() -> None:
    """While a job is suspended, close it before a load or an undo frees the data that it iterates."""
    _job_guard.close()
    if any(value.has_job for value in _debounced_values):
        for event in ("load_pre", "undo_pre", "redo_pre"):
            _job_guard.enter_context(subscribe_callback(event, _discard_jobs, Phase.OBSERVE))


def redraw_sidebars() -> None:
    for window in bpy.context.window_manager.windows:
        for area in window.screen.areas:
            for region in area.regions:
                if region.type == "UI" and area.type == "VIEW_3D":
                    region.tag_redraw()


def _invalidate_values(scene: bpy.types.Scene, depsgraph: bpy.types.Depsgraph | None = None) -> None:
    # A render calls this from its own thread, and `bpy.app.timers` is not thread-safe.
    if not bpy.app.background and (depsgraph is None or depsgraph.mode == "VIEWPORT"):
        for value in _debounced_values:
            value.invalidate()


def _discard_values(*_: object) -> None:
    for value in _debounced_values:
        value.invalidate(discard_value=True)


@contextmanager
def _cancel_timers_on_unregister() -> Iterator[None]:
    yield
    _discard_values()
    _job_guard.close()


REGISTRATION = Registration(
    handlers=[
        ("depsgraph_update_post", _invalidate_values),
        ("frame_change_post", _invalidate_values),
        ("load_post", _discard_values),
        ("undo_post", _invalidate_values),
        ("redo_post", _invalidate_values),
    ],
    contexts=[_cancel_timers_on_unregister],
)


def create_new_scene_handler(callback: Callable[[bpy.types.Scene], None]) -> Callable[..., None]:
    """Return a `frame_change_post` handler that calls `callback` once for each local scene.

    No other event is sent when a scene is copied.
    """
    visited_uids = set()

    def handle_frame_change(scene: bpy.types.Scene, depsgraph: bpy.types.Depsgraph) -> None:
        if depsgraph.mode == "VIEWPORT" and scene.session_uid not in visited_uids and not scene.library:
            visited_uids.add(scene.session_uid)
            callback(scene)

    return handle_frame_change
