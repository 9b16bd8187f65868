"""The logic behind the sidebar's controls, without a window."""

import re
from itertools import product

import bpy
import numpy as np
import pytest
from PIL import Image

from cubelight.addon.blender.compat import EEVEE_ENGINE
from cubelight.addon.capture.probes import add_probe, store_cubemap
from cubelight.addon.check.overlay.cache import VIEWPORT_CACHE
from cubelight.addon.check.titles import FINDING_TITLES
from cubelight.addon.core.finding_codes import FindingCode, Severity
from cubelight.addon.cube.cubemap import Cubemap
from cubelight.addon.lightmap.metadata import load_metadata
from cubelight.addon.lightmap.staleness import find_changes
from cubelight.addon.lightmap.uv_layout import collect_uv_edges
from cubelight.addon.uv.properties import get_check_settings
from cubelight.operators.automatic import OWNER_MEMBER
from cubelight.operators.manual import MANUAL_DIRECTORY
from cubelight.operators.view_mode import VIEW_MODES, get_view_mode
from cubelight.panels.lighting.check import filter_finding_rows
from cubelight.panels.lighting.density import add_back_cell_memory
from cubelight.panels.lighting.results import summarize_record
from cubelight.panels.surfaces.chrome import describe_chrome_source
from cubelight.panels.surfaces.effects import list_effects
from support.levels import add_collection_instance, move_to_collection
from support.lightmaps import add_floor, add_sun, run_bake
from support.scenes import add_primitive


def list_panels():
    return [getattr(bpy.types, name) for name in dir(bpy.types) if name.startswith("CUBELIGHT_PT_")]


def add_captured_probe(name, value):
    probe = add_probe(bpy.context.scene.collection, name=name)
    store_cubemap(probe, Cubemap(np.tile(np.float32([value] * 3 + [1]), (6, 2, 2, 1))))
    return probe


def test_panels_link_to_existing_pages_and_operators():
    for panel in list_panels():
        assert not panel.manual_page or (MANUAL_DIRECTORY / f"{panel.manual_page}.md").is_file()
        assert not panel.remove_operator or panel.remove_operator.split(".")[1] in dir(bpy.ops.cubelight)


def test_add_operators_have_adjust_last_operation():
    names = [name for name in dir(bpy.ops.cubelight) if re.fullmatch("add_.*(?<!collection)|set_blend", name)]
    assert len(names) >= 10
    assert [
        name for name in names if not {"REGISTER", "UNDO"} <= getattr(bpy.ops.cubelight, name).bl_options
    ] == []


def test_every_finding_code_has_a_title():
    assert set(FINDING_TITLES) == set(FindingCode)


def test_set_automatic_stores_zero_and_keeps_a_custom_value(scene):
    settings = scene.cubelight_lightmaps
    with bpy.context.temp_override(**{OWNER_MEMBER: settings}):
        for choice, initial_value, expected in (("CUSTOM", 48, 48), ("CUSTOM", 7, 48), ("AUTOMATIC", 7, 0)):
            bpy.ops.cubelight.set_automatic(
                choice=choice, property_name="samples", initial_value=initial_value
            )
            assert settings.samples == expected


def test_finding_rows_group_filter_and_select(scene):
    cubes = [add_primitive("cube", location=(3 * index, 0, 0)) for index in range(4)]
    cubes[2].name = "Älter"
    manager = bpy.context.window_manager
    bpy.ops.cubelight.check()
    rows, report = manager.cubelight_finding_rows, VIEWPORT_CACHE.find_report(scene)

    def list_visible(text, severities=frozenset(Severity)):
        findings = [report.findings[row.finding_index] for row in rows]
        labels = [
            FINDING_TITLES[finding.code] if row.group_size else finding.object
            for row, finding in zip(rows, findings, strict=True)
        ]
        return [
            label
            for label, is_visible in zip(
                labels, filter_finding_rows(rows, report, text, severities), strict=True
            )
            if is_visible
        ]

    assert list_visible("") == ["No lightmap UVs", "No light"]
    assert list_visible("äl") == ["No lightmap UVs", "Älter"]
    assert list_visible("", {Severity.WARNING}) == ["No light"]
    manager.cubelight_finding_row = 0
    assert set(bpy.context.selected_objects) == set(cubes)
    manager.cubelight_finding_row = 2
    assert [obj.name for obj in bpy.context.selected_objects] == [report.findings[1].object]


def test_effect_list_and_chrome_source_follow_the_object(scene):
    add_captured_probe("Hall", 0.5)
    cube = add_primitive("cube")
    assert list_effects(scene, cube) == []
    bpy.ops.cubelight.add_skybox(probe="Hall")
    bpy.ops.cubelight.add_chrome()
    assert describe_chrome_source(cube) == "Skybox"
    bpy.ops.cubelight.add_chrome(probe="Hall")
    assert describe_chrome_source(cube) == "Probe: Hall"
    bpy.ops.cubelight.set_blend()
    bpy.ops.cubelight.add_fog()
    assert list_effects(scene, cube) == ["Chrome", "Blending", "Fog"]


def test_export_cubemap_writes_one_file_for_each_probe_or_none(scene, tmp_path):
    probes = [add_captured_probe(name, value) for name, value in (("A", 0.0), ("B", 0.5), ("../C", 4.0))]
    add_probe(scene.collection, name="Uncaptured")
    bpy.ops.cubelight.export_cubemap(filepath=str(tmp_path / "all" / "x.png"), which="ALL", layout="strip")
    values = [np.asarray(Image.open(path))[0, 0, 0] for path in (tmp_path / "all").iterdir()]
    assert sorted(values) == [0, 188, 255]
    for probe in probes[:2]:
        probe.select_set(True)
    bpy.ops.cubelight.export_cubemap(filepath=str(tmp_path / "x.dds"), which="SELECTED")
    assert sorted(path.name for path in tmp_path.glob("*.dds")) == ["x_A.dds", "x_B.dds"]
    probes[2].name = "C"
    with pytest.raises(RuntimeError, match="only 8-bit"):
        bpy.ops.cubelight.export_cubemap(filepath=str(tmp_path / "y.dds"), which="ALL", engine="threejs")
    assert list(tmp_path.glob("y*")) == []


@pytest.fixture
def baked_scene(scene):
    add_sun()
    add_floor()
    add_collection_instance("Instance", move_to_collection(add_floor("Tile", size=1)), location=(5, 0, 0))
    run_bake(samples=1, denoise=False)
    return scene


def test_view_modes_set_shading_lights_and_overlay(baked_scene):
    window = bpy.context.window_manager.windows[0]
    area = next(area for area in window.screen.areas if area.type == "VIEW_3D")
    shading = area.spaces.active.shading
    assert get_view_mode(baked_scene, shading) is None
    with bpy.context.temp_override(window=window, area=area):
        for shading_type, mode, expected_type in (
            ("WIREFRAME", "baked", "MATERIAL"),
            ("MATERIAL", "density", "SOLID"),
            ("SOLID", "lighting", "MATERIAL"),
            ("RENDERED", "lit", "RENDERED"),
        ):
            shading.type, shading.use_scene_lights, shading.use_scene_lights_render = (
                shading_type,
                False,
                False,
            )
            bpy.ops.cubelight.set_view_mode(mode=mode)
            assert (get_view_mode(baked_scene, shading), shading.type) == (mode, expected_type)
        bpy.ops.cubelight.clear_lightmaps()
        with pytest.raises(RuntimeError, match="needs lightmaps"):
            bpy.ops.cubelight.set_view_mode(mode="baked")


def test_view_modes_replace_workbench_and_keep_the_bake_up_to_date(baked_scene):
    window = bpy.context.window_manager.windows[0]
    area = next(area for area in window.screen.areas if area.type == "VIEW_3D")
    shading = area.spaces.active.shading
    with bpy.context.temp_override(window=window, area=area):
        for shading_type, mode in product(("WIREFRAME", "SOLID", "RENDERED"), VIEW_MODES):
            shading.render_pass = "NORMAL"
            baked_scene.render.engine, shading.type = "BLENDER_WORKBENCH", shading_type
            bpy.ops.cubelight.set_view_mode(mode=mode)
            assert get_view_mode(baked_scene, shading) == mode
            assert baked_scene.render.engine == ("BLENDER_WORKBENCH" if mode == "density" else EEVEE_ENGINE)
            assert find_changes(baked_scene, bpy.context.view_layer) == []


@pytest.mark.parametrize(("is_directional", "layer_count"), [(False, 1), (True, 2)])
def test_density_memory_counts_direction_maps_and_back_cells(scene, is_directional, layer_count):
    add_sun()
    add_floor("Sheet", size=1, location=(0, 0, 1)).cubelight_lightmap.resolution = 16
    add_floor().cubelight_lightmap.resolution = 32
    scene.cubelight_light_volumes.light_volumes = False
    run_bake(samples=1, denoise=False)
    scene.cubelight_lightmaps.directional = is_directional
    stats = VIEWPORT_CACHE.get_density_stats(bpy.context.evaluated_depsgraph_get(), get_check_settings(scene))
    assert {row.owner: row.memory_bytes for row in add_back_cell_memory(scene, stats.values())} == {
        "Floor": 32 * 32 * 8 * layer_count,
        "Sheet": 2 * 16 * 16 * 8 * layer_count,
    }


def test_results_and_uv_layout_describe_the_stored_bake(baked_scene):
    metadata = load_metadata(baked_scene)
    figures = dict(summarize_record(baked_scene.cubelight_lightmaps.record).figures)
    assert figures["Atlases"] == "{} × {} px".format(*metadata.sizes[0])
    assert figures["Samples"] == "1"
    edges_by_owner = {}
    for owner, edges in collect_uv_edges(baked_scene, bpy.context.view_layer):
        edges_by_owner.setdefault(owner.name, edges)
    fronts = {transform.instancer or transform.object: transform for transform in metadata.transforms}
    assert set(edges_by_owner) == set(fronts) >= {"Floor", "Instance"}
    for name, edges in edges_by_owner.items():
        assert len(edges) == 4  # A quad, without its diagonal.
        cell_uvs = (edges - (fronts[name].atlas, 0) - fronts[name].offset) / fronts[name].scale
        assert np.allclose(cell_uvs, cell_uvs.round(), atol=0.2)
        assert set(cell_uvs.round().ravel()) == {0, 1}
