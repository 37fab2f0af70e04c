"""The constraints as a user states them."""

from collections.abc import Sequence
from typing import Any

import equinox as eqx

from jaxfit._errors import InputError


class Constraints(eqx.Module):
    """What a solver must respect. Modes count from 0.

    Attributes:
        nonnegative: Modes whose factors have no negative entry.
        orthogonal: A mode whose columns are orthogonal to each other.
        fixed: Modes whose factors stay as they are in the starting model.
        bound: The largest norm that a term may have.
    """

    nonnegative: tuple[int, ...] = eqx.field(static=True)
    orthogonal: int | None = eqx.field(static=True)
    fixed: tuple[int, ...] = eqx.field(static=True)
    bound: Any

    def __init__(
        self,
        *,
        nonnegative: Sequence[int] = (),
        orthogonal: int | None = None,
        fixed: Sequence[int] = (),
        bound: Any = None,
    ) -> None:
        self.nonnegative = tuple(sorted(set(nonnegative) - set(fixed)))
        self.orthogonal = orthogonal
        self.fixed = tuple(sorted(set(fixed)))
        self.bound = bound
        for other, modes in (("nonnegative", nonnegative), ("fixed", fixed)):
            if orthogonal in modes:
                raise InputError(
                    f"Mode {orthogonal} cannot be both orthogonal and {other}. "
                    f"Leave it out of the {other} modes, or make another mode orthogonal."
                )
        if isinstance(bound, int | float) and not bound > 0:
            raise InputError(f"bound must be a positive number, not {bound!r}.")


def check_modes(constraints: Constraints, shape: Sequence[int], rank: int) -> None:
    """Refuse constraints that cannot apply to a model of this shape and rank."""
    mode = constraints.orthogonal
    for named in (*constraints.nonnegative, *constraints.fixed, *([] if mode is None else [mode])):
        if named not in range(len(shape)):
            raise InputError(f"constraints: there is no mode {named} among {len(shape)} modes.")
    if len(constraints.fixed) == len(shape):
        raise InputError("fixed: every mode is fixed, so there is nothing to fit. Free one mode.")
    if mode is not None and shape[mode] < rank:
        raise InputError(
            f"orthogonal: mode {mode} has {shape[mode]} levels, too few for {rank} orthogonal "
            "columns. Lower the rank, or choose a longer mode."
        )
