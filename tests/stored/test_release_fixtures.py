"""Files that release 0.1 saved in Blender 4.2, with its renders of them. They are never regenerated.

Both hold a probe, a captured mirror and dynamic chrome. `captures_1` also has a bake. In `frames_1` the box
moves from frame 1 to frame 2, and the mirror and the chrome are captured for frames 1 to 3.
"""

import shutil
from pathlib import Path

import bpy
import numpy as np
import pytest

from cubelight.addon.capture.probes import stored_cubemap
from cubelight.addon.capture.staleness import find_stale_probes
from cubelight.addon.lightmap.staleness import find_changes
from cubelight.addon.mirror.staleness import get_status_message
from cubelight.addon.reflections import baking
from cubelight.addon.scene.dependencies import list_missing_file_warnings
from cubelight.addon.scene.file_io import open_scene, save_scene
from support.scenes import render_image

FIXTURE_NAMES = ["captures_1", "frames_1"]


@pytest.fixture
def directory(tmp_path):
    return Path(shutil.copytree(Path(__file__).with_name("release_0_1"), tmp_path / "project"))


def find_outdated_results():
    scene, depsgraph = bpy.context.scene, bpy.context.evaluated_depsgraph_get()
    results = {
        "probe": bpy.data.objects["Probe"] in find_stale_probes(depsgraph),
        "chrome": baking.find_stale_probes(depsgraph),
        "mirror": get_status_message(bpy.data.objects["Mirror"].cubelight_mirrors[0], depsgraph),
        "bake": find_changes(scene, bpy.context.view_layer),
    }
    return {name: reason for name, reason in results.items() if reason}


@pytest.mark.parametrize("name", FIXTURE_NAMES)
def test_migrated_file_renders_as_in_release(name, directory):
    open_scene(directory / f"{name}.blend")
    save_scene(directory / f"{name}.blend")
    scene = open_scene(directory / f"{name}.blend")
    assert list_missing_file_warnings() == []
    assert stored_cubemap(bpy.data.objects["Probe"]).faces[2, 8, 8, :3] == pytest.approx(
        (0.1, 0.2, 0.4), rel=0.02
    )
    assert bpy.data.objects["Mirror"].cubelight_mirrors[0].mode == "captured"
    for frame, expected in enumerate(np.load(directory / f"{name}.npy"), 1):
        scene.frame_set(frame)
        error = np.abs(render_image(size=(32, 24), samples=16)[..., :3] - expected)
        assert error.mean() < 0.002
        assert error.max() < 0.1


@pytest.mark.skipif(
    bpy.app.version >= (4, 3), reason="A digest of 0.1 holds only in the Blender that wrote it"
)
@pytest.mark.parametrize("name", FIXTURE_NAMES)
def test_migrated_file_is_up_to_date_until_edited(name, directory):
    open_scene(directory / f"{name}.blend")
    assert find_outdated_results() == {}
    save_scene(directory / f"{name}.blend")
    open_scene(directory / f"{name}.blend")
    assert find_outdated_results() == {}
    bpy.data.lights["Sun"].energy *= 2
    assert {"probe", "chrome", "mirror"} <= find_outdated_results().keys()
