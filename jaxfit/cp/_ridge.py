"""`ridge="auto"`: fits along a path of ridges, each tested on data that were hidden from it."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from jaxfit.cp._arguments import FIRST_RIDGE
from jaxfit.cp._divergence._finding import error_of
from jaxfit.cp._divergence._verdict import polish_until_cancelled
from jaxfit.cp._families._study import PartFit, Study
from jaxfit.cp._present._cautions import samples_among
from jaxfit.cp._present._ridge_path import RidgePath, RidgeStep
from jaxfit.cp._problem._model import Model
from jaxfit.cp._search._data import Data
from jaxfit.cp._search._options import Options
from jaxfit.cp._search._progress import Progress
from jaxfit.cp._search._screen import screen
from jaxfit.cp._search._starts import pick

# Each way from FIRST_RIDGE. A lone term of size s dies near a ridge of 3 (s / 4)^(4/3), so 0.1
# leaves only terms that hold a tenth of the squares, and 1e-6 spares those of size 1e-4.
_STRONGER = (3e-3, 1e-2, 3e-2, 1e-1)
_WEAKER = (3e-4, 1e-4, 1e-5, 1e-6, 0.0)
_ALIVE = 1e-8  # A term that a ridge kills shrinks to rounding, and not always to zero.

Starts = Callable[[Study, Data, Options], Model]


def ridge_path(
    study: Study, options: Options, starts: Starts, deadline: float, progress: Progress
) -> RidgePath:
    """`starts` draws the random starts for a part of the data."""
    # A stream of its own, so that a rank is not then tested on the entries that chose its ridge.
    rng = np.random.default_rng([options.seed, 0, 1])
    held_out = study.held_out(samples_among(study.modes, options), rng)
    options = replace(options, starts=study.part_starts)
    walks = [
        _walk(part, replace(part.load(options), deadline=deadline), options, starts)
        for part in held_out.studies
    ]
    steps = []
    for ridge in progress.track((FIRST_RIDGE, *_STRONGER, *_WEAKER), "choosing the ridge"):
        fits = [next(walk) for walk in walks]
        if steps and time.monotonic() > deadline:  # Those fits were cut short, and say nothing.
            break
        misses = held_out.misses(fits, replace(options, ridge=ridge))
        steps.append(_step(ridge, fits, misses))
    return RidgePath(tuple(sorted(steps, key=lambda step: step.ridge)), held_out.hidden)


def _walk(study: Study, data: Data, options: Options, starts: Starts) -> Iterator[PartFit]:
    """The fit at FIRST_RIDGE, and then those on each side of it, each started from the last.

    The middle is the place to begin: no terms cancel for ever there, and few die.
    """

    def fitted(ridge: float, start: Model | None) -> Model:
        return part_model(study, data, replace(options, ridge=ridge), starts, start)

    as_fit = partial(part_fit, data, options)
    model = first = fitted(FIRST_RIDGE, None)
    yield as_fit(first)
    for ridge in _STRONGER:
        model = fitted(ridge, model) if _live(data, model).size else model
        yield as_fit(model)
    model = first
    for ridge in _WEAKER:
        # A dead term has no gradient, so only fresh starts can find a use for it.
        model = fitted(ridge, model if len(_live(data, model)) == options.rank else None)
        yield as_fit(model)


def part_model(
    study: Study, data: Data, options: Options, starts: Starts, start: Model | None = None
) -> Model:
    """A fit with no verdict, from the `start` or else from the best of some random ones."""
    if data.norm == 0:
        return Model(np.zeros((len(rows), options.rank)) for rows in data.fitted_rows)
    if start is None:
        random = starts(study, data, options)
        swept, values, _ = screen(data.screening_problem(options), random, Progress())
        start = pick(swept, int(np.argmin(values)))
    return polish_until_cancelled(data.problem(options), start).model


def part_fit(data: Data, options: Options, model: Model) -> PartFit:
    if data.norm == 0:
        return PartFit(data.at_levels(model), data, 0.0)
    value = data.problem(options).unpenalised().value(model)
    return PartFit(data.to_user(model), data, max(error_of(float(value)), 0.0))


def _live(data: Data, model: Model) -> np.ndarray:
    return np.flatnonzero(data.views.sizes(model) > _ALIVE)


def _step(ridge: float, fits: Sequence[PartFit], misses: np.ndarray) -> RidgeStep:
    cosines = [cosine for fit in fits for cosine in _cosines(fit)]
    squares = float(misses.sum())
    spread = float(misses.std()) * math.sqrt(misses.size)  # The standard error of that sum.
    return RidgeStep(
        ridge=ridge,
        error=float(np.mean([fit.error for fit in fits])),
        held_out=math.sqrt(squares),
        standard_error=math.sqrt(squares + spread) - math.sqrt(squares),
        largest_size=max(float(fit.data.views.sizes(fit.model).max()) for fit in fits),
        terms=min(len(_live(fit.data, fit.model)) for fit in fits),
        congruence=min(cosines, default=None),
    )


def _cosines(fit: PartFit) -> list[float]:
    live = _live(fit.data, fit.model)
    between = fit.data.views.congruence(fit.model, fit.model)[np.ix_(live, live)]
    return between[np.triu_indices(len(live), 1)].tolist()
