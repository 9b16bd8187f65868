"""Stationary lights: their bounces are baked, and their direct light is not."""

import bpy
import numpy as np
import pytest

from cubelight.addon.lightmap.staleness import find_changes
from cubelight.addon.scene.file_io import open_scene
from cubelight.addon.scene.motion import get_mobility
from support.levels import add_collection_instance, move_to_collection
from support.lightmaps import add_floor, add_sun, create_uv_grid, run_bake
from support.scenes import add_light, create_diffuse_material, create_emission_material, set_world

INNER_UVS = 0.1 + 0.8 * create_uv_grid(9)


def set_stationary(obj):
    obj.cubelight_lightmap.mobility = "STATIONARY"
    return obj


def link_receivers(light, states):
    light.light_linking.receiver_collection = collection = bpy.data.collections.new("Receivers")
    for obj, state in states.items():
        collection.objects.link(obj)
        collection.collection_objects[-1].light_linking.link_state = state
    return collection


def test_stationary_bake_plus_analytic_direct_light_equals_static_bake(scene):
    white = create_diffuse_material(0.8)
    add_floor(size=2, material=white)
    add_floor("Wall", 2, material=white, location=(-1, 0, 1), rotation_euler=(0, np.pi / 2, 0))
    sun, lamp = add_sun(direction=(1, 0, 1)), add_light("POINT", 40, location=(0, 0, 1.5))
    lamp.data.shadow_soft_size = 0
    static = run_bake(samples=128).sample("Floor", INNER_UVS)[..., 0]
    set_stationary(sun), set_stationary(lamp)
    assert find_changes(scene, bpy.context.view_layer) == ["Light Point", "Light Sun"]
    lightmaps = run_bake(samples=128)
    bounce = lightmaps.sample("Floor", INNER_UVS)[..., 0]

    distances = np.hypot(np.linalg.norm(2 * INNER_UVS - 1, axis=-1), 1.5)
    direct = np.sqrt(0.5) + 40 / (4 * np.pi**2) * 1.5 / distances**3
    assert bounce.mean() == pytest.approx((static - direct).mean(), rel=0.03)
    assert bounce.mean() > 0.1
    assert bounce + direct == pytest.approx(static, rel=0.06)
    assert lightmaps.index["stationary_lights"] == ["Point", "Sun"]


def test_bake_keeps_sky_emission_and_static_lights_beside_stationary_ones(scene):
    add_floor(size=1, material=create_diffuse_material(0))
    add_floor(
        "Glow", 400, material=create_emission_material((0, 0, 1)), location=(0, 0, 9)
    ).visible_shadow = False
    bpy.data.objects["Glow"].rotation_euler.x = np.pi
    add_sun().data.color = (1, 0, 0)
    for light_type in ("SUN", "POINT", "SPOT", "AREA"):
        set_stationary(add_light(light_type, 50, location=(0, 0, 2)))
    instanced = set_stationary(add_light("AREA", 50, location=(0, 0, 1)))
    add_collection_instance("Fixture", move_to_collection(instanced))
    light = run_bake(samples=32).sample("Floor", INNER_UVS).mean(axis=(0, 1))
    assert light == pytest.approx((1, 0, 1), abs=0.03)

    bpy.data.objects.remove(bpy.data.objects["Glow"])
    set_world((0, 1, 0))
    light = run_bake(samples=32).sample("Floor", INNER_UVS).mean(axis=(0, 1))
    assert light == pytest.approx((1, 1, 0), abs=0.03)


@pytest.mark.parametrize("state", ["INCLUDE", "EXCLUDE"])
def test_stationary_light_keeps_light_links_shared_with_static_light(scene, state):
    floor = add_floor(size=1, material=create_diffuse_material(0))
    walls = [
        add_floor(
            name,
            400,
            material=create_diffuse_material(color),
            location=(x, 0, 0),
            rotation_euler=(0, -x * np.pi / 2, 0),
        )
        for name, x, color in (("Lit", -1, (0, 1, 0)), ("Unlit", 1, (0, 0, 1)))
    ]
    for wall in walls:
        wall.visible_shadow = False
    suns = [set_stationary(add_sun(direction=(x, 0, 1))) for x in (-1, 1)]
    static_sun = add_sun()
    static_sun.data.color = (1, 0, 0)
    receivers = link_receivers(
        static_sun, dict.fromkeys([floor, walls[0]] if state == "INCLUDE" else walls[1:], state)
    )
    for sun in suns:
        sun.light_linking.receiver_collection = receivers
    members = list(receivers.objects)

    light = run_bake(samples=32).sample("Floor", INNER_UVS).mean(axis=(0, 1))
    # The lit wall fills half of the floor's hemisphere.
    assert light == pytest.approx((1, np.sqrt(0.5) / 2, 0), abs=0.02)
    assert list(bpy.data.collections) == [receivers]
    assert list(receivers.objects) == members
    assert all(sun.light_linking.receiver_collection == receivers for sun in suns)


def test_surface_lit_only_by_stationary_light_gets_no_warning(scene):
    add_floor(size=1)
    set_stationary(add_sun())
    assert run_bake().result.warnings == []


def test_stationary_mesh_is_baked_as_static(scene):
    floor = set_stationary(add_floor())
    add_sun()
    assert get_mobility(floor) == "STATIC"
    assert run_bake().sample("Floor") == pytest.approx(1, abs=0.005)


def test_model_has_stationary_lights_but_no_static_ones(scene, tmp_path):
    add_floor()
    add_sun()
    set_stationary(add_light("POINT", 10))
    run_bake(tmp_path, output={"export": "glb"})
    assert open_scene(tmp_path / "level_lightmap.glb").objects.keys() == ["Floor", "Point"]
