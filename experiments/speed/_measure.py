"""Clocks, memory, and a fresh process for each measurement."""

import math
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
    """`quick` shrinks everything. `data` holds the public files. `cap` limits a peer's seconds.

    `release` is a checkout of an earlier jaxfit, to be timed on the same fits. `gemelli` is
    the Python of an environment that has that package.
    """

    quick: bool
    data: Path | None
    cap: float
    release: Path | None = None
    gemelli: str | None = None


def alone(job: Callable[..., Any], *arguments: Any, checkout: Path | None = None) -> Any:
    """Run a job in its own process, so that its compile time, threads and memory are its own."""
    with new_process(checkout) as pool:
        return pool.submit(job, *arguments).result()


def with_release(job: Callable[[], Row], settings: Settings) -> Row:
    """A job's row, `beside` that of the release if there is one."""
    ours = alone(job)
    return beside(ours, alone(job, checkout=settings.release)) if settings.release else ours


def beside(ours: Row, theirs: Row) -> Row:
    """With how many times as long the release took."""
    times = [key for key in ours if key.endswith(" s")]
    ratios = {f"speed-up, {key[:-2]}": theirs[key] / ours[key] for key in times}
    return ours | {f"release's {key}": theirs[key] for key in theirs if key != "case"} | ratios


def new_process(checkout: Path | None = None) -> ProcessPoolExecutor:
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), _configure, (checkout,))


def _configure(checkout: Path | None) -> None:
    if checkout is not None:  # The job is unpickled after this, and so imports that jaxfit.
        sys.path.insert(0, str(checkout))
    jax.config.update("jax_enable_x64", True)
    jax.config.update("jax_enable_compilation_cache", False)


class Stage(NamedTuple):
    """One stage of a compilation, and when it began and ended by `time.time`."""

    name: str
    began: float
    ended: float


def compile_log() -> list[Stage]:
    """A list that grows by each stage of compilation that JAX reports."""
    log: list[Stage] = []

    def note(event: str, start_time: float, end_time: float, **_: Any) -> None:
        log.append(Stage(event.rpartition("/")[2], start_time, end_time))

    jax.monitoring.register_event_time_span_listener(note)
    return log


def compilations(log: list[Stage]) -> int:
    return sum(stage.name == "backend_compile_duration" for stage in log)


def compile_seconds(log: list[Stage]) -> float:
    """The time during which any stage ran. One function's tracing can hold another's."""
    total, reached = 0.0, -math.inf
    for _, began, ended in sorted(log, key=lambda stage: stage.began):
        total += max(0, ended - max(began, reached))
        reached = max(reached, ended)
    return total


def seconds(call: Callable[[], Any]) -> float:
    start = time.perf_counter()
    jax.block_until_ready(call())
    return time.perf_counter() - start


def typical_seconds(call: Callable[[], Any], repeats: int = 5) -> float:
    return statistics.median(seconds(call) for _ in range(repeats))


def starts_to(
    run: Callable[[int, int], list[float]], starts: int, target: float, cap: float
) -> Row:
    """A peer's time on all its starts, each until it reaches the `target` error or stalls.

    `run` takes a seed and the most sweeps, and gives the error after each. It cannot be watched,
    so it is charged only for its part before the target.
    """
    trial = 10
    each = min(seconds(lambda: run(0, trial)) for _ in range(2)) / trial
    spent, lowest, first = 0.0, math.inf, None
    for seed in range(starts):
        if spent < cap:
            began = time.perf_counter()
            errors = np.array(run(seed, math.ceil((cap - spent) / each) + 1))
            arrived = np.flatnonzero(errors <= target)
            share = (arrived[0] + 1) / len(errors) if len(arrived) else 1
            spent, lowest = spent + share * (time.perf_counter() - began), min(lowest, errors.min())
            first = first or (spent if len(arrived) else None)
    return {
        "peer s": min(cap, spent),
        "capped": bool(spent > cap or first is None),
        "peer's first arrival s": first,
        "peer error": float(lowest),
    }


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
