"""A large tensor, compressed onto a few leading directions of each mode.

Its CP terms lie almost wholly within those, so many starts can be told apart on the small tensor
at a hundredth of the cost (Bro and Andersson, 1998). Nothing is concluded there.
"""

import math
from typing import TYPE_CHECKING

import numpy as np
from jaxtyping import Float

from jaxfit.cp._arrays import Factor, Scalar
from jaxfit.cp._families.dense._tucker import equally_wide
from jaxfit.cp._problem._compress import Subspace, can_compress, without_missing
from jaxfit.cp._problem._contract import Cells, core
from jaxfit.cp._problem._kernel import Kernel
from jaxfit.cp._problem._losses import Loss
from jaxfit.cp._problem._model import Model
from jaxfit.cp._problem._observations import LARGE
from jaxfit.cp._problem._problem import Problem
from jaxfit.cp._problem._terms import leading_axes

if TYPE_CHECKING:
    from jaxfit.cp._families.dense._observations import Dense

_DIRECTIONS = (3, 2)  # For each term: the first of these that makes the tensor small.
_POWER_STEPS = 3


def principal_core(problem: Problem, rank: int) -> Subspace | None:
    """By the higher-order power method. None where compressing would not serve."""
    each = next((each for each in _DIRECTIONS if can_compress(problem, rank, each)), 0)
    shape = problem.observations.shape
    widths = [min(levels, each * rank) for levels in shape]
    if not each or problem.constraints.fixed or math.prod(widths) > LARGE:
        return None
    rng = np.random.default_rng(0)
    bases = [rng.standard_normal(pair) for pair in zip(shape, widths, strict=True)]
    for _ in range(_POWER_STEPS):
        bases = list(map(leading_axes, _unfolded(problem, bases), widths))
    small, bases, _ = problem.observations.compressed(problem, bases)
    return Subspace(small, without_missing(problem, bases))


def _unfolded(problem: Problem, bases: list[Factor]) -> list[Float[np.ndarray, "levels cells"]]:
    """For each mode, the tensor compressed in all the others."""
    parts = _unfoldings(problem.observations, problem.loss, problem.ridge, equally_wide(bases))
    cropped = (
        part[tuple(slice(None if m == n else b.shape[1]) for m, b in enumerate(bases))]
        for n, part in enumerate(parts)
    )
    return [np.moveaxis(part, n, 0).reshape(part.shape[n], -1) for n, part in enumerate(cropped)]


@Kernel
def _unfoldings(observations: "Dense", _loss: Loss, _ridge: Scalar, bases: Model) -> list[Cells]:
    return [core(observations.x, bases.factors, n) for n in range(len(bases.factors))]
