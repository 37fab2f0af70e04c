"""Solving Newton's equations by conjugate gradients, where a factorisation would be too large."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from jaxfit.cp._arrays import Array, Flag, Scalar, Stacked, namespace, switch, while_loop
from jaxfit.cp._problem._blocks import add_diagonal, apply
from jaxfit.cp._solvers._newton._factorise import factorise, inverse_root, restricted
from jaxfit.cp._solvers._newton._landscape import Local
from jaxfit.cp._solvers._newton._region import Face

Operator = Callable[[Stacked], Stacked]

_MOST_ITERATIONS = 1000
_REFRESH = 50
# After this many endings that the true residual denies, rounding has set a floor above the goal.
_MOST_DENIED = 5


class _Iterate(NamedTuple):
    solution: Stacked
    residual: Stacked
    direction: Stacked
    size: Scalar  # The residual's squared length in the preconditioner's norm.
    positive: Flag
    number: Array
    denied: Array


def solve_by_cg(
    operator: Operator, rhs: Stacked, precondition: Operator, tolerance: Scalar | float
) -> tuple[Stacked, Flag, Flag]:
    """Solve to a relative `tolerance` in the preconditioner's norm.

    Also returns whether all the curvature met was positive, and whether the tolerance was reached.
    While the curvature is positive, the residual cannot shrink along an eigenvector whose
    eigenvalue is not. So both together, for a random `rhs`, show positive definiteness.
    """
    xp, direction = namespace(rhs), precondition(rhs)
    size = xp.sum(rhs * direction)
    goal = tolerance**2 * size

    def advance(last: _Iterate) -> _Iterate:
        image = operator(last.direction)
        curvature = xp.sum(last.direction * image)
        length = xp.where(curvature > 0, last.size / curvature, 0)
        solution, number = last.solution + length * last.direction, last.number + 1

        def measured(residual: Stacked) -> tuple[Stacked, Stacked, Scalar]:
            smoothed = precondition(residual)
            return residual, smoothed, xp.sum(residual * smoothed)

        # The updated residual drifts from the true one, and goes on shrinking when that has
        # stopped. So it is recomputed now and then, and before it is allowed to end the solve.
        updated = measured(last.residual - length * image)
        due = (number % _REFRESH == 0) | (updated[2] <= goal)
        residual, smoothed, size = switch(
            due, [lambda: updated, lambda: measured(rhs - operator(solution))]
        )
        denied = last.denied + (updated[2] <= goal)
        onward = smoothed + size / last.size * last.direction
        return _Iterate(solution, residual, onward, size, curvature > 0, number, denied)

    first = _Iterate(xp.zeros_like(rhs), rhs, direction, size, np.True_, np.int32(0), np.int32(0))

    def unfinished(it: _Iterate) -> Flag:
        within_budget = (it.number < _MOST_ITERATIONS) & (it.denied < _MOST_DENIED)
        return it.positive & (it.size > goal) & within_budget

    last = while_loop(unfinished, advance, first)
    return last.solution, last.positive, last.size <= goal


def preconditioner(local: Local, face: Face, damping: Scalar) -> tuple[Operator, Flag]:
    """Each row's own block, and the exact inverse within the compressed span if there is one.

    Also returns whether those are positive definite, as they are if the whole Hessian is.
    """
    lifted = add_diagonal(local.blocks, (abs(damping) + 1e-10) * local.scale)
    root, definite = inverse_root(restricted(lifted, local.region.free(face)))
    inverse = root.mT @ root
    if local.compressed is None:
        return lambda residual: apply(inverse, residual), definite
    basis, small = local.compressed()
    within = factorise(small, face, small.added(face, damping))

    def precondition(residual: Stacked) -> Stacked:
        coordinates = basis.T @ residual
        outside = apply(inverse, residual - basis @ coordinates)
        return outside + basis @ (within.solve(coordinates[None])[0] - basis.T @ outside)

    return precondition, definite & within.definite
