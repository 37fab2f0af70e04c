"""Verdicts on tensors whose answer is known by construction or in closed form."""

import numpy as np
import pytest

from checks.reference.limit import plant
from jaxfit import cp

SHAPE = (6, 5, 4)


def w_tensor(corner=0.0):
    x = np.zeros((2, 2, 2))
    x[0, 0, 1] = x[0, 1, 0] = x[1, 0, 0] = 1
    x[1, 1, 1] = corner
    return x


def test_two_hundred_small_tensors_match_the_hyperdeterminant():
    for x in np.random.default_rng(1).standard_normal((200, 2, 2, 2)):
        result = cp.fit(x, 2)
        if cp.hyperdeterminant(x) > 0:
            assert result.verdict == "optimum"
            assert result.error < 1e-12
        else:
            assert result.verdict == "no_optimum"
            assert result.limit.distance == pytest.approx(cp.closed_form(x).distance, abs=1e-8)


def test_fifty_three_by_three_pencils_get_no_wrong_verdict():
    decided = []
    for x in np.random.default_rng(2).standard_normal((50, 3, 3, 2)):
        result, exact = cp.fit(x, 3), cp.closed_form(x)
        if result.verdict == "undecided":
            continue
        decided.append(exact.groups)
        assert result.verdict == ("no_optimum" if exact.groups else "optimum")
        if exact.groups:
            assert result.limit.distance == pytest.approx(exact.distance, abs=1e-8)
            assert (len(result.limit.terms),) == exact.groups
            assert result.limit.exponent == {(2,): 2, (3,): 1}[exact.groups]
    assert len(decided) >= 48
    assert {(), (2,), (3,)} == set(decided)


@pytest.mark.parametrize(
    ("shape", "counts", "missing"),
    [
        (SHAPE, (2,), 0.0),
        (SHAPE, (2, 1), 0.0),
        (SHAPE, (3,), 0.0),
        (SHAPE, (2, 2), 0.0),
        (SHAPE, (2,), 0.3),
        ((4, 3, 5, 3), (2,), 0.3),
    ],
)
@pytest.mark.parametrize("offset", [1e-2, 1e-4])
def test_either_side_of_the_boundary_gets_opposite_verdicts(shape, counts, missing, offset):
    x, distance, constant = plant(shape, counts, offset, missing)
    outside = cp.fit(x, sum(counts))
    assert outside.verdict == "no_optimum"
    assert outside.limit.distance == pytest.approx(distance, rel=1e-8)
    assert outside.limit.constant == pytest.approx(constant, rel=1e-5)
    assert len(outside.limit.terms) == sum(k for k in counts if k > 1)
    inside = cp.fit(plant(shape, counts, -offset, missing).x, sum(counts))
    assert inside.verdict == "optimum"
    assert inside.error < distance


def test_a_large_tensor_gets_the_verdict_of_the_small_one_inside_it():
    rng = np.random.default_rng(0)
    bases = [np.linalg.qr(rng.standard_normal(size)).Q for size in ((110, 6), (120, 5), (90, 4))]
    outside, inside = (
        cp.fit(np.einsum("abc,ia,jb,kc->ijk", x, *bases, optimize=True), 3, starts=8)
        for x in (plant(SHAPE, (2, 1), offset).x for offset in (1e-4, -1e-4))
    )
    assert (outside.verdict, inside.verdict) == ("no_optimum", "optimum")
    _, distance, constant = plant(SHAPE, (2, 1), 1e-4)
    assert (outside.limit.distance, outside.limit.constant) == pytest.approx((distance, constant))


@pytest.mark.parametrize("corner", [1e-2, 1e-5, 1e-8])
def test_a_finite_optimum_is_found_however_large_its_terms(corner):
    assert cp.fit(w_tensor(corner), 2).verdict == "optimum"
    assert cp.fit(w_tensor(-corner), 2).verdict == "no_optimum"


def test_a_tensor_on_the_boundary_has_no_optimum_at_distance_zero():
    limit = cp.fit(w_tensor(), 2).limit
    assert (limit.distance, limit.exponent, limit.terms) == (0, 2, (0, 1))
    assert limit.constant == pytest.approx(1 / (12 * np.sqrt(3)), rel=1e-6)


def test_a_whole_family_of_nearest_limits_is_still_no_optimum():
    limit = cp.fit(np.dstack([np.eye(2), [[0, -1], [1, 0]]]), 2).limit
    assert (limit.distance, limit.constant) == pytest.approx((0.5, 0.03125))


@pytest.mark.parametrize("counts", [(2, 1), (3,)])
def test_bounded_fits_follow_the_law(counts):
    x = plant(SHAPE, counts, offset=0.05).x
    result = cp.fit(x, 3)
    assert result.sizes.max() == pytest.approx(3)
    assert result.error == pytest.approx(cp.fit(x, 3, bound=3).error, abs=1e-9)
    assert "no larger than 3" in str(result)
    far = cp.fit(x, 3, bound=60, init=result)
    excess = result.limit.error_at(60) - result.limit.distance
    assert far.error - result.limit.distance == pytest.approx(excess, rel=0.05)


def test_the_diverging_terms_are_the_ones_named():
    result = cp.fit(plant(SHAPE, (2, 1), offset=0.01).x, 3)
    assert result.limit.terms == (0, 1)
    assert np.prod([f[:, 0] @ f[:, 1] for f in result.factors]) < -0.9


def test_loadings_that_the_data_do_not_determine_are_undecided():
    x = np.zeros(SHAPE)
    x[:, :, 0] = np.random.default_rng(0).standard_normal(SHAPE[:2])  # A matrix, free to rotate.
    result = cp.fit(x, 2)
    assert result.verdict == "undecided"
    assert "do not determine" in result.reason
    assert result.limit is None


def test_a_term_that_escapes_through_missing_entries_is_not_called_an_optimum():
    x = np.full((2, 2, 2), np.nan)
    x[0, 0, :], x[0, 1, :], x[1, 0, :] = 0, 1, 1
    result = cp.fit(x, 1)
    assert result.verdict == "undecided"
    assert "missing" in result.reason
