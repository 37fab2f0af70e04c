"""--smooth, from a feature table to the scores of subjects who were seen on other days."""

import numpy as np
import pandas as pd
import pytest

from jaxfit import data

READ = "--modes subject,day --metadata"


def write_study(folder, name, days):
    """One term, whose curve is a cubic. Each subject misses every third day."""
    visits = [(i, day) for i in range(12) for k, day in enumerate(days) if (i + k) % 3]
    samples = pd.DataFrame(visits, columns=["subject", "day"]).rename("S{}".format)
    heights = (1 + samples.subject) * (1 + (samples.day / 50) ** 3)
    table = pd.DataFrame(np.outer(np.arange(1, 8), heights), list("abcdefg"), samples.index)
    table.rename_axis("taxon").to_csv(folder / f"{name}.csv")
    samples.rename_axis("sample").to_csv(folder / f"{name}-samples.csv")
    return f"{folder / name}.csv {READ} {folder / name}-samples.csv"


def test_new_subjects_are_scored_on_a_saved_smooth_fit(jaxfit, tmp_path):
    old, new = (
        write_study(tmp_path, "old", range(0, 98, 7)),
        write_study(tmp_path, "new", [1, 40, 80]),
    )
    fit = jaxfit(f"fit {old} --rank 1 --smooth day=5 --out {tmp_path}/out --json")
    assert fit["verdict"] == "optimum"
    result = data.load(tmp_path / "out").result
    assert result.options.smooth == {1: 5}
    jaxfit(f"score {tmp_path}/out {new} --out {tmp_path}/scores.csv")
    scores = pd.read_csv(tmp_path / "scores.csv")["term 0"]
    assert scores.to_numpy() == pytest.approx(result.factors[0][:, 0], abs=1e-4)


def test_a_mode_is_smoothed_once(refusal, tmp_path):
    source = write_study(tmp_path, "old", range(0, 98, 7))
    assert "twice" in refusal(f"fit {source} --rank 1 --smooth day=5 --smooth day=auto")
