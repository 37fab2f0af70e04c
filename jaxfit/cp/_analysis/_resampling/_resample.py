"""`resample`: a fit's uncertainty, from refits to its own samples."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from jaxfit._errors import InputError, whole_number
from jaxfit._precision import require_float64
from jaxfit.cp._analysis._deadline import Deadline
from jaxfit.cp._analysis._fitted import Fitted, fitted
from jaxfit.cp._analysis._resampling._aligned import Refit, partner_block, partner_terms
from jaxfit.cp._analysis._resampling._draws import METHODS, Spread, draws, spread
from jaxfit.cp._analysis._resampling._refits import Case, findings, refits_at_once
from jaxfit.cp._analysis._resampling._resampling import BlockSpread, Resampling
from jaxfit.cp._analysis._samples import check_independent, samples_of
from jaxfit.cp._analysis._sensitivity import weight_units
from jaxfit.cp._analysis._tabular import plain
from jaxfit.cp._arrays import own_devices
from jaxfit.cp._divergence._finding import Block, Finding, Verdict, blocks_of
from jaxfit.cp._families._study import Part, Study, taken
from jaxfit.cp._present._listed import listed
from jaxfit.cp._present._result import Result
from jaxfit.cp._present._scale import balanced_model
from jaxfit.cp._problem._model import Model
from jaxfit.cp._problem._terms import unit_columns
from jaxfit.cp._search._data import Data
from jaxfit.cp._search._progress import Progress
from jaxfit.cp._search._starts import pick
from jaxfit.cp._solvers._batch import batches_at_once
from jaxfit.cp._solvers._driver import Status
from jaxfit.cp._solvers._threads import as_they_end

_LEAST_SAMPLES = 3
_LEAST_REFITS = 39  # With fewer, even the least and the greatest cover less than 95%.
_FEW_SAMPLES = 15  # Both methods rest on many samples. Below this, a note says so.
# Shared among the refits. Where those are few, one that misses its best solution matters more.
_RANDOM_STARTS = 128
_MOST_HELD = 1 << 27  # Loadings of all the refits: 1 GiB.


@own_devices()
def resample(
    x: Any,
    result: Result,
    mode: int | str | None = None,
    method: str = "bootstrap",
    count: int = 200,
    seed: int = 0,
    *,
    samples: int | str | None = None,
    progress: bool = False,
    time_limit: float | None = None,
) -> Resampling:
    """Standard errors and 95% intervals that assume only that the samples are independent.

    The samples are drawn again, and each draw is fitted under the result's options, from
    the result and from random starts. Each refit has its own verdict. Its terms, and the blocks of
    its limit, are put in the result's order and signs.

    Args:
        x: The data as `fit` had them.
        result: From `fit` or `parafac2`.
        mode: Another name for `samples`.
        method: "bootstrap" draws with replacement, and "jackknife" leaves out each slice in turn.
        count: The number of bootstrap refits.
        seed: The same seed gives the same result.
        samples: The mode of the samples, by default that of the fit.
        progress: Show a progress bar on standard error.
        time_limit: Seconds after which a bootstrap makes do with the refits so far. A jackknife
            needs all of its own, and is then refused.
    """
    require_float64("cp.resample")
    deadline, fit = Deadline(time_limit), fitted(x, result)
    n = samples_of(result, samples, mode)
    check_independent(result.options.smooth, result.modes, n)
    check_resampling(fit.study, result.rank, n, method, count)
    if not result.sizes.any():
        raise InputError("Every term of this model is zero, so there is nothing to resample.")
    rng = np.random.default_rng(whole_number("seed", seed, 0))
    drawn = draws(method, fit.data.counts[n] > 0, count, rng)
    counted = Progress(progress, method).track(drawn, "refits")
    refits = []
    for _, refit in zip(counted, _refits(fit, n, drawn, rng), strict=True):
        refits.append(refit)
        if deadline.has_passed:
            break
    if len(refits) == len(drawn):
        return _summary(fit, refits, method, int(seed))
    late = f"The time limit passed after {len(refits)} of {len(drawn)} refits"
    if method == "jackknife" or len(refits) < _LEAST_REFITS:
        raise InputError(f"{late}, too few for intervals. Allow more time.")
    found = _summary(fit, refits, method, int(seed))
    return replace(found, notes=(f"{late}, so the intervals' ends are rough.", *found.notes))


def check_resampling(study: Study, rank: int, n: int, method: str, count: int) -> None:
    """Refuse what cannot be resampled. This needs no fit, so a caller can ask before the wait."""
    if not isinstance(method, str) or method not in METHODS:
        raise InputError(f"method must be 'bootstrap' or 'jackknife', not {method!r}.")
    samples = np.count_nonzero(study.observed_levels()[n])
    if samples < _LEAST_SAMPLES:
        raise InputError(
            f"{study.modes[n].name} has {samples} observed slices, and resampling needs "
            f"{_LEAST_SAMPLES} or more. Give the mode of the samples."
        )
    refits = whole_number("count", count, 2) if method == "bootstrap" else samples
    if refits * sum(study.factor_shape(rank)) * rank > _MOST_HELD:
        raise InputError(
            f"{refits} refits of this model hold more than {_MOST_HELD:.3g} loadings. Use a "
            "bootstrap with a lower count."
        )


def _refits(fit: Fitted, n: int, drawn: np.ndarray, rng: np.random.Generator) -> Iterator[Refit]:
    random = min(math.ceil(_RANDOM_STARTS / len(drawn)), max(fit.result.options.starts - 1, 1))
    seeds = rng.integers(1 << 62, size=len(drawn)).tolist()
    problem = fit.problem
    size = refits_at_once(problem)
    chunks = [np.s_[first : first + size] for first in range(0, len(drawn), size)]
    jobs = [partial(_refitted, fit, n, drawn[own], seeds[own], random) for own in chunks]
    for refits in as_they_end(jobs, batches_at_once(problem)):
        yield from refits


def _refitted(fit: Fitted, n: int, drawn: np.ndarray, seeds: list[int], random: int) -> list[Refit]:
    """A few draws together, each from the fit and from so many `random` starts."""
    parts = [fit.study.drawn(n, draw) for draw in drawn]
    # Each is loaded just as `fit` would load it, so that every option keeps its meaning.
    loaded = [(part, part.study.load(fit.result.options)) for part in parts]
    seeded = zip(loaded, seeds, strict=True)
    cases = [_case(fit, n, part, data, random, seed) for (part, data), seed in seeded if data.norm]
    found = iter(findings(cases))
    samples, refits = np.count_nonzero(fit.data.counts[n]), []
    for part, data in loaded:
        own = _drawn_model(fit.result, n, part)
        if data.norm:
            finding = part.study.lined_up(data.finding_at_levels(next(found)), data, own)
        else:  # A draw of blank samples alone is fitted exactly, by the zero model.
            nothing = Model(np.zeros_like(factor) for factor in own.factors)
            finding = Finding(nothing, 0, Status.FLAT, Verdict.OPTIMUM)
        norm = data.norm / math.sqrt(np.sum(part.levels >= 0) / samples)
        refits.append(Refit(finding, n, part.levels, data.determined, norm))
    return refits


def _drawn_model(result: Result, n: int, part: Part) -> Model:
    factors = balanced_model(result).factors
    return Model(taken(f, part.levels) if m == n else f for m, f in enumerate(factors))


def _case(fit: Fitted, n: int, part: Part, data: Data, random: int, seed: int) -> Case:
    """The part's problem, with the fit itself and so many `random` models to start from."""
    options, fixed = fit.result.options, fit.result.options.fixed
    # A dead term stays dead in this start, and the random ones may find a use for it.
    growth = (fit.data.norm / data.norm) ** (1 / (len(data.shape) - len(fixed)))
    warm = [
        unit_columns([f])[0] if m in fixed else f * growth * (data.counts[m] > 0)[:, None]
        for m, f in enumerate(_drawn_model(fit.result, n, part).factors)
    ]
    fresh = part.study.starts(data, replace(options, starts=random + 1, seed=seed))
    for m in fixed:
        fresh.factors[m][:] = warm[m]
    # The first is left out, so that a lone start is of the kind that may have either sign.
    others = (pick(fresh, s + 1) for s in range(random))
    return data.problem(options), [data.to_solver(Model(warm)), *others]


def _summary(fit: Fitted, refits: Sequence[Refit], method: str, seed: int) -> Resampling:
    result, n = fit.result, refits[0].mode
    samples, views = int(np.count_nonzero(fit.data.counts[n])), fit.study.views
    units = views.unit_factors(Model(result.factors))
    diverging = np.isin(range(result.rank), result.limit.terms if result.limit else ())
    readable = np.where(diverging | (result.sizes == 0), np.nan, 1)
    norms, factors, congruences = zip(
        *(partner_terms(r, units, views) for r in refits), strict=True
    )

    def of_factor(m: int) -> Spread:
        given = result.factors[m]
        if m in result.options.fixed:
            return Spread(np.zeros_like(given), given, given)
        found = spread(method, samples, given * readable, np.array([own[m] for own in factors]))
        return _within(found, 0 if m in result.options.nonnegative else -1, 1)

    weights = np.array(norms) * (weight_units(fit) / fit.data.norm)
    return Resampling(
        method=method,
        seed=seed,
        mode=n,
        modes=tuple(mode.name for mode in result.modes),
        verdicts=tuple(refit.finding.verdict for refit in refits),
        congruences=np.array(congruences) * readable,
        weights=_within(spread(method, samples, result.weights * readable, weights), 0, math.inf),
        factors=tuple(map(of_factor, range(len(units)))),
        blocks=tuple(_of_block(block, refits, method, samples) for block in _limit_blocks(result)),
        fitted_weights=plain(result.weights),
        notes=tuple(_notes(result, n, samples)),
    )


def _of_block(block: Block, refits: Sequence[Refit], method: str, samples: int) -> BlockSpread:
    found = [own for refit in refits if (own := partner_block(refit, block))]

    def of(estimate: np.ndarray, each: list[np.ndarray]) -> Spread:
        return spread(method, samples, estimate, np.reshape(each, (-1, *estimate.shape)))

    bases = (of(basis, [own.bases[m] for own in found]) for m, basis in enumerate(block.bases))
    core = of(block.core, [own.core for own in found])
    return BlockSpread(block.terms, len(found), tuple(_within(b, -1, 1) for b in bases), core)


def _within(found: Spread, least: float, most: float) -> Spread:
    """The jackknife's intervals are symmetric, and can reach past what is possible."""
    return Spread(found.errors, *np.clip([found.low, found.high], least, most))


def _limit_blocks(result: Result) -> tuple[Block, ...]:
    """Finite terms that cancel have intervals of their own."""
    return blocks_of(result.limit) if result.limit else ()


def _notes(result: Result, n: int, samples: int) -> Iterator[str]:
    name = result.modes[n].name
    if result.limit is not None:
        yield f"There are no intervals for {listed('term', result.limit.terms)}, which diverge." + (
            " Those of their sum come from the refits in which as many terms cancel."
            if _limit_blocks(result)
            else ""
        )
    if samples < _FEW_SAMPLES:
        yield f"With only {samples} slices of {name}, the intervals are rough."
    yield (
        f"The loadings of {name} itself vary here only through the other modes. That leaves out "
        "each slice's own noise, so the figures give them no bands."
    )
