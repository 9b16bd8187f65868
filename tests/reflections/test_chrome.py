import bpy
import numpy as np
import pytest
from mathutils import Matrix

from cubelight.addon.blender.images import create_packed_image
from cubelight.addon.cube.cubemap import Cubemap
from cubelight.addon.cube.faces import compute_solid_angles, compute_texel_directions
from cubelight.addon.errors import CubelightError
from cubelight.addon.reflections import skybox
from cubelight.addon.reflections.chrome import add_chrome, has_chrome, remove_chrome
from cubelight.shaders.graph.builder import (
    Input,
    add_emission_node,
    add_group_node,
    add_node,
    create_group,
    get_or_create_node_tree,
)
from support.scenes import (
    add_camera,
    add_primitive,
    compute_camera_rays,
    create_diffuse_material,
    create_emission_material,
    render_image,
    render_without_addon,
    set_up_render,
    set_world,
)
from support.skies import compute_gradient_color, compute_relative_error, create_cubemap, normalize_vectors
from support.snapshot import create_snapshot

SIZE = (48, 48)


def reflect(incident, normal):
    return incident - 2 * normal * (incident * normal).sum(axis=-1, keepdims=True)


def add_sphere(material=None, **arguments):
    obj = add_primitive("uv_sphere", material, segments=96, ring_count=48, **arguments)
    obj.data.shade_smooth()
    return obj


def intersect_ellipsoid(obj, camera):
    """Return the mask of pixels well inside the silhouette of `obj`, and their I, N and position."""
    bpy.context.view_layer.update()
    origins, directions = compute_camera_rays(camera, SIZE)
    inverse = np.array(obj.matrix_world.inverted())
    local_origins, ray_directions = (
        origins @ inverse[:3, :3].T + inverse[:3, 3],
        normalize_vectors(directions @ inverse[:3, :3].T),
    )
    nearest = local_origins - ray_directions * (local_origins * ray_directions).sum(axis=-1, keepdims=True)
    hit_mask = np.linalg.norm(nearest, axis=-1) < 0.9
    assert hit_mask.sum() > 100
    hit = nearest[hit_mask] - ray_directions[hit_mask] * np.sqrt(
        1 - (nearest[hit_mask] ** 2).sum(axis=-1, keepdims=True)
    )
    world = np.array(obj.matrix_world)
    return (
        hit_mask,
        directions[hit_mask],
        normalize_vectors(hit @ inverse[:3, :3]),
        hit @ world[:3, :3].T + world[:3, 3],
    )


def create_textured_material(color, socket="Base Color"):
    material = bpy.data.materials.new("Textured")
    tree = get_or_create_node_tree(material)
    image = create_packed_image("Texture", np.full((2, 2, 4), color, np.float32))
    image.alpha_mode = "PREMUL"
    output = add_node(tree, "TexImage", image=image)[0]
    if socket == "Normal":
        output = add_node(tree, "NormalMap", {"Color": output})[0]
    tree.links.new(output.output, tree.nodes["Principled BSDF"].inputs[socket])
    return material


ORTHO_CAMERA = {"type": "ORTHO", "ortho_scale": 6}


@pytest.mark.parametrize(
    ("renderer", "lens"), [("cycles", {"lens": 45}), ("cycles", ORTHO_CAMERA), ("eevee", ORTHO_CAMERA)]
)
def test_chrome_matches_formula_under_nonuniform_and_negative_scale(scene, renderer, lens):
    plain = add_sphere(location=(1, 3.3, 0))
    mixed = add_sphere(
        create_textured_material((0.2, 0.4, 0.8, 1)), location=(2.2, 1.1, 0.6), rotation=(0.3, 0.5, 1)
    )
    mixed.scale = (-1.3, 0.8, 1)
    add_chrome([plain], create_cubemap())
    colors = {"ambient_color": (1, 0.5, 1, 0.5), "env_color": (0.5, 1, 1, 0.8)}
    add_chrome([mixed], create_cubemap(), amount=0.6, **colors)
    camera = add_camera((7, 5, 3), (1.6, 2.2, 0.3), **lens)
    camera.rotation_euler.rotate_axis("Z", 0.4)
    pixels = render_image(renderer, SIZE, samples=1)

    hit_mask, incident, normal, _ = intersect_ellipsoid(plain, camera)
    assert compute_relative_error(pixels[hit_mask], compute_gradient_color(reflect(incident, normal))) < 0.01
    hit_mask, incident, normal, _ = intersect_ellipsoid(mixed, camera)
    ambient = np.array((1, 0.5, 1)) * 0.5 * (0.2, 0.4, 0.8)
    reflection = np.array((0.5, 1, 1)) * 0.8 * compute_gradient_color(reflect(incident, normal))
    assert compute_relative_error(pixels[hit_mask], ambient + (reflection - ambient) * 0.6) < 0.01


@pytest.mark.parametrize("renderer", ["cycles", "eevee"])
def test_normal_map_rotates_reflection(scene, renderer):
    tilt = normalize_vectors(np.array([0.3, -0.2, 1]))
    plane = add_primitive(
        "plane", create_textured_material((*(tilt / 2 + 0.5), 1), "Normal"), size=50, rotation=(0, 0, 0.5)
    )
    add_chrome([plane], create_cubemap())
    camera = add_camera((1, -2, 4))
    expected = compute_gradient_color(
        reflect(compute_camera_rays(camera, SIZE)[1], np.array(Matrix.Rotation(0.5, 3, "Z")) @ tilt)
    )
    assert compute_relative_error(render_image(renderer, SIZE, 1), expected) < 0.01


def test_base_color_inside_group_tracks_edits(scene):
    group = create_group(
        "Paint", "test", {"Tone": Input("Color")}, lambda inputs: {"Out": add_emission_node(inputs[0] * 0.5)}
    )
    tree = get_or_create_node_tree(material := create_diffuse_material(0.1))
    tree.links.new(
        add_group_node(tree, group, {"Tone": 1.0})[0].output, tree.nodes["Material Output"].inputs[0]
    )
    add_chrome([obj := add_primitive("plane", material, size=50)], create_cubemap(size=2), amount=0)
    add_camera((0, 0, 4))
    assert render_image(size=(4, 4))[..., :3] == pytest.approx(0.5)
    obj.active_material.node_tree.nodes["Group"].inputs["Tone"].default_value = (0.5, 0.5, 0.5, 1)
    bpy.context.view_layer.update()
    assert render_image(size=(4, 4))[..., :3] == pytest.approx(0.25)


def test_chrome_uses_texture_alpha(scene):
    add_chrome(
        [add_primitive("plane", create_textured_material((0.1, 0.1, 0.1, 0.25)), size=50)],
        create_cubemap(np.ones_like, 2),
    )
    add_camera((0, 0, 4))
    scene.render.film_transparent = True
    assert render_image(size=(8, 8), samples=16).mean(axis=(0, 1)) == pytest.approx(0.25, rel=0.01)


def test_fresnel_with_keep_material_matches_schlick(scene):
    obj = add_sphere(create_emission_material((0.3, 0.1, 0.2)))
    add_chrome([obj], create_cubemap(), keep_material=True, amount=0.8, fresnel=1)
    camera = add_camera((3, 1, 1))
    hit_mask, incident, normal, _ = intersect_ellipsoid(obj, camera)
    amount = 0.8 * (0.04 + 0.96 * (1 + (incident * normal).sum(axis=-1, keepdims=True)) ** 5)
    expected = (1 - amount) * (0.3, 0.1, 0.2) + amount * compute_gradient_color(reflect(incident, normal))
    assert compute_relative_error(render_image(size=SIZE, samples=1)[hit_mask], expected) < 0.01


def test_box_projection_fits_room_and_corrects_parallax(scene):
    center, half_size, rotation = (
        np.array((1, 2, 0.5)),
        np.array((6, 5, 3)),
        np.array(Matrix.Rotation(0.4, 3, "Z")),
    )
    add_primitive("cube", location=center, rotation=(0, 0, 0.4)).scale = half_size
    add_primitive("cube", size=0.4, location=(-2, 0, 0))
    obj = add_sphere()
    add_chrome([obj], create_cubemap(), box_projection=True, box_rotation=0.4, box_offset=(1, 0, -1))
    assert obj.cubelight_chrome.box_center[:] == pytest.approx(center, abs=1e-3)
    assert obj.cubelight_chrome.box_size[:] == pytest.approx(2 * half_size, abs=1e-3)
    camera = add_camera((3, 1, 1))
    hit_mask, incident, normal, position = intersect_ellipsoid(obj, camera)
    ray_directions = reflect(incident, normal)
    distance = (
        (half_size * np.sign(ray_directions @ rotation) - (position - center) @ rotation)
        / (ray_directions @ rotation)
    ).min(axis=-1)
    expected = compute_gradient_color(position + ray_directions * distance[:, None] - center - (1, 0, -1))
    assert compute_relative_error(render_image(size=SIZE, samples=1)[hit_mask], expected) < 0.01


@pytest.mark.parametrize("roughness", [0.375, 0.55, 1])
def test_roughness_averages_over_the_ggx_lobe(scene, roughness):
    obj = add_sphere()
    add_chrome([obj], cube := create_cubemap(size=16))
    obj.cubelight_chrome.roughness = roughness
    camera = add_camera((3, 1, 1))
    hit_mask, incident, normal, _ = intersect_ellipsoid(obj, camera)
    cosines = reflect(incident, normal) @ compute_texel_directions(16).reshape(-1, 3).T
    lobe = cosines.clip(min=0) / ((1 + cosines) / 2 * (roughness**4 - 1) + 1) ** 2
    weights = lobe * np.tile(compute_solid_angles(16).ravel(), 6)
    expected = weights @ cube.faces.reshape(-1, 4)[:, :3] / weights.sum(axis=1, keepdims=True)
    assert compute_relative_error(render_image(size=SIZE, samples=1)[hit_mask], expected) < 0.015


def test_text_is_unflipped_in_sky_and_flipped_in_chrome(scene):
    letter = np.array(
        [[mark == "#" for mark in row] for row in ("####.", "#....", "###..", "#....", "#....")]
    )
    faces = np.zeros((6, 5, 5, 4))
    faces[4] = letter[..., None]  # Direct3D's +Z, which is Blender's +Y.
    skybox.add_skybox(scene, Cubemap(faces))
    add_camera((0, 0, 0), (0, 1, 0), lens=18)
    assert ((render_image(size=(5, 5))[..., 0] > 0.5) == letter).all()
    add_primitive("plane", size=9, location=(0, -1, 0), rotation=(np.pi / 2, 0, 0))
    bpy.ops.cubelight.add_chrome()
    add_camera((0, 0, 0), (0, -1, 0), lens=18)
    assert ((render_image(size=(5, 5))[..., 0] > 0.5) == letter[:, ::-1]).all()


def test_skybox_chrome_tracks_skybox_changes(scene):
    skybox.add_skybox(scene, create_cubemap(np.ones_like, 2))
    obj = add_sphere()
    add_chrome([obj], scene)
    skybox.add_skybox(scene, create_cubemap(), rotation=np.pi, strength=0.5)
    camera = add_camera((3, 1, 1))
    hit_mask, incident, normal, _ = intersect_ellipsoid(obj, camera)
    assert (
        compute_relative_error(
            render_image(size=SIZE, samples=1)[hit_mask],
            0.5 * compute_gradient_color(reflect(incident, normal) * (-1, -1, 1)),
        )
        < 0.01
    )


def test_chrome_does_not_light_a_dark_room(scene):
    set_world(0)
    add_primitive("plane", create_diffuse_material(1.0), size=9)
    add_chrome([add_sphere(location=(0, 0, 2))], create_cubemap())
    add_camera((0, 0, 0.5))
    assert render_image(size=(8, 8), samples=16)[..., :3].max() == 0
    assert bpy.context.object.active_material.cycles.emission_sampling == "NONE"


def test_chrome_changes_only_selection_and_removal_restores_it(scene):
    other = add_primitive("cube", material := create_diffuse_material(0.5))
    other.data.materials.append(None)
    bpy.ops.object.duplicate(linked=True)
    obj = bpy.context.object
    unassigned = add_primitive("cone")
    initial_state = create_snapshot()
    add_chrome([obj, unassigned], create_cubemap(size=4), roughness=0.5)
    add_chrome([obj], create_cubemap(size=8))
    assert obj.cubelight_chrome.roughness == 0.5
    assert [slot.material for slot in other.material_slots] == [material, None]
    remove_chrome([obj, unassigned])
    assert create_snapshot() == initial_state


def test_duplicate_has_independent_settings(scene):
    first = add_primitive("plane", size=50)
    add_chrome([first], create_cubemap(np.ones_like, 2))
    bpy.ops.object.duplicate()
    second = bpy.context.object
    second.cubelight_chrome.env_color = (0.5, 0.5, 0.5, 1)
    second.hide_render = True
    bpy.ops.cubelight.remove_chrome()
    add_camera((0, 0, 4))
    assert (has_chrome(first), has_chrome(second)) == (True, False)
    assert render_image(size=(4, 4)) == pytest.approx(1)


def test_invalid_input_changes_nothing(scene, tmp_path):
    obj = add_primitive("cube")
    initial_state = create_snapshot()
    with pytest.raises(RuntimeError, match="add a skybox"):
        bpy.ops.cubelight.add_chrome()
    with pytest.raises(CubelightError, match="no setting 'amont'"):
        add_chrome([obj], create_cubemap(size=2), amont=1)
    for operator in (bpy.ops.cubelight.add_chrome, bpy.ops.cubelight.add_skybox):
        with pytest.raises(RuntimeError, match=r"absent\.dds"):
            operator(filepath=str(tmp_path / "absent.dds"))
    assert create_snapshot() == initial_state


def test_saved_file_renders_identically_without_addon(scene, tmp_path):
    skybox.add_skybox(scene, create_cubemap(), rotation=1, fixed=True)
    add_chrome([add_sphere()], scene, roughness=0.3, amount=0.8)
    add_camera((4, 1, 1))
    expected = render_image(size=SIZE)
    set_up_render(size=SIZE)
    bpy.ops.wm.save_as_mainfile(filepath=str(tmp_path / "scene.blend"))
    assert np.abs(render_without_addon(tmp_path / "scene.blend") - expected).max() < 1e-4


def test_fog_preserves_chrome_transparency(scene):
    add_chrome(
        [add_primitive("plane", create_textured_material((0.1, 0.1, 0.1, 0.25)), size=50)],
        create_cubemap(np.ones_like, 2),
    )
    add_camera((0, 0, 4), lens=2000)
    bpy.ops.cubelight.add_fog(start=0, range=8, color=(0, 0, 0))
    scene.render.film_transparent = True
    assert render_image(size=(8, 8), samples=16).mean(axis=(0, 1))[2:] == pytest.approx(
        (0.125, 0.25), rel=0.02
    )


@pytest.mark.parametrize("mirror_first", [False, True])
def test_chrome_and_mirror_are_removable_in_any_order(scene, mirror_first):
    plane = add_primitive("plane", create_diffuse_material(0.5))
    initial_state = create_snapshot()
    add_chrome([plane], create_cubemap(size=2))
    bpy.ops.cubelight.add_mirror()
    for name in ("remove_chrome", "remove_mirror")[:: -1 if mirror_first else 1]:
        getattr(bpy.ops.cubelight, name)()
    assert create_snapshot() == initial_state


@pytest.mark.parametrize("fog_first", [False, True])
def test_fog_applies_over_chrome_and_persists_after_removal(scene, fog_first):
    set_world(0.5)
    plane = add_primitive("plane", create_emission_material(0.5), size=50)
    add_camera((0, 0, 4), lens=2000)
    initial_state = create_snapshot()
    steps = [
        lambda: (skybox.add_skybox(scene, create_cubemap(np.ones_like, 2)), add_chrome([plane], scene)),
        lambda: bpy.ops.cubelight.add_fog(start=0, range=8, color=(0, 0, 0)),
    ]
    for step in steps[:: -1 if fog_first else 1]:
        step()
    assert render_image(size=(4, 4))[..., :3] == pytest.approx(0.5, rel=0.01)
    remove_chrome([plane])
    skybox.remove_skybox(scene)
    assert render_image(size=(4, 4))[..., :3] == pytest.approx(0.25, rel=0.01)
    bpy.ops.cubelight.remove_fog()
    kinds = ("materials", "node_groups", "worlds", "images[Cubemap")
    assert {key: value for key, value in create_snapshot().items() if key.startswith(kinds)} == {
        key: value for key, value in initial_state.items() if key.startswith(kinds)
    }
