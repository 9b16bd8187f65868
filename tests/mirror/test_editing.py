"""Adding, duplicating and removing mirrors, and the side effects of a capture."""

import bpy
import bmesh
import numpy as np
import pytest
from mathutils import Vector

import cubelight
from cubelight.addon.blender.handlers import suspend_handlers
from cubelight.addon.errors import CubelightError
from cubelight.addon.mirror.capturing import capture_mirrors
from cubelight.addon.mirror.editing import add_mirror, add_to_reflection_list, remove_mirror
from cubelight.addon.mirror.staleness import get_status_message
from cubelight.addon.scene.file_io import load_empty_scene, save_scene
from support.mirrors import (
    BLUE,
    RED,
    SIZE,
    add_sphere,
    build_floor_scene,
    build_tilted_scene,
    measure_centroid_error,
    reflect_point,
    run_mirror_capture,
)
from support.scenes import (
    add_camera,
    add_primitive,
    create_diffuse_material,
    create_emission_material,
    render_image,
    set_world,
)
from support.snapshot import create_snapshot

pytestmark = pytest.mark.usefixtures("scene")
ops = bpy.ops.cubelight


def select_faces(obj, predicate):
    if obj.mode != "EDIT":
        bpy.ops.object.mode_set(mode="EDIT")
    bpy.ops.mesh.select_all(action="DESELECT")
    for face in bmesh.from_edit_mesh(obj.data).faces:
        if predicate(face):
            face.select_set(True)


def is_fitted(mirror, corners):
    """Return whether the probe's rectangle is coplanar with the world-space `corners` and bounds them."""
    bpy.context.view_layer.update()
    to_probe = mirror.probe.matrix_world.inverted()
    local = abs(np.array([to_probe @ Vector(corner) for corner in corners]))
    return bool(local[:, 2].max() < 0.001 and (abs(local[:, :2].max(axis=0) - 0.98) < 0.015).all())


def get_world_points(obj):
    bpy.context.view_layer.update()
    return [obj.matrix_world @ vertex.co for vertex in obj.data.vertices]


def test_add_mirror_without_selection_creates_plane(scene):
    scene.cursor.location = (1, 2, 3)
    assert ops.add_mirror() == {"FINISHED"}
    plane = bpy.context.object
    assert plane.location[:] == (1, 2, 3)
    assert is_fitted(plane.cubelight_mirrors[0], get_world_points(plane))
    assert scene.eevee.use_raytracing


def test_add_mirror_again_updates_only_explicit_settings():
    plane = add_primitive("plane")
    ops.add_mirror(preset="water", tint=(0, 1, 0))
    ops.add_mirror(blur=0.5)
    (mirror,) = plane.cubelight_mirrors
    assert (mirror.ior, mirror.blur, mirror.tint[:]) == (pytest.approx(1.33), 0.5, (0, 1, 0))


def test_add_mirror_rejects_nonplanar_surface_and_changes_nothing(scene):
    scene.unit_settings.scale_length = 0.5
    flat, bent = (
        add_primitive("plane", create_diffuse_material(0.5)),
        add_primitive("grid", x_subdivisions=4, y_subdivisions=4),
    )
    bent.data.vertices[12].co.z = 0.2
    flat.select_set(True)
    initial_state = create_snapshot()
    with pytest.raises(RuntimeError, match=r"Grid is not flat: it is up to 0\.05 m off"):
        ops.add_mirror()
    assert create_snapshot() == initial_state


def test_add_mirror_rejects_invalid_strength_and_geometry():
    grid = add_primitive("grid", x_subdivisions=2, y_subdivisions=2)
    with pytest.raises(CubelightError, match="strength must be at most 1"):
        add_mirror(grid, strength=2)
    grid.data.polygons[0].flip()
    with pytest.raises(CubelightError, match="point both ways"):
        add_mirror(grid)
    with pytest.raises(CubelightError, match="no faces"):
        add_mirror(add_primitive("circle"))
    assert not bpy.data.materials


def test_add_mirror_accepts_filled_curve():
    mirror = build_floor_scene()
    bpy.data.objects.remove(mirror.id_data)
    bpy.ops.curve.primitive_bezier_circle_add(radius=2)
    disc = bpy.context.object
    disc.data.dimensions, disc.data.fill_mode = "2D", "BOTH"
    marker = add_sphere(RED, (0, 0, 1))
    run_mirror_capture(add_mirror(disc))
    marker.hide_render = True
    assert measure_centroid_error(render_image(size=SIZE), (0, 0, -1)) < 0.5


@pytest.mark.parametrize("material", [None, "shared"])
def test_remove_mirror_deletes_captured_data(scene, tmp_path, material):
    plane, marker = build_tilted_scene()
    plane.data.materials.clear()
    if material:
        plane.data.materials.append(marker.active_material)
    marker.keyframe_insert("location", frame=1)
    save_scene(tmp_path / "a.blend")
    initial_state = create_snapshot()
    mirror = add_mirror(plane, "water", reflect="only")
    add_to_reflection_list(mirror, [marker])
    run_mirror_capture(mirror, frames=range(1, 3))
    run_mirror_capture(mirror, frames=range(1, 4))
    ops.remove_mirror()
    assert create_snapshot() == initial_state
    save_scene(tmp_path / "a.blend")
    ops.purge_frames()
    assert not list(tmp_path.rglob("*.exr"))


@pytest.mark.parametrize("has_material", [False, True])
def test_face_mirrors_split_and_merge_material_slots(has_material):
    box = add_primitive("cube", create_diffuse_material(0.5) if has_material else None)
    bpy.context.scene.collection.objects.link(duplicate := box.copy())
    select_faces(box, lambda face: face.normal.x > 0.5)
    bpy.ops.object.mode_set(mode="OBJECT")
    initial_state = create_snapshot()
    for axis in (2, 0):
        select_faces(box, lambda face, axis=axis: face.normal[axis] > 0.5)
        ops.add_mirror()
        assert box.mode == "EDIT"
    bpy.ops.object.mode_set(mode="OBJECT")
    top, side = box.cubelight_mirrors
    assert is_fitted(top, [point for point in get_world_points(box) if point.z > 0])
    assert is_fitted(side, [point for point in get_world_points(box) if point.x > 0])
    assert {slot.material for slot in duplicate.material_slots} == {box.material_slots[0].material}
    remove_mirror(top)
    assert [face.material_index for face in box.data.polygons] == [
        face.normal.x > 0.5 for face in box.data.polygons
    ]
    ops.remove_mirror()
    assert create_snapshot() == initial_state


def test_probe_tracks_transform_mesh_edit_and_deletion(scene):
    plane = add_primitive("plane")
    mirror = add_mirror(plane)
    plane.location, plane.rotation_euler, plane.scale = (1, 2, 3), (1, 2, 0.5), (3, 1, 2)
    assert is_fitted(mirror, get_world_points(plane))
    for vertex in plane.data.vertices:
        vertex.co.z = 2 + vertex.co.x
    plane.data.update()
    assert is_fitted(mirror, get_world_points(plane))
    bpy.ops.object.delete()
    bpy.context.view_layer.update()
    assert not scene.objects
    assert not scene.eevee.use_raytracing


def test_probe_tracks_shape_key_deformation(scene):
    plane = add_primitive("plane", location=(1, 0, 0), rotation=(0.3, 0, 0))
    plane.shape_key_add()
    key = plane.shape_key_add()
    for point in key.data:
        point.co = (point.co.x, 2, point.co.y)
    for key.value in (0, 1):
        key.keyframe_insert("value", frame=1 + key.value)
    scene.frame_set(1)
    mirror = add_mirror(plane)
    with suspend_handlers():
        scene.frame_set(2)
        assert is_fitted(mirror, [plane.matrix_world @ point.co for point in key.data])


@pytest.mark.parametrize("linked", [False, True])
def test_duplicated_mirror_is_independent(linked):
    plane, marker = build_tilted_scene()
    run_mirror_capture(add_mirror(plane))
    bpy.ops.object.duplicate(linked=linked)
    duplicate = bpy.context.object
    duplicate.location.z += 0.4
    bpy.context.view_layer.update()
    assert is_fitted(duplicate.cubelight_mirrors[0], get_world_points(duplicate))
    assert measure_centroid_error(render_image(size=SIZE), reflect_point(marker.location, duplicate)) < 0.5
    duplicate.cubelight_mirrors[0].strength = 0
    remove_mirror(duplicate.cubelight_mirrors[0])
    duplicate.hide_render = marker.hide_render = True
    assert measure_centroid_error(render_image(size=SIZE), reflect_point(marker.location, plane)) < 0.5


def test_appended_mirror_renders_and_can_be_removed(tmp_path):
    name = build_floor_scene(BLUE).id_data.name
    save_scene(tmp_path / "a.blend")
    scene = load_empty_scene()
    bpy.ops.wm.append(directory=str(tmp_path / "a.blend" / "Object"), filename=name)
    add_sphere(RED, (0, 0, 1))
    add_camera((0, -5, 5))
    assert measure_centroid_error(render_image(size=SIZE), (0, 0, -1)) < 0.5
    assert scene.eevee.use_raytracing
    remove_mirror(scene.objects[name].cubelight_mirrors[0])
    assert render_image(size=SIZE)[-1, 0, :3] == pytest.approx(BLUE)
    assert not bpy.data.lightprobes


def test_settings_persist_after_reregistration():
    plane = build_floor_scene(blur=0.5).id_data
    cubelight.unregister()
    cubelight.register()
    assert plane.cubelight_mirrors[0].blur == 0.5


def test_canceled_capture_changes_nothing(scene, tmp_path):
    plane, marker = build_tilted_scene()
    add_primitive("cube", location=(-1, 0, 0))
    add_primitive("cube", bpy.data.materials.new("Plain"), location=(1, 0, 0))
    for frame in (1, 3):
        marker.location.x = frame / 3
        marker.keyframe_insert("location", frame=frame)
    scene.frame_set(7)
    save_scene(tmp_path / "a.blend")
    mirror = add_mirror(plane, fade=3)
    run_mirror_capture(mirror, frames=range(1, 3))
    initial_state, files = create_snapshot(), sorted(tmp_path.rglob("*"))
    job = capture_mirrors(scene, bpy.context.view_layer, [mirror], range(1, 4), out=tmp_path / "out.png")
    for step in job:
        if step.label.startswith("Frame 3"):
            break
        if step.task:
            step.task.invoke_operator("EXEC_DEFAULT")
    job.close()
    assert create_snapshot() == initial_state
    assert sorted(tmp_path.rglob("*")) == files


def test_capture_skips_mirror_outside_frustum():
    mirror = build_floor_scene()
    add_camera((0, 0, 5), (0, 1, 10))
    assert run_mirror_capture(mirror, frames=range(1, 25)).render_count == 0
    assert not bpy.data.images


def test_capture_rejects_empty_list_and_panoramic_camera(scene):
    mirror = build_floor_scene(reflect="only")
    with pytest.raises(CubelightError, match="list, which is empty"):
        run_mirror_capture(mirror)
    scene.camera.data.type = "PANO"
    with pytest.raises(CubelightError, match="neither perspective nor orthographic"):
        run_mirror_capture(mirror)


def test_status_message_reports_stale_capture():
    mirror = build_floor_scene(mode="captured")
    marker = add_primitive("cube", create_emission_material(1), location=(0, 0, 1))

    def get_message():
        return get_status_message(mirror, bpy.context.evaluated_depsgraph_get())

    assert "Not captured" in get_message()
    run_mirror_capture(mirror)
    mirror.strength = 0.5
    assert get_message() is None
    marker.location.x = 1
    assert "Out of date" in get_message()


@pytest.mark.parametrize("is_saved", [False, True])
def test_capture_replaces_previous_output_but_not_scene_texture(tmp_path, is_saved):
    mirror, path = build_floor_scene(samples=1), tmp_path / "floor.png"
    if is_saved:
        save_scene(tmp_path / "a.blend")
    path.write_bytes(b"previous output")
    ops.capture_mirror(filepath=str(path))
    content = path.read_bytes()
    assert content.startswith(b"\x89PNG")
    texture = mirror.id_data.active_material.node_tree.nodes.new("ShaderNodeTexImage")
    texture.image = bpy.data.images.load(str(path))
    set_world(RED)
    with pytest.raises(RuntimeError, match=r"floor\.png.*input"):
        ops.capture_mirror(filepath=str(path))
    assert path.read_bytes() == content
