"""The panels with a value for each level of a mode: loadings, residuals and leverage."""

import numpy as np

from jaxfit.cp import Diagnosis, Resampling, Result, StandardErrors
from jaxfit.cp._exports import Spread
from jaxfit.report._panels import COLOURS, GREY, Panel
from jaxfit.report._profiles import Series, profile


def term_labels(result: Result) -> list[str]:
    """Each term's name, with the reason not to read it, if there is one."""
    marks = dict.fromkeys(np.flatnonzero(result.weights == 0).tolist(), " (dead)")
    marks |= dict.fromkeys(_diverging(result), " (diverges)")
    return [f"term {r}{marks.get(r, '')}" for r in range(result.rank)]


def loading_panels(
    result: Result, errors: StandardErrors | None, resampling: Resampling | None
) -> list[Panel]:
    """One panel a mode, with the resampling's intervals, or else with the standard errors."""
    panels = []
    for n, (mode, factor) in enumerate(zip(result.modes, result.factors, strict=True)):
        title, band = f"Loadings: {mode.name}", None
        if resampling is not None:
            title, band = interval(title, resampling, n, resampling.factors[n])
        elif errors is not None:
            band = factor + np.multiply.outer([-1, 1], errors.factors[n])
        panels.append(profile(title, mode, term_series(result, factor, band), one_scale=True))
    return panels


def interval(
    title: str, resampling: Resampling, n: int, spread: Spread
) -> tuple[str, np.ndarray | None]:
    """The band for mode n, and a title that says what it is. The samples themselves have none."""
    if n == resampling.mode or np.isnan(spread.low).all():
        return title, None
    return f"{title}, with 95% {resampling.method} intervals", np.array([spread.low, spread.high])


def slice_panels(result: Result, diagnosis: Diagnosis) -> list[Panel]:
    """One panel a mode, with the slices that stand out in red."""
    title = (
        "Residuals and leverage" if result.options.loss_kind.least_squares else "Deviance residuals"
    )
    return [
        profile(f"{title}: {mode.name}", mode, _measures(diagnosis, n), one_scale=False)
        for n, mode in enumerate(result.modes)
    ]


def _diverging(result: Result) -> tuple[int, ...]:
    return result.limit.terms if result.limit else ()


def term_series(result: Result, factor: np.ndarray, band: np.ndarray | None = None) -> list[Series]:
    return [
        Series(
            name,
            factor[:, r] * (result.weights[r] != 0),
            COLOURS[r % len(COLOURS)],
            suspect=r in _diverging(result),
            band=None if band is None else band[..., r],
        )
        for r, name in enumerate(term_labels(result))
    ]


def _measures(diagnosis: Diagnosis, n: int) -> list[Series]:
    outliers = [outlier for outlier in diagnosis.outliers if outlier.mode == n]
    measures = {"residual": diagnosis.residuals[n], "leverage": diagnosis.leverage[n]}
    return [
        Series(name, values, GREY, flagged=[o.level for o in outliers if name in o.reason])
        for name, values in measures.items()
        if not np.isnan(values).all()
    ]
