"""Threads for kernels that release the GIL, within the caller's parallel settings."""

import functools
import os
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, TypeVar

import joblib
from threadpoolctl import ThreadpoolController
from tqdm import tqdm

Task = TypeVar("Task")
Result = TypeVar("Result")

_LOCK = threading.Lock()
_LIMITS: list[Any] = []


def count_workers(n_jobs: int | None = None) -> int:
    """Threads to use: `n_jobs`, else joblib's setting, else all cores unless we are a worker already."""
    backend, configured = joblib.parallel.get_active_backend()
    if n_jobs is None and backend.nesting_level:
        return 1
    n_jobs = configured if n_jobs is None else n_jobs
    if n_jobs is None:
        limit = os.environ.get("OMP_NUM_THREADS", "")  # set by process pools and cluster workers
        return min(_cores(), int(limit)) if limit.isdigit() and int(limit) else _cores()
    return n_jobs if n_jobs > 0 else max(_cores() + 1 + n_jobs, 1)


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Keep BLAS from oversubscribing our threads, and its rounding from depending on the cores.

    The limit belongs to the process, so it lasts until the last thread that asked for it is done.
    """
    with _LOCK:
        _LIMITS.append(None if _LIMITS else _controller().limit(limits=1, user_api="blas"))
        if _LIMITS[-1] is not None:
            _let_go()
    try:
        yield
    finally:
        with _LOCK:
            if (limit := _LIMITS.pop()) is not None:
                limit.restore_original_limits()
                _let_go()


def _let_go() -> None:
    """threadpoolctl lets no other thread set OpenBLAS's limit, until this one has left a ``with`` block."""
    with _controller().limit(limits=None):
        pass


def progress(results: Iterable[Result], count: int, label: str) -> list[Result]:
    """Collect `results`. If that takes over a second, show a progress bar on a terminal."""
    return list(tqdm(results, desc=label, total=count, delay=1, leave=False, disable=None))


def run_tasks(
    work: Callable[[Task], Result], tasks: Sequence[Task], workers: int, label: str
) -> list[Result]:
    """``[work(task) for task in tasks]`` on threads."""
    pool = ThreadPoolExecutor(workers)
    try:
        with one_blas_thread():
            results = (pool.map if min(workers, len(tasks)) > 1 else map)(work, tasks)
            return progress(results, len(tasks), label)
    finally:
        pool.shutdown(cancel_futures=True)


@contextmanager
def in_background(work: Callable[[], Result], workers: int) -> Iterator[Callable[[], Result]]:
    """A function that waits for the result of `work`, which has a thread of its own if `workers` allow."""

    def run() -> Result:
        with one_blas_thread():
            return work()

    with ThreadPoolExecutor(1) as pool:
        yield pool.submit(run).result if workers > 1 else functools.cache(run)


@functools.cache
def _cores() -> int:
    return int(joblib.cpu_count())


@functools.cache
def _controller() -> ThreadpoolController:
    return ThreadpoolController()
