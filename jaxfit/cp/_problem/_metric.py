"""The lengths of columns that are held as the coefficients of functions that are not orthonormal.

Non-negativity is simple only in the coefficients of the splines themselves. The ridge and the bound
still measure the column that those stand for, whose squared length is θᵀ G θ.
"""

from collections.abc import Mapping, Sequence
from dataclasses import field

from jaxtyping import Float

from jaxfit.cp._arrays import Array, Factor, pytree
from jaxfit.cp._problem._model import Model


@pytree
class Metric:
    """`roots` has the square root of G for each such mode. No eigenvalue of G is above 1."""

    roots: Mapping[int, Float[Array, "splines splines"]] = field(default_factory=dict)

    def measured(self, model: Model) -> Model:
        """A model whose columns have the true lengths."""
        if not self.roots:
            return model
        return Model(self._times(n, factor) for n, factor in enumerate(model.factors))

    def pull(self, n: int, factor: Factor) -> Factor:
        """G times a factor: the gradient of half of each column's squared length."""
        return self._times(n, self._times(n, factor))

    def pulls(self, model: Model) -> Model:
        return Model(self.pull(n, factor) for n, factor in enumerate(model.factors))

    def reordered(self, order: Sequence[int]) -> "Metric":
        return Metric({place: self.roots[n] for place, n in enumerate(order) if n in self.roots})

    def _times(self, n: int, factor: Factor) -> Factor:
        rows = factor.shape[-2]
        return self.roots[n][:rows, :rows] @ factor if n in self.roots else factor
