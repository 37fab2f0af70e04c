"""Coupled views against hand-derived coupled ALS, autodiff, and two equivalent CP problems."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import permutations
from typing import Any

import jax
import numpy as np

from checks.compare import Comparison
from checks.compare._cases import difference
from checks.compare.gradients import compiled_sweep
from checks.reference import coupled as reference
from jaxfit import cp, data
from jaxfit.cp._divergence import _chart, _curves
from jaxfit.cp._families.coupled._study import CoupledStudy
from jaxfit.cp._problem._kernel import crop, pad
from jaxfit.cp._problem._model import spans, stack, unstack
from jaxfit.cp._search._options import Options
from jaxfit.cp._solvers._newton._bound import SizeBound
from jaxfit.cp._solvers._newton._expand import expand

RANK = 2
SHAPE = (7, 5, 4, 3, 6)
# A tensor, a tensor that shares a second mode with it, and a matrix with its samples last.
AXES = ((0, 1, 2), (0, 1, 3), (4, 0))


def comparisons() -> Iterator[Comparison]:
    for masked in (False, True):
        yield from against_als(masked)
    yield from second_derivatives()
    yield from chart()
    yield from equivalences()


def drawn(masked: bool, ridge: float = 0.3) -> tuple[list[reference.View], cp.Problem, cp.Model]:
    """The views on the solvers' scale, their problem, and a random model."""
    rng, given = np.random.default_rng(0), {}
    for v, axes in enumerate(AXES):
        x = rng.standard_normal([SHAPE[n] for n in axes])
        if masked:
            x[rng.random(x.shape) < 0.2] = np.nan
            np.moveaxis(x, axes.index(0), 0)[v] = np.nan  # Each view lacks a sample.
        given[f"view {v}"] = data.Tensor(x, tuple(data.Mode(f"m{n}") for n in axes))
    study, options = CoupledStudy.of(given), Options(RANK, 1, ridge=ridge)
    views = [
        reference.View(tensor.values / np.sqrt(len(AXES) * np.nansum(tensor.values**2)), axes)
        for tensor, axes in zip(given.values(), AXES, strict=True)
    ]
    model = cp.Model(rng.standard_normal((n, RANK)) / np.sqrt(n) for n in SHAPE)
    return views, study.load(options).problem(options), model


def against_als(masked: bool) -> Iterator[Comparison]:
    (views, problem, model), name = drawn(masked), "with gaps" if masked else "complete"
    factors, ridge = model.factors, float(problem.ridge)
    measured = difference(problem.value(model), reference.value(views, factors, ridge))
    yield Comparison(f"coupled objective = by hand ({name})", measured, 1e-13)
    gradient = jax.jit(jax.grad(_objective(problem)))(stack(model))
    measured = difference(gradient, np.concatenate(reference.gradient(views, factors, ridge)))
    yield Comparison(
        f"jax.grad of the coupled objective = ALS's equations ({name})", measured, 1e-13
    )
    swept, value = compiled_sweep()(problem, _padded(problem, model))
    expected = reference.sweep(views, factors, ridge)
    measured = difference(crop(swept, model), expected)
    yield Comparison(f"a sweep = coupled ALS by hand ({name})", measured, 1e-10)
    measured = difference(value, reference.value(views, expected, ridge))
    yield Comparison(f"a sweep's value = coupled objective ({name})", measured, 1e-12)


def second_derivatives() -> Iterator[Comparison]:
    _, problem, model = drawn(masked=True)
    objective = _objective(problem)
    hessian = expand(problem, model).hessian
    measured = _against_autodiff(hessian, objective, stack(model))
    yield Comparison("coupled Hessian = jax.hessian", measured, 1e-12)

    # With a gradient that pushes each term straight against its bound, the multipliers are 1.
    sizes = problem.sizes(model)
    surface = SizeBound(problem.bounded(float(sizes.min())).constraints, model)

    def lagrangian(rows: jax.Array) -> jax.Array:
        return objective(rows) + (problem.sizes(unstack(rows, SHAPE)) ** 2).sum() / 2

    measured = _against_autodiff(
        surface.lagrangian(-surface.normal, hessian)[1], lagrangian, stack(model)
    )
    yield Comparison(
        "coupled Hessian at the bound = jax.hessian of the Lagrangian", measured, 1e-12
    )

    balanced = problem.constraints.retract(model)
    squares = np.array([np.sum(factor**2, axis=0) for factor in balanced.factors])
    slopes = problem.views.scalings(range(len(SHAPE))) @ squares
    yield Comparison(
        "the penalty has no slope along a balanced term's scalings", abs(slopes).max(), 1e-12
    )
    measured = difference(*(problem.unpenalised().value(own) for own in (balanced, model)))
    yield Comparison("balancing changes no view", measured, 1e-13)


def chart() -> Iterator[Comparison]:
    """For a pair that cancels in every view, and for one that does in the matrix alone."""
    _, problem, model = drawn(masked=True, ridge=0.0)
    for name, near in (("every view", range(len(SHAPE))), ("the matrix alone", (0, 4))):
        factors = [f @ [[1, 1], [0, 0.2]] if n in near else f for n, f in enumerate(model.factors)]
        for n in set(near) & {2, 3, 4}:
            factors[n] = factors[n] * [3, -3]
        pair = cp.Model(factors)
        curves = _curves.to_curves(pair, [[0, 1]], range(len(SHAPE)), views=problem.views)
        landscape, point = (
            _chart.Chart(problem, _curves.to_layout(curves)),
            _curves.to_point(curves),
        )
        finite = len(curves[0].roles.finite)
        yield Comparison(
            f"views kept finite by the chart ({name})", abs(finite - (len(near) == 2) * 2), 0
        )
        values = [landscape.value(point), problem.value(_curves.to_model(curves))]
        measured = difference(values, [problem.value(pair)] * 2)
        yield Comparison(f"chart with distinct roots = the two terms ({name})", measured, 1e-11)
        objective = _objective(problem, landscape.lift, point.shape)
        hessian = landscape.local(point, values[0]).hessian
        expected = jax.jit(
            lambda p, f=objective: jax.jvp(jax.grad(f), (p,), (jax.numpy.cos(p),))[1]
        )
        measured = difference(hessian.product(np.cos(stack(point))), expected(stack(point)))
        yield Comparison(f"chart's Hessian = jax.jvp of the gradient ({name})", measured, 1e-11)


def equivalences() -> Iterator[Comparison]:
    rng = np.random.default_rng(0)
    a, b, c, v = (rng.standard_normal((n, RANK)) for n in (8, 5, 7, 6))
    x = np.einsum("ir,jr,kr->ijk", a, b, c) + 0.2 * rng.standard_normal((8, 5, 7))
    y = a @ v.T + 0.2 * rng.standard_normal((8, 6))
    x[rng.random(x.shape) < 0.1] = y[0] = np.nan

    halves = {"first": x[:, :, :4], "second": x[:, :, 4:]}
    named = {
        n: data.Tensor(half, tuple(map(data.Mode, ("i", "j", n)))) for n, half in halves.items()
    }
    ours = cp.coupled(named, RANK, weights=1).reconstruct()
    measured = difference(np.concatenate(list(ours.values()), 2), cp.fit(x, RANK).reconstruct())
    yield Comparison("views that share all modes but one = their concatenation", measured, 1e-7)

    ours = cp.coupled({"x": x, "y": y}, RANK, weights={"x": 1, "y": 4}).reconstruct()
    whole = cp.fit(reference.on_diagonal(x, 2 * y), RANK).reconstruct()
    measured = difference([ours["x"], 2 * ours["y"]], [whole[:, :5, :7], whole[:, 5, 7:]])
    yield Comparison("a tensor with a matrix = masked CP of the two on a diagonal", measured, 1e-6)


def _objective(problem: cp.Problem, lift: Any = None, shape: tuple[int, ...] = SHAPE) -> Any:
    """Of stacked rows, on the same observations with their padding cut off."""

    def cut(part: Any, read: tuple[int, ...]) -> Any:
        return jax.tree.map(lambda array: array[tuple(slice(SHAPE[n]) for n in read)], part)

    joint: Any = problem.observations
    parts = tuple(map(cut, joint.parts, problem.views.reads))
    unpadded = replace(problem, observations=replace(joint, parts=parts))
    return lambda rows: unpadded.value((lift or (lambda model: model))(unstack(rows, shape)))


def _padded(problem: cp.Problem, model: cp.Model) -> cp.Model:
    return unstack(pad(model, problem.observations.shape, RANK), problem.observations.shape)


def _against_autodiff(hessian: Any, function: Any, point: np.ndarray) -> float:
    """A product of the Hessian, each row's block, and the couplings between modes."""
    exact, rows = np.asarray(jax.jit(jax.hessian(function))(point)), spans(SHAPE)
    found, expected = [hessian.product(np.cos(point))], [np.tensordot(exact, np.cos(point))]
    for n, own in enumerate(rows):
        found.append(np.broadcast_to(hessian.blocks[n], (SHAPE[n], RANK, RANK)))
        expected.append(np.einsum("iris->irs", exact[own, :, own]))
    for n, m in permutations(range(len(SHAPE)), 2):
        found.append(hessian.coupling(n, m))
        expected.append(exact[rows[n], :, rows[m]].swapaxes(2, 3))
    return difference(found, expected)
