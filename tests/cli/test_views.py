"""Several sources: reading each as a view, their own flags, and what is written of them."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from jaxfit import InputError, cp, data
from jaxfit.cli import main

SUBJECTS = [f"s{i}" for i in range(8)]


@pytest.fixture
def study(tmp_path, monkeypatch):
    """A long table, and a matrix in other units that lacks s0 and is in another order."""
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    a, b, c, v = (rng.standard_normal((n, 2)) for n in (8, 5, 4, 6))
    a[1:] -= a[1:].mean(axis=0)
    x = np.einsum("ir,jr,kr->ijk", a, b, c) + 0.01 * rng.standard_normal((8, 5, 4))
    y = 100 * a @ v.T + 1000
    index = pd.MultiIndex.from_product(
        [SUBJECTS, range(5), list("pqrs")], names=["id", "day", "marker"]
    )
    pd.Series(x.ravel(), index, name="value").to_csv("a.csv")
    frame = pd.DataFrame(y, pd.Index(SUBJECTS, name="id"), list("uvwxyz"))
    frame.iloc[:0:-1].to_csv("b.csv")
    return frame


def test_two_sources_are_fitted_saved_filled_and_scored(study, capsys):
    flags = [
        "--for",
        "b",
        "--center",
        "0",
        "--scale",
        "1",
        "--out",
        "out",
        "--fill",
        "filled.npy",
        "--json",
    ]
    assert main(["fit", "a.csv", "b.csv", "--rank", "2", *flags]) == 0
    found = json.loads(capsys.readouterr().out)
    assert (found["verdict"], list(found["views"])) == ("optimum", ["a", "b"])
    assert np.load("filled-b.npy") == pytest.approx(study.to_numpy(), rel=0.01)

    result, steps = data.load("out")
    assert (steps.views["a"].center, steps.views["b"].center) == ((), (0,))
    assert result.views["b"].weights.tolist() == found["views"]["b"]["weights"]
    assert pd.read_csv("out/shares.csv")["share"].tolist() == pytest.approx(
        [share for view in result.views.values() for share in view.shares]
    )
    assert "What is common, and what is private" in Path("out/report.html").read_text()

    study.iloc[:2, ::-1].to_csv("new.csv")
    assert main(["score", "out", "b=new.csv", "--json"]) == 0
    scores = json.loads(capsys.readouterr().out)["rows"]
    assert np.array(scores) == pytest.approx(result.factors[0][:2], abs=0.02)


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("a.csv b.csv --for b --names 0=patient", "no shared mode"),
        ("a.csv b.csv --for b --names 1=marker", "'marker' has two meanings"),
        ("a.csv b.csv --scale marker", "b: .*no mode 'marker'.*--for NAME"),
        ("a.csv b.csv --for c --scale 1", "name one of the sources, a, b"),
        ("a.csv a.csv", "Two sources are called 'a'"),
        ("p=b.csv q=b.csv r=b.csv", "pattern in quotes"),
        ("a.csv b.csv --weights a=1", "Give each view one weight"),
        ("a.csv b.csv --loss huber", "no --loss"),
        ("a.csv b.csv --model parafac2", "takes one source"),
        ("a.csv --weights 1", "for several sources"),
        ("a.csv --for a --scale 1", "one of several sources"),
    ],
)
def test_sources_that_cannot_be_fitted_together_are_refused(study, capsys, words, cause):
    assert main(["fit", "--rank", "1", *words.split()]) == 2
    assert pd.Series(capsys.readouterr().err).str.contains(cause).item()


MATRIX = np.array([[1.5, 2.5, 3.5, 4.5], [5.5, np.nan, 7.5, 8.5], [9.5, 0.5, 1.25, 2.25]])
FRAME = pd.DataFrame(MATRIX, pd.Index(list("abc"), name="id"), list("wxyz"))
LONG = FRAME.rename_axis(columns="gene").stack().dropna().rename("level").reset_index()


@pytest.mark.parametrize(
    ("text", "rows", "columns"),
    [
        (FRAME.to_csv(), "abc", "wxyz"),
        (FRAME.to_csv(sep=";", decimal=","), "abc", "wxyz"),
        (FRAME.reset_index().to_csv(), "abc", "wxyz"),
        (FRAME.assign(id=FRAME.index).to_csv(index=False), "abc", "wxyz"),
        (FRAME.rename_axis(None).to_csv(), "abc", "wxyz"),
        (FRAME.assign(group=list("ppq")).to_csv(), "abc", "wxyz"),
        (FRAME.set_axis([7, 3, 12]).rename_axis("id").to_csv(), (7, 3, 12), "wxyz"),
        (FRAME.set_axis([250, 255, 260, 265], axis=1).to_csv(), "abc", (250, 255, 260, 265)),
        (FRAME.to_csv(index=False), None, "wxyz"),
        (LONG.to_csv(index=False), "abc", "wxyz"),
        (LONG.assign(group=LONG["id"] == "a").to_csv(index=False), "abc", "wxyz"),
    ],
)
def test_a_view_may_be_a_matrix(tmp_path, text, rows, columns):
    (tmp_path / "m.csv").write_text(text)
    view = data.read(tmp_path / "m.csv", view=True)
    np.testing.assert_array_equal(view.values, MATRIX)
    assert [mode.labels for mode in view.modes] == [rows and tuple(rows), tuple(columns)]


def test_one_variable_is_a_matrix_and_a_tensor_is_still_a_tensor(study):
    study[["u"]].to_csv("one.csv")
    assert data.read("one.csv", view=True).values == pytest.approx(study[["u"]].to_numpy())
    wide = pd.read_csv("a.csv").pivot(index=["id", "day"], columns="marker", values="value")
    wide.reset_index().to_csv("wide.csv")
    wide.to_csv("keyed.csv")
    wide.assign(tube=[f"t{i}" for i in range(len(wide))]).to_csv("tubes.csv")
    for name in ("a.csv", "keyed.csv", "wide.csv", "tubes.csv"):
        assert data.read(name, view=True).values == pytest.approx(data.read("a.csv").values)


def test_a_coupled_result_is_saved_only_with_the_steps_of_its_views(study):
    views = {name: data.read(f"{name}.csv", view=True) for name in "ab"}
    result = cp.coupled(views, 2)
    loaded = data.load(data.save("plain.npz", result)).result
    assert loaded.records == result.records and str(loaded) == str(result)
    with pytest.raises(InputError, match="data.couple"):
        data.save("other.npz", result, data.preprocess(views["a"]))
