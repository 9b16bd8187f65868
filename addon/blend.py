"""Blend the surfaces of objects with their background, by a preset or by Direct3D's factors."""

from collections.abc import Sequence
from functools import partial
from typing import Any, get_args

import bpy

from ..shaders.blend import PARAMETERS, ROLE, get_blend_state, get_or_create_blend_group
from ..shaders.blend_states import BlendFactor, BlendState, format_factor
from ..shaders.graph.analysis import read_surface
from ..shaders.graph.expression_nodes import LayerExpressions
from ..shaders.graph.layers import get_layers
from ..shaders.graph.roles import filter_by_role
from .blender.migrations import require_supported_file
from .blender.registration import Registration
from .blender.socket_parameters import check_values, set_values
from .core.formatting import format_count
from .errors import CubelightError
from .jobs import Result
from .materials import effects, slots
from .render.render_scene import RENDER_ENGINES

#: name: (label, formula, state)
PRESETS = {
    "OPAQUE": ("Opaque", "source", BlendState("ONE", "ZERO")),
    "MASKED": (
        "Masked",
        "source where alpha reaches the clip value",
        BlendState("SRC_ALPHA", "INV_SRC_ALPHA", "ADD", True),
    ),
    "TRANSLUCENT": (
        "Translucent",
        "lerp(destination, source, alpha)",
        BlendState("SRC_ALPHA", "INV_SRC_ALPHA"),
    ),
    "ADDITIVE": ("Additive", "source × alpha + destination", BlendState("SRC_ALPHA", "ONE")),
    "MULTIPLY": ("Multiply", "source × destination", BlendState("DEST_COLOR", "ZERO")),
    "MODULATE": ("Modulate", "Unreal's name for Multiply", BlendState("DEST_COLOR", "ZERO")),
    "ALPHA_COMPOSITE": (
        "AlphaComposite",
        "source + destination × (1 − alpha)",
        BlendState("ONE", "INV_SRC_ALPHA"),
    ),
    "MULTIPLY_2X": ("2× Multiply", "2 × source × destination", BlendState("DEST_COLOR", "SRC_COLOR")),
    "SCREEN": ("Screen", "source + destination × (1 − source)", BlendState("ONE", "INV_SRC_COLOR")),
    "SUBTRACT": ("Subtract", "destination − source. Cycles only", BlendState("ONE", "ONE", "REV_SUBTRACT")),
}
FACTORS: tuple[str, ...] = get_args(BlendFactor)
OPERATORS = {
    "ADD": "source + destination",
    "SUBTRACT": "source − destination",
    "REV_SUBTRACT": "destination − source",
    "MIN": "The lesser of the two",
    "MAX": "The greater of the two",
}


def set_blend(
    scene: bpy.types.Scene, objects: Sequence[bpy.types.Object], mode: str | BlendState, **values: Any
) -> Result:
    """Set the blend mode of every slot of `objects`. Other users of their materials do not change."""
    require_supported_file()
    state = _resolve_blend_state(mode)
    if reason := state.get_unsupported_reason() or get_renderer_unsupported_reason(scene, state):
        raise CubelightError(f"Unsupported blend state: {reason}")
    check_values(PARAMETERS, values)
    for obj in objects:
        slots.check_effect_visible(obj)
    effects.add_effect_to_objects(
        objects, get_or_create_blend_group(state), lambda layer: set_values(layer, PARAMETERS, values)
    )
    unlit_names = [obj.name for obj in objects if state.needs_color and _has_lit_source(obj)]
    slots.remove_unused_datablocks(filter_by_role(bpy.data.node_groups, ROLE))
    result = Result(f"Blended {format_count(len(objects), 'object')}: {format_blend_state(state)}")
    if unlit_names:
        names = ", ".join(dict.fromkeys(unlit_names))
        result.warnings.append(f"A lit color cannot be a blend factor, so the base color is used: {names}")
    return result


def remove_blend(objects: Sequence[bpy.types.Object]) -> Result:
    require_supported_file()
    effects.remove_effect(ROLE, objects)
    return Result("Blending is removed")


def _has_lit_source(obj: bpy.types.Object) -> bool:
    trees = (slot.material.node_tree for slot in obj.material_slots)
    return any(read_surface(layer.inputs[0]).is_lit for tree in trees for layer in get_layers(tree, ROLE))


def _read_expressions(material: bpy.types.Material) -> LayerExpressions:
    layer_expressions = []
    for layer in get_layers(material.node_tree, ROLE):
        surface = read_surface(layer.inputs[0])
        if get_blend_state(layer.node_tree).needs_color:
            layer_expressions.append((layer, {"Color": surface.color or 0.0, "Alpha": surface.texture_alpha}))
        else:
            layer_expressions.append(
                (layer, {"Source": surface.opaque_shader, "Alpha": surface.texture_alpha})
            )
    return layer_expressions


def get_renderer_unsupported_reason(scene: bpy.types.Scene, state: BlendState) -> str | None:
    if scene.render.engine == RENDER_ENGINES["eevee"] and state.has_negative_term:
        return "it has a negative term, and EEVEE clamps that to zero. Render with Cycles"
    return None


def has_unsupported_probe_blending(scene: bpy.types.Scene) -> bool:
    """EEVEE's plane probes only keep or discard a pixel, which supports alpha blending but no filter."""
    states = (get_blend_state(group) for group in filter_by_role(bpy.data.node_groups, ROLE) if group.users)
    return scene.render.engine == RENDER_ENGINES["eevee"] and any(state.is_filter for state in states)


def format_blend_state(state: BlendState) -> str:
    labels = (label for label, _, preset in PRESETS.values() if preset == state)
    return next(labels, "Custom")


def format_blend_formula(state: BlendState) -> str:
    """Return a formula such as "source × alpha + destination", without factors of 1 and terms of 0."""
    if state.is_masked:
        return PRESETS["MASKED"][1]
    if state.operator in ("MIN", "MAX"):  # These ignore the factors.
        return f"{state.operator.lower()}(source, destination)"
    terms = [
        "" if factor == "ZERO" else operand if factor == "ONE" else f"{operand} × {format_factor(factor)}"
        for operand, factor in (("source", state.source), ("destination", state.destination))
    ]
    first, second = reversed(terms) if state.operator == "REV_SUBTRACT" else terms
    if state.operator == "ADD" or not second:
        return " + ".join(filter(None, (first, second))) or "0"
    return f"{first} − {second}" if first else f"−{second}"


def _resolve_blend_state(mode: str | BlendState) -> BlendState:
    choices: list[tuple[str, tuple[str, ...]]]
    if isinstance(mode, BlendState):
        choices = [(mode.source, FACTORS), (mode.destination, FACTORS), (mode.operator, tuple(OPERATORS))]
    else:
        choices = [(mode, tuple(PRESETS))]
    for name, allowed in choices:
        if name not in allowed:
            raise CubelightError(f"{name!r} is not one of {', '.join(allowed)}")
    return mode if isinstance(mode, BlendState) else PRESETS[mode][2]


def _get_material_settings(material: bpy.types.Material) -> dict[str, str]:
    state = get_blend_state(get_layers(material.node_tree, ROLE)[0].node_tree)
    # Dithering only keeps or discards a pixel, and a filter emits no light that Cycles could sample.
    settings = {"surface_render_method": "DITHERED" if state.is_opaque or state.is_masked else "BLENDED"}
    return settings | ({"cycles.emission_sampling": "NONE"} if state.is_filter else {})


REGISTRATION = Registration(
    contexts=[
        effects.register_effect(
            effects.Effect(
                ROLE,
                partial(effects.update_layer_inputs, ROLE, read_expressions=_read_expressions),
                _get_material_settings,
            )
        )
    ]
)
