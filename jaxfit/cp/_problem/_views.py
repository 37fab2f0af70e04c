"""Which modes each view of the data reads, and what follows for a term's size and its scalings.

One tensor is one view, which reads every mode. Coupled views all read mode 0, and each ends with
a mode that no other reads. A term has a **part** in each view: the outer product of its columns in
that view's modes.
"""

import math
from collections.abc import Container, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from jaxtyping import Bool, Float
from scipy.linalg import helmert

from jaxfit.cp._arrays import Array, namespace, nonzero, on_host
from jaxfit.cp._problem._model import Model
from jaxfit.cp._problem._terms import unit_columns

# Each step of balancing divides its error by about three. Between sweeps a few are enough, since
# the next sweep's steps go on from there.
_BALANCING_STEPS, _TRACED_STEPS, _BALANCED = 80, 3, 1e-14


@dataclass(frozen=True)
class Views:
    """`reads` has each view's modes, in rising order."""

    reads: tuple[tuple[int, ...], ...]

    @classmethod
    def whole(cls, modes: int) -> "Views":
        return cls((tuple(range(modes)),))

    @property
    def are_several(self) -> bool:
        return len(self.reads) > 1

    @property
    def modes(self) -> int:
        return 1 + max(map(max, self.reads))

    @cached_property
    def incidence(self) -> Bool[np.ndarray, "views modes"]:
        return np.array([[n in read for n in range(self.modes)] for read in self.reads])

    @cached_property
    def private(self) -> tuple[tuple[int, ...], ...]:
        """For each view, the modes that it alone reads."""
        readers = self.incidence.sum(axis=0)
        return tuple(tuple(n for n in read if readers[n] == 1) for read in self.reads)

    @property
    def common(self) -> list[int]:
        """The modes that every view reads."""
        return np.flatnonzero(self.incidence.all(axis=0)).tolist()

    def carriers(self, preferred: Container[int] = ()) -> tuple[int, ...]:
        """For each view, a private mode to take up its scale: the last that is `preferred`."""
        return tuple(max(own, key=lambda n: (n in preferred, n)) for own in self.private)

    def parts(self, model: Model) -> list[Model]:
        """Each view's own CP model."""
        return [Model(model.factors[n] for n in read) for read in self.reads]

    def products(self, each_mode: Sequence[Array] | Array) -> Float[Array, "views ..."]:
        """For each view, the product over its modes."""
        xp = namespace(each_mode[0])
        return xp.stack([math.prod(each_mode[n] for n in read) for read in self.reads])

    # Sizes

    def part_sizes(self, model: Model) -> Float[Array, "views *batch rank"]:
        return self.products(squared_lengths(model)) ** 0.5

    def sizes(self, model: Model) -> Float[Array, "*batch rank"]:
        """The norm of each term, over all the views."""
        return self.size_slope(squared_lengths(model)) ** 0.5

    def size_slope(self, squares: Sequence[Array] | Array, *modes: int) -> Array:
        """A term's squared size, differentiated in the `squares` of these modes' lengths."""
        reading = (read for read in self.reads if set(modes) <= set(read))
        products = (math.prod(squares[n] for n in read if n not in modes) for read in reading)
        return sum(products, 0 * squares[0])

    def unit_factors(self, model: Model) -> list[np.ndarray]:
        """The factors of the same terms at size 1.

        All columns have length 1, but for each view's carrier: its squared length is that view's
        share of the term.
        """
        factors = unit_columns(model.factors)
        if self.are_several:
            roots = self.part_sizes(model) / nonzero(self.sizes(model))
            for n, root in zip(self.carriers(), roots, strict=True):
                factors[n] = factors[n] * root[..., None, :]
        return factors

    # How alike the terms of NumPy models are

    def congruence(
        self, one: Model, other: Model, but: Container[int] = ()
    ) -> Float[np.ndarray, "*batch rank rank"]:
        """The cosine between each term of one model and each of another, `but` for some modes."""
        pairs = enumerate(zip(self.unit_factors(one), self.unit_factors(other), strict=True))
        cosines = [1.0 if n in but else a.mT @ b for n, (a, b) in pairs]
        return np.asarray(sum(math.prod(cosines[n] for n in read) for read in self.reads))

    def likeness(self, one: Model, others: Model) -> np.ndarray:
        """The worst cosine between a live term and its best match, for one model or a batch."""
        cosines = self.congruence(one, others)
        forth = np.where(self.sizes(one) > 1e-9, cosines.max(axis=-1), 1).min(axis=-1)
        back = np.where(self.sizes(others) > 1e-9, cosines.max(axis=-2), 1).min(axis=-1)
        return np.minimum(forth, back)

    def independence(self, model: Model) -> float:
        """The least eigenvalue of the live terms' congruence. It falls to zero as terms cancel."""
        cosines = self.congruence(model, model)
        np.fill_diagonal(cosines, 1)
        return float(np.linalg.eigvalsh(cosines)[0])

    # Scalings that change no view

    def agreeing_signs(
        self, overlaps: Float[np.ndarray, "modes rank"]
    ) -> Float[np.ndarray, "modes rank"]:
        """Signs for a term's columns that change no view, and favour positive `overlaps`.

        Those are the products of its `unit_factors` with another term's, or zero if unknown.
        """
        signs = np.where(overlaps < 0, -1.0, 1.0)
        if not self.are_several:  # The mode that is least alike gives way.
            terms = np.arange(signs.shape[1])
            signs[np.argmin(np.abs(overlaps), axis=0), terms] *= signs.prod(axis=0)
            return signs
        carriers = list(self.carriers())
        votes = np.sum(self.products(signs) * np.abs(overlaps[carriers]), axis=0)
        signs[0] *= np.where(votes < 0, -1, 1)
        signs[carriers] *= self.products(signs)
        return signs

    def scalings(self, movable: Sequence[int]) -> Float[np.ndarray, "scalings movable"]:
        """A basis for the powers of t that can multiply a term's `movable` columns for nothing."""
        if not self.are_several:
            return helmert(len(movable))
        # Any other mode may grow, if the carrier of each view that reads it shrinks.
        carriers, powers = list(self.carriers()), np.eye(len(movable))
        powers[:, carriers] -= self.incidence.T
        return np.delete(powers, carriers, axis=0)

    def balanced_lengths(
        self, part_sizes: Float[Array, "views rank"], near: Float[Array, "modes rank"]
    ) -> Float[Array, "modes rank"]:
        """The columns' lengths that give these parts with the least sum of squares.

        There each view has a multiplier, and a column's squared length is the sum of those of the
        views that read it. The search for them starts from the lengths `near`.
        """
        xp, carriers = namespace(near), np.array(self.carriers())
        readers = self.incidence.T.astype(near.dtype)
        # In logarithms, a part's size moves by between these two multiples of its multiplier.
        least, most = np.array([list(map(len, modes)) for modes in (self.private, self.reads)])
        power = (4 / (least + most))[:, None].astype(near.dtype)
        multipliers = xp.where(part_sizes > 0, near[carriers] ** 2, 0)
        for _ in range(_BALANCING_STEPS if on_host(near) else _TRACED_STEPS):
            lengths = (readers @ multipliers) ** 0.5
            shortfall = nonzero(part_sizes / nonzero(self.products(lengths)))
            if on_host(near) and not np.abs(shortfall - 1).max() > _BALANCED:
                break
            multipliers = multipliers * shortfall**power
        lengths = (readers @ multipliers) ** 0.5
        shortfall = part_sizes / nonzero(self.products(lengths))
        is_carrier = np.arange(len(readers))[:, None] == carriers[None]
        return lengths * xp.where(is_carrier[:, :, None], shortfall[None], 1).prod(axis=1)


def squared_lengths(model: Model) -> list[Float[Array, "*batch rank"]]:
    return [(factor**2).sum(axis=-2) for factor in model.factors]
