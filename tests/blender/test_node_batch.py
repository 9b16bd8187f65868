"""Batched node edits, which start at MIN_BATCH_SIZE materials."""

import bpy
import numpy as np
import pytest

from cubelight.addon.materials.effects import refresh_materials
from cubelight.addon.reflections.chrome import add_chrome
from cubelight.shaders.graph.builder import (
    Input,
    add_group_node,
    add_node,
    create_group,
    get_or_create_node_tree,
    lerp,
    set_input,
)
from cubelight.shaders.graph.node_batch import MIN_BATCH_SIZE, edit_node_trees
from cubelight.shaders.graph.tree_digest import serialize_tree
from cubelight.shaders.lightmap import probe_lookup
from cubelight.shaders.phong import get_or_create_phong_group
from support.lightmaps import add_floor, add_sun, run_bake
from support.scenes import add_camera, render_image, set_world
from support.skies import create_cubemap

ALBEDOS = np.linspace(0.1, 0.9, MIN_BATCH_SIZE)


def create_materials():
    materials = [bpy.data.materials.new("Paint") for _ in ALBEDOS]
    for material, albedo in zip(materials, ALBEDOS, strict=True):
        set_input(get_or_create_node_tree(material).nodes["Principled BSDF"].inputs["Base Color"], albedo)
    return materials


def render_row():
    bpy.context.view_layer.update()
    return render_image(size=(len(ALBEDOS) * 5, 5), samples=1)[2, 2::5, 0]


def test_edit_node_trees_defers_updates_and_then_applies_them(scene):
    materials, group, group_nodes, socket_counts = create_materials(), get_or_create_phong_group(), [], set()

    def add_phong_node(material):
        group_nodes.append(add_group_node(material.node_tree, group).node)
        socket_counts.add(len(group_nodes[-1].outputs))

    edit_node_trees(materials, add_phong_node)
    assert socket_counts == {0}
    assert [len(group_node.outputs) for group_node in group_nodes] == [1] * len(materials)


def test_edit_node_trees_raises_the_error_of_an_edit_and_cleans_up(scene):
    with pytest.raises(KeyError):
        edit_node_trees(create_materials(), lambda material: material.node_tree.nodes["Missing"])
    assert not [*bpy.data.node_groups, *bpy.data.images]


def test_create_probe_lookup_builds_the_same_arranged_nodes_with_and_without_a_batch(scene, monkeypatch):
    image, grid = bpy.data.images.new("Probes", 4, 36), probe_lookup.GridTexels([0] * 3, [1] * 3, [2] * 3, 0)
    arguments = image, [grid], [(1, 1, 1)] * 9, [1.0] * 9
    batched = probe_lookup.create_probe_lookup(*arguments)
    monkeypatch.setattr(probe_lookup, "run_in_batch", lambda edit: edit())
    assert serialize_tree(batched) == serialize_tree(probe_lookup.create_probe_lookup(*arguments))
    for link in batched.links:
        assert link.is_valid
        assert link.from_node.location.x < link.to_node.location.x


def add_row(scene, materials):
    tiles = [
        add_floor(f"Tile {x}", 0.8, 4, material, location=(x, 0, 0)) for x, material in enumerate(materials)
    ]
    add_camera(((len(ALBEDOS) - 1) / 2, 0, 0.5), type="ORTHO", ortho_scale=len(ALBEDOS))
    scene.camera.rotation_euler = (0, 0, 0)
    return tiles


def test_baked_view_and_fog_are_batched_for_mixed_grouped_and_transparent_shaders(scene):
    def build_shader(inputs):
        tree = inputs[0].tree
        diffuse = add_node(tree, "BsdfDiffuse", {0: inputs[0]})[0]
        return {"Shader": lerp(diffuse, add_node(tree, "BsdfTransparent")[0], inputs[0] * 0.0 + 0.5)}

    group = create_group("Veil", "veil", {"Albedo": Input("Float", 0.0)}, build_shader)
    del group["cubelight_role"], group["cubelight_schema"]
    materials = create_materials()
    for material, albedo in zip(materials, ALBEDOS, strict=True):
        tree = material.node_tree
        veil, diffuse = (
            add_group_node(tree, group, {0: albedo})[0],
            add_node(tree, "BsdfDiffuse", {0: albedo})[0],
        )
        set_input(tree.nodes["Material Output"].inputs[0], lerp(veil, diffuse, 0.5))
    add_row(scene, materials)
    set_world(0)
    light = add_sun()
    run_bake(view="baked", samples=1)
    light.hide_render = True
    assert render_row() == pytest.approx(0.75 * ALBEDOS, abs=0.02)
    bpy.ops.cubelight.add_fog(range=1, color=(1, 1, 1))
    # The background is black, and a quarter of it shows through.
    assert render_row() == pytest.approx(0.75 * (ALBEDOS + 1) / 2, abs=0.02)


def test_chrome_and_mirrors_are_added_to_and_removed_from_batched_materials(scene):
    materials = create_materials()
    tiles = add_row(scene, materials)
    set_world(0.25)
    bpy.context.view_layer.objects.active = tiles[0]
    bpy.ops.object.select_all(action="SELECT")
    add_chrome(tiles, create_cubemap(lambda directions: np.ones_like(directions), 4), amount=0)
    add_sun()
    expected = render_row()
    assert np.all(np.diff(expected) > 0.01)
    bpy.ops.cubelight.add_mirror()
    assert render_row() == pytest.approx([0.25] * len(ALBEDOS), abs=0.02)
    bpy.ops.cubelight.remove_mirror()
    assert render_row() == pytest.approx(expected, abs=0.001)
    bpy.ops.cubelight.remove_chrome()
    assert set(bpy.data.materials) == set(materials)
    assert not [*bpy.data.node_groups, *bpy.data.lightprobes]


def test_effects_are_added_to_and_removed_from_batched_materials(scene):
    materials = create_materials()
    for material in materials:  # The expected values are those of diffuse surfaces.
        material.node_tree.nodes["Principled BSDF"].inputs["Specular IOR Level"].default_value = 0
    add_row(scene, materials)
    light = add_sun()
    run_bake(view="baked", samples=1)
    light.hide_render = True
    bpy.ops.cubelight.add_fog(range=1, color=(1, 1, 1))
    assert render_row() == pytest.approx((ALBEDOS + 1) / 2, abs=0.02)
    bpy.ops.cubelight.remove_fog()
    assert render_row() == pytest.approx(ALBEDOS, abs=0.02)
    bpy.ops.object.select_all(action="SELECT")
    bpy.ops.cubelight.add_phong(ambient=0, specular=0, intensity=0.5)
    bpy.ops.cubelight.set_blend(mode="MASKED")
    assert render_row() == pytest.approx(ALBEDOS / 2, abs=0.02)
    bpy.ops.cubelight.remove_blend()
    bpy.ops.cubelight.remove_phong()
    assert set(bpy.data.materials) == set(materials)
    scene.cubelight_lightmaps.view = "lit"
    assert {(len(material.node_tree.nodes), len(material.node_tree.links)) for material in materials} == {
        (2, 1)
    }


@pytest.mark.parametrize("is_fog_removed", [False, True])
def test_refresh_materials_starts_no_batch_for_current_materials(scene, is_fog_removed):
    add_row(scene, materials := create_materials())
    bpy.ops.cubelight.add_fog()
    if is_fog_removed:
        bpy.ops.cubelight.remove_fog()
    # A batch creates temporary datablocks, which take session UIDs and cause a depsgraph rebuild.
    previous_uid = bpy.data.texts.new("Before").session_uid
    refresh_materials(materials)
    assert bpy.data.texts.new("After").session_uid == previous_uid + 1
