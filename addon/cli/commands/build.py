"""`cubelight build`: run the jobs of a project's `cubelight.toml` that are out of date."""

import argparse
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import NoReturn

from ...batch.cache import BuildCache
from ...batch.discovery import OutputPattern
from ...batch.project import PROJECT_FILE_NAME, read_project
from ...errors import CubelightError
from .. import batch
from ..console import Console
from ..options import add_device_option, parse_absolute_path
from ..protection import get_outputs


class _TableParser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise CubelightError(message.replace("SCENE", "scenes").replace("argument --", "").replace("--", ""))


def _create_table_parser(command: str) -> argparse.ArgumentParser:
    parser = _TableParser()
    batch.add_job_arguments(command, parser)
    return parser


def add_arguments(parser: argparse.ArgumentParser) -> None:
    help_text = f"a {PROJECT_FILE_NAME}, or its directory (default: the working directory)"
    parser.add_argument(
        "project", nargs="?", default=".", type=parse_absolute_path, metavar="PROJECT", help=help_text
    )
    parser.add_argument("--force", action="store_true", help="also run the jobs that are up to date")
    add_device_option(parser)
    batch.add_run_arguments(parser)


def run(arguments: argparse.Namespace, console: Console) -> int:
    project = read_project(arguments.project, _create_table_parser)
    suffix = "-{}-of-{}".format(*arguments.shard) if arguments.shard else ""
    output_patterns = [OutputPattern(project.reports_directory, "*")]
    output_patterns += [pattern for job in project.jobs for pattern in batch.get_output_patterns(*job)]
    batches = []
    counters: defaultdict[tuple[str, Path], Iterator[int]] = defaultdict(count)
    for command, options in project.jobs:
        if arguments.device and "device" in options:
            options.device = arguments.device
        planned_batch = batch.plan_batch(command, options, output_patterns, use_subdirectories=True)
        paths = {
            option: path.with_stem(path.stem + suffix) for option, path in planned_batch.report_paths.items()
        }
        tasks = [
            task
            if paths or get_outputs(task)
            else replace(task, repeat_index=next(counters[command, task.options["scene"]]))
            for task in planned_batch.tasks
        ]
        batches.append(replace(planned_batch, tasks=tasks, report_paths=paths))
    arguments.result = arguments.result or project.reports_directory / f"result{suffix}.json"
    arguments.sheet = arguments.sheet or project.reports_directory / f"index{suffix}.html"
    build_cache = BuildCache(project.directory, project.reports_directory / ".records")
    exit_status = batch.run_batches(
        batches, arguments, console, show_titles=True, build_cache=build_cache, force=arguments.force
    )
    console.print_info(f"Contact sheet: {arguments.sheet}")
    return exit_status
