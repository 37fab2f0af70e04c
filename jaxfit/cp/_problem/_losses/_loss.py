"""What a loss must say about itself."""

import abc
import math
from typing import ClassVar, NamedTuple

import numpy as np
from jaxtyping import Float

from jaxfit.cp._arrays import Array, Module

Entries = Float[np.ndarray, " entries"]


class Saturated(NamedTuple):
    """For each entry alone: the best `m`, which may be infinite, and the `least` loss."""

    m: Entries
    least: Entries

    @property
    def escapes(self) -> Entries:
        """±1 where the loss falls for ever as m goes to ±∞, and otherwise 0."""
        return np.where(np.isinf(self.m), np.sign(self.m), 0)


class Support(NamedTuple):
    """The entries that a loss takes, and the `rule` that says so, with its `remedy`."""

    low: float = -math.inf
    high: float = math.inf
    rule: str = ""
    remedy: str = ""


class Loss(Module):
    """The cost of the model's value m at an entry x. All its derivatives come from autodiff.

    Attributes:
        support: The entries that it takes.
        least_squares: Whether it is (x − m)². The data can then be rescaled, a sweep solves normal
            equations, and leverage, core consistency and standard errors have a meaning.
        robust: Whether it discounts outliers, which a result then lists.
        nonnegative: Whether m may not be negative, so that no factor may be.
        sparse: Whether its value at x = 0 is a quadratic in m. Its sum over all the zeros of a
            tensor then follows from the factors alone.
        poisson: Whether it takes each entry's variance to equal its mean.
        linked: Whether m is on another scale than the data, such as that of logarithms.
        deviance_factor: The deviance in units of the loss: 2 for a negative log-likelihood.
    """

    support: ClassVar[Support] = Support()
    least_squares: ClassVar[bool] = False
    robust: ClassVar[bool] = False
    nonnegative: ClassVar[bool] = False
    sparse: ClassVar[bool] = False
    poisson: ClassVar[bool] = False
    linked: ClassVar[bool] = False
    deviance_factor: ClassVar[int] = 1

    @abc.abstractmethod
    def __call__(
        self, x: Float[Array, "*cells"], m: Float[Array, "*cells"]
    ) -> Float[Array, "*cells"]: ...

    @property
    def coercive(self) -> bool:
        """Whether it is known to grow without bound as m does, so that no entry can run off."""
        return False

    def mean(self, m: Float[Array, "*cells"]) -> Float[Array, "*cells"]:
        """The expected entry, where the model's value is m."""
        return m

    def saturated(self, x: Entries) -> Saturated | None:
        """In closed form, or None to have it found by Newton's method."""
        return None

    def null_values(self, mean: float) -> tuple[float, ...]:
        """Constant models, for data of this mean. The first with a deviance is the null model."""
        return 0.0, mean

    @property
    def settings(self) -> dict[str, float | None]:
        """Its own keywords of `fit`, with None for one that is left for the data to set."""
        return {}

    def tuned(self, x: Array, seen: Array) -> "Loss":
        """With any setting that was left open taken from the entries that are `seen`."""
        return self

    @property
    def has_majorant(self) -> bool:
        return type(self).majorant is not Loss.majorant

    def majorant(self, x: Array, m: Array) -> Array:
        """The curvature of a quadratic that touches the loss at m and is never below it.

        A sweep that minimises these quadratics cannot go uphill, and so needs no line search.
        """
        raise NotImplementedError
