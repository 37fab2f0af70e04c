"""What a loss must say about itself."""

import abc

import equinox as eqx
from jaxtyping import Float

from jaxfit.cp._arrays import Array


class Loss(eqx.Module):
    """The cost of the model's value m at an entry x. All its derivatives come from autodiff."""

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
