"""Observe and terminate the processes that a test has started."""

import os
import signal
import time
from contextlib import suppress
from pathlib import Path

import pytest

needs_procfs = pytest.mark.skipif(not Path("/proc/self/task").exists(), reason="reads processes from /proc")


def wait_until(predicate, timeout=120):
    """Return the first true result of `predicate`."""
    deadline = time.monotonic() + timeout
    while not (result := predicate()):
        assert time.monotonic() < deadline, f"{predicate} was false for {timeout} s"
        time.sleep(0.02)
    return result


def find_child_pids(pid):
    child_pids = []
    for file in Path(f"/proc/{pid}/task").glob("*/children"):
        with suppress(FileNotFoundError, ProcessLookupError):  # The thread has ended.
            child_pids += map(int, file.read_text().split())
    return child_pids


def is_running(pid):
    with suppress(FileNotFoundError, ProcessLookupError):
        return "(zombie)" not in Path(f"/proc/{pid}/status").read_text()
    return False


def kill_process_group(process):
    with suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()
