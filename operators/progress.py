"""The progress bar. It is in the status bar, which never scrolls and has no button to displace.

The sidebar draws it in a window whose status bar is hidden.
"""

from dataclasses import dataclass

import bpy

from ..addon.blender.debounce import redraw_sidebars

_BAR_WIDTH_UNITS = 22


@dataclass(frozen=True)
class Progress:
    text: str
    #: From 0 to 1. None while only Blender knows it, as within a single render.
    fraction: float | None
    #: The operator that cancels a job which does not block the window. Esc cancels the others.
    cancel_operator: str = ""


#: By job. The bar shows the one that started last.
_progress_by_job: dict[object, Progress] = {}


def show_progress(job: object, progress: Progress) -> None:
    """Show or update the progress of `job`, which is any hashable key, in all windows."""
    _progress_by_job[job] = progress
    _update_status_bars()
    if any(
        window.screen and not window.screen.show_statusbar for window in bpy.context.window_manager.windows
    ):
        redraw_sidebars()


def hide_progress(job: object) -> None:
    _progress_by_job.pop(job, None)
    _update_status_bars()
    for window in bpy.context.window_manager.windows:
        for area in window.screen.areas if window.screen else ():
            area.tag_redraw()


def get_progress() -> Progress | None:
    return next(reversed(_progress_by_job.values()), None)


def _update_status_bars() -> None:
    for window in bpy.context.window_manager.windows:
        if window.screen:
            with bpy.context.temp_override(window=window):
                window.workspace.status_text_set(_draw_status_bar if _progress_by_job else None)


def _draw_status_bar(header: bpy.types.Header, context: bpy.types.Context) -> None:
    """Replaces Blender's status bar, which would show a second progress bar for each render of the job."""
    if not (progress := get_progress()):
        return
    layout = header.layout
    if progress.cancel_operator:
        layout.template_input_status()
    else:
        layout.label(text="Press Esc to cancel")
    layout.separator_spacer()
    layout.template_reports_banner()
    row = layout.row(align=True)
    if progress.fraction is not None:
        row.ui_units_x = _BAR_WIDTH_UNITS
    draw_progress(row, progress)
    layout.separator_spacer()


def draw_progress(row: bpy.types.UILayout, progress: Progress) -> None:
    if progress.fraction is None:
        row.label(text=progress.text)
        row.template_running_jobs()
    else:
        row.progress(factor=progress.fraction, text=progress.text)
    if progress.cancel_operator:
        row.operator(progress.cancel_operator, text="", icon="PANEL_CLOSE")
