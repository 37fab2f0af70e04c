import csv
import dataclasses
import html
import re
import shlex
import subprocess
import sys
from argparse import Namespace
from pathlib import Path

import numpy as np
import pytest
import scipy.io

from jaxfit import cli, cp, data, report
from jaxfit.cli import _source
from jaxfit.cli._extras import Extras
from jaxfit.cp import _exports
from jaxfit.cp._analysis._diagnose import Outlier


@pytest.fixture
def w(x):
    """A tensor with no best fit at rank 2, as w.npy."""
    np.save("w.npy", np.dstack([np.eye(2), [[0, -1], [1, 0]]]))


@pytest.fixture
def saved(x):
    """A fit of the preprocessed table, as saved.npz."""
    prepared = data.preprocess(data.read("x.csv"), center="site", scale="nm")
    result = cp.fit(prepared.tensor, 2)
    data.save("saved.npz", result, prepared)
    return result


@pytest.fixture
def asked(saved, monkeypatch):
    """The arguments of the last `cp.fit`, which is spared the compilation of each constraint."""
    seen = {}
    monkeypatch.setattr(_exports, "fit_model", lambda *_, **asked: seen.update(asked) or saved)
    return seen


def rows(path):
    return list(csv.reader(Path(path).read_text().splitlines()))


@pytest.mark.parametrize("scale", [1, 1e200, 1e-200])
def test_the_json_holds_the_model(jaxfit, x, scale):
    np.save("scaled.npy", scale * x)
    out = jaxfit("fit scaled.npy --rank 2 --json")
    assert [out[key] for key in ("verdict", "shape", "rank")] == ["optimum", [6, 5, 4], 2]
    assert out["limit"] is None
    weights = np.array(out["weights"]) / scale
    model = np.einsum("r,ir,jr,kr->ijk", weights, *out["factors"])
    assert out["error"] == pytest.approx(np.linalg.norm(x - model) / np.linalg.norm(x))
    np.testing.assert_allclose(out["sizes"], weights / np.linalg.norm(x))


def test_no_optimum_succeeds_and_only_names_the_remedies(jaxfit, w, monkeypatch):
    monkeypatch.delattr(cp, "remedies")
    limit = jaxfit("fit w.npy --rank 2 --json")["limit"]
    assert limit.pop("terms") == [0, 1]
    assert (limit.pop("kind"), limit.pop("regions")) == ("cancelling", [])
    assert limit.pop("holds_from") == 0
    assert limit == pytest.approx({"distance": 0.5, "constant": 0.03125, "exponent": 2}, rel=1e-3)
    words = jaxfit("fit w.npy --rank 2 --standard-errors")
    assert words.splitlines()[1].startswith("Verdict: no optimum")
    assert "Add --remedies" in words
    assert "No standard errors: --standard-errors needs" in words


def test_the_remedies_come_when_asked_and_with_a_report(jaxfit, w, monkeypatch):
    monkeypatch.setattr(cp, "remedies", lambda *_, **__: cp.Remedies((), 0.5, ("Priced.",)))
    assert "Priced." in jaxfit("fit w.npy --rank 2 --remedies")
    out = jaxfit("fit w.npy --rank 2 --out out --json")
    assert out["remedies"]["notes"] == ["Priced."]
    assert out["size_curve"]["errors"][-1] == pytest.approx(0.5 + 0.03125 / 30**2, abs=1e-6)
    assert "Priced." in Path(out["report"]).read_text("utf-8")


def test_out_writes_a_report_whose_parts_agree(jaxfit, x):
    line = "fit x.csv --rank 2 --center site --standard-errors --out a/b --json"
    out = jaxfit(line)
    result, steps = data.load("a/b")
    assert (result.weights.tolist(), result.error) == (out["weights"], out["error"])
    np.testing.assert_allclose(steps.undo(result.reconstruct()), x, atol=0.05)
    assert f"jaxfit {line}" in Path("a/b/report.html").read_text("utf-8")
    assert {path.stem for path in Path("a/b").glob("*.png")} == {"loadings", "size", "slices"}
    assert rows("a/b/loadings.csv")[2] == ["site", "s0", *map(str, out["factors"][0][0])]
    errors = out["standard_errors"]
    assert rows("a/b/standard-errors.csv")[1][2:] == list(map(str, errors["weight_errors"]))
    assert errors["noise"] == pytest.approx(0.01, rel=0.3)


def test_zeros_get_a_report_too(jaxfit, x):
    np.save("zeros.npy", 0 * x)
    assert "all zeros" in jaxfit("fit zeros.npy --rank 1 --out out")
    assert not data.load("out").result.weights.any()


@pytest.mark.parametrize("name", ["filled.csv", "filled.npy"])
def test_fill_restores_the_units_and_keeps_what_was_observed(jaxfit, x, name):
    holed = x.copy()
    holed[1, 2, 3] = np.nan
    np.save("holed.npy", holed)
    assert "1 of the 1 missing" in jaxfit(f"fit holed.npy --rank 2 --scale 1 --fill {name}")
    filled = data.read(name).values
    assert filled[1, 2, 3] == pytest.approx(x[1, 2, 3], abs=0.05)
    np.testing.assert_array_equal(filled[~np.isnan(holed)], x[~np.isnan(holed)])


def test_a_wholly_missing_slice_is_reported_without_nan(jaxfit, x):
    x[2] = np.nan
    np.save("holed.npy", x)
    out = jaxfit("fit holed.npy --rank 2 --out out --json")
    assert out["diagnosis"]["modes"][0]["residuals"][2] is None
    assert rows("out/slices.csv")[3] == ["mode 0", "2", "", ""]


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ("--nonnegative", {"nonnegative": True}),
        ("--nonnegative 0,nm --orthogonal ion", {"nonnegative": [0, "nm"], "orthogonal": "ion"}),
        ("--orthogonal 0 --bound 2 --ridge 1e-3", {"orthogonal": 0, "bound": 2, "ridge": 1e-3}),
        ("--starts 3 --seed 4", {"starts": 3, "seed": 4, "progress": False}),
    ],
)
def test_the_flags_reach_the_fit(jaxfit, asked, flags, expected):
    jaxfit(f"fit x.csv --rank 2 {flags}")
    assert expected.items() <= asked.items()


def test_a_saved_result_gives_a_start_and_fixed_factors(jaxfit, saved, asked):
    jaxfit("fit x.csv --rank 2 --init saved.npz --fixed saved.npz ion,2")
    np.testing.assert_equal(asked["init"].factors, saved.factors)
    np.testing.assert_equal(asked["fixed"], {1: saved.factors[1], 2: saved.factors[2]})


def test_a_terminal_gets_a_progress_bar(main, x, capsys, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    assert main(["fit", "x.npy", "--rank", "2"]) == 0
    out, err = capsys.readouterr()
    assert "%|" in err
    assert "%|" not in out


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("fit absent.npy --rank 2", "does not exist"),
        ("fit x.npy --rank 0", "rank must be"),
        ("fit x.npy --rank 1.5", "--rank"),
        ("fit x.npy --rank 2 --ridge -1", "ridge must be"),
        ("fit x.csv --rank 2 --orthogonal day", "no mode 'day'"),
        ("fit x.npy --rank 2 --init x.npy", "saved result"),
        ("fit x.npy --rank 3 --fixed saved.npz 1", "must have shape (5, 3)"),
        ("fit other.csv --rank 2 --fixed saved.npz ion", "labels of ion differ"),
        ("score saved.npz other.csv", "Level 0 of ion"),
        ("score saved.npz x.csv --out x.csv --overwrite", "would replace the data"),
        ("compare saved.npz absent", "does not exist"),
    ],
)
def test_bad_input_exits_2_with_its_cause(refusal, saved, line, cause):
    Path("other.csv").write_text(Path("x.csv").read_text().replace("ion0", "ion9"))
    assert cause in refusal(line)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("x.npy --out taken", "--overwrite"),
        ("x.npy --out x.csv/out", "not a folder"),
        ("taken --out taken --overwrite", "the data's folder"),
        ("x.npy --out=", "path is empty"),
        ("x.npy --fill x.csv", "--overwrite"),
        ("x.npy --fill x.xlsx", ".csv or .npy"),
    ],
)
def test_outputs_are_checked_before_any_work(refusal, x, monkeypatch, flags, cause):
    monkeypatch.delattr(data, "read")
    Path("taken").mkdir()
    Path("taken/report.html").write_text("earlier")
    assert cause in refusal(f"fit --rank 2 {flags}")
    assert Path("taken/report.html").read_text() == "earlier"


def test_the_fitted_samples_get_their_own_scores(jaxfit, x, saved):
    np.save("new.npy", np.concatenate([x[4:], np.full((1, 5, 4), np.nan)]))
    out = jaxfit("score saved.npz new.npy --json --out scores.csv")
    np.testing.assert_allclose(out["rows"][:2], saved.factors[0][4:], atol=1e-7)
    assert out["rows"][2] == [None, None]
    header, first, _, unmeasured = rows("scores.csv")
    assert (header, unmeasured) == (["site", "term 0", "term 1", "error"], ["2", "", "", ""])
    assert list(map(float, first[1:3])) == out["rows"][0]


def test_compare_matches_swapped_terms(jaxfit, saved):
    data.save("b.npz", dataclasses.replace(saved, factors=tuple(f[:, ::-1] for f in saved.factors)))
    out = jaxfit("compare saved.npz b.npz --ignore site --json")
    assert (out["score"], out["modes"]) == (pytest.approx(1), ["ion", "nm"])
    assert [match["terms"] for match in out["matches"]] == [[0, 1], [1, 0]]


def test_help_loads_no_jax_and_a_plain_fit_no_matplotlib(x):
    np.save("zeros.npy", 0 * x)
    code = (
        "import sys; from jaxfit.cli import main\n"
        "assert main(['fit', '--help']) == 0 and 'jax' not in sys.modules\n"
        "assert main(['fit', 'zeros.npy', '--rank', '1']) == 0\n"
        "assert not {'matplotlib', 'jinja2', 'pandas'} & set(sys.modules)"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@pytest.fixture
def known(x):
    """Two analytes' concentrations, in k.csv for all but the last sample, and their data, c.npy."""
    rng = np.random.default_rng(2)
    values, *spectra = (rng.random((n, 2)) for n in x.shape)
    np.save("c.npy", np.einsum("ir,jr,kr->ijk", values, *spectra))
    lines = [f"{i},{a},{b}\n" for i, (a, b) in enumerate(values[:-1])]
    Path("k.csv").write_text("".join(["id,=A,<b>\n", *reversed(lines)]))
    return values


def test_a_calibration_is_reported_saved_and_used_on_new_samples(jaxfit, known):
    out = jaxfit("fit c.npy --rank 2 --scale 0 --known k.csv --out out --json")
    np.testing.assert_allclose(out["concentrations"]["rows"], known, atol=1e-6)
    assert rows("out/amounts.csv")[1] == ["0", *map(str, out["amounts"]["rows"][0])]
    assert rows("out/concentrations.csv")[0] == ["mode 0", "'=A", "<b>"]
    assert len(rows("out/calibration.csv")) == 1 + 2 * 5
    assert "<td>&lt;b&gt;</td>" in Path("out/report.html").read_text("utf-8")
    np.save("new.npy", 10 * np.load("c.npy")[5:])
    words = jaxfit("score out new.npy --out new.csv")
    assert "ten times that sample" in words
    assert "The scaling has been undone" in words
    assert list(map(float, rows("new.csv")[1][1:])) == pytest.approx(10 * known[5])
    jaxfit("score out new.npy --amounts --out peaks.csv")
    peaks = np.array(rows("peaks.csv")[1][1:], float)
    assert peaks == pytest.approx(10 * np.array(out["amounts"]["rows"][5]))


def test_known_values_with_no_labels_lose_the_excluded_samples(jaxfit, known):
    scipy.io.savemat("k.mat", {"y": np.insert(known, 2, 99, axis=0)})
    np.save("more.npy", np.insert(np.load("c.npy"), 2, 7, axis=0))
    out = jaxfit("fit more.npy --rank 2 --exclude 0=2 --known k.mat --json")
    np.testing.assert_allclose(out["concentrations"]["rows"], known, atol=1e-6)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--known k.csv", "No label of known"),
        ("--known few.csv", "needs 3 samples"),
        ("--known absent.csv", "is not a file"),
        ("--known-variable y", "Give the file with --known"),
        ("--known k.csv --fill k.csv --overwrite", "would replace the data"),
        ("--samples day", "no mode 'day'"),
        ("--color-by sex --out out", "no metadata 'sex'"),
        ("--color-by sex", "Add --out"),
        ("--figures svg", "Add --out"),
        ("--term-names a,b,c --out out", "list of 2 term names"),
    ],
)
def test_the_samples_flags_are_checked_before_the_fit(refusal, known, monkeypatch, flags, cause):
    monkeypatch.delattr(cp, "fit")
    Path("few.csv").write_text("site,A\ns0,1\ns1,2\n")
    assert cause in refusal(f"fit x.csv --rank 2 {flags}")


def test_figures_can_be_vectors_with_named_terms(jaxfit, x):
    jaxfit('fit x.csv --rank 2 --starts 2 --figures svg --term-names ,"1,2-diol" --out out')
    drawing = Path("out/loadings.svg").read_text("utf-8")
    assert ">term 0<" in drawing and ">1,2-diol<" in drawing
    assert "term 1: 1,2-diol" in Path("out/report.html").read_text("utf-8")


def test_the_flag_in_the_report_drops_the_samples_that_stand_out(x, saved):
    Path("x.csv").write_text(Path("x.csv").read_text().replace("s1,", '"it\'s, 1",'))
    result = dataclasses.replace(saved, modes=data.read("x.csv").modes)
    prepared = data.preprocess(x, center=0, scale=2)
    found = cp.diagnose(prepared.tensor, result)
    outliers = tuple(Outlier(0, i, "", 1, 4, 1, 1, "leverage") for i in (4, 1))
    page = report.Report(result, diagnosis=dataclasses.replace(found, outliers=outliers)).html()
    flag = shlex.split(html.unescape(re.search("<code>(--exclude .*?)</code>", page)[1]))
    args = cli._parser().parse_args(["fit", "x.csv", "--rank", "2", *flag])
    assert _source.load(args).tensor.modes[0].labels == ("s0", "s2", "s3", "s5")


def test_compare_writes_the_aligned_model(jaxfit, saved):
    factors = (saved.factors[0][:3], -saved.factors[1], -saved.factors[2])
    modes = (saved.modes[0].take(range(3)), *saved.modes[1:])
    swapped = tuple(factor[:, ::-1] for factor in factors)
    data.save("b.npz", dataclasses.replace(saved, modes=modes, factors=swapped))
    out = jaxfit("compare saved.npz b.npz --ignore site --out aligned.csv --json")
    np.testing.assert_allclose(out["aligned"]["factors"][1], saved.factors[1])
    assert [row[1] for row in rows("aligned.csv")[2:6]] == ["s0", "s1", "s2", "ion0"]


def test_the_fit_is_saved_before_an_extra_that_is_interrupted(x, main, monkeypatch, capsys):
    def interrupted(*_, **__):
        assert data.load("out").result.rank == 2
        raise KeyboardInterrupt

    monkeypatch.setattr(cp, "resample", interrupted)
    monkeypatch.setattr(cp, "size_curve", pytest.fail)
    assert main(["fit", "x.npy", "--rank", "2", "--resample", "--out", "out"]) == 130
    said = capsys.readouterr().out
    assert "The fit is saved in out. Running the bootstrap" in said and "Skipped the boot" in said
    assert Path("out/report.html").exists()


def test_unasked_extras_get_only_what_the_fit_leaves_of_the_time_limit(monkeypatch, capsys):
    args = Namespace(time_limit=100, began=0, json=False, out=None)
    extras, limit = Extras(args), lambda progress, time_limit: time_limit
    monkeypatch.setattr("time.monotonic", lambda: 19)
    assert (extras.run("it", limit), extras.run("it", limit, asked=False)) == (100, 81)
    monkeypatch.setattr("time.monotonic", lambda: 101)
    assert extras.run("the remedies", limit, asked=False) is None
    assert "no time for the remedies" in capsys.readouterr().out


def test_remedies_can_be_left_out_of_a_report(x, jaxfit, monkeypatch):
    border = np.zeros((2, 2, 2))
    border[0, 0, 1] = border[0, 1, 0] = border[1, 0, 0] = 1
    np.save("border.npy", border)
    monkeypatch.setattr(cp, "remedies", pytest.fail)
    found = jaxfit("fit border.npy --rank 2 --no-remedies --out out --json")
    assert (found["verdict"], found["remedies"]) == ("no_optimum", None)


def test_fill_says_why_it_fills_nothing(x, jaxfit):
    assert "No entry was missing" in jaxfit("fit x.npy --rank 2 --fill all.npy")
    np.save("gap.npy", np.where(np.arange(6)[:, None, None] == 3, np.nan, x))
    said = jaxfit("fit gap.npy --rank 2 --fill none.npy")
    assert "0 of the 20 missing entries are filled" in said and "no data at all" in said
