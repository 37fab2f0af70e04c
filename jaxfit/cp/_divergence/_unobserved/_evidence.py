"""The verdict on terms that grow where the data are missing.

A limit of this kind can usually be approached with either sign of the vanishing entries. One of
the signs then fits better than the limit, and a finite optimum lies on that side. So the limit is
the answer only where the constraints forbid that sign, or where the data ask for exactly zero.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from fractions import Fraction
from functools import partial

import numpy as np

from jaxfit.cp._divergence._finding import Finding, Growth, Limit, Verdict, error_of, no_worse
from jaxfit.cp._divergence._judge import must_have_optimum, polish
from jaxfit.cp._divergence._sensitivity import has_missing_entries
from jaxfit.cp._divergence._unobserved._descent import (
    Side,
    at_limit,
    gentle_scalings,
    placed,
    side_of,
    tilings,
    towards_limit,
)
from jaxfit.cp._divergence._unobserved._frame import Frame
from jaxfit.cp._divergence._unobserved._landscape import minimise_across
from jaxfit.cp._divergence._unobserved._scalings import Scalings
from jaxfit.cp._divergence._unobserved._tiles import Tiling
from jaxfit.cp._problem._model import Model, spans, stack
from jaxfit.cp._problem._problem import Problem
from jaxfit.cp._solvers._driver import Status
from jaxfit.cp._tolerances import (
    CLEAR_OF_EXACT,
    EXACT,
    FREE_SCALING,
    OPENING,
    SAME_POWER,
    SLOPE_NOISE,
    UNABSORBED,
    VANISHED,
)

# Scalings that cost less than this are followed to their limit, one threshold a round.
_THRESHOLDS = (1e-3, 1e-5, 3e-2, 1e-4, 1e-7, 1e-3)
_STEPS = 40
_MOST_ROWS = 3000  # Past this, a term's eigenproblem takes longer than a fit should.
_SHOWN_SIZE = 3


def examine_growth(problem: Problem, finding: Finding) -> Finding:
    """Follow any terms that grow on missing entries, to a limit or to a finite optimum."""
    if not may_grow(problem, finding.model):
        return finding

    def ordinary(best: Finding, model: Model) -> tuple[Finding, Model]:
        polished = polish(problem, model)
        best = polished if no_worse(polished.value, best.value) else best
        return best, best.model

    return follow_growth(Frame(problem), finding, finding.model, ordinary)


def follow_growth(
    frame: Frame,
    finding: Finding,
    model: Model,
    ordinary: Callable[[Finding, Model], tuple[Finding, Model]],
) -> Finding:
    """`finding`, or one that is no worse. A limit's terms are columns of the frame's `model`.

    Where no term is at a limit of this kind, `ordinary` minimises as if none could be. It gives the
    better finding, and the model to go on from.
    """
    problem, fallback = frame.problem, model
    has_turned_back = False  # Whether the last round left a limit for a side that is lower.
    for threshold in _THRESHOLDS:
        if not has_turned_back:
            gentle = gentle_scalings(frame, model, threshold)
            if not gentle:
                continue
            model = towards_limit(frame, model, gentle)
        has_turned_back = False
        model = at_limit(frame, model)
        free = gentle_scalings(frame, model, FREE_SCALING)
        if not free:
            finding, fallback = ordinary(finding, model)
            if finding.verdict != Verdict.UNDECIDED:
                break
            model = fallback
            continue

        limit, proved = _minimise_limit(frame, model, free)
        model = limit.model
        tiled = tilings(frame, model)
        lower_sides = [side for tiling in tiled if (side := _way_down(tiling, limit.error))]
        for side in lower_sides:
            model = placed(problem, model, side)
            has_turned_back = True
        # The proof took each of the free scalings for a symmetry, so each must still be one.
        are_still_free = [len(t.scalings.costs) for t in tiled] == [len(f.costs) for f in free]
        if proved and are_still_free and not lower_sides:
            found = _established(frame, limit, tiled)
            if found is not None and no_worse(found.value, finding.value):
                return found
            model = fallback
    return finding


def may_grow(problem: Problem, model: Model) -> bool:
    """Whether a term could grow on missing entries, in a way that can be followed."""
    # These limits scale each level on its own, which would take a smooth mode off its splines.
    if problem.observations.bases:
        return False
    if not has_missing_entries(problem) or must_have_optimum(problem, model):
        return False
    is_curved = any(kind.curved for kind in problem.constraints.kinds)
    return not is_curved and sum(model.shape) <= _MOST_ROWS


def _minimise_limit(frame: Frame, model: Model, free: list[Scalings]) -> tuple[Finding, bool]:
    """The minimum of the limit model, and whether it is proved."""
    solution = minimise_across(frame, model, free, _STEPS)
    proved = bool(solution.status == Status.CONVERGED)
    if proved:  # Once more, since a slope of zero has to be told from a very small one.
        solution = minimise_across(frame, solution.model, free, _STEPS)
    return Finding(solution.model, float(solution.value), Status.CONVERGED), proved


def _noise(distance: float) -> float:
    return SLOPE_NOISE * abs(distance) + EXACT


def _way_down(tiling: Tiling, distance: float) -> Side | None:
    """The side of the limit on which the error falls fastest, if it falls on any."""
    flips = tiling.flips()
    falls = np.array([np.where(tiling.leading, -tiling.rises(flip), 0) for flip in flips])
    falls[falls <= _noise(distance)] = 0
    best = np.argmax(np.sum(falls**2, axis=1))
    amplitudes = np.clip(falls[best] / tiling.observed_size, 1e-5, 0.1) * (falls[best] > 0)
    return side_of(tiling, flips[best], amplitudes) if amplitudes.any() else None


def _established(frame: Frame, limit: Finding, tiled: list[Tiling]) -> Finding | None:
    """The finding, if this minimum of the limit model beats all the finite models near it."""
    problem, growths, laws = frame.problem, [], []
    for tiling in tiled:
        exponents = tiling.logs(np.ones(len(tiling.orders)))
        if exponents is None or tiling.amplitudes.max() > VANISHED:
            return None
        excesses = [_excess(frame, limit, tiled, tiling, flip) for flip in tiling.flips()]
        if min(excess for excess, _ in excesses) <= 0:
            return None
        growths.append(_growth(limit.model, tiling, exponents))
        laws.append(_law(limit, tiling, exponents, *min(excesses)))
    constant, exponent = laws[0] if len(laws) == 1 else (math.nan, math.nan)
    law = Limit(
        distance=0.0 if limit.is_exact else limit.error,
        constant=constant,
        exponent=exponent,
        terms=tuple(growth.term for growth in growths),
        kind="unobserved",
        regions=tuple(growths),
    )
    model = limit.model
    for tiling in tiled:
        model = _drawn_back(problem, model, tiling)
    approach = partial(_near_limit, problem, limit.model, tiled)
    return replace(limit, model=model, verdict=Verdict.NO_OPTIMUM, limit=law, approach=approach)


def _near_limit(problem: Problem, model: Model, tiled: list[Tiling], growth: float) -> Model:
    """With the vanishing entries back at 1 / `growth` of each term, on the cheapest side."""
    for tiling in tiled:
        flip = min(tiling.flips(), key=lambda flip: tiling.rises(flip)[tiling.leading].sum())
        model = placed(problem, model, side_of(tiling, flip, 1 / growth))
    return model


def _excess(
    frame: Frame, limit: Finding, tiled: list[Tiling], tiling: Tiling, flip: np.ndarray
) -> tuple[float, int]:
    """How much higher the objective is at `OPENING` on one side, and as which power of it.

    Zero if it is not shown to be higher.
    """
    rises, size = tiling.rises(flip), OPENING * tiling.observed_size
    uphill, level = rises > _noise(limit.error), np.abs(rises) <= EXACT
    doubtful = np.flatnonzero(~uphill & ~level).tolist()
    if not all(tiling.is_outrun(order, uphill) for order in doubtful):
        return 0.0, 0
    if uphill[tiling.leading].all():
        return 2 * size * float(rises[tiling.leading].sum()), 1
    # With no slope, what counts is the part of those entries that other loadings cannot absorb.
    opened = placed(frame.problem, limit.model, side_of(tiling, flip, OPENING * ~uphill))
    refitted = minimise_across(frame, opened, [each.scalings for each in tiled], _STEPS // 2)
    excess = float(refitted.value) - limit.value
    rounding = EXACT * abs(limit.error) + (CLEAR_OF_EXACT * frame.problem.resolution) ** 2
    return (excess, 2) if excess > max((UNABSORBED * size) ** 2, rounding) else (0.0, 0)


def _law(
    limit: Finding, tiling: Tiling, exponents: np.ndarray, excess: float, power: int
) -> tuple[float, float]:
    """C and p, where one order leads. With several, each has its own pace and no one law holds."""
    if tiling.leading.sum() > 1:
        return math.nan, math.nan
    # The term's size is that of the tiles which grow fastest, each as t to the power of its pace.
    paces = tiling.tiles @ exponents
    pace = paces.max()
    fastest = tiling.tiles[paces > pace - SAME_POWER]
    column = stack(limit.model)[:, tiling.scalings.term]
    log_norms = fastest @ np.log(tiling.bands @ column**2) / 2
    # The excess was measured with the vanishing entries at `OPENING`, so the size is wanted there.
    log_t = np.log(tiling.amplitudes[tiling.leading] / OPENING)
    size = np.hypot.reduce(np.exp(log_norms + pace * log_t))
    gap = error_of(excess) if limit.is_exact else excess / (2 * limit.error)
    # At an exact limit the error is the square root of the excess, and elsewhere linear in it.
    error_power = power / 2 if limit.is_exact else power
    exponent = float(Fraction(error_power / pace).limit_denominator(24))
    return gap * float(size) ** exponent, int(exponent) if exponent.is_integer() else exponent


def _growth(model: Model, tiling: Tiling, exponents: np.ndarray) -> Growth:
    """The box of entries that grow fastest. None of them is observed."""
    paces = tiling.tiles @ exponents
    rows = tiling.tiles[paces > paces.max() - SAME_POWER].any(axis=0) @ tiling.bands
    levels = tuple(tuple(np.flatnonzero(rows[own]).tolist()) for own in spans(model.shape))
    return Growth(tiling.scalings.term, levels)


def _drawn_back(problem: Problem, model: Model, tiling: Tiling) -> Model:
    """A model on the way to the limit, with this term about as large as the one to be returned."""
    unflipped, drawn = np.zeros(len(tiling.bands), bool), model
    for amplitude in np.geomspace(OPENING, 0.3, 12):
        drawn = placed(problem, model, side_of(tiling, unflipped, amplitude))
        if problem.sizes(drawn)[tiling.scalings.term] <= _SHOWN_SIZE:
            break
    return drawn
