"""The limit model against `jax.jvp`, the closed forms and tensors with a planted answer."""

import math
from collections.abc import Callable, Iterator
from functools import reduce

import jax
import jax.numpy as jnp
import numpy as np

from checks.compare import Comparison
from checks.compare._cases import SHAPES, Case, difference, draw, worst
from checks.reference import limit as reference
from jaxfit import cp
from jaxfit.cp._divergence import _chart, _chart_sweeps, _curves, _limit
from jaxfit.cp._problem._model import stack, unstack


def comparisons() -> Iterator[Comparison]:
    for count in (2, 3):
        yield from chart_coordinates(count)
    yield chart_hessian()
    yield from chart_sweeps()
    yield from closed_forms()
    yield from planted()


def chart_coordinates(count: int) -> Iterator[Comparison]:
    model, curves = _grouped(count)
    problem = draw(SHAPES[0], masked=False, ridge=0.0).problem()

    def tensor(curves: list[_curves.Curve]) -> np.ndarray:
        chart = _chart.Chart(problem, _curves.to_layout(curves))
        return _lifted(chart, _curves.to_point(curves))

    finite = difference(tensor(curves), model.reconstruct())
    yield Comparison(f"chart with distinct roots = the {count} terms", finite, 1e-11)
    (curve,) = curves

    def along(t: jax.Array) -> jax.Array:
        points = [c @ jnp.stack([t**j for j in range(count)]) for c in curve.coefficients]
        return curve.scale * jnp.einsum("i,j,k->ijk", *points)

    derivative = jax.jit(reduce(lambda f, _: _derivative(f), range(count - 1), along))(0.0)
    limit = difference(tensor([curve.collapsed()]), derivative / math.factorial(count - 1))
    yield Comparison(f"chart with {count} equal roots = jax.jvp of the outer product", limit, 1e-12)
    (block,) = _limit.to_blocks(curve)
    rebuilt = np.einsum("abc,ia,jb,kc->ijk", block.core, *block.bases)
    measured = difference(rebuilt, derivative / math.factorial(count - 1))
    yield Comparison(f"block of {count} terms = jax.jvp of the outer product", measured, 1e-12)


def chart_hessian() -> Comparison:
    curves = _grouped(3)[1]
    layout, point = _curves.to_layout(curves), _curves.to_point(curves)
    chart = _chart.Chart(draw(SHAPES[0], masked=True, ridge=0.0).problem(), layout)

    def value(rows: jax.Array) -> jax.Array:
        return chart.value(unstack(rows, point.shape))

    step = np.random.default_rng(0).standard_normal((sum(point.shape), point.rank))
    gradient, product = jax.jit(lambda: jax.jvp(jax.grad(value), (stack(point),), (step,)))()
    local = chart.local(point, np.float64(0))
    ours = (local.gradient, local.hessian.product(step), local.arrow.product(step))
    measured = difference(ours, (gradient, product, product))
    return Comparison("chart's gradient and Hessian = autodiff", measured, 1e-11)


def chart_sweeps(count: int = 16) -> Iterator[Comparison]:
    """A pair's roots meet if the residual resists their parting, and else they stay apart."""
    rng = np.random.default_rng(0)
    ends = [rng.standard_normal((2, n)) for n in SHAPES[0]]
    # The difference quotient of a line of rank-one terms, which is near the edge of rank 2.
    factors = [np.stack([at + 0.05 * way, at - 0.05 * way], axis=1) for at, way in ends]
    factors[0] *= np.array([[10, -10]])
    model = cp.Model(factors)
    start = _curves.to_curves(model, [[0, 1]], signed=[0, 1, 2])
    noisy = np.asarray(model.reconstruct()) + 0.1 * rng.standard_normal((count, *SHAPES[0]))
    cases = [(Case("", x, model, 0.0).problem(), start) for x in noisy]

    slopes, met = [], []
    for (problem, _), swept in zip(cases, _chart_sweeps.swept_curves(cases), strict=True):
        if swept is None:
            slopes.append(math.inf)
            continue
        curves = swept.curves
        met.append(curves[0].at_limit)
        chart = _chart.Chart(problem, _curves.to_layout(curves))
        *of_coefficients, of_roots = _chart_gradient(chart, _curves.to_point(curves)).factors
        slopes.extend([*of_coefficients, of_roots * (not met[-1])])
    yield Comparison("jax.grad in the chart, where its sweeps come to rest", worst(slopes), 1e-7)
    yield Comparison("share of those sweeps that end in the commoner way", _commoner(met), 0.9)


def closed_forms() -> Iterator[Comparison]:
    for n in (2, 3):
        tensors = np.random.default_rng(0).standard_normal((40 if n == 2 else 8, n, n, 2))
        pairs = [(cp.fit(x, n, starts=32).limit, cp.closed_form(x)) for x in tensors]
        gaps = [abs((fit.distance if fit else 0) - exact.distance) for fit, exact in pairs]
        yield Comparison(f"limit model's d = closed form ({n} × {n} × 2)", worst(gaps), 1e-10)
        if n == 2:
            ratios = [(fit.constant if fit else 0) / e.constant for fit, e in pairs if e.constant]
            miss = worst(ratio - 1 for ratio in ratios)
            yield Comparison("limit model's C = closed form (2 × 2 × 2)", miss, 1e-6)


def planted() -> Iterator[Comparison]:
    for counts in ((2, 1), (3,)):
        x, distance, constant = reference.plant(SHAPES[0], counts, offset=0.01)
        limit = cp.fit(x, 3, starts=8).limit
        ratios = [limit.distance / distance, limit.constant / constant] if limit else [0.0]
        miss = worst(ratio - 1 for ratio in ratios)
        yield Comparison(f"limit model's d and C = planted ({counts[0]} diverging)", miss, 1e-6)


def _grouped(count: int) -> tuple[cp.Model, list[_curves.Curve]]:
    rng = np.random.default_rng(count)
    model = cp.Model(1 + 0.3 * rng.standard_normal((n, count)) for n in SHAPES[0])
    return model, _curves.to_curves(model, [range(count)], signed=[0, 1, 2])


def _chart_gradient(chart: _chart.Chart, point: cp.Model) -> cp.Model:
    return jax.grad(chart.value)(jax.device_put(point))


def _commoner(flags: list[bool]) -> float:
    return max(flags.count(True), flags.count(False)) / max(len(flags), 1)


def _derivative(f: Callable[..., jax.Array]) -> Callable[..., jax.Array]:
    return lambda t: jax.jvp(f, (t,), (1.0,))[1]


def _lifted(chart: _chart.Chart, point: cp.Model) -> np.ndarray:
    return np.einsum("ir,jr,kr->ijk", *chart.lift(point).factors)
