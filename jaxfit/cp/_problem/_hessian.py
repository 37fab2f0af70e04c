"""The objective's Hessian at one model, held as contractions that no longer touch the data.

Two rows of one mode share no entry, so within a mode the Hessian is a block for each row. Between
modes n and m it is the loss's slope contracted with the other modes, plus a Gauss-Newton part:
its curvature contracted with the other modes twice.
"""

import abc
import copy
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple, TypeAlias

import numpy as np
from jaxtyping import Float

from jaxfit.cp._arrays import Array, Blocks, Factor, Scalar, Stacked, add_at, namespace, on_host
from jaxfit.cp._problem._blocks import apply
from jaxfit.cp._problem._contract import Pairs, pair_products, symmetric
from jaxfit.cp._problem._model import Model, spans

# The second derivative in entry (i, r) of mode n and entry (j, s) of mode m, at [i, r, s, j].
Coupling: TypeAlias = Float[Array, "levels_n rank rank levels_m"]


class Hessian(abc.ABC):
    """The Hessian of a function of matrices that have `shape` rows, and `rank` columns each."""

    shape: tuple[int, ...]
    # Whether `coupling` can be had, which a factorisation needs.
    explicit: bool = True
    # The modes whose rows interact with each other, as they never do under an entrywise loss.
    interacting: tuple[int, ...] = ()
    # False at a kink of the function, where no Hessian is evidence of anything.
    smooth: bool = True

    @property
    @abc.abstractmethod
    def blocks(self) -> list[Blocks]:
        """For each mode, the second derivatives within each row."""

    @abc.abstractmethod
    def product(self, step: Stacked) -> Stacked: ...

    def coupling(self, n: int, m: int) -> Coupling:
        """The second derivatives between two modes, as a new array.

        They differ, or are one `interacting` mode: this is then what its `blocks` leave out.
        """
        raise NotImplementedError

    def gauss_newton(self) -> "Hessian":
        """Without the slopes and the ridge, where those are held apart."""
        return self

    def factored_coupling(self, n: int, m: int) -> tuple[np.ndarray, ...] | None:
        """The `coupling` in NumPy, as the parts of a `FactoredBorder`, if it has that form."""
        return None


class Expansion(NamedTuple):
    """The `gradient`, which is `jax.grad` of the objective, and the `hessian`."""

    gradient: Model
    hessian: Hessian


class Contracted(Hessian):
    """From the `slopes` of `Observations.derivative_pairs`. A subclass gives the other part."""

    def __init__(self, model: Model, ridge: Scalar, slopes: Pairs) -> None:
        self.factors, self.shape, self.rank = model.factors, model.shape, model.rank
        self.ridge, self.slopes = ridge, self._cropped(slopes, self.rank)
        self.xp = namespace(self.factors[0])

    @cached_property
    def blocks(self) -> list[Blocks]:  # type: ignore
        ridge = 2 * self.ridge * np.eye(self.rank)[None]
        return [self._own_curvature(n) + ridge for n in range(len(self.shape))]

    def product(self, step: Stacked) -> Stacked:
        moves = [step[span] for span in spans(self.shape)]
        return self.xp.concatenate(
            [
                apply(self.blocks[n], move)
                + self._mixed_curvature(n, moves)
                + sum(through(self.slopes, n, m, moves[m].T) for m in self._others(n)).T  # type: ignore
                for n, move in enumerate(moves)
            ]
        )

    def coupling(self, n: int, m: int) -> Coupling:
        own, other = self.factors[n], self.factors[m]
        curved = self._curvature(n, m) * own[:, None, :, None]
        coupling = curved * other.T.copy()[None, :, None, :]  # The copy lays out the result.
        terms = np.arange(self.rank)
        return add_at(coupling, np.s_[:, terms, terms], between(self.slopes, n, m).swapaxes(0, 1))

    def factored_coupling(self, n: int, m: int) -> tuple[np.ndarray, ...] | None:
        if self.xp is not np or not self._is_constant_along(n, m):
            return None
        curvature = self._curvature(n, m)[0] * self.factors[m].T[:, None, :]
        return self.factors[n], curvature, between(self.slopes, n, m).swapaxes(0, 1)

    def gradient(self) -> Model:
        """The objective's own, which is the slopes contracted with one more mode."""

        def in_mode(n: int) -> Factor:
            m = min(self._others(n), key=lambda m: self.shape[m])
            return through(self.slopes, n, m, self.factors[m].T).T

        return Model(in_mode(n) + 2 * self.ridge * f for n, f in enumerate(self.factors))

    def gauss_newton(self) -> "Contracted":
        """Without the slopes and the ridge: the Hessian for data that the model fits exactly."""
        part = copy.copy(self)
        vars(part).pop("blocks", None)
        part.ridge, part.slopes = 0.0, {pair: 0 * array for pair, array in self.slopes.items()}
        return part

    @abc.abstractmethod
    def _own_curvature(self, n: int) -> Blocks: ...

    @abc.abstractmethod
    def _mixed_curvature(self, n: int, moves: Sequence[Factor]) -> Factor:
        """The Gauss-Newton part's effect on mode n of moves in the other modes."""

    @abc.abstractmethod
    def _curvature(self, n: int, m: int) -> Float[Array, "#levels_n rank rank #levels_m"]:
        """The loss's curvature, contracted with terms r and s of all the modes but two."""

    def _is_constant_along(self, n: int, m: int) -> bool:
        """Whether `_curvature` is the same for all the levels of mode n."""
        return False

    def _others(self, n: int) -> list[int]:
        return [m for m in range(len(self.shape)) if m != n]

    def _cropped(self, pairs: Pairs, count: int) -> Pairs:
        return {(n, m): a[:count, : self.shape[n], : self.shape[m]] for (n, m), a in pairs.items()}


class Entrywise(Contracted):
    """Under any loss and weights, from both parts of `Observations.derivative_pairs`."""

    def __init__(self, model: Model, ridge: Scalar, slopes: Pairs, curvatures: Pairs) -> None:
        super().__init__(model, ridge, slopes)
        self.curvatures = self._cropped(curvatures, self.rank * (self.rank + 1) // 2)
        if not on_host(self.factors[0]):
            _ = self._unpacked  # First made inside a traced loop, it could not be used outside.

    def _own_curvature(self, n: int) -> Blocks:
        m = min(self._others(n), key=lambda m: self.shape[m])
        packed = through(self.curvatures, n, m, pair_products(self.factors[m].T))
        return self.xp.moveaxis(symmetric(packed, self.rank), -1, 0)

    def _mixed_curvature(self, n: int, moves: Sequence[Factor]) -> Factor:
        def from_mode(m: int) -> Float[Array, "rank rank levels"]:
            weights = self.factors[m].T[:, None] * moves[m].T[None]
            return through(self._unpacked, n, m, weights)

        mixed: Array = sum(map(from_mode, self._others(n)))
        return (mixed * self.factors[n].T[None]).sum(axis=1).T

    def _curvature(self, n: int, m: int) -> Float[Array, "#levels_n rank rank #levels_m"]:
        packed = between(self.curvatures, n, m).swapaxes(0, 1)
        return self.xp.take(packed, symmetric(np.arange(packed.shape[1]), self.rank), axis=1)

    def _is_constant_along(self, n: int, m: int) -> bool:
        return between(self.curvatures, n, m).shape[1] == 1

    @cached_property
    def _unpacked(self) -> Pairs:
        return {pair: symmetric(packed, self.rank) for pair, packed in self.curvatures.items()}


def between(pairs: Pairs, n: int, m: int) -> Float[Array, "*terms levels_n levels_m"]:
    return pairs[n, m] if n < m else pairs[m, n].mT


def through(
    pairs: Pairs, n: int, m: int, rows: Float[Array, "*terms levels_m"]
) -> Float[Array, "*terms levels_n"]:
    """Contract mode m of the pair's array with `rows`, leaving mode n."""
    array = between(pairs, n, m)
    if array.shape[-1] == 1:  # It is constant along mode m.
        rows = rows.sum(axis=-1, keepdims=True)
    return (array @ rows[..., None])[..., 0]
