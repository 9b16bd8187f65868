"""Views of schema 2, which showed only the lightmap, and of schema 3, which dimmed highlights in EEVEE.

Each fixture of schema 2 has a floor of albedo 0.5 in 50% blue fog. Its static sun gives 0.5, and its movable
one 0.25. That of schema 3 has a white metal floor of roughness 0.3 in a closed box, 1 m below a 1 W lamp.
"""

import shutil
from pathlib import Path

import bpy
import numpy as np
import pytest

from cubelight.addon.lightmap.staleness import find_changes
from cubelight.addon.scene.file_io import open_scene
from support.scenes import add_camera, render_image


def render_color():
    return render_image(size=(5, 5), samples=256)[2, 2, :3]


@pytest.mark.parametrize(("view", "expected"), [("baked", (0.1875, 0.1875, 0.6875)), ("lighting", 0.75)])
def test_schema_2_view_gains_live_light_and_is_removable(tmp_path, view, expected):
    scene = open_scene(Path(shutil.copy(Path(__file__).with_name(f"{view}_view_2.blend"), tmp_path)))
    assert scene.cubelight_lightmaps.view == view
    assert render_color() == pytest.approx(expected, abs=0.01)
    scene.cubelight_lightmaps.view = "lit"
    bpy.ops.cubelight.remove_fog()
    assert len(bpy.data.objects["Floor"].active_material.node_tree.nodes) == 2
    assert not bpy.data.node_groups


def test_schema_3_view_is_rebuilt_and_up_to_date(tmp_path):
    scene = open_scene(Path(shutil.copy(Path(__file__).with_name("baked_view_3.blend"), tmp_path)))
    nodes = bpy.data.objects["Floor"].active_material.node_tree.nodes
    assert any(node.type == "GROUP" and "Coat Roughness" in node.inputs for node in nodes)
    assert render_color() == pytest.approx(1 / (4 * np.pi) / (4 * np.pi * 0.3**4), rel=0.03)
    if bpy.app.version < (4, 3):  # A digest holds only in the Blender that wrote it.
        assert not find_changes(scene, bpy.context.view_layer)
    scene.cubelight_lightmaps.view = "lit"
    assert not bpy.data.node_groups


def test_object_appended_from_schema_2_view_keeps_its_lightmap(scene):
    with bpy.data.libraries.load(str(Path(__file__).with_name("baked_view_2.blend"))) as (_, target):
        target.objects = ["Floor"]
    scene.collection.objects.link(floor := target.objects[0])
    add_camera((0, 0, 1))
    floor.active_material.node_tree.nodes["Diffuse BSDF"].inputs["Color"].default_value = (1, 1, 1, 1)
    assert render_color() == pytest.approx(0.5, abs=0.01)
