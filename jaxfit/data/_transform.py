"""Transforms for skewed data and counts, with their inverses."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from jaxfit._errors import InputError, finite_number
from jaxfit._labelled._sparse import SparseTensor
from jaxfit._labelled._tensor import Mode, Tensor, mode_index
from jaxfit.data._moments import mean_across
from jaxfit.data._options import listed, option
from jaxfit.data._select import Selection

_NAMES = {"log1p": "log(1 + x)", "sqrt": "square root", "clr": "centred log-ratio"}


@dataclass(frozen=True, eq=False)
class Transform:
    """A transform by `name`. The other fields are those of the centred log-ratio.

    That takes log(x + `pseudocount`), and subtracts its `means` across `mode`.
    """

    name: str
    mode: int | None = None
    pseudocount: float = 0.0
    means: np.ndarray | None = None

    def forward(self, tensor: Any) -> tuple[Any, "Transform"]:
        """The transformed tensor, and the transform with what its `inverse` needs."""
        x = tensor.values
        self._check(tensor)
        if self.mode is None:
            return replace(tensor, values=np.log1p(x) if self.name == "log1p" else np.sqrt(x)), self
        values = np.log(x + self.pseudocount)
        means = mean_across(values, self.mode)
        values -= means
        return replace(tensor, values=values), replace(self, means=means)

    def inverse(self, values: np.ndarray) -> np.ndarray:
        if self.means is not None:
            return np.exp(values + self.means) - self.pseudocount
        # A model may dip below zero where no square root can. The nearest that it can mean is 0.
        return np.expm1(values) if self.name == "log1p" else np.maximum(values, 0) ** 2

    def of(self, selection: Selection) -> "Transform":
        """The transform of the levels that `selection` keeps."""
        return self if self.means is None else replace(self, means=selection.take(self.means))

    def describe(self, modes: Sequence[Mode]) -> str:
        words = f"The data were transformed: {_NAMES[self.name]}"
        if self.mode is None:
            return f"{words}."
        return (
            f"{words} across {modes[self.mode].name}, with a pseudocount of {self.pseudocount:g}."
        )

    def _check(self, tensor: Tensor | SparseTensor) -> None:
        """Refuse what has no logarithm or root."""
        x, place = tensor.values, partial(_place, tensor)
        if (negative := x < 0).any():
            at = int(np.argmax(negative))
            raise InputError(
                f"transform: {self.name} needs data that are not negative, and the entry at "
                f"{place(at)} is {x.flat[at]:g} (negative entries: {negative.sum():,}). Give "
                "counts or amounts as measured, or set those entries to zero or missing."
            )
        if self.mode is not None and self.pseudocount == 0 and (x == 0).any():
            raise InputError(
                f"transform: the entry at {place(int(np.argmax(x == 0)))} is zero, which has no "
                f"logarithm. Give a positive {option('pseudocount')}."
            )


def transform_named(
    name: Any, mode: Any, pseudocount: Any, modes: Sequence[Mode]
) -> Transform | None:
    """The transform that the arguments of `preprocess` ask for."""
    if name is not None and (not isinstance(name, str) or name not in _NAMES):
        raise InputError(f"transform must be 'log1p', 'sqrt' or 'clr', not {name!r}.")
    if name != "clr":
        if mode is not None or pseudocount is not None:
            raise InputError("clr_mode and pseudocount go with the transform 'clr'. Add it.")
        return None if name is None else Transform(name)
    if mode is None:
        raise InputError(
            "The centred log-ratio needs the mode that holds the parts of each composition, such "
            f"as the taxa. Name one of {listed(m.name for m in modes)} with {option('clr_mode')}."
        )
    count = 1.0 if pseudocount is None else pseudocount
    count = finite_number("pseudocount", count, zero_allowed=True)
    return Transform(name, mode_index("clr_mode", mode, modes), count)


def _place(tensor: Tensor | SparseTensor, at: int) -> str:
    """An entry by its labels, from its place in the flattened values."""
    is_sparse = isinstance(tensor, SparseTensor)
    index = tensor.indices[at] if is_sparse else np.unravel_index(at, tensor.shape)
    pairs = zip(tensor.modes, index, strict=True)
    return ", ".join(f"{mode.name} = {mode.label(int(level))}" for mode, level in pairs)
