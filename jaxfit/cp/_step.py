"""One damped Newton step inside the constraints."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxfit.cp._constraints import nonzero
from jaxfit.cp._landscape import Local
from jaxfit.cp._linear import small_inverse, solve_by_cg, solve_dense
from jaxfit.cp._normal import add_diagonal, apply
from jaxfit.cp._region import Face

_MOST_SOLVES = 8
_MOST_FACES = 4
_PROOF_TOLERANCE = 1e-7


class Step(NamedTuple):
    """A step, the `damping` that it took, and the fall that the quadratic model `predicts`.

    `definite` says that the damped Hessian is positive, and `exact` that the equations were solved
    and the step respects every inequality.
    """

    change: Array
    damping: Array
    predicts: Array
    definite: Array
    exact: Array


def newton_step(local: Local, damping: Array, dense: bool) -> Step:
    """Solve (Hessian + damping × scale) step = −gradient, finding which inequalities bind.

    Positive damping is raised until the matrix is positive definite. Negative damping asks for a
    proof that the Hessian is positive by that margin, and is left as it is.
    """

    def attempt(carry: tuple[Step, Face, Array]) -> tuple[Step, Face, Array]:
        last, face, count = carry
        raised = jnp.maximum(8 * last.damping, 1e-9)
        step, force = _solve(local, face, jnp.where(last.definite, last.damping, raised), dense)
        revised = local.region.revise(face, step.change, force)
        same = [jnp.all(a == b) for a, b in zip(face, revised, strict=True) if a is not None]
        settled = jnp.all(jnp.array(same, bool))
        face = jax.tree.map(lambda a, b: jnp.where(step.definite, a, b), revised, face)
        count = jnp.where(
            step.definite & (settled | (count >= _MOST_FACES)), _MOST_SOLVES, count + 1
        )
        return step, face, jnp.where(damping < 0, _MOST_SOLVES, count)

    true = jnp.asarray(True)
    nothing = Step(jnp.zeros_like(local.gradient), damping, jnp.zeros_like(damping), true, true)
    first = (nothing, local.region.first_face(local.gradient), jnp.asarray(0))
    return lax.while_loop(lambda carry: carry[2] < _MOST_SOLVES, attempt, first)[0]


def relative_length(local: Local, change: Array) -> Array:
    """The largest change of any term, as a fraction of that term."""
    return jnp.sqrt(jnp.max(jnp.sum(local.scale * change**2, axis=0) / nonzero(local.unit)))


def _solve(local: Local, face: Face, damping: Array, dense: bool) -> tuple[Step, Array]:
    region = local.region

    def along(step: Array) -> Array:
        return region.project(face, step)

    def damped(step: Array) -> Array:
        bend = region.curvature(face, local.gradient, step)
        return local.hessian(step) + bend + damping * local.scale * step

    offset = region.offset(face)
    has_inequalities = any(part is not None for part in face)
    rhs = -along(local.gradient + damped(offset) if has_inequalities else local.gradient)
    if dense:

        def whole(step: Array) -> Array:
            kept = along(step)
            blocked = local.scale * (step - kept)
            return along(damped(kept) - blocked) + blocked

        change, definite = solve_dense(whole, rhs)
        solved = definite
    else:
        free = region.free(face)
        blocks = jnp.where(free[:, :, None] & free[:, None, :], local.blocks, 0)
        lift = jnp.where(free, jnp.abs(damping) + 1e-10, 1) * local.scale
        inverse = small_inverse(add_diagonal(blocks, lift))
        slope = jnp.sqrt(jnp.sum(rhs**2 / local.scale))
        probe = along(_probe(rhs) * jnp.sqrt(local.scale)) * (slope + 1e-30)
        forcing = jnp.minimum(1e-2, jnp.sqrt(slope / jnp.sqrt(nonzero(jnp.sum(local.unit)))))
        change, definite, solved = solve_by_cg(
            lambda step: along(damped(step)),
            jnp.where(damping < 0, rhs + probe, rhs),
            lambda residual: along(apply(inverse, residual)),
            jnp.where(damping < 0, _PROOF_TOLERANCE, forcing),
        )
    change = jnp.where(definite, along(change) + offset, 0)
    force = local.gradient + damped(change)
    predicts = jnp.sum(change * (damping * local.scale * change - local.gradient - force)) / 2
    return Step(change, damping, predicts, definite, solved), force


def _probe(like: Array) -> np.ndarray:
    """A fixed random direction of about unit length."""
    draw = np.random.default_rng(0).standard_normal(like.shape) / np.sqrt(like.size)
    return draw.astype(like.dtype)
