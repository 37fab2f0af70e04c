"""What is done with a PARAFAC2 fit: remedies, rank, scores, resampling, files and TensorLy."""

import json

import numpy as np
import pandas as pd
import pytest

from jaxfit import InputError, cp, data, report
from jaxfit.cli import main


def test_remedies_are_priced_by_parafac2_fits(near_boundary):
    slices = near_boundary(-0.1, 0.003)
    result = cp.parafac2(slices, 2, starts=2)
    rows = {row.keyword: row for row in cp.remedies(slices, result).rows}
    assert list(rows) == [
        "ridge='auto'",
        "bound=3.0",
        "bound=1.0",
        "nonnegative=[0]",
        "rank=1",
        "rank=3",
    ]
    assert rows["bound=3.0"].error == pytest.approx(result.error)
    assert rows["bound=3.0"].predicted == pytest.approx(result.error, rel=0.01)
    assert rows["rank=1"].error == pytest.approx(cp.parafac2(slices, 1).error)
    curve = cp.size_curve(slices, result)
    assert curve.errors[-1] == pytest.approx(curve.predicted[-1], rel=1e-5)
    for other in (slices[:-1], [2 * x for x in slices]):
        with pytest.raises(InputError, match="fitted"):
            cp.remedies(other, result)


def test_the_planted_rank_is_chosen(planted):
    slices, _, loadings = planted(1e-5)
    slices.append(np.array([[1, 0.5], [0, 0.8], [0, 0]]) * [2, 0.4] @ loadings.T)  # Halves of four.
    choice = cp.choose_rank(slices, [1, 2], model="parafac2", splits=2, starts=2)
    one, two = choice.rows
    assert (choice.suggested, choice.split) == (2, "slices")
    assert two.held_out < one.held_out / 2
    assert two.core_consistency > 99 and two.split_half > 0.95
    halves = report.Report(choice.results[2], ranks=choice).figures()["halves"]
    assert [axes.get_title() for axes in halves.axes] == ["columns", ""]
    for asked in ({"split": "columns"}, {"orthogonal": 0}, {"noise": np.ones(6)}):
        with pytest.raises(InputError, match="PARAFAC2"):
            cp.choose_rank(slices, [1], model="parafac2", **asked)


@pytest.mark.parametrize("asked", [{}, {"ridge": 1e-3, "nonnegative": [0, 2]}])
def test_fitted_slices_get_their_own_scores(planted, asked):
    slices = planted(0.01, signs=np.array([[1, 1]] * 6 + [[1, 1 if asked else -1]]))[0]
    result = cp.parafac2(slices, 2, **asked)
    scores = cp.score(slices, result)
    assert np.allclose(scores.values, result.factors[0], atol=1e-7)
    left = [
        np.linalg.norm(x - m) / np.linalg.norm(x)
        for x, m in zip(slices, result.reconstruct(), strict=True)
    ]
    assert np.allclose(scores.errors, left)


def test_new_slices_are_scored_whatever_their_rows_size_and_gaps(planted):
    slices = planted()[0]
    result = cp.parafac2(slices, 2)
    longer = np.linalg.qr(np.random.default_rng(0).standard_normal((40, 6))).Q @ slices[2]
    own = result.factors[0][2]
    assert np.allclose(cp.score([-1e6 * longer, 0 * longer], result).values / 1e6, [own, 0 * own])
    longer[:, 1] = np.nan
    assert np.allclose(cp.score(longer, result).values, [own])
    for new, mode, words in (
        ([longer[:1]], 0, "slice 0 has 1"),
        ([longer[:, 1:]], 0, "slice 0 has 5"),
        (slices, 2, "its slices"),
    ):
        with pytest.raises(InputError, match=words):
            cp.score(new, result, mode)


def test_a_jackknife_is_the_spread_of_fits_without_each_slice(planted):
    slices = planted(0.005)[0]
    result = cp.parafac2(slices, 2, starts=1)
    found = cp.resample(slices, result, method="jackknife")
    fits = [cp.parafac2(slices[:k] + slices[k + 1 :], 2, starts=1) for k in range(7)]
    assert found.verdicts == ("optimum",) * 7
    assert np.allclose(
        found.errors[2], np.std([f.factors[2] for f in fits], axis=0) * 6**0.5, atol=1e-7
    )
    assert found.errors[1].max() < 0.1  # Each F was turned back to the result's own.
    with pytest.raises(InputError, match="its slices"):
        cp.resample(slices, result, "columns")


def test_a_limit_is_resampled_saved_and_reported(near_boundary, tmp_path):
    slices = near_boundary(-0.1, 0.003)
    result = cp.parafac2(slices, 2, starts=1)
    found = cp.resample(slices, result, method="jackknife")
    assert (found.no_optimum, found.blocks[0].refits) == (1, 7)
    assert max(np.nanmax(basis.errors) for basis in found.blocks[0].bases[1:]) < 0.02
    page = report.Report(result, resampling=found).write(tmp_path / "out").read_text()
    assert "cp.parafac2(x" in page and "The sum of terms 0 and 1" in page
    loaded = data.load(tmp_path / "out").result
    assert str(loaded) == str(result)
    assert np.array_equal(np.vstack(loaded.reconstruct()), np.vstack(result.reconstruct()))
    assert np.array_equal(loaded.limit.blocks[0].core, result.limit.blocks[0].core)
    profiles = pd.read_csv(tmp_path / "out/profiles.csv")
    assert np.allclose(profiles.iloc[:, 2:], np.vstack(result.profiles))


def test_results_go_to_tensorly_and_back(planted):
    tensorly = pytest.importorskip("tensorly")
    slices = planted(0.01)[0]
    result = cp.parafac2(slices, 2)
    theirs = cp.to_tensorly(result)
    rebuilt = tensorly.parafac2_tensor.parafac2_to_slices(theirs)
    assert np.allclose(np.vstack(rebuilt), np.vstack(result.reconstruct()))
    again = cp.parafac2(slices, 2, init=theirs)
    assert np.allclose(np.vstack(again.factors), np.vstack(result.factors), atol=1e-7)
    with pytest.raises(InputError, match="PARAFAC2"):
        cp.as_terms(theirs)


def test_the_command_fits_a_folder_and_scores_another(planted, tmp_path, capsys):
    slices = [x + 5 for x in planted(0.01)[0]]
    for folder, some in (("runs", slices), ("new", slices[:2])):
        (tmp_path / folder).mkdir()
        for k, x in enumerate(some):
            times = pd.Index(k / 8 + np.arange(len(x)), name="time")
            pd.DataFrame(x, times, list("abcdef")).to_csv(tmp_path / folder / f"run {k}.csv")
    line = ["fit", str(tmp_path / "runs"), "--model", "parafac2", "--rank", "2", "--json"]
    steps = ["--center", "0", "--scale", "2", "--starts", "2", "--bound", "3"]
    assert main([*line, *steps, "--out", str(tmp_path / "out")]) == 0
    fields, rows = json.loads(capsys.readouterr().out), np.vstack(slices)
    expected = cp.parafac2([(x - rows.mean(0)) / rows.std(0) for x in slices], 2, starts=2, bound=3)
    assert (fields["verdict"], fields["error"]) == (expected.verdict, pytest.approx(expected.error))
    profiles = pd.read_csv(tmp_path / "out/profiles.csv")
    assert profiles.iloc[4, :2].tolist() == ["run 1", 0.125] and len(profiles) == len(rows)
    assert main(["score", str(tmp_path / "out"), str(tmp_path / "new"), "--json"]) == 0
    assert np.allclose(
        json.loads(capsys.readouterr().out)["rows"], expected.factors[0][:2], atol=1e-6
    )
    refused = [
        "--nonnegative",
        "--orthogonal 0",
        "--loss huber",
        "--sparse",
        "--scale 1",
        "--samples 2",
    ]
    assert [main([*line, *flags.split()]) for flags in refused] == [2] * 6
