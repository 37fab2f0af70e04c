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
