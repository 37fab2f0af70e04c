"""What PARAFAC2 adds to the search: its starts, and a way out of its commonest local minimum."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from jaxfit.cp._problem._constraints import Constraints, FeasibleSet
from jaxfit.cp._problem._model import Model
from jaxfit.cp._problem._problem import Problem
from jaxfit.cp._problem._ragged._gauge import COLUMNS, ROWS, SLICES
from jaxfit.cp._problem._terms import unit_columns
from jaxfit.cp._search._options import Options
from jaxfit.cp._search._progress import Progress
from jaxfit.cp._search._ragged import RaggedData
from jaxfit.cp._search._search import Search, search
from jaxfit.cp._search._starts import batched, pick
from jaxfit.cp._solvers._batch import sweep_batch
from jaxfit.cp._squares._projected import surveyed

_MOST_RESTARTS = 6
_SWEEPS = 5
_GAIN = 1e-7  # The share of the objective that a change of signs must gain.


def draw_ragged_starts(data: RaggedData, options: Options) -> Model:
    """Loadings that mix the leading principal axes. The first start has the axes themselves.

    Scores are positive, as amounts are, except in every third start.
    """
    rng, count, rank = np.random.default_rng(options.seed), options.starts, options.rank
    mixes = rng.standard_normal((count, data.leading.shape[1], rank))
    mixes[0] = np.eye(*mixes.shape[1:]) + 0.01 * mixes[0]
    loadings = data.leading @ mixes
    if COLUMNS in options.nonnegative:
        loadings = np.abs(loadings)
    scores = rng.uniform(0.5, 1.5, (count, data.shape[SLICES], rank))
    if SLICES not in options.nonnegative:
        scores[2::3] *= signs_seen(data, loadings[2::3])
    scores, loadings = unit_columns([scores, loadings])
    return Model([scores, np.tile(np.eye(rank), (count, 1, 1)), loadings])


def signs_seen(data: RaggedData, loadings: np.ndarray) -> np.ndarray:
    """In each slice, the sign of the product of each term's profile with the first term's."""
    x = np.asarray(data.observations.x)[: data.shape[SLICES], :, : loadings.shape[1]]
    profiles = x @ np.linalg.pinv(loadings).mT[:, None]
    return np.where(np.sum(profiles * profiles[..., :1], axis=2) < 0, -1, 1)


def search_with_signs(problem: Problem, starts: Model, progress: Progress) -> Search:
    """`search`, and again for as long as some slice fits better with a score of the other sign.

    The objective has a ridge wherever a score is zero, which no descent crosses. Each slice has
    such minima of its own, so with many slices no start gets all of them right.
    """
    found = search(problem, starts, progress)
    if SLICES in problem.constraints.nonnegative or starts.rank == 1:
        return found
    for _ in range(_MOST_RESTARTS):
        scores, *others = found.best.model.factors
        if found.best.is_exact:
            break
        flipped = with_best_signs(problem, found.best.model, least_gain=_GAIN * found.best.value)
        if np.array_equal(flipped, scores):
            break
        onward = search(problem, batched([Model([flipped, *others])]), progress)
        if onward.best.value >= found.best.value * (1 - _GAIN):
            break
        found = replace(
            onward, findings=[*onward.findings, *found.findings], agreeing=found.agreeing
        )
    return found


def with_best_signs(problem: Problem, model: Model, least_gain: float) -> np.ndarray:
    """The scores, with one sign changed and the rest refitted in each slice that gains by it."""
    flips = 1 - 2 * np.eye(model.rank)[: 1 if model.rank == 2 else None]  # −(a, −b) is (−a, b).
    return best_scores(problem, model, [model.factors[SLICES] * flip for flip in flips], least_gain)


def best_scores(
    problem: Problem, model: Model, starts: Sequence[np.ndarray], least_gain: float = 0.0
) -> np.ndarray:
    """For each slice, the best of the model's scores and those that ALS reaches from `starts`."""
    scores, *others = model.factors
    first = batched([Model([start, *others]) for start in starts])
    swept = sweep_batch(scores_only(problem), first, _SWEEPS)[0]
    rivals = [model, *(pick(swept, n) for n in range(len(starts)))]
    costs = np.array([_slice_costs(problem, rival) for rival in rivals])
    costs[0] -= least_gain
    best = np.argmin(np.nan_to_num(costs, nan=np.inf), axis=0)
    return np.stack([rival.factors[SLICES] for rival in rivals])[best, np.arange(len(scores))]


def scores_only(problem: Problem) -> Problem:
    """With F and the loadings held and no bound, so that each slice is a problem of its own."""
    nonnegative = {SLICES} & set(problem.constraints.nonnegative)
    held = Constraints(nonnegative=tuple(nonnegative), fixed=(ROWS, COLUMNS))
    return replace(problem, constraints=FeasibleSet.of(held, 3))


def _slice_costs(problem: Problem, model: Model) -> np.ndarray:
    scores = model.factors[SLICES]
    return surveyed(problem, model).misfits[: len(scores)] + problem.ridge * np.sum(
        scores**2, axis=1
    )
