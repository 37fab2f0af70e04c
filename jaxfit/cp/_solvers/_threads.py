"""Running compiled functions side by side. XLA holds no Python lock as it compiles or runs."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import jax

T = TypeVar("T")

# Each thread holds a batch's work arrays, so their number is limited whatever the machine.
THREADS = min(os.cpu_count() or 1, 4)


def side_by_side(jobs: Sequence[Callable[[], T]], threads: int) -> list[T]:
    """Each job's result, in order."""
    if min(threads, len(jobs)) == 1:
        return [job() for job in jobs]
    config: Any = jax.config
    x64, device = config.jax_enable_x64, config.jax_default_device

    def run(job: Callable[[], T]) -> T:
        # A caller may have set these with a `with`, which holds for its own thread alone.
        with jax.enable_x64(x64), jax.default_device(device):
            return job()

    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(run, jobs))
