"""`cubelight status`: whether the stored captures and bakes are up to date."""

import argparse
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from ...batch.task import SceneResult, TaskResult
from ...core.serialization import write_json
from ...jobs import Job
from ..console import Console
from ..options import parse_absolute_path
from ..scene_command import SceneCommand

if TYPE_CHECKING:
    from ..scene_session import SceneSession


@dataclass(frozen=True, kw_only=True)
class StatusCommand(SceneCommand):
    REPORT_OPTIONS = ("json",)
    RENDERS = False

    @classmethod
    def add_arguments(cls, parser: argparse.ArgumentParser) -> None:
        help_text = "write the status of each capture and bake"
        parser.add_argument("--json", type=parse_absolute_path, metavar="FILE.json", help=help_text)

    def run(self, session: "SceneSession") -> Job[SceneResult]:
        from ...status.report import check_status

        result = yield from check_status(session.scene, session.view_layer)
        findings = [
            {
                "code": "out-of-date",
                "severity": "error",
                "object": entry.name,
                "message": f"{entry.kind} {entry.name} is out of date. {entry.reason}",
                "fix": "Bake again" if entry.kind == "lightmaps" else "Capture again",
            }
            for entry in result.entries
            if entry.status == "out of date"
        ]
        details = {"entries": [entry.to_json() for entry in result.entries]}
        return SceneResult(result.summary, findings=findings, details=details)

    @classmethod
    def write_reports(
        cls, paths: Mapping[str, Path], results: Sequence[TaskResult], console: Console
    ) -> None:
        for task_result in results:
            for finding in task_result.findings:
                console.print_info((f"{task_result.name}: " if len(results) > 1 else "") + finding["message"])
        if "json" in paths:
            scenes = [
                {
                    "file": task_result.scene,
                    "summary": task_result.summary,
                    "up_to_date": not task_result.has_errors,
                    "entries": task_result.details.get("entries", []),
                }
                for task_result in results
            ]
            write_json({"scenes": scenes}, paths["json"])


COMMAND = StatusCommand
