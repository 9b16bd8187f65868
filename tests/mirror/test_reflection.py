"""Reflections match the reflection matrix, and respect clipping, visibility and reflection lists."""

import shutil

import bpy
import bmesh
import numpy as np
import pytest

from cubelight.addon.blender.images import read_raw_pixels
from cubelight.addon.mirror.editing import add_mirror, add_to_reflection_list
from cubelight.addon.scene.file_io import save_scene
from cubelight.shaders.graph.builder import add_node, get_or_create_node_tree, lerp
from cubelight.shaders.mirror.clip import IS_SOLID
from support.checkout import run_without_addon
from support.mirrors import (
    BLUE,
    CAMERAS,
    GREEN,
    RED,
    SIZE,
    add_sphere,
    build_floor_scene,
    build_tilted_scene,
    measure_centroid_error,
    reflect_point,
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


def render_mirrors_only(renderer="cycles", **keywords):
    """Render with all meshes but the mirrors hidden, so that only a captured image can show them."""
    others = [obj for obj in bpy.data.objects if obj.type == "MESH" and not obj.cubelight_mirrors]
    for obj in others:
        obj.hide_render = True
    pixels = render_image(renderer, SIZE, **keywords)
    for obj in others:
        obj.hide_render = False
    return pixels


@pytest.mark.parametrize("camera", CAMERAS)
def test_captured_and_live_reflections_match_geometry(camera):
    plane, marker = build_tilted_scene(camera)
    set_world((0, 0, 0.25))
    add_primitive(
        "cylinder", create_emission_material((0, 0.5, 0.5)), location=(-1.5, 0, 0), radius=0.3, depth=4
    )  # Through the plane.
    mirror = add_mirror(plane)
    live = render_image(size=SIZE)
    run_mirror_capture(mirror)
    for pixels in (live, render_mirrors_only()):
        assert measure_centroid_error(pixels, reflect_point(marker.location, plane)) < 0.5
    assert (abs(render_image(size=SIZE) - live).max(axis=-1) > 0.05).mean() < 0.003


@pytest.mark.parametrize("camera", ["shifted", "orthographic"])
def test_eevee_reflection_matches_geometry(camera):
    plane, marker = build_tilted_scene(camera)
    mirror = add_mirror(plane)
    live = render_image("eevee", SIZE, 1)
    run_mirror_capture(mirror)
    captured = render_mirrors_only("eevee", samples=1)
    for pixels in (live, captured):
        assert measure_centroid_error(pixels, reflect_point(marker.location, plane)) < 1
    assert captured[..., 1].max() < 0.01


def test_negative_scale_preserves_front_side():
    plane, marker = build_tilted_scene()
    plane.scale.x = -1
    run_mirror_capture(add_mirror(plane))
    assert measure_centroid_error(render_mirrors_only(), reflect_point(marker.location, plane)) < 0.5


def test_capture_supports_nonsquare_pixels_and_reduced_resolution(scene):
    plane, marker = build_tilted_scene()
    scene.render.pixel_aspect_y = 1.5
    marker.scale *= 1.5
    run_mirror_capture(add_mirror(plane, resolution=70))
    assert measure_centroid_error(render_mirrors_only(), reflect_point(marker.location, plane)) < 1


def test_animated_capture_renders_after_move_without_addon(scene, tmp_path):
    plane, marker = build_tilted_scene()
    for frame, shift in ((1, 0), (3, 1)):
        marker.location.x, scene.camera.location.x, plane.rotation_euler.y = (
            0.4 - shift,
            shift * 1.5,
            shift * 0.2,
        )
        for obj, path in ((marker, "location"), (scene.camera, "location"), (plane, "rotation_euler")):
            obj.keyframe_insert(path, frame=frame)
    scene.frame_end = 4
    result = run_mirror_capture(add_mirror(plane), frames=range(1, 5))
    assert (result.render_count, scene.frame_current) == (3, 1)
    marker.hide_render = True
    save_scene(tmp_path / "old" / "shot.blend")
    moved = shutil.move(tmp_path / "old", tmp_path / "new")
    run_without_addon(
        f"import bpy; bpy.ops.wm.open_mainfile(filepath={str(moved / 'shot.blend')!r}); "
        "bpy.context.scene.render.filepath = '//#'; bpy.ops.render.render(animation=True)"
    )
    for frame in range(1, 5):
        scene.frame_set(frame)
        assert (
            measure_centroid_error(
                read_raw_pixels(moved / f"{frame}.exr"), reflect_point(marker.location, plane)
            )
            < 0.5
        )


def test_capture_uses_timeline_marker_camera(scene):
    plane, marker = build_tilted_scene()
    first, second = scene.camera, add_camera((4, -4, 4), type="ORTHO")
    scene.timeline_markers.new("", frame=1).camera = scene.camera = first
    scene.timeline_markers.new("", frame=2).camera = second
    run_mirror_capture(add_mirror(plane), frames=range(1, 3))
    assert scene.camera == first
    scene.frame_set(2)
    assert measure_centroid_error(render_mirrors_only(), reflect_point(marker.location, plane)) < 0.5


def test_other_camera_or_frame_renders_live_reflection(scene):
    plane, marker = build_tilted_scene()
    marker.keyframe_insert("location", frame=1)
    marker.location.x -= 1.5
    marker.keyframe_insert("location", frame=2)
    scene.frame_set(1)
    run_mirror_capture(add_mirror(plane))
    scene.frame_set(2)
    assert measure_centroid_error(render_image(size=SIZE), reflect_point(marker.location, plane)) < 0.5
    scene.frame_set(1)
    add_camera((3, -5, 3), lens=30)
    assert measure_centroid_error(render_image(size=SIZE), reflect_point(marker.location, plane)) < 0.5


def test_static_scene_reuses_capture_on_other_frames(scene):
    plane, marker = build_tilted_scene()
    run_mirror_capture(add_mirror(plane))
    scene.frame_set(50)
    assert measure_centroid_error(render_mirrors_only(), reflect_point(marker.location, plane)) < 0.5


def test_capture_at_grazing_angle_matches_ray_tracing():
    set_world(0)
    for index in range(8):
        add_primitive(
            "cube", create_emission_material(1), location=(index * 0.9 - 3, 4 * index, 0.8)
        ).scale = (0.08, 0.08, 0.8)
    mirror = add_mirror(add_primitive("plane", create_emission_material(0), size=100))
    add_camera((0, -8, 0.7), (0, 50, 0), lens=35)
    live = render_image(size=SIZE)
    run_mirror_capture(mirror)
    assert live[36:, :, 0].sum() > 10
    assert abs(render_image(size=SIZE) - live)[..., 0].sum() < 0.05 * live[36:, :, 0].sum()


@pytest.mark.parametrize("mode", ["live", "captured"])
def test_back_side_renders_base_material(mode):
    mirror = build_floor_scene(surface=BLUE, sky=RED)
    add_camera((0, -5, -5))
    if mode == "captured":
        result = run_mirror_capture(mirror)
        assert (result.render_count, result.warnings) == (0, ["The camera does not see the front of Plane"])
    assert render_image(size=(8, 8))[4, 4, :3] == pytest.approx(BLUE)


def test_capture_clips_geometry_behind_plane():
    mirror = build_floor_scene()
    add_primitive("cube", location=(0, -2, -1), size=3).scale.x = 0.3  # No material, and through the plane.
    plain = bpy.data.materials.new("Plain")  # No nodes, before Blender 5.
    add_primitive("cube", plain, location=(2, -2, -1), size=3).scale.x = 0.3
    add_sphere(GREEN, (-1, -2, -2), 1).hide_viewport = True
    prototype = bpy.data.collections.new("Prototype")
    prototype.objects.link(bpy.data.objects.new("Ball", add_sphere(GREEN, (0, 0, 30), 1).data))
    bpy.ops.object.collection_instance_add(collection=prototype.name, location=(-1, -1, -1.5))
    set_world(RED)
    live = render_image(size=SIZE, samples=16)
    run_mirror_capture(mirror)
    assert (abs(render_image(size=SIZE, samples=16) - live)[..., :3].max(axis=-1) > 0.3).mean() < 0.003


@pytest.mark.parametrize("kind", ["solid", "inverted", "open", "camera-invisible", "room"])
def test_capture_skips_the_inside_of_a_solid_only_where_it_is_hidden(kind):
    mirror = build_floor_scene(sky=1)
    cube = add_primitive("cube", create_diffuse_material(0.8), size=12 if kind == "room" else 2)
    add_light("POINT", 1000 if kind == "room" else 30, location=(0, 0, 0.5))
    if kind == "inverted":
        cube.data.flip_normals()
    elif kind == "open":
        builder = bmesh.new()
        builder.from_mesh(cube.data)
        builder.faces.remove(max(builder.faces, key=lambda face: face.normal.z))
        builder.to_mesh(cube.data)
    cube.visible_camera = kind != "camera-invisible"
    live = render_image(size=SIZE, samples=16)
    run_mirror_capture(mirror)
    difference = (render_image(size=SIZE, samples=16) - live)[..., :3].reshape(8, 8, 12, 8, 3)
    assert abs(difference.mean(axis=(1, 3, 4))).max() < 0.15 * live[..., :3].mean()
    assert (sample_color(render_mirrors_only(), (0, 0, 0)).max() == 0) == (kind == "solid")
    assert IS_SOLID not in cube


def test_excluded_objects_cast_shadows_in_reflection():
    mirror = build_floor_scene(reflect="except")
    add_primitive("plane", create_diffuse_material(1), location=(0, 2, 2), rotation=(np.pi / 2, 0, 0), size=4)
    add_light("SUN", np.pi, location=(0, -5, 2), target=(0, 0, 2))
    add_to_reflection_list(
        mirror, [add_primitive("cube", create_diffuse_material(0), location=(1, 1, 2), size=0.8)]
    )
    run_mirror_capture(mirror)
    pixels = render_mirrors_only()
    assert sample_color(pixels, (-1, 2, -2))[0] > 0.8
    assert sample_color(pixels, (1, 2, -2))[0] < 0.1


@pytest.mark.parametrize("alpha", [1.0, 0.5])
def test_clipped_object_keeps_its_shadow_in_reflection(alpha):
    mirror = build_floor_scene()
    add_primitive("plane", create_diffuse_material(1), location=(0, 2, 2), rotation=(np.pi / 2, 0, 0), size=4)
    add_light("SUN", np.pi, location=(-5, -5, 2), target=(0, 0, 2))
    material = bpy.data.materials.new("Screen")
    shader = get_or_create_node_tree(material).nodes["Principled BSDF"]
    shader.inputs["Base Color"].default_value, shader.inputs["Alpha"].default_value = (0, 0, 0, 1), alpha
    screen = add_primitive("plane", material, location=(-1, 0, 1), rotation=(np.pi / 2, 0, 0), size=1)
    screen.scale.y = 6
    run_mirror_capture(mirror)
    pixels = render_mirrors_only()
    shadow, light = (sample_color(pixels, (x, 2, -2))[0] for x in (1, 0))
    assert shadow / light == pytest.approx(1 - alpha, abs=0.1)
    assert material.use_transparent_shadow


@pytest.mark.parametrize(
    ("reflect", "listed", "other", "sky"), [("only", RED, BLUE, BLUE), ("except", 0.5, GREEN, 0.5)]
)
def test_reflection_list_filters_objects(reflect, listed, other, sky):
    mirror = build_floor_scene(surface=BLUE, sky=0.5, reflect=reflect)
    add_to_reflection_list(mirror, [add_sphere(RED, (-1, 0, 1), 0.4)])
    add_sphere(GREEN, (1, 0, 1), 0.4)
    run_mirror_capture(mirror)
    pixels = render_image(size=SIZE)
    for x, expected in ((-1, listed), (1, other), (0, sky)):
        assert sample_color(pixels, (x, 0, -1)) == pytest.approx(expected, abs=0.01)


def test_capture_uses_glossy_ray_visibility():
    mirror = build_floor_scene()
    add_sphere(RED, (-1, 0, 1), 0.4).visible_camera = False
    add_sphere(GREEN, (1, 0, 1), 0.4).visible_glossy = False
    run_mirror_capture(mirror)
    pixels = render_mirrors_only()
    assert sample_color(pixels, (-1, 0, -1)) == pytest.approx(RED, abs=0.01)
    assert sample_color(pixels, (1, 0, -1)) == pytest.approx(0, abs=0.01)


@pytest.mark.parametrize(("renderer", "samples"), [("cycles", 16), ("eevee", 2)])
def test_fade_respects_transparency_and_backface_culling(renderer, samples):
    mirror = build_floor_scene(surface=BLUE, sky=1.0, fade=2.0)
    upright = {"rotation": (np.pi / 2, 0, 0), "size": 1}
    wall = add_primitive("plane", create_emission_material(RED), location=(0, 1, 2), **upright)
    wall.scale = (8, 4, 1)
    wall.active_material.use_backface_culling = True
    tree = add_primitive(
        "plane", create_emission_material(GREEN), location=(0, 0.9, 1), **upright
    ).active_material.node_tree
    hole = lerp(add_node(tree, "Emission")[0], add_node(tree, "BsdfTransparent")[0], 1.0)
    tree.links.new(hole.output, tree.get_output_node("ALL").inputs[0])
    back_facing = add_primitive(
        "plane", wall.active_material, location=(1.5, 0, 0.5), rotation=(-np.pi / 2, 0, 0), size=1
    )
    back_facing.hide_render = renderer == "cycles"  # Cycles has no backface culling.
    set_up_render(renderer, SIZE, samples)
    run_mirror_capture(mirror)
    pixels = render_mirrors_only(renderer, samples=samples)
    for x, height in ((-1, 0.5), (0, 1), (1.7, 1.5), (-1, 2.5)):
        weight = max(1 - height / 2, 0)
        assert sample_color(pixels, (x, 1, -height)) == pytest.approx((weight, 0, 1 - weight), abs=0.04)


@pytest.mark.parametrize(("renderer", "bounces"), [("cycles", 0), ("cycles", 1), ("cycles", 2), ("eevee", 1)])
def test_facing_mirrors_recurse_to_bounce_limit(renderer, bounces):
    set_world(0)
    add_sphere(RED, (0, 0, 0), 0.3)
    ahead = add_primitive(
        "plane", create_emission_material(0), location=(0, 1, 0), rotation=(np.pi / 2, 0, 0), size=30
    )
    behind = add_primitive(
        "plane", create_emission_material(0), location=(0, -1, 0), rotation=(-np.pi / 2, 0, 0), size=30
    )
    add_camera((-3, -0.9, 0), (0, 3, 0), lens=35)
    set_up_render(renderer, SIZE, 1)
    add_mirror(behind, mode="captured")
    assert run_mirror_capture(add_mirror(ahead, bounces=bounces)).render_count == bounces + 1
    pixels = render_mirrors_only(renderer, samples=1)
    assert [sample_color(pixels, (0, y, 0))[0] > 0.9 for y in (2, 4, 6, 8)] == [
        index <= bounces for index in range(4)
    ]


def test_animated_mirrors_intersecting_geometry_match_ray_tracing(scene):
    floor = build_floor_scene(sky=BLUE).id_data
    wall = add_primitive(
        "plane", create_emission_material(0), location=(0, 1.5, 1), rotation=(np.pi / 2, 0, 0.3), size=3
    )
    add_primitive("monkey", create_emission_material(RED), location=(0.8, 0.5, 0.5))
    add_primitive(
        "cylinder",
        create_emission_material(GREEN),
        location=(-0.8, 0.3, 0),
        rotation=(0.8, 0, 0),
        radius=0.2,
        depth=6,
    )
    for frame in (1, 3):
        floor.location.z, wall.location.y = 0.3 * frame - 0.5, 2 - 0.4 * frame
        for obj in (floor, wall):
            obj.keyframe_insert("location", frame=frame)
    mirrors = [floor.cubelight_mirrors[0], add_mirror(wall)]

    def render_frames():
        return np.array([scene.frame_set(frame) or render_image(size=SIZE, samples=1) for frame in (1, 2, 3)])

    live = render_frames()
    run_mirror_capture(*mirrors, frames=range(1, 4))
    for name in ("Suzanne", "Cylinder"):
        scene.objects[name].visible_glossy = False
    assert (abs(render_frames() - live).max(axis=-1) > 0.05).mean(axis=(1, 2)).max() < 0.005
