"""Running compiled functions side by side. XLA holds no Python lock as it compiles or runs."""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from functools import cache
from typing import Any, TypeVar

import jax
from threadpoolctl import ThreadpoolController

T = TypeVar("T")

# Each thread holds a batch's work arrays, so their number is limited whatever the machine.
THREADS = min(os.cpu_count() or 1, 4)

_this_thread = threading.local()


def spare_threads() -> int:
    """How many jobs are worth running at once. Within a job, the other cores have their own."""
    return 1 if getattr(_this_thread, "has_job", False) else THREADS


def side_by_side(jobs: Sequence[Callable[[], T]], threads: int) -> list[T]:
    """Each job's result, in order."""
    return list(as_they_end(jobs, threads))


def as_they_end(jobs: Sequence[Callable[[], T]], threads: int) -> Iterator[T]:
    """The same, one at a time, so that a progress bar can move and a caller can stop early."""
    if min(threads, len(jobs)) <= 1:
        yield from (job() for job in jobs)
        return
    config: Any = jax.config
    x64, device = config.jax_enable_x64, config.jax_default_device

    def run(job: Callable[[], T]) -> T:
        _this_thread.has_job = True
        # A caller may have set these with a `with`, which holds for its own thread alone.
        with jax.enable_x64(x64), jax.default_device(device):
            return job()

    # Jobs that each set this limit would otherwise restore each other's.
    with one_blas_thread():
        pool, interrupted = ThreadPoolExecutor(threads), False
        try:
            yield from pool.map(run, jobs)
        except KeyboardInterrupt:  # A compilation cannot be stopped, and Ctrl-C must not wait.
            interrupted = True
            raise
        finally:
            pool.shutdown(wait=not interrupted, cancel_futures=True)


def one_blas_thread() -> AbstractContextManager:
    """The matrices are small, and BLAS threads that spin between calls would starve XLA's."""
    return _thread_pools().limit(limits=1, user_api="blas")


@cache
def _thread_pools() -> ThreadpoolController:
    return ThreadpoolController()
