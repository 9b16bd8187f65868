"""Start and stop a child Blender that runs this copy of Cubelight. This module does not import bpy."""

import os
import subprocess
import sys
import tempfile
import threading
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import IO

from ..core.signals import defer_termination_signals
from ..errors import CubelightError

#: The child exits at once unless it is committing files, which can include saving a large .blend file.
_STOP_TIMEOUT_SECONDS = 120
_DISABLED_DRIVERS_VARIABLE = "VK_LOADER_DRIVERS_DISABLE"
#: Matches the manifest of lavapipe, Mesa's software Vulkan driver, and of no other driver.
_LAVAPIPE_PATTERN = "lvp_icd*"


class BlenderProcess:
    """A child that calls `run_worker_loop(directory, requests)` of `module_name`, such as "addon.x.y".

    `directory` is the child's temporary directory, and `requests` yields the lines passed to `send`. The
    child exits when its standard input closes, so it cannot outlive this process, however that ends.
    """

    def __init__(self, module_name: str, *, log_name: str | None = None) -> None:
        """The child's output goes to the file `log_name` in `directory` or, by default, to `output`."""
        try:
            self._temp_directory = tempfile.TemporaryDirectory(
                prefix="cubelight-", ignore_cleanup_errors=True
            )
            self.directory = Path(self._temp_directory.name)
            log = (self.directory / log_name).open("wb") if log_name else None
            self._process = subprocess.Popen(
                _build_command(module_name, str(self.directory)),
                stdin=subprocess.PIPE,
                stdout=log or subprocess.PIPE,
                stderr=subprocess.STDOUT,
                env=create_child_environment(os.environ)
                | dict.fromkeys(("TMPDIR", "TEMP", "TMP"), str(self.directory)),
                encoding="utf-8",
                errors="replace",
            )
        except OSError as error:
            raise CubelightError(f"Cannot start a Blender process: {error}") from error
        if log:
            log.close()
        self.pid = self._process.pid
        self._input_lock = threading.RLock()

    @property
    def output(self) -> IO[str]:
        assert self._process.stdout, "the output is in a log file"
        return self._process.stdout

    def send(self, request: str) -> None:
        """Write `request` as one line to the child. Do nothing if the child has exited."""
        with self._input_lock, suppress(OSError, ValueError):
            print(request, file=self._process.stdin, flush=True)

    def poll(self) -> int | None:
        """Return the exit status, or None while the child runs."""
        return self._process.poll()

    def request_exit(self) -> None:
        """Ask the child to discard its staged files and exit. May be called from any thread."""
        assert self._process.stdin
        with self._input_lock, suppress(OSError):
            self._process.stdin.close()

    def stop(self, timeout: float = _STOP_TIMEOUT_SECONDS) -> None:
        """Request the exit, kill the child after `timeout` seconds, and remove `directory`."""
        with defer_termination_signals():
            self.request_exit()
            kill_timer = threading.Timer(timeout, self._process.kill)
            kill_timer.start()
            with self._process:
                if self._process.stdout and not self._process.stdout.closed:
                    self._process.stdout.read()  # A full pipe would block the child's commit.
            kill_timer.cancel()
            self._temp_directory.cleanup()

    def format_crash_message(self) -> str:
        status = self._process.wait()
        return f"Blender crashed ({f'signal {-status}' if status < 0 else f'exit status {status}'})."


def create_child_environment(environment: Mapping[str, str]) -> dict[str, str]:
    child_environment = {**environment, **get_gpu_variables(environment), "PYTHONUTF8": "1"}
    if is_bundled_ocio_config(child_environment.get("OCIO", "")):
        del child_environment["OCIO"]
    return child_environment


def get_gpu_variables(environment: Mapping[str, str]) -> dict[str, str]:
    """Return the variables that hide lavapipe, on which EEVEE's ray tracing crashes Blender 5.3.

    Blender then uses the Vulkan driver of a real GPU, or else OpenGL.
    """
    patterns = [*environment.get(_DISABLED_DRIVERS_VARIABLE, "").split(","), _LAVAPIPE_PATTERN]
    return {_DISABLED_DRIVERS_VARIABLE: ",".join(dict.fromkeys(filter(None, patterns)))}


def is_bundled_ocio_config(path: str) -> bool:
    """Return whether `path` is the config that this Blender or a bpy wheel exports as OCIO on startup.

    A child finds its own config without the variable, and cannot read that of a newer Blender.
    """
    config = Path(path)
    if config.match("bpy/*/datafiles/colormanagement/config.ocio"):
        return True
    bpy = sys.modules.get("bpy")
    directory = bpy and bpy.utils.system_resource("DATAFILES", path="colormanagement")
    return bool(directory) and config == Path(str(directory), "config.ocio")


def _build_command(*arguments: str) -> list[str]:
    script = str(Path(__file__).with_name("process_main.py"))
    bpy = sys.modules.get("bpy")
    if not (bpy and bpy.app.binary_path):
        return [sys.executable, "-P", script, *arguments]
    # The user's preferences are loaded, because they select the GPU.
    preferences = ["--factory-startup"] if bpy.app.factory_startup else []
    options = ["--background", "--disable-autoexec", "--python-exit-code", "1"]
    return [bpy.app.binary_path, *preferences, *options, "--python", script, "--", *arguments]
