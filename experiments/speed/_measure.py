"""Clocks, memory, and a fresh process for each measurement."""

import multiprocessing
import resource
import statistics
import sys
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np

Row = dict[str, Any]


class Settings(NamedTuple):
    """`quick` shrinks everything. `data` holds the public files. `cap` limits a peer's seconds."""

    quick: bool
    data: Path | None
    cap: float


def alone(job: Callable[..., Any], *arguments: Any) -> Any:
    """Run a job in its own process, so that its compile time, threads and memory are its own."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), _configure) as pool:
        return pool.submit(job, *arguments).result()


def _configure() -> None:
    jax.config.update("jax_enable_x64", True)
    jax.config.update("jax_enable_compilation_cache", False)


def seconds(call: Callable[[], Any]) -> float:
    start = time.perf_counter()
    jax.block_until_ready(call())
    return time.perf_counter() - start


def typical_seconds(call: Callable[[], Any], repeats: int = 5) -> float:
    return statistics.median(seconds(call) for _ in range(repeats))


def peak_megabytes() -> float:
    """This process's peak. Linux's `getrusage` would include the parent's."""
    if sys.platform != "linux":
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    status = Path("/proc/self/status").read_text()
    return int(status.split("VmHWM:")[1].split()[0]) * 1024 / 1e6


def draw_starts(shape: Sequence[int], rank: int, count: int) -> list[np.ndarray]:
    """The starts that every solver gets: uniform on (0, 1), as the peers draw their own."""
    rng = np.random.default_rng(0)
    return [rng.random((count, n, rank)) for n in shape]


def each_start(starts: Sequence[np.ndarray]) -> list[list[np.ndarray]]:
    """The factors of each start in a batch, since a peer takes one start at a time."""
    return [list(factors) for factors in zip(*starts, strict=True)]
