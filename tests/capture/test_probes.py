import shutil

import bpy
import numpy as np
import pytest

from cubelight.addon import jobs
from cubelight.addon.capture.capturing import capture_probes
from cubelight.addon.capture.probes import stored_cubemap
from cubelight.addon.capture.staleness import find_stale_probes
from cubelight.addon.errors import CubelightError
from support.room import assert_shows_room, build_room
from support.scenes import (
    add_light,
    add_primitive,
    create_diffuse_material,
    create_emission_material,
    set_world,
)
from support.snapshot import create_snapshot


def add_probe(**arguments):
    bpy.ops.cubelight.add_probe(**{"size": 32, "samples": 2, "denoise": False} | arguments)
    return bpy.context.object


def capture_face_centers(probe):
    """Capture, and return the red channel at each face's center, in the order +X, −X, +Z, −Z, +Y, −Y."""
    bpy.ops.cubelight.capture()
    return stored_cubemap(probe).faces[:, 16, 16, 0].round(1).tolist()


def link_to_new_collection(obj):
    collection = bpy.data.collections.new(obj.name)
    bpy.context.scene.collection.children.link(collection)
    collection.objects.link(obj)
    return collection


def test_add_probe_selects_new_probe_at_cursor(scene):
    scene.cursor.location = (1, 2, 3)
    probe = add_probe()
    assert probe.location[:] == (1, 2, 3)
    assert bpy.context.selected_objects == [probe]


def test_capture_ignores_scale_and_rotation_of_hidden_parented_probe(scene, tmp_path):
    build_room((3, 0, 1))
    parent = add_primitive("circle", location=(3, -2, 1), rotation=(0, 0, np.pi / 2))
    parent.scale = (2, -5, 0.1)
    probe = add_probe(location=(1, 0, 0))
    probe.parent, probe.scale, probe.rotation_euler = parent, (3, -1, 0.2), (0.3, 0.5, 1)
    probe.hide_viewport = True
    bpy.ops.wm.save_as_mainfile(filepath=str(tmp_path / "a.blend"))
    bpy.ops.wm.open_mainfile(filepath=str(tmp_path / "a.blend"))
    bpy.ops.cubelight.capture()
    assert_shows_room(stored_cubemap(bpy.data.objects["Probe"]).faces)


def test_stored_cubemap_persists_after_save_move_and_reopen(scene, tmp_path):
    build_room()
    add_probe()
    bpy.ops.cubelight.capture()
    (tmp_path / "here").mkdir()
    bpy.ops.wm.save_as_mainfile(filepath=str(tmp_path / "here" / "a.blend"))
    shutil.move(tmp_path / "here", tmp_path / "thère 2")
    bpy.ops.wm.open_mainfile(filepath=str(tmp_path / "thère 2" / "a.blend"))
    probe = bpy.data.objects["Probe"]
    assert_shows_room(stored_cubemap(probe).faces)
    assert probe.cubelight_probe.image.preview.image_size[:] == (256, 256)
    assert find_stale_probes(bpy.context.evaluated_depsgraph_get()) == []


def test_capture_operator_selects_probes_by_which(scene):
    set_world(1)
    all_probes = first, second, third = [add_probe(size=4) for _ in range(3)]
    second.select_set(True)
    for which, expected in (
        ("ACTIVE", [third]),
        ("SELECTED", [second, third]),
        ("ALL", [first, second, third]),
    ):
        bpy.ops.cubelight.capture(which=which)
        assert [probe for probe in all_probes if stored_cubemap(probe)] == expected
    assert len(bpy.data.images) == 3


def test_capture_of_duplicate_probe_keeps_original_image(scene):
    set_world(1)
    original = add_probe()
    bpy.ops.cubelight.capture()
    bpy.ops.object.duplicate()
    set_world(0.5)
    bpy.ops.cubelight.capture(which="ACTIVE")
    assert stored_cubemap(original).faces[..., 0].mean() == pytest.approx(1)
    assert stored_cubemap(bpy.context.object).faces[..., 0].mean() == pytest.approx(0.5)


def test_collection_mode_hides_or_isolates_collections(scene):
    east, west = (add_primitive("cube", create_emission_material(1), location=(x, 0, 0)) for x in (4, -4))
    west.keyframe_insert("hide_render")
    add_primitive("plane", create_diffuse_material(1), size=1, location=(0, 0, -1))
    floor = link_to_new_collection(bpy.context.object)
    add_light("SUN", np.pi / 2)
    hidden_cube = add_primitive("cube", create_emission_material(1), location=(0, 4, 0))
    link_to_new_collection(hidden_cube).hide_render = True
    scene.collection.objects.unlink(hidden_cube)
    probe = add_probe(samples=32)
    settings = probe.cubelight_probe
    settings.collections.add().collection = link_to_new_collection(west)
    assert np.round(capture_face_centers(probe)).tolist() == [1, 0, 0, pytest.approx(0.5, abs=0.5), 0, 0]
    settings.collection_mode = "ONLY"
    settings.collections.add().collection = floor
    east.location.z = 0.1
    assert capture_face_centers(probe) == pytest.approx([0, 1, 0, 0.5, 0, 0], abs=0.11)
    assert not east.hide_render


def test_hide_parent_excludes_parent_from_capture(scene):
    set_world(1)
    parent = add_primitive("cube", create_emission_material(0.5))
    probe = add_probe()
    probe.parent = parent
    assert capture_face_centers(probe) == [0.5] * 6
    probe.cubelight_probe.hide_parent = True
    assert capture_face_centers(probe) == [1] * 6
    assert parent.visible_camera


def test_find_stale_probes_detects_scene_position_and_setting_changes(scene):
    cube = add_primitive("cube", create_emission_material(1), location=(4, 0, 0))
    probe = add_probe(size=4)
    for change in (
        lambda: None,
        lambda: setattr(cube, "location", (5, 0, 0)),
        lambda: setattr(probe, "location", (1, 0, 0)),
        lambda: setattr(probe.cubelight_probe, "size", 8),
    ):
        change()
        assert find_stale_probes(bpy.context.evaluated_depsgraph_get()) == [probe]
        bpy.ops.cubelight.capture()
        assert find_stale_probes(bpy.context.evaluated_depsgraph_get()) == []


@pytest.mark.parametrize("failure", [KeyboardInterrupt, CubelightError])
def test_canceled_capture_keeps_previous_images_and_removes_temp_files(scene, failure, tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    set_world(1)
    selected_probes = [add_probe(size=4), add_probe(size=4)]
    bpy.ops.cubelight.capture()
    set_world(0.5)
    expected_state = create_snapshot()

    def fail_at_the_second_probe(step):
        if step.done >= 0.5:
            raise failure

    with pytest.raises(failure):
        jobs.run(capture_probes(scene, bpy.context.view_layer, selected_probes), fail_at_the_second_probe)
    assert create_snapshot() == expected_state
    assert stored_cubemap(selected_probes[0]).faces.min() == pytest.approx(1)
    assert list(tmp_path.iterdir()) == []


def test_capture_operator_reports_missing_probe(scene):
    with pytest.raises(RuntimeError, match="Add a probe first"):
        bpy.ops.cubelight.capture()
    add_probe().select_set(False)
    with pytest.raises(RuntimeError, match="No probe is selected"):
        bpy.ops.cubelight.capture(which="SELECTED")
