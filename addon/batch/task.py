"""A task (one command on one scene) and its result. Both are serializable, for use by worker processes."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from ..jobs import Result

#: "refused": the input is invalid. "failed": Blender crashed, or Cubelight raised an unexpected exception.
TaskStatus = Literal["done", "up to date", "refused", "failed"]


@dataclass(frozen=True)
class Task:
    command: str
    #: The scene's name, unique within its job.
    name: str
    #: The parsed options, with absolute paths, and the scene's file as `scene`.
    options: dict[str, Any]
    #: "package.module:function" below the add-on's root. It takes the task and returns a `Job[SceneResult]`.
    entry_point: str
    #: Other tasks' inputs, which this one must not replace.
    protected_paths: tuple[Path, ...] = ()
    #: The number of previous tasks in the project with this command and scene and no outputs.
    repeat_index: int = 0

    @property
    def title(self) -> str:
        return f"{self.command} {self.name}"


@dataclass
class SceneResult(Result):
    #: (caption, data URI)
    previews: list[tuple[str, str]] = field(default_factory=list)
    #: Each has a code, severity, object and message.
    findings: list[dict[str, Any]] = field(default_factory=list)
    #: JSON-serializable data for `SceneCommand.write_reports`.
    details: dict[str, Any] = field(default_factory=dict)
    #: The files that the scene reads, itself included.
    inputs: set[Path] = field(default_factory=set)


@dataclass
class TaskResult:
    command: str
    name: str
    scene: str
    status: TaskStatus
    summary: str
    #: Why the build cache did not satisfy the task. Empty outside a project.
    reason: str = ""
    seconds: float = 0.0
    #: Empty if Cycles rendered nothing.
    device: str = ""
    files: list[str] = field(default_factory=list)
    #: The files that the scene reads, itself included.
    inputs: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    previews: list[tuple[str, str]] = field(default_factory=list)
    findings: list[dict[str, Any]] = field(default_factory=list)
    details: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def from_task(cls, task: Task, status: TaskStatus, summary: str, **fields: Any) -> "TaskResult":
        return cls(task.command, task.name, str(task.options["scene"]), status, summary, **fields)

    def to_json(self) -> dict[str, object]:
        """Return a job of the `--result` file."""
        return {
            "command": self.command,
            "name": self.name,
            "scene": self.scene,
            "status": self.status if self.succeeded else "failed",
            "summary": self.summary,
            "reason": self.reason,
            "seconds": self.seconds,
            "device": self.device or None,
            "files": self.files,
            "inputs": self.inputs,
            "warnings": self.warnings,
            "findings": self.findings,
        }

    @property
    def succeeded(self) -> bool:
        return self.status in ("done", "up to date")

    @property
    def has_errors(self) -> bool:
        """Findings are errors only for `check` and `status`: the other commands fix or tolerate them."""
        has_error_finding = self.command in ("check", "status") and any(
            finding["severity"] == "error" for finding in self.findings
        )
        return has_error_finding or not self.succeeded


def get_output_directories(task: Task) -> set[Path]:
    """Return the directories in which `task` may have created staging directories."""
    paths = [value for key, value in task.options.items() if isinstance(value, Path) and key != "scene"]
    paths += [path for _, path in task.options.get("also") or ()]
    return {directory for path in paths for directory in (path, path.parent)}
