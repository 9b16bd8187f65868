"""Rate-limited progress for loops over many fast items. The GUI adds a delay to every step."""

import time
from collections.abc import Callable, Sequence
from typing import TypeVar

from ..jobs import Job, Step

T = TypeVar("T")
R = TypeVar("R")


def map_with_progress(label: str, items: Sequence[T], function: Callable[[T], R]) -> Job[list[R]]:
    results, next_report_time = [], 0.0
    for index, item in enumerate(items):
        if time.monotonic() > next_report_time:
            yield Step(label, index / len(items))
            next_report_time = time.monotonic() + 0.15
        results.append(function(item))
    return results
