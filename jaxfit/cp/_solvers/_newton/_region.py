"""The constraints as a Newton step sees them: linear, around the present point.

Points and steps are stacked matrices, with a row for each level of each mode. An inequality that
binds is treated as an equality; the set that bind is a `Face`.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxfit.cp._problem._constraints import nonzero


class Face(NamedTuple):
    """The entries `pinned` at zero and terms `capped` at the bound; None with no such limit."""

    pinned: Array | None
    capped: Array | None


@dataclass(frozen=True)
class Region:
    """Where a step from `point` may go.

    Attributes:
        movable: The entries that may change at all.
        nonnegative: The entries that may not fall below zero.
        room: By what fraction each term's movable columns may grow before it meets the bound.
        orthogonal: The rows, as a column of ones and zeros, whose columns stay orthogonal.
    """

    point: Array
    movable: Any
    nonnegative: Any = None
    room: Any = None
    orthogonal: Any = None

    def first_face(self, gradient: Array) -> Face:
        """A guess: whatever is at its limit, less the entries that the gradient lifts off it."""
        pinned = capped = None
        if self.nonnegative is not None:
            pinned = self.nonnegative & self.movable & (self.point <= 0) & (gradient > 0)
        if self.room is not None:
            capped = self.room < 1e-9
        return Face(pinned, capped)

    def revise(self, face: Face, step: Array, force: Array) -> Face:
        """Bind what `step` violates, and free what `force`, the gradient after it, pulls away."""
        pinned, capped = face
        if pinned is not None:
            pinned = jnp.where(pinned, force > 0, self.nonnegative & (self.point + step < 0))
        if capped is not None:
            capped = jnp.where(capped, self._growth(force) < 0, self._growth(step) > self.room)
        return Face(pinned, capped)

    def offset(self, face: Face) -> Array:
        """The step that lands on the face."""
        step = jnp.zeros_like(self.point)
        if face.capped is not None:
            step = self._radial * jnp.where(face.capped, self.room, 0)[None]
        return step if face.pinned is None else jnp.where(face.pinned, -self.point, step)

    def free(self, face: Face) -> Array:
        return self.movable if face.pinned is None else self.movable & ~face.pinned

    def project(self, face: Face, step: Array) -> Array:
        """The part of `step` that stays on the face."""
        free = self.free(face)
        step = jnp.where(free, step, 0)
        if face.capped is not None:
            radial = jnp.where(free & face.capped[None], self.point, 0)
            step = step - radial * _coefficient(radial, step)[None]
        if self.orthogonal is not None:
            step = step - (self.orthogonal * self.point) @ self._shear(step)
        return step

    def curvature(self, face: Face, gradient: Array, step: Array) -> Array:
        """The Lagrangian's extra Hessian term: a curved constraint turns the gradient's push."""
        bend = jnp.zeros_like(step)
        if face.capped is not None:
            bend -= step * jnp.where(face.capped, self._growth(gradient), 0)[None]
        if self.orthogonal is not None:
            bend -= (self.orthogonal * step) @ self._shear(gradient)
        return bend

    @property
    def _radial(self) -> Array:
        return jnp.where(self.movable, self.point, 0)

    def _growth(self, step: Array) -> Array:
        return _coefficient(self._radial, step)

    def _shear(self, step: Array) -> Array:
        """The symmetric S, zero on its diagonal, for which `factor @ S` is normal to the region."""
        factor = self.orthogonal * self.point
        overlap, lengths = factor.T @ step, jnp.sum(factor**2, axis=0)
        shear = (overlap + overlap.T) / nonzero(lengths[:, None] + lengths[None])
        return jnp.where(np.eye(len(shear), dtype=bool), 0, shear)


def rows_of(modes: Sequence[int], shape: Sequence[int]) -> np.ndarray:
    """A column that is true on the stacked rows of the given modes."""
    return np.repeat([n in modes for n in range(len(shape))], shape)[:, None]


def _coefficient(direction: Array, step: Array) -> Array:
    return jnp.sum(direction * step, axis=0) / nonzero(jnp.sum(direction**2, axis=0))
