"""The materials of a schema 1 file."""

import shutil
from pathlib import Path

import bpy
import pytest

from cubelight.addon.scene.file_io import open_scene


@pytest.mark.parametrize("name", ["effects_1.blend", "bake_1.blend"])
def test_migration_removes_muted_links_and_old_restore_records(name, tmp_path):
    open_scene(Path(shutil.copy(Path(__file__).parents[1] / "stored" / name, tmp_path)))
    materials = [material for material in bpy.data.materials if material.node_tree]
    assert materials
    for material in materials:
        assert all(link.is_valid and not link.is_muted for link in material.node_tree.links)
        assert not {"cubelight_before_blend", "cubelight_mirror_replaced"} & set(material.keys())
