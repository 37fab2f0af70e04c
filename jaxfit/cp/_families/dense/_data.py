"""A full array as the solvers see it."""

import math
from collections.abc import Mapping
from typing import Any

import jax
import numpy as np
from jaxtyping import Bool, Float

from jaxfit._aligned import aligned_empty
from jaxfit._labelled._tensor import Tensor
from jaxfit._memory import require_address_space
from jaxfit.cp._families.dense._fibres import Fibres, Listing
from jaxfit.cp._families.dense._observations import Dense
from jaxfit.cp._families.dense._weights import check_weights
from jaxfit.cp._problem._contract import slice_sums
from jaxfit.cp._problem._kernel import TINY, TINY_UNDER_A_LOSS, padded_shape
from jaxfit.cp._problem._losses import as_loss
from jaxfit.cp._problem._losses._deviance import Scaled, as_deviance
from jaxfit.cp._problem._losses._refusals import check_entries, check_noise
from jaxfit.cp._problem._observations import LARGE
from jaxfit.cp._search._data import Data, checked_norm, has_gaps_in

_COMPILER_BYTES = 3e8

Cells = Float[np.ndarray, "*levels"]


def prepare(
    tensor: Tensor,
    noise: Any = None,
    loss: Any = "squares",
    fixed: bool = False,
    plain: bool = False,
    shape: tuple[int, ...] | None = None,
) -> Data:
    """Makes one copy of complete data, which the CPU device then uses in place.

    `fixed` says whether any factor will be given, which may not be zero at a missing slice. `plain`
    keeps the data and their weights in full, whatever pattern the gaps have. `shape` is the one to
    pad to, if other data must fit it too.
    """
    values = tensor.values
    loss = as_loss(loss)
    check_weights(values, None, noise)
    check_noise(loss, noise)
    check_entries(loss, values, tensor.modes)
    observed, counts, peak = _census(values)

    if loss.least_squares:
        # Zero data under zero loadings, as in padding and missing slices, add nothing.
        unweighted = observed is None or not (fixed or has_gaps_in(counts))
    else:
        # Any other loss needs weights to hide the padding, of which large data have none.
        unweighted = observed is None and values.size > LARGE
    unweighted = unweighted and noise is None
    # On tiny data a pattern saves less than the compilation that it would need for itself.
    patterned = not (plain or unweighted) and values.size > TINY
    shape = shape or padded_shape(values.shape, TINY if loss.least_squares else TINY_UNDER_A_LOSS)
    listing = Listing.of(observed, shape) if patterned and observed is not None else None
    # The levels along which weights may be taken as constant, in each mode that has such.
    present = {n: (c > 0) | fixed for n, c in enumerate(counts) if patterned and loss.least_squares}
    if listing is not None and observed is not None:
        noise = None if noise is None else listing.taken(np.broadcast_to(noise, values.shape))
        values, observed, shape = listing.taken(values), listing.taken(observed), listing.padded
        present = {1: present[listing.along]} if present else {}

    # Beside its one copy, a fit with weights makes several arrays of the data's size.
    copies = 1.2 if observed is None and noise is None and loss.least_squares else 6
    jax.devices()  # Starting JAX maps about a gigabyte, which must be counted first.
    require_address_space(copies * values.nbytes + _COMPILER_BYTES, "This fit")
    x, inner = _padded(values.shape, shape)
    np.copyto(inner, values, where=True if observed is None else observed)
    weights = None
    if not unweighted:
        weights = _weights(relative_weights(values.shape, observed, noise), present, shape)

    if loss.least_squares:
        scaled = Scaled(loss, _normalise(x, weights, peak), 0.0)
    else:
        seen = np.s_[:] if weights is None else weights.ravel() > 0
        entries = x.ravel()[seen]
        entry_weights = np.ones_like(entries) if weights is None else weights.ravel()[seen]
        scaled = as_deviance(loss.tuned(entries, True), entries, entry_weights)
    binary = weights is not None and noise is None and loss.least_squares
    x, weights = jax.device_put((x, weights), may_alias=True)
    if listing is None:
        observations = Dense(x, weights, binary=binary)
    else:
        observations = Fibres(x, weights, binary=binary, listing=jax.device_put(listing))
    return Data(
        observations,
        scaled.unit,
        counts,
        tensor.modes,
        tensor.notices,
        scaled.loss,
        scaled.subtracted,
    )


def relative_weights(shape: tuple[int, ...], observed: Any, noise: Any) -> Cells:
    """1 / noise², with a mean of 1 over the `observed` entries, and zero elsewhere."""
    seen = np.broadcast_to(True if observed is None else observed, shape)
    if noise is None:
        return seen
    deviations = np.where(seen, noise, np.inf)
    weights = (deviations.min() / deviations) ** 2
    return weights * (np.count_nonzero(seen) / weights.sum())


def _census(values: Cells) -> tuple[np.ndarray | None, list[np.ndarray], float]:
    """Which entries are observed (None if all), how many in each slice, and the largest size."""
    peak = max(values.max(), -values.min())
    if not np.isnan(peak):
        return None, [np.full(n, values.size // n) for n in values.shape], float(peak)
    observed = ~np.isnan(values)
    peak = np.fmax(np.fmax.reduce(values, None), -np.fmin.reduce(values, None))
    checked_norm(float(peak), 1)
    return observed, slice_sums(observed), float(peak)


def _normalise(x: Cells, weights: Cells | None, peak: float) -> float:
    """Divide `x` in place by its weighted norm, and return that."""
    x /= peak or 1  # Dividing by the peak first keeps the squares from overflowing or vanishing.
    operands, axes = (x, x) if weights is None else (x, x, weights), list(range(x.ndim))
    length = math.sqrt(np.einsum(*(part for array in operands for part in (array, axes)), []))
    x /= length or 1
    return checked_norm(peak, length)


def _weights(
    relative: Cells, present: Mapping[int, Bool[np.ndarray, " levels"]], padded: tuple[int, ...]
) -> Cells:
    """With length 1 in each mode along whose `present` levels they are constant.

    A missing slice or a level of padding then has weights too, and holds zeros, as it does in
    complete data.
    """
    shape = list(padded)
    for n, levels in present.items():
        first = relative.take([np.argmax(levels)], axis=n)
        others = tuple(m for m in range(relative.ndim) if m != n)
        if np.all(relative == first, axis=others)[levels].all():
            relative, shape[n] = first, 1
    weights, inner = _padded(relative.shape, tuple(shape))
    inner[...] = relative
    return weights


def _padded(shape: tuple[int, ...], padded: tuple[int, ...]) -> tuple[Cells, Cells]:
    """Zeros of the padded shape, and a view of the part that has the given one."""
    array = aligned_empty(padded)
    array[...] = 0
    return array, array[tuple(map(slice, shape))]
