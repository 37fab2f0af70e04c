"""How each constant of a graph depends on the hyperparameters.

The optimiser is traced with ordinary numbers, so its Python may branch on them or compute with
them. Tracing again with one hyperparameter nudged shows which constants follow it, and how.
"""

import itertools
import math
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from jaxfit.optim._dimensions.graph import Graph
from jaxfit.optim._dimensions.linear import Form, combine, simple_fraction, unknown

NUDGES = (1 - 2**-4, 1 + 2**-4)
SHOVE = 2.0**20  # For a term so small that its sum rounds a nudge away.
_TERM_POWERS = (Fraction(1), Fraction(2), Fraction(1, 2), Fraction(-1))


class Dependence(NamedTuple):
    """A constant's exponent, the forms that must be zero for it to have one, and its sources."""

    exponent: Form
    ties: list[Form]
    names: list[str]


def dependences(graph: Graph, nudged: dict[str, tuple[float, Graph]]) -> dict[int, Dependence]:
    """`nudged` gives, for each hyperparameter, its factor and the graph that came of it."""
    found = {}
    for i, node in enumerate(graph.nodes):
        if node.op != "constant":
            continue
        moves = {
            name: _Move.between(node.array, other.nodes[i].array, factor)
            for name, (factor, other) in nudged.items()
            if node.array.tobytes() != other.nodes[i].array.tobytes()
        }
        if moves:
            found[i] = _explain(moves)
    return found


class _Move(NamedTuple):
    """A constant grew by `ratio` (NaN if its entries disagree) as a hyperparameter by `factor`."""

    ratio: float
    factor: float
    tolerance: float

    @classmethod
    def between(cls, before: Any, after: Any, factor: float) -> "_Move":
        before, after = (np.asarray(array, complex).ravel() for array in (before, after))
        with np.errstate(all="ignore"):
            rounded = np.array_equal(after.astype(np.complex64), after)
            ratios = (after / before).real[(before != 0) | (after != 0)]
            tolerance = 4e-6 if rounded else 1e-12
            agree = ratios.size and np.ptp(ratios) <= tolerance
        return cls(float(ratios[0]) if agree else math.nan, factor, tolerance)

    @property
    def power(self) -> Fraction | None:
        """p, if the constant is proportional to the p-th power of the hyperparameter."""
        if not self.ratio > 0:
            return None
        return simple_fraction(math.log(self.ratio) / math.log(self.factor), self.tolerance)

    def share(self, power: Fraction) -> float:
        """The part of the constant that a term in this power of the hyperparameter makes up."""
        return (self.ratio - 1) / (self.factor ** float(power) - 1)


def _explain(moves: dict[str, _Move]) -> Dependence:
    """Read the constant as a product of powers, times a function of the other hyperparameters."""
    product: Form = {name: power for name, move in moves.items() if (power := move.power)}
    rest = {name: move for name, move in moves.items() if name not in product}
    if rest and product and (whole := _as_sum(moves)):  # One term dwarfs the others.
        return Dependence(*whole, list(moves))
    exponent, ties = _as_sum(rest) or ({}, _as_function_of_product(rest))
    return Dependence(combine((1, product), (1, exponent)), ties, list(moves))


def _as_sum(moves: dict[str, _Move]) -> tuple[Form, list[Form]] | None:
    """A sum such as `start - end` has units if all its terms have the same."""
    if not 2 <= len(moves) <= 4:
        return None
    for powers in itertools.product(_TERM_POWERS, repeat=len(moves)):
        shares = [move.share(power) for move, power in zip(moves.values(), powers, strict=True)]
        tolerance = max(move.tolerance for move in moves.values()) * max(1, sum(map(abs, shares)))
        if abs(sum(shares) - 1) <= tolerance:
            first, *others = (combine((p, unknown(n))) for n, p in zip(moves, powers, strict=True))
            return first, [combine((1, first), (-1, other)) for other in others]
    return None


def _as_function_of_product(moves: dict[str, _Move]) -> list[Form]:
    """`1 - end / peak` stays as it is while the product in it does; failing that, nothing moves."""
    slopes = [move.share(Fraction(1)) for move in moves.values()]
    powers = [simple_fraction(slope / (slopes[0] or math.nan), 0.15, 2) for slope in slopes]
    product: Form = {name: power for name, power in zip(moves, powers, strict=True) if power}
    return [product] if len(product) == len(moves) else [unknown(name) for name in moves]
