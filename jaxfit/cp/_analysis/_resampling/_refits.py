"""Many problems of one shape, each fitted from a few starts, with their sweeps under `vmap`.

A fit batches many starts over one set of observations. Here each lane of a batch has its own. So
this serves any `Observations` and any loss whose arrays keep their shapes from problem to problem.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import jax
import numpy as np
from jax import lax
from jaxtyping import Float

from jaxfit._errors import InputError
from jaxfit.cp._arrays import Array
from jaxfit.cp._divergence._finding import Finding
from jaxfit.cp._divergence._verdict import decide_from
from jaxfit.cp._problem._kernel import jit_quickly
from jaxfit.cp._problem._model import Model
from jaxfit.cp._problem._problem import Problem
from jaxfit.cp._search._starts import batched
from jaxfit.cp._solvers._als import Motion, accelerated, at_rest
from jaxfit.cp._solvers._batch import (
    batch_width,
    in_best_order,
    in_general,
    pack_batch,
    sweep_batch,
)
from jaxfit.cp._solvers._sweep import Packed, unpack

_SWEEPS, _ROUNDS = 20, 5
# A round that gains less than this share of the objective hands over to Newton. One Newton step
# costs as much as several rounds, and from here it takes one step and the proof.
_SETTLED = 1e-11
_ROUNDS_AHEAD = 10  # A start might yet gain this many times what its last round did.
_JOINED = 0.99
_MOST_PROBLEMS, _MOST_ENTRIES = 40, 1 << 23  # Held at once.

# A problem, and the starts to try on it.
Case = tuple[Problem, Sequence[Model]]


@dataclass
class _Lane:
    """One start on one problem, with what its last round of sweeps gained."""

    problem: Problem
    model: Model
    value: float = math.inf
    gain: float = math.inf


def findings(cases: Iterable[Case]) -> Iterator[Finding]:
    """For each case, where its best start leads. The evidence is that of any other fit."""
    return (decide_from(problem, model) for problem, model in best_starts(cases))


def best_starts(cases: Iterable[Case]) -> Iterator[tuple[Problem, Model]]:
    """Each problem, with the start that is lowest after ALS."""
    for chunk in _chunks(cases):
        # Under least squares, the first sweep brings any start inside the constraints.
        rivals = [
            [_Lane(problem, s if problem.is_squares else problem.project(s)) for s in starts]
            for problem, starts in chunk
        ]
        for _ in range(_ROUNDS):
            _advance([lane for own in rivals for lane in own if lane.gain >= _SETTLED * lane.value])
            rivals = list(map(_hopeful, rivals))
        yield from ((best.problem, best.model) for best, *_ in rivals)


def _chunks(cases: Iterable[Case]) -> Iterator[list[Case]]:
    chunk: list[Case] = []
    for case in cases:
        chunk.append(case)
        if len(chunk) >= min(_MOST_PROBLEMS, _MOST_ENTRIES / case[0].observations.size):
            yield chunk
            chunk = []
    yield chunk


def _hopeful(lanes: list[_Lane]) -> list[_Lane]:
    """The best, and then those that could still overtake it by another way."""
    best, *others = sorted(lanes, key=lambda lane: lane.value)
    if not math.isfinite(best.value):
        raise InputError("The loss is not finite at any start, on a part of the data. Check it.")
    return [best] + [
        lane
        for lane in others
        if lane.value - _ROUNDS_AHEAD * lane.gain < best.value
        and lane.problem.views.likeness(best.model, lane.model) < _JOINED
    ]


def _advance(lanes: list[_Lane]) -> None:
    """One round of sweeps. A draw that happens to have no gaps is batched with its own kind."""
    kinds = defaultdict(list)
    for lane in lanes:
        leaves, structure = jax.tree.flatten(_own_part(lane.problem))
        kinds[structure, *map(np.shape, leaves)].append(lane)
    for alike in kinds.values():
        problem, rank = alike[0].problem, alike[0].model.rank
        width = 1 if problem.observations.is_large else batch_width(problem, rank)
        for at in range(0, len(alike), width):
            batch = alike[at : at + width]
            for lane, model, value in zip(batch, *_swept(batch, width), strict=False):
                finite = math.isfinite(value)
                lane.gain = lane.value - value if finite else 0.0
                lane.model, lane.value = model, float(value) if finite else math.inf


def _swept(lanes: list[_Lane], width: int) -> tuple[list[Model], Float[np.ndarray, " lanes"]]:
    problem, first = lanes[0].problem, lanes[0].model
    if width == 1:  # The fit's own sweep is compiled already, and copies no data.
        swept, values = sweep_batch(problem, Model(f[None] for f in first.factors), _SWEEPS)
        return [Model(f[0] for f in swept.factors)], values
    lanes = lanes + lanes[:1] * (width - len(lanes))  # One width, so one compilation.
    packed = pack_batch(problem, batched([lane.model for lane in lanes]))
    parts = jax.tree.map(lambda *each: np.stack(each), *(_own_part(lane.problem) for lane in lanes))
    packed, values = map(np.asarray, _sweep_lanes(in_general(problem), parts, packed))
    return [unpack(own[:, : first.rank], first.shape) for own in packed], values


def _own_part(problem: Problem) -> tuple[Any, ...]:
    """What differs between the lanes. They share their ridge and their constraints."""
    return problem.observations, problem.loss, problem.energy


@jit_quickly
def _sweep_lanes(
    shared: Problem, parts: tuple[Any, ...], starts: Packed
) -> tuple[Packed, Float[Array, " lanes"]]:
    def advance(problem: Problem, start: Packed) -> Motion:
        return lax.fori_loop(0, _SWEEPS, lambda _, now: accelerated(problem, now), at_rest(start))

    def lane(part: tuple[Any, ...], start: Packed) -> tuple[Packed, Array]:
        problem = replace(shared, observations=part[0], loss=part[1], energy=part[2])
        return in_best_order(advance, problem, start)

    return jax.vmap(lane)(parts, starts)
