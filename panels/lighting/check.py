"""The Set Up panel with its checklist, and the Findings panel."""

import bpy

from ...addon.check.findings import DENSITY_CODES, SETTING_CODES, UV_CODES, CheckReport, Finding
from ...addon.check.overlay.cache import VIEWPORT_CACHE
from ...addon.check.titles import FINDING_TITLES, SET_UP_CHECKLIST
from ...addon.core.finding_codes import FindingCode, Severity
from ...operators.finding_rows import get_active_findings, list_owner_names
from ..base import Panel, draw_hint, draw_text

_FIX_OPERATORS = {
    **dict.fromkeys(UV_CODES, "cubelight.make_lightmap_uvs"),
    **dict.fromkeys(DENSITY_CODES, "cubelight.set_lightmap_resolution"),
    FindingCode.NORMALS_FLIPPED: "cubelight.flip_faces",
}
_SEVERITY_ICONS = {Severity.ERROR: "CANCEL", Severity.WARNING: "ERROR"}


class CUBELIGHT_PT_check_set_up(Panel):
    bl_label = "Set Up"
    bl_parent_id = "CUBELIGHT_PT_lighting"
    bl_options = {"DEFAULT_CLOSED"}
    manual_page = "check"

    def draw_body(self, context: bpy.types.Context, layout: bpy.types.UILayout) -> None:
        buttons = layout.row(align=True)
        buttons.operator("cubelight.set_up_baking")
        buttons.operator("cubelight.check", text="", icon="FILE_REFRESH")
        report = VIEWPORT_CACHE.find_report(context.scene)
        failed_codes = {finding.code for finding in report.findings} if report else set()
        column = layout.column(align=True)
        column.active = report is not None and not VIEWPORT_CACHE.is_report_stale
        for label, codes in SET_UP_CHECKLIST.items():
            row = column.row()
            if failed_code := next((code for code in codes if code in failed_codes), None):
                row.alert = True
                row.label(text=FINDING_TITLES[failed_code], icon="ERROR")
            else:
                row.label(text=label, icon="CHECKMARK" if report else "DOT")


def filter_finding_rows(
    rows: bpy.types.bpy_prop_collection, report: CheckReport, text: str, severities: set[Severity]
) -> list[bool]:
    """Return which `rows` are visible. A search expands the groups in which it matches."""
    text, visibility, heading_index = text.casefold(), [False] * len(rows), 0
    for index, row in enumerate(rows):
        if row.group_size:
            heading_index, is_expanded = index, row.is_expanded or bool(text)
            continue
        finding = report.findings[row.finding_index]
        terms = (FINDING_TITLES[finding.code], finding.code, finding.object or "", *finding.other_objects)
        if finding.severity in severities and any(text in term.casefold() for term in terms):
            visibility[heading_index], visibility[index] = True, is_expanded
    return visibility


class CUBELIGHT_UL_findings(bpy.types.UIList):
    show_errors: bpy.props.BoolProperty(name="Errors", description="List the errors", default=True)
    show_warnings: bpy.props.BoolProperty(name="Warnings", description="List the warnings", default=True)

    def draw_item(
        self,
        context: bpy.types.Context,
        layout: bpy.types.UILayout,
        data: bpy.types.WindowManager,
        item: bpy.types.PropertyGroup,
        icon: int,
        active: bpy.types.WindowManager,
        key: str,
    ) -> None:
        if not (report := VIEWPORT_CACHE.find_report(context.scene)):
            return
        finding, row = report.findings[item.finding_index], layout.row(align=True)
        if item.group_size:
            expand_icon = "DOWNARROW_HLT" if item.is_expanded else "RIGHTARROW"
            row.prop(item, "is_expanded", text="", icon=expand_icon, emboss=False)
            count_text = f" ({item.group_size:,})" if item.group_size > 1 else ""
            row.label(text=FINDING_TITLES[finding.code] + count_text, icon=_SEVERITY_ICONS[finding.severity])
        else:
            row.label(icon="BLANK1")
            icon_name = "OBJECT_DATA" if finding.object else "SCENE_DATA"
            row.label(text=finding.object or finding.message, icon=icon_name, translate=False)

    def draw_filter(self, context: bpy.types.Context, layout: bpy.types.UILayout) -> None:
        row = layout.row(align=True)
        row.use_property_split = False
        row.prop(self, "filter_name", text="", icon="VIEWZOOM")
        row.prop(self, "show_errors", text="", icon=_SEVERITY_ICONS[Severity.ERROR])
        row.prop(self, "show_warnings", text="", icon=_SEVERITY_ICONS[Severity.WARNING])

    def filter_items(
        self, context: bpy.types.Context, data: bpy.types.WindowManager, name: str
    ) -> tuple[list[int], list[int]]:
        self.use_filter_show = True
        if not (report := VIEWPORT_CACHE.find_report(context.scene)):
            return [], []
        shown = {Severity.ERROR: self.show_errors, Severity.WARNING: self.show_warnings}
        severities = {severity for severity, is_shown in shown.items() if is_shown}
        visibility = filter_finding_rows(getattr(data, name), report, self.filter_name, severities)
        return [self.bitflag_filter_item * is_visible for is_visible in visibility], []


class CUBELIGHT_PT_check(Panel):
    bl_label = "Findings"
    bl_parent_id = "CUBELIGHT_PT_lighting"
    bl_options = {"DEFAULT_CLOSED"}
    manual_page = "check"

    def draw_body(self, context: bpy.types.Context, layout: bpy.types.UILayout) -> None:
        report, manager = VIEWPORT_CACHE.find_report(context.scene), context.window_manager
        row = layout.row(align=True)
        row.operator("cubelight.check", icon="VIEWZOOM")
        row.operator("cubelight.fix_all", icon="TOOL_SETTINGS")
        row.operator("cubelight.check_report", text="", icon="EXPORT")
        if not report:
            return
        if VIEWPORT_CACHE.is_report_stale:
            layout.label(text="Scene changed: check again", icon="TIME")
        else:
            counts_text = report.summary.partition(": ")[2].capitalize()
            layout.label(text=counts_text, icon="INFO" if report.findings else "CHECKMARK")
        if report.findings:
            layout.template_list(
                "CUBELIGHT_UL_findings",
                "",
                manager,
                "cubelight_finding_rows",
                manager,
                "cubelight_finding_row",
                rows=4,
            )
            if findings := get_active_findings(manager, report):
                _draw_details(context, layout.column(), report, findings)


def _draw_details(
    context: bpy.types.Context, layout: bpy.types.UILayout, report: CheckReport, findings: list[Finding]
) -> None:
    """Draw the first of `findings`, which have one code, and the button that fixes them all."""
    first, owner_names = findings[0], list_owner_names(report, findings)
    operator = _FIX_OPERATORS.get(first.code) if owner_names else None
    draw_text(context, layout, f"{first.object}: {first.message}" if first.object else first.message)
    if first.code in SETTING_CODES:
        draw_hint(context, layout, first.fix)
        layout.operator("cubelight.fix_setting").code = first.code
    elif not operator:
        draw_hint(context, layout, first.fix)
    else:
        if first.fix not in ("Make Lightmap UVs", "Flip Faces"):  # These only repeat the button.
            draw_hint(context, layout, first.fix)
        button = layout.operator(operator)
        if len(findings) > 1 or len(owner_names) > 1:
            button.code = first.code
        else:
            button.object = owner_names[0]
