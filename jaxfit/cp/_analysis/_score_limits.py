"""How far a new sample may lie from a model, judged by fitted samples that it has not seen."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from jaxtyping import Float, Int

from jaxfit._errors import InputError
from jaxfit._precision import require_float64
from jaxfit.cp._analysis._deadline import Deadline
from jaxfit.cp._analysis._fitted import Fitted, fitted
from jaxfit.cp._analysis._samples import check_independent, samples_of
from jaxfit.cp._analysis._tabular import Numbers, plain
from jaxfit.cp._arrays import own_devices
from jaxfit.cp._divergence._verdict import polish_until_cancelled
from jaxfit.cp._families._study import taken
from jaxfit.cp._present._result import Result
from jaxfit.cp._present._scale import balanced_model
from jaxfit.cp._problem._losses._deviance import null_deviance
from jaxfit.cp._problem._model import Model
from jaxfit.cp._search._progress import Progress
from jaxfit.cp._search._screen import screen_whole
from jaxfit.cp._search._starts import batched, pick

_LEVEL = 0.95  # The usual warning limit of a control chart.
_FOLDS = 5
_FEWEST = 10  # Samples. A new one passes the largest of fewer than this too often.
_MOST_TESTED = 100  # Samples of a fold. Each is a regression of its own.
_NO_SPREAD = 1e-9  # Of the scores' own size: less variation than this is rounding.


@dataclass(frozen=True)
class ScoreLimits:
    """The `residual` and the `distance` that a share `level` of ordinary samples stay within.

    They are from so many `samples` of `mode`, for the model that has these `weights`.
    """

    mode: str
    residual: float
    distance: float
    level: float
    samples: int
    weights: Numbers

    def __str__(self) -> str:
        return (
            f"The limits are {self.residual:.4g} for the residual and {self.distance:.4g} for the "
            f"distance. About {1 - self.level:.0%} of ordinary samples exceed each. They come from "
            f"{self.samples} fitted samples, each scored on a model that had not seen it."
        )

    def _check_model(self, result: Result) -> None:
        if self.weights != plain(result.weights):
            raise InputError("The limits are of another fit. Give cp.score_limits(x, result).")


@own_devices()
def score_limits(
    x: Any,
    result: Result,
    *,
    samples: int | str | None = None,
    progress: bool = False,
    time_limit: float | None = None,
) -> ScoreLimits:
    """Limits for `score`, on a new sample's residual and on the distance of its scores.

    Each fifth of the samples is scored on the model refitted without it, since the samples that
    shaped a model fit it too well. The limits are the 95th percentiles, and assume no distribution.

    Args:
        x: The data as the fit had them. They should be ordinary samples only.
        result: The fit.
        samples: The mode of the samples, by default that of the fit.
        progress: Show a progress bar on standard error.
        time_limit: Seconds after which no further fifth is begun.
    """
    require_float64("cp.score_limits")
    deadline, original = Deadline(time_limit), fitted(x, result)
    n = samples_of(result, samples, None)
    check_independent(result.options.smooth, result.modes, n)
    if n in result.options.fixed or not result.sizes.any():
        raise InputError("This fit gave the samples no scores of their own, so it has no limits.")
    levels = np.flatnonzero(original.study.observed_levels()[n])
    _check_enough(len(levels), result)
    order = np.random.default_rng(result.options.seed).permutation(levels)
    found = []
    for fold in Progress(progress, "limits").track(np.array_split(order, _FOLDS), "refits"):
        found += _held_out(original, n, fold)
        if deadline.has_passed and len(found) >= _FEWEST:
            break
    _check_enough(len(found), result)
    # A new sample is as likely to fall in any of the gaps between these, in order, as in any other.
    place = min(math.ceil(_LEVEL * (len(found) + 1)), len(found))
    residual, distance = np.sort(found, axis=0)[place - 1].tolist()
    level, name = place / (len(found) + 1), result.modes[n].name
    return ScoreLimits(name, residual, distance, level, len(found), plain(result.weights))


def has_enough(samples: int, result: Result) -> bool:
    """Whether limits can be set. The scores' covariance needs more samples than terms."""
    return samples >= max(_FEWEST, 2 * result.rank)


def distances(
    scores: Float[np.ndarray, "samples rank"], result: Result, n: int
) -> Float[np.ndarray, " samples"]:
    """Hotelling's T² from the fitted scores of mode n. NaN if those are too few to have one."""
    live, missing = result.sizes > 0, result.missing_levels[n] if result.missing_levels else ()
    known = np.delete(result.factors[n], list(missing), axis=0)[:, live]
    if len(known) <= known.shape[1] + 1:
        return np.full(len(scores), np.nan)
    units = np.abs(known).max(axis=0)
    centre = known.mean(axis=0)
    _, spreads, axes = np.linalg.svd((known - centre) / units, full_matrices=False)
    along = (scores[:, live] - centre) / units @ axes.T / np.maximum(spreads, _NO_SPREAD)
    return (len(known) - 1) * np.sum(along**2, axis=1)


def _check_enough(samples: int, result: Result) -> None:
    if not has_enough(samples, result):
        raise InputError(
            f"Limits need {_FEWEST} samples that can be scored, and twice as many as terms. There "
            f"are {samples}. Compare the new samples' residuals with the fitted ones' by eye."
        )


def _held_out(
    original: Fitted, n: int, fold: Int[np.ndarray, " tested"]
) -> Iterator[tuple[float, float]]:
    """The residual and the distance of each sample of a fold that can be scored."""
    refit = _refit_without(original, n, fold)
    if refit is None:
        return
    draw = np.full(len(original.result.factors[n]), -1)
    draw[fold[:_MOST_TESTED]] = fold[:_MOST_TESTED]
    part = original.study.drawn(n, draw)
    scored = part.study.scored(refit, n)
    pairs = np.transpose([scored.residuals, distances(scored.result.factors[n], refit, n)])
    yield from map(tuple, pairs[(part.levels >= 0) & ~np.isnan(pairs).any(axis=1)])


def _refit_without(original: Fitted, n: int, fold: Int[np.ndarray, " tested"]) -> Result | None:
    """The result, moved to the minimum of the other samples. None if nothing is left of it."""
    result, options = original.result, original.result.options
    draw = np.arange(len(result.factors[n]))
    draw[fold] = -1
    part = original.study.drawn(n, draw)
    data = part.study.load(options)
    if data.norm == 0:
        return None
    factors = list(balanced_model(result).factors)
    factors[n] = taken(factors[n], part.levels) * (original.data.norm / data.norm)
    start = batched([data.to_solver(Model(factors))])
    start, _, _ = screen_whole(data.screening_problem(options), start, Progress())
    model = data.to_user(polish_until_cancelled(data.problem(options), pick(start, 0)).model)
    sizes = np.asarray(data.views.sizes(model))
    if not sizes.any():
        return None
    return replace(
        result,
        weights=sizes * data.norm,
        sizes=sizes,
        factors=tuple(data.views.unit_factors(model)),
        missing_levels=tuple(tuple(np.flatnonzero(c == 0).tolist()) for c in data.counts),
        null_deviance=null_deviance(data.loss),
    )
