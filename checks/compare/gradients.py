"""`jax.grad` of the CP objective against the normal equations, and ALS against both."""

from collections.abc import Callable, Iterator

import jax
import numpy as np

from checks.compare import Comparison
from checks.compare._cases import SHAPES, Case, autodiff_gradient, cases, difference, draw, flat
from checks.reference import cp as reference
from jaxfit import cp
from jaxfit.cp._solvers import _sweep

Sweep = Callable[[cp.Problem, cp.Model], tuple[cp.Model, jax.Array]]


def comparisons() -> Iterator[Comparison]:
    as_in_fit = compiled_sweep()
    for case in cases():
        yield normal_equations(case)
        yield finite_differences(case)
        yield from als_updates(case, *swept(case, as_in_fit))
    case = draw(SHAPES[0], masked=True, ridge=0.3)
    case = case._replace(name=f"{case.name}, as in solve")
    yield from als_updates(case, *swept(case, compiled_sweep(codes=(0, 0, 0))))


def compiled_sweep(codes: tuple[int, ...] = ()) -> Sweep:
    """As `fit` compiles it, with the constraints traced, or with their `codes` known."""

    @jax.jit
    def sweep(problem: cp.Problem, model: cp.Model) -> tuple[cp.Model, jax.Array]:
        problem = problem.specialised(codes) if codes else problem
        packed, value = _sweep.sweep(problem, _sweep.pack(model))
        return _sweep.unpack(packed, model.shape), value

    return sweep


def swept(case: Case, sweep: Sweep) -> tuple[cp.Model, jax.Array]:
    return jax.device_get(sweep(case.problem(), case.model))


def normal_equations(case: Case) -> Comparison:
    by_hand = reference.gradient(case.x, case.factors, case.ridge)
    automatic = autodiff_gradient(case.model, case.x, case.ridge)
    return Comparison(
        f"jax.grad = normal equations ({case.name})", difference(automatic, by_hand), 1e-13
    )


def finite_differences(case: Case, step: float = 1e-6) -> Comparison:
    """Along a random direction, with the reference's own objective."""
    rng = np.random.default_rng(0)
    direction = [rng.standard_normal(factor.shape) for factor in case.factors]

    def value(by: float) -> float:
        moved = [f + by * d for f, d in zip(case.factors, direction, strict=True)]
        return reference.value(case.x, moved, case.ridge)

    slope = flat(autodiff_gradient(case.model, case.x, case.ridge)) @ flat(direction)
    measured = difference((value(step) - value(-step)) / (2 * step), slope)
    return Comparison(f"jax.grad = finite differences ({case.name})", measured, 1e-7)


def als_updates(case: Case, swept: cp.Model, value: jax.Array) -> Iterator[Comparison]:
    """When mode n has just been updated, the later modes still have their old factors."""
    left = []
    for n in range(case.x.ndim):
        before, after = (cp.Model([*swept.factors[:m], *case.factors[m:]]) for m in (n, n + 1))
        old, new = (
            flat(autodiff_gradient(m, case.x, case.ridge).factors[n]) for m in (before, after)
        )
        left.append(np.max(np.abs(new)) / np.max(np.abs(old)))
    yield Comparison(
        f"each ALS update zeroes its gradient ({case.name})", float(np.max(left)), 1e-11
    )
    textbook = reference.sweep(case.x, case.factors, case.ridge)
    measured = difference((swept, value), (textbook, reference.value(case.x, textbook, case.ridge)))
    yield Comparison(f"dimension tree = textbook sweep ({case.name})", measured, 1e-10)
