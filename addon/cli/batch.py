"""Plan a task for each scene of a `SceneCommand`, run the tasks in workers, and write the reports."""

import argparse
import glob
import re
import time
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from ..batch import reports, runners
from ..batch.cache import BuildCache
from ..batch.dask_runner import run_on_dask
from ..batch.discovery import OutputPattern, discover_scenes, is_search_path
from ..batch.task import Task, TaskResult
from ..core.transaction import FileTransaction
from ..errors import CubelightError
from .console import Console
from .options import add_device_option, check_named_output, parse_absolute_path
from .protection import (
    check_distinct_outputs,
    check_report_paths,
    check_unknown_report_files,
    get_outputs,
    protect_inputs,
)
from .scene_command import load_command

_RUN_OPTIONS = ("scenes", "scheduler", "shard", "result", "sheet", "verbose", "run")
_RUN_ENTRY_POINT = "addon.cli.scene_session:run_task"
_SCAN_ENTRY_POINT = "addon.cli.scene_session:scan_inputs"
#: The scene and the sky.
_ScanKey = tuple[Path, Path | None]


@dataclass(frozen=True)
class Batch:
    """One command line, or one table of a project."""

    command: str
    tasks: list[Task]
    #: The values of those `REPORT_OPTIONS` of the command that were specified.
    report_paths: dict[str, Path]


def add_job_arguments(command: str, parser: argparse.ArgumentParser) -> None:
    help_text = ".blend, .glb, .gltf, .fbx or .obj files, or directories of them"
    parser.add_argument("scenes", nargs="+", type=parse_absolute_path, metavar="SCENE", help=help_text)
    command_type = load_command(command)
    command_type.add_arguments(parser)
    if command_type.RENDERS:
        add_device_option(parser)


def add_run_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("batch options")
    group.add_argument(
        "--result", type=parse_absolute_path, metavar="FILE.json", help="write each scene's result"
    )
    group.add_argument("--sheet", type=parse_absolute_path, metavar="PAGE.html", help="write a contact sheet")
    group.add_argument(
        "--shard", type=_parse_shard, metavar="I/N", help="run only shard I of N, counted from 1"
    )
    group.add_argument("--scheduler", metavar="ADDRESS", help="run on the workers of a Dask scheduler")


def _parse_shard(text: str) -> tuple[int, int]:
    match = re.fullmatch(r"(\d+)/(\d+)", text)
    if not (match and 1 <= int(match[1]) <= int(match[2])):
        raise argparse.ArgumentTypeError(f"expected I/N with 1 <= I <= N, got '{text}'")
    return int(match[1]), int(match[2])


def get_output_patterns(command: str, arguments: argparse.Namespace) -> list[OutputPattern]:
    save = getattr(arguments, "save", None)
    save_patterns = [OutputPattern(save.parent, glob.escape(save.name))] if save else []
    return load_command(command).get_exported_scenes(arguments) + save_patterns


def plan_batch(
    command: str,
    arguments: argparse.Namespace,
    other_patterns: Sequence[OutputPattern] = (),
    *,
    use_subdirectories: bool,
) -> Batch:
    """Create a task for each scene. With `use_subdirectories`, each scene gets an output directory.

    `other_patterns` match the scenes that a project's other batches write.
    """
    command_type = load_command(command)
    output_patterns = [
        *get_output_patterns(command, arguments),
        *(pattern._replace(is_from_other_job=True) for pattern in other_patterns),
    ]
    options = {key: value for key, value in vars(arguments).items() if key not in _RUN_OPTIONS}
    # A project's table has no `sheet` option: the project always has a sheet.
    options["for_sheet"] = getattr(arguments, "sheet", True) is not None
    tasks = []
    for name, scene in discover_scenes(arguments.scenes, output_patterns).items():
        resolved = command_type.from_options(options | {"scene": scene}).resolve_options(
            name if use_subdirectories else None
        )
        tasks.append(Task(command, name, resolved.to_options(), _RUN_ENTRY_POINT))
    return Batch(command, tasks, {key: options[key] for key in command_type.REPORT_OPTIONS if options[key]})


def run_command(command: str, arguments: argparse.Namespace, console: Console) -> int:
    is_batch = len(arguments.scenes) > 1 or is_search_path(arguments.scenes[0])
    return run_batches(
        [plan_batch(command, arguments, use_subdirectories=is_batch)],
        arguments,
        console,
        show_titles=is_batch,
    )


def run_batches(
    batches: Sequence[Batch],
    arguments: argparse.Namespace,
    console: Console,
    *,
    show_titles: bool,
    build_cache: BuildCache | None = None,
    force: bool = False,
) -> int:
    """Return the exit status. With `build_cache`, only stale tasks run, unless `force` is set."""
    run_reports = {key: path for key in ("result", "sheet") if (path := getattr(arguments, key))}
    all_reports = [
        *run_reports.items(),
        *(report for batch in batches for report in batch.report_paths.items()),
    ]
    for option, path in all_reports:
        check_named_output(option, path)
    planned_tasks = [(batch, task) for batch in batches for task in batch.tasks]
    all_tasks = [task for _, task in planned_tasks]
    outputs = [(task.title, path) for task in all_tasks for path in get_outputs(task)]
    check_distinct_outputs([*outputs, *((f"--{option}", path) for option, path in all_reports)])
    shard_index, shard_count = arguments.shard or (1, 1)
    planned_tasks = planned_tasks[shard_index - 1 :: shard_count]
    tasks = [task for _, task in planned_tasks]

    lookups = [
        "forced" if force else build_cache.lookup_result(task) if build_cache else "" for task in tasks
    ]
    results = {index: lookup for index, lookup in enumerate(lookups) if isinstance(lookup, TaskResult)}
    for result in results.values():
        console.print_info(f"{result.command} {result.name}: up to date")
    stale_indices = [index for index in range(len(tasks)) if index not in results]
    cached_inputs = {_get_scan_key(tasks[index]): result.inputs for index, result in results.items()}
    scan = partial(_scan_inputs, arguments.scheduler, cached_inputs)
    check_unknown_report_files((path for _, path in all_reports), tasks, scan)
    generated = (
        [path for task in all_tasks for path in build_cache.list_outputs(task)]
        if build_cache and stale_indices
        else []
    )
    stale_tasks = protect_inputs([tasks[index] for index in stale_indices], all_tasks, generated, scan)
    started_ns = time.time_ns()

    def record_result(stale_index: int, result: TaskResult) -> None:
        index = stale_indices[stale_index]
        results[index], result.reason = result, str(lookups[index])
        if build_cache and result.succeeded:
            build_cache.store_result(tasks[index], result, started_ns)

    run_tasks(stale_tasks, arguments, console, record_result, show_titles=show_titles)
    ordered_results = [results[index] for index in range(len(tasks))]
    check_report_paths((path for _, path in all_reports), tasks, ordered_results, scan)
    is_refused = not show_titles and bool(ordered_results) and ordered_results[0].status == "refused"
    written_paths: list[Path] = []
    with FileTransaction() as transaction:
        for batch in () if is_refused else batches:
            batch_results = [
                results[index] for index, (owner, _) in enumerate(planned_tasks) if owner is batch
            ]
            if batch_results or not build_cache:
                staged_paths = {
                    option: transaction.stage_file(path) for option, path in batch.report_paths.items()
                }
                load_command(batch.command).write_reports(staged_paths, batch_results, console)
                written_paths += batch.report_paths.values()
        if arguments.result:
            reports.write_result(ordered_results, transaction.stage_file(arguments.result))
        if arguments.sheet:
            reports.write_sheet(ordered_results, transaction.stage_file(arguments.sheet))
    if is_refused:
        raise CubelightError(ordered_results[0].summary)
    for path in written_paths:
        console.print_info(f"Wrote {path}")
    failed_titles = ", ".join(
        f"{result.command} {result.name}" for result in ordered_results if result.has_errors
    )
    if show_titles:
        console.print_info(
            reports.format_status_counts(ordered_results).capitalize()
            + (f". Errors in: {failed_titles}" if failed_titles else "")
        )
    return 1 if failed_titles else 0


def run_tasks(
    tasks: Sequence[Task],
    arguments: argparse.Namespace,
    console: Console,
    on_result: Callable[[int, TaskResult], None],
    *,
    show_titles: bool,
) -> None:
    """Run `tasks` with progress. Call `on_result` with each task's index and result, then print it."""
    start_time = time.monotonic()

    def show_progress(index: int, label: str, fraction: float) -> None:
        title = f"{tasks[index].title}: " if show_titles else ""
        console.show_progress(title + label, (index + fraction) / len(tasks), time.monotonic() - start_time)

    if arguments.scheduler and tasks:
        result_stream = run_on_dask(tasks, arguments.scheduler)
    else:
        result_stream = runners.run_locally(
            tasks, show_progress, console.print_info if arguments.verbose else None
        )
    with closing(result_stream):
        for index, result in result_stream:
            on_result(index, result)
            _print_task_result(result, console, show_titles=show_titles)


def _scan_inputs(
    scheduler: str | None, cache: dict[_ScanKey, list[str]], tasks: Sequence[Task]
) -> list[list[Path]]:
    """Return the inputs of each of `tasks`, opening only the scenes that `cache` lacks."""
    pending = {key: task for task in tasks if (key := _get_scan_key(task)) not in cache}
    scans = [replace(task, entry_point=_SCAN_ENTRY_POINT) for task in pending.values()]
    if scheduler and scans:
        result_stream = run_on_dask(scans, scheduler)
    else:
        result_stream = runners.run_locally(scans, lambda *_: None, None)
    with closing(result_stream):
        cache.update((_get_scan_key(scans[index]), result.inputs) for index, result in result_stream)
    return [list(map(Path, cache[_get_scan_key(task)])) for task in tasks]


def _get_scan_key(task: Task) -> _ScanKey:
    return task.options["scene"], task.options["sky"]


def _print_task_result(result: TaskResult, console: Console, *, show_titles: bool) -> None:
    reason = f" ({result.reason})" if result.reason else ""
    title = f"{result.command} {result.name}{reason}: " if show_titles else ""
    for warning in result.warnings:
        console.print_warning(title + warning)
    if result.succeeded:
        console.print_info(title + result.summary)
    elif show_titles or result.status == "failed":
        console.print_warning(title + result.summary, "error")
