"""Strict JSON for every file and stored record."""

import json
import math
from collections.abc import Mapping
from pathlib import Path


def format_json(value: object, *, indent: int | None = None) -> str:
    """Serialize `value` as RFC 8259 JSON, in ASCII. Infinity and NaN, which that forbids, become null."""
    try:
        return json.dumps(value, indent=indent, allow_nan=False)
    except ValueError:
        return json.dumps(_replace_non_finite(value), indent=indent, allow_nan=False)


def write_json(value: object, path: Path, *, indent: int | None = 2) -> None:
    """Write `format_json(value)` to `path`, which the caller has staged."""
    path.write_text(format_json(value, indent=indent) + "\n", encoding="ascii")


def _replace_non_finite(value: object) -> object:
    if isinstance(value, Mapping):
        return {key: _replace_non_finite(member) for key, member in value.items()}
    if isinstance(value, list | tuple):
        return [_replace_non_finite(element) for element in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
