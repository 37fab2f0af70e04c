import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import linalg, optimize

from jaxfit import InputError, cp
from jaxfit.cp._exact._pencil import nearest_triangular

QUARTER_TURN = np.array([[0.0, -1.0], [1.0, 0.0]])
ROTATION = np.dstack([np.eye(2), QUARTER_TURN])
seeds = st.integers(0, 2**32 - 1)


def with_complex_pair(seed, n=2):
    rng = np.random.default_rng(seed)
    while True:
        x = rng.standard_normal((n, n, 2))
        if linalg.eigvals(x[..., 0], x[..., 1]).imag.any():
            return x / np.linalg.norm(x)


def least_singular_value(x, angles):
    return linalg.svdvals(np.einsum("ijk,k...->...ij", x, [np.cos(angles), np.sin(angles)]))[
        ..., -1
    ]


def minima_in_angle(x):
    """Every local minimum that a fine grid shows, refined by Brent's method."""
    grid, h = np.linspace(0, np.pi, 500, endpoint=False, retstep=True)
    values = least_singular_value(x, grid)
    dips = grid[(values < np.roll(values, 1)) & (values < np.roll(values, -1))]
    refine = optimize.minimize_scalar
    return [refine(lambda t: least_singular_value(x, t), (t - h, t, t + h)).fun for t in dips]


def test_a_rotation_has_known_values():
    found = cp.closed_form(ROTATION)
    assert (found.distance, found.constant) == pytest.approx((0.5, 1 / 32), abs=1e-15)
    assert cp.hyperdeterminant(ROTATION) == pytest.approx(-0.25)


@given(seeds)
def test_the_hyperdeterminant_is_the_discriminant_of_the_pencil(seed):
    x = np.random.default_rng(seed).standard_normal((2, 2, 2))
    first, second = eigenvalues = linalg.eigvals(x[..., 0], x[..., 1])
    expected = ((first - second) * linalg.det(x[..., 1])) ** 2 / np.sum(x**2) ** 2
    assert cp.hyperdeterminant(x) == pytest.approx(expected.real, abs=1e-12)
    assert (cp.closed_form(x).distance > 0) == eigenvalues.imag.any()


def test_the_distance_is_the_lower_of_two_minima():
    tensors = [with_complex_pair(seed) for seed in range(100)]
    minima = [minima_in_angle(x) for x in tensors]
    assert sum(len(found) == 2 for found in minima) >= 2
    distances = [cp.closed_form(x).distance for x in tensors]
    assert distances == pytest.approx([min(found) for found in minima], abs=1e-14)


@given(seeds, st.permutations([0, 1, 2]), st.sampled_from([1e-300, 1e-7, -3.0, 1e300]))
def test_units_rotations_and_the_order_of_modes_change_nothing(seed, order, unit):
    x = with_complex_pair(seed)
    turns = np.linalg.qr(np.random.default_rng(seed).standard_normal((3, 2, 2))).Q
    y = unit * np.einsum("ijk,ai,bj,ck->abc", x, *turns).transpose(order)
    before, after = cp.closed_form(x), cp.closed_form(y)
    assert after.distance == pytest.approx(before.distance, abs=1e-14)
    assert after.constant == pytest.approx(before.constant, abs=1e-13)
    assert cp.hyperdeterminant(y) == pytest.approx(cp.hyperdeterminant(x), abs=1e-14)


@pytest.mark.parametrize("gap", [1e-12, 1e-6, 0.1])
@pytest.mark.parametrize("a, b, c", [(1, 1, 1), (1, 0.7, 0.4)])
def test_a_tensor_built_beside_the_boundary(gap, a, b, c):
    x = np.zeros((2, 2, 2))
    x[1, 0, 0], x[0, 1, 0], x[0, 0, 1], x[1, 1, 1] = a, b, c, -gap
    found, norm = cp.closed_form(x), np.linalg.norm(x)
    assert found.distance == pytest.approx(gap / norm, abs=1e-15)
    assert found.constant == pytest.approx(a * b * c / (4 * norm**3), rel=1e-12)
    x[1, 1, 1] = gap
    assert cp.closed_form(x) == cp.ClosedForm(0.0)


@given(seeds, st.integers(1, 5), st.integers(0, 5))
def test_a_tensor_of_rank_at_most_n_is_at_distance_zero(seed, n, rank):
    rng = np.random.default_rng(seed)
    x = np.einsum("ir,jr,kr->ijk", *(rng.standard_normal((m, min(rank, n))) for m in (n, n, 2)))
    assert cp.closed_form(x) == cp.ClosedForm(0.0)


@given(seeds)
def test_the_triangular_search_agrees_with_the_formula(seed):
    x = with_complex_pair(seed)
    rotated = nearest_triangular(np.moveaxis(x, -1, 0), np.random.default_rng(0), 16)
    assert np.linalg.norm(rotated[:, 1, 0]) == pytest.approx(cp.closed_form(x).distance, abs=1e-13)


@pytest.mark.parametrize(
    "diagonal, chain, groups",
    [([0, 0, 2], [1, 0], (2,)), ([0, 0, 0], [1, 1], (3,)), ([-1, -1, 1, 1], [1, 0, 1], (2, 2))],
)
def test_jordan_blocks_pushed_off_the_boundary(diagonal, chain, groups):
    """Lowering the entries under a Jordan block's diagonal moves along an outward normal."""
    n, gap = len(diagonal), 0.01
    x = np.dstack([np.eye(n), np.diag(diagonal) + np.diag(chain, 1) - gap * np.diag(chain, -1)])
    lowered = gap * np.linalg.norm(chain) / np.linalg.norm(x)
    found = cp.closed_form(x)
    assert (found.groups, found.constant) == (groups, None)
    assert 0.5 * lowered < found.distance <= lowered + 1e-15


@pytest.mark.parametrize("seed", range(4))
def test_three_by_three_agrees_with_a_general_optimiser(seed):
    x = with_complex_pair(seed, 3)

    def below(angles):
        q, z = (linalg.expm(np.cross(np.eye(3), half[None])) for half in np.split(angles, 2))
        return np.sum(np.tril(np.einsum("ia,ijk,jb->kab", q, x, z), -1) ** 2)

    starts = np.random.default_rng(0).uniform(-2, 2, (6, 6))
    best = min(optimize.minimize(below, start, tol=1e-7).fun for start in starts)
    assert cp.closed_form(x).distance == pytest.approx(np.sqrt(best), abs=1e-8)


@pytest.mark.parametrize("function", [cp.closed_form, cp.hyperdeterminant])
@pytest.mark.parametrize(
    "x, cause",
    [
        (np.ones((2, 3, 3)), "move it last"),
        (np.ones((2, 2, 2, 2)), r"\(2, 2, 2, 2\)"),
        (np.ones((2, 2)), "2 modes"),
        (np.where(ROTATION == -1, np.nan, ROTATION), "missing"),
        (1j * ROTATION, "complex"),
    ],
)
def test_other_data_are_refused(function, x, cause):
    with pytest.raises(InputError, match=cause):
        function(x)


def test_other_arguments_are_refused():
    with pytest.raises(InputError, match="closed_form"):
        cp.hyperdeterminant(np.ones((3, 3, 2)))
    with pytest.raises(InputError, match="starts"):
        cp.closed_form(ROTATION, starts=0)
