"""`solve`: one start, one solver, as a pure function."""

from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from jaxfit._errors import InputError, finite_number, whole_number
from jaxfit.cp._constraints import Constraints, check_modes
from jaxfit.cp._driver import Solution, Solver, Status, Stop, iterate
from jaxfit.cp._model import Model
from jaxfit.cp._problem import Problem, level_counts


def solve(
    x: ArrayLike,
    model: Model,
    solver: Solver,
    *,
    mask: ArrayLike | None = None,
    ridge: ArrayLike = 0.0,
    constraints: Constraints | None = None,
    stop: Stop | None = None,
    max_steps: Any = 1000,
) -> Solution:
    """Minimise `objective(model, x, mask, ridge)` from `model`. Works under `jit` and `vmap`.

    Nothing is rescaled: `ridge` and a bound are in the units of `x`. Missing entries need `mask`,
    such as `~jnp.isnan(x)`; a NaN that it does not cover ends the run as `Status.NOT_FINITE`.

    >>> x = jnp.arange(8.0).reshape(2, 2, 2)
    >>> start = Model.random(jax.random.key(0), x.shape, rank=1)
    >>> Status(int(solve(x, start, Newton()).status)).name
    'CONVERGED'
    """
    x, constraints = jnp.asarray(x), constraints or Constraints()
    if x.ndim < 3 or x.shape != model.shape or (mask is not None and jnp.shape(mask) != x.shape):
        raise InputError(
            f"The data, the model and any mask need one shape, with three or more modes. "
            f"The data have {x.shape} and the model has {model.shape}."
        )
    if isinstance(ridge, int | float):
        finite_number("ridge", ridge, zero_allowed=True)
    if isinstance(max_steps, int | float):
        whole_number("max_steps", max_steps, 1)
    check_modes(constraints, model.shape, model.rank)
    solver, stop, constraints = jax.tree.map(_traced, (solver, stop, constraints))
    return _solve(x, model, solver, mask, _traced(ridge), constraints, stop, _traced(max_steps))


def _traced(leaf: Any) -> Any:
    """Numbers become arrays, so that a new value needs no new compilation."""
    return np.asarray(leaf) if isinstance(leaf, int | float) else leaf


@eqx.filter_jit
def _solve(
    x: jax.Array,
    model: Model,
    solver: Solver,
    mask: Any,
    ridge: Any,
    constraints: Constraints,
    stop: Stop | None,
    max_steps: Any,
) -> Solution:
    dtype = jnp.asarray(model.factors[0]).dtype
    x, (model, ridge, constraints) = (
        x.astype(dtype),
        jax.tree.map(lambda a: jnp.asarray(a, dtype), (model, ridge, constraints)),
    )
    present = jnp.ones((sum(x.shape), 1), bool)
    if mask is not None:
        observed = (mask != 0) & ~jnp.isnan(x)
        x, mask = jnp.where(observed, x, 0), observed.astype(dtype)
        present = jnp.concatenate(level_counts(mask))[:, None] > 0
    problem = Problem(x, mask, present, jnp.vdot(x, x), ridge, constraints)
    solution = iterate(
        problem, model, solver, stop, jnp.where(jnp.isfinite(problem.energy), max_steps, 0)
    )
    status = jnp.where(jnp.isfinite(problem.energy), solution.status, Status.NOT_FINITE.value)
    return eqx.tree_at(lambda s: s.status, solution, status)
