"""The body of the Lighting section, and the settings of the bake."""

import bpy

from ...addon.blender.accessors import get_bake_properties, get_check_properties
from ...addon.check.overlay.cache import VIEWPORT_CACHE
from ...addon.errors import CubelightError
from ...addon.lightmap.estimate import BAKE_COST
from ...addon.lightmap.metadata import has_bake
from ...addon.lightmap.staleness import CHANGES
from ...addon.render.render_scene import can_denoise
from ...addon.uv.properties import get_check_settings
from ...addon.uv.quality import QUALITY_PRESETS
from ..base import MAIN_BUTTON_SCALE, Panel, draw_automatic, draw_bake_button, draw_hint, draw_text

_MAX_LISTED_CHANGES = 5


class CUBELIGHT_PT_lighting(Panel):
    bl_label = "Lighting"
    bl_options = {"DEFAULT_CLOSED"}
    manual_page = "lightmaps"

    def draw_body(self, context: bpy.types.Context, layout: bpy.types.UILayout) -> None:
        settings, is_baked = get_bake_properties(context.scene), has_bake(context.scene)
        column = layout.column()
        column.prop(settings, "quality")
        column.prop(settings, "directional")
        # A rebake keeps Lighting Only. From any other view mode, it shows its result.
        view = (
            "lighting" if settings.view == "lighting" and not VIEWPORT_CACHE.is_overlay_enabled else "baked"
        )
        row = layout.row(align=True)
        row.scale_y = MAIN_BUTTON_SCALE
        if button := draw_bake_button(row, "cubelight.bake_lightmaps", "Bake Lightmaps", "RENDER_STILL"):
            button.view = view
        if button := draw_bake_button(
            layout, "cubelight.bake_selected", "Bake Selected", "RESTRICT_SELECT_OFF"
        ):
            button.view = view
        try:
            get_check_settings(context.scene)
        except CubelightError as error:
            draw_text(context, layout, str(error), "ERROR")
        if cost := BAKE_COST.get_value():
            draw_hint(context, layout, cost)
        if is_baked:
            _draw_changes(context, layout)


def _draw_changes(context: bpy.types.Context, layout: bpy.types.UILayout) -> None:
    changes = CHANGES.get_value()
    if changes:
        column = layout.box().column(align=True)
        draw_text(context, column, "Lighting needs a rebuild. Changed:", "ERROR")
        for label in changes[:_MAX_LISTED_CHANGES]:
            column.label(text=label, icon="DOT", translate=False)
        if remaining := changes[_MAX_LISTED_CHANGES:]:
            column.label(text=f"and {len(remaining)} more", icon="BLANK1")
    elif changes is None:  # It holds the row, so that the answer moves no panel.
        layout.label(text="Checking for changes…", icon="TIME")
    else:
        layout.label(text="Lighting is up to date", icon="CHECKMARK")


class CUBELIGHT_PT_lightmap_settings(Panel):
    bl_label = "Bake Settings"
    bl_parent_id = "CUBELIGHT_PT_lighting"
    bl_options = {"DEFAULT_CLOSED"}

    def draw_body(self, context: bpy.types.Context, layout: bpy.types.UILayout) -> None:
        settings, check_settings = get_bake_properties(context.scene), get_check_properties(context.scene)
        preset = QUALITY_PRESETS[settings.quality]
        column = layout.column()
        column.prop(settings, "mode")
        if settings.mode == "ao":
            column.prop(settings, "ao_distance")
        draw_automatic(column, settings, "samples", preset.max_sample_count)
        if cycles := getattr(context.scene, "cycles", None):
            column.prop(cycles, "diffuse_bounces", text="Bounces")
        row = column.row()
        row.active = can_denoise()
        row.prop(settings, "denoise", text="Denoise" if can_denoise() else "No Denoiser Found")
        column = layout.column()
        draw_automatic(column, settings, "density", check_settings.ideal_density, "Density (px/m)")
        budget_column = column.column()
        budget_column.active = not settings.density
        draw_automatic(budget_column, settings, "texel_budget", preset.texel_budget)
        draw_automatic(budget_column, check_settings, "resolution", 64, "Resolution")
        column.prop(settings, "atlas_size")
        column.prop(check_settings, "padding", text="Padding (px)")
