"""One damped Newton step inside the constraints."""

from functools import partial
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxfit.cp._problem._constraints import nonzero
from jaxfit.cp._solvers._driver import choose
from jaxfit.cp._solvers._linear import Operator, small_inverse, solve_by_cg, solve_dense
from jaxfit.cp._solvers._newton._landscape import Local
from jaxfit.cp._solvers._newton._region import Face
from jaxfit.cp._squares._coarse import two_level
from jaxfit.cp._squares._normal import add_diagonal, apply

_MOST_SOLVES = 8
_MOST_FACES = 4
_PROOF_TOLERANCE = 1e-7
_LEAST_MARGIN = 1e-12  # Less curvature than this cannot be told from rounding error.


class Step(NamedTuple):
    """A step, the `damping` that it took, and the fall that the quadratic model `predicts`.

    `definite` says that the damped Hessian is positive, and `solved` that the equations were
    solved to their tolerance.
    """

    change: Array
    damping: Array
    predicts: Array
    definite: Array
    solved: Array


def newton_step(local: Local, damping: Array, proving: Array, dense: bool) -> Step:
    """Solve (Hessian + damping × scale) step = −gradient, finding which inequalities bind.

    The damping is raised until the matrix is positive definite. A proof makes one attempt, with
    negative damping: success shows that the Hessian is positive by that margin.
    """

    def attempt(carry: tuple[Step, Face, Array]) -> tuple[Step, Face, Array]:
        last, face, count = carry
        raised = jnp.where(last.definite, last.damping, jnp.maximum(8 * last.damping, 1e-10))
        step, force = _solve(local, face, raised, proving, dense)
        revised = local.region.revise(face, step.change, force)
        same = [jnp.all(a == b) for a, b in zip(face, revised, strict=True) if a is not None]
        settled = jnp.all(jnp.array(same, bool)) | (count >= _MOST_FACES)
        count = jnp.where(proving | (step.definite & settled), _MOST_SOLVES, count + 1)
        return step, choose(step.definite, revised, face), count

    true = jnp.asarray(True)
    nothing = Step(jnp.zeros_like(local.gradient), damping, jnp.zeros_like(damping), true, true)
    first = (nothing, local.region.first_face(local.gradient), jnp.asarray(0))
    return lax.while_loop(lambda carry: carry[2] < _MOST_SOLVES, attempt, first)[0]


def relative_length(local: Local, change: Array) -> Array:
    """The largest change of any term, as a fraction of that term."""
    return jnp.sqrt(jnp.max(jnp.sum(local.scale * change**2, axis=0) / nonzero(local.unit)))


def _solve(
    local: Local, face: Face, damping: Array, proving: Array, dense: bool
) -> tuple[Step, Array]:
    """The step on one face, and the gradient that the damped quadratic model has after it."""
    region = local.region
    along = partial(region.project, face)
    slope = relative_length(local, along(local.gradient) / local.scale)
    damping = jnp.where(proving, -jnp.maximum(100 * slope, _LEAST_MARGIN), damping)
    damped = partial(_damped, local, face, damping)
    offset = region.offset(face)
    has_inequalities = any(part is not None for part in face)
    rhs = -along(local.gradient + damped(offset) if has_inequalities else local.gradient)
    if dense:
        change, definite = solve_dense(partial(_filled, local, face, damping), rhs)
        solved = definite
    else:
        probe = along(jnp.sqrt(local.scale * local.unit[None]) * _probe(rhs)) * (slope + 1e-30)
        precondition, positive = _preconditioner(local, face, damping)
        change, definite, solved = solve_by_cg(
            lambda step: along(damped(step)),
            jnp.where(proving, rhs + probe, rhs),
            lambda residual: along(precondition(residual)),
            jnp.where(proving, _PROOF_TOLERANCE, jnp.minimum(1e-2, jnp.sqrt(slope))),
        )
        definite &= positive
    change = jnp.where(definite, along(change) + offset, 0)
    force = local.gradient + damped(change)
    predicts = jnp.sum(change * (damping * local.scale * change - local.gradient - force)) / 2
    return Step(change, damping, predicts, definite, solved), force


def _damped(local: Local, face: Face, damping: Array, step: Array) -> Array:
    bend = local.region.curvature(face, local.gradient, step)
    return local.hessian(step) + bend + damping * local.scale * step


def _filled(local: Local, face: Face, damping: Array, step: Array) -> Array:
    """The damped Hessian along the face, made invertible by a plain stiffness across it."""
    kept = local.region.project(face, step)
    across = local.scale * (step - kept)
    return local.region.project(face, _damped(local, face, damping, kept) - across) + across


def _preconditioner(local: Local, face: Face, damping: Array) -> tuple[Operator, Array | bool]:
    """Each row's own normal equations, and the coarse level if there is one and it is positive."""
    free = local.region.free(face)
    blocks = jnp.where(free[:, :, None] & free[:, None, :], local.blocks, 0)
    lift = jnp.where(free, jnp.abs(damping) + 1e-10, 1) * local.scale
    by_rows = partial(apply, small_inverse(add_diagonal(blocks, lift)))
    if local.coarse is None:
        return by_rows, True
    basis, small = local.coarse
    return two_level(basis, partial(_filled, small, face, damping), by_rows, free.shape[1])


def _probe(like: Array) -> np.ndarray:
    """A fixed random direction of about unit length."""
    draw = np.random.default_rng(0).standard_normal(like.shape) / np.sqrt(like.size)
    return draw.astype(like.dtype)
