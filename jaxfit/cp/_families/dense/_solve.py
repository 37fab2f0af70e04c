"""`solve`: one start, one solver, as a pure function."""

from typing import Any

import equinox as eqx
import jax
import jax.core
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from jaxfit._errors import InputError, finite_number, whole_number
from jaxfit.cp._families.dense._objective import checked_loss, observe, pose, tuned
from jaxfit.cp._families.dense._weights import check_weights, unmasked
from jaxfit.cp._problem._constraints import Constraints, check_modes
from jaxfit.cp._problem._losses import Loss
from jaxfit.cp._problem._losses._refusals import constrained
from jaxfit.cp._problem._model import Model
from jaxfit.cp._solvers._driver import Solution, Solver, Status, Stop, iterate


def solve(
    x: Any,
    model: Model,
    solver: Solver,
    *,
    mask: ArrayLike | None = None,
    ridge: ArrayLike = 0.0,
    constraints: Constraints | None = None,
    stop: Stop | None = None,
    max_steps: Any = 1000,
    noise: ArrayLike | None = None,
    loss: Any = "squares",
    delta: ArrayLike | None = None,
) -> Solution:
    """Minimise `objective` from `model`, with these same arguments. Works under `jit` and `vmap`.

    Nothing is rescaled: `ridge` and a bound are in the units of `x`. NaN means missing. Whether
    traced data have any cannot be seen, so under a transform pass `mask=~jnp.isnan(x)`; without
    it such a run ends as `Status.NOT_FINITE`. Under "poisson" every mode is non-negative, and the
    start is the absolute value of `model`.

    >>> x = jnp.arange(8.0).reshape(2, 2, 2)
    >>> start = Model.random(jax.random.key(0), x.shape, rank=1)
    >>> Status(int(solve(x, start, Newton()).status)).name
    'CONVERGED'
    """
    x, constraints = unmasked(x), constraints or Constraints()
    if x.ndim < 3 or x.shape != model.shape or (mask is not None and jnp.shape(mask) != x.shape):
        raise InputError(
            f"The data, the model and any mask need one shape, with three or more modes. "
            f"The data have {x.shape} and the model has {model.shape}."
        )
    if isinstance(ridge, int | float):
        finite_number("ridge", ridge, zero_allowed=True)
    if isinstance(max_steps, int | float):
        whole_number("max_steps", max_steps, 1)
    check_weights(x, mask, noise)
    if mask is None and not isinstance(x, jax.core.Tracer) and np.isnan(x).any():
        mask = ~np.isnan(x)
    check_modes(constraints, model.shape, model.rank)
    loss = checked_loss(loss, delta, x, mask, noise)
    constraints = constrained(loss, constraints, x.ndim)
    traced = jax.tree.map(_traced, (solver, loss, ridge, constraints, stop, max_steps))
    mask, noise = (None if part is None else unmasked(part) for part in (mask, noise))
    return _solve(x, model, mask, noise, *traced)


def _traced(leaf: Any) -> Any:
    """Numbers become arrays, so that a new value needs no new compilation."""
    return np.asarray(leaf) if isinstance(leaf, int | float) else leaf


@eqx.filter_jit
def _solve(
    x: Any,
    model: Model,
    mask: Any,
    noise: Any,
    solver: Solver,
    loss: Loss,
    ridge: Any,
    constraints: Constraints,
    stop: Stop | None,
    max_steps: Any,
) -> Solution:
    dtype = jnp.result_type(float, *model.factors)
    x, model, ridge, constraints = jax.tree.map(
        lambda leaf: jnp.asarray(leaf, dtype), (x, model, ridge, constraints)
    )
    observations = observe(x, mask, noise)
    problem = pose(
        observations,
        tuned(jax.tree.map(lambda a: a.astype(dtype), loss), observations),
        ridge,
        constraints,
    )
    if loss.nonnegative:  # Setting negative loadings to zero would give some counts a mean of zero.
        model = Model(f if n in constraints.fixed else abs(f) for n, f in enumerate(model.factors))
    solution = iterate(problem, problem.project(model), solver, stop, max_steps)
    status = jnp.where(jnp.isfinite(problem.energy), solution.status, Status.NOT_FINITE.value)
    return Solution(solution.model, solution.value, solution.steps, status)
