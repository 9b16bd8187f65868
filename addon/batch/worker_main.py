"""The worker process's main loop: run each requested task, and send its progress and result."""

import json
import os
import pickle
import time
import traceback
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict
from importlib import import_module
from pathlib import Path

from .. import jobs
from ..core.serialization import format_json
from ..errors import CubelightError
from .task import SceneResult, Task, TaskResult
from .worker import MESSAGE_PREFIX, RESULT_FILE, ProgressCallback


def run_worker_loop(directory: Path, requests: Iterator[str]) -> None:
    """Each of `requests` is the name of a file in `directory` that contains a pickled task."""
    for file_name in requests:
        task = Task(**pickle.loads((directory / file_name).read_bytes()))
        task_result = run_task(task, lambda label, progress: _send_message(json.dumps([label, progress])))
        (directory / RESULT_FILE).write_text(format_json(asdict(task_result)), encoding="utf-8")
        _send_message("")


def run_task(task: Task, on_progress: ProgressCallback) -> TaskResult:
    start_time = time.perf_counter()
    try:
        module_name, _, function_name = task.entry_point.partition(":")
        job = getattr(import_module(f"...{module_name}", __package__), function_name)(task)
        result: SceneResult = jobs.run(job, lambda step: on_progress(step.label, step.done))
    except CubelightError as error:
        return TaskResult.from_task(task, "refused", str(error))
    except Exception as error:
        return TaskResult.from_task(
            task, "failed", f"Bug in Cubelight: {error!r}", warnings=[traceback.format_exc()]
        )
    return TaskResult.from_task(
        task,
        "done",
        result.summary,
        seconds=round(time.perf_counter() - start_time, 2),
        device=result.device,
        files=list(map(str, result.files)),
        inputs=sorted(map(str, result.inputs)),
        warnings=result.warnings,
        previews=result.previews,
        findings=result.findings,
        details=result.details,
    )


def _send_message(message: str) -> None:
    with suppress(OSError):  # The parent process has exited, and this one is about to.
        os.write(1, f"{MESSAGE_PREFIX}{message}\n".encode())
