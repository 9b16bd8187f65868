"""Print a command's progress, results and warnings, and suppress Blender's log output."""

import ctypes
import os
import shutil
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout
from pathlib import Path
from typing import Literal, TextIO, TypeVar

from .. import jobs

T = TypeVar("T")
_BAR_WIDTH = 24


class Console:
    def __init__(self, stdout: TextIO, stderr: TextIO) -> None:
        self._stdout, self._stderr = stdout, stderr
        self._label = ""

    def is_interactive(self) -> bool:
        """Return whether this is the foreground process of a user's terminal, with no stream redirected."""
        if os.environ.get("CI") or not (os.isatty(0) and self._stdout.isatty() and self._stderr.isatty()):
            return False
        try:
            return sys.platform == "win32" or os.tcgetpgrp(0) == os.getpgrp()
        except OSError:  # It is not the controlling terminal, so Ctrl-C would not arrive.
            return False

    def print_info(self, text: str) -> None:
        self._clear_bar()
        print(text, file=self._stdout, flush=True)

    def print_warning(self, text: str, kind: Literal["warning", "error", "stopped"] = "warning") -> None:
        self._clear_bar()
        print(f"{kind}: {text}", file=self._stderr, flush=True)

    def print_result(self, result: jobs.Result) -> None:
        for warning in result.warnings:
            self.print_warning(warning)
        self.print_info(result.summary)

    def run_job(self, job: jobs.Job[T]) -> T:
        start_time = time.monotonic()
        return jobs.run(
            job, lambda step: self.show_progress(step.label, step.done, time.monotonic() - start_time)
        )

    def show_progress(self, label: str, progress: float, elapsed_seconds: float) -> None:
        """Draw a progress bar on a terminal; otherwise write one line for each new `label`."""
        if self._stderr.isatty():
            bar = "#" * round(progress * _BAR_WIDTH)
            remaining = jobs.format_remaining_time(elapsed_seconds, progress)
            line = f"[{bar:-<{_BAR_WIDTH}}] {progress:4.0%} {label}  {remaining}"
            self._stderr.write("\r\033[K" + line[: shutil.get_terminal_size().columns - 1])
        elif label != self._label:
            self._stderr.write(f"{progress:4.0%} {label}\n")
        self._stderr.flush()
        self._label = label

    def _clear_bar(self) -> None:
        if self._label and self._stderr.isatty():
            self._stderr.write("\r\033[K")
            self._stderr.flush()


@contextmanager
def open_console(*, verbose: bool) -> Iterator[Console]:
    """Unless `verbose` is set, discard all other output, including that of Blender's C code."""
    if verbose:
        yield Console(sys.stdout, sys.stderr)
        return
    with ExitStack() as stack:
        null_stream = stack.enter_context(Path(os.devnull).open("w", encoding="utf-8"))
        _flush_streams()
        streams = []
        for descriptor in (1, 2):
            original_stream = stack.enter_context(
                os.fdopen(os.dup(descriptor), "w", errors="backslashreplace")
            )
            os.dup2(null_stream.fileno(), descriptor)
            stack.callback(os.dup2, original_stream.fileno(), descriptor)
            streams.append(original_stream)
        stack.callback(_flush_streams)
        stack.enter_context(redirect_stdout(null_stream))
        stack.enter_context(redirect_stderr(null_stream))
        yield Console(*streams)


def _flush_streams() -> None:
    sys.stdout.flush()
    sys.stderr.flush()
    ctypes.CDLL("ucrtbase" if os.name == "nt" else None).fflush(None)
