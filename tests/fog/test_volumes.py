"""Fog volumes against Beer's law."""

import bpy
import numpy as np
import pytest

from cubelight.addon.blender.migrations import migrate_file
from cubelight.addon.fog import volumes
from cubelight.addon.fog.volumes import remove_fog_volumes, volume_controls
from cubelight.addon.materials.overrides import add_overrides
from cubelight.addon.scene.file_io import open_scene, save_scene
from support.fog import FOG_COLOR, SURFACE_COLOR, assert_matches, create_card_row, get_card_centers, lerp
from support.levels import link_object
from support.scenes import (
    add_camera,
    add_light,
    add_primitive,
    create_diffuse_material,
    create_emission_material,
    render_image,
    render_without_addon,
    set_up_render,
)
from support.snapshot import create_snapshot


def add_volume(scale=(1, 1, 1), **settings):
    bpy.ops.cubelight.add_fog_volume(**{"size": 0.9, "color": FOG_COLOR, "visibility": 4} | settings)
    bpy.context.object.scale = scale
    return bpy.context.object


def compute_attenuated_color(meters):
    """Return the backdrop color through `meters` of fog with a visibility of 4 m."""
    return lerp(FOG_COLOR, SURFACE_COLOR, 0.05 ** (np.asarray(meters) / 4))


def create_backdrop(columns):
    cards, size = create_card_row([None] * columns, SURFACE_COLOR)
    bpy.data.batch_remove(cards)
    return np.arange(columns) - (columns - 1) / 2, size


@pytest.mark.parametrize("renderer", ["cycles", "eevee"])
def test_volume_transmittance_matches_beer_lambert_law(scene, renderer):
    x, size = create_backdrop(7)
    add_volume(location=(x[0], 0, 0))
    add_volume(location=(x[1], 0, 0), scale=(1, 1, -3))
    add_volume(location=(x[2], 0, 0), scale=(1, 1, 2))
    add_volume(location=(x[2], 0, 0.5), scale=(0.9, 0.9, 2))
    add_volume(location=(x[3], 0, 0), shape="SPHERE", scale=(1, 1, 2))
    add_volume(location=(x[4], 0, 0), height_falloff=2, scale=(1, 1, 2))
    add_volume(location=(x[5], 0, 0), softness=0.5, scale=(1, 1, 2))
    add_primitive(
        "torus",
        location=(x[6], 0, 0),
        rotation=(0, np.pi / 2, 0),
        major_radius=1,
        minor_radius=0.4,
        minor_segments=48,
    )
    bpy.context.object.data.flip_normals()
    bpy.ops.cubelight.add_fog_volume(shape="MESH", color=FOG_COLOR, visibility=4)
    # The sampled pixel center is offset from the axis by 1/16 in x and y.
    sphere_length, torus_length = 4 * np.sqrt(0.45**2 - 2 / 16**2), 4 * np.sqrt(0.4**2 - 1 / 16**2)
    falloff_length = 0.9 + (1 - 2**-1.8) / (2 * np.log(2))
    expected = compute_attenuated_color(
        [0.9, 2.7, 3.6, sphere_length, falloff_length, 1.8 * 0.75, torus_length]
    )
    scene.eevee.volumetric_tile_size = "1"
    actual = get_card_centers(render_image(renderer, size, 8))
    if renderer == "eevee":  # Its volumes round blue down to five bits.
        np.testing.assert_allclose(actual[:, 2], expected[:, 2], rtol=0.035)
        actual, expected = actual[:, :2], expected[:, :2]
    assert_matches(actual, expected, renderer)


def test_volume_transmittance_is_correct_from_inside_in_centimeter_units(scene):
    scene.unit_settings.scale_length = 0.01
    add_primitive("plane", create_emission_material(SURFACE_COLOR), size=5000, location=(0, 0, -200))
    add_camera((0, 0, 0), (0, 0, -1), lens=300, clip_end=1000)
    add_volume(size=600)
    assert_matches(render_image("cycles", (16, 16), 16), compute_attenuated_color(2.0))


def test_soft_edge_updates_on_scaled_mesh(scene):
    _, size = create_backdrop(1)
    add_primitive("cube", size=1).scale = (4, 4, 2)
    bpy.ops.cubelight.add_fog_volume(shape="MESH", color=FOG_COLOR, visibility=4)
    assert_matches(get_card_centers(render_image("cycles", size, 16)), compute_attenuated_color(2.0))
    volume_controls(bpy.context.object).inputs["Soft Edge"].default_value = 0.5
    np.testing.assert_allclose(
        get_card_centers(render_image("cycles", size, 16))[0], compute_attenuated_color(1.5), rtol=0.03
    )


def test_flat_fog_casts_neither_shadow_nor_light(scene):
    add_primitive("plane", create_diffuse_material(0.5), size=20)
    add_light("SUN", np.pi)
    add_camera((0, -3, 0.5), lens=300)
    add_volume(location=(0, 0, 3), size=4, color=(3, 0, 0))
    assert_matches(render_image("cycles", (8, 8), 4), 0.5)


@pytest.mark.parametrize("renderer", ["cycles", "eevee"])
def test_lit_fog_renders_light_shaft(scene, renderer):
    for side in (-1, 1):
        add_primitive("plane", create_diffuse_material(0.0), size=6, location=(3.5 * side, 0, 2.5))
    add_light("SUN", 10)
    add_camera((0, -8, 0), lens=100)
    add_volume(lit=True, size=4)
    columns = render_image(renderer, (48, 8), 8)[..., 2].mean(0)
    assert columns[20:28].mean() > 0.05
    assert columns[:4].mean() < 0.1 * columns[20:28].mean()


def test_noise_drifts_without_addon(scene, tmp_path):
    create_backdrop(4)
    fog_volume = add_volume(size=2, scale=(5, 5, 1), noise_size=1, drift=(1, 0, 0))
    assert not fog_volume.active_material.node_tree.animation_data
    volume_controls(fog_volume).inputs["Noise"].default_value = 1
    bpy.context.view_layer.update()
    scene.frame_set(0)
    first = render_image("cycles", (32, 8), 16)[..., :3]
    scene.frame_set(scene.render.fps)
    set_up_render("cycles", (32, 8), 16)
    bpy.ops.wm.save_as_mainfile(filepath=str(tmp_path / "drift.blend"))
    drifted = render_without_addon(tmp_path / "drift.blend")[..., :3]
    assert first[..., 0].std() > 0.03
    assert np.abs(drifted[:, 8:] - first[:, :-8]).mean() < 0.005


def test_distant_volume_fades_into_scene_fog(scene):
    _, size = create_backdrop(1)
    add_volume(size=3, color=(1, 1, 1))
    bpy.ops.cubelight.add_fog(range=2, color=FOG_COLOR)
    assert_matches(render_image("cycles", size, 4), FOG_COLOR)


def test_add_fog_volume_rejects_open_mesh(scene):
    plane = add_primitive("plane", material := create_diffuse_material(0.5))
    with pytest.raises(RuntimeError, match="not closed: 4 edges"):
        bpy.ops.cubelight.add_fog_volume(shape="MESH")
    assert plane.active_material == material


@pytest.mark.parametrize("case", ["materials", "no material", "inward normals"])
def test_remove_fog_volume_restores_mesh_object(scene, tmp_path, case):
    cube = add_primitive("cube", None if case == "no material" else create_diffuse_material(0.5))
    if case != "no material":
        cube.data.materials.append(create_diffuse_material(0.2))
        cube.data.polygons[2].material_index = 1
        cube.material_slots[1].link, cube.material_slots[1].material = "OBJECT", create_emission_material(1)
    if case == "inward normals":
        cube.data.flip_normals()
    link_object("Linked duplicate", cube.data)
    cube.display_type = "SOLID"
    save_scene(path := tmp_path / "level.blend")
    open_scene(path)
    previous = create_snapshot()
    bpy.ops.cubelight.add_fog_volume(shape="MESH", softness=0.5)
    assert not volume_controls(bpy.data.objects["Linked duplicate"])
    save_scene(path)
    open_scene(path)
    bpy.ops.cubelight.remove_fog_volume()
    assert create_snapshot() == previous


@pytest.mark.parametrize("has_material", [True, False])
def test_remove_fog_volume_keeps_mesh_edits(scene, has_material):
    cube = add_primitive("cube", material := create_diffuse_material(0.5) if has_material else None)
    bpy.ops.cubelight.add_fog_volume(shape="MESH")
    cube.data.vertices[0].co.x = -3
    remove_fog_volumes([cube])
    assert cube.data.vertices[0].co.x == -3
    assert [slot.material for slot in cube.material_slots] == [material] * has_material


def test_remove_fog_volume_deletes_box(scene):
    previous = create_snapshot()
    add_volume()
    bpy.ops.cubelight.remove_fog_volume()
    assert create_snapshot() == previous
    assert not bpy.ops.cubelight.remove_fog_volume.poll()


def test_schema_2_volumes_become_visible_and_still_restore_display_type(scene):
    cube = add_primitive("cube")
    cube.display_type = "SOLID"
    volumes.fill_with_fog(scene, [cube])
    box = volumes.add_fog_volume(scene)
    assert (box.display_type, cube.display_type) == ("TEXTURED", "TEXTURED")
    box.display_type = "BOUNDS"
    add_overrides(cube, {"display_type": "WIRE"})
    box["cubelight_schema"] = cube["cubelight_schema"] = 2
    migrate_file()
    assert (box.display_type, cube.display_type) == ("TEXTURED", "TEXTURED")
    volumes.remove_fog_volumes([cube])
    assert cube.display_type == "SOLID"


@pytest.mark.skipif(bpy.app.version < (5, 0), reason="Cycles has volume_biased from Blender 5")
@pytest.mark.parametrize("case", ["saved by Blender 4", "disabled by the user", "no volume"])
def test_loading_enables_biased_steps_only_for_a_volume_that_never_had_them(scene, tmp_path, case):
    if case != "no volume":
        volumes.add_fog_volume(scene)
        scene.cycles.volume_biased = False
    if case == "saved by Blender 4":
        del scene["cubelight_overrides"]["cycles.volume_biased"]
        scene.cycles.property_unset("volume_biased")
    save_scene(path := tmp_path / "level.blend")
    assert open_scene(path).cycles.volume_biased == (case == "saved by Blender 4")
