"""Live probes: capture again soon after the scene has changed.

The capture runs in a Blender subprocess, on a copy of the scene. An in-process capture would modify the
user's scene for seconds, and block edits, undo and saving meanwhile.
"""

import time
from collections.abc import Iterator
from contextlib import contextmanager

import bpy

from ..blender.debounce import redraw_sidebars
from ..blender.migrations import is_file_editable
from ..blender.modal_job import ModalJobRunner
from ..capture.probes import store_cubemap
from ..errors import CubelightError
from ..jobs import run
from ..scene.fingerprint import SCENE_FINGERPRINT
from .baking import find_stored_digest, scan_stale_probes
from .dynamic import assign_duplicate_groups, list_dynamic_probes
from .worker import CaptureWorker

_DEBOUNCE_SECONDS = 0.4
_POLL_SECONDS = 0.1


class LiveCaptureScheduler:
    """Call `poll_capture` until it returns False. In the GUI, a timer does so after each change."""

    def __init__(self) -> None:
        self.worker: CaptureWorker | None = None
        #: The error message of the last capture. It is not retried until the scene changes.
        self.error = ""
        #: The `time.monotonic()` of the last unprocessed scene change.
        self.changed_at: float | None = None
        self._pending_digests: dict[str, str] = {}

    def poll_capture(self, scene: bpy.types.Scene, view_layer: bpy.types.ViewLayer) -> bool:
        """Start, cancel or collect a capture. Return whether one is running."""
        try:
            if self.changed_at is not None:
                self._restart_if_stale(scene, view_layer)
            if self.worker and self.worker.is_done():
                self._store_results(scene, self.worker)
        except CubelightError as error:
            self.error = str(error)
        return self.worker is not None

    def cancel_capture(self) -> None:
        if self.worker:
            self.worker.close()
        self.worker, self.error, self._pending_digests = None, "", {}

    def _restart_if_stale(self, scene: bpy.types.Scene, view_layer: bpy.types.ViewLayer) -> None:
        probes = list_dynamic_probes(scene, "LIVE")
        assign_duplicate_groups(probes)
        view_layer.update()
        self.changed_at = None
        fingerprint_job = None if bpy.app.background else SCENE_FINGERPRINT.wait_for_value()
        # An unverifiable digest is never up to date, and would restart the capture forever.
        stale = {
            name: digest
            for name, digest in run(scan_stale_probes(view_layer.depsgraph, fingerprint_job, "LIVE")).items()
            if digest != find_stored_digest(scene.objects[name], scene.frame_current)
        }
        if stale != self._pending_digests:
            self.cancel_capture()
            self._pending_digests = stale
            if stale:
                self.worker = CaptureWorker(
                    scene, view_layer, [probe for probe in probes if probe.name in stale]
                )

    def _store_results(self, scene: bpy.types.Scene, worker: CaptureWorker) -> None:
        self.worker = None
        try:
            for name, cube, seconds in worker.read_results():
                store_cubemap(scene.objects[name], cube, seconds, self._pending_digests[name])
        finally:
            worker.close()
        self._pending_digests = {}


SCHEDULER = LiveCaptureScheduler()


def schedule_update(_scene: object = None, depsgraph: bpy.types.Depsgraph | None = None) -> None:
    """Record a possible scene change, and check for stale probes after `_DEBOUNCE_SECONDS`."""
    # Renders call this from their own thread, where timers must not be touched.
    if not bpy.app.background and (depsgraph is None or depsgraph.mode == "VIEWPORT"):
        SCHEDULER.changed_at = time.monotonic()
        if not bpy.app.timers.is_registered(_on_timer):
            bpy.app.timers.register(_on_timer, first_interval=_DEBOUNCE_SECONDS, persistent=True)


def on_load(*_: object) -> None:
    SCHEDULER.cancel_capture()
    schedule_update()


@contextmanager
def register_scheduler() -> Iterator[None]:
    schedule_update()
    yield
    if bpy.app.timers.is_registered(_on_timer):
        bpy.app.timers.unregister(_on_timer)
    SCHEDULER.cancel_capture()


def _on_timer() -> float | None:
    context = bpy.context
    if SCHEDULER.changed_at is not None and time.monotonic() - SCHEDULER.changed_at < _DEBOUNCE_SECONDS:
        return _POLL_SECONDS
    if not is_file_editable() or not (SCHEDULER.worker or list_dynamic_probes(context.scene, "LIVE")):
        return None
    if _should_defer_capture(context):
        return _DEBOUNCE_SECONDS
    if SCHEDULER.changed_at is not None and (delay := SCENE_FINGERPRINT.run_time_slice()) is not None:
        return delay
    previous_state = SCHEDULER.worker, SCHEDULER.error
    is_running = SCHEDULER.poll_capture(context.scene, context.view_layer)
    if previous_state != (SCHEDULER.worker, SCHEDULER.error):
        redraw_sidebars()
    return _POLL_SECONDS if is_running else None


def _should_defer_capture(context: bpy.types.Context) -> bool:
    """Edit Mode changes are not yet in `bpy.data`, and playback, renders and bakes are reading it."""
    is_playing = any(window.screen.is_animation_playing for window in context.window_manager.windows)
    is_rendering = ModalJobRunner.current or any(map(bpy.app.is_job_running, ("RENDER", "OBJECT_BAKE")))
    return bool(is_playing or is_rendering or context.mode.startswith(("EDIT", "SCULPT")))
