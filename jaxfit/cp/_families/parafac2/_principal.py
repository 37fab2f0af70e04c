"""The slices without what lies outside their leading principal axes, to screen starts on.

Each slice is then as low in rank as the axes are few, and compresses to that many rows. It keeps
its columns, so any constraint on the loadings keeps its meaning. Nothing is concluded there.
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

# The sweeps are compiled a second time, so the slices must be large, and shrink this much.
_LEAST_SIZE, _LEAST_SHRINKING = 8 * TINY, 3


def principal_slices(slices: "Ragged", problem: Problem, rank: int) -> Subspace | None:
    """None where compressing would not serve."""
    _, rows, columns = slices.x.shape
    kept = padded_rank(2 * rank, least=8)
    if slices.has_gaps or slices.size < _LEAST_SIZE or min(rows, columns) < _LEAST_SHRINKING * kept:
        return None
    x = np.asarray(slices.x)
    axes = leading_axes(x.reshape(-1, columns).T, kept)
    few_rows = np.linalg.qr(x @ axes, mode="r") @ axes.T
    small = replace(slices, x=jax.device_put(few_rows), by_jacobi=True)
    return Subspace(replace(problem, observations=small), None)
