"""Run tasks in sequence on this machine."""

from collections.abc import Callable, Generator, Sequence
from functools import partial

from .task import Task, TaskResult
from .worker import Worker

#: (task index, result) pairs, in order of completion.
TaskResultStream = Generator[tuple[int, TaskResult], None, None]


def run_locally(
    tasks: Sequence[Task],
    on_progress: Callable[[int, str, float], None],
    on_log_line: Callable[[str], None] | None,
) -> TaskResultStream:
    with Worker(on_log_line) as worker:
        for index, task in enumerate(tasks):
            yield index, worker.run_task(task, partial(on_progress, index))
