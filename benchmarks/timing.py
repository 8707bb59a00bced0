"""Measure the wall and CPU time of a call, worker processes included."""

import contextlib
import time
from collections.abc import Callable
from typing import Generic, NamedTuple, TypeVar

import psutil

T = TypeVar("T")


class Timed(NamedTuple, Generic[T]):
    """A call's result and what it cost, in seconds."""

    result: T
    wall: float
    cpu: float


def timed(call: Callable[[], T]) -> Timed[T]:
    """Run ``call`` once and time it."""
    cpu, start = _cpu_seconds(), time.perf_counter()
    result = call()
    return Timed(result, time.perf_counter() - start, _cpu_seconds() - cpu)


def _cpu_seconds() -> float:
    # A process's counters include only its finished children, and pools keep theirs alive.
    this, seconds = psutil.Process(), 0.0
    for process in [this, *this.children(recursive=True)]:
        with contextlib.suppress(psutil.NoSuchProcess):
            used = process.cpu_times()
            seconds += used.user + used.system + used.children_user + used.children_system
    return seconds
