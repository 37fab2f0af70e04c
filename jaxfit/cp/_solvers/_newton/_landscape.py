"""What Newton's method needs to know about a function, and the CP objective in that form."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.linalg import block_diag

from jaxfit.cp._problem._constraints import nonzero, retract
from jaxfit.cp._problem._model import Model, stack, unstack
from jaxfit.cp._problem._problem import Problem
from jaxfit.cp._solvers._als import DORMANT, sweep
from jaxfit.cp._solvers._newton._region import Region, rows_of
from jaxfit.cp._squares._coarse import compress
from jaxfit.cp._squares._expansion import expand
from jaxfit.cp._squares._normal import diagonal


class Local(NamedTuple):
    """A function near one point, in stacked coordinates.

    Attributes:
        hessian: The exact Hessian, plus stiffness along the symmetries, where it would be zero.
        blocks: The Hessian's block for each row, to precondition with.
        scale: The positive diagonal that damping and margins are relative to.
        unit: For each column, the squared length under `scale` of a step that counts as 1.
        rounding: The rounding error in the function's value.
        coarse: On large problems, a few orthonormal columns and the function within their span.
    """

    gradient: Array
    hessian: Callable[[Array], Array]
    blocks: Array
    scale: Array
    unit: Array
    rounding: Array
    region: Region
    coarse: "tuple[Array, Local] | None"


class Landscape(Protocol):
    def value(self, model: Model) -> Array: ...
    def local(self, model: Model, value: Array) -> Local: ...
    def retract(self, model: Model) -> Model: ...
    def correct(self, model: Model) -> Model: ...


class Factors(NamedTuple):
    """The objective as a function of the factors, kept balanced and inside the constraints."""

    problem: Problem

    def value(self, model: Model) -> Array:
        return self.problem.value(model)

    def retract(self, model: Model) -> Model:
        alive = model.sizes > 10 * DORMANT * jnp.sqrt(self.problem.energy)
        fixed = self.problem.constraints.fixed
        model = Model(f if n in fixed else f * alive[None] for n, f in enumerate(model.factors))
        return retract(self.problem.constraints, model)

    def correct(self, model: Model) -> Model:
        """A straight step leaves the floor of a curved valley. One sweep brings it back."""
        return self.retract(sweep(self.problem, model)[0])

    def local(self, model: Model, value: Array) -> Local:
        expansion, point, shape = expand(self.problem, model), stack(model), model.shape
        blocks = stack_blocks(expansion.blocks, shape)
        scale = positive_diagonal(blocks)
        free = [n for n in range(len(shape)) if n not in self.problem.constraints.fixed]
        member = np.hstack([rows_of([n], shape) for n in free]).astype(point.dtype)
        lengths = nonzero(member.T @ point**2)
        unit = jnp.sum(scale * point**2, axis=0)

        def hessian(step: Array) -> Array:
            growth = member.T @ (point * step) / lengths
            imbalance = (growth - jnp.mean(growth, axis=0, keepdims=True)) * unit[None] / lengths
            return stack(expansion.hessian(unstack(step, shape))) + point * (
                member @ imbalance
            ) / len(free)

        rounding = self.problem.rounding(model, value)
        region, coarse = self._region(model, free), self._coarse(model, value)
        gradient = stack(expansion.gradient)
        return Local(gradient, hessian, blocks, scale, unit, rounding, region, coarse)

    def _coarse(self, model: Model, value: Array) -> tuple[Array, Local] | None:
        if (small := compress(self.problem, model.factors)) is None:
            return None
        return block_diag(*small.bases), Factors(small.problem).local(Model(small.factors), value)

    def _region(self, model: Model, free: list[int]) -> Region:
        constraints, shape, sizes = self.problem.constraints, model.shape, model.sizes
        room = nonnegative = orthogonal = None
        if constraints.bound is not None:
            room = (constraints.bound / nonzero(sizes)) ** (1 / len(free)) - 1
            room = jnp.where(sizes > 0, room, jnp.inf)
        if constraints.nonnegative:
            nonnegative = rows_of(constraints.nonnegative, shape)
        if constraints.orthogonal is not None:
            orthogonal = rows_of([constraints.orthogonal], shape).astype(sizes.dtype)
        movable = rows_of(free, shape) & (sizes > 0)[None] & self.problem.present
        return Region(stack(model), movable, nonnegative, room, orthogonal)


def stack_blocks(blocks: Sequence[Array], shape: Sequence[int]) -> Array:
    """One block for each stacked row."""
    pairs = zip(blocks, shape, strict=True)
    return jnp.concatenate([jnp.broadcast_to(b, (n, *b.shape[1:])) for b, n in pairs])


def positive_diagonal(blocks: Array) -> Array:
    """The blocks' diagonals, lifted where the data say almost nothing about an entry."""
    values = diagonal(blocks)
    return nonzero(jnp.maximum(values, 1e-12 * jnp.max(values, axis=0, keepdims=True)))
