"""The losses, by name. Each is one pure function of an entry and the model's value there."""

from collections.abc import Callable
from typing import Any

from jaxfit._errors import InputError
from jaxfit.cp._problem._losses._function import Function
from jaxfit.cp._problem._losses._loss import Loss
from jaxfit.cp._problem._losses._squares import Squares

__all__ = ["LOSSES", "Loss", "Squares", "as_loss"]

LOSSES: dict[str, Callable[[], Loss]] = {"squares": Squares}


def as_loss(given: Any) -> Loss:
    """The loss that a user's `loss=` stands for."""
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
