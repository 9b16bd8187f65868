"""The exported level with its lightmaps in three.js, against Blender's baked view."""

import re

import bpy
import numpy as np
import pytest

from cubelight.shaders.graph.builder import add_node, set_input
from support.browser import render_in_three
from support.checkout import ROOT
from support.levels import add_collection_instance, link_object, move_to_collection
from support.lightmaps import add_floor, add_sun, create_cornell_box, run_bake
from support.scenes import add_camera, add_primitive, create_diffuse_material, render_image

SIZE = 96


def create_principled_material(color):
    """Return a diffuse material that glTF can represent."""
    material = create_diffuse_material(0)
    surface = add_node(material.node_tree, "BsdfPrincipled", {"Base Color": color, "Specular IOR Level": 0.0})
    set_input(material.node_tree.get_output_node("ALL").inputs[0], surface[0])
    return material


def render_manual_example(directory, size):
    """Render with the code example in the manual."""
    manual = (ROOT / "docs" / "lightmap-files.md").read_text(encoding="utf-8")
    example = re.search(r"```js\n(.*?)```", manual, re.DOTALL)[1]
    return render_in_three(
        directory,
        'const {EXRLoader} = await import("three/addons/loaders/EXRLoader.js");\n'
        + re.sub(r"^import .*$", "", example, flags=re.MULTILINE)
        + f"return picture(new THREE.Scene().add(gltf.scene), gltf.cameras[0], {size}, {size});",
    )[..., :3]


def test_three_js_render_matches_baked_view(scene, tmp_path):
    create_cornell_box(create_principled_material)
    collection = move_to_collection(
        add_primitive("cube", create_principled_material((0.8, 0.6, 0.2)), size=0.3)
    )
    for x in (-0.7, -0.2):
        add_collection_instance(f"Crate {x}", collection, location=(x, -0.3, -0.85))
    scene.cubelight_check.resolution = 24
    scene.render.resolution_x = scene.render.resolution_y = SIZE
    assert len(run_bake(tmp_path, output={"export": "glb"}, view="baked", atlas_size=64).atlases) > 1
    bpy.data.objects["Area"].hide_render = True
    actual = render_manual_example(tmp_path, SIZE)
    expected = render_image(size=(SIZE, SIZE), samples=1)[..., :3]
    assert np.abs(actual - expected).mean() < 0.01 * expected.mean()


def test_three_js_lights_each_side_of_sheet(scene, tmp_path):
    """From below, the backs of two sheets and the front of an inverted one show only the floor's bounce."""
    add_floor(size=400, resolution=8, material=create_principled_material((0.3, 0.3, 0.3)))
    add_sun()
    sheet = add_floor("Sheet", 0.6, 16, create_principled_material((1, 1, 1)), location=(-1, 0, 8))
    link_object("Inverted", sheet.data, location=(0, 0, 8), rotation_euler=(np.pi, 0, 0))
    link_object("Mirrored", sheet.data, location=(1, 0, 8), scale=(-1, 1, 1))
    scene.cubelight_check.resolution = 16
    scene.render.resolution_x = scene.render.resolution_y = 15
    add_camera((0, 0, 7), type="ORTHO", ortho_scale=3).rotation_euler = (np.pi, 0, 0)
    run_bake(tmp_path, output={"export": "glb"}, samples=32)
    assert render_manual_example(tmp_path, 15)[7, 2::5] == pytest.approx(0.3, abs=0.02)
