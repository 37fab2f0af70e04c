"""The Hessian of `Courses`. Its Gauss-Newton part is made of each subject's small Gram matrices.

In the subscripts, i is a subject, k and l are splines, j is a feature, and r and s are terms.
"""

import copy
from functools import cached_property
from typing import NamedTuple, TypeVar

import numpy as np
from jaxtyping import Float

from jaxfit.cp._arrays import Array, Blocks, Scalar, Stacked
from jaxfit.cp._problem._contract import Pairs
from jaxfit.cp._problem._hessian import Coupling, Hessian, between, through
from jaxfit.cp._problem._model import Model, unstack

T = TypeVar("T")

SUBJECTS, SPLINES, FEATURES = _ROLES = range(3)


class Roles(NamedTuple):
    """Which mode is which."""

    subjects: int
    splines: int
    features: int

    def by_mode(self, *by_role: T) -> tuple[T, ...]:
        return tuple(by_role[self.index(n)] for n in range(len(self)))


class CoursesHessian(Hessian):
    """At a NumPy `model`. The `roots` and the `slopes`, which go by role, may still be padded."""

    def __init__(
        self,
        model: Model,
        roles: Roles,
        roots: Float[Array, "subjects splines splines"],
        slopes: Pairs,
        ridge: Scalar | float,
    ) -> None:
        self.shape, self.roles, self.ridge = model.shape, roles, ridge
        self.interacting = (roles.splines,)
        self.scores, coefficients, self.loadings = (model.factors[n] for n in roles)
        lengths = [model.shape[n] for n in roles]
        self.slopes = {
            (a, b): array[: model.rank, : lengths[a], : lengths[b]]
            for (a, b), array in slopes.items()
        }
        self.roots = np.asarray(roots)[: lengths[SUBJECTS], : lengths[SPLINES], : lengths[SPLINES]]
        self.curves = self.roots @ coefficients
        self.curve_grams = self.curves.mT @ self.curves
        self.score_grams = self.scores[:, :, None] * self.scores[:, None]
        self.loading_gram = self.loadings.T @ self.loadings

    @cached_property
    def blocks(self) -> list[Blocks]:  # type: ignore
        of_subjects = 2 * self.curve_grams * self.loading_gram
        of_splines = np.einsum("krsk->krs", self._among_splines)
        of_features = 2 * np.sum(self.curve_grams * self.score_grams, axis=0, keepdims=True)
        ridge = 2 * self.ridge * np.eye(len(self.loading_gram))
        return [own + ridge for own in self.roles.by_mode(of_subjects, of_splines, of_features)]

    def product(self, step: Stacked) -> Stacked:
        moves = [unstack(step, self.shape).factors[n] for n in self.roles]
        scores = self.scores[:, None]
        design = self.curves * scores
        change = self.roots @ moves[SPLINES] * scores + self.curves * moves[SUBJECTS][:, None]

        # The change in each subject's model, contracted with the loadings, and with the design.
        by_row = change @ self.loading_gram + design @ (moves[FEATURES].T @ self.loadings)
        by_feature = self.loadings @ _gram(change, design) + moves[FEATURES] @ _gram(design, design)

        curved = (
            np.sum(by_row * self.curves, axis=1),
            np.sum(self.roots @ (by_row * scores), axis=0),
            by_feature,
        )
        images = [2 * part for part in curved]
        for a in _ROLES:
            for b in set(_ROLES) - {a}:
                images[a] += through(self.slopes, a, b, moves[b].T).T
        return np.concatenate(self.roles.by_mode(*images)) + 2 * self.ridge * step

    def coupling(self, n: int, m: int) -> Coupling:
        a, b = self.roles.index(n), self.roles.index(m)
        if a == b:
            return self._among_splines * (1 - np.eye(self.shape[n]))[:, None, None]
        if a > b:
            coupling = np.multiply(*(part.T.copy() for part in self._curvature(b, a)))
        else:
            coupling = np.multiply(*self._curvature(a, b))
        terms = np.arange(len(self.loading_gram))
        coupling[:, terms, terms] += between(self.slopes, a, b).swapaxes(0, 1)
        return coupling

    def factored_coupling(self, n: int, m: int) -> tuple[np.ndarray, ...] | None:
        if n != self.roles.features:
            return None
        other = self.roles.index(m)
        curvature = self._curvature(other, FEATURES)[0][..., 0].T
        return self.loadings, curvature, between(self.slopes, FEATURES, other).swapaxes(0, 1)

    def gauss_newton(self) -> "CoursesHessian":
        part = copy.copy(self)
        vars(part).pop("blocks", None)
        part.ridge, part.slopes = 0.0, {pair: 0 * array for pair, array in self.slopes.items()}
        return part

    @cached_property
    def _among_splines(self) -> Coupling:
        overlaps = self.roots @ self.roots
        summed = np.tensordot(overlaps, self.score_grams, (0, 0)) * self.loading_gram
        return 2 * np.einsum("klrs->krsl", summed)

    def _curvature(self, a: int, b: int) -> tuple[Array, Array]:
        """Two arrays whose product is the Gauss-Newton coupling of role a with a later one."""
        weighed = self.roots @ self.curves
        if b == SPLINES:
            own = 2 * self.loading_gram * self.scores[:, None]
            return own[..., None], weighed.mT[:, :, None]
        if a == SUBJECTS:
            own = 2 * self.curve_grams * self.scores[:, None]
        else:
            own = 2 * np.einsum("irs,iks->krs", self.score_grams, weighed)
        return own[..., None], self.loadings.T[None, :, None]


def _gram(one: Array, other: Array) -> Float[np.ndarray, "rank rank"]:
    """Over subjects and splines."""
    return np.tensordot(one, other, ((0, 1), (0, 1)))
