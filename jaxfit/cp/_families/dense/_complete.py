"""The Hessian for complete data, whose Gauss-Newton part is made of Gram matrices alone."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from jaxtyping import Float

from jaxfit.cp._arrays import Array, Blocks, Factor, Scalar
from jaxfit.cp._problem._contract import Pairs, pair_contractions, product_except
from jaxfit.cp._problem._hessian import Contracted, Expansion
from jaxfit.cp._problem._kernel import Kernel, crop
from jaxfit.cp._problem._losses import Loss
from jaxfit.cp._problem._model import Model
from jaxfit.cp._problem._objective import gradient_of
from jaxfit.cp._problem._problem import Problem

if TYPE_CHECKING:
    from jaxfit.cp._families.dense._observations import Dense


def expand_complete(problem: Problem, model: Model) -> Expansion:
    gradient, slopes = _by_residual(problem.observations, problem.loss, problem.ridge, model)
    return Expansion(crop(gradient, model), Complete(model, problem.ridge, slopes))


class Complete(Contracted):
    def __init__(self, model: Model, ridge: Scalar, slopes: Pairs) -> None:
        super().__init__(model, ridge, slopes)
        self.grams = [factor.T @ factor for factor in self.factors]

    def _own_curvature(self, n: int) -> Blocks:
        return 2 * product_except(self.grams, n)[None]

    def _mixed_curvature(self, n: int, moves: Sequence[Factor]) -> Factor:
        mixes = (
            product_except(self.grams, n, m) * (moves[m].T @ self.factors[m])
            for m in self._others(n)
        )
        return 2 * self.factors[n] @ sum(mixes)

    def _curvature(self, n: int, m: int) -> Float[Array, "1 rank rank 1"]:
        return 2 * product_except(self.grams, n, m)[None, :, :, None]

    def _is_constant_along(self, n: int, m: int) -> bool:
        return True


@Kernel
def _by_residual(
    observations: "Dense", loss: Loss, ridge: Scalar, model: Model
) -> tuple[Model, Pairs]:
    return gradient_of(observations, loss, ridge, model), slope_pairs(observations, model)


def slope_pairs(observations: "Dense", model: Model) -> Pairs:
    """The pair contractions of twice the residual."""
    if observations.is_large:  # No array of the data's size is made.
        return observations.pairs_by_difference(model).slopes
    rows = [factor.T for factor in model.factors]
    return pair_contractions(2 * (model.reconstruct() - observations.x), rows)
