import dataclasses
import pickle

import numpy as np
import pytest

from jaxfit import InputError, cp, data
from jaxfit.data import Mode, Tensor
from tests.report.made import made

SITES = Mode("site", ("007", "b", "c"), {"depth": (1.5, np.nan, 3.0), "term 0": ("x", "y", "z")})
MODES = (SITES, Mode("nm", (400.0, 410.0, 420.0)), Mode("mode 2"))


def test_a_mode_becomes_a_frame_by_label_with_its_metadata():
    result = made(MODES, rank=2)[1]
    frame = cp.to_frame(result, "site")
    assert list(frame.columns) == ["term 0", "term 1", "depth", "term 0 (metadata)"]
    assert frame.index.name == "site" and frame.loc["c", "depth"] == 3
    assert frame.loc["007", "term 1"] == result.factors[0][0, 1]
    assert cp.to_frame(result, 1).loc[410, "term 0"] == result.factors[1][1, 0]
    assert list(cp.to_frame(result, 2).index) == [0, 1]
    frame.iloc[0, 0] = 9
    assert result.factors[0][0, 0] != 9
    with pytest.raises(InputError, match="no mode 'time'"):
        cp.to_frame(result, "time")


def test_a_frame_can_have_the_scaling_undone():
    x, result = made(MODES, rank=2)
    prepared = data.preprocess(Tensor(x, MODES), scale="nm")
    expected = result.factors[1] * prepared.scales[0].reshape(-1, 1)
    frame = cp.to_frame(result, "nm", preprocessing=prepared)
    np.testing.assert_allclose(frame, expected / np.linalg.norm(expected, axis=0))


def test_parafac2_gives_the_rows_that_each_slice_has():
    inner = made((SITES, Mode("scan"), MODES[1]), rank=2)[1]
    fields = {field.name: getattr(inner, field.name) for field in dataclasses.fields(inner)}
    result = cp.Parafac2Result(**fields, projections=(np.eye(2), np.eye(3)[:, ::2], np.eye(2)))
    frame = cp.to_frame(result, "scan")
    assert frame.index.names == ["site", "scan"] and list(frame.loc["b"].index) == [0, 2]
    np.testing.assert_array_equal(frame.loc["b"], result.profiles[1][[0, 2]])


def test_a_table_becomes_a_frame_with_its_numbers_in_full():
    x, result = made(MODES, rank=2, limit=None)
    x[1] = np.nan
    scores = cp.score(Tensor(x, MODES), result)
    frame = scores.to_frame()
    np.testing.assert_array_equal(frame.iloc[:, 1:3], scores.values)
    assert list(frame["site"]) == ["007", "b", "c"]
    np.testing.assert_array_equal(frame["depth"], SITES.metadata["depth"])
    assert pickle.loads(pickle.dumps(scores.table)).to_frame().equals(frame)
    assert list(cp.compare(result, result).to_frame()["first"]) == [0, 1]
    assert cp.Remedies((), 0.4, ()).to_frame().empty
