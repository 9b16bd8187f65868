import bpy
import numpy as np
import pytest

from cubelight.addon.blender.images import read_raw_pixels
from cubelight.addon.check.overlay.cache import VIEWPORT_CACHE
from cubelight.addon.fog.volumes import add_fog_volume, remove_fog_volumes
from cubelight.addon.uv.settings import CheckSettings
from support.levels import add_tiles, get_finding_codes
from support.scenes import add_primitive
from support.snapshot import create_snapshot
from support.window import run_gui_test


def get_rows():
    return VIEWPORT_CACHE.get_density_stats(
        bpy.context.evaluated_depsgraph_get(), CheckSettings(resolution=64)
    )


def get_geometries():
    return {
        instance_group.name: instance_group.geometry
        for instance_group in VIEWPORT_CACHE.get_scene_geometry(
            bpy.context.evaluated_depsgraph_get()
        ).instance_groups
    }


def test_viewport_cache_rereads_only_edited_object(scene):
    edited, moved, _ = add_tiles("Edited"), add_tiles("Moved"), add_tiles("Idle")
    previous = get_geometries()
    edited.data.transform(np.diag([2, 2, 2, 1]).tolist())
    edited.data.update()
    moved.scale = (4, 4, 4)
    assert {name: row.texels_per_meter for name, row in get_rows().items()} == {
        "Edited": 32,
        "Moved": 16,
        "Idle": 64,
    }
    assert [name for name, geometry in get_geometries().items() if geometry is not previous[name]] == [
        "Edited"
    ]
    bpy.data.objects.remove(moved)
    assert set(get_rows()) == {"Edited", "Idle"}


def test_density_list_uses_check_results_until_edit(scene):
    add_tiles("Hidden").hide_set(True)
    doubled = add_tiles("Doubled")
    doubled.modifiers.new("", "ARRAY").show_viewport = False
    assert {name: row.triangles for name, row in get_rows().items()} == {"Doubled": 2}
    bpy.ops.cubelight.check()
    assert {name: row.triangles for name, row in get_rows().items()} == {"Doubled": 4, "Hidden": 2}
    doubled.select_set(True)
    bpy.context.view_layer.update()
    assert not VIEWPORT_CACHE.is_report_stale
    doubled.scale.x = 2
    assert get_rows()["Doubled"].area == 2
    assert VIEWPORT_CACHE.is_report_stale


def test_overlay_and_check_store_no_data(scene):
    add_tiles()
    manager = bpy.context.window_manager
    previous = create_snapshot()
    manager.cubelight_density_view = True
    bpy.ops.cubelight.check()
    assert create_snapshot() == previous
    manager.cubelight_density_view = False


def test_object_row_selects_object(scene):
    first, second = add_primitive("cube"), add_primitive("cube")
    bpy.context.window_manager.cubelight_object_row = scene.objects.find(first.name)
    assert (bpy.context.object, first.select_get(), second.select_get()) == (first, True, False)


def test_fix_operators_accept_selection_or_object_name(scene):
    named, other, selected = (add_primitive("cube", location=(3 * index, 0, 0)) for index in range(3))
    bpy.ops.cubelight.make_lightmap_uvs()
    bpy.ops.cubelight.set_lightmap_resolution(object=named.name)
    assert [len(obj.data.uv_layers) for obj in (named, other, selected)] == [2, 1, 2]
    assert [obj.cubelight_lightmap.resolution > 0 for obj in (named, other, selected)] == [True, False, False]
    scene.cycles.use_fast_gi, scene.cycles.max_bounces = True, 0
    bpy.ops.cubelight.fix_setting(code="no-bounces")
    assert (scene.cycles.use_fast_gi, scene.cycles.max_bounces) == (True, 4)
    with pytest.raises(RuntimeError, match="no object named Gone"):
        bpy.ops.cubelight.flip_faces(object="Gone")


@pytest.mark.parametrize(
    ("suffix", "signature"), [("html", b"<!doctype"), ("json", b"{"), ("PNG", b"\x89PNG")]
)
def test_check_report_selects_format_by_extension(scene, tmp_path, suffix, signature):
    add_tiles()
    previous = create_snapshot()
    bpy.ops.cubelight.check_report(filepath=str(file := tmp_path / f"report.{suffix}"))
    assert file.read_bytes().startswith(signature)
    assert create_snapshot() == previous


def run_overlay_session(window):
    def sample_center_color():
        """Return the per-channel maximum of a screenshot region near the center of the viewport."""
        yield from window.save_screenshot("view.png")
        region = window.get_region("WINDOW")
        x, y = region.x + region.width // 2, region.y + region.height // 2
        return read_raw_pixels(window.directory / "view.png")[::-1][y - 30 : y - 20, x - 40 : x - 20, :3].max(
            axis=(0, 1)
        )

    yield from window.open_sidebar(expanded_prefixes=["CUBELIGHT_PT_check"])
    bpy.data.objects.remove(bpy.data.objects["Cube"])
    bpy.context.scene.cubelight_check.resolution = 64
    add_tiles(location=(-0.7, -0.7, 0.1))
    add_primitive("cube", location=(50, 0, 0)).modifiers.new("", "SUBSURF")
    view = window.view_area.spaces.active.region_3d
    view.view_rotation, view.view_location, view.view_distance = (1, 0, 0, 0), (0, 0, 0), 2
    bpy.context.window_manager.cubelight_density_view = True
    assert np.allclose(
        (yield from sample_center_color()), (0.807, 0.653, 0), atol=0.02
    )  # (0.616, 0.384, 0) in sRGB
    bpy.data.objects["Tiles"].scale = (3.2, 3.2, 1)
    assert np.allclose((yield from sample_center_color()), (0, 1, 0), atol=0.03)

    fog_volume = add_fog_volume(bpy.context.scene, size=1)
    assert np.allclose((yield from sample_center_color()), (0, 1, 0), atol=0.03)
    remove_fog_volumes([fog_volume])

    window.invoke_operator("cubelight.check")
    yield from window.wait_until_idle()
    yield from window.redraw_areas()
    assert not VIEWPORT_CACHE.is_report_stale
    assert len(VIEWPORT_CACHE.find_report(bpy.context.scene).errors) == 1
    window.invoke_operator("ed.undo_push", message="Before")
    window.invoke_operator("cubelight.fix_all")
    yield from window.wait_until_idle()
    yield from window.redraw_areas()
    assert not VIEWPORT_CACHE.find_report(bpy.context.scene).findings
    yield from window.press_keys("ctrl+z")
    yield from window.wait_until(lambda: len(bpy.data.objects["Cube"].data.uv_layers) == 1, 10)
    assert np.allclose((yield from sample_center_color()), (0, 1, 0), atol=0.03)
    yield from window.press_keys("ctrl+shift+z")
    yield from window.wait_until(lambda: len(bpy.data.objects["Cube"].data.uv_layers) == 2, 10)
    assert get_finding_codes() == []
    bpy.context.window_manager.cubelight_density_view = False
    assert np.ptp((yield from sample_center_color())) < 0.1


def test_overlay_updates_after_edit_fix_and_undo(tmp_path):
    run_gui_test(run_overlay_session, tmp_path, size=(1000, 700))


def test_fix_operator_accepts_a_finding_code(scene):
    cubes = [add_primitive("cube", location=(3 * index, 0, 0)) for index in range(3)]
    cubes[0].cubelight_lightmap.mobility = "MOVABLE"
    bpy.ops.cubelight.check()
    bpy.ops.cubelight.make_lightmap_uvs(code="uv-missing")
    assert [len(obj.data.uv_layers) for obj in cubes] == [1, 2, 2]
