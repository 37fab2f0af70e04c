"""Refusals: the one exception for bad input, and the argument checks that raise it."""

import importlib
import math
from numbers import Integral, Real
from types import ModuleType
from typing import Any


class InputError(ValueError):
    """The input cannot be used. The message names the cause and the remedy."""


def whole_number(name: str, value: Any, least: int) -> int:
    """`value` as an int, if it is a whole number no smaller than `least`."""
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise InputError(f"{name} must be a whole number of {least} or more, not {value!r}.")
    return int(value)


def finite_number(name: str, value: Any, *, zero_allowed: bool = False) -> float:
    """`value` as a float, if it is finite and positive."""
    is_number = isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value)
    if not is_number or float(value) < 0 or (value == 0 and not zero_allowed):
        kind = "zero or a positive" if zero_allowed else "a positive"
        raise InputError(f"{name} must be {kind} finite number, not {value!r}.")
    return float(value)


def import_extra(module: str, extra: str, what: str = "This") -> ModuleType:
    """Import an optional dependency, or say which extra brings it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise InputError(
            f"{what} needs {module.partition('.')[0]}, from jaxfit's '{extra}' extra. "
            f'In the jaxfit clone, run: pip install ".[{extra}]"'
        ) from error
