"""What was read, in the few facts that show a misread."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from jaxfit._labelled._sparse import SparseTensor
from jaxfit._labelled._tensor import Mode, Tensor
from jaxfit._table import Table
from jaxfit.data._options import Options

_LONGEST_LABEL = 24
_MOST_NAMES = 6

# For each keyword that a reader settles: what it is about, and the flags that change it.
_CHOICES = {
    "sheet": ("sheet", "--sheet NAME"),
    "layout": ("layout", "--layout NAME"),
    "separator": ("separator", "--separator CHAR"),
    "decimal": ("decimal mark", "--decimal MARK"),
    "header": ("header", "--header ROW (from 0), --no-header"),
    "row_labels": ("first column", "--row-labels, --no-row-labels"),
    "modes": ("modes", "--modes COLUMNS"),
    "variable": ("values", "--variable NAME"),
    "absent": ("absent rows", "--absent missing, --absent zero"),
    "sparse": ("storage", "--sparse, --no-sparse"),
    "included_only": ("excluded levels", "--included-only"),
}


@dataclass(frozen=True)
class Decision:
    """How a reader took one matter, whether the user had `stated` it, and what changes it."""

    keyword: str
    choice: str
    stated: bool
    flag: str


@dataclass(frozen=True)
class Description:
    """`missing` is the share of the entries. The extremes are NaN if every entry is missing."""

    shape: tuple[int, ...]
    modes: tuple[Mode, ...]
    missing: float
    minimum: float
    maximum: float
    decisions: tuple[Decision, ...]
    notices: tuple[str, ...]

    def line(self) -> str:
        """The shape, the modes with their first and last labels, and the values."""
        modes = ", ".join(map(_with_ends, self.modes))
        return f"{' x '.join(map(str, self.shape))}: {modes}. {self._values()}"

    def __str__(self) -> str:
        rows = [
            [str(n), mode.name, f"{size:,}", _kind(mode), *_ends(mode), _some(mode.metadata)]
            for n, (mode, size) in enumerate(zip(self.modes, self.shape, strict=True))
        ]
        header = ["mode", "name", "levels", "labels", "first", "last", "metadata"]
        parts: list[Any] = [f"{' x '.join(map(str, self.shape))}. {self._values()}"]
        parts.append(Table(header, rows))
        if self.decisions:
            parts.append(Table(["decision", "read as", "to change it"], _rows(self.decisions)))
        if self.notices:
            parts.append("\n".join(f"Note: {notice}" for notice in self.notices))
        return "\n\n".join(map(str, parts))

    def _values(self) -> str:
        if self.missing == 1:
            return "Every value is missing."
        # Enough digits that a few gaps do not show as 0%, nor a few values as 100%.
        share = f"{100 * self.missing:.{3 if self.missing < 0.999 else 8}g}%"
        extremes = f"Values from {self.minimum:.6g} to {self.maximum:.6g}"
        return f"{extremes}, {share if self.missing else 'none'} missing."


def describe(tensor: Tensor | SparseTensor, options: Options | None = None) -> Description:
    """The facts of a tensor, with the decisions if it was just read under `options`."""
    values, cells = tensor.values, math.prod(tensor.shape)
    unstored = 0 if values.size < cells else np.nan  # a sparse tensor's zeros
    minimum = float(np.fmin.reduce(values, None, initial=unstored))
    maximum = float(np.fmax.reduce(values, None, initial=unstored))
    missing = np.count_nonzero(np.isnan(values)) / cells
    options = options or Options()
    decisions = tuple(
        Decision(name, "; ".join(options.settled[name]), options.states(name), flag)
        for name, (_, flag) in _CHOICES.items()
        if name in options.settled
    )
    return Description(
        tensor.shape, tensor.modes, missing, minimum, maximum, decisions, tensor.notices
    )


def _rows(decisions: Sequence[Decision]) -> list[list[str]]:
    return [
        [_CHOICES[d.keyword][0], f"{d.choice} (as stated)" if d.stated else d.choice, d.flag]
        for d in decisions
    ]


def _kind(mode: Mode) -> str:
    if mode.labels is None:
        return "none"
    return "numbers" if mode.is_numeric else "text"


def _ends(mode: Mode) -> list[str]:
    return ["", ""] if mode.labels is None else [_short(mode.label(level)) for level in (0, -1)]


def _with_ends(mode: Mode) -> str:
    if mode.labels is None:
        return mode.name
    return f"{mode.name} ({' to '.join(dict.fromkeys(_ends(mode)))})"


def _short(label: str) -> str:
    """On one line, with its start and its end, since either may be what tells it from others."""
    text = "".join(filter(str.isprintable, " ".join(label.split())))
    half = _LONGEST_LABEL // 2 - 1
    return text if len(text) <= _LONGEST_LABEL else f"{text[:half]}..{text[-half:]}"


def _some(metadata: Mapping[str, Any]) -> str:
    rest = f" and {len(metadata) - _MOST_NAMES} more" if len(metadata) > _MOST_NAMES else ""
    return ", ".join(map(_short, list(metadata)[:_MOST_NAMES])) + rest
