"""Serializable check results of one scene: the input of the table, JSON and HTML writers."""

from pathlib import Path
from typing import Any

import bpy
import numpy as np

from ...blender.images import encode_data_uri
from ...core.files import check_writable
from ...errors import CubelightError
from ...geometry.mesh import Geometry
from ...jobs import Job, Result, Step, scale_progress
from ...scene.traversal import InstanceGroup, SceneGeometry, read_scene_geometry
from ...texture.color import encode_srgb_bytes
from ...uv.properties import get_check_settings
from ...uv.settings import CheckSettings
from ..checklist import check_scene_geometry
from ..density import DensityStats, evaluate_ramp
from ..findings import UV_CODES, CheckReport
from .density_image import render_density_image
from .figures import HISTOGRAM_EDGES, append_legend, compute_histogram, render_uv_layout
from .writers import write_density_image, write_html, write_json

_MAX_LAYOUTS = 48


def gather_report_data(
    scene: bpy.types.Scene, view_layer: bpy.types.ViewLayer, settings: CheckSettings, *, figures: bool
) -> Job[dict[str, Any]]:
    """Return one scene of the JSON report. With `figures`, add a "figures" key for the HTML report."""
    yield Step("Reading the scene", 0.0)
    scene_geometry = read_scene_geometry(scene, view_layer)
    report = yield from scale_progress(
        check_scene_geometry(scene_geometry, scene, view_layer, settings), 0, 0.5 if figures else 1
    )
    report_data: dict[str, Any] = {
        "file": bpy.data.filepath,
        "summary": report.summary,
        "settings": settings.to_json(),
        "objects": [row.to_json() for row in report.objects],
        "findings": [finding.to_json() for finding in report.findings],
    }
    if figures:
        image = yield from scale_progress(render_density_image(scene_geometry, scene, settings), 0.5, 0.9)
        yield Step("Drawing UV layouts", 0.9)
        report_data["figures"] = {
            "picture": encode_data_uri(append_legend(image, settings), "png"),
            "bars": _gather_histogram_bars(scene_geometry, settings),
            **_gather_uv_layouts(scene_geometry, report, settings),
        }
    return report_data


def write_report(scene: bpy.types.Scene, view_layer: bpy.types.ViewLayer, path: Path) -> Job[Result]:
    """Write the HTML report, the JSON report or the density image, according to the suffix of `path`."""
    suffix = path.suffix.lower()
    if suffix not in (".html", ".json", ".png"):
        raise CubelightError(f"Cannot write {path}: the name must end in .html, .json or .png")
    check_writable(path)
    report_data = yield from gather_report_data(
        scene, view_layer, get_check_settings(scene), figures=suffix != ".json"
    )
    if suffix == ".png":
        write_density_image(report_data, path)
    else:
        (write_html if suffix == ".html" else write_json)([report_data], path)
    return Result(f"Wrote {path}", [path])


def _gather_histogram_bars(scene_geometry: SceneGeometry, settings: CheckSettings) -> list[dict[str, Any]]:
    bin_centers = (HISTOGRAM_EDGES[1:] * HISTOGRAM_EDGES[:-1]) ** 0.5 * settings.ideal_density
    colors = encode_srgb_bytes(
        np.pad(evaluate_ramp(bin_centers, settings), ((0, 0), (0, 1)))[None].astype(np.float32)
    )[0]
    return [
        {"density": density, "area": area, "color": "#" + bytes(color[:3]).hex()}
        for density, area, color in zip(
            bin_centers.tolist(), compute_histogram(scene_geometry, settings), colors, strict=True
        )
    ]


def _gather_uv_layouts(
    scene_geometry: SceneGeometry, report: CheckReport, settings: CheckSettings
) -> dict[str, Any]:
    """Render one UV layout per mesh: meshes with UV findings first, then by decreasing area."""
    faulty_names = {finding.object for finding in report.findings if finding.code in UV_CODES}
    lightmapped = [
        pair
        for pair in zip(scene_geometry.instance_groups, report.objects, strict=True)
        if pair[1].texels_per_meter
    ]
    first_users: dict[Geometry, tuple[InstanceGroup, DensityStats]] = {}
    for instance_group, row in sorted(
        lightmapped, key=lambda pair: (pair[1].name not in faulty_names, -pair[1].area)
    ):
        first_users.setdefault(instance_group.geometry, (instance_group, row))
    layouts = []
    for instance_group, row in list(first_users.values())[:_MAX_LAYOUTS]:
        pixels = render_uv_layout(
            instance_group,
            row.resolution,
            settings,
            scene_geometry.meters_per_unit,
            768 if row.triangles > 10_000 else 256,
        )
        caption = {"name": row.name, "resolution": row.resolution, "uv_area": row.uv_area}
        layouts.append(caption | {"picture": encode_data_uri(pixels, "png")})
    return {"layouts": layouts, "meshes": len(first_users)}
