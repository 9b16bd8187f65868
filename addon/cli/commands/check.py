"""`cubelight check`: lightmap density and readiness for baking."""

import argparse
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Self

from ...batch.discovery import insert_subdirectory
from ...batch.task import SceneResult, TaskResult
from ...check.report import writers
from ...errors import CubelightError
from ...jobs import Job, scale_progress
from ...lightmap.settings import BakeSettings
from ...uv.settings import CheckSettings
from ..console import Console
from ..options import add_save_option, add_settings, check_named_output, parse_absolute_path
from ..scene_command import SceneCommand

if TYPE_CHECKING:
    from ..scene_session import SceneSession


@dataclass(frozen=True, kw_only=True)
class CheckCommand(SceneCommand):
    REPORT_OPTIONS = ("json", "report")
    RENDERS = False

    report: Path | None = None
    picture: Path | None = None
    fix: bool = False

    @classmethod
    def add_arguments(cls, parser: argparse.ArgumentParser) -> None:
        for name, metavar, help_text in (
            ("json", "FILE.json", "write each object's density, and the findings"),
            ("report", "PAGE.html", "write one page with the density view, a histogram and UV layouts"),
            ("picture", "FILE.png", "write the density view"),
        ):
            parser.add_argument("--" + name, type=parse_absolute_path, metavar=metavar, help=help_text)
        add_save_option(parser, "where --fix saves the scene")
        help_text = "correct settings and generate lightmap UVs; then report the remaining findings"
        parser.add_argument("--fix", action="store_true", help=help_text)
        add_settings(parser, CheckSettings)
        add_settings(parser, BakeSettings, "density", "quality", "texel_budget")

    def resolve_options(self, subdirectory: str | None) -> Self:
        if self.fix != bool(self.save):
            raise CubelightError("--fix and --save OUT.blend must be used together")
        for name, value in self.get_settings(CheckSettings).items():
            CheckSettings.get_specs()[name].check(name, value)
        BakeSettings(**self.get_settings(BakeSettings))
        if image_path := self.picture and insert_subdirectory(self.picture, subdirectory):
            check_named_output("picture", image_path)
        return replace(super().resolve_options(subdirectory), picture=image_path)

    def get_outputs(self) -> list[Path]:
        return [path for path in (self.picture, self.save) if path]

    def run(self, session: "SceneSession") -> Job[SceneResult]:
        from ...check.fixes import fix_all
        from ...check.report.data import gather_report_data
        from ...uv.properties import get_check_settings

        scene, view_layer = session.scene, session.view_layer
        result = SceneResult("", [self.picture] if self.picture else [])
        session.declare_outputs(result.files)
        session.override_properties(
            scene.cubelight_lightmaps, affects_result=False, **self.get_settings(BakeSettings)
        )
        settings = replace(get_check_settings(scene), **self.get_settings(CheckSettings))
        if self.fix:
            fix_result = yield from scale_progress(fix_all(scene, view_layer, settings), 0.1, 0.6)
            result.summary, result.warnings = f"{fix_result.summary}. ", fix_result.warnings
        needs_figures = bool(self.report or self.picture or self.for_sheet)
        job = gather_report_data(scene, view_layer, settings, figures=needs_figures)
        record = yield from scale_progress(job, 0.6 if self.fix else 0.1, 1)
        record["file"] = str(self.scene)
        if needs_figures:
            result.previews = [("Lightmap density", record["figures"]["picture"])]
        if self.picture:
            writers.write_density_image(record, session.transaction.stage_file(self.picture))
        result.summary += record["summary"]
        result.findings, result.details = record["findings"], record
        return result

    @classmethod
    def write_reports(
        cls,
        paths: Mapping[str, Path],
        results: Sequence[TaskResult],
        console: Console,
    ) -> None:
        records = [result.details or _create_unchecked_record(result) for result in results]
        for record in records:
            if record["objects"]:
                console.print_info(
                    (f"\n{record['file']}\n" if len(records) > 1 else "") + writers.format_table(record)
                )
        for option, write in (("json", writers.write_json), ("report", writers.write_html)):
            if option in paths:
                write(records, paths[option])


COMMAND = CheckCommand


def _create_unchecked_record(result: TaskResult) -> writers.ReportData:
    """Return a record with an error finding, so that a scene that failed to open does not appear to pass."""
    finding = {
        "code": "not-checked",
        "severity": "error",
        "object": None,
        "message": result.summary,
        "fix": "",
    }
    return {"file": result.scene, "summary": "Not checked", "objects": [], "findings": [finding]}
