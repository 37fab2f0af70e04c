"""The size curve and the table of remedies."""

import json
from dataclasses import asdict, replace

import numpy as np
import pytest

from jaxfit import InputError, cp
from jaxfit.cp._analysis import _remedies


def test_with_no_optimum_the_curve_falls_onto_the_law(degenerate):
    x, result = degenerate
    curve = cp.size_curve(x, result)
    assert (curve.sizes[0], curve.sizes[-1]) == (1, 30)
    assert np.all(np.diff(curve.errors) < 0)
    assert curve.errors[curve.sizes.index(3)] == pytest.approx(result.error, abs=1e-10)
    excess = np.array([curve.errors, curve.predicted]) - result.limit.distance
    assert excess[0, -1] == pytest.approx(excess[1, -1], rel=1e-3)
    assert excess[0, 0] != pytest.approx(excess[1, 0], rel=1e-3)
    assert json.loads(json.dumps(asdict(curve)))["errors"] == list(curve.errors)


@pytest.mark.parametrize("ridge", [0, 1e-3])
def test_with_an_optimum_the_curve_is_flat_past_its_size(gappy, ridge):
    result = cp.fit(gappy, 2, ridge=ridge)
    curve = cp.size_curve(gappy, result)
    sizes, errors = np.array([curve.sizes, curve.errors])
    free = sizes >= result.sizes.max()
    assert errors[free] == pytest.approx([result.error] * 5, abs=1e-8)
    assert np.all(errors[~free] > result.error + 1e-5)
    assert "law" not in str(curve)


def test_each_remedy_is_the_fit_that_its_keyword_gives(degenerate):
    x, result = degenerate
    table = cp.remedies(x, result)
    rows = {row.flag: row for row in table.rows}
    orthogonal = [f"--orthogonal {n}" for n in range(3)]
    bounds, ranks = ["--bound 3", "--bound 1"], ["--rank 1", "--rank 3"]
    assert list(rows) == ["--ridge auto", *bounds, *orthogonal, *ranks]
    assert [rows[flag].readable for flag in ("--bound 3", "--orthogonal 0")] == [False, True]
    assert {row.verdict for row in table.rows} == {"optimum"}
    assert rows["--bound 3"].error == pytest.approx(rows["--bound 3"].predicted, abs=1e-4)
    assert rows["--orthogonal 1"].keyword == "orthogonal=1"
    assert rows["--orthogonal 1"].error == cp.fit(x, 2, orthogonal=1).error
    assert rows["--rank 3"].cost == pytest.approx(-result.limit.distance, abs=1e-7)
    assert all(row.cost > 0 for row in table.rows[:-1])
    assert json.loads(json.dumps(asdict(table), allow_nan=False))["rows"][3]["predicted"] is None


@pytest.fixture
def offered(monkeypatch, noisy, result):
    """The rows for a result with other options, and the keywords that reach `fit`."""

    def run(**options):
        calls = []

        def record(study, asked):
            keywords = vars(asked)
            calls.append(keywords)
            cp.Constraints(**{k: keywords[k] for k in ("orthogonal", "fixed")})
            return result

        monkeypatch.setattr(_remedies, "fit_study", record)
        changed = replace(result, options=replace(result.options, **options))
        return {row.flag: row for row in cp.remedies(noisy, changed).rows}, calls

    return run


def test_the_other_options_are_kept(offered):
    rows, calls = offered(ridge=0.01, seed=7, orthogonal=1)
    assert list(rows) == ["--nonnegative 0,2", "--rank 1", "--rank 3"]
    assert {(call["ridge"], call["seed"], call["orthogonal"]) for call in calls} == {(0.01, 7, 1)}


def test_positive_data_are_offered_nonnegativity_once(offered):
    rows, _ = offered()
    assert rows["--nonnegative"].keyword == "nonnegative=True"
    assert rows["--orthogonal 1"].name == "orthogonal in emission"
    assert "--nonnegative" not in offered(nonnegative=(0, 1, 2))[0]


def test_remedies_that_fit_refuses_are_left_out(noisy, result):
    options = replace(result.options, nonnegative=(1, 2), fixed=(0,))
    assert cp.remedies(noisy, replace(result, options=options)).rows == ()


@pytest.mark.parametrize(
    "call",
    [cp.size_curve, cp.remedies, cp.diagnose, cp.fill, cp.differentiable, cp.standard_errors],
)
def test_other_data_and_other_models_are_refused(call, noisy, result):
    with pytest.raises(InputError, match="shape"):
        call(noisy.values[1:], result)
    for other in (noisy.values - noisy.values.mean(0), noisy.values * 1e-200):
        with pytest.raises(InputError, match="not the data that were fitted"):
            call(other, result)
    with pytest.raises(InputError, match="init="):
        call(noisy, cp.as_terms(result))


def test_a_zero_model_has_no_curve(signal):
    with pytest.raises(InputError, match="zero"):
        cp.size_curve(0 * signal, cp.fit(0 * signal, 2))
