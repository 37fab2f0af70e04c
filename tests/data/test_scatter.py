"""What takes the place of scatter: zeros below it, and interpolation across it."""

from dataclasses import replace

import numpy as np
import pytest

from jaxfit import InputError, data
from jaxfit.data import Mode, Tensor

pytestmark = pytest.mark.filterwarnings("error")

EM, EX = np.arange(280.0, 421, 10), np.arange(280.0, 341, 20)
MODES = (Mode("sample", ("a", "b")), Mode("em", tuple(EM)), Mode("ex", tuple(EX)))
SHIFT = np.subtract.outer(EM, EX)
PLANE = np.array([n * np.add.outer(EM, 2 * EX) for n in (1, 2)])
X = Tensor(PLANE + 1e6 * (np.abs(SHIFT) <= 10), MODES)


def test_zeros_lie_below_the_first_rayleigh_band():
    for more in ({}, {"below_excitation": True}):
        values = data.preprocess(X, rayleigh=10, zero_below=True, **more).tensor.values
        expected = np.where(SHIFT < -10, 0, np.where(SHIFT <= 10, np.nan, PLANE))
        np.testing.assert_array_equal(values, expected)
    alone = data.preprocess(X, zero_below=True).tensor
    np.testing.assert_array_equal(alone, np.where(SHIFT < 0, 0, X.values))


def test_a_sample_or_a_scan_that_was_never_measured_gets_no_values():
    values = X.values.copy()
    values[0] = values[1, :, 2] = np.nan
    steps = {"rayleigh": 10, "zero_below": True, "interpolate": True}
    treated = data.preprocess(replace(X, values=values), **steps).tensor.values
    assert np.isnan(treated[0]).all() and np.isnan(treated[1, :, 2]).all()


@pytest.mark.parametrize("order", [(0, 1, 2), (2, 0, 1)])
def test_interpolation_recovers_a_plane_and_never_extrapolates(order):
    backwards = X._take(1, range(len(EM))[::-1])._transposed(order)
    tensor = data.preprocess(backwards, rayleigh=10, raman=5, interpolate=True).tensor
    filled = tensor._transposed(np.argsort(order)).values[:, ::-1]
    corner = (EM[:, None] <= 290) & (EX == 280)  # no neighbour below, on either axis
    np.testing.assert_allclose(filled, np.where(corner, np.nan, PLANE))
    assert "but for 3.33% of the entries" in tensor.notices[-1]


@pytest.mark.parametrize("seed", range(5))
def test_interpolation_stays_within_the_sample_and_leaves_other_gaps(seed):
    rng = np.random.default_rng(seed)
    values = np.where(rng.random(X.shape) < 0.1, np.nan, rng.random(X.shape)) + [[[0]], [[5]]]
    steps = data.preprocess(Tensor(values, MODES), rayleigh=10, raman=5, interpolate=True)
    filled, outside = steps.tensor.values, ~steps.mask[0]
    np.testing.assert_array_equal(filled[:, outside], values[:, outside])
    assert np.nanmin(filled[0]) >= 0 and np.nanmax(filled[0]) <= 1 and np.nanmin(filled[1]) >= 5


def test_interpolation_needs_a_band():
    with pytest.raises(InputError, match="--rayleigh"):
        data.preprocess(X, below_excitation=True, interpolate=True)
