"""One damped Newton step inside the constraints."""

from functools import partial
from typing import NamedTuple

import numpy as np

from jaxfit.cp._arrays import Array, Flag, Scalar, Stacked, choose, namespace, while_loop
from jaxfit.cp._problem._blocks import apply
from jaxfit.cp._problem._hessian import Hessian
from jaxfit.cp._solvers._newton._arrow import Arrow
from jaxfit.cp._solvers._newton._conjugate import preconditioner, solve_by_cg
from jaxfit.cp._solvers._newton._factorise import factorise
from jaxfit.cp._solvers._newton._landscape import Local
from jaxfit.cp._solvers._newton._region import Face
from jaxfit.cp._tolerances import LEAST_MARGIN, MARGIN_OVER_GRADIENT, PROOF_RESIDUAL

_MOST_SOLVES = 8
_MOST_FACES = 4


class Step(NamedTuple):
    """A step, the `damping` that it took, and the fall that the quadratic model `predicts`.

    `definite` says that the damped Hessian is positive, and `solved` that the equations were
    solved to their tolerance.
    """

    change: Stacked
    damping: Scalar
    predicts: Scalar
    definite: Flag
    solved: Flag


def newton_step(local: Local, damping: Scalar, proving: Flag, direct: bool) -> Step:
    """Solve (Hessian + damping × scale) step = −gradient, finding which inequalities bind.

    The damping is raised until the matrix is positive definite. A proof makes one attempt, with
    negative damping: success shows that the Hessian is positive by that margin.
    """
    xp, hessian = namespace(local.gradient), local.arrow if direct else local.hessian

    def attempt(carry: tuple[Step, Face, Array]) -> tuple[Step, Face, Array]:
        last, face, count = carry
        raised = xp.where(last.definite, last.damping, xp.maximum(8 * last.damping, 1e-10))
        step, force = _solve(local, hessian, face, raised, proving)
        revised = local.region.revise(face, step.change, force)
        same = [xp.all(a == b) for a, b in zip(face, revised, strict=True) if a is not None]
        settled = xp.all(xp.array(same, bool)) | (count >= _MOST_FACES)
        count = xp.where(proving | (step.definite & settled), _MOST_SOLVES, count + 1)
        return step, choose(step.definite, revised, face), count

    nothing = Step(xp.zeros_like(local.gradient), damping, 0 * damping, np.True_, np.True_)
    first = (nothing, local.region.first_face(local.gradient), xp.asarray(0))
    return while_loop(lambda carry: carry[2] < _MOST_SOLVES, attempt, first)[0]


def _solve(
    local: Local, hessian: Arrow | Hessian, face: Face, damping: Scalar, proving: Flag
) -> tuple[Step, Stacked]:
    """The step on one face, and the gradient that the damped quadratic model has after it."""
    xp, gradient, along = (
        namespace(local.gradient),
        local.gradient,
        partial(local.region.project, face),
    )
    slope = local.relative_length(along(gradient) / local.scale)
    damping = xp.where(proving, -xp.maximum(MARGIN_OVER_GRADIENT * slope, LEAST_MARGIN), damping)
    added = local.added(face, damping)

    def damped(step: Stacked) -> Stacked:
        return hessian.product(step) + local.stiffness(step) + apply(added, step)

    offset = local.region.offset(face)
    has_inequalities = any(part is not None for part in face)
    rhs = -along(gradient + damped(offset) if has_inequalities else gradient)
    if isinstance(hessian, Arrow):
        solve, definite = factorise(local, face, added)
        change, solved = solve(rhs[None])[0], definite
    else:
        probe = along(xp.sqrt(local.scale * local.unit[None]) * _probe(rhs)) * (slope + 1e-30)
        precondition, positive = preconditioner(local, face, damping)
        change, definite, solved = solve_by_cg(
            lambda step: along(damped(step)),
            xp.where(proving, rhs + probe, rhs) * positive,  # Zeros end it at once.
            lambda residual: along(precondition(residual)),
            xp.where(proving, PROOF_RESIDUAL, xp.minimum(1e-2, xp.sqrt(slope))),
        )
        definite &= positive
    change = xp.where(definite, along(change) + offset, 0)
    force = gradient + damped(change)
    predicts = xp.sum(change * (damping * local.scale * change - gradient - force)) / 2
    return Step(change, damping, predicts, definite, solved), force


def _probe(like: Stacked) -> np.ndarray:
    """A fixed random direction of about unit length."""
    draw = np.random.default_rng(0).standard_normal(like.shape) / np.sqrt(like.size)
    return draw.astype(like.dtype)
