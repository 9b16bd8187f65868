"""Run NumPy work on all cores. The functions must not call `bpy`."""

import operator
import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")

#: Each thread holds its own temporary arrays, and more threads only wait for memory.
_MAX_WORKERS = 4


def map_in_threads(function: Callable[[T], R], items: Iterable[T]) -> list[R]:
    with ThreadPoolExecutor(min(os.cpu_count() or 1, _MAX_WORKERS)) as pool:
        return list(pool.map(function, items))


def call_in_threads(*functions: Callable[[], R]) -> list[R]:
    return map_in_threads(operator.call, functions)
