"""Smooth modes: each term's curve between the levels too, over a mark for each level with data."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from jaxtyping import Bool, Float
from matplotlib.axes import Axes

from jaxfit.cp._exports import Splines, as_dates, is_dated
from jaxfit.report._modes._drawing import Drawing, Room, Series
from jaxfit.report._modes._lines import Dates, Line
from jaxfit.report._style import ink

_POINTS = 200  # along a curve
_MARK = 0.05  # of a plot's height


@dataclass(frozen=True, eq=False)
class Curves(Drawing):
    """The `observed` levels are marked. Values that are not `on_splines` are joined by lines."""

    name: str
    splines: Splines
    observed: Bool[np.ndarray, " levels"]
    on_splines: bool
    is_shape = True

    @property
    def key(self) -> str:
        return f"Marks under a curve: each {self.name} that has data."

    def room(self, column: Sequence[Series]) -> Room:
        return Room(width=2.2)

    def draw(self, axes: Axes, series: Series) -> None:
        smoothed = series._replace(
            values=self._along(series.values),
            band=None if series.band is None else self._band(series.values, series.band),
            others=[self._along(other) for other in series.others],
            given=None if series.given is None else self._joined(series.given),
            flagged=(),
        )
        self._line.draw(axes, smoothed)
        marked, beneath = (
            self._shown(self.splines.positions[self.observed]),
            axes.get_xaxis_transform(),
        )
        axes.vlines(marked, 0, _MARK, transform=beneath, color=ink(), lw=0.5, alpha=0.6)
        axes.margins(y=2.5 * _MARK)

    def label(self, axes: Axes, quantity: str) -> None:
        self._line.label(axes, quantity)

    @property
    def _places(self) -> Float[np.ndarray, " points"]:
        """With the levels among them, so that no narrow peak is cut off."""
        levels = self.splines.positions
        return np.union1d(levels, np.linspace(levels.min(), levels.max(), _POINTS))

    @property
    def _line(self) -> Line:
        kind = Dates if is_dated(self.splines.mode) else Line
        return kind(self.name, self._shown(self._places))

    def _shown(self, places: np.ndarray) -> np.ndarray:
        return as_dates(places) if is_dated(self.splines.mode) else places

    def _along(self, values: Float[np.ndarray, " levels"]) -> Float[np.ndarray, " points"]:
        if self.on_splines and np.isfinite(values).all():
            return self.splines.through(values, self._places)
        return self._joined(values)

    def _joined(self, values: Float[np.ndarray, " levels"]) -> Float[np.ndarray, " points"]:
        order = np.argsort(self.splines.positions)
        return np.interp(self._places, self.splines.positions[order], values[order])

    def _band(self, values: np.ndarray, band: np.ndarray) -> Float[np.ndarray, "2 points"]:
        """It is known at the levels, and between them it follows the curve."""
        return self._along(values) + np.array([self._joined(end - values) for end in band])
