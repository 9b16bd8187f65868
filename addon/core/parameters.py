"""A parameter is declared once, for its property, node socket, operator argument, option and project key."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Integral, Real
from typing import Any, Literal, TypeAlias

from ..errors import CubelightError

ParameterKind: TypeAlias = Literal["Bool", "Int", "Float", "String", "Enum", "Vector", "Color"]
ParameterValue: TypeAlias = bool | int | float | str | tuple[float, ...]

_VECTOR_SUBTYPES = ("XYZ", "XYZ_LENGTH", "TRANSLATION")
_SCALAR_KINDS: dict[type, ParameterKind] = {bool: "Bool", int: "Int", float: "Float", str: "String"}
_TYPE_NAMES = {"Bool": "true or false", "Int": "an integer", "Float": "a number", "String": "text"}
#: Relative. Blender rounds a limit to 32 bits, and may return that value.
_LIMIT_TOLERANCE = 1e-7


@dataclass(frozen=True)
class ParameterSpec:
    label: str
    #: Its type gives the `kind`. A tuple is an RGB or RGBA color, unless `subtype` makes it a vector.
    default: ParameterValue
    description: str
    #: The limits of a number, or of each component. None for no limit.
    minimum: float | None = 0.0
    maximum: float | None = 1e9
    #: Blender's, such as DISTANCE, ANGLE, FACTOR or XYZ.
    subtype: str = "NONE"
    #: value: (label, description). Files store a choice by its index, so append new ones.
    choices: Mapping[str, tuple[str, str]] | None = None
    #: Further keywords for the RNA property, such as `unit` or `soft_max`.
    rna_options: Mapping[str, Any] = field(default_factory=dict)

    @property
    def kind(self) -> ParameterKind:
        if isinstance(self.default, tuple):
            return "Vector" if self.subtype in _VECTOR_SUBTYPES else "Color"
        return "Enum" if self.choices else _SCALAR_KINDS[type(self.default)]

    def check(self, name: str, value: object) -> None:
        """Raise CubelightError, naming the parameter `name`, unless `value` has the type and is in range."""
        if self.choices:
            if not (isinstance(value, str) and value in self.choices):
                raise CubelightError(f"{name} must be one of {', '.join(self.choices)}, not {value!r}")
        elif isinstance(self.default, tuple):
            for component in self._get_components(name, value, len(self.default)):
                self._check_range(name, component)
        elif not _has_kind(value, self.kind):
            raise CubelightError(f"{name} must be {_TYPE_NAMES[self.kind]}, not {value!r}")
        elif self.kind in ("Int", "Float"):
            self._check_range(name, value)

    def _get_components(self, name: str, value: Any, size: int) -> Sequence[float]:
        try:
            components = list(value)
        except TypeError:
            components = []
        # An RGBA color may leave out its alpha.
        if len(components) not in (3, size) or not all(_has_kind(number, "Float") for number in components):
            expected = "three numbers" if size == 3 else "three or four numbers"
            raise CubelightError(f"{name} must be {expected}, not {value!r}")
        return components

    def _check_range(self, name: str, value: Any) -> None:
        if self.minimum is not None and value < self.minimum - abs(self.minimum) * _LIMIT_TOLERANCE:
            raise CubelightError(f"{name} must be at least {self.minimum:g}, not {value}")
        if self.maximum is not None and value > self.maximum + abs(self.maximum) * _LIMIT_TOLERANCE:
            raise CubelightError(f"{name} must be at most {self.maximum:g}, not {value}")
        if not isinstance(value, Integral) and not math.isfinite(value):
            raise CubelightError(f"{name} must be a finite number, not {value}")


#: By parameter name.
ParameterSpecs: TypeAlias = Mapping[str, ParameterSpec]


def _has_kind(value: object, kind: ParameterKind) -> bool:
    if kind == "Int":
        return isinstance(value, Integral) and not isinstance(value, bool)
    return isinstance(value, {"Bool": bool, "Float": Real, "String": str}[kind])
