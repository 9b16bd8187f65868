"""The restore record: the settings that effects override on a datablock or node, with the user's values.

It is stored on the owner as `{path: {"original": value, "applied": value}}`, so it survives saving,
appending and duplicating. A setting that differs from its applied value was edited by the user, and stays.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence
from math import isclose
from typing import TypeAlias

import bpy

from ..blender.preconditions import get_cycles_error, require_cycles
from ..scene.view_overrides import get_user_values

RECORD_KEY = "cubelight_overrides"

Owner: TypeAlias = bpy.types.ID | bpy.types.Node
Setting: TypeAlias = bool | int | float | str | Sequence[float]


def set_overrides(owner: Owner, required: Mapping[str, Setting]) -> None:
    """Apply `required`, keyed by dotted path, and restore every other setting that was overridden.

    Writes nothing if the record already matches, so it is safe in a handler. A setting that is not available
    is left to a later call.
    """
    stored = _load_record(owner)
    record = {path: entry for path, entry in stored.items() if not is_setting_available(path)}
    for path in stored.keys() - required.keys() - record.keys():
        if _is_equal(get_setting(owner, path), stored[path]["applied"]):
            set_setting(owner, path, stored[path]["original"])
    for path, value in required.items():
        if not is_setting_available(path):
            continue
        if path in stored and _is_equal(stored[path]["applied"], value):
            record[path] = stored[path]
        else:
            record[path] = {"original": get_original_setting(owner, path), "applied": value}
            set_setting(owner, path, value)
    if not record:
        owner.pop(RECORD_KEY, None)
    elif record != stored:
        owner[RECORD_KEY] = record


def restore_overrides(owner: Owner) -> None:
    """Restore every overridden setting that the user has not edited, and delete the record."""
    set_overrides(owner, {})


def add_overrides(owner: Owner, required: Mapping[str, Setting]) -> None:
    """Apply `required`, also over the user's edits. Other overrides of a shared `owner` stay."""
    for path, value in required.items():
        original = get_original_setting(owner, path)
        set_setting(owner, path, value)
        record_override(owner, path, original)


def remove_overrides(owner: Owner, paths: Collection[str]) -> None:
    """Restore those of `paths` that the user has not edited. Other overrides of `owner` stay."""
    stored = _load_record(owner)
    set_overrides(owner, {path: entry["applied"] for path, entry in stored.items() if path not in paths})


def get_original_setting(owner: Owner, path: str) -> Setting:
    """Return the value that `path` would have after `restore_overrides`, in the Lit view."""
    return get_original_settings(owner, [path])[path]


def get_original_settings(owner: Owner, paths: Iterable[str]) -> dict[str, Setting]:
    user_values, record = get_user_values(owner), _load_record(owner)
    settings: dict[str, Setting] = {}
    for path in paths:
        current, entry = user_values.get(path, get_setting(owner, path)), record.get(path)
        settings[path] = entry["original"] if entry and _is_equal(current, entry["applied"]) else current
    return settings


def set_original_setting(owner: Owner, path: str, value: Setting) -> None:
    """Set the user's value of `path`: in the record while it is overridden, otherwise on `owner`."""
    entry = owner.get(RECORD_KEY, {}).get(path)
    if entry and _is_equal(get_setting(owner, path), entry["applied"]):
        entry["original"] = value
    else:
        set_setting(owner, path, value)


def record_override(owner: Owner, path: str, original: Setting, applied: Setting | None = None) -> None:
    """Record that `applied`, by default the current value of `path`, overrides `original`."""
    record = _load_record(owner)
    applied = get_setting(owner, path) if applied is None else applied
    owner[RECORD_KEY] = record | {path: {"original": original, "applied": applied}}


def is_setting_available(path: str) -> bool:
    """The `cycles` settings exist only while that add-on is enabled."""
    return not (path.startswith("cycles") and get_cycles_error())


def get_setting(owner: Owner, path: str) -> Setting:
    value = getattr(*_resolve_path(owner, path))
    return value if isinstance(value, (str, int, float)) else list(value)


def set_setting(owner: Owner, path: str, value: Setting) -> None:
    if not _is_equal(get_setting(owner, path), value):
        setattr(*_resolve_path(owner, path), value)


def _load_record(owner: Owner) -> dict[str, dict[str, Setting]]:
    return owner[RECORD_KEY].to_dict() if RECORD_KEY in owner else {}


def _resolve_path(owner: Owner, path: str) -> tuple[bpy.types.bpy_struct, str]:
    struct_path, _, name = path.rpartition(".")
    if struct_path.startswith("cycles"):
        require_cycles()
    return owner.path_resolve(struct_path) if struct_path else owner, name


def _is_equal(first: Setting, second: Setting) -> bool:
    """RNA rounds floats to single precision, and the record does not."""
    if isinstance(first, str) or isinstance(second, str):
        return first == second
    if isinstance(first, int | float) or isinstance(second, int | float):
        return isclose(first, second, rel_tol=1e-6)  # type: ignore[arg-type]
    return all(map(_is_equal, first, second))
