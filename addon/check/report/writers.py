"""Terminal table, JSON and HTML writers for the report data of any number of scenes. No bpy."""

import base64
from collections.abc import Sequence
from html import escape
from pathlib import Path
from string import Template
from typing import Any

from ...core import serialization
from ...core.files import write_atomically
from ...uv.quality import format_memory
from ..density import format_density

ReportData = dict[str, Any]

_COLUMNS = ("Object", "Instances", "Resolution", "Texels/m", "UV area", "Memory")
_MAX_ROWS = 40


def format_table(report_data: ReportData) -> str:
    """Format the objects, those with findings first, followed by the findings."""
    names_with_findings = {finding["object"] for finding in report_data["findings"]}
    rows = sorted(report_data["objects"], key=lambda row: row["name"] not in names_with_findings)
    cells = [
        _COLUMNS,
        *(tuple(map(_replace_control_characters, _format_cells(row))) for row in rows[:_MAX_ROWS]),
    ]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    lines = [
        "  ".join([name.ljust(widths[0]), *map(str.rjust, values, widths[1:])]) for name, *values in cells
    ]
    if len(rows) > _MAX_ROWS:
        lines.append(f"and {len(rows) - _MAX_ROWS:,} more, which --json and --report list")
    for finding in report_data["findings"]:
        text = ": ".join(
            filter(None, (finding["severity"], finding["code"], finding["object"], finding["message"]))
        )
        lines.append(_replace_control_characters(f"{text}. Fix: {finding['fix']}"))
    return "\n".join(lines)


def write_json(reports: Sequence[ReportData], path: Path) -> None:
    scenes = [
        {key: value for key, value in report_data.items() if key != "figures"} for report_data in reports
    ]
    with write_atomically(path) as file:
        serialization.write_json({"scenes": scenes}, file)


def write_density_image(report_data: ReportData, path: Path) -> None:
    with write_atomically(path) as file:
        file.write_bytes(base64.b64decode(report_data["figures"]["picture"].partition(",")[2]))


def write_html(reports: Sequence[ReportData], path: Path) -> None:
    template = Template(Path(__file__).with_name("report.html").read_text(encoding="utf-8"))
    with write_atomically(path) as file:
        text = template.substitute(scenes="\n".join(map(_render_scene_section, reports)))
        file.write_text(text, encoding="utf-8", errors="replace")


def _replace_control_characters(text: str) -> str:
    """Names can contain terminal escape sequences."""
    return "".join(character if character.isprintable() else "?" for character in text)


def _format_cells(row: ReportData) -> tuple[str, ...]:
    density = format_density(row["static"], row["texels_per_metre"])
    if not row["static"]:
        return row["name"], str(row["instances"]), "", density, "", ""
    uv_area_text = f"{row['uv_area']:.0%}" if row["uv_area"] else ""
    return (
        row["name"],
        str(row["instances"]),
        str(row["resolution"]),
        density,
        uv_area_text,
        format_memory(row["memory_bytes"]),
    )


def _render_scene_section(report_data: ReportData) -> str:
    elements = [
        f"<h2>{escape(Path(report_data['file']).name or 'Unsaved file')}</h2>",
        f"<p>{escape(report_data['summary'])}<br><small>{escape(report_data['file'])}</small></p>",
    ]
    figures = report_data.get("figures")
    if figures:
        elements.append(f'<img class="view" src="{escape(figures["picture"])}" alt="Lightmap density view">')
    if report_data["findings"]:
        keys = ("severity", "code", "object", "message", "fix")
        rows = [
            f'<tr class="{escape(finding["severity"])}">'
            + "".join(f"<td>{escape(finding[key] or '')}</td>" for key in keys)
            for finding in report_data["findings"]
        ]
        elements.append(_render_table("Findings", ("Severity", "Code", "Object", "Cause", "Fix"), rows))
    # An infinite area is serialized as None.
    bars = [bar | {"area": bar["area"] or 0} for bar in figures["bars"]] if figures else []
    if any(bar["area"] for bar in bars):
        elements.append(_render_histogram(bars))
    if report_data["objects"]:
        elements.append(
            _render_table("Objects", _COLUMNS, list(map(_render_object_row, report_data["objects"])))
        )
    if figures and figures["layouts"]:
        elements.append(_render_layouts(figures["layouts"], figures["meshes"]))
    return "<section>" + "\n".join(elements) + "</section>"


def _render_table(title: str, columns: Sequence[str], rows: list[str]) -> str:
    header_cells = "".join(f"<th><button>{column}</button></th>" for column in columns)
    contents = f"<thead><tr>{header_cells}<tbody>{''.join(rows)}"
    return f'<h3>{title}</h3><table class="{title.lower()}">{contents}</table>'


def _render_object_row(row: ReportData) -> str:
    name, *texts = _format_cells(row)
    keys = ("instances", "resolution", "texels_per_metre", "uv_area", "memory_bytes")
    cells = (f'<td data-value="{row[key] or 0}">{text}</td>' for key, text in zip(keys, texts, strict=True))
    return f"<tr><td>{escape(name)}</td>{''.join(cells)}"


def _render_histogram(bars: list[ReportData]) -> str:
    total, max_area = sum(bar["area"] for bar in bars), max(bar["area"] for bar in bars)
    columns = "".join(
        f'<div title="{bar["area"]:,.1f} m²"><span>{f"{fraction:.0%}" if fraction >= 0.005 else ""}</span>'
        f'<i style="height:{140 * bar["area"] / max_area:.1f}px;background:{escape(bar["color"])}"></i>'
        f"<span>{bar['density']:.3g}</span></div>"
        for bar in bars
        for fraction in [bar["area"] / total]
    )
    return f'<h3>Surface area by density, in texels per meter</h3><div class="bars">{columns}</div>'


def _render_layouts(layouts: list[ReportData], mesh_count: int) -> str:
    figures = "".join(
        f'<figure><img src="{escape(layout["picture"])}" alt="UV layout"><figcaption>{escape(layout["name"])}'
        f"<br><small>{layout['resolution']} px, UV area {layout['uv_area'] or 0:.0%}</small>"
        "</figcaption></figure>"
        for layout in layouts
    )
    subset_text = (
        f" of {len(layouts)} of {mesh_count} meshes: those with findings, then the largest"
        if mesh_count > len(layouts)
        else ""
    )
    return f'<h3>Lightmap UVs{subset_text}</h3><div class="layouts">{figures}</div>'
