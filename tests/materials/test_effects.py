"""The effect mechanism: valid trees, repair, the restore record and the export bypass."""

import json
from itertools import permutations

import bpy
import pytest
from bpy_extras.node_shader_utils import PrincipledBSDFWrapper
from PIL import Image

from cubelight.addon.materials import effects
from cubelight.addon.materials.overrides import restore_overrides, set_overrides
from cubelight.addon.materials.slots import get_effect_roles
from cubelight.shaders.graph.builder import add_node, get_or_create_node_tree, set_input
from cubelight.shaders.graph.layers import HELPER_KEY, get_layer_role, get_layers, is_export_output
from cubelight.shaders.graph.roles import get_role
from cubelight.shaders.graph.tree_digest import compute_user_digest
from support.scenes import add_camera, add_light, add_primitive, render_image

operators = bpy.ops.cubelight
RED, GREEN = (0.8, 0.1, 0.1), (0.1, 0.7, 0.2)
#: Under the fixture's sun, chrome and Phong show the base color unchanged.
ADD_EFFECT = {
    "phong": lambda: operators.add_phong(specular=0, ambient=0),
    "chrome": lambda: operators.add_chrome(amount=0),
    "mirror": lambda: operators.add_mirror(),
    "blend": lambda: operators.set_blend(mode="MASKED"),
    "fog": lambda: operators.add_fog(start=100),
}


@pytest.fixture
def paint(scene, tmp_path):
    """The red Principled material of the active plane."""
    Image.new("RGB", (8, 4), "blue").save(tmp_path / "sky.png")
    operators.add_skybox(filepath=str(tmp_path / "sky.png"))
    add_camera((0, -0.5, 6))
    add_light("SUN", 1)
    material = bpy.data.materials.new("Paint")
    get_or_create_node_tree(material)
    set_input(get_bsdf(material).inputs["Base Color"], RED)
    add_primitive("plane", material)
    return material


def get_bsdf(material):
    return material.node_tree.nodes["Principled BSDF"]


def get_output(material):
    return material.node_tree.nodes["Material Output"]


def get_slot_material():
    bpy.context.view_layer.update()
    return bpy.context.object.active_material


def get_chain(material):
    """The roles from the output inward, then the name of the first other node."""
    source, chain = get_output(material).inputs[0].links[0].from_node, []
    while role := get_layer_role(source):
        chain.append(role)
        source = source.inputs[0].links[0].from_node
    return [*chain, source.name]


def add_effects(*roles):
    for role in roles:
        ADD_EFFECT[role]()
    return get_slot_material()


def remove_effect(role):
    getattr(operators, f"remove_{role}")()


def render_center():
    bpy.context.view_layer.update()
    return render_image(size=(5, 5), samples=1)[2, 2, :3]


def test_layered_material_has_valid_links_from_left_to_right_and_no_overlap(paint):
    set_input(get_bsdf(paint).inputs["Alpha"], 0.5)
    tree = add_effects(*reversed(ADD_EFFECT)).node_tree
    assert all(link.is_valid and not link.is_muted for link in tree.links)
    assert all(
        link.from_node.location.x + link.from_node.width < link.to_node.location.x for link in tree.links
    )
    assert len({tuple(tree_node.location) for tree_node in tree.nodes}) == len(tree.nodes)
    assert [socket.name for socket in tree.get_output_node("ALL").inputs if socket.is_linked] == ["Surface"]
    assert all(layer.inputs[0].show_expanded for layer in filter(get_layer_role, tree.nodes))


def test_layers_are_restacked_after_the_bsdf_is_linked_to_surface(paint):
    material = add_effects(*ADD_EFFECT)
    material.node_tree.links.new(get_bsdf(material).outputs[0], get_output(material).inputs[0])
    assert get_chain(get_slot_material()) == [*reversed(ADD_EFFECT), "Principled BSDF"]


def test_chrome_renders_a_new_shader_that_is_linked_to_surface(paint):
    material = add_effects("chrome")
    set_input(
        get_output(material).inputs[0], add_node(material.node_tree, "BsdfDiffuse", {"Color": GREEN})[0]
    )
    assert render_center() == pytest.approx(GREEN, abs=0.01)
    assert not any(map(is_export_output, material.node_tree.nodes))


def delete_layer(material, role):
    """Delete the layer node, and link the BSDF in its place."""
    tree = material.node_tree
    tree.nodes.remove(get_layers(tree, role)[0])
    bpy.context.view_layer.update()
    tree.links.new(get_bsdf(material).outputs[0], get_output(material).inputs[0])


@pytest.mark.parametrize("role", ["phong", "chrome", "blend"])
def test_deleting_the_only_layer_restores_the_original(paint, role):
    delete_layer(add_effects(role), role)
    assert get_slot_material() == paint


@pytest.mark.parametrize("role", ADD_EFFECT)
def test_deleted_layer_is_restored_unless_it_held_the_settings(paint, role):
    set_input(get_bsdf(paint).inputs["Alpha"], 0.5)
    delete_layer(add_effects(*ADD_EFFECT), role)
    expected = [other for other in reversed(ADD_EFFECT) if other != role or role in ("mirror", "fog")]
    material = get_slot_material()
    assert get_chain(material) == [*expected, "Principled BSDF"]
    assert {*get_effect_roles(material), "fog"} == set(expected)
    assert {tree_node.get(HELPER_KEY) for tree_node in material.node_tree.nodes} <= {
        *expected,
        None,
        "export",
    }
    for other in expected:
        remove_effect(other)
    assert get_slot_material() == paint


def test_deleting_the_layer_of_dynamic_chrome_unlinks_its_probe(scene, paint):
    expected = set(scene.objects)
    operators.add_dynamic_chrome(size=4, samples=1)
    delete_layer(get_slot_material(), "chrome")
    assert get_slot_material() == paint
    assert set(scene.objects) == expected


def test_custom_properties_and_image_settings_are_synchronized_and_count_as_edits(paint):
    texture = add_node(paint.node_tree, "TexImage").node
    private = add_effects("blend")
    paint["footsteps"], texture.image_user.frame_offset = {"sound": "wood", "pitch": [1, 2]}, 3
    paint.update_tag()
    assert get_slot_material()["footsteps"]["sound"] == "wood"
    assert private.node_tree.nodes[texture.name].image_user.frame_offset == 3
    private["footsteps"]["sound"] = "metal"
    remove_effect("blend")
    assert get_slot_material()["footsteps"]["sound"] == "metal"


@pytest.mark.parametrize("is_edited", [False, True])
def test_removal_after_a_join_leaves_no_private_material_in_a_shared_mesh(paint, is_edited):
    host, private = bpy.context.object, add_effects("phong")
    if is_edited:
        set_input(get_bsdf(private).inputs["Base Color"], GREEN)
    add_primitive("plane", paint)
    host.select_set(True)
    bpy.context.view_layer.objects.active = host
    bpy.ops.object.join()
    bpy.ops.object.duplicate(linked=True)
    host.select_set(True)
    remove_effect("phong")
    assert not any(map(get_effect_roles, host.data.materials))
    color = get_bsdf(host.material_slots[0].material).inputs["Base Color"].default_value[:3]
    assert color == pytest.approx(GREEN if is_edited else RED)
    assert "phong" not in map(get_role, bpy.data.node_groups)


def test_export_output_is_deactivated_after_a_click(paint):
    tree = add_effects("chrome", "fog").node_tree
    next(filter(is_export_output, tree.nodes)).is_active_output = True
    assert get_chain(get_slot_material()) == ["fog", "chrome", "Principled BSDF"]
    assert tree.get_output_node("ALL").name == "Material Output"


def test_chrome_over_phong_follows_a_color_edit(paint):
    set_input(get_bsdf(add_effects("phong", "chrome")).inputs["Base Color"], GREEN)
    assert render_center() == pytest.approx(GREEN, abs=0.01)


@pytest.mark.parametrize("role", ["phong", "chrome", "mirror", "blend"])
def test_private_material_follows_its_original_and_is_still_discarded(paint, role):
    private = add_effects(role)
    tree = paint.node_tree
    ramp = add_node(tree, "ValToRGB", {0: add_node(tree, "Math", {0: 0.2, 1: 2.0}, operation="MULTIPLY")[0]})
    ramp.node.color_ramp.elements.new(0.4).color = (*GREEN, 1)
    set_input(get_bsdf(paint).inputs["Base Color"], ramp[0])
    paint.use_backface_culling = True
    assert compute_user_digest(get_slot_material()) == compute_user_digest(paint)
    assert get_chain(private) == [role, "Principled BSDF"]
    if role in ("phong", "chrome"):
        assert render_center() == pytest.approx(GREEN, abs=0.01)
    tree.nodes.remove(ramp.node)
    assert compute_user_digest(get_slot_material()) == compute_user_digest(paint)
    remove_effect(role)
    assert get_slot_material() == paint
    assert not [material for material in bpy.data.materials if material.name.startswith("Paint (")]


def test_private_material_follows_keys_added_to_its_original(scene, paint):
    add_effects("phong")
    color = get_bsdf(paint).inputs["Base Color"]
    for frame, color.default_value in ((9, (*GREEN, 1)), (1, (*RED, 1))):
        color.keyframe_insert("default_value", frame=frame)
    bpy.context.view_layer.update()
    scene.frame_set(9)
    assert render_center() == pytest.approx(GREEN, abs=0.01)


def test_edited_private_material_is_kept_on_sync_and_effect_removal(paint):
    set_input(get_bsdf(add_effects("chrome")).inputs["Base Color"], GREEN)
    set_input(get_bsdf(paint).inputs["Base Color"], (0, 0, 1))
    bpy.context.view_layer.update()
    remove_effect("chrome")
    assert get_bsdf(get_slot_material()).inputs["Base Color"].default_value[:3] == pytest.approx(GREEN)
    assert len(get_slot_material().node_tree.nodes) == 2


@pytest.mark.parametrize("order", list(permutations(["blend", "chrome"])))
def test_removing_one_effect_keeps_the_settings_of_the_other(paint, order):
    for role in order:
        operators.set_blend(mode="TRANSLUCENT") if role == "blend" else add_effects(role)
    remove_effect(order[0])
    material = get_slot_material()
    expected = ("DITHERED", "NONE") if order[0] == "blend" else ("BLENDED", "AUTO")
    assert (material.surface_render_method, material.cycles.emission_sampling) == expected


def test_restore_overrides_keeps_a_setting_that_the_user_changed(scene):
    scene.render.filter_size, scene.cycles.samples = 0.7, 11
    required = {"render.filter_size": 0.1, "cycles.samples": 5}
    set_overrides(scene, required)
    scene.cycles.samples = 99
    set_overrides(scene, required)
    restore_overrides(scene)
    assert (scene.render.filter_size, scene.cycles.samples) == (pytest.approx(0.7), 99)
    assert "cubelight_overrides" not in scene


def test_bypass_effects_exports_base_color_alpha_and_emission(paint, tmp_path):
    def export_material():
        path = tmp_path / "plane.gltf"
        bpy.ops.export_scene.gltf(filepath=str(path), export_format="GLTF_SEPARATE", use_selection=True)
        return json.loads(path.read_text())["materials"][0] | {"name": ""}

    for name, value in {"Alpha": 0.5, "Emission Color": GREEN, "Emission Strength": 1.0}.items():
        set_input(get_bsdf(paint).inputs[name], value)
    expected, material = export_material(), add_effects(*ADD_EFFECT)
    with effects.bypass_effects():
        assert export_material() == expected
    assert get_chain(material) == [*reversed(ADD_EFFECT), "Principled BSDF"]
    assert PrincipledBSDFWrapper(material).base_color[:] == pytest.approx(RED)  # The FBX exporter's reader.


@pytest.mark.parametrize("role", ["phong", "chrome", "blend"])
def test_separated_faces_keep_the_effect(paint, role):
    source = add_primitive("grid", paint, x_subdivisions=2, y_subdivisions=1)
    add_effects(role)
    for vertex in source.data.vertices:
        vertex.select = vertex.co.x >= 0
    for element in (*source.data.edges, *source.data.polygons):
        element.select = all(source.data.vertices[index].select for index in element.vertices)
    bpy.ops.object.mode_set(mode="EDIT")
    bpy.ops.mesh.separate()
    bpy.ops.object.mode_set(mode="OBJECT")
    parts = bpy.context.selected_objects
    assert [len(get_layers(part.active_material.node_tree, role)) for part in parts] == [1, 1]
    remove_effect(role)
    assert [part.active_material for part in parts] == [paint, paint]
