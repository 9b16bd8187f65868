"""Declarative registration: each entry is unregistered automatically, in reverse order."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass
from typing import TypeVar

import bpy

from .handlers import Callback, Phase, subscribe_callback

T = TypeVar("T")


@dataclass(frozen=True)
class Registration:
    classes: Sequence[type] = ()
    #: (bpy.types.Object, "cubelight_probe", PointerProperty(...))
    properties: Sequence[tuple[type, str, object]] = ()
    #: ("load_post", function, Phase.TRACK). Without a phase, it is `Phase.OBSERVE`.
    handlers: Sequence[tuple[str, Callback] | tuple[str, Callback, Phase]] = ()
    #: ("TOPBAR_MT_file_import", draw)
    menus: Sequence[tuple[str, Callable[..., None]]] = ()
    #: Other resources (timers, draw handlers): entered on register, exited on unregister.
    contexts: Sequence[Callable[[], AbstractContextManager[object]]] = ()

    def register_all(self, cleanup: ExitStack) -> None:
        for cls in self.classes:
            bpy.utils.register_class(cls)
            cleanup.callback(bpy.utils.unregister_class, cls)
        for owner, name, definition in self.properties:
            setattr(owner, name, definition)
            cleanup.callback(delattr, owner, name)
        for event, callback, *phase in self.handlers:
            cleanup.enter_context(subscribe_callback(event, callback, phase[0] if phase else Phase.OBSERVE))
        for name, draw in self.menus:
            menu = getattr(bpy.types, name)
            menu.append(draw)
            cleanup.callback(menu.remove, draw)
        for context in self.contexts:
            cleanup.enter_context(context())


def register_list_entry(entries: list[T], entry: T) -> Callable[[], AbstractContextManager[None]]:
    """Return an item for `Registration.contexts` that keeps `entry` in `entries` while registered."""

    @contextmanager
    def insert_entry() -> Iterator[None]:
        entries.append(entry)
        yield
        entries.remove(entry)

    return insert_entry
