"""Which mode holds the samples."""

from collections.abc import Container, Sequence
from typing import Any

from jaxfit._errors import InputError
from jaxfit._labelled._tensor import Mode, mode_index
from jaxfit.cp._families._study import Study
from jaxfit.cp._families._table import family_of
from jaxfit.cp._present._result import Result


def samples_of(result: Result, samples: Any, mode: Any) -> int:
    """By default, the mode that the fit was told of."""
    if samples is None and mode is None:
        samples = result.options.samples
    return samples_mode(family_of(result), result.modes, samples, mode=mode)


def samples_mode(family: type[Study], modes: Sequence[Mode], samples: Any, **former: Any) -> int:
    """The index of `samples`, or else of the keyword that was its `former` name, or else 0."""
    n = None if samples is None else mode_index("samples", samples, modes)
    for name, value in former.items():
        if value is None:
            continue
        named = mode_index(name, value, modes)
        if n is not None and n != named:
            raise InputError(f"{name} is another name for samples, and they differ. Leave it out.")
        n = named
    family.check_samples(modes, n or 0)
    return n or 0


def check_independent(smooth: Container[int] | None, modes: Sequence[Mode], n: int) -> None:
    """Refuse to draw or add levels of a smooth mode."""
    if n in (smooth or ()):
        raise InputError(
            f"{modes[n].name} is smooth, so its levels share their loadings and are not "
            "independent samples. Give the mode of the samples. For its loadings at other "
            "positions, use result.curves."
        )
