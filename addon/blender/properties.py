"""Create RNA properties and operator arguments from parameter specs."""

from collections.abc import Callable
from typing import TypeVar

import bpy

from ..core.parameters import ParameterSpec, ParameterSpecs
from ..core.settings import Settings

C = TypeVar("C", bound=type)


def add_settings_properties(*groups: type[Settings], **keywords: object) -> Callable[[C], C]:
    """Return a class decorator that adds a property, with `keywords`, for each setting of `groups`."""
    specs = {name: spec for group in groups for name, spec in group.get_specs().items()}

    def decorate_class(cls: C) -> C:
        cls.__annotations__ = _create_properties(specs, keywords) | cls.__annotations__
        return cls

    return decorate_class


def add_operator_arguments(specs: ParameterSpecs) -> Callable[[C], C]:
    """Return a class decorator that appends an operator argument for each spec, reset at every call."""

    def decorate_class(cls: C) -> C:
        cls.__annotations__ = cls.__annotations__ | _create_properties(specs, {"options": {"SKIP_SAVE"}})
        return cls

    return decorate_class


def create_property(spec: ParameterSpec, **overrides: object) -> object:
    """Return the `bpy.props` definition of `spec`. `overrides` are further keywords, such as `update`."""
    keywords: dict[str, object] = {
        "name": spec.label,
        "description": spec.description,
        "default": spec.default,
        "options": set(),
    }
    if spec.choices:
        keywords["items"] = [(value, *texts) for value, texts in spec.choices.items()]
    else:
        keywords["subtype"] = spec.subtype
    if spec.kind in ("Int", "Float", "Vector", "Color"):
        number_type = int if spec.kind == "Int" else float
        limits = {"min": spec.minimum, "max": spec.maximum}
        keywords |= {key: number_type(limit) for key, limit in limits.items() if limit is not None}
    if spec.kind == "Color":
        keywords |= {"subtype": "COLOR", "soft_max": 1.0}
    keywords |= {**spec.rna_options, **overrides}
    if isinstance(spec.default, tuple):
        return bpy.props.FloatVectorProperty(size=len(spec.default), **keywords)
    return getattr(bpy.props, f"{spec.kind}Property")(**keywords)


def _create_properties(specs: ParameterSpecs, keywords: dict[str, object]) -> dict[str, object]:
    return {name: create_property(spec, **keywords) for name, spec in specs.items()}
