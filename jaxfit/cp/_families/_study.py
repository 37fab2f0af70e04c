"""The seam between a family and everything that is written once: the pipeline and the analyses.

A family is a kind of data with its model. It is one subclass of `Study`, whose instances hold data
of that kind, as the user gave them.
"""

import abc
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from types import ModuleType
from typing import Any, ClassVar, Generic, NamedTuple, Self, TypeVar

import numpy as np
from jax.sharding import Mesh
from jaxtyping import Bool, Float, Int

from jaxfit._errors import InputError
from jaxfit._labelled._given import GivenModel
from jaxfit._labelled._tensor import Mode
from jaxfit.cp._arguments import Request
from jaxfit.cp._arrays import real_array
from jaxfit.cp._divergence._finding import Finding
from jaxfit.cp._present._cautions import Support
from jaxfit.cp._present._result import Result
from jaxfit.cp._present._terms import Terms
from jaxfit.cp._problem._model import Model
from jaxfit.cp._problem._views import Views
from jaxfit.cp._search._data import Data, bases_for
from jaxfit.cp._search._options import Options
from jaxfit.cp._search._plan import Plan
from jaxfit.cp._search._progress import Progress
from jaxfit.cp._search._search import Search

# A family's own kinds of `Data` and `Result`.
D = TypeVar("D", bound=Data)
R = TypeVar("R", bound=Result)

# For each level of a part, the level of the whole that it holds, or −1 if it is empty.
Draw = Int[np.ndarray, " levels"]
# For each mode, what each of its slices was divided by before the fit.
Divisors = Sequence[Float[np.ndarray, " levels"]]


class Part(NamedTuple):
    """A `study` of some of the samples, and which `levels` of the whole they are."""

    study: "Study"
    levels: Draw


class PartFit(NamedTuple):
    """A fit with no verdict: the `model` in the user's levels, in units of `data.norm`."""

    model: Model
    data: Data
    error: float


class HeldOut(NamedTuple):
    """The `studies` to fit, and the `misses` of those fits on what was hidden from them.

    A miss is a deviance, as a share of the null deviance of all that was hidden. The misses are of
    the same entries or samples under any options, so that fits can be compared miss by miss.
    `hidden` says what was hidden, in the plural.
    """

    studies: Sequence["Study"]
    misses: Callable[[Sequence[PartFit], Options], Float[np.ndarray, " hidden"]]
    hidden: str = "entries"


class SliceMisfits(NamedTuple):
    """For each slice of a mode, its `deviance` in units of `data.norm`², and its total `weight`."""

    deviance: Float[np.ndarray, " levels"]
    weight: Float[np.ndarray, " levels"]


class Scored(NamedTuple):
    """A `result` with new samples in place of the fitted ones, and their relative `errors`.

    `residuals` are their sums of squared residuals, or their deviances, weighted as in the fit.
    """

    result: Result
    errors: Float[np.ndarray, " samples"]
    residuals: Float[np.ndarray, " samples"]


class Moves(NamedTuple):
    """What it takes to follow an optimum as the data move.

    Attributes:
        weights: Each entry's weight in the objective, or None if all are 1.
        observations: From entries on the solvers' scale, which may be traced.
    """

    weights: Float[np.ndarray, "*levels"] | None
    observations: Callable[[Any], Any]


@dataclass(frozen=True)
class Study(abc.ABC, Generic[D, R]):
    """Labelled data `x`, the `noise` of their entries, and the `mesh` of devices to fit them on.

    Attributes:
        model: The name of its model, as in `choose_rank(model=…)`. Families may share one.
        title: That model's name in a message.
        lacks: The keywords of `fit` that it does not take.
        default_starts: How many starts are drawn at a time.
        part_starts: How many starts a fit to a part of the data gets.
        rotating: The modes whose factor is known only up to a rotation, and has no levels to read.
        amount: What a term's amount in a sample is, in a word. Empty if it has none.
        no_standard_errors: Why the delta method does not apply, if it does not.
        no_check: Why no model of this kind can be checked, if none can.
    """

    x: Any
    noise: Any = None
    mesh: Mesh | None = None

    model: ClassVar[str]
    title: ClassVar[str]
    lacks: ClassVar[tuple[str, ...]] = ()
    default_starts: ClassVar[int]
    part_starts: ClassVar[int]
    rotating: ClassVar[tuple[int, ...]] = ()
    amount: ClassVar[str]
    no_standard_errors: ClassVar[str | None] = None
    no_check: ClassVar[str | None] = None

    # What it is

    @classmethod
    def takes(cls, x: Any) -> bool:
        """Whether `x` is for this family, and not for a later one that has the same model."""
        return True

    @classmethod
    @abc.abstractmethod
    def of(cls, x: Any, noise: Any = None, mesh: Mesh | None = None) -> Self:
        """From any form of its data, which is checked."""

    @classmethod
    def requested(cls, x: Any, asked: Request) -> Self:
        """With whatever the keywords of a fit say of the data."""
        if asked.sets("weights"):
            raise InputError("weights are for coupled views. To weight entries, give their noise.")
        return cls.of(x, asked.noise, asked.mesh)

    @classmethod
    def of_fitted(cls, x: Any, result: R) -> Self:
        """As the fit that gave this `result` took them."""
        return cls.of(x, result.options.noise)

    @classmethod
    @abc.abstractmethod
    def recognises(cls, model: Any) -> bool:
        """Whether a result, or a model from elsewhere, is of this family's kind."""

    @classmethod
    @abc.abstractmethod
    def terms(cls, model: Any) -> Terms:
        """The CP terms that the solvers would work on, for a model that it `recognises`."""

    @classmethod
    def views_of(cls, model: Any) -> Views:
        """Which of the modes of those `terms` each view reads."""
        return Views.whole(len(cls.terms(model).factors))

    @classmethod
    @abc.abstractmethod
    def to_tensorly(cls, model: Any, tensorly: ModuleType) -> Any:
        """TensorLy's own form of a model that it `recognises`."""

    @property
    def modes(self) -> tuple[Mode, ...]:
        return self.x.modes

    @property
    def views(self) -> Views:
        return Views.whole(len(self.modes))

    @abc.abstractmethod
    def factor_shape(self, rank: int) -> tuple[int, ...]:
        """The number of rows in each factor."""

    @abc.abstractmethod
    def observed_levels(self) -> list[Bool[np.ndarray, " levels"]]:
        """For each mode, the levels that have any entry."""

    @classmethod  # noqa: B027  Any mode will do, unless a family says otherwise.
    def check_samples(cls, modes: Sequence[Mode], n: int) -> None:
        """Refuse a mode whose levels cannot be drawn, left out or added independently."""

    @classmethod
    def default_samples(cls) -> int | None:
        """The mode of the samples, if the model itself says which it is."""
        return None

    # Fitting

    def most_terms(self, options: Options) -> float:
        """More terms than this cannot fit any data of this shape better."""
        return math.inf

    def check(self, options: Options) -> None:  # noqa: B027
        """Refuse options that do not suit the model. This comes before any work on the data."""

    def load(self, options: Options) -> D:
        """The data as the solvers see them."""
        data = self.prepared(options)
        return replace(data, bases=bases_for(data.modes, data.counts, options))

    @abc.abstractmethod
    def prepared(self, options: Options) -> D:
        """`load`, as if no mode were smooth."""

    @abc.abstractmethod
    def starts(self, data: D, options: Options, batch: int = 0) -> Model:
        """That batch of random starts, in the solvers' coordinates."""

    def first_start(self, init: Any) -> Any:
        """The user's `init`, as a CP model or a batch of them."""
        return init

    def tuned(self, data: D, options: Options, starts: Model) -> tuple[D, Options]:
        """With the settings that the loss left open taken from fits of the first few `starts`."""
        return data, options

    @abc.abstractmethod
    def search(self, data: D, options: Options, plan: Plan, progress: Progress) -> Search:
        """The best solution that the plan's starts lead to, with its verdict."""

    @abc.abstractmethod
    def presented(self, result: Result, data: D, best: Finding) -> R:
        """The user's result, from that of the solvers' CP model."""

    @classmethod
    def cosines(cls, result: R) -> Float[np.ndarray, "rank rank"]:
        """The congruence of each term with each other one."""
        model = Model(cls.terms(result).factors)
        return cls.views_of(result).congruence(model, model)

    # A result beside its data

    def support(self, data: D, result: R, n: int) -> Support:
        """For samples in mode n. A family whose data can have gaps must say more than this."""
        return Support.complete(len(result.factors[n]), result.rank)

    @abc.abstractmethod
    def check_shape(self, result: R) -> None:
        """Refuse a result that was fitted to data of another shape."""

    @abc.abstractmethod
    def error(self, data: D, result: R) -> float:
        """The error of the result's model on these data."""

    @abc.abstractmethod
    def residuals(self, result: R) -> Any:
        """Deviance residuals in the units and the layout of the data, with NaN where missing."""

    @abc.abstractmethod
    def slice_misfits(self, data: D, result: R) -> Mapping[int, SliceMisfits]:
        """For each mode that has levels to read."""

    @abc.abstractmethod
    def filled(self, given: Any, data: D, result: R) -> Any:
        """A copy of the data, in the form that they were `given` in, with the gaps filled."""

    @abc.abstractmethod
    def core_consistency(self, data: D, result: R) -> float | None:
        """Under least squares, and None if no term is alive."""

    @abc.abstractmethod
    def could_be_nonnegative(self, data: D, options: Options) -> set[int]:
        """The modes in which non-negativity is worth trying."""

    def moves(self) -> Moves:
        raise InputError(f"A {self.title} model of these data has no derivatives in its entries.")

    # Parts of the data

    @abc.abstractmethod
    def drawn(self, n: int, draw: Draw) -> Part:
        """These slices of mode n. A level that is drawn as −1 may be dropped, or kept empty."""

    def lined_up(self, finding: Finding, data: D, like: Model) -> Finding:
        """In the user's levels, and moved by the model's own symmetries to be near `like`."""
        return finding

    @abc.abstractmethod
    def held_out(self, n: int, rng: np.random.Generator) -> HeldOut:
        """A test of prediction, for samples in mode n."""

    # A model from elsewhere

    def narrowed(self, n: int, levels: Sequence[int]) -> Self:
        """With only these levels of mode n, and their labels."""
        noise = self.noise
        if noise is not None:
            noise = np.array(real_array("noise", noise), ndmin=len(self.modes))
            noise = noise.take(levels, n) if noise.shape[n] == self.x.shape[n] else noise
        return replace(self, x=self.x._take(n, levels), noise=noise)

    def given_error(self, data: D, given: GivenModel) -> float | None:
        """The model's error, if that rests on more than its `terms`."""
        return None

    @classmethod
    def near(cls, model: Model, like: Model) -> Model:
        """Moved by its own symmetries to be near `like`. Both are in the user's levels."""
        return model

    # Samples, fitted or new

    @classmethod
    @abc.abstractmethod
    def of_new(cls, new: Any, result: R, n: int, preprocessing: Any) -> Self:
        """New samples in mode n, preprocessed and lined up with the result's other modes."""

    @abc.abstractmethod
    def scored(self, result: R, n: int) -> Scored:
        """These samples' best scores, with the result's other modes held."""

    def is_scaled(self, n: int) -> bool:
        """Whether the samples look as if each had been scaled by its own size."""
        return False

    @classmethod
    @abc.abstractmethod
    def amounts(cls, result: R, n: int, divisors: Divisors) -> Float[np.ndarray, "samples rank"]:
        """How much of each term is in each sample, with the scaling undone."""

    def extrapolated_amounts(
        self, result: R, n: int, divisors: Divisors
    ) -> Bool[np.ndarray, " samples"]:
        """The samples that lack the very entry at which an amount is read."""
        return np.zeros(result.shape[n], bool)


def taken(array: np.ndarray, draw: Draw, axis: int = 0, empty: float = 0.0) -> np.ndarray:
    """A copy with the drawn levels along one axis."""
    copy = array.take(draw, axis)
    np.moveaxis(copy, axis, 0)[draw < 0] = empty
    return copy
