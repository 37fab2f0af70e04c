"""Every hand-written Hessian and large-tensor shortcut against autodiff of the one objective."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import jax
import numpy as np
from jax.flatten_util import ravel_pytree

from checks.compare import Comparison
from checks.compare._cases import SHAPES, Case, cases, difference, draw
from jaxfit import cp
from jaxfit.cp._problem._model import stack
from jaxfit.cp._problem._problem import Problem
from jaxfit.cp._solvers import _als, _linear
from jaxfit.cp._squares import _coarse, _expansion

Expand = Callable[[Problem, cp.Model], _expansion.Expansion]


def comparisons() -> Iterator[Comparison]:
    for case in cases(ridges=[0.3]):
        yield hessian("by contractions", case, case.problem(), _expansion.expand)
    case = draw(SHAPES[0], masked=False, ridge=0.3)
    frugal = replace(case.problem(), slab=80)
    yield hessian("with no residual", case, frugal, _expansion.expand)
    yield hessian("by Gram matrices", case, frugal, _expansion.expand_by_autodiff)
    yield slabs(case, frugal)
    yield from (
        compressed(draw(shape, masked=False, ridge=0.3)) for shape in ((5, 7, 4), SHAPES[1])
    )
    yield sweep_value(draw((12, 9, 8), masked=True, ridge=0.3))
    yield from linear_algebra()


def hessian(how: str, case: Case, problem: Problem, expand: Expand) -> Comparison:
    """The gradient, the whole Hessian, and the blocks that precondition it."""
    point, unravel = ravel_pytree(case.model)

    @jax.jit
    def both(point: jax.Array) -> tuple[list[jax.Array], list[jax.Array]]:
        def objective(point: jax.Array) -> jax.Array:
            return cp.objective(unravel(point), case.x, None, case.ridge)

        expansion = expand(problem, unravel(point))
        columns = jax.vmap(lambda v: ravel_pytree(expansion.hessian(unravel(v)))[0])
        exact, rank = jax.hessian(objective)(point), case.model.rank
        ours = [ravel_pytree(expansion.gradient)[0], columns(np.eye(len(point)))]
        theirs = [jax.grad(objective)(point), exact]
        return [*ours, expansion.blocks[0][0]], [*theirs, exact[:rank, :rank]]

    return Comparison(f"Hessian {how} = jax.hessian ({case.name})", difference(*both(point)), 1e-13)


def compressed(case: Case) -> Comparison:
    """The coarse level of Newton's preconditioner."""

    @jax.jit
    def both(problem: Problem, model: cp.Model) -> tuple[jax.Array, jax.Array]:
        small = _coarse.compress(problem, model.factors)
        assert small is not None

        def lifted(mixes: cp.Model) -> jax.Array:
            factors = (basis @ mix for basis, mix in zip(small.bases, mixes.factors, strict=True))
            return cp.objective(cp.Model(factors), case.x, None, case.ridge)

        point = cp.Model(small.factors)
        step = jax.tree.map(jax.numpy.cos, point)
        ours = _expansion.expand(small.problem, point).hessian(step)
        return stack(ours), stack(jax.jvp(jax.grad(lifted), (point,), (step,))[1])

    measured = difference(*both(replace(case.problem(), slab=80), case.model))
    return Comparison(f"Hessian of the compressed tensor = autodiff ({case.name})", measured, 1e-13)


def slabs(case: Case, problem: Problem) -> Comparison:
    whole = jax.jit(cp.objective)(case.model, case.x, None, case.ridge)
    measured = difference(jax.jit(Problem.value)(problem, case.model), whole)
    return Comparison("objective by slabs = objective", measured, 1e-14)


def sweep_value(case: Case) -> Comparison:
    model, value = jax.jit(_als.sweep)(case.problem(), case.model)
    measured = difference(value, jax.jit(cp.objective)(model, case.x, None, case.ridge))
    return Comparison("a sweep's value from its normal equations = objective", measured, 1e-13)


def linear_algebra() -> Iterator[Comparison]:
    rng = np.random.default_rng(0)
    roots = rng.standard_normal((3, 7, 12))
    matrices, rhs = roots @ roots.mT, rng.standard_normal(7)
    measured = difference(jax.jit(_linear.small_inverse)(matrices), np.linalg.inv(matrices))
    yield Comparison("Gauss-Jordan inverse = LAPACK", measured, 1e-12)
    solve = jax.jit(lambda m, b: _linear.solve_by_cg(lambda v: m @ v, b, lambda v: v, 1e-13)[0])
    measured = difference(solve(matrices[0], rhs), np.linalg.solve(matrices[0], rhs))
    yield Comparison("conjugate gradients = LAPACK", measured, 1e-11)
