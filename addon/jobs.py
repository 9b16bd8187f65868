"""A long job is a generator of steps: `run` exhausts it, and a modal operator advances it on a timer.

A job is canceled by closing the generator, so its `with` blocks revert its temporary changes.
"""

import re
from collections.abc import Callable, Generator, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal, TypeAlias, TypeVar

from .errors import CubelightError

T = TypeVar("T")


@dataclass(frozen=True)
class BlenderTask:
    """A render or bake that the job's runner executes: blocking in `run`, in the background in a window."""

    kind: Literal["RENDER", "OBJECT_BAKE"]
    arguments: Mapping[str, object]
    #: Members for `Context.temp_override`.
    context: Mapping[str, object] = field(default_factory=dict)

    def invoke_operator(self, mode: Literal["EXEC_DEFAULT", "INVOKE_DEFAULT"]) -> set[str]:
        import bpy

        operator = bpy.ops.render.render if self.kind == "RENDER" else bpy.ops.object.bake
        try:
            with bpy.context.temp_override(**self.context):
                return operator(mode, **self.arguments)
        except RuntimeError as error:
            raise CubelightError(f"Blender failed: {get_blender_error_message(error)}") from error


@dataclass(frozen=True)
class Step:
    """The next operation and the completed fraction `done`. `task` is complete when the job resumes."""

    label: str
    done: float
    task: BlenderTask | None = None
    #: The fraction of the job that `task` takes, and the number of views that it renders.
    task_fraction: float = 0.0
    view_count: int = 1


#: A point at which a job that shows no progress can be suspended.
PAUSE = Step("", 0.0)


@dataclass
class Result:
    """The report for the user. Subclasses add the outputs of their feature."""

    summary: str
    files: list[Path] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    #: What Cycles rendered on, if the job ran through `render.devices.run_on_device`.
    device: str = field(default="", kw_only=True)


Job: TypeAlias = Generator[Step, None, T]


#: One for each active `run` that reports progress, the innermost last.
_label_listeners: list[Callable[[str], None]] = []


def report_blocking_work(label: str) -> None:
    """Show `label` as the progress of the running job, from code that cannot yield a `Step`."""
    if _label_listeners:
        _label_listeners[-1](label)


def run(job: Job[T], on_step: Callable[[Step], None] | None = None) -> T:
    """Run `job` to completion and return its result. `on_step` receives the progress."""
    done = 0.0
    with closing(job), ExitStack() as stack:
        if on_step:
            _label_listeners.append(lambda label: on_step(Step(label, done)))
            stack.callback(_label_listeners.pop)
        while True:
            try:
                step = next(job)
            except StopIteration as stop_iteration:
                return stop_iteration.value
            done = step.done
            if on_step:
                on_step(step)
            if step.task:
                with _report_sample_progress(step, on_step):
                    if "FINISHED" not in (status := step.task.invoke_operator("EXEC_DEFAULT")):
                        raise CubelightError(f"{step.task.kind} returned {status} during step {step.label!r}")


@contextmanager
def _report_sample_progress(step: Step, on_step: Callable[[Step], None] | None) -> Iterator[None]:
    """Report progress within a render, from the status lines such as 'Sample 3/16' of each view."""
    if not (on_step and step.task_fraction):
        yield
        return
    import bpy

    finished_view_count, previous_fraction = 0, 0.0

    def report_progress(status: str, *_: object) -> None:
        nonlocal finished_view_count, previous_fraction
        if match := re.search(r"(?:Sample|Rendering) (\d+) ?/ ?(\d+)", status):
            sample_fraction = int(match[1]) / int(match[2])
            finished_view_count += sample_fraction < previous_fraction
            previous_fraction = sample_fraction
            on_step(
                Step(
                    step.label,
                    step.done
                    + step.task_fraction * min((finished_view_count + sample_fraction) / step.view_count, 1),
                )
            )

    bpy.app.handlers.render_stats.append(report_progress)
    try:
        yield
    finally:
        bpy.app.handlers.render_stats.remove(report_progress)


def scale_progress(job: Job[T], start: float, end: float, label_prefix: str = "") -> Job[T]:
    """Run `job` with its progress mapped to the range `start` to `end` of an enclosing job."""
    with closing(job):
        while True:
            try:
                step = next(job)
            except StopIteration as stop_iteration:
                return stop_iteration.value
            span = end - start
            yield replace(
                step,
                label=label_prefix + step.label,
                done=start + step.done * span,
                task_fraction=step.task_fraction * span,
            )


def format_remaining_time(elapsed_seconds: float, progress: float) -> str:
    """Return an estimate such as '1:05 left', or '' while it is too early for a reliable one."""
    if progress < 0.05 or elapsed_seconds < 1:
        return ""
    minutes, seconds = divmod(round(elapsed_seconds * (1 - progress) / progress), 60)
    return f"{minutes}:{seconds:02} left"


def get_blender_error_message(error: RuntimeError) -> str:
    """Return the last line of an operator's `error`, which may contain a whole traceback."""
    lines = [line for line in str(error).splitlines() if line.strip() and not line.startswith("Location:")]
    return lines[-1].removeprefix("Error: ").strip() if lines else "no reason given"
