import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jaxfit import InputError, data
from jaxfit.data import Mode, Tensor, _moments

pytestmark = pytest.mark.filterwarnings("error")

X = np.random.default_rng(2).normal(3, 2, (6, 5, 4))
X[0, 1, 2] = X[3, 3, 0] = np.nan
EM, EX = np.arange(300.0, 701.0), np.array([280.0, 350.0])
SOME_MODES = st.lists(st.integers(0, 2), max_size=3, unique=True)


def eem(emission="em", excitation="ex", em=EM, ex=EX):
    modes = (Mode("sample"), Mode(emission, tuple(em)), Mode(excitation, tuple(ex)))
    return Tensor(np.ones((3, len(em), len(ex))), modes)


def masked_at_350(**options):
    return EM[np.isnan(data.preprocess(eem(), **options).tensor.values[0, :, 1])].tolist()


@pytest.mark.parametrize("block", [7, 10**6])
def test_centring_then_scaling_follows_the_definition(monkeypatch, block):
    monkeypatch.setattr(_moments, "_BLOCK_CELLS", block)
    expected = X - np.nanmean(X, 0, keepdims=True)
    expected -= np.nanmean(expected, 1, keepdims=True)
    expected /= np.sqrt(np.nanmean(expected**2, (0, 1), keepdims=True))
    np.testing.assert_allclose(data.preprocess(X, center=[0, 1], scale=2).tensor, expected)


@given(SOME_MODES, SOME_MODES, st.sampled_from([1e-200, 1.0, 1e200]))
def test_units_do_not_matter_and_undo_restores_the_data(center, scale, unit):
    x = X * unit
    prepared = data.preprocess(x, center=center, scale=scale)
    np.testing.assert_array_equal(x, X * unit)
    np.testing.assert_allclose(prepared.undo(prepared.tensor), x, rtol=1e-11)
    plain = data.preprocess(X, center=center, scale=scale).tensor.values
    np.testing.assert_allclose(prepared.tensor.values / (1 if scale else unit), plain, atol=1e-12)


@given(SOME_MODES, SOME_MODES, st.integers(0, 2))
def test_applying_to_some_original_samples_reproduces_them(center, scale, mode):
    prepared = data.preprocess(X, center=center, scale=scale)
    for levels in ([2, 0], 1):
        expected = prepared.tensor.values.take(np.atleast_1d(levels), mode)
        np.testing.assert_allclose(prepared.apply(X.take(levels, mode), mode), expected, atol=1e-12)


def test_a_constant_slice_is_not_inflated():
    x = X.copy()
    x[:, :, 1] = 0.1
    x[:, :, 3] = np.add.outer(np.arange(6) / 7, np.arange(5) / 3)
    prepared = data.preprocess(x, center=(0, 1), scale=2)
    assert not prepared.tensor.values[:, :, [1, 3]].any()
    assert "not scaled: '1', '3'" in prepared.tensor.notices[0]
    np.testing.assert_allclose(prepared.undo(prepared.tensor), x, atol=1e-14)


def test_a_wholly_missing_slice_stays_missing_and_spoils_nothing():
    x = np.concatenate([X, np.full((6, 5, 1), np.nan)], axis=2)
    values = data.preprocess(x, center=(0, 2), scale=2).tensor.values
    assert np.isnan(values[..., -1]).all()
    np.testing.assert_allclose(values[..., :-1], data.preprocess(X, center=(0, 2), scale=2).tensor)


def test_modes_go_by_name():
    named = Tensor(X, (Mode("site"), Mode("day"), Mode("ion")))
    prepared = data.preprocess(named, center="site", scale=["ion"])
    assert (prepared.center, prepared.scale, prepared.tensor.modes) == ((0,), (2,), named.modes)


def test_the_scatter_lines_are_where_physics_puts_them():
    assert masked_at_350(rayleigh=1) == [349, 350, 351, 699, 700]
    assert masked_at_350(rayleigh=(1, 0)) == [349, 350, 351]
    assert masked_at_350(raman=1) == [397, 398]  # water's line is at 397 nm for 350 nm light


def test_masked_entries_do_not_reach_the_means_or_new_samples():
    x = eem()
    x.values[:, 50, 1] = 1e9
    prepared = data.preprocess(x, rayleigh=5, center="em")
    assert np.nanmax(np.abs(prepared.tensor.values)) == 0
    np.testing.assert_array_equal(prepared.apply(x.values[0]), prepared.tensor.values[:1])


def test_wavelength_modes_are_found_by_range_or_given():
    expected = data.preprocess(eem(), rayleigh=5).mask
    np.testing.assert_array_equal(data.preprocess(eem("a", "b"), rayleigh=5).mask, expected)
    turned = data.preprocess(eem("a", "b", EX, EM), rayleigh=5).mask
    np.testing.assert_array_equal(turned, expected.swapaxes(1, 2))
    same = eem("a", "b", EM, EM)
    with pytest.raises(InputError, match="--emission"):
        data.preprocess(same, raman=5)
    assert data.preprocess(same, raman=5, emission="b").mask[0, 50, 97]


@pytest.mark.parametrize(
    ("x", "options", "message"),
    [
        (X, {"center": 3}, "center: there is no mode 3"),
        (X, {"scale": ["ion"]}, "scale: there is no mode 'ion'"),
        (X[:1], {"center": 0}, "one level"),
        (X, {"rayleigh": 5, "emission": 1, "excitation": 2}, "wavelengths in nm"),
        (eem(), {"rayleigh": -1}, "rayleigh must be"),
        (eem(), {"raman": np.nan}, "raman must be"),
        (eem(), {"rayleigh": 1000}, "every entry"),
        (eem(), {"emission": 1}, "Add rayleigh or raman"),
    ],
)
def test_bad_options_are_named(x, options, message):
    with pytest.raises(InputError, match=message):
        data.preprocess(x, **options)


def test_what_does_not_line_up_is_refused():
    prepared = data.preprocess(eem(), rayleigh=5)
    with pytest.raises(InputError, match="cannot take new levels"):
        prepared.apply(eem(), "em")
    with pytest.raises(InputError, match="must match the original"):
        prepared.apply(X)
    with pytest.raises(InputError, match="Level 0 of ex is '281'"):
        prepared.apply(eem(ex=EX + 1))
    with pytest.raises(InputError, match="tensor's shape"):
        prepared.undo(X)
