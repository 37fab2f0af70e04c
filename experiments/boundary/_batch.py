"""`cp.solve` over arrays of problems, in batches of one size so that each solver compiles once."""

from typing import Any, NamedTuple

import equinox as eqx
import jax
import numpy as np

from experiments.boundary._draws import take
from experiments.boundary.protocol import NEWTON_STEPS, SETTLED
from jaxfit import cp

_BATCH = 20  # A batch lasts as long as its slowest run, so a larger one gains little.


class Fits(NamedTuple):
    """Where runs ended. `ended` is true if the stopping rule was met or a minimum was proved."""

    model: cp.Model
    error: np.ndarray
    size: np.ndarray
    value: np.ndarray
    steps: np.ndarray
    ended: np.ndarray

    def record(self) -> dict[str, np.ndarray]:
        return {name: getattr(self, name) for name in ("error", "size", "steps", "ended")}


def unbounded(x: np.ndarray, start: cp.Model, stop: Any, sweeps: Any) -> Fits:
    return _solve(x, start, cp.ALS(), stop=stop, max_steps=sweeps)


def als(x: np.ndarray, start: cp.Model, ridge: np.ndarray, sweeps: int) -> Fits:
    return _solve(x, start, cp.ALS(), ridge=ridge, stop=cp.Settled(SETTLED), max_steps=sweeps)


def newton(x: np.ndarray, start: cp.Model, ridge: Any, bound: float | None = None) -> Fits:
    limits = cp.Constraints(bound=bound)
    return _solve(x, start, cp.Newton(), ridge=ridge, constraints=limits, max_steps=NEWTON_STEPS)


def _solve(x: np.ndarray, start: cp.Model, solver: Any, **options: Any) -> Fits:
    """The leading axes of `x`, of `start` and of every option broadcast, from the left."""
    problems = (x, start, options)
    cores = (3, cp.Model([2, 2, 2]), jax.tree.map(lambda _: 0, options))
    leads = jax.tree.map(
        lambda a, core: np.empty(np.shape(a)[: np.ndim(a) - core]), problems, cores
    )
    shape = np.broadcast_shapes(*(lead.T.shape for lead in jax.tree.leaves(leads)))[::-1]

    def flattened(leaf: Any, lead: np.ndarray) -> np.ndarray:
        rows = np.arange(lead.size).reshape(lead.shape)
        core = np.shape(leaf)[lead.ndim :]
        return np.reshape(leaf, (-1, *core))[np.broadcast_to(rows.T, shape[::-1]).T.ravel()]

    flat, count = jax.tree.map(flattened, problems, leads), int(np.prod(shape))
    batches = np.minimum(np.arange(count + -count % _BATCH), count - 1).reshape(-1, _BATCH)
    parts = [jax.device_get(_solve_batch(solver, take(flat, batch))) for batch in batches]
    return jax.tree.map(
        lambda *part: np.concatenate(part)[:count].reshape(shape + part[0].shape[1:]), *parts
    )


@eqx.filter_jit
@eqx.filter_vmap(in_axes=(None, 0))
def _solve_batch(solver: Any, problem: tuple[Any, cp.Model, dict[str, Any]]) -> Any:
    x, start, options = problem
    solution: Any = cp.solve(x, start, solver, **options)
    model, status = solution.model, solution.status
    ended = (status == cp.Status.STOPPED.value) | (status == cp.Status.CONVERGED.value)
    error: Any = cp.objective(model, x) ** 0.5
    return Fits(model, error, model.sizes.max(), solution.value, solution.steps, ended)
