from pathlib import Path

import numpy as np
import pytest
from scipy.io import savemat
from tensorly.decomposition import parafac

from jaxfit import cp, data
from jaxfit.cp._analysis._check._check import Followed
from tests.data.test_models import r_list, r_matrix
from tests.data.test_r_files import written


@pytest.fixture
def model(x):
    """In the folder `model`: a fit to x.csv without the site s0, and centred after that."""
    kept = x[1:] - x[1:].mean(axis=0)
    labels = {
        "a": [f"s{i}" for i in range(1, 6)],
        "b": [f"<b>ion{j}" for j in range(5)],
        "c": [400 + 10 * k for k in range(4)],
    }
    factors = parafac(kept, 2, tol=1e-14, n_iter_max=2000).factors
    Path("model").mkdir()
    for (name, levels), factor in zip(labels.items(), factors, strict=True):
        rows = (f"{label},{one},{two}\n" for label, (one, two) in zip(levels, factor, strict=True))
        Path(f"model/{name}.csv").write_text("".join([f"{name},C1,C2\n", *rows]))
    return factors


def test_dropped_samples_have_no_part_in_the_preprocessing(jaxfit, model):
    found = jaxfit("check x.csv model --center site --starts 4 --json")
    assert (found["converged"], found["beaten"], found["readable"]) == (True, False, [True, True])
    assert found["congruences"] == pytest.approx([1, 1])
    assert found["error"] == pytest.approx(found["continued"]["error"])
    assert (found["best"]["verdict"], found["best"]["shape"]) == ("optimum", [5, 5, 4])
    assert "lacks level s0 of site" in found["notes"][0]


def test_the_best_fit_is_saved_for_the_other_commands(jaxfit, model):
    words = jaxfit("check x.csv model --center site --starts 4 --out out")
    page = Path("out/report.html").read_text()
    assert "1. Had it converged? Yes." in words and Path("out/check.png").exists()
    assert page.index("The model had converged") < page.index("Verdict: optimum")
    assert "<b>" not in page and "&lt;b&gt;ion0" in page
    assert cp.compare(data.load("out").result, model).score == pytest.approx(1)
    assert jaxfit("score out x.csv --json")["labels"][0] == "s0"


def test_the_continued_fit_outlives_an_interruption(main, model, monkeypatch, capsys):
    def interrupted(self, **keywords):
        assert data.load("out").result.verdict == "optimum"
        raise KeyboardInterrupt

    monkeypatch.setattr(Followed, "with_fresh_starts", interrupted)
    assert main(["check", "x.csv", "model", "--center", "site", "--out", "out"]) == 130
    assert "better solution? None were tried." in capsys.readouterr().out


def test_a_files_models_are_listed_and_picked_from(jaxfit, refusal, x):
    cells = {f"Model{rank}": np.empty(3, object) for rank in (1, 2)}
    for rank, cell in enumerate(cells.values(), 1):
        cell[:] = parafac(x, rank).factors
    savemat("m.mat", cells)
    assert "--model-variable" in refusal("check x.npy m.mat")
    assert jaxfit("check x.npy m.mat --model-variable :1 --starts 4 --json")["best"]["rank"] == 1
    assert "is a CP model" in refusal("check x.npy m.mat --model-variable :1 --model parafac2")
    assert "Add --out" in refusal("check x.npy m.mat --model-variable :1 --figures svg")
    assert "4 levels" in refusal("check x.npy m.mat --model-variable :1 --exclude 2=0")


def test_multiways_parafac2_says_how_the_data_are_read(jaxfit, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng, f = np.random.default_rng(0), np.array([[1, 0.3], [0, 1]])
    scores, loadings = rng.uniform(0.2, 2, (8, 2)), rng.uniform(0, 1, (6, 2)) ** 3
    profiles = [np.linalg.qr(rng.standard_normal((8 + k, 2))).Q @ f for k in range(8)]
    Path("runs").mkdir()
    for k, profile in enumerate(profiles):
        np.savetxt(f"runs/run{k}.csv", profile * scores[k] @ loadings.T, delimiter=",")
    slices = r_list(**{f"run{k}": r_matrix(profiles[k]) for k in range(7)})
    top = r_list("parafac2", A=slices, B=r_matrix(loadings), C=r_matrix(scores[:7]))
    written(tmp_path / "m.rds", top)
    found = jaxfit("check runs m.rds --starts 2 --json")
    assert found["error"] < 1e-12 and found["converged"]
    assert found["best"]["shape"] == [7, 15, 6] and "lacks level run7" in found["notes"][0]
