"""The objective's derivatives by autodiff. This is the definition, and it serves every loss."""

from itertools import combinations

import jax
import jax.numpy as jnp

from jaxfit.cp._arrays import Blocks, Scalar, Stacked
from jaxfit.cp._problem._blocks import add_diagonal
from jaxfit.cp._problem._contract import Pairs
from jaxfit.cp._problem._hessian import Entrywise, Expansion, Hessian
from jaxfit.cp._problem._kernel import Kernel, crop
from jaxfit.cp._problem._losses import Loss
from jaxfit.cp._problem._model import Model, stack, unstack
from jaxfit.cp._problem._objective import gradient_of, penalty
from jaxfit.cp._problem._observations import EntryObservations, Observations
from jaxfit.cp._problem._problem import Problem

_MOST_HELD = 1 << 24  # Numbers that contractions may hold however small the data: 128 MB.


def can_hold_pairs(problem: Problem, model: Model, each: int) -> bool:
    """Whether there is room for `each` matrices over every pair of modes."""
    cells = sum(a * b for a, b in combinations(model.shape, 2))
    return cells * each <= max(_MOST_HELD, problem.observations.size / 8)


def expand_by_entries(problem: Problem, model: Model) -> Expansion:
    """The loss's second derivative at each entry, contracted once for all later products."""
    gradient, pairs = _by_entries(problem.observations, problem.loss, problem.ridge, model)
    return Expansion(crop(gradient, model), Entrywise(model, problem.ridge, *pairs))


def expand_by_products(problem: Problem, model: Model) -> Expansion:
    """For shapes where those contractions would rival the data in size."""
    gradient, blocks = _by_rows(problem.observations, problem.loss, problem.ridge, model)
    rank = model.rank
    cropped = [b[:levels, :rank, :rank] for b, levels in zip(blocks, model.shape, strict=True)]
    return Expansion(crop(gradient, model), _Products(problem, model, cropped))


class _Products(Hessian):
    """Each product is a pass over the data. The blocks are fit only to precondition with."""

    explicit = False

    def __init__(self, problem: Problem, model: Model, blocks: list[Blocks]) -> None:
        self.problem, self.model, self.shape, self._blocks = problem, model, model.shape, blocks

    @property
    def blocks(self) -> list[Blocks]:
        return self._blocks

    def product(self, step: Stacked) -> Stacked:
        problem, move = self.problem, unstack(step, self.shape)
        image = _product(problem.observations, problem.loss, problem.ridge, self.model, move)
        return stack(crop(image, move))


@Kernel
def _by_entries(
    observations: EntryObservations, loss: Loss, ridge: Scalar, model: Model
) -> tuple[Model, tuple[Pairs, Pairs]]:
    return gradient_of(observations, loss, ridge, model), observations.derivative_pairs(loss, model)


@Kernel
def _by_rows(
    observations: EntryObservations, loss: Loss, ridge: Scalar, model: Model
) -> tuple[Model, list[Blocks]]:
    rows, memo, blocks = [f.T for f in model.factors], observations.first_memo(model.rank), []
    for n in range(len(rows)):
        if loss.least_squares:
            (gram, _), memo = observations.normal_equations(rows, n, memo)
        else:
            gram = observations.row_quadratics(loss, model, n).gram
        blocks.append(2 * add_diagonal(jnp.moveaxis(gram, -1, 0), jnp.reshape(ridge, (1, 1))))
    return gradient_of(observations, loss, ridge, model), blocks


@Kernel
def _product(
    observations: Observations, loss: Loss, ridge: Scalar, model: Model, move: Model
) -> Model:
    penalty_slopes = jax.grad(lambda model: penalty(observations.metric.measured(model), ridge))
    of_penalty = jax.jvp(penalty_slopes, (model,), (move,))[1]
    return jax.tree.map(jnp.add, observations.hessian_product(loss, model, move), of_penalty)
