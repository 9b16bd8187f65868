"""Light volumes in a bake: their files, their rebuild notice, baking them alone, and their limits."""

import json

import bpy
import numpy as np
import pytest

from cubelight.addon.errors import CubelightError
from cubelight.addon.jobs import run
from cubelight.addon.light_volume.storage import load_probe_grids
from cubelight.addon.lightmap.staleness import find_changes, find_changes_by_result
from cubelight.addon.lightmap.volume_bake import bake_light_volumes
from cubelight.addon.scene.file_io import save_scene
from support.lightmaps import add_floor, add_sun
from support.scenes import create_emission_material, set_world
from support.snapshot import create_snapshot


@pytest.fixture
def level(scene, tmp_path):
    """A saved floor under a sun and a sky."""
    add_floor()
    add_sun()
    set_world(0.5)
    scene.cubelight_lightmaps.samples, scene.cubelight_lightmaps.denoise = 2, False
    save_scene(tmp_path / "level.blend")
    return scene


def read_index(directory):
    return json.loads((directory / "level_lightmap.json").read_text())


def test_files_hold_the_stored_grids_and_follow_rebake_and_clear(level, tmp_path):
    directory = tmp_path / "lightmaps"
    bpy.ops.cubelight.add_light_volume(location=(0, 0, 1), size=(1, 1.5, 2))
    volume = bpy.context.object
    bpy.ops.cubelight.bake_lightmaps()
    entries = read_index(directory)["light_volumes"]
    assert [entry["name"] for entry in entries] == ["Level", "Light Volume"]
    assert [entries[1][key] for key in ("min", "max", "counts")] == [
        [-0.5, -0.75, 0],
        [0.5, 0.75, 2],
        [2, 3, 4],
    ]
    for entry, grid in zip(entries, load_probe_grids(level), strict=True):
        values = np.fromfile(directory / entry["file"], "<f4").reshape(2, *entry["counts"][::-1], 9, 3)
        assert values[0, 2, 1, 0] == pytest.approx(grid.indirect[0, 1, 2], abs=1e-6)
        # The sun shines straight down with an irradiance of π, so its coefficient for z is π × 0.4886.
        assert values[1, ..., 2, :] == pytest.approx(1.535, rel=0.02)
    bpy.data.objects.remove(volume)
    bpy.ops.cubelight.bake_light_volumes()
    assert [file.name for file in directory.glob("*.bin")] == ["level_lightmap_probes_0.bin"]
    bpy.ops.cubelight.clear_lightmaps()
    assert (list(directory.iterdir()), load_probe_grids(level), list(bpy.data.images)) == ([], [], [])


def test_baking_volumes_alone_updates_only_their_status(level, tmp_path):
    view_layer, properties = bpy.context.view_layer, level.cubelight_lightmaps
    bpy.ops.cubelight.bake_lightmaps(view="baked")
    atlases, index = properties.atlases, read_index(tmp_path / "lightmaps")
    level.cubelight_light_volumes.show_probes = True
    assert find_changes(level, view_layer) == []
    bpy.ops.cubelight.add_light_volume(size=(1, 1, 1))
    assert find_changes_by_result(level, view_layer) == ([], ["Light volume Light Volume"])
    sun = bpy.data.lights["Sun"]
    sun.energy, energy = 1, sun.energy
    bpy.ops.cubelight.bake_light_volumes()
    assert find_changes_by_result(level, view_layer) == (["Light Sun"], [])
    assert (properties.atlases, properties.view) == (atlases, "baked")
    assert read_index(tmp_path / "lightmaps")["instances"] == index["instances"]
    sun.energy, properties.view = energy, "lit"
    assert find_changes_by_result(level, view_layer) == ([], ["Light Sun"])


def test_project_bakes_volumes_alone_and_keeps_a_foreign_index(level, tmp_path, cli):
    project = '[[lightmap]]\nscenes = ["level.blend"]\nout = "probes"\nvolumes_only = true\nprobe_budget = 12'
    (tmp_path / "cubelight.toml").write_text(project)
    assert cli("build", tmp_path)[0] == 0
    index = read_index(tmp_path / "probes" / "level")
    assert (index["atlases"], index["light_volumes"][0]["counts"]) == ([], [2, 2, 3])
    (probe_file := tmp_path / "probes" / "level" / "level_lightmap_probes_0.bin").unlink()
    assert cli("build", tmp_path)[0] == 0
    assert probe_file.exists()

    arguments = ("lightmap", tmp_path / "level.blend", "--out", tmp_path / "all")
    assert cli(*arguments, "--no-light-volumes")[0] == 0
    index = read_index(tmp_path / "all")
    assert index["light_volumes"] == []
    status, _, error = cli(*arguments, "--volumes-only")
    assert (status != 0, read_index(tmp_path / "all")) == (True, index)
    assert "has lightmaps that this scene does not store" in error


@pytest.mark.parametrize(("mode", "grid_count"), [("indirect", 1), ("ao", 0)])
def test_other_modes_hold_no_direct_light(level, mode, grid_count):
    bpy.data.objects["Floor"].data.materials.append(create_emission_material(1.0))
    level.cubelight_lightmaps.mode = mode
    bpy.ops.cubelight.bake_lightmaps()
    assert [grid.get_coefficients().any() for grid in load_probe_grids(level)] == [False] * grid_count


def test_canceled_bake_leaves_the_scene_unchanged(level):
    snapshot, job = create_snapshot(), bake_light_volumes(level, bpy.context.view_layer)
    next(step for step in job if step.task)
    job.close()
    assert create_snapshot() == snapshot
    assert bpy.data.objects["Sun"].light_linking.receiver_collection is None


@pytest.mark.parametrize(("scale", "message"), [((1e4, 1, 1), "20000×2×2 probes"), ((1, 0, 1), "size of 0")])
def test_volume_past_a_limit_is_refused(level, scale, message):
    bpy.ops.cubelight.add_light_volume()
    bpy.context.object.scale = scale
    with pytest.raises(CubelightError, match=message):
        run(bake_light_volumes(level, bpy.context.view_layer))
