"""Fitting PARAFAC2, and its verdict."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from checks.reference.parafac2 import procrustes
from experiments.speed._parafac2 import etch_wafers
from jaxfit import InputError, cp, data
from jaxfit.cp._analysis._fitted import balanced_model
from jaxfit.cp._divergence._judge import polish
from jaxfit.cp._families.parafac2 import _hessian
from jaxfit.cp._families.parafac2._gauge import standard_form
from jaxfit.cp._families.parafac2._hessian import smooth_slices
from jaxfit.cp._families.parafac2._study import Parafac2Study


def error_of(slices, result):
    pairs = zip(slices, result.reconstruct(), strict=True)
    left = sum(np.nansum((x - model) ** 2) for x, model in pairs)
    return np.sqrt(left / sum(np.nansum(x**2) for x in slices))


def least_cosine(found, truth):
    return np.abs(found.T @ truth / np.linalg.norm(truth, axis=0)).max(axis=0).min()


def test_planted_terms_are_found_with_their_signs_by_the_rule(planted):
    slices, scores, loadings = planted()
    result = cp.parafac2([x * (-1) ** k for k, x in enumerate(slices)], 2)
    assert (result.verdict, result.shape) == ("optimum", (7, 12, 6))
    assert result.agreeing >= 5  # Each start ends in a rotation of F of its own.
    assert result.error < 1e-12
    assert least_cosine(result.factors[0], scores) == pytest.approx(1)
    assert least_cosine(result.factors[2], loadings) == pytest.approx(1)
    assert (result.factors[0] > 0).all() and (result.factors[2] > 0).all()
    for profile in result.profiles:
        assert (profile.T @ profile)[0, 1] == pytest.approx(0.5 / np.hypot(0.5, 0.8))


def test_scores_of_mixed_signs_are_found(planted):
    signs = np.array([[1, 1, 1, 1, 1, 1, 1], [1, -1, 1, -1, -1, 1, 1]]).T
    assert cp.parafac2(planted(signs=signs)[0], 2).error < 1e-12


@pytest.mark.parametrize(("side", "noise"), [(1e-4, 0), (1e-2, 0), (0.1, 0.003)])
def test_twins_either_side_of_the_boundary(near_boundary, side, noise):
    inside, outside = (cp.parafac2(near_boundary(s, noise), 2) for s in (side, -side))
    assert (inside.verdict, outside.verdict) == ("optimum", "no_optimum")
    assert inside.error < outside.limit.distance < outside.error
    assert error_of(near_boundary(-side, noise), outside) == pytest.approx(outside.error)


def test_the_law_predicts_a_bounded_fit_and_the_block_is_the_limit(near_boundary):
    slices = near_boundary(-0.1, 0.003)
    result = cp.parafac2(slices, 2)
    limit, bounded = result.limit, cp.parafac2(slices, 2, bound=20.0, init=result)
    assert bounded.verdict == "optimum"
    assert bounded.error - limit.distance == pytest.approx(limit.constant / 400, rel=0.02)
    (block,) = limit.blocks
    inner = np.einsum("abc,ka,ib,jc->kij", block.core, *block.bases)
    pairs = zip(slices, result.projections, inner, strict=True)
    left = sum(np.sum((x - p @ m) ** 2) for x, p, m in pairs) / sum(np.sum(x**2) for x in slices)
    assert np.sqrt(left) == pytest.approx(limit.distance, rel=0.2)  # The returned model's Pₖ.
    least = sum(
        np.sum((x - procrustes(x, m)[0] @ m) ** 2) for x, m in zip(slices, inner, strict=True)
    )
    assert least / sum(np.sum(x**2) for x in slices) == pytest.approx(limit.distance**2)


def test_a_minimum_at_a_kink_is_undecided_and_its_twin_is_an_optimum(planted):
    slices = planted(0.001)[0]
    held = cp.parafac2(slices, 2, ridge=0.1)  # It kills a term, and each Xₖ Mₖᵀ loses rank.
    assert cp.parafac2(slices, 2, ridge=1e-3).verdict == "optimum"
    assert (held.verdict, held.sizes[1]) == ("undecided", 0)
    assert "smooth" in held.reason


def test_no_proof_is_accepted_where_the_objective_is_not_smooth(planted, monkeypatch):
    slices = planted(0.01)[0]
    result = cp.parafac2(slices, 2)
    problem = Parafac2Study.of(slices).load(result.options).problem(result.options)
    model = balanced_model(result)
    assert polish(problem, model).verdict == "optimum"
    # With free signs, a score of zero is a ridge between two minima.
    absent = balanced_model(result)
    absent.factors[0][2, 1] = 0
    assert np.flatnonzero(~smooth_slices(problem, absent)).tolist() == [2]
    monkeypatch.setattr(_hessian, "is_smooth", lambda *_: np.array([False]))
    assert polish(problem, model).verdict == "undecided"


def test_no_theorem_about_cp_makes_the_verdict_global(planted):
    slices = planted(1e-4)[0]
    scopes = [cp.parafac2(slices, 2, **asked).scope for asked in ({}, {"ridge": 1e-4})]
    assert scopes == ["local", "global"]


def test_a_blank_slice_and_one_of_rank_one_are_no_kinks(planted):
    slices = planted(0.01)[0]
    slices[1], slices[2] = 0 * slices[1], np.outer(np.ones(6), slices[2][0])
    result = cp.parafac2(slices, 2)
    assert result.verdict == "optimum"
    assert error_of(slices, result) == pytest.approx(result.error)
    assert all(np.allclose(p.T @ p, np.eye(2)) for p in result.projections)


def test_gaps_a_ridge_a_bound_and_signs_combine(planted):
    slices, _, loadings = planted(0.01)
    whole = [x.copy() for x in slices]
    slices[1][0, 0] = slices[3][2, 1:3] = slices[5][:, 4] = slices[6][2] = np.nan
    asked = {"ridge": 1e-4, "bound": 0.5, "nonnegative": ["slices", "columns"], "starts": 2}
    result = cp.parafac2(slices, 2, **asked)
    assert (result.verdict, result.sizes.max()) == ("optimum", pytest.approx(0.5))
    assert error_of(slices, result) == pytest.approx(result.error)
    assert min(result.factors[0].min(), result.factors[2].min()) >= 0
    assert not result.projections[6][2].any()
    free = cp.parafac2(slices, 2, starts=2)
    assert least_cosine(free.factors[2], loadings) > 0.99
    assert np.allclose(free.reconstruct()[5], whole[5], atol=0.1)


def test_a_projection_that_the_gaps_leave_open_is_not_smooth_and_its_twin_is():
    loadings = np.array([[1.0, 0], [0, 1], [1, 0], [1, 0]])
    x = np.linalg.qr(np.random.default_rng(0).standard_normal((5, 2))).Q @ loadings.T
    for column, smooth in ((0, True), (1, False)):  # Only column 1 shows the second term.
        gappy = x.copy()
        gappy[:2, column] = np.nan
        options = cp.parafac2([x], 1).options
        loaded = Parafac2Study.of([gappy]).load(replace(options, rank=2))
        model = cp.Model([np.ones((1, 2)) / loaded.norm, np.eye(2), loadings])
        assert smooth_slices(loaded.problem(options), model)[0] == smooth


def test_a_column_that_is_missing_everywhere_is_left_out(planted):
    slices = planted(0.01)[0]
    wider = cp.parafac2([np.insert(x, 2, np.nan, axis=1) for x in slices], 2)
    assert (wider.verdict, wider.missing_levels[2]) == ("optimum", (2,))
    assert np.allclose(np.delete(wider.factors[2], 2, axis=0), cp.parafac2(slices, 2).factors[2])


def test_tall_slices_and_wide_ones_are_compressed_exactly(planted):
    slices, rng = [x[:2] for x in planted(0.01)[0][:4]], np.random.default_rng(0)
    plain = cp.parafac2(slices, 2)
    tall = [np.linalg.qr(rng.standard_normal((500, len(x)))).Q @ x for x in slices]
    turn = np.linalg.qr(rng.standard_normal((90, 6))).Q
    wide = [x @ turn.T for x in slices]
    for given_slices in (tall, wide):
        result = cp.parafac2(given_slices, 2)
        assert Parafac2Study.of(given_slices).load(plain.options).observations.x.shape == (8, 8, 8)
        assert (result.verdict, result.error) == (plain.verdict, pytest.approx(plain.error))
        assert error_of(given_slices, result) == pytest.approx(plain.error)


@settings(max_examples=4)
@given(st.integers(0, 1000), st.sampled_from([1e-150, 1.0, 1e150]))
def test_units_and_the_order_of_slices_and_rows_change_nothing(planted, seed, unit):
    slices, rng = planted(0.01, seed=seed)[0], np.random.default_rng(seed)
    order = rng.permutation(7)
    one = cp.parafac2(slices, 2, starts=1)
    other = cp.parafac2([unit * rng.permutation(slices[k]) for k in order], 2, starts=1)
    assert other.verdict == one.verdict
    assert np.allclose(other.weights / unit, one.weights)
    assert np.allclose(
        np.vstack(other.factors), np.vstack([one.factors[0][order], *one.factors[1:]]), atol=1e-6
    )


@given(st.integers(0, 1000))
def test_the_standard_form_is_the_same_for_equal_models(seed):
    rng = np.random.default_rng(seed)
    scores, f, loadings = (rng.standard_normal((n, 3)) for n in (6, 3, 5))
    slices, terms = rng.choice([-1, 1], (6, 1)), rng.choice([-1, 1], 3)
    turn = np.linalg.qr(rng.standard_normal((3, 3))).Q
    same = cp.Model([scores * slices, turn @ f * terms, loadings * terms])
    one, other = (
        np.vstack(standard_form(m).factors) for m in (cp.Model([scores, f, loadings]), same)
    )
    assert np.allclose(one, other)


def test_the_rank_may_exceed_the_number_of_slices_and_time_may_run_out(planted):
    result = cp.parafac2(planted(0.01)[0][:2], 3, time_limit=1e-9)
    assert (result.verdict, result.rank) == ("undecided", 3)
    assert error_of(planted(0.01)[0][:2], result) == pytest.approx(result.error)


def test_zeros_and_spare_terms(planted):
    assert not np.any(cp.parafac2([np.zeros((3, 4))] * 3, 2).reconstruct())
    spare = cp.parafac2(planted()[0], 3)
    assert (spare.verdict, spare.sizes[2]) == ("optimum", 0)
    assert error_of(planted()[0], spare) < 1e-12


def test_frames_are_lined_up_by_their_columns_and_keep_their_labels(planted):
    slices = planted(0.01)[0]
    frames = {f"run {k}": pd.DataFrame(x, columns=list("abcdef")) for k, x in enumerate(slices)}
    frames["run 3"] = frames["run 3"][list("fedcba")]
    result = cp.parafac2(frames, 2)
    assert result.error == pytest.approx(cp.parafac2(slices, 2).error)
    assert (result.modes[0].labels[3], result.modes[2].labels) == ("run 3", tuple("abcdef"))
    frames["run 5"] = frames["run 5"].rename(columns={"c": "C"})
    with pytest.raises(InputError, match="slice 'run 5'.*lacks 'c'"):
        cp.parafac2(frames, 2)


def test_a_tensor_with_missing_rows_holds_ragged_slices(planted):
    slices = planted(0.01)[0]
    x = np.array([np.pad(x, ((0, 12 - len(x)), (0, 0)), constant_values=np.nan) for x in slices])
    assert np.allclose(cp.parafac2(data.read(x), 2).weights, cp.parafac2(slices, 2).weights)


GOOD = np.ones((4, 3))


@pytest.mark.parametrize(
    ("slices", "asked", "words"),
    [
        ([GOOD, GOOD[:1]], {}, "slice 1 has 1"),
        ([GOOD, np.full((4, 3), np.nan)], {}, "slice 1 has 0"),
        ([GOOD[:, :2], GOOD, GOOD], {}, "slice 0 has 2 where slice 1 has 3"),
        ([GOOD, [[1, np.nan, np.nan], [1, 2, 3]]], {}, "Row 0 of slice 1"),
        ([GOOD, GOOD[0]], {}, "slice 1 has shape"),
        ([GOOD, [[1, 2, 3], [1]]], {}, "slice 1 differ"),
        ([GOOD, GOOD * np.inf], {}, "slice 1 is infinite"),
        ([GOOD, GOOD.astype(str)], {}, "slice 1.*text"),
        ([], {}, "list of matrices"),
        ("folder", {}, "data.read"),
        (GOOD, {}, "three modes"),
        ([GOOD] * 2, {"nonnegative": True}, "cannot keep the profiles"),
        ([GOOD] * 2, {"nonnegative": "rows"}, "cannot keep the profiles"),
        ([GOOD] * 2, {"init": [GOOD] * 3}, "init must be"),
    ],
)
def test_bad_input_is_refused_with_its_cause(slices, asked, words):
    with pytest.raises(InputError, match=words):
        cp.parafac2(slices, 2, **asked)


def test_what_is_for_cp_alone_refuses_it(planted):
    result, x = cp.parafac2(planted()[0], 2), np.ones((7, 12, 6))
    for call in [cp.as_terms, cp.to_pyttb, cp.to_xarray, lambda r: cp.fit(x, 2, init=r)]:
        with pytest.raises(InputError, match="PARAFAC2"):
            call(result)


@pytest.mark.parametrize(("rank", "squares"), [(2, 0.67060671), (3, 0.59747745)])
def test_the_etch_data_have_a_limit_unless_scores_differ_in_sign(shared_data, rank, squares):
    slices = etch_wafers(shared_data)
    result = cp.parafac2(slices, rank, nonnegative="slices")
    assert (result.verdict, result.limit.terms) == ("no_optimum", (0, 1))
    assert result.limit.distance**2 == pytest.approx(squares, abs=1e-8)
    assert result.factors[0].min() > 0  # The constraint only keeps the search on this side.
    if rank == 2:
        assert result.limit.constant == pytest.approx(1.04e-6, rel=0.01)
    else:
        assert result.sizes[2] == pytest.approx(0.47, abs=0.005)
    free = cp.parafac2(slices, rank)
    assert (free.verdict, free.scope, len(free.notices)) == ("optimum", "local", 1)
    assert error_of(slices, free) ** 2 < squares - 1e-5
    assert free.factors[0].min() < 0
