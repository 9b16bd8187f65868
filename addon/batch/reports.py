"""The reports of a run: status counts, the JSON result and the HTML contact sheet."""

from collections import Counter
from collections.abc import Sequence
from html import escape
from pathlib import Path
from string import Template

from ..core.files import write_atomically
from ..core.serialization import write_json
from .cache import VERSION
from .task import TaskResult


def format_status_counts(results: Sequence[TaskResult]) -> str:
    counts = Counter(result.status if result.succeeded else "failed" for result in results)
    return ", ".join(f"{count} {status}" for status, count in counts.items()) or "nothing to do"


def write_result(results: Sequence[TaskResult], path: Path) -> None:
    jobs = [result.to_json() for result in results]
    document = {"version": VERSION, "ok": not any(result.has_errors for result in results), "jobs": jobs}
    with write_atomically(path) as file:
        write_json(document, file)


def write_sheet(results: Sequence[TaskResult], path: Path) -> None:
    template = Template(Path(__file__).with_name("sheet.html").read_text(encoding="utf-8"))
    sections = "\n".join(map(_format_section, sorted(results, key=lambda result: not result.has_errors)))
    with write_atomically(path) as file:
        text = template.substitute(status_counts=format_status_counts(results), sections=sections)
        file.write_text(text, encoding="utf-8", errors="replace")


def _format_section(result: TaskResult) -> str:
    messages = [("warning", warning) for warning in result.warnings]
    messages += [
        (
            finding["severity"],
            ": ".join(filter(None, (finding["code"], finding["object"], finding["message"]))),
        )
        for finding in result.findings
    ]
    list_items = "".join(f'<li class="{escape(severity)}">{escape(text)}</li>' for severity, text in messages)
    figures = "".join(
        f'<figure><img src="{escape(source)}" alt=""><figcaption>{escape(caption)}</figcaption></figure>'
        for caption, source in result.previews
    )
    return (
        f'<section class="{"failed" if result.has_errors else "passed"}">'
        f"<h2>{escape(result.name)} <small>{result.command}, {result.status}</small></h2>"
        f"<p>{escape(result.summary)}</p><ul>{list_items}</ul>{figures}</section>"
    )
