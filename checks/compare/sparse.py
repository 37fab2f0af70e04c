"""The contractions over a list of non-zeros, against autodiff on the dense tensor."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any
from unittest.mock import patch

import jax
import jax.numpy as jnp
import numpy as np

from checks.compare import Comparison
from checks.compare._cases import RANK, Case, difference, worst
from checks.compare.hessians import hessian
from checks.reference import cp as reference
from jaxfit import cp
from jaxfit.cp._families.sparse import _runs
from jaxfit.cp._families.sparse._observations import Sparse
from jaxfit.cp._problem._autodiff import expand_by_entries, expand_by_products
from jaxfit.cp._problem._hessian import Expansion
from jaxfit.cp._problem._losses import as_loss
from jaxfit.cp._solvers._newton._expand import expand

SHAPE = (4, 3, 5, 3)


def comparisons() -> Iterator[Comparison]:
    case = counts()
    yield hessian("of sparse squares", case, _over_nonzeros(case, expand))
    for how, way in (("entries", expand_by_entries), ("products", expand_by_products)):
        yield hessian(f"of sparse counts by {how}", case, _over_nonzeros(case, way), loss="poisson")
    yield from rows(case)
    yield from squares(case)


def counts() -> Case:
    rng = np.random.default_rng(0)
    model = cp.Model(rng.random((n, RANK)) + 0.5 for n in SHAPE)
    return Case("half zeros", rng.poisson(0.7, SHAPE).astype(float), model, 0.3)


def rows(case: Case) -> Iterator[Comparison]:
    """What a sweep under Poisson's loss is made of."""
    loss = as_loss("poisson")

    @jax.jit
    def ours(listed: Sparse, model: cp.Model, mode: jax.Array) -> Any:
        parts = listed.slice_totals, listed.split_slopes, listed.count_curvatures
        return [part(loss, model, mode) for part in parts]

    def losses(model: cp.Model) -> jax.Array:
        return loss(case.x, jnp.einsum("ir,jr,kr,lr->ijkl", *model.factors))

    entries = np.asarray(jax.jit(losses)(case.model))
    gradient = jax.jit(jax.grad(lambda model: losses(model).sum()))(case.model)
    second = jax.jit(jax.hessian(lambda f: losses(cp.Model(f)).sum()))(list(case.model.factors))
    totals, slopes, blocks = [], [], []
    for n, levels in enumerate(SHAPE):
        own, (push, pull), curved = jax.device_get(ours(_listed(case), case.model, np.int32(n)))
        totals.append(difference(own[:levels], reference.unfold(entries, n).sum(axis=1)))
        for of_zeros in (push, curved.push):
            slopes.append(difference((of_zeros - pull)[:, :levels].T, gradient.factors[n]))
        blocks.append(
            difference(curved.hessian[..., :levels], np.einsum("iris->rsi", second[n][n]))
        )
    yield Comparison("sparse slice totals = those of the dense losses", worst(totals), 1e-13)
    yield Comparison("sparse slopes of counts = jax.grad", worst(slopes), 1e-13)
    yield Comparison("sparse curvatures of counts = jax.hessian", worst(blocks), 1e-13)


def squares(case: Case) -> Iterator[Comparison]:
    """The objective, the quadratics of a sweep and the Tucker core."""
    loss, listed = as_loss("squares"), _listed(case)
    total = jax.jit(Sparse.total)(listed, loss, case.model)
    measured = difference(total, reference.value(case.x, case.factors, 0.0))
    yield Comparison("sparse sum of squares = that by hand", measured, 1e-13)
    core = jax.jit(Sparse.core)(listed, case.factors)
    measured = difference(core, np.einsum("ijkl,ia,jb,kc,ld->abcd", case.x, *case.factors))
    yield Comparison("sparse Tucker core = einsum", measured, 1e-13)

    @jax.jit
    def right_side(listed: Sparse, mode: jax.Array) -> jax.Array:
        by_term = [jnp.asarray(factor.T) for factor in case.factors]
        return listed.normal_equations(by_term, mode, listed.first_memo(RANK))[0].rhs

    sides = [np.asarray(right_side(listed, np.int32(n)))[:, :k].T for n, k in enumerate(SHAPE)]
    by_hand = [reference.normal_equations(case.x, case.factors, n, 0.0)[1] for n in range(4)]
    yield Comparison("sparse normal equations = those by hand", difference(sides, by_hand), 1e-13)


def _listed(case: Case) -> Sparse:
    """In several chunks, the last of which is mostly padding."""
    with patch.object(_runs, "CHUNK", 32):
        return Sparse.of(np.argwhere(case.x), case.x[case.x != 0], SHAPE)


def _over_nonzeros(case: Case, way: Any) -> Any:
    def expanded(problem: cp.Problem, model: cp.Model) -> Expansion:
        return way(replace(problem, observations=_listed(case)), model)

    return expanded
