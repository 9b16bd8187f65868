"""Run tasks on the workers of a Dask scheduler."""

import os
import pickle
import threading
import time
from collections.abc import Callable, Generator, Sequence
from dataclasses import asdict
from queue import Empty, SimpleQueue
from typing import Any

from ..errors import CubelightError
from .cache import VERSION
from .task import Task, TaskResult
from .worker import Worker

WORKER_TIMEOUT_VARIABLE = "CUBELIGHT_WORKER_TIMEOUT"
_DEFAULT_WORKER_TIMEOUT_SECONDS = 20
_CONNECT_TIMEOUT_SECONDS = 10
_POLL_SECONDS = 0.2


def run_on_dask(tasks: Sequence[Task], address: str) -> Generator[tuple[int, TaskResult], None, None]:
    """Yield each task's index and result, in order of completion. Closing the generator cancels the rest.

    The scheduler reassigns the task of a worker that is lost.
    """
    try:
        import distributed
    except ImportError as error:
        raise CubelightError(
            "--scheduler needs Dask: install Cubelight with pip and its [dask] extra"
        ) from error
    timeout = _get_worker_timeout()
    try:
        client = distributed.Client(address, timeout=_CONNECT_TIMEOUT_SECONDS)
    except (OSError, ValueError) as error:
        raise CubelightError(f"Cannot connect to the Dask scheduler at {address}") from error
    with client:
        entry_point = _create_entry_point(VERSION, __name__)
        futures = [client.submit(entry_point, pickle.dumps(vars(task)), pure=False) for task in tasks]
        indices = {future: index for index, future in enumerate(futures)}
        completed_futures: SimpleQueue[distributed.Future] = SimpleQueue()
        for future in futures:
            future.add_done_callback(completed_futures.put)
        for _ in futures:
            future = _wait_for_future(completed_futures, client.nthreads, address, timeout)
            try:
                response = future.result()
            except Exception as error:
                response = asdict(
                    TaskResult.from_task(
                        tasks[indices[future]], "failed", f"Dask could not run the task: {error!r}"
                    )
                )
            if isinstance(response, str):
                raise CubelightError(response)
            yield indices[future], TaskResult(**response)


def run_pickled_task(pickled_task: bytes) -> dict[str, Any]:
    """On a Dask worker: run a task, and stop its Blender process if the client cancels or disconnects."""
    from distributed import get_worker

    dask_worker, is_finished = get_worker(), threading.Event()
    # Dask cannot interrupt a running task. It only marks it as canceled.
    task_state = dask_worker.state.tasks[dask_worker.get_current_task()]

    def monitor_cancellation() -> None:
        while not is_finished.wait(_POLL_SECONDS):
            if task_state.state == "cancelled":
                worker.request_exit()

    with Worker() as worker:
        threading.Thread(target=monitor_cancellation, daemon=True).start()
        try:
            return asdict(worker.run_task(Task(**pickle.loads(pickled_task)), lambda label, progress: None))
        finally:
            is_finished.set()


def _create_entry_point(client_version: str, module_name: str) -> Callable[[bytes], dict[str, Any] | str]:
    """Return a function that returns a task's result, or an error message if the worker's version differs.

    Dask pickles a nested function by value. This one uses no module global, so it also runs on a worker
    that has another version of Cubelight, or none.
    """

    def run_cubelight_task(pickled_task: bytes) -> dict[str, Any] | str:
        import tomllib
        from importlib import import_module, resources

        from distributed import get_worker

        try:
            manifest = resources.files(module_name.partition(".")[0]) / "blender_manifest.toml"
            version = tomllib.loads(manifest.read_text(encoding="utf-8"))["version"]
        except (ImportError, FileNotFoundError):
            version = None
        if version == client_version:
            return import_module(module_name).run_pickled_task(pickled_task)
        installed = f"Cubelight {version}" if version else "no Cubelight"
        return f"The Dask worker {get_worker().address} has {installed}: install {client_version} there"

    return run_cubelight_task


def _wait_for_future(
    completed_futures: SimpleQueue[Any], get_workers: Callable[[], object], address: str, timeout: float
) -> Any:
    """Return the next item of `finished`. Raise if the scheduler has no worker for `timeout` seconds."""
    deadline = time.monotonic() + timeout
    while True:
        try:
            return completed_futures.get(timeout=min(1, timeout))
        except Empty:
            pass
        try:
            has_workers = bool(get_workers())
        except OSError as error:
            raise CubelightError(f"Lost the connection to the Dask scheduler at {address}") from error
        if has_workers:
            deadline = time.monotonic() + timeout
        elif time.monotonic() >= deadline:
            raise CubelightError(
                f"The Dask scheduler at {address} has had no workers for {timeout:g} s: start one with "
                f"`dask worker {address}`, or set {WORKER_TIMEOUT_VARIABLE} to wait longer"
            )


def _get_worker_timeout() -> float:
    text = os.environ.get(WORKER_TIMEOUT_VARIABLE, str(_DEFAULT_WORKER_TIMEOUT_SECONDS))
    if not (text.isdecimal() and int(text) > 0):
        raise CubelightError(f"{WORKER_TIMEOUT_VARIABLE} must be a positive number of seconds, got {text!r}")
    return int(text)
