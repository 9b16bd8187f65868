"""Fog layers in materials: coverage, transparency, edits and removal."""

import json

import bpy
import numpy as np
import pytest
from bpy_extras.node_shader_utils import PrincipledBSDFWrapper

from cubelight.addon import jobs
from cubelight.addon.blender.cleanup import CleanupStack
from cubelight.addon.errors import CubelightError
from cubelight.addon.fog import fog
from cubelight.addon.fog.exporters import unfogged_export
from cubelight.addon.render.render_scene import RenderScene
from cubelight.shaders.graph.builder import (
    Input,
    add_group_node,
    add_node,
    create_group,
    get_or_create_node_tree,
    lerp,
)
from cubelight.shaders.graph.layers import get_layers
from support import fog as known
from support.fog import (
    FOG_COLOR,
    SURFACE_COLOR,
    assert_matches,
    create_card_row,
    create_material,
    get_card_centers,
)
from support.scenes import (
    add_camera,
    add_primitive,
    create_diffuse_material,
    create_emission_material,
    render_image,
    set_up_render,
    set_world,
)
from support.snapshot import create_snapshot

BACKGROUND = np.array([0.1, 0.8, 0.3])


def build_principled(tree, alpha):
    emission_inputs = {
        "Base Color": 0.0,
        "Specular IOR Level": 0.0,
        "Emission Color": SURFACE_COLOR,
        "Emission Strength": 1.0,
    }
    return add_node(tree, "BsdfPrincipled", emission_inputs | {"Alpha": alpha})[0]


def build_transparent_mix(tree, alpha):
    return lerp(
        add_node(tree, "BsdfTransparent")[0], add_node(tree, "Emission", {0: SURFACE_COLOR})[0], alpha
    )


def build_texture_alpha(tree, alpha):
    image = bpy.data.images.new("Alpha", 1, 1, alpha=True, float_buffer=True)
    image.pixels = (1, 1, 1, alpha)
    return add_node(tree, "TexImage", image=image)["Alpha"]


def wrap_in_group(tree, build):
    def build_group(inputs):
        return {"Shader": build(inputs.node.id_data, inputs["Alpha"] * 0.5)}

    group = create_group("Theirs", "", {"Alpha": Input("Float", 1.0)}, build_group)
    del group["cubelight_role"]
    return lambda alpha: add_group_node(tree, group, {"Alpha": alpha})[0]


def compute_fogged_card_color(alpha):
    """Return the color of a card at 5 m over a backdrop at 10 m, in fog with a range of 20 m."""
    return known.lerp(
        known.lerp(BACKGROUND, FOG_COLOR, 0.5), known.lerp(SURFACE_COLOR, FOG_COLOR, 0.25), alpha
    )


def add_fog():
    bpy.ops.cubelight.add_fog(start=0, range=20, color=FOG_COLOR)


@pytest.mark.parametrize("renderer", ["cycles", "eevee"])
def test_fog_preserves_transparency(scene, renderer):
    cases = [
        (0.0, lambda tree: build_principled(tree, build_texture_alpha(tree, 0.0))),
        (0.4, lambda tree: wrap_in_group(tree, build_transparent_mix)(0.8)),
    ]
    if renderer == "cycles":
        cases += [
            (0.3, lambda tree: build_principled(tree, 0.3)),
            (0.6, lambda tree: build_transparent_mix(tree, build_texture_alpha(tree, 0.6))),
            (
                0.2,
                lambda tree: wrap_in_group(tree, lambda inner, a: wrap_in_group(inner, build_principled)(a))(
                    0.8
                ),
            ),
            (0.0, lambda tree: add_node(tree, "BsdfTransparent")[0]),
        ]
    cards, size = create_card_row([create_material(build) for _, build in cases], BACKGROUND)
    cards[1].active_material.surface_render_method = "BLENDED"
    add_fog()
    expected = compute_fogged_card_color([alpha for alpha, _ in cases])
    assert_matches(get_card_centers(render_image(renderer, size, 1)), expected, renderer)


def test_fog_updates_for_edited_keyframed_and_relinked_materials(scene):
    builds = [lambda tree: build_principled(tree, 1.0)] * 3 + [
        lambda tree: wrap_in_group(tree, build_transparent_mix)(1.0)
    ]
    cards, size = create_card_row([create_material(build) for build in builds], BACKGROUND)
    add_fog()
    edited, keyed, rewired, in_group = (card.active_material.node_tree for card in cards)
    edited.nodes["Principled BSDF"].inputs["Alpha"].default_value = 0.5
    alpha = keyed.nodes["Principled BSDF"].inputs["Alpha"]
    for frame, alpha.default_value in ((9, 0.1), (1, 1.0)):
        alpha.keyframe_insert("default_value", frame=frame)
    rewired.links.new(
        build_transparent_mix(rewired, 0.7).output, rewired.get_output_node("ALL").inputs["Surface"]
    )
    in_group.nodes["Group"].node_tree.nodes["Math"].inputs[1].default_value = 0.25
    bpy.context.view_layer.update()
    scene.frame_set(9)
    assert_matches(
        get_card_centers(render_image("cycles", size, 1)), compute_fogged_card_color([0.5, 0.1, 0.7, 0.25])
    )
    assert len(get_layers(rewired, "fog")) == 1


def add_generated_cube(obj):
    tree = bpy.data.node_groups.new("Cube", "GeometryNodeTree")
    tree.interface.new_socket("Geometry", in_out="OUTPUT", socket_type="NodeSocketGeometry")
    cube, instance, output = map(
        tree.nodes.new, ("GeometryNodeMeshCube", "GeometryNodeGeometryToInstance", "NodeGroupOutput")
    )
    tree.links.new(cube.outputs[0], instance.inputs[0])
    tree.links.new(instance.outputs[0], output.inputs[0])
    obj.modifiers.new("Cube", "NODES").node_group = tree


def create_edge_case_cards():
    """No material, an empty slot, no nodes, generated geometry, and an instanced collection."""
    cards, size = create_card_row([None, None, bpy.data.materials.new("Flat"), None, None], BACKGROUND)
    cards[1].data.materials.append(None)
    add_generated_cube(cards[3])
    cards[4].users_collection[0].objects.unlink(cards[4])
    bpy.ops.object.empty_add()
    instancer = bpy.context.object
    instancer.instance_type, instancer.instance_collection = "COLLECTION", bpy.data.collections.new("Kit")
    instancer.instance_collection.objects.link(cards[4])
    return [*cards[:4], instancer], size


@pytest.mark.parametrize("when", ["before", "after"])
def test_fog_applies_to_existing_and_new_objects(scene, when):
    if when == "after":
        bpy.ops.cubelight.add_fog(range=1, color=FOG_COLOR)
    _, size = create_edge_case_cards()
    if when == "before":
        bpy.ops.cubelight.add_fog(range=1, color=FOG_COLOR)
    assert_matches(render_image("cycles", size, 1), FOG_COLOR)


def test_opt_out_includes_instances_and_preserves_shading(scene):
    objects, size = create_edge_case_cards()
    set_world(1.0)
    unfogged = get_card_centers(render_image("cycles", size, 256))
    bpy.ops.cubelight.add_fog(range=1, color=FOG_COLOR)
    for obj in objects:
        obj.cubelight_fogged = False
    np.testing.assert_allclose(get_card_centers(render_image("cycles", size, 256)), unfogged, rtol=0.03)


def test_remove_fog_restores_file_and_keeps_user_edits(scene):
    create_edge_case_cards()
    set_world(0.5)
    get_or_create_node_tree(bpy.data.materials["Flat"])
    add_primitive("plane", create_material(lambda tree: wrap_in_group(tree, build_principled)(0.5)))
    edited = (
        add_primitive("plane", create_emission_material(SURFACE_COLOR))
        .active_material.node_tree.nodes["Emission"]
        .inputs["Strength"]
    )
    edited.default_value = 3
    previous = normalize_link_order(create_snapshot())
    edited.default_value = 1
    bpy.ops.cubelight.add_fog(sky=True)
    bpy.ops.cubelight.add_fog(kind="HEIGHT")
    fog.control(scene, "density").keyframe_insert("default_value")
    edited.default_value = 3
    bpy.ops.cubelight.remove_fog()
    assert normalize_link_order(create_snapshot()) == previous


def normalize_link_order(state):
    links = {
        owner.name: sorted((link.from_node.name, link.to_node.name) for link in owner.node_tree.links)
        for owner in bpy.data.materials
    }
    return {key: value for key, value in state.items() if ".links[" not in key} | links


def test_add_fog_again_changes_only_explicit_values(scene):
    _, size = create_card_row([create_emission_material(SURFACE_COLOR)], BACKGROUND)
    bpy.ops.cubelight.add_fog(range=7, color=FOG_COLOR)
    bpy.ops.cubelight.add_fog(range=20)
    assert_matches(get_card_centers(render_image("cycles", size, 1)), compute_fogged_card_color(1.0))


def test_parameter_edit_rebuilds_no_nodes(scene):
    create_card_row([create_material(lambda tree: build_principled(tree, 0.5))], BACKGROUND)
    add_fog()
    previous = create_snapshot()
    fog.control(scene, "start").default_value = 2
    current = create_snapshot()
    assert [current[key] for key in current if current[key] != previous[key]] == [2]


def test_user_material_replaces_fallback_material(scene):
    appended, edited, other = add_primitive("cube"), add_primitive("cube"), add_primitive("cube")
    add_fog()
    appended.data.materials.append(material := create_emission_material(SURFACE_COLOR))
    known.select_objects(edited)
    edited.active_material.node_tree.nodes["Principled BSDF"].inputs["Metallic"].default_value = 1
    bpy.ops.cubelight.remove_fog()
    assert appended.data.materials[:] == [material]
    assert edited.active_material.node_tree.nodes["Principled BSDF"].inputs["Metallic"].default_value == 1
    assert not other.material_slots


def test_appended_object_uses_local_fog_controls(scene, tmp_path):
    (card,), size = create_card_row([create_emission_material(SURFACE_COLOR)], BACKGROUND)
    bpy.ops.cubelight.add_fog(range=1, color=(1, 1, 1))
    bpy.data.libraries.write(library := str(tmp_path / "kit.blend"), {card})
    bpy.data.objects.remove(card)
    add_fog()
    with bpy.data.libraries.load(library) as (available, requested):
        requested.objects = available.objects
    scene.collection.objects.link(requested.objects[0])
    assert_matches(get_card_centers(render_image("cycles", size, 1)), compute_fogged_card_color(1.0))


def test_fog_does_not_affect_other_scene_with_same_objects(scene):
    _, size = create_card_row([create_emission_material(SURFACE_COLOR)], BACKGROUND)
    with bpy.context.temp_override(scene=scene.copy()):
        add_fog()
    assert_matches(get_card_centers(render_image("cycles", size, 1)), SURFACE_COLOR)


@pytest.mark.parametrize(("purpose", "expected"), [("cubemap", FOG_COLOR), ("bake", SURFACE_COLOR)])
def test_fog_is_included_in_captures_and_excluded_from_bakes(scene, purpose, expected):
    _, size = create_card_row([create_emission_material(SURFACE_COLOR)], BACKGROUND)
    bpy.ops.cubelight.add_fog(range=1, color=FOG_COLOR)
    bpy.ops.cubelight.add_fog_volume(location=(0, 0, 2.2), visibility=0.5, color=FOG_COLOR)
    with CleanupStack() as cleanup:
        render_scene = RenderScene(cleanup, scene, bpy.context.view_layer, purpose)
        render_scene.set_renderer("cycles", 1, denoise=False)
        (pixels,) = jobs.run(render_scene.render_cameras([scene.camera], *size, ""))
    assert_matches(get_card_centers(pixels), expected)


def test_fog_is_excluded_from_builtin_bake(scene):
    set_world(1.0)
    add_camera((0, 0, 9))
    tree = add_primitive("plane", create_diffuse_material(0.5)).active_material.node_tree
    image = bpy.data.images.new("Baked", 4, 4, float_buffer=True)
    tree.nodes.active = add_node(tree, "TexImage", image=image).node
    set_up_render("cycles", samples=16)
    bpy.ops.object.bake(type="COMBINED")
    unfogged = image.pixels[:]
    bpy.ops.cubelight.add_fog(range=1, color=FOG_COLOR)
    bpy.ops.object.bake(type="COMBINED")
    assert min(unfogged) > 0.1
    np.testing.assert_allclose(image.pixels[:], unfogged, rtol=1e-4)


@pytest.mark.parametrize(
    "bad", [{"range": -1}, {"start": float("nan")}, {"color": (1, 1)}, {"kind": "MIST"}, {"rnage": 3}]
)
def test_add_fog_rejects_invalid_values_without_changes(scene, bad):
    add_primitive("cube")
    previous = create_snapshot()
    with pytest.raises(CubelightError, match=next(iter(bad))):
        fog.add_fog(scene, **bad)
    assert create_snapshot() == previous


def test_export_of_fogged_material_matches_unfogged(scene, tmp_path):
    add_primitive("cube", material := create_material(lambda tree: build_principled(tree, 0.5)))

    def export_materials():
        bpy.ops.export_scene.gltf(filepath=str(tmp_path / "cube.gltf"), export_format="GLTF_SEPARATE")
        return json.loads((tmp_path / "cube.gltf").read_text())["materials"]

    previous = export_materials()
    add_fog()
    with unfogged_export():
        assert export_materials() == previous
    enabled = bpy.context.preferences.addons.new()
    enabled.module = "cubelight"
    try:
        assert export_materials() == previous
    finally:
        bpy.context.preferences.addons.remove(enabled)
    assert not any(group_node.mute for group in bpy.data.node_groups for group_node in group.nodes)
    assert PrincipledBSDFWrapper(material).alpha == 0.5  # What the FBX exporter reads.


@pytest.mark.skipif(bpy.app.version >= (5, 0), reason="materials always have nodes")
@pytest.mark.parametrize("has_idle_nodes", [False, True])
def test_remove_fog_restores_disabled_use_nodes(scene, has_idle_nodes):
    material = create_emission_material(1.0) if has_idle_nodes else bpy.data.materials.new("Flat")
    material.use_nodes, material.diffuse_color = False, (*SURFACE_COLOR, 1)
    _, size = create_card_row([material], BACKGROUND)
    set_world(1.0)
    scene.world.cycles.sampling_method = "NONE"
    set_up_render("cycles")
    add_fog()
    assert_matches(get_card_centers(render_image("cycles", size, 1)), compute_fogged_card_color(1.0))
    bpy.ops.cubelight.remove_fog()
    assert not material.use_nodes
    assert len(material.node_tree.nodes) == 2
