import os
import shutil

import bpy
import numpy as np
import pytest

from cubelight.addon.blender.cleanup import CleanupStack
from cubelight.addon.blender.images import read_raw_pixels
from cubelight.addon.errors import CubelightError
from cubelight.addon.jobs import run
from cubelight.addon.materials.slots import remove_unused_datablocks
from cubelight.addon.mirror.capturing import capture_mirrors
from cubelight.addon.render import image_sequence
from cubelight.addon.scene.file_io import open_scene, save_scene
from cubelight.shaders.graph.builder import add_group_node, add_node, create_group
from support.checkout import run_without_addon
from support.mirrors import add_sphere, build_floor_scene
from support.scenes import add_camera, add_primitive, create_emission_material, render_image, set_up_render


def create_constant_image(value, size=4):
    return np.full((size, size, 4), (value, value, value, 1), np.float32)


def write_sequence(values, first_frame=1, name="Tëst/1", **keywords):
    """Write one frame per item of `values` from `first_frame`, and display them. None repeats a frame."""
    with CleanupStack() as cleanup:
        writer = image_sequence.ImageSequenceWriter(
            cleanup, name, range(first_frame, first_frame + len(values)), **keywords
        )
        for index, value in enumerate(values):
            writer.repeat_frame() if value is None else writer.add_frame(
                create_constant_image(value, 4 + index)
            )
        image = writer.finish_sequence()
    texture = bpy.data.node_groups["Screen"].nodes["Image Texture"]
    previous = texture.image
    image_sequence.assign_sequence_image(texture, image)
    remove_unused_datablocks([previous])
    return image


def render_value(frame, renderer="cycles"):
    bpy.context.scene.frame_set(frame)
    return render_image(renderer, (4, 4), 1)[2, 2, 0]


def list_sequence_directories(directory):
    return sorted((directory / "cubelight_frames").glob("*"))


@pytest.fixture(autouse=True)
def screen(scene):
    tree = add_primitive("plane", create_emission_material(0), size=10).active_material.node_tree
    group = create_group(
        "Screen", "test", {}, lambda inputs: {"Color": add_node(inputs.node.id_data, "TexImage")[0]}
    )
    tree.links.new(add_group_node(tree, group)[0].output, tree.nodes["Emission"].inputs["Color"])
    add_camera((0, 0, 2))


def test_sequence_maps_frames_and_clamps_to_range():
    write_sequence([0.25, 8, None, 2], first_frame=-1)
    assert [render_value(frame) for frame in (2, -1, 1, 0, 9, -5)] == pytest.approx([2, 0.25, 8, 8, 2, 0.25])


def test_single_frame_is_packed(tmp_path):
    save_scene(tmp_path / "a.blend")
    assert write_sequence([3]).packed_file
    assert render_value(7) == pytest.approx(3)
    assert not list_sequence_directories(tmp_path)


@pytest.mark.parametrize("saved_before", [False, True])
def test_sequence_renders_after_move_without_addon(tmp_path, saved_before):
    if saved_before:
        save_scene(tmp_path / "old" / "a.blend")
    write_sequence([1, 2, 3])
    set_up_render(size=(4, 4), samples=1)
    bpy.context.scene.frame_end = 3
    bpy.context.scene.render.use_persistent_data = True
    save_scene(tmp_path / "old" / "a.blend")
    moved = shutil.move(tmp_path / "old", tmp_path / "new é")
    run_without_addon(
        f"import bpy; bpy.ops.wm.open_mainfile(filepath={str(moved / 'a.blend')!r}); "
        "bpy.context.scene.render.filepath = '//#'; bpy.ops.render.render(animation=True)"
    )
    assert [read_raw_pixels(moved / f"{frame}.exr")[2, 2, 0] for frame in (1, 2, 3)] == pytest.approx(
        [1, 2, 3]
    )


def test_temporary_sequence_is_stored_only_beside_next_save(tmp_path):
    save_scene(tmp_path / "in" / "a.blend")
    write_sequence([1, 2], use_temp_directory=True)
    save_scene(tmp_path / "out" / "b.blend")
    assert not list_sequence_directories(tmp_path / "in")
    open_scene(shutil.move(tmp_path / "out", tmp_path / "moved") / "b.blend")
    assert render_value(2) == pytest.approx(2)


def test_save_copy_of_unsaved_file_keeps_both_sequences(tmp_path):
    write_sequence([1, 2])
    bpy.ops.wm.save_as_mainfile(filepath=str(tmp_path / "a.blend"), copy=True)
    assert render_value(2) == pytest.approx(2)
    open_scene(tmp_path / "a.blend")
    assert render_value(2) == pytest.approx(2)


def test_unfinished_writer_keeps_previous_sequence_and_leaves_no_files(tmp_path):
    save_scene(tmp_path / "a.blend")
    write_sequence([1, 2])
    previous = list_sequence_directories(tmp_path)
    with CleanupStack() as cleanup:
        image_sequence.ImageSequenceWriter(cleanup, "Tëst/1", range(1, 3)).add_frame(create_constant_image(9))
    assert list_sequence_directories(tmp_path) == previous
    assert render_value(1) == pytest.approx(1)


def save_blend_file(path, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    bpy.ops.wm.save_as_mainfile(filepath=str(path), **options)


@pytest.mark.parametrize("options", [{}, {"copy": True}, {"relative_remap": False}], ids=str)
def test_save_as_copies_frames_and_keeps_the_originals(tmp_path, options):
    save_blend_file(tmp_path / "old" / "a.blend")
    image = write_sequence([1, 2])
    save_blend_file(tmp_path / "old" / "a.blend")
    save_blend_file(tmp_path / "new" / "deeper" / "a.blend", **options)
    open_directory = tmp_path / ("old" if "copy" in options else "new/deeper")
    assert os.path.normpath(bpy.path.abspath(image.filepath)) == str(
        list_sequence_directories(open_directory)[0] / "000001.exr"
    )
    open_scene(shutil.move(tmp_path / "old", tmp_path / "old moved") / "a.blend")
    assert render_value(2) == pytest.approx(2)
    directory = tmp_path / "new" / "deeper"
    open_scene(
        (directory if "relative_remap" in options else shutil.move(directory, tmp_path / "b")) / "a.blend"
    )
    assert render_value(2) == pytest.approx(2)


def test_failed_save_keeps_the_image_path(tmp_path):
    save_blend_file(tmp_path / "a.blend")
    image = write_sequence([1, 2])
    path = image.filepath
    (tmp_path / "new" / "b.blend@").mkdir(parents=True)  # Blender's temporary name.
    with pytest.raises(RuntimeError):
        save_blend_file(tmp_path / "new" / "b.blend")
    assert image.filepath == path


def test_save_scene_fails_if_frames_cannot_be_stored(tmp_path):
    write_sequence([1, 2])
    (tmp_path / "cubelight_frames").write_text("not a directory")
    with pytest.raises(CubelightError, match="cubelight_frames"):
        save_scene(tmp_path / "a.blend")
    assert not (tmp_path / "a.blend").exists()


def test_writer_accepts_name_of_252_bytes(tmp_path):
    save_blend_file(tmp_path / "a.blend")
    write_sequence([1, 2], name="箱" * 84)
    assert render_value(2) == pytest.approx(2)


@pytest.mark.parametrize("compress", [False, True])
def test_purge_deletes_only_frames_that_no_file_backup_or_copy_uses(tmp_path, compress):
    def record_sequence(name):
        write_sequence([1, 2], name=name)
        save_blend_file(tmp_path / "a.blend", compress=compress)

    def get_names():
        return {directory.name.partition("-")[0] for directory in list_sequence_directories(tmp_path)}

    save_blend_file(tmp_path / "a.blend")
    record_sequence("copy")
    (tmp_path / "archive").mkdir()
    shutil.copy(tmp_path / "a.blend", tmp_path / "archive" / "Monday.BLEND")
    for name in ("unused", "with_notes", "backup", "saved"):
        record_sequence(name)
    write_sequence([1, 2], name="open")
    (notes := list_sequence_directories(tmp_path)[-1] / "notes.txt").touch()
    assert get_names() == {"copy", "unused", "with_notes", "backup", "saved", "open"}
    assert bpy.ops.cubelight.purge_frames() == {"FINISHED"}
    assert get_names() == {"copy", "with_notes", "backup", "saved", "open"}
    assert list(notes.parent.iterdir()) == [notes]


def test_purge_keeps_unsaved_frames_of_another_file(tmp_path):
    save_blend_file(tmp_path / "a.blend")
    os.utime(tmp_path / "a.blend", (0, 0))
    write_sequence([1, 2])
    write_sequence([3])
    save_blend_file(tmp_path / "b.blend")
    bpy.ops.cubelight.purge_frames()
    assert len(list_sequence_directories(tmp_path)) == 1


def test_purge_deletes_nothing_if_a_blend_file_is_unreadable(tmp_path):
    save_blend_file(tmp_path / "a.blend")
    write_sequence([1, 2])
    write_sequence([3])
    (tmp_path / "damaged.blend").write_bytes(bytes.fromhex("28b52ffd") + b"\xff" * 64)
    with pytest.raises(RuntimeError, match=r"damaged\.blend"):
        bpy.ops.cubelight.purge_frames()
    assert len(list_sequence_directories(tmp_path)) == 1


def test_is_complete_detects_missing_frame(tmp_path):
    save_scene(tmp_path / "a.blend")
    image = write_sequence([1, 2])
    assert image_sequence.is_sequence_complete(image)
    (list_sequence_directories(tmp_path)[0] / "000002.exr").unlink()
    assert not image_sequence.is_sequence_complete(image)


@pytest.mark.parametrize("is_canceled", [False, True])
def test_capture_keeps_frame_and_unkeyed_pose(scene, is_canceled):
    mirror, sphere = build_floor_scene(), add_sphere((1, 0, 0), (0, 0, 1))
    scene.render.resolution_x = scene.render.resolution_y = 16
    sphere.keyframe_insert("location", frame=1)
    sphere.location.x = 1
    sphere.keyframe_insert("location", frame=2)
    sphere.location.x = 3
    job = capture_mirrors(scene, bpy.context.view_layer, [mirror], range(1, 3))
    if is_canceled:
        next(step for step in job if step.task)
        assert scene.frame_current == 1
        job.close()
    else:
        run(job)
    bpy.context.view_layer.update()
    assert (scene.frame_current, sphere.matrix_world.translation.x) == (1, 3)
