"""Verdicts on tensors whose answer is known by construction or in closed form."""

import numpy as np
import pytest

from checks.reference.limit import plant
from jaxfit import cp
from jaxfit._labelled._tensor import as_tensor
from jaxfit.cp._divergence import _roots
from jaxfit.cp._divergence._finding import Finding
from jaxfit.cp._divergence._rotations import examine_rotations
from jaxfit.cp._families.dense._data import prepare
from jaxfit.cp._search._options import Options
from jaxfit.cp._solvers._driver import Status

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


def test_five_terms_can_diverge_together():
    x, distance, _ = plant((6, 6, 6), (5,), 1e-3)
    limit = cp.fit(x, 5, starts=4).limit
    assert (limit.terms, limit.exponent) == ((0, 1, 2, 3, 4), 0.5)
    assert limit.distance == pytest.approx(distance, rel=1e-6)
    assert limit.blocks[0].core.shape == (5, 5, 5)
    assert cp.fit(plant((6, 6, 6), (5,), -1e-3).x, 5, starts=4).error < distance / 10


def test_the_tightest_roots_are_found_as_in_their_closed_forms():
    np.testing.assert_allclose(_roots._least(4, lambda r: r @ r), _roots.tightest_roots(4), 1e-6)
    assert _roots._least(4, np.ptp)[-1] == pytest.approx(_roots.half_range(4))
    for k in range(2, _roots.MOST_TERMS + 1):
        assert np.abs(_roots.slopes(_roots.tightest_roots(k))).min() == pytest.approx(1)


def test_terms_that_share_a_fixed_column_can_diverge():
    column = np.array([1.0, 2, -1])
    fixed = {3: np.outer(column, [1, -2, 1])}
    x, distance, constant = plant((4, 3, 5), (2, 1), 0.01)
    outside = cp.fit(x[..., None] * column, 3, fixed=fixed, starts=8)
    assert (outside.limit.distance, outside.limit.constant) == pytest.approx((distance, constant))
    np.testing.assert_array_equal(outside.factors[3], fixed[3])
    left = np.linalg.norm(x[..., None] * column - outside.reconstruct())
    assert left == pytest.approx(outside.error * np.linalg.norm(x) * np.linalg.norm(column))
    inside = plant((4, 3, 5), (2, 1), -0.01).x[..., None] * column
    assert cp.fit(inside, 3, fixed=fixed, starts=8).verdict == "optimum"
    fixed[3][0] += [0.01, 0, -0.01]  # Columns that differ at all keep the terms finite.
    assert cp.fit(x[..., None] * column, 3, fixed=fixed, starts=8).verdict == "optimum"


MATRIX = np.random.default_rng(0).standard_normal(SHAPE[:2])


def is_not_unique(result):
    return result.verdict == "optimum" and any("unique" in notice for notice in result.notices)


@pytest.mark.parametrize("fibre", [[1], [1, 0, 0, 0], [1, -2, 3]])
def test_a_matrix_is_free_to_rotate_and_has_the_error_of_its_svd(fibre):
    result = cp.fit(MATRIX[..., None] * np.array(fibre), 2, starts=4)
    assert is_not_unique(result)
    assert (result.scope, result.limit) == ("global", None)
    singular = np.linalg.svdvals(MATRIX)
    assert result.error == pytest.approx(np.linalg.norm(singular[2:]) / np.linalg.norm(singular))


def test_other_exact_symmetries_are_an_optimum_that_is_not_unique():
    rng = np.random.default_rng(0)
    masked = np.where(np.eye(6, 5, 2), np.nan, MATRIX)[..., None]
    thin = np.einsum("ir,jr,kr", *(rng.standard_normal((n, 3)) for n in SHAPE))
    thin += 0.01 * rng.standard_normal(SHAPE)
    thin[0].flat[2:] = np.nan
    for x, rank in ((masked, 2), (thin, 3), (rng.standard_normal((2, 3, 8)), 4)):
        assert is_not_unique(cp.fit(x, rank, starts=4))


def test_nearly_a_matrix_is_not_taken_for_one():
    """The W tensor has no optimum however faint its second slice."""
    result = cp.fit(w_tensor(-1e-3) * np.array([1, 1e-3]), 2)
    assert result.verdict == "no_optimum"


def test_a_flat_saddle_is_not_taken_for_a_symmetry():
    """Two copies of the best single term are stationary, and flat only because they coincide."""
    x = np.zeros((2, 2, 2))
    x[0, 0, 0], x[1, 1, 1] = 2, 1
    problem = prepare(as_tensor(x)).problem(Options(2, 1))
    copies = cp.Model([np.array([[1.0, 1], [0, 0]]) * 5 ** (-1 / 6)] * 3)
    saddle = Finding(copies, float(problem.value(copies)), Status.FLAT)
    assert saddle.value == pytest.approx(0.2)
    assert examine_rotations(problem, saddle).verdict == "undecided"


@pytest.mark.parametrize("seed", [0, 1, 4])  # The last has no optimum.
def test_terms_that_fit_white_noise_get_a_notice_and_weak_real_ones_do_not(seed):
    rng = np.random.default_rng(seed)
    x = np.einsum("i,j,k", *(rng.standard_normal(n) for n in (8, 7, 6)))
    noise = rng.standard_normal(x.shape)
    x = x / np.linalg.norm(x) + 0.01 * noise / np.linalg.norm(noise)
    result = cp.fit(x, 3)
    spare = sorted({0, 1, 2} - {int(np.argmin(abs(result.sizes - 1)))})
    assert f"Noise alone could explain terms {spare[0]} and {spare[1]}:" in str(result)
    x[0, 0, 0] += 0.02
    x[1, 1, 1] += 0.02
    assert "Noise alone" not in str(cp.fit(x, 3))
