"""The Lightmap Density panel: each object's density, and the range of the density view's colors."""

import json
import math
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import replace
from fnmatch import fnmatch
from functools import lru_cache

import bpy

from ...addon.blender.accessors import get_bake_properties, get_check_properties
from ...addon.blender.modal_job import ModalJobRunner
from ...addon.check.density import DensityStats, format_density
from ...addon.check.overlay.cache import VIEWPORT_CACHE
from ...addon.errors import CubelightError
from ...addon.lightmap.metadata import BakeMetadata
from ...addon.uv.properties import get_check_settings
from ...addon.uv.quality import format_memory
from ..base import Panel, draw_value

#: In pixels at a UI scale of 1.
_MIN_WIDE_REGION = 360
_SORT_KEYS: dict[str, Callable[[DensityStats], str | float]] = {
    "Name": lambda row: row.owner.casefold(),
    "Density": lambda row: (row.texels_per_meter or 0) if row.static else math.inf,
    "Resolution": lambda row: row.static * row.resolution,
    "Memory": lambda row: row.memory_bytes,
}


def _get_density_stats(context: bpy.types.Context) -> dict[str, DensityStats]:
    try:
        return VIEWPORT_CACHE.get_density_stats(
            context.evaluated_depsgraph_get(), get_check_settings(context.scene)
        )
    except CubelightError:  # The parent panel displays the error.
        return {}


@lru_cache(1)
def _compute_back_ratios(record: str) -> dict[str, float]:
    """Return the back texels for each front texel in the bake `record`, by the name of their owner."""
    try:
        metadata = BakeMetadata.from_json(json.loads(record))
    except CubelightError:  # Lighting Results displays the error.
        return {}
    front_counts: Counter[str] = Counter()
    back_counts: Counter[str] = Counter()
    for transform in metadata.transforms:
        owner = transform.instancer or transform.object
        texel_count = round(math.prod([*transform.scale, *metadata.sizes[transform.atlas]]))
        front_counts[owner] += texel_count
        back_counts[owner] += texel_count if transform.back else 0
    return {owner: count / front_counts[owner] for owner, count in back_counts.items() if count}


def add_back_cell_memory(scene: bpy.types.Scene, rows: Iterable[DensityStats]) -> list[DensityStats]:
    """Return `rows` with the memory of the stored bake's back cells. Only a bake finds them."""
    record = get_bake_properties(scene).record
    ratios = _compute_back_ratios(record) if record else {}
    return [
        replace(row, memory_bytes=round(row.memory_bytes * (1 + ratios[row.owner])))
        if row.owner in ratios
        else row
        for row in rows
    ]


def _draw_cells(layout: bpy.types.UILayout, *texts: str) -> None:
    """Draw the name, density, size and memory. A narrow sidebar omits the memory, so that names fit."""
    is_wide = bpy.context.region.width > _MIN_WIDE_REGION * bpy.context.preferences.system.ui_scale
    for text, split_factor in zip(texts, (0.45, 0.36, 0.42, 1) if is_wide else (0.52, 0.58, 1), strict=False):
        layout = layout.split(factor=split_factor, align=True)
        layout.label(text=text, translate=False)


class CUBELIGHT_UL_density(bpy.types.UIList):
    """Lists `scene.objects` directly, so there is no collection to store or synchronize."""

    order: bpy.props.EnumProperty(
        name="Sort By",
        items=[(name, name, f"Sort by {name.lower()}") for name in _SORT_KEYS],
        default="Density",
    )

    def draw_item(
        self,
        context: bpy.types.Context,
        layout: bpy.types.UILayout,
        data: bpy.types.Scene,
        item: bpy.types.Object,
        icon: int,
        active: bpy.types.WindowManager,
        key: str,
    ) -> None:
        if row := _get_density_stats(context).get(item.name):
            (row,) = add_back_cell_memory(context.scene, [row])
            sizes = (str(row.resolution), format_memory(row.memory_bytes)) if row.static else ("", "")
            _draw_cells(layout, item.name, format_density(row.static, row.texels_per_meter), *sizes)

    def draw_filter(self, context: bpy.types.Context, layout: bpy.types.UILayout) -> None:
        row = layout.row(align=True)
        row.use_property_split = False
        row.prop(self, "filter_name", text="")
        row.prop(self, "order", text="")
        row.prop(
            self,
            "use_filter_sort_reverse",
            text="",
            icon="SORT_DESC" if self.use_filter_sort_reverse else "SORT_ASC",
        )

    def filter_items(
        self, context: bpy.types.Context, data: bpy.types.Scene, name: str
    ) -> tuple[list[int], list[int]]:
        self.use_filter_show = True
        rows, names, pattern = (
            _get_density_stats(context),
            data.objects.keys(),
            f"*{self.filter_name.casefold()}*",
        )
        flags = [
            self.bitflag_filter_item * (key in rows and fnmatch(key.casefold(), pattern)) for key in names
        ]
        sorted_rows = sorted(add_back_cell_memory(context.scene, rows.values()), key=_SORT_KEYS[self.order])
        ranks = {row.owner: rank for rank, row in enumerate(sorted_rows)}
        sort_entries = [(index, ranks.get(key, -1)) for index, key in enumerate(names)]
        return flags, bpy.types.UI_UL_list.sort_items_helper(sort_entries, lambda entry: entry[1])


class CUBELIGHT_PT_lightmap_density(Panel):
    bl_label = "Lightmap Density"
    bl_parent_id = "CUBELIGHT_PT_lighting"
    bl_options = {"DEFAULT_CLOSED"}
    manual_page = "density"

    def draw_body(self, context: bpy.types.Context, layout: bpy.types.UILayout) -> None:
        column = layout.column(align=True)
        for name, label in (("min", "Min"), ("ideal", "Ideal"), ("max", "Max")):
            column.prop(get_check_properties(context.scene), f"{name}_density", text=f"{label} (px/m)")
        if ModalJobRunner.current:  # A running job has temporarily modified the scene.
            return
        _draw_cells(layout, "Object", "px/m", "Size", "Memory")
        manager = context.window_manager
        layout.template_list(
            "CUBELIGHT_UL_density", "", context.scene, "objects", manager, "cubelight_object_row"
        )
        rows = add_back_cell_memory(context.scene, _get_density_stats(context).values())
        draw_value(layout, "All Objects", format_memory(sum(row.memory_bytes for row in rows)))
