"""Leverage and residuals by slice."""

import json
from dataclasses import asdict

import numpy as np
import pytest

from jaxfit import cp
from jaxfit._labelled._tensor import Tensor
from jaxfit.cp._analysis._diagnose import _outliers


def test_figures_follow_their_definitions_on_observed_entries(gappy, gappy_result):
    found = cp.diagnose(gappy, gappy_result)
    factor = gappy_result.factors[1]
    hat = factor @ np.linalg.inv(factor.T @ factor) @ factor.T
    squares = (gappy.values - gappy_result.reconstruct()) ** 2
    assert found.leverage[1] == pytest.approx(np.diag(hat))
    assert found.residuals[1] == pytest.approx(np.sqrt(np.nanmean(squares, axis=(0, 2))))
    assert np.isnan([found.leverage[0][2], found.residuals[0][2]]).all()
    assert json.loads(json.dumps(asdict(found), allow_nan=False))["modes"][0]["leverage"][2] is None


@pytest.mark.parametrize("scale", [1, 1e200, 1e-200])
def test_a_noisy_sample_stands_out_by_its_label(noisy, scale):
    values = noisy.values.copy()
    values[5] += 0.01 * np.random.default_rng(0).standard_normal(values[5].shape)
    x = Tensor(values * scale, noisy.modes)
    found = cp.diagnose(x, cp.fit(x, 2))
    assert [(o.label, o.reason) for o in found.outliers if o.mode == 0] == [("<b>", "residual")]
    assert 0.005 < found.residuals[0][5] / scale < 0.015
    assert "<td>sample</td><td>&lt;b&gt;</td><td>5</td>" in found._repr_html_()


def test_nothing_stands_out_in_even_noise_or_an_exact_fit(signal, noisy, result):
    for x, fit in [(noisy, result), *((x, cp.fit(x, 2)) for x in (signal, 0 * signal))]:
        assert "No slice stands out" in str(cp.diagnose(x, fit))


def test_leverage_must_be_high_both_for_its_mode_and_outright(result):
    def flagged(peak, levels):
        leverage = np.r_[peak, np.full(levels - 1, (1 - peak) / (levels - 1))]
        return [o.level for o in _outliers(2, result.modes[2], leverage, np.ones(levels), False)]

    assert [flagged(0.5, 20), flagged(0.5, 4), flagged(0.1, 200)] == [[0], [], []]


def test_leverage_can_stand_out_in_a_short_mode_unless_every_level_has_a_term(result):
    def flagged(*leverage):
        found = _outliers(2, result.modes[2], np.array(leverage), np.ones(len(leverage)), False)
        return [outlier.level for outlier in found]

    assert flagged(0.86, 0.87, 0.81, 0.2, 0.1, 0.06, 0.05, 0.05) == [0, 1, 2]
    assert flagged(0.5, 0.45, 0.4, 0.4, 0.35, 0.3, 0.3, 0.3) == []
    assert flagged(0.999, 0.4, 0.6) == [0]
    assert flagged(1 + 1e-15, 1, 1 - 1e-15) == []
