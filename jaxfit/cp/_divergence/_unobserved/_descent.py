"""Carry growing terms to their limit, and back again on any side where the error is lower."""

import math
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float

from jaxfit.cp._divergence._sensitivity import observed_sizes, sensitivity_at
from jaxfit.cp._divergence._unobserved._frame import Frame
from jaxfit.cp._divergence._unobserved._landscape import minimise_across
from jaxfit.cp._divergence._unobserved._scalings import (
    MOST_SCALINGS,
    Scalings,
    multipliers,
    rescaled,
    scalings,
)
from jaxfit.cp._divergence._unobserved._tiles import Tiling, tile
from jaxfit.cp._problem._model import Model, stack
from jaxfit.cp._problem._problem import Problem
from jaxfit.cp._tolerances import FREE_SCALING, VANISHED

_MOSTLY_SEEN = 0.9  # A term with this share of its norm on observed entries is not growing.
_GAP = 10  # Scalings are taken as a set only if the next costs this many times more.
_STAGES, _STAGE_STEPS = 10, 4
_DEPTH = VANISHED / 100
# A scaling past e to this power has misread its powers, and its products would overflow.
_MOST_LOG = 100


class Side(NamedTuple):
    """One way back from a term's limit: its bands `flip`, and its orders grow to `amplitudes`."""

    tiling: Tiling
    flip: Bool[np.ndarray, " bands"]
    amplitudes: Float[np.ndarray, " orders"]


def gentle_scalings(frame: Frame, model: Model, most: float) -> list[Scalings]:
    """For each term that has some, the scalings that cost less than `most`."""
    problem = frame.problem
    sensitivity = sensitivity_at(problem, model)
    if not sensitivity.explicit:
        return []
    seen, found = observed_sizes(model, sensitivity), []
    is_unseen = (seen > 0) & (seen < _MOSTLY_SEEN * problem.sizes(model))
    for term in filter(is_unseen.item, frame.lone_terms(model)):
        own = scalings(problem, model, sensitivity, term)
        costs = np.append(own.costs, 1)
        ends = (costs[:-1] < most) & (costs[1:] > _GAP * costs[:-1])
        ends |= (costs[:-1] < FREE_SCALING) & (costs[1:] >= FREE_SCALING)
        if ends[:MOST_SCALINGS].any():
            found.append(own.first(np.flatnonzero(ends[:MOST_SCALINGS])[-1] + 1))
    return found


def towards_limit(frame: Frame, model: Model, gentle: list[Scalings]) -> Model:
    """Go on along the scalings until they cost nothing.

    They are only roughly known at first, so the term is refitted after each stage.
    """
    problem = frame.problem
    for _ in range(_STAGES):
        if not (moving := [found for found in gentle if found.costs[-1] >= FREE_SCALING]):
            break
        for found in moving:
            by = multipliers(problem, model, found, _onward(model, found))
            model = rescaled(model, found.term, by)
        model = minimise_across(frame, model, gentle, _STAGE_STEPS).model
        sensitivity = sensitivity_at(problem, model)
        seen = observed_sizes(model, sensitivity)
        after = [
            (scalings(problem, model, sensitivity, old.term).first(len(old.costs)), old)
            for old in gentle
            if seen[old.term] > 0
        ]
        gentle = [new for new, old in after if new.costs[-1] < max(old.costs[-1], FREE_SCALING)]
    return model


def tilings(frame: Frame, model: Model) -> list[Tiling]:
    """Those of the terms that have observed entries on the way to zero."""
    tiled = (tile(frame.problem, model, own) for own in gentle_scalings(frame, model, FREE_SCALING))
    return [tiling for tiling in tiled if tiling is not None and len(tiling.orders)]


def at_limit(frame: Frame, model: Model) -> Model:
    """With the entries that have all but vanished put below rounding."""
    for tiling in tilings(frame, model):
        unflipped = np.zeros(len(tiling.bands), bool)
        model = placed(frame.problem, model, side_of(tiling, unflipped, 0.0))
    return model


def side_of(tiling: Tiling, flip: np.ndarray, amplitudes: np.ndarray | float) -> Side:
    """The leading orders get these amplitudes, or with zero stay at the limit. The rest follow."""
    leading = np.maximum(np.broadcast_to(amplitudes, tiling.leading.shape), _DEPTH)
    return Side(tiling, flip, np.where(tiling.leading, leading, leading.max()))


def placed(problem: Problem, model: Model, side: Side) -> Model:
    tiling, flip, amplitudes = side
    logs = tiling.logs(np.log(tiling.amplitudes / amplitudes))
    if logs is None or np.abs(logs).max() > _MOST_LOG:
        return model
    by = multipliers(problem, model, tiling.scalings, logs @ tiling.bands)
    return rescaled(model, tiling.scalings.term, np.where(flip @ tiling.bands, -by, by))


def _onward(model: Model, found: Scalings) -> Float[np.ndarray, " rows"]:
    """The logarithms of the loadings show how far the term has come along each scaling."""
    sizes = np.abs(np.where(found.live, stack(model)[:, found.term], 1))
    travelled = (found.shares * np.log(sizes)) @ found.directions
    logs = found.powers @ np.where(found.costs >= FREE_SCALING, travelled, 0)
    return logs * max(math.log(10), -math.log(found.costs[-1]) / 3) / (np.ptp(logs) or 1)
