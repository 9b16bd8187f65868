"""The Lighting Results panel: the figures and warnings of the stored bake."""

import json
import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

import bpy

from ...addon.blender.accessors import get_bake_properties
from ...addon.errors import CubelightError
from ...addon.lightmap.metadata import BakeMetadata
from ...addon.uv.quality import format_memory
from ..base import Panel, draw_text, draw_value


@dataclass(frozen=True)
class LightingResults:
    #: (label, text)
    figures: list[tuple[str, str]]
    warnings: list[str]


@lru_cache(1)
def summarize_record(record: str) -> LightingResults:
    """Cached, because the record of a large level is too slow to parse on every redraw."""
    try:
        metadata = BakeMetadata.from_json(json.loads(record))
    except CubelightError as error:
        return LightingResults([], [str(error)])
    return LightingResults(
        list(_iterate_figures(metadata)), metadata.report.warnings if metadata.report else []
    )


def _iterate_figures(metadata: BakeMetadata) -> Iterator[tuple[str, str]]:
    if report := metadata.report:
        minutes, seconds = divmod(round(report.duration), 60)
        yield "Baked", time.strftime("%Y-%m-%d %H:%M", time.localtime(report.finish_time))
        yield "Time", f"{minutes} min {seconds} s" if minutes else f"{report.duration:.1f} s"
        yield "Device", report.device
    for index, ((width, height), count) in enumerate(Counter(map(tuple, metadata.sizes)).items()):
        yield (
            "" if index else "Atlases",
            f"{width} × {height} px" + (f" ({count} times)" if count > 1 else ""),
        )
    yield "Memory", format_memory(metadata.texture_byte_count)
    yield "Samples", f"{metadata.samples}{', denoised' if metadata.denoised else ''}"


class CUBELIGHT_PT_lighting_results(Panel):
    bl_label = "Lighting Results"
    bl_parent_id = "CUBELIGHT_PT_lighting"
    remove_operator = "cubelight.clear_lightmaps"

    @classmethod
    def poll(cls, context: bpy.types.Context) -> bool:
        return bool(get_bake_properties(context.scene).record)

    def has_removable(self, context: bpy.types.Context) -> bool:
        return True

    def draw_body(self, context: bpy.types.Context, layout: bpy.types.UILayout) -> None:
        results = summarize_record(get_bake_properties(context.scene).record)
        column = layout.column(align=True)
        column.scale_y = 0.9
        for label, text in results.figures:
            draw_value(column, label, text)
        row = layout.row(align=True)
        row.operator("cubelight.show_atlases", text="Atlases", icon="IMAGE")
        row.operator("cubelight.show_atlases", text="UV Layout", icon="UV").uv_layout = True
        for warning in results.warnings:
            draw_text(context, layout, warning, "ERROR")
