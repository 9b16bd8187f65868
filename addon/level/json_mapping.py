"""Map dataclasses whose field names are a documented format to and from JSON values."""

import json
from dataclasses import MISSING, fields, is_dataclass
from functools import cache
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, Literal, TypeVar, Union, get_args, get_origin, get_type_hints

from ..errors import CubelightError

T = TypeVar("T")
_get_field_types = cache(get_type_hints)


def read_json(path: Path) -> object:
    try:
        return json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        raise CubelightError(f"Cannot read {path}: {error}") from error


def encode_dataclass(instance: object) -> dict[str, object]:
    """Unlike `dataclasses.asdict`, this does not copy each number, which is ten times slower."""
    return {name: _encode_value(value) for name, value in vars(instance).items()}


def _encode_value(value: object) -> object:
    if isinstance(value, list):
        return list(map(_encode_value, value))
    return encode_dataclass(value) if hasattr(value, "__dataclass_fields__") else value


def decode_dataclass(cls: type[T], values: object, key_path: str) -> T:
    """Return a `cls` from `values`, ignoring unknown keys. Errors name the member under `key_path`."""
    if not (isinstance(values, dict) and is_dataclass(cls)):
        raise CubelightError(f"{key_path} must be an object, not {values!r}")
    members = {}
    for member in fields(cls):
        name = member.name
        if name in values:
            members[name] = _decode_value(_get_field_types(cls)[name], values[name], f"{key_path}.{name}")
        elif member.default is MISSING and member.default_factory is MISSING:
            raise CubelightError(f"{key_path} has no key {name!r}")
    return cls(**members)


def _decode_value(annotation: Any, value: object, key_path: str) -> object:
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin in (Union, UnionType) and NoneType in arguments:
        return None if value is None else _decode_value(arguments[0], value, key_path)
    if isinstance(annotation, type) and is_dataclass(annotation):
        return decode_dataclass(annotation, value, key_path)
    if origin in (list, tuple) and isinstance(value, list | tuple):
        if origin is list or ... in arguments or len(value) == len(arguments):
            return origin(
                _decode_value(arguments[0], item, f"{key_path}[{index}]") for index, item in enumerate(value)
            )
    elif origin is Literal:
        if value in arguments:
            return value
    elif type(value) is annotation or (annotation is float and type(value) is int):
        return value
    raise CubelightError(f"{key_path} must be {annotation if origin else annotation.__name__}, not {value!r}")
