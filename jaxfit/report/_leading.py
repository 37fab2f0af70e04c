"""Each term's leading levels, in the modes that have too many to show: as tables and as CSV."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from jaxfit._table import Table
from jaxfit.data._export import _csv
from jaxfit.report._loadings import Intervals
from jaxfit.report._modes._bars import Leading
from jaxfit.report._plotter import Plotter


class Leader(NamedTuple):
    """A level that leads a term. Without an interval, `low` and `high` are NaN."""

    mode: str
    term: str
    level: int
    loading: float
    low: float
    high: float
    name: str


def leaders(plotter: Plotter, intervals: Intervals) -> Iterator[Leader]:
    """Those that the model's figure shows, in its order."""
    for n, drawing in enumerate(plotter.drawings):
        if not isinstance(drawing, Leading):
            continue
        column = plotter.terms(n, intervals.bands[n])
        for term, series in zip(plotter.captions, column.series, strict=True):
            for level in map(int, drawing.levels(series)):
                low, high = (math.nan,) * 2 if series.band is None else series.band[:, level]
                numbers = float(series.values[level]), float(low), float(high)
                yield Leader(column.title, term, level, *numbers, drawing.names[level])


def leading_csv(rows: list[Leader]) -> bytes:
    return _csv([Leader._fields, *rows])


def leading_tables(rows: list[Leader], intervals: Intervals) -> Iterator[Table]:
    """One for each mode, whose name heads its last column."""
    for mode in dict.fromkeys(row.mode for row in rows):
        own = [row for row in rows if row.mode == mode]
        has_intervals = not all(math.isnan(row.low) for row in own)
        cells = [
            (row.term, f"{row.loading:z.3g}", *[_interval(row)] * has_intervals)
            + (str(row.level), row.name)
            for row in own
        ]
        header = ("term", "loading", *["interval"] * has_intervals, "#", mode)
        yield Table(header, cells, [f"Intervals: {intervals.name}."] * has_intervals)


def _interval(row: Leader) -> str:
    return "-" if math.isnan(row.low) else f"{row.low:z.3g} to {row.high:z.3g}"
