"""The user's data as the solvers see them: of unit norm, and on the device."""

import math
from dataclasses import dataclass

import jax
import numpy as np
from jax.sharding import Mesh

from jaxfit._aligned import aligned_empty
from jaxfit._errors import InputError
from jaxfit._tensor import Mode, Tensor
from jaxfit.cp._present._result import Options
from jaxfit.cp._problem._constraints import Constraints
from jaxfit.cp._problem._model import Model
from jaxfit.cp._problem._problem import Problem, level_counts


@dataclass(frozen=True)
class Data:
    """`x` is the data over their `norm`. `counts` has the observed entries in each slice."""

    x: jax.Array
    mask: jax.Array | None
    norm: float
    counts: list[np.ndarray]
    modes: tuple[Mode, ...]
    notices: tuple[str, ...]
    mesh: Mesh | None = None

    @property
    def shape(self) -> tuple[int, ...]:
        """The user's shape. `x` may have further slices of zeros, so that it divides evenly."""
        return tuple(map(len, self.counts))

    def problem(self, options: Options) -> Problem:
        constraints = Constraints(
            nonnegative=options.nonnegative,
            orthogonal=options.orthogonal,
            fixed=options.fixed,
            bound=None if options.bound is None else np.float64(options.bound),
        )
        present = np.concatenate(
            padded(Model(c[:, None] > 0 for c in self.counts), self.x.shape).factors
        )
        scalars = (np.float64(1), np.float64(options.ridge))
        return Problem(self.x, self.mask, present, *scalars, constraints, self.mesh)  # type: ignore


def prepare(tensor: Tensor) -> Data:
    """Makes one copy of complete data, which the CPU device then uses in place."""
    values = tensor.values
    mask, counts = None, [np.full(n, values.size // n) for n in values.shape]
    peak = max(values.max(), -values.min())
    if np.isnan(peak):
        observed = ~np.isnan(values)
        peak = np.fmax(np.fmax.reduce(values, None), -np.fmin.reduce(values, None))
        counts = level_counts(observed)
        mask = aligned_empty(values.shape)
        mask[...] = observed
    # Dividing by the peak first keeps the squares from overflowing or vanishing.
    x = np.divide(values, peak or 1, out=aligned_empty(values.shape))
    if mask is not None:
        np.copyto(x, 0, where=mask == 0)
    length = math.sqrt(np.einsum("i,i", x.ravel(), x.ravel()))
    x /= length or 1
    norm = checked_norm(float(peak), length)
    x, mask = jax.device_put((x, mask), may_alias=True)
    return Data(x, mask, norm, counts, tensor.modes, tensor.notices)


def padded(model: Model, shape: tuple[int, ...]) -> Model:
    """A model, or a batch of them, with rows of zeros added to reach `shape`."""
    return Model(
        np.pad(factor, [*[(0, 0)] * (factor.ndim - 2), (0, n - factor.shape[-2]), (0, 0)])
        for factor, n in zip(model.factors, shape, strict=True)
    )


def checked_norm(peak: float, length: float) -> float:
    """‖x‖, from its largest entry and the length of x over that entry."""
    if math.isnan(peak):
        raise InputError("Every entry is missing, so there is nothing to fit. Check the data.")
    if not math.isfinite(peak * length):
        raise InputError(
            "The norm of the data is not finite. Set infinite entries to NaN, or if there are "
            "none, divide the data by a constant."
        )
    return peak * length
