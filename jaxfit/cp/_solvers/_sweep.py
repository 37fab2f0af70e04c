"""One sweep of alternating least squares, reweighted under any other loss."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Float

from jaxfit.cp._arrays import Array, Scalar, nonzero, on_host
from jaxfit.cp._problem._contract import Rows
from jaxfit.cp._problem._model import Model
from jaxfit.cp._problem._observations import RowQuadratics
from jaxfit.cp._problem._problem import Problem
from jaxfit.cp._solvers._coefficients import stretches, update_coefficients
from jaxfit.cp._solvers._multiplicative import multiplied, multiplied_or_stepped
from jaxfit.cp._solvers._updates import Radius, identity_like, times, update
from jaxfit.cp._tolerances import DORMANT

# The transposed factors, padded with zeros to the longest. A loop can then run over the modes, and
# its body is compiled once.
Packed: TypeAlias = Float[Array, "*batch modes rank longest"]

# Below this many entries, the objective itself costs no more than its expansion in Gram matrices,
# and it keeps the digits that the expansion loses.
_FEW = 512
_TRIALS, _SHRINK = 6, 0.3


def pack(model: Model) -> Packed:
    longest = max(model.shape)
    return jnp.stack([jnp.pad(f.T, ((0, 0), (0, longest - len(f)))) for f in model.factors])


def unpack(packed: Packed, shape: Sequence[int]) -> Model:
    return Model(packed[..., n, :, :levels].mT for n, levels in enumerate(shape))


def sweep(problem: Problem, packed: Packed, boldness: Scalar | float = 0) -> tuple[Packed, Scalar]:
    """Minimise over each movable mode in turn. Returns the new factors and their objective.

    Under a loss with a majorant, a sweep with some `boldness` goes further, but may go uphill.
    """
    observations, constraints = problem.observations, problem.constraints
    shape = observations.shape
    squares = observations if problem.is_squares else None
    if problem.loss.has_majorant:  # One pass of the loss's own arithmetic then serves every mode.
        squares = problem.entries.reweighted(problem.loss, unpack(packed, shape), boldness)

    def update_mode(n: Array, carry: tuple[Packed, Any, Scalar]) -> tuple[Packed, Any, Scalar]:
        packed, memo, quadratic = carry
        radius = None
        if constraints.bound is not None:
            radius = _radius(problem, packed, n)
        basis = observations.bases.get(n) if on_host(n) else None
        if problem.is_multiplicative:
            new = _update_counts(problem, packed, n, radius)
            return _with_rows(packed, n, new), memo, quadratic
        if squares is not None:
            rows = [packed[m, :, :levels] for m, levels in enumerate(shape)]
            (gram, rhs), memo = squares.normal_equations(rows, n, memo)
        else:
            gram, rhs = problem.entries.row_quadratics(problem.loss, unpack(packed, shape), n)
        if basis is None:
            old, penalised = (
                packed[n][:, : rhs.shape[1]],
                gram + problem.ridge * identity_like(gram),
            )
            new = update(constraints, n, old, penalised, rhs, radius)
        else:
            old = packed[n][:, : shape[n]]
            new = update_coefficients(problem, n, old, RowQuadratics(gram, rhs), radius)
        if not problem.takes_whole_steps:
            new = _backtrack(problem, packed, n, old, new - old)
        # A view's last mode is its own, so that mode's quadratic is the view's part of the whole.
        is_last = jnp.any(n == np.array(problem.views.carriers()))
        levels = new if basis is None else new @ basis.T
        quadratic += jnp.where(is_last, jnp.sum(levels * (times(gram, levels) - 2 * rhs)), 0)
        return _with_rows(packed, n, new), memo, quadratic

    memo = None if squares is None else squares.first_memo(packed.shape[1])
    carry = (packed, memo, jnp.zeros((), packed.dtype))
    if on_host(constraints.codes) or observations.bases:
        for n in range(len(shape)):  # Each mode is compiled for its own length and constraint.
            carry = update_mode(n, carry)
    else:
        carry = lax.fori_loop(0, len(shape), update_mode, carry)
    packed, _, quadratic = carry
    if not problem.takes_whole_steps:
        packed = project(problem, packed)  # A shortened step can leave a curved constraint.
    if not (problem.is_squares and observations.has_exact_quadratics) or observations.size < _FEW:
        return packed, problem.value(unpack(packed, shape))
    penalty = problem.ridge * jnp.sum(column_squares(problem, packed))
    return packed, jnp.maximum(problem.energy + quadratic, 0) + penalty


def column_squares(problem: Problem, packed: Packed) -> Float[Array, "modes rank"]:
    """The squared length of each column."""
    if (metric := problem.constraints.metric).roots:
        packed = pack(metric.measured(unpack(packed, problem.observations.shape)))
    return jnp.sum(packed**2, axis=2)


def project(problem: Problem, packed: Packed) -> Packed:
    return pack(problem.project(unpack(packed, problem.observations.shape)))


def _update_counts(problem: Problem, packed: Packed, n: Array, radius: Radius) -> Rows:
    """One mode under the Poisson loss."""
    observations, constraints = problem.entries, problem.constraints
    model = unpack(packed, observations.shape)
    if (curvatures := observations.count_curvatures(problem.loss, model, n)) is not None:
        old = packed[n][:, : curvatures.push.shape[1]]
        new = multiplied_or_stepped(old, curvatures, problem.ridge, radius)
    else:
        push, pull = observations.split_slopes(problem.loss, model, n)
        old = packed[n][:, : pull.shape[1]]
        is_smooth = on_host(n) and n in observations.bases
        stretch = stretches(constraints.metric, n, old) if is_smooth else 1.0
        new = multiplied(old * stretch, push / stretch, pull / stretch, problem.ridge, radius)
        new = new / stretch
    return jnp.where(constraints.each("movable")[n], new, old)


def _radius(problem: Problem, packed: Packed, n: Array) -> Float[Array, " rank"]:
    """How long each column of mode n may be, within the bound."""
    views, bound = problem.views, problem.constraints.bound
    assert bound is not None
    squares = column_squares(problem, packed)
    others = views.products(jnp.where(np.arange(len(packed))[:, None] == n, 1, squares))
    if not views.are_several:
        return bound / nonzero(jnp.sqrt(others[0]))
    reading = jnp.asarray(views.incidence)[:, n, None]
    room = bound**2 - jnp.sum(others * ~reading, axis=0)
    # The first mode's update brings a term within the bound, so only rounding can leave no room.
    room = jnp.maximum(room, DORMANT**2)
    return jnp.sqrt(room / nonzero(jnp.sum(others * reading, axis=0)))


def _backtrack(problem: Problem, packed: Packed, n: Array, old: Rows, step: Rows) -> Rows:
    """Shorten each level's step until its slice's loss does not rise."""
    observations, constraints = problem.observations, problem.constraints
    # Levels that a constraint ties together succeed or fail together.
    tied = constraints.each("curved")[n]
    tied = tied if constraints.bound is None else tied | jnp.isfinite(constraints.bound)
    is_smooth = on_host(n) and n in observations.bases

    def attempt(carry: tuple[Array, ...]) -> tuple[Array, ...]:
        lengths, failed, allowed, count = carry
        lengths = jnp.where(count == 1, 1, jnp.where(failed, _SHRINK * lengths, lengths))
        rows = old + lengths[None] * step
        model = unpack(_with_rows(packed, n, rows), observations.shape)
        losses = problem.entries.slice_totals(problem.loss, model, n)
        pulls = constraints.metric.pull(n, rows.T).T if is_smooth else rows
        losses += problem.ridge * jnp.sum(rows * pulls, axis=0)
        losses = jnp.where(tied | is_smooth, jnp.sum(losses), losses)
        # The first attempt is no step at all, and sets the level to beat, give or take rounding.
        slack = 1e3 * jnp.finfo(losses.dtype).eps * jnp.max(jnp.abs(losses))
        allowed = jnp.where(count == 0, losses + slack, allowed)
        return lengths, (count == 0) | ~(losses <= allowed), allowed, count + 1

    zeros = jnp.zeros_like(old[0])
    first = (zeros, zeros == 0, zeros, jnp.asarray(0))
    lengths, failed, *_ = lax.while_loop(
        lambda c: jnp.any(c[1]) & (c[3] <= _TRIALS), attempt, first
    )
    return jnp.where(failed[None], old, old + lengths[None] * step)


def _with_rows(packed: Packed, n: Array, rows: Rows) -> Packed:
    # A selection, since under `vmap` an indexed update becomes a slow scatter.
    rows = jnp.pad(rows, ((0, 0), (0, packed.shape[2] - rows.shape[1])))
    return jnp.where(np.arange(len(packed))[:, None, None] == n, rows[None], packed)
