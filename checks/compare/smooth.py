"""Smooth modes, against normal equations by hand, autodiff, and fits to projected data."""

import math
from collections.abc import Iterator
from itertools import product
from typing import Any

import jax
import numpy as np

from checks.compare import Comparison
from checks.compare._cases import difference, log_cosh, worst
from checks.reference import smooth as by_hand
from jaxfit import cp
from jaxfit.cp._divergence._chart import Chart
from jaxfit.cp._divergence._curves import to_curves, to_layout, to_point
from jaxfit.cp._families.dense._study import DenseStudy
from jaxfit.cp._problem._blocks import stack_blocks
from jaxfit.cp._problem._hessian import Hessian
from jaxfit.cp._problem._model import spans, stack, unstack
from jaxfit.cp._search._options import Options
from jaxfit.cp._search._starts import batched, pick
from jaxfit.cp._solvers._batch import sweep_batch
from jaxfit.cp._solvers._newton._expand import expand
from jaxfit.data import Mode, Tensor

RANK, RIDGE = 2, 1e-2
SHAPE = (12, 14, 7)


def comparisons() -> Iterator[Comparison]:
    visits, entries = draw((12, 14, 1)), draw(SHAPE)
    yield from derivatives("whole visits", visits, {1: 5})
    yield from derivatives("whole visits, non-negative", visits, {1: 5}, nonnegative=(1,))
    yield from derivatives("whole visits, first mode", visits._transposed([1, 2, 0]), {0: 6})
    yield from derivatives("scattered gaps", entries, {1: 5})
    yield from derivatives("two smooth modes", entries, {0: 4, 1: 5}, nonnegative=(0,))
    yield from derivatives("another loss", entries, {0: 5}, loss=log_cosh)
    yield from projected({1: 5})
    yield from projected({0: 4, 1: 6})
    yield from stationary(visits, ridge=RIDGE)
    yield from stationary(entries, bound=0.5)


def draw(gaps: tuple[int, ...] | None) -> Tensor:
    """Two terms and noise at uneven positions, with a third missing under a mask of this shape."""
    rng = np.random.default_rng(0)
    places = [np.sort(rng.uniform(0, 3, levels)) for levels in SHAPE]
    factors = [np.exp(-3 * (own[:, None] - [0.7, 2.2]) ** 2) for own in places]
    x = np.einsum("ir,jr,kr->ijk", *factors) + 0.05 * rng.standard_normal(SHAPE)
    if gaps is not None:
        x = np.where(rng.random(gaps) < 1 / 3, np.nan, x)
        x[:, 6] = np.nan
    return Tensor(x, tuple(Mode(f"m{n}", tuple(own.tolist())) for n, own in enumerate(places)))


def derivatives(name: str, x: Tensor, smooth: dict[int, int], **more: Any) -> Iterator[Comparison]:
    options = Options(RANK, 1, ridge=RIDGE, smooth=smooth, **more)
    data = DenseStudy(x).load(options)
    problem, rng = data.problem(options), np.random.default_rng(1)
    model = cp.Model(
        rng.uniform(0.1, 0.5, (len(rows), RANK)) * rows[:, None] for rows in data.fitted_rows
    )
    shape, point = model.shape, stack(model)
    gradient, hessian = expand(problem, model)

    def objective(rows: jax.Array) -> jax.Array:
        """From the public objective at the levels, which knows nothing of splines."""
        at_levels = data.at_levels(unstack(rows, shape))
        if problem.is_squares:
            return cp.objective(at_levels, x.values / data.norm, None, RIDGE)
        return cp.objective(at_levels, x.values, None, RIDGE, loss=lambda x, m: data.loss(x, m))

    if problem.is_squares:
        bases = {n: basis.values for n, basis in data.bases.items()}
        expected = by_hand.gradient(x.values / data.norm, model.factors, bases, RIDGE)
        measured = difference(gradient, expected)
        yield Comparison(f"gradient = normal equations by hand ({name})", measured, 1e-12)
    measured = difference(problem.value(model), objective(point))
    yield Comparison(f"objective = that at the levels ({name})", measured, 1e-12)
    measured = _against(hessian, np.asarray(jax.jit(jax.hessian(objective))(point)))
    yield Comparison(f"Hessian = jax.hessian ({name})", measured, 1e-12)

    swept, values = sweep_batch(problem, batched([model]), sweeps=3)
    measured = difference(values, problem.value(pick(swept, 0)))
    yield Comparison(f"a batch's values = objective ({name})", measured, 1e-12)
    yield Comparison(f"the chart's Hessian ({name})", _of_chart(problem.unpenalised(), model), 1e-6)


def _against(hessian: Hessian, exact: np.ndarray) -> float:
    """Its product, and its blocks and couplings put together."""
    rows, step = spans(hessian.shape), np.cos(np.arange(exact[0, 0].size)).reshape(exact.shape[:2])
    whole, each = np.zeros_like(exact), np.arange(len(exact))
    whole[each, :, each] = stack_blocks(hessian.blocks, hessian.shape)
    for n, m in product(range(len(rows)), repeat=2):
        if n != m or n in hessian.interacting:
            whole[rows[n], :, rows[m]] += hessian.coupling(n, m).swapaxes(2, 3)
    return difference([whole, hessian.product(step)], [exact, np.tensordot(exact, step)])


def _of_chart(problem: Any, model: cp.Model) -> float:
    """The matrix that is factorised, against central differences of the chart's gradient."""
    curves = to_curves(model, [[0, 1]], signed=[2])
    chart, point = Chart(problem, to_layout(curves)), to_point(curves)
    step = np.cos(np.arange(stack(point).size)).reshape(-1, RANK)

    def gradient(shift: float) -> np.ndarray:
        moved = unstack(stack(point) + shift * step, point.shape)
        return chart.local(moved, np.float64(0)).gradient

    expected = (gradient(1e-6) - gradient(-1e-6)) / 2e-6
    return difference(chart.local(point, np.float64(0)).arrow.product(step), expected)


def projected(smooth: dict[int, int]) -> Iterator[Comparison]:
    """On complete data, the fit is an ordinary one to the data projected on the splines."""
    x = draw(None)
    inside = x.values
    for n, count in smooth.items():
        basis = by_hand.splines(np.array(x.modes[n].labels), count)
        inside = np.moveaxis(np.tensordot(basis @ np.linalg.pinv(basis), inside, (1, n)), 0, n)
    ours, theirs = cp.fit(x, RANK, smooth=smooth), cp.fit(inside, RANK)
    name = f"{len(smooth)} smooth"
    measured = difference(ours.reconstruct(), theirs.reconstruct())
    yield Comparison(f"model = that of the projected data ({name})", measured, 1e-8)
    error = float(np.linalg.norm(x.values - theirs.reconstruct()) / np.linalg.norm(x.values))
    yield Comparison(f"error = that model's on the data ({name})", abs(ours.error - error), 1e-10)


def stationary(x: Tensor, **held: Any) -> Iterator[Comparison]:
    """Karush, Kuhn and Tucker's conditions on Θ ≥ 0, where the ridge and the bound measure B Θ."""
    result = cp.fit(x, RANK, smooth={1: 8}, nonnegative=[1], **held)
    bases = {1: by_hand.splines(np.array(x.modes[1].labels), 8)}
    factors = [factor * np.cbrt(result.sizes) for factor in result.factors]
    pulls = [*factors]
    pulls[1], factors[1] = bases[1].T @ factors[1], np.linalg.lstsq(bases[1], factors[1])[0]
    unit = x.values / math.sqrt(np.nansum(x.values**2))
    slopes = by_hand.gradient(unit, factors, bases, held.get("ridge", 0))
    if "bound" in held:  # At balanced columns, it pulls on each as a ridge does.
        multipliers = -np.sum(slopes[0] * factors[0], axis=0) / np.sum(factors[0] ** 2, axis=0)
        slopes = [slope + multipliers * pull for slope, pull in zip(slopes, pulls, strict=True)]
        measured = float(np.abs(result.sizes - held["bound"]).max())
        yield Comparison("non-negative curves reach the bound", measured, 1e-9)
    pinned = factors[1] < 1e-10
    failures = [slopes[0], slopes[2], np.where(pinned, np.minimum(slopes[1], 0), slopes[1])]
    measured = worst([*failures, np.minimum(factors[1], 0)])
    name = f"optimality of non-negative curves ({', '.join(held)})"
    yield Comparison(name, measured if pinned.any() else math.nan, 1e-8)
