"""The three compiled functions that `fit` runs, taking and returning NumPy arrays.

Ridge, bound, step counts and the grouping of terms are all traced, so each function is compiled
once for a shape, a rank and a set of constrained modes.
"""

import math
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.sharding import NamedSharding, PartitionSpec

from jaxfit.cp._divergence._chart import Chart, Layout
from jaxfit.cp._problem._constraints import nonzero
from jaxfit.cp._problem._model import Model
from jaxfit.cp._problem._problem import Problem
from jaxfit.cp._solvers._als import ALS
from jaxfit.cp._solvers._driver import Solution, State, iterate
from jaxfit.cp._solvers._newton._newton import Newton

_NEWTON = Newton(damping=1e-5)  # ALS has been there first.


def run_als(problem: Problem, starts: Model, sweeps: int) -> Solution:
    """Accelerated ALS on a batch of starts."""
    return jax.device_get(_als(problem, starts, sweeps))


def run_newton(problem: Problem, model: Model, steps: int, cancelled: float = -1.0) -> Solution:
    """Newton on the factors, which stops if two terms come within `cancelled` of congruence −1."""
    if problem.constraints.bound is None:
        problem = with_bound(problem, np.inf)
    return jax.device_get(_newton(problem, model, steps, np.float64(cancelled)))


def run_chart(problem: Problem, layout: Layout, point: Model, steps: int) -> Solution:
    """Newton on coefficients and roots."""
    return jax.device_get(_chart(Chart(problem, layout), point, steps))


def with_bound(problem: Problem, bound: float) -> Problem:
    where: Any = lambda p: p.constraints.bound  # noqa: E731
    return eqx.tree_at(where, problem, np.float64(bound), is_leaf=lambda leaf: leaf is None)


@jax.jit
def _als(problem: Problem, starts: Model, sweeps: int) -> Solution:
    def solve(start: Model) -> Solution:
        return iterate(problem, start, ALS(accelerate=True), None, sweeps)

    return _spread(problem, jax.vmap(solve)(_spread(problem, starts, "starts")))


@jax.jit
def _newton(problem: Problem, model: Model, steps: int, cancelled: Array) -> Solution:
    def stop(_problem: Problem, _before: State, after: State) -> Array:
        overlaps = math.prod(factor.T @ factor for factor in after.model.factors)
        sizes = nonzero(after.model.sizes)
        return jnp.min(overlaps / jnp.outer(sizes, sizes)) < cancelled - 1

    return _spread(problem, iterate(problem, model, _NEWTON, stop, steps))


@jax.jit
def _chart(chart: Chart, point: Model, steps: int) -> Solution:
    return _spread(chart.problem, iterate(chart, point, _NEWTON, None, steps))


def _spread(problem: Problem, tree: Any, axis: str | None = None) -> Any:
    """Divide the leading dimension over an axis of the mesh, or give every device the whole."""
    if problem.mesh is None:
        return tree
    spec = PartitionSpec(axis) if axis in problem.mesh.axis_names else PartitionSpec()
    return jax.lax.with_sharding_constraint(tree, NamedSharding(problem.mesh, spec))
