"""Blend states against Direct3D's equation."""

import bpy
import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from cubelight.addon import blend
from cubelight.addon.render.render_scene import RENDER_ENGINES
from cubelight.shaders.blend_states import BlendInputs, BlendState
from cubelight.shaders.graph.builder import add_node
from support.fog import (
    FOG_COLOR,
    assert_matches,
    create_card_row,
    create_material,
    get_card_centers,
    lerp,
    select_objects,
)
from support.scenes import (
    add_camera,
    add_light,
    add_primitive,
    create_diffuse_material,
    create_emission_material,
    render_image,
)
from support.snapshot import create_snapshot

S, A, D = np.array([0.3, 0.1, 0.7]), 0.4, np.array([0.5, 0.6, 0.8])
EXPECTED = {
    "OPAQUE": S,
    "MASKED": S,
    "TRANSLUCENT": S * A + D * (1 - A),
    "ADDITIVE": S * A + D,
    "MULTIPLY": S * D,
    "MODULATE": S * D,
    "ALPHA_COMPOSITE": S + D * (1 - A),
    "MULTIPLY_2X": 2 * S * D,
    "SCREEN": 1 - (1 - S) * (1 - D),
    "SUBTRACT": D - S,
}


def create_sprite_material(alpha=A):
    emission_inputs = {
        "Base Color": 0.0,
        "Specular IOR Level": 0.0,
        "Emission Color": S,
        "Emission Strength": 1.0,
    }
    return create_material(
        lambda tree: add_node(tree, "BsdfPrincipled", emission_inputs | {"Alpha": alpha})[0]
    )


def create_blended_cards(modes, material):
    cards, size = create_card_row([material] * (len(modes) + 1), D)
    for card, mode in zip(cards, modes, strict=False):
        select_objects(card)
        bpy.ops.cubelight.set_blend(**mode if isinstance(mode, dict) else {"mode": mode})
    return cards, size


@pytest.mark.parametrize("renderer", ["cycles", "eevee"])
def test_preset_matches_formula_over_known_background(scene, renderer):
    scene.render.engine = RENDER_ENGINES[renderer]
    modes = [mode for mode in blend.PRESETS if (mode, renderer) != ("SUBTRACT", "eevee")]
    material = create_sprite_material()
    material.surface_render_method = "BLENDED"
    _, size = create_blended_cards([*modes, {"mode": "MASKED", "clip": 0.5}], material)
    expected = [*(EXPECTED[mode] for mode in modes), D, EXPECTED["TRANSLUCENT"]]
    assert_matches(get_card_centers(render_image(renderer, size, 1)), np.array(expected), renderer)


def evaluate_direct3d_blend(state, s, a, d, k, s1, a1):
    base_factors = {"ONE": 1, "ZERO": 0, "SRC_COLOR": s, "SRC_ALPHA": a, "DEST_COLOR": d, "BLEND_FACTOR": k}
    base_factors |= {"SRC1_COLOR": s1, "SRC1_ALPHA": a1}
    factors = base_factors | {f"INV_{name}": 1 - value for name, value in base_factors.items()}
    source, destination = s * factors[state.source], d * factors[state.destination]
    results = {"ADD": source + destination, "SUBTRACT": source - destination}
    return results.get(state.operator, destination - source)


@given(
    st.builds(BlendState, *[st.sampled_from(blend.FACTORS)] * 2, st.sampled_from(list(blend.OPERATORS)[:3])),
    st.tuples(*[st.floats(0, 1)] * 6),
)
def test_supported_state_matches_direct3d_equation(state, values):
    assume(not state.get_unsupported_reason())
    s, a, d, *others = values
    source_term, destination_weight = state.compute_terms(BlendInputs(s, a, *others))
    assert source_term + destination_weight * d == pytest.approx(
        evaluate_direct3d_blend(state, *values), abs=1e-12
    )


def test_custom_state_render_matches_direct3d_equation(scene):
    scene.render.engine = "CYCLES"
    states = [
        BlendState("INV_DEST_COLOR", "ZERO"),
        BlendState("BLEND_FACTOR", "INV_SRC1_COLOR"),
        BlendState("SRC1_ALPHA", "SRC_ALPHA", "SUBTRACT"),
        BlendState("SRC_COLOR", "ZERO"),
        BlendState("ZERO", "ONE"),
    ]
    extra = {"blend_factor": (0.2, 0.9, 0.5), "second_color": (0.7, 0.3, 0.1), "second_alpha": 0.8}
    modes = [
        {"source_factor": state.source, "destination_factor": state.destination, "operation": state.operator}
        for state in states
    ]
    _, size = create_blended_cards([mode | extra for mode in modes], create_sprite_material())
    expected = [evaluate_direct3d_blend(state, S, A, D, *map(np.array, extra.values())) for state in states]
    assert_matches(get_card_centers(render_image("cycles", size, 1))[:-1], np.array(expected))


@pytest.mark.parametrize(
    ("state", "reason"),
    [
        ({"operation": "MAX"}, "compares"),
        ({"source_factor": "DEST_ALPHA"}, "destination's alpha"),
        ({"destination_factor": "DEST_COLOR"}, "squares"),
        ({"mode": "SUBTRACT"}, "EEVEE clamps"),
    ],
)
def test_set_blend_rejects_unsupported_state_with_reason(scene, state, reason):
    scene.render.engine = RENDER_ENGINES["eevee"]
    add_primitive("plane", create_sprite_material())
    previous = create_snapshot()
    with pytest.raises(RuntimeError, match=reason):
        bpy.ops.cubelight.set_blend(**state)
    assert create_snapshot() == previous


@pytest.mark.parametrize(("renderer", "fog_first"), [("cycles", True), ("cycles", False), ("eevee", False)])
def test_fog_fades_additive_to_black_and_multiply_to_white(scene, renderer, fog_first):
    if fog_first:
        bpy.ops.cubelight.add_fog(range=20, color=FOG_COLOR)
    _, size = create_blended_cards(
        ["ADDITIVE", "MULTIPLY", "TRANSLUCENT", "OPAQUE"], create_sprite_material()
    )
    bpy.ops.cubelight.add_fog(range=20, color=FOG_COLOR)
    background, surface_color = lerp(D, FOG_COLOR, 0.5), lerp(S, FOG_COLOR, 0.25)
    expected = [
        background + S * A * 0.75,
        background * lerp(S, 1.0, 0.25),
        lerp(background, surface_color, A),
        surface_color,
    ]
    assert_matches(get_card_centers(render_image(renderer, size, 1))[:-1], np.array(expected), renderer)


def test_set_blend_preserves_lighting_or_warns(scene):
    (card, _), size = create_blended_cards(["ADDITIVE"], create_diffuse_material(S))
    add_light("SUN", np.pi * 0.5)
    scene.cycles.max_bounces = 0
    bpy.data.materials["Glow"].cycles.emission_sampling = "NONE"
    np.testing.assert_allclose(
        render_image("cycles", size, 64)[2:6, 2:6, :3].mean((0, 1)), S * 0.5 + D, rtol=0.02
    )
    assert "base color" in blend.set_blend(scene, [card], "MULTIPLY").warnings[0]


def test_filter_state_casts_no_shadow(scene):
    add_primitive("plane", create_diffuse_material(0.5), size=20)
    add_light("SUN", np.pi)
    add_camera((0, -3, 0.5), lens=300)
    add_primitive("plane", create_emission_material(S), size=9, location=(0, 0, 2))
    bpy.ops.cubelight.set_blend(mode="MULTIPLY_2X")
    assert_matches(render_image("cycles", (8, 8), 4), 0.5)


def test_blend_tracks_edits_and_removal_restores_file(scene):
    (card,), size = create_card_row([create_emission_material(1.0)], D)
    render_image("cycles", size, 1)
    previous = create_snapshot()
    for mode in ("ADDITIVE", "MULTIPLY"):
        bpy.ops.cubelight.set_blend(mode=mode)
    card.active_material.node_tree.nodes["Emission"].inputs["Color"].default_value = (*S, 1)
    assert_matches(get_card_centers(render_image("cycles", size, 1)), S * D)
    card.active_material.node_tree.nodes["Emission"].inputs["Color"].default_value = (1, 1, 1, 1)
    bpy.ops.cubelight.remove_blend()
    current = create_snapshot()
    assert [key for key in current if current[key] != previous.get(key) and "filepath" not in key] == []


def test_opacity_fades_each_mode_to_the_background(scene):
    modes = ["TRANSLUCENT", "ADDITIVE", "MULTIPLY", "ALPHA_COMPOSITE", "SCREEN"]
    _, size = create_blended_cards(
        [{"mode": mode, "opacity": 0.25} for mode in modes], create_sprite_material()
    )
    expected = [0.25 * EXPECTED[mode] + 0.75 * D for mode in modes]
    assert_matches(get_card_centers(render_image("cycles", size, 1))[:-1], np.array(expected))


@pytest.mark.parametrize(
    ("state", "expected"),
    [
        (BlendState("SRC_ALPHA", "INV_SRC_ALPHA"), "source × alpha + destination × (1 − alpha)"),
        (BlendState("DEST_COLOR", "ZERO"), "source × destination"),
        (BlendState("ONE", "ONE", "REV_SUBTRACT"), "destination − source"),
        (BlendState("ZERO", "BLEND_FACTOR", "SUBTRACT"), "−destination × blend factor"),
        (BlendState("ZERO", "ZERO"), "0"),
    ],
)
def test_format_blend_formula_omits_neutral_terms(state, expected):
    assert blend.format_blend_formula(state) == expected
