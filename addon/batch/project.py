"""Read a `cubelight.toml`. Its keys are command-line options, so each command's parser validates them."""

import argparse
import os
import re
import tomllib
from collections.abc import Callable, Collection, Mapping
from contextlib import chdir
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from ..errors import CubelightError

PROJECT_FILE_NAME = "cubelight.toml"
_COMMANDS = ("capture", "check", "export", "lightmap", "mirror", "reflections", "status")
_BACKSLASH_HINT = "In double quotes a backslash starts an escape: write paths with / or in single quotes"


@dataclass(frozen=True)
class Project:
    directory: Path
    #: The directory of the contact sheet, the JSON result and the build cache.
    reports_directory: Path
    #: (command, its parsed options)
    jobs: list[tuple[str, argparse.Namespace]]


def read_project(path: Path, create_parser: Callable[[str], argparse.ArgumentParser]) -> Project:
    """`create_parser(command)` must return a parser that raises `CubelightError` for invalid arguments."""
    path = path / PROJECT_FILE_NAME if path.is_dir() else path
    try:
        document = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise CubelightError(f"Cannot read {path}: {error.strerror}") from error
    except ValueError as error:
        hint = f". {_BACKSLASH_HINT}" if re.search(r"Unescaped|hex value|Escaped", str(error)) else ""
        raise CubelightError(f"{path} is not TOML in UTF-8: {error}{hint}") from error
    location, jobs = path.name, []
    try:
        _check_keys(document, ["reports", *_COMMANDS])
        if not isinstance(reports := document.pop("reports", "build"), str) or not reports.strip():
            raise CubelightError(f"reports must be a directory name, got {reports!r}")
        reports = _normalize_path("reports", reports)
        for command, tables in document.items():
            for table_number, table in enumerate(tables if isinstance(tables, list) else [tables], 1):
                location = f"{path.name}, [[{command}]] number {table_number}"
                with chdir(path.parent):
                    jobs.append((command, _parse_table(table, create_parser(command))))
    except CubelightError as error:
        raise CubelightError(f"{location}: {error}") from error
    if not jobs:
        raise CubelightError(f"{path.name} has no jobs: add a [[{']], [['.join(_COMMANDS)}]] table")
    return Project(path.parent, path.parent / reports, jobs)


def _check_keys(table: Mapping[str, Any], valid_keys: Collection[str]) -> None:
    for key in table:
        if key not in valid_keys:
            closest_key = get_close_matches(key.lower(), valid_keys, n=1, cutoff=0)[0]
            raise CubelightError(f"unknown key '{key}': did you mean '{closest_key}'?")


def _parse_table(table: object, parser: argparse.ArgumentParser) -> argparse.Namespace:
    if not isinstance(table, dict):
        raise CubelightError(f"expected a table of settings, got {table!r}")
    actions = {action.dest: action for action in parser._actions if action.dest != "help"}
    _check_keys(table, actions)
    arguments = [
        argument
        for key, value in table.items()
        if key != "scenes"
        for argument in _format_arguments(actions[key], value)
    ]
    scenes = [_normalize_path("scenes", str(scene)) for scene in _ensure_list(table.get("scenes", []))]
    return parser.parse_args([*arguments, "--", *scenes])


def _format_arguments(action: argparse.Action, value: object) -> list[str]:
    option = action.option_strings[0]
    if action.nargs == 0:
        if not isinstance(value, bool):
            raise CubelightError(f"{action.dest} must be true or false, got {value!r}")
        return [option] if value else list(action.option_strings[1:])
    is_repeatable = isinstance(action, argparse._AppendAction)
    arguments = []
    for occurrence in _ensure_list(value) if is_repeatable else [value]:
        if not isinstance(occurrence, list):
            # Only object names have no `action.type`, and they may contain any character.
            arguments.append(
                f"{option}={_normalize_path(action.dest, str(occurrence)) if action.type else occurrence}"
            )
        elif action.nargs:  # Fixed-point format: argparse would parse -1e-05 as an option.
            arguments += [
                option,
                *(
                    f"{element:.12f}" if isinstance(element, float) else str(element)
                    for element in occurrence
                ),
            ]
        else:
            example = f', such as "{action.metavar}"' if action.dest == "frames" else ""
            raise CubelightError(f"{action.dest} takes one value{example}, not a list")
    return arguments


def _normalize_path(key: str, text: str) -> str:
    """Return `text` with / for each backslash, so that a project from Windows builds on any system."""
    if re.search(r"[\x00-\x1f]", text):
        raise CubelightError(f"{key} contains a control character: {text!r}. {_BACKSLASH_HINT}")
    if os.name != "nt" and re.search(r"(^|=)([A-Za-z]:[\\/]|\\\\)", text):
        raise CubelightError(f"{key} names a Windows drive or share: {text}. Use a relative path")
    return text.replace("\\", "/")


def _ensure_list(value: object) -> list[object]:
    return value if isinstance(value, list) else [value]
