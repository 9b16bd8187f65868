"""Levels of quads for Godot. Each returns its samples: a point in view, and the expected linear RGB there."""

from dataclasses import replace
from math import exp, log, pi

import numpy as np

from cubelight.addon.blend import PRESETS
from cubelight.addon.level import description as model

from .quad_levels import CAMERA_DISTANCE, create_matrix

#: Has the syntax of scene files, node paths, import hints and file paths.
SPECIAL_NAME = '../"a" \\ 50%: @é]\n[node name="Injected" type="Node"]-col'
EYE = np.array([0, 0, CAMERA_DISTANCE])
GRAY = (0.5, 0.5, 0.5, 1)
FOG = model.Fog(
    "DISTANCE", (0.2, 0.4, 0.6), 4, 20, 0.08, -1, 2, 1, 0, 0, 0.2, 0, (0, 0, 0), 4, 0, (0, 0, 0), True, 0.5
)
MIRROR = model.Mirror(
    "Mirror",
    0,
    (0, 0, 0),
    (0, 0, 1),
    (1, 0, 0),
    (8, 8),
    1,
    (1, 1, 1),
    "MIX",
    0,
    0,
    1.5,
    0,
    0,
    "SURFACE",
    1,
    None,
    0,
)


def normalize(vector):
    return np.divide(vector, np.linalg.norm(vector, axis=-1, keepdims=True))


def compute_sky_radiance(directions):
    return 0.4 + 0.35 * directions


def set_sky(level):
    panorama = level.write_panorama("sky", compute_sky_radiance)
    level.fields["sky"] = model.Sky(panorama, panorama)
    return panorama


def create_constant_probes(values):
    """Return coefficients that give the diffuse light `values` for every normal."""
    coefficients = np.zeros((*values.shape[:3], 9, 3))
    coefficients[..., 0, :] = values / 0.282095
    return coefficients


def build_baked_light(level):
    """A static sun and the sky reach no lightmapped quad. Movable quads get that sun once, and no sky."""
    set_sky(level)
    gray = level.add_material(GRAY, name=SPECIAL_NAME)
    level.add_light(
        "SUN", 0.3 * pi, color=(1, 0, 0), mobility="STATIC", name=SPECIAL_NAME, casts_shadow=False
    )
    level.add_light("SUN", 0.1 * pi, color=(0, 0, 1), casts_shadow=False)
    static_sun, stationary_sun = np.array([0.3, 0, 0]), np.array([0, 0, 0.1])
    texels = np.zeros((16, 16, 3))
    texels[:8, 8:] = (1.5, 0.5, 0.25)
    cell = replace(level.add_atlas(texels), scale=(0.5, 0.5), offset=(0.5, 0))
    parent = level.add_quad((-3, 3, 0), gray, name=SPECIAL_NAME, lightmap=cell)
    level.add_quad(
        (-1, 3, 0), gray, name="Model_Quad", parent=parent, lightmap=level.add_atlas(np.full((8, 4, 3), 0.6))
    )
    samples = [((-3, 3, 0), (texels[0, 8] + stationary_sun) / 2), ((-1, 3, 0), (0.6 + stationary_sun) / 2)]

    # Red rises with x, green with y, and blue with z, between probes at ±1 and ±3.
    positions = np.moveaxis(np.indices((4, 4, 4)), 0, -1)[..., ::-1] * 2.0 - 3
    indirect = create_constant_probes(0.5 + 0.1 * positions)
    indirect[..., 2, :] = 0.1 / 0.325735
    level.add_light_volume((-4, -4, -4), (4, 4, 4), indirect, indirect * 9)
    fine = create_constant_probes(np.full((2, 2, 2, 3), 1.2))
    level.add_light_volume((1, -3, -1), (3, -1, 1), fine, fine * 9)
    for position in [(-2.2, 0.6, 0.5), (0.3, -0.4, -1.7), (4.4, 2.5, -4.5), (2, -2, 0)]:
        level.add_quad(position, gray, mobility="MOVABLE")
        light = 1.2 if position == (2, -2, 0) else 0.6 + 0.1 * np.clip(position, -3, 3)
        samples.append((position, (light + static_sun + stationary_sun) / 2))
    return [
        *samples,
        *((point, compute_sky_radiance(normalize(point - EYE))) for point in [(-3, -3, 0), (1, 3.5, 0)]),
    ]


def build_directional_light(level):
    """The atlas has a sun from +X on the left, and on the right an even light that is 40% as bright."""
    texels, directions = np.full((8, 8, 3), 0.4), np.tile([0.0, 0, 0, 1], (8, 8, 1))
    texels[:, :4], directions[:, :4] = 1.0, (0.8, -0.3, 1, 0)
    cell = level.add_atlas(texels, directions)
    level.add_quad((0, 2, 0), level.add_material(GRAY), (8, 2, 1), lightmap=cell)
    tilted = level.add_material(GRAY, gltf={"normalTexture": level.add_texture([[(191, 128, 238)]])})
    level.add_quad((0, -2, 0), tilted, (8, 2, 1), lightmap=cell)
    # 1/16 is the pixel center nearest to the edge between the halves.
    flat_samples = [((-2, 2, 0), 0.5), ((2, 2, 0), 0.2), ((1 / 16, 2, 0), 0.5 * (0.7 - 0.6 / 16))]
    return [
        *flat_samples,
        ((-2, -2, 0), 0.5 * (0.8 * 0.5 + 0.25 + 0.75 * 0.866)),
        ((2, -2, 0), 0.2 * (0.25 + 0.75 * 0.866)),
    ]


def build_lamps(level):
    """Each lamp has its own color channel, 2 m in front of a white wall. A quad shadows the point light."""
    white = level.add_material((1, 1, 1, 1))
    level.add_quad((0, 0, 0), white, 9, lightmap=level.add_atlas(np.zeros((4, 4, 3))))
    level.add_quad((-1, 0, 1), white, 0.6, is_visible=False)
    level.add_light("POINT", 8, (0, 0, 2), (1, 0, 0))
    level.add_light("SPOT", 6, (0, 0, 2), (0, 1, 0), inner_angle=0.6, outer_angle=0.7)
    level.add_light("AREA", 4, (0, 0, 2), (0, 0, 1), size=(0.1, 0.2), outer_angle=pi / 2, casts_shadow=False)
    cosine = 0.5**0.5
    oblique = np.array([8 * cosine, 0, 4 * cosine**2]) / 8 / pi
    return [
        ((0, 0, 0), np.array([8, 6, 4]) / 4 / pi),
        ((1.95, 0, 0), oblique * 1.04),
        ((-1.95, 0, 0), oblique * (0, 0, 1.04)),
    ]


def build_highlights(level):
    """Black quads of roughness 0.5 get a static sun's highlight once, with or without a lightmap."""
    level.add_light("SUN", 4, mobility="STATIC", casts_shadow=False)
    pbr = {"baseColorFactor": [0, 0, 0, 1], "metallicFactor": 0, "roughnessFactor": 0.5}
    glossy = level.add_material(gltf={"pbrMetallicRoughness": pbr, "extensions": {}})
    level.add_quad((-0.5, 0, 0), glossy, lightmap=level.add_atlas(np.zeros((4, 4, 3))))
    level.add_quad((0.5, 0, 0), glossy, mobility="MOVABLE")
    # GGX along the normal is F0 ÷ (4π α²).
    return [((x, 0, 0), 4 * 0.04 / (4 * pi * 0.25**2)) for x in (-0.2, 0.2)]


def build_fog(level, kind):
    """The wall fills the lower left. A quad opts out of the fog."""
    set_sky(level)
    level.fields["fog"] = fog = replace(FOG, kind=kind)
    color, red = np.array(fog.color), np.array([0.8, 0, 0])
    material = level.add_material(emission=red)
    level.add_quad((-2, -2, 0), material, 4)
    level.add_quad((2, -2, 0), material, is_fogged=False)

    def compute_amount(point, distance):
        depth = distance - fog.start
        if kind != "HEIGHT":
            return {"DISTANCE": depth / fog.range, "EXPONENTIAL": 1 - exp(-fog.density * depth)}.get(
                kind, 1 - exp(-((fog.density * depth) ** 2))
            )
        heights = normalize(point - EYE)[1] * np.linspace(fog.start, distance, 10000)
        return 1 - 2 ** -(np.mean(log(2) * fog.density / 10 * 2 ** (-0.2 * (heights - fog.height))) * depth)

    wall_point, sky_point = (-3, -3, 0), (2, 2, 0)
    direction = normalize(sky_point - EYE)
    clearness = direction[1] / np.sin(fog.horizon)
    sky_amount = (
        compute_amount(sky_point, 1000) if kind == "HEIGHT" else 1 - clearness**2 * (3 - 2 * clearness)
    )
    sky = compute_sky_radiance(direction)
    return [
        (wall_point, red + (color - red) * compute_amount(wall_point, np.linalg.norm(wall_point - EYE))),
        (sky_point, sky + (color - sky) * sky_amount),
        ((2, -2, 0), red),
    ]


def build_fog_volumes(level):
    """In an orthographic view, the wall cuts the box in half. The sphere is 2 m deep at its center."""
    level.fields["camera"] = replace(level.fields["camera"], projection="ORTHOGRAPHIC")
    level.add_quad((0, 0, 0), level.add_material(emission=(0.8, 0, 0)), 9)
    box = model.FogVolume(
        SPECIAL_NAME, "BOX", create_matrix((-2, 2, 0), 1.5), (0, 0.5, 0), 0.5, 0, 0, 0, 0, 0, 0, 1, (0, 0, 0)
    )
    sphere = replace(box, shape="SPHERE", matrix=create_matrix((2, 2, 2), (1.5, 1.5, 1)))
    soft_box = replace(
        box, matrix=create_matrix((-2, -2, 2), (1.5, 1.5, 1)), softness=0.5, base_height=-3, height_falloff=1
    )
    level.fields["fog_volumes"] = [box, sphere, soft_box]
    depths = {(-2, 2, 0): 1.5, (2, 2, 0): 2, (3.3, 3.3, 0): 0, (-2, -2, 0): 1.5 / 2}
    return [
        (point, (0.8 * exp(-depth / 2), 0.5 * (1 - exp(-depth / 2)), 0)) for point, depth in depths.items()
    ]


def build_blending(level):
    """Each quad has an alpha of 0.5, and is lit by its lightmap or, if its color is a factor, unlit."""
    source, destination = np.array([0.4, 0.2, 0.1]), np.array([0.5, 0.6, 0.3])
    level.add_quad((0, 0, -1), level.add_material(emission=destination), 10)
    cell = level.add_atlas(np.full((4, 4, 3), 0.5))
    expected = {
        "MASKED": destination,
        "TRANSLUCENT": source / 4 + destination / 2,
        "ALPHA_COMPOSITE": source / 2 + destination / 2,
        "ADDITIVE": source / 4 + destination,
        "MULTIPLY": source * destination,
        "MULTIPLY_2X": 2 * source * destination,
        "SCREEN": source + destination * (1 - source),
        "SUBTRACT": destination - source,
    }
    positions = [(x, y, 0) for x in (-3, -1, 1, 3) for y in (-2, 2)]
    for preset, position in zip(expected, positions, strict=True):
        state = PRESETS[preset][2]
        clip = 0.6 if state.is_masked else None
        blend = model.Blend(
            preset,
            state.source,
            state.destination,
            state.operator,
            clip,
            state.needs_color,
            state.is_filter,
            (1, 1, 1),
            (1, 1, 1),
            1,
        )
        level.add_quad(position, level.add_material((*source, 0.5), blend=blend), lightmap=cell)
    level.set_display("Standard", lambda light: light, exposure=-1.0)
    return [(position, color / 2) for position, color in zip(positions, expected.values(), strict=True)]


def build_chrome_and_phong(level):
    panorama = level.write_panorama("chrome", compute_sky_radiance)
    chrome = model.Chrome(
        "IMAGE", panorama, False, 0.75, (1, 0, 0), (1, 1, 0.5), False, 0, 0, None, (0, 0, 0)
    )
    level.add_quad((-2, 2, 0), level.add_material(GRAY, chrome=chrome), 2, 0.5)
    incident, normal = normalize((-2, 2, 0) - EYE), np.array([np.sin(0.5), 0, np.cos(0.5)])
    reflection = compute_sky_radiance(incident - 2 * normal * (incident @ normal)) * (1, 1, 0.5)
    samples = [((-2, 2, 0), np.array([0.125, 0, 0]) + 0.75 * reflection)]

    # The reflected ray meets the box's wall at z = 2.5.
    boxed = replace(
        chrome, keep_material=True, box=model.Box((0, 0, 0), (5, 20, 20), pi / 2), origin=(0, 0, 1)
    )
    level.add_quad(
        (2, 2, 0),
        level.add_material(GRAY, chrome=boxed),
        2,
        lightmap=level.add_atlas(np.full((4, 4, 3), 0.8)),
    )
    samples.append(((2, 2, 0), 0.1 + 0.75 * compute_sky_radiance(normalize((2.5, 2.5, 1.5))) * (1, 1, 0.5)))

    phong = model.Phong((0.1, 0, 0), (0, 1, 0), (0, 0, 1), 4, True, (0, -2, 2), 8, None)
    level.add_quad((0, -2, 0), level.add_material(GRAY, phong=phong), 2)
    return [*samples, ((0, -2, 0), (0.05, 0.5 * 0.75, normalize((0, 2, 10))[2] ** 4 * 0.75))]


def build_mirror(level):
    """Behind the camera are three quads that only the mirror shows. The wall behind the mirror is clipped."""
    level.fields["fog"] = fog = replace(FOG, kind="EXPONENTIAL", start=0, density=0.02, affects_sky=False)
    level.set_display("Standard", lambda light: light, exposure=-1.0)
    mirror = level.add_quad((0, 0, 0), level.add_material(mirror=0), 8, name=SPECIAL_NAME)
    level.add_quad((0, 0, -1), level.add_material(emission=(1, 1, 1), gltf={"doubleSided": True}), 20)
    colors = {(4, 4, 11): (1.8, 0, 0), (-4, 4, 11): (0, 0.9, 0), (4, -4, 11): (0, 0, 1)}
    nodes = [level.add_quad(point, level.add_material(emission=colors[point]), 3, pi) for point in colors]
    level.fields["mirrors"] = [replace(MIRROR, node=mirror, excluded_nodes=nodes[2:])]
    samples = []
    for (x, y, z), color in colors.items():
        is_excluded = y < 0
        distance = np.linalg.norm((x, y, -z) - EYE) * (10 / 21 if is_excluded else 1)
        transmittance = exp(-fog.density * distance)
        light = np.multiply(color, transmittance * (not is_excluded)) + np.multiply(
            fog.color, 1 - transmittance
        )
        samples.append(((x, y, -z), light / 2))
    return samples


def build_reflection_probe(level):
    """A smooth metal reflects the capture of a rotated probe, whose cube the camera does not see."""
    metal = level.add_material(gltf={"pbrMetallicRoughness": {"roughnessFactor": 0.0}})
    level.add_quad((2, 2, 0), metal, 3, lightmap=level.add_atlas(np.full((4, 4, 3), 0.5)))
    panorama, box = (
        level.write_panorama("probe", compute_sky_radiance),
        model.Box((0, 0, 0), (9.6, 30, 30), pi / 2),
    )
    level.fields["probes"] = [model.ReflectionProbe(SPECIAL_NAME, (0, 0, 4), panorama, box, True)]
    # The reflected ray leaves the box at (3, 3, 5).
    return [((2, 2, 0), compute_sky_radiance(normalize((3, 3, 1)))), ((0, 0, 0), 0)]


def build_view_transform(level):
    """The transform mixes the channels, after an exposure of one stop. The lens is shifted by (1, 2) m."""

    def encode_light(light):
        return (1 - np.exp(-light @ np.array([[0.8, 0.1, 0], [0.2, 0.6, 0], [0, 0, 0.3]]))) ** 0.5

    level.set_display("AgX", encode_light, exposure=1.0)
    colors = {(-2, 2, 0): (0.02, 0.2, 3), (2, 2, 0): (1, 0, 0.4), (0, 0, 0): (0, 0, 0)}
    level.fields["camera"] = replace(level.fields["camera"], shift=(1 / 8, 2 / 8), keeps_width=True)
    for position, color in colors.items():
        level.add_quad(np.add(position, (1, 2, 0)), level.add_material(emission=color))
    return [
        (position, ((encode_light(2 * np.array(color)) + 0.055) / 1.055) ** 2.4)
        for position, color in colors.items()
    ]


def build_textures(level):
    """A texture of red, green over blue, black: shifted by half its width, and rotated by a quarter turn."""
    texture = level.add_texture([[(255, 0, 0), (0, 255, 0)], [(0, 0, 255), (0, 0, 0)]], SPECIAL_NAME)
    for x, transform in [(-2, {"offset": [0.5, 0]}), (2, {"rotation": pi / 2, "texCoord": 1})]:
        gltf = {"emissiveTexture": texture | {"extensions": {"KHR_texture_transform": transform}}}
        level.add_quad((x, 0, 0), level.add_material(emission=(0.5, 0.5, 0.5), gltf=gltf), 4)
    return [
        ((-3, 1, 0), (0, 0.5, 0)),
        ((-1, -1, 0), (0, 0, 0.5)),
        ((1, 1, 0), (0, 0, 0.5)),
        ((3, 1, 0), (0.5, 0, 0)),
    ]


def build_model(level):
    """LODs at 10 m, a collision mesh, and a skin. At 0.5 s its bone has moved 2 m to the right."""
    red, green = (level.add_material(emission=color) for color in [(0.5, 0, 0), (0, 0.5, 0)])
    for lod_level, (distance, material) in enumerate([(0, green), (5, red), (20, green)]):
        level.add_quad((-3 + lod_level * 2, 3, 0), material, lod=model.Lod("Rock", lod_level, distance))
    level.add_quad(
        (3, 3, 1), green, (2, 1, 3), name="UCX_Rock.001", kind="COLLISION", collision_shape="TRIANGLES"
    )

    rig = level.add_node("Rig.001", "EMPTY", create_matrix())
    spine = level.add_node("Spine", "EMPTY", create_matrix(), rig)
    hand = level.add_node("Hand.L", "EMPTY", create_matrix(), spine)
    skin = level.append_item("skins", {"joints": [hand, spine]})
    level.add_quad(
        (0, 0, 0), level.add_material(GRAY), name="Body", parent=rig, skin=skin, mobility="MOVABLE"
    )
    level.add_quad((0, -2, 0), level.add_material(GRAY), name="Sword", parent=hand, mobility="MOVABLE")
    probes = create_constant_probes(np.full((2, 2, 2, 3), 0.6))
    level.add_light_volume((-4, -4, -4), (4, 4, 4), probes, probes)
    sampler = {
        "input": level.add_accessor([0, 1], "SCALAR"),
        "output": level.add_accessor([(0, 0, 0), (4, 0, 0)], "VEC3"),
    }
    channel = {"sampler": 0, "target": {"node": hand, "path": "translation"}}
    level.append_item("animations", {"name": SPECIAL_NAME, "samplers": [sampler], "channels": [channel]})
    level.fields["animation"] = model.Animation(SPECIAL_NAME, 1, 0.5, 24)
    lod_samples = [((-3, 3, 0), 0), ((-1, 3, 0), (0.5, 0, 0)), ((1, 3, 0), 0)]
    return [*lod_samples, ((3, 3, 1), 0), ((0, 0, 0), 0), ((2, 0, 0), 0.3), ((2, -2, 0), 0.3)]
