"""The Probes section: the list of probes, and the active probe's capture and settings."""

import bpy

from ..addon.blender.accessors import get_probe_properties
from ..addon.blender.registration import Registration
from ..addon.capture.probes import find_active_probe, is_probe
from ..addon.capture.staleness import STALE_PROBE_NAMES
from ..addon.render.render_scene import can_denoise
from .base import MAIN_BUTTON_SCALE, Panel, draw_automatic, split_labeled_row


def get_probe_state(probe: bpy.types.Object) -> tuple[str, str]:
    """Return the label and the icon of the state of the capture of `probe`."""
    if not get_probe_properties(probe).image:
        return "Not captured", "RADIOBUT_OFF"
    if (stale_names := STALE_PROBE_NAMES.get_value()) is None:
        return "Captured", "TIME"
    return ("Out of date", "ERROR") if probe.name in stale_names else ("Up to date", "CHECKMARK")


class CUBELIGHT_UL_probes(bpy.types.UIList):
    """Lists the probes among `scene.objects`, so there is no collection to store or synchronize."""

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
        state, state_icon = get_probe_state(item)
        split = layout.split(factor=0.57, align=True)
        split.prop(item, "name", text="", icon=state_icon, emboss=False)
        state_row = split.row()
        state_row.alignment, state_row.active = "RIGHT", False
        state_row.label(text=state)

    def filter_items(
        self, context: bpy.types.Context, data: bpy.types.Scene, name: str
    ) -> tuple[list[int], list[int]]:
        pattern = self.filter_name.casefold()
        return [
            self.bitflag_filter_item * (is_probe(obj) and pattern in obj.name.casefold())
            for obj in data.objects
        ], []

    def draw_filter(self, context: bpy.types.Context, layout: bpy.types.UILayout) -> None:
        layout.prop(self, "filter_name", text="", icon="VIEWZOOM")


class CUBELIGHT_MT_capture(bpy.types.Menu):
    """Capture several probes"""

    bl_label = "Capture"

    def draw(self, context: bpy.types.Context) -> None:
        self.layout.operator_context = "INVOKE_REGION_WIN"
        for which in ("SELECTED", "ALL"):
            self.layout.operator("cubelight.capture", text=f"Capture {which.title()}").which = which


class CUBELIGHT_MT_export_probes(bpy.types.Menu):
    """Export several probes, each to its own file"""

    bl_label = "Export"

    def draw(self, context: bpy.types.Context) -> None:
        self.layout.operator_context = "INVOKE_REGION_WIN"
        for which in ("SELECTED", "ALL"):
            self.layout.operator("cubelight.export_cubemap", text=f"Export {which.title()}…").which = which


class CUBELIGHT_PT_probes(Panel):
    bl_label = "Probes"
    bl_options = {"DEFAULT_CLOSED"}
    manual_page = "capture"

    def draw_body(self, context: bpy.types.Context, layout: bpy.types.UILayout) -> None:
        layout.operator("cubelight.add_probe", icon="ADD")
        manager = context.window_manager
        layout.template_list(
            "CUBELIGHT_UL_probes", "", context.scene, "objects", manager, "cubelight_object_row", rows=3
        )
        which, suffix = ("ACTIVE", "") if find_active_probe(context) else ("ALL", " All")
        column = layout.column()
        row = column.row(align=True)
        row.scale_y = MAIN_BUTTON_SCALE
        row.operator("cubelight.capture", text=f"Capture{suffix}", icon="RENDER_STILL").which = which
        row.menu("CUBELIGHT_MT_capture", text="", icon="DOWNARROW_HLT")
        row = column.row(align=True)
        row.operator("cubelight.export_cubemap", text=f"Export{suffix}…", icon="EXPORT").which = which
        row.menu("CUBELIGHT_MT_export_probes", text="", icon="DOWNARROW_HLT")


class _ActiveProbePanel(Panel):
    bl_parent_id = "CUBELIGHT_PT_probes"

    @classmethod
    def poll(cls, context: bpy.types.Context) -> bool:
        return find_active_probe(context) is not None


class CUBELIGHT_PT_probe(_ActiveProbePanel):
    bl_label = "Active Probe"
    remove_operator = "cubelight.remove_probe"

    def has_removable(self, context: bpy.types.Context) -> bool:
        return True

    def draw_body(self, context: bpy.types.Context, layout: bpy.types.UILayout) -> None:
        settings = get_probe_properties(find_active_probe(context))
        column = layout.column()
        for name in ("size", "renderer", "lighting", "samples"):
            column.prop(settings, name)
        if image := settings.image:
            column = layout.box().column()
            column.template_icon(image.preview_ensure().icon_id, scale=10)
            row = column.row()
            row.label(text=f"{image.size[1] // 2} px, took {settings.seconds:.1f} s")
            row.operator("cubelight.show_capture", text="", icon="FULLSCREEN_ENTER")


class CUBELIGHT_PT_probe_options(_ActiveProbePanel):
    bl_label = "Options"
    bl_options = {"DEFAULT_CLOSED"}

    def draw_body(self, context: bpy.types.Context, layout: bpy.types.UILayout) -> None:
        probe: bpy.types.Object = find_active_probe(context)
        settings, meters_per_unit = get_probe_properties(probe), context.scene.unit_settings.scale_length
        row = layout.row()
        row.active = settings.renderer == "cycles" and settings.lighting == "live" and can_denoise()
        row.prop(settings, "denoise")
        if probe.parent:
            layout.prop(settings, "hide_parent")
        draw_automatic(layout, settings, "clip_start", 0.1 / meters_per_unit)
        draw_automatic(layout, settings, "clip_end", 100 / meters_per_unit)
        split_labeled_row(layout, "Collections").prop(settings, "collection_mode", expand=True)
        column = layout.column(align=True)
        column.operator("cubelight.add_probe_collection", icon="ADD")
        for index, entry in enumerate(settings.collections):
            row = column.row(align=True)
            row.prop(entry, "collection", text="")
            row.operator("cubelight.remove_probe_collection", text="", icon="X").index = index


def _draw_add_menu(menu: bpy.types.Menu, context: bpy.types.Context) -> None:
    menu.layout.operator("cubelight.add_probe", text="Probe", icon="LIGHTPROBE_SPHERE")


REGISTRATION = Registration(
    classes=[
        CUBELIGHT_UL_probes,
        CUBELIGHT_MT_capture,
        CUBELIGHT_MT_export_probes,
        CUBELIGHT_PT_probes,
        CUBELIGHT_PT_probe,
        CUBELIGHT_PT_probe_options,
    ],
    menus=[("CUBELIGHT_MT_add", _draw_add_menu)],
)
