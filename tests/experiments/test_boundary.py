"""The quick study, and its counterexamples again with NumPy and SciPy alone."""

import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import linalg, optimize

from experiments.boundary import _judge, _law, _predictions, _study
from experiments.boundary.__main__ import main
from experiments.boundary.counterexamples import THREE_TERMS, TWO_MINIMA


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    out = tmp_path_factory.mktemp("boundary")
    main(["--out", str(out), "--quick"])
    return out


@pytest.fixture(scope="module")
def results(folder):
    return json.loads((folder / "results.json").read_text())


def test_the_report_has_every_claim_and_figure(folder, results):
    report = (folder / "report.md").read_text()
    assert all(f"| {claim['claim']} |" in report for claim in results["claims"])
    figures = [path.name for path in folder.glob("*.png")]
    assert len(figures) == 4 and all(f"({name})" in report for name in figures)


def test_the_law_prices_the_bound_and_both_predictions_fail(results):
    claims = {claim["claim"]: claim for claim in results["claims"]}
    priced = claims["Error at size 3 over d + C/9, as predicted"]
    assert priced["als"]["holds"] == priced["newton"]["holds"] == "yes"
    many = [claim["many"] for name, claim in claims.items() if name.startswith("Prediction")]
    assert [finding["holds"] for finding in many if finding] == ["no"] * 3
    assert claims["Draws of rank three"]["many"]["holds"] == "yes"
    assert results["side_claims"]["complex_error"] < 1e-10


def test_the_stops_and_the_constant_are_read_where_the_essay_reads_them(results):
    essay = results["essay"]
    distance, constant = np.array([essay["distance"], essay["constant"]])
    assert essay["crossing"]["error"] == pytest.approx(1.01 * distance, rel=1e-4)
    assert constant == pytest.approx(essay["closed_form_constant"], rel=0.15)
    assert essay["size_stop"]["size"] == pytest.approx([3] * len(distance), rel=0.01)
    assert essay["error_stop"]["error"] == pytest.approx(distance + constant / 9, rel=1e-3)
    assert np.all(essay["newton"]["ended"])


def test_fits_to_three_slices_find_the_closed_form(results):
    part = results["three_slices"]
    assert set(part["diverging"]) == {2, 3}
    assert part["exponent"] == pytest.approx(4 - np.array(part["diverging"]), abs=0.05)
    ratio = np.array(part["curve"]["error"])[:, 0] / part["distance"]
    assert np.all((ratio > 1) & (ratio < 1.005))


def test_used_and_impossible_folders_are_refused(folder, capsys):
    for out, cause in ((folder, "not empty"), (folder / "report.md", "cannot use")):
        with pytest.raises(SystemExit, match="2"):
            main(["--out", str(out), "--quick"])
        assert cause in capsys.readouterr().err


def test_the_protocol_is_written_before_any_run(tmp_path, monkeypatch):
    monkeypatch.setitem(_study._PARTS, "essay", lambda scale: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        main(["--out", str(tmp_path)])
    protocol = json.loads((tmp_path / "protocol.json").read_text())
    assert (protocol["settled"], protocol["scale"]["sweeps"]) == (1e-15, 40_000)


@given(st.floats(-3, -0.2), st.floats(1.1, 7.9))
def test_a_power_law_is_read_exactly_and_never_extrapolated(power, at):
    x = np.array([[4.0, 1.0, 8.0, 2.0]])
    assert _law.interpolate(at, x, 5 * x**power) == pytest.approx([5 * at**power])
    assert _law.slope(x, 5 * x**power) == pytest.approx([power])
    assert np.isnan(_law.interpolate(8 + at, x, x**power)).all()


@pytest.mark.parametrize(
    "values, holds",
    [([1, 2], "yes"), ([1, 2, 9], "mostly"), ([1, 8, 9], "no"), ([np.nan], "untested")],
)
def test_the_rule_for_ranges(values, holds):
    assert _judge.in_range(values, 1, 2, "g").holds == holds


def test_the_rules_for_rates():
    assert _judge.Rate.of([False] * 12).high == pytest.approx(1 - 0.025 ** (1 / 12))
    assert [_judge.at_share([False] * 12, s).holds for s in (0.26, 0.27)] == ["yes", "no"]
    verdicts = [_judge.on_every(flags).holds for flags in ([True], [True, False], [])]
    assert verdicts == ["yes", "no", "untested"]


def test_only_a_settled_run_can_refute_prediction_one():
    error = np.array([[1.04, 2.0], [1.06, 1.0], [2.0, 2.0]])
    ended = np.array([[True, False], [True, True], [False, False]])
    part = {"als": {"error": np.ones((3, 5))}, "random_als": {"error": error, "ended": ended}}
    assert _predictions.agreeing(part, "als").tolist() == [True, False]


class Plain:
    """A unit tensor's rank-n fits, with all the factors in one vector."""

    def __init__(self, x):
        self.x, self.n = x / np.linalg.norm(x), len(x)
        self.starts = np.random.default_rng(0).normal(0, 0.7, (12, (2 * self.n + 2) * self.n))

    def factors(self, v):
        return np.split(v.reshape(-1, self.n), [self.n, 2 * self.n])

    def residual(self, v):
        return (np.einsum("ir,jr,kr->ijk", *self.factors(v)) - self.x).ravel()

    def error(self, v):
        return np.linalg.norm(self.residual(v))

    def sizes(self, v):
        return np.prod([np.linalg.norm(f, axis=0) for f in self.factors(v)], axis=0)

    def gradient(self, v, ridge=0.0):
        (a, b, c), e = self.factors(v), self.residual(v).reshape(self.x.shape)
        parts = [("jr,kr->ir", b, c), ("ir,kr->jr", a, c), ("ir,jr->kr", a, b)]
        pull = np.concatenate([np.einsum(f"ijk,{rule}", e, *pair) for rule, *pair in parts])
        return 2 * (pull.ravel() + ridge * v)

    def hessian(self, v, ridge):
        """By a complex step, which is exact for a polynomial up to rounding."""
        return np.array([self.gradient(v + 1e-30j * e, ridge).imag for e in np.eye(len(v))]) * 1e30

    def penalised(self, v, ridge):
        def value(v, ridge):
            return self.error(v) ** 2 + ridge * v @ v

        derivatives = {"jac": self.gradient, "hess": self.hessian}
        return optimize.minimize(value, v, (ridge,), "trust-exact", tol=1e-11, **derivatives).x

    def bounded(self, v):
        bound = {"type": "ineq", "fun": lambda v: 3 - self.sizes(v)}
        options = {"jac": self.gradient, "constraints": bound, "options": {"maxiter": 1000}}
        return optimize.minimize(lambda v: self.error(v) ** 2, v, tol=1e-13, **options).x

    def distance(self):
        """The least that rotations leave below the diagonals of the two slices."""

        def below(v):
            q, z = (linalg.expm(m - m.T) for m in v[: 2 * self.n**2].reshape(2, self.n, self.n))
            return np.sum(np.tril(np.einsum("ia,ijk,jb->kab", q, self.x, z), -1) ** 2)

        return min(optimize.minimize(below, v, tol=1e-7).fun for v in self.starts[:5]) ** 0.5


def test_prediction_one_meets_two_strict_minima_with_unlike_errors(results):
    plain, study = Plain(TWO_MINIMA), results["counterexamples"]["two_minima"]
    ridge = study["balance"][0]
    fits = sorted((plain.penalised(start, ridge) for start in plain.starts), key=plain.error)
    low, high = plain.error(fits[0]), plain.error(fits[-1])
    for fit in (fits[0], fits[-1]):
        assert np.linalg.norm(plain.gradient(fit, ridge)) < 1e-8
        assert np.linalg.eigvalsh(plain.hessian(fit, ridge))[0] > 1e-4
    assert plain.sizes(fits[0]).max() == pytest.approx(3, rel=0.1)  # So this penalty is μ₃.
    assert high / low > 1.05 / 0.95  # No error is within 5% of both.
    assert study["distance"] == pytest.approx([plain.distance()], abs=1e-8)
    for solver in ("als", "newton"):
        errors = np.array(study[solver]["error"])[study[solver]["ended"]]
        assert (errors.min(), errors.max()) == pytest.approx((low, high), abs=1e-6)


def test_prediction_two_meets_another_law_and_a_dearer_bound(results):
    plain, study = Plain(THREE_TERMS), results["counterexamples"]["three_terms"]
    assert linalg.eigvals(*np.moveaxis(THREE_TERMS, -1, 0)).imag.any()
    distance = plain.distance()
    fits = [plain.bounded(start) for start in plain.starts[:6]]
    fit = min((v for v in fits if plain.sizes(v).max() < 3 + 1e-6), key=plain.error)
    assert plain.error(fit) > 1.3 * (distance + 0.05 / 9)
    assert study["distance"] == pytest.approx([distance], abs=1e-8)
    assert study["bounded"]["error"] == pytest.approx([plain.error(fit)], abs=1e-6)
    curve = []
    for ridge in (1e-4, 1e-5, 1e-6):
        fit = plain.penalised(fit, ridge)
        curve.append([plain.sizes(fit).max(), plain.error(fit) - distance])
    growth, fall = np.log(curve[-1]) - np.log(curve[-2])
    assert -fall / growth == pytest.approx(1, abs=0.05)
    assert plain.sizes(fit).min() > 10
