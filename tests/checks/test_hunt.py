"""A short run of the hunt finds nothing, and the hunt finds each kind of fault that is planted."""

from dataclasses import replace

import numpy as np
import pytest

from checks.hunt import _faults, _trials
from checks.hunt.__main__ import main
from jaxfit import cp


def drawn(kind, loss, seed):
    return kind(np.random.default_rng(seed), loss)


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("kind", [_trials.cancelling, _trials.growing, _trials.finite])
def test_planted_answers_get_no_false_verdict(kind, seed):
    assert _faults.run(drawn(kind, "squares", seed), seed).faults == []


@pytest.mark.parametrize("loss", ["huber", "poisson"])
def test_planted_growth_gets_no_false_verdict_under_a_loss(loss):
    assert _faults.run(drawn(_trials.growing, loss, 11), 0).faults == []


@pytest.mark.parametrize("seed", [1, 2])
@pytest.mark.parametrize("loss", ["squares", "huber", "poisson"])
def test_a_missing_slice_a_permutation_or_sparse_storage_changes_no_answer(loss, seed):
    verdicts, faults = _faults.run(drawn(_trials.noisy, loss, seed), seed)
    assert faults == []
    assert set(verdicts) in ({"optimum"}, {"no_optimum"})


def test_a_term_that_overflows_the_loss_where_data_are_missing_raises_nothing():
    assert _faults.run(drawn(_trials.awkward, "poisson_log", 189), 189).faults == []


def test_planted_faults_are_found():
    trial = replace(drawn(_trials.noisy, "squares", 1), options={})
    sound = cp.fit(trial.x, 1, starts=1)
    trial = replace(trial, rank=1)

    def faults(truth="unknown", **changes):
        known, result = replace(trial, truth=truth), replace(sound, **changes)
        return " ".join(
            [*_faults.against_truth(known, result), *_faults.against_data(known, result)]
        )

    assert faults() == ""
    assert "where none exists" in faults("limit")
    assert "the error is given" in faults(error=0.99 * sound.error)
    assert "just beside it" in faults(weights=1.1 * sound.weights)
    limit = cp.Limit(2 * sound.error, -1.0, 2, (0,))
    assert "options ensure one" in faults("exists", verdict="no_optimum", limit=limit)
    assert "the model returned has" in faults(limit=limit)
    assert "C = -1" in faults(limit=limit)


def test_the_command_resumes_and_exits_1_on_a_fault(monkeypatch, tmp_path, capsys):
    def run(_, seed):
        return _faults.Outcome(["optimum"], ["planted"] * (seed == 2))

    monkeypatch.setattr("checks.hunt.__main__.run", run)
    out = ["--out", str(tmp_path / "hunt.jsonl")]
    assert main(["--fits", "2", *out]) == 0
    assert main(["--fits", "4", *out]) == 1
    assert "4 fits in 4 trials, of which 1 have a fault" in capsys.readouterr().out
