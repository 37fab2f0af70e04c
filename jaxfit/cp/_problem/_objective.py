"""The penalised CP objective. Every solver minimises this one function."""

import jax

from jaxfit.cp._arrays import Scalar
from jaxfit.cp._problem._losses import Loss
from jaxfit.cp._problem._model import Model
from jaxfit.cp._problem._observations import Observations


def value_of(observations: Observations, loss: Loss, ridge: Scalar | float, model: Model) -> Scalar:
    return observations.total(loss, model) + penalty(observations.metric.measured(model), ridge)


def penalty(model: Model, ridge: Scalar | float) -> Scalar:
    return ridge * sum((factor**2).sum() for factor in model.factors)


gradient_of = jax.grad(value_of, argnums=3)
