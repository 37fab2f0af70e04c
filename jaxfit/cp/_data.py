"""The user's data as the solvers see them: of unit norm, and on the device."""

import math
from dataclasses import dataclass

import jax
import numpy as np

from jaxfit._errors import InputError
from jaxfit._tensor import Mode, Tensor
from jaxfit.cp._constraints import Constraints
from jaxfit.cp._problem import Problem, level_counts
from jaxfit.cp._result import Options


@dataclass(frozen=True)
class Data:
    """`x` is the data over their `norm`. `counts` has the observed entries in each slice."""

    x: jax.Array
    mask: jax.Array | None
    norm: float
    counts: list[np.ndarray]
    modes: tuple[Mode, ...]
    notices: tuple[str, ...]

    def problem(self, options: Options) -> Problem:
        constraints = Constraints(
            nonnegative=options.nonnegative,
            orthogonal=options.orthogonal,
            fixed=options.fixed,
            bound=None if options.bound is None else np.float64(options.bound),
        )
        present = np.concatenate(self.counts)[:, None] > 0
        scalars = (np.float64(1), np.float64(options.ridge))
        return Problem(self.x, self.mask, present, *scalars, constraints)  # type: ignore


def prepare(tensor: Tensor) -> Data:
    """Makes one copy of complete data, which the CPU device then uses in place."""
    values = tensor.values
    mask, counts = None, [np.full(n, values.size // n) for n in values.shape]
    peak = max(values.max(), -values.min())
    if np.isnan(peak):
        observed = ~np.isnan(values)
        if not observed.any():
            raise InputError("Every entry is missing, so there is nothing to fit. Check the data.")
        peak, counts = max(np.nanmax(values), -np.nanmin(values)), level_counts(observed)
        mask = _aligned(values.shape)
        mask[...] = observed
    # Dividing by the peak first keeps the squares from overflowing or vanishing.
    x = np.divide(values, peak or 1, out=_aligned(values.shape))
    if mask is not None:
        np.copyto(x, 0, where=mask == 0)
    length = math.sqrt(np.einsum("i,i", x.ravel(), x.ravel()))
    x /= length or 1
    if math.isinf(norm := float(peak) * length):
        raise InputError("The norm of the data overflows float64. Divide them by a constant.")
    return Data(
        *jax.device_put((x, mask), may_alias=True), norm, counts, tensor.modes, tensor.notices
    )


def _aligned(shape: tuple[int, ...]) -> np.ndarray:
    """An empty array on a 64-byte boundary, which XLA needs in order not to copy it."""
    size = math.prod(shape)
    block = np.empty(size + 8)
    skip = -block.ctypes.data % 64 // 8
    return block[skip : skip + size].reshape(shape)
