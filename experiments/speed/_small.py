"""Ten thousand penalised 2 × 2 × 2 fits, each run until it has settled."""

import itertools
from collections.abc import Iterator

import jax
import numpy as np

from experiments.speed import _peers
from experiments.speed._measure import Row, Settings, alone, seconds, typical_seconds
from jaxfit import cp

_MOST_SWEEPS = 40_000
_BURST = 250
_BATCH = 250  # A batch waits for its slowest fit, so the work is cut into several.


def small(settings: Settings) -> Iterator[Row]:
    """Tensors with no best fit, at the ridge that should hold their terms at size 3."""
    count, sample = (20, 1) if settings.quick else (10_000, 8)
    rng = np.random.default_rng(0)
    draws = (rng.standard_normal((2, 2, 2)) for _ in itertools.count())
    rank_three = (x / np.linalg.norm(x) for x in draws if cp.hyperdeterminant(x) < 0)
    xs = np.stack(list(itertools.islice(rank_three, count)))
    forms = map(cp.closed_form, xs)
    ridges = np.array([form.distance * (form.constant or 0) / 3 ** (8 / 3) for form in forms])
    starts = rng.standard_normal((count, 3, 2, 2))
    ours, values = alone(_jaxfit_run, xs, ridges, starts)
    sweeps = _BURST if settings.quick else _MOST_SWEEPS
    each = [
        alone(_peer_run, method, xs[:sample], ridges, starts, values, sweeps)
        for method in ("", "line search")
    ]
    theirs = min(each, key=lambda row: (-row["peer settled"], row["peer ms a fit"]))
    yield ours | theirs | {"speed-up": theirs["peer ms a fit"] / ours["warm ms a fit"]}


def _jaxfit_run(xs: np.ndarray, ridges: np.ndarray, starts: np.ndarray) -> tuple[Row, np.ndarray]:
    def one(case: tuple[jax.Array, ...]) -> cp.Solution:
        x, ridge, start = case
        return cp.solve(x, cp.Model(start), cp.Newton(), ridge=ridge, max_steps=500)

    run = jax.jit(lambda *cases: jax.lax.map(one, cases, batch_size=min(_BATCH, len(xs))))
    cold = seconds(lambda: run(xs, ridges, starts))
    warm, solution = typical_seconds(lambda: run(xs, ridges, starts), 3), run(xs, ridges, starts)
    proved = int(np.sum(solution.status == cp.Status.CONVERGED))
    row = {"fits": len(xs), "proved": proved, "cold s": cold, "warm ms a fit": 1e3 * warm / len(xs)}
    return row, np.asarray(solution.value)


def _peer_run(
    method: str,
    xs: np.ndarray,
    ridges: np.ndarray,
    starts: np.ndarray,
    values: np.ndarray,
    most: int,
) -> Row:
    """TensorLy, since pyttb has no ridge. It is told the minimum, and stops within 1e-9 of it."""
    peer, settled = _peers.Peer("TensorLy", "numpy", "core", method), []

    def settle(x: np.ndarray, ridge: float, factors: _peers.Factors, value: float) -> None:
        solver = peer.solver(x, ridge)
        for _ in range(most // _BURST):
            factors = solver(factors, _BURST, 0.0)
            if _peers.error(x, factors) ** 2 + ridge * np.sum(np.square(factors)) < value * (
                1 + 1e-9
            ):
                settled.append(True)
                return

    spent = seconds(lambda: list(map(settle, xs, ridges, map(list, starts), values)))
    return {
        "peer": str(peer),
        "peer fits": len(xs),
        "peer settled": len(settled),
        "peer ms a fit": 1e3 * spent / len(xs),
    }
