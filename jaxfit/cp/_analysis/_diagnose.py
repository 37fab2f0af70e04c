"""Leverage and residuals by slice, to spot outliers."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from jaxfit._labelled._tensor import Mode
from jaxfit._table import Table
from jaxfit.cp._analysis._fitted import fitted
from jaxfit.cp._analysis._tabular import Numbers, Tabular, as_array, cell, plain
from jaxfit.cp._arrays import own_devices
from jaxfit.cp._present._result import Result

_LEVERAGE_RATIO = 3
_LEAST_LEVERAGE = 0.2  # Keeps the peaks of a long spectrum from standing out.
_SHORT_MODE_RATIO, _LEAST_EASED, _OWN_TERM = 2, 2 / 3, 0.99
_RESIDUAL_RATIO = 2
_ROUNDING = 1e-7  # An error this small leaves residuals that mean nothing.
_MOST_SHOWN = 5


@dataclass(frozen=True)
class Slices:
    """One mode's name, and each slice's leverage and residual. None where wholly missing."""

    name: str
    leverage: Numbers
    residuals: Numbers


@dataclass(frozen=True)
class Outlier:
    """A slice that stands out. The ratios are to its mode's mean leverage and median residual."""

    mode: int
    level: int
    label: str
    leverage: float
    leverage_ratio: float
    residual: float
    residual_ratio: float
    reason: str


@dataclass(frozen=True)
class Diagnosis(Tabular):
    """The figures for the slices of all `modes`, and the `outliers` of each, worst first."""

    modes: tuple[Slices, ...]
    outliers: tuple[Outlier, ...]

    @property
    def leverage(self) -> tuple[np.ndarray, ...]:
        """For each mode, each slice's pull on the model, from 0 to 1."""
        return tuple(as_array(mode.leverage) for mode in self.modes)

    @property
    def residuals(self) -> tuple[np.ndarray, ...]:
        """For each mode, each slice's root mean square residual, in the units of the data."""
        return tuple(as_array(mode.residuals) for mode in self.modes)

    @property
    def table(self) -> Table:
        header = ("mode", "slice", "index", "leverage", "× mean", "residual", "× median", "why")
        rows, notes = [], [] if self.outliers else ["No slice stands out."]
        for n, mode in enumerate(self.modes):
            own = [outlier for outlier in self.outliers if outlier.mode == n]
            rows += [(mode.name, *_cells(outlier)) for outlier in own[:_MOST_SHOWN]]
            if len(own) > _MOST_SHOWN:
                notes.append(f"In {mode.name}, {len(own)} stand out. The worst are shown.")
        if np.isnan(self.leverage[0]).all():
            notes.append(
                "A slice stands out if its root mean square deviance residual is above "
                f"{_RESIDUAL_RATIO} times the median. Leverage belongs to least squares."
            )
            return Table(header[:3] + header[5:7], [row[:3] + row[5:7] for row in rows], notes)
        notes.append(
            f"A slice stands out if its leverage is above both {_LEAST_LEVERAGE:g} and "
            f"{_LEVERAGE_RATIO} times its mode's mean, or if its root mean square residual is "
            f"above {_RESIDUAL_RATIO} times the median. In a short mode, a leverage above both "
            f"{_LEAST_EASED:.2f} and {_SHORT_MODE_RATIO} times the mean is enough, and so is one "
            f"above {_OWN_TERM:g}."
        )
        return Table(header, rows, notes)


@own_devices()
def diagnose(x: Any, result: Result) -> Diagnosis:
    """Each slice's leverage and residual, and the slices that stand out by either.

    Leverage is the diagonal of A (AᵀA)⁺ Aᵀ, for a mode's factor A. A slice with a high residual is
    unlike the model. One with high leverage has shaped the model, and so may hide its residual.
    Under `noise`, residuals and the rows of A are divided by their noise, relative to the typical.
    Under a loss other than squares the residuals are deviance residuals, and leverage is NaN.
    PARAFAC2's rows do not correspond between slices, so that mode has no figures.
    """
    fit, modes, outliers = fitted(x, result), [], []
    misfits = fit.study.slice_misfits(fit.data, result)
    for n, (mode, counts) in enumerate(zip(result.modes, fit.data.counts, strict=True)):
        if n not in misfits:
            modes.append(Slices(mode.name, (), ()))
            continue
        seen = np.where(counts > 0, 1, np.nan)
        # A noisy slice pulls less on the model, in proportion to its mean weight.
        pull = np.sqrt(misfits[n].weight / np.maximum(counts, 1))
        live = result.factors[n][:, result.sizes > 0] * pull[:, None]
        leverage = seen * (_leverage(live) if result.options.loss_kind.least_squares else np.nan)
        residuals = np.sqrt(misfits[n].deviance / (seen * counts)) * fit.data.norm
        modes.append(Slices(mode.name, plain(leverage), plain(residuals)))
        found = _outliers(n, mode, leverage, residuals, exact=result.error < _ROUNDING)
        outliers += sorted(found, key=_severity, reverse=True)
    return Diagnosis(tuple(modes), tuple(outliers))


def _leverage(factor: np.ndarray) -> np.ndarray:
    return np.sum(factor * np.linalg.pinv(factor, rcond=1e-10).T, axis=1)


def _outliers(
    n: int, mode: Mode, leverage: np.ndarray, residuals: np.ndarray, exact: bool
) -> Iterator[Outlier]:
    typical = max(np.nanmedian(residuals), _ROUNDING * np.nanmax(residuals))
    mean = np.nan if np.isnan(leverage).all() else float(np.nanmean(leverage))
    pull, misfit = leverage / (mean or 1), residuals / (typical or 1)
    tests = {
        "leverage": leverage > _high_leverage(mean),
        "residual": (misfit > _RESIDUAL_RATIO) & (not exact),
    }
    for i in np.flatnonzero(tests["leverage"] | tests["residual"]).tolist():
        figures = [float(values[i]) for values in (leverage, pull, residuals, misfit)]
        reason = " and ".join(name for name, failed in tests.items() if failed[i])
        yield Outlier(n, i, mode.label(i), figures[0], figures[1], figures[2], figures[3], reason)


def _high_leverage(mean: float) -> float:
    """Leverage cannot pass 1, so in a short mode three times its mean is out of reach.

    The bar then eases to twice the mean, and in the shortest modes to having a term to oneself.
    With no more levels than terms, every leverage is 1, and none stands out.
    """
    eased = min(max(_SHORT_MODE_RATIO * mean, _LEAST_EASED), _OWN_TERM)
    return max(_LEAST_LEVERAGE, min(_LEVERAGE_RATIO * mean, eased), mean + _ROUNDING)


def _severity(outlier: Outlier) -> float:
    return np.fmax(
        outlier.leverage_ratio / _LEVERAGE_RATIO, outlier.residual_ratio / _RESIDUAL_RATIO
    )


def _cells(outlier: Outlier) -> tuple[str, ...]:
    return (
        outlier.label,
        str(outlier.level),
        cell(outlier.leverage, ".3f"),
        cell(outlier.leverage_ratio, ".1f"),
        cell(outlier.residual, ".3g"),
        cell(outlier.residual_ratio, ".1f"),
        outlier.reason,
    )
