"""Each loss against an independent optimiser, and Poisson against the updates derived by hand."""

from collections.abc import Iterator
from functools import partial

import jax
import numpy as np

from checks.compare import Comparison
from checks.compare._cases import difference
from checks.reference import losses as reference
from jaxfit import cp
from jaxfit.cp._families.dense._observations import Dense
from jaxfit.cp._problem._losses import Loss, as_loss
from jaxfit.cp._problem._losses._huber import Huber
from jaxfit.cp._problem._model import stack

NAMES = ("huber", "poisson", "poisson_log", "bernoulli")
SHAPE = (8, 7, 6, 5)


def planted(loss: str) -> list[np.ndarray]:
    rng = np.random.default_rng(0)
    if loss == "poisson":
        return [rng.gamma(2, 0.7, (n, 2)) for n in SHAPE]
    return [rng.choice([-1, 1], (n, 2)) * rng.uniform(0.7, 1.2, (n, 2)) for n in SHAPE]


def draw(loss: str) -> np.ndarray:
    """Data of the kind that the loss is for, from two terms, with a tenth missing."""
    rng, m = np.random.default_rng(1), np.einsum("ir,jr,kr,lr->ijkl", *planted(loss))
    if loss == "huber":
        x = m + 0.1 * rng.standard_t(2, SHAPE)
    elif loss == "bernoulli":
        x = rng.logistic(size=SHAPE) < m
    else:
        x = rng.poisson(m if loss == "poisson" else np.exp(m))
    return np.where(rng.random(SHAPE) < 0.1, np.nan, x)


def comparisons() -> Iterator[Comparison]:
    yield from multiplicative_updates()
    yield from map(reweighted, ("huber", "bernoulli"))
    yield logistic_digits()
    yield from map(independent_optimiser, NAMES)


def multiplicative_updates() -> Iterator[Comparison]:
    """Step for step with ALS, and as a fixed point of what Newton's method finds."""
    x, rng = draw("poisson"), np.random.default_rng(2)
    expected = start = [rng.random((n, 2)) for n in SHAPE]
    for _ in range(5):
        expected = reference.multiplicative_sweep(x, expected)
    swept = cp.solve(x, cp.Model(start), cp.ALS(), loss="poisson", max_steps=5).model
    yield Comparison(
        "Five Poisson sweeps against those by hand", difference(swept, expected), 1e-12
    )
    result = cp.fit(x, 2, loss="poisson", starts=8)
    best = [result.factors[0] * result.weights, *result.factors[1:]]
    moved = difference(reference.multiplicative_sweep(x, best), best)
    yield Comparison("The Poisson optimum under the updates by hand", moved, 1e-9)


def reweighted(name: str) -> Comparison:
    """The squares that a sweep fits have the loss's slope, and at their boldest its curvature."""
    x, model = draw(name), cp.Model(planted(name))
    loss = Huber(0.2) if name == "huber" else as_loss(name)
    dense = Dense(np.nan_to_num(x), ~np.isnan(x) * np.linspace(0.5, 2, SHAPE[-1]))
    move = cp.Model(np.cos(7 * factor) for factor in model.factors)

    @jax.jit
    def derivatives(observations: Dense, loss: Loss) -> tuple[cp.Model, cp.Model]:
        return jax.jvp(jax.grad(partial(observations.total, loss)), (model,), (move,))

    def of_squares(boldness: float) -> tuple[cp.Model, cp.Model]:
        return derivatives(
            jax.jit(Dense.reweighted)(dense, loss, model, boldness), as_loss("squares")
        )

    gradient, image = derivatives(dense, loss)
    # At a boldness of 1, Huber's weights would be zero. The curvature is linear in it.
    (timid, at_none), (bold, at_half) = of_squares(0.0), of_squares(0.5)
    ours = [stack(timid), stack(bold), 2 * stack(at_half) - stack(at_none)]
    measured = difference(ours, [stack(gradient), stack(gradient), stack(image)])
    return Comparison(f"Reweighted squares = autodiff of the {name} loss", measured, 1e-12)


def logistic_digits() -> Comparison:
    """Entry by entry, out to where the loss is as small as a number can be."""
    m = np.concatenate([np.linspace(-5, 5, 2001), np.geomspace(1e-12, 700, 500)])
    compiled = jax.jit(as_loss("bernoulli"))(np.ones_like(m), m)
    measured = float(np.max(np.abs(compiled / np.logaddexp(0, -m) - 1)))
    return Comparison("The compiled Bernoulli loss = logaddexp", measured, 2e-15)


def independent_optimiser(loss: str) -> Comparison:
    x = draw(loss)
    result, seen = cp.fit(x, 2, loss=loss, starts=8), ~np.isnan(x)
    delta = result.options.delta
    ours = reference.entries(loss, x[seen], result.reconstruct()[seen], delta)[0].sum()
    gap = abs(ours / reference.least(loss, x, planted(loss), delta) - 1)
    return Comparison(f"The least {loss} loss against L-BFGS-B from the truth", float(gap), 1e-9)
