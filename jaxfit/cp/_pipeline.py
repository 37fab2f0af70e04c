"""The one way from arguments to a result: check, load, start, search, examine, present."""

import logging
import math
import time
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from jaxfit._errors import InputError, whole_number
from jaxfit.cp._arguments import (
    Request,
    check_memory,
    check_smooth,
    checked_options,
    fixed_factors,
    given_starts,
    open_modes,
)
from jaxfit.cp._arrays import own_devices
from jaxfit.cp._divergence._finding import Finding, Verdict
from jaxfit.cp._families._study import Study
from jaxfit.cp._families._table import family_for
from jaxfit.cp._present._assemble import Fixed, zero_result
from jaxfit.cp._present._cautions import cautioned_mode, with_cautions
from jaxfit.cp._present._conclude import concluded
from jaxfit.cp._present._listed import listed
from jaxfit.cp._present._result import Result
from jaxfit.cp._present._ridge_path import RidgePath, ridge_notices
from jaxfit.cp._present._spectra import spectral_notices
from jaxfit.cp._problem._constraints import check_modes
from jaxfit.cp._problem._losses._deviance import unscaled
from jaxfit.cp._problem._model import Model
from jaxfit.cp._problem._terms import unit_columns
from jaxfit.cp._ridge import Starts, ridge_path
from jaxfit.cp._search._data import Data
from jaxfit.cp._search._examine import examined
from jaxfit.cp._search._options import Options
from jaxfit.cp._search._plan import Plan, place, with_fewest_terms
from jaxfit.cp._search._progress import Progress
from jaxfit.cp._search._search import most_batches
from jaxfit.cp._search._starts import pick
from jaxfit.cp._solvers._driver import Status
from jaxfit.cp._spline_counts import spline_counts


def fit_model(model: str, x: Any, rank: Any, **keywords: Any) -> Any:
    """Fit the `model` of this name, under the keywords of `fit`."""
    asked = Request(rank, **keywords)
    return fit_study(study_for(model, x, asked), asked)


def study_for(model: str, x: Any, asked: Request) -> Study:
    family = family_for(model, x)
    for name in filter(asked.sets, family.lacks):
        raise InputError(f"{family.title} does not take {name}. Leave it out.")
    return family.requested(x, asked)


@own_devices()
def fit_study(study: Study, asked: Request) -> Result:
    began = time.monotonic()
    asked, chosen = _with_splines(study, asked, began)
    path = _ridge_path(study, asked, began) if asked.chooses_ridge else None
    if asked.chooses_ridge:
        asked = replace(asked, ridge=0.0 if path is None else path.chosen.ridge)
    # From fresh starts, so that the same numbers give the same fit when they are asked for.
    result = _fit(study, asked, began)
    chosen += [] if path is None else ridge_notices(path, result.options)
    return replace(result, ridge_path=path, notices=(*result.notices, *chosen))


def _with_splines(study: Study, asked: Request, began: float) -> tuple[Request, list[str]]:
    """With a number for each mode whose splines were left to be chosen, and notices of those."""
    modes = open_modes(asked.smooth, study.modes)
    if not modes:
        return asked, []
    data, options, starts = _for_choosing(study, asked, began)
    if data.norm == 0:
        return replace(asked, smooth=options.smooth), []
    progress = Progress(asked.progress, f"rank {options.rank}")
    counts, notices = spline_counts(study, data, options, modes, starts, progress)
    return replace(asked, smooth=counts), notices


def _ridge_path(study: Study, asked: Request, began: float) -> RidgePath | None:
    """None for data that are all zeros, which no ridge can change."""
    data, options, starts = _for_choosing(study, asked, began)
    if data.norm == 0:
        return None
    progress = Progress(asked.progress, f"rank {options.rank}")
    return ridge_path(study, options, starts, data.deadline, progress)


def _for_choosing(study: Study, asked: Request, began: float) -> tuple[Data, Options, Starts]:
    """For the fits that choose an option, which have half of any time limit."""
    options, fixed, _ = checked(study, asked)
    data = study.load(options)
    _check_coverage(data)
    # Once for all those fits, so that their errors compare.
    _, options = with_loss_settled(study, data, options, _starts(study, data, options, fixed))
    halfway = began + (options.time_limit or math.inf) / 2
    return replace(data, deadline=halfway), options, partial(_starts, fixed=fixed)


def with_loss_settled(
    study: Study, data: Data, options: Options, pilots: Model
) -> tuple[Data, Options]:
    """With any setting that the loss left open taken from fits that begin at the `pilots`."""
    is_tuned = None not in options.loss_function.settings.values()
    options = replace(options, **unscaled(data.loss).settings)
    if is_tuned or data.norm == 0:
        return data, options
    return study.tuned(data, options, pilots)


def _fit(study: Study, asked: Request, began: float) -> Result:
    options, fixed, warm = checked(study, asked)
    rank = options.rank
    options = replace(options, rank=int(min(rank, study.most_terms(options))))

    data = study.load(options)
    _check_coverage(data)
    data = replace(data, deadline=began + (options.time_limit or math.inf))
    first = _starts(study, data, options, fixed)
    if data.norm == 0:
        data, options = with_loss_settled(study, data, options, first)
        nothing = Finding(first, 0.0, Status.FLAT, Verdict.OPTIMUM)
        result = zero_result(data, replace(options, rank=rank), fixed)
        return cautioned(study, data, study.presented(result, data, nothing))

    for notice in _excess_parameters(data, options):
        logging.getLogger("jaxfit").warning("Note: %s", notice)  # Now, before the wait.
        data = replace(data, notices=(*data.notices, notice))
    if warm is not None:
        place(first, _on_scale(warm, data, options.rank), data.views, fixed)
    data, options = with_loss_settled(study, data, options, first)

    problem = data.problem(options)
    is_open_ended = asked.starts is None and warm is None
    batches = most_batches(problem, pick(first, 0)) if is_open_ended else 1
    more = (_starts(study, data, options, fixed, batch) for batch in range(1, batches))
    progress = Progress(asked.progress, f"rank {rank}")
    found = study.search(data, options, Plan(first, more, explore=warm is None), progress)
    found = with_fewest_terms(problem, found, first, progress)
    found, shown = examined(problem, found)

    result = concluded(found, shown, data, replace(options, starts=found.starts), fixed)
    result = _with_spare_terms(study.presented(result, data, found.best), rank)
    return cautioned(study, data, result)


def cautioned(study: Study, data: Data, result: Result) -> Result:
    """With each term's cautions."""
    n = cautioned_mode(result)
    result = replace(result, notices=(*result.notices, *spectral_notices(result)))
    return with_cautions(result, n, study.cosines(result), study.support(data, result, n))


def checked(study: Study, asked: Request) -> tuple[Options, Fixed, Model | None]:
    """The options, the fixed factors and the given starts. Nothing here reads the entries."""
    rank = whole_number("rank", asked.rank, 1)
    shape = study.factor_shape(rank)
    warm, starts = None, study.default_starts
    if asked.init is not None:
        warm = given_starts(study.first_start(asked.init), shape, rank)
        starts = len(warm.factors[0])
    options = checked_options(study.modes, asked, starts)
    study.check(options)
    if options.samples is not None:
        study.check_samples(study.modes, options.samples)
    check_memory(options, shape)
    check_smooth(options, study.modes, shape)
    fixed = fixed_factors(asked.fixed, study.modes, shape, options)
    check_modes(options.constraints, shape, rank)
    return options, fixed, warm


def _check_coverage(data: Data) -> None:
    for n, basis in data.bases.items():
        if flaw := basis.splines.flaw(basis.observed):
            raise InputError(
                f"smooth: with {basis.count} splines in {data.modes[n].name}, {flaw}, so the "
                "curves there are not determined. Use fewer splines, or leave out the levels that "
                "lie far from the rest."
            )


def _starts(study: Study, data: Data, options: Options, fixed: Fixed, batch: int = 0) -> Model:
    starts = study.starts(data, options, batch)
    for n, factor in fixed.items():
        starts.factors[n][:] = unit_columns([factor])[0]
    return starts


def _on_scale(starts: Model, data: Data, rank: int) -> Model:
    """A batch of models in the user's units, as the solvers take them."""
    first, *others = (factor[..., :rank] for factor in starts.factors)
    return data.to_solver(Model([first / data.norm, *others]))


def _excess_parameters(data: Data, options: Options) -> Iterator[str]:
    parameters, entries = data.parameters(options), int(data.counts[0].sum())
    if parameters > entries:
        yield (
            f"Rank {options.rank} has {parameters} free parameters, and the data have {entries} "
            "entries, too few to determine them. The fit may be slow. Lower the rank."
        )


def _with_spare_terms(result: Result, rank: int) -> Result:
    """With terms of weight zero, up to the `rank` that was asked for."""
    spare = rank - result.rank
    if not spare:
        return result
    factors = tuple(
        np.pad(factor, ((0, 0), (0, spare)), constant_values=1 / math.sqrt(len(factor)))
        for factor in result.factors
    )
    notice = (
        f"No tensor of shape {result.shape} can need more than {result.rank} terms, so that rank "
        f"was fitted. The weight of {listed('term', range(result.rank, rank))} is zero."
    )
    return replace(
        result,
        weights=np.pad(result.weights, (0, spare)),
        factors=factors,
        sizes=np.pad(result.sizes, (0, spare)),
        options=replace(result.options, rank=rank),
        notices=(*result.notices, notice),
    )
