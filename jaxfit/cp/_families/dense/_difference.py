"""The derivatives of least squares with no residual: the model's contractions, less the data's.

The model's follow from the weights alone. So where those are small or absent, three passes read the
data and nothing of their size is written, which takes a fifth of the time of autodiff.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import jax.numpy as jnp

from jaxfit.cp._arrays import Scalar
from jaxfit.cp._families.dense._complete import Complete
from jaxfit.cp._problem._contract import Pairs, Rows, symmetric
from jaxfit.cp._problem._hessian import Entrywise, Expansion, through
from jaxfit.cp._problem._kernel import Kernel
from jaxfit.cp._problem._losses import Loss
from jaxfit.cp._problem._model import Model
from jaxfit.cp._problem._problem import Problem

if TYPE_CHECKING:
    from jaxfit.cp._families.dense._observations import Dense

# The difference leaves the gradient an error of a few roundings of the data's norm. That is far
# below what a proof allows for, until the fit leaves less than this share of their squares.
_NEARLY_EXACT = 1e-6


class Differences(NamedTuple):
    """The two parts of `derivative_pairs`, and by how much the model lowers the sum of squares."""

    slopes: Pairs
    curvatures: Pairs
    explained: Scalar

    @classmethod
    def of(cls, data: Pairs, curvatures: Pairs, rows: Sequence[Rows]) -> "Differences":
        """From the pair contractions of the weighted `data`."""
        slopes = {}
        for (n, m), packed in curvatures.items():
            by_term = symmetric(packed, len(rows[0]))
            terms = zip(by_term, rows[n], rows[m], strict=True)
            own = sum(curved * jnp.outer(one, other)[None] for curved, one, other in terms)
            slopes[n, m] = own - 2 * data[n, m]
        halfway = data[0, 1] - slopes[0, 1] / 2
        return cls(slopes, curvatures, jnp.sum(rows[0] * through({(0, 1): halfway}, 0, 1, rows[1])))


def expand_by_difference(problem: Problem, model: Model) -> Expansion | None:
    """For a NumPy model. None if it fits so well that the residual must be formed."""
    observations, ridge = problem.observations, problem.ridge
    slopes, curvatures, explained = _differences(observations, problem.loss, ridge, model)
    if not explained < (1 - _NEARLY_EXACT) * problem.energy:
        return None
    if observations.is_complete:
        hessian = Complete(model, ridge, slopes)
    else:
        hessian = Entrywise(model, ridge, slopes, curvatures)
    return Expansion(hessian.gradient(), hessian)


@Kernel
def _differences(observations: "Dense", _loss: Loss, _ridge: Scalar, model: Model) -> Differences:
    return observations.pairs_by_difference(model)
