"""Strength, tint, blends, blur, Fresnel, distortion and refraction, in both modes."""

import bpy
import numpy as np
import pytest

from cubelight.addon.blender.images import create_packed_image
from cubelight.addon.mirror.editing import add_mirror, apply_preset
from cubelight.shaders.graph.builder import add_node
from support.mirrors import (
    GREEN,
    RED,
    SIZE,
    add_sphere,
    build_floor_scene,
    measure_centroid_error,
    project_to_pixel,
    run_mirror_capture,
    sample_color,
)
from support.scenes import (
    add_camera,
    add_light,
    add_primitive,
    create_diffuse_material,
    create_emission_material,
    render_image,
    set_up_render,
    set_world,
)

pytestmark = pytest.mark.usefixtures("scene")
SURFACE, SKY, TINT = np.array([0.2, 0.5, 0.8]), np.array([0.9, 0.6, 0.3]), np.array([1, 0.5, 0.25])


@pytest.fixture(params=["live", "captured"])
def mirror_renderer(request):
    """A function that renders a mirror. If captured, objects and world are hidden from live reflections."""

    def render_mirror(mirror, samples=8):
        if request.param == "live":
            return render_image(size=SIZE, samples=samples)
        set_up_render(size=SIZE)
        run_mirror_capture(mirror)
        scene, others = bpy.context.scene, [obj for obj in bpy.data.objects if obj != mirror.id_data]
        world, scene.world = scene.world, None
        for obj in others:
            obj.visible_glossy = False
        pixels = render_image(size=SIZE, samples=samples)
        scene.world = world
        for obj in others:
            obj.visible_glossy = True
        return pixels

    return render_mirror


def test_blend_modes_match_formulas(mirror_renderer):
    mirror = build_floor_scene(SURFACE, SKY, strength=0.6, tint=TINT)
    reflection = SKY * TINT
    for blend, blended in {
        "mix": reflection,
        "add": SURFACE + reflection,
        "multiply": SURFACE * reflection,
        "screen": 1 - (1 - SURFACE) * (1 - reflection),
    }.items():
        mirror.blend = blend
        assert mirror_renderer(mirror, 1)[32, 48, :3] == pytest.approx(
            0.4 * SURFACE + 0.6 * blended, abs=0.005
        ), blend


def test_fresnel_reflectance_matches_ior(mirror_renderer):
    mirror = build_floor_scene(0, 1.0, fresnel=1, ior=1.5)
    assert sample_color(mirror_renderer(mirror, 1), (0, 0, 0))[0] == pytest.approx(
        0.0502, abs=0.002
    )  # At 45°.


def test_blur_preserves_centroid_and_energy(mirror_renderer):
    mirror = build_floor_scene()
    add_sphere(RED, (0, 2.5, 2.5), 0.4).visible_camera = False
    add_camera((0, -2.5, 2.5), lens=30)
    sharp = mirror_renderer(mirror, 1)[..., 0]
    mirror.blur = 0.25
    blurred = mirror_renderer(mirror, 16)
    assert (blurred[..., 0] > 0.05).sum() > 2 * (sharp > 0.05).sum()
    assert blurred[..., 0].sum() == pytest.approx(sharp.sum(), rel=0.2)
    assert measure_centroid_error(blurred, (0, 2.5, -2.5), radius=25) < 1


def create_slope_image(source):
    """Return a map of a plane with slope 0.04 along X, over the 40 m floor."""
    if source == "normal_map":
        return create_packed_image("Map", np.full((2, 2, 4), (0.48, 0.5, 1, 1), np.float32))
    return create_packed_image(
        "Map", np.tile((np.arange(64, dtype=np.float32) * 160 / 64)[:, None], (64, 1, 4))
    )


@pytest.mark.parametrize("source", ["normal_map", "bump_map", "surface", "texture"])
def test_distortion_offsets_reflection_by_map_slope(mirror_renderer, source):
    set_world(0)
    floor = add_primitive("plane", create_diffuse_material(0), size=40)
    tree = floor.active_material.node_tree
    shader, image = (
        tree.nodes["Diffuse BSDF"],
        create_slope_image("normal_map" if source == "surface" else source),
    )
    texel = add_node(tree, "TexImage", image=image)["Color"]
    if source == "surface":
        tree.links.new(add_node(tree, "NormalMap", {"Color": texel})[0].output, shader.inputs["Normal"])
    elif source == "texture":
        tree.links.new(texel.output, shader.inputs["Color"])
    add_sphere(RED, (0, 5, 5), 0.3)
    add_camera((0, -5, 5), lens=50)
    mirror = add_mirror(floor, distortion=1, distortion_source=source, distortion_image=image)
    # The reflection is where the tilted normal is the half vector between the camera and the marker.
    assert measure_centroid_error(mirror_renderer(mirror), (0.04 * 5, 0, 0)) < 1
    assert np.linalg.norm(project_to_pixel((0.04 * 5, 0, 0)) - project_to_pixel((0, 0, 0))) > 3


def create_refractive_floor():
    """Return a refractive floor, with a green marker on the ray refracted at the origin."""
    mirror = build_floor_scene(strength=0, refraction=1, ior=1.33)
    angle = np.arcsin(np.sin(np.pi / 4) / 1.33)
    add_primitive(
        "circle",
        create_emission_material(GREEN),
        location=(0, 2 * np.tan(angle), -2),
        radius=0.3,
        fill_type="NGON",
    )
    return mirror


def test_refraction_follows_snells_law(mirror_renderer):
    assert measure_centroid_error(mirror_renderer(create_refractive_floor()), (0, 0, 0), channel=1) < 1


def test_refraction_follows_snells_law_in_eevee():
    create_refractive_floor()
    assert measure_centroid_error(render_image("eevee", SIZE, 1), (0, 0, 0), channel=1) < 1.5


def test_refractive_mirror_transmits_sunlight():
    build_floor_scene(strength=0, refraction=1)
    add_primitive("plane", create_diffuse_material(0.5), size=40, location=(0, 0, -1))
    add_light("SUN", np.pi)
    assert render_image(size=(8, 8))[..., 0].mean() == pytest.approx(0.5, rel=0.1)


def test_water_preset_animates_ripples(scene):
    mirror = build_floor_scene()
    apply_preset(mirror, "water")
    add_primitive("cube", create_emission_material(20.0), location=(0, 3, 3))
    first = render_image(size=SIZE)
    scene.frame_set(20)
    assert (abs(render_image(size=SIZE) - first)[..., 0] > 0.5).sum() > 20


def test_smooth_shaded_face_reflects_with_true_normal(mirror_renderer):
    set_world(0)
    box = add_primitive("cube", create_emission_material(0), location=(0, 0, -3), size=6)
    box.data.shade_smooth()
    for face in box.data.polygons:
        face.select = face.normal.z > 0.5
    for vertex in box.data.vertices:
        vertex.select = vertex.co.z > 0
    for edge in box.data.edges:
        edge.select = all(box.data.vertices[index].select for index in edge.vertices)
    bpy.ops.object.mode_set(mode="EDIT")
    mirror = add_mirror(box)
    bpy.ops.object.mode_set(mode="OBJECT")
    add_sphere(RED, (1, 1, 1))
    add_camera((0, -5, 5))
    assert measure_centroid_error(mirror_renderer(mirror), (1, 1, -1)) < 0.5
