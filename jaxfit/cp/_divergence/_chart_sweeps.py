"""Alternating least squares in the chart, for many problems at once.

On the factors, sweeps only crawl after terms that cancel. In the chart the limit is an ordinary
point, which about a hundred sweeps reach to rounding, and under `vmap` they cost less than one step
of Newton's method. This only supplies a start: the evidence is Newton's, as in any fit.

The roots of a group enter by their **spread**, which is half the sum of their squares. The model is
linear in it, to first order, and it is zero at the limit.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Float

from jaxfit.cp._arrays import Array, Flag, Scalar, nonzero
from jaxfit.cp._divergence._curves import Curve, moved_to, to_nodes, to_point
from jaxfit.cp._divergence._roots import tightest_roots
from jaxfit.cp._problem._contract import Grams, Rows
from jaxfit.cp._problem._kernel import jit_quickly, pad
from jaxfit.cp._problem._model import Model, spans
from jaxfit.cp._problem._observations import Observations
from jaxfit.cp._problem._problem import Problem
from jaxfit.cp._solvers._batch import batch_width
from jaxfit.cp._solvers._lanes import in_lanes
from jaxfit.cp._solvers._updates import solved

# Coefficients are of about unit length. Once a sweep moves none by more than this, what is left of
# the way is too short for Newton's first step to gain anything.
_STILL = 1e-9
_NEARLY_STILL = 1e-6  # From here Newton's method needs only a few steps.
_SWEEPS, _ROUNDS = 50, 6  # Between rounds, the lanes that have come to rest are dropped.
_LEAST_CASES = 16  # With fewer, the compilation costs more than it saves.
_NODES_STEP = 4  # The nodes are padded to a multiple of this, so that most layouts compile alike.


class _Lift(NamedTuple):
    """From coefficients to a CP model, as in `Nodes`.

    The nodes have these `weights` at the limit. Each group's spread adds its row of `bends`.
    """

    powers: Float[Array, "modes rank nodes"]
    weights: Float[Array, " nodes"]
    bends: Float[Array, "rank nodes"]


# Every mode's transposed coefficients side by side, and then a column for the spreads, each of
# which is in the row of its group's first term.
Point = Float[Array, "rank rows+1"]


class _Motion(NamedTuple):
    """`change` is the most that the last sweep moved any coefficient."""

    point: Point
    previous: Point
    momentum: Scalar
    change: Scalar


class Swept(NamedTuple):
    """`curves` that are not `at_rest` are most often drawing another term into a group."""

    curves: list[Curve]
    at_rest: bool


def can_sweep_chart(problem: Problem) -> bool:
    """Under least squares without constraints or smooth modes, where sweeps are cheap."""
    observations = problem.observations
    is_free = problem.is_squares and not (problem.constraints.codes.any() or observations.bases)
    is_small = not observations.is_large and observations.mesh is None
    return is_free and is_small and problem.costs.cheap_sweeps


def swept_curves(cases: Sequence[tuple[Problem, Sequence[Curve]]]) -> list[Swept | None]:
    """Each problem's curves after sweeps, with the groups that have no spread left at their limit.

    The terms of a group must cancel in every view. None stands for curves that were not swept,
    or that overflowed.
    """
    if len(cases) < _LEAST_CASES:
        return [None] * len(cases)
    lifts = [_lift(curves) for _, curves in cases]
    motions = [_at_rest(problem, curves) for problem, curves in cases]
    width = batch_width(cases[0][0], len(motions[0].point))
    moving = list(range(len(cases)))
    for _ in range(_ROUNDS):
        lanes = [(cases[n][0].observations, lifts[n], motions[n]) for n in moving]
        for n, motion in zip(moving, in_lanes(_sweep_lanes, lanes, width), strict=True):
            motions[n] = motion
        moving = [n for n in moving if motions[n].change > _STILL]
    return [
        Swept(_curves_at(motion.point, *case), bool(motion.change < _NEARLY_STILL))
        if np.isfinite(motion.point).all()
        else None
        for motion, case in zip(motions, cases, strict=True)
    ]


def _lift(curves: Sequence[Curve]) -> _Lift:
    limit, parted = to_nodes(curves), to_nodes(curves, [len(c.terms) > 1 for c in curves])
    rank, nodes = limit.powers.shape[1:]
    weights = limit.node_weights(np.zeros(rank))
    own_nodes = limit.heads[:, None] * limit.powers[0]
    bends = own_nodes * (parted.node_weights(np.zeros(rank)) - weights)
    padding = np.eye(nodes, nodes + -nodes % _NODES_STEP)
    return _Lift(limit.powers @ padding, weights @ padding, bends @ padding)


def _at_rest(problem: Problem, curves: Sequence[Curve]) -> _Motion:
    coefficients = Model(to_point(curves).factors[:-1])
    spreads = [np.eye(1, len(c.terms))[0] * np.sum(c.roots**2) / 2 for c in curves]
    rows = pad(coefficients, problem.observations.shape, coefficients.rank)
    point = np.vstack([rows, np.concatenate(spreads)]).T
    return _Motion(point, point, np.float64(0), np.float64(math.inf))


def _curves_at(point: Point, problem: Problem, curves: Sequence[Curve]) -> list[Curve]:
    modes = zip(spans(problem.observations.shape), curves[0].coefficients, strict=True)
    coefficients = [point[:, span].T[: len(like)] for span, like in modes]
    moved = moved_to(curves, Model([*coefficients, point[:, -1:].T]))
    return [_with_spread(curve, curve.roots[0]) for curve in moved]


def _with_spread(curve: Curve, spread: float) -> Curve:
    if not spread:
        return curve.collapsed()
    pattern = tightest_roots(len(curve.terms))
    return replace(curve, roots=pattern * math.sqrt(2 * spread / np.sum(pattern**2)))


@jit_quickly
def _sweep_lanes(batch: tuple[Observations, _Lift, _Motion]) -> _Motion:
    """They end early only when all the lanes are still."""
    observations, lift, motion = batch

    def unfinished(carry: tuple[_Motion, Array]) -> Flag:
        motion, count = carry
        return (count < _SWEEPS) & jnp.any(motion.change > _STILL)

    def step(carry: tuple[_Motion, Array]) -> tuple[_Motion, Array]:
        motion, count = carry
        return jax.vmap(_accelerated)(observations, lift, motion), count + 1

    return lax.while_loop(unfinished, step, (motion, jnp.asarray(0)))[0]


def _accelerated(observations: Observations, lift: _Lift, motion: _Motion) -> _Motion:
    """Nesterov's schedule. The objective's changes are lost in rounding long before the end, so it
    restarts when a sweep turns back instead (O'Donoghue and Candès, 2015)."""
    point, previous, momentum, _ = motion
    ahead = point + momentum * (point - previous)
    swept = _sweep(observations, lift, ahead)
    is_onward = jnp.sum((swept - ahead) * (swept - point)) > 0
    momentum = jnp.where(is_onward, 1 / (2 - momentum), 0)
    return _Motion(swept, point, momentum, jnp.max(jnp.abs(swept - ahead)))


def _sweep(observations: Observations, lift: _Lift, point: Point) -> Point:
    """Minimise over the spreads, and then over each mode's coefficients in turn."""
    coefficients = [point[:, span] for span in spans(observations.shape)]
    at_nodes = [powers.T @ own for powers, own in zip(lift.powers, coefficients, strict=True)]
    spreads, memo = point[:, -1], observations.first_memo(len(lift.weights))
    for n, powers in enumerate(lift.powers):
        (gram, rhs), memo = observations.normal_equations(at_nodes, n, memo)
        if n == 0:  # It carries the nodes' weights, and its own rows are not in its equations.
            spreads = _best_spreads(lift, spreads, at_nodes[0], gram, rhs)
            powers = powers * (lift.weights + spreads @ lift.bends)[None]
        own_gram = jnp.einsum("ra,abi,sb->rsi", powers, gram, powers)
        coefficients[n] = solved(coefficients[n], own_gram, powers @ rhs)
        at_nodes[n] = powers.T @ coefficients[n]
    return jnp.hstack([*coefficients, spreads[:, None]])


def _best_spreads(
    lift: _Lift, spreads: Float[Array, " rank"], unweighted: Rows, gram: Grams, rhs: Rows
) -> Float[Array, " rank"]:
    """The objective is w·(curvature w) − 2 w·pull in the nodes' weights w."""
    curvature = jnp.sum(gram * unweighted[:, None] * unweighted[None], axis=2)
    pull = jnp.sum(rhs * unweighted, axis=1)
    downhill = lift.bends @ (pull - curvature @ (lift.weights + spreads @ lift.bends))
    # Dividing by the sums of the rows lets all the groups move at once without overshooting.
    stiffness = jnp.sum(jnp.abs(lift.bends @ curvature @ lift.bends.T), axis=1)
    return jnp.maximum(spreads + downhill / nonzero(stiffness), 0)
