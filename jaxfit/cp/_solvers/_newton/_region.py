"""The constraints as a Newton step sees them: linear, around the present point.

An inequality that binds is treated as an equality; the set that bind is a `Face`.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Float

from jaxfit.cp._arrays import Array, Stacked, add_at, namespace, nonzero
from jaxfit.cp._problem._constraints import Kind
from jaxfit.cp._tolerances import AT_BOUND


class Face(NamedTuple):
    """The entries `pinned` at zero and terms `capped` at the bound; None with no such limit."""

    pinned: Bool[Array, "rows rank"] | None
    capped: Bool[Array, " rank"] | None


@dataclass(frozen=True)
class Region:
    """Where a step from `point` may go.

    Attributes:
        movable: The entries that may change at all.
        nonnegative: The entries that may not fall below zero.
        headroom: By what fraction each term's movable columns may grow before it meets the bound.
        curved: The rows of each mode whose constraint is a set of equations, with its kind.
        scale: The Hessian's diagonal, where sweeps bring entries near zero but never to it. Those
            that a step of their own would take there then count as at their limit.
        outward: The step across the bound that uses a `headroom` of 1, if it is not along the
            point itself. The Hessian must then hold the bound's curvature.
    """

    point: Stacked
    movable: Bool[Array, "rows rank"]
    nonnegative: Bool[Array, "rows rank_or_1"] | None = None
    headroom: Float[Array, " rank"] | None = None
    curved: Sequence[tuple[slice, Kind]] = ()
    scale: Stacked | None = None
    outward: Stacked | None = None

    def first_face(self, gradient: Stacked) -> Face:
        """A guess: whatever is at its limit, less the entries that the gradient lifts off it."""
        pinned = capped = None
        if self.nonnegative is not None:
            low = self.point <= 0 if self.scale is None else self.point * self.scale <= gradient
            pinned = self.nonnegative & self.movable & low & (gradient > 0)
        if self.headroom is not None:
            capped = self.headroom < AT_BOUND
        return Face(pinned, capped)

    def revise(self, face: Face, step: Stacked, force: Stacked) -> Face:
        """Bind what `step` violates, and free what `force`, the gradient after it, pulls away."""
        (pinned, capped), where = face, self._xp.where
        if pinned is not None:
            pinned = where(pinned, force > 0, self.nonnegative & (self.point + step < 0))
        if capped is not None:
            capped = where(capped, self._growth(force) < 0, self._growth(step) > self.headroom)
        return Face(pinned, capped)

    def offset(self, face: Face) -> Stacked:
        """The step that lands on the face."""
        step = self._xp.zeros_like(self.point)
        if face.capped is not None:
            step = self._radial * self._xp.where(face.capped, self.headroom, 0)[None]
        return step if face.pinned is None else self._xp.where(face.pinned, -self.point, step)

    def free(self, face: Face) -> Bool[Array, "rows rank"]:
        return self.movable if face.pinned is None else self.movable & ~face.pinned

    def project(self, face: Face, step: Stacked) -> Stacked:
        """The part of `step` that stays on the face."""
        step = self._xp.where(self.free(face), step, 0)
        if face.capped is not None:
            radial = self._capped_columns(face)
            step = step - radial * _coefficient(radial, step)[None]
        for rows, kind in self.curved:
            step = add_at(step, rows, kind.tangent(self.point[rows], step[rows]) - step[rows])
        return step

    def normals(self, face: Face) -> Float[Array, "normals rows rank"]:
        """What `project` removes besides whole entries: orthonormal directions, or zeros."""
        xp, (rows, rank) = self._xp, self.point.shape
        normals = [xp.zeros((0, rows, rank))]
        if face.capped is not None:
            radial = self._capped_columns(face)
            units = radial / nonzero(xp.sqrt((radial**2).sum(axis=0, keepdims=True)))
            normals.append(by_column(units[None]))
        for span, kind in self.curved:
            own = kind.normals(self.point[span])
            normals.append(add_at(xp.zeros((len(own), rows, rank)), np.s_[:, span], own))
        return xp.concatenate(normals)

    def bend(self, face: Face, gradient: Stacked) -> Float[Array, "rows rank rank"]:
        """The Lagrangian's extra Hessian term: a curved constraint turns the gradient's push."""
        xp, (rows, rank) = self._xp, self.point.shape
        bend = xp.zeros((rows, rank, rank))
        if face.capped is not None and self.outward is None:
            # A term that is pulled inwards is about to be freed, and the bound bends nothing.
            bend = bend + xp.diag(face.capped * xp.maximum(-self._growth(gradient), 0))[None]
        for span, kind in self.curved:
            bend = add_at(bend, span, kind.bend(self.point[span], gradient[span])[None])
        return bend

    @property
    def _xp(self) -> Any:
        return namespace(self.point)

    @property
    def _radial(self) -> Stacked:
        return self._xp.where(self.movable, self.point if self.outward is None else self.outward, 0)

    def _capped_columns(self, face: Face) -> Stacked:
        assert face.capped is not None
        return self._xp.where(self.free(face) & face.capped[None], self._radial, 0)

    def _growth(self, step: Stacked) -> Float[Array, " rank"]:
        return _coefficient(self._radial, step)


def rows_of(modes: Sequence[int], shape: Sequence[int]) -> Bool[np.ndarray, "rows 1"]:
    """A column that is true on the stacked rows of the given modes."""
    return np.repeat([n in modes for n in range(len(shape))], shape)[:, None]


def by_column(columns: Float[Array, "k rows rank"]) -> Float[Array, "k*rank rows rank"]:
    """Each column as a step of its own, which is zero in the other columns."""
    _, rows, rank = columns.shape
    return (columns[:, None] * np.eye(rank)[None, :, None]).reshape(-1, rows, rank)


def _coefficient(direction: Stacked, step: Stacked) -> Float[Array, " rank"]:
    return (direction * step).sum(axis=0) / nonzero((direction**2).sum(axis=0))
