"""Pixels of the three.js loader against answers known from geometry. One browser renders every level."""

import json
from dataclasses import replace

import bpy
import numpy as np
import pytest

from cubelight.addon.level import description
from cubelight.addon.level.engines import WriteContext, threejs
from cubelight.addon.level.settings import ExportSettings
from support import browser
from support.card_level import (
    FACING_UP,
    LUT_STOPS,
    LUT_TOE,
    CardLevel,
    compute_panorama_directions,
    create_matrix,
)
from support.fog import FOG_COLOR, compute_linear_fog, lerp

pytestmark = pytest.mark.skipif(
    bpy.app.version < (5, 3), reason="the browser does not depend on Blender's version"
)

ALBEDO, RED, GREEN = np.array([0.8, 0.5, 0.2]), np.array([0.9, 0.1, 0.1]), np.array([0.1, 0.9, 0.1])
SKY_COLOR = np.array([0.3, 0.4, 0.7])
#: The row of cards is seen along −Z, from 5 m. Card i is at x = i − 7.5, and has 8 × 8 pixels.
ROW_SIZE, VIEW_SIZE = (128, 8), (144, 96)
ROW_CAMERA = description.Camera(
    "Camera", None, create_matrix((0, 0, 5)), "ORTHOGRAPHIC", 16, 1, 1, True, (0, 0), 0.1, 100
)
#: Its frame is wider than VIEW_SIZE, and shifted so that the horizon is in the upper half.
VIEW_CAMERA = description.Camera(
    "Camera", None, create_matrix((0, 2, 6)), "PERSPECTIVE", 2, 0.8, 1, True, (0.1, -0.25), 0.1, 1000
)
FOG = description.Fog(
    "DISTANCE", tuple(FOG_COLOR), 1, 16, 0.1, 0, 0.2, 1, 0, 0, 0.2, 0, (0, 0, 0), 4, 0, (0, 0, -1), False, 0.3
)
LEVEL_NAME = "</title></script><script>document.title = 'x'</script> & \"$title\""

_SCRIPT = """
const THREE = await import("three");
const {loadLevel} = await import("/lighting/cubelight/level.js");
const renderer = new THREE.WebGLRenderer();
renderer.debug.onShaderError = (gl, program, ...shaders) => {
  throw new Error(shaders.map((shader) => gl.getShaderInfoLog(shader)).join());
};
function readPixels(level, [width, height]) {
  const target = new THREE.WebGLRenderTarget(width, height, {type: THREE.FloatType});
  const pixels = new Float32Array(4 * width * height);
  level.renderLinear(target);
  renderer.readRenderTargetPixels(target, 0, 0, width, height, pixels);
  return {width, height, pixels: Array.from(pixels)};
}
const results = {images: {}};
for (const [name, size] of Object.entries(sizes)) {
  const level = await loadLevel(`/${name}/level.json`, renderer);
  results.images[name] = readPixels(level, size);
  if (name === "lighting") {
    const [first, second] = level.nodes;
    results.isMaterialShared = first.material === second.material;
    results.isBufferShared = first.geometry.attributes.position === second.geometry.attributes.position;
    results.collisionCount = level.collisionMeshes.length;
    const material = new THREE.MeshPhysicalMaterial({specularIntensity: 0});
    level.addMovable(new THREE.Mesh(new THREE.PlaneGeometry(), material).translateX(7.5));
    level.update(1);
    level.camera.position.z = 20;
    readPixels(level, size);
    results.images.later = readPixels(level, size);
  }
  level.dispose();
}
const page = await openPage("/page/index.html?ui=0", 24, 16);
results.page = {canvas: readCanvas(page), title: page.title, text: page.body.innerText};
const controlledPage = await openPage("/page/index.html", 24, 16);
results.toolbarText = controlledPage.body.innerText;
async function readNextFrame(source = controlledPage) {
  for (const _ of [1, 2]) await new Promise(source.defaultView.requestAnimationFrame);
  return readCanvas(source);
}
results.orbitFrames = [await readNextFrame()];
controlledPage.querySelector("canvas").dispatchEvent(new WheelEvent("wheel", {deltaY: 2000}));
results.orbitFrames.push(await readNextFrame());
controlledPage.getElementById("reset").click();
results.orbitFrames.push(await readNextFrame());
const indoorPage = await openPage("/indoor/index.html", 24, 16);
const indoorCanvas = indoorPage.querySelector("canvas");
results.indoorFrames = {initial: await readNextFrame(indoorPage)};
indoorCanvas.dispatchEvent(new WheelEvent("wheel", {deltaY: -2000}));
results.indoorFrames.atWall = await readNextFrame(indoorPage);
indoorCanvas.dispatchEvent(new PointerEvent("pointermove", {buttons: 1, isPrimary: true, movementX: 785}));
results.indoorFrames.turned = await readNextFrame(indoorPage);
indoorPage.getElementById("reset").click();
indoorPage.defaultView.dispatchEvent(new KeyboardEvent("keydown", {code: "KeyW"}));
while ((results.indoorFrames.walked = await readNextFrame(indoorPage)) === results.indoorFrames.initial);
indoorPage.defaultView.dispatchEvent(new KeyboardEvent("keyup", {code: "KeyW"}));
results.errorText = (await openPage("/incomplete/index.html?ui=0", 24, 16)).body.innerText;
const animatedPage = await openPage("/animated/index.html", 24, 16);
results.playedFrames = [await readNextFrame(animatedPage)];
while (results.playedFrames[0] === (results.playedFrames[1] = await readNextFrame(animatedPage)));
animatedPage.getElementById("play").click();
results.pausedFrames = [await readNextFrame(animatedPage), await readNextFrame(animatedPage)];
return results;
"""


def get_card_position(index, z=0.0):
    return (index - 7.5, 0, z)


def get_card_color(pixels, index):
    return pixels[3:5, 8 * index + 3 : 8 * index + 5].mean((0, 1))


def assert_close(actual, expected, tolerance=0.004):
    np.testing.assert_allclose(actual, np.broadcast_to(expected, actual.shape), rtol=0.01, atol=tolerance)


def compute_view_rays():
    """Return the position of VIEW_CAMERA and the direction of each pixel."""
    width, height = VIEW_SIZE
    frame_height = 2 * np.tan(VIEW_CAMERA.vertical_fov / 2)
    frame_size = np.array([frame_height * VIEW_CAMERA.aspect_ratio, frame_height])
    offsets = np.stack(
        np.meshgrid(np.arange(width) + 0.5 - width / 2, height / 2 - 0.5 - np.arange(height)), -1
    )
    points = offsets * frame_size[0] / width + frame_size * VIEW_CAMERA.shift
    directions = np.dstack([points, np.full((height, width), -1)])
    return np.array(VIEW_CAMERA.matrix[12:15]), directions / np.linalg.norm(
        directions, axis=-1, keepdims=True
    )


def create_light(cards, light_type, position, rotation=None, *, is_baked=False, intensity=1.0, **members):
    node, matrix = cards.add_node(None, position, rotation, kind="LIGHT"), create_matrix(position, rotation)
    mobility = "STATIC" if is_baked else "STATIONARY"
    return description.Light(
        "Light", light_type, mobility, is_baked, node, matrix, (1, 1, 1), intensity, **members
    )


def create_coefficients(irradiance, counts=(2, 2, 2)):
    """Return probes whose D is `irradiance`, which broadcasts to (z, y, x), for any normal."""
    coefficients = np.zeros((*counts[::-1], 9, 3))
    coefficients[..., 0, :] = np.asarray(irradiance)[..., None] / 0.282095
    return coefficients


def encode_direction(direction):
    """Return the radiance of the test panorama."""
    return 0.5 + 0.5 * np.asarray(direction) / np.linalg.norm(direction, axis=-1, keepdims=True)


TILT = np.array([[0.8, 0, 0.6], [0, 1, 0], [-0.6, 0, 0.8]])
FACING_LEFT = np.array([[0, 0, -1], [0, 1, 0], [1, 0, 0]])
SUN_ROTATION = np.array([[1, 0, 0], [0, 0.8, 0.6], [0, -0.6, 0.8]])
ATLAS_CELLS = [
    description.LightmapCell(0, (0.25, 0.25), offset, 2) for offset in ((0.125,) * 2, (0.625,) * 2)
]
PHONG = description.Phong((0.1,) * 3, (1, 0.9, 0.8), (0.5,) * 3, 4, True, (2.5, 0, 2), 10, None)
BOX, BOX_ORIGIN = description.Box((0, 0, 0), (20, 6, 6), 0), (1, 1, 0)


def write_lighting_level(directory):
    cards = CardLevel(directory, SKY_COLOR)
    atlas = cards.write_image(np.kron([[0.5, 9], [9, 0.25]], np.ones((4, 4)))[..., None] * np.ones(3))
    directions = cards.write_image(np.tile([0.5, 0, -0.25, 1.25], (8, 8, 1)))
    panorama = cards.write_panorama(encode_direction(compute_panorama_directions(128)), strength=2)
    diffuse = cards.add_material(ALBEDO)
    for index, cell in enumerate(ATLAS_CELLS):
        cards.add_node(diffuse, get_card_position(index), lightmap=cell, probe=0)
    cards.add_node(diffuse, get_card_position(2), TILT, lightmap=replace(ATLAS_CELLS[0], atlas=1), probe=0)
    moving = cards.add_node(diffuse, get_card_position(3), mobility="MOVABLE", probe=0)
    cards.animate_position(moving, get_card_position(3), get_card_position(5))
    cards.add_node(diffuse, get_card_position(5), TILT, probe=0)
    cards.add_node(diffuse, get_card_position(6), kind="COLLISION")
    for level, color in enumerate((RED, GREEN)):
        lod = description.Lod("Group", level, 12.0 * level)
        cards.add_node(cards.add_material(emission=color), get_card_position(7, level), lod=lod, probe=0)
    cards.add_node(cards.add_material(ALBEDO, phong=PHONG), get_card_position(8), probe=0)
    chrome = description.Chrome(
        "PROBE", panorama, False, 0.75, (0.4,) * 3, (1, 1, 0.5), False, 0, 0, None, (0,) * 3
    )
    cards.add_node(cards.add_material(ALBEDO, chrome=chrome), get_card_position(9), TILT, probe=0)
    cards.add_node(cards.add_material((1, 1, 1), metal_roughness=0), get_card_position(10), TILT, probe=0)
    dynamic_chrome = replace(chrome, is_dynamic=True, amount=1, origin=get_card_position(12))
    cards.add_node(cards.add_material(chrome=dynamic_chrome), get_card_position(12), TILT, probe=0)
    # Edge-on to the camera, and along the reflected ray.
    cards.add_node(cards.add_material(emission=RED), get_card_position(14, 0.6), FACING_LEFT, probe=0)

    fine_coefficients = create_coefficients(0.5)
    fine_coefficients[..., 3, :], fine_coefficients[..., 7, :] = 0.3 / 0.325735, 0.2 / 0.273137
    volumes = [
        cards.write_light_volume(
            (-8, -2, -2), (8, 2, 2), create_coefficients([0.2, 1.0]), create_coefficients(0.1)
        ),
        cards.write_light_volume((-3, -1, -1), (-2, 1, 1), fine_coefficients, create_coefficients(0)),
    ]
    return cards.write_level(
        ROW_CAMERA,
        atlases=[description.Atlas(atlas, 8, 8), description.Atlas(atlas, 8, 8, directions)],
        light_volumes=volumes,
        lights=[create_light(cards, "SUN", (0, 0, 0), is_baked=True, intensity=0.5)],
        probes=[description.ReflectionProbe("Probe", BOX_ORIGIN, panorama, BOX, True)],
        animation=description.Animation("Clip", 2, 0, 24),
    )


def write_live_light_level(directory):
    """A wall, and above the row of pixels an occluder of each light. The sun comes from above."""
    cards = CardLevel(directory)
    diffuse = cards.add_material(ALBEDO)
    cards.add_node(diffuse, (0, 0, 0), size=16)
    cards.add_node(diffuse, (-5.5, 1.5, 2))
    cards.add_node(diffuse, (3.5, 2, 1), size=0.5)
    lights = [
        create_light(cards, "SUN", (0, 0, 0), SUN_ROTATION),
        create_light(cards, "POINT", (3.5, 4, 2), intensity=8),
        create_light(cards, "SPOT", (-1.5, 0, 2), intensity=4, inner_angle=0.2, outer_angle=0.3),
    ]
    return cards.write_level(ROW_CAMERA, lights=lights)


def write_many_shadows_level(directory):
    """Nine suns with one occluder, and more spot lights than any GPU has texture units, which face away."""
    cards = CardLevel(directory)
    diffuse = cards.add_material(ALBEDO)
    cards.add_node(diffuse, (0, 0, 0), size=16)
    cards.add_node(diffuse, (-5.5, 1.5, 2))
    lights = [create_light(cards, "SUN", (0, 0, 0), SUN_ROTATION, intensity=1 / 9) for _ in range(9)]
    lights += [create_light(cards, "SPOT", (0, 0, -1), inner_angle=0.2, outer_angle=0.3) for _ in range(25)]
    return cards.write_level(ROW_CAMERA, lights=lights)


HIGHLIGHT_ROUGHNESS = 0.5


def write_highlight_level(directory):
    """White metal under a baked sun from above. Card 1 is dark in the atlas, and card 2 is occluded."""
    cards = CardLevel(directory)
    atlas = cards.write_image(np.kron([[0.8 / np.pi, 0], [0, 0]], np.ones((4, 4)))[..., None] * np.ones(3))
    metal = cards.add_material((1, 1, 1), metal_roughness=HIGHLIGHT_ROUGHNESS)
    for index in range(3):
        cards.add_node(metal, get_card_position(index), lightmap=ATLAS_CELLS[index % 2])
    cards.add_node(cards.add_material(GREEN, is_unlit=True), get_card_position(4))
    cards.add_node(metal, (-5.5, 1.5, 2), lightmap=ATLAS_CELLS[0])
    sun = create_light(cards, "SUN", (0, 0, 0), SUN_ROTATION, is_baked=True)
    return cards.write_level(ROW_CAMERA, atlases=[description.Atlas(atlas, 8, 8)], lights=[sun])


SOURCE, ALPHA = np.array([0.3, 0.1, 0.6]), 0.4
#: (source factor, destination factor, operator, clip, is_filter): the result over SKY_COLOR.
BLEND_RESULTS = {
    ("SRC_ALPHA", "INV_SRC_ALPHA", "ADD", 0.3, False): SOURCE,
    ("SRC_ALPHA", "INV_SRC_ALPHA", "ADD", 0.5, False): SKY_COLOR,
    ("ONE", "INV_SRC_ALPHA", "ADD", None, False): SOURCE + SKY_COLOR * (1 - ALPHA),
    ("SRC_ALPHA", "ONE", "ADD", None, True): SOURCE * ALPHA + SKY_COLOR,
    ("DEST_COLOR", "SRC_COLOR", "ADD", None, True): 2 * SOURCE * SKY_COLOR,
    ("ONE", "ONE", "REV_SUBTRACT", None, True): SKY_COLOR - SOURCE,
}
#: A box of fog from 1 m to 3 m in front of the cards from index 8 on.
FOG_VOLUME = description.FogVolume(
    "Volume",
    "BOX",
    create_matrix((4, 0, 2), None, (4, 4, 1)),
    tuple(RED),
    0.3,
    0,
    0,
    0,
    0,
    0,
    0,
    1,
    (0, 0, 0),
)


def write_blend_level(directory):
    cards = CardLevel(directory, SKY_COLOR)
    for index, (*state, is_filter) in enumerate(BLEND_RESULTS):
        blend = description.Blend(None, *state, True, is_filter, (1, 1, 1), (1, 1, 1), 1)
        material = cards.add_material(emission=SOURCE, alpha=ALPHA, blend=blend)
        cards.add_node(material, get_card_position(index))
    cards.add_node(cards.add_material(emission=SOURCE, alpha=ALPHA), get_card_position(9), is_fogged=False)
    return cards.write_level(ROW_CAMERA, fog=FOG, fog_volumes=[FOG_VOLUME])


FLOOR_FOGS = {
    "height_fog": replace(
        FOG,
        kind="HEIGHT",
        density=0.9,
        height_falloff=6,
        second_density=0.2,
        second_height_offset=1,
        directional_color=(0.3, 0.2, 0),
        directional_start=2,
    ),
    "squared_fog": replace(FOG, kind="EXPONENTIAL_SQUARED", affects_sky=True),
}


def write_floor_level(directory, fog):
    cards = CardLevel(directory, SKY_COLOR)
    cards.add_node(cards.add_material(emission=RED), (0, 0, 0), FACING_UP, 400)
    return cards.write_level(VIEW_CAMERA, fog=fog)


FLOOR_EDGE = 0.0
WATER = description.Mirror(
    name="Water",
    node=0,
    center=(0, 0, 0),
    normal=(0, 1, 0),
    tangent=(1, 0, 0),
    size=(400, 400),
    strength=1,
    tint=(1, 0.8, 1),
    blend="MIX",
    blur=0,
    fresnel=1,
    ior=1.33,
    refraction=1,
    distortion=0,
    distortion_source="SURFACE",
    distortion_scale=1,
    distortion_file=None,
    ripple_speed=0,
)


def write_water_level(directory):
    """A red wall at z = −2 stands in 1 m of water. The floor is green in front of FLOOR_EDGE."""
    cards = CardLevel(directory, SKY_COLOR)
    cards.add_node(cards.add_material(mirror=0), (0, 0, 0), FACING_UP, 400)
    cards.add_node(cards.add_material(emission=RED), (0, 0, -2), size=40)
    for color, z in ((GREEN, FLOOR_EDGE + 20), (ALBEDO, FLOOR_EDGE - 20)):
        cards.add_node(cards.add_material(emission=color), (0, -1, z), FACING_UP, 40, is_fogged=False)
    return cards.write_level(VIEW_CAMERA, fog=FOG, mirrors=[WATER])


def write_orthographic_mirror_level(directory):
    """A mirror at 45° shows a red card to its right, and not the green one that hides it from the mirror."""
    cards = CardLevel(directory, SKY_COLOR)
    sine = np.sqrt(0.5)
    rotation = np.array([[sine, 0, sine], [0, 1, 0], [-sine, 0, sine]])
    cards.add_node(cards.add_material(emission=ALBEDO, mirror=0), (0, 0, 0), rotation, 4)
    cards.add_node(cards.add_material(emission=RED), (4, 0, 0.5), FACING_LEFT)
    excluded = cards.add_node(cards.add_material(emission=GREEN), (3, 0, 0.5), FACING_LEFT)
    mirror = replace(
        WATER, normal=(sine, 0, sine), tangent=(0, 1, 0), tint=(1, 1, 1), fresnel=0, refraction=0
    )
    return cards.write_level(
        ROW_CAMERA, mirrors=[replace(mirror, excluded_nodes=[excluded], reflects_sky=False)]
    )


SKY_CUBE = description.Box((1, 1, 0), (8, 8, 8), 0)


def write_sky_cube_level(directory):
    cards = CardLevel(directory, SKY_COLOR)
    cards.add_node(None, (0, 0, 0), kind="EMPTY")
    background = cards.write_panorama(encode_direction(compute_panorama_directions(128)))
    return cards.write_level(ROW_CAMERA, sky=description.Sky(background, cards.sky, cube=SKY_CUBE))


def write_page_level(directory, animation=None, **members):
    cards = CardLevel(directory, SKY_COLOR)
    card = cards.add_node(cards.add_material(emission=RED), (0, 2, 0), size=2)
    if animation:
        cards.animate_position(card, (0, 2, 0), (4, 2, 0))
    return cards.write_level(VIEW_CAMERA, name=LEVEL_NAME, animation=animation, **members)


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    browser.require_three()
    root = tmp_path_factory.mktemp("levels")
    levels = {
        "lighting": write_lighting_level(root / "lighting"),
        "live_lights": write_live_light_level(root / "live_lights"),
        "many_shadows": write_many_shadows_level(root / "many_shadows"),
        "highlights": write_highlight_level(root / "highlights"),
        "blend": write_blend_level(root / "blend"),
        "mirror": write_orthographic_mirror_level(root / "mirror"),
        "sky_cube": write_sky_cube_level(root / "sky_cube"),
        "water": write_water_level(root / "water"),
        **{name: write_floor_level(root / name, fog) for name, fog in FLOOR_FOGS.items()},
    }
    sizes = {name: ROW_SIZE if level.camera is ROW_CAMERA else VIEW_SIZE for name, level in levels.items()}
    levels |= {name: write_page_level(root / name) for name in ("page", "incomplete")}
    levels["animated"] = write_page_level(root / "animated", description.Animation("Clip", 2, 0, 24))
    levels["indoor"] = write_page_level(root / "indoor", bounds=description.Bounds((-8,) * 3, (8,) * 3))
    settings = ExportSettings(three_url=browser.LOCAL_THREE_URL)
    for name, level in levels.items():
        threejs.WRITER.write(level, WriteContext(root / name, root / name, settings))
    (root / "incomplete" / "level.glb").unlink()
    return browser.run_script(root, f"const sizes = {json.dumps(sizes)};{browser.PAGE_FUNCTIONS}{_SCRIPT}")


@pytest.fixture(scope="module")
def images(results):
    return {name: browser.decode_pixels(**image)[..., :3] for name, image in results["images"].items()}


def test_instances_share_material_and_show_only_their_lightmap_cell(results, images):
    assert results["isMaterialShared"]
    assert results["isBufferShared"]
    # The sky, the probe, the light volume and the baked sun add nothing.
    assert_close(images["lighting"][:, :8], ALBEDO * 0.5)
    assert_close(images["lighting"][:, 8:16], ALBEDO * 0.25)


def test_directional_lightmap_follows_world_normal(images):
    assert_close(get_card_color(images["lighting"], 2), ALBEDO * 0.5 * (1.25 + 0.5 * 0.6 - 0.25 * 0.8))


def test_movable_mesh_is_lit_by_light_volume_at_its_animated_position(images):
    # The probes are at x = ±4, and the light is constant beyond them.
    assert_close(get_card_color(images["lighting"], 3), ALBEDO * 0.3)
    assert_close(get_card_color(images["later"], 3), SKY_COLOR)
    assert_close(get_card_color(images["later"], 4), ALBEDO * (0.3 + 0.8 * 0.5 / 8))


def test_finer_light_volume_overrides_coarser_one_with_all_bands(images):
    assert_close(get_card_color(images["lighting"], 5), ALBEDO * (0.5 + 0.3 * 0.6 + 0.2 * 0.6 * 0.8))


def test_added_object_is_lit_by_light_volume(images):
    assert_close(get_card_color(images["later"], 15), 1.1)


def test_collision_mesh_is_listed_and_not_drawn(results, images):
    assert results["collisionCount"] == 1
    assert_close(get_card_color(images["lighting"], 6), SKY_COLOR)


def test_lod_level_follows_camera_distance(images):
    assert_close(get_card_color(images["lighting"], 7), RED)
    assert_close(get_card_color(images["later"], 7), GREEN)


def test_lit_material_matches_phong_formula(images):
    cosine, attenuation = np.sqrt(0.5), 1 - np.sqrt(8) / 10
    direct = np.array(PHONG.light_color) * cosine * ALBEDO + 0.5 * cosine**4
    assert_close(get_card_color(images["lighting"], 8), 0.1 * ALBEDO + direct * attenuation)


def test_chrome_mixes_ambient_color_with_reflected_panorama(images):
    reflection = encode_direction((0.96, 0, 0.28)) * (1, 1, 0.5)
    assert_close(get_card_color(images["lighting"], 9), lerp(0.4 * ALBEDO, reflection, 0.75), 0.01)


def test_dynamic_chrome_is_captured_again_once_time_advances(images):
    tint = np.array([1, 1, 0.5])
    assert_close(get_card_color(images["lighting"], 12), encode_direction((0.96, 0, 0.28)) * tint, 0.01)
    assert_close(get_card_color(images["later"], 12), RED * tint)


def test_metal_reflects_probe_with_box_projection(images):
    hit = np.add(get_card_position(10), np.array([0.96, 0, 0.28]) * 7.5 / 0.96)
    assert_close(get_card_color(images["lighting"], 10), encode_direction(hit - BOX_ORIGIN), 0.015)


@pytest.mark.parametrize(
    ("index", "sun", "point", "spot"),
    [(0, 1, 1, 0), (2, 0, 1, 0), (6, 1, 1, 1), (11, 1, 0, 0), (13, 1, 1, 0)],
)
def test_live_lights_add_irradiance_unless_occluded(images, index, sun, point, spot):
    distance = np.linalg.norm(np.subtract((3.5, 4, 2), get_card_position(index)))
    irradiance = sun * 0.8 + point * 8 * 2 / distance**3 + spot * 4 / 2**2
    assert_close(get_card_color(images["live_lights"], index), ALBEDO * irradiance / np.pi)


def test_shadow_maps_fill_the_free_texture_units(images):
    assert_close(get_card_color(images["many_shadows"], 2), np.zeros(3))
    assert_close(get_card_color(images["many_shadows"], 6), ALBEDO * 0.8 / np.pi)


def test_baked_sun_gives_ggx_highlight_only_where_it_reaches(images):
    alpha_squared, half_cosine_squared = HIGHLIGHT_ROUGHNESS**4, (1 + 0.8) / 2
    distribution = alpha_squared / np.pi / (half_cosine_squared * (alpha_squared - 1) + 1) ** 2
    single_scattering = distribution * 0.8 * 0.5 / (0.8 + np.sqrt(alpha_squared + (1 - alpha_squared) * 0.64))
    # At this roughness, single scattering has 91.5% of the energy.
    assert_close(get_card_color(images["highlights"], 0), single_scattering / 0.915)
    assert_close(images["highlights"][:, 8:24], 0)


@pytest.mark.parametrize(("index", "state"), list(enumerate(BLEND_RESULTS)))
def test_blend_state_matches_equation_in_fog(images, index, state):
    *_, clip, is_filter = state
    coverage = 0 if is_filter else ALPHA if clip is None else clip <= ALPHA
    expected = lerp(BLEND_RESULTS[state], lerp(SKY_COLOR, FOG_COLOR, coverage), (5 - 1) / 16)
    assert_close(get_card_color(images["blend"], index), expected)


def test_fog_volume_covers_sky_and_translucent_mesh_once(images):
    distances = np.linspace(2, 4, 1001)
    weights = np.exp(-0.3 * distances)
    color = np.average(lerp(RED, FOG_COLOR, compute_linear_fog(distances, 1, 16)), 0, weights)
    for index, behind in ((8, SKY_COLOR), (9, lerp(SKY_COLOR, SOURCE, ALPHA))):
        assert_close(get_card_color(images["blend"], index), lerp(color, behind, np.exp(-0.3 * 2)))


def test_squared_fog_matches_formula_on_floor_and_sky_through_shifted_camera(images):
    origin, directions = compute_view_rays()
    distance, elevation = -origin[1] / directions[..., 1], directions[..., 1]
    floor = lerp(FOG_COLOR, RED, np.exp(-((0.1 * (distance - 1)) ** 2)))
    fraction = np.clip(elevation / np.sin(FOG.horizon), 0, 1)
    sky = lerp(FOG_COLOR, SKY_COLOR, fraction**2 * (3 - 2 * fraction))
    assert 0.2 < (elevation > 0).mean() < 0.5
    assert_close(images["squared_fog"][elevation > 0], sky[elevation > 0])
    # Near the horizon, the rasterizer's vertex snapping changes the distance.
    assert_close(images["squared_fog"][elevation < -0.2], floor[elevation < -0.2])


def test_height_fog_matches_numerical_integral(images):
    origin, directions = compute_view_rays()
    is_floor = directions[..., 1] < -0.02
    directions = directions[is_floor]
    length = -origin[1] / directions[:, 1] - 1
    heights = origin[1] + directions[:, 1:2] * (1 + length[:, None] * (np.arange(500) + 0.5) / 500)
    density = np.log(2) * (0.09 * 2 ** (-0.6 * heights) + 0.02 * 2 ** (-0.02 * (heights - 1))).mean(-1)
    inscattering = directions[:, 2] ** 4 * (1 - 2 ** (-density * np.maximum(length - 2, 0)))
    expected = lerp(FOG_COLOR, RED, 2 ** (-density * length)) + inscattering[:, None] * (0.3, 0.2, 0)
    assert_close(images["height_fog"][is_floor], expected)


def test_water_mixes_reflection_and_refraction_by_fresnel_with_fog_over_whole_path(images):
    origin, directions = compute_view_rays()
    # Away from the wall's foot, and from the frame's edge, beyond which no refraction is rendered.
    rows, columns = slice(57, 81), slice(24, 108)
    directions = directions[rows, columns]
    cosine = -directions[..., 1]
    water_distance, wall_distance = origin[1] / cosine, 8 / -directions[..., 2]
    refracted_cosine = np.sqrt(1 - (1 - cosine**2) / 1.33**2)
    fresnel = sum(
        ((first - 1.33 * second) / (first + 1.33 * second)) ** 2 / 2
        for first, second in ((cosine, refracted_cosine), (refracted_cosine, cosine))
    )
    floor_z = origin[2] + directions[..., 2] * (water_distance + 1 / refracted_cosine / 1.33)
    floor_color = np.where(floor_z[..., None] > FLOOR_EDGE, GREEN, ALBEDO)
    reflection = lerp(RED, FOG_COLOR, compute_linear_fog(wall_distance, water_distance, 17 - water_distance))
    surface = lerp(floor_color, reflection * WATER.tint, fresnel)
    expected = lerp(surface, FOG_COLOR, compute_linear_fog(water_distance, 1, 16))
    is_off_edge = abs(floor_z - FLOOR_EDGE) > 0.3
    assert floor_z[is_off_edge].min() < FLOOR_EDGE < floor_z[is_off_edge].max()
    assert_close(images["water"][rows, columns][is_off_edge], expected[is_off_edge], 0.01)


def test_mirror_in_orthographic_view_omits_excluded_node_and_sky(images):
    # The ray at x is reflected at z = −x.
    assert_close(get_card_color(images["mirror"], 7), RED)
    assert_close(get_card_color(images["mirror"], 8), ALBEDO)


def test_unlit_material_shows_its_color(images):
    assert_close(get_card_color(images["highlights"], 4), GREEN)


def test_fixed_sky_cube_shows_background_from_its_center(images):
    assert_close(get_card_color(images["sky_cube"], 10), encode_direction((2.5 - 1, -1, -4)))
    assert_close(get_card_color(images["sky_cube"], 0), SKY_COLOR)


def test_page_without_ui_is_filled_through_display_lut(results):
    pixels = browser.decode_canvas(results["page"]["canvas"])
    assert pixels.shape == (16, 24, 3)
    for pixel, color in ((pixels[-1, -1], SKY_COLOR), (pixels[5, 9], RED)):
        assert_close(pixel, 255 * np.log2(1 + color[::-1] / LUT_TOE) / LUT_STOPS, 0.5)
    assert results["page"]["text"].strip() == ""


def test_page_zooms_out_on_scroll_and_resets_view(results):
    initial, zoomed, reset = map(browser.decode_canvas, results["orbitFrames"])
    card_areas = [(frame != frame[-1, -1]).any(-1).sum() for frame in (initial, zoomed)]
    assert 0 < card_areas[1] < card_areas[0] / 2
    np.testing.assert_array_equal(reset, initial)


def test_first_person_camera_stops_at_wall_turns_and_moves_by_key(results):
    """The card is 6 m ahead, and the wheel moves by 20 m."""
    coverage = {
        name: (browser.decode_canvas(frame) == browser.decode_canvas(results["page"]["canvas"])[5, 9])
        .all(-1)
        .mean()
        for name, frame in results["indoorFrames"].items()
    }
    assert coverage["atWall"] == 1
    assert coverage["turned"] == 0
    assert 0 < coverage["initial"] <= coverage["walked"] < 1


def test_page_plays_animation_until_paused(results):
    assert len(set(results["playedFrames"])) == 2
    assert len(set(results["pausedFrames"])) == 1


def test_page_shows_level_name_as_text(results):
    assert results["page"]["title"] == LEVEL_NAME
    assert LEVEL_NAME in results["toolbarText"]


def test_page_names_missing_file(results):
    assert "incomplete/level.glb: HTTP status 404" in results["errorText"]
