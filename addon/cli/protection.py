"""Prevent a task's outputs and the reports of a run from replacing the inputs of any other task."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from ..batch.task import Task, TaskResult
from ..core.files import check_inputs_are_kept
from ..errors import CubelightError
from .scene_command import load_command

#: Opens the tasks' scenes, and returns the files that each reads.
InputScanner = Callable[[Sequence[Task]], list[list[Path]]]
_REPORT_SIGNATURE = re.compile(rb'"(jobs|scenes)": \[|<title>(Cubelight:|Lightmap check)')


def get_outputs(task: Task) -> list[Path]:
    return load_command(task.command).from_options(task.options).get_outputs()


def protect_inputs(
    tasks: Sequence[Task], all_tasks: Sequence[Task], generated: Iterable[Path], scan: InputScanner
) -> list[Task]:
    """Return `tasks`, with `protected_paths` set to other scenes' inputs in each task's output directories.

    `generated` are the files that a previous build wrote, which may be both outputs and inputs.
    No scene is opened unless those directories contain some other file.
    """
    replaceable = set(map(_resolve_entry, generated))
    directories = [{_resolve_entry(path).parent for path in get_outputs(task)} for task in tasks]
    files = (file for directory in set().union(*directories) for file in _list_files(directory))
    if len(all_tasks) < 2 or all(file in replaceable for file in files):
        return list(tasks)
    readers: defaultdict[Path, list[tuple[Path, Path]]] = defaultdict(list)
    for task, inputs in zip(all_tasks, scan(all_tasks), strict=True):
        for path in {task.options["scene"], *inputs}:
            # Both a link and its target are inputs.
            for entry in {_resolve_entry(path), Path(os.path.realpath(path))} - replaceable:
                readers[entry.parent].append((task.options["scene"], entry))
    protected = (
        {
            path
            for directory in output_directories
            for scene, path in readers[directory]
            if scene != task.options["scene"]
        }
        for task, output_directories in zip(tasks, directories, strict=True)
    )
    return [replace(task, protected_paths=tuple(paths)) for task, paths in zip(tasks, protected, strict=True)]


def check_distinct_outputs(outputs: Iterable[tuple[str, Path]]) -> None:
    """Raise CubelightError if two of `outputs`, which are (writer, path) pairs, have the same path."""
    writers: dict[str, str] = {}
    for writer, path in outputs:
        if (key := os.path.realpath(path).casefold()) in writers:
            raise CubelightError(f"'{writers[key]}' and '{writer}' would both write {path}")
        writers[key] = writer


def check_unknown_report_files(paths: Iterable[Path], tasks: Sequence[Task], scan: InputScanner) -> None:
    """Like `check_report_paths`, before `tasks` run. Replacing a previous report opens no scene."""
    if unknown_paths := [path for path in paths if path.is_file() and not _is_report(path)]:
        check_inputs_are_kept((path for inputs in scan(tasks) for path in inputs), unknown_paths)


def check_report_paths(
    paths: Iterable[Path], tasks: Sequence[Task], results: Sequence[TaskResult], scan: InputScanner
) -> None:
    """Raise CubelightError if a report would replace a file that one of `tasks` reads."""
    if existing_paths := [path for path in paths if path.exists()]:
        failed_tasks = [task for task, result in zip(tasks, results, strict=True) if not result.succeeded]
        inputs = [Path(name) for result in results for name in result.inputs]
        inputs += [task.options["scene"] for task in tasks]
        check_inputs_are_kept(
            [*inputs, *(path for paths in scan(failed_tasks) for path in paths)], existing_paths
        )


def _is_report(path: Path) -> bool:
    with suppress(OSError), path.open("rb") as stream:
        return bool(_REPORT_SIGNATURE.search(stream.read(1024)))
    return False


def _resolve_entry(path: Path) -> Path:
    """Resolve the links in the directory of `path`, but not `path` itself, which a rename would replace."""
    return Path(os.path.realpath(path.parent), path.name)


def _list_files(directory: Path) -> list[Path]:
    return [path for path in directory.glob("*") if not path.is_dir()]
