"""One ALS sweep of a large tensor, beside the peers and the machine's limits."""

from collections.abc import Iterator

import jax
import numpy as np

from experiments.speed import _peers
from experiments.speed._cases import PINES, synthetic
from experiments.speed._measure import (
    Row,
    Settings,
    alone,
    draw_starts,
    each_start,
    seconds,
    typical_seconds,
)
from jaxfit import cp

_SHAPES = ((100,) * 3, (300,) * 3, (50,) * 4)


def sweeps(settings: Settings) -> Iterator[Row]:
    for shape in ((30,) * 3,) if settings.quick else _SHAPES:
        yield _compare(" × ".join(map(str, shape)), synthetic(shape, 10), 10)
    if not settings.quick:
        yield _compare("indian-pines", PINES.load(None), 20)


def sweep_seconds(x: np.ndarray, rank: int, count: int) -> tuple[float, float]:
    """Per start and per sweep, without the set-up; and the first call, with its compilation."""
    x_there, models = jax.device_put((x, cp.Model(draw_starts(x.shape, rank, count))))
    more = int(np.clip(2e8 / (x.size * count), 4, 100))

    @jax.jit
    def run(x: jax.Array, models: cp.Model, steps: int) -> cp.Solution:
        return jax.vmap(lambda model: cp.solve(x, model, cp.ALS(), max_steps=steps))(models)

    cold = seconds(lambda: run(x_there, models, 1))
    short, long = (typical_seconds(lambda n=n: run(x_there, models, n), 3) for n in (1, 1 + more))
    return (long - short) / (more * count), cold


def _compare(name: str, x: np.ndarray, rank: int) -> Row:
    peer, theirs = alone(_fastest_peer, x, rank)
    (one, cold), (batched, _) = (alone(sweep_seconds, x, rank, count) for count in (1, 16))
    reading, multiplying = alone(_limits, x, rank)
    return {
        "case": f"{name}, rank {rank}",
        "peer": peer,
        "peer ms": 1e3 * theirs,
        "1 start ms": 1e3 * one,
        "16 starts ms": 1e3 * batched,
        "cold s": cold,
        "speed-up, 1": theirs / one,
        "speed-up, 16": theirs / batched,
        "memory limit ms": 1e3 * reading,
        "product limit ms": 1e3 * multiplying,
        "of limit, 1": max(reading, multiplying) / one,
        "of limit, 16": max(reading / 16, multiplying) / batched,
    }


def _fastest_peer(x: np.ndarray, rank: int) -> tuple[str, float]:
    start = each_start(draw_starts(x.shape, rank, 1))[0]
    plain = [peer._replace(method="") for peer in _peers.rivals(x, start)]
    times = {
        str(peer): float(
            np.median([_peers.sweep_seconds(peer.solver(x), start, 8) for _ in range(3)])
        )
        for peer in plain
    }
    return min(times.items(), key=lambda item: item[1])


def _limits(x: np.ndarray, rank: int) -> tuple[float, float]:
    """The least time for a sweep's two passes: to read the tensor, and to do their products."""
    flat, square = x.ravel(), np.ones((1500, 1500))
    read = min(seconds(lambda: flat @ flat) for _ in range(7))
    rate = len(square) ** 3 / min(seconds(lambda: square @ square) for _ in range(7))
    return 2 * read, 2 * x.size * rank / rate
