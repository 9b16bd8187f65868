"""The build cache: each task's options and file signatures, which determine whether it must run again.

An entry is written only after its task's outputs are committed, so a killed run resumes safely.
"""

import hashlib
import json
import os
import time
import tomllib
from pathlib import Path
from typing import Any, TypedDict

from ..core.files import write_atomically
from ..core.hashing import hash_file_cached
from ..core.serialization import write_json
from .task import Task, TaskResult

_MANIFEST_PATH = Path(__file__).parents[2] / "blender_manifest.toml"
VERSION: str = tomllib.loads(_MANIFEST_PATH.read_text(encoding="utf-8"))["version"]


class _FileSignature(TypedDict):
    size: int
    #: `st_mtime_ns`
    modified: int
    sha256: str | None


class BuildCache:
    """Paths are stored relative to the project, so moving its directory invalidates no entry."""

    def __init__(self, project_directory: Path, cache_directory: Path) -> None:
        self._project_directory, self._cache_directory = project_directory, cache_directory

    def lookup_result(self, task: Task) -> TaskResult | str:
        """Return the cached result of `task` if it is up to date, else the reason to run `task`."""
        if not (entry := self._read_entry(task)):
            return "not built before"
        if entry["version"] != VERSION:
            return f"built by Cubelight {entry['version']}"
        options, previous_options = self._serialize_options(task), entry["options"]
        if changed_keys := sorted(
            key for key in options | previous_options if options.get(key) != previous_options.get(key)
        ):
            return f"settings changed: {', '.join(changed_keys)}"
        for kind in ("input", "output"):
            for name, signature in entry[kind + "s"].items():
                if change := self._describe_change(Path(self._to_absolute_path(name)), signature):
                    return f"{kind} {name} {change}"
        inputs, files = (
            [self._to_absolute_path(name) for name in entry[kind]] for kind in ("inputs", "outputs")
        )
        cached_result = entry["outcome"]
        return TaskResult.from_task(
            task,
            "up to date",
            cached_result["summary"],
            seconds=cached_result["seconds"],
            device=cached_result.get("device", ""),
            files=files,
            inputs=inputs,
            warnings=cached_result["warnings"],
            previews=cached_result["pictures"],
            findings=cached_result["findings"],
            details=cached_result["details"],
        )

    def list_outputs(self, task: Task) -> list[Path]:
        """Return the files that `task` wrote when it last succeeded."""
        entry = self._read_entry(task)
        return [Path(self._to_absolute_path(name)) for name in entry["outputs"]] if entry else []

    def store_result(self, task: Task, result: TaskResult, started_ns: int) -> None:
        inputs = {self._to_relative_path(name): self._compute_signature(Path(name)) for name in result.inputs}
        for signature in filter(None, inputs.values()):
            if started_ns < signature["modified"] <= time.time_ns():
                # Modified during the task, which may have read either version.
                signature["modified"], signature["sha256"] = 0, ""
        entry = {
            "version": VERSION,
            "options": self._serialize_options(task),
            "inputs": inputs,
            "outputs": {
                self._to_relative_path(name): self._compute_signature(Path(name)) for name in result.files
            },
            "outcome": {
                "summary": result.summary,
                "seconds": result.seconds,
                "device": result.device,
                "warnings": result.warnings,
                "pictures": result.previews,
                "findings": result.findings,
                "details": result.details,
            },
        }
        with write_atomically(self._get_entry_path(task)) as file:
            write_json(entry, file, indent=None)

    def _read_entry(self, task: Task) -> dict[str, Any] | None:
        try:
            return json.loads(self._get_entry_path(task).read_bytes())
        except (OSError, ValueError):
            return None

    def _get_entry_path(self, task: Task) -> Path:
        options = self._serialize_options(task)
        # Only strings, integers and None, so the text depends on no class.
        identity = repr(
            [
                task.command,
                *(options.get(key) for key in ("scene", "out", "save", "json", "report", "picture")),
                *([task.repeat_index] if task.repeat_index else []),
            ]
        )
        return self._cache_directory / f"{hashlib.sha256(identity.encode()).hexdigest()[:24]}.json"

    def _serialize_options(self, task: Task) -> dict[str, Any]:
        # The device changes only the noise of a result.
        options = {key: value for key, value in task.options.items() if key != "device"}
        return json.loads(json.dumps(options, default=self._serialize_option))

    def _serialize_option(self, value: object) -> object:
        if isinstance(value, Path):
            return self._to_relative_path(value)
        if isinstance(value, range):
            return {"start": value.start, "stop": value.stop, "step": value.step}
        raise TypeError(f"Cannot serialize an option of type {type(value).__name__}: {value!r}")

    def _to_relative_path(self, path: Path | str) -> str:
        # A path under another top-level directory does not move with the project.
        has_common_root = Path(path).parts[:2] == self._project_directory.parts[:2]
        return Path(os.path.relpath(path, self._project_directory) if has_common_root else path).as_posix()

    def _to_absolute_path(self, name: str) -> str:
        return os.path.normpath(self._project_directory / name)

    def _compute_signature(self, path: Path) -> _FileSignature | None:
        if not path.is_file():
            return None
        file_stat = path.stat()
        return {
            "size": file_stat.st_size,
            "modified": file_stat.st_mtime_ns,
            "sha256": hash_file_cached(path),
        }

    def _describe_change(self, path: Path, signature: _FileSignature | None) -> str | None:
        if not path.is_file():
            return "is missing" if signature else None
        if not signature:
            return "has appeared"
        file_stat = path.stat()
        if (file_stat.st_size, file_stat.st_mtime_ns) == (signature["size"], signature["modified"]):
            return None
        # A checkout or a copy changes the modification time but not the content.
        return None if hash_file_cached(path) == signature["sha256"] else "changed"
