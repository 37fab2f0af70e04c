"""The flags that read and prepare a tensor."""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from jaxfit.cli import _source
from jaxfit.data._options import LAYOUTS


def prepared(*words):
    parser = argparse.ArgumentParser()
    _source.add_arguments(parser)
    return _source.load(parser.parse_args(words))


@pytest.mark.parametrize("crop", ["nm=410:420", "2=405-425", "nm=410,420"])
def test_levels_are_chosen_by_flags(x, crop):
    flags = ["--exclude", "site=s1, s4", "--exclude", "0=s5", "--crop", crop]
    np.testing.assert_array_equal(prepared("x.csv", *flags).tensor, x[[0, 2, 3], :, 1:3])
    np.testing.assert_array_equal(prepared("x.npy", "--exclude", "0=0,1").tensor, x[2:])
    assert prepared("x.csv", "--crop", "nm=:410", "--exclude", "nm=400.0").tensor.shape[2] == 1


def test_a_label_may_hold_a_comma(x):
    np.savez("x.npz", x=x, acid=["1,2-diol", "a", "b", "c", "d"])
    for labels, left in (("1,2-diol", 4), ('"1,2-diol",a', 3)):
        assert prepared("x.npz", "--exclude", f"acid={labels}").tensor.shape[1] == left


def test_a_transform_and_rare_levels(x):
    counts = np.abs(x) * (np.arange(5) > 0)[:, None]
    np.save("counts.npy", counts)
    flags = ["--transform", "clr", "--clr-mode", "1", "--pseudocount", "2", "--prevalence", "1=0.1"]
    logs = np.log(counts + 2)
    expected = (logs - logs.mean(1, keepdims=True))[:, 1:]
    np.testing.assert_allclose(prepared("counts.npy", *flags).tensor, expected)


def test_an_excluded_sample_is_scored_from_the_same_file(x, jaxfit):
    np.save("more.npy", np.concatenate([x, 2 * x[:1]]))
    jaxfit("fit more.npy --rank 2 --exclude 0=6 --out out --fill filled.npy")
    np.testing.assert_array_equal(np.load("filled.npy"), x)
    rows = np.array(jaxfit("score out more.npy --json")["rows"])
    np.testing.assert_allclose(rows[6], 2 * rows[0])


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--exclude s1", "give MODE=LABELS"),
        ("--exclude site=s9", "no level 's9'"),
        ("--crop nm=400", "give MODE=LOW:HIGH"),
        ("--crop nm=400:410 --crop 2=420:430", "twice"),
        ("--transform log1p", "not negative"),
    ],
)
def test_a_bad_choice_is_refused(x, refusal, flags, message):
    assert message in refusal(f"fit x.csv --rank 2 {flags}")


def test_reading_flags(x):
    assert _source._LAYOUTS == LAYOUTS  # listed twice, so that --help imports no reader
    Path("t.txt").write_text("1 3 1 4\n1 1 2 -9\n2 2 1 OVER\n2 3 2 5\n")
    flags = ["--missing", "-9", "--missing", "OVER", "--layout", "long", "--variable", "column 4"]
    zeros = prepared("t.txt", *flags, "--absent", "zero").tensor.values
    assert (np.isnan(zeros).sum(), np.nansum(zeros), np.sum(zeros == 0)) == (2, 9, 8)
    assert prepared("t.txt", *flags, "--sort").tensor.modes[1].labels == (1, 2, 3)
    modes = prepared("x.npy", "--labels", "1=0:0.4:0.1", "--labels", "2=a,b,c,7").tensor.modes
    assert (modes[1].labels, modes[2].labels) == ((0, 0.1, 0.2, 0.3, 0.4), ("a", "b", "c", "7"))


def test_one_command_takes_readings_to_amounts_and_an_openfluor_file(x, jaxfit, refusal):
    em, ex = np.arange(370, 431, 15), np.arange(305, 351, 15)
    terms = [np.abs(np.random.default_rng(1).normal(size=(n, 2))) + 0.1 for n in (6, 5, 4)]
    true, blank = np.einsum("ir,jr,kr->ijk", *terms), np.full((5, 4), 2.0)
    for folder in ("eems", "abs", "new"):
        Path(folder).mkdir()
    pd.DataFrame(blank, em, ex).to_csv("eems/blank.csv")
    for n, values in enumerate(true):  # 0.1 n per cm everywhere dims a sample by 10 ** (0.1 n)
        pd.DataFrame(values * 114 / 10 ** (0.1 * n) + blank, em, ex).to_csv(f"eems/s{n}.csv")
        Path(f"abs/s{n}.csv").write_text(f"300,{0.5 * n}\n500,{0.5 * n}\n")
    steps = "--blank --absorbance abs --path-length 5 --raman-units --below-excitation"
    jaxfit(f"fit eems --rank 2 {steps} --out out --openfluor o.txt")
    peaks = terms[0] * terms[1].max(0) * terms[2].max(0)
    amounts = pd.read_csv("out/amounts.csv").filter(like="term").to_numpy()
    np.testing.assert_allclose(np.sort(amounts), np.sort(peaks), rtol=1e-5)
    assert Path("o.txt").read_text() == Path("out/openfluor.txt").read_text()
    pd.DataFrame(2 * true[0] * 114 + blank, em, ex).to_csv("new/s0.csv")
    assert "no absorbance for 's0'" in refusal("score out new")
    jaxfit("score out new --absorbance abs --amounts --out new.csv")
    np.testing.assert_allclose(pd.read_csv("new.csv").filter(like="term"), 2 * amounts[:1], 1e-5)
