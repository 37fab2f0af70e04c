"""One sample's scores, with the other modes held: a small generalised linear model."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float

from jaxfit._errors import InputError
from jaxfit.cp._arrays import Array, Scalar
from jaxfit.cp._divergence._separation._directions import separating_direction
from jaxfit.cp._families._deviances import deviances
from jaxfit.cp._problem._losses import Loss
from jaxfit.cp._problem._losses._deviance import Deviance, as_deviance
from jaxfit.cp._problem._losses._saturate import saturate
from jaxfit.cp._search._options import Options

Row = Float[np.ndarray, " rank"]

_OFF_ZERO = 1e-14  # A mean of zero has an infinite loss, from which L-BFGS-B cannot recover.


class Design(NamedTuple):
    """A `sample`, each term's value at its entries, and their `weights`. NaN means missing."""

    basis: Float[np.ndarray, "entries rank"]
    sample: Float[np.ndarray, " entries"]
    weights: Float[np.ndarray, " entries"]

    @property
    def seen(self) -> np.ndarray:
        return ~np.isnan(self.sample * self.weights)


@dataclass(frozen=True)
class Regression:
    """The rules of a fit, as they bear on one sample.

    The `ridge` was weighed against the fitted data's `norm` and their `null_deviance`.
    """

    loss: Loss
    nonnegative: bool
    ridge: float
    norm: float
    null_deviance: float | None

    @classmethod
    def of(cls, options: Options, n: int, norm: float, null_deviance: float | None) -> Self:
        ridge = 0.0 if n in options.fixed else options.ridge
        return cls(options.loss_function, n in options.nonnegative, ridge, norm, null_deviance)

    def solve(self, design: Design) -> tuple[Row, float]:
        """The best coefficients of the basis, and their relative error. NaN if none are best."""
        rank = design.basis.shape[1]
        found = None
        if design.seen.any():
            found = self._squares(design) if self.loss.least_squares else self._deviance(design)
        return found or (np.full(rank, np.nan), math.nan)

    def solve_all(self, designs: Iterable[Design]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For each sample its coefficients, its relative error and its deviance."""
        solved = []
        for design in designs:
            row, error = self.solve(design)
            solved.append((row, error, self._misfit(design, row)))
        rows, errors, misfits = map(np.array, zip(*solved, strict=True))
        return rows, errors, misfits

    def _misfit(self, design: Design, row: Row) -> float:
        if np.isnan(row).any():
            return math.nan
        basis, x, weights = (part[design.seen] for part in design)
        with np.errstate(over="ignore"):  # Squares of data in extreme units.
            if self.loss.least_squares:
                return float(weights @ (x - basis @ row) ** 2)
            return float(weights @ deviances(self.loss, x, basis @ row))

    def _squares(self, design: Design) -> tuple[Row, float] | None:
        from scipy.optimize import nnls

        seen, rank = design.seen, design.basis.shape[1]
        precisions = np.sqrt(design.weights[seen])
        x = design.sample[seen] * precisions
        length = float(np.hypot.reduce(x, initial=0)) or 1
        penalty = math.sqrt(self.ridge) * np.eye(rank)
        matrix = np.vstack([design.basis[seen] * precisions[:, None], penalty])
        target = np.concatenate([x / length, np.zeros(rank)])
        row, _, independent, _ = np.linalg.lstsq(matrix, target)
        if independent < rank:
            return None
        if self.nonnegative:
            row = nnls(matrix, target)[0]
        misses = (matrix @ row - target)[:-rank]
        return row * length, float(np.linalg.norm(misses))

    def _deviance(self, design: Design) -> tuple[Row, float] | None:
        from scipy.optimize import minimize

        basis, sample, weights = design
        loss, seen, rank = self.loss, design.seen, basis.shape[1]
        saturated = saturate(loss, sample[seen])
        if not self.ridge and not self._has_best(basis[seen], saturated.escapes):
            return None
        scaled, unit, _ = as_deviance(loss, sample[seen], weights[seen])
        if not isinstance(scaled, Deviance):
            return np.zeros(rank), 0.0

        # The model gives some entries a mean of zero whatever the scores, so they can have no say.
        counted = seen & (basis.any(axis=1) | (not loss.nonnegative))
        entries = np.where(counted, sample, 0), np.where(counted, weights, 0)
        lengths = np.linalg.norm(basis[seen], axis=0)
        lengths = np.where(lengths > 0, lengths, 1)
        columns = basis / lengths
        penalties = self._own_ridge(scaled, unit) / lengths**2

        def objective(row: Row) -> tuple[float, Row]:
            return jax.device_get(_objective(row, columns, *entries, scaled, penalties))

        best = np.where(np.isinf(saturated.m), saturated.escapes, saturated.m)
        start, bounds = np.linalg.lstsq(columns[seen], best / unit)[0], None
        if self.nonnegative:
            start = np.abs(start) + 1e-3
            bounds = [(_OFF_ZERO * loss.nonnegative, None)] * rank
        tight = {"ftol": 1e-15, "gtol": 1e-12}
        found = minimize(
            objective, start, jac=True, method="L-BFGS-B", bounds=bounds, options=tight
        )
        left = objective(found.x)[0] - penalties @ found.x**2
        if sample[seen & ~counted].any():
            left = math.inf
        row = np.where(found.x == _OFF_ZERO, 0, found.x)
        return row * unit / lengths, math.sqrt(max(left, 0))

    def _has_best(self, basis: np.ndarray, escapes: np.ndarray) -> bool:
        if np.linalg.matrix_rank(basis) < basis.shape[1]:
            return False
        return separating_direction(basis, escapes, self.nonnegative) is None

    def _own_ridge(self, scaled: Deviance, unit: float) -> float:
        """The ridge against one sample's own null deviance, for coefficients of this `unit`."""
        if not self.ridge:
            return 0.0
        if self.null_deviance is None:
            raise InputError("This result lacks its null deviance, which scales the ridge. Refit.")
        share = self.null_deviance / self.loss.deviance_factor / float(scaled.null)
        return self.ridge * share * (unit / self.norm) ** 2


@jax.jit
@jax.value_and_grad
def _objective(
    row: Array, columns: Array, x: Array, weights: Array, loss: Loss, penalties: Array
) -> Scalar:
    # An entry with no weight may have a value at which the loss has no slope.
    m = jnp.where(weights > 0, columns @ row, 1)
    return weights @ jnp.where(weights > 0, loss(x, m), 0) + penalties @ row**2
