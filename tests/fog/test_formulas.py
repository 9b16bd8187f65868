"""Rendered fog against its formulas."""

import bpy
import numpy as np
import pytest

from cubelight.addon.fog import fog
from cubelight.shaders.graph.builder import add_node
from support.fog import (
    FOG_COLOR,
    SIZE,
    SURFACE_COLOR,
    assert_matches,
    compute_linear_fog,
    compute_plane_distance,
    create_floor_view,
    create_material,
    lerp,
)
from support.scenes import (
    add_camera,
    add_light,
    add_primitive,
    compute_camera_rays,
    create_diffuse_material,
    create_emission_material,
    render_image,
    render_without_addon,
    set_up_render,
    set_world,
)

RENDERERS = ["cycles", "eevee"]


def integrate_transmittance(origins, directions, distance, layers, start=0.0):
    """Return 2^-τ by numerical integration along each ray. Layers are (density, falloff, height in m)."""
    span = np.maximum(distance - start, 0)
    ray_distances = start + span[..., None] * (np.arange(2000) + 0.5) / 2000
    z = origins[..., 2:] + directions[..., 2:] * ray_distances
    density = sum(p / 10 * 2 ** (-k / 10 * (z - h)) for p, k, h in layers)
    return 2 ** -(np.log(2) * density.mean(-1) * span)


@pytest.mark.parametrize("renderer", RENDERERS)
def test_distance_fog_matches_linear_formula(scene, renderer):
    _, distance, *_ = create_floor_view()
    bpy.ops.cubelight.add_fog(start=5, range=6, color=FOG_COLOR)
    amount = compute_linear_fog(distance, 5, 6)
    assert (amount.min(), amount.max()) == (0, 1)
    assert_matches(render_image(renderer, SIZE, 1), lerp(SURFACE_COLOR, FOG_COLOR, amount), renderer)


def test_distance_fog_uses_depth_in_orthographic_view(scene):
    _, distance, *_ = create_floor_view(type="ORTHO", ortho_scale=8)
    bpy.ops.cubelight.add_fog(start=3, range=4, color=FOG_COLOR)
    assert_matches(
        render_image("cycles", SIZE, 1), lerp(SURFACE_COLOR, FOG_COLOR, compute_linear_fog(distance, 3, 4))
    )


@pytest.mark.parametrize(("kind", "power"), [("EXPONENTIAL", 1), ("EXPONENTIAL_SQUARED", 2)])
@pytest.mark.parametrize("meters", [1, 0.01])
def test_exponential_fog_density_is_per_meter(scene, kind, power, meters):
    _, distance, *_ = create_floor_view()
    scene.unit_settings.scale_length = meters
    bpy.ops.cubelight.add_fog(kind=kind, start=4.5, density=0.2 / meters, color=FOG_COLOR)
    transmittance = np.exp(-((0.2 * np.maximum(distance - 4.5, 0)) ** power))
    assert_matches(render_image("cycles", SIZE, 1), lerp(FOG_COLOR, SURFACE_COLOR, transmittance))


def test_height_fog_defaults_match_unreal(scene):
    add_primitive(
        "plane", create_emission_material(1.0), size=50, location=(0, 100, 0), rotation=(np.pi / 2, 0, 0)
    )
    add_camera((0, 0, 0), (0, 1, 0), lens=5000, clip_end=200)
    bpy.ops.cubelight.add_fog(kind="HEIGHT")
    np.testing.assert_allclose(
        render_image("cycles", (3, 3))[1, 1, :3], lerp(1.0, (0.447, 0.638, 1), 0.092), 5e-4
    )


@pytest.mark.parametrize("renderer", RENDERERS)
def test_height_fog_matches_numerical_integration(scene, renderer):
    _, distance, origins, directions = create_floor_view()
    sun = add_light("SUN", 0, location=(-1, 5, -2))
    bpy.ops.cubelight.add_fog(
        kind="HEIGHT",
        color=FOG_COLOR,
        start=1,
        density=2,
        height=1,
        height_falloff=4,
        max_opacity=0.7,
        cutoff_distance=16,
        second_density=0.5,
        second_height_falloff=0,
        second_height_offset=2,
        directional_color=(0.5, 0.3, 0),
        directional_exponent=3,
        directional_start=4,
    )
    layers = [(2, 4, 1), (0.5, 0, 3)]
    transmittance = integrate_transmittance(origins, directions, distance, layers, start=1)
    inscattering_fraction = np.maximum(distance - 1 - 4, 0) / (distance - 1)
    inscattering = np.maximum(directions @ sun.location.normalized(), 0) ** 3 * (
        1 - transmittance**inscattering_fraction
    )
    expected = lerp(FOG_COLOR, SURFACE_COLOR, np.maximum(transmittance, 0.3)) + inscattering[..., None] * (
        0.5,
        0.3,
        0,
    )
    expected[distance > 16] = SURFACE_COLOR
    assert transmittance.min() < 0.3 < transmittance.max()
    assert distance.max() > 16
    assert_matches(render_image(renderer, SIZE, 1), expected, renderer)


def test_sky_fog_fades_horizon_without_changing_lighting(scene):
    set_world(SURFACE_COLOR)
    add_primitive(
        "plane", create_diffuse_material(1.0), size=0.3, location=(0, 2, 0), rotation=(np.pi / 2, 0, 0)
    )
    _, directions = compute_camera_rays(add_camera((0, 0, 0), (0, 1, 0), lens=18), SIZE)
    bpy.ops.cubelight.add_fog(start=5, color=FOG_COLOR, sky=True, horizon=0.5)
    elevation = np.clip(directions[..., 2] / np.sin(0.5), 0, 1)
    scene.world.cycles.sampling_method = "NONE"  # Every sample of the card is then exact.
    pixels = render_image("cycles", SIZE, 1)
    assert_matches(pixels[:, :12], lerp(FOG_COLOR, SURFACE_COLOR, elevation**2 * (3 - 2 * elevation))[:, :12])
    assert_matches(pixels[16, 16], SURFACE_COLOR)


def test_height_fog_affects_sky_only_when_enabled(scene):
    set_world(SURFACE_COLOR)
    origins, directions = compute_camera_rays(add_camera((0, 0, 30), (0, 1, 30), lens=18), SIZE)
    bpy.ops.cubelight.add_fog(kind="HEIGHT", color=FOG_COLOR, density=0.1)
    assert_matches(render_image("cycles", SIZE, 1), SURFACE_COLOR)
    scene.cubelight_fog_sky = True
    pixels = render_image("cycles", SIZE, 1)
    transmittance = integrate_transmittance(
        origins[:12], directions[:12], np.full((12, 32), 5000.0), [(0.1, 0.2, 0)]
    )
    assert_matches(pixels[:12], lerp(FOG_COLOR, SURFACE_COLOR, transmittance))
    assert_matches(pixels[16:], FOG_COLOR)


def create_mirror_view(roughness=0.0, probe=False, **camera_settings):
    """Add a wall and a mirror floor. Return the rays, and the path lengths to the mirror and the wall."""
    glossy_inputs = {"Color": 1.0, "Roughness": roughness}
    add_primitive(
        "plane", create_material(lambda tree: add_node(tree, "BsdfAnisotropic", glossy_inputs)[0]), size=40
    )
    add_primitive(
        "plane",
        create_emission_material(SURFACE_COLOR),
        size=60,
        location=(0, 6, 0),
        rotation=(np.pi / 2, 0, 0),
    )
    if probe:
        bpy.ops.object.lightprobe_add(type="PLANE", location=(0, 0, 0.005))
        bpy.context.object.scale = (20, 20, 1)
        bpy.context.scene.eevee.use_raytracing = True
    origins, directions = compute_camera_rays(
        add_camera((1, -4, 3), (0, 0, 0), **{"lens": 70} | camera_settings), SIZE
    )
    return (
        origins,
        directions,
        compute_plane_distance(origins, directions, 2, 0),
        compute_plane_distance(origins, directions, 1, 6),
    )


@pytest.mark.parametrize(
    ("renderer", "view"),
    [
        ("cycles", {}),
        ("cycles", {"probe": True, "roughness": 0.006}),
        ("cycles", {"probe": True, "type": "ORTHO", "ortho_scale": 3}),
        ("eevee", {"probe": True}),
    ],
)
def test_reflection_is_fogged_over_total_path_length(scene, renderer, view):
    *_, total_length = create_mirror_view(**view)
    bpy.ops.cubelight.add_fog(start=3, range=16, color=FOG_COLOR)
    error = render_image(renderer, SIZE, 1)[..., :3] - lerp(
        SURFACE_COLOR, FOG_COLOR, compute_linear_fog(total_length, 3, 16)
    )
    # EEVEE keeps reflections at half size, with five or six bits of precision.
    assert np.abs(error[2:-2, 2:-2]).mean() < {"cycles": 0.001, "eevee": 0.015}[renderer]


def test_height_fog_integrates_along_reflected_ray(scene):
    origins, directions, mirror_distance, total_length = create_mirror_view()
    bpy.ops.cubelight.add_fog(kind="HEIGHT", density=2, height_falloff=5, color=FOG_COLOR)
    bounce = origins + directions * mirror_distance[..., None]
    transmittance = integrate_transmittance(origins, directions, mirror_distance, [(2, 5, 0)])
    transmittance *= integrate_transmittance(
        bounce, directions * (1, 1, -1), total_length - mirror_distance, [(2, 5, 0)]
    )
    assert_matches(render_image("cycles", SIZE, 1), lerp(FOG_COLOR, SURFACE_COLOR, transmittance))


def test_fog_does_not_change_lighting_or_noise(scene):
    material = bpy.data.materials.new("Principled")
    add_primitive("uv_sphere", material)
    add_primitive("cube", create_diffuse_material(0.5), size=30)
    add_light("POINT", 500, location=(2, -3, 4))
    add_camera((0, -3, 0), lens=100)
    unfogged = render_image("cycles", SIZE, 4)
    bpy.ops.cubelight.add_fog(start=4, range=1, color=(5, 5, 5))
    np.testing.assert_allclose(
        render_image("cycles", SIZE, 4), unfogged, atol=0.02 * unfogged[..., :3].mean()
    )


def test_keyframes_and_opt_out_render_without_addon(scene, tmp_path):
    _, distance, *_ = create_floor_view()
    add_primitive(
        "plane", create_emission_material(SURFACE_COLOR), size=0.7, location=(0, 0, 0.01)
    ).cubelight_fogged = False
    bpy.ops.cubelight.add_fog(start=1, color=FOG_COLOR)
    for frame, extent in ((1, 100), (5, 9)):
        fog.control(scene, "range").default_value = extent
        fog.control(scene, "range").keyframe_insert("default_value", frame=frame)
    fog.control(scene, "range").default_value = 100
    scene.frame_current = 5
    set_up_render("cycles", SIZE, 1)
    bpy.ops.wm.save_as_mainfile(filepath=str(tmp_path / "fog.blend"))
    pixels = render_without_addon(tmp_path / "fog.blend")
    assert_matches(pixels[:12], lerp(SURFACE_COLOR, FOG_COLOR, compute_linear_fog(distance, 1, 9))[:12])
    assert_matches(pixels[16, 16], SURFACE_COLOR)
