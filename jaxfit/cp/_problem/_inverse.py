"""The inverses of many small matrices at once."""

import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxfit.cp._arrays import Array
from jaxfit.cp._problem._contract import Grams


def small_inverse(matrices: Grams, checked: bool = False) -> Grams:
    """Invert small positive definite matrices. If `checked`, any others give NaN.

    Gauss-Jordan elimination vectorises over the batch, where LAPACK is called once a matrix.
    """
    index = np.arange(len(matrices))[None, :, None]

    def eliminate(k: Array, matrix: Grams) -> Grams:
        row, on_pivot = lax.dynamic_slice_in_dim(matrix, k, 1), index == k
        pivot = lax.dynamic_slice_in_dim(row, k, 1, axis=1)
        pivot = jnp.where(pivot > 0, pivot, jnp.nan) if checked else pivot
        row = jnp.where(on_pivot, -1, row)
        crossed = on_pivot | on_pivot.swapaxes(0, 1)
        return jnp.where(crossed, 0, matrix) - row.swapaxes(0, 1) * (row / pivot)

    return -lax.fori_loop(0, len(matrices), eliminate, matrices)
