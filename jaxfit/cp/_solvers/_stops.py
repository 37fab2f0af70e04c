"""Stopping rules. Each looks at the states before and after a step."""

from typing import Any

import equinox as eqx
import jax.numpy as jnp

from jaxfit._errors import InputError, finite_number
from jaxfit.cp._arrays import Flag
from jaxfit.cp._problem._problem import Problem
from jaxfit.cp._solvers._driver import State


def _check(name: str, value: Any) -> None:
    if isinstance(value, int | float):  # An array may be a tracer, with no value to check.
        finite_number(name, value, zero_allowed=True)


class Settled(eqx.Module):
    """Stop when a step changes the objective by no more than `tolerance` times its value."""

    tolerance: Any = 1e-10

    def __check_init__(self) -> None:
        _check("tolerance", self.tolerance)

    def __call__(self, problem: Problem, before: State, after: State) -> Flag:
        return jnp.abs(before.value - after.value) <= self.tolerance * jnp.abs(after.value)


class SizeStop(eqx.Module):
    """Stop when the largest term reaches `size` times the norm of the data."""

    size: Any

    def __check_init__(self) -> None:
        _check("size", self.size)

    def __call__(self, problem: Problem, before: State, after: State) -> Flag:
        return jnp.max(problem.sizes(after.model)) >= self.size * problem.norm


class ErrorStop(eqx.Module):
    """Stop when ‖x − model‖ / ‖x‖ falls to `error`."""

    error: Any

    def __check_init__(self) -> None:
        _check("error", self.error)

    def __call__(self, problem: Problem, before: State, after: State) -> Flag:
        if not problem.is_squares:
            raise InputError("ErrorStop is for least squares. Under this loss, use Settled.")
        return after.value - problem.penalty(after.model) <= self.error**2 * problem.energy
