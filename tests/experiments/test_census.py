import numpy as np
import pytest

from checks.reference.limit import plant
from experiments.census import _fits, _tally
from experiments.census.__main__ import main
from experiments.census._fits import Case, Outcome


def rows(table):
    cells = [line.strip("| ").split(" | ") for line in table.splitlines()[2:]]
    return {name: rest for name, *rest in cells}


def test_a_quick_census_counts_the_verdicts_and_resumes(tmp_path, capsys, monkeypatch):
    x = plant((5, 5, 4), (2,), 0.01).x
    np.save(tmp_path / "limit.npy", np.concatenate([x[:4], -x[:4]]))  # Centring changes nothing.
    words = ["--data", str(tmp_path / "limit.npy"), "--out", str(tmp_path / "log.jsonl")]
    assert main([*words, "--ranks", "1"]) == 0
    capsys.readouterr()
    fitted, fit = [], _fits.fit
    monkeypatch.setattr(_fits, "fit", lambda case: fitted.append(case.rank) or fit(case))
    assert main([*words, "--quick"]) == 0
    assert fitted == [2] * 4
    table = rows(capsys.readouterr().out)
    assert table["rank 1"][:4] == ["4", "0.0%", "0.0%", "100.0%"]
    assert table["limit.npy"] == table["**all**"]
    assert table["**all**"] == ["8", "50.0%", "0.0%", "50.0%", "0.0%", "0.0%", "0.0%"]


def test_seeds_disagree_on_the_error_or_on_the_verdict():
    found = [("optimum", 0.5), ("optimum", 0.5), ("optimum", 0.4), ("optimum", 0.41)]
    found += [("undecided", 0.3), ("no_optimum", 0.3), ("no_optimum", 0.2), ("no_optimum", 0.2)]
    outcomes = {
        Case("x", n >= 4, 1 + n // 2 % 2, n % 2): Outcome(verdict, "local", None, error, "", 0)
        for n, (verdict, error) in enumerate(found)
    }
    shares = ["37.5%", "12.5%", "0.0%", "50.0%", "25.0%", "-"]
    assert rows(_tally.table(outcomes))["x"] == ["8", *shares]


def test_the_share_with_a_caution_is_of_the_optima():
    found = [("optimum", ["cancels"]), ("optimum", []), *[("no_optimum", ["diverges"])] * 2]
    outcomes = {
        Case("x", n >= 2, 2, n % 2): Outcome(verdict, "local", None, 0.5, "", 0, cautions)
        for n, (verdict, cautions) in enumerate(found)
    }
    assert rows(_tally.table(outcomes))["x"][-1] == "50.0%"


@pytest.mark.parametrize("flag", ["--data", "--out"])
def test_a_file_of_another_kind_is_refused_and_left_alone(tmp_path, flag):
    (notes := tmp_path / "notes.md").write_text("mine\n")
    with pytest.raises(SystemExit, match="2"):
        main([flag, str(notes)])
    assert notes.read_text() == "mine\n"
