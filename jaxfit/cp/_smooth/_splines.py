"""Cubic B-splines on evenly spaced knots (Timmerman and Kiers, 2002)."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from jaxtyping import Bool, Float

from jaxfit._errors import InputError
from jaxfit._labelled._tensor import Mode
from jaxfit.cp._arrays import nonzero
from jaxfit.cp._smooth._positions import Positions, positions, spelled
from jaxfit.cp._tolerances import EXACT, SPLINES_APART

DEGREE = 3
FEWEST_SPLINES = DEGREE + 1
# A position that has passed through float32 may miss the end of the range by this share of it.
_SLACK = 1e-6

Design = Float[np.ndarray, "levels splines"]


@dataclass(frozen=True, eq=False)
class Splines:
    """So many splines over the range of a `mode`, whose levels lie at these `positions`."""

    mode: Mode
    positions: Positions
    count: int

    @classmethod
    def along(cls, mode: Mode, levels: int, count: int) -> "Splines":
        own = positions(mode, levels)
        if (distinct := len(np.unique(own))) < count:
            remedy = f"Use at most {distinct}" if distinct >= FEWEST_SPLINES else "Leave it free"
            raise InputError(
                f"smooth: {mode.name} has {distinct} distinct positions, too few for {count} "
                f"splines. {remedy}."
            )
        return cls(mode, own, count)

    @cached_property
    def knots(self) -> Float[np.ndarray, " knots"]:
        """Those at the two ends are repeated, so the splines add up to 1 over the whole range."""
        even = np.linspace(self.positions.min(), self.positions.max(), self.count - DEGREE + 1)
        return np.pad(even, DEGREE, mode="edge")

    @cached_property
    def design(self) -> Design:
        """B: each spline's value at each level."""
        return self.at(self.positions)

    def at(self, places: Positions) -> Design:
        from scipy.interpolate import BSpline  # Slow to import.

        low, high = self.knots[[0, -1]]
        outside = places[np.abs(places - np.clip(places, low, high)) > _SLACK * (high - low)]
        if outside.size:
            raise InputError(
                f"{self.mode.name} {spelled(self.mode, outside[0])} lies outside the fitted range, "
                f"{self._stretch(low, high)}, and splines say nothing beyond it. Keep to that "
                "range, or refit with data that cover more."
            )
        return BSpline(self.knots, np.eye(self.count), DEGREE)(np.clip(places, low, high))

    def through(self, columns: Float[np.ndarray, "levels ..."], places: Positions) -> np.ndarray:
        """The curves that have these values at the levels, at other places."""
        return self.at(places) @ np.linalg.lstsq(self.design, columns)[0]

    def flaw(self, observed: Bool[np.ndarray, " levels"]) -> str | None:
        """Why data at these levels cannot determine a curve, if they cannot."""
        seen = self.design[observed]
        lengths = np.linalg.norm(seen, axis=0)
        untouched = np.flatnonzero(lengths < SPLINES_APART)
        if untouched.size:
            return f"no data touch the spline {self._support(untouched[0])}"
        costs, mixes = np.linalg.eigh((seen / lengths).T @ (seen / lengths))
        if costs[0] < SPLINES_APART**2:
            weakest = int(np.argmax(np.abs(mixes[:, 0])))
            return f"too few positions have data to tell apart the splines {self._support(weakest)}"
        return None

    def _support(self, spline: int) -> str:
        return f"from {self._stretch(*self.knots[[spline, spline + DEGREE + 1]])}"

    def _stretch(self, low: float, high: float) -> str:
        return f"{spelled(self.mode, low)} to {spelled(self.mode, high)}"


@dataclass(frozen=True, eq=False)
class Basis:
    """The functions whose coefficients the solvers fit, in one mode.

    Attributes:
        splines: Those that they are mixtures of.
        values: Theirs at each level. No mixture of them is longer than its coefficients are.
        observed: The levels that have data.
        nonnegative: Whether they are the splines themselves, whose coefficients keep a sign.
            Otherwise they are orthonormal, so coefficients have the lengths and the angles of the
            columns that they stand for.
    """

    splines: Splines
    values: Design
    observed: Bool[np.ndarray, " levels"]
    nonnegative: bool

    @classmethod
    def of(cls, splines: Splines, observed: np.ndarray, nonnegative: bool) -> "Basis":
        design = splines.design
        if nonnegative:
            return cls(splines, design / nonzero(np.sqrt(design.sum(axis=0))), observed, True)
        # Of all orthonormal bases the polar factor is the nearest, so each function stays local.
        units = design / nonzero(np.linalg.norm(design, axis=0))
        left, _, right = np.linalg.svd(units, full_matrices=False)
        return cls(splines, left @ right, observed, False)

    @property
    def count(self) -> int:
        return self.splines.count

    @cached_property
    def seen(self) -> Design:
        """With zeros where a slice is wholly missing, as the observations expect of a factor."""
        return self.values * self.observed[:, None]

    def coefficients(
        self, factor: Float[np.ndarray, "*batch levels rank"]
    ) -> Float[np.ndarray, "*batch splines rank"]:
        """Those that come nearest to a factor, on the levels that have data."""
        nearest = np.linalg.pinv(self.seen) @ factor
        if not self.nonnegative:
            return nearest
        # One that was held at zero comes back as rounding error, and must be held again.
        return np.where(nearest > EXACT * np.abs(nearest).max(axis=-2, keepdims=True), nearest, 0)
