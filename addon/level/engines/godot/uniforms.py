"""The uniforms of the shaders in `runtime/`. All colors are linear vectors."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import get_args, get_type_hints

import numpy as np

from ...description import Box, Fog
from .text_format import Expression, Properties, pack_numbers

_FOG_KINDS = get_args(get_type_hints(Fog)["kind"])


def pack_uniforms(prefix: str, values: Mapping[str, object]) -> Properties:
    """Return the ShaderMaterial properties `prefix` + name, for numbers, vectors and resources."""
    properties: Properties = {}
    for name, value in values.items():
        key = f"shader_parameter/{prefix}{name}"
        if isinstance(value, int | float | Expression):
            properties[key] = value
        else:
            vector = np.asarray(value, np.float64)
            properties[key] = pack_numbers(f"Vector{len(vector)}", vector)
    return properties


def pack_fields(prefix: str, source: object, *names: str) -> Properties:
    return pack_uniforms(prefix, {name: getattr(source, name) for name in names})


def pack_fog(fog: Fog | None) -> Properties:
    """The uniforms of `fog.gdshaderinc`, whose kind 0 is no fog."""
    if not fog:
        return {}
    values = asdict(fog) | {"kind": _FOG_KINDS.index(fog.kind) + 1}
    del values["affects_sky"]
    return pack_uniforms("fog_", values)


def pack_box(box: Box | None) -> Properties:
    """The uniforms of `intersect_box`, which a size of 0 disables."""
    return pack_uniforms("box_", asdict(box)) if box else {}
