"""The panels with a value for each level of a mode: loadings, residuals and leverage."""

from collections.abc import Sequence

import numpy as np

from jaxfit.cp import Diagnosis, Result
from jaxfit.report._panels import COLOURS, GREY, Panel
from jaxfit.report._profiles import Series, profile


def term_labels(result: Result) -> list[str]:
    """Each term's name, with the reason not to read it, if there is one."""
    marks = dict.fromkeys(np.flatnonzero(result.weights == 0).tolist(), " (dead)")
    marks |= dict.fromkeys(_diverging(result), " (diverges)")
    return [f"term {r}{marks.get(r, '')}" for r in range(result.rank)]


def loading_panels(result: Result, errors: Sequence[np.ndarray] | None) -> list[Panel]:
    """One panel a mode. `errors` has a standard error for each entry of each factor."""
    return [
        profile(f"Loadings: {mode.name}", mode, term_series(result, factor, error), one_scale=True)
        for mode, factor, error in zip(
            result.modes, result.factors, errors or [None] * len(result.modes), strict=True
        )
    ]


def slice_panels(result: Result, diagnosis: Diagnosis) -> list[Panel]:
    """One panel a mode, with the slices that stand out in red."""
    return [
        profile(
            f"Residuals and leverage: {mode.name}", mode, _measures(diagnosis, n), one_scale=False
        )
        for n, mode in enumerate(result.modes)
    ]


def _diverging(result: Result) -> tuple[int, ...]:
    return result.limit.terms if result.limit else ()


def term_series(result: Result, factor: np.ndarray, errors: np.ndarray | None) -> list[Series]:
    return [
        Series(
            name,
            factor[:, r] * (result.weights[r] != 0),
            COLOURS[r % len(COLOURS)],
            suspect=r in _diverging(result),
            errors=None if errors is None else errors[:, r],
        )
        for r, name in enumerate(term_labels(result))
    ]


def _measures(diagnosis: Diagnosis, n: int) -> list[Series]:
    outliers = [outlier for outlier in diagnosis.outliers if outlier.mode == n]
    measures = {"residual": diagnosis.residuals[n], "leverage": diagnosis.leverage[n]}
    return [
        Series(name, values, GREY, flagged=[o.level for o in outliers if name in o.reason])
        for name, values in measures.items()
    ]
