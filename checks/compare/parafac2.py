"""PARAFAC2's objective, its derivatives and its sweep against direct fitting, and TensorLy."""

from collections.abc import Iterator
from importlib import import_module, util
from itertools import product
from typing import NamedTuple
from unittest import mock

import numpy as np

from checks.compare import Comparison
from checks.compare._cases import difference
from checks.reference import parafac2 as reference
from jaxfit import cp
from jaxfit.cp._families.parafac2 import _hessian
from jaxfit.cp._families.parafac2._study import Parafac2Study
from jaxfit.cp._problem._autodiff import expand_by_products
from jaxfit.cp._problem._blocks import stack_blocks
from jaxfit.cp._problem._model import spans, stack, unstack
from jaxfit.cp._search._options import Options
from jaxfit.cp._solvers._batch import sweep_batch
from jaxfit.cp._solvers._newton._expand import expand

_STEP = 1e-5


class Case(NamedTuple):
    """Slices of unit norm, some tall and some wide, and a model that is near them."""

    name: str
    slices: list[np.ndarray]
    model: cp.Model

    @property
    def problem(self) -> cp.Problem:
        options = Options(self.model.rank, 1)
        return Parafac2Study.of(self.slices).load(options).problem(options)


def draw(name: str = "complete", rank: int = 3) -> Case:
    rng = np.random.default_rng(0)
    lengths = (5, 8, 6, 4, 8, 7) * (6 if name == "many slices" else 1)
    scores = rng.uniform(0.5, 1.5, (len(lengths), rank))
    f = np.eye(rank) + 0.2 * rng.random((rank, rank))
    factors = [scores, f, rng.standard_normal((7, rank))]
    if name == "equal singular values":
        factors = [np.ones((6, rank)), np.eye(rank), np.linalg.qr(factors[2]).Q]
    slices = []
    for m, rows in zip(reference.inner(factors), lengths, strict=True):
        rows *= 1 if name == "with gaps" else 2
        noise = 0.1 * rng.standard_normal((rows, 7))
        if name == "equal singular values":
            noise -= noise @ factors[2] @ factors[2].T
        slices.append(np.linalg.qr(rng.standard_normal((rows, rank))).Q @ m + noise)
    if name == "with gaps":
        slices[0][1, 2] = slices[1][0, :2] = slices[1][3, 6] = slices[4][:, 3] = np.nan
    norm = np.sqrt(sum(np.nansum(x**2) for x in slices))
    return Case(name, [x / norm for x in slices], cp.Model([factors[0] / norm, *factors[1:]]))


def comparisons() -> Iterator[Comparison]:
    for case in map(draw, ("complete", "equal singular values", "with gaps")):
        yield from (value(case), gradient(case), products(case), sweep(case))
    yield sweep(draw("many slices"))  # By Jacobi's rotations.
    yield from (nuclear(draw()), by_hand(draw()), by_hand(draw("equal singular values", 2)))
    yield from (by_products(draw("with gaps")), by_products(draw(), most_loadings=0))
    for name in ("complete", "with gaps"):
        yield from at_a_kink(draw(name))
    yield fit(draw())
    if util.find_spec("tensorly"):
        yield tensorly(draw())


def value(case: Case) -> Comparison:
    theirs = reference.objective(case.slices, case.model.factors)
    measured = difference(case.problem.value(case.model), theirs)
    return Comparison(f"PARAFAC2's objective = direct fitting's ({case.name})", measured, 1e-12)


def nuclear(case: Case) -> Comparison:
    theirs = reference.closed_form(case.slices, case.model.factors)
    measured = difference(case.problem.value(case.model), theirs)
    return Comparison("PARAFAC2's objective = its form in nuclear norms", measured, 1e-12)


def gradient(case: Case) -> Comparison:
    ours = expand(case.problem, case.model).gradient.factors
    measured = difference(list(ours), reference.gradient(case.slices, case.model.factors))
    return Comparison(f"PARAFAC2's jax.grad = by hand ({case.name})", measured, 1e-11)


def products(case: Case) -> Comparison:
    """Autodiff's second derivative, which goes through the polar factor's own rule."""
    point = stack(case.model)
    step = np.cos(np.arange(point.size)).reshape(point.shape) * np.abs(point).mean(1, keepdims=True)
    ahead, behind = (
        np.vstack(
            reference.gradient(case.slices, unstack(point + h * step, case.model.shape).factors)
        )
        for h in (_STEP, -_STEP)
    )
    ours = expand_by_products(case.problem, case.model).hessian.product(step)
    name = f"PARAFAC2's jax.jvp of jax.grad = differences of the gradient by hand ({case.name})"
    return Comparison(name, difference(ours, (ahead - behind) / (2 * _STEP)), 1e-7)


def by_hand(case: Case) -> Comparison:
    """The written-out Hessian's products, and its blocks and couplings put together."""
    problem, point, rows = case.problem, stack(case.model), spans(case.model.shape)
    found, automatic = (how(problem, case.model).hessian for how in (expand, expand_by_products))
    steps = np.eye(point.size).reshape(-1, *point.shape)
    exact = np.array([automatic.product(step) for step in steps])
    whole, each = np.zeros(point.shape * 2), np.arange(len(point))
    whole[each, :, each] = stack_blocks(found.blocks, case.model.shape)
    for n, m in product(range(3), repeat=2):
        if n != m or n in found.interacting:
            whole[rows[n], :, rows[m]] += found.coupling(n, m).swapaxes(2, 3)
    measured = difference([[found.product(step) for step in steps], whole], [exact, exact])
    return Comparison(f"PARAFAC2's Hessian by hand = autodiff ({case.name})", measured, 1e-12)


def by_products(case: Case, most_loadings: int = _hessian._MOST_LOADINGS) -> Comparison:
    """The form that serves gaps, and many columns."""
    problem, point = case.problem, stack(case.model)
    with mock.patch.object(_hessian, "_MOST_LOADINGS", most_loadings):
        both = [how(problem, case.model).hessian for how in (expand, expand_by_products)]
    steps = np.eye(point.size).reshape(-1, *point.shape)
    measured = difference(*([hessian.product(step) for step in steps] for hessian in both))
    return Comparison(f"PARAFAC2's products by hand = autodiff ({case.name})", measured, 1e-8)


def at_a_kink(case: Case) -> Iterator[Comparison]:
    """With a term absent from a slice: the slope from above, and the curvature beside it."""
    options = Options(case.model.rank, 1, nonnegative=(0,))
    problem = Parafac2Study.of(case.slices).load(options).problem(options)
    point = stack(case.model)
    point[1, 0] = 0
    found = expand(problem, unstack(point, case.model.shape))

    def objective(step: np.ndarray) -> float:
        return float(problem.value(unstack(point + step, case.model.shape)))

    rise, here = np.zeros_like(point), objective(0 * point)
    rise[1, 0] = 0.1 * _STEP
    slope = (4 * objective(rise) - objective(2 * rise) - 3 * here) / (2 * rise[1, 0])
    measured = difference(found.gradient.factors[0][1, 0], slope)
    yield Comparison(f"An absent term's slope = differences ({case.name})", measured, 1e-6)

    step = 10 * _STEP * np.cos(np.arange(point.size)).reshape(point.shape) * np.abs(point)
    curvature = objective(step) + objective(-step) - 2 * here
    measured = difference(np.vdot(step, found.hessian.product(step)) / curvature, 1)
    yield Comparison(
        f"The curvature beside an absent term = differences ({case.name})", measured, 1e-5
    )


def sweep(case: Case) -> Comparison:
    """The tensors are compared, since ours balances its columns."""
    swept = sweep_batch(case.problem, cp.Model(f[None] for f in case.model.factors), sweeps=1)[0]
    ours, theirs = [f[0] for f in swept.factors], reference.sweep(case.slices, case.model.factors)
    measured = difference(reference.inner(ours), reference.inner(theirs))
    return Comparison(f"PARAFAC2's sweep = direct fitting's ({case.name})", measured, 1e-11)


def fit(case: Case) -> Comparison:
    factors = case.model.factors
    for _ in range(1000):
        factors = reference.sweep(case.slices, factors)
    pairs = zip(case.slices, reference.inner(factors), strict=True)
    theirs = [reference.procrustes(x, m)[0] @ m for x, m in pairs]
    measured = difference(_fitted(case), theirs)
    return Comparison("cp.parafac2 = direct fitting, run to convergence", measured, 1e-5)


def tensorly(case: Case) -> Comparison:
    parafac2 = import_module("tensorly.decomposition").parafac2
    found = parafac2(case.slices, case.model.rank, 500, "svd", tol=1e-14, random_state=0)
    theirs = import_module("tensorly.parafac2_tensor").parafac2_to_slices(found)
    measured = difference(_fitted(case), theirs)
    return Comparison("cp.parafac2 = TensorLy's parafac2", measured, 1e-5)


def _fitted(case: Case) -> list[np.ndarray]:
    """With positive scores, as the others have. Mixed signs would follow the noise a little."""
    return cp.parafac2(case.slices, case.model.rank, nonnegative=[0]).reconstruct()
