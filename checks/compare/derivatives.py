"""Implicit derivatives against finite differences, and standard errors against simulation."""

from collections.abc import Iterator
from functools import cache
from typing import Any, NamedTuple

import jax
import numpy as np

from checks.compare import Comparison
from jaxfit import cp

DRAWS = 200
_STEP = 1e-4  # Of the data's norm, or of the ridge.


class Case(NamedTuple):
    """A `signal`, with NaN where it is missing, the size of its `noise`, and options of `fit`."""

    name: str
    signal: np.ndarray
    noise: float
    options: dict[str, Any]

    def draw(self, rng: np.random.Generator) -> np.ndarray:
        return self.signal + self.noise * rng.standard_normal(self.signal.shape)

    def fit(self, x: np.ndarray, init: cp.Result | None = None, **changes: Any) -> cp.Result:
        return cp.fit(x, 2, init=init, **self.options | changes)


def cases() -> list[Case]:
    """An ordinary fit, and one in which every option binds at once."""
    rng = np.random.default_rng(0)
    three, four = (
        [rng.standard_normal((n, 2)) for n in shape] for shape in [(6, 5, 4), (6, 5, 4, 3)]
    )
    four[1] = np.abs(four[1])
    four[1][0, 0] = -0.5
    gappy = np.einsum("ir,jr,kr,lr->ijkl", *four)
    gappy[rng.random(gappy.shape) < 0.15] = np.nan
    options = {"ridge": 1e-3, "nonnegative": [1], "orthogonal": 0, "fixed": {3: four[3]}}
    return [
        Case("plain", np.einsum("ir,jr,kr->ijk", *three), 0.05, {}),
        Case("four-way, masked, constrained", gappy, 0.05, options | {"bound": 0.7}),
    ]


def comparisons() -> Iterator[Comparison]:
    for case in cases():
        yield from derivatives(case)
        yield simulation(case)


def derivatives(case: Case) -> Iterator[Comparison]:
    """`jax.grad` of a random combination of all the weights and loadings."""
    rng = np.random.default_rng(1)
    x = case.draw(rng)
    result = case.fit(x)
    refit, mix = cp.differentiable(x, result), rng.standard_normal(_flat(result).shape)
    gap = np.abs(_flat(refit(x)) - _flat(result)).max()
    yield Comparison(f"Refit against fit: {case.name}", float(gap), 1e-7)

    def slopes(ridge: float) -> tuple[np.ndarray, float]:
        terms, pull_back = jax.vjp(refit, x, np.float64(ridge))
        weights, *factors = np.split(mix, np.cumsum([1, *result.shape[:-1]]))
        return jax.device_get(pull_back(type(terms)(weights[0], tuple(factors))))

    def difference(dx: Any, ridge: float, dridge: float) -> float:
        ahead, behind = (case.fit(x + s * dx, result, ridge=ridge + s * dridge) for s in (1, -1))
        return float(np.sum(mix * (_flat(ahead) - _flat(behind))) / 2)

    ridge, dx = result.options.ridge, rng.standard_normal(x.shape)
    dx *= _STEP * np.sqrt(np.nanmean(x**2))
    gap = np.vdot(slopes(ridge)[0], dx) / difference(dx, ridge, 0) - 1
    yield Comparison(f"d fit / d data, against differences: {case.name}", float(abs(gap)), 1e-5)
    ridge = ridge or 1e-3  # A central difference needs room on both sides.
    gap = slopes(ridge)[1] * _STEP * ridge / difference(0, ridge, _STEP * ridge) - 1
    yield Comparison(f"d fit / d ridge, against differences: {case.name}", float(abs(gap)), 1e-5)


def simulation(case: Case) -> Comparison:
    """The worst ratio of a mean standard error to the spread of fits to fresh noise.

    A spread from n draws is itself uncertain by 1 / √(2n). The tolerance is four times that.
    Options that bind leave signal in the residuals, so there the true size of the noise is used.
    """
    draws, fits = _refits(case.name)
    spread = np.std([_signed_like(fits[0], fit) for fit in fits], axis=0, ddof=1)
    errors = map(cp.standard_errors, draws[:20], fits)
    claimed = np.mean([_flat(e) * (case.noise / e.noise if case.options else 1) for e in errors], 0)
    gap = np.abs(np.log((claimed + 1e-9) / (spread + 1e-9))).max()
    name = f"Standard errors against {DRAWS} refits: {case.name}"
    return Comparison(name, float(gap), 4 / np.sqrt(2 * DRAWS))


@cache
def _refits(name: str) -> tuple[list[np.ndarray], list[cp.Result]]:
    """Fresh noise for the case of this name, and the fits to it."""
    case, rng = next(case for case in cases() if case.name == name), np.random.default_rng(2)
    draws = [case.draw(rng) for _ in range(DRAWS)]
    first = case.fit(draws[0])
    return draws, [case.fit(x, first) for x in draws]


def _flat(model: Any) -> np.ndarray:
    return np.vstack([model.weights, *model.factors])


def _signed_like(first: cp.Result, fit: cp.Result) -> np.ndarray:
    """A column's sign follows its largest entry, and noise can change which entry that is."""
    pairs = zip(first.factors, fit.factors, strict=True)
    return np.vstack([fit.weights, *(b * np.sign(np.sum(a * b, axis=0)) for a, b in pairs)])
