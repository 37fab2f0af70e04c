"""A table of text that shows itself in a terminal, a notebook and a page."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from html import escape
from typing import TYPE_CHECKING, Any, Self

if TYPE_CHECKING:
    import pandas

_WHOLE = re.compile(r"0|-?[1-9][0-9]{0,14}")  # as Python writes it, so that "007" stays text


class Cell(str):
    """A number as it is shown, which keeps its exact `value` for a data frame."""

    value: float

    def __new__(cls, text: str, value: float | None = None) -> Self:
        cell = super().__new__(cls, text)
        cell.value = math.nan if value is None else value
        return cell


def cell(value: float | None, form: str) -> str:
    return Cell("-" if value is None else format(value, form), value)


@dataclass(frozen=True)
class Table:
    """Cells that are already formatted, with sentences to stand under them."""

    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    notes: Sequence[str] = ()

    def to_frame(self) -> "pandas.DataFrame":
        """A pandas data frame of the rows, with numbers in full and NaN where there is none."""
        import pandas

        columns = {k: _values([row[k] for row in self.rows]) for k in range(len(self.header))}
        return pandas.DataFrame(columns).set_axis(list(self.header), axis="columns")

    def __str__(self) -> str:
        widths = [max(map(len, column)) for column in zip(self.header, *self.rows, strict=True)]
        rows = [self.header, ["-" * width for width in widths], *self.rows]
        lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
        return "\n".join([*lines, *(["", *self.notes] if self.notes else [])])

    def _repr_html_(self) -> str:
        body = "".join(_html_row("td", row) for row in self.rows)
        table = f"<table><thead>{_html_row('th', self.header)}</thead><tbody>{body}</tbody></table>"
        return table + "".join(f"<p>{escape(note)}</p>" for note in self.notes)


def _values(column: Sequence[str]) -> list[Any]:
    if all(_WHOLE.fullmatch(cell) and not isinstance(cell, Cell) for cell in column):
        return list(map(int, column))
    return [cell.value if isinstance(cell, Cell) else cell for cell in column]


def _html_row(tag: str, cells: Sequence[str]) -> str:
    return "<tr>" + "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in cells) + "</tr>"
