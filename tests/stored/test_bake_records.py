"""Bakes as each schema of the record and the index stored them, in Blender 4.2. They are never regenerated.

A white sheet stands on a black floor, with a light of 0.5 on its front (+X) and 0.25 on its back. Schema 2
is directional, and adds light probes and a stationary sun.
"""

import json
import shutil
from pathlib import Path

import bpy
import pytest

from cubelight.addon.errors import CubelightError
from cubelight.addon.light_volume.storage import load_probe_grids
from cubelight.addon.lightmap.metadata import SCHEMA, load_metadata
from cubelight.addon.lightmap.staleness import find_changes
from cubelight.addon.scene.file_io import open_scene
from support.lightmaps import Lightmaps
from support.scenes import add_camera, render_image

SCHEMAS = range(1, SCHEMA + 1)


def open_fixture(schema, tmp_path):
    """Return the scene and the path of its index."""
    shutil.copytree(Path(__file__).with_name(f"record_{schema}"), tmp_path, dirs_exist_ok=True)
    return open_scene(
        tmp_path / f"sheet_{schema}.blend"
    ), tmp_path / f"lightmaps/sheet_{schema}_lightmap.json"


def assert_contains(document, expected):
    """Assert that `document` has at most added keys to `expected`, at any depth."""
    if isinstance(expected, dict):
        for key, value in expected.items():
            assert_contains(document[key], value)
    elif isinstance(expected, list):
        for element, value in zip(document, expected, strict=True):
            assert_contains(element, value)
    else:
        assert document == expected


@pytest.mark.parametrize("schema", SCHEMAS)
def test_stored_bake_rewrites_index_with_its_keys_unchanged(schema, tmp_path):
    scene, index_path = open_fixture(schema, tmp_path)
    stored = Lightmaps.read(index_path)
    bpy.ops.cubelight.write_lightmaps()
    rewritten = Lightmaps.read(index_path)
    assert_contains(rewritten.index, stored.index | {"schema": 2})
    assert [rewritten.sample(name)[0] for name in ("Sheet", "Sheet (back)")] == pytest.approx(
        [0.5, 0.25], abs=0.002
    )
    assert json.loads(scene.cubelight_lightmaps.record)["schema"] == SCHEMA
    metadata = load_metadata(scene)
    if schema == 1:
        assert (metadata.directional, metadata.stationary_lights, metadata.report) == (False, [], None)
    else:
        assert rewritten.sample_direction("Sheet") == pytest.approx((1, 0, 1, 0), abs=0.01)
        assert metadata.stationary_lights == ["Stationary"]
        assert metadata.report.duration > 0
        assert load_probe_grids(scene)
    bpy.ops.cubelight.clear_lightmaps()
    assert not list(index_path.parent.iterdir())


@pytest.mark.parametrize("schema", SCHEMAS)
def test_stored_bake_renders_and_accepts_partial_bake(schema, tmp_path):
    scene, index_path = open_fixture(schema, tmp_path)
    add_camera((-4, 0, 2), target=(0, 0, 2))
    bpy.data.lights[bpy.data.objects["Back"].data.name].energy *= 2
    assert render_image(size=(8, 8))[4, 4, :3] == pytest.approx(0.25, abs=0.01)
    for obj in scene.objects:
        obj.select_set(obj.name == "Sheet")
    bpy.ops.cubelight.bake_selected()
    assert len(Lightmaps.read(index_path).atlases) == 2
    assert render_image(size=(8, 8))[4, 4, :3] == pytest.approx(0.5, abs=0.01)


@pytest.mark.skipif(bpy.app.version >= (4, 3), reason="A digest holds only in the Blender that wrote it")
@pytest.mark.parametrize("schema", SCHEMAS)
def test_stored_bake_is_up_to_date(schema, tmp_path):
    scene, _ = open_fixture(schema, tmp_path)
    assert find_changes(scene, bpy.context.view_layer) == []


def test_record_of_newer_schema_is_refused(scene):
    scene.cubelight_lightmaps.record = json.dumps({"schema": SCHEMA + 1})
    with pytest.raises(CubelightError, match="newer Cubelight"):
        load_metadata(scene)
