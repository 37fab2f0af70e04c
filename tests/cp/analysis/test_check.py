"""A model from elsewhere: each answer, each way to line it up, and each refusal."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
import tensorly
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import nnls
from tensorly.decomposition import non_negative_parafac_hals, parafac, parafac2, tucker

from jaxfit import InputError, cp, data, report
from jaxfit._labelled._given import GivenModel
from jaxfit._labelled._overlap import Axis, overlap
from jaxfit.cp._analysis._check import _words
from jaxfit.cp._exports import follow
from jaxfit.cp._present._limit_words import LIMIT_WORDS
from jaxfit.data import Mode, Tensor

RNG = np.random.default_rng(0)
TRUTH = [RNG.uniform(0, 1, (levels, 2)) ** 3 for levels in (8, 7, 6)]
X = np.einsum("ir,jr,kr->ijk", *TRUTH) + 0.005 * RNG.standard_normal((8, 7, 6))
MODES = (
    Mode("sample", tuple(f"{k}a" for k in range(8))),
    Mode("emission (nm)", tuple(np.arange(400.0, 470, 10))),
    Mode("excitation (nm)", tuple(np.arange(250.0, 310, 10))),
)


def error(x, model):
    return np.linalg.norm(x - tensorly.cp_to_tensor(model)) / np.linalg.norm(x)


def finished(x):
    return parafac(x, 2, tol=1e-14, n_iter_max=2000)


@cache
def good():
    return cp.as_terms(finished(X))


def labelled(terms=None, modes=MODES, **recorded):
    return GivenModel(*(terms or good()), modes, **recorded)


def check(x, model, **options):
    return cp.check(x, model, starts=4, **options)


def test_a_finished_model_passes():
    found = check(X, good())
    assert found.error == pytest.approx(error(X, good())) == found.best.error
    assert (found.converged, found.beaten, found.readable) == (True, False, (True, True))
    assert found.congruences == pytest.approx([1, 1]) and found.stored_error is None
    assert str(found).startswith("The model had converged. Both of its terms can be read.")


def test_terms_keep_the_order_that_they_were_given_in():
    weights, factors = good()
    one, other = check(X, good()), check(X, (weights[::-1], [f[:, ::-1] for f in factors]))
    assert other.partners == one.partners[::-1]


@pytest.mark.parametrize("seed", range(4))
def test_a_fit_that_stopped_early_is_blamed_and_not_its_data(seed):
    model = parafac(X, 2, n_iter_max=1, init="random", random_state=seed)
    found = check(X, model)
    assert found.error == pytest.approx(error(X, model))
    assert (found.converged, found.data_differ) == (False, False)
    matches = sorted(cp.compare(model, found.best).matches, key=lambda match: match.terms)
    assert found.congruences == pytest.approx([match.congruence for match in matches])
    assert found.readable == tuple(own >= 0.95 for own in found.congruences)


def test_a_model_on_its_way_to_a_limit():
    x = np.dstack([np.eye(2), [[0.0, -1.0], [1.0, 0.3]]])
    found = check(x, parafac(x, 2, init="random", random_state=0))
    assert (found.continued.verdict, found.converged) == ("no_optimum", False)
    assert found.cautions == (("diverges",),) * 2 and not found.beaten
    assert "set by when the fit stopped" in str(found)


def test_every_kind_of_limit_has_words():
    assert set(_words._GROWTH) == set(LIMIT_WORDS)


def test_a_local_minimum_had_converged_and_is_beaten():
    x = np.zeros((7, 7, 6))  # With more samples, every term would be marked as resting on one.
    x[0, 0, 0], x[1, 1, 1], x[2, 2, 2] = 3, 2, 1.5
    found = cp.check(x, ([3, 1.5], [np.eye(levels)[:, [0, 2]] for levels in x.shape]))
    assert (found.converged, found.beaten, found.readable) == (True, True, (True, False))
    assert found.best.error == pytest.approx(1.5 / np.linalg.norm(x))
    assert found.moves == pytest.approx([1, 1]) and found.cautions[1] == ("differs",)
    assert "Term 0 survives there" in str(found)


def test_a_dead_term_cannot_be_read():
    weights, factors = good()
    found = check(X, (weights * [1, 0], factors))
    assert found.cautions[1] == ("dead",) and not found.converged


@pytest.mark.parametrize("unit", [1, 1e-60, 1e60])
@pytest.mark.parametrize("n", [0, 2])
def test_scores_on_another_scale_are_refitted(n, unit):
    scales = np.random.default_rng(1).uniform(1, 9, X.shape[n])
    x = np.moveaxis(np.moveaxis(X, n, -1) * scales, -1, n)
    found = check(x * unit, good(), samples=n)
    basis = tensorly.tenalg.khatri_rao(list(good().factors), skip_matrix=n)
    misses = np.linalg.lstsq(basis, tensorly.unfold(x, n).T)[1]
    assert found.error == pytest.approx(np.sqrt(misses.sum()) / np.linalg.norm(x))
    assert not found.data_differ and "the scores were refitted" in str(found)


def test_loadings_that_lost_their_weights_are_rescaled():
    found = check(X * 50, list(good().factors))
    assert found.converged and found.stored_error > 0.9


def test_a_model_of_normalised_samples_needs_them_scaled():
    scaled = data.preprocess(Tensor(X, MODES), scale=0).tensor
    terms = cp.as_terms(non_negative_parafac_hals(scaled.values / 7, 2, tol=1e-14, n_iter_max=500))
    model = labelled(terms, normalised=True, constraints={"nonnegative": (0, 1, 2)})
    found = check(scaled, model)
    basis = tensorly.tenalg.khatri_rao(list(terms.factors[1:]))
    misses = [nnls(basis, sample.ravel())[1] for sample in scaled.values]
    assert found.error == pytest.approx(np.linalg.norm(misses) / np.linalg.norm(scaled.values))
    assert found.converged and not found.doubts
    unscaled = check(Tensor(X, MODES), model)
    assert unscaled.converged is None and "--scale 'sample'" in unscaled.doubts[0]


@pytest.mark.parametrize(
    "x", [X - X.mean(axis=0), X[:, ::-1], X / X.std(axis=(0, 2), keepdims=True), X[::-1]]
)
def test_other_data_are_blamed_and_not_the_model(x):
    found = check(x, good())
    assert (found.data_differ, found.converged, found.readable) == (True, None, None)
    assert str(found).startswith("These are probably not the data")


def test_a_constraint_that_was_not_stated_leaves_the_answer_open():
    model = non_negative_parafac_hals(X - 0.01, 2, tol=1e-14, n_iter_max=500)
    found = check(X - 0.01, model)
    assert found.converged is None and "--nonnegative" in found.doubts[0]
    assert check(X - 0.01, model, nonnegative=True).converged
    # Signs that cancel are no breach of it.
    first, second, third = model.factors
    assert check(X - 0.01, [-first, -second, third], nonnegative=True).converged
    assert (
        "break the constraints" in check(X - 0.01, finished(X - 0.01), nonnegative=True).doubts[0]
    )


def test_a_constraint_that_cannot_be_imposed_leaves_it_open_only_if_the_model_moves():
    early = cp.as_terms(parafac(X, 2, n_iter_max=1, init="random", random_state=0))
    assert check(X, labelled(early, unsupported=("unimodal in mode 1",))).converged is None
    assert check(X, labelled(unsupported=("unimodal in mode 1",))).converged


@pytest.mark.parametrize(
    "keywords",
    [
        {"ridge": 0.02},
        {"orthogonal": 1},
        {"fixed": {2: TRUTH[2] + 0.1}},
        {"bound": 0.5},
        {"smooth": {1: 5}},
        {"noise": 1 + np.arange(6.0)},
    ],
)
def test_our_own_result_is_checked_under_its_settings(keywords):
    result = cp.fit(X, 2, starts=4, **keywords)
    found = check(X, result)
    assert found.converged and found.error == pytest.approx(result.error)


def test_a_model_is_lined_up_by_name_and_label():
    samples, emission = [6, 0, 1, 2, 4, 5, 7], [1, 2, 3, 4, 5, 6]
    part = X[samples][:, emission]
    weights, (scores, *spectra) = cp.as_terms(finished(part))
    modes = (
        replace(MODES[2], name="Ex"),
        Mode("A", tuple(f"X{k}a.csv" for k in samples)),
        replace(MODES[1].take(emission), name="mode 2"),
    )
    factors = (spectra[1], scores, spectra[0])
    model = GivenModel(weights, factors, modes, constraints={"orthogonal": None, "nonnegative": ()})
    found = check(Tensor(X, MODES), model, noise=np.ones((8, 1, 1)))
    assert found.converged and found.best.shape == found.x.shape == (7, 6, 6)
    assert found.error == pytest.approx(error(part, (weights, [scores, *spectra])))
    assert "level 3a of sample, and level 400 of emission" in found.notes[0]
    held = replace(model, constraints={"nonnegative": (1,), "fixed": {0: factors[0]}})
    options = check(Tensor(X, MODES), held).best.options
    assert (options.nonnegative, options.fixed) == ((0,), (2,))
    assert check(Tensor(X, MODES), held, nonnegative=False).best.options.nonnegative == ()


def test_levels_that_the_data_lack_are_a_doubt():
    found = check(Tensor(X, MODES)[:5], labelled())
    assert found.converged is None and "levels 5a, 6a and 7a of sample" in found.doubts[0]


@pytest.mark.parametrize("order", [(0, 1, 2), (0, 2, 1), (2, 0, 1)])
def test_modes_without_labels_go_by_length_and_then_by_fit(order):
    weights, factors = finished(X[:, :6])
    found = check(X[:, :6], (weights, [factors[n] for n in order]))
    assert found.converged and bool(found.notes) == (order != (0, 1, 2))


@given(
    st.lists(st.integers(0, 30), min_size=4, max_size=12, unique=True),
    st.sampled_from(["", "d", "X", "run 2/"]),
    st.sampled_from(["", ".csv"]),
    st.randoms(),
)
def test_labels_find_their_own_levels(numbers, head, tail, random):
    kept = random.sample(range(len(numbers)), len(numbers) - 1)
    own = Mode("sample", tuple(f"s{number}" for number in numbers))
    other = Mode("A", tuple(f"{head}s{numbers[k]}{tail}" for k in kept))
    found = overlap(Axis(own, len(numbers)), Axis(other, len(kept)))
    assert found.of_data == sorted(kept) == [kept[level] for level in found.of_model]


def test_parafac2_has_its_own_error_whatever_the_signs_of_its_slices():
    rng, f = np.random.default_rng(0), np.array([[1, 0.3], [0, 1]])
    profiles = [np.linalg.qr(rng.standard_normal((8 + k, 2))).Q @ f for k in range(8)]
    slices = [p * rng.uniform(0.2, 2, 2) @ TRUTH[2].T for p in profiles]
    slices = [matrix + 0.002 * rng.standard_normal(matrix.shape) for matrix in slices]
    early, errors = parafac2(slices, 2, n_iter_max=5, random_state=0, return_errors=True)
    found = check(slices, early)
    assert found.error == pytest.approx(errors[-1]) and found.converged is False

    best, signs = found.best, np.array([1, -1] * 4)
    flipped = replace(
        best,
        factors=(best.factors[0] * signs[:, None], *best.factors[1:]),
        projections=tuple(map(np.multiply, best.projections, signs)),
    )
    again = check(slices, flipped)
    assert again.converged and again.congruences == pytest.approx([1, 1])
    assert "check" in report.Report(again.best, check=again).figures()
    with pytest.raises(InputError, match="In slice 0, the data have 7 rows"):
        check([slices[0][1:], *slices[1:]], best)


def with_modes(n, **changes):
    return labelled(modes=(*MODES[:n], replace(MODES[n], **changes), *MODES[n + 1 :]))


@pytest.mark.parametrize(
    ("model", "keywords", "cause"),
    [
        (lambda: [TRUTH[0][:5], *TRUTH[1:]], {}, "5 levels of sample, and the data have 8"),
        (lambda: [*TRUTH, TRUTH[0]], {}, "4 modes"),
        (lambda: [TRUTH[0] * np.nan, *TRUTH[1:]], {}, "Factor 0 .* finite"),
        (lambda: [TRUTH[0] * 0, *TRUTH[1:]], {}, "Every term of this model is zero"),
        (lambda: tucker(X, [2, 2, 2]), {}, "Tucker"),
        (lambda: "fit.rds", {}, "read_model"),
        (lambda: with_modes(0, labels=tuple("abcdefgh")), {}, "labels of sample differ"),
        (lambda: with_modes(0, labels=("0a",) * 8), {}, "repeat"),
        (lambda: with_modes(1, labels=tuple(np.arange(400.0, 428, 4))), {}, "with 2 in common"),
        (good, {"ridge": "auto"}, "that it was fitted with"),
        (good, {"rank": 2}, "does not take rank"),
    ],
)
def test_a_refusal_names_its_cause(model, keywords, cause):
    with pytest.raises(InputError, match=cause):
        cp.check(Tensor(X, MODES), model(), **keywords)


def test_the_report_draws_each_given_term_with_its_partner():
    model = parafac(X, 2, n_iter_max=3, init="random", random_state=0)
    found = check(Tensor(X, MODES), model)
    plots = report.Report(found.best, check=found).figures()["check"].axes
    for r, partner in enumerate(found.partners):
        best, own = (line.get_ydata() for line in plots[3 * r + 1].lines[:2])
        assert best == pytest.approx(found.best.factors[1][:, partner])
        assert np.abs(own) == pytest.approx(np.abs(cp.as_terms(model).factors[1][:, r]))
    with pytest.raises(InputError, match="check is of another fit"):
        report.Report(cp.fit(X, 2, starts=4), check=found)


def test_tensorlys_fit_of_the_tv_ratings_is_heading_for_a_limit(shared_data):
    x = data.preprocess(np.load(shared_data / "tv.npy"), center=[0, 1]).tensor.values
    found = check(x, parafac(x, 3))
    assert found.continued.verdict == "no_optimum" and found.cautions.count(("diverges",)) == 2


def test_stardoms_tutorial_model_had_not_converged(shared_data):
    measured = data.read(shared_data / "portsurvey.npz")
    x = data.preprocess(measured, rayleigh=15, raman=(15, 15), zero_below=True, scale=0).tensor
    found = follow(x, data.read_model(shared_data / "stardom-models.rda", "pf3:6")).check
    assert found.error == pytest.approx(0.019222, abs=1e-6) and found.converged is False
    assert found.continued.error == pytest.approx(0.01575010, abs=1e-8)
    in_order = np.array(found.moves)[np.argsort(found.successors)]
    assert in_order == pytest.approx([0.84, 0.87, 0.98, 0.96, 0.88, 0.93], abs=0.005)
