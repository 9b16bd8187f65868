"""Mirrors under edits of their material and their object."""

import bpy
import pytest

from cubelight.addon.errors import CubelightError
from cubelight.addon.mirror.editing import add_mirror, add_mirrors, add_to_reflection_list, remove_mirror
from cubelight.addon.reflections.chrome import add_chrome
from cubelight.addon.scene.file_io import open_scene, save_scene
from cubelight.shaders.graph.builder import set_input
from cubelight.shaders.graph.layers import get_layers
from support.editing import create_override, join_objects, separate_faces
from support.scenes import add_camera, add_primitive, create_emission_material, render_image, set_world
from support.skies import create_cubemap

pytestmark = pytest.mark.usefixtures("scene")


def render_center():
    """Return the center pixel of a top view under a blue sky."""
    set_world((0, 0, 1))
    add_camera((0, -0.01, 6), lens=500)
    return render_image(size=(3, 3), samples=1)[1, 1, :3]


def get_probe_parents(scene):
    bpy.context.view_layer.update()
    return sorted(obj.parent.name for obj in scene.objects if obj.type == "LIGHT_PROBE")


def test_mirror_follows_shared_material():
    add_mirror(add_primitive("plane", shared := create_emission_material((1, 0, 0))), strength=0.5)
    add_primitive("plane", shared, location=(5, 0, 0))
    set_input(shared.node_tree.nodes["Emission"].inputs["Color"], (0, 1, 0))
    assert render_center() == pytest.approx((0, 0.5, 0.5), abs=0.01)


def test_mirrors_added_together_have_independent_settings():
    first, second = add_mirrors(
        [add_primitive("plane", create_emission_material(0), location=(x, 0, 0)) for x in (5, 0)],
        strength=0.5,
    )
    first.strength = 0
    assert render_center() == pytest.approx((0, 0, 0.5), abs=0.01)
    second.strength = 1
    assert render_center() == pytest.approx((0, 0, 1), abs=0.01)


def test_join_keeps_settings(scene):
    host, part = (
        add_primitive("cube", create_emission_material(0), location=(5, 0, 0)),
        add_primitive("plane", create_emission_material(0)),
    )
    mirror = add_mirror(part, strength=0.5, tint=(1, 1, 0.5))
    mirror.bounces = 3
    add_to_reflection_list(mirror, [host])
    join_objects(host, part)
    assert get_probe_parents(scene) == ["Cube"]
    (mirror,) = host.cubelight_mirrors
    assert (mirror.strength, mirror.bounces, mirror.listed.objects[:]) == (0.5, 3, [host])
    mirror.strength = 1
    assert render_center() == pytest.approx((0, 0, 0.5), abs=0.01)


def test_separated_faces_become_an_independent_mirror(scene):
    grid = add_primitive("grid", create_emission_material(0), x_subdivisions=3, y_subdivisions=1)
    add_mirror(grid, strength=0.5)
    part = separate_faces(grid, [1])
    part.name = "Part"
    assert get_probe_parents(scene) == ["Grid", "Part"]
    grid.cubelight_mirrors[0].strength = 0
    assert render_center() == pytest.approx((0, 0, 0.5), abs=0.01)


@pytest.mark.parametrize("is_hierarchy", [False, True])
@pytest.mark.parametrize("is_inherited", [False, True])
def test_library_override_keeps_mirror_and_one_probe(tmp_path, capfd, is_hierarchy, is_inherited):
    plane = add_primitive("plane", create_emission_material(0))
    if is_inherited:
        add_mirror(plane)
    plane = create_override("Plane", tmp_path, is_hierarchy=is_hierarchy)
    if not is_inherited:
        add_mirror(plane)
    plane.cubelight_mirrors[0].strength = 0.5
    save_scene(tmp_path / "level.blend")
    scene = open_scene(tmp_path / "level.blend")
    plane, probe_count = scene.objects["Plane"], len(bpy.data.lightprobes)
    for _ in range(3):
        plane.location.x += 0.1
        assert get_probe_parents(scene) == ["Plane"]
    assert len(bpy.data.lightprobes) == probe_count
    (mirror,) = plane.cubelight_mirrors
    assert mirror.strength == 0.5
    assert render_center() == pytest.approx((0, 0, 0.5), abs=0.01)
    if is_inherited:
        with pytest.raises(CubelightError, match="comes from a linked file"):
            remove_mirror(mirror)
    else:
        remove_mirror(mirror)
        assert get_probe_parents(scene) == []
    assert "Traceback" not in capfd.readouterr().err


@pytest.mark.parametrize("role", ["chrome", "mirror"])
def test_remove_works_while_the_layer_node_is_deleted_and_surface_is_unlinked(role):
    plane = add_primitive("plane", create_emission_material(0))
    add_mirror(plane) if role == "mirror" else add_chrome([plane], create_cubemap(size=2))
    tree = plane.active_material.node_tree
    tree.nodes.remove(get_layers(tree, role)[0])
    getattr(bpy.ops.cubelight, f"remove_{role}")()
    assert not [*bpy.data.lightprobes, *plane.active_material.get("cubelight_slot", ())]
