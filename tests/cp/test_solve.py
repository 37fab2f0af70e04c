"""The solvers behind `solve`, alone and under transforms."""

import jax
import numpy as np
import optax
import pytest

from jaxfit import InputError, cp
from jaxfit.cp._solvers._newton._conjugate import solve_by_cg

SHAPE = (4, 3, 3)
RNG = np.random.default_rng(0)
X = np.einsum("ir,jr,kr->ijk", *(np.linalg.qr(RNG.standard_normal((n, 2))).Q for n in SHAPE))
X = X + 0.02 * RNG.standard_normal(SHAPE)
START = cp.Model(RNG.standard_normal((n, 2)) / 2 for n in SHAPE)
ROTATION = np.dstack([np.eye(2), [[0.1, -1], [1, 0]]])
PAIR = cp.Model(RNG.standard_normal((2, 2)) for _ in range(3))


@pytest.mark.parametrize(
    "solver",
    [
        cp.ALS(),
        cp.ALS(accelerate=True),
        cp.Newton(),
        cp.Newton(dense_limit=0),
        cp.Optax(optax.adam(optax.cosine_decay_schedule(0.05, 1500))),
        cp.Optax(optax.lbfgs()),
    ],
    ids=["als", "accelerated", "dense", "matrix-free", "adam", "lbfgs"],
)
def test_each_solver_finds_the_minimum_under_jit_and_vmap(solver):
    mask = np.arange(X.size).reshape(SHAPE) % 7 > 0
    x, ridges = np.where(mask, X, np.nan), np.array([0.01, 0.03])

    def run(ridge):
        solution = cp.solve(x, START, solver, mask=mask, ridge=ridge, max_steps=1500)
        value, gradient = jax.value_and_grad(cp.objective)(solution.model, x, None, ridge)
        return solution.value, value, gradient.factors

    reported, value, gradient = jax.jit(jax.vmap(run))(ridges)
    assert np.allclose(reported, value, rtol=1e-12)
    assert value[0] < value[1] < 0.3
    assert max(np.abs(part).max() for part in gradient) < 1e-5


def test_newton_proves_a_minimum_only_where_there_is_one():
    held = cp.solve(ROTATION, PAIR, cp.Newton(), ridge=1e-3)
    assert cp.Status(int(held.status)) == cp.Status.CONVERGED
    diverging = cp.solve(ROTATION, PAIR, cp.Newton())
    assert cp.Status(int(diverging.status)) != cp.Status.CONVERGED
    assert np.max(diverging.model.sizes) > 100


def test_newton_does_not_take_a_saddle_for_a_minimum():
    x = np.zeros((2, 2, 2))
    x[0, 0, 0] = 1
    halves = cp.Model([np.array([[1.0, 1], [0, 0]]) * 0.5 ** (1 / 3)] * 3)
    x[1, 1, 0] = 0.5
    assert int(cp.solve(x, halves, cp.Newton(), max_steps=50).status) != cp.Status.CONVERGED


def test_each_stopping_rule_stops_at_the_first_step_that_meets_it():
    norm = np.linalg.norm(ROTATION)
    target = cp.closed_form(ROTATION).distance + 1e-3
    rules = [
        (cp.SizeStop(6.0), lambda s: np.max(s.model.sizes) >= 6 * norm),
        (cp.ErrorStop(target), lambda s: np.sqrt(s.value) <= target * norm),
    ]
    for rule, met in rules:
        at = cp.solve(ROTATION, PAIR, cp.ALS(), stop=rule, max_steps=10_000)
        before = cp.solve(ROTATION, PAIR, cp.ALS(), stop=rule, max_steps=int(at.steps) - 1)
        assert (int(at.status), int(before.status)) == (cp.Status.STOPPED, cp.Status.OUT_OF_STEPS)
        assert met(at) and not met(before)


def test_settled_stops_sooner_at_a_looser_tolerance():
    loose, tight = (cp.solve(X, START, cp.ALS(), stop=cp.Settled(t)) for t in (1e-3, 1e-12))
    assert 1 < int(loose.steps) < int(tight.steps) < 1000


def test_optax_respects_constraints():
    constraints = cp.Constraints(nonnegative=[0], fixed=[2], bound=0.5)
    solver = cp.Optax(optax.adamw(0.05))
    model = cp.solve(X, START, solver, constraints=constraints, max_steps=50).model
    assert np.min(model.factors[0]) >= 0
    assert np.array_equal(model.factors[2], START.factors[2])
    assert np.max(model.sizes) <= 0.5 + 1e-12


def test_nan_is_missing_and_under_a_transform_needs_a_mask():
    x = X.copy()
    x[0, 0, 0] = np.nan
    assert np.isfinite(cp.solve(x, START, cp.ALS(), max_steps=3).value)
    status = jax.jit(lambda x: cp.solve(x, START, cp.ALS(), max_steps=3).status)(x)
    assert "mask" in cp.Status(int(status)).message


def test_als_runs_in_float32():
    start = jax.tree.map(np.float32, START)
    assert cp.solve(np.float32(X), start, cp.ALS(), max_steps=3).value.dtype == np.float32


@pytest.mark.parametrize(
    ("build", "words"),
    [
        (lambda: cp.Settled(-1.0), "tolerance"),
        (lambda: cp.Newton(dense_limit=-1), "dense_limit"),
        (lambda: cp.Optax(optax.adam), "optax transformation"),
        (lambda: cp.Constraints(bound=0), "bound"),
        (lambda: cp.solve(ROTATION, START, cp.ALS()), "one shape"),
        (lambda: cp.solve(X, START, cp.ALS(), ridge=-1), "ridge"),
        (lambda: cp.solve(X, START, cp.ALS(), constraints=cp.Constraints(fixed=[3])), "no mode 3"),
    ],
)
def test_bad_options_are_refused_when_they_are_given(build, words):
    with pytest.raises(InputError, match=words):
        build()


def test_conjugate_gradients_do_not_prove_a_saddle_or_a_run_to_infinity():
    x = np.zeros((2, 2, 2))
    x[0, 0, 0], x[1, 1, 0] = 1, 0.5
    halves = cp.Model([np.array([[1.0, 1], [0, 0]]) * 0.5 ** (1 / 3)] * 3)

    def status(x, start, ridge=0.0):
        return int(cp.solve(x, start, cp.Newton(dense_limit=0), ridge=ridge, max_steps=200).status)

    assert status(ROTATION, PAIR, ridge=1e-3) == cp.Status.CONVERGED
    assert cp.Status.CONVERGED not in (status(x, halves), status(ROTATION, PAIR))


@pytest.mark.parametrize("least", [-1e-3, -1e-9, 0.0])
def test_conjugate_gradients_fail_on_one_eigenvalue_that_is_not_positive(least):
    spectrum, rhs = np.append(np.geomspace(1e-3, 1, 300), least), RNG.standard_normal(301)
    assert not all(solve_by_cg(lambda v: spectrum * v, rhs, lambda v: v, 1e-7)[1:])
    assert all(solve_by_cg(lambda v: (spectrum + 2e-3) * v, rhs, lambda v: v, 1e-7)[1:])


def test_conjugate_gradients_do_not_trust_their_running_residual():
    spectrum, rhs = np.linspace(1, 2, 50), RNG.standard_normal(50)
    _, positive, solved = solve_by_cg(lambda v: np.float32(spectrum * v), rhs, lambda v: v, 1e-12)
    assert not (positive and solved)


def test_an_optimiser_that_is_not_a_tuple_gets_its_extra_arguments():
    inner = optax.chain(optax.adam(0.05), optax.contrib.reduce_on_plateau())
    found = cp.solve(X, START, cp.Optax(optax.MultiSteps(inner, 2)), max_steps=40)
    assert found.value < cp.objective(START, X)
