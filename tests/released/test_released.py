"""Programs written against a release keep working, and what it saved opens whole."""

import json
import pickle
import runpy
import shutil
from collections.abc import Mapping
from pathlib import Path

import jax
import numpy as np
import pytest

from jaxfit import cli, cp, data, report
from tests.released import record

RELEASES = sorted(Path(__file__).parent.glob("format-*"))
OPTIONAL_KINDS = ("VAR_POSITIONAL", "VAR_KEYWORD")
# Defaults that are now None, to tell "not given" from a value. An old call means what it did.
RESPELLED = {
    "jaxfit.cp.score": {"mode"},
    "jaxfit.cp.amounts": {"mode"},
    "jaxfit.cp.resample": {"mode"},
    "jaxfit.report.Report": {"samples"},
    "fit": {"--samples", "--remedies"},
    "rank": {"--samples"},
    "score": {"--mode"},
}

each_release = pytest.mark.parametrize("release", RELEASES, ids=lambda release: release.name)


def each_recorded(file, part=None):
    """Gives a test each `release`, each `name` in that file of it, and what is recorded, `old`."""
    cases = []
    for release in RELEASES:
        recorded = json.loads((release / file).read_text())
        for name, old in (recorded[part] if part else recorded).items():
            cases.append(pytest.param(release, name, old, id=f"{release.name}-{name}"))
    return pytest.mark.parametrize(("release", "name", "old"), cases)


@pytest.fixture(scope="module")
def now():
    return record.interface()


def as_now(recorded, owner, name):
    return recorded | {"default": "None"} if name in RESPELLED.get(owner, ()) else recorded


def assert_takes_the_same_calls(old, new):
    by_name = {parameter["name"]: parameter for parameter in new}
    for at, parameter in enumerate(old):
        kept = by_name.pop(parameter["name"])
        assert parameter.items() <= kept.items()
        assert parameter["kind"] in ("KEYWORD_ONLY", "VAR_KEYWORD") or new[at] is kept
    assert all("default" in added or added["kind"] in OPTIONAL_KINDS for added in by_name.values())


@each_recorded("interface.json", "names")
def test_a_released_name_takes_the_same_calls(now, release, name, old):
    new = now["names"][name]
    expected = [as_now(parameter, name, parameter["name"]) for parameter in old["parameters"]]
    assert_takes_the_same_calls(expected, new["parameters"])
    assert set(old.get("fields", ())) <= {*new.get("fields", ()), *new.get("members", ())}
    for member, parameters in old.get("members", {}).items():
        assert_takes_the_same_calls(parameters, new["members"][member])


def test_the_respelled_defaults_still_mean_the_first_mode():
    x = record.measured()
    result = cp.fit(x, 2, starts=4)
    assert cp.score(x, result).labels == cp.amounts(result).labels == x.modes[0].labels
    assert len(cp.resample(x, result, method="jackknife").verdicts) == x.shape[0]


@each_recorded("interface.json", "commands")
def test_a_released_command_takes_the_same_flags(now, release, name, old):
    new = now["commands"][name]
    for flag, recorded in old.items():
        was = as_now(recorded, name, flag)
        assert (new[flag]["values"], new[flag]["default"]) == (was["values"], was["default"])
        assert set(was["choices"]) <= set(new[flag]["choices"])
    assert all(old.get(flag, {}).get("required") for flag in new if new[flag]["required"])


@each_release
def test_a_program_written_for_a_release_runs(release, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(cli, "_configure_jax", lambda: None)  # which would outlast this test
    runpy.run_path(str(release / "program.py"))


def assert_holds(new, old, where=""):
    """`new` may have more fields. Numbers that are computed on loading may round differently."""
    if isinstance(old, dict):
        named = {str(key): new[key] for key in new} if isinstance(new, Mapping) else None
        for name in old.keys() - {"table"}:  # whose words may improve
            part = getattr(new, name) if named is None else named[name]
            assert_holds(part, old[name], f"{where}.{name}")
    elif isinstance(old, list):
        items = new.tolist() if hasattr(new, "tolist") else new
        for at, pair in enumerate(zip(items, old, strict=True)):
            assert_holds(*pair, f"{where}[{at}]")
    else:
        expected = pytest.approx(old, rel=1e-9, abs=1e-12) if isinstance(old, float) else old
        assert record.plain(new) == expected, where


@each_recorded("content.json")
def test_a_released_result_opens_whole_and_survives_saving_again(tmp_path, release, name, old):
    assert_holds(record.content(release / name), old)
    saved = data.load(release / name)
    extras = {"calibration": saved.calibration, "resampling": saved.resampling}
    assert_holds(record.content(data.save(tmp_path / "again.npz", *saved, **extras)), old)


@each_release
def test_released_results_can_still_be_used(release):
    result, steps = data.load(release / "preprocessed.npz")
    scores = cp.score(steps.apply(record.measured()), result)
    np.testing.assert_allclose(scores.values, result.factors[0], atol=1e-6)
    assert data.load(release / "no-optimum.npz").result.limit.error_at(1e9) < 1e-6


@each_release
def test_a_released_folder_is_known_as_ours_when_overwritten(tmp_path, release):
    folder = shutil.copytree(release / "out", tmp_path / "out")
    report.Report(data.load(release / "optimum.npz").result).write(folder, overwrite=True)
    assert data.load(folder).result.modes[0].labels is None
    assert not (folder / "slices.csv").exists()


def unpickled(release, name):
    return pickle.loads((release / "pickles" / f"{name}.pickle").read_bytes())


@each_recorded("pickles.json")
def test_a_pickle_opens_whole_and_prints(tmp_path, release, name, old):
    thing = unpickled(release, name)
    assert_holds(thing, old)
    record.plain(thing)  # reads each field and property of today's class, old or new
    for shown in ("__str__", "__repr__", "_repr_html_"):
        assert not hasattr(thing, shown) or getattr(thing, shown)()
    if isinstance(thing, cp.Result | cp.Parafac2Result):
        again = data.load(data.save(tmp_path / "again.npz", thing)).result
        assert_holds(again, {field: old[field] for field in ("verdict", "factors", "limit")})


@each_release
def test_pickles_can_still_be_used(release):
    steps, result = unpickled(release, "preprocessed"), unpickled(release, "loaded").result
    scores = cp.score(steps.apply(unpickled(release, "tensor")), result)
    np.testing.assert_allclose(scores.values, result.factors[0], atol=1e-6)
    assert "optimum" in unpickled(release, "report").html()


@each_release
def test_training_resumes_from_a_monitored_checkpoint_as_the_manual_says(release):
    (optimiser, params), saved = record.watched(), np.load(release / "monitor.checkpoint")
    fresh = optimiser.init(params)
    shape = jax.tree.structure(fresh.inner)
    arrays = jax.tree.unflatten(shape, [saved[f"arr_{n}"] for n in range(shape.num_leaves)])
    for inner in (arrays, unpickled(release, "monitor").inner):
        step, _ = optimiser.update(saved["params"], fresh._replace(inner=inner), saved["params"])
        np.testing.assert_allclose(step, saved["step"], rtol=1e-6)
