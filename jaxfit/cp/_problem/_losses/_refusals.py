"""Refusing data and options that have no meaning under a loss."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from jaxfit._errors import InputError
from jaxfit._labelled._tensor import Mode
from jaxfit.cp._problem._constraints import Constraints
from jaxfit.cp._problem._losses import Huber, Loss, name_of


def check_entries(
    loss: Loss, x: np.ndarray, modes: Sequence[Mode] = (), indices: np.ndarray | None = None
) -> None:
    """`x` is the tensor, with NaN where it is missing, or else its entries at these `indices`."""
    low, high, rule, remedy = loss.support
    if not rule or not (bad := (x < low) | (x > high)).any():
        return
    first = int(np.argmax(bad))
    at = tuple(map(int, np.unravel_index(first, x.shape) if indices is None else indices[first]))
    labels = [f"{m.name} {m.label(i)}" for m, i in zip(modes, at, strict=False) if m.labels]
    place = f"{at} ({', '.join(labels)})" if labels else at
    others = f" In all, {count} are out of range." if (count := int(bad.sum())) > 1 else ""
    raise InputError(
        f"loss={name_of(loss)!r} {rule}, and the entry at {place} is {x.flat[first]:.15g}."
        f"{others} {remedy}"
    )


def check_noise(loss: Loss, noise: Any) -> None:
    if noise is not None and isinstance(loss, Huber):
        raise InputError(
            'loss="huber" has one delta for all entries, so it cannot take noise. Scale the '
            "slices to equal noise first, or give the noise as delta=1.345 * sigma."
        )


def constrained(loss: Loss, asked: Constraints, modes: int) -> Constraints:
    """What was `asked`, and what the loss needs besides."""
    if not loss.nonnegative:
        return asked
    if asked.orthogonal is not None:
        raise InputError(
            f"loss={name_of(loss)!r} keeps every mode non-negative, so none can be orthogonal. "
            'Leave orthogonal out, or use loss="poisson_log".'
        )
    return Constraints(nonnegative=range(modes), fixed=asked.fixed, bound=asked.bound)
