"""`noise`, a loss of the user's own, and a solver of the user's own, with every other option."""

import json
from dataclasses import asdict

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import minimize

from checks.reference.limit import plant
from jaxfit import InputError, cp, data

SHAPE = (4, 3, 5, 3)
RNG = np.random.default_rng(0)
FACTORS = [RNG.random((n, 2)) + 0.1 for n in SHAPE]
NOISE = 0.02 * np.exp(RNG.standard_normal(SHAPE))
X = np.einsum("ir,jr,kr,lr->ijkl", *FACTORS) + NOISE * RNG.standard_normal(SHAPE)
X[RNG.random(SHAPE) < 0.1] = np.nan
OPTIONS = [
    {},
    {"nonnegative": True},
    {"orthogonal": 2},
    {"fixed": {1: FACTORS[1]}},
    {"bound": 0.4},
    {"ridge": 1e-3, "nonnegative": [0], "orthogonal": 1},
]


def squares(x, m):
    return (x - m) ** 2


def log_cosh(x, m):
    return jnp.logaddexp(x - m, m - x)


def gradient_of(result, **terms):
    """Of the public objective at the result's model, in the units of the data."""
    first, *others = result.factors
    model = cp.Model([first * result.weights, *others])
    return jax.jit(jax.grad(lambda m: cp.objective(m, X, **terms)))(model).factors


@pytest.mark.parametrize("options", OPTIONS, ids=lambda options: "+".join(options))
@pytest.mark.parametrize("noise", [None, NOISE], ids=["plain", "noise"])
def test_squares_as_a_function_gives_the_default_fit(options, noise):
    default, own = (cp.fit(X, 2, noise=noise, loss=f, **options) for f in ("squares", squares))
    assert default.verdict == own.verdict == "optimum"
    assert own.error == pytest.approx(default.error, abs=1e-10)
    assert own.sizes == pytest.approx(default.sizes, rel=1e-6)
    assert np.allclose(own.predict(), default.reconstruct(), atol=1e-6)


@pytest.mark.parametrize("loss", ["squares", squares])
@pytest.mark.parametrize("offset", [1e-2, -1e-2])
def test_the_verdict_under_noise_is_that_of_the_rescaled_data(loss, offset):
    x, distance, _ = plant(SHAPE, (2,), offset, missing=0.1)
    noise = np.array([1, 2, 0.5, 3, 1.5])[:, None]
    result = cp.fit(x * noise, 2, noise=noise, loss=loss)
    assert result.verdict == ("no_optimum" if offset > 0 else "optimum")
    if result.limit:
        assert result.limit.distance == pytest.approx(distance, rel=1e-8)


def test_the_error_under_noise_is_weighted_and_least():
    result = cp.fit(X, 2, noise=NOISE)
    misfit = np.nansum(((X - result.reconstruct()) / NOISE) ** 2) / np.nansum((X / NOISE) ** 2)
    assert result.error == pytest.approx(np.sqrt(misfit))
    assert max(np.abs(part).max() for part in gradient_of(result, noise=NOISE)) < 1e-6


@given(st.sampled_from([1e-150, 0.3, 1e150]))
def test_constant_noise_changes_nothing(noise):
    plain, weighted = cp.fit(X, 2, ridge=1e-3), cp.fit(X, 2, ridge=1e-3, noise=noise)
    assert weighted.weights == pytest.approx(plain.weights)


def test_an_entry_with_vast_noise_is_as_good_as_missing():
    x, noise, at = X.copy(), np.ones(SHAPE), tuple(np.argwhere(~np.isnan(X))[0])
    x[at], noise[at] = 1e6, 1e13
    weighted = cp.fit(x, 2, noise=np.where(np.isnan(x), np.nan, noise))
    x[at] = np.nan
    assert weighted.weights == pytest.approx(cp.fit(x, 2).weights)


def test_another_loss_reaches_the_minimum_that_a_general_optimiser_finds():
    def total(flat):
        factors = np.split(flat.reshape(-1, 2), np.cumsum(SHAPE)[:-1])
        miss = np.nan_to_num(X - np.einsum("ir,jr,kr,lr->ijkl", *factors))
        return np.sum(np.log(np.cosh(miss)))

    result, peer = cp.fit(X, 2, loss=log_cosh), minimize(total, np.vstack(FACTORS).ravel())
    assert result.verdict == "optimum"
    assert result.error**2 * total(np.zeros(2 * sum(SHAPE))) == pytest.approx(peer.fun, rel=1e-5)
    assert max(np.abs(part).max() for part in gradient_of(result, loss=log_cosh)) < 1e-9
    assert "of the deviance" in str(result)


def test_terms_that_cancel_under_another_loss_follow_the_law():
    x = plant(SHAPE, (2,), 0.05, missing=0.1).x
    result = cp.fit(x, 2, loss=log_cosh)
    assert result.verdict == "no_optimum"
    far = cp.fit(x, 2, loss=log_cosh, bound=60, init=result)
    excess = result.limit.error_at(60) - result.limit.distance
    assert far.error - result.limit.distance == pytest.approx(excess, rel=0.02)
    assert cp.fit(plant(SHAPE, (2,), -0.05, missing=0.1).x, 2, loss=log_cosh).verdict == "optimum"


def test_a_slice_that_runs_off_under_a_loss_that_levels_off_is_no_optimum_of_it():
    def poisson(x, m):
        return jnp.exp(m) - x * m

    counts = np.random.default_rng(0).poisson(20, SHAPE).astype(float)
    assert cp.fit(counts, 1, loss=poisson).verdict == "optimum"
    counts[2] = 0
    assert cp.fit(counts, 1, loss=poisson).verdict != "optimum"


@pytest.mark.parametrize("solver", [cp.ALS(accelerate=True), cp.Newton()], ids=["als", "newton"])
def test_solve_takes_both_under_jit_and_vmap(solver):
    constraints = cp.Constraints(nonnegative=[0], fixed=[1])

    def run(noise):
        terms = {"mask": ~np.isnan(X), "noise": noise, "loss": log_cosh}
        found = cp.solve(X, cp.Model(FACTORS), solver, constraints=constraints, **terms)
        return found.model.reconstruct()

    models = jax.jit(jax.vmap(run))(np.stack([NOISE, np.ones(SHAPE)]))
    for model, noise in zip(models, (NOISE, None), strict=True):
        fit = cp.fit(X, 2, noise=noise, loss=log_cosh, nonnegative=[0], fixed={1: FACTORS[1]})
        assert np.allclose(model, fit.reconstruct(), atol=1e-5)


def test_a_fractional_mask_is_a_weight_and_a_masked_array_hides_its_entries():
    model, x = cp.Model(FACTORS), np.nan_to_num(X, nan=7)
    squared = (X - np.einsum("ir,jr,kr,lr->ijkl", *FACTORS)) ** 2
    assert cp.objective(model, X, NOISE) == pytest.approx(np.nansum(NOISE * squared))
    weighted = cp.solve(X, model, cp.ALS(), mask=NOISE, max_steps=2)
    assert weighted.value == pytest.approx(cp.objective(weighted.model, X, NOISE))
    hidden, missing = (
        cp.solve(given, model, cp.ALS(), max_steps=2).value
        for given in (np.ma.array(x, mask=np.isnan(X)), X)
    )
    assert hidden == missing
    with pytest.raises(InputError, match=r"mask.*\(0, 0, 0, 0\) it is -"):
        cp.solve(X, model, cp.ALS(), mask=-NOISE)


@pytest.mark.parametrize(
    ("terms", "words"),
    [
        ({"noise": 0}, "noise must be a positive"),
        ({"noise": [1, -2, 1]}, r"\(0, 0, 0, 1\) it is -2"),
        ({"noise": np.inf}, "finite standard deviation"),
        ({"noise": np.nan}, "it is nan"),
        ({"noise": np.ones(4)}, "does not broadcast"),
        ({"noise": np.ones((2, *SHAPE))}, "does not broadcast"),
        ({"noise": "low"}, "real numbers"),
        ({"loss": "cubes"}, "'squares'"),
        ({"loss": lambda x, m: jnp.nan * m}, "not finite for an entry of"),
        ({"loss": lambda x, m: x * m}, "bounded below"),
        ({"loss": lambda x, m: jnp.sum((x - m) ** 2)}, "Do not sum"),
        ({"loss": lambda x, m: np.log1p((x - m) ** 2)}, "jax.numpy"),
        ({"loss": lambda x, m: x**2 + 0 * m}, "depends on m"),
    ],
)
def test_a_bad_noise_or_loss_is_refused_with_the_cause(terms, words):
    with pytest.raises(InputError, match=words):
        cp.fit(X, 2, **terms)


def test_noise_is_saved_and_a_function_is_asked_for_again(tmp_path):
    result = cp.fit(X, 2, noise=NOISE)
    loaded = data.load(data.save(tmp_path / "noise.npz", result)).result
    assert np.array_equal(loaded.options.noise, NOISE)
    assert cp.standard_errors(X, loaded).weights == pytest.approx(
        cp.standard_errors(X, result).weights
    )
    own = cp.fit(X, 2, loss=squares)
    assert cp.size_curve(X, own).errors == pytest.approx(cp.size_curve(X, cp.fit(X, 2)).errors)
    loaded = data.load(data.save(tmp_path / "own.npz", own)).result
    assert np.array_equal(loaded.predict(), own.predict())
    with pytest.raises(InputError, match="loss=your_function"):
        cp.size_curve(X, loaded)


def test_a_limit_keeps_its_blocks_and_is_still_plain_json(tmp_path):
    x, distance, _ = plant(SHAPE, (2,), 0.05, missing=0.1)
    limit = data.load(data.save(tmp_path / "limit.npz", cp.fit(10 * x, 2))).result.limit
    ((terms, bases, core),) = (vars(block).values() for block in limit.blocks)
    miss = 10 * x - np.einsum("abcd,ia,jb,kc,ld->ijkl", core, *bases)
    assert terms == limit.terms
    assert np.nansum(miss**2) / np.nansum((10 * x) ** 2) == pytest.approx(distance**2)
    assert json.loads(json.dumps(asdict(limit)))["kind"] == "cancelling"


def test_a_solver_needs_only_the_public_names():
    class Descent(cp.Solver):
        rate: float

        def init(self, problem: cp.Problem, model):
            return cp.State(model, problem.value(model))

        def step(self, problem: cp.Problem, state):
            slope = jax.grad(problem.value)(state.model)
            model = problem.project(
                jax.tree.map(lambda a, g: a - self.rate * g, state.model, slope)
            )
            return cp.State(model, problem.value(model))

    terms = {"constraints": cp.Constraints(nonnegative=[0]), "stop": cp.Settled(1e-13)}
    found = cp.solve(X, cp.Model(FACTORS), Descent(0.02), max_steps=10**5, **terms)
    least = cp.fit(X, 2, nonnegative=[0]).error ** 2 * np.nansum(X**2)
    assert (int(found.status), float(found.value)) == (cp.Status.STOPPED, pytest.approx(least))
