"""What Newton's method needs to know about a function."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np
from jaxtyping import Float

from jaxfit.cp._arrays import Array, Scalar, Stacked, add_at, namespace, nonzero
from jaxfit.cp._problem._blocks import add_diagonal, diagonal
from jaxfit.cp._problem._hessian import Hessian
from jaxfit.cp._problem._losses import Loss
from jaxfit.cp._problem._model import Model, spans
from jaxfit.cp._problem._problem import Problem
from jaxfit.cp._solvers._newton._arrow import Arrow
from jaxfit.cp._solvers._newton._region import Face, Region
from jaxfit.cp._tolerances import LEAST_DIAGONAL, LEAST_DIAGONAL_IF_LEVELLING


@dataclass(frozen=True)
class Local:
    """A function near one point, in stacked coordinates.

    Attributes:
        symmetries: Directions u across which the function is flat. Each adds u uᵀ to the Hessian,
            which would be singular there.
        blocks: A positive block for each row, to precondition with.
        scale: The positive diagonal that damping and margins are relative to.
        unit: For each column, the squared length under `scale` of a step that counts as 1.
        rounding: The rounding error in the function's value.
        longest: The longest mode that may move, which a factorisation eliminates first. None if
            the rows of all such modes interact.
        compressed: On large problems, gives a few orthonormal columns and the function within
            their span.
    """

    gradient: Stacked
    hessian: Hessian
    symmetries: Float[Array, "symmetries rows rank"]
    blocks: Float[Array, "rows rank rank"]
    scale: Stacked
    unit: Float[Array, " rank"]
    rounding: Scalar
    region: Region
    longest: int | None
    compressed: "Callable[[], tuple[Float[Array, 'rows kept'], Local]] | None"

    @cached_property
    def arrow(self) -> Arrow:
        return Arrow.of(self.hessian, self.longest)

    @property
    def kept_parameters(self) -> int:
        """How many parameters are left when the longest mode is eliminated."""
        rows, rank = self.gradient.shape
        return (rows if self.longest is None else rows - self.hessian.shape[self.longest]) * rank

    def added(self, face: Face, damping: Scalar | float) -> Float[Array, "rows rank rank"]:
        """The blocks that the constraints and the damping add to the Hessian."""
        return add_diagonal(self.region.bend(face, self.gradient), damping * self.scale)

    def stiffness(self, step: Stacked) -> Stacked:
        """What the `symmetries` add to the Hessian's product."""
        flat = self.symmetries.reshape(len(self.symmetries), step.size)
        return (flat @ step.ravel() @ flat).reshape(step.shape)

    def relative_length(self, change: Stacked) -> Scalar:
        """The largest change of any term, as a fraction of that term."""
        return ((self.scale * change**2).sum(axis=0) / nonzero(self.unit)).max() ** 0.5


class Landscape(Protocol):
    @property
    def problem(self) -> Problem: ...

    def value(self, model: Model) -> Scalar: ...

    def local(self, model: Model, value: Scalar) -> Local: ...

    def retract(self, model: Model) -> Model:
        """A nearby point that satisfies the constraints."""
        ...

    def correct(self, model: Model) -> Model:
        """`retract`, with any cheap improvement on a straight step."""
        ...


def longest_of(modes: Sequence[int], hessian: Hessian) -> int | None:
    """The mode to eliminate, which must be one whose rows do not interact."""
    apart = (n for n in modes if n not in hessian.interacting)
    return max(apart, key=lambda n: hessian.shape[n], default=None)


def positive_diagonal(blocks: Float[Array, "rows rank rank"], loss: Loss) -> Stacked:
    """The blocks' diagonals, lifted where the data say almost nothing about an entry."""
    values = abs(diagonal(blocks))
    least = LEAST_DIAGONAL if loss.coercive else LEAST_DIAGONAL_IF_LEVELLING
    return nonzero(namespace(values).maximum(values, least * values.max(axis=0, keepdims=True)))


def block_diagonal(matrices: Sequence[Array]) -> Array:
    heights, widths = zip(*(matrix.shape for matrix in matrices), strict=True)
    whole = namespace(matrices[0]).zeros((sum(heights), sum(widths)))
    for matrix, rows, columns in zip(matrices, spans(heights), spans(widths), strict=True):
        whole = add_at(whole, np.s_[rows, columns], matrix)
    return whole
