"""The stand-ins for gaps with a pattern, against autodiff of the objective on the full array."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import permutations
from typing import Any

import jax
import numpy as np

from checks.compare import Comparison
from checks.compare._cases import difference, log_cosh
from checks.compare.gradients import compiled_sweep
from jaxfit import cp
from jaxfit._labelled._tensor import as_tensor
from jaxfit.cp._families.dense._data import prepare
from jaxfit.cp._problem._kernel import pad
from jaxfit.cp._problem._model import spans, stack, unstack
from jaxfit.cp._search._options import Options
from jaxfit.cp._search._starts import batched, pick
from jaxfit.cp._solvers._batch import sweep_batch
from jaxfit.cp._solvers._newton._border import Border, FactoredBorder, border_of
from jaxfit.cp._solvers._newton._expand import expand

RANK = 2


def comparisons() -> Iterator[Comparison]:
    yield from against_full("one mask for all samples", gappy((41, 23, 19), [0], 0.2))
    noise = np.linspace(0.5, 2, 11)
    yield from against_full("constant in two modes", gappy((9, 13, 14, 11), [1, 2], 0.2), noise)
    yield from against_full("missing visits", gappy((33, 61, 9), [1], 0.7))
    yield from against_full("missing visits, 4 modes", gappy((7, 6, 11, 37), [3], 0.7), np.ones(37))
    visits = gappy((61, 33, 9), [0], 0.7)
    visits[np.random.default_rng(0).random(visits.shape) < 0.1] = np.nan
    yield from against_full("missing visits and entries", visits)
    yield from against_full("missing visits under a loss", visits, loss=log_cosh)
    yield from factored_border()
    for share in (0, 0.2):
        yield projection(share)


def gappy(shape: tuple[int, ...], constant: list[int], share: float) -> np.ndarray:
    """Noise, with this share missing under a mask that is `constant` along some modes."""
    rng = np.random.default_rng(0)
    pattern = [1 if n in constant else levels for n, levels in enumerate(shape)]
    return np.where(rng.random(pattern) < share, np.nan, rng.standard_normal(shape))


def against_full(
    name: str, x: np.ndarray, noise: Any = None, loss: Any = "squares"
) -> Iterator[Comparison]:
    options = Options(RANK, 1, ridge=1e-5)
    ours, full = (
        prepare(as_tensor(x), noise, loss, plain=plain).problem(options) for plain in (False, True)
    )
    held, whole = (sum(a.size for a in jax.tree.leaves(p.observations)) for p in (ours, full))
    yield Comparison(
        f"share of the full array and weights that is held ({name})", held / whole, 0.6
    )

    rng = np.random.default_rng(1)
    model = cp.Model(rng.standard_normal((n, RANK)) / np.sqrt(n) for n in x.shape)
    measured = difference(ours.value(model), full.value(model))
    yield Comparison(f"objective = that of the full array ({name})", measured, 1e-13)
    yield Comparison(f"Hessian = jax.hessian ({name})", _hessian(ours, full, model), 1e-12)
    padded = unstack(pad(model, full.observations.shape, RANK), full.observations.shape)
    measured = difference(*(compiled_sweep()(problem, padded) for problem in (ours, full)))
    yield Comparison(f"a sweep = that of the full array ({name})", measured, 1e-10)
    # A batch takes the modes in the order that suits it, so only its values can be compared.
    swept, values = sweep_batch(ours, batched([model]), sweeps=2)
    measured = difference(values, full.value(pick(swept, 0)))
    yield Comparison(f"a batch's values = objective ({name})", measured, 1e-12)


def _hessian(ours: Any, full: Any, model: cp.Model) -> float:
    """The gradient, a product of the Hessian, and its couplings between modes."""
    shape, point = model.shape, stack(model)
    inner = tuple(map(slice, shape))
    unpadded = replace(full, observations=jax.tree.map(lambda a: a[inner], full.observations))

    def objective(rows: jax.Array) -> jax.Array:
        return unpadded.value(unstack(rows, shape))

    exact = np.asarray(jax.jit(jax.hessian(objective))(point))
    gradient, hessian = expand(ours, model)
    found = [stack(gradient), hessian.product(np.cos(point))]
    expected = [jax.jit(jax.grad(objective))(point), np.tensordot(exact, np.cos(point))]
    for n, m in permutations(range(len(shape)), 2):
        found.append(hessian.coupling(n, m))
        expected.append(exact[spans(shape)[n], :, spans(shape)[m]].swapaxes(2, 3))
    return difference(found, expected)


def factored_border() -> Iterator[Comparison]:
    """Against the border written out from the couplings, which autodiff vouches for above."""
    rng, shape, rank = np.random.default_rng(0), (150, 40, 30), 4
    problem = prepare(as_tensor(gappy(shape, [0], 0.2))).problem(Options(rank, 1))
    hessian = expand(problem, cp.Model(rng.standard_normal((n, rank)) for n in shape)).hessian
    factored = border_of(hessian, 0, [1, 2])
    assert isinstance(factored, FactoredBorder)
    entries = np.concatenate([hessian.coupling(0, m) for m in (1, 2)], axis=-1)
    written = Border(entries.reshape(shape[0], rank, -1))

    size = written.entries.shape[-1]
    long, kept = rng.standard_normal((3, shape[0] * rank)), rng.standard_normal((3, size))
    products = ((each.to_kept(long), each.to_long(kept)) for each in (factored, written))
    yield Comparison("factored border's products = written out", difference(*products), 1e-13)
    # Most rows share a root. Some have an entry at its limit, and some are missing.
    roots = np.tile(np.tril(rng.standard_normal((rank, rank))), (shape[0], 1, 1))
    roots[::7, :, 1] = roots[::11] = 0
    # Some kept entries are at their limits too, and so are all those of the second term.
    moving = np.flatnonzero((rng.random(size) < 0.8) & (np.arange(size) * rank // size != 1))
    grams = (
        np.tril(each.eliminated_from(np.zeros((len(moving), len(moving))), roots, moving))
        for each in (factored, written)
    )
    yield Comparison("factored border's Gram matrix = written out", difference(*grams), 1e-13)


def projection(share: float) -> Comparison:
    """Data that lie within a few components of one mode lose nothing by the projection."""
    rng, shape = np.random.default_rng(0), (40, 90, 75)
    x = np.moveaxis(np.tensordot(rng.random((90, 5)), rng.random((5, 40, 75)), 1), 0, 1)
    x += 0 * gappy(shape, [1], share)
    problem = prepare(as_tensor(x)).problem(Options(RANK, 1, nonnegative=(0, 1, 2)))
    subspace = problem.observations.screening_subspace(problem, RANK)
    assert subspace is not None
    padded = problem.observations.shape
    model = unstack(pad(cp.Model(rng.random((n, RANK)) for n in shape), padded, RANK), padded)
    ours, whole = (
        jax.jit(jax.value_and_grad(each.value))(model) for each in (subspace.problem, problem)
    )
    name = f"projected objective and gradient = the whole one's ({share:.0%} masked)"
    return Comparison(name, difference(ours, whole), 1e-12)
