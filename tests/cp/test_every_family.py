"""Every analysis on every family and loss, against the manual's table of what works with what."""

import re
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
import pytest
from scipy.sparse import coo_array

from jaxfit import InputError, cp, data
from jaxfit.cp._families._table import FAMILIES, family_for
from jaxfit.cp._pipeline import fit_model
from jaxfit.cp._problem._kernel import TINY

MANUAL = Path(__file__).resolve().parents[2] / "docs" / "analysis.md"
RANK = 1  # Every loss has an optimum at this rank, and ranks 1 to 4 share their compilations.


class Case(NamedTuple):
    """Data, their `full` form, the keywords to fit them with, and their column of the table."""

    column: str
    x: Any
    full: Any
    keywords: dict
    model: str = "cp"


def planted(shape, low=0.5, high=1.5):
    rng = np.random.default_rng(0)
    return rng, np.einsum("i,j,k->ijk", *(rng.uniform(low, high, n) for n in shape))


def dense(loss, column):
    rng, m = planted((8, 7, 6), *((-1.2, 1.2) if loss == "bernoulli" else ()))
    if loss == "bernoulli":
        x = rng.binomial(1, 1 / (1 + np.exp(-m))) * 1.0
    elif loss in ("poisson", "poisson_log"):
        x = rng.poisson(20 * m) * 1.0
    else:
        x = m + 0.05 * rng.standard_normal(m.shape)
    x[0, 1, 2] = np.nan
    # Without a ridge, a slice of binary data is often separable.
    return Case(column, x, x, {"loss": loss, "ridge": 1e-2 if loss == "bernoulli" else 0})


def sparse(loss, column):
    rng, m = planted((8, 40, 2 * TINY // 300))
    x = rng.poisson(0.3 * m) * 1.0
    assert x.size / 2 > TINY  # Or else it, or a half of it, would be fitted as an array.
    return Case(column, coo_array(x), x, {"loss": loss})


def slices():
    rng = np.random.default_rng(0)
    spectrum = rng.uniform(0.5, 1.5, 6)
    x = [np.outer(rng.uniform(0.5, 1.5, rows), spectrum) for rows in range(8, 16)]
    x = [matrix + 0.02 * rng.standard_normal(matrix.shape) for matrix in x]
    x[0][1, 2] = np.nan
    return Case("PARAFAC2", x, x, {}, "parafac2")


def views():
    rng, x = planted((8, 7, 6))
    y = np.outer(x[:, 0, 0], rng.uniform(0.5, 1.5, 5))
    x, y = (m + 0.05 * rng.standard_normal(m.shape) for m in (x, y))
    x[0, 1, 2] = y[3] = np.nan
    return Case("Coupled", {"x": x, "y": y}, {"x": x, "y": y}, {"weights": 1}, "coupled")


def smooth():
    """Whole visits are missing, and the curves lie on splines."""
    rng, m = planted((8, 1, 6))
    x = m * np.sqrt(np.linspace(1, 2, 14))[:, None] + 0.05 * rng.standard_normal((8, 14, 6))
    x[rng.random((8, 14)) < 0.3] = np.nan
    return Case("Dense", x, x, {"smooth": {1: 5}})


def log_cosh(x, m):
    return jnp.logaddexp(x - m, m - x)


CASES = {
    "dense squares": lambda: dense("squares", "Dense"),
    "dense huber": lambda: dense("huber", "Other losses"),
    "dense poisson": lambda: dense("poisson", "Other losses"),
    "dense own": lambda: dense(log_cosh, "Other losses"),
    "dense poisson_log": lambda: dense("poisson_log", "With a link"),
    "dense bernoulli": lambda: dense("bernoulli", "With a link"),
    "sparse squares": lambda: sparse("squares", "Sparse"),
    "sparse poisson": lambda: sparse("poisson", "Other losses"),
    "smooth": smooth,
    "parafac2": slices,
    "coupled": views,
}


@cache
def fitted(name):
    case = CASES[name]()
    result = fit_model(case.model, case.x, RANK, starts=2, **case.keywords)
    assert result.verdict == "optimum"
    return case, result


def by_sample(arrays):
    """Coupled views side by side, with a row a sample."""
    if isinstance(arrays, dict):
        return np.hstack([view.reshape(len(view), -1) for view in arrays.values()])
    return arrays


def flat(arrays):
    return np.concatenate([np.ravel(array) for array in by_sample(arrays)])


def residuals(case, result):
    found, differences = (
        flat(cp.residuals(case.x, result)),
        flat(case.full) - flat(result.predict()),
    )
    np.testing.assert_array_equal(np.sign(found), np.sign(differences))


def fill(case, result):
    filled = cp.fill(case.x, result)
    if isinstance(filled, data.SparseTensor):
        assert filled.values.sum() == case.full.sum()
    else:
        given = flat(case.full)
        assert flat(filled) == pytest.approx(
            np.where(np.isnan(given), flat(result.predict()), given)
        )


def diagnose(case, result):
    squares = [np.nanmean(own**2) for own in by_sample(cp.residuals(case.x, result))]
    assert cp.diagnose(case.x, result).residuals[0] ** 2 == pytest.approx(squares)


def compare(case, result):
    assert cp.compare(result, result).score == pytest.approx(1)


def check(case, result):
    keywords = {"starts": 2} | case.keywords
    found = cp.check(case.x, result, **keywords)
    assert found.converged and not found.beaten and found.error == pytest.approx(result.error)
    *others, last = result.factors
    is_least = np.arange(len(last))[:, None] == np.argmin(np.abs(last))
    tilted = replace(result, factors=(*others, last + 0.15 * is_least))
    found = cp.check(case.x, tilted, **keywords)
    assert not found.converged and 0.9 < found.congruences[0] < 0.999
    assert found.continued.error == pytest.approx(result.error)


def score(case, result):
    assert cp.score(case.x, result, samples=0).values == pytest.approx(result.factors[0], abs=1e-4)


def amounts(case, result):
    total = np.sum if case.model == "parafac2" else np.max
    expected = [[total(sample)] for sample in by_sample(result.reconstruct())]
    assert cp.amounts(result, samples=0).values == pytest.approx(np.array(expected))
    assert cp.amounts(result, new=case.x).values == pytest.approx(np.array(expected), rel=1e-3)


def choose_rank(case, result):
    keywords = {"samples": 0, "splits": 1, "starts": 2, "model": case.model} | case.keywords
    (row,) = cp.choose_rank(case.x, [RANK], **keywords).rows
    assert row.error == pytest.approx(result.error)
    assert 0.5 * result.error < row.held_out < 3 * result.error


def resample(case, result):
    found = cp.resample(case.x, result, samples=0, count=3)
    assert found.verdicts == ("optimum",) * 3
    assert (found.errors[2] > 0).all() and (found.errors[2] < 1).all()


def size_curve(case, result):
    errors = cp.size_curve(case.x, result).errors
    assert errors[0] > errors[-1] == pytest.approx(result.error)


def remedies(case, result):
    rows = {row.flag: row for row in cp.remedies(case.x, result).rows}
    assert rows[f"--rank {RANK + 1}"].cost < 1e-6


def standard_errors(case, result):
    assert 0 < cp.standard_errors(case.x, result).weights[0] < 0.1 * result.weights[0]


def differentiable(case, result):
    assert cp.differentiable(case.x, result)(case.full).weights == pytest.approx(result.weights)


ANALYSES = (
    *(residuals, fill, diagnose, compare, check, score, amounts),
    *(choose_rank, resample, size_curve, remedies, standard_errors, differentiable),
)


@cache
def manual():
    """For each call and column of the table, what its cell says."""
    table = MANUAL.read_text().split("## What works with what")[1].split("\n## ")[0]
    header, _, *rows = (
        re.split(r"\s*\|\s*", line)[1:-1] for line in re.findall(r"^\|.*", table, re.M)
    )
    return {
        (call, column): cell
        for calls, *cells in rows
        for call in re.findall(r"`(\w+)`", calls)
        for column, cell in zip(header[1:], cells, strict=True)
    }


@pytest.mark.parametrize("analysis", ANALYSES, ids=lambda analysis: analysis.__name__)
@pytest.mark.parametrize("name", CASES)
def test_an_analysis_works_or_is_refused_as_the_manual_says(name, analysis):
    case, result = fitted(name)
    if manual()[analysis.__name__, case.column].startswith("Yes"):
        analysis(case, result)
    else:
        with pytest.raises(
            InputError, match="least squares|are checked|log-odds|delta method|derivative|units"
        ):
            analysis(case, result)


def test_every_family_and_every_row_of_the_manual_is_tried():
    cases = [make() for make in CASES.values()]
    assert {family_for(case.model, case.x) for case in cases} == set(FAMILIES)
    assert {call for call, _ in manual()} == {analysis.__name__ for analysis in ANALYSES}
    assert {column for _, column in manual()} == {case.column for case in cases}


def test_samples_and_its_former_names_may_not_disagree():
    case, result = fitted("dense squares")
    assert cp.score(case.x, result, mode=1) == cp.score(case.x, result, samples=1)
    with pytest.raises(InputError, match="another name for samples"):
        cp.score(case.x, result, mode=1, samples=2)


@pytest.mark.parametrize("name", ["sparse squares", "sparse poisson"])
def test_sparse_analyses_give_the_dense_figures_without_an_array(name, monkeypatch):
    case, result = fitted(name)
    scores, spread = cp.score(case.full, result), cp.resample(case.full, result, count=2)
    monkeypatch.setattr("jaxfit.cp._families.sparse._data.in_full", pytest.fail)
    assert cp.score(case.x, result).errors == pytest.approx(scores.errors, rel=1e-5)
    assert cp.resample(case.x, result, count=2).errors[2] == pytest.approx(
        spread.errors[2], abs=1e-5
    )
    choose_rank(case, result)


def test_sparse_core_consistency_is_the_dense_one():
    case, _ = fitted("sparse squares")
    result = cp.fit(case.x, 2, starts=2, ridge=1e-3)
    studies = [family_for("cp", x).of(x) for x in (case.x, case.full)]
    one, other = (study.core_consistency(study.load(result.options), result) for study in studies)
    assert one == pytest.approx(other) and one < 100


@pytest.mark.parametrize("name", ["dense huber", "dense poisson", "sparse squares", "parafac2"])
def test_the_data_of_every_family_can_choose_a_ridge(name):
    case, plain = fitted(name)
    result = fit_model(case.model, case.x, RANK, starts=2, **case.keywords | {"ridge": "auto"})
    assert result.readable == (True,)
    assert result.options.ridge > 0
    assert plain.error < result.error < 1.5 * plain.error
