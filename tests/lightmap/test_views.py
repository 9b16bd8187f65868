import bpy
import numpy as np
import pytest

from cubelight.addon.lightmap.staleness import find_changes
from cubelight.addon.scene.file_io import save_scene
from cubelight.shaders.graph.builder import (
    Input,
    add_emission_node,
    add_group_node,
    add_node,
    create_group,
    lerp,
    set_input,
)
from cubelight.shaders.graph.layers import add_layer
from support.levels import add_collection_instance, add_scatter, link_object, move_to_collection
from support.lightmaps import add_floor, add_sun, create_cornell_box, run_bake
from support.scenes import (
    add_camera,
    add_light,
    add_primitive,
    create_diffuse_material,
    render_image,
    render_without_addon,
    set_up_render,
)
from support.snapshot import create_snapshot


def get_changes():
    return find_changes(bpy.context.scene, bpy.context.view_layer)


def create_material(build):
    material = create_diffuse_material(0)
    set_input(material.node_tree.get_output_node("ALL").inputs[0], build(material.node_tree))
    return material


def render_row(count, renderer="cycles"):
    """Return the colors at x = 0, 1, 2…, rendered from above."""
    if not bpy.context.scene.camera:
        add_camera(((count - 1) / 2, 0, 0.5), ((count - 1) / 2, 0, 0), type="ORTHO", ortho_scale=count)
        bpy.context.scene.camera.rotation_euler = (0, 0, 0)
    return render_image(renderer, (count * 5, 5), samples=1)[2, 2::5, :3]


def test_baked_view_matches_path_traced_render(scene):
    create_cornell_box()
    expected = render_image(size=(32, 32), samples=256)[..., :3]
    run_bake(samples=64, view="baked")
    bpy.data.objects["Area"].hide_render = True
    actual = render_image(size=(32, 32), samples=1)[..., :3]
    assert actual.mean(axis=(0, 1)) == pytest.approx(expected.mean(axis=(0, 1)), rel=0.01)
    blocks, expected_blocks = (image.reshape(8, 4, 8, 4, 3).mean(axis=(1, 3)) for image in (actual, expected))
    assert np.abs(blocks - expected_blocks).mean() < 0.03 * expected.mean()


def add_all_instance_types():
    """Add nine surfaces in a row, each tilted further from the sun. Return their expected lightmap values."""
    bpy.context.scene.cycles.diffuse_bounces = 0  # Each surface also sees its neighbors.
    tilts, white = np.linspace(0.1, 1.0, 9), create_diffuse_material(1)
    transforms = [{"location": (x, 0, 0), "rotation_euler": (tilt, 0, 0)} for x, tilt in enumerate(tilts)]
    tile = add_floor("Tile", 0.6, 16, white, **transforms[0])
    link_object("Duplicate", tile.data, **transforms[1])
    add_floor("Other name", 0.6, 16, white, **transforms[2]).data.uv_layers[1].name = "UV2"
    prototype = move_to_collection(add_floor("Kit", 0.6, 16, white))
    nested_collection = move_to_collection(add_collection_instance("Inner", prototype))
    for index, collection in ((3, prototype), (4, prototype), (5, nested_collection), (6, nested_collection)):
        add_collection_instance(f"Instance {index}", collection, **transforms[index])
    source = add_floor("Source", 0.6, 16, white)
    move_to_collection(source)
    scattered = add_scatter(1, source)
    scattered.location, scattered.rotation_euler = transforms[7].values()
    bpy.ops.curve.primitive_bezier_circle_add(radius=0.3, location=(8, 0, 0), rotation=(tilts[8], 0, 0))
    disc = bpy.context.object.data
    disc.dimensions, disc.fill_mode = "2D", "BOTH"
    disc.materials.append(white)
    return np.cos(tilts)


@pytest.mark.parametrize("renderer", ["cycles", "eevee"])
def test_baked_view_samples_each_instance_from_its_atlas(scene, renderer):
    expected, light = add_all_instance_types(), add_sun()
    scene.cubelight_check.resolution = 32
    assert len(run_bake(atlas_size=32, view="baked").atlases) > 2
    light.hide_render = True
    assert render_row(9, renderer)[:, 0] == pytest.approx(expected, abs=0.01)


def test_saved_view_renders_without_files_or_addon(scene, tmp_path):
    expected, light = add_all_instance_types(), add_sun()
    run_bake(atlas_size=32, view="lighting")
    light.hide_render = True
    render_row(9)
    set_up_render("cycles", (45, 5), 1)
    save_scene(tmp_path / "level.blend")
    assert render_without_addon(tmp_path / "level.blend")[2, 2::5, 0] == pytest.approx(expected, abs=0.01)


def test_baked_view_keeps_color_of_all_shader_types(scene):
    def build_group_shader(tree):
        def build_diffuse(group_inputs):
            return {"Shader": add_node(group_inputs[0].tree, "BsdfDiffuse", {"Color": group_inputs[0]})[0]}

        group = create_group("Theirs", "theirs", {"Color": Input("Color")}, build_diffuse)
        return add_group_node(tree, group, {0: (0.2, 0.4, 0.6)})[0]

    def build_mix_shader(tree):
        red, blue = (add_node(tree, "BsdfDiffuse", {"Color": color})[0] for color in ((1, 0, 0), (0, 0, 1)))
        return lerp(red, blue, 0.25)

    def build_emissive_shader(tree):
        inputs = {"Base Color": (0.4, 0, 0), "Emission Color": (0, 1, 0), "Emission Strength": 2.0}
        inputs["Specular IOR Level"] = 0.0
        return add_node(tree, "BsdfPrincipled", inputs)[0]

    plain = bpy.data.materials.new("No nodes")
    plain.diffuse_color = (0.8, 0.8, 0.8, 1) if bpy.app.version >= (5, 0) else (0.1, 0.2, 0.3, 1)
    for x, material in enumerate(
        [*map(create_material, (build_group_shader, build_mix_shader, build_emissive_shader)), plain, None]
    ):
        add_floor(f"Tile {x}", 0.8, 8, material, location=(x, 0, 0))
    light = add_sun(np.pi / 2)
    run_bake(view="baked")
    light.hide_render = True
    expected = [(0.2, 0.4, 0.6), (0.75, 0, 0.25), (0.4, 4, 0), plain.diffuse_color[:3], (0.8, 0.8, 0.8)]
    colors = render_row(5) * 2
    assert colors[:3] == pytest.approx(np.array(expected[:3]), abs=0.02)
    assert colors[3:] == pytest.approx(np.array(expected[3:]), rel=0.045)  # 4% can be specular.
    scene.cubelight_lightmaps.view = "lighting"
    assert render_row(5) == pytest.approx(0.5, abs=0.03)


def test_effect_layers_apply_over_baked_view(scene):
    material = add_floor(size=0.8, material=create_diffuse_material(0.8)).data.materials[0]

    def build_fog(group_inputs):
        return {"Shader": lerp(group_inputs[0], add_emission_node(group_inputs[1]), 0.5)}

    fog = create_group(
        "Haze", "fog", {"Shader": Input("Shader"), "Color": Input("Color", (0, 0, 1, 1))}, build_fog
    )
    light = add_sun()
    run_bake(view="baked")
    add_layer(material.node_tree, fog)
    light.hide_render = True
    for view in ("baked", "lit", "baked"):
        scene.cubelight_lightmaps.view = view
        assert render_row(1)[0] == pytest.approx(np.add((0, 0, 0.5), 0.4 * (view == "baked")), abs=0.01)


@pytest.mark.parametrize(("has_volume", "expected"), [(True, 1), (False, 0.25)])
def test_movable_and_moved_objects_use_volume_or_else_live_lighting(scene, has_volume, expected):
    scene.cubelight_light_volumes.light_volumes = has_volume
    tile = add_floor(size=0.8, material=create_diffuse_material(1))
    link_object("Movable", tile.data, location=(1, 0, 0)).cubelight_lightmap.mobility = "MOVABLE"
    light = add_sun()
    run_bake(view="baked")
    scene.collection.objects.link(copy := tile.copy())
    copy.location.x = 2
    light.data.energy /= 4
    assert render_row(3)[:, 0] == pytest.approx([1, expected, expected], rel=0.04)


def test_rebake_is_identical_in_every_view(scene):
    create_cornell_box()
    first = run_bake(view="baked", denoise=True)
    for view in ("baked", "lighting", "lit"):
        scene.cubelight_lightmaps.view = view
        second = run_bake(denoise=True)
        assert scene.cubelight_lightmaps.view == view
        assert second.index == first.index
        assert np.array_equal(second.atlases, first.atlases)


def test_lit_view_restores_scene(scene):
    add_all_instance_types()
    add_primitive("cube", location=(0, 4, 0))
    run_bake()
    previous_state = create_snapshot()
    for view in ("baked", "lighting", "lit"):
        scene.cubelight_lightmaps.view = view
    assert create_snapshot() == previous_state


def test_find_changes_lists_invalidating_edits(scene):
    camera = create_cornell_box()
    movable_cube = add_primitive("cube")
    movable_cube.cubelight_lightmap.mobility = "MOVABLE"
    run_bake(view="baked")
    camera.location.x = movable_cube.location.x = 1
    scene.cubelight_lightmaps.format = "png"
    scene.cubelight_lightmaps.view = "lighting"
    assert get_changes() == []
    bpy.data.objects["Area"].data.energy = 1
    bpy.data.objects["Red"].location.x -= 1
    bpy.data.objects["Green"].cubelight_lightmap.resolution = 8
    material = bpy.data.objects["Floor"].active_material
    material.node_tree.nodes["Diffuse BSDF"].inputs[0].default_value = (1, 0, 0, 1)
    add_light("POINT", 1)
    scene.cubelight_lightmaps.samples = 2
    expected = ["Bake settings", "Light Area", "Light Point", f"Material {material.name}"]
    for view in ("lit", "baked"):
        scene.cubelight_lightmaps.view = view
        assert get_changes() == [*expected, "Object Green", "Object Red"]
    run_bake()
    assert get_changes() == []
