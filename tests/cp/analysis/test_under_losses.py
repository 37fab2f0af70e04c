"""The analysis follows the loss."""

import json

import numpy as np
import pytest
from scipy.sparse import coo_array

from checks.compare.losses import NAMES, draw
from checks.reference import losses as reference
from jaxfit import InputError, cp
from jaxfit.cli import main


@pytest.mark.parametrize("loss", NAMES)
def test_residuals_are_the_signed_roots_of_the_deviances(loss):
    x = draw(loss)
    result = cp.fit(x, 2, loss=loss, starts=8)
    mean, found = result.predict(), cp.residuals(x, result)
    deviances = reference.deviance(loss, x, mean, result.options.delta)
    assert np.allclose(found, np.sign(x - mean) * np.sqrt(deviances), atol=1e-7, equal_nan=True)
    assert np.nansum(deviances) == pytest.approx(result.error**2 * result.null_deviance)
    diagnosis = cp.diagnose(x, result)
    assert diagnosis.residuals[0] == pytest.approx(np.nanmean(deviances, axis=(1, 2, 3)) ** 0.5)
    assert np.isnan(diagnosis.leverage[0]).all()
    assert np.array_equal(cp.fill(x, result), np.where(np.isnan(x), mean, x))
    with pytest.raises(InputError, match="only under least squares"):
        cp.standard_errors(x, result)


@pytest.mark.parametrize("loss", NAMES)
@pytest.mark.parametrize("ridge", [0, 1e-2])
def test_the_fitted_data_get_their_own_scores(loss, ridge):
    x = draw(loss)
    result = cp.fit(x, 2, loss=loss, starts=8, ridge=ridge)
    assert np.allclose(cp.score(x[:, :3], result, mode=1).values, result.factors[1][:3], atol=1e-5)


def test_a_new_sample_that_is_separated_has_no_scores():
    result = cp.fit(draw("bernoulli"), 2, loss="bernoulli", starts=8)
    new = np.stack([1.0 * (result.reconstruct()[0] > 0), draw("bernoulli")[0]])
    assert np.isnan(cp.score(new, result).values).all(axis=1).tolist() == [True, False]
    with pytest.raises(InputError, match="from 0 to 1"):
        cp.score(2 * new, result)
    with pytest.raises(InputError, match="log-odds"):
        cp.amounts(result)


# Half of these binary data hold too little to find the terms, so no rank is sound there.
@pytest.mark.parametrize(("loss", "suggested"), [("poisson", 2), ("bernoulli", None)])
def test_held_out_deviance_finds_the_rank(loss, suggested):
    choice = cp.choose_rank(draw(loss), [1, 2], loss=loss, starts=4, splits=1)
    assert choice.rows[1].held_out < choice.rows[0].held_out
    assert choice.suggested == suggested
    assert ("Rank 2 is not sound: the halves disagree" in str(choice)) == (suggested is None)
    assert choice.rows[1].held_out == pytest.approx(choice.rows[1].error, rel=0.2)
    assert choice.rows[1].core_consistency is None
    assert "core" not in str(choice)


@pytest.mark.parametrize("loss", ["poisson", "huber"])
def test_refits_keep_the_loss(loss):
    x = draw(loss)
    result = cp.fit(x, 2, loss=loss, starts=2)
    found = cp.resample(x, result, method="jackknife")
    assert set(found.verdicts) == {"optimum"}
    assert 0 < found.errors[1].max() < 0.1


@pytest.mark.parametrize("loss", ["squares", "poisson"])
def test_sparse_data_are_diagnosed_as_dense_ones_are(loss):
    x = np.nan_to_num(draw("poisson"))
    result = cp.fit(x, 2, loss=loss, starts=2)
    own, dense = cp.diagnose(coo_array(x), result), cp.diagnose(x, result)
    assert np.concatenate(own.residuals) == pytest.approx(np.concatenate(dense.residuals))
    assert cp.residuals(coo_array(x), result) == pytest.approx(cp.residuals(x, result))


def test_the_command_reports_huber_with_its_outliers(tmp_path, capsys):
    np.save(tmp_path / "x.npy", draw("huber"))
    words = ["fit", str(tmp_path / "x.npy"), "--rank", "2", "--loss", "huber", "--delta", "0.2"]
    assert main([*words, "--starts", "4", "--json", "--out", str(tmp_path / "out")]) == 0
    fields = json.loads(capsys.readouterr().out)
    assert (fields["options"]["loss"], fields["options"]["delta"]) == ("huber", 0.2)
    rows = (tmp_path / "out" / "outliers.csv").read_text().splitlines()[1:]
    assert rows == [",".join(map(str, at)) for at in fields["outliers"]] != []
    page = (tmp_path / "out" / "report.html").read_text()
    assert "Deviance residuals" in page
    assert "Residuals and leverage" not in page
