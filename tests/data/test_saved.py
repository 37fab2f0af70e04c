import csv
import dataclasses
import io
import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from jaxfit.cp._result import Options

from jaxfit import InputError, cp, data
from jaxfit.data._writing import write_folder

# Written in format 1 from `example()`. Never write it again: every release must open it.
VERSION_1 = Path(__file__).with_name("saved-version-1.npz")
MODES = (
    data.Mode("sample", ("=1+1", "Ångström")),
    data.Mode("emission", (300.0, 400.0, 500.0)),
    data.Mode("excitation", (250.0, 300.0)),
)
RAW = data.Tensor(np.arange(12.0).reshape(2, 3, 2) ** 2, MODES)


def example():
    result = cp.Result(
        verdict=cp.Verdict.NO_OPTIMUM,
        weights=np.array([3e200, 2e200]),
        factors=(
            np.eye(2),
            np.array([[0.6, 0], [0.8, 0], [0, 1]]),
            np.array([[1, 0.6], [0, -0.8]]),
        ),
        error=1 / 3,
        sizes=np.array([3.0, 2.0]),
        limit=cp.Limit(0.25, 0.01, 2, (0, 1)),
        reason="Two terms cancel.",
        agreeing=5,
        options=Options(2, 8, 7, 1e-4, 3.0, nonnegative=(1,), orthogonal=0, fixed=(2,)),
        modes=MODES,
        notices=("A notice.",),
    )
    return result, data.preprocess(RAW, center=0, scale=2, rayleigh=(5, 0))


def assert_same(one, other):
    np.testing.assert_equal(dataclasses.asdict(one), dataclasses.asdict(other))
    assert (one.modes, one.options, one.limit) == (other.modes, other.options, other.limit)


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.mark.parametrize("fresh", [True, False], ids=["written now", "version 1"])
def test_a_saved_result_comes_back_whole(tmp_path, fresh):
    result, prepared = example()
    loaded, steps = data.load(data.save(tmp_path / "r", result, prepared) if fresh else VERSION_1)
    assert_same(loaded, result)
    assert loaded.verdict is cp.Verdict.NO_OPTIMUM
    np.testing.assert_allclose(steps.apply(RAW), prepared.tensor)
    np.testing.assert_allclose(steps.undo(prepared.tensor), np.where(prepared.mask, np.nan, RAW))
    assert np.isnan(steps.tensor).all()


def test_without_preprocessing_the_steps_change_nothing(tmp_path):
    saved = data.load(data.save(tmp_path / "r.npz", example()[0]))
    np.testing.assert_array_equal(saved.preprocessing.apply(RAW), RAW)


@given(st.text(), st.floats(allow_nan=False), st.floats(1e-300, 1e300))
def test_any_label_and_scale_survive(tmp_path_factory, text, number, weight):
    modes = (data.Mode(text, (text, "b")), data.Mode("n"), data.Mode("x", (number, 1.0)))
    result = dataclasses.replace(example()[0], modes=modes, weights=np.array([weight, 0]))
    assert_same(data.load(data.save(tmp_path_factory.mktemp("s") / "r", result)).result, result)


@given(st.integers(0, VERSION_1.stat().st_size - 1), st.booleans())
def test_damage_is_refused_or_harmless(tmp_path_factory, at, cut):
    content, path = bytearray(VERSION_1.read_bytes()), tmp_path_factory.mktemp("d") / "r.npz"
    content[at] ^= 0xFF
    path.write_bytes(content[:at] if cut else content)
    try:
        assert_same(data.load(path).result, example()[0])
    except InputError as error:
        assert str(path) in str(error)


@pytest.mark.parametrize(
    ("header", "arrays", "message"),
    [
        ({"version": 4}, {}, "version 4 .* Upgrade jaxfit"),
        ({"format": "other"}, {}, "not a saved result"),
        ({"verdict": "maybe"}, {}, "damaged"),
        ({}, {"factor_1": np.ones((3, 5))}, "shapes of its parts disagree"),
        ({}, {"weights": np.array([1, np.nan])}, "not finite"),
        ({}, {"offset_0": np.ones((1, 9, 1))}, "damaged"),
        ({}, {"weights": np.array([1, 2], dtype=object)}, "allow_pickle=False"),
    ],
)
def test_a_wrong_file_is_refused_with_its_cause(tmp_path, header, arrays, message):
    with np.load(VERSION_1) as old:
        edited = json.dumps(json.loads(old["header"].item()) | header).encode()
        np.savez(tmp_path / "r.npz", **{**old, "header": np.array(edited), **arrays})
    with pytest.raises(InputError, match=message):
        data.load(tmp_path / "r.npz")


def test_other_mistakes_are_refused(tmp_path):
    np.savez(tmp_path / "x.npz", x=RAW.values)
    with pytest.raises(InputError, match="not a saved result"):
        data.load(tmp_path / "x.npz")
    with pytest.raises(InputError, match="result.npz does not exist"):
        data.load(tmp_path)
    with pytest.raises(InputError, match="preprocessing is of data with shape"):
        data.save(tmp_path / "r", example()[0], data.preprocess(np.ones((2, 2, 2))))
    with pytest.raises(InputError, match="x.npz is not a folder"):
        data.save(tmp_path / "x.npz" / "r", example()[0])
    with pytest.raises(InputError, match="is a folder"):
        data.save(tmp_path, example()[0], overwrite=True)


@pytest.mark.parametrize("write", [data.save, data.export])
def test_nothing_is_overwritten_unless_asked(tmp_path, write):
    (tmp_path / "r").write_bytes(b"mine")
    with pytest.raises(InputError, match="overwrite"):
        write(tmp_path / "r", example()[0])
    with pytest.raises(InputError, match="result of cp.fit, not a str"):
        write(tmp_path / "r", "model", overwrite=True)
    assert contents(tmp_path) == {"r": b"mine"}
    assert write(tmp_path / "r", example()[0], overwrite=True).read_bytes() != b"mine"


def test_overwriting_removes_our_stale_files_and_no_others(tmp_path):
    write_folder(tmp_path, {"kept": b"1", "stale": b"1", "edited": b"1"}, overwrite=False)
    (tmp_path / "edited").write_bytes(b"mine now")
    (tmp_path / "notes").write_bytes(b"mine")
    with pytest.raises(InputError, match="already holds"):
        write_folder(tmp_path, {"other": b"2"}, overwrite=False)
    write_folder(tmp_path, {"kept": b"2"}, overwrite=True)
    visible = {name: text for name, text in contents(tmp_path).items() if name[0] != "."}
    assert visible == {"kept": b"2", "edited": b"mine now", "notes": b"mine"}


@pytest.mark.parametrize("call", range(4))
@pytest.mark.parametrize("method", ["open", "replace"])
def test_an_interrupted_write_leaves_the_earlier_files(tmp_path, monkeypatch, method, call):
    write_folder(tmp_path, {"a": b"1", "b": b"1", "stale": b"1"}, overwrite=False)
    before, real, calls = contents(tmp_path), getattr(Path, method), []

    def interrupted(path, *args, **keywords):
        calls.extend([path] if path.parent.name == "new" else [])
        if calls[call:] == [path]:
            raise KeyboardInterrupt
        return real(path, *args, **keywords)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Path, method, interrupted)
        write_folder(tmp_path, {"a": b"2", "new": b"2", "b": b"2"}, overwrite=True)
    assert contents(tmp_path) == before


def test_the_csv_has_the_whole_model_and_no_formula(tmp_path):
    result = example()[0]
    content = data.export(tmp_path / "l.csv", result).read_bytes()
    header, *rows = csv.reader(io.StringIO(content.decode("utf-8-sig")))
    assert content.startswith(b"\xef\xbb\xbf")
    assert header == ["mode", "label", "term 0", "term 1"]
    assert [row[1] for row in rows] == ["", "'=1+1", "Ångström", "300", "400", "500", "250", "300"]
    numbers = np.array([row[2:] for row in rows], dtype=float)
    np.testing.assert_array_equal(numbers, np.vstack([result.weights, *result.factors]))
