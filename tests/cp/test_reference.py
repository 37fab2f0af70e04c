"""Known verdicts on public data, at default settings."""

import numpy as np
import pytest
import scipy.io

from jaxfit import cp, data

ROWS = [
    ("tv.npy", {}, 3, 0.70993917, None),
    ("tv.npy", {"center": (0, 1)}, 2, 0.75662590, None),
    ("tv.npy", {"center": (0, 1)}, 3, 0.69439215, 9.87e-5),
    ("tv.npy", {"center": (0, 1)}, 4, 0.67293170, None),
    ("kojima_girls.npy", {"center": (0,), "scale": (1,)}, 2, 0.83577517, 2.18e-5),
    ("kojima_girls.npy", {"center": (0,), "scale": (1,)}, 3, 0.78218327, None),
    ("brod.mat", {"center": (0,)}, 4, 0.61052111, 3.39e-4),
    ("claus.mat", {}, 3, 0.02504852, None),
    ("example:covid", {}, 2, 0.50589826, None),
    ("example:covid", {}, 3, 0.46968653, 1.67e-4),
]


def squares(x, m):
    return (x - m) ** 2


@pytest.mark.parametrize(("source", "steps", "rank", "error", "constant"), ROWS)
def test_reference_verdict(request, source, steps, rank, error, constant):
    if not source.startswith("example:"):
        source = request.getfixturevalue("shared_data") / source
    x = data.preprocess(data.read(source), **steps).tensor
    for seed in range(2):
        result = cp.fit(x, rank, seed=seed)
        assert result.verdict == ("no_optimum" if constant else "optimum")
        reached = result.limit.distance if constant else result.error
        assert reached == pytest.approx(error, abs=1e-8)
        if constant:
            assert result.limit.constant == pytest.approx(constant, rel=0.005)


@pytest.mark.parametrize(("source", "steps", "rank", "error", "constant"), ROWS[:4])
def test_squares_as_a_function_give_the_same(shared_data, source, steps, rank, error, constant):
    x = data.preprocess(data.read(shared_data / source), **steps).tensor
    result = cp.fit(x, rank, loss=squares)
    assert result.verdict == ("no_optimum" if constant else "optimum")
    assert (result.limit.distance if constant else result.error) == pytest.approx(error, abs=1e-8)


# On sugar, the one start that leads to the best solution is among the worst at first.
@pytest.mark.parametrize(
    ("name", "rank", "verdict", "error"),
    [("bus.npy", 5, "no_optimum", 0.06706897), ("sugar.mat", 6, "optimum", 0.01824602)],
)
def test_a_high_rank_reaches_the_best_solution_known(shared_data, name, rank, verdict, error):
    result = cp.fit(data.read(shared_data / name), rank, starts=32)
    assert result.verdict == verdict
    assert (result.limit.distance if result.limit else result.error) == pytest.approx(
        error, abs=1e-8
    )


def test_nonnegative_scores_follow_the_amino_acids_concentrations(shared_data):
    path = shared_data / "claus.mat"
    scores = cp.fit(data.read(path), 3, nonnegative=True).factors[0]
    correlations = np.corrcoef(scores.T, scipy.io.loadmat(path)["y"].T)[:3, 3:]
    assert sorted(correlations.argmax(axis=1)) == [0, 1, 2]
    assert correlations.max(axis=1).min() > 0.997


def test_orthogonal_shows_give_the_ratings_an_optimum(shared_data):
    x = data.preprocess(data.read(shared_data / "tv-long.csv"), center=(0, 1)).tensor
    result = cp.fit(x, 3, orthogonal="show")
    assert (result.verdict, round(result.error, 4)) == ("optimum", 0.6987)
