"""The user's data as the solvers see them: padded, on the device, and on one scale.

On that scale the null model's objective is 1, and so is the size of a term as large as the data.
Weights have a mean of 1 over the observed entries, so the units of `noise` do not matter.
"""

import math
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
from jaxtyping import Float, Int

from jaxfit._aligned import aligned_empty
from jaxfit._errors import InputError
from jaxfit._labelled._tensor import Mode, Tensor
from jaxfit._memory import require_address_space
from jaxfit.cp._problem._constraints import FeasibleSet
from jaxfit.cp._problem._contract import slice_sums
from jaxfit.cp._problem._dense import Dense
from jaxfit.cp._problem._kernel import padded_shape
from jaxfit.cp._problem._losses import Loss, Squares, as_loss
from jaxfit.cp._problem._losses._deviance import as_deviance
from jaxfit.cp._problem._losses._refusals import check_entries, check_noise
from jaxfit.cp._problem._observations import LARGE, Observations
from jaxfit.cp._problem._problem import Problem
from jaxfit.cp._problem._weights import check_weights
from jaxfit.cp._search._options import Options

_COMPILER_BYTES = 3e8

Cells = Float[np.ndarray, "*levels"]


@dataclass(frozen=True)
class Data:
    """Models are fitted in units of `norm`. `counts` has the observed entries in each slice."""

    observations: Observations
    norm: float
    counts: list[Int[np.ndarray, " levels"]]
    modes: tuple[Mode, ...]
    notices: tuple[str, ...]
    loss: Loss = Squares()
    subtracted: float = 0.0
    deadline: float = math.inf  # By `time.monotonic`.

    @property
    def shape(self) -> tuple[int, ...]:
        """The user's shape, without the padding."""
        return tuple(map(len, self.counts))

    @property
    def has_gaps(self) -> bool:
        """Whether any entry is missing, apart from whole slices."""
        return _has_gaps(self.counts)

    def problem(self, options: Options) -> Problem:
        return Problem(
            observations=self.observations,
            loss=self.loss,
            ridge=np.float64(options.ridge),
            constraints=FeasibleSet.of(options.constraints, len(self.counts)),
            energy=np.float64(1),
            norm=np.float64(1),
            present=np.concatenate(self.counts)[:, None] > 0,
            deadline=self.deadline,
            fully_observed=not self.has_gaps,
            subtracted=np.float64(self.subtracted),
        )


def prepare(tensor: Tensor, noise: Any = None, loss: Any = "squares", fixed: bool = False) -> Data:
    """Makes one copy of complete data, which the CPU device then uses in place.

    `fixed` says whether any factor will be given, which may not be zero at a missing slice.
    """
    values, loss = tensor.values, as_loss(loss)
    check_weights(values, None, noise)
    check_noise(loss, noise)
    check_entries(loss, values, tensor.modes)
    observed, counts = None, [np.full(n, values.size // n) for n in values.shape]
    peak = max(values.max(), -values.min())
    if np.isnan(peak):
        observed = ~np.isnan(values)
        peak = np.fmax(np.fmax.reduce(values, None), -np.fmin.reduce(values, None))
        counts = slice_sums(observed)
        checked_norm(float(peak), 1)
    # Beside its one copy, a fit with weights makes several arrays of the data's size.
    copies = 1.2 if observed is None and noise is None and isinstance(loss, Squares) else 6
    jax.devices()  # Starting JAX maps about a gigabyte, which must be counted first.
    require_address_space(copies * values.nbytes + _COMPILER_BYTES, "This fit")
    x, inner = _padded(values.shape)
    np.copyto(inner, values, where=True if observed is None else observed)
    # Where data and loadings are both zero, as in padding and missing slices, squares add nothing.
    whole = observed is None or not (fixed or _has_gaps(counts))
    weights, subtracted = None, 0.0
    # Any other loss needs weights to hide the padding, of which large data have none.
    plain = whole if isinstance(loss, Squares) else observed is None and values.size > LARGE
    if not plain or noise is not None:
        weights = _weights(values.shape, observed, noise)
    if isinstance(loss, Squares):
        x /= (
            peak or 1
        )  # Dividing by the peak first keeps the squares from overflowing or vanishing.
        squared = (x, x) if weights is None else (x, x, weights)
        length = math.sqrt(np.einsum(",".join("i" * len(squared)), *map(np.ravel, squared)))
        x /= length or 1
        norm = checked_norm(float(peak), length)
    else:
        seen = np.s_[:] if weights is None else weights.ravel() > 0
        entries = x.ravel()[seen]
        own = np.ones_like(entries) if weights is None else weights.ravel()[seen]
        loss, norm, subtracted = as_deviance(loss.tuned(entries, True), entries, own)
    binary = weights is not None and noise is None and isinstance(loss, Squares)
    observations = Dense(*jax.device_put((x, weights), may_alias=True), binary=binary)
    return Data(observations, norm, counts, tensor.modes, tensor.notices, loss, subtracted)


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


def relative_weights(shape: tuple[int, ...], observed: Any, noise: Any) -> Cells:
    """1 / noise², with a mean of 1 over the `observed` entries, and zero elsewhere."""
    seen = np.broadcast_to(True if observed is None else observed, shape)
    if noise is None:
        return seen
    deviations = np.where(seen, noise, np.inf)
    weights = (deviations.min() / deviations) ** 2
    return weights * (np.count_nonzero(seen) / weights.sum())


def _has_gaps(counts: list[np.ndarray]) -> bool:
    cells = math.prod(int(np.count_nonzero(c)) for c in counts)
    return bool(counts[0].sum() < cells * (1 - 1e-13))  # A sparse tensor's counts are floats.


def _weights(shape: tuple[int, ...], observed: Any, noise: Any) -> Cells:
    weights, inner = _padded(shape)
    inner[...] = relative_weights(shape, observed, noise)
    return weights


def _padded(shape: tuple[int, ...]) -> tuple[Cells, Cells]:
    """Zeros of the padded shape, and a view of the part that has the given one."""
    array = aligned_empty(padded_shape(shape))
    array[...] = 0
    return array, array[tuple(map(slice, shape))]
