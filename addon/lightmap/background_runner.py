"""The bake that is running in a second Blender. There is at most one, and no other bake meanwhile."""

import time
from typing import Any, ClassVar

from ..jobs import Job, Result, format_remaining_time

BUSY_MESSAGE = "Wait for the running bake, or press Esc"


class BackgroundBake:
    """Advances a job of `bake_in_background` while the user works. The caller must call `close`."""

    current: ClassVar["BackgroundBake | None"] = None

    def __init__(self, job: Job[Any]) -> None:
        self.step = next(job)  # It copies the file as it is now.
        self.is_stop_requested = False
        self.result: Result | None = None
        self._job, self._start_time = job, time.monotonic()
        BackgroundBake.current = self

    @property
    def status(self) -> str:
        remaining = format_remaining_time(time.monotonic() - self._start_time, self.step.done)
        return f"{self.step.label}  {remaining if self.step.done < 1 else ''}".strip()

    def stop(self) -> None:
        self.is_stop_requested = True

    def advance_job(self) -> bool:
        """Return False once the job has finished or was stopped."""
        if self.is_stop_requested:
            return False
        try:
            self.step = next(self._job)
        except StopIteration as stop_iteration:
            self.result = stop_iteration.value
            return False
        return True

    def close(self) -> None:
        BackgroundBake.current, self.is_stop_requested = None, True
        self._job.close()
