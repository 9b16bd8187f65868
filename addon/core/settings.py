"""Groups of parameters as frozen dataclasses, each field with its `ParameterSpec`.

@dataclass(frozen=True)
class BlurSettings(Settings):
    radius: int = declare_setting(2, "Radius", "Width of the blur", minimum=1, maximum=64, subtype="PIXEL")
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any, Self, TypeVar

from .parameters import ParameterSpec, ParameterValue

T = TypeVar("T", bool, int, float, str, tuple[float, ...])


def declare_setting(
    default: T,
    label: str,
    description: str,
    *,
    minimum: float | None = None,
    maximum: float | None = None,
    subtype: str = "NONE",
    choices: Mapping[str, tuple[str, str]] | None = None,
    **rna_options: Any,
) -> T:
    spec = ParameterSpec(label, default, description, minimum, maximum, subtype, choices, rna_options)
    return field(default=default, metadata={"spec": spec})


@dataclass(frozen=True)
class Settings:
    """Base of a group of settings. An instance is always within the declared limits."""

    def __post_init__(self) -> None:
        for name, spec in self.get_specs().items():
            spec.check(name, getattr(self, name))

    @classmethod
    def get_specs(cls) -> dict[str, ParameterSpec]:
        return {member.name: member.metadata["spec"] for member in fields(cls) if member.metadata}

    @classmethod
    def get_explicit_values(cls, source: object) -> dict[str, Any]:
        """Return the settings for which a property group, an operator or parsed arguments hold a value."""
        values = {name: getattr(source, name, None) for name in cls.get_specs()}
        return {name: value for name, value in values.items() if value is not None}

    @classmethod
    def from_properties(cls, source: object) -> Self:
        return cls(**cls.get_explicit_values(source))

    @classmethod
    def format_choice(cls, name: str, value: str) -> str:
        """Return the label of a choice for a message, followed by its `value` if that reads differently."""
        label = (cls.get_specs()[name].choices or {})[value][0]
        return label if label.casefold() == value else f"{label} ({value})"

    @classmethod
    def format_option(cls, name: str, value: str | None = None) -> str:
        """Return a setting, or one of its choices, as the sidebar and the command line name it."""
        spec, option = cls.get_specs()[name], "--" + name.replace("_", "-")
        if value is None:
            return f"{spec.label} ({option})"
        return f"{spec.label}: {(spec.choices or {})[value][0]} ({option} {value})"

    def to_json(self) -> dict[str, ParameterValue]:
        """Return the values by setting name. Those names are public: properties, options and keys."""
        return self.get_explicit_values(self)
