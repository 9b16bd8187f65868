"""Effects after common edits: joining, duplicating, copying scenes, appending and editing nodes."""

import bpy
import pytest
from PIL import Image

from cubelight.addon.reflections import skybox
from cubelight.addon.scene.file_io import load_empty_scene, save_scene
from cubelight.shaders.graph.builder import add_node, get_or_create_node_tree, set_input
from cubelight.shaders.graph.layers import get_layers
from support.levels import link_object
from support.scenes import (
    add_camera,
    add_light,
    add_primitive,
    create_emission_material,
    render_image,
    set_world,
)

operators = bpy.ops.cubelight
EFFECTS = {
    "chrome": lambda: operators.add_chrome(amount=0),
    "blend": lambda: operators.set_blend(mode="MASKED"),
    "phong": lambda: operators.add_phong(specular=0, ambient=0),
    "mirror": lambda: operators.add_mirror(),
}
BLUE, RED = (0, 0, 1), (0.8, 0.1, 0.1)


@pytest.fixture(autouse=True)
def lit_scene(scene, tmp_path):
    Image.new("RGB", (8, 4), "blue").save(tmp_path / "sky.png")
    operators.add_skybox(filepath=str(tmp_path / "sky.png"))
    add_camera((0, -0.5, 6))
    add_light("SUN", 1)


def render_center():
    bpy.context.view_layer.update()
    return render_image(size=(5, 5))[2, 2, :3]


def create_principled_material():
    material = bpy.data.materials.new("Paint")
    set_input(
        (shader := get_or_create_node_tree(material).nodes["Principled BSDF"]).inputs["Base Color"], RED
    )
    return material, shader


def remove_effect(effect):
    bpy.context.view_layer.update()
    getattr(operators, f"remove_{effect}")()


@pytest.mark.parametrize("effect", EFFECTS)
def test_effect_is_removable_after_join(effect):
    base_material, _ = create_principled_material()
    target = add_primitive("plane", target_material := create_emission_material(1), location=(9, 0, 0))
    add_primitive("plane", base_material)
    EFFECTS[effect]()
    target.select_set(True)
    bpy.context.view_layer.objects.active = target
    bpy.ops.object.join()
    remove_effect(effect)
    assert [slot.material for slot in target.material_slots] == [target_material, base_material]
    assert not getattr(operators, f"remove_{effect}").poll()


@pytest.mark.parametrize("has_material", [True, False])
@pytest.mark.parametrize("effect", EFFECTS)
def test_effect_removal_keeps_material_edits(effect, has_material):
    base_material = create_principled_material()[0] if has_material else None
    plane = add_primitive("plane", base_material)
    EFFECTS[effect]()
    edited = plane.active_material
    set_input(edited.node_tree.nodes["Principled BSDF"].inputs["Roughness"], 0.125)
    remove_effect(effect)
    assert plane.active_material == edited
    assert len(edited.node_tree.nodes) == 2


@pytest.mark.parametrize("effect", ["chrome", "phong"])
def test_emissive_map_does_not_replace_color_texture(effect):
    base_material, shader = create_principled_material()
    black = bpy.data.images.new("Black", 1, 1)
    set_input(shader.inputs["Emission Color"], add_node(base_material.node_tree, "TexImage", image=black)[0])
    set_input(shader.inputs["Emission Strength"], 1.0)
    add_primitive("plane", base_material)
    EFFECTS[effect]()
    assert render_center() == pytest.approx(RED, abs=0.01)


@pytest.mark.parametrize("effect", ["chrome", "phong", "blend"])
def test_effect_uses_color_texture_alpha(effect):
    base_material, shader = create_principled_material()
    (image := bpy.data.images.new("Clear", 1, 1, alpha=True)).generated_color = (1, 0, 0, 0)
    set_input(shader.inputs["Base Color"], add_node(base_material.node_tree, "TexImage", image=image)[0])
    add_primitive("plane", base_material)
    EFFECTS[effect]()
    assert render_center() == pytest.approx(BLUE, abs=0.01)


@pytest.mark.parametrize("effect", EFFECTS)
def test_effect_rejects_material_set_by_geometry_nodes(effect):
    obj, tree = add_primitive("plane"), bpy.data.node_groups.new("Paint", "GeometryNodeTree")
    for side in ("INPUT", "OUTPUT"):
        tree.interface.new_socket("Geometry", in_out=side, socket_type="NodeSocketGeometry")
    group_input, setter, group_output = map(
        tree.nodes.new, ("NodeGroupInput", "GeometryNodeSetMaterial", "NodeGroupOutput")
    )
    setter.inputs["Material"].default_value = create_emission_material(1)
    tree.links.new(group_input.outputs[0], setter.inputs[0])
    tree.links.new(setter.outputs[0], group_output.inputs[0])
    obj.modifiers.new("Paint", "NODES").node_group = tree
    with pytest.raises(RuntimeError, match="Geometry nodes set the material"):
        EFFECTS[effect]()
    obj.data.materials.append(setter.inputs["Material"].default_value)
    assert EFFECTS[effect]() == {"FINISHED"}


def test_full_scene_copy_has_independent_sky_chrome_and_mirror(scene):
    add_primitive("plane", create_emission_material(RED))
    operators.add_chrome()
    operators.add_mirror(strength=0.5)
    bpy.ops.scene.new(type="FULL_COPY")
    skybox.adjust(bpy.context.scene, strength=3)
    bpy.context.object.cubelight_mirrors[0].strength = 0
    assert render_center() == pytest.approx((0, 0, 3), abs=0.02)
    bpy.context.window.scene = scene
    assert render_center() == pytest.approx(BLUE, abs=0.02)


def test_blended_phong_tracks_light_type_and_is_independent_of_duplicate(capfd):
    set_world(1)
    first = add_primitive("plane", create_principled_material()[0])
    EFFECTS["phong"]()
    operators.set_blend(mode="MULTIPLY")
    bpy.ops.object.duplicate()
    (second := bpy.context.object).location.x = 9
    bpy.context.view_layer.update()
    get_layers(second.active_material.node_tree, "phong")[0].inputs["Ambient Intensity"].default_value = 1
    assert first.active_material != second.active_material
    (light := bpy.data.objects["Sun"]).data.type, light.location = "POINT", (-3, 0, 4)
    assert render_center() == pytest.approx([0.8 * value for value in RED], abs=0.01)
    assert "cycle detected" not in "".join(capfd.readouterr())


def test_fog_keeps_linked_duplicate_slots_in_edit_mode():
    mesh = add_primitive("cube").data
    operators.add_fog()
    mesh.materials.append(create_emission_material(1))
    mesh.polygons[0].material_index = 1
    link_object("Twin", mesh)
    for mode in ("EDIT", "OBJECT"):
        bpy.ops.object.mode_set(mode=mode)
        bpy.context.view_layer.update()
    assert len(mesh.materials) == 2


def test_append_from_fogged_file_excludes_mirror_and_sun(tmp_path):
    add_primitive("plane")
    operators.add_mirror()
    add_primitive("cube", create_emission_material(1))
    operators.add_fog(kind="HEIGHT")
    save_scene(tmp_path / "level.blend")
    load_empty_scene()
    bpy.ops.wm.append(directory=f"{tmp_path}/level.blend/Object/", filename="Cube")
    assert bpy.data.objects.keys() == ["Cube"]


def test_add_chrome_skips_fog_volumes():
    add_primitive("cube")
    operators.add_fog_volume()
    material = (volume := bpy.context.object).active_material
    bpy.ops.object.select_all(action="SELECT")
    operators.add_chrome()
    assert volume.active_material == material


def test_add_mirror_succeeds_after_material_replacement():
    plane = add_primitive("plane")
    operators.add_mirror()
    plane.active_material = create_emission_material(1)
    operators.add_mirror()
    assert len(plane.cubelight_mirrors) == 1


@pytest.mark.parametrize("is_edit", [True, False])
def test_edit_detection_counts_new_link_and_ignores_image_rename(is_edit):
    base_material, _ = create_principled_material()
    add_node(base_material.node_tree, "TexImage", image=(image := bpy.data.images.new("Bumps", 1, 1)))
    plane = add_primitive("plane", base_material)
    operators.add_chrome()
    tree = plane.active_material.node_tree
    image.name = "Renamed"
    if is_edit:
        tree.links.new(tree.nodes["Image Texture"].outputs[0], tree.get_output_node("ALL").inputs["Volume"])
    remove_effect("chrome")
    assert (plane.active_material != base_material) == is_edit


def test_phong_in_full_scene_copy_uses_copied_light(scene):
    add_primitive("plane", create_principled_material()[0])
    EFFECTS["phong"]()
    bpy.ops.scene.new(type="FULL_COPY")
    bpy.data.objects["Sun.001"].data.color = (0.5, 0.5, 0.5)
    assert render_center() == pytest.approx([value / 2 for value in RED], abs=0.01)
    bpy.context.window.scene = scene
    assert render_center() == pytest.approx(RED, abs=0.01)
