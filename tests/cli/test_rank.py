from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from jaxfit import cp, data
from jaxfit.cli._rank import _ranks
from jaxfit.cp._analysis._suggest import RankRow


def test_the_suggested_rank_is_reported_and_saved(jaxfit, x):
    out = jaxfit("rank x.csv --ranks 2 --split site --splits 3 --out out --json")
    (row,) = out["rows"]
    assert (out["suggested"], out["split"], row["verdict"]) == (2, "site", "optimum")
    assert row["error"] == out["result"]["error"] == data.load("out").result.error
    assert "Choice of rank" in Path(out["report"]).read_text("utf-8")
    assert len(row["splits"]) == 3
    for name in ("ranks", "halves"):
        assert Path(f"out/{name}.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(("suggested", "shown"), [(3, "third"), (None, "second")])
def test_the_fit_shown_is_the_suggested_or_else_the_best_supported(
    jaxfit, x, monkeypatch, suggested, shown
):
    fitted, asked = vars(cp.fit(x, 2)), {}
    results = {2: "second", 3: "third"}
    results = {rank: cp.Result(**fitted | {"reason": text}) for rank, text in results.items()}
    rows = tuple(RankRow(rank, "optimum", 0.1, 99, None, 1, 1, 0.5, 0.2, 0) for rank in results)
    choice = cp.RankChoice(rows, suggested, ("Because.",), "site", results)
    monkeypatch.setattr(
        cp, "choose_rank", lambda x, ranks, **rest: asked.update(rest, ranks=ranks) or choice
    )
    lines = jaxfit("rank x.npy --ranks 2-3 --nonnegative --seed 5").splitlines()
    assert "Because." in lines
    assert any(shown in line for line in lines)
    assert {"ranks": [2, 3], "nonnegative": True, "seed": 5}.items() <= asked.items()


@given(st.lists(st.tuples(st.integers(1, 50), st.integers(0, 5)), min_size=1))
def test_runs_and_single_ranks_mix(runs):
    text = ", ".join(f"{first}-{first + more}" if more else f"{first}" for first, more in runs)
    assert _ranks(text) == [first + step for first, more in runs for step in range(more + 1)]


@pytest.mark.parametrize("ranks", ["0-3", "6-1", "two", "1.5", "1,", "-2", "1-9999999999"])
def test_bad_ranks_are_refused(refusal, ranks):
    assert "such as 1-6" in refusal(f"rank x.npy --ranks={ranks}")
