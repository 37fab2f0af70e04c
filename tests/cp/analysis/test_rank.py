"""Choosing a rank: the evidence, and the rule that weighs it."""

import json
from dataclasses import asdict, replace
from functools import reduce

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from jaxfit import InputError, cp
from jaxfit._labelled._tensor import Mode, Tensor, as_tensor
from jaxfit.cp._analysis._choose_rank import _split_mode, _unlike_spectra
from jaxfit.cp._analysis._fitted import fitted
from jaxfit.cp._analysis._suggest import RankRow, suggest
from jaxfit.cp._analysis._validation import draw_parts
from jaxfit.cp._families.dense._study import DenseStudy

SOUND = RankRow(1, "optimum", 0.1, 99.0, 100.0, 32, 32, 0.99, 0.1, 0)


@pytest.fixture(scope="module")
def choice(noisy):
    return cp.choose_rank(noisy, [3, 2], splits=4)


def test_the_true_rank_is_suggested(choice, result):
    assert choice.suggested == 2
    assert list(choice.results) == [2, 3]
    assert choice.results[2].error == choice.rows[0].error == pytest.approx(result.error)
    two, three = choice.rows
    assert result.error < two.held_out < 2 * result.error
    assert two.split_half > 0.99 > 0.8 > three.split_half
    assert "two halves of sample" in str(choice)
    assert json.loads(json.dumps(asdict(choice), allow_nan=False))["rows"][1]["rank"] == 3


def test_a_rank_fitted_with_spare_terms_is_the_plain_fit(choice, result, degenerate):
    assert choice.results[2].rank == 2
    assert choice.results[2].factors[1] == pytest.approx(result.factors[1], abs=1e-8)
    x, plain = degenerate
    spared = cp.choose_rank(x, [2, 3], split=0, splits=1).results[2]
    assert (spared.verdict, spared.limit.terms) == ("no_optimum", (0, 1))
    assert spared.limit.error_at(3) == pytest.approx(plain.limit.error_at(3))


def test_units_do_not_matter(noisy, choice):
    scaled = cp.choose_rank(noisy.values * 1e200, [2], split=0, splits=4)
    one, other = asdict(scaled.rows[0]), asdict(choice.rows[0])
    assert one.pop("splits") == pytest.approx(other.pop("splits"))
    for name in ("cautions", "unreplicated"):
        assert one.pop(name) == other.pop(name)
    assert one.pop("replication") == pytest.approx(other.pop("replication"))
    assert one == pytest.approx(other)
    assert "Rank 3 was not tried, and may be better." in scaled.reasons


def test_parts_hide_observed_entries_and_halve_observed_slices(gappy):
    parts = draw_parts(DenseStudy.of(gappy), 0, np.random.default_rng(0), 99)
    observed, (rest,) = ~np.isnan(gappy.values), parts.held_out.studies
    assert not (rest.observed & ~observed).any()
    assert (observed & ~rest.observed).sum() == round(observed.sum() / 5)
    for pair in parts.halves:
        halves = [parts.study.drawn(0, draw).study for draw in pair]
        assert [half.observed_levels()[0].sum() for half in halves] == [3, 2]
        assert not (halves[0].observed & halves[1].observed).any()
    assert len({one.tobytes() for one, _ in parts.halves}) == len(parts.halves) == 10


def test_the_split_half_figure_is_the_median_of_the_splits(choice):
    two, three = choice.rows
    assert len(three.splits) == 4
    assert min(three.splits) < three.split_half == np.median(three.splits) < max(three.splits)
    assert f"({min(three.splits):.2f} to {max(three.splits):.2f})" in str(choice)
    assert len(choice.halves[2]) == 8
    for half in choice.halves[2]:
        assert half.factors[1] == pytest.approx(choice.results[2].factors[1], abs=0.2)
    assert "in 1 of 3 splits" in " ".join(
        suggest([replace(two, splits=(0.5, 1, 1))], {2: np.ones(3)})[1]
    )


def test_the_samples_are_halved_and_not_a_longer_mode_of_categories():
    assert _split_mode(DenseStudy.of(np.ones((8, 28, 3))), 6, None, None) == 0


def test_samples_are_halved_before_a_longer_spectrum_if_there_are_enough(noisy):
    study = DenseStudy.of(
        Tensor(noisy.values[:4], (replace(noisy.modes[0], labels=None), *noisy.modes[1:]))
    )
    assert [_split_mode(study, highest, None, None) for highest in (2, 3)] == [0, 1]


@given(
    shape=st.sampled_from([(5, 4, 3), (6, 5, 2), (4, 3, 3, 2)]),
    rank=st.integers(1, 3),
    missing=st.sampled_from([0, 0.2]),
    seed=st.integers(0, 99),
)
def test_core_consistency_agrees_with_a_dense_solution(result, shape, rank, missing, seed):
    rng = np.random.default_rng(seed)
    factors = [f / np.linalg.norm(f, axis=0) for f in (rng.normal(size=(n, rank)) for n in shape)]
    weights = rng.uniform(1, 3, rank)
    design = reduce(np.kron, [factor * weights ** (1 / len(shape)) for factor in factors])
    identity = np.zeros((rank,) * len(shape))
    np.fill_diagonal(identity, 1)
    noise, seen = 0.05 * rng.normal(size=len(design)), rng.random(len(design)) >= missing
    x = np.where(seen, design @ identity.ravel() + noise, np.nan).reshape(shape)
    norm = np.sqrt(np.nansum(x**2))
    model = replace(result, weights=weights, factors=tuple(factors), sizes=weights / norm)
    model = replace(model, error=np.linalg.norm(noise[seen]) / norm, modes=as_tensor(x).modes)
    assume(np.linalg.matrix_rank(design[seen]) == np.linalg.matrix_rank(design))
    change = np.linalg.lstsq(design[seen], noise[seen])[0]
    expected = 100 * (1 - np.sum(change**2) / rank)
    fit = fitted(x, model)
    assert fit.study.core_consistency(fit.data, model) == pytest.approx(expected, rel=1e-5)


def weigh(*held_out, halves_are_samples=False, **second):
    """The suggestion for ranks 1, 2 and so on, with changes to the row of rank 2."""
    rows = [replace(SOUND, rank=r, held_out=error) for r, error in enumerate(held_out, start=1)]
    rows[1] = replace(rows[1], **second)
    rng = np.random.default_rng(0)
    draws = {row.rank: rng.normal(size=200) ** 2 for row in rows}
    misses = {row.rank: row.held_out**2 * draws[row.rank] / draws[row.rank].sum() for row in rows}
    return suggest(rows, misses, halves_are_samples=halves_are_samples)


def test_a_higher_rank_must_predict_better_beyond_chance():
    assert weigh(0.9, 0.5, 0.49)[0] == 2
    assert weigh(0.9, 0.5, 0.4)[0] == 3


def test_a_faint_term_counts_only_if_it_is_most_of_what_was_left():
    rank, reasons = weigh(0.5, 0.01, 0.008)
    assert rank == 2
    assert "gains only 0.004%" in reasons[2]
    assert weigh(0.5, 0.01, 0.005)[0] == 3


def test_a_faint_term_counts_if_it_replicates_in_independent_samples():
    assert weigh(0.5, 0.01, 0.008, halves_are_samples=True)[0] == 3


def test_core_consistency_has_no_veto():
    assert weigh(0.5, 0.1, core_consistency=-500.0)[0] == 2


def test_with_no_sound_rank_an_optimum_is_shown_with_its_usable_terms():
    limit = replace(SOUND, rank=4, verdict="no_optimum", cautions=(("diverges",), (), (), ()))
    shaky = replace(SOUND, rank=5, cautions=((),) * 5, unreplicated=(1, 2, 4))
    suggested, reasons = suggest([limit, shaky], {})
    assert cp.RankChoice((limit, shaky), suggested, reasons, "", {}).best_supported == 5
    assert "its terms 0 and 3 are readable and replicate. Try ranks 1, 2 and 3" in reasons[0]
    assert "--ridge auto" in suggest([limit], {})[1][0]
    assert "--ridge auto" not in suggest([limit], {}, chose_ridge=True)[1][0]


def test_the_term_that_does_not_replicate_is_named(noisy):
    (row,) = cp.choose_rank(noisy, [3], split=0, splits=4).rows
    (spare,) = row.unreplicated
    assert row.replication[spare] < 0.8
    assert len(row.usable) == 2


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        ({"verdict": "no_optimum"}, "no optimum"),
        ({"cautions": ((), ("dead",))}, "term 1 is dead"),
        ({"cautions": (("cancels",), ("cancels",))}, "terms 0 and 1 cancel"),
        ({"unreplicated": (1,)}, "the halves disagree on term 1"),
    ],
)
def test_each_fault_rules_a_rank_out(fault, words):
    rank, reasons = weigh(0.5, 0.1, **fault)
    assert rank == 1
    assert words in reasons[1]
    assert suggest([replace(SOUND, **fault)], {})[0] is None


@pytest.mark.parametrize(
    ("ranks", "options", "words"),
    [
        (3, {}, "range"),
        ([], {}, "range"),
        ([0, 1], {}, "whole number"),
        ([2], {"init": [1]}, "init belongs"),
        ([2], {"splits": 0}, "splits must be"),
        ([2], {"split": "nowhere"}, "no mode"),
        ([2, 5], {"orthogonal": "day"}, "too few"),
    ],
)
def test_bad_arguments_are_refused(noisy, ranks, options, words):
    with pytest.raises(InputError, match=words):
        cp.choose_rank(noisy, ranks, **options)


def test_data_that_cannot_be_tested_are_refused(signal):
    with pytest.raises(InputError, match="all zeros"):
        cp.choose_rank(0 * signal, [1])
    with pytest.raises(InputError, match="no halves"):
        cp.choose_rank(signal[:1], [1], split=0)


def test_a_fluorescence_term_replicates_only_if_each_spectrum_reaches_the_fields_bar(choice):
    def half(angle):
        turned = np.array([[1, np.cos(angle)], [0, np.sin(angle)]])
        return cp.Terms(np.ones(2), (np.eye(2), turned, np.eye(2)))

    def unlike(names, congruence):
        modes = (Mode("sample"), *(Mode(name, (300.0, 400.0)) for name in names))
        halves = [half(0), half(np.arccos(congruence))] * 3
        return _unlike_spectra(replace(choice.results[2], modes=modes), halves, 0)

    assert unlike(("emission", "excitation"), 0.94) == [1]
    assert unlike(("emission", "excitation"), 0.96) == unlike(("time", "mass"), 0.94) == []
