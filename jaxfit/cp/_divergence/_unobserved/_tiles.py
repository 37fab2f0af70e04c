"""A term at its limit, cut into tiles: boxes of entries that all scale as one power of t."""

import math
from dataclasses import dataclass
from functools import cached_property
from itertools import product

import numpy as np
from jaxtyping import Bool, Float, Int

from jaxfit.cp._divergence._sensitivity import sensitivity_at
from jaxfit.cp._divergence._unobserved._scalings import Scalings
from jaxfit.cp._problem._blocks import diagonal
from jaxfit.cp._problem._model import Model, spans
from jaxfit.cp._problem._problem import Problem
from jaxfit.cp._solvers._newton._expand import expand
from jaxfit.cp._solvers._newton._region import rows_of
from jaxfit.cp._tolerances import SAME_POWER

_MOST_TILES, _MOST_SIGNED_BANDS = 400, 14
_PROBES = 2  # Extra terms at a time, so that one more padded rank at most is compiled.


@dataclass(frozen=True)
class Tiling:
    """A band is the rows of one mode that share their powers, and a tile has a band of each mode.

    The observed tiles that vanish are gathered into orders, each with one set of powers.

    Attributes:
        bands: Which rows each band has.
        band_powers: The power of t by which each scaling multiplies each band.
        tiles: Which bands each tile has.
        squares: The sum of the squares of each tile's observed entries.
        slopes: The derivative of the objective as each tile is multiplied.
        signed: Which bands may change sign.
    """

    scalings: Scalings
    bands: Bool[np.ndarray, "bands rows"]
    band_powers: Float[np.ndarray, "bands scalings"]
    tiles: Bool[np.ndarray, "tiles bands"]
    squares: Float[np.ndarray, " tiles"]
    slopes: Float[np.ndarray, " tiles"]
    signed: Bool[np.ndarray, " bands"]

    @cached_property
    def kept(self) -> Bool[np.ndarray, " tiles"]:
        still = np.abs(self.tiles @ self.band_powers).max(axis=1) < SAME_POWER
        return still & (self.squares > 0)

    @cached_property
    def orders(self) -> Bool[np.ndarray, "orders tiles"]:
        return _alike(self.tiles @ self.band_powers, (self.squares > 0) & ~self.kept)

    @cached_property
    def powers(self) -> Float[np.ndarray, "orders scalings"]:
        return self.tiles[self.orders.argmax(axis=1)] @ self.band_powers

    @property
    def observed_size(self) -> float:
        return math.sqrt(self.squares.sum())

    @property
    def amplitudes(self) -> Float[np.ndarray, " orders"]:
        """Each order's norm, as a share of the term's observed entries."""
        return np.sqrt(self.orders @ self.squares) / self.observed_size

    def flips(self) -> Bool[np.ndarray, "patterns bands"]:
        """The bands' changes of sign that lead to this same limit, each from another side."""
        count = int(self.signed.sum())
        flips = np.zeros((2**count, len(self.bands)), int)
        flips[:, self.signed] = (np.arange(2**count)[:, None] >> np.arange(count)[None]) & 1
        flipped = flips @ self.tiles.T % 2
        allowed = np.flatnonzero(~flipped[:, self.kept].any(axis=1))
        sides = flipped[allowed][:, self.orders.any(axis=0)]
        return flips[allowed[np.sort(np.unique(sides, axis=0, return_index=True)[1])]] == 1

    def rises(self, flip: Bool[np.ndarray, " bands"]) -> Float[np.ndarray, " orders"]:
        """Half the objective's slope along each order at unit norm: −⟨residual, K⟩ / ‖K‖."""
        signs = 1 - 2 * (self.tiles @ (1 * flip) % 2)
        return self.orders @ (signs * self.slopes) / (2 * self.amplitudes * self.observed_size)

    def is_outrun(self, order: int, by: Bool[np.ndarray, " orders"]) -> bool:
        """Whether it vanishes faster than the slowest of some others, on every way to the limit."""
        others = self.powers[by & (np.arange(len(by)) != order)]
        if not len(others):
            return False
        # Inequalities with some slack, since the powers are only known to rounding.
        sides = np.concatenate([self.powers[order], -self.powers[order]]) + SAME_POWER / 10
        shares = _solve(-np.ones(len(others)), np.vstack([others.T, -others.T]), sides, (0, None))
        return shares is not None and shares.sum() > 1.01

    @cached_property
    def leading(self) -> Bool[np.ndarray, " orders"]:
        every = np.ones(len(self.orders), bool)
        return np.array([not self.is_outrun(order, every) for order in range(len(every))], bool)

    def logs(self, falls: Float[np.ndarray, " orders"]) -> Float[np.ndarray, " bands"] | None:
        """The least scaling that divides each order by exp(`falls`) or more, if there is one."""
        # A scaling that changes no observed entry is left out, or rounding would send it far.
        _, singular, axes = np.linalg.svd(self.powers, full_matrices=False)
        axes = axes[singular > SAME_POWER].T
        powers = self.powers @ axes
        amounts = _solve(-powers.sum(axis=0), powers, -falls, (None, None))
        return None if amounts is None else self.band_powers @ axes @ amounts


def tile(problem: Problem, model: Model, found: Scalings) -> Tiling | None:
    """None if the powers do not fall into a few bands, or the term is so large as to overflow."""
    shape, powers, fixed = model.shape, found.powers, problem.constraints.fixed
    powers = powers / np.abs(powers).max(axis=0, keepdims=True)
    counted = found.live | rows_of(fixed, shape)[:, 0]
    by_mode = [_alike(powers, counted & rows_of([n], shape)[:, 0]) for n in range(len(shape))]
    counts = [len(bands) for bands in by_mode]
    kinds = problem.constraints.kinds
    signed = np.repeat([kind.movable and kind.floor < 0 for kind in kinds], counts)
    if (
        problem.views.products(np.array(counts)).sum() > _MOST_TILES
        or signed.sum() > _MOST_SIGNED_BANDS
    ):
        return None
    bands = np.concatenate(by_mode)
    columns = [
        factor[:, found.term, None] * own[:, rows].T
        for factor, own, rows in zip(model.factors, by_mode, spans(shape), strict=True)
    ]
    reads = [read for read in problem.views.reads if all(counts[n] for n in read)]
    with np.errstate(over="ignore", invalid="ignore"):
        probed = [_probe(problem, model, {n: columns[n] for n in read}) for read in reads]
    squares, slopes = map(np.concatenate, zip(*probed, strict=True))
    if not np.isfinite([squares, slopes]).all():
        return None
    tiles = np.vstack([_tiles(counts, read) for read in reads])
    band_powers = powers[np.argmax(bands * (1 + np.abs(found.shares)), axis=1)]
    return Tiling(found, bands, band_powers, tiles, squares, slopes, signed)


def _tiles(counts: list[int], read: tuple[int, ...]) -> Bool[np.ndarray, "tiles bands"]:
    """Each way to take one band from every mode of a view."""
    members = _combinations([counts[n] for n in read]) + np.cumsum([0, *counts])[list(read)]
    return np.asarray(np.eye(sum(counts), dtype=bool)[members].any(axis=1))


def _probe(
    problem: Problem, model: Model, columns: dict[int, np.ndarray]
) -> tuple[np.ndarray, ...]:
    """Each tile's squares and slope in one view, from the derivatives in a further zero term."""
    first, *others = columns.values()
    members = _combinations([bands.shape[1] for bands in others])
    squares, slopes = [], []
    for batch in np.array_split(members, math.ceil(len(members) / _PROBES)):
        added = [np.zeros((levels, len(batch))) for levels in model.shape]
        for n, picks in zip(list(columns)[1:], batch.T, strict=True):
            added[n] = columns[n][:, picks]
        probe = Model(map(np.hstack, zip(model.factors, added, strict=True)))
        gradient, hessian = expand(problem, probe)
        hessian = hessian if problem.is_squares else sensitivity_at(problem, probe)
        # Levels that have the same gaps share one block.
        curvatures = np.broadcast_to(diagonal(hessian.blocks[0]), probe.factors[0].shape)
        squares.append(first.T**2 @ curvatures[:, model.rank :] / 2)
        slopes.append(first.T @ gradient.factors[0][:, model.rank :])
    return np.hstack(squares).ravel(), np.hstack(slopes).ravel()


def _combinations(counts: list[int]) -> Int[np.ndarray, "combinations modes"]:
    return np.array(list(product(*map(range, counts))))


def _alike(
    powers: Float[np.ndarray, "items scalings"], among: Bool[np.ndarray, " items"]
) -> Bool[np.ndarray, "groups items"]:
    groups, left = [], among.copy()
    while left.any():
        groups.append(left & (np.abs(powers - powers[[left.argmax()]]).max(axis=1) < SAME_POWER))
        left &= ~groups[-1]
    return np.array(groups, bool).reshape(-1, len(among))


def _solve(
    cost: np.ndarray, rows: np.ndarray, most: np.ndarray, bounds: tuple
) -> np.ndarray | None:
    from scipy.optimize import linprog  # Slow to import, and seldom needed.

    return linprog(cost, rows, most, bounds=bounds).x
