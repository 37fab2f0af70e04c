"""What `fit` does with the arrays that users bring."""

import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from checks.reference.limit import plant
from jaxfit import InputError, cp

T = np.einsum("i,j,k->ijk", [1.0, 2], [1.0, 3], [1.0, 2])
SHAPE = (6, 5, 4)
seeds = st.integers(0, 10_000)


def noisy(seed=0, rank=2, noise=0.05):
    rng = np.random.default_rng(seed)
    x = np.einsum("ir,jr,kr->ijk", *(rng.standard_normal((n, rank)) for n in SHAPE))
    return x + noise * x.std() * rng.standard_normal(SHAPE)


def either_verdict(seed):
    return noisy(seed) if seed % 2 else plant(SHAPE, (2,), 0.05, seed=seed).x


def assert_same_fit(one, other):
    assert one.verdict == other.verdict != "undecided"
    assert one.error == pytest.approx(other.error, abs=1e-9)
    if one.limit:
        assert one.limit.distance == pytest.approx(other.limit.distance, abs=1e-10)


def test_a_missing_entry_is_filled_by_the_model():
    x = T.copy()
    x[-1, -1, -1] = np.nan
    result = cp.fit(x, 1)
    assert result.error < 1e-13
    assert result.reconstruct()[-1, -1, -1] == pytest.approx(12)


@given(seeds, st.booleans())
def test_the_result_describes_its_own_model(seed, gaps):
    x = 7 * either_verdict(seed)
    if gaps:
        x[np.random.default_rng(seed).random(SHAPE) < 0.1] = np.nan
    result, norm = cp.fit(x, 2, starts=32), np.sqrt(np.nansum(x**2))
    assert result.error == pytest.approx(np.sqrt(np.nansum((x - result.reconstruct()) ** 2)) / norm)
    assert result.sizes == pytest.approx(result.weights / norm)
    assert result.weights[0] >= result.weights[1] > 0
    assert np.allclose([np.linalg.norm(factor, axis=0) for factor in result.factors], 1)


@given(seeds, st.sampled_from([1e-200, 1e-7, -1.0, 3.0, 1e200]))
def test_scaling_the_data_scales_only_the_weights(seed, scale):
    x = either_verdict(seed)
    plain, scaled = cp.fit(x, 2), cp.fit(scale * x, 2)
    assert_same_fit(plain, scaled)
    assert scaled.weights / abs(scale) == pytest.approx(plain.weights, rel=1e-6)


@given(seeds, st.integers(0, 2), st.booleans())
def test_permuting_or_rotating_a_mode_changes_nothing(seed, mode, rotate):
    x, rng = either_verdict(seed), np.random.default_rng(seed)
    change = rng.permutation(np.eye(SHAPE[mode]))
    if rotate:
        change = np.linalg.qr(rng.standard_normal(change.shape)).Q
    changed = np.moveaxis(np.tensordot(change, x, (1, mode)), 0, mode)
    assert_same_fit(cp.fit(x, 2), cp.fit(changed, 2))


@given(seeds, st.permutations(range(3)))
def test_reordering_the_modes_changes_nothing(seed, order):
    x = np.random.default_rng(seed).standard_normal((2, 2, 2))
    assert_same_fit(cp.fit(x, 2), cp.fit(x.transpose(order), 2))


def test_the_same_numbers_give_identical_results_however_they_are_stored():
    x = np.random.default_rng(0).integers(0, 256, SHAPE)
    view = np.ascontiguousarray(x.T).astype(float).T
    first = cp.fit(x.astype(float), 2, seed=3)
    for same in (x.astype(float), x.astype(np.uint8), np.asfortranarray(x), view, x.tolist()):
        result = cp.fit(same, 2, seed=3)
        assert np.array_equal(result.weights, first.weights)
        assert all(map(np.array_equal, result.factors, first.factors))


def test_the_data_are_left_untouched():
    x = noisy()
    x[0, 0, 0] = np.nan
    before = x.copy()
    cp.fit(x, 2)
    assert np.array_equal(x, before, equal_nan=True)


@pytest.mark.parametrize(
    ("x", "rank", "words"),
    [(np.ones(SHAPE), 2, "One term is enough"), (noisy(noise=0), 3, "2 terms are enough")],
)
def test_a_rank_above_the_true_rank_is_reported(x, rank, words):
    result = cp.fit(x, rank)
    assert result.verdict == "optimum"
    assert result.error < 1e-12
    assert result.weights[-1] == 0
    assert words in str(result)


def test_a_term_that_only_fits_noise_is_pointed_out():
    assert "rank may be too high" not in str(cp.fit(noisy(), 2))
    assert "rank may be too high" in str(cp.fit(noisy(rank=1), 2))


def test_a_diagonal_tensor_gives_its_diagonal():
    x = np.zeros((2, 2, 2))
    x[0, 0, 0], x[1, 1, 1] = 3, 2
    assert cp.fit(x, 2).weights == pytest.approx([3, 2])


def test_large_float32_data_do_not_overflow():
    assert cp.fit((T * 1e19).astype(np.float32), 1).weights == pytest.approx([1.5811388e20])


def test_normalising_the_sign_of_a_column_that_sums_to_zero_keeps_the_model():
    x = np.einsum("i,j,k->ijk", [1.0, -1], [1.0, -1], [-1.0, 1])
    assert np.allclose(cp.fit(x, 1).reconstruct(), x)


def test_all_zeros_give_the_zero_model():
    result = cp.fit(np.zeros(SHAPE), 2)
    assert (result.error, result.weights.tolist()) == (0, [0, 0])
    assert "all zeros" in str(result)


def test_a_wholly_missing_slice_is_named_and_the_rest_is_fitted():
    xarray = pytest.importorskip("xarray")
    x = noisy(noise=0)
    x[:, 2] = np.nan
    result = cp.fit(xarray.DataArray(x, {"site": list("abcde")}, ("day", "site", "ion")), 2)
    assert result.verdict == "optimum"
    assert result.error < 1e-12
    assert "Wholly missing in site: slice c" in str(result)
    assert not result.factors[1][2].any()


def with_entry(value, dtype):
    x = T.astype(dtype)
    x[1, 0, 1] = value
    return x


@pytest.mark.parametrize(
    ("x", "words"),
    [
        (with_entry(np.inf, float), r"\(1, 0, 1\) is infinite"),
        (with_entry(1j, complex), r"complex, as at \(1, 0, 1\)"),
        (with_entry("n/a", object), r"\(1, 0, 1\) is text"),
        (np.ones((3, 3)), "2 modes"),
        (np.ones((3, 0, 3)), "Mode 1 is empty"),
        ([[[1, 2], [3]]], "ragged"),
        (np.full(SHAPE, np.nan), "Every entry is missing"),
        (np.full(SHAPE, 1e308), "divide the data"),
    ],
)
def test_bad_data_are_refused_with_the_cause(x, words):
    with pytest.raises(InputError, match=words):
        cp.fit(x, 1)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *[("rank", bad) for bad in (0, -1, 1.5, True, "2", 10**9)],
        *[("starts", bad) for bad in (0, 10**12)],
        *[("ridge", bad) for bad in (-1e-3, np.nan)],
        *[("bound", bad) for bad in (0, -1)],
        *[("nonnegative", bad) for bad in ([3], [-1], "time")],
        *[("orthogonal", bad) for bad in (3, True)],
        *[("fixed", bad) for bad in ([0], {0: np.ones((3, 2))}, {0: np.zeros((2, 2))})],
        *[("init", bad) for bad in ("svd", [np.ones((2, 3))] * 3)],
        ("seed", -1),
        ("mesh", "all"),
    ],
)
def test_a_bad_argument_is_refused_by_name(name, value):
    with pytest.raises(InputError, match=name):
        cp.fit(T, **{"rank": 2, name: value})


def test_a_study_compiles_three_functions_for_its_first_fit_and_no_more(compilations):
    x = plant((30, 4, 11), (2,), 0.01).x
    first = cp.fit(x, 2)
    assert first.verdict == "no_optimum"
    assert 1 <= len(compilations) <= 3
    compilations.clear()
    cp.fit(x, 2, ridge="auto")
    assert len(compilations) <= 3  # The same three, for data with entries held out.
    compilations.clear()
    cp.remedies(x, first)
    cp.size_curve(x, first)
    cp.fit(x, 2, nonnegative=True, seed=5, ridge=1e-4, starts=5)
    cp.fit(x, 2, fixed={1: first.factors[1]})
    cp.standard_errors(x[3:], cp.fit(x[3:], 2, orthogonal=0))
    x[4] = np.nan
    cp.fit(x, 3, init=cp.fit(x, 3))
    assert compilations == []


def test_importing_changes_no_setting_and_float32_is_refused_with_the_line_to_add():
    script = "import jax, numpy; from jaxfit import cp; cp.fit(numpy.ones((2, 2, 2)), 1)"
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert 'jax.config.update("jax_enable_x64", True)' in run.stderr.splitlines()[-1]


def test_progress_goes_to_standard_error_only_when_asked(capsys):
    cp.fit(noisy(), 2)
    assert capsys.readouterr() == ("", "")
    cp.fit(noisy(), 2, progress=True)
    out, err = capsys.readouterr()
    assert (out, "rank 2" in err) == ("", True)


@pytest.mark.parametrize("options", [{}, {"nonnegative": True}])
def test_a_rank_above_any_need_is_fitted_with_spare_terms_at_zero(options):
    x = np.random.default_rng(0).random((2, 2, 2))
    result = cp.fit(x, 5, **options)
    assert (result.verdict, result.rank, result.options.rank) == ("optimum", 5, 5)
    assert result.weights[4] == 0 and result.reconstruct() == pytest.approx(x, abs=1e-6)
    assert "can need more than 4 terms" in str(result)
    assert cp.fit(x, 5, init=result, **options).error < 1e-6


def test_ragged_noise_is_refused_in_our_own_words():
    with pytest.raises(InputError, match="noise has rows of different lengths"):
        cp.fit(np.ones((2, 2, 2)), 1, noise=[[1, 2], [3]])
