"""Where the data are, and how to contract with them. Nothing else reads the data or a mask."""

import abc
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh
from jaxtyping import Float, Int

from jaxfit.cp._arrays import Array, Factor, Scalar, Stacked
from jaxfit.cp._problem._contract import Grams, Pairs, Rows
from jaxfit.cp._problem._losses import Loss
from jaxfit.cp._problem._model import Model

# Past this many entries, the arithmetic costs more than compiling it. The data are then not padded,
# and least squares on complete data makes no array of their size.
LARGE = 1 << 20


class RowQuadratics(NamedTuple):
    """a·(gram a) − 2 a·rhs for each row a of one mode, with the other modes held still."""

    gram: Grams
    rhs: Rows


class Observations(eqx.Module):
    """Entries x, each with a weight. `mesh` holds the devices, if there are several.

    A `mode` may be traced, and results are then padded as by `for_mode`.
    """

    mesh: Mesh | None = eqx.field(static=True, default=None, kw_only=True)
    # Whether `total` is a difference of sums as large as the model's square, with their rounding.
    by_difference: ClassVar[bool] = False

    @property
    @abc.abstractmethod
    def shape(self) -> tuple[int, ...]:
        """The shape of the models that they measure, which may be padded beyond the user's."""

    @property
    @abc.abstractmethod
    def size(self) -> int:
        """How many numbers a pass over the data reads."""

    @property
    @abc.abstractmethod
    def is_complete(self) -> bool:
        """Whether every entry is observed, with weight one."""

    @property
    def is_large(self) -> bool:
        return self.size > LARGE

    @property
    def has_exact_quadratics(self) -> bool:
        """Whether the constant that `normal_equations` leave out is the data's sum of squares."""
        return True

    def symmetries(self, model: Model, scale: Stacked) -> Float[Array, "symmetries rows rank"]:
        """Directions that change the model's tensor but never `total`, for `Local.symmetries`.

        They also serve the chart, whose point is a `model` with one more mode.
        """
        return np.zeros((0, *scale.shape))

    def standardised(self, models: Model) -> Model:
        """NumPy models, each moved by the `symmetries` to a form in which they can be compared."""
        return models

    @property
    def scatters(self) -> bool:
        """Whether most of a pass goes on adding entries to rows that are looked up."""
        return False

    def in_best_order(self) -> tuple[Int[np.ndarray, " modes"], "Observations"]:
        """The order of the modes that is swept fastest, and the same data in that order."""
        return np.arange(len(self.shape)), self

    @property
    def has_dear_steps(self) -> bool:
        """Whether a Newton step costs as much as hundreds of sweeps."""
        return False

    @property
    def has_cheap_sweeps(self) -> bool:
        """Whether under least squares, a sweep of one more start costs next to nothing."""
        return False

    @property
    def largest_core(self) -> float:
        """The most entries that a `core` can have, and still save more than it costs."""
        return 0

    @property
    def gains_by_threads(self) -> bool:
        """Whether a sweep leaves cores idle, and makes no batched call to `jnp.linalg`."""
        return False

    def gains_by_batches(self, is_squares: bool) -> bool:
        """Whether several starts at once are swept faster than one after another."""
        return True

    @abc.abstractmethod
    def total(self, loss: Loss, model: Model) -> Scalar:
        """Σ weight × loss(x, the model's value)."""

    @abc.abstractmethod
    def slice_totals(self, loss: Loss, model: Model, mode: Array) -> Float[Array, " levels"]:
        """`total`, for each slice of one mode."""

    @abc.abstractmethod
    def row_quadratics(self, loss: Loss, model: Model, mode: Array) -> RowQuadratics:
        """A convex quadratic that stands for each of the `slice_totals` near `model`."""

    def split_slopes(self, loss: Loss, model: Model, mode: Array) -> tuple[Rows, Rows]:
        """For a loss that is linear at x = 0, the gradient of `total` in one mode, as a difference.

        The first part is the gradient that data of zeros would give.
        """
        raise NotImplementedError

    def core(self, bases: Sequence[Factor]) -> Float[Array, "*kept"]:
        """Complete data, with each mode multiplied by the transpose of its basis."""
        raise NotImplementedError

    @abc.abstractmethod
    def derivative_pairs(self, loss: Loss, model: Model) -> tuple[Pairs, Pairs]:
        """The two derivatives of `total` in each entry's m, contracted down to pairs of modes.

        The first is contracted with each term, and the second with the `pair_products` of terms.
        """

    @abc.abstractmethod
    def normal_equations(
        self, rows: Sequence[Rows], mode: Array, memo: Any
    ) -> tuple[RowQuadratics, Any]:
        """Under least squares, the quadratics that are exactly the `slice_totals`, less a constant.

        A sweep takes the modes in order, and hands each the `memo` that the last one returned.
        """

    @abc.abstractmethod
    def first_memo(self, rank: int) -> Any:
        """What a sweep hands the first mode."""


def entry_derivatives(losses: Callable[[Array], Array], m: Array) -> tuple[Array, Array]:
    """The entries do not interact, so one product gives the slopes and the whole Hessian."""
    slopes = jax.grad(lambda m: jnp.sum(losses(m)))
    return jax.jvp(slopes, (m,), (jnp.ones_like(m),))
