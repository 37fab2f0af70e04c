"""The losses, by name. Each is one pure function of an entry and the model's value there."""

from collections.abc import Callable
from typing import Any

import numpy as np

from jaxfit._errors import InputError, finite_number
from jaxfit.cp._arrays import on_host
from jaxfit.cp._problem._losses._bernoulli import Bernoulli
from jaxfit.cp._problem._losses._function import Function
from jaxfit.cp._problem._losses._huber import Huber
from jaxfit.cp._problem._losses._loss import Loss
from jaxfit.cp._problem._losses._poisson import Poisson, PoissonLog
from jaxfit.cp._problem._losses._squares import Squares

__all__ = ["LOSSES", "Huber", "Loss", "Squares", "as_loss", "name_of"]

LOSSES: dict[str, type[Loss]] = {
    "squares": Squares,
    "huber": Huber,
    "poisson": Poisson,
    "poisson_log": PoissonLog,
    "bernoulli": Bernoulli,
}


def as_loss(given: Any, delta: Any = None) -> Loss:
    """The loss that a user's `loss=` and `delta=` stand for."""
    if delta is not None:
        if not (isinstance(given, str) and given == "huber"):
            raise InputError('delta is a setting of loss="huber". Add that, or leave delta out.')
        known = on_host(delta) or not hasattr(delta, "shape")
        return Huber(np.float64(finite_number("delta", delta)) if known else delta)
    if isinstance(given, Loss):
        return given
    if callable(given):
        return Function(given)
    if isinstance(given, str) and given in LOSSES:
        return LOSSES[given]()
    raise InputError(
        f"loss must be a function of (x, m) or one of {', '.join(map(repr, LOSSES))}, "
        f"not {given!r}."
    )


def name_of(loss: Loss) -> str | Callable[[Any, Any], Any]:
    """What a user gives as `loss=` for it."""
    if isinstance(loss, Function):
        return loss.function
    return next(name for name, kind in LOSSES.items() if type(loss) is kind)
