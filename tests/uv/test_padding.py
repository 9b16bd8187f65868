"""Bicubic filtering at a chart's edge must not read another chart's texels."""

import bpy
import numpy as np

from cubelight.addon.blender.cleanup import CleanupStack
from cubelight.addon.geometry.atlas_packing import pack_cells
from cubelight.addon.jobs import run
from cubelight.addon.lightmap.coverage import compute_coverage
from cubelight.addon.lightmap.layout import collect_atlas_triangles
from cubelight.addon.lightmap.preparation import prepare_bake
from cubelight.addon.lightmap.settings import BakeSettings
from cubelight.addon.lightmap.triangles import get_edge_endpoints
from support.lightmaps import add_floor
from support.scenes import add_primitive


def measure_bicubic_bleed(scene):
    """Return the B-spline weight of other charts' texels at points along all chart edges."""
    with CleanupStack() as cleanup:
        instances = run(prepare_bake(cleanup, scene, bpy.context.view_layer, BakeSettings())).instances
        (atlas,) = pack_cells(np.array([instance.size for instance in instances]), 2048)
        surface = collect_atlas_triangles(atlas, instances)
    chart_ids = compute_coverage(surface, atlas.width, atlas.height).chart_ids
    edges = surface.boundary_edges
    points = np.linspace(*get_edge_endpoints(surface.uvs, edges).swapaxes(0, 1), 9) - 0.5
    taps = np.floor(points).astype(int)[..., None] + np.arange(-1, 3)
    distances = np.abs(taps - points[..., None])
    weights = (np.maximum(2 - distances, 0) ** 3 - 4 * np.maximum(1 - distances, 0) ** 3) / 6
    tap_ids = chart_ids[
        taps[..., 1, :, None].clip(0, atlas.height - 1), taps[..., 0, None, :].clip(0, atlas.width - 1)
    ]
    is_foreign = tap_ids != surface.chart_ids[edges // 3, None, None]
    return (weights[..., 1, :, None] * weights[..., 0, None, :] * is_foreign).sum(axis=(2, 3))


def test_authored_uvs_at_the_cell_edge_do_not_bleed(scene):
    for index in range(4):
        add_floor(f"Floor {index}", resolution=0, location=(5 * index, 0, 0))
    assert measure_bicubic_bleed(scene).max() < 0.001


def test_generated_charts_do_not_bleed(scene):
    add_primitive("monkey", size=3)
    assert measure_bicubic_bleed(scene).max() < 0.015
