"""The lit material against the Phong formula in numpy."""

import bpy
import numpy as np
import pytest

from support.fog import (
    FOG_COLOR,
    SIZE,
    SURFACE_COLOR,
    assert_matches,
    compute_linear_fog,
    create_floor_view,
    lerp,
)
from support.scenes import add_light, add_primitive, create_diffuse_material, render_image
from support.snapshot import create_snapshot

LIGHT = np.array([1.0, 0.8, 0.6])


@pytest.mark.parametrize("kind", ["SUN", "POINT"])
def test_phong_with_fog_matches_reference_formula(scene, kind):
    _, distance, origins, directions = create_floor_view(create_diffuse_material(SURFACE_COLOR))
    light = add_light(kind, 7)
    bpy.ops.cubelight.add_phong(ambient=0.2, intensity=0.9, specular=0.5, specular_power=12, radius=15)
    bpy.ops.cubelight.add_fog(start=4, range=20, color=FOG_COLOR)
    light.location, light.rotation_euler, light.data.color = (0, 2, 3), (-0.6, 0, 0), LIGHT

    to_light = np.array([0, np.sin(0.6), np.cos(0.6)]) + 0 * origins
    attenuation = 1.0
    if kind == "POINT":
        to_light = np.array(light.location) - (origins + directions * distance[..., None])
        light_distance = np.linalg.norm(to_light, axis=-1, keepdims=True)
        to_light, attenuation = to_light / light_distance, np.clip(1 - light_distance / 15, 0, 1)
    highlight = np.clip(np.sum(to_light * (-1, -1, 1) * -directions, -1, keepdims=True), 0, 1) ** 12
    lit = (
        0.2 * SURFACE_COLOR
        + (0.9 * LIGHT * to_light[..., 2:] * SURFACE_COLOR + 0.5 * highlight) * attenuation
    )
    assert highlight.max() > 0.9
    assert_matches(render_image("cycles", SIZE, 1), lerp(lit, FOG_COLOR, compute_linear_fog(distance, 4, 20)))


def test_phong_requires_light_and_removal_restores_file(scene):
    add_primitive("cube", create_diffuse_material(SURFACE_COLOR))
    with pytest.raises(RuntimeError, match="no light"):
        bpy.ops.cubelight.add_phong()
    add_light("SUN", 1)
    previous = create_snapshot()
    bpy.ops.cubelight.add_phong()
    bpy.ops.cubelight.set_blend(mode="MULTIPLY")
    bpy.ops.cubelight.remove_phong()
    assert not bpy.context.object.active_material.node_tree.animation_data
    bpy.ops.cubelight.remove_blend()
    assert create_snapshot() == previous
