"""Blur baked frames when roughness first needs them. In a window this is a job, as it can take minutes."""

from collections.abc import Iterator
from contextlib import contextmanager

import bpy

from ..blender.handlers import is_blender_busy
from ..blender.modal_job import ModalJobRunner
from ..jobs import Job, Result, scale_progress
from . import chrome_groups
from .lookups import add_blurred_levels, compute_blurred_levels, find_unblurred_atlas, resolve_lookup

_DEBOUNCE_SECONDS = 0.5
#: The `session_uid` of each lookup whose job was stopped. Only the panel's button starts it again.
_stopped_uids: set[int] = set()


def needs_blurred_frames(group: bpy.types.NodeTree) -> bool:
    """Return whether the chrome `group` is rough, and has baked frames without blurred levels."""
    return _has_unblurred_frames(resolve_lookup(group)) and chrome_groups.is_rough(group)


def blur_frames() -> Job[Result]:
    """Blur the baked frames of all rough chrome."""
    lookups = _collect_pending_lookups()
    _stopped_uids.update(lookup.session_uid for lookup in lookups)
    for index, lookup in enumerate(lookups):
        yield from scale_progress(
            compute_blurred_levels(lookup), index / len(lookups), (index + 1) / len(lookups)
        )
        _stopped_uids.discard(lookup.session_uid)
    return Result("The baked frames are blurred" if lookups else "No baked frame needs blurring")


def request_blurred_levels(lookup: bpy.types.NodeTree) -> None:
    """Add the blurred levels to `lookup`: at once or, for baked frames in a window, when the edits pause."""
    if bpy.app.background or not _has_unblurred_frames(lookup):
        add_blurred_levels(lookup)
    elif lookup.session_uid not in _stopped_uids:
        _cancel_timer()
        bpy.app.timers.register(_start_job, first_interval=_DEBOUNCE_SECONDS)


@contextmanager
def cancel_timer_on_unregister() -> Iterator[None]:
    yield
    _cancel_timer()


def _has_unblurred_frames(lookup: bpy.types.NodeTree) -> bool:
    return (atlas := find_unblurred_atlas(lookup)) is not None and atlas.source == "SEQUENCE"


def _collect_pending_lookups() -> list[bpy.types.NodeTree]:
    return list(dict.fromkeys(map(resolve_lookup, filter(needs_blurred_frames, chrome_groups.get_groups()))))


def _start_job() -> float | None:
    if ModalJobRunner.current or is_blender_busy():
        return _DEBOUNCE_SECONDS
    if _collect_pending_lookups():
        with bpy.context.temp_override(window=bpy.context.window_manager.windows[0]):
            bpy.ops.cubelight.blur_frames("INVOKE_DEFAULT", True)
    return None


def _cancel_timer() -> None:
    if bpy.app.timers.is_registered(_start_job):
        bpy.app.timers.unregister(_start_job)
