"""The dispatcher: one Blender handler per event, which calls the subscribed callbacks in phase order."""

import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from enum import IntEnum, auto

import bpy

Callback = Callable[..., None]


class Phase(IntEnum):
    """When a callback runs within one event. Callbacks of one phase run in registration order."""

    #: Convert data of older releases. This can remove datablocks, so nothing reads the depsgraph earlier.
    MIGRATE = auto()
    #: Record what changed, for a later phase. Writes no Blender data.
    TRACK = auto()
    #: Edit objects, slots and scenes.
    REPAIR_OBJECTS = auto()
    #: Edit node trees, in layer order.
    REFRESH_MATERIALS = auto()
    #: Invalidate caches and schedule work, now that the data is final.
    OBSERVE = auto()


_EDIT_PHASES = (Phase.REPAIR_OBJECTS, Phase.REFRESH_MATERIALS)

#: The editing phases are skipped while one of these returns False. Add one with `register_list_entry`.
EDIT_CONDITIONS: list[Callable[[], bool]] = []


@dataclass
class _State:
    subscriptions: dict[str, list[tuple[Phase, Callback]]] = field(default_factory=dict)
    dispatchers: dict[str, Callback] = field(default_factory=dict)
    suspension_count: int = 0


_state = _State()


@contextmanager
def subscribe_callback(event: str, callback: Callback, phase: Phase) -> Iterator[None]:
    """Call `callback` with the arguments of `bpy.app.handlers.<event>` until the block ends."""
    blender_handlers = getattr(bpy.app.handlers, event)
    subscriptions = _state.subscriptions.setdefault(event, [])
    if not subscriptions:
        _state.dispatchers[event] = _create_dispatcher(subscriptions)
        blender_handlers.append(_state.dispatchers[event])
    subscriptions.append((phase, callback))
    subscriptions.sort(key=lambda subscription: subscription[0])
    try:
        yield
    finally:
        subscriptions.remove((phase, callback))
        if not subscriptions and (dispatcher := _state.dispatchers.pop(event)) in blender_handlers:
            blender_handlers.remove(dispatcher)


@contextmanager
def suspend_handlers() -> Iterator[None]:
    """Skip the editing phases, so that they do not repair an intermediate state. Nests."""
    _state.suspension_count += 1
    try:
        yield
    finally:
        _state.suspension_count -= 1


def can_handlers_edit() -> bool:
    """Return whether the editing phases run now. A timer that edits data checks this too."""
    return not _state.suspension_count and all(condition() for condition in EDIT_CONDITIONS)


def is_blender_busy() -> bool:
    """Return whether node trees must not change: a render reads them, or a link is being dragged."""
    windows = bpy.context.window_manager.windows
    operators = (operator.bl_idname for window in windows for operator in window.modal_operators)
    is_rendering = bpy.app.is_job_running("RENDER") or bpy.app.is_job_running("OBJECT_BAKE")
    return is_rendering or any(name.startswith("NODE_OT") for name in operators)


def _create_dispatcher(subscriptions: list[tuple[Phase, Callback]]) -> Callback:
    # Blender passes as many arguments as the handler has parameters, and all of them to `*arguments`.
    def dispatch_event(*arguments: object) -> None:
        for phase, callback in tuple(subscriptions):
            try:
                if phase not in _EDIT_PHASES:
                    callback(*arguments)
                elif can_handlers_edit():
                    with suspend_handlers():
                        callback(*arguments)
            except Exception:  # As between Blender's own handlers, one failure does not stop the others.
                traceback.print_exc()

    return bpy.app.handlers.persistent(dispatch_event)
