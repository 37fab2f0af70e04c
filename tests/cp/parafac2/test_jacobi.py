import jax
import numpy as np
import pytest

from jaxfit.cp._families.parafac2._jacobi import quick_polar
from jaxfit.cp._families.parafac2._polar import polar


@pytest.mark.parametrize("inner", [4, 8, 12])
def test_jacobi_gives_the_polar_factors_of_the_svd(inner):
    rng = np.random.default_rng(inner)
    matrices = rng.standard_normal((200, 16, inner))
    matrices[:50] *= np.logspace(0, -3, inner)
    matrices[50:100, :, -1] = 0  # as in padding
    matrices[100] = 0
    matrices[101] = np.eye(16, inner)  # equal singular values
    assert np.allclose(jax.jit(quick_polar)(matrices), polar(matrices), rtol=0, atol=1e-10)
