"""The settings of lamps, worlds and objects that the Baked and Lighting Only views switch off.

Each datablock stores the user's values, so they survive saving, duplicating and appending. Digests read those
values, and a scratch scene gets them back while it renders the Lit view.
"""

import json
from collections.abc import Collection, Iterator
from typing import TypeAlias

import bpy

from ..blender.cleanup import CleanupStack

#: On a datablock: `{dotted path: the user's value}`. The view's value is always 0 or False.
RECORD_KEY = "cubelight_view_overrides"
#: The record of an object that is a library override, as JSON. Blender discards its custom properties.
RECORD_PROPERTY = "cubelight_view_record"

Setting: TypeAlias = bool | float


def get_user_values(datablock: bpy.types.ID) -> dict[str, Setting]:
    """Return the user's value of each overridden path. A setting that was edited since is not overridden."""
    if not (record := _load_record(datablock)):
        return {}
    current_values = {path: getattr(*resolve_setting(datablock, path), None) for path in record}
    return {path: type(value)(record[path]) for path, value in current_values.items() if value == 0}


def set_view_overrides(datablock: bpy.types.ID, paths: Collection[str]) -> None:
    """Switch off the settings at `paths`, and restore all others. Writes only what differs."""
    stored = _load_record(datablock)
    record: dict[str, Setting] = {}
    for path in {*paths, *stored}:
        struct, name = resolve_setting(datablock, path)
        value = getattr(struct, name, None)
        if path in paths and value:
            record[path] = value
            setattr(struct, name, type(value)())
        elif path in stored and (path in paths or value is None):  # None: Cycles is disabled.
            record[path] = stored[path]
        elif path in stored and not value:
            setattr(struct, name, stored[path])
    if record != stored:
        _store_record(datablock, record)


def _load_record(datablock: bpy.types.ID) -> dict[str, Setting]:
    if RECORD_KEY in datablock:
        return datablock[RECORD_KEY].to_dict()
    return json.loads(text) if (text := getattr(datablock, RECORD_PROPERTY, "")) else {}


def _store_record(datablock: bpy.types.ID, record: dict[str, Setting]) -> None:
    """A world's settings are not overridable, so Blender discards them together with its record."""
    datablock.pop(RECORD_KEY, None)
    if getattr(datablock, RECORD_PROPERTY, ""):
        datablock.property_unset(RECORD_PROPERTY)
    if record and datablock.override_library and isinstance(datablock, bpy.types.Object):
        setattr(datablock, RECORD_PROPERTY, json.dumps(record))
    elif record:
        datablock[RECORD_KEY] = record


def override_view_settings(cleanup: CleanupStack, *, is_view_shown: bool) -> None:
    """Give the recorded settings the view's values, or else the user's, until `cleanup` exits."""
    for datablock in iterate_overridden_datablocks():
        values = (
            dict.fromkeys(_load_record(datablock), False) if is_view_shown else get_user_values(datablock)
        )
        for path, value in values.items():
            struct, name = resolve_setting(datablock, path)
            cleanup.override_attributes(struct, **{name: value})


def iterate_overridden_datablocks() -> Iterator[bpy.types.ID]:
    for datablocks in (bpy.data.objects, bpy.data.worlds):
        yield from filter(_load_record, datablocks)


def resolve_setting(datablock: bpy.types.ID, path: str) -> tuple[bpy.types.bpy_struct | None, str]:
    """Return the struct and the property name of `path`. The struct is None if its add-on is disabled."""
    group_name, _, name = path.rpartition(".")
    return getattr(datablock, group_name, None) if group_name else datablock, name
