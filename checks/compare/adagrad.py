"""AdaGrad in JAX against the standard-library reference, optax and the scaling argument."""

from collections.abc import Iterator
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import optax

from checks.compare import Comparison
from checks.reference import adagrad as reference
from experiments.loss_scaling import batched
from jaxfit import optim

# A fixed epsilon must move some weight by at least this much for each unit of log c.
LEAST_SENSITIVITY = 1e-4


def comparisons() -> Iterator[Comparison]:
    yield published_hash()
    yield from trajectories()
    yield from gradients()
    yield against_optax()
    yield from scaling_argument()


def published_hash() -> Comparison:
    fresh = reference.digest(reference.study())
    wrong = sum(a != b for a, b in zip(fresh, reference.PUBLISHED_SHA256, strict=True))
    return Comparison("AdaGrad reference: digits that differ from the published hash", wrong, 0)


def trajectories() -> Iterator[Comparison]:
    gap, failed = batched.beside_reference()
    yield Comparison("AdaGrad in JAX against the reference: 120 runs, 501 states", gap, 1e-12)
    yield Comparison("AdaGrad in JAX: prespecified checks that fail, of 70", failed, 0)


def gradients() -> Iterator[Comparison]:
    rows, (x, y, _) = reference.dataset(reference.SEEDS[0])["rows"], _first_problem()
    w = np.random.default_rng(0).normal(size=reference.DIMENSION)
    gradient = jax.grad(optim.least_squares)
    full = np.array(reference.gradient_sum(rows, w.tolist())) / len(rows)
    gap = _gap(gradient(w, (x, y)), full)
    yield Comparison("Least squares: full gradient, autodiff against hand-derived", gap, 1e-13)
    samples = [reference.gradient_sum([row], w.tolist()) for row in rows]
    gap = _gap(jax.vmap(partial(gradient, w))((x, y)), samples)
    yield Comparison("Least squares: sample gradients, autodiff against hand-derived", gap, 1e-13)


def against_optax() -> Comparison:
    """The two coincide with epsilon inside the root and a zero initial accumulator."""
    x, y, order = _first_problem()
    ours, theirs = (
        optim.run(optimiser, optim.least_squares, jnp.zeros_like(x[0]), (x[order], y[order])).path
        for optimiser in (optim.adagrad(0.25, 1e-4, "inside"), optax.adagrad(0.25, 0.0, 1e-4))
    )
    return Comparison("optim.adagrad against optax.adagrad: 501 states", _gap(ours, theirs), 1e-12)


def scaling_argument() -> Iterator[Comparison]:
    problem = _first_problem()
    for name, variant in reference.VARIANTS.items():
        slope = float(jnp.abs(_slope_in_log_c(problem, variant)).max())
        if variant.twin or variant.eps == 0:
            yield Comparison(f"d weights / d log c is zero: {name}", slope, 1e-12)
        else:
            shortfall = LEAST_SENSITIVITY / slope if slope else np.inf
            label = f"d weights / d log c is not zero ({LEAST_SENSITIVITY:.0e} over it): {name}"
            yield Comparison(label, shortfall, 1)


def _slope_in_log_c(problem: batched.Problem, variant: reference.Variant) -> jax.Array:
    return jax.jit(jax.jacfwd(lambda t: batched.train(problem, variant, jnp.exp(t)).params))(0.0)


def _first_problem() -> batched.Problem:
    return jax.tree.map(lambda stacked: stacked[0], batched.problems(reference.SEEDS[:1]))


def _gap(a: object, b: object) -> float:
    return float(np.abs(np.asarray(a) - np.asarray(b)).max())
