"""The flags that read and prepare a tensor."""

import argparse

import numpy as np
import pytest

from jaxfit.cli import _source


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
