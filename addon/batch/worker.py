"""Run tasks in a Blender subprocess, so that a crash fails one task and Ctrl-C stops a render at once."""

import json
import pickle
from collections.abc import Callable
from typing import Self

from ..blender.process import BlenderProcess
from ..core.transaction import remove_staging_directories, report_write_errors
from .task import Task, TaskResult, get_output_directories

#: The prefix that distinguishes a message from Blender's log output.
MESSAGE_PREFIX = "\x1ecubelight "
_TASK_FILE = "task.pickle"
RESULT_FILE = "outcome.json"
# Blender leaks memory with every file that it opens.
_MAX_TASKS_PER_PROCESS = 20

ProgressCallback = Callable[[str, float], None]


class Worker:
    def __init__(self, on_log_line: Callable[[str], None] | None = None) -> None:
        self._on_log_line = on_log_line
        self._process: BlenderProcess | None = None
        self._task_count = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._stop_process()

    def run_task(self, task: Task, on_progress: ProgressCallback) -> TaskResult:
        if not self._process:
            self._process, self._task_count = BlenderProcess("addon.batch.worker_main"), 0
        process = self._process
        last_log_line = ""
        try:
            with report_write_errors(process.directory):
                (process.directory / _TASK_FILE).write_bytes(pickle.dumps(vars(task)))
            process.send(_TASK_FILE)
            for line in process.output:
                log_line, is_message, message = line.rstrip("\n").partition(MESSAGE_PREFIX)
                if log_line.strip():
                    last_log_line = log_line.strip()
                    if self._on_log_line:
                        self._on_log_line(log_line)
                if is_message and not message:
                    return self._read_result(process)
                if is_message:
                    on_progress(*json.loads(message))
        except BaseException:
            self._abort_task(task, process)
            raise
        summary = f"{process.format_crash_message()} {last_log_line}".strip()
        self._abort_task(task, process)
        return TaskResult.from_task(task, "failed", summary[:300])

    def request_exit(self) -> None:
        """Make the running `run_task` return a failed result without writing any file. Thread-safe."""
        if process := self._process:
            process.request_exit()

    def _read_result(self, process: BlenderProcess) -> TaskResult:
        result = TaskResult(**json.loads((process.directory / RESULT_FILE).read_bytes()))
        self._task_count += 1
        if result.status == "failed" or self._task_count >= _MAX_TASKS_PER_PROCESS:
            self._stop_process()
        return result

    def _stop_process(self) -> None:
        if process := self._process:
            self._process = None
            process.stop()

    def _abort_task(self, task: Task, process: BlenderProcess) -> None:
        try:
            self._stop_process()
        finally:
            remove_staging_directories(process.pid, get_output_directories(task))
