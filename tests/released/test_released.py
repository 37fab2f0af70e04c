"""Programs written against a release keep working, and what it saved opens whole."""

import json
import pickle
import shutil
from pathlib import Path

import jax
import numpy as np
import pytest

from jaxfit import cp, data, report
from tests.released import write

RELEASE = Path(__file__).with_name("0.1.0")
THEN = json.loads((RELEASE / "interface.json").read_text())
SAVED = json.loads((RELEASE / "content.json").read_text())
OPTIONAL_KINDS = ("VAR_POSITIONAL", "VAR_KEYWORD")


@pytest.fixture(scope="module")
def now():
    return write.interface()


def assert_takes_the_same_calls(old, new):
    by_name = {parameter["name"]: parameter for parameter in new}
    for at, parameter in enumerate(old):
        kept = by_name.pop(parameter["name"])
        assert parameter.items() <= kept.items()
        assert parameter["kind"] in ("KEYWORD_ONLY", "VAR_KEYWORD") or new[at] is kept
    assert all("default" in added or added["kind"] in OPTIONAL_KINDS for added in by_name.values())


@pytest.mark.parametrize("name", THEN["names"])
def test_a_released_name_takes_the_same_calls(now, name):
    old, new = THEN["names"][name], now["names"][name]
    assert_takes_the_same_calls(old["parameters"], new["parameters"])
    assert set(old.get("fields", ())) <= {*new.get("fields", ()), *new.get("members", ())}
    for member, parameters in old.get("members", {}).items():
        assert_takes_the_same_calls(parameters, new["members"][member])


@pytest.mark.parametrize("command", THEN["commands"])
def test_a_released_command_takes_the_same_flags(now, command):
    old, new = THEN["commands"][command], now["commands"][command]
    for name, flag in old.items():
        assert (new[name]["values"], new[name]["default"]) == (flag["values"], flag["default"])
        assert set(flag["choices"]) <= set(new[name]["choices"])
    assert all(old.get(name, {}).get("required") for name in new if new[name]["required"])


def assert_holds(new, old):
    """`new` may have more fields. Numbers that are computed on loading may round differently."""
    if isinstance(old, dict):
        for name in old:
            assert_holds(new[name], old[name])
    elif isinstance(old, list):
        for pair in zip(new, old, strict=True):
            assert_holds(*pair)
    else:
        assert new == (pytest.approx(old, rel=1e-9, abs=1e-12) if isinstance(old, float) else old)


@pytest.mark.parametrize("name", SAVED)
def test_a_released_result_opens_whole_and_survives_saving_again(tmp_path, name):
    assert_holds(write.content(RELEASE / name), SAVED[name])
    again = data.save(tmp_path / "again.npz", *data.load(RELEASE / name))
    assert_holds(write.content(again), SAVED[name])


def test_released_results_can_still_be_used():
    result, steps = data.load(RELEASE / "preprocessed.npz")
    scores = cp.score(steps.apply(write.measured()), result)
    np.testing.assert_allclose(scores.values, result.factors[0], atol=1e-6)
    assert data.load(RELEASE / "no-optimum.npz").result.limit.error_at(1e9) < 1e-6


def test_a_released_folder_is_known_as_ours_when_overwritten(tmp_path):
    folder = shutil.copytree(RELEASE / "out", tmp_path / "out")
    report.Report(data.load(RELEASE / "optimum.npz").result).write(folder, overwrite=True)
    assert data.load(folder).result.modes[0].labels is None
    assert not (folder / "slices.csv").exists()


def test_a_pickled_result_opens_and_can_be_saved(tmp_path):
    result = pickle.loads((RELEASE / "no-optimum.pickle").read_bytes())
    assert "no optimum" in str(result)
    assert_holds(write.content(data.save(tmp_path / "again.npz", result)), SAVED["no-optimum.npz"])


def test_training_resumes_from_a_monitored_checkpoint_as_the_manual_says():
    (optimiser, params), saved = write.watched(), np.load(RELEASE / "monitor.checkpoint")
    fresh = optimiser.init(params)
    shape = jax.tree.structure(fresh.inner)
    inner = jax.tree.unflatten(shape, [saved[f"arr_{n}"] for n in range(shape.num_leaves)])
    step, _ = optimiser.update(saved["params"], fresh._replace(inner=inner), saved["params"])
    np.testing.assert_allclose(step, saved["step"], rtol=1e-6)
