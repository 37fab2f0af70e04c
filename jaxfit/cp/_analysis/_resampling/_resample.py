"""`resample`: a fit's uncertainty, from refits to its own samples."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import tee
from typing import Any

import numpy as np

from jaxfit._errors import InputError, whole_number
from jaxfit._labelled._tensor import Mode, Tensor, mode_index
from jaxfit._precision import require_float64
from jaxfit.cp._analysis._fitted import Fitted
from jaxfit.cp._analysis._limit_parts import blocks_of
from jaxfit.cp._analysis._ragged._fitted import FittedSlices, fitted_either, require_slices
from jaxfit.cp._analysis._ragged._refits import slice_refits
from jaxfit.cp._analysis._resampling._aligned import Refit, partner_block, partner_terms
from jaxfit.cp._analysis._resampling._draws import METHODS, Draw, Spread, draws, spread, taken
from jaxfit.cp._analysis._resampling._refits import Case, findings
from jaxfit.cp._analysis._resampling._resampling import BlockSpread, Resampling
from jaxfit.cp._analysis._sensitivity import weight_units
from jaxfit.cp._analysis._tabular import plain
from jaxfit.cp._divergence._finding import Block, Finding, Verdict
from jaxfit.cp._present._listed import listed
from jaxfit.cp._present._result import Result
from jaxfit.cp._problem._model import Model
from jaxfit.cp._problem._terms import unit_columns
from jaxfit.cp._search._data import Data, prepare
from jaxfit.cp._search._progress import Progress
from jaxfit.cp._search._starts import draw_starts, pick
from jaxfit.cp._solvers._driver import Status

_LEAST_SAMPLES = 3
_FEW_SAMPLES = 15  # Both methods rest on many samples. Below this, a note says so.
# Shared among the refits. Where those are few, one that misses its best solution matters more.
_RANDOM_STARTS = 128
_MOST_HELD = 1 << 27  # Loadings of all the refits: 1 GiB.


def resample(
    x: Any,
    result: Result,
    mode: int | str = 0,
    method: str = "bootstrap",
    count: int = 200,
    seed: int = 0,
    *,
    progress: bool = False,
) -> Resampling:
    """Standard errors and 95% intervals that assume only that the samples are independent.

    The slices of `mode` are drawn again, and each draw is fitted under the result's options, from
    the result and from random starts. Each refit has its own verdict. Its terms, and the blocks of
    its limit, are put in the result's order and signs.

    Args:
        x: The data as `fit` had them.
        result: From `fit` or `parafac2`.
        mode: The mode of the samples.
        method: "bootstrap" draws with replacement, and "jackknife" leaves out each slice in turn.
        count: The number of bootstrap refits.
        seed: The same seed gives the same result.
        progress: Show a progress bar on standard error.
    """
    require_float64("cp.resample")
    fit = fitted_either(x, result)
    if isinstance(fit, FittedSlices):
        require_slices(result.modes, mode_index("mode", mode, result.modes))
    n, observed = check_resampling(result.modes, fit.data.counts, result.rank, mode, method, count)
    if not result.sizes.any():
        raise InputError("Every term of this model is zero, so there is nothing to resample.")
    rng = np.random.default_rng(whole_number("seed", seed, 0))
    drawn = draws(method, observed, count, rng)
    counted = Progress(progress, method).track(drawn, "refits")
    refits = [refit for _, refit in zip(counted, _refits(fit, n, drawn, rng), strict=True)]
    return _summary(fit, refits, method, int(seed))


def check_resampling(
    modes: Sequence[Mode],
    counts: Sequence[np.ndarray],
    rank: int,
    mode: Any,
    method: str,
    count: int,
) -> tuple[int, np.ndarray]:
    """The index of `mode`, and which of its levels are observed, from each slice's `counts`."""
    n = mode_index("mode", mode, modes)
    if not isinstance(method, str) or method not in METHODS:
        raise InputError(f"method must be 'bootstrap' or 'jackknife', not {method!r}.")
    observed = counts[n] > 0
    if observed.sum() < _LEAST_SAMPLES:
        raise InputError(
            f"{modes[n].name} has {observed.sum()} observed slices, and resampling needs "
            f"{_LEAST_SAMPLES} or more. Give the mode of the samples."
        )
    refits = whole_number("count", count, 2) if method == "bootstrap" else int(observed.sum())
    if refits * sum(map(len, counts)) * rank > _MOST_HELD:
        raise InputError(
            f"{refits} refits of this model hold more than {_MOST_HELD:.3g} loadings. Use a "
            "bootstrap with a lower count."
        )
    return n, observed


def _refits(
    fit: Fitted | FittedSlices, n: int, drawn: np.ndarray, rng: np.random.Generator
) -> Iterator[Refit]:
    random = min(math.ceil(_RANDOM_STARTS / len(drawn)), max(fit.result.options.starts - 1, 1))
    if isinstance(fit, FittedSlices):
        yield from slice_refits(fit, drawn, random, rng)
        return
    each, again = tee((draw, _drawn_data(fit, n, draw)) for draw in drawn)
    found = findings(_case(fit, n, draw, data, random, rng) for draw, data in again if data.norm)
    nothing = Model(np.zeros_like(factor) for factor in fit.model.factors)
    for draw, data in each:
        # A draw of blank samples alone is fitted exactly, by the zero model.
        finding = next(found) if data.norm else Finding(nothing, 0, Status.FLAT, Verdict.OPTIMUM)
        share = np.sum(draw >= 0) / np.count_nonzero(fit.data.counts[n])
        observed = [counts > 0 for counts in data.counts]
        yield Refit(finding, n, draw, observed, data.norm / math.sqrt(share))


def _drawn_data(fit: Fitted, n: int, draw: Draw) -> Data:
    """Just what `fit` would make of these slices, so that every option keeps its meaning."""
    options, values = fit.result.options, fit.tensor.values
    noise = options.noise
    if noise is not None:
        noise = taken(np.broadcast_to(noise, values.shape), draw, n, np.nan)
    tensor = Tensor(taken(values, draw, n, np.nan), fit.tensor.modes)
    return prepare(tensor, noise, options.loss_function, bool(options.fixed))


def _case(
    fit: Fitted, n: int, draw: Draw, data: Data, random: int, rng: np.random.Generator
) -> Case:
    options, fixed = fit.result.options, fit.result.options.fixed
    # A dead term stays dead in this start, and the random ones may find a use for it.
    growth = (fit.data.norm / data.norm) ** (1 / (len(data.shape) - len(fixed)))
    warm = [taken(f, draw) if m == n else f for m, f in enumerate(fit.model.factors)]
    warm = [
        unit_columns([f])[0] if m in fixed else f * growth * (data.counts[m] > 0)[:, None]
        for m, f in enumerate(warm)
    ]
    fresh = draw_starts(data, replace(options, starts=random + 1, seed=int(rng.integers(1 << 62))))
    for m in fixed:
        fresh.factors[m][:] = warm[m]
    # The first is left out, so that a lone start is of the kind that may have either sign.
    return data.problem(options), [Model(warm), *(pick(fresh, s + 1) for s in range(random))]


def _summary(
    fit: Fitted | FittedSlices, refits: Sequence[Refit], method: str, seed: int
) -> Resampling:
    result, n = fit.result, refits[0].mode
    samples, units = int(np.count_nonzero(fit.data.counts[n])), unit_columns(result.factors)
    diverging = np.isin(range(result.rank), result.limit.terms if result.limit else ())
    readable = np.where(diverging | (result.sizes == 0), np.nan, 1)
    norms, factors, congruences = zip(*(partner_terms(r, units) for r in refits), strict=True)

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
        blocks=tuple(_of_block(block, refits, method, samples) for block in blocks_of(result)),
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


def _notes(result: Result, n: int, samples: int) -> Iterator[str]:
    name = result.modes[n].name
    if result.limit is not None:
        yield f"There are no intervals for {listed('term', result.limit.terms)}, which diverge." + (
            " Those of their sum come from the refits in which as many terms cancel."
            if blocks_of(result)
            else ""
        )
    if samples < _FEW_SAMPLES:
        yield f"With only {samples} slices of {name}, the intervals are rough."
    yield (
        f"The loadings of {name} itself vary here only through the other modes. That leaves out "
        "each slice's own noise, so the figures give them no bands."
    )
