"""What PARAFAC2 adds to the search: its starts, and a way out of its commonest local minimum."""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain

import numpy as np

from jaxfit.cp._divergence._finding import Finding
from jaxfit.cp._divergence._verdict import decide_from
from jaxfit.cp._families.parafac2._data import RaggedData
from jaxfit.cp._families.parafac2._gauge import COLUMNS, ROWS, SLICES
from jaxfit.cp._families.parafac2._hessian import surveyed
from jaxfit.cp._problem._constraints import Constraints, FeasibleSet
from jaxfit.cp._problem._model import Model
from jaxfit.cp._problem._problem import Problem
from jaxfit.cp._problem._terms import unit_columns
from jaxfit.cp._search._options import Options
from jaxfit.cp._search._plan import Plan
from jaxfit.cp._search._progress import Progress
from jaxfit.cp._search._search import Search, agree, best_of, search
from jaxfit.cp._search._starts import batch_generator, batched, pick
from jaxfit.cp._solvers._batch import sweep_batch, sweep_one

_MOST_RESTARTS = 6
_SWEEPS, _UNSIGNED_SWEEPS = 5, 15
_MOST_FOLLOWED, _SAME = 2, 0.99
_GAIN = 1e-7  # The share of the objective that a change of signs must gain.


def draw_ragged_starts(data: RaggedData, options: Options, batch: int = 0) -> Model:
    """Positive scores, and loadings that mix the leading principal axes or at first are those."""
    rng = batch_generator(options, batch)
    count, rank = options.starts, options.rank
    mixes = rng.standard_normal((count, data.leading.shape[1], rank))
    if batch == 0:
        mixes[0] = np.eye(*mixes.shape[1:]) + 0.01 * mixes[0]
    loadings = data.leading @ mixes
    if COLUMNS in options.nonnegative:
        loadings = np.abs(loadings)
    scores, loadings = unit_columns(
        [rng.uniform(0.5, 1.5, (count, data.shape[SLICES], rank)), loadings]
    )
    starts = Model([scores, np.tile(np.eye(rank), (count, 1, 1)), loadings])
    return data.on_splines(starts)


def with_signs(starts: Model, data: RaggedData, options: Options, rough: Problem) -> Model:
    """Give every third start the signs of scores that its loadings show, and the last one too.

    The last one's loadings are fitted first, with F held at the identity, where no sign matters.
    """
    if SLICES in options.nonnegative or options.rank == 1 or options.starts < 3:
        return starts
    scores, _, loadings = starts.factors
    held = FeasibleSet.of(Constraints(nonnegative=options.nonnegative, fixed=(ROWS,)), data.views)
    fitted = sweep_one(replace(rough, constraints=held), pick(starts, -1), _UNSIGNED_SWEEPS).factors
    scores[-1], loadings[-1] = np.abs(fitted[SLICES]), fitted[COLUMNS]
    signed = sorted({*range(2, len(scores), 3), len(scores) - 1})
    scores[signed] *= signs_seen(data, data.at_levels(starts).factors[COLUMNS][signed])
    return starts


def signs_seen(data: RaggedData, loadings: np.ndarray) -> np.ndarray:
    """In each slice, the sign of the product of each term's profile with the first term's."""
    x = np.asarray(data.imputed.x)[: data.shape[SLICES], :, : loadings.shape[1]]
    profiles = x @ np.linalg.pinv(loadings).mT[:, None]
    return np.where(np.sum(profiles * profiles[..., :1], axis=2) < 0, -1, 1)


def search_slices(data: RaggedData, options: Options, plan: Plan, progress: Progress) -> Search:
    """Search, and again for as long as some slice fits better with a score of the other sign.

    The objective has a ridge wherever a score is zero, which no descent crosses. Each slice has
    such minima of its own, so with many slices no start gets all of them right.
    """
    problem, imputed = data.problem(options), data.screening_problem(options)
    # A lone start is swept on the whole slices anyway.
    subspace = imputed.observations.screening_subspace(imputed, options.rank)
    rough = subspace.problem if subspace and subspace.is_close and options.starts > 1 else imputed
    more = (with_signs(each, data, options, rough) for each in chain([plan.first], plan.more))
    first = next(more)
    if data.has_gaps:
        found = _from_imputed(problem, search(imputed, first, progress, settle=False, more=more))
        rough = problem
    else:
        found = search(problem, first, progress, more=more)
    for _ in range(0 if SLICES in options.nonnegative or options.rank == 1 else _MOST_RESTARTS):
        best = found.best
        if best.is_exact or problem.is_late:
            break
        scores, *others = best.model.factors
        flipped = with_best_signs(problem, best.model, _GAIN * best.value, rough)
        if np.array_equal(flipped, scores):
            break
        onward = decide_from(problem, sweep_one(rough, Model([flipped, *others]), _SWEEPS))
        if onward.value >= best.value * (1 - _GAIN):
            break
        found = replace(found, best=onward, findings=[*found.findings, onward])
    return found


def _from_imputed(problem: Problem, rough: Search) -> Search:
    """Follow the best few distinct solutions for the imputed slices on the true ones."""
    firsts: list[Model] = []
    for model in (each.model for each in sorted(rough.findings, key=lambda each: each.value)):
        if len(firsts) < _MOST_FOLLOWED and all(problem.likeness(model, m) < _SAME for m in firsts):
            firsts.append(model)
    findings: list[Finding] = []
    for model in firsts:
        racing = replace(problem, cutoff=min((each.value for each in findings), default=math.inf))
        findings.append(decide_from(racing, sweep_one(problem, model, _SWEEPS)))
    best = best_of(findings)
    return Search(best, findings, rough.agreeing if agree(findings[0], best) else 1, rough.starts)


def with_best_signs(
    problem: Problem, model: Model, least_gain: float, rough: Problem | None = None
) -> np.ndarray:
    """The scores, with one sign changed and the rest refitted in each slice that gains by it."""
    flips = 1 - 2 * np.eye(model.rank)[: 1 if model.rank == 2 else None]  # −(a, −b) is (−a, b).
    starts = [model.factors[SLICES] * flip for flip in flips]
    return best_scores(problem, model, starts, least_gain, rough)


def best_scores(
    problem: Problem,
    model: Model,
    starts: Sequence[np.ndarray],
    least_gain: float = 0.0,
    rough: Problem | None = None,
) -> np.ndarray:
    """For each slice, the best of the model's scores and those that ALS reaches from `starts`.

    The sweeps may be those of a `rough` problem. The choice is made on the true one.
    """
    scores, *others = model.factors
    first = batched([Model([start, *others]) for start in starts])
    swept = sweep_batch(scores_only(rough or problem), first, _SWEEPS)[0]
    rivals = [model, *(pick(swept, n) for n in range(len(starts)))]
    costs = np.array([_slice_costs(problem, rival) for rival in rivals])
    costs[0] -= least_gain
    best = np.argmin(np.nan_to_num(costs, nan=np.inf), axis=0)
    return np.stack([rival.factors[SLICES] for rival in rivals])[best, np.arange(len(scores))]


def scores_only(problem: Problem) -> Problem:
    """With F and the loadings held and no bound, so that each slice is a problem of its own."""
    nonnegative = {SLICES} & set(problem.constraints.nonnegative)
    held = Constraints(nonnegative=tuple(nonnegative), fixed=(ROWS, COLUMNS))
    return replace(problem, constraints=FeasibleSet.of(held, problem.views))


def _slice_costs(problem: Problem, model: Model) -> np.ndarray:
    scores = model.factors[SLICES]
    return surveyed(problem, model).misfits[: len(scores)] + problem.ridge * np.sum(
        scores**2, axis=1
    )
