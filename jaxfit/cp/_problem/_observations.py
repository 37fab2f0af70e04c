"""The seam between a family's data and the solvers, which read the data in no other way."""

import abc
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, TypeAlias

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh
from jaxtyping import Float, Int

from jaxfit.cp._arrays import Array, Factor, Module, Scalar, Stacked
from jaxfit.cp._problem._contract import Grams, Pairs, Rows
from jaxfit.cp._problem._losses import Loss
from jaxfit.cp._problem._metric import Metric
from jaxfit.cp._problem._model import Model
from jaxfit.cp._problem._views import Views

if TYPE_CHECKING:
    from jaxfit.cp._problem._compress import Compressed, Subspace
    from jaxfit.cp._problem._hessian import Expansion
    from jaxfit.cp._problem._problem import Problem

# Past this many entries, the arithmetic costs more than compiling it. The data are then not padded,
# and least squares on complete data makes no array of their size.
LARGE = 1 << 20

# For each smooth mode, the matrix from its coefficients to its levels.
Bases: TypeAlias = Mapping[int, Float[Array, "levels splines"]]


class RowQuadratics(NamedTuple):
    """a·(gram a) − 2 a·rhs for each row a of one mode, with the other modes held still."""

    gram: Grams
    rhs: Rows


class CountCurvatures(NamedTuple):
    """Each row a of one mode has the loss push·a − Σ c log m, over its counts, and this `hessian`.

    No count's c is under `lightest`.
    """

    push: Rows
    hessian: Grams
    lightest: Scalar


class Costs(NamedTuple):
    """What is slow and what is quick on some data. It steers the work, and never a verdict.

    Attributes:
        short_loops: A pass is many loops over arrays that fit one core's cache, and that would
            take longer if they were handed between cores.
        slow_steps: A Newton step costs as much as hundreds of sweeps.
        cheap_sweeps: A sweep of one more start costs next to nothing.
        largest_core: The most entries that a compressed tensor can have, and still save time.
        threads: A sweep leaves cores idle, and makes no batched call to `jnp.linalg`.
        batches: Several starts at once are swept faster than one after another.
        specialises: A sweep is compiled for each mode's own length and constraint, and so cannot
            serve other constraints.
    """

    short_loops: bool = False
    slow_steps: bool = False
    cheap_sweeps: bool = False
    largest_core: float = 0
    threads: bool = False
    batches: bool = True
    specialises: bool = False


class Observations(Module):
    """What the solvers may ask of any data. `mesh` holds the devices, if there are several.

    A `mode` may be traced, and results are then padded as by `for_mode`.
    """

    mesh: Mesh | None = eqx.field(static=True, default=None, kw_only=True)
    metric: Metric = eqx.field(default=Metric(), kw_only=True)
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
        """Whether every entry of the model is observed, with weight one."""

    @property
    def views(self) -> Views:
        """Which modes each part of the data reads."""
        return Views.whole(len(self.shape))

    @property
    def is_entrywise(self) -> bool:
        """Whether the data are entries of the model's own views, and not of a function of them."""
        return False

    @property
    def bases(self) -> Bases:
        """A model holds these modes' coefficients, but `RowQuadratics` are for their levels."""
        return {}

    @property
    def unsmoothed(self) -> "Observations":
        """The family's own observations, which measure a model `at_levels`."""
        return self

    def at_levels(self, model: Model) -> Model:
        return model

    @property
    def is_large(self) -> bool:
        return self.size > LARGE

    @abc.abstractmethod
    def costs(self, loss: Loss) -> Costs: ...

    # The objective and its derivatives

    @abc.abstractmethod
    def total(self, loss: Loss, model: Model) -> Scalar:
        """Σ weight × loss(x, the model's value)."""

    def hessian_product(self, loss: Loss, model: Model, move: Model) -> Model:
        """The Hessian of `total`, times a `move`."""
        return jax.jvp(jax.grad(lambda model: self.total(loss, model)), (model,), (move,))[1]

    def expansion(self, problem: "Problem", model: Model) -> "Expansion | None":
        """The gradient with a hand-derived Hessian, or None to leave both to autodiff."""
        return None

    def symmetries(self, model: Model, scale: Stacked) -> Float[Array, "symmetries rows rank"]:
        """Directions that change the model's tensor but never `total`, for `Local.symmetries`.

        They also serve the chart, whose point is a `model` with one more mode.
        """
        return np.zeros((0, *scale.shape))

    def standardised(self, models: Model) -> Model:
        """NumPy models, each moved by the `symmetries` to a form in which they can be compared."""
        return models

    # Sweeps under least squares

    @abc.abstractmethod
    def normal_equations(
        self, rows: Sequence[Rows], mode: Array, memo: Any
    ) -> tuple[RowQuadratics, Any]:
        """The quadratics that are each slice's part of `total`, less a constant.

        A sweep takes the modes in order, and hands each the `memo` that the last one returned.
        """

    @abc.abstractmethod
    def first_memo(self, rank: int) -> Any:
        """What a sweep hands the first mode."""

    @property
    def has_exact_quadratics(self) -> bool:
        """Whether the constant that `normal_equations` leave out is the data's sum of squares."""
        return True

    def in_best_order(self) -> tuple[Int[np.ndarray, " modes"], "Observations"]:
        """The order of the modes that is swept fastest, and the same data in that order."""
        return np.arange(len(self.shape)), self

    # Smaller problems that stand in for this one

    def can_precondition(self, problem: "Problem", rank: int) -> bool:
        """Whether `compressed` gives a Hessian that is worth preconditioning with."""
        return False

    def compressed(
        self, problem: "Problem", factors: Sequence[Factor], model: Model | None = None
    ) -> "Compressed":
        """The problem within a few columns of each mode, which span those of the `factors`.

        `model` is the one that the `factors` stand for, if they are the chart's coefficients.
        """
        raise NotImplementedError

    def screening_subspace(self, problem: "Problem", rank: int) -> "Subspace | None":
        """A small problem on which starts can be told apart, if there is one that saves time."""
        return None


class LossObservations(Observations):
    """Observations that can take any loss."""

    @abc.abstractmethod
    def slice_totals(self, loss: Loss, model: Model, mode: Array) -> Float[Array, " levels"]:
        """`total`, for each slice of one mode."""

    @abc.abstractmethod
    def row_quadratics(self, loss: Loss, model: Model, mode: Array) -> RowQuadratics:
        """A convex quadratic that stands for each of the `slice_totals` near `model`."""

    @abc.abstractmethod
    def split_slopes(self, loss: Loss, model: Model, mode: Array) -> tuple[Rows, Rows]:
        """For a loss that is linear at x = 0, the gradient of `total` in one mode, as a difference.

        The first part is the gradient that data of zeros would give.
        """

    def reweighted(self, loss: Loss, model: Model, boldness: Scalar | float) -> Observations | None:
        """Data whose sum of squares stands for `total` near `model`, under a loss with a majorant.

        As `boldness` goes from 0 to 1, the curvature goes from the majorant's to the loss's own.
        """
        return None

    def count_curvatures(self, loss: Loss, model: Model, mode: Array) -> CountCurvatures | None:
        """Under the Poisson loss, if they cost little more than `split_slopes`."""
        return None

    def cells(self, shape: Sequence[int]) -> "HostCells | None":
        """Every entry of a model of this shape, on the host. None if they are never all held."""
        return None


class EntryObservations(LossObservations):
    """Entries x of the model's own tensor, each with a weight."""

    @property
    def is_entrywise(self) -> bool:
        return True

    @abc.abstractmethod
    def derivative_pairs(self, loss: Loss, model: Model) -> tuple[Pairs, Pairs]:
        """The two derivatives of `total` in each entry's m, contracted down to pairs of modes.

        The first is contracted with each term, and the second with the `pair_products` of terms.
        """

    @abc.abstractmethod
    def core(self, bases: Sequence[Factor]) -> Float[Array, "*kept"]:
        """Complete data, with each mode multiplied by the transpose of its basis."""


class HostCells(NamedTuple):
    """The entries `x` and their `weights`, and the way to observations under other weights."""

    x: Float[np.ndarray, "*levels"]
    weights: Float[np.ndarray, "*levels"]
    reweighted: Callable[[np.ndarray], EntryObservations]


def entry_derivatives(losses: Callable[[Array], Array], m: Array) -> tuple[Array, Array]:
    """The entries do not interact, so one product gives the slopes and the whole Hessian."""
    slopes = jax.grad(lambda m: jnp.sum(losses(m)))
    return jax.jvp(slopes, (m,), (jnp.ones_like(m),))
