"""One shape and a few fits, shared so that little is compiled."""

import numpy as np
import pytest

from jaxfit import cp
from jaxfit._labelled._tensor import Mode, Tensor

SHAPE = (6, 5, 4)
MODES = (
    Mode("sample", tuple("abcde") + ("<b>",)),
    Mode("emission", (300.0, 310.0, 320.0, 330.0, 340.0)),
    Mode("day"),
)


@pytest.fixture(scope="session")
def signal():
    """A positive tensor of rank 2."""
    rng = np.random.default_rng(3)
    return np.einsum("ir,jr,kr->ijk", *(rng.random((n, 2)) ** 2 + 0.02 for n in SHAPE))


@pytest.fixture(scope="session")
def noisy(signal):
    return Tensor(signal + 0.002 * np.random.default_rng(0).standard_normal(SHAPE), MODES)


@pytest.fixture(scope="session")
def result(noisy):
    return cp.fit(noisy, 2)


@pytest.fixture(scope="session")
def gappy(noisy):
    """With scattered gaps, and sample c wholly missing."""
    values = np.where(np.random.default_rng(1).random(SHAPE) < 0.15, np.nan, noisy.values)
    values[2] = np.nan
    return Tensor(values, MODES)


@pytest.fixture(scope="session")
def gappy_result(gappy):
    return cp.fit(gappy, 2)


@pytest.fixture(scope="session")
def degenerate():
    """A rotation inside zeros, which has no optimum at rank 2, and its fit."""
    x = np.zeros(SHAPE)
    x[:2, :2, 0], x[:2, :2, 1] = np.eye(2), [[0, -0.5], [1, 0]]
    return x, cp.fit(x, 2)
