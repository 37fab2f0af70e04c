"""Each slice, mixed down to a few rows, to screen starts on.

The rows kept are those that the leading principal axes of all the slices reach. That confines only
the Pₖ: every column stays, so any constraint on the loadings keeps its meaning, and loadings within
those axes have their exact objective. Nothing is concluded there.
"""

from dataclasses import replace
from typing import TYPE_CHECKING

import jax
import numpy as np

from jaxfit.cp._problem._compress import Subspace
from jaxfit.cp._problem._kernel import TINY, padded_rank
from jaxfit.cp._problem._problem import Problem
from jaxfit.cp._problem._terms import leading_axes

if TYPE_CHECKING:
    from jaxfit.cp._families.parafac2._observations import Ragged

# The sweeps may be compiled a second time, so the slices must be large, and shrink this much.
_LEAST_SIZE, _LEAST_SHRINKING = 8 * TINY, 3
# If each term has an axis this many times as long as the last, the loadings hardly leave the axes.
_CLEAR = 10


def principal_slices(slices: "Ragged", problem: Problem, rank: int) -> Subspace | None:
    """None where compressing would not serve."""
    _, rows, columns = slices.x.shape
    kept = padded_rank(2 * rank, least=8)
    if slices.has_gaps or slices.size < _LEAST_SIZE or min(rows, columns) < _LEAST_SHRINKING * kept:
        return None
    x = np.asarray(slices.x)
    axes = leading_axes(x.reshape(-1, columns).T, kept)
    along = x @ axes
    few_rows = np.linalg.qr(along).Q.mT @ x
    small = replace(slices, x=jax.device_put(few_rows))
    lengths = np.linalg.norm(along, axis=(0, 1))
    is_close = bool(lengths[rank - 1] > _CLEAR * lengths[-1])
    return Subspace(replace(problem, observations=small), None, is_close)
