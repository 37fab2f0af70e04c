"""Every way to the Hessian, and each large-tensor shortcut, against autodiff of the objective."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache
from itertools import permutations
from typing import Any

import jax
import numpy as np

from checks.compare import Comparison
from checks.compare._cases import SHAPES, Case, cases, difference, draw, log_cosh
from checks.compare.gradients import compiled_sweep, swept
from jaxfit import cp
from jaxfit.cp._divergence._unobserved._landscape import ScaledHessian
from jaxfit.cp._families.dense._complete import expand_complete
from jaxfit.cp._families.dense._difference import expand_by_difference
from jaxfit.cp._problem._autodiff import expand_by_entries, expand_by_products
from jaxfit.cp._problem._blocks import stack_blocks
from jaxfit.cp._problem._hessian import Expansion, Hessian
from jaxfit.cp._problem._model import spans, stack, unstack

Expand = Callable[[cp.Problem, cp.Model], Expansion]


def comparisons() -> Iterator[Comparison]:
    for case in cases(ridges=[0.3]):
        if case.mask is None:
            yield hessian("by Gram matrices", case, expand_complete)
            yield hessian("by difference", case, _by_difference)
        else:
            yield hessian("by entries", case, expand_by_entries)
    case, gappy = (draw(SHAPES[0], masked, ridge=0.3) for masked in (False, True))
    noise = np.linspace(0.5, 2, SHAPES[0][-1])
    yield hessian("under noise and a loss", gappy, expand_by_entries, loss=log_cosh, noise=noise)
    yield hessian("with no residual", case, expand_complete, slab=80)
    yield hessian("by products", gappy, expand_by_products, slab=80)
    yield scaled("by entries", gappy, expand_by_entries)
    yield scaled("by products", gappy, expand_by_products)
    yield slabs(gappy)
    yield from (
        compressed(draw(shape, masked=False, ridge=0.3)) for shape in ((5, 7, 4), SHAPES[1])
    )
    yield sweep_value(draw((12, 9, 8), masked=True, ridge=0.3))


def hessian(how: str, case: Case, expand: Expand, slab: int = 0, **terms: Any) -> Comparison:
    """The gradient, the Hessian's products, its blocks and its couplings between modes."""
    problem = case.problem(**terms)
    gradient, found = expand(_in_slabs(problem, slab) if slab else problem, case.model)
    exact_gradient, exact = _automatic(terms.get("loss", "squares"))(
        case.model, case.x, case.ridge, terms.get("noise")
    )
    ours, theirs = _parts(found, np.asarray(exact))
    measured = difference([stack(gradient), ours], [exact_gradient, theirs])
    return Comparison(f"Hessian {how} = jax.hessian ({case.name})", measured, 1e-13)


def scaled(how: str, case: Case, expand: Expand) -> Comparison:
    """The Hessian that proves growth on missing entries, whose loadings each have their unit."""
    shape, point = case.model.shape, stack(case.model)
    units = np.random.default_rng(0).uniform(0.2, 5, point.shape)

    def objective(rows: jax.Array) -> jax.Array:
        return cp.objective(unstack(rows * units, shape), case.x, None, case.ridge)

    exact = np.asarray(jax.jit(jax.hessian(objective))(point / units))
    found = ScaledHessian(expand(case.problem(), case.model).hessian, units)
    measured = difference(*_parts(found, exact))
    return Comparison(f"Hessian in scaled loadings {how} = jax.hessian", measured, 1e-13)


def _parts(found: Hessian, exact: np.ndarray) -> tuple[list[Any], list[Any]]:
    """The products, blocks and couplings of a Hessian, and the same from the `exact` array."""
    shape, rows = found.shape, np.arange(len(exact))
    steps = np.eye(math.prod(exact.shape[:2])).reshape(-1, *exact.shape[:2])
    ours = [[found.product(step) for step in steps], stack_blocks(found.blocks, shape)]
    theirs = [exact, exact[rows, :, rows]]
    for n, m in permutations(range(len(shape)), 2) if found.explicit else ():
        ours.append(found.coupling(n, m))
        theirs.append(exact[spans(shape)[n], :, spans(shape)[m]].swapaxes(2, 3))
    return ours, theirs


def compressed(case: Case) -> Comparison:
    """The coarse level of Newton's preconditioner."""
    problem = _in_slabs(case.problem(), 80)
    small = problem.observations.compressed(problem, case.model.factors)
    point = cp.Model(small.factors)
    step = np.cos(stack(point))
    ours = expand_complete(small.problem, point).hessian.product(step)
    exact = np.asarray(_automatic("squares")(case.model, case.x, case.ridge, None)[1])
    mixes = zip(small.bases, unstack(step, point.shape).factors, strict=True)
    image = unstack(np.tensordot(exact, np.vstack([b @ mix for b, mix in mixes])), case.model.shape)
    theirs = [basis.T @ part for basis, part in zip(small.bases, image.factors, strict=True)]
    name = f"Hessian of the compressed tensor = autodiff ({case.name})"
    return Comparison(name, difference(ours, theirs), 1e-13)


def slabs(case: Case) -> Comparison:
    whole = jax.jit(cp.objective)(case.model, case.x, None, case.ridge)
    measured = difference(_in_slabs(case.problem(), 80).value(case.model), whole)
    return Comparison("objective by slabs = objective", measured, 1e-14)


def sweep_value(case: Case) -> Comparison:
    model, value = swept(case, compiled_sweep())
    measured = difference(value, jax.jit(cp.objective)(model, case.x, None, case.ridge))
    return Comparison("a sweep's value from its normal equations = objective", measured, 1e-13)


def _by_difference(problem: cp.Problem, model: cp.Model) -> Expansion:
    expansion = expand_by_difference(problem, model)
    assert expansion is not None  # No case's model is near its fit.
    return expansion


def _in_slabs(problem: Any, slab: int) -> cp.Problem:
    return replace(problem, observations=replace(problem.observations, slab=slab))


@cache
def _automatic(loss: Any) -> Callable[..., tuple[jax.Array, jax.Array]]:
    """`jax.grad` and `jax.hessian` of the public objective, in stacked coordinates."""

    @jax.jit
    def both(model: cp.Model, x: Any, ridge: Any, noise: Any) -> tuple[jax.Array, jax.Array]:
        def objective(rows: jax.Array) -> jax.Array:
            return cp.objective(unstack(rows, model.shape), x, None, ridge, noise=noise, loss=loss)

        return jax.grad(objective)(stack(model)), jax.hessian(objective)(stack(model))

    return both
