"""The rows of the Findings list. They belong to the window manager, so they are never saved."""

from collections import defaultdict

import bpy
from bpy.props import BoolProperty, CollectionProperty, IntProperty

from ..addon.blender.registration import Registration
from ..addon.blender.selection import select_only
from ..addon.check.findings import CheckReport, Finding
from ..addon.check.overlay.cache import VIEWPORT_CACHE
from .viewport import frame_selection

_MAX_EXPANDED_GROUP_SIZE = 3


class CUBELIGHT_PG_finding_row(bpy.types.PropertyGroup):
    """The heading of the findings with one code and severity, or one finding below its heading."""

    #: Into `CheckReport.findings`. A heading has that of its first finding.
    finding_index: IntProperty()
    #: The number of rows below a heading, and 0 for those rows.
    group_size: IntProperty()
    is_expanded: BoolProperty(name="Expand", description="List the findings of this kind")


def fill_finding_rows(report: CheckReport) -> None:
    manager = bpy.context.window_manager
    groups = defaultdict(list)
    for index, finding in enumerate(report.findings):
        groups[finding.code, finding.severity].append(index)
    manager.cubelight_finding_row = -1
    manager.cubelight_finding_rows.clear()
    for indices in groups.values():
        heading = manager.cubelight_finding_rows.add()
        heading.finding_index, heading.group_size = indices[0], len(indices)
        heading.is_expanded = 1 < len(indices) <= _MAX_EXPANDED_GROUP_SIZE
        for index in indices:
            manager.cubelight_finding_rows.add().finding_index = index


def get_active_findings(manager: bpy.types.WindowManager, report: CheckReport) -> list[Finding]:
    """Return the finding of the active row, or all findings of its group if it is a heading."""
    rows, index = manager.cubelight_finding_rows, manager.cubelight_finding_row
    if not 0 <= index < len(rows):
        return []
    members = rows[index + 1 : index + 1 + rows[index].group_size] or [rows[index]]
    return [report.findings[row.finding_index] for row in members]


def list_owner_names(report: CheckReport, findings: list[Finding]) -> list[str]:
    """Return the names of the selectable objects that have one of `findings`."""
    owners = {row.name: row.owner for row in report.objects}
    names = (name for finding in findings for name in (finding.object, *finding.other_objects))
    return list(dict.fromkeys(owners[name] for name in names if name in owners))


def _select_active_findings(manager: bpy.types.WindowManager, context: bpy.types.Context) -> None:
    if not (report := VIEWPORT_CACHE.find_report(context.scene)):
        return
    names = list_owner_names(report, get_active_findings(manager, report))
    objects_by_name = {obj.name: obj for obj in context.view_layer.objects} if names else {}
    objects = [objects_by_name[name] for name in names if name in objects_by_name]
    if objects and select_only(objects[0], context.view_layer):
        for obj in objects[1:]:
            obj.select_set(True)
        frame_selection(context)


REGISTRATION = Registration(
    classes=[CUBELIGHT_PG_finding_row],
    properties=[
        (
            bpy.types.WindowManager,
            "cubelight_finding_rows",
            CollectionProperty(type=CUBELIGHT_PG_finding_row),
        ),
        (
            bpy.types.WindowManager,
            "cubelight_finding_row",
            IntProperty(
                name="Finding",
                description="Click to select and frame the objects",
                default=-1,
                update=_select_active_findings,
            ),
        ),
    ],
)
