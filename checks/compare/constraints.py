"""The optimality conditions of constrained fits, by autodiff of the unconstrained objective."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from checks.compare import Comparison
from checks.compare._cases import RANK, SHAPES, autodiff_gradient, draw, worst
from jaxfit import cp

_KNOWN = np.linspace([1.0, 0.2], [0.1, 1.0], SHAPES[0][2])
_CASES: dict[str, tuple[int, bool, dict[str, Any]]] = {
    "non-negative": (0, False, {"nonnegative": True}),
    "orthogonal": (0, False, {"orthogonal": 0}),
    "bounded": (0, False, {"bound": 0.25}),
    "fixed, ridge": (0, False, {"fixed": {2: _KNOWN}, "ridge": 0.01}),
    "4 modes, mask, ridge, orthogonal, non-negative": (
        1,
        True,
        {"orthogonal": 2, "nonnegative": [0], "ridge": 0.005},
    ),
}


def comparisons() -> Iterator[Comparison]:
    for name, (shape, masked, options) in _CASES.items():
        x = draw(SHAPES[shape], masked, 0.0).x
        yield optimality(name, x, cp.fit(x, RANK, **options))


def optimality(name: str, x: np.ndarray, result: cp.Result) -> Comparison:
    """The worst violation of feasibility, stationarity or a multiplier's sign."""
    options = result.options
    free = [n for n in range(x.ndim) if n not in options.fixed]
    units = [factor / np.linalg.norm(factor, axis=0) for factor in result.factors]
    factors = [u * result.sizes ** (1 / len(free)) if n in free else u for n, u in enumerate(units)]
    gradient = autodiff_gradient(cp.Model(factors), x / np.sqrt(np.nansum(x**2)), options.ridge)
    violations = [np.maximum(result.sizes - (options.bound or np.inf), 0)]
    for n in free:
        factor, force = factors[n], np.asarray(gradient.factors[n])
        if options.bound is not None:  # Only a term at the bound may push, and only outwards.
            push = np.minimum(np.sum(force * units[n], axis=0), 0)
            force = force - units[n] * push * np.isclose(result.sizes, options.bound, rtol=1e-9)
        if (
            n == options.orthogonal
        ):  # The force must be factor @ S, S symmetric, zero on its diagonal.
            multipliers = np.linalg.lstsq(factor, force)[0]
            violations += [multipliers - multipliers.T, np.diag(multipliers)]
            violations += [np.triu(factor.T @ factor, 1)]
            force = force - factor @ multipliers
        violations.append(np.minimum(factor, force) if n in options.nonnegative else force)
    return Comparison(f"optimality conditions ({name})", worst(violations), 1e-9)
