"""--resample and --noise."""

import csv
from pathlib import Path

import numpy as np
import pytest
from matplotlib.collections import LineCollection

from jaxfit import InputError, cp, data, report


def test_a_resampling_is_printed_saved_exported_and_drawn(jaxfit, x):
    out = jaxfit("fit x.csv --rank 2 --starts 2 --resample --count 6 --out out --json")
    saved, expected = data.load("out"), cp.resample(x, cp.fit(x, 2, starts=2), count=6)
    assert out["resampling"]["verdicts"] == list(saved.resampling.verdicts) == ["optimum"] * 6
    assert (out["resampling"]["lost"], out["resampling"]["no_optimum"]) == (0, 0)
    np.testing.assert_allclose(out["resampling"]["factors"][1]["low"], expected.low[1])
    np.testing.assert_allclose(saved.resampling.high[2], expected.high[2])
    rows = list(csv.DictReader(Path("out/intervals.csv").read_text().splitlines()))
    row = next(r for r in rows if (r["part"], r["label"]) == ("term 1", "ion3"))
    assert float(row["error"]) == pytest.approx(expected.errors[1][3, 1])
    assert Path("out/refits.csv").read_text().count("optimum") == 6
    assert "A bootstrap over site, with 6 refits" in Path(out["report"]).read_text("utf-8")
    axes = report.Report(saved.result, resampling=saved.resampling).figures()["loadings"].axes
    assert not axes[0].findobj(LineCollection)  # The samples have no bands.
    whiskers = np.array(axes[1].collections[0].get_segments())[:, :, 1]
    np.testing.assert_allclose(whiskers.T, [expected.low[1][:, 0], expected.high[1][:, 0]])
    with pytest.raises(InputError, match="another fit"):
        data.save("other.npz", cp.fit(2 * x, 2, starts=2), resampling=expected)


def test_a_resampled_block_is_saved_exported_and_drawn(x):
    turning = np.array([[[0.0, 1.0], [0.6, 0.0]], [[1.0, 0.0], [0.0, -0.15]]])
    y = np.tensordot(np.random.default_rng(0).normal(size=(6, 2)), turning, 1) + 0.01 * x[:, :2, :2]
    result = cp.fit(y, 2, starts=2)
    resampling = cp.resample(y, result, method="jackknife")
    page = report.Report(result, resampling=resampling)
    page.write("out")
    (block,), (own,) = data.load("out").resampling.blocks, resampling.blocks
    assert (block.refits, block.core.low.tolist()) == (6, own.core.low.tolist())
    rows = list(csv.DictReader(Path("out/intervals.csv").read_text().splitlines()))
    lows = [
        float(r["low"]) for r in rows if (r["part"], r["mode"]) == ("block 0: contrast", "mode 1")
    ]
    assert lows == own.bases[1].low[:, 1].tolist()
    assert "Bands and whiskers: 95% jackknife intervals" in page.html()


def test_the_noise_follows_the_labels_the_selection_and_the_scaling(jaxfit, x):
    noise = np.array([1.0, 2, 3, 4, 5])
    rows = [f"all,ion{j},0,{noise[j]}\n" for j in (4, 2, 0, 1, 3)]
    Path("sd.csv").write_text("".join(["site,ion,nm,value\n", *rows]))
    out = jaxfit(
        "fit x.csv --rank 2 --starts 2 --noise sd.csv --exclude ion=ion1 --scale nm --json"
    )
    kept = [0, 2, 3, 4]
    assert out["error"] == pytest.approx(cp.fit(x[:, kept], 2, noise=noise[kept, None]).error)


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--count 5", "Add --resample"),
        ("--resample jackknife --count 5", "Add --resample bootstrap"),
        ("--resample --count 1", "count must be"),
        ("--resample --exclude 0=0,1,2,3", "has 2 observed slices"),
        ("--noise 0", "--noise must be a positive"),
        ("--noise absent.npy", "--noise takes a number or a file"),
        ("--noise short.npy", "length 1 in each mode"),
        ("--noise x.npy", "noise must be a positive"),
    ],
)
def test_bad_flags_are_refused_before_the_fit(refusal, x, flags, words):
    np.save("short.npy", np.ones((2, 1, 1)))
    assert words in refusal(f"fit x.npy --rank 2 {flags}")


def test_noise_is_refused_after_a_transform(refusal, x):
    np.save("x.npy", np.abs(x))
    assert "a transform changes it" in refusal("fit x.npy --rank 2 --noise 1 --transform sqrt")
