"""What can be read of terms that cancel: the orthogonal parts of each block."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from jaxfit._table import Table
from jaxfit.cp._analysis._tabular import Tabular, cell
from jaxfit.cp._divergence._finding import Block
from jaxfit.cp._present._listed import listed
from jaxfit.cp._present._result import Result
from jaxfit.cp._present._scale import data_norm

_NEGLIGIBLE = 1e-12  # share of a block; an entry of the core that only rounding keeps from zero
_MOST_SHOWN = 8  # parts of one block


@dataclass(frozen=True)
class Part:
    """`weight` times the outer product of one of `block`'s `vectors` in each mode.

    `size` is its norm over that of the data, and `share` its part of the block's sum of squares.
    """

    block: int
    terms: tuple[int, ...]
    name: str
    vectors: tuple[int, ...]
    weight: float
    size: float
    share: float


@dataclass(frozen=True)
class LimitParts(Tabular):
    """The `parts` of all blocks. In each, the shared pattern is first, and then the largest."""

    parts: tuple[Part, ...]

    @property
    def table(self) -> Table:
        header = ("terms", "part of their sum", "weight", "size", "share of sum", "share of data")
        rows, notes = [], []
        for block in dict.fromkeys(part.block for part in self.parts):
            own = [part for part in self.parts if part.block == block]
            rows += map(_cells, own[:_MOST_SHOWN])
            if rest := own[_MOST_SHOWN:]:
                notes.append(
                    f"{len(rest)} smaller parts of {listed('term', own[0].terms)} hold "
                    f"{sum(part.share for part in rest):.1%} of their sum."
                )
        notes.append(
            "The sum of the cancelling terms has these parts, which can be read. A contrast takes "
            "the place of the shared pattern in its own mode. The parts are orthogonal, so their "
            "shares of the sum of squares add."
        )
        return Table(header, rows, notes)


def vector_names(block: Block) -> list[str]:
    """The names of the columns of the block's widest basis."""
    contrasts = max(block.core.shape) - 1
    numbered = [f"contrast {k + 1}" for k in range(contrasts)]
    return ["shared pattern", *(["contrast"] if contrasts == 1 else numbered)]


def limit_parts(result: Result) -> LimitParts | None:
    """`None` if the result has no block to read."""
    parts = tuple(part for b in range(len(result.blocks)) for part in _parts(result, b))
    return LimitParts(parts) if parts else None


def _parts(result: Result, b: int) -> Iterator[Part]:
    block = result.blocks[b]
    core, names, view = np.asarray(block.core), vector_names(block), result._view_name(block)
    sizes = np.abs(core) / data_norm(result)
    shares = sizes**2 / np.sum(sizes**2)
    for at in sorted(np.ndindex(core.shape), key=lambda at: (any(at), -shares[at])):
        if shares[at] > _NEGLIGIBLE or not any(at):
            where = [f"{names[k]} in {m.name}" for k, m in zip(at, result.modes, strict=True) if k]
            figures = (float(values[at]) for values in (core, sizes, shares))
            name = " × ".join(where) or names[0]
            yield Part(b, tuple(block.terms), f"{view}: {name}" if view else name, at, *figures)


def _cells(part: Part) -> tuple[str, ...]:
    return (
        ", ".join(map(str, part.terms)),
        part.name,
        cell(part.weight, "z.4g"),
        cell(part.size, ".4f"),
        cell(part.share, ".1%"),
        cell(part.size**2, ".2%"),
    )
