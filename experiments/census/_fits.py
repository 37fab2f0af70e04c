"""The fits of a census, and the file that lets one resume."""

import json
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor, as_completed
from functools import lru_cache
from multiprocessing import get_context
from pathlib import Path
from typing import Any, NamedTuple

import jax

from jaxfit import cp, data

SEEDS = (0, 1)


class Case(NamedTuple):
    """`source` is what `data.read` takes, with any variable after a `#`."""

    source: str
    centred: bool
    rank: int
    seed: int


class Outcome(NamedTuple):
    """`error` is the limit's distance where there is no optimum.

    `cautions` are those that any term has, or None in a log that is older than they are.
    """

    verdict: str
    scope: str
    kind: str | None
    error: float
    reason: str
    seconds: float
    cautions: Sequence[str] | None = None


@lru_cache(maxsize=2)
def tensor(source: str, centred: bool) -> Any:
    """Centred across the first mode, which by custom holds the samples."""
    path, _, variable = source.partition("#")
    x = data.read(path, variable=variable or None)
    return data.preprocess(x, center=0).tensor if centred else x


def fit(case: Case) -> Outcome:
    jax.config.update("jax_enable_x64", True)
    x, began = tensor(case.source, case.centred), time.perf_counter()
    result = cp.fit(x, case.rank, seed=case.seed)
    kind, error = (None, result.error)
    if result.limit is not None:
        kind, error = result.limit.kind, result.limit.distance
    seconds = time.perf_counter() - began
    cautions = sorted({name for own in result.cautions or () for name in own})
    verdict = result.verdict.value
    return Outcome(verdict, result.scope, kind, error, result.reason, seconds, cautions)


def fit_all(cases: Sequence[Case], jobs: int) -> Iterator[tuple[Case, Outcome]]:
    """In the order in which they finish."""
    if jobs == 1:
        yield from ((case, fit(case)) for case in cases)
        return
    pool = ProcessPoolExecutor(jobs, get_context("spawn"))  # JAX's threads do not survive a fork.
    try:
        futures = {pool.submit(fit, case): case for case in cases}
        yield from ((futures[done], done.result()) for done in as_completed(futures))
    finally:
        pool.shutdown(cancel_futures=True)


def read_log(path: Path) -> dict[Case, Outcome]:
    """The fits that an earlier run finished."""
    lines = path.read_text().splitlines() if path.exists() else []
    rows = [json.loads(line) for line in lines]
    return {Case(**row["case"]): Outcome(**row["outcome"]) for row in rows}


def write_log(path: Path, outcomes: dict[Case, Outcome]) -> None:
    """A JSON object on each line. It is replaced whole, so an interruption loses nothing."""
    rows = ({"case": case._asdict(), "outcome": o._asdict()} for case, o in outcomes.items())
    draft = path.with_name(f"{path.name}.part")
    draft.write_text("".join(f"{json.dumps(row)}\n" for row in rows))
    draft.replace(path)
